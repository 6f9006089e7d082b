"""Splits groups of rows by cuts, and counts the pairs of rows that each cut separates.

Group g is `rows[starts[g]:starts[g + 1]]`, sorted by label, and has at least two labels.
"""

import numpy as np

from satreduce.kernels.bits import make_low_mask
from satreduce.kernels.compiler import (
    Int32Array,
    Int32Matrix,
    Int64Array,
    UInt64Array,
    UInt64Matrix,
    inlined,
    int64,
    kernel,
)

# The columns of `row_state`: a row's group (-1 if it has none), its run of equal labels within the group, and the
# number of rows in the group's other runs. The first two are also the rows of `passed_counts`.
GROUP, RUN, PARTNER_COUNT = range(3)


@kernel
def split_groups(
    positions: Int32Array,
    cut: int,
    labels: Int32Array,
    rows: Int32Array,
    starts: Int32Array,
    new_rows: Int32Array,
    new_starts: Int32Array,
) -> int:
    """Split each group by `positions[row] <= cut`, drop the parts with one label, and return the number of groups.

    `new_rows` and `new_starts`, both (len(rows) + 1,), are the output.
    """
    count = group_count = 0
    new_starts[0] = 0
    for group in range(len(starts) - 1):
        for side in range(2):
            start = count
            for index in range(starts[group], starts[group + 1]):
                row = new_rows[np.uint64(count)] = rows[np.uint64(index)]
                count += (positions[np.uint64(row)] > cut) == side
            if count > start and labels[new_rows[start]] != labels[new_rows[count - 1]]:
                group_count += 1
                new_starts[group_count] = count
            else:
                count = start
    return group_count


@kernel
def sort_rows(
    positions: Int32Matrix, offsets: Int64Array, orders: Int32Matrix, order_lengths: Int64Array, starts: Int32Array
) -> None:
    """Write to `orders[a, :order_lengths[a]]` the rows that have a value of attribute a, by a counting sort.

    `starts` (row_count + 1,) is scratch.
    """
    for attribute in range(len(positions)):
        offset, value_count = offsets[attribute], offsets[attribute + 1] - offsets[attribute] + 1
        starts[: value_count + 1] = 0
        for position in positions[attribute]:
            if position >= 0:
                starts[position - offset + 1] += 1
        for rank in range(value_count):
            starts[rank + 1] += starts[rank]
        order_lengths[attribute] = starts[value_count]
        for row, position in enumerate(positions[attribute]):
            if position >= 0:
                orders[attribute, starts[position - offset]] = row
                starts[position - offset] += 1


@kernel
def find_best_cut(
    positions: Int32Matrix,
    labels: Int32Array,
    rows: Int32Array,
    starts: Int32Array,
    orders: Int32Matrix,
    order_lengths: Int64Array,
    row_state: Int32Matrix,
    passed_counts: Int32Matrix,
) -> int:
    """Return the first cut that separates the most pairs of one group with different labels, or -1 if none does any.

    `orders` and `order_lengths` come from `sort_rows`, and the rows that are in no group are removed in place. In one
    attribute, all or none of a group's values are missing.
    `row_state` (row_count, 3) and `passed_counts` (2, len(rows)) are scratch.
    """
    row_state[:, GROUP] = -1
    run_count = 0
    for group in range(len(starts) - 1):
        run_start, stop = starts[group], starts[group + 1]
        for index in range(run_start + 1, stop + 1):
            if index == stop or labels[rows[index]] != labels[rows[run_start]]:
                for row in rows[run_start:index]:
                    row_state[row, GROUP], row_state[row, RUN] = group, run_count
                    row_state[row, PARTNER_COUNT] = stop - starts[group] - (index - run_start)
                run_start, run_count = index, run_count + 1
    best_cut, best_gain = -1, 0
    for attribute in range(len(positions)):
        passed_counts[GROUP, : len(starts)] = 0
        passed_counts[RUN, :run_count] = 0
        gain = length = previous_position = 0
        for index in range(order_lengths[attribute]):
            row = np.uint64(orders[attribute, index])
            if row_state[row, GROUP] < 0:
                continue
            orders[attribute, length] = row
            length += 1
            if gain > best_gain and positions[attribute, row] != previous_position:
                best_cut, best_gain = previous_position, gain
            previous_position = positions[attribute, row]
            # The cut moves above `row`: that separates it from its partners above, and joins it to those below.
            group_index, run = np.uint64(row_state[row, GROUP]), np.uint64(row_state[row, RUN])
            gain += row_state[row, PARTNER_COUNT] - 2 * (passed_counts[GROUP, group_index] - passed_counts[RUN, run])
            passed_counts[GROUP, group_index] += 1
            passed_counts[RUN, run] += 1
        order_lengths[attribute] = length
    return best_cut


@inlined
def get_interval(row_positions: Int32Matrix, pair: np.uint64, attribute: int) -> tuple[int, int]:
    """Return the start and the stop of the cuts of `attribute` that separate `pair`."""
    first, second = row_positions[pair >> np.uint64(32), attribute], row_positions[np.uint32(pair), attribute]
    stop = max(first, second, 0)
    return stop if min(first, second) < 0 else min(first, second), stop


@inlined
def add_pair_gain(row_positions: Int32Matrix, pair: np.uint64, gain: int, differences: Int64Array) -> None:
    """Add `gain` to the prefix sum of `differences` (cut_count + 1,) at each cut that separates `pair`."""
    for attribute in range(row_positions.shape[1]):
        start, stop = get_interval(row_positions, pair, attribute)
        differences[np.uint64(start)] += gain
        differences[np.uint64(stop)] -= gain


@kernel
def add_pair_counts(row_positions: Int32Matrix, pairs: UInt64Array, differences: Int64Array) -> None:
    """Apply `add_pair_gain` to each of `pairs`, with a gain of 1."""
    for pair in pairs:
        add_pair_gain(row_positions, pair, int64(1), differences)


@kernel
def write_intervals(row_positions: Int32Matrix, pairs: UInt64Array, starts: Int32Matrix, stops: Int32Matrix) -> None:
    """Write each `get_interval` of `pairs` to `starts` and `stops`, both (pair_count, attribute_count)."""
    for index in range(len(pairs)):
        for attribute in range(row_positions.shape[1]):
            starts[index, attribute], stops[index, attribute] = get_interval(row_positions, pairs[index], attribute)


@inlined
def make_interval_mask(word: int, start: int, stop: int) -> np.uint64:
    """Return word number `word` of the bit set of the interval from `start` to `stop`."""
    return make_low_mask(stop - 64 * word) & ~make_low_mask(start - 64 * word)  # type: ignore[no-any-return]


@kernel
def write_clauses(starts: Int32Matrix, stops: Int32Matrix, masks: UInt64Matrix) -> None:
    """Add the intervals in each row of `starts` and `stops` to that row of `masks`."""
    for index in range(len(masks)):
        for attribute in range(starts.shape[1]):
            start, stop = starts[index, attribute], stops[index, attribute]
            for word in range(start >> 6, (stop + 63) >> 6):
                masks[index, word] |= make_interval_mask(word, start, stop)
