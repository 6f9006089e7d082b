"""Counts of the row pairs that the selected attributes do not separate, and of those that each attribute would.

Pairs that no attribute in the mask `allowed` separates are never counted.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from satreduce import limits
from satreduce.discernibility.labelled import LabelledConstraint
from satreduce.discernibility.pairs import PairConstraint
from satreduce.discernibility.tolerant import TolerantConstraint
from satreduce.kernels.compiler import Int32Array, Int64Array, UInt64Matrix
from satreduce.kernels.scores import count_uncovered
from satreduce.measures.overlaps import has_classes, iter_separated_partners
from satreduce.measures.splits import ScoredPartition, make_pair_terms
from satreduce.runtime import cost_model
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.masks import count_bits, to_words
from satreduce.table.model import Table

# Counting one row by class sizes takes as long as counting this many explicit pairs by bits.
_PAIRS_PER_ROW = 512
_WORDS_PER_BATCH = 2**17
_MAX_STORED_WORDS = limits.MAX_WORKING_WORDS


class PairCounts(ABC):
    @property
    @abstractmethod
    def pair_count(self) -> int:
        """The number of pairs that are not yet separated."""

    @abstractmethod
    def compute_gains(self, attributes: Int64Array) -> Int64Array:
        """Return how many of the pairs each of `attributes` separates."""

    @abstractmethod
    def condition_on(self, selected: int) -> PairCounts:
        """Return the counts of the pairs that `selected` does not separate."""

    def compute_joint_gains(self, first: int, gain: int, attributes: Int64Array) -> Int64Array:
        """Return how many pairs each of `attributes` separates together with `first`, which alone separates `gain`."""
        return gain + self.condition_on(1 << first).compute_gains(attributes)

    def materialize(self) -> PairCounts:
        """Return the same pairs in the form that is fastest for repeated `compute_joint_gains`."""
        return self

    def list_row_pairs(self) -> tuple[Int32Array, Int32Array] | None:
        """Return the two rows of each pair, or None if they are not available."""
        return None


@dataclass(eq=False)
class ExplicitCounts(PairCounts):
    """Pairs that fit in memory, each as the clause of the attributes that separate it."""

    clauses: Clauses
    context: SolveContext

    @property
    def pair_count(self) -> int:
        return len(self.clauses)

    @cached_property
    def _occurrences(self) -> UInt64Matrix:
        return self.clauses.transpose()

    def compute_gains(self, attributes: Int64Array) -> Int64Array:
        return count_bits(self._occurrences)[attributes]

    def compute_joint_gains(self, first: int, gain: int, attributes: Int64Array) -> Int64Array:
        counts = np.empty(len(attributes), np.int64)
        count_uncovered(self._occurrences, attributes, self._occurrences[first], counts)
        self.context.add_work(cost_model.estimate_scoring(len(attributes) * self.pair_count // 256))
        return gain + counts

    def condition_on(self, selected: int) -> ExplicitCounts:
        self.context.add_work(cost_model.estimate_scoring(self.clauses.masks.size))
        return ExplicitCounts(self.clauses.filter_uncovered(selected), self.context)


@dataclass(eq=False)
class GroupedCounts[Pairs: PairConstraint](PairCounts):
    """Pairs within classes of equal rows, counted from the sizes of the classes."""

    partition: ScoredPartition[Pairs]
    allowed: int
    inseparable_count: int

    @property
    def pair_count(self) -> int:
        return self.partition.score - self.inseparable_count

    def compute_gains(self, attributes: Int64Array) -> Int64Array:
        return self.partition.score - self.partition.score_attributes(attributes)[:, 0]

    def compute_joint_gains(self, first: int, gain: int, attributes: Int64Array) -> Int64Array:
        return self.partition.score - self.partition.score_attribute_pairs(first, attributes)[:, 0]

    def condition_on(self, selected: int) -> PairCounts:
        return GroupedCounts(self.partition.condition_on(selected), self.allowed, self.inseparable_count)

    def list_row_pairs(self) -> tuple[Int32Array, Int32Array] | None:
        return None if self.inseparable_count else _list_grouped_pairs(self.partition.constraint)

    def materialize(self) -> PairCounts:
        constraint, planes = self.partition.constraint, self.partition.constraint.planes
        count = self.partition.score
        if count > _PAIRS_PER_ROW * len(constraint.groups.rows) or count * planes.word_count > _MAX_STORED_WORDS:
            return self
        rows, partners = _list_grouped_pairs(constraint)
        masks, step = np.empty((count, planes.word_count), np.uint64), 1 + _WORDS_PER_BATCH // planes.word_count
        for start in range(0, count, step):
            batch = slice(start, start + step)
            masks[batch] = planes.compute_differences(rows[batch], partners[batch])
            constraint.context.add_work(cost_model.estimate_differences(len(rows[batch]) * planes.bits.shape[1]))
        clauses = Clauses(constraint.attribute_count, masks, np.zeros(count, np.uint64))
        return ExplicitCounts(_filter_separable(clauses, self.allowed), constraint.context)


@dataclass(eq=False)
class StreamedCounts(PairCounts):
    """Pairs of rows without classes. They are scanned for each set, until they fit in memory."""

    constraint: TolerantConstraint
    allowed: int

    @cached_property
    def _scan(self) -> tuple[int, Int64Array, ExplicitCounts | None]:
        """The pair count, each attribute's gain, and the pairs themselves if they fit in memory."""
        constraint = self.constraint
        pair_count, gains = 0, np.zeros(constraint.attribute_count, np.int64)
        batches = [Clauses.from_ints(constraint.attribute_count)]
        for batch in constraint.iter_clause_batches():
            batch = _filter_separable(batch, self.allowed)
            pair_count += len(batch)
            gains += count_bits(batch.transpose())
            batches.append(batch)
            if pair_count * batch.word_count > _MAX_STORED_WORDS:
                batches.clear()
        return pair_count, gains, ExplicitCounts(Clauses.concatenate(batches), constraint.context) if batches else None

    @property
    def pair_count(self) -> int:
        return self._scan[0]

    def compute_gains(self, attributes: Int64Array) -> Int64Array:
        return self._scan[1][attributes]

    def condition_on(self, selected: int) -> PairCounts:
        if "_scan" in vars(self) and (explicit := self._scan[2]):
            return explicit.condition_on(selected)
        return StreamedCounts(self.constraint.condition_on(selected), self.allowed)

    def materialize(self) -> PairCounts:
        return self._scan[2] or self


