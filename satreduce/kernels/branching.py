"""The data structures of the depth-first searches: a resumable stack, and a list of clauses for each level.

A search selects one attribute, called a pick, at each level. Its stack is three arrays and the current `level`:

    candidates  (level_count * word_count,)  For each level, the attributes that may be picked at or below it.
    pending     (level_count * word_count,)  For each level, the candidates whose branches are unexplored.
    path        (level_count,)               For each level, the pick of the current branch; 0 before the first.

A pick is removed from the candidates of its level, so no set is reached twice. The stack is the whole state of a
search, which Python can therefore store or split. Each call rebuilds the clause lists from it:

    clauses    (clause_count * word_count,)  The clauses, one after another.
    root_list  (clause_count,)               The list entry of each clause.
    lists      (level_count * capacity,)     Scratch. The list of a level has the clauses that `path[:level]` leaves
                                             uncovered. `capacity` is at least `clause_count + 8 * LANES`.
    frames     (level_count, >= 4)           Scratch. The bounds of each level's list; see `START`.

A set is either narrow (one word) or wide (a whole number of vectors). A list entry is the clause itself if sets are
narrow, and its offset in `clauses` if they are wide. `compiler.bitset_kernel` compiles the two cases separately, so the
tests of `word_count == 1` cost nothing at run time. An `offset` parameter is where a level's set starts in `candidates`
and `pending`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from satreduce.kernels import simd
from satreduce.kernels.bits import clear_lowest_bit, find_lowest_bit, make_bit, make_low_mask, popcount
from satreduce.kernels.compiler import Int64Array, Int64Matrix, UInt64Array, inlined
from satreduce.kernels.simd import LANES, load, splat

MIN_FREE_LEVELS = 2  # A search pauses when its stack has fewer unused levels, so that the caller can enlarge it.
_INDEX_BITS = 24  # The low bits of a sort key, which hold an index into a list.
# The columns of `frames`. A level's list is `lists[START:END]`, and was filtered from its parent's list up to the index
# READ. WEIGHT is the weight of `path[:level]`.
START, END, READ, WEIGHT = range(4)


@inlined
def get_clause_word(word_count: int, clauses: UInt64Array, entry: np.uint64, word: int) -> np.uint64:
    """Return word number `word` of the clause that the list entry `entry` stands for."""
    return entry if word_count == 1 else clauses[entry + np.uint64(word)]


@inlined
def find_first_member(word_count: int, sets: UInt64Array, offset: int, word: int) -> int:
    """Return the lowest attribute of the set at `sets[offset]`, searching from word number `word`; or -1."""
    while word < word_count:
        if sets[offset + word]:
            return 64 * word + int(find_lowest_bit(sets[offset + word]))
        word += 1
    return -1


@inlined
def pop_branch(word_count: int, level: int, candidates: UInt64Array, pending: UInt64Array, path: Int64Array) -> int:
    """Move the lowest pending attribute of `level` to `path[level]`, and return it; or -1 if none is pending."""
    attribute = find_first_member(word_count, pending, level * word_count, 0 if word_count == 1 else path[level] >> 6)
    if attribute >= 0:
        path[level] = attribute
        pending[level * word_count + (attribute >> 6)] &= ~make_bit(attribute)
        candidates[level * word_count + (attribute >> 6)] &= ~make_bit(attribute)
    return attribute


@inlined
def filter_uncovered(
    word_count: int, clauses: UInt64Array, lists: UInt64Array, start: int, stop: int, attribute: int, end: int
) -> int:
    """Copy the entries of `lists[start:stop]` that lack `attribute` to `lists[end:]`, and return the new `end`.

    Up to one vector after the new `end` is overwritten.
    """
    if word_count == 1:
        while start < stop:
            entries = load(lists, start)
            lanes = simd.find_zero_lanes(entries & splat(make_bit(attribute))) & make_low_mask(stop - start)
            simd.compress_store(lists, end, entries, lanes)
            end += popcount(lanes)
            start += LANES
    else:
        for index in range(start, stop):
            entry = lists[np.uint64(index)]
            lists[np.uint64(end)] = entry
            end += get_clause_word(word_count, clauses, entry, attribute >> 6) & make_bit(attribute) == 0
    return end


@inlined
def select_branching_clause(
    word_count: int,
    clauses: UInt64Array,
    lists: UInt64Array,
    start: int,
    stop: int,
    candidates: UInt64Array,
    pending: UInt64Array,
    offset: int,
) -> int:
    """Set `pending` to the candidates of the clause in `lists[start:stop]` that has fewest, and return their number.

    The range must not be empty. Of equal clauses, the first is selected.
    """
    # A clause's sort key is its number of candidates, followed by its index.
    count = min(stop - start, 1 << _INDEX_BITS)
    if word_count == 1:
        allowed, indices, last_index = splat(candidates[offset]), simd.make_lane_indices(), splat(count - 1)
        min_keys = splat(make_low_mask(32))
        for index in range(0, count, LANES):
            keys = (simd.popcount_lanes(load(lists, start + index) & allowed) << splat(_INDEX_BITS)) | indices
            keys = simd.blend(simd.find_lanes_at_most(indices, last_index), keys, splat(make_low_mask(32)))
            min_keys = simd.take_lane_minima(min_keys, keys)
            indices += splat(LANES)
        min_key = simd.reduce_min(min_keys)
    else:
        min_key = 1 << 62
        for index in range(count):
            counts = splat(0)
            for word in range(0, word_count, LANES):
                members = load(clauses, np.int64(lists[start + index]) + word)
                counts += simd.popcount_lanes(members & load(candidates, offset + word))
            min_key = min(min_key, simd.reduce_add(counts) << _INDEX_BITS | index)
    entry = lists[start + (min_key & ((1 << _INDEX_BITS) - 1))]
    for word in range(word_count):
        pending[offset + word] = get_clause_word(word_count, clauses, entry, word) & candidates[offset + word]
    return int(min_key >> _INDEX_BITS)


@inlined
def compute_packing_bound(
    word_count: int,
    clauses: UInt64Array,
    lists: UInt64Array,
    start: int,
    stop: int,
    candidates: UInt64Array,
    offset: int,
    weights: Int64Array,
    used: UInt64Array,
) -> int:
    """Return a lower bound on the weight needed to cover `lists[start:stop]`, from a greedy packing of its clauses.

    Clauses that share no candidate each need a separate pick. `used` (word_count,) has the candidates of the packed
    clauses. On entry it has those of the first one, whose weight the result omits. Every clause must have a candidate,
    and `weights` must ascend, so that a clause's lowest candidate has its minimum weight.
    """
    bound = 0
    for index in range(start, stop):
        word = 0
        while word < word_count and get_clause_word(word_count, clauses, lists[index], word) & used[word] == 0:
            word += 1
        if word == word_count:
            lowest = 0
            for word in range(word_count - 1, -1, -1):
                members = get_clause_word(word_count, clauses, lists[index], word) & candidates[offset + word]
                used[word] |= members
                if members:
                    lowest = 64 * word + find_lowest_bit(members)
            bound += weights[lowest]
    return bound


@inlined
def write_covers(
    word_count: int, path: Int64Array, size: int, last_picks: UInt64Array, limit: int, covers: UInt64Array, count: int
) -> int:
    """Append the set `path[:size]` to `covers` once with each attribute of `last_picks`, at most `limit` times.

    `covers` holds `count` sets on entry, and needs capacity for one more than it receives. Returns the new `count`.
    """
    initial_count = count
    for word in range(word_count):
        covers[initial_count * word_count + word] = 0
    for level in range(size):
        covers[initial_count * word_count + (path[level] >> 6)] |= make_bit(path[level])
    # Invariant: set number `count` is `path[:size]` without a last pick.
    for word in range(word_count):
        members = last_picks[word]
        while members and count - initial_count < limit:
            for index in range(word_count):
                covers[(count + 1) * word_count + index] = covers[count * word_count + index]
            covers[count * word_count + word] |= make_bit(find_lowest_bit(members))
            members = clear_lowest_bit(members)
            count += 1
    return count


@inlined
def filter_by_weight(
    word_count: int,
    weights: Int64Array,
    attribute_count: int,
    max_weight: int,
    candidates: UInt64Array,
    offset: int,
    result: UInt64Array,
) -> int:
    """Set `result` to the candidates whose weight is at most `max_weight`, by binary search.

    `weights[:attribute_count]` must ascend. Returns how many of those weights are at most `max_weight`.
    """
    count = attribute_count
    if max_weight < weights[attribute_count - 1]:
        count, upper = 0, attribute_count - 1
        while count < upper:
            middle = (count + upper) >> 1
            if weights[middle] <= max_weight:
                count = middle + 1
            else:
                upper = middle
    for word in range(word_count):
        result[word] = candidates[offset + word] & make_low_mask(count - 64 * word)
    return count


@inlined
def partition_list_buffer(lists: UInt64Array, frames: Int64Matrix) -> None:
    """Give each level an equal part of `lists`."""
    for level in range(len(frames)):
        frames[level, START] = level * (len(lists) // len(frames))


@inlined
def reset_list(frames: Int64Matrix, level: int) -> None:
    """Empty the list of `level`, so that it is filled again from the start of its parent's list."""
    frames[level, END] = frames[level, START]
    frames[level, READ] = frames[level - 1, START] if level else 0


