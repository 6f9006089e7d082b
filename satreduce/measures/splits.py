"""Scores of a partition of rows after each attribute refines it. They follow from class sizes, and are integers.

`terms[n]` is the term of a class of n rows. A score is the sum of the terms of the classes, minus the sum of the terms
of their subclasses with one label.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from satreduce.discernibility.pairs import PairConstraint
from satreduce.discernibility.planes import RowGroups
from satreduce.kernels import scores as kernels
from satreduce.kernels.bit_planes import gather_mixed_groups
from satreduce.kernels.compiler import Int32Array, Int32Matrix, Int64Array, Int64Matrix, UInt64Array, UInt64Matrix
from satreduce.kernels.simd import LANES
from satreduce.runtime import cost_model
from satreduce.solver.cnf.masks import round_up_to_lanes
from satreduce.table.model import Table

_CELLS_PER_CALL = 2**21
_TALL_ROWS = 2**20  # From this row count, a column of codes does not fit the processor's cache.
_MAX_CHUNKED_GROUP_SIZE = 2**17  # A larger group reads a column densely enough without chunks.

# The cost of scoring one row, where a run or a word costs 1. It selects between two methods with equal results.
_WORK_PER_ROW = 3


class ScoredPartition[Pairs: PairConstraint]:
    """The row groups of `constraint`, scored with `terms` by `kernels.scores`.

    The rows' labels and bit planes are stored in group order and passed from one refinement to the next, since fetching
    them from a tall table misses the cache on every row. A position is an index into that order.
    """

    def __init__(self, constraint: Pairs, table: Table, terms: Int64Array) -> None:
        self.constraint, self._table, self._terms = constraint, table, terms
        self._rows, self._starts = constraint.groups.rows, constraint.groups.starts
        self._transposed: UInt64Matrix = np.empty((0, round_up_to_lanes(len(self._rows) // 64 + 1)), np.uint64)
        # A matrix of bit planes, and the index in it of each grouped row.
        self._bits_source: tuple[UInt64Matrix, Int32Array] = constraint.planes.bits, self._rows

    def condition_on(self, selected: int) -> ScoredPartition[Pairs]:
        """Refine the groups by `selected`. A single new attribute splits them without hashing."""
        constraint, rows = self.constraint, self._rows
        added = selected & ~constraint.selected
        if not added:
            return self
        if added.bit_count() > 1 or not constraint.groups_are_classes:
            return ScoredPartition(constraint.condition_on(selected), self._table, self._terms)
        attribute = added.bit_length() - 1
        first_positions = np.full(self._table.cardinalities[attribute], -1, np.int32)
        representatives = np.empty_like(rows)
        kernels.find_cell_leaders(self._table.codes[attribute], rows, self._starts, first_positions, representatives)
        has_bits = "_bits" in vars(self)  # Then gather positions, which index the bit planes too.
        items = np.arange(len(rows), dtype=np.int32) if has_bits else rows
        order, labels, cursors = np.empty_like(rows), np.empty_like(rows), np.zeros(len(rows), np.int32)
        starts = np.empty(len(rows) // 2 + 1, np.int32)
        count = gather_mixed_groups(items, self._labels, representatives, cursors, 0, order, labels, starts)
        order = order[: starts[count]]
        groups = RowGroups(rows.take(order) if has_bits else order, starts[: count + 1], labels[: len(order)])
        refined = constraint.with_groups(groups, constraint.selected | added)
        partition = ScoredPartition(refined, self._table, self._terms)
        if has_bits:
            partition._bits_source = self._bits, order
        constraint.context.add_work(cost_model.estimate_split(len(rows)))
        return partition

    @property
    def score(self) -> int:
        """The score of the current groups."""
        return self._runs[2]

    def score_attributes(self, attributes: Int64Array) -> Int64Matrix:
        """Return one row for each of `attributes`: the score after it, and the number of rows that it makes pure."""
        row_count, values = len(self._rows), self._table.cardinalities[attributes]
        scores = np.zeros((self.constraint.attribute_count, 2), np.int64)
        by_bits = values < _WORK_PER_ROW * row_count / self._work_per_value
        small_cardinalities = values[by_bits].tolist()
        saving = _WORK_PER_ROW * row_count * len(small_cardinalities) - sum(small_cardinalities) * self._work_per_value
        if small_cardinalities and saving > row_count * self._count_plane_words(max(small_cardinalities)):
            self._score_by_bits(attributes[by_bits], self._transpose_planes(max(small_cardinalities)), scores)
            if len(small_cardinalities) < len(attributes):
                self._score_by_rows(attributes[~by_bits], scores)
        else:
            self._score_by_rows(attributes, scores)
        return scores[attributes]

    def score_attribute_pairs(self, first: int, attributes: Int64Array) -> Int64Matrix:
        """Return `score_attributes` after `first` is added. If counting bits is faster, the groups are not refined."""
        values, first_cardinality = self._table.cardinalities[attributes], int(self._table.cardinalities[first])
        work = first_cardinality * int(values.sum()) * self._work_per_value
        if work > len(self._rows) * _WORK_PER_ROW * (4 + len(attributes) / 4):
            return self.condition_on(1 << first).score_attributes(attributes)
        scores = np.zeros((self.constraint.attribute_count, 2), np.int64)
        all_positions = self._transpose_planes(int(values.max(initial=first_cardinality)))
        stride = 64 * self.constraint.planes.word_count
        for value in range(first_cardinality):
            positions = all_positions
            for plane in range((first_cardinality - 1).bit_length()):
                bits = self._transposed[plane * stride + first]
                positions = positions & (bits if value >> plane & 1 else ~bits)
            self._score_by_bits(attributes, positions, scores)
        return scores[attributes]

    @cached_property
    def _labels(self) -> Int32Array:
        return self.constraint.groups.gather_labels(self.constraint.labels)

    @cached_property
    def _bits(self) -> UInt64Matrix:
        bits, indices = self._bits_source
        del self._bits_source
        return bits.take(indices, axis=0)

    @cached_property
    def _runs(self) -> tuple[Int32Array, Int32Array, int]:
        ends, groups = np.empty_like(self._rows), np.empty_like(self._rows)
        count, score = kernels.find_label_runs(self._labels, self._starts, self._terms, ends, groups)
        return ends[:count], groups[:count], score

    @property
    def _work_per_value(self) -> float:
        return 10.0 + len(self._runs[0]) + len(self._starts) + len(self._rows) // 64

    def _count_plane_words(self, value_count: int) -> int:
        """Return how many words of a row's bit planes hold codes below `value_count`."""
        return max(value_count - 1, 1).bit_length() * self.constraint.planes.word_count

    def _transpose_planes(self, value_count: int) -> UInt64Array:
        """Transpose the bit planes of codes below `value_count`, if not done yet. Return the mask of all positions."""
        bit_count, length = 64 * self._count_plane_words(value_count), self._transposed.shape[1]
        if len(self._transposed) < bit_count:
            self._transposed, block = np.empty((bit_count, length), np.uint64), np.empty((64, LANES), np.uint64)
            step = block.size * (1 + _CELLS_PER_CALL // bit_count // LANES)
            for start in range(0, len(self._rows), step):
                kernels.transpose_planes(self._bits, start, min(start + step, len(self._rows)), self._transposed, block)
                self.constraint.context.add_work(min(step, len(self._rows)) * bit_count // 64)
        return np.full(length, ~np.uint64(0))

    def _score_by_bits(self, attributes: Int64Array, positions: UInt64Array, scores: Int64Matrix) -> None:
        stride = 64 * self.constraint.planes.word_count
        layout = self._table.cardinalities, self._starts[1:], *self._runs[:2]
        scratch = np.empty((2, len(positions)), np.uint64), np.empty(len(self._starts), np.int64)
        for batch in self._iter_batches(attributes, len(self._rows)):
            kernels.score_by_bits(self._transposed, stride, positions, batch, *layout, self._terms, *scratch, scores)

    def _score_by_rows(self, attributes: Int64Array, scores: Int64Matrix) -> None:
        cells = np.empty((self._table.cardinalities[attributes].max(initial=1), 4), np.int32)
        for codes, groups in self._iter_chunks(attributes):
            rows, (begins, ends, _) = groups.rows, groups.find_partners(self._labels)
            values = np.empty_like(rows)
            for batch in self._iter_batches(attributes, len(rows)):
                kernels.score_by_rows(codes, batch, rows, begins, ends, self._terms, values, cells, scores)

    def _iter_chunks(self, attributes: Int64Array) -> Iterator[tuple[Int32Matrix, RowGroups]]:
        """Yield codes with groups of their rows. A tall table's codes are unpacked from the ordered bit planes."""
        table = self._table
        groups = RowGroups(self._rows, self._starts, self._labels)
        if table.n_rows < _TALL_ROWS or np.diff(self._starts).max(initial=0) > _MAX_CHUNKED_GROUP_SIZE:
            yield table.codes, groups
            return
        for positions, chunk in groups.iter_chunks():
            count = len(chunk.rows)
            codes = np.empty((self.constraint.attribute_count, count), np.int32)
            halves = np.ascontiguousarray(self._bits[positions].view(np.int32).T)
            kernels.unpack_codes(halves, 2 * self.constraint.planes.word_count, attributes, table.cardinalities, codes)
            yield codes, replace(chunk, rows=np.arange(count, dtype=np.int32))

    def _iter_batches(self, attributes: Int64Array, row_count: int) -> Iterator[Int64Array]:
        step = 1 + _CELLS_PER_CALL // (row_count + 1)
        for start in range(0, len(attributes), step):
            batch = attributes[start : start + step]
            yield batch
            self.constraint.context.add_work(cost_model.estimate_scoring(_WORK_PER_ROW * row_count * len(batch)))


def make_pair_terms(row_count: int) -> Int64Array:
    """Return terms whose score is the number of pairs of rows in one class that have different labels."""
    sizes = np.arange(row_count + 1)
    sizes[1:] -= 1
    return np.cumsum(sizes, out=sizes)


def make_entropy_terms(row_count: int) -> tuple[Int64Array, int]:
    """Return terms whose score is the conditional entropy of the labels, and the score of one bit.

    Only the logarithms of primes are rounded, and the others are their sums. Entropies that are equal as real numbers
    are therefore equal here, in whatever order their terms are added.
    """
    scale = 1 << min(62 - (row_count * row_count.bit_length()).bit_length(), 48)
    terms = np.zeros(row_count + 1, np.int64)
    kernels.compute_additive_logarithms(scale, terms)
    terms *= np.arange(row_count + 1)
    return terms, scale * row_count
