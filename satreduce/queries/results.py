"""The base class of query results, and the results of the exact queries. `to_dict` returns a result's JSON form."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Literal

from satreduce.table.labels import Rows
from satreduce.text.html import format_html_lines, format_html_table
from satreduce.text.names import format_names, quote_name
from satreduce.text.printing import (
    Degree,
    Objective,
    Printable,
    format_count,
    format_degree,
    format_number,
    format_set,
    format_shape,
    format_size,
)

if TYPE_CHECKING:
    from satreduce.table.cuts import Cuts

_MAX_CUT_LINES = 20


@dataclass(frozen=True, kw_only=True, repr=False)
class Result(Printable):
    """The fields that describe the problem, which all results share. `rows` is None if the input is not a table."""

    table: str
    rows: int | None
    attribute_count: int
    decision: str | None
    dropped_rows: int
    criterion: str
    options: tuple[str, ...]  # A phrase for each option that changes the problem.
    dependency_degree: Degree | None  # Of all attributes.
    cuts: "Cuts | None"
    notes: tuple[str, ...]  # Warnings about the input or the answer.
    # Under the criterion partition: the number of row pairs that all attributes together do not separate.
    indistinguishable_pairs: int | None = None
    _indistinguishable_rows: str = ""  # Names the first few.

    @property
    def is_partial(self) -> bool:
        """Whether the work ended before the answer was proven or complete."""
        return getattr(self, "status", None) == "feasible" or not getattr(self, "complete", True)

    def format_lines(self) -> list[str]:
        """Return the lines of text that state the answer, without the footer."""
        return []

    def _format_degree_reached(self, degree: Degree | None) -> list[str]:
        measure = next((phrase for phrase in self.options if phrase.startswith("measure ")), "dependency degree")
        return [] if degree is None else [f"{measure.capitalize()} reached: {format_degree(degree)}"]

    def _format_grid(self) -> list[list[str]]:
        """Return a tabular answer's cells, with a header row. The last of `format_lines` must then summarise them."""
        return []

    def _repr_html_(self) -> str:
        grid, notes = self._format_grid(), [f"Note: {note}" for note in self.notes]
        lines = self.format_lines()[-1 if grid else 0 :] + self._format_footer() + notes
        return (format_html_table(grid) if grid else "") + format_html_lines(lines)

    def __str__(self) -> str:
        return "\n".join([*self.format_lines(), *self._format_footer()])

    def _format_footer(self) -> list[str]:
        """Return the lines that end every result's text: the table, the criterion and the cuts."""
        shape = format_shape(self.rows, self.attribute_count, self.decision)
        if self.dropped_rows:
            shape += f" ({self.dropped_rows:,} more with no decision left out)"
        criterion = "; ".join((self.criterion, *self.options))
        if self.dependency_degree is not None:
            criterion += f"; dependency degree {format_degree(self.dependency_degree)}"
        lines = [f"Table: {quote_name(self.table)}, {shape}", f"Criterion: {criterion}"]
        if self.indistinguishable_pairs:
            lines.append(f"No attribute tells apart {self._indistinguishable_rows}")
        return [*lines, *self._format_cuts(self.cuts or {})]

    def _format_cuts(self, cuts: Mapping[str, Sequence[object]]) -> Iterator[str]:
        """Above `_MAX_CUT_LINES` columns, list only the answer's attributes, so that the answer stays on screen."""
        selected = set(getattr(self, "attributes", ()))
        shown = [name for name in cuts if len(cuts) <= _MAX_CUT_LINES or name in selected]
        for name in shown:
            yield f"Cuts of {quote_name(name)}: {', '.join(map(str, cuts[name])) or 'none'}"
        if omitted_count := len(cuts) - len(shown):
            yield f"Cuts of {format_count(omitted_count, 'more attribute' if shown else 'attribute')}: in the JSON form"


@dataclass(frozen=True, kw_only=True, repr=False)
class MinimumResult(Result):
    """The result of `minimum_reduct`."""

    attributes: tuple[str, ...]  #: A sufficient set, in column order.
    size: int
    cost: Fraction | None  #: None unless `costs` were given.
    lower_bound: Objective  #: A proven lower bound on the minimum size or, with `costs`, on the minimum cost.
    status: Literal["optimal", "feasible"]  #: "optimal" if `attributes` is proven minimum.
    is_reduct: bool | None  #: True, or None if the search ended before any set was known to be minimal.
    degree_reached: Degree | None  #: With `epsilon`, `measure`, `metric` or `fuzzy`, the measure of `attributes`.
    engine: str
    seconds: float

    def format_lines(self) -> list[str]:
        summary = format_size(self.size, self.cost)
        title = "Minimum reduct"
        if self.status != "optimal":
            title = "Best reduct so far" if self.is_reduct else "Sufficient set, not yet reduced"
            unit = "size" if self.cost is None else "cost"
            summary += f"; the minimum {unit} is at least {format_number(self.lower_bound)}"
        status = f"Status: {self.status}, {summary} ({self.engine}, {self.seconds:.2f} s)"
        return [f"{title}: {format_set(self.attributes)}", status, *self._format_degree_reached(self.degree_reached)]


