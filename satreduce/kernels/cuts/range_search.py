"""Depth-first branch and bound on ranges of adjacent cuts.

A node has disjoint ranges, each of which stands for one cut within it. As a relaxation, a range covers every pair that
any of its cuts separates. A node branches on an uncovered pair, with a new range for each of the pair's intervals, so
it has about one branch for each attribute instead of one for each cut. Only if the relaxation has a solution is a range
bisected. The cuts of a finished branch are excluded from its later siblings.

Slot 0 of every node holds a dummy range, the cut `cut_count`, which separates nothing. It is the root's only branch.
"""

from typing import NamedTuple

import numpy as np

from satreduce.kernels.bits import clear_lowest_bit, find_lowest_bit, make_bit
from satreduce.kernels.compiler import Int32Matrix, Int64Array, Int64Matrix, UInt64Matrix, inlined, int64, kernel
from satreduce.kernels.cuts.pairs import make_interval_mask

# The columns of `RangeStack.frames`: the number of ranges, the slot that the level's branches write, the index of the
# interval in which they are, the maximum number of cuts in one, and whether that slot holds a finished branch.
SIZE, SLOT, INTERVAL, MAX_LENGTH, IS_FINISHED = range(5)
FRAME_LENGTH = 5


class PairIndex(NamedTuple):
    """The intervals of some pairs of rows, whose number is a multiple of 64, and bit sets of those pairs by cut."""

    starts: Int32Matrix  # (pair_count, attribute_count)
    stops: Int32Matrix
    started: UInt64Matrix  # (cut_count + 1, pair_count / 64): the pairs that this cut or a lower one separates.
    unstopped: UInt64Matrix  # Those that this cut or a higher one separates. Both refer to the cut's attribute only.
    masses: Int64Array  # (cut_count + 1,): a prefix sum of rows. The more that a range spans, the weaker its bound.
    branch_mass: int  # The mass that costs as much as one more branch.


class RangeStack(NamedTuple):
    """Each matrix has one row for each level."""

    frames: Int64Matrix
    allowed: UInt64Matrix  # The cuts that are not excluded.
    range_starts: Int32Matrix  # By slot. The first cut of a range is allowed.
    range_stops: Int32Matrix
    branch_starts: Int32Matrix  # By attribute: the intervals that the level's branches divide among them.
    branch_stops: Int32Matrix


@kernel
def index_word(index: PairIndex, offsets: Int64Array, word: int) -> None:
    """Compute column `word` of `started` and `unstopped`."""
    index.started[:, word] = 0
    index.unstopped[:, word] = 0
    for pair in range(64 * word, 64 * word + 64):
        for attribute in range(index.starts.shape[1]):
            if index.starts[pair, attribute] < index.stops[pair, attribute]:
                index.started[index.starts[pair, attribute], word] |= make_bit(pair)
                index.unstopped[index.stops[pair, attribute] - 1, word] |= make_bit(pair)
    for attribute in range(len(offsets) - 1):
        first, last = offsets[attribute], offsets[attribute + 1] - 1
        for step in range(last - first):
            index.started[first + step + 1, word] |= index.started[first + step, word]
            index.unstopped[last - step - 1, word] |= index.unstopped[last - step, word]


@inlined
def _find_allowed(allowed: UInt64Matrix, level: int, start: int, stop: int) -> int:
    """Return the first allowed cut from `start` on. A result of at least `stop` means that none is below `stop`."""
    cut = int64(start)
    while cut < stop:
        bits = allowed[np.uint64(level), np.uint64(cut >> 6)] >> np.uint64(cut & 63)
        if bits:
            return int64(cut + find_lowest_bit(bits))
        cut = (cut | 63) + 1
    return cut


@inlined
def _find_uncovered(index: PairIndex, stack: RangeStack, level: int, word: int) -> np.uint64:
    """Return word number `word` of the bit set of the pairs that no range of `level` covers."""
    covered, row, column = np.uint64(0), np.uint64(level), np.uint64(word)
    for slot in range(1, stack.frames[row, SIZE]):
        first, last = stack.range_starts[row, np.uint64(slot)], stack.range_stops[row, np.uint64(slot)] - 1
        covered |= index.started[np.uint64(last), column] & index.unstopped[np.uint64(first), column]
    return ~covered


