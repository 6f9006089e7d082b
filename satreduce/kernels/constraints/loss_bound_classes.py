"""Losses on the equivalence classes of rows, by partition refinement, and the search kernel for a bound on them.

A class is mixed if its rows have more than one label. Only mixed classes add to a loss, so only they are stored and
refined. A loss never rises when an attribute is added.

The search refines its parent's partition at each node. It does so lazily, since a few classes usually rule out all the
node's children. For the last pick, it first collects witness pairs: disjoint pairs of rows with different labels in one
class. An attribute that fails to separate too many of them is ruled out.
`constraints.search` has the search itself, and specifies the four functions that this module passes to it.
"""

from typing import NamedTuple

import numpy as np

from satreduce.kernels.bits import clear_lowest_bit, find_lowest_bit, make_bit, make_low_mask
from satreduce.kernels.compiler import (
    Float64Array,
    Int32Array,
    Int32Matrix,
    Int64Array,
    UInt64Array,
    UInt64Matrix,
    inlined,
    int64,
    kernel,
    non_inlined,
)
from satreduce.kernels.constraints.bounded_search import compile_bounded_search
from satreduce.kernels.simd import count_equal_int32s, find_int32s_at_most, load, splat

# The loss of a mixed class under each measure: its size; its pairs of rows with different labels; its size times its
# entropy; its size times its Gini impurity; and its rows without its most frequent label.
MEASURE_NAMES = ("dependency", "pairs", "entropy", "gini", "majority")
DEPENDENCY, PAIRS, ENTROPY, GINI, MAJORITY = range(5)
_MIXED, _ALLOCATED = -1, -2  # Markers that replace a label in `Partitions.cells`.
_NO_LIMIT = 2**40
_MIN_CHUNK_ROWS = 128


class Partitions(NamedTuple):
    """The mixed classes of `slot_count` partitions, and what is needed to refine them.

    The partition in slot `s` has `starts[s, 0]` classes, numbered from 1, and class `i` is
    `rows[s, starts[s, i]:starts[s, i + 1]]`. `mixed_count` is the number of rows in the initial partition.
    """

    codes: Int32Matrix  # (attribute_count, row_count)
    labels: Int32Array  # (row_count,)
    measure: int  # An index into `MEASURE_NAMES`.
    size_log_size: Float64Array  # (row_count + 1,) n * log2(n). For measures other than entropy, any one item.
    rows: Int32Matrix  # (slot_count, mixed_count + 3) The last column receives the writes of discarded rows.
    starts: Int32Matrix  # (slot_count, mixed_count // 2 + 3)
    cells: Int32Matrix  # (max_cardinality, 2) Scratch, indexed by an attribute's code.
    label_counts: Int32Array  # (label_count,) Scratch that is all zeros between calls.


@non_inlined
def _refine_classes(
    state: Partitions,
    attribute: int,
    source_slot: int,
    target_slot: int,
    class_index: int,
    max_classes: int,
    max_rows: int,
) -> tuple[int, int]:
    """Split the classes of `source_slot` from `class_index` on by `attribute`, and append the mixed parts.

    It stops once `target_slot` has more than `max_classes` or `max_rows`. Returns the next `class_index`, and the work.
    """
    column, labels, cells = state.codes[attribute], state.labels, state.cells
    rows, starts = state.rows[source_slot], state.starts[source_slot]
    new_rows, new_starts = state.rows[target_slot], state.starts[target_slot]
    class_count, first_row = int64(new_starts[0]), starts[class_index]
    end = int64(new_starts[class_count + 1])
    while class_index <= starts[0] and class_count <= max_classes and end <= max_rows:
        start, stop = np.uint64(starts[class_index]), np.uint64(starts[class_index + 1])
        class_index += 1
        if stop - start == 2:  # The two labels differ, so the class stays mixed unless it is split.
            new_rows[end], new_rows[end + 1], new_starts[class_count + 1] = rows[start], rows[start + np.uint64(1)], end
            is_mixed = column[np.uint32(new_rows[end])] == column[np.uint32(new_rows[end + 1])]
            class_count, end = class_count + is_mixed, end + 2 * is_mixed
            continue
        # A counting sort by code. After two passes, `cells[code]` is a part's size, and its only label or `_MIXED`.
        for position in range(start, stop):
            row = np.uint32(rows[position])
            cells[np.uint32(column[row]), 0], cells[np.uint32(column[row]), 1] = 0, labels[row]
        for position in range(start, stop):
            row = np.uint32(rows[position])
            code = np.uint32(column[row])
            cells[code, 0] += 1
            cells[code, 1] |= -int64(cells[code, 1] != labels[row])
        # From its first row on, a mixed part has its next index in `new_rows` instead, and `_ALLOCATED`.
        for position in range(start, stop):
            row = np.uint32(rows[position])
            code = np.uint32(column[row])
            if cells[code, 1] == _MIXED:
                class_count += 1
                new_starts[class_count], end = end, end + cells[code, 0]
                cells[code, 0], cells[code, 1] = new_starts[class_count], _ALLOCATED
            is_allocated = cells[code, 1] == _ALLOCATED
            new_rows[np.uint64(cells[code, 0] if is_allocated else len(new_rows) - 1)] = row
            cells[code, 0] += 1
    new_starts[0], new_starts[class_count + 1] = class_count, end
    return class_index, 20 + 5 * int64(starts[class_index] - first_row)


