"""Enumerate all minimal covers by Murakami and Uno's MMCS algorithm.

A node has a list of its uncovered clauses and, for each selected attribute, a list of that attribute's critical
clauses: those that no other selected attribute covers. A candidate that is in every critical clause of an attribute
would make that attribute redundant, so it is removed. Every set reached is therefore irredundant, and every cover
reached is minimal.

`kernels.branching` describes the stack and the list entries. Here the lists are complete and lie one after another in
`lists`, so `frames` has another layout. Level `l` has `frames[l, 0]` lists, numbered from 1, and list `i` is
`lists[frames[l, i]:frames[l, i + 1]]`. List 1 has the uncovered clauses. An attribute that has a critical clause
without a candidate can never become redundant, so its list may be omitted.
"""

import numpy as np

from satreduce.kernels import branching, simd
from satreduce.kernels.bits import make_bit, make_low_mask, popcount
from satreduce.kernels.branching import MIN_FREE_LEVELS, find_first_member, get_clause_word
from satreduce.kernels.compiler import Int64Array, Int64Matrix, UInt64Array, bitset_kernel, inlined, int64
from satreduce.kernels.simd import LANES, load, splat, store


@inlined
def _filter_and_intersect(
    word_count: int,
    clauses: UInt64Array,
    lists: UInt64Array,
    start: int,
    stop: int,
    attribute: int,
    contains: int,
    end: int,
    allowed: UInt64Array,
    common: UInt64Array,
) -> int:
    """Copy the entries of `lists[start:stop]` whose bit for `attribute` equals `contains` (0 or 1) to `lists[end:]`.

    Sets `common` (word_count,) to the intersection of `allowed` (word_count,) and the copied clauses. Returns the new
    `end`. For narrow sets, returns -1 instead if a copied clause has no allowed attribute.
    """
    if word_count == 1:
        pick_bit, expected = splat(make_bit(attribute)), splat(make_bit(attribute) if contains else np.uint64(0))
        intersection = allowed_by_lane = splat(allowed[0])
        empty_lanes = np.uint64(0)
        while True:
            entries = load(lists, start)
            lanes = simd.find_zero_lanes((entries & pick_bit) ^ expected) & make_low_mask(stop - start)
            simd.compress_store(lists, end, entries, lanes)
            intersection = simd.blend(lanes, intersection & entries, intersection)
            empty_lanes |= simd.find_zero_lanes(entries & allowed_by_lane) & lanes
            end += int64(popcount(lanes))
            start += LANES
            if start >= stop:
                break
        common[0] = simd.reduce_and(intersection)
        return -1 if empty_lanes else end
    copy_start = end
    for index in range(start, stop):
        entry = lists[np.uint64(index)]
        lists[np.uint64(end)] = entry
        end += (get_clause_word(word_count, clauses, entry, attribute >> 6) & make_bit(attribute) != 0) == contains
    for word in range(0, word_count, LANES):
        intersection = load(allowed, word)
        index = copy_start
        while index < end and simd.find_nonzero_lanes(intersection):
            intersection &= load(clauses, int64(lists[np.uint64(index)]) + word)
            index += 1
        store(common, word, intersection)
    return end


@bitset_kernel
def enumerate_minimal_covers(
    word_count: int,
    clauses: UInt64Array,
    root_list: UInt64Array,
    weights: Int64Array,
    max_size: int,
    candidates: UInt64Array,
    pending: UInt64Array,
    path: Int64Array,
    start_level: int,
    work_quota: int,
    lists: UInt64Array,
    frames: Int64Matrix,
    scratch: UInt64Array,
    covers: UInt64Array,
) -> tuple[int, int, int]:
    """Resume the search at `start_level`, until it ends, `work_quota` is reached, or `covers` or the stack is full.

    Over all calls, every minimal cover of 2 to `max_size` attributes is written once, and no other set is. No candidate
    may cover all clauses by itself.

        weights  (attribute_count,)              All ones.
        frames   (level_count, level_count + 3)  Scratch.
        scratch  (>= 3 * word_count,)            Scratch.
        covers   (capacity * word_count,)        Output. `capacity` exceeds `attribute_count + 2`.

    Returns the level at which to resume (-1 at the end of the search), the number of covers written, and the work.
    """
    for index in range(len(root_list)):
        lists[index] = root_list[index]
    frames[0, 0], frames[0, 1], frames[0, 2] = 1, 0, len(root_list)
    allowed, last_picks, common = scratch[:word_count], scratch[word_count:], scratch[2 * word_count :]
    level = count = work = 0
    max_count = len(covers) // word_count - len(weights) - 2
    while level < start_level or (0 <= level < len(path) - MIN_FREE_LEVELS and work < work_quota and count < max_count):
        is_replay = level < start_level  # The first iterations only rebuild the lists along the stored path.
        parent, child = frames[level], frames[level + 1]
        end = child[1] = parent[parent[0] + 1]
        if not is_replay:
            start_level = -1
            if branching.pop_branch(word_count, level, candidates, pending, path) < 0:
                level -= 1
                continue
            work += 12 + (end - parent[1]) * (1 if word_count == 1 else 8) // 8 + parent[0] * (4 + word_count // 2)
        pick = path[level]
        for word in range(word_count):
            allowed[word] = candidates[level * word_count + word]
        formula = word_count, clauses, lists
        end = _filter_and_intersect(*formula, parent[1], parent[2], pick, int64(0), end, allowed, last_picks)
        is_last = level + 2 >= max_size  # At most one more pick is allowed.
        if end < 0 or (is_last and find_first_member(word_count, last_picks, int64(0), int64(0)) < 0):
            continue

        child[2] = end
        list_count = 1
        for source in range(1, parent[0] + 1):
            # The uncovered clauses that contain `pick` become its critical clauses. The critical clauses of the
            # earlier picks stay critical if they lack `pick`.
            contains = int64(source == 1)
            start, stop = parent[source], parent[source + 1]
            stop = _filter_and_intersect(*formula, start, stop, pick, contains, end, allowed, common)
            list_count += stop >= 0
            end = child[list_count + 1] = max(end, stop)
            for word in range(word_count):
                allowed[word] &= ~common[word]
        child[0] = list_count
        if is_replay:
            level += 1
            continue

        # An allowed attribute in every uncovered clause completes a minimal cover, and is in no larger one.
        offset = (level + 1) * word_count
        any_last_pick = np.uint64(0)
        for word in range(word_count):
            last_picks[word] &= allowed[word]
            candidates[offset + word] = allowed[word] & ~last_picks[word]
            any_last_pick |= last_picks[word]
        if any_last_pick:
            count = branching.write_covers(word_count, path, level + 1, last_picks, len(weights), covers, count)
        if is_last or not branching.select_branching_clause(*formula, child[1], child[2], candidates, pending, offset):
            continue
        if max_size < len(weights):
            for word in range(word_count):
                common[word] = pending[offset + word]
            work += child[2] - child[1]
            bound = branching.compute_packing_bound(*formula, child[1], child[2], candidates, offset, weights, common)
            if level + 2 + bound > max_size:
                continue
        level += 1
        path[level] = 0
    return level, count, work
