"""The verifier's implementation of metrics, fuzzy similarity and loss bounds, from their definitions.

As in `definitions`, nothing here may use the solver's code.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from satreduce.certificates.certificate import has_additive_metric, parse_stored_number
from satreduce.certificates.check.definitions import CriterionDefinition, Indices, compute_group_ids
from satreduce.errors import InputError
from satreduce.runtime.context import SolveContext
from satreduce.table.column import Column
from satreduce.table.model import Table

FloatArray = NDArray[np.float64]
PairBatch = tuple[Indices, Indices, FloatArray]  # Rows, the other row of each pair, and their distances.

TOLERANCE = 1e-9  # The tolerance that the definitions allow in comparisons of irrational numbers.
_PAIRS_PER_BLOCK, _ATTRIBUTES_PER_BLOCK = 2**13, 4
_MAX_GRID_DENOMINATOR = 2**16
_TERMS_PER_SCAN = 2**27  # Of one call of the kernel, if it prunes nothing.
_MAX_MAGNITUDE_IN_RANGES = (
    16  # Subtracting floats that are larger, relative to their range, would lose too many digits.
)


def _compute_offsets(column: Column, present: Indices, absolute: bool) -> FloatArray:
    """Return each code's number minus the minimum, divided by the range unless `absolute`.

    `present` has the codes of the rows that are not missing. The offset of any other code is 0.
    """
    offsets, floats = np.zeros(len(column.values)), column.floats[present]
    low, high = float(floats.min()), float(floats.max())
    if 1e-290 < max(-low, high) < _MAX_MAGNITUDE_IN_RANGES * (high - low) < math.inf:
        offsets[present] = (floats - low) / (1 if absolute else high - low)
    else:
        numbers = _get_exact_numbers(column, present)
        minimum = min(numbers)
        unit = 1 if absolute else max(numbers) - minimum or 1
        offsets[present] = [(number - minimum) / unit for number in numbers]
    return offsets


def _get_exact_numbers(column: Column, codes: Iterable[int]) -> list[Fraction]:
    return [Fraction(column.numbers[code] or 0) for code in codes]


def _list_present_codes(column: Column) -> Indices:
    codes = np.flatnonzero(np.bincount(column.codes))
    return np.asarray(codes[codes != column.missing])


class DistanceDefinition:
    """The distance of two rows, which combines one term for each attribute. Rows are near up to a distance of 1.

    If `fuzzy`, their similarity is 1 minus the distance. If not `is_additive`, an attribute's term is 2 where it
    separates the rows under `criterion`, and else 0. `margin` bounds the rounding error of a distance.
    """

    def __init__(
        self, table: Table, criterion: CriterionDefinition, options: Mapping[str, Any], context: SolveContext
    ) -> None:
        self.decisions, self.all_attributes = criterion.decisions, list(range(len(table.columns)))
        self.table, self._criterion, self._context = table, criterion, context
        self.fuzzy, self._wildcard = "fuzzy" in options, options.get("missing") == "wildcard"
        self.t_norm = options.get("t_norm", "lukasiewicz")
        self._similarity = options.get("similarity", "deviation") if self.fuzzy else None
        self._radius = parse_stored_number(options.get("radius", 1), "the radius")
        self._power = 2 if options.get("metric") == "euclidean" else 1
        self.is_additive = self.fuzzy or has_additive_metric(options)
        self.is_equivalence = criterion.is_equivalence and not self.is_additive
        # The kernel adds up differences. Other distances are computed for all pairs of rows.
        self._uses_kernel = self.is_additive and self.t_norm == "lukasiewicz" and self._similarity != "gaussian"
        self._is_absolute, self._exact_units = "absolute_radius" in options, dict[int, Fraction]()
        self._values, self._nominal = table.codes.astype(np.float64), np.ones(len(table.columns), bool)
        self._missing = np.array([column.codes == column.missing for column in table.columns])
        for attribute, column in enumerate(context.iter_with_deadline(table.columns if self.is_additive else ())):
            if column.numeric and len(present := _list_present_codes(column)):
                values = _compute_offsets(column, present, self._is_absolute)[column.codes]
                if self._similarity in ("deviation", "gaussian") and values.any():
                    values /= values[~self._missing[attribute]].std(ddof=1)
                self._values[attribute], self._nominal[attribute] = values, False
        max_value = self._values[~self._nominal].max(initial=1) if self.is_additive and not self.fuzzy else 1
        self.margin = 1e-12 * len(table.columns) * (1 + float(max_value / (self._radius or 1)))

    def compute_terms(self, attributes: Sequence[int], rows: Indices, others: Indices) -> FloatArray:
        """Return (attributes, pairs): the distance of each pair of rows on each of `attributes` alone."""
        if not self.is_additive:
            return 2 * self._criterion.compute_clauses(rows, others, attributes).T.astype(np.float64)
        values, missing, nominal = self._values[attributes], self._missing[attributes], self._nominal[attributes]
        differences = abs(values.take(rows, axis=1) - values.take(others, axis=1))
        terms = 1 - np.exp(-(differences**2) / 2) if self._similarity == "gaussian" else differences
        terms[nominal] = differences[nominal] > 0
        if missing.any():
            row_missing, other_missing = missing[:, rows], missing[:, others]
            terms = np.where(row_missing | other_missing, (row_missing != other_missing) & (not self._wildcard), terms)
        terms = np.minimum(terms, 1) if self.fuzzy else (terms / float(self._radius)) ** self._power
        return np.asarray(terms, np.float64)

    def combine_terms(self, distances: FloatArray, terms: FloatArray) -> FloatArray:
        """Return `distances` after one more attribute, with these `terms`, is added under the t-norm."""
        if self.t_norm == "min":
            return np.maximum(distances, terms)
        return 1 - (1 - distances) * (1 - terms) if self.t_norm == "product" else distances + terms

    def compute_min_separation(self) -> float:
        """Return a distance, at least 1, below which every pair is near. It exceeds 1 for values on a coarse grid."""
        if self.fuzzy or not self.is_additive:
            return 1
        denominator = 1  # Of all differences, in their attributes' units.
        for attribute in self._context.iter_with_deadline(np.flatnonzero(~self._nominal).tolist()):
            column = self.table.columns[attribute]
            first, *others = _get_exact_numbers(column, _list_present_codes(column))
            for difference in filter(None, (number - first for number in others)):
                denominator = math.lcm(denominator, (difference / self._get_exact_unit(attribute)).denominator)
                if denominator > _MAX_GRID_DENOMINATOR:
                    return 1
        threshold = (self._radius * denominator) ** self._power
        return float(min((math.floor(threshold) + 1) / threshold, Fraction(2)))

    def iter_near_pairs(self, selected: Sequence[int], first_rows: Indices | None = None) -> Iterator[PairBatch]:
        """Yield the ordered pairs that are near under `selected` and differ in decision, by testing every pair.

        All pairs of a row are adjacent and in one batch. If `first_rows` is given, only their pairs are yielded.
        """
        for block in self._iter_blocks(first_rows, _PAIRS_PER_BLOCK // len(self.decisions) + 1):
            indices, others = np.nonzero(self.decisions[block, None] != self.decisions)
            yield self._filter_near_pairs(selected, block[indices], others)

    def iter_nearest_pairs(self, selected: Sequence[int]) -> Iterator[PairBatch]:
        """Yield each row that is near a row of another decision under `selected`, with the nearest such row."""
        if not self._uses_kernel:
            yield from map(_keep_nearest, self.iter_near_pairs(selected))
            return
        for block, query in self._iter_kernel_queries(selected):
            others = query(1 + self.margin)
            rows, others = block[others >= 0], others[others >= 0]
            yield (batch := self._filter_near_pairs(selected, rows, others))
            if not self.fuzzy:  # If the nearest row is just outside the radius, rounding may hide another within it.
                yield from map(_keep_nearest, self.iter_near_pairs(selected, np.setdiff1d(rows, batch[0])))

    def iter_near_pair_counts(self, selected: Sequence[int]) -> Iterator[int]:
        """Yield counts whose sum is the number of pairs of `iter_near_pairs`."""
        if not self._uses_kernel:
            yield from (len(rows) for rows, _, _ in self.iter_near_pairs(selected))
            return
        for block, query in self._iter_kernel_queries(selected):
            counts = query(1 + self.margin, True)
            is_certain = counts == query(1 - self.margin, True) if counts.any() else counts == 0
            yield int(counts[is_certain].sum())
            yield from (len(rows) for rows, _, _ in self.iter_near_pairs(selected, block[~is_certain]))

    def _iter_blocks(self, rows: Indices | None, size: int) -> Iterator[Indices]:
        """Yield `rows`, by default all, in non-empty blocks of at most `size`."""
        rows = np.arange(len(self.decisions)) if rows is None else rows
        return self._context.iter_with_deadline(rows[start : start + size] for start in range(0, len(rows), size))

    def _iter_kernel_queries(self, selected: Sequence[int]) -> Iterator[tuple[Indices, Callable[..., Indices]]]:
        """Yield blocks of rows, each with `query_neighbours` for it, as a function of `radius` and `is_counting`."""
        from satreduce.certificates.check.compiled import neighbours

        missing, nominal, scale = self._missing[selected], self._nominal[selected], 1 / float(self._radius)
        # Codes are doubled, so that two different ones reach the cap whatever the rounding.
        axes = np.where(missing, np.nan, self._values[selected] * (1 + nominal[:, None]))
        caps = np.where(nominal | self.fuzzy, 1, np.inf)
        if not self._wildcard:  # An extra axis puts a missing value at a distance of 1 from all others.
            indicators = missing[missing.any(axis=1)]
            axes, caps = np.vstack([axes, indicators]), np.append(caps, np.ones(len(indicators)))
        index = neighbours.build_point_index(axes * scale, caps * scale, self.decisions)
        for block in self._iter_blocks(None, _TERMS_PER_SCAN // index.points.size + 1):
            yield block, partial(neighbours.query_neighbours, index, block, self._power == 2)

    def _filter_near_pairs(self, selected: Sequence[int], rows: Indices, others: Indices) -> PairBatch:
        """Return those of the pairs that are near under `selected`."""
        distances = np.zeros(len(rows))
        for start in range(0, len(selected), _ATTRIBUTES_PER_BLOCK):
            for terms in self.compute_terms(selected[start : start + _ATTRIBUTES_PER_BLOCK], rows, others):
                distances = self.combine_terms(distances, terms)
            near = np.flatnonzero(distances <= 1 + self.margin)
            rows, others, distances = rows[near], others[near], distances[near]
            if not len(near):
                break
        for index in self._context.iter_with_deadline(
            () if self.fuzzy else np.flatnonzero(distances >= 1 - self.margin)
        ):
            distances[index] = 1 if self._is_within_radius(selected, rows[index], others[index]) else 2
        near = np.flatnonzero(distances <= 1)
        return rows[near], others[near], distances[near]

    def _is_within_radius(self, selected: Sequence[int], row: int, other: int) -> bool:
        """Decide in exact arithmetic, for a distance within `margin` of 1."""
        total = Fraction(0)
        for attribute in selected:
            column = self.table.columns[attribute]
            if (code := column.codes[row]) == (other_code := column.codes[other]):
                continue
            if column.missing in (code, other_code):
                total += not self._wildcard
            elif self._nominal[attribute]:
                total += 1
            else:
                number, other_number = _get_exact_numbers(column, (code, other_code))
                total += (abs(number - other_number) / self._get_exact_unit(attribute)) ** self._power
        return total <= self._radius**self._power

    def _get_exact_unit(self, attribute: int) -> Fraction:
        """Return the range of a non-constant numeric attribute, which is cached; or 1 for an absolute radius."""
        if not self._is_absolute and attribute not in self._exact_units:
            column = self.table.columns[attribute]
            numbers = _get_exact_numbers(column, _list_present_codes(column))
            self._exact_units[attribute] = max(numbers) - min(numbers)
        return self._exact_units.get(attribute, Fraction(1))


def _keep_nearest(batch: PairBatch) -> PairBatch:
    """Return the nearest pair of each row of `batch`."""
    rows, others, distances = batch
    is_first = np.diff(rows, prepend=-1) != 0
    minima = np.minimum.reduceat(distances, np.flatnonzero(is_first))
    candidates = np.flatnonzero(distances == minima[is_first.cumsum() - 1])
    nearest = candidates[np.diff(rows[candidates], prepend=-1) != 0]
    return rows[nearest], others[nearest], distances[nearest]


class PseudoBooleanDefinition:
    """A criterion under a metric, or the fuzzy criterion. Each pair of rows requires a distance, which may be 0."""

    def __init__(self, distance: DistanceDefinition, criterion: str) -> None:
        self._distance, self._criterion = distance, criterion
        self._memberships = np.ones(len(distance.decisions))  # In the positive region of all attributes.
        for rows, _, distances in distance.iter_nearest_pairs(distance.all_attributes):
            self._memberships[rows] = distances if distance.fuzzy else 0
        self._summaries: dict[int, set[int]] = {}

    def compute_required_distances(self, rows: Indices, others: Indices) -> FloatArray:
        """Return each pair's minimum distance under a sufficient set; if not fuzzy, 1 if it must be separated or 0."""
        differ = self._distance.decisions[rows] != self._distance.decisions[others]
        required: FloatArray = np.maximum(self._memberships[rows], self._memberships[others]) * differ
        if self._distance.fuzzy:
            return required - TOLERANCE
        if self._criterion != "positive-region":
            for index in np.flatnonzero((required == 0) & differ).tolist():
                both_orders = (rows[index], others[index]), (others[index], rows[index])
                required[index] = any(self._get_keys(other) not in self._get_summary(row) for row, other in both_orders)
        return required

    def _get_keys(self, rows: Any) -> Any:
        """Return what the criterion preserves of the conflicting neighbours `rows`: their decisions or indices."""
        return self._distance.decisions[rows] if self._criterion == "generalized-decision" else rows

    def _get_summary(self, row: int) -> set[int]:
        """Return the keys of the conflicting neighbours of `row` under all attributes, which are cached."""
        if row not in self._summaries:
            [(_, others, _)] = self._distance.iter_near_pairs(self._distance.all_attributes, np.array([row]))
            self._summaries[row] = set(self._get_keys(others).tolist())
        return self._summaries[row]

    def find_violated_pairs(self, selected: Sequence[int]) -> tuple[Indices, Indices] | None:
        """Return a batch of pairs below their required distance, largest deficit first; None if `selected` suffices."""
        # If a pair falls short of a row's membership, then so does that row's nearest pair.
        batches = self._distance.iter_nearest_pairs(selected)
        if not self._distance.fuzzy and self._criterion != "positive-region":
            batches = chain(batches, self._distance.iter_near_pairs(selected, np.flatnonzero(self._memberships == 0)))
        for rows, others, distances in batches:
            required = self.compute_required_distances(rows, others)
            violated = np.flatnonzero(distances < required if self._distance.fuzzy else required)
            if len(violated):
                violated = violated[np.argsort((distances - required)[violated])]
                return rows[violated], others[violated]
        return None

    def compute_coefficients(self, rows: Indices, others: Indices) -> FloatArray:
        """Return (pairs, attributes): coefficients, rounded up, whose sum over a sufficient set is at least 1."""
        distance, margin = self._distance, self._distance.margin
        terms = distance.compute_terms(distance.all_attributes, rows, others).T
        terms = terms * (1 + margin) + margin * (terms > 0)
        rhs = self.compute_required_distances(rows, others)[:, None] - margin
        if distance.t_norm == "min":
            return np.asarray(terms >= rhs, np.float64)
        if distance.t_norm == "product":  # The logarithm turns the product of similarities into a sum.
            terms, rhs = -np.log1p(-np.minimum(terms, 1 - 1e-15)), -np.log1p(-rhs)
        return np.asarray(np.minimum(terms / np.maximum(rhs, 1e-300), 1) + (rhs <= 0))