@inlined
def _refine_partition(state: Partitions, attribute: int, source_slot: int, target_slot: int, max_pairs: int) -> int:
    """Split the classes of `source_slot` by `attribute`, write the mixed parts to `target_slot`, and return the work.

    It may stop once the parts written are certain to lose more than `max_pairs` witness pairs do.
    """
    state.starts[target_slot, 0] = state.starts[target_slot, 1] = 0
    max_rows = 2 * max_pairs + 1 if state.measure == DEPENDENCY else _NO_LIMIT
    return _refine_classes(state, attribute, source_slot, target_slot, int64(1), max_pairs, max_rows)[1]


@inlined
def _count_rows(state: Partitions, slot: int) -> int:
    return int64(state.starts[slot, state.starts[slot, 0] + 1])


@non_inlined
def _compute_loss(state: Partitions, slot: int) -> float:
    rows, starts, labels, label_counts = state.rows[slot], state.starts[slot], state.labels, state.label_counts
    if state.measure == DEPENDENCY:
        return _count_rows(state, slot)
    loss = 0.0
    for class_index in range(1, starts[0] + 1):
        members = rows[starts[class_index] : starts[class_index + 1]]
        for index in range(len(members)):
            label_counts[np.uint32(labels[np.uint32(members[index])])] += 1
        size, square_sum, max_count, log_sum = len(members), 0, 0, 0.0
        for index in range(len(members)):  # A label's first row reads and clears its count, so later rows add 0.
            label = np.uint32(labels[np.uint32(members[index])])
            count, label_counts[label] = int64(label_counts[label]), 0
            square_sum, max_count = square_sum + count * count, max(max_count, count)
            log_sum += state.size_log_size[np.uint64(min(count, len(state.size_log_size) - 1))]
        if state.measure == ENTROPY:
            loss += state.size_log_size[size] - log_sum
        elif state.measure == MAJORITY:
            loss += size - max_count
        else:
            loss += (size * size - square_sum) / (size if state.measure == GINI else 2)
    return loss


@kernel
def compute_partition_loss(state: Partitions) -> float:
    """Return the loss of the partition in slot 0."""
    return _compute_loss(state, 0)


@kernel
def compute_attribute_losses(state: Partitions, attributes: Int64Array, losses: Float64Array) -> None:
    """Set `losses[i]` to the loss of slot 0 refined by `attributes[i]`. Slot 1 is scratch."""
    for index in range(len(attributes)):
        _refine_partition(state, attributes[index], 0, 1, int64(_NO_LIMIT))
        losses[index] = _compute_loss(state, 1)


