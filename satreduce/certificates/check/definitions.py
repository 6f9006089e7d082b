"""The verifier's implementation of the criteria, directly from docs/definitions.md, in plain numpy.

Verification must not depend on the code that made the certificate, so nothing here may use the solver's code.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from satreduce.certificates.certificate import has_additive_metric, parse_stored_number
from satreduce.errors import InputError
from satreduce.runtime.context import SolveContext
from satreduce.table.column import Column
from satreduce.table.model import Table
from satreduce.table.values import is_number, strip_unit

Indices = NDArray[np.int64]
BoolArray = NDArray[np.bool_]
_PAIRS_PER_BLOCK = 2**19


def compute_group_ids(columns: Iterable[NDArray[Any]], row_count: int) -> Indices:
    """Number the groups of rows that agree on all `columns` of non-negative codes from 0, and return each row's."""
    keys, key_bound = np.zeros(row_count, np.int64), 1
    for codes in columns:
        base = int(codes.max()) + 1
        if key_bound * base >= 2**62:
            keys, key_bound = np.unique(keys, return_inverse=True)[1], row_count
        keys, key_bound = keys * base + codes, key_bound * base
    return np.unique(keys, return_inverse=True)[1]


def _get_direction(column: Column, options: Mapping[str, Any]) -> Any:
    return options.get("direction", {}).get(column.name, column.direction)


def _compute_ranks(column: Column, options: Mapping[str, Any]) -> Indices:
    """Return each row's rank in the preference order of `column`. A higher rank is better."""

    def parse_value(text: str) -> Decimal | str:
        number = strip_unit(text) if column.numeric else text
        return Decimal(number) if is_number(number) else text

    values = [parse_value(value) for code, value in enumerate(column.values) if code != column.missing]
    order = options.get("order", {}).get(column.name)
    if order is None and not column.ranked and all(isinstance(value, Decimal) for value in values):
        ascending = sorted(set(values))
    else:
        ascending = list(map(parse_value, order or column.order or ())) or values[:1]
    ranks = {value: rank for rank, value in enumerate(ascending)}
    if not ranks.keys() >= set(values):
        raise InputError(f"the certificate has no order for all the values of {column.name!r}.")
    sign = -1 if _get_direction(column, options) == "cost" else 1
    return np.array([sign * ranks.get(parse_value(value), 0) for value in column.values])[column.codes]


class _Comparator:
    """Decides which pairs of rows one attribute separates. If `uses_equality`, those are the pairs of unequal codes."""

    def __init__(self, column: Column, options: Mapping[str, Any], dominance: bool) -> None:
        self.codes = column.codes
        missing = column.codes == column.missing
        self._missing = missing if missing.any() else None
        self._wildcard = options.get("missing") == "wildcard"
        self._ordered = dominance and _get_direction(column, options) != "none"
        self._values: NDArray[Any] = column.codes
        self._scaled_radius = 0
        if self._ordered:
            if missing.any() and not self._wildcard:
                raise InputError(f"dominance cannot compare the missing values of {column.name!r}.")
            self._values = _compute_ranks(column, options)
        elif "radius" in options and column.numeric and not has_additive_metric(options):
            self._apply_radius(column, options)
        self.uses_equality = self._values is self.codes and not (self._wildcard and missing.any())

    def _apply_radius(self, column: Column, options: Mapping[str, Any]) -> None:
        """Compare by distance, if any two values are within the radius. Scaling to integers keeps distances exact."""
        numbers = [Fraction(number) for number in column.numbers if number is not None] or [Fraction(0)]
        scale, minimum = math.lcm(*(number.denominator for number in numbers)), min(numbers)
        scaled = [0 if number is None else int((Fraction(number) - minimum) * scale) for number in column.numbers]
        unit = scale if options.get("absolute_radius") else max(scaled)
        radius = min(math.floor(parse_stored_number(options["radius"], "the radius") * unit), max(scaled))
        ascending = sorted(value for code, value in enumerate(scaled) if code != column.missing)
        if any(high - low <= radius for low, high in pairwise(ascending)):
            self._values = np.array(scaled, np.int64 if max(scaled) < 2**62 else object)[column.codes]
            self._scaled_radius = radius

    def is_separating(self, rows: int | Indices, others: Indices, signs: Any) -> BoolArray:
        """Test each pair. `signs` is 1 where the row of `others` has the better decision, and -1 where the worse."""
        differences = self._values[others] - self._values[rows]
        separated: BoolArray = differences * signs > 0 if self._ordered else abs(differences) > self._scaled_radius
        if self._missing is None:
            return separated
        separated &= ~(self._missing[rows] | self._missing[others])
        return separated if self._wildcard else separated | (self._missing[rows] != self._missing[others])