class LossBoundDefinition:
    """The condition M(B) >= (1 - epsilon) M(C) on a set B, for all attributes C and M(B) = `max_loss` - loss(B)."""

    def __init__(self, distance: DistanceDefinition, options: Mapping[str, Any]) -> None:
        self.distance, self.measure = distance, options.get("measure", "dependency")
        self.labels = np.unique(distance.decisions, return_inverse=True)[1]
        if not distance.is_equivalence and self.measure != "dependency" and (distance.fuzzy or self.measure != "pairs"):
            raise InputError(f"the measure {self.measure} has no meaning for this relation.")
        max_loss = len(self.labels) if self.measure in ("dependency", "majority") else self._compute_loss([])
        epsilon = parse_stored_number(options.get("epsilon", 0), "epsilon")
        self._loss_limit = max_loss - (1 - epsilon) * (max_loss - self._compute_loss(distance.all_attributes))
        if distance.fuzzy or self.measure == "entropy":
            self._loss_limit += Fraction(TOLERANCE) * len(self.labels)
        self.relaxed_limit = float(self._loss_limit) * (1 + TOLERANCE) + TOLERANCE  # For floating-point losses.

    def is_sufficient(self, selected: Sequence[int]) -> bool:
        return self._compute_loss(selected, self._loss_limit) <= self._loss_limit

    def find_losing_rows(self, selected: Sequence[int]) -> PairBatch:
        """Return each row with a loss under `selected`, its nearest row of another decision, and their distance."""
        if self.distance.is_equivalence:
            rows, others = self._find_class_conflicts(selected)
            return rows, others, np.zeros(len(rows))
        batches = zip(*self.distance.iter_nearest_pairs(selected), strict=True)
        rows, others, distances = map(np.concatenate, batches)
        has_loss = distances < (1 if self.distance.fuzzy else math.inf)
        return rows[has_loss], others[has_loss], distances[has_loss]

    def find_near_pairs(self, selected: Sequence[int], min_count: float) -> Indices:
        """Return (2, pairs): at least `min_count` of the near pairs of `selected` that differ in label, or else all."""
        batches, count = [], 0
        for rows, others, _ in self.distance.iter_near_pairs(selected):
            batches.append(np.array([rows, others])[:, rows < others])
            if (count := count + batches[-1].shape[1]) >= min_count:
                break
        return np.hstack(batches)

    def find_witnesses(self, selected: Sequence[int]) -> Indices:
        """Return (2, pairs): pairs of rows that account for the loss of `selected`, or for twice the loss limit."""
        if self.measure == "pairs":
            return self.find_near_pairs(selected, 2 * self.relaxed_limit)
        return np.array(self.find_losing_rows(selected)[:2])

    def _find_class_conflicts(self, selected: Sequence[int]) -> tuple[Indices, Indices]:
        """Return the rows whose equivalence class has several labels, each with a row of it that has another label."""
        class_ids = compute_group_ids(self.distance.table.codes[selected], len(self.labels))
        order, sizes = np.lexsort((self.labels, class_ids)), np.bincount(class_ids)
        lowest, highest = order[sizes.cumsum() - sizes][class_ids], order[sizes.cumsum() - 1][class_ids]
        others = np.where(self.labels == self.labels[lowest], highest, lowest)
        rows = np.flatnonzero(self.labels != self.labels[others])
        return rows, others[rows]

    def _compute_loss(self, selected: Sequence[int], cutoff: Fraction | float = math.inf) -> Fraction:
        """Return the loss of `selected`. If it exceeds `cutoff`, any value above `cutoff` may be returned."""
        if self.distance.is_equivalence:
            return self._compute_class_loss(compute_group_ids(self.distance.table.codes[selected], len(self.labels)))
        losses: Iterator[float]
        if self.measure == "pairs":
            losses = (count / 2 for count in self.distance.iter_near_pair_counts(selected))
        else:
            batches = self.distance.iter_nearest_pairs(selected)
            losses = ((1 - distances).sum() if self.distance.fuzzy else len(distances) for _, _, distances in batches)
        total = 0.0
        for loss in losses:
            total += loss
            if total > cutoff:
                break
        return Fraction(total)

    def _compute_class_loss(self, class_ids: Indices) -> Fraction:
        keys = class_ids * (self.labels.max() + 1) + self.labels
        _, key_indices, key_counts = np.unique(keys, return_inverse=True, return_counts=True)
        # For each row: the size of its class, and the number of rows in that class with its label.
        sizes, label_counts = np.bincount(class_ids)[class_ids], key_counts[key_indices]
        if self.measure == "dependency":
            return Fraction(int((label_counts < sizes).sum()))
        if self.measure == "entropy":
            return Fraction(np.log2(sizes / label_counts).sum())
        if self.measure == "pairs":
            return Fraction(int((sizes - label_counts).sum()), 2)
        if self.measure == "majority":
            max_counts = np.zeros(class_ids.max() + 1, np.int64)
            np.maximum.at(max_counts, class_ids, label_counts)
            return Fraction(len(class_ids) - int(max_counts.sum()))
        numerators = np.bincount(sizes, sizes - label_counts)  # Gini: one exact fraction for each class size.
        return sum((Fraction(int(numerators[size]), size) for size in numerators.nonzero()[0].tolist()), Fraction(0))
