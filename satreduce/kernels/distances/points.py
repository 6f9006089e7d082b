"""Distances between rows, 16 at a time. Each attribute gives two rows a distance, and these combine into one.

A row is identified by its position in order of label. Its partners, the rows with another label, are therefore two
ranges of positions: side 0 is before the rows with its label, and side 1 is after them. A block holds either one row's
distances to 16 consecutive partners, or one pair's distances with each of 16 consecutive attributes. A tile is two
blocks of partners. A distance never falls when an attribute is added.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from satreduce.kernels import blocks
from satreduce.kernels.bits import clear_lowest_bit, find_lowest_bit, make_low_mask
from satreduce.kernels.blocks import BLOCK_SIZE, load_block, select_if_below, splat_block, store_block, take_minima
from satreduce.kernels.compiler import (
    Float64Array,
    Float64Matrix,
    Int32Array,
    Int32Matrix,
    Int64Array,
    inlined,
    int64,
    kernel,
)

# An attribute's distance for a difference d: d; d * d; 1 - exp(-d * d); or a constant if two intervals are disjoint.
LINEAR, SQUARE, GAUSSIAN, INTERVAL = range(4)
# How distances combine: by their sum, their probabilistic sum (the product of the similarities), or their maximum.
SUM, PRODUCT, MAXIMUM = range(3)
NEAREST, LATER, ALL = range(3)  # The modes of `find_near_rows`.
MISSING = 1e200  # Stands for a missing value. Its difference from any other value exceeds `MISSING / 2`.
TILE_SIZE = 2 * BLOCK_SIZE
_EXP_COEFFICIENTS = tuple(1 / math.factorial(power) for power in range(14, -1, -1))


class Points(NamedTuple):
    """A table's values in both layouts, and the definition of their distance.

    A difference is clipped to its attribute's item of `caps`, and is replaced by its item of `missing_distances` if
    exactly one of the values is missing. For the kind `INTERVAL`, `caps` is instead the distance if the partner's
    interval is above the row's, and `missing_distances` if it is below. Only that kind reads the upper bounds.
    """

    lows: Float64Matrix  # (attribute_count, row_count in whole tiles) The values, or the intervals' lower bounds.
    highs: Float64Matrix  # The intervals' upper bounds, in the same shape.
    row_lows: Float64Matrix  # (row_count, attribute_count in whole blocks) The transpose of `lows`.
    row_highs: Float64Matrix  # The transpose of `highs`, in the same shape.
    caps: Float64Matrix  # (2, attribute_count in whole blocks) Indexed by the partner's side.
    missing_distances: Float64Matrix  # In the shape of `caps`.
    begins: Int32Array  # (row_count,) The positions with the label of `row` are `begins[row]` to `ends[row]`.
    ends: Int32Array  # (row_count,)
    distance_kind: int  # `LINEAR`, `SQUARE`, `GAUSSIAN` or `INTERVAL`.
    combination: int  # `SUM`, `PRODUCT` or `MAXIMUM`. The kinds `SQUARE` and `INTERVAL` always use the sum.
    has_missing: bool


@inlined
def _combine_distances(points: Points, total: Any, values: Any, partner_values: Any, cap: Any, missing: Any) -> Any:
    """Return the block of distances `total` with one more attribute's distance combined into each lane.

    `values` and `partner_values` are each a block of lows and a block of highs.
    """
    if points.distance_kind == INTERVAL:
        above = select_if_below(values[1], partner_values[0], cap, splat_block(0.0))
        return total + above + select_if_below(partner_values[1], values[0], missing, splat_block(0.0))
    difference = blocks.take_absolute(values[0] - partner_values[0])
    distance = take_minima(difference, cap)
    if points.has_missing:
        distance = select_if_below(splat_block(MISSING / 2), difference, missing, distance)
    if points.distance_kind == SQUARE:
        return total + distance * distance
    if points.distance_kind == GAUSSIAN:  # exp is not vectorised, so square the Taylor series of exp(x / 64) six times.
        exponent, similarity = distance * distance * splat_block(-1 / 64), splat_block(0.0)
        for coefficient in _EXP_COEFFICIENTS:
            similarity = similarity * exponent + splat_block(coefficient)
        for _ in range(6):
            similarity *= similarity
        distance = splat_block(1.0) - similarity
    if points.combination == SUM:
        return total + distance
    if points.combination == PRODUCT:
        return total + distance * (splat_block(1.0) - total)
    return select_if_below(total, distance, distance, total)


@inlined
def add_attribute(points: Points, row: int, attribute: int, side: int, first: int, total: Any) -> Any:
    """Combine `attribute` into `total`, the distances from `row` to the block of partners that starts at `first`."""
    index, offset = np.uint64(attribute), attribute * points.lows.shape[1]
    values = splat_block(points.lows[index, np.uint64(row)]), splat_block(points.highs[index, np.uint64(row)])
    partner_values = load_block(points.lows, offset + first), load_block(points.highs, offset + first)
    cap, missing = points.caps[np.uint64(side), index], points.missing_distances[np.uint64(side), index]
    return _combine_distances(points, total, values, partner_values, splat_block(cap), splat_block(missing))


@inlined
def add_each_attribute(points: Points, row: int, partner: int, first: int, total: float) -> Any:
    """Return the distance `total` from `row` to `partner` combined with each attribute of the block at `first`."""
    stride = points.caps.shape[1]
    offset, partner_offset = row * stride + first, partner * stride + first
    side_offset = (partner > row) * stride + first
    values = load_block(points.row_lows, offset), load_block(points.row_highs, offset)
    partner_values = load_block(points.row_lows, partner_offset), load_block(points.row_highs, partner_offset)
    cap, missing = load_block(points.caps, side_offset), load_block(points.missing_distances, side_offset)
    return _combine_distances(points, splat_block(total), values, partner_values, cap, missing)


@inlined
def compute_distance(points: Points, row: int, partner: int, attributes: Int64Array) -> float:
    """Return the distance from `row` to `partner` on `attributes`. All lanes are equal, so LLVM computes only one."""
    total, first, second, side = splat_block(0.0), np.uint64(row), np.uint64(partner), np.uint64(partner > row)
    for attribute in attributes:
        index = np.uint64(attribute)
        values = splat_block(points.row_lows[first, index]), splat_block(points.row_highs[first, index])
        partner_values = splat_block(points.row_lows[second, index]), splat_block(points.row_highs[second, index])
        cap, missing = splat_block(points.caps[side, index]), splat_block(points.missing_distances[side, index])
        total = _combine_distances(points, total, values, partner_values, cap, missing)
    return float(blocks.get_first_lane(total))


@inlined
def get_partner_range(points: Points, row: int, side: int) -> tuple[int, int]:
    """Return the start and stop of the partners of `row` on `side`."""
    return (int64(points.ends[row]), len(points.ends)) if side else (int64(0), int64(points.begins[row]))


@inlined
def make_range_mask(start: int, stop: int, first: int) -> np.uint64:
    """Return the lane mask of the positions `start` to `stop`, for the tile that starts at `first`."""
    return np.uint64(make_low_mask(min(stop - first, TILE_SIZE)) & ~make_low_mask(start - first))


@kernel
def compute_pair_distances(points: Points, rows: Int32Array, partners: Int32Array, distances: Float64Matrix) -> None:
    """Set `distances[i, a]` to the distance from `rows[i]` to `partners[i]` on attribute `a` alone.

    `rows` and `partners` are (pair_count,), and `distances` is (pair_count, attribute_count in whole blocks).
    """
    for index in range(len(rows)):
        for first in range(0, distances.shape[1], BLOCK_SIZE):
            block = add_each_attribute(points, int64(rows[index]), int64(partners[index]), first, 0.0)
            store_block(distances[index], first, block)


@kernel
def find_near_rows(
    points: Points,
    attributes: Int64Array,
    rows: Int32Array,
    bounds: Float64Array,
    mode: int,
    stop_distance: float,
    index: int,
    max_count: int,
    work_quota: int,
    pairs: Int32Matrix,
    distances: Float64Array,
    tile: Float64Array,
) -> tuple[int, int, int]:
    """For each row of `rows[index:]`, write the partners whose distance on `attributes` is below the row's bound.

    The mode `ALL` writes all of them, and `LATER` those on side 1. `NEAREST` writes only the nearest, or any that
    is nearer than `stop_distance`. The call returns after the row with which it reaches `max_count` pairs.

        rows, bounds  (n,)           Positions, and the bound of each.
        pairs         (2, capacity)  Output: the row and the partner. `capacity` is `max_count` plus one row's pairs.
        distances     (capacity,)    Output.
        tile          (TILE_SIZE,)   Scratch.

    Returns the `index` at which to resume, the number of pairs written, and the work.
    """
    count = work = 0
    while index < len(rows) and count < max_count and work < work_quota:
        row, bound, row_start = int64(rows[index]), bounds[index], count
        for side in range(1, -1 + (mode == LATER), -1):
            start, stop = get_partner_range(points, row, side)
            first = start & -TILE_SIZE if start < stop else stop
            while first < stop and bound >= stop_distance:
                low = high = splat_block(0.0)  # The two halves of the tile.
                lanes, added_count = make_range_mask(start, stop, first), 0
                while lanes:  # Add four attributes at a time, until every partner of the tile is too far.
                    for attribute in attributes[added_count : added_count + 4]:
                        low = add_attribute(points, row, attribute, side, first, low)
                        high = add_attribute(points, row, attribute, side, first + BLOCK_SIZE, high)
                    low_lanes = blocks.find_lanes_below(low, splat_block(bound))
                    lanes &= low_lanes | blocks.find_lanes_below(high, splat_block(bound)) << np.uint64(BLOCK_SIZE)
                    added_count += 4
                    if added_count >= len(attributes):
                        break
                work += 8 + 5 * min(added_count, len(attributes))
                store_block(tile, 0, low)
                store_block(tile, BLOCK_SIZE, high)
                while lanes:
                    lane, lanes = find_lowest_bit(lanes), clear_lowest_bit(lanes)
                    if tile[lane] < bound:
                        if mode == NEAREST:
                            count, bound = row_start, tile[lane]
                        pairs[0, count], pairs[1, count], distances[count] = row, first + lane, tile[lane]
                        count += 1
                    work += 3
                first += TILE_SIZE
        index += 1
    return index, count, work
