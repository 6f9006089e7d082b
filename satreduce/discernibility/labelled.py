"""The constraint of an equivalence relation: one clause for each pair of rows with different labels."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Self

import numpy as np

from satreduce.discernibility.pairs import PairConstraint, split_pairs
from satreduce.discernibility.planes import RowGroups
from satreduce.kernels.bit_planes import write_pair_clauses
from satreduce.kernels.compiler import Int32Array
from satreduce.kernels.simd import LANES
from satreduce.runtime import cost_model
from satreduce.solver.cnf.absorption import ShortestClauseCollector
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.constraints.base import SAMPLE_SIZE

_SAMPLE_PAIRS = 8192
_SUBSAMPLE_ROWS = 2**14
_BATCH_WORDS = 2**17


def _iter_spans(lengths: Int32Array, batch_size: int) -> Iterator[tuple[int, int, int]]:
    """Yield `(start, stop, sum)` for consecutive slices of `lengths`. Their sums double up to about `batch_size`."""
    totals = np.cumsum(lengths, dtype=np.int64)
    start = consumed = 0
    step = min(batch_size, 4096)
    while start < len(totals) and consumed < totals[-1]:
        stop = min(int(totals.searchsorted(consumed + step)) + 1, len(totals))
        total = int(totals[stop - 1])
        yield start, stop, total - consumed
        start, consumed, step = stop, total, min(2 * step, batch_size)


class LabelledConstraint(PairConstraint):
    """An attribute separates two rows iff their values differ, so the groups are equivalence classes."""

    groups_are_classes = True

    @property
    def is_satisfied(self) -> bool:
        return not self.groups

    def with_groups(self, groups: RowGroups, selected: int) -> Self:
        return type(self)(self.planes, self.labels, groups, selected)  # Much faster than `replace`.

    def find_conflicting_rows(self) -> Int32Array:
        return self.groups.rows

    @property
    def scan_cost(self) -> float:
        return self.grouped_pair_count * (0.6 * self.planes.word_count + int(self.planes.bits.shape[1]) / 8)

    def find_violated_clauses(self) -> Clauses:
        if self.is_satisfied:
            return Clauses.from_ints(self.attribute_count)
        return self._collect_clauses(self._sample_groups(), SAMPLE_SIZE, math.inf)[0]

    def scan_clauses(self, capacity: int, work_limit: float = math.inf) -> tuple[Clauses, bool]:
        return self._collect_clauses(self.groups, capacity, work_limit)

    def find_critical_attributes(self, sufficient: int) -> int:
        return reduce(or_, map(Clauses.get_attributes, self._iter_batches(self.groups, sufficient, lambda: 1)), 0)

    def iter_clauses(self, attributes: int, get_max_count: Callable[[], int]) -> Iterator[Clauses]:
        others, rows, class_ids = self.planes.separating & ~attributes, self.groups.rows, None
        for batch in filter(len, self._iter_batches(self.groups, attributes, get_max_count)):
            if others:
                if class_ids is None and len(batch) > len(rows) // 8:  # Most pairs may differ only in `attributes`.
                    class_ids = np.empty(self.planes.row_count, np.int32)
                    class_ids[rows] = self.planes.find_representatives(rows, others)
                pairs = batch.pairs
                if class_ids is not None:
                    pairs = pairs[np.not_equal(*class_ids.take(split_pairs(pairs)))]
                batch = Clauses(self.attribute_count, self.planes.compute_differences(*split_pairs(pairs)), pairs)
                self.context.add_work(cost_model.estimate_differences(4 * len(pairs) * self.planes.bits.shape[1]))
            yield batch

    def create_subsample(self) -> Self | None:
        if len(rows := self.groups.rows) < 4 * _SUBSAMPLE_ROWS or self.selected:
            return None
        return replace(self, groups=RowGroups.from_rows(rows[:: len(rows) // _SUBSAMPLE_ROWS], self.labels))

    def _sample_groups(self) -> RowGroups:
        """Return evenly spaced rows of evenly spaced groups. Each keeps its first and last row, whose labels differ."""
        groups, pair_count = self.groups, max(_SAMPLE_PAIRS // self.planes.word_count, 256)
        if len(groups.rows) ** 2 <= 2 * pair_count:
            return groups
        stride = 1 + 4 * len(groups) // pair_count
        starts = groups.starts[:-1:stride]
        sizes = groups.starts[1::stride] - starts
        counts = np.minimum(sizes, max(math.isqrt(2 * pair_count // len(starts)), 8)).astype(np.int64)
        sample_starts = np.concatenate([[0], np.cumsum(counts)])
        ranks = np.arange(sample_starts[-1]) - np.repeat(sample_starts[:-1], counts)
        positions = np.repeat(starts, counts) + ranks * np.repeat(sizes - 1, counts) // np.repeat(counts - 1, counts)
        return RowGroups(groups.rows[positions], sample_starts.astype(np.int32))

    def _collect_clauses(self, groups: RowGroups, capacity: int, work_limit: float) -> tuple[Clauses, bool]:
        collector = ShortestClauseCollector(self.attribute_count, self.selected, capacity, self.context, work_limit)
        for batch in self._iter_batches(groups, (1 << self.attribute_count) - 1, lambda: collector.max_length):
            collector.add(batch)
        return collector.get_result()

    def _iter_batches(self, groups: RowGroups, attributes: int, get_max_length: Callable[[], int]) -> Iterator[Clauses]:
        """Yield the clauses of `groups`, intersected with `attributes`, of length at most `get_max_length()`.

        Each batch overwrites the arrays of the previous one.
        """
        word_count, column_count = self.planes.word_count, self.planes.bits.shape[1]
        rows = np.concatenate([groups.rows, np.zeros(LANES, np.int32)])  # Padded for the kernel's vector loads.
        by_column = np.empty((column_count, len(rows)), np.uint64)
        mask = self.planes.build_mask(attributes)[:, None]
        np.bitwise_and(self.planes.bits.take(rows, axis=0).T, mask, out=by_column)
        begins, ends, pair_count = groups.find_partners(self.labels)
        inputs = by_column, rows.astype(np.uint64), begins, ends
        batch_size = max(_BATCH_WORDS // word_count, 1)
        capacity = min(pair_count, batch_size + len(rows)) + LANES
        masks, pairs = np.empty((capacity, word_count), np.uint64), np.empty(capacity, np.uint64)
        scratch = np.empty((word_count, LANES), np.uint64)
        self.context.add_work(cost_model.estimate_gather(by_column.size))
        for start, stop, scanned in _iter_spans(ends - begins, batch_size):
            count = write_pair_clauses(*inputs, start, stop, get_max_length(), masks, pairs, scratch)
            work = cost_model.estimate_comparison(scanned * (column_count + word_count), count * word_count)
            self.context.add_work(work)
            yield Clauses(self.attribute_count, masks[:count], pairs[:count])
