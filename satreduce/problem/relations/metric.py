"""Neighbourhoods under the Euclidean or Manhattan distance, as in Hu, Yu, Liu and Wu's rough sets.

A distance here is a floating-point sum of differences, or of their squares, in units of the radius. Two rows are
neighbours if it is at most 1. A distance within the rounding error of 1 is recomputed in exact arithmetic.
"""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from satreduce import measures
from satreduce.discernibility.planes import count_differing_pairs, pack_table
from satreduce.discernibility.points import LabelledPoints, NeighbourPairs, build_geometry, extract_coordinates
from satreduce.kernels.compiler import BoolArray, Float64Array, Float64Matrix, Int32Array, UInt64Matrix
from satreduce.kernels.distances.points import ALL, LATER, LINEAR, MISSING, NEAREST, SQUARE, SUM
from satreduce.problem.criteria import Criterion, ExemptPairs, PositiveRegion, build_decision_sets
from satreduce.problem.relations.additive_distance import AdditiveDistanceRelation
from satreduce.problem.relations.base import Relation
from satreduce.problem.relations.chebyshev import ChebyshevRelation
from satreduce.problem.spec import Spec
from satreduce.runtime import cost_model
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.masks import list_set_bits
from satreduce.table.model import Table

_MAX_SEED_DISTANCE = 3.0
_CELLS_PER_BATCH = 2**20
_MACHINE_EPSILON = 2.0**-52
_MAX_VALUES_FOR_RESOLUTION = 20_000  # With more distinct values, `compute_resolution` would be too slow.


