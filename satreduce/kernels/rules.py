"""Kernels that build and match the decision rules of one table row, called the seed row.

A row set is a bit set of `row_word_count` words, with one bit for each table row. `condition_rows` has the shape
(slot_count, row_word_count), and `slots` the shape (attribute_count,). `condition_rows[slots[attribute]]` is the
set of the rows that satisfy the seed row's condition on `attribute`.
"""

import numpy as np

from satreduce.kernels.bits import clear_lowest_bit, find_lowest_bit, make_bit, make_low_mask, popcount
from satreduce.kernels.compiler import Int64Array, Int64Matrix, UInt64Array, UInt64Matrix, inlined, int64, kernel
from satreduce.kernels.simd import LANES, compress_store, find_lanes_at_most, load, popcount_lanes, splat, store


@kernel
def build_single_word_clauses(
    negative_planes: UInt64Matrix,
    row_count: int,
    seed_planes: UInt64Array,
    max_length: int,
    short_clauses: UInt64Array,
    offsets: Int64Array,
    clauses: UInt64Array,
) -> int:
    """Write the clauses that separate the seed row from `row_count` negative rows, and return their start index.

    The table has at most 64 attributes, so each clause is one word. With `capacity = row_count + LANES`:

    - `negative_planes` (plane_count, capacity) and `seed_planes` (plane_count,) hold the rows as bit planes.
    - `short_clauses` (capacity,) and `offsets` (at least max_length + 2,) are scratch space.
    - `clauses` (2 * capacity,) is the output.

    On return, `clauses[capacity + i]` is the clause of negative row i, and `clauses[start:capacity]` repeats the
    clauses of at most `max_length` attributes in ascending order of length, so that a search reads them first.
    """
    capacity, short_count = len(short_clauses), 0
    for index in range(0, row_count, LANES):
        differences = splat(0)
        for plane in range(len(seed_planes)):
            differences |= load(negative_planes, plane * negative_planes.shape[1] + index) ^ splat(seed_planes[plane])
        store(clauses, capacity + index, differences)
        lanes = find_lanes_at_most(popcount_lanes(differences), splat(max_length)) & make_low_mask(row_count - index)
        if lanes:
            compress_store(short_clauses, short_count, differences, lanes)
            short_count += popcount(lanes)
    # Counting sort by length.
    for length in range(max_length + 2):
        offsets[length] = 0
    for clause in short_clauses[:short_count]:
        offsets[popcount(clause) + 1] += 1
    for length in range(max_length + 1):
        offsets[length + 1] += offsets[length]
    for clause in short_clauses[:short_count]:
        clauses[capacity - short_count + offsets[popcount(clause)]] = clause
        offsets[popcount(clause)] += 1
    return capacity - short_count


@inlined
def _intersect_rows(rows: UInt64Array, other_rows: UInt64Array) -> None:
    for word in range(len(rows)):
        rows[word] &= other_rows[word]


@inlined
def _count_common_rows(rows: UInt64Array, other_rows: UInt64Array) -> int:
    count = 0
    for word in range(len(rows)):
        count += popcount(rows[word] & other_rows[word])
    return count


@kernel
def match_rules(
    condition_rows: UInt64Matrix,
    slots: Int64Array,
    masks: UInt64Matrix,
    row_sets: UInt64Matrix,
    matched_rows: UInt64Matrix,
    counts: Int64Matrix,
) -> None:
    """Find the rows that each rule matches, and count them within each of `row_sets`.

    - `masks` (rule_count, word_count) holds the attributes of each rule. Each such attribute must have a slot.
    - `row_sets` has the shape (set_count, row_word_count), and `row_sets[0]` must contain every row.
    - `matched_rows` (rule_count or 1, row_word_count) receives the matched rows of each rule, or of only the last.

    On return, `counts[i, j]` (rule_count, set_count) is the number of rows of `row_sets[j]` that rule i matches.
    """
    for index in range(len(masks)):
        rows = matched_rows[index if len(matched_rows) > 1 else 0]
        for word in range(len(rows)):
            rows[word] = row_sets[0, word]
        for word in range(masks.shape[1]):
            members = masks[index, word]
            while members:
                _intersect_rows(rows, condition_rows[slots[64 * word + find_lowest_bit(members)]])
                members = clear_lowest_bit(members)
        for set_index in range(len(row_sets)):
            counts[index, set_index] = _count_common_rows(rows, row_sets[set_index])


@kernel
def grow_rule(
    condition_rows: UInt64Matrix,
    slots: Int64Array,
    free_attributes: Int64Array,
    examples: UInt64Matrix,
    scratch: UInt64Matrix,
    added: Int64Array,
    mask: UInt64Array,
) -> int:
    """Extend `mask` to a local reduct, greedily by FOIL's information gain, and return the work done.

    - `examples` (2, row_word_count) holds the positive and the negative rows that the rule `mask` matches on entry.
      The positive rows must include the seed row.
    - `free_attributes` (free_count,) lists the candidates, which together must exclude every negative row.
    - `scratch` (2, row_word_count) and `added` (at least free_count,) are scratch space.

    On return, the rule `mask` (word_count,) matches no negative row, and no added attribute is redundant.
    """
    positives, negatives, size = scratch[0], scratch[1], 0
    for word in range(len(positives)):
        positives[word], negatives[word] = examples[0, word], examples[1, word]
    positive_count, negative_count = _count_common_rows(positives, positives), _count_common_rows(negatives, negatives)
    while negative_count:
        best_gain, best_counts, total_count = -np.inf, (0, 0), positive_count + negative_count
        for attribute in free_attributes:
            false_count = _count_common_rows(negatives, condition_rows[slots[attribute]])
            if false_count < negative_count:
                true_count = _count_common_rows(positives, condition_rows[slots[attribute]])
                # The true positives, times the log of the factor by which the condition raises the precision.
                gain = true_count * np.log(true_count * total_count / (positive_count * (true_count + false_count)))
                if gain > best_gain:
                    added[size], best_gain, best_counts = attribute, gain, (true_count, false_count)
        _intersect_rows(positives, condition_rows[slots[added[size]]])
        _intersect_rows(negatives, condition_rows[slots[added[size]]])
        (positive_count, negative_count), size = best_counts, size + 1
    for index in range(size):  # Drop each attribute that later ones have made redundant, and mark it with -1.
        for word in range(len(negatives)):
            negatives[word] = examples[1, word]
        for other_index in range(size):
            if other_index != index and added[other_index] >= 0:
                _intersect_rows(negatives, condition_rows[slots[added[other_index]]])
        if _count_common_rows(negatives, negatives):
            mask[added[index] >> 6] |= make_bit(added[index])
        else:
            added[index] = -1
    return int64(size * (2 * len(free_attributes) + size) * (4 + len(positives) // 4))
