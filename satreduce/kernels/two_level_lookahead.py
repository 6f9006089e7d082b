"""Prune the branches of a node with two picks left, by the method of the four Russians.

A branch is feasible only if some candidate, its last pick, is in every uncovered clause that lacks the branch's
attribute. This is tested on a window of 64 clauses, in groups of four. A lookup table has the intersection of each of
the 16 subsets of each group, so at most 16 lookups test a whole vector of last picks. Sets must be wide.
"""

from typing import Any

import numpy as np

from satreduce.kernels.bits import clear_lowest_bit, find_lowest_bit, make_bit, make_low_mask
from satreduce.kernels.compiler import UInt64Array, inlined, int64, non_inlined
from satreduce.kernels.simd import LANES, find_nonzero_lanes, load, splat, store

_WINDOW_SIZE = 64  # In clauses, so that a subset of the window is one word.
_GROUP_SIZE = 4
_TABLE_WORDS = _WINDOW_SIZE // _GROUP_SIZE * (1 << _GROUP_SIZE) * LANES


def get_lookahead_scratch_size(attribute_count: int) -> int:
    """Return the number of words that `prune_infeasible_branches` needs in `scratch`."""
    return _TABLE_WORDS + 2 * attribute_count


@inlined
def _swap_blocks(matrix: UInt64Array, step: int, mask: int) -> None:
    """Run one stage of transposing a 64 x 64 bit matrix in each lane: swap the off-diagonal blocks of size `step`.

    `matrix` is 64 vectors. `mask` has the low `step` bits of every `2 * step` bits.
    """
    for pair in range(_WINDOW_SIZE // 2):
        offset = (pair + (pair & -step)) * LANES
        upper, lower = load(matrix, offset), load(matrix, offset + step * LANES)
        swapped = ((upper >> splat(step)) ^ lower) & splat(mask)
        store(matrix, offset, upper ^ (swapped << splat(step)))
        store(matrix, offset + step * LANES, lower ^ swapped)


@inlined
def _look_up_last_picks(tables: UInt64Array, uncovered: np.uint64, start: int, stop: int) -> Any:
    """Return the vector of the candidates that are in every `uncovered` clause of the groups `start` to `stop`."""
    common = splat(make_low_mask(64))
    for group in range(start, stop):
        subset = int64(uncovered >> np.uint64(_GROUP_SIZE * group)) & (2**_GROUP_SIZE - 1)
        common &= load(tables, (group * 2**_GROUP_SIZE + subset) * LANES)
    return common


@non_inlined
def prune_infeasible_branches(
    word_count: int,
    clauses: UInt64Array,
    lists: UInt64Array,
    start: int,
    stop: int,
    candidates: UInt64Array,
    pending: UInt64Array,
    offset: int,
    scratch: UInt64Array,
) -> int:
    """Remove from `pending` and `candidates` each branch that no last pick completes, and return the work.

    The window is the first 64 clauses of `lists[start:stop]`; a shorter list repeats its last clause.
    `kernels.branching` describes the arrays, and `get_lookahead_scratch_size` gives the length of `scratch`.
    """
    # `branches[:count]` are the branches with no last pick so far. `uncovered[i]` is the subset of the window that
    # `branches[i]` leaves uncovered, which comes from transposing the window.
    tables, uncovered, branches = scratch, scratch[_TABLE_WORDS:], scratch[(len(scratch) + _TABLE_WORDS) // 2 :]
    count = work = 0
    for word in range(0, word_count, LANES):
        if not find_nonzero_lanes(load(pending, offset + word)):
            continue
        for row in range(_WINDOW_SIZE):
            store(tables, row * LANES, load(clauses, int64(lists[np.uint64(min(start + row, stop - 1))]) + word))
        _swap_blocks(tables, int64(32), int64(0x00000000FFFFFFFF))
        _swap_blocks(tables, int64(16), int64(0x0000FFFF0000FFFF))
        _swap_blocks(tables, int64(8), int64(0x00FF00FF00FF00FF))
        _swap_blocks(tables, int64(4), int64(0x0F0F0F0F0F0F0F0F))
        _swap_blocks(tables, int64(2), int64(0x3333333333333333))
        _swap_blocks(tables, int64(1), int64(0x5555555555555555))
        work += 200
        for lane in range(LANES):
            members = pending[offset + word + lane]
            while members:
                uncovered[np.uint64(count)] = ~tables[np.uint64(find_lowest_bit(members) * LANES + lane)]
                branches[np.uint64(count)] = 64 * (word + lane) + find_lowest_bit(members)
                members = clear_lowest_bit(members)
                count += 1

    # For each vector of candidates, build the tables and look up every remaining branch.
    for word in range(0, word_count, LANES):
        allowed = load(candidates, offset + word)
        if not find_nonzero_lanes(allowed):
            continue
        for group in range(_WINDOW_SIZE // _GROUP_SIZE):
            base = group * 2**_GROUP_SIZE * LANES
            store(tables, base, allowed)
            for row in range(_GROUP_SIZE):
                entry = lists[np.uint64(min(start + group * _GROUP_SIZE + row, stop - 1))]
                clause = load(clauses, int64(entry) + word)
                for subset in range(1 << row):
                    store(tables, base + (subset + (1 << row)) * LANES, load(tables, base + subset * LANES) & clause)
        work += 150 + 3 * count
        index = 0
        while index < count:
            mask = uncovered[np.uint64(index)]
            common = _look_up_last_picks(tables, mask, int64(0), int64(8))
            if find_nonzero_lanes(common) and find_nonzero_lanes(
                common & _look_up_last_picks(tables, mask, int64(8), int64(16))
            ):
                count -= 1  # The branch has a last pick, so the final entry replaces it.
                uncovered[np.uint64(index)] = uncovered[np.uint64(count)]
                branches[np.uint64(index)] = branches[np.uint64(count)]
            else:
                index += 1

    for index in range(count):
        attribute = int64(branches[index])
        pending[np.uint64(offset + (attribute >> 6))] &= ~make_bit(attribute)
        candidates[np.uint64(offset + (attribute >> 6))] &= ~make_bit(attribute)
    return work + 2 * count