class MetricRelation(AdditiveDistanceRelation):
    """A computed distance below `_lower_threshold` is within the radius, and one from `_upper_threshold` on is not."""

    option = "--metric"

    @classmethod
    def describe_options(cls, spec: Spec) -> tuple[str, ...]:
        return (ChebyshevRelation.describe_options(spec)[0].replace("Chebyshev", str(spec.metric).title()),)

    @classmethod
    def from_table(cls, table: Table, criterion: Criterion, spec: Spec, context: SolveContext) -> Relation:
        if not spec.radius:  # All metrics agree at radius 0.
            return ChebyshevRelation.from_table(table, criterion, spec, context)
        return cls(table, criterion, spec, context)

    def __init__(self, table: Table, criterion: Criterion, spec: Spec, context: SolveContext) -> None:
        self.criterion, self._exact = criterion, _ExactDistances(table, spec, context)
        values, is_numeric = extract_coordinates(table)
        radius, magnitudes = float(spec.radius or 0), np.fmax.reduce(np.abs(values), axis=1)
        ranges = np.fmax.reduce(values, axis=1) - np.fmin.reduce(values, axis=1)
        units = np.ones(len(values)) if spec.absolute_radius else ranges
        is_scaled = is_numeric & (units > 0)
        errors = _MACHINE_EPSILON * (1 + magnitudes[is_scaled] / units[is_scaled] / min(radius, 1))
        self._max_error = 32 * (float(errors.sum() + errors @ errors) + len(values) * _MACHINE_EPSILON)
        self._lower_threshold, self._upper_threshold = 1 - self._max_error, 1 + self._max_error
        shape = SQUARE if spec.metric == "euclidean" else LINEAR
        geometry = build_geometry(values, is_numeric, units * radius, MISSING, 1 / radius, spec.wildcard, shape, SUM)
        if criterion.uses_decision and table.decision:
            targets = table.decision.codes
        else:
            targets = pack_table(table, None, context)[1].class_ids
        super().__init__(table, geometry, targets, _MAX_SEED_DISTANCE + self._max_error, context)
        conflicts = self._confirm_neighbours(self.points, self.all_attributes, self.nearest_pairs)
        self.in_positive_region = np.ones(table.n_rows, np.bool_)
        self.in_positive_region[conflicts.rows] = False
        self.certain_rows = self.rows_by_distance[self.in_positive_region[self.rows_by_distance]]

    def compute_degree(self, selected: int | None = None) -> Fraction | None:
        if not self.criterion.uses_decision:
            return None
        if selected is None:
            return Fraction(len(self.certain_rows), self.table.n_rows)
        return Fraction(self.make_measure("dependency").condition_on(selected).value)

    def _make_monotone_measure(self, name: str) -> measures.Measure:
        max_loss = count_differing_pairs(self.targets) if name == "pairs" else len(self.certain_rows)
        return measures.NeighbourMeasure(name, self, Fraction(max_loss), crisp=True)

    def find_conflicting_rows(self, labels: Int32Array, selected: int) -> BoolArray:
        points = self.points if labels is self.targets else LabelledPoints(self.points.geometry, labels, self.context)
        nearest = points.find_nearest(selected, self.all_rows, self._upper_threshold, self._lower_threshold)
        return np.isin(self.all_rows, self._confirm_neighbours(points, selected, nearest).rows)

    def compute_thresholds(self, rows: Int32Array, lenient: bool) -> Float64Array:
        return np.full(len(rows), self._lower_threshold if lenient else self._upper_threshold)

    def compute_terms(self, rows: Int32Array, others: Int32Array) -> Float64Matrix:
        """No distance lies just above 1, so the terms can shrink. Rounded up, they then keep ties in the radius."""
        return super().compute_terms(rows, others) / (1 + max(self._exact.resolution - 4 * self._max_error, 0))

    def find_distant_ties(self, selected: int) -> tuple[Int32Array, Int32Array]:
        ties, points = [self.nearest_pairs.take(slice(0))], self._distinct_points
        for pairs in points.iter_neighbours(selected, self.all_rows, self._upper_threshold, ALL):
            ties.append(pairs.take(~self._is_within_radius(selected, pairs)))
        return NeighbourPairs(*map(np.concatenate, zip(*ties, strict=True)))[:2]

    @cached_property
    def _distinct_points(self) -> LabelledPoints:
        """The points with a label for each row, so that every pair of rows is searched."""
        return LabelledPoints(self.points.geometry, self.all_rows, self.context)

    def compute_decision_sets(self) -> UInt64Matrix:
        return build_decision_sets(self.targets, self.iter_inseparable_pairs())

    def iter_inseparable_pairs(self) -> Iterator[tuple[Int32Array, Int32Array]]:
        rows = self.all_rows[~self.in_positive_region]
        return (pairs[:2] for pairs in self._iter_neighbours(self.all_attributes, rows))

    @cached_property
    def _exempt_pairs(self) -> ExemptPairs:
        return self.criterion.get_exempt_pairs(self, self.targets)

    def _find_violating_pairs(self, selected: int, max_count: int) -> NeighbourPairs:
        pairs = self.nearest_pairs.take(np.empty(0, np.int64))
        for pairs in self.iter_conflicts(selected, False, max_count):
            if len(pairs.rows):
                return pairs
        if type(self.criterion) is PositiveRegion or self.in_positive_region.all():
            return pairs
        # The other criteria also require some pairs outside the positive region to be separated.
        for pairs in self._iter_neighbours(selected, self.all_rows[~self.in_positive_region]):
            if self.criterion.has_exempt_pairs:
                is_exempt = self._exempt_pairs.is_exempt(pairs.rows, pairs.others)
            else:  # Only the pairs that all attributes together do not separate.
                full_distances = self.points.compute_attribute_distances(*pairs[:2]).sum(axis=1)
                is_exempt = self._is_within_radius(self.all_attributes, pairs._replace(distances=full_distances))
            if len((pairs := pairs.take(~is_exempt)).rows):
                break
        return pairs

    def get_seed_pairs(self) -> NeighbourPairs:
        return self.nearest_pairs.take(self.in_positive_region.take(self.nearest_pairs.rows))

    def _compute_coefficients(self, pairs: NeighbourPairs) -> tuple[Float64Matrix, float]:
        distances = self.points.compute_attribute_distances(*pairs[:2])
        return distances / (1 + self._exact.resolution), self._max_error + _MACHINE_EPSILON

    def iter_conflicts(self, selected: int, by_pairs: bool, batch_size: int) -> Iterator[NeighbourPairs]:
        if by_pairs:
            return self._iter_neighbours(selected)
        points, bound = self.points, self._upper_threshold
        batches = points.iter_neighbours(selected, self.certain_rows, bound, NEAREST, batch_size=batch_size)
        return (self._confirm_neighbours(points, selected, nearest) for nearest in batches)

    def _iter_neighbours(self, selected: int, rows: Int32Array | None = None) -> Iterator[NeighbourPairs]:
        """Yield each pair of neighbours with different targets once, if its row with the lower target is in `rows`."""
        batch_size = _CELLS_PER_BATCH // len(self.table.columns) + 1
        rows = self.all_rows if rows is None else rows
        for pairs in self.points.iter_neighbours(selected, rows, self._upper_threshold, LATER, batch_size=batch_size):
            yield pairs.take(self._is_within_radius(selected, pairs))

    def _confirm_neighbours(self, points: LabelledPoints, selected: int, nearest: NeighbourPairs) -> NeighbourPairs:
        """Return one exact neighbour for each row of the floating-point result `nearest` that has any."""
        if (is_within := self._is_within_radius(selected, nearest)).all():
            return nearest
        batches = [nearest.take(is_within)]
        # If the nearest row is outside the radius by less than the rounding error, another row may be inside it.
        undecided_rows = nearest.rows[~is_within & (nearest.distances < self._upper_threshold)]
        for pairs in points.iter_neighbours(selected, undecided_rows, self._upper_threshold, ALL):
            pairs = pairs.take(self._is_within_radius(selected, pairs))
            batches.append(pairs.take(np.unique(pairs.rows, return_index=True)[1]))
        return NeighbourPairs(*map(np.concatenate, zip(*batches, strict=True)))

    def _is_within_radius(self, selected: int, pairs: NeighbourPairs) -> BoolArray:
        is_within = pairs.distances < self._upper_threshold
        undecided = np.flatnonzero(is_within & (pairs.distances >= self._lower_threshold))
        if len(undecided) and self._exact.compute_resolution() > 2 * self._max_error:
            # No exact distance is just above 1, so all undecided pairs are within the radius, in later calls too.
            self._lower_threshold = self._upper_threshold
        elif len(undecided):
            is_within[undecided] = self._exact.is_within_radius(selected, pairs.take(undecided))
        return is_within


