"""The structural analysis of a covering graph, which `graph` returns and `graph_plot` draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from satreduce.queries.exports import ExportableResult
from satreduce.text.names import format_names, quote_name, summarize_names
from satreduce.text.printing import Objective, format_count, format_number, format_set, format_size
from satreduce.views.formula import AttributeSets, Formula

_MAX_ITEMS_SHOWN = 12  # The number of names or groups in one line of text output.


@dataclass(frozen=True, kw_only=True, repr=False)
class CoveringAnalysis(ExportableResult):
    """The fields and the text output of `CoveringGraph`."""

    clause_count: int  #: The number of clause nodes.
    edge_count: int  #: The number of edges, which is the total length of the clauses.
    components: AttributeSets  #: The attributes of each connected component that has a clause.
    core: tuple[str, ...]  #: The attributes that are in every reduct.
    unused: tuple[str, ...]  #: The attributes that are in no clause, and therefore in no reduct.
    interchangeable: AttributeSets  #: The groups of attributes that are in exactly the same clauses.
    #: Maps an attribute to another that is in all its clauses at no higher cost, and is in more clauses or costs less.
    dominated: Mapping[str, str]
    greedy_cover: tuple[str, ...]  #: The cover that the greedy algorithm finds, in selection order.
    disjoint_clauses: tuple[int, ...]  #: The numbers of clauses of which no two share an attribute.
    disjoint_bound: Objective  #: The lower bound on a cover's size or cost that `disjoint_clauses` prove.
    cover: tuple[str, ...]  #: The best cover found, which is a minimum reduct if `status` is optimal.
    cost: Fraction | None  #: The cost of `cover`, or None without costs.
    lower_bound: Objective  #: The best proven lower bound on a cover's size or cost.
    status: Literal["optimal", "feasible"]  #: Whether `cover` is proven minimum.
    seconds: float  #: The elapsed time.
    _formula: Formula

    @property
    def formula(self) -> Formula:
        """The formula whose attributes and clauses are the nodes."""
        return self._formula

    def format_lines(self) -> list[str]:
        counts = len(self.formula.attributes) - len(self.unused), self.clause_count, self.edge_count
        nouns = "attribute", "clause", "edge", "component"
        totals = map(format_count, (*counts, len(self.components)), nouns, strict=True)
        groups = ["{" + summarize_names(group, _MAX_ITEMS_SHOWN) + "}" for group in self.interchangeable]
        dominated = [f"{quote_name(name)} by {quote_name(dominator)}" for name, dominator in self.dominated.items()]
        objective = "size" if self.cost is None else "cost"
        size = format_size(len(self.cover), self.cost)
        cover = f"Minimum cover: {format_set(self.cover)} ({size})"
        if self.status != "optimal":
            bound = f"the minimum {objective} is at least {format_number(self.lower_bound)}"
            cover = f"Best cover so far: {format_set(self.cover)} ({size}; {bound})"
        return [
            f"Graph: {', '.join(totals)}",
            f"Core: {format_names(self.core) or 'none'}",
            f"In no clause: {summarize_names(self.unused, _MAX_ITEMS_SHOWN) or 'none'}",
            f"Interchangeable: {_summarize_items(groups)}",
            f"Dominated: {_summarize_items(dominated)}",
            f"Disjoint clauses: {len(self.disjoint_clauses):,}, so a cover's {objective} is at least "
            + format_number(self.disjoint_bound),
            f"Greedy cover: {format_set(self.greedy_cover)} (size {len(self.greedy_cover)})",
            cover,
        ]


def _summarize_items(items: Sequence[str]) -> str:
    """Join the first `_MAX_ITEMS_SHOWN` of `items`, and count the remainder."""
    omitted = f" and {len(items) - _MAX_ITEMS_SHOWN:,} more" if len(items) > _MAX_ITEMS_SHOWN else ""
    return (", ".join(items[:_MAX_ITEMS_SHOWN]) or "none") + omitted
