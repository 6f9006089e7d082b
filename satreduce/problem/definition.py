"""The definition of a problem: an input, and options validated against it. Creating one compares no rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from satreduce import limits
from satreduce.errors import InputError, LimitError, TimeLimitError
from satreduce.kernels.compiler import Int64Array, UInt64Matrix
from satreduce.problem.relations.registry import get_relation_class
from satreduce.problem.spec import Spec
from satreduce.solver.cnf import masks
from satreduce.solver.cnf.greedy import sum_weights
from satreduce.solver.named_inputs import Hypergraph, SubsetTest
from satreduce.table.model import Table, require_table
from satreduce.text.names import format_names, resolve_names
from satreduce.text.parsing import Names, format_flag, to_names
from satreduce.text.printing import Degree, Objective

Data = Table | Hypergraph | SubsetTest


@dataclass(eq=False, repr=False)
class ProblemDefinition:
    """An input with its options. It suffices to build a result if the time limit ends before there is a `Problem`.

    A set of attributes is a bit mask over `names`. The solver sees only the free attributes, which are neither required
    nor forbidden: its attribute i is `free_indices[i]`. An attribute's weight is 1, plus its scaled cost times
    `len(names) + 1` if there are costs, so total weights order sets by cost and then by size.
    """

    data: Data
    spec: Spec  # With column names spelled as in `data`.
    criterion: str
    names: tuple[str, ...]
    all_attributes: int
    required: int
    forbidden: int
    free_indices: Int64Array
    costs: list[Fraction] | None
    cost_scale: int  # The least common denominator of `costs`.
    weights: list[int]
    free_weights: list[int]

    def get_indices(self, names: Names | None) -> list[int]:
        return _resolve_indices(self.data, to_names(names))

    def get_names(self, selected: int) -> tuple[str, ...]:
        return masks.list_names(selected, self.names)

    def restore_mask(self, free_mask: int) -> int:
        """Convert a mask over the free attributes to a mask over `names`, and add the required attributes."""
        return self.required | masks.scatter_bits(free_mask, self.free_indices)

    def restore_masks(self, free_masks: UInt64Matrix) -> UInt64Matrix:
        """Apply `restore_mask` to each row of `free_masks`."""
        if len(self.free_indices) == len(self.names):
            return free_masks
        required = masks.to_words(self.required, masks.count_words(len(self.names)))
        return masks.scatter_columns(free_masks, self.free_indices, len(self.names)) | required

    def compute_weight(self, selected: int) -> int:
        return sum_weights(selected, self.weights)

    def to_objective(self, weight: int) -> Objective:
        """Return the size, or with costs the cost, that `weight` encodes. A lower bound remains a lower bound."""
        return weight if self.costs is None else Fraction(weight // (len(self.names) + 1), self.cost_scale)

    def compute_cost(self, selected: int) -> Fraction | None:
        return None if self.costs is None else Fraction(self.to_objective(self.compute_weight(selected)))

    def verify_answer(self, answer: int) -> None:
        """Raise an error unless `answer` is sufficient. Before a `Problem` exists, it is all allowed attributes."""
        if self.forbidden or not isinstance(self.data, Table):
            raise TimeLimitError("the time limit ended the work before any sufficient set was known")

    def compute_degree(self, selected: int) -> Degree | None:
        """Return the measure of `selected`, or None unless `epsilon`, `measure`, `metric` or `fuzzy` is set."""
        return None

    def measure_answer(self, answer: int) -> Degree | None:
        """Return `compute_degree` of a sufficient `answer`, or None if that would overrun the time limit."""
        return None

    def get_reduct_notes(self, reduct: int) -> tuple[str, ...]:
        """Return warnings that depend on the minimum `reduct`."""
        return ()

    def get_result_fields(self) -> dict[str, Any]:
        """Return the fields of the base class `Result`, which describe this problem."""
        table, spec = self.data if isinstance(self.data, Table) else None, self.spec
        relation_options = *spec.describe_options("rows"), *get_relation_class(spec).describe_options(spec)
        options = *getattr(self.data, "assumptions", ()), *relation_options, *spec.describe_options("loss", "choice")
        return {
            "table": self.data.name,
            "rows": table.n_rows if table else None,
            "attribute_count": len(self.names),
            "decision": table.decision.name if table and table.decision else None,
            "dropped_rows": table.dropped_rows if table else 0,
            "criterion": self.criterion,
            "options": options,
            "dependency_degree": None,
            "cuts": None,
            "notes": () if table else self.data.notes,
        }


def define_problem(data: Data, spec: Spec) -> ProblemDefinition:
    """Resolve the options in `spec` against `data`. Raise `InputError` for an option that does not apply to it."""
    if isinstance(data, Hypergraph | SubsetTest):
        # Clauses have a minimum distance too: the number of attributes that must cover each.
        if option := spec.find_option("rows", *(("epsilon", "measure") if isinstance(data, Hypergraph) else ("loss",))):
            raise InputError(f"{format_flag(option)} is about a table's rows, and this input has none.")
        criterion, columns = data.criterion, data.attributes
    else:
        data = require_table(data).reinterpret(spec.nominal, spec.compares_numbers)
        criterion = get_relation_class(spec).choose_criterion(data, spec).name
        columns = (*data.column_names, *([data.decision.name] if data.decision else []))
    names = tuple(data.attributes)
    required = masks.to_mask(_resolve_indices(data, spec.require))
    forbidden = masks.to_mask(_resolve_indices(data, spec.forbid))
    if overlap := required & forbidden:
        raise InputError(f"{format_names(masks.list_names(overlap, names))} cannot be both required and forbidden.")
    costs, scale, weights = None, 1, [1] * len(names)
    if spec.costs is not None:
        cost_by_index = dict(zip(_resolve_indices(data, tuple(spec.costs)), spec.costs.values(), strict=True))
        costs = [cost_by_index.get(attribute, Fraction(1)) for attribute in range(len(names))]
        scale = math.lcm(*(cost.denominator for cost in costs))
        if scale > 10 ** (digits := limits.MAX_DENOMINATOR_DIGITS):
            raise LimitError(f"the costs' common denominator has more than {digits} digits: write them as decimals.")
        weights = [int(cost * scale) * (len(names) + 1) + 1 for cost in costs]
    all_attributes = (1 << len(names)) - 1
    free = masks.list_set_bits(all_attributes ^ required ^ forbidden) if required or forbidden else range(len(names))
    sets = all_attributes, required, forbidden, np.fromiter(free, np.int64)
    spec, free_weights = spec.normalize_names(columns), [weights[index] for index in free]
    return ProblemDefinition(data, spec, criterion, names, *sets, costs, scale, weights, free_weights)


def _resolve_indices(data: Data, names: Sequence[str]) -> list[int]:
    if isinstance(data, Table) and data.decision and data.decision.name in names:
        raise InputError(f"{data.decision.name!r} is the decision, not a condition attribute.")
    return resolve_names(names, data.attributes, "attribute") if names else []
