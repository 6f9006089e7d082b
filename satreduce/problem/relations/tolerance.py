"""Kryszkiewicz's tolerance relation, in which a missing value matches every value.

Rows have neighbourhoods instead of equivalence classes. Each value is an interval of ranks, and an attribute separates
two rows whose intervals are disjoint. The Chebyshev and dominance relations differ only in their intervals.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from satreduce import measures
from satreduce.discernibility.intervals import Intervals
from satreduce.discernibility.pairs import split_pairs
from satreduce.discernibility.planes import RowGroups, count_differing_pairs
from satreduce.discernibility.tolerant import TolerantConstraint
from satreduce.kernels.compiler import BoolArray, Float64Array, Int32Array, Int32Matrix, UInt64Matrix
from satreduce.problem.criteria import Criterion, ExemptPairs, build_decision_sets
from satreduce.problem.relations.base import PairRelation, Relation
from satreduce.problem.relations.equivalence import EquivalenceRelation
from satreduce.problem.relations.scales import Scale, build_intervals, make_nominal_scale
from satreduce.problem.spec import Spec
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.masks import to_bool_matrix
from satreduce.table.model import Table

if TYPE_CHECKING:
    from satreduce.discernibility.points import LabelledPoints


class ToleranceRelation(PairRelation[TolerantConstraint]):
    """A relation on `intervals`. It also implements the protocol `PointRelation`, which its measures use."""

    option, has_additive_terms = "--missing wildcard", True
    missing_capabilities: ClassVar = {
        "classes": "{caller} needs classes of equal rows, and with {option} there are none"
    }

    def __init__(
        self, table: Table, criterion: Criterion, codes: Int32Array | None, context: SolveContext, intervals: Intervals
    ) -> None:
        """`codes` holds the decision of each row."""
        super().__init__(table, criterion, codes, context)
        self.intervals = intervals
        self.planes.separating &= ~intervals.inexact

    @classmethod
    def from_table(cls, table: Table, criterion: Criterion, spec: Spec, context: SolveContext) -> Relation:
        has_missing = any(column.missing is not None for column in table.columns)
        scales = list(map(make_nominal_scale, context.iter_with_deadline(table.columns))) if has_missing else []
        return cls._from_scales(table, criterion, spec, context, scales)

    @classmethod
    def _from_scales(
        cls, table: Table, criterion: Criterion, spec: Spec, context: SolveContext, scales: Sequence[Scale]
    ) -> Relation:
        """Fall back to the faster `EquivalenceRelation` if `scales` is empty or separates all distinct values."""
        if scales and (intervals := build_intervals(table, scales, spec.wildcard, ordered=False)).inexact:
            return cls(table, criterion, table.decision.codes if table.decision else None, context, intervals)
        return EquivalenceRelation.from_table(table, criterion, spec, context)

    @cached_property
    def constraint(self) -> TolerantConstraint:
        return self._make_constraint(self._distinct_rows, self.targets, self._exempt_pairs)

    def build_label_constraint(self, labels: Int32Array) -> TolerantConstraint:
        return self._make_constraint(np.arange(len(labels), dtype=np.int32), labels)

    def find_separating_attributes(self, rows: Int32Array, others: Int32Array) -> UInt64Matrix:
        pairs = rows.astype(np.uint64) << np.uint64(32) | others.astype(np.uint64)
        return self.intervals.compute_clauses(pairs).masks

    def find_separated_rows(self, row: int, attribute: int) -> BoolArray:
        lows, highs = (bounds[attribute] for bounds in self._bounds_by_attribute)
        return np.asarray((highs < lows[row]) | (highs[row] < lows))

    @cached_property
    def in_positive_region(self) -> BoolArray:
        # Equal rows have equal neighbourhoods, so one conflicting row excludes its whole class.
        conflicting_rows = self._find_inseparable_pairs(self._distinct_rows).find_conflicting_rows()
        is_positive = np.ones(len(self.classes), np.bool_)
        is_positive[self.classes.class_ids[conflicting_rows]] = False
        return is_positive.take(self.classes.class_ids)

    def iter_inseparable_pairs(self) -> Iterator[tuple[Int32Array, Int32Array]]:
        return map(split_pairs, self._find_inseparable_pairs(self._distinct_rows).iter_near_pairs())

    def compute_decision_sets(self) -> UInt64Matrix:
        sets = build_decision_sets(self.targets, self.iter_inseparable_pairs())
        return np.asarray(sets | sets[self._representatives])

    def must_be_separated(self, rows: Int32Array, others: Int32Array) -> BoolArray:
        return np.asarray((self.targets[rows] != self.targets[others]) & ~self._exempt_pairs.is_exempt(rows, others))

    def count_clauses(self) -> int:
        pair_count = count_differing_pairs(self.targets)
        if self.criterion.has_exempt_pairs:  # The exempt pairs include all inseparable pairs.
            return pair_count - self.criterion.count_exempt_pairs(self, self.targets)
        _, first_rows, key_counts = np.unique(self._row_keys, return_index=True, return_counts=True)
        multiplicities = np.zeros(len(self.targets), np.int64)
        multiplicities[first_rows] = key_counts
        batches = map(split_pairs, self._find_inseparable_pairs(first_rows.astype(np.int32)).iter_near_pairs())
        return pair_count - sum(int(multiplicities[rows] @ multiplicities[others]) for rows, others in batches)

    def count_row_pairs(self, allowed: int, selected: int = 0) -> measures.PairCounts:
        return measures.count_among_neighbours(self._target_constraint.condition_on(selected), self.table, allowed)

    def count_class_pairs(self, allowed: int, selected: int = 0) -> measures.PairCounts:
        rows = self.constraint.groups.rows
        unique_rows = rows[np.unique(self._row_keys[rows], return_index=True)[1]]
        constraint = self._make_constraint(unique_rows, self.targets, self._exempt_pairs)
        return measures.count_among_neighbours(constraint.condition_on(selected), self.table, allowed)

    def make_loss(self, measure: str) -> measures.Loss:
        return measures.NeighbourDependencyLoss.from_constraint(self._target_constraint, self.table, None)

    def _make_monotone_measure(self, name: str) -> measures.Measure:
        return measures.IntervalMeasure(name, self, self._target_constraint)

    @cached_property
    def points(self) -> LabelledPoints:
        from satreduce.discernibility.points import LabelledPoints, build_interval_geometry

        return LabelledPoints(build_interval_geometry(self.intervals), self.targets, self.context)

    @cached_property
    def certain_rows(self) -> Int32Array:
        # Shuffled, since tables are often sorted and any prefix should be a representative sample.
        return np.random.RandomState(0).permutation(np.flatnonzero(self.in_positive_region)).astype(np.int32)

    def compute_thresholds(self, rows: Int32Array, lenient: bool) -> Float64Array:
        return np.full(len(rows), 0.5)  # The distance between two points is the number of separating attributes.

    def get_seed_pairs(self) -> None:
        return None

    def compute_terms(self, rows: Int32Array, others: Int32Array) -> BoolArray:
        # Dominance compares the row of the worse decision with that of the better.
        is_swapped = self.targets.take(rows) > self.targets.take(others)
        masks = self.find_separating_attributes(np.where(is_swapped, others, rows), np.where(is_swapped, rows, others))
        return to_bool_matrix(masks, len(self.table.columns))

    @cached_property
    def _bounds_by_attribute(self) -> tuple[Int32Matrix, Int32Matrix]:
        return np.ascontiguousarray(self.intervals.lows.T), np.ascontiguousarray(self.intervals.highs.T)

    @cached_property
    def _exempt_pairs(self) -> ExemptPairs:
        return self.criterion.get_exempt_pairs(self, self.targets)

    @cached_property
    def _distinct_rows(self) -> Int32Array:
        """The first row of each class, and the rows whose target differs from that of their class's first row."""
        representatives = self._representatives
        is_first = representatives == np.arange(len(representatives))
        return np.flatnonzero(is_first | (self.targets != self.targets.take(representatives))).astype(np.int32)

    def _find_inseparable_pairs(self, rows: Int32Array) -> TolerantConstraint:
        return self._make_constraint(rows, self.targets).condition_on(self.all_attributes)

    def _make_constraint(
        self, rows: Int32Array, labels: Int32Array, exempt_pairs: ExemptPairs | None = None
    ) -> TolerantConstraint:
        bits, slots = exempt_pairs or ExemptPairs.make_empty(len(labels))
        groups = RowGroups.from_rows(rows, labels)
        return TolerantConstraint(self.planes, labels, groups, 0, self.intervals, bits, slots)
