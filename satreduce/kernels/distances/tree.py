"""A tree of bounding boxes for the nearest partners of a row, on a fixed set of attributes.

The tree filters in float32, and `points` computes each distance that passes, so rounding does not affect the result.
Rows that agree on the label and on the attributes share a slot. The slots are in k-d order within segments: a frequent
label has its own segment, which its rows skip, and consecutive rare labels share one.

A node has `BLOCK_SIZE` children. Those of node i of level 0 are the slots from `i * BLOCK_SIZE` on, and those of node i
of any other level are the nodes of the level below, from the same index on.
"""

from typing import Any, NamedTuple

import numpy as np

from satreduce.kernels import blocks
from satreduce.kernels.bits import clear_lowest_bit, find_lowest_bit, make_bit, make_low_mask
from satreduce.kernels.blocks import BLOCK_SIZE, find_lanes_below, load_float32s, splat_float32, take_maxima
from satreduce.kernels.compiler import (
    Float32Array,
    Float32Matrix,
    Float64Array,
    Float64Matrix,
    Int32Array,
    Int32Matrix,
    Int64Array,
    UInt64Array,
    inlined,
    int64,
    kernel,
)
from satreduce.kernels.distances.points import SQUARE, Points, compute_distance

MAX_LEVELS = 8
_MIN_SEGMENT_ROWS = 128  # A label with fewer rows shares its segment.
_SPREAD_SAMPLE_SIZE = 12
_ATTRIBUTES_PER_TEST = 64  # A node is tested after this many attributes, so that it can be abandoned.
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)


class Tree(NamedTuple):
    """The filter's distance of two intervals is their gap, clipped to `caps`, and squared for the kind `SQUARE`."""

    attributes: Int64Array  # (dimension_count,)
    caps: Float32Array  # (dimension_count,)
    lows: Float32Array  # (node_count * dimension_count * BLOCK_SIZE,) The lower bounds of each node's children.
    highs: Float32Array  # Their upper bounds, in the same shape.
    level_starts: Int64Array  # (level_count,) The number of nodes below each level. The last level has one node.
    positions: Int32Array  # (slot_count,) A row of each slot.
    skipped: Int32Matrix  # (slot_count, 2) The range of slots of the slot's label, or an empty range if that is rare.
    has_point_rows: bool  # Whether the bounds of every row are equal, and `caps` can be ignored for the kind `SQUARE`.
    error: float  # Bounds the filter's rounding error in a distance, or for the kind `SQUARE` in its square root.


@inlined
def _are_equal(points: Points, attributes: Int64Array, row: int, other: int) -> bool:
    lows, highs = points.row_lows, points.row_highs
    for attribute in attributes:
        if lows[row, attribute] != lows[other, attribute] or highs[row, attribute] != highs[other, attribute]:
            return False
    return bool(points.begins[row] == points.begins[other])


@kernel
def group_equal_rows(
    points: Points, attributes: Int64Array, buckets: Int32Array, groups: Int32Array, positions: Int32Array
) -> int:
    """Group the rows that agree on the label and on `attributes`, and return the number of groups.

    buckets    (a power of 2, >= 2 * row_count,)  Scratch, filled with -1.
    groups     (row_count,)                       Output: the group of each position.
    positions  (row_count,)                       Output: the first position of each group, in ascending order.
    """
    count, lows, mask = 0, points.row_lows, len(buckets) - 1
    for row in range(len(groups)):
        key = np.uint64(points.begins[row])
        for attribute in attributes:
            bits = np.float64(lows[row, np.uint64(attribute)]).view(np.uint64)
            key = (key ^ key >> np.uint64(29)) + (bits ^ bits >> np.uint64(32)) * _HASH_FACTOR
        bucket = int64(key * _HASH_FACTOR >> np.uint64(32)) & mask
        while buckets[bucket] >= 0 and not _are_equal(points, attributes, row, int64(positions[buckets[bucket]])):
            bucket = (bucket + 1) & mask
        if buckets[bucket] < 0:
            positions[count], buckets[bucket] = row, count
            count += 1
        groups[row] = buckets[bucket]
    return count


