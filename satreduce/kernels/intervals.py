"""A spatial join of rows whose values are intervals of ranks: a grid, and then a tree of bounding boxes.

An attribute separates two rows if their intervals are disjoint. If `ordered`, it separates them only if the second
row has the higher interval. Ranks are at least -1. Positions, groups and partners are as in `bit_planes`.
"""

import numpy as np

from satreduce.kernels.bits import clear_lowest_bit, find_lowest_bit, make_bit, make_low_mask
from satreduce.kernels.compiler import (
    Int32Array,
    Int32Matrix,
    Int64Array,
    Int64Matrix,
    UInt8Array,
    UInt64Array,
    UInt64Matrix,
    inlined,
    int64,
    kernel,
)
from satreduce.kernels.simd import INT32_LANES, find_disjoint_intervals, find_int32s_below

LEAF_SIZE = 64  # The number of positions in a leaf of the tree.
ROW, LABEL, FLAGS = range(3)  # The columns of the records of `split_into_cells`.
MAX_CELLS = 16


@inlined
def _is_separated(low: int, high: int, partner_low: int, partner_high: int, ordered: bool) -> bool:
    return (high < partner_low) | ((partner_high < low) & (not ordered))


@kernel
def split_into_cells(
    cell_ranges: UInt8Array,
    cell_count: int,
    flag: int,
    source: Int64Matrix,
    starts: Int32Array,
    target: Int64Matrix,
    target_starts: Int32Array,
    counters: Int64Matrix,
) -> int:
    """Split each group that has more than one label into the grid cells of one attribute.

    A row is copied to every cell that its interval overlaps, with the bit `flag` set in all but its first cell. Two
    rows that share any cell then share exactly one in which they do not both have `flag`, so their pair is reported
    once. A cell is omitted if it has one row, or is the first cell of no row.

        cell_ranges    (row_count,)                    Each row's first cell times `MAX_CELLS`, plus its last cell.
        source         (position_count, 3)             A record for each position. Labels ascend within each group.
        starts         (group_count + 1,)
        target         (capacity, 3)                   Output: the records of the new groups.
        target_starts  (> capacity // 2 + MAX_CELLS,)  Output.
        counters       (3, MAX_CELLS)                  Scratch.

    Returns the number of new groups, or -1 if `target` is too small.
    """
    # For each cell: the number of intervals that start in it and that end in it, and its next index in `target` or -1.
    start_counts, end_counts, cursors = counters[0], counters[1], counters[2]
    group_count = end = 0
    for group in range(len(starts) - 1):
        records = source[starts[group] : starts[group + 1]]
        if records[0, LABEL] == records[-1, LABEL]:
            continue
        for cell in range(cell_count):
            start_counts[cell] = end_counts[cell] = 0
        for index in range(len(records)):
            cell_range = int64(cell_ranges[np.uint64(records[index, ROW])])
            start_counts[cell_range // MAX_CELLS] += 1
            end_counts[cell_range % MAX_CELLS] += 1
        size = 0
        for cell in range(cell_count):
            size += start_counts[cell]
            cursors[cell] = -1
            if start_counts[cell] and size > 1:
                cursors[cell] = target_starts[group_count] = end
                group_count += 1
                end += size
            size -= end_counts[cell]
        if end > len(target):
            return -1
        for index in range(len(records)):
            row, label, flags = records[index, ROW], records[index, LABEL], records[index, FLAGS]
            cell_range = int64(cell_ranges[np.uint64(row)])
            for target_cell in range(cell_range // MAX_CELLS, cell_range % MAX_CELLS + 1):
                if cursors[target_cell] >= 0:
                    cursor = np.uint64(cursors[target_cell])
                    target[cursor, ROW], target[cursor, LABEL] = row, label
                    target[cursor, FLAGS] = flags | flag * (target_cell > cell_range // MAX_CELLS)
                    cursors[target_cell] += 1
    target_starts[group_count] = end
    return group_count


@kernel
def find_near_pairs(
    lows: Int32Matrix,
    highs: Int32Matrix,
    box_lows: Int32Matrix,
    box_highs: Int32Matrix,
    ordered: bool,
    rows: Int32Array,
    flags: Int64Array,
    begins: Int32Array,
    ends: Int32Array,
    exempt: UInt64Matrix,
    slots: Int32Array,
    position: int,
    work_quota: int,
    pairs: UInt64Array,
) -> tuple[int, int, int]:
    """From `position` on, write each row's pairs with the partners from which no attribute separates it.

    A pair is skipped if its positions share a bit of `flags`, or if each row's `exempt` set has the other row's slot.
    The call returns when it reaches `work_quota`, or when `pairs` could not hold all partners of the next position.

        lows, highs          (attribute_count, position_count in whole leaves)
        box_lows, box_highs  (2 * leaf_count, attribute_count)  The bounding box of each node of a complete binary tree
                                                                in heap order. With no columns, every leaf is read.
        rows, flags          (position_count,)
        begins, ends         (position_count,)                  The range of each position's partners.
        exempt               (row_count, slot_word_count)
        slots                (row_count,)
        pairs                (capacity,)                        Output.

    Returns the `position` at which to resume, the number of pairs written, and the work.
    """
    leaf_count = len(box_lows) // 2
    has_boxes = box_lows.shape[1] > 0
    count = work = 0
    while position < len(rows) and work < work_quota and count + ends[position] - begins[position] <= len(pairs):
        row, end = rows[position], int64(ends[position])
        # Traverse the tree without a stack. The current node is the subtree of `height` whose first leaf is `leaf`.
        leaf = begins[position] // LEAF_SIZE if begins[position] < end else leaf_count
        height = 0
        while leaf * LEAF_SIZE < end:
            node = (leaf_count + leaf) >> height
            attribute = 0
            while attribute < box_lows.shape[1] and not _is_separated(
                lows[attribute, position],
                highs[attribute, position],
                box_lows[node, attribute],
                box_highs[node, attribute],
                ordered,
            ):
                attribute += 1
            work += 4 + attribute
            if attribute == box_lows.shape[1]:  # No attribute separates the row from the whole node.
                if height:
                    height -= 1
                    continue
                first = leaf * LEAF_SIZE
                near = make_low_mask(end - first) & ~make_low_mask(begins[position] - first)
                attribute = 0
                while near and attribute < len(lows):
                    low, high = lows[attribute, position], highs[attribute, position]
                    offset = attribute * lows.shape[1] + first
                    near &= ~find_disjoint_intervals(lows, highs, offset, -1 if ordered else low, high)
                    attribute += 1
                    work += 4
                while near:
                    partner = rows[first + find_lowest_bit(near)]
                    pairs[count] = np.uint64(row) << np.uint64(32) | np.uint64(partner)
                    is_required = exempt[row, slots[partner] >> 6] & make_bit(slots[partner]) == 0
                    is_required |= exempt[partner, slots[row] >> 6] & make_bit(slots[row]) == 0
                    count += is_required & (flags[position] & flags[first + find_lowest_bit(near)] == 0)
                    near = clear_lowest_bit(near)
                    work += 3
            leaf += 1 << height
            height = find_lowest_bit(np.uint64(leaf)) if has_boxes else 0
        position += 1
        work += 3
    return position, count, work


@kernel
def write_interval_clauses(
    lows: Int32Array, highs: Int32Array, attribute_count: int, ordered: bool, pairs: UInt64Array, clauses: UInt64Matrix
) -> None:
    """Set `clauses[i]` to the attributes that separate `pairs[i]`.

    `lows` and `highs` are (row_count * attribute_count + INT32_LANES,), with one row after another and then padding.
    `pairs` is (pair_count,), and `clauses` is (pair_count, word_count).
    """
    for index in range(len(pairs)):
        offset = int64(pairs[index] >> np.uint64(32)) * attribute_count
        partner_offset = int64(pairs[index] & make_low_mask(32)) * attribute_count
        for word in range(clauses.shape[1]):
            mask = np.uint64(0)
            for first in range(64 * word, min(64 * word + 64, attribute_count), INT32_LANES):
                lanes = find_int32s_below(highs, offset + first, lows, partner_offset + first)
                if not ordered:
                    lanes |= find_int32s_below(highs, partner_offset + first, lows, offset + first)
                mask |= lanes << np.uint64(first & 63)
            clauses[index, word] = mask & make_low_mask(attribute_count - 64 * word)
