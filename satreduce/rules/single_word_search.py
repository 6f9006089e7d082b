"""Find the shortest rules of a row by calling the branch-and-bound kernel directly.

It applies if an attribute set fits in one 64-bit word and all weights are equal. Such a search usually finishes in
less time than the general solver needs for absorption and presolving.
"""

import threading

import numpy as np

from satreduce.discernibility.planes import BitPlanes
from satreduce.kernels.compiler import Int32Array, UInt64Matrix
from satreduce.kernels.constraints.clauses import search_covers_within_bound
from satreduce.kernels.rules import build_single_word_clauses
from satreduce.kernels.simd import LANES
from satreduce.runtime.cost_model import MILLISECOND

_MAX_SIZE, _MAX_WORK = 30, 20 * MILLISECOND  # Beyond either limit, the general solver is faster.
_SHORT_CLAUSE_COUNT = 1500  # The approximate number of a row's clauses that are sorted by length.
_SAMPLE_SIZE = 16  # The number of rows from which the distribution of clause lengths is estimated.


class SingleWordSearch(threading.local):
    """Searches for the rules that separate one of `rows` from `negative_rows`. Each thread has its own buffers."""

    def __init__(self, planes: BitPlanes, rows: Int32Array, negative_rows: Int32Array, max_ties: int) -> None:
        self._bits, self._row_count = planes.bits, len(negative_rows)
        self._weights, capacity = np.ones(planes.attribute_count, np.int64), len(negative_rows) + LANES
        self._negative_planes = np.zeros((planes.bits.shape[1], capacity), np.uint64)
        self._negative_planes[:, :-LANES] = planes.bits[negative_rows].T
        sample = rows[:: len(rows) // _SAMPLE_SIZE + 1]
        masks = np.concatenate([planes.compute_differences(row[None], negative_rows)[:, 0] for row in sample])
        max_length = np.bincount(np.bitwise_count(masks)).cumsum().searchsorted(_SHORT_CLAUSE_COUNT * len(sample))
        # The last arguments of `build_single_word_clauses`.
        self._clauses = np.empty(2 * capacity, np.uint64)
        self._sort_args = int(max_length), np.empty(capacity, np.uint64), np.empty(68, np.int64), self._clauses
        # The stack and the last arguments of `search_covers_within_bound`.
        level_count = _MAX_SIZE + 4
        self._candidates, self._pending = np.zeros((2, level_count), np.uint64)
        self._path = np.zeros(level_count, np.int64)
        self._covers = np.empty(max_ties + planes.attribute_count + 2, np.uint64)
        lists = np.empty(level_count * (2 * capacity + 8 * LANES), np.uint64)
        self._buffers = lists, np.empty((level_count, 4), np.int64), np.zeros(3, np.uint64), self._covers

    def find_shortest_rules(self, row: int, lower_bound: int, upper_bound: int) -> tuple[UInt64Matrix | None, int]:
        """Return the masks of the shortest rules of `row`, up to about `max_ties` of them, and the work done.

        No rule of `row` may be shorter than `lower_bound`. The result is empty if no rule is shorter than
        `upper_bound`, and None if the search exceeds `_MAX_SIZE` or `_MAX_WORK`.
        """
        start = build_single_word_clauses(self._negative_planes, self._row_count, self._bits[row], *self._sort_args)
        clauses, work = self._clauses[start:-LANES], self._row_count
        # A known rule is usually a shortest one, which a single search below `upper_bound` proves. Without a known
        # rule, the size ascends from `lower_bound` (iterative deepening).
        is_ascending = upper_bound > _MAX_SIZE
        size, ties = lower_bound if is_ascending else upper_bound - 1, self._covers[:0]
        while size <= _MAX_SIZE and work < _MAX_WORK:
            self._candidates[0], self._pending[0], self._path[0] = 2 ** len(self._weights) - 1, clauses[0], 0
            stack = self._candidates, self._pending, self._path, 0
            level, cover_count, search_work = search_covers_within_bound(
                1, clauses, clauses, self._weights, size, False, *stack, _MAX_WORK - work, *self._buffers
            )
            work += search_work
            is_exhausted = level < 0
            if cover_count:
                sizes = np.bitwise_count(self._covers[:cover_count])
                size = int(sizes.min())
                ties = self._covers[:cover_count][sizes == size]
                if is_exhausted or is_ascending:
                    return ties[:, None], work
                size -= 1  # The buffer filled up, so a shorter rule may still exist.
            elif is_exhausted and not is_ascending:
                return ties[:, None], work
            else:
                size += 1
        return None, work
