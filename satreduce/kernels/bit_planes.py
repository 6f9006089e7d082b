"""Group and compare a table's rows, which are stored as bit planes.

Plane p of a row is the set of the attributes whose code has bit p set. Two rows differ on the OR of the XORs of their
planes, and agree on a set of attributes if their planes are equal under its mask. `planes` is
(row_count, column_count), where `column_count` is `plane_count * word_count`, with one plane after another.

A position is an index into a list of rows. Group g of such a list is the positions `starts[g]` to `starts[g + 1]`.
"""

import numpy as np

from satreduce.kernels.bits import clear_lowest_bit, find_lowest_bit, make_low_mask, popcount, prefetch
from satreduce.kernels.compiler import Int32Array, Int32Matrix, Int64Array, UInt64Array, UInt64Matrix, int64, kernel
from satreduce.kernels.simd import LANES, compress_store, find_lanes_at_most, load, popcount_lanes, splat, store

ROWS_PER_BLOCK = 512  # Small enough for a block's scratch to stay in the L1 cache.
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HIGH_HALF = np.uint64(0xFFFFFFFF00000000)
_HALF_BITS = np.uint64(32)


@kernel
def pack_planes(
    codes: Int32Matrix,
    code_bits: Int64Array,
    half_count: int,
    start: int,
    stop: int,
    planes: Int32Matrix,
    block: Int32Array,
) -> None:
    """Fill `planes[start:stop]` from `codes`. It works on half words, which vectorise because codes are as wide.

    codes      (attribute_count, row_count)
    code_bits  (attribute_count,)                     The number of bits in each attribute's codes; 0 omits it.
    planes     (row_count, plane_count * half_count)  Output, where `half_count` is `2 * word_count`.
    block      (>= ROWS_PER_BLOCK,)                   Scratch.
    """
    for first in range(start, stop, ROWS_PER_BLOCK):
        size = min(ROWS_PER_BLOCK, stop - first)
        for column in range(planes.shape[1]):
            plane, half = column // half_count & 31, column % half_count
            for row in range(size):
                block[row] = 0
            for attribute in range(32 * half, min(32 * half + 32, len(code_bits))):
                if code_bits[attribute] > plane:
                    values, attribute_bit = codes[attribute, first:], 1 << (attribute & 31)
                    for row in range(size):
                        block[row] |= attribute_bit & -int64(np.uint32(values[row] & (1 << plane)) != 0)
            for row in range(size):
                planes[np.uint64(first + row), column] = block[row]


@kernel
def group_rows(
    planes: UInt64Matrix,
    rows: Int32Array,
    mask: UInt64Array,
    salt: UInt64Array,
    start: int,
    stop: int,
    slots: UInt64Array,
    leaders: Int32Array,
    hashes: UInt64Array,
) -> None:
    """For each position from `start` to `stop`, find its leader: the first position whose row is equal under `mask`.

        rows, leaders  (position_count,)  `leaders` is the output.
        mask, salt     (column_count,)    `salt` has random words for the hash function.
        slots          (a power of two,)  A hash table larger than `rows`; zeros before the first call.
        hashes         (ROWS_PER_BLOCK,)  Scratch.

    The table uses linear probing. A slot has 32 bits of a leader's hash in its high half, and the leader plus 1 in its
    low half. Equal hashes are confirmed on the planes, so a collision never merges rows.
    """
    column_count = planes.shape[1]
    slot_mask = len(slots) - 1
    for first in range(start, stop, ROWS_PER_BLOCK):
        size = min(ROWS_PER_BLOCK, stop - first)
        for offset in range(size):  # Hash a whole block first, so that its slots are prefetched before they are read.
            prefetch_offset = rows[np.uint64(min(first + offset + 24, stop - 1))] * column_count
            prefetch(planes, prefetch_offset)
            prefetch(planes, prefetch_offset + column_count - 1)
            row, digest = np.uint32(rows[np.uint64(first + offset)]), np.uint64(0)
            for column in range(column_count):
                salted = (planes[row, column] & mask[column]) + salt[column]
                digest += (salted & ~_HIGH_HALF) * (salted >> _HALF_BITS)
            digest = (digest ^ (digest >> _HALF_BITS)) * _HASH_MULTIPLIER
            hashes[offset] = digest
            prefetch(slots, int64(digest >> _HALF_BITS) & slot_mask)
        for offset in range(size):
            position = np.uint64(first + offset)
            tag = hashes[offset] << _HALF_BITS
            slot = int64(hashes[offset] >> _HALF_BITS) & slot_mask
            while True:
                if slots[slot] == 0:
                    slots[slot] = tag | (position + np.uint64(1))
                    leaders[position] = position
                    break
                if slots[slot] & _HIGH_HALF == tag:
                    leader = (slots[slot] & ~_HIGH_HALF) - np.uint64(1)
                    row, leader_row, difference = np.uint32(rows[position]), np.uint32(rows[leader]), np.uint64(0)
                    for column in range(column_count):
                        difference |= (planes[row, column] ^ planes[leader_row, column]) & mask[column]
                    if not difference:
                        leaders[position] = leader
                        break
                slot = (slot + 1) & slot_mask