def make_list_filler(filter_entries: Callable[..., int]) -> Callable[..., int]:
    """Return a function that fills lists lazily. `filter_entries` has the signature of `filter_uncovered`."""

    @inlined
    def fill_list(
        word_count: int,
        clauses: Any,
        root_list: UInt64Array,
        lists: UInt64Array,
        frames: Int64Matrix,
        path: Int64Array,
        level: int,
        end: int,
    ) -> int:
        """Extend the list of `level` until it reaches the index `end` or is complete. Return the entries read.

        When a list has consumed its parent's, the parent is extended first, and so on up to `root_list`. The farther
        a list is from `level`, the larger the chunks in which it is extended.
        """
        current = level
        read_count = 0
        while frames[level, END] < end and current >= 0:
            start = frames[current, READ]
            parent_end = frames[current - 1, END] if current else len(root_list)
            if start == parent_end:
                current -= 1
                continue
            stop = min(parent_end, start + ((64 if word_count == 1 else 16) << min(level - current, 5)))
            if current:
                pick, old_end = path[current - 1], frames[current, END]
                frames[current, END] = filter_entries(word_count, clauses, lists, start, stop, pick, old_end)
            else:
                for index in range(start, stop):
                    lists[index] = root_list[index]
                frames[0, END] = stop
            frames[current, READ] = stop
            read_count += stop - start
            current = min(current + 1, level)
        return read_count

    return fill_list
