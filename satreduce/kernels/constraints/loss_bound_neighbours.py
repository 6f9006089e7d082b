"""The search kernel for a bound on a loss of `distances.losses`, which defines the terms and the layout of distances.

`constraints.search` has the search itself. It defines `path`, picks and the dummy attribute, and specifies the four
functions that this module passes to it.
"""

from typing import NamedTuple

import numpy as np

from satreduce.kernels.bits import make_low_mask, popcount
from satreduce.kernels.blocks import BLOCK_SIZE, find_lanes_below, load_block, splat_block, store_block
from satreduce.kernels.compiler import Float64Matrix, Int64Array, UInt64Array, inlined, int64, non_inlined
from satreduce.kernels.constraints.bounded_search import compile_bounded_search
from satreduce.kernels.distances.losses import (
    NeighbourLoss,
    add_pair_losses,
    add_row_losses,
    find_witness,
    get_block_lanes,
    get_block_range,
    write_distances,
)

_CACHED_LEVEL, _CACHED_ROWS = range(2)  # The items of `NeighbourSearchState.cache_state`.


class NeighbourSearchState(NamedTuple):
    """The state of a search. The children of a node share its distances through `cache`."""

    model: NeighbourLoss
    loss_limit: float  # Exclusive: the caller adds a margin, so every sufficient set has a lower loss.
    fixed_count: int  # The number of attributes that were selected before the search.
    attributes: Int64Array  # (fixed_count + level_count,) Those attributes, then the picks after the dummy attribute.
    cache: Float64Matrix  # (cached_count, distance_count) Scratch: the first `model.rows`' distances at one node.
    cache_state: Int64Array  # (2,) The level of that node's children, or -1; and the number of valid `cache` rows.


@inlined
def _reset_state(state: NeighbourSearchState) -> None:
    state.cache_state[_CACHED_LEVEL] = -1


@inlined
def _enter_node(state: NeighbourSearchState, path: Int64Array, level: int) -> int:
    """Record the pick `path[level]`, and return the work. `_find_node_witness` computes the distances on demand."""
    if level:
        state.attributes[state.fixed_count + level - 1] = path[level]
    if state.cache_state[_CACHED_LEVEL] > level:  # The cached node has the pick that was just replaced.
        state.cache_state[_CACHED_LEVEL] = -1
    return 2


@inlined
def _find_node_witness(state: NeighbourSearchState, path: Int64Array, level: int, index: int) -> tuple[int, float, int]:
    """Write a row's distances at the node `path[:level + 1]` to `model.distances[0]`.

    They are `inherited`, the distances at the parent node, with the pick `path[level]` added. Returns the witness, its
    distance, and the work. At each node, `index` must count up from 0, since the valid rows of `cache` are a prefix.
    """
    model, cache_state, row = state.model, state.cache_state, int64(state.model.rows[index])
    if cache_state[_CACHED_LEVEL] != level:
        cache_state[_CACHED_LEVEL], cache_state[_CACHED_ROWS] = level, 0
    inherited = state.cache[index] if index < len(state.cache) else model.distances[1]
    work = 15 + (len(inherited) - model.points.ends[row] + model.points.begins[row]) // 5  # About 1/5 for each partner.
    if index >= cache_state[_CACHED_ROWS]:
        cache_state[_CACHED_ROWS] = min(index + 1, len(state.cache))
        work += write_distances(model, row, state.attributes[: state.fixed_count + max(level - 1, 0)], inherited)
    witness, distance = find_witness(model, row, inherited, path[level] if level else -1, model.distances[0])
    return witness, distance, work


@non_inlined
def _test_node(state: NeighbourSearchState, path: Int64Array, size: int) -> tuple[bool, int]:
    """Return whether the loss of `path[:size]` is below `loss_limit`, and the work. A loss by pairs must be crisp."""
    model, loss, work = state.model, 0.0, 0
    for index in range(len(model.rows)):
        _, distance, row_work = _find_node_witness(state, path, size - 1, index)
        threshold, work = model.thresholds[index], work + row_work
        if model.by_pairs:
            start, stop = get_block_range(model, int64(model.rows[index]), int64(1))
            for first in range(start, stop, BLOCK_SIZE):
                block = load_block(model.distances, first + BLOCK_SIZE)  # A flat offset: side 1 of `distances[0]`.
                loss += popcount(find_lanes_below(block, splat_block(threshold)))
        elif distance < threshold:
            loss += 1.0 if model.crisp else threshold - distance
        if loss >= state.loss_limit:
            return False, work
    return True, work


@inlined
def _filter_by_loss(state: NeighbourSearchState, last_picks: UInt64Array) -> bool:
    """Remove from `last_picks` the attributes whose loss has reached `loss_limit`. Return whether any remains."""
    losses, remaining = state.model.losses, np.uint64(0)
    for first in range(0, len(losses), BLOCK_SIZE):
        lanes = ~find_lanes_below(load_block(losses, first), splat_block(state.loss_limit)) & make_low_mask(BLOCK_SIZE)
        last_picks[first >> 6] &= ~(lanes << np.uint64(first & 63))
        remaining |= get_block_lanes(last_picks, first)
    return bool(remaining)


@non_inlined
def _filter_last_picks(state: NeighbourSearchState, path: Int64Array, level: int, last_picks: UInt64Array) -> int:
    """Rule out last picks in two passes over the rows: by a lower bound on their losses, and by their exact losses.

    The lower bound counts only each row's current witness, and rules out nearly all. A loss by pairs skips that pass.
    """
    model, work = state.model, 0
    for is_exact in range(int64(model.by_pairs), 2):
        for first in range(0, len(model.losses), BLOCK_SIZE):
            store_block(model.losses, first, splat_block(0.0))
        for index in range(len(model.rows)):
            witness, distance, row_work = _find_node_witness(state, path, level, index)
            if distance < model.thresholds[index]:
                if is_exact:
                    row_work += add_row_losses(model, index, witness, model.distances[0], last_picks)
                else:
                    row_work += add_pair_losses(model, index, witness, distance, last_picks)
            work += row_work
            if index & 3 == 3 and not _filter_by_loss(state, last_picks):  # Filter after every fourth row.
                return work
        if not _filter_by_loss(state, last_picks):
            break
    return work


search_neighbour_loss_bound = compile_bounded_search(
    NeighbourSearchState, _reset_state, _enter_node, _test_node, _filter_last_picks
)