@inlined
def _pop_branch(stack: RangeStack, level: int) -> bool:
    """Exclude the finished branch of `level`, and write the next to its slot. Return whether there is one."""
    slot = stack.frames[level, SLOT]
    if stack.frames[level, IS_FINISHED]:
        start, stop = stack.range_starts[level, slot], stack.range_stops[level, slot]
        for word in range(start >> 6, (stop + 63) >> 6):
            stack.allowed[level, word] &= ~make_interval_mask(word, start, stop)
    for interval in range(stack.frames[level, INTERVAL], stack.branch_starts.shape[1]):
        stop = stack.branch_stops[level, interval]
        first = _find_allowed(stack.allowed, level, stack.branch_starts[level, interval], stop)
        if first < stop:
            stack.range_starts[level, slot] = first
            stack.range_stops[level, slot] = min(stop, first + stack.frames[level, MAX_LENGTH])
            stack.frames[level, INTERVAL], stack.frames[level, IS_FINISHED] = interval, 1
            return True
    return False


@inlined
def _intersect_intervals(index: PairIndex, pair: int, common: Int32Matrix, count: int) -> int:
    """Intersect the intervals `common[:count]` with those of `pair`, drop the empty ones, and return the new count."""
    kept_count, row = np.uint64(0), np.uint64(pair)
    for entry in range(count):
        attribute = common[entry, 0]
        start = max(common[entry, 1], index.starts[row, np.uint64(attribute)])
        stop = min(common[entry, 2], index.stops[row, np.uint64(attribute)])
        common[kept_count, 0], common[kept_count, 1], common[kept_count, 2] = attribute, start, stop
        kept_count += np.uint64(start < stop)
    return int64(kept_count)


@inlined
def _find_common_cut(stack: RangeStack, level: int, common: Int32Matrix, count: int) -> int:
    """Return the first allowed cut in the intervals `common[:count]`, or -1."""
    for entry in range(count):
        cut = _find_allowed(stack.allowed, level, common[entry, 1], common[entry, 2])
        if cut < common[entry, 2]:
            return cut
    return -1


@inlined
def _find_last_cut(
    index: PairIndex, stack: RangeStack, level: int, min_cut: int, common: Int32Matrix
) -> tuple[int, int]:
    """Return the first allowed cut from `min_cut` on that separates all uncovered pairs, or -1; and the work.

    With no uncovered pair it is the dummy cut. `common` (attribute_count, 3) is scratch: it lists the attributes on
    which the pairs so far have a common interval, with its start and stop.
    """
    count, cut, work = len(common), len(index.started) - 1, 0
    for attribute in range(count):
        common[attribute, 0], common[attribute, 1], common[attribute, 2] = attribute, min_cut, cut
    for word in range(index.started.shape[1]):
        uncovered = _find_uncovered(index, stack, level, word)
        work += 2 * stack.frames[level, SIZE]
        if uncovered:
            while uncovered and count:
                work += 4 + 2 * count
                count = _intersect_intervals(index, 64 * word + find_lowest_bit(uncovered), common, count)
                uncovered = clear_lowest_bit(uncovered)
            cut = _find_common_cut(stack, level, common, count)
            if cut < 0:
                break
    return cut, work


@inlined
def _choose_pair(index: PairIndex, stack: RangeStack, level: int, window: int) -> tuple[int, int]:
    """Return the best of the first `window` uncovered pairs to branch on, or -1 if there is none; and the work.

    The score to minimise is the mass of the pair's allowed intervals, plus `branch_mass` for each of them.
    """
    best_pair, best_score, work = -1, 2**62, 0
    for word in range(index.started.shape[1]):
        uncovered = _find_uncovered(index, stack, level, word)
        work += 2 * stack.frames[level, SIZE]
        while uncovered:
            pair, score = np.uint64(64 * word + find_lowest_bit(uncovered)), 0
            for attribute in range(index.starts.shape[1]):
                stop = index.stops[pair, attribute]
                first = _find_allowed(stack.allowed, level, index.starts[pair, attribute], stop)
                if first < stop:
                    score += index.branch_mass + index.masses[np.uint64(stop)] - index.masses[np.uint64(first)]
            if score < best_score:
                best_pair, best_score = int64(pair), score
            uncovered, window, work = clear_lowest_bit(uncovered), window - 1, work + 3 * index.starts.shape[1]
            if not window or not score:
                return best_pair, work
    return best_pair, work