class CriterionDefinition:
    """A criterion on a table, where each attribute alone separates rows. Rows and attributes are indices from 0.

    Two rows conflict under some attributes if their decisions differ and none of these attributes separates them.
    """

    def __init__(self, table: Table, criterion: str, options: Mapping[str, Any], context: SolveContext) -> None:
        self._criterion, self._context, self._row_count = criterion, context, table.n_rows
        dominance = criterion == "dominance"
        self._comparators = [
            _Comparator(column, options, dominance) for column in context.iter_with_deadline(table.columns)
        ]
        self._classes = compute_group_ids(table.codes, table.n_rows)
        self.is_equivalence = not dominance and all(comparator.uses_equality for comparator in self._comparators)
        if criterion == "partition":
            self.decisions = self._classes
        elif table.decision is None:
            raise InputError(f"the criterion {criterion} needs a decision column.")
        elif dominance:
            self.decisions = _compute_ranks(table.decision, options)
        else:
            self.decisions = table.decision.codes.astype(np.int64)
        if criterion == "distribution" and not self.is_equivalence:
            raise InputError("the criterion distribution has no reducts with wildcards or a radius.")
        self._summaries: dict[int, Any] = {}

    def compute_clauses(self, rows: Indices, others: Indices, attributes: Sequence[int] | None = None) -> BoolArray:
        """Return (pairs, attributes): whether each of `attributes`, by default all, separates each pair of rows."""
        signs = np.sign(self.decisions[others] - self.decisions[rows])
        comparators = self._comparators if attributes is None else [self._comparators[index] for index in attributes]
        return np.array([comparator.is_separating(rows, others, signs) for comparator in comparators]).T

    def must_be_separated(self, rows: Indices, others: Indices) -> BoolArray:
        """Return, for each pair of rows, whether every sufficient set separates it."""
        required: BoolArray = self._labels[rows] != self._labels[others]
        if self.is_equivalence:
            return required
        if self._criterion in ("pairwise", "partition"):
            return np.asarray(required & self.compute_clauses(rows, others).any(axis=1))
        summaries = np.empty(self._row_count, object)
        for row in np.unique([rows[required], others[required]]).tolist():
            summaries[row] = self._get_full_summary(row)
        if self._criterion != "generalized-decision":
            return np.asarray(required & ~(summaries[rows].astype(bool) & summaries[others].astype(bool)))
        for index in np.flatnonzero(required).tolist():
            both_orders = (rows[index], others[index]), (others[index], rows[index])
            required[index] = any(self.decisions[other] not in summaries[row] for row, other in both_orders)
        return required

    def find_nearest_pairs(self, count: int, selected: Sequence[int], candidates: Sequence[int]) -> Indices:
        """Return (2, at most `count`): pairs that must be separated and that `selected` does not separate.

        They are those with the shortest clauses over `candidates`.
        """
        nearest, max_length = np.zeros((3, 0), np.int64), len(candidates)

        def get_max_length() -> int:
            return max_length

        for pairs in self.iter_near_pairs(selected, candidates, get_max_length):
            if (nearest := np.hstack([nearest, pairs])).shape[1] > 2 * count:
                nearest = nearest[:, np.argsort(nearest[0], kind="stable")[:count]]
                max_length = int(nearest[0, -1]) - 1
        return nearest[1:, np.argsort(nearest[0], kind="stable")[:count]] if nearest.shape[1] > count else nearest[1:]

    def iter_near_pairs(
        self, selected: Sequence[int], candidates: Sequence[int], get_max_length: Callable[[], int]
    ) -> Iterator[Indices]:
        """Yield the pairs that must be separated and that `selected` does not separate, in batches.

        A column has the number of `candidates` that separate a pair, at most `get_max_length()`, and its two rows.
        """
        labels, groups = self._labels, self._group_rows(selected)
        rows = self._list_distinct_rows(groups)
        runs = compute_group_ids([groups[rows], labels[rows] - labels.min()], len(rows))
        rows, runs = rows[np.argsort(runs, kind="stable")], np.sort(runs)
        # A row's partners are in its group, after the run of rows with its label.
        run_ends, group_ends = runs.searchsorted(runs, "right"), groups[rows].searchsorted(groups[rows], "right")
        codes = [each.codes[rows].astype(np.min_scalar_type(each.codes.max())) for each in self._comparators]
        start = 0
        while start < len(rows):
            self._context.add_work(0)
            stop = min(start + min(_PAIRS_PER_BLOCK // (group_ends[start] - start) + 1, 256), len(rows))
            block_range, partner_range = slice(start, stop), slice(run_ends[start], group_ends[stop - 1])
            block, partners = rows[block_range, None], rows[partner_range]
            conflicting = (labels[block] < labels[partners]) & (groups[block] == groups[partners])
            signs = np.sign(labels[partners] - labels[block])
            lengths = np.zeros(conflicting.shape, np.min_scalar_type(len(candidates)))
            for attribute in (*selected, *candidates):
                if (comparator := self._comparators[attribute]).uses_equality:
                    separated = codes[attribute][block_range, None] != codes[attribute][partner_range]
                else:
                    separated = comparator.is_separating(block, partners, signs)
                if attribute in selected:
                    conflicting &= ~separated
                else:
                    lengths += separated.view(np.uint8)
            first, second = np.nonzero(conflicting & (lengths <= get_max_length()))
            pairs = np.array([lengths[first, second], rows[start + first], partners[second]])
            yield pairs[:, self.must_be_separated(*pairs[1:])]
            start = stop

    def find_violating_row(self, selected: Sequence[int]) -> int | None:
        """Return a row for which `selected` does not preserve the criterion, or None if `selected` is sufficient."""
        groups = self._group_rows(selected)
        first_rows = np.unique(groups, return_index=True)[1]
        differing = np.flatnonzero(self._labels != self._labels[first_rows[groups]])
        if self.is_equivalence or not len(differing):
            return int(differing[0]) if len(differing) else None
        # Only rows of one group can conflict, and only if that group has more than one label.
        rows = self._list_distinct_rows(groups)
        rows = rows[np.isin(groups[rows], groups[differing])]
        comparators = [self._comparators[index] for index in selected if not self._comparators[index].uses_equality]
        for group in np.split(rows, np.flatnonzero(np.diff(groups[rows])) + 1):
            for row in group.tolist():
                conflicts = self._find_conflicts(row, comparators, group)
                unavoidable = self._find_conflicts(row, self._comparators, conflicts)
                if self._summarize_conflicts(conflicts) != self._summarize_conflicts(unavoidable):
                    return int(row)
        return None

    def _group_rows(self, selected: Sequence[int]) -> Indices:
        """Return each row's group under the attributes of `selected` that compare by equality."""
        comparators = (self._comparators[index] for index in selected)
        return compute_group_ids((each.codes for each in comparators if each.uses_equality), self._row_count)

    def _list_distinct_rows(self, groups: Indices) -> Indices:
        """Return one row for each combination of values and label, sorted by `groups`."""
        keys = compute_group_ids([self._classes, self._labels - self._labels.min()], self._row_count)
        rows = np.unique(keys, return_index=True)[1]
        return rows[np.argsort(groups[rows], kind="stable")]

    @cached_property
    def _labels(self) -> Indices:
        """Each row's label. If `is_equivalence`, two rows must be separated iff their labels differ.

        For any other relation the label is the decision, and a difference is only necessary.
        """
        if not self.is_equivalence or self._criterion == "partition":
            return self.decisions
        labels = self.decisions[np.unique(self._classes, return_index=True)[1]]
        is_mixed = np.isin(self._classes, self._classes[self.decisions != labels[self._classes]])
        decision_counts: dict[int, Counter[int]] = {}
        for class_id, decision in zip(self._classes[is_mixed].tolist(), self.decisions[is_mixed].tolist(), strict=True):
            decision_counts.setdefault(class_id, Counter())[decision] += 1
        label_ids: dict[Hashable, int] = {}
        for class_id, counts in decision_counts.items():
            label = {
                "positive-region": "outside",
                "generalized-decision": frozenset(counts),
                "distribution": frozenset((key, Fraction(count, counts.total())) for key, count in counts.items()),
                "pairwise": class_id,
            }[self._criterion]
            labels[class_id] = -1 - label_ids.setdefault(label, len(label_ids))
        return np.asarray(labels[self._classes])

    def _find_conflicts(self, row: int, comparators: Sequence[_Comparator], others: Indices) -> Indices:
        """Return the rows of `others` that conflict with `row` under the attributes of `comparators`."""
        self._context.add_work(0)
        others = others[self.decisions[others] != self.decisions[row]]
        for comparator in comparators:
            if not len(others):
                break
            signs = np.sign(self.decisions[others] - self.decisions[row]) if self._criterion == "dominance" else 1
            others = others[~comparator.is_separating(row, others, signs)]
        return np.asarray(others)

    def _summarize_conflicts(self, conflicts: Indices) -> Any:
        """Return the property of a row's `conflicts` that the criterion preserves."""
        if self._criterion == "generalized-decision":
            return frozenset(self.decisions[conflicts].tolist())
        return len(conflicts) if self._criterion in ("pairwise", "partition") else len(conflicts) > 0

    def _get_full_summary(self, row: int) -> Any:
        """Return the summary of the conflicts of `row` under all attributes, which is cached."""
        if row not in self._summaries:
            conflicts = self._find_conflicts(row, self._comparators, np.arange(self._row_count))
            self._summaries[row] = self._summarize_conflicts(conflicts)
        return self._summaries[row]