class SortedCounts(GroupedCounts[TolerantConstraint]):
    """Pairs of rows under wildcards or a radius, while the selected attributes still form classes."""

    def compute_gains(self, attributes: Int64Array) -> Int64Array:
        gains, constraint = super().compute_gains(attributes), self.partition.constraint
        for index, separated in iter_separated_partners(constraint, attributes):
            gains[index] = separated.sum() // 2
        return gains

    def compute_joint_gains(self, first: int, gain: int, attributes: Int64Array) -> Int64Array:
        return PairCounts.compute_joint_gains(self, first, gain, attributes)

    def condition_on(self, selected: int) -> PairCounts:
        partition = self.partition.condition_on(selected)
        if has_classes(partition.constraint):
            return SortedCounts(partition, self.allowed, self.inseparable_count)
        return StreamedCounts(partition.constraint, self.allowed)

    def materialize(self) -> PairCounts:
        return self


def _filter_separable(clauses: Clauses, allowed: int) -> Clauses:
    """Return the clauses that contain an attribute of `allowed`."""
    if allowed.bit_count() == clauses.attribute_count:
        return clauses
    return clauses[count_bits(clauses.masks & to_words(allowed, clauses.word_count)) > 0]


def _list_grouped_pairs(constraint: PairConstraint) -> tuple[Int32Array, Int32Array]:
    """Return the two rows of each pair that `grouped_pair_count` counts."""
    rows = constraint.groups.rows
    begins, ends, count = constraint.groups.find_partners(constraint.labels)
    lengths = ends - begins
    return np.repeat(rows, lengths), rows[np.arange(count) + np.repeat(ends - np.cumsum(lengths), lengths)]


def count_within_classes(constraint: LabelledConstraint, table: Table, allowed: int, separable: bool) -> PairCounts:
    """Return the counts on equivalence classes. If `separable`, `allowed` is known to separate every pair."""
    partition = ScoredPartition(constraint, table, make_pair_terms(table.n_rows))
    return GroupedCounts(partition, allowed, 0 if separable else constraint.condition_on(allowed).grouped_pair_count)


def count_among_neighbours(constraint: TolerantConstraint, table: Table, allowed: int) -> PairCounts:
    if not has_classes(constraint):
        return StreamedCounts(constraint, allowed)
    partition = ScoredPartition(constraint, table, make_pair_terms(table.n_rows))
    return SortedCounts(partition, allowed, sum(map(len, constraint.condition_on(allowed).iter_near_pairs())))