@inlined
def _partition_at(keys: UInt64Array, start: int, stop: int, split: int) -> None:
    """Reorder the distinct `keys[start:stop]` so that the lowest come before `split`, by branch-free quickselect."""
    while start < split < stop:
        middle = start + int64((keys[start] * _HASH_FACTOR >> np.uint64(32)) * np.uint64(stop - start) >> np.uint64(32))
        pivot, keys[middle], end = keys[middle], keys[stop - 1], start
        for index in range(start, stop - 1):
            key = keys[np.uint64(index)]
            keys[np.uint64(index)], keys[np.uint64(end)] = keys[np.uint64(end)], key
            end += key < pivot
        keys[stop - 1], keys[end] = keys[end], pivot
        start, stop = (end + 1, stop) if end < split else (start, end)


@inlined
def _find_widest_dimension(tree: Tree, values: Float32Matrix, keys: UInt64Array, start: int, stop: int) -> int:
    """Return the dimension in which a sample of the rows `keys[start:stop]` is most spread out."""
    widest, max_spread, step = 0, -1.0, (stop - start) // _SPREAD_SAMPLE_SIZE + 1
    for dimension in range(len(values)):
        column, spread = values[dimension], 0.0
        for index in range(start + step, stop, step):
            difference = column[np.uint32(keys[np.uint64(index)])] - column[np.uint32(keys[np.uint64(index - step)])]
            spread += min(abs(difference), tree.caps[dimension])
        if spread > max_spread:
            widest, max_spread = dimension, spread
    return widest


@inlined
def _sort_segment(tree: Tree, values: Float32Matrix, keys: UInt64Array, start: int, stop: int) -> None:
    """Put the rows in the low halves of `keys[start:stop]` in k-d order. Each split is at a boundary of nodes."""
    size = BLOCK_SIZE
    while size < stop:
        size *= 2
    while size > BLOCK_SIZE:  # Halve each aligned range of `size` slots.
        for first in range(start & -size, stop, size):
            low, split, high = max(first, start), first + size // 2, min(first + size, stop)
            if low < split < high:
                column = values[_find_widest_dimension(tree, values, keys, low, high)]
                for index in range(low, high):
                    row = np.uint32(keys[np.uint64(index)])
                    bits = int64(np.float32(column[row]).view(np.int32))
                    # This mapping of a float's bits preserves its order.
                    keys[np.uint64(index)] = np.uint64((bits ^ (bits >> 31 | 1 << 31)) << 32) | np.uint64(row)
                _partition_at(keys, low, high, split)
        size //= 2


@inlined
def _get_node_offset(tree: Tree, level: int, node: int) -> int:
    return int64(tree.level_starts[np.uint64(level)] + node) * len(tree.caps) * BLOCK_SIZE


