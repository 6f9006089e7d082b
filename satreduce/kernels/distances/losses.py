"""Losses on the distances between rows, for every attribute that could be added to a set.

A row's partners are the rows with another label, and its witness is its nearest partner. If the witness is nearer than
the row's threshold, the row's loss is the difference (a fuzzy loss) or 1 (a crisp loss). If the loss is by pairs, every
partner counts in this way, and not only the witness. A set's loss is the sum over the rows. Distances never fall when
an attribute is added, so a loss never rises.

A row is identified by its position in order of label, so its partners are two ranges: side 0 is before the rows with
its label, and side 1 is after them. A block is a SIMD value of `BLOCK_SIZE` floats, for consecutive partners or
attributes from the index `first`. A row's distances are stored in an array of `distance_count` floats, which is
`row_count + BLOCK_SIZE` rounded up to whole blocks. The distance to `partner` is at `partner + side * BLOCK_SIZE`, so
that the two sides never share a block. The other lanes of a partner's block are NaN, which fails every comparison.

The constants in `work` are rough costs, in the units of `runtime.cost_model`.
"""

from typing import Any, NamedTuple

import numpy as np

from satreduce.kernels import blocks
from satreduce.kernels.bits import clear_lowest_bit, find_lowest_bit, make_bit, make_low_mask, popcount
from satreduce.kernels.blocks import BLOCK_SIZE, find_lanes_below, load_block, splat_block, store_block, take_minima
from satreduce.kernels.compiler import (
    Float64Array,
    Float64Matrix,
    Int32Array,
    Int64Array,
    UInt64Array,
    inlined,
    int64,
    kernel,
    non_inlined,
)
from satreduce.kernels.distances.points import (
    Points,
    add_attribute,
    add_each_attribute,
    get_partner_range,
    make_range_mask,
)


class NeighbourLoss(NamedTuple):
    """The definition of a loss, with its buffers. An `index` parameter in this module is an index into `rows`."""

    points: Points
    rows: Int32Array  # (n,) The positions of the rows that can have a nonzero loss.
    thresholds: Float64Array  # (n,) The threshold of each of `rows`.
    crisp: bool
    by_pairs: bool
    distances: Float64Matrix  # (2, distance_count) Scratch: one row's distances at a node, and at the node's parent.
    losses: Float64Array  # (attribute_count,) in whole blocks. For each attribute, the partial loss if it is added.


@inlined
def get_block_range(model: NeighbourLoss, row: int, side: int) -> tuple[int, int]:
    """Return the range of the partners of `row` on `side`, with its start rounded down to a block.

    An empty range has the stop 0. A crisp loss by pairs counts each pair once, from its first row, so side 0 is empty.
    """
    start, stop = get_partner_range(model.points, row, side)
    return start & -BLOCK_SIZE, stop if start < stop and (side or not (model.by_pairs and model.crisp)) else 0


@inlined
def write_distances(model: NeighbourLoss, row: int, attributes: Int64Array, distances: Float64Array) -> int:
    """Write the distances from `row` to its partners on `attributes`, and return the work."""
    work = 0
    for side in range(2):
        start, stop = get_block_range(model, row, side)
        for first in range(start, stop, BLOCK_SIZE):
            lanes = make_range_mask(get_partner_range(model.points, row, side)[0], stop, first)
            block = blocks.blend_blocks(lanes, splat_block(0.0), splat_block(np.nan))
            for attribute in attributes:
                block = add_attribute(model.points, row, attribute, side, first, block)
            store_block(distances, first + side * BLOCK_SIZE, block)
            work += 3 + 3 * len(attributes)
    return work