@kernel
def gather_mixed_groups(
    rows: Int32Array,
    labels: Int32Array,
    leaders: Int32Array,
    cursors: Int32Array,
    end: int,
    grouped_rows: Int32Array,
    grouped_labels: Int32Array,
    starts: Int32Array,
) -> int:
    """Group `rows` by leader, with a stable counting sort, and write the groups that have more than one label.

        rows, labels, leaders         (position_count,)              By position.
        cursors                       (position_count,)              Zeros; overwritten.
        grouped_rows, grouped_labels  (>= end + position_count,)     Output, from the index `end` on.
        starts                        (>= position_count // 2 + 1,)  Output: each group's start, and the last's end.

    Returns the number of groups written.
    """
    # `cursors[leader]` has a group's size and, once the group has a start, its next output index.
    mixed_flag = 1 << 30
    for position in range(len(rows)):
        leader = np.uint32(leaders[position])
        cursors[leader] = cursors[leader] + 1 | mixed_flag * (labels[position] != labels[leader])
    group_count = 0
    for position in range(len(rows)):
        leader = np.uint32(leaders[position])
        if cursors[leader] & mixed_flag:
            cursor = int64(cursors[leader] ^ mixed_flag)
            if leader == position:
                starts[group_count] = end
                group_count += 1
                cursor, end = end, end + cursor
            grouped_rows[np.uint64(cursor)], grouped_labels[np.uint64(cursor)] = rows[position], labels[position]
            cursors[leader] = cursor + 1 | mixed_flag
    starts[group_count] = end
    return group_count


@kernel
def find_partners(starts: Int32Array, labels: Int32Array, begins: Int32Array, ends: Int32Array) -> int:
    """Find each position's partners, the later positions of its group with another label. Return the number of pairs.

    `labels` must ascend within each group, so that the partners of position i are `begins[i]` to `ends[i]`. `starts` is
    (group_count + 1,), and the other arrays are (position_count,).
    """
    pair_count = 0
    for group in range(len(starts) - 1):
        begin = end = int64(starts[group + 1])
        for position in range(end - 1, starts[group] - 1, -1):
            if position + 1 < end and labels[position] != labels[position + 1]:
                begin = position + 1
            begins[position] = begin
            ends[position] = end
            pair_count += end - begin
    return pair_count


@kernel
def write_pair_clauses(
    planes_by_column: UInt64Matrix,
    rows: UInt64Array,
    begins: Int32Array,
    ends: Int32Array,
    start: int,
    stop: int,
    max_length: int,
    clauses: UInt64Matrix,
    pairs: UInt64Array,
    scratch: UInt64Matrix,
) -> int:
    """Write the clause of each position from `start` to `stop` with each of its partners, and return their number.

    A pair's clause is the attributes on which it differs. Clauses of more than `max_length` attributes are skipped.

        planes_by_column  (column_count, position_count + LANES)  The transposed planes of `rows`.
        rows              (position_count + LANES,)               The row at each position.
        begins, ends      (position_count,)                       From `find_partners`.
        clauses           (pair_count + LANES, word_count)        Output.
        pairs             (pair_count + LANES,)                   Output: the pair of rows of each clause.
        scratch           (word_count, LANES)                     Scratch.
    """
    column_count, stride = planes_by_column.shape
    word_count = clauses.shape[1]
    count = 0
    for position in range(start, stop):
        shifted_row = splat(rows[position] << _HALF_BITS)
        for partner in range(begins[position], ends[position], LANES):
            lengths = differences = splat(0)
            for word in range(word_count):
                differences = splat(0)
                column = word
                while column < column_count:
                    plane = splat(planes_by_column[column, position])
                    differences |= load(planes_by_column, column * stride + partner) ^ plane
                    column += word_count
                store(scratch, word * LANES, differences)
                lengths += popcount_lanes(differences)
            lanes = find_lanes_at_most(lengths, splat(max_length)) & make_low_mask(ends[position] - partner)
            if not lanes:
                continue
            compress_store(pairs, count, load(rows, partner) | shifted_row, lanes)
            if word_count == 1:
                compress_store(clauses, count, differences, lanes)
                count += popcount(lanes)
                continue
            while lanes:
                for word in range(word_count):
                    clauses[count, word] = scratch[word, find_lowest_bit(lanes)]
                count += 1
                lanes = clear_lowest_bit(lanes)
    return count