@kernel
def build_tree(tree: Tree, labels: Int32Array, lows: Float32Matrix, highs: Float32Matrix, keys: UInt64Array) -> None:
    """Fill `tree.skipped` and the boxes, which must be empty on entry: `tree.lows` is inf, and `tree.highs` is -inf.

    `labels` (slot_count,) is ascending, and `lows` and `highs` are (dimension_count, slot_count). `keys` (slot_count,)
    counts up from 0 on entry. On return, the low half of `keys[slot]` is the index of the slot's row in those arrays.
    """
    segment_start = start = 0
    for stop in range(1, len(labels) + 1):
        if stop == len(labels) or labels[stop] != labels[start]:
            is_frequent = stop - start >= _MIN_SEGMENT_ROWS
            for slot in range(start, stop):
                tree.skipped[slot, 0], tree.skipped[slot, 1] = start, stop if is_frequent else start
            if is_frequent:
                _sort_segment(tree, lows, keys, segment_start, start)
                segment_start = start
            if is_frequent or stop == len(labels):
                _sort_segment(tree, lows, keys, segment_start, stop)
                segment_start = stop
            start = stop
    dimension_count, child_count = len(lows), len(labels)
    for level in range(len(tree.level_starts)):
        for child in range(child_count):
            target = _get_node_offset(tree, level, child // BLOCK_SIZE) + child % BLOCK_SIZE
            for dimension in range(dimension_count):
                if level:
                    source = _get_node_offset(tree, level - 1, child) + dimension * BLOCK_SIZE
                    low = blocks.reduce_block_min(load_float32s(tree.lows, source))
                    high = blocks.reduce_block_max(load_float32s(tree.highs, source))
                else:
                    low, high = lows[dimension, np.uint32(keys[child])], highs[dimension, np.uint32(keys[child])]
                offset = np.uint64(target + dimension * BLOCK_SIZE)
                tree.lows[offset], tree.highs[offset] = low, high
        child_count = -(-child_count // BLOCK_SIZE)


@inlined
def _add_gaps(
    tree: Tree, query: Float32Matrix, offset: int, dimension: int, is_square: bool, is_point: bool, total: Any
) -> Any:
    """Add to `total` the filter's distances in one `dimension`. If `is_point`, every box is a point."""
    index, first = np.uint64(dimension), offset + dimension * BLOCK_SIZE
    gap = load_float32s(tree.lows, first) - splat_float32(query[1, index])
    if not is_point:
        gap = take_maxima(splat_float32(query[0, index]) - load_float32s(tree.highs, first), gap)
        gap = take_maxima(gap, splat_float32(0))
    elif not is_square:
        gap = blocks.take_absolute(gap)
    if not (is_point and is_square):
        gap = blocks.take_minima(gap, splat_float32(tree.caps[index]))
    return blocks.multiply_add(gap, gap, total) if is_square else total + gap


@inlined
def _filter_children(tree: Tree, query: Float32Matrix, offset: int, is_square: bool, is_point: bool, bound: Any) -> Any:
    """Return the filter's distances from the box `query` to the children at `offset`, or lower bounds above `bound`."""
    even = odd = splat_float32(0)  # Two sums hide the latency of an addition.
    start, count = 0, len(tree.caps)
    if count % 2:
        start, odd = 1, _add_gaps(tree, query, offset, int64(0), is_square, is_point, odd)
    while True:
        stop = min(start + _ATTRIBUTES_PER_TEST, count)
        for dimension in range(start, stop, 2):
            even = _add_gaps(tree, query, offset, dimension, is_square, is_point, even)
            odd = _add_gaps(tree, query, offset, dimension + 1, is_square, is_point, odd)
        if stop == count or not find_lanes_below(even + odd, bound):
            return even + odd
        start = stop


@inlined
def _relax_bound(tree: Tree, bound: float, is_square: bool) -> float:
    """Return a bound that the filter's distance is below whenever the exact distance is below `bound`."""
    relaxed = (np.sqrt(bound) + tree.error) ** 2 if is_square else bound + tree.error
    return float(relaxed * (1 + (len(tree.caps) + 4) * 2.0**-23) + 1e-30)


@inlined
def _find_partners(
    points: Points,
    tree: Tree,
    slot: int,
    stop_distance: float,
    partners: Int32Array,
    distances: Float64Array,
    query: Float32Matrix,
    gaps: Float32Array,
    pending: UInt64Array,
    is_square: bool,
) -> int:
    """Insert the nearest partners of `slot` into the ascending `distances` and `partners`, and return the work."""
    row, level, node, work = int64(tree.positions[slot]), len(tree.level_starts) - 1, 0, 40
    offset = _get_node_offset(tree, int64(0), slot // BLOCK_SIZE) + slot % BLOCK_SIZE
    for dimension in range(len(tree.caps)):
        query[0, dimension] = tree.lows[offset + dimension * BLOCK_SIZE]
        query[1, dimension] = tree.highs[offset + dimension * BLOCK_SIZE]
    skip_start, skip_stop, slot_count = tree.skipped[slot, 0], tree.skipped[slot, 1], len(tree.positions)
    bound = splat_float32(_relax_bound(tree, distances[-1], is_square))
    while distances[-1] > max(stop_distance, 0.0):
        offset, first, shift = _get_node_offset(tree, level, node), node * BLOCK_SIZE, 4 * level
        if level or not tree.has_point_rows:
            block = _filter_children(tree, query, offset, is_square, False, bound)
        else:
            block = _filter_children(tree, query, offset, is_square, True, bound)
        work += 4 + len(tree.caps) // 2
        lanes = find_lanes_below(block, bound)
        if lanes:
            lanes &= make_low_mask(-(-slot_count >> shift) - first)
            lanes &= ~make_low_mask((skip_stop >> shift) - first) | make_low_mask(-(-skip_start >> shift) - first)
        if lanes:
            block = blocks.blend_blocks(lanes, block, splat_float32(np.inf))
            blocks.store_block(gaps, level * BLOCK_SIZE, block)
            # The nearest child comes first, since it lowers the bound most.
            lane = find_lowest_bit(~find_lanes_below(splat_float32(blocks.reduce_block_min(block)), block))
            if level:
                pending[level], level, node = lanes ^ make_bit(lane), level - 1, first + lane
                continue
            while lanes:
                partner = int64(tree.positions[first + lane])
                if points.begins[partner] != points.begins[row]:
                    distance, index = compute_distance(points, row, partner, tree.attributes), len(distances) - 1
                    work += 20 + 2 * len(tree.caps)
                    if distance < distances[index]:
                        while index and distance < distances[index - 1]:
                            distances[index], partners[index] = distances[index - 1], partners[index - 1]
                            index -= 1
                        distances[index], partners[index] = distance, partner
                        bound = splat_float32(_relax_bound(tree, distances[-1], is_square))
                lanes &= find_lanes_below(block, bound) & ~make_bit(lane)
                lane = find_lowest_bit(lanes)
        while not lanes:  # Backtrack to the lowest level with a child that is still within the bound.
            level, node = level + 1, node // BLOCK_SIZE
            if level == len(tree.level_starts):
                return work
            lanes = pending[np.uint64(level)] & find_lanes_below(load_float32s(gaps, level * BLOCK_SIZE), bound)
        pending[np.uint64(level)] = clear_lowest_bit(lanes)
        level, node = level - 1, node * BLOCK_SIZE + find_lowest_bit(lanes)
    return work


@kernel
def find_nearest_partners(
    points: Points,
    tree: Tree,
    slots: Int32Array,
    stop_distance: float,
    partners: Int32Matrix,
    distances: Float64Matrix,
    query: Float32Matrix,
    gaps: Float32Array,
    pending: UInt64Array,
) -> int:
    """Find the `k` nearest partners of each of `slots`, or any `k` within `stop_distance`, and return the work.

    partners   (len(slots), k)             Output: positions, nearest first. Where there are fewer, items are unchanged.
    distances  (len(slots), k)             On entry the exclusive bound of each slot, and on return the distances.
    query      (2, dimension_count)        Scratch.
    gaps       (MAX_LEVELS * BLOCK_SIZE,)  Scratch.
    pending    (MAX_LEVELS,)               Scratch.
    """
    work = 0
    for index in range(len(slots)):
        arguments = points, tree, int64(slots[index]), stop_distance, partners[index], distances[index], query, gaps
        if points.distance_kind == SQUARE:
            work += _find_partners(*arguments, pending, True)
        else:
            work += _find_partners(*arguments, pending, False)
    return work