@inlined
def _find_widest_slot(index: PairIndex, stack: RangeStack, level: int) -> int:
    """Return the slot of the range with the most mass among those of several cuts, or 0 if there is none."""
    widest_slot = max_mass = 0
    for slot in range(1, stack.frames[level, SIZE]):
        mass = index.masses[stack.range_stops[level, slot]] - index.masses[stack.range_starts[level, slot] + 1]
        if mass > max_mass:
            widest_slot, max_mass = slot, mass
    return widest_slot


@inlined
def _push_level(stack: RangeStack, level: int, slot: int, max_length: int) -> None:
    """Copy the node of `level` to the next level, whose branches write `slot`."""
    child, size = level + 1, stack.frames[level, SIZE]
    for word in range(stack.allowed.shape[1]):
        stack.allowed[child, word] = stack.allowed[level, word]
    for other_slot in range(size):
        stack.range_starts[child, other_slot] = stack.range_starts[level, other_slot]
        stack.range_stops[child, other_slot] = stack.range_stops[level, other_slot]
    stack.frames[child, SIZE], stack.frames[child, SLOT] = max(size, slot + 1), slot
    stack.frames[child, INTERVAL], stack.frames[child, IS_FINISHED] = 0, 0
    stack.frames[child, MAX_LENGTH] = max_length


@kernel
def search_ranges(
    index: PairIndex,
    stack: RangeStack,
    level: int,
    max_cuts: int,
    min_last_cut: int,
    work_quota: int,
    common: Int32Matrix,
) -> tuple[int, int, int]:
    """Resume at `level` the search for at most `max_cuts` cuts that separate the pairs of `index`. `max_cuts` > 0.

    Returns the level at which to resume, a last cut and the work. The level is -1 at the end of the search. The last
    cut is -1 unless there is a solution, whose other cuts are the `range_starts` of the level. Its branch is then
    repeated on resuming, with the last cuts from `min_last_cut` on.
    """
    work = 0
    while level >= 0 and work < work_quota:
        if not _pop_branch(stack, level):
            level -= 1
            continue
        size, child = stack.frames[level, SIZE], level + 1
        work += 50
        if size < max_cuts:  # At least two more cuts fit, since `size` includes the dummy.
            pair, pair_work = _choose_pair(index, stack, level, 4 << min(max_cuts - size, 12))
            work += pair_work + stack.allowed.shape[1] // 4
            if pair >= 0:
                _push_level(stack, level, size, len(index.started))
                for attribute in range(index.starts.shape[1]):
                    stack.branch_starts[child, attribute] = index.starts[pair, attribute]
                    stack.branch_stops[child, attribute] = index.stops[pair, attribute]
                level = child
                continue
        last_cut, cut_work = _find_last_cut(index, stack, level, min_last_cut, common)
        min_last_cut, work = 0, work + cut_work
        if last_cut < 0:
            continue
        slot = _find_widest_slot(index, stack, level)
        if not slot:
            stack.frames[level, IS_FINISHED] = 0
            return level, last_cut, work
        start, stop = stack.range_starts[level, slot], stack.range_stops[level, slot]
        _push_level(stack, level, slot, (stop - start + 1) // 2)
        last_interval = stack.frames[child, INTERVAL] = stack.branch_starts.shape[1] - 1
        stack.branch_starts[child, last_interval], stack.branch_stops[child, last_interval] = start, stop
        work += stack.allowed.shape[1] // 4
        level = child
    return level, -1, work