@kernel
def compute_set_losses(state: Partitions, sets: UInt64Matrix, losses: Float64Array) -> None:
    """Set `losses[i]` to the loss of slot 0 refined by `sets[i]`.

    `sets` is (set_count, word_count), and `losses` is (set_count,). Slots 1 and 2 are scratch.
    """
    for index in range(len(sets)):
        slot = 0
        for word in range(sets.shape[1]):
            members = sets[index, word]
            while members and state.starts[slot, 0]:
                _refine_partition(state, 64 * word + find_lowest_bit(members), slot, slot % 2 + 1, int64(_NO_LIMIT))
                slot, members = slot % 2 + 1, clear_lowest_bit(members)
        losses[index] = _compute_loss(state, slot)


@kernel
def grow_insufficient_set(
    state: Partitions, slot: int, attributes: Int64Array, loss_limit: float, is_added: Int64Array
) -> tuple[int, int]:
    """Refine the partition in `slot` (0 or 1) by each of `attributes` in turn that leaves the loss above `loss_limit`.

    Sets `is_added[i]` to whether `attributes[i]` did. The other slot is scratch. Returns the slot that has the result,
    and the work.
    """
    work = 0
    for index in range(len(attributes)):
        work += _refine_partition(state, attributes[index], slot, 1 - slot, int64(_NO_LIMIT))
        is_added[index] = _compute_loss(state, 1 - slot) > loss_limit
        slot ^= is_added[index]
    return slot, work


class ClassSearchState(NamedTuple):
    """The state of a search. Slot `n` of `partitions` has the node with `n` picks after the dummy attribute."""

    partitions: Partitions  # With `level_count + 1` slots. The last row of `codes`, the dummy attribute's, is zeros.
    codes_by_row: Int32Matrix  # (row_count, 64 * word_count) The transpose of `partitions.codes`, padded.
    loss_limit: float  # A set that loses more is insufficient.
    max_pairs: int  # A set that fails to separate more witness pairs loses more than `loss_limit`.
    pairs: UInt64Array  # (row_count // 2 + 1,) Scratch for the witness pairs.
    next_classes: Int64Array  # (level_count + 1,) For each slot, the first class of the previous one that it lacks.


@inlined
def _reset_state(state: ClassSearchState) -> None:
    pass


@inlined
def _get_slot(size: int) -> int:
    """Return the slot of the node `path[:size]`. The dummy attribute refines nothing."""
    return max(size - 1, 0)


@inlined
def _enter_node(state: ClassSearchState, path: Int64Array, level: int) -> int:
    if level:
        state.partitions.starts[level, 0] = state.partitions.starts[level, 1] = 0
        state.next_classes[level] = 1
    return 2


@inlined
def _extend_partition(partitions: Partitions, next_classes: Int64Array, path: Int64Array, slot: int) -> int:
    """Refine a further chunk into `slot`, and into its ancestors if needed. Return the work, or 0 if it is complete."""
    current, work = slot, 0
    while 0 < current <= slot:
        if next_classes[current] > partitions.starts[current - 1, 0]:
            current -= 1
            continue
        max_rows, limit = _count_rows(partitions, current) * 9 // 8 + _MIN_CHUNK_ROWS, int64(_NO_LIMIT)
        chunk = _refine_classes(partitions, path[current], current - 1, current, next_classes[current], limit, max_rows)
        next_classes[current], work, current = chunk[0], work + chunk[1], current + 1
    return work


@inlined
def _test_node(state: ClassSearchState, path: Int64Array, size: int) -> tuple[bool, int]:
    partitions, work, tested_count = state.partitions, 0, 0
    while partitions.starts[size - 1, 0] <= state.max_pairs:  # Each mixed class has a witness pair.
        chunk_work = _extend_partition(partitions, state.next_classes, path, size - 1)
        row_count, work = _count_rows(partitions, size - 1), work + chunk_work
        if row_count >= 2 * tested_count or not chunk_work:
            tested_count, work = row_count, work + row_count * (partitions.measure > DEPENDENCY)
            is_within_limit = _compute_loss(partitions, size - 1) <= state.loss_limit
            if not (is_within_limit and chunk_work):
                return is_within_limit, work
    return False, work