@dataclass(frozen=True, kw_only=True, repr=False)
class CountResult(Result):
    """The result of `count_reducts`."""

    count: int
    by_size: Mapping[int, int]  #: The number of reducts of each size.
    complete: bool  #: If false, the counts include only the reducts found so far.
    occurrences: Mapping[str, int] | None  #: If requested, the number of reducts that contain each attribute.
    seconds: float

    def format_lines(self) -> list[str]:
        lines = [f"Reducts: {self.count:,}" if self.complete else f"Reducts: at least {self.count:,} (incomplete)"]
        lines += [f"  of size {size}: {count:,}" for size, count in self.by_size.items()]
        return lines + [f"  with {quote_name(name)}: {count:,}" for name, count in (self.occurrences or {}).items()]


@dataclass(frozen=True, kw_only=True, repr=False)
class CoreResult(Result):
    """The result of `find_core`. Unless it is `complete`, the core may have more attributes."""

    core: tuple[str, ...]
    complete: bool

    def format_lines(self) -> list[str]:
        return [f"Core{'' if self.complete else ' so far (incomplete)'}: {format_set(self.core)}"]


@dataclass(frozen=True, kw_only=True, repr=False)
class CheckResult(Result):
    """The result of `check_reduct`. `gap` and the bounds on the minimum are sizes or, with `costs`, costs."""

    attributes: tuple[str, ...]
    size: int
    cost: Fraction | None
    sufficient: bool
    is_reduct: bool | None  #: None if the definition is not monotone, and the time limit ended the search of subsets.
    is_minimum: bool | None  #: None if `attributes` is a reduct and the minimum is not proven.
    redundant: tuple[str, ...]  #: The attributes that can each be removed alone, but perhaps not all together.
    #: If the definition is not monotone and no attribute is `redundant`: a smallest sufficient subset, if there is one.
    sufficient_subset: tuple[str, ...] | None
    conflict: Rows | None  #: Two rows that must be separated, and that `attributes` do not separate, or too few do.
    degree_reached: Degree | None  #: As in `MinimumResult`.
    violations: tuple[str, ...]  #: The required attributes that are absent, and the forbidden ones that are present.
    minimum_size: int | None
    minimum_cost: Fraction | None
    gap: Objective | None  #: The excess over the proven minimum, if `attributes` is sufficient with no `violations`.
    lower_bound: Objective
    upper_bound: Objective | None
    seconds: float

    def format_lines(self) -> list[str]:
        summary = format_size(self.size, self.cost)
        lines = [f"Attributes: {format_set(self.attributes)}", f"Verdict: {self._format_verdict()} ({summary})"]
        if self.conflict:
            has_distance = any(phrase.startswith("minimum distance") for phrase in self.options)
            fault = "are below the minimum distance" if has_distance else "must be separated, and are not"
            lines.append(f"Conflict: rows {' and '.join(self.conflict.names)} {fault}")
        lines += self._format_degree_reached(self.degree_reached)
        if self.redundant:
            lines.append(f"Redundant: {format_names(self.redundant)}")
        if self.sufficient_subset is not None:
            lines.append(f"Sufficient subset: {format_set(self.sufficient_subset)}")
        if self.violations:
            lines.append(f"Against --require or --forbid: {format_names(self.violations)}")
        label = f"Minimum {'size' if self.cost is None else 'cost'}"
        lower = format_number(self.lower_bound)
        if self.minimum_size is not None:
            gap = "" if self.gap is None else f" (gap {format_number(self.gap)})"
            return [*lines, f"{label}: {lower}{gap}"]
        upper = "" if self.upper_bound is None else f" and at most {format_number(self.upper_bound)}"
        return [*lines, f"{label}: not proven; at least {lower}{upper}"]

    def _format_verdict(self) -> str:
        if not self.sufficient:
            return "not sufficient"
        if not self.is_reduct:
            return f"sufficient, not {'proven to be ' * (self.is_reduct is None)}a reduct"
        return {True: "a minimum reduct", False: "a reduct, not a minimum one", None: "a reduct"}[self.is_minimum]