@inlined
def find_witness(
    model: NeighbourLoss, row: int, source: Float64Array, pick: int, target: Float64Array
) -> tuple[int, float]:
    """Write to `target` the distances `source` of `row` with the attribute `pick` added, unless `pick` is negative.

    Returns the witness and its exact distance, which is infinite if `row` has no partner. To get an argmin from a
    minimum, `embed_indices` puts each partner's position in the low mantissa bits, so near ties may go either way.
    """
    minima = splat_block(np.inf)
    for side in range(2):
        start, stop = get_block_range(model, row, side)
        for first in range(start, stop, BLOCK_SIZE):
            block = load_block(source, first + side * BLOCK_SIZE)
            if pick >= 0:
                block = add_attribute(model.points, row, pick, side, first, block)
            store_block(target, first + side * BLOCK_SIZE, block)
            minima = take_minima(blocks.embed_indices(block, first), minima)
    minimum = blocks.reduce_block_min(minima)
    witness = int64(np.float64(minimum).view(np.int64) & blocks.INDEX_MASK)
    return witness, target[np.uint64(witness + (witness > row) * BLOCK_SIZE)] if minimum < np.inf else np.inf


@inlined
def _compute_block_losses(model: NeighbourLoss, threshold: float, distances: Any) -> Any:
    """Return the block of the losses that a block of `distances` causes."""
    losses = splat_block(1.0) if model.crisp else splat_block(threshold) - distances
    return blocks.select_if_below(distances, splat_block(threshold), losses, splat_block(0.0))


@inlined
def get_block_lanes(candidates: UInt64Array, first: int) -> np.uint64:
    """Return the lane mask of `candidates` for the block of attributes that starts at `first`."""
    return np.uint64(candidates[first >> 6] >> np.uint64(first & 63) & make_low_mask(BLOCK_SIZE))


@inlined
def add_pair_losses(model: NeighbourLoss, index: int, partner: int, distance: float, candidates: UInt64Array) -> int:
    """Add to `model.losses` a row's loss from one `partner`, now at `distance`, for each candidate. Return the work."""
    work = 5
    for first in range(0, len(model.losses), BLOCK_SIZE):
        if get_block_lanes(candidates, first):
            distances = add_each_attribute(model.points, int64(model.rows[index]), partner, first, distance)
            total = load_block(model.losses, first) + _compute_block_losses(model, model.thresholds[index], distances)
            store_block(model.losses, first, total)
            work += 4
    return work


@inlined
def _find_nearest_distance(model: NeighbourLoss, row: int, distances: Float64Array, attribute: int) -> float:
    """Return the minimum of the `distances` of `row` once `attribute` is added."""
    minima = splat_block(np.inf)
    for side in range(2):
        start, stop = get_block_range(model, row, side)
        for first in range(start, stop, BLOCK_SIZE):
            block = load_block(distances, first + side * BLOCK_SIZE)
            minima = take_minima(add_attribute(model.points, row, attribute, side, first, block), minima)
    return float(blocks.reduce_block_min(minima))


@inlined
def _find_nearest_distances(
    model: NeighbourLoss, index: int, distances: Float64Array, first: int, nearest: Any
) -> tuple[Any, int]:
    """Return a row's nearest distance with each attribute of the block that starts at `first`, and the work.

    `nearest` has an upper bound for each attribute, or 0 to skip it. Only a partner that is now nearer than the largest
    bound can lower one. For a crisp loss, any distance below the threshold is as good as the nearest.
    """
    row, threshold, work = int64(model.rows[index]), splat_block(model.thresholds[index]), 0
    radius = blocks.reduce_block_max(nearest)
    for side in range(2):
        start, stop = get_block_range(model, row, side)
        for first_partner in range(start, stop if radius else 0, BLOCK_SIZE):
            lanes = find_lanes_below(load_block(distances, first_partner + side * BLOCK_SIZE), splat_block(radius))
            if lanes:
                work += 8 + 3 * popcount(lanes)
                while lanes:
                    partner, lanes = first_partner + find_lowest_bit(lanes), clear_lowest_bit(lanes)
                    distance = distances[np.uint64(partner + side * BLOCK_SIZE)]
                    nearest = take_minima(add_each_attribute(model.points, row, partner, first, distance), nearest)
                radius = blocks.reduce_block_max(
                    blocks.select_if_below(nearest, threshold, splat_block(0.0), nearest) if model.crisp else nearest
                )
    return nearest, work


