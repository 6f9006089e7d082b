"""The search kernel for a loss bound on the witness pool alone. The caller adds pairs when it rejects a set."""

import numpy as np

from satreduce.kernels import blocks
from satreduce.kernels.bits import find_lowest_bit, make_low_mask
from satreduce.kernels.blocks import BLOCK_SIZE, load_int16s, splat_int32, take_minima
from satreduce.kernels.branching import END, START
from satreduce.kernels.compiler import Int64Array, UInt64Array, inlined, int64, non_inlined
from satreduce.kernels.constraints.bounded_search import compile_bounded_search
from satreduce.kernels.constraints.witnesses import (
    WitnessLists,
    add_entry_losses,
    enter_list,
    fill_list,
    get_deficit,
    get_group,
    get_offset,
    reset_lists,
)

_ENTRIES_PER_TEST = 16  # Or more, as a scan goes on.


@non_inlined
def _filter_block(
    state: WitnessLists, path: Int64Array, level: int, first: int, lanes: np.uint64
) -> tuple[np.uint64, int]:
    """Return the `lanes` whose attribute `first + lane` brings `path[:level]` within the limit, and the work."""
    witnesses, frames = state.witnesses, state.frames
    start, limit, ceiling = (
        frames[level, START],
        splat_int32(witnesses.loss_limit),
        splat_int32(witnesses.max_group_loss),
    )
    losses = group_losses = splat_int32(0)
    index, group, work = start, -1, 10
    while lanes:
        stop = index + _ENTRIES_PER_TEST + (index - start) // 4
        if stop > frames[level, END]:
            work += fill_list(state, path, level, stop)
            stop = min(stop, frames[level, END])
            if stop == index:
                break
        for position in range(index, stop):
            entry = state.lists[np.uint64(position)]
            deficits = splat_int32(get_deficit(entry)) - load_int16s(witnesses.terms, get_offset(entry) + first)
            is_same_group, group = get_group(entry) == group, get_group(entry)
            losses, group_losses = add_entry_losses(losses, group_losses, take_minima(deficits, ceiling), is_same_group)
        lanes &= ~blocks.find_lanes_below(limit, losses)
        index = stop
    return lanes, work + 3 * (index - start)


@inlined
def _test_node(state: WitnessLists, path: Int64Array, size: int) -> tuple[bool, int]:
    """Test the node `path[:size]` by adding the dummy attribute."""
    lanes, work = _filter_block(state, path, size, state.witnesses.stride - 1, np.uint64(1))
    return lanes != 0, work


@inlined
def _filter_last_picks(state: WitnessLists, path: Int64Array, level: int, last_picks: UInt64Array) -> int:
    """Rule out last picks by their loss on the pool, a block at a time."""
    work = enter_list(state, path, level)
    for word in range(len(last_picks)):
        untested, passed = last_picks[word], np.uint64(0)
        while untested:
            shift = np.uint64(find_lowest_bit(untested))
            lanes = untested >> shift & make_low_mask(BLOCK_SIZE)
            untested ^= lanes << shift
            lanes, block_work = _filter_block(state, path, level + 1, 64 * word + int64(shift), lanes)
            passed, work = passed | lanes << shift, work + block_work
        last_picks[word] = passed
    return work


search_witness_loss_bound = compile_bounded_search(
    WitnessLists, reset_lists, enter_list, _test_node, _filter_last_picks
)