class _ExactDistances:
    """Computes distances exactly, as arbitrary-precision integers over a common denominator."""

    def __init__(self, table: Table, spec: Spec, context: SolveContext) -> None:
        self._table, self._spec, self._context = table, spec, context
        self._power = 2 if spec.metric == "euclidean" else 1
        self._mismatch_term = 1 / Fraction(spec.radius or 1) ** self._power  # What unequal nominal values add.
        self._get_scale = cache(self._compute_scale)
        self.resolution = 0.0  # A distance above 1 exceeds 1 by at least this much.
        self._is_resolution_final = int(table.cardinalities.sum()) > _MAX_VALUES_FOR_RESOLUTION

    def compute_resolution(self) -> float:
        """Return `resolution`. The first call computes it, unless the table has too many distinct values."""
        if not self._is_resolution_final:
            self.resolution = 1 / self._compute_denominator(range(len(self._table.columns)))
            self._is_resolution_final = True
        return self.resolution

    def is_within_radius(self, selected: int, pairs: NeighbourPairs) -> BoolArray:
        attributes = list_set_bits(selected)
        denominator, sums = self._compute_denominator(attributes), np.zeros(len(pairs.rows), object)
        mismatch = np.array(int(self._mismatch_term * denominator), object)
        for attribute in attributes:
            column, (integers, unit) = self._table.columns[attribute], self._get_scale(attribute)
            left, right = column.codes[pairs.rows], column.codes[pairs.others]
            terms = (left != right) * mismatch
            if integers is not None:
                terms = abs(integers[left] - integers[right]) ** self._power * int(unit * denominator)
            if column.missing is not None:
                terms[(left == column.missing) != (right == column.missing)] = 0 if self._spec.wildcard else mismatch
            sums += terms
            self._context.add_work(cost_model.estimate_exact_distances(len(sums)))
        return np.asarray(sums <= denominator, np.bool_)

    def _compute_denominator(self, attributes: Iterable[int]) -> int:
        denominators = (self._get_scale(attribute)[1].denominator for attribute in attributes)
        return math.lcm(self._mismatch_term.denominator, *denominators)

    def _compute_scale(self, attribute: int) -> tuple[NDArray[Any] | None, Fraction]:
        """Return each code's number scaled to an integer (None if nominal), and the term for a difference of 1."""
        column = self._table.columns[attribute]
        numbers = [Fraction(number) for number in column.numbers if number is not None] if column.numeric else []
        if not numbers:
            return None, self._mismatch_term
        scale = math.lcm(*(number.denominator for number in numbers))
        integers = np.array([int(Fraction(number or 0) * scale) for number in column.numbers], object)
        span = scale if self._spec.absolute_radius else (max(numbers) - min(numbers)) * scale or 1
        return integers, self._mismatch_term / span**self._power
