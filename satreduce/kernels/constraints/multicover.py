"""The search kernel for multicover rows: each is a set of attributes, of which a given number must be selected.

`deficit_lists` describes the lists of unsatisfied rows.
`constraints.search` has the search itself, and specifies the six functions that this module passes to it.
"""

from typing import NamedTuple

import numpy as np

from satreduce.kernels.bits import clear_lowest_bit, make_bit, popcount
from satreduce.kernels.branching import END, START
from satreduce.kernels.compiler import Int64Array, Int64Matrix, UInt64Array, inlined, int64
from satreduce.kernels.constraints.deficit_lists import (
    DEFICIT_MASK,
    enter_node,
    get_offset,
    make_list_functions,
    reset_state,
)
from satreduce.kernels.constraints.search import choose_lowest_branch, compile_search_kernel


class MulticoverState(NamedTuple):
    """The rows and their lists."""

    masks: UInt64Array  # (row_count * word_count,) No row has the dummy attribute.
    root_list: UInt64Array  # (row_count,) The list entry of each row at the root.
    lists: UInt64Array  # (level_count * capacity,) Scratch.
    frames: Int64Matrix  # (level_count, >= 3) Scratch.
    packed: UInt64Array  # (word_count,) Scratch: the attributes of the rows in a packing.


@inlined
def _get_word(masks: UInt64Array, entry: np.uint64, word: int) -> np.uint64:
    return np.uint64(masks[np.uint64(get_offset(entry) + word)])


@inlined
def _get_coefficient(masks: UInt64Array, entry: np.uint64, attribute: int) -> np.uint64:
    return np.uint64(_get_word(masks, entry, attribute >> 6) & make_bit(attribute) != 0)


_fill_list, _test_node = make_list_functions(_get_coefficient)


@inlined
def _filter_last_picks(state: MulticoverState, path: Int64Array, level: int, last_picks: UInt64Array) -> int:
    """Keep the attributes that are in every row with a deficit after `path[level]`. A deficit of 2 leaves none."""
    frames, index, work = state.frames, state.frames[level, START], 0
    while True:
        if index == frames[level, END]:
            work += _fill_list(state, path, level, index + 8)
            if index == frames[level, END]:
                return work
        entry, remaining = state.lists[np.uint64(index)], np.uint64(0)
        deficit = (entry & DEFICIT_MASK) - _get_coefficient(state.masks, entry, path[level])
        index, work = index + 1, work + 1 + len(last_picks)
        for word in range(len(last_picks)):
            last_picks[word] &= _get_word(state.masks, entry, word) * (deficit == 1) | -np.uint64(deficit == 0)
            remaining |= last_picks[word]
        if not remaining:
            return work


@inlined
def _select_branches(state: MulticoverState, path: Int64Array, size: int, max_picks: int, pending: UInt64Array) -> int:
    """Branch on the row with the fewest candidates for its deficit, among a window at the start of the list.

    A row whose deficit is `max_picks` has every pick. A packing of the rows gives a lower bound on the picks: each row
    needs its deficit, less the candidates that it shares with earlier rows.
    """
    masks, packed, start = state.masks, state.packed, state.frames[size, START]
    window_size = 4 << (2 * min(max_picks, 4))
    work = _fill_list(state, path, size, start + window_size)
    best_entry, best_count, best_deficit, min_picks = np.uint64(0), 1, 0, 0
    for word in range(len(pending)):
        packed[word] = 0
    for entry in state.lists[start : min(state.frames[size, END], start + window_size)]:
        deficit, count, shared_count = int64(entry & DEFICIT_MASK), 0, 0
        for word in range(len(pending)):
            members = _get_word(masks, entry, word) & pending[word]
            count, shared_count = count + popcount(members), shared_count + popcount(members & packed[word])
        work += 2 + 2 * len(pending)
        if deficit > shared_count:
            min_picks += deficit - shared_count
            for word in range(len(pending)):
                packed[word] |= _get_word(masks, entry, word)
        is_infeasible = count < deficit or min_picks > max_picks
        if is_infeasible or deficit == max_picks:
            for word in range(len(pending)):
                pending[word] &= _get_word(masks, entry, word) * (not is_infeasible)
            if is_infeasible:
                return work
        if (count - deficit + 1) * best_deficit < best_count * deficit:
            best_entry, best_count, best_deficit = entry, count - deficit + 1, deficit
    # Of the `best_deficit` picks in that row, the first is not among its last `best_deficit - 1` candidates.
    branch_count = 1 - best_deficit
    for word in range(len(pending) if best_deficit else 0):
        pending[word] &= _get_word(masks, best_entry, word)
        branch_count += popcount(pending[word])
    for word in range(len(pending) if best_deficit > 1 else 0):
        later_members = pending[word]
        while later_members and branch_count > 0:
            later_members, branch_count = clear_lowest_bit(later_members), branch_count - 1
        pending[word] ^= later_members
    return 20 + work


search_multicover = compile_search_kernel(
    MulticoverState, reset_state, enter_node, _test_node, _filter_last_picks, _select_branches, choose_lowest_branch
)
