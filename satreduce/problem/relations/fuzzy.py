"""Fuzzy-rough sets, as in Jensen and Shen's feature selection. docs/variants.md defines them.

A distance is 1 minus a similarity. A row's membership of the positive region is then its distance from the nearest row
with another decision, capped at 1.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

import numpy as np

from satreduce import measures
from satreduce.discernibility.points import Geometry, NeighbourPairs, build_geometry, extract_coordinates
from satreduce.errors import InputError
from satreduce.kernels.compiler import BoolArray, Float64Array, Float64Matrix, Int32Array
from satreduce.kernels.distances.points import GAUSSIAN, LINEAR, MAXIMUM, NEAREST, PRODUCT, SUM
from satreduce.problem.criteria import Criterion
from satreduce.problem.relations.additive_distance import AdditiveDistanceRelation
from satreduce.problem.relations.base import Relation
from satreduce.problem.spec import Spec
from satreduce.runtime.context import SolveContext
from satreduce.table.model import Table, require_decision

_COMBINATION_BY_T_NORM = {"lukasiewicz": SUM, "product": PRODUCT, "min": MAXIMUM}
_TOLERANCE = 1.0001e-9  # The definition allows a membership to fall by 1e-9. The excess covers rounding errors.
_GAUSSIAN_CUTOFF = 7.0  # At this scaled difference, 1 minus the Gaussian similarity rounds to 1.
_MAX_SEED_DISTANCE = 2.0
_COEFFICIENT_ERROR = 1e-4


class FuzzyRelation(AdditiveDistanceRelation):
    option = "--fuzzy"
    missing_capabilities = AdditiveDistanceRelation.missing_capabilities | dict.fromkeys(
        ("crispness", "neighbourhoods"),
        "{caller} needs rows to be alike or not, and with {option} they are alike to a degree",
    )

    @classmethod
    def describe_options(cls, spec: Spec) -> tuple[str, ...]:
        return (f"{spec.similarity or 'deviation'} similarity, {spec.t_norm or 'lukasiewicz'} t-norm",)

    @classmethod
    def choose_criterion(cls, table: Table, spec: Spec) -> Criterion:
        return replace(super().choose_criterion(table, spec), name="fuzzy")

    @classmethod
    def from_table(cls, table: Table, criterion: Criterion, spec: Spec, context: SolveContext) -> Relation:
        values, is_numeric = extract_coordinates(table)
        if spec.similarity == "range":
            units = np.fmax.reduce(values, axis=1) - np.fmin.reduce(values, axis=1)
        else:  # Each attribute's sample standard deviation.
            is_present = ~np.isnan(values)
            counts = np.maximum(is_present.sum(axis=1), 2)
            deviations = values - values.sum(axis=1, where=is_present, keepdims=True) / counts[:, None]
            units = np.sqrt(np.square(deviations).sum(axis=1, where=is_present) / (counts - 1))
        shape, cutoff = LINEAR, 1.0  # `cutoff` caps differences, and is the difference of unequal nominal values.
        if spec.similarity == "gaussian":
            shape, cutoff, units = GAUSSIAN, _GAUSSIAN_CUTOFF, units * math.sqrt(2)
        combination = _COMBINATION_BY_T_NORM[spec.t_norm or "lukasiewicz"]
        geometry = build_geometry(values, is_numeric, units, cutoff, cutoff, spec.wildcard, shape, combination)
        return cls(table, geometry, require_decision(table, cls.option).codes, context)

    def __init__(self, table: Table, geometry: Geometry, decisions: Int32Array, context: SolveContext) -> None:
        super().__init__(table, geometry, decisions, _MAX_SEED_DISTANCE, context)
        self.is_additive = geometry.combination != MAXIMUM
        self._memberships = np.ones(table.n_rows)  # Of the positive region of all attributes.
        self._memberships[self.nearest_pairs.rows] = np.minimum(self.nearest_pairs.distances, 1)
        self._min_distances = self._memberships - _TOLERANCE  # A sufficient set keeps other decisions this far away.
        self.certain_rows = self.rows_by_distance[self._memberships[self.rows_by_distance] > 0]

    def compute_degree(self, selected: int | None = None) -> float:
        if selected is None:
            return float(self._memberships.mean())
        return float(self.make_measure("dependency").condition_on(selected).value)

    def _make_monotone_measure(self, name: str) -> measures.Measure:
        return measures.NeighbourMeasure(name, self, Fraction(self._memberships.sum()), crisp=False)

    def find_conflicting_rows(self, labels: Int32Array, selected: int) -> BoolArray:
        raise InputError(f"{self.get_unsupported_reason('a set of rows', 'crispness')}.")

    def compute_thresholds(self, rows: Int32Array, lenient: bool) -> Float64Array:
        return self._memberships.take(rows)

    def iter_conflicts(self, selected: int, by_pairs: bool, batch_size: int) -> Iterator[NeighbourPairs]:
        rows = self.certain_rows
        return self.points.iter_neighbours(selected, rows, self._memberships.take(rows), NEAREST, batch_size=batch_size)

    def _find_violating_pairs(self, selected: int, max_count: int) -> NeighbourPairs:
        bounds = self._min_distances.take(self.certain_rows)
        pairs = self.points.find_nearest(selected, self.certain_rows, bounds, max_count=max_count)
        # Relative distances let the caller sort the most violated pairs first.
        return pairs._replace(distances=pairs.distances / self._min_distances.take(pairs.rows))

    def _get_constrained_rows(self) -> Int32Array:
        return self.certain_rows[self._min_distances.take(self.certain_rows) > 0]

    def get_seed_pairs(self) -> NeighbourPairs:
        return self.nearest_pairs.take(self._min_distances.take(self.nearest_pairs.rows) > 0)

    def _compute_coefficients(self, pairs: NeighbourPairs) -> tuple[Float64Matrix, float]:
        distances, combination = self.points.compute_attribute_distances(*pairs[:2]), self.points.geometry.combination
        rhs = np.maximum(self._min_distances.take(pairs.rows), self._min_distances.take(pairs.others))[:, None]
        if combination == MAXIMUM:
            return (distances >= rhs).astype(np.float64), 0
        if combination == SUM:
            return distances / rhs, _COEFFICIENT_ERROR
        with np.errstate(divide="ignore"):  # Logarithms turn the product of similarities into a sum.
            return np.log1p(-np.minimum(distances, 1)) / np.log1p(-rhs), _COEFFICIENT_ERROR
