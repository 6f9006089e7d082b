"""The constraint of rows whose values are intervals: wildcards, neighbourhoods and dominance.

These relations have no equivalence classes. The rows are still grouped by the selected attributes that compare by
equality, and `intervals` finds the pairs within a group that the other selected attributes do not separate.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_

import numpy as np

from satreduce.discernibility.intervals import Intervals, NearPairSearch
from satreduce.discernibility.pairs import PairConstraint
from satreduce.kernels.compiler import Int32Array, UInt64Array, UInt64Matrix
from satreduce.runtime import cost_model
from satreduce.solver.cnf.absorption import ShortestClauseCollector
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.constraints.base import SAMPLE_SIZE

_SAMPLE_PAIRS = 8192
_SAMPLE_FRACTIONS = np.arange(512) * (5**0.5 - 1) / 2 % 1  # Evenly spread, without a period.


@dataclass(eq=False)
class TolerantConstraint(PairConstraint):
    """One clause for each pair of rows with different labels, unless the pair is exempt or no attribute separates it.

    Rows x and y are exempt if the bit set `exempt[x]` contains `slots[y]`, and `exempt[y]` contains `slots[x]`.
    """

    intervals: Intervals
    exempt: UInt64Matrix
    slots: Int32Array

    @cached_property
    def is_satisfied(self) -> bool:
        return not any(self.iter_clause_batches())

    @property
    def scan_cost(self) -> float:
        return self.grouped_pair_count * (12 + self.attribute_count / 4)

    def find_conflicting_rows(self) -> Int32Array:
        is_conflicting = np.zeros(self.planes.row_count, np.bool_)
        for pairs in self.iter_near_pairs():
            is_conflicting[pairs.view(np.int32)] = True
        return np.flatnonzero(is_conflicting).astype(np.int32)

    def find_violated_clauses(self) -> Clauses:
        return self.scan_clauses(SAMPLE_SIZE, max_pairs=_SAMPLE_PAIRS)[0]

    def scan_clauses(
        self, capacity: int, work_limit: float = math.inf, max_pairs: float = math.inf
    ) -> tuple[Clauses, bool]:
        """The scan stops after the batch that reaches `max_pairs` clauses, and its result then describes only those."""
        collector = ShortestClauseCollector(self.attribute_count, self.selected, capacity, self.context, work_limit)
        for batch in self.iter_clause_batches():
            max_pairs -= len(batch)
            max_length = collector.max_length
            collector.add(batch[batch.get_lengths() <= max_length] if max_length < self.attribute_count else batch)
            if max_pairs <= 0:
                break
        return collector.get_result()

    def find_critical_attributes(self, sufficient: int) -> int:
        return reduce(or_, (batch.find_critical_attributes(sufficient) for batch in self.iter_clause_batches()), 0)

    def iter_clauses(self, attributes: int, get_max_count: Callable[[], int]) -> Iterator[Clauses]:
        return (batch[batch.count_members(attributes) <= get_max_count()] for batch in self.iter_clause_batches())

    def estimate_listing_cost(self) -> float:
        """Most pairs of a group may be separated, so a sample estimates the fraction that give a clause."""
        begins, ends, pair_count = self.groups.find_partners(self.labels)
        if not (pair_count and self.selected & self.intervals.inexact):
            return self.scan_cost
        totals, ranks = np.cumsum(ends - begins, dtype=np.int64), (_SAMPLE_FRACTIONS * pair_count).astype(np.int64)
        positions, rows = totals.searchsorted(ranks, "right"), self.groups.rows
        pairs = rows[positions].astype(np.int64) << 32 | rows[ends[positions] - (totals[positions] - ranks)]
        near_pairs = self.intervals.compute_clauses(pairs.astype(np.uint64)).filter_uncovered(self.selected)
        return self.scan_cost * len(near_pairs) / len(pairs) + cost_model.estimate_box_tree(len(rows)) + pair_count / 8

    def iter_clause_batches(self) -> Iterator[Clauses]:
        """Yield the non-empty clauses of `iter_near_pairs`, in batches that may be empty."""
        for pairs in self.iter_near_pairs():
            clauses = self.intervals.compute_clauses(pairs)
            work = cost_model.estimate_interval_clauses(len(pairs), len(pairs) * (self.attribute_count // 8))
            self.context.add_work(work)
            lengths = clauses.get_lengths()
            yield clauses if lengths.all() else clauses[lengths > 0]

    def iter_near_pairs(self) -> Iterator[UInt64Array]:
        """Yield batches of packed pairs that differ in label and are neither exempt nor separated by `selected`."""
        attributes = self.selected & self.intervals.inexact  # The groups already account for the other attributes.
        search = NearPairSearch(self.intervals, attributes, self.exempt, self.slots, self.context)
        return search.iter_pairs(self.groups, self.labels)