@inlined
def _collect_witness_pairs(
    state: ClassSearchState, column: Int32Array, slot: int, class_index: int, count: int, target_count: int
) -> tuple[int, int]:
    """Append to `state.pairs[:count]` witness pairs that have equal codes in `column`, until there are `target_count`.

    They come from the classes of `slot`, from `class_index` on. Returns the next `class_index` and the new `count`.
    """
    partitions = state.partitions
    rows, starts, labels, cells = partitions.rows[slot], partitions.starts[slot], partitions.labels, partitions.cells
    while count < target_count and class_index <= starts[0]:
        start, stop = np.uint64(starts[class_index]), np.uint64(starts[class_index + 1])
        # `cells[code]` is the latest row with that code, and its label, or -1 if there is none or it has been paired.
        for position in range(start, stop):
            cells[np.uint32(column[np.uint32(rows[position])]), 1] = -1
        for position in range(start, stop):
            row = np.uint32(rows[position])
            code, label = np.uint32(column[row]), labels[row]
            state.pairs[np.uint64(count)] = np.uint64(row) << np.uint64(32) | np.uint64(np.uint32(cells[code, 0]))
            is_paired = (cells[code, 1] >= 0) & (cells[code, 1] != label)
            cells[code, 0], cells[code, 1] = row, label | -int64(is_paired)
            count += is_paired
        class_index += 1
    return class_index, count


@non_inlined
def _filter_last_picks(state: ClassSearchState, path: Int64Array, level: int, last_picks: UInt64Array) -> int:
    """Rule out last picks by witness pairs, 64 attributes at a time, and then compute the loss of each that remains.

    A few dozen pairs rule out nearly all.
    """
    partitions, codes, max_pairs = state.partitions, state.codes_by_row, state.max_pairs
    slot, stride = _get_slot(level), codes.shape[1]
    class_index, count, work, is_entered = 1, 0, 30, False
    for word in range(len(last_picks) if 2 * max_pairs < _count_rows(partitions, int64(0)) else 0):
        # For each attribute of the word, the number of `state.pairs[:index]` that it fails to separate; 16 to a vector.
        counts0 = counts1 = counts2 = counts3 = splat(0)
        remaining, index = last_picks[word], 0
        while remaining:
            target_count = max(index + 4 + index // 8, max_pairs + 1)
            while count < target_count:
                if class_index > partitions.starts[slot, 0]:
                    chunk_work = _extend_partition(partitions, state.next_classes, path, slot)
                    work += chunk_work
                    if not chunk_work:
                        break
                column = partitions.codes[path[level]]
                class_index, count = _collect_witness_pairs(state, column, slot, class_index, count, target_count)
            if index >= count:
                break
            for pair in state.pairs[index : min(target_count, count)]:
                left = int64(pair >> np.uint64(32)) * stride + 64 * word
                right = int64(pair & make_low_mask(32)) * stride + 64 * word
                counts0 = count_equal_int32s(counts0, load(codes, left), load(codes, right))
                counts1 = count_equal_int32s(counts1, load(codes, left + 16), load(codes, right + 16))
                counts2 = count_equal_int32s(counts2, load(codes, left + 32), load(codes, right + 32))
                counts3 = count_equal_int32s(counts3, load(codes, left + 48), load(codes, right + 48))
            index = min(target_count, count)
            low = find_int32s_at_most(counts0, max_pairs) | find_int32s_at_most(counts1, max_pairs) << np.uint64(16)
            high = find_int32s_at_most(counts2, max_pairs) | find_int32s_at_most(counts3, max_pairs) << np.uint64(16)
            remaining &= low | high << np.uint64(32)
        last_picks[word] = remaining
        work += 4 * index
    work += 2 * int64(partitions.starts[slot, class_index])
    for word in range(len(last_picks)):
        members = last_picks[word]
        while members:
            if not is_entered:
                chunk_work, is_entered = _enter_node(state, path, level), True
                while chunk_work:
                    work, chunk_work = work + chunk_work, _extend_partition(partitions, state.next_classes, path, level)
            work += _refine_partition(partitions, 64 * word + find_lowest_bit(members), level, level + 1, max_pairs)
            if _compute_loss(partitions, level + 1) > state.loss_limit:
                last_picks[word] &= ~make_bit(find_lowest_bit(members))
            members = clear_lowest_bit(members)
    return work


search_class_loss_bound = compile_bounded_search(
    ClassSearchState, _reset_state, _enter_node, _test_node, _filter_last_picks
)
