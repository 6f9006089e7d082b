"""The conditions of decision rules, expressed in the table's values."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from satreduce.problem.problems import TableProblem
from satreduce.text.names import quote_formula_name
from satreduce.text.printing import Printable, format_number


@dataclass(frozen=True, repr=False)
class Condition(Printable):
    """One condition of a rule's premise, such as `wind = gale` or `x in (2.5, 7]`."""

    attribute: str  #: The attribute's name.
    operator: str  #: `=`, `!=`, or `in` if the attribute must lie in the interval `value`.
    value: str  #: A value or an interval, as text.

    @cached_property
    def text(self) -> str:
        value = self.value if self.operator == "in" else quote_formula_name(self.value)
        return f"{quote_formula_name(self.attribute)} {self.operator} {value}"

    def __str__(self) -> str:
        return self.text


class ConditionCache(dict[tuple[int, int], Condition | None]):
    """Maps an attribute index and a value code to a `Condition`, created on first use, or to None for a wildcard."""

    def __init__(self, problem: TableProblem) -> None:
        spec, self._columns = problem.spec, problem.relation.table.columns
        self._discretized_names = set(problem.cuts or ())
        self._wildcard = spec.wildcard
        self._radii: dict[int, Fraction] = {}  # By attribute, in the attribute's own units.
        for attribute, column in enumerate(self._columns):
            if spec.radius and column.numeric:
                numbers = [number for number in column.numbers if number is not None]
                span = Fraction(max(numbers, default=0)) - Fraction(min(numbers, default=0))
                self._radii[attribute] = spec.radius * (1 if spec.absolute_radius else span)

    def __missing__(self, key: tuple[int, int]) -> Condition | None:
        self[key] = condition = self._make_condition(*key)
        return condition

    def _make_condition(self, attribute: int, code: int) -> Condition | None:
        column = self._columns[attribute]
        value = column.values[code]
        if code == column.missing:
            return None if self._wildcard else Condition(column.name, "=", value)
        if radius := self._radii.get(attribute):
            low, high = (format_number(Fraction(column.numbers[code] or 0) + offset) for offset in (-radius, radius))
            return Condition(column.name, "in", f"[{low}, {high}]")
        return Condition(column.name, "in" if column.name in self._discretized_names else "=", value)