@non_inlined
def add_row_losses(
    model: NeighbourLoss, index: int, witness: int, distances: Float64Array, candidates: UInt64Array
) -> int:
    """Add to `model.losses` a row's exact loss with each of `candidates`, given its `distances`. Return the work.

    The first loop counts the partners within the threshold (`near_count`) and the blocks of partners (`block_count`),
    and adds a loss by pairs. The second adds any other loss, from the nearest distance with each attribute.
    """
    row, threshold, near_count, block_count, work = int64(model.rows[index]), model.thresholds[index], 0, 0, 30
    for side in range(2):
        start, stop = get_block_range(model, row, side)
        for first in range(start, stop, BLOCK_SIZE):
            lanes = find_lanes_below(load_block(distances, first + side * BLOCK_SIZE), splat_block(threshold))
            near_count, block_count = near_count + popcount(lanes), block_count + 1
            while lanes and model.by_pairs:
                partner, lanes = first + find_lowest_bit(lanes), clear_lowest_bit(lanes)
                work += add_pair_losses(model, index, partner, distances[partner + side * BLOCK_SIZE], candidates)
    distance = distances[witness + (witness > row) * BLOCK_SIZE]
    for first in range(0, 0 if model.by_pairs else len(model.losses), BLOCK_SIZE):
        if not get_block_lanes(candidates, first):
            continue
        nearest = take_minima(add_each_attribute(model.points, row, witness, first, distance), splat_block(threshold))
        # The witness decides an attribute's loss if it stays within the threshold (crisp) or at its distance (fuzzy).
        decided = (
            find_lanes_below(nearest, splat_block(threshold))
            if model.crisp
            else ~find_lanes_below(splat_block(distance), nearest)
        )
        lanes = get_block_lanes(candidates, first) & ~decided
        # Vectorise over the undecided attributes or over the partners, whichever is estimated to take less work.
        if lanes and popcount(lanes) * (block_count + 4) >= near_count + block_count // 2:
            bounds = blocks.blend_blocks(lanes, nearest, splat_block(0.0))
            minima, scan_work = _find_nearest_distances(model, index, distances, first, bounds)
            nearest, work = blocks.blend_blocks(lanes, minima, nearest), work + scan_work + block_count
        else:
            while lanes:
                lane, lanes = find_lowest_bit(lanes), clear_lowest_bit(lanes)
                minimum = splat_block(_find_nearest_distance(model, row, distances, first + lane))
                nearest, work = blocks.blend_blocks(make_bit(lane), minimum, nearest), work + 10 + 3 * block_count
        total = load_block(model.losses, first) + _compute_block_losses(model, threshold, nearest)
        store_block(model.losses, first, total)
        work += 8
    return work + block_count


@kernel
def accumulate_losses(
    model: NeighbourLoss, attributes: Int64Array, candidates: UInt64Array, index: int, work_quota: int
) -> tuple[int, int]:
    """Add to `model.losses[a]` the loss of `attributes` together with `a`, for the rows `model.rows[index:]`.

    The result is valid only for each `a` in the bit set `candidates` (word_count,). `attributes` lists the selected
    attributes. Returns the `index` at which to resume, and the work.
    """
    distances, work = model.distances[0], 0
    while index < len(model.rows) and work < work_quota:
        work += write_distances(model, int64(model.rows[index]), attributes, distances)
        witness, distance = find_witness(model, int64(model.rows[index]), distances, int64(-1), distances)
        if distance < model.thresholds[index]:
            work += add_row_losses(model, index, witness, distances, candidates)
        index += 1
    return index, work
