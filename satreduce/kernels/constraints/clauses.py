"""Depth-first branch and bound for the covers of clauses whose weight is within a bound.

Each node branches on an uncovered clause with the fewest candidates, and is pruned by a packing of disjoint clauses.
The last pick needs no branching: it must be in the intersection of the uncovered clauses. With two picks left on wide
sets, `two_level_lookahead` prunes most branches at once.

Each level's list of uncovered clauses is filled lazily from its parent's. Clauses come shortest first, and a few dozen
refute almost any branch, so most of a large formula is never read. `kernels.branching` describes the stack and lists.
"""

import numpy as np

from satreduce.kernels import branching, simd
from satreduce.kernels.bits import make_bit, make_low_mask, popcount
from satreduce.kernels.branching import END, MIN_FREE_LEVELS, START, WEIGHT, find_first_member, reset_list
from satreduce.kernels.compiler import Int64Array, Int64Matrix, UInt64Array, bitset_kernel, inlined, int64
from satreduce.kernels.simd import LANES, load, splat, store
from satreduce.kernels.two_level_lookahead import prune_infeasible_branches

_MIN_LOOKAHEAD_BRANCHES = 16
_fill_list = branching.make_list_filler(branching.filter_uncovered)


@inlined
def _filter_last_picks_narrow(
    clauses: UInt64Array,
    root_list: UInt64Array,
    lists: UInt64Array,
    frames: Int64Matrix,
    path: Int64Array,
    level: int,
    last_picks: UInt64Array,
) -> int:
    """Intersect `last_picks` with each clause that `path[:level + 1]` leaves uncovered, and return the work.

    This reads the list of `level` and masks out the clauses that contain `path[level]`, so it stores no child list.
    """
    pick_bit = splat(make_bit(path[level]))
    common = last_picks[0]
    index = frames[level, START]
    read_count = 0
    while common:
        if index + 4 * LANES > frames[level, END]:
            read_count += _fill_list(int64(1), clauses, root_list, lists, frames, path, level, index + 4 * LANES)
            if index >= frames[level, END]:
                break
            if index + 4 * LANES > frames[level, END]:  # The list is complete: pad it with clauses of all attributes.
                for step in range(0, 4 * LANES, LANES):
                    store(lists, frames[level, END] + step, splat(make_low_mask(64)))
        common_by_lane = splat(common)
        for step in range(0, 4 * LANES, LANES):
            entries = load(lists, index + step)
            common_by_lane &= simd.blend(simd.find_zero_lanes(entries & pick_bit), entries, splat(make_low_mask(64)))
        common = simd.reduce_and(common_by_lane)
        index += 4 * LANES
    last_picks[0] = common
    return int64(read_count + index - frames[level, START]) // 6


@inlined
def _filter_last_picks_wide(
    word_count: int,
    clauses: UInt64Array,
    root_list: UInt64Array,
    lists: UInt64Array,
    frames: Int64Matrix,
    path: Int64Array,
    level: int,
    last_picks: UInt64Array,
) -> int:
    """Intersect `last_picks` with each clause that `path[:level + 1]` leaves uncovered, and return the work.

    Each vector of attributes reads the child's list only until its intersection is empty.
    """
    child = level + 1
    reset_list(frames, child)
    work = 0
    for word in range(0, word_count, LANES):
        common = load(last_picks, word)
        index = frames[child, START]
        while simd.find_nonzero_lanes(common):
            if index + 4 > frames[child, END]:
                work += _fill_list(word_count, clauses, root_list, lists, frames, path, child, index + 4)
                if index >= frames[child, END]:
                    break
            last_index = frames[child, END] - 1
            for step in range(4):
                common &= load(clauses, int64(lists[np.uint64(min(index + step, last_index))]) + word)
            index += 4
        store(last_picks, word, common)
        work += index - frames[child, START]
    return work


@bitset_kernel
def search_covers_within_bound(
    word_count: int,
    clauses: UInt64Array,
    root_list: UInt64Array,
    weights: Int64Array,
    weight_bound: int,
    first_only: bool,
    candidates: UInt64Array,
    pending: UInt64Array,
    path: Int64Array,
    level: int,
    work_quota: int,
    lists: UInt64Array,
    frames: Int64Matrix,
    scratch: UInt64Array,
    covers: UInt64Array,
) -> tuple[int, int, int]:
    """Resume the search at `level`, until it ends, `work_quota` is reached, or `covers` or the stack is full.

    Over all calls, every minimal cover of at most `weight_bound` is written once. Covers within the bound that are not
    minimal may be written too. With `first_only`, a call returns as soon as it has written one cover.

        weights  (attribute_count,)        Positive and ascending.
        scratch  (3 * word_count + n,)     Scratch, where n is `get_lookahead_scratch_size(attribute_count)`.
        covers   (capacity * word_count,)  Output. `capacity` exceeds `attribute_count + 2`.

    `kernels.branching` describes the other arrays. Returns the level at which to resume (-1 at the end of the search),
    the number of covers written, and the work.
    """
    branching.partition_list_buffer(lists, frames)
    frames[0, WEIGHT] = 0
    for ancestor in range(level + 1):
        reset_list(frames, ancestor)
        frames[ancestor + 1, WEIGHT] = frames[ancestor, WEIGHT] + weights[path[ancestor]]
    count = work = 0
    max_count = len(covers) // word_count - len(weights) - 2  # One more branch can write a cover for each attribute.
    while 0 <= level < len(path) - MIN_FREE_LEVELS and work < work_quota and count < (1 if first_only else max_count):
        attribute = branching.pop_branch(word_count, level, candidates, pending, path)
        slack = weight_bound - frames[level, WEIGHT] - weights[attribute]  # The weight left for later picks.
        if attribute < 0 or slack < 0:  # Weights ascend, so no later branch of this level fits either.
            level -= 1
            continue
        work += 6 + word_count // 2

        # From here on, the first set in `scratch` has the candidates for the next pick.
        offset, child_offset = level * word_count, (level + 1) * word_count
        fitting_count = branching.filter_by_weight(
            word_count, weights, len(weights), slack, candidates, offset, scratch
        )
        lowest = find_first_member(word_count, scratch, int64(0), int64(0))  # It has the minimum weight.
        is_cover = False

        if lowest < 0 or slack < 2 * weights[lowest]:
            # At most one more pick fits, and it must be in every uncovered clause. `attribute` is in none of those,
            # so its bit survives the intersection only if the path is already a cover.
            scratch[attribute >> 6] |= make_bit(attribute)
            if word_count == 1:
                work += _filter_last_picks_narrow(clauses, root_list, lists, frames, path, level, scratch)
            else:
                work += _filter_last_picks_wide(word_count, clauses, root_list, lists, frames, path, level, scratch)
            if find_first_member(word_count, scratch, int64(0), int64(0)) < 0:
                continue
            is_cover = scratch[attribute >> 6] & make_bit(attribute) != 0
        else:
            child = level + 1
            reset_list(frames, child)
            # The more picks remain, the more a short branching clause saves, so the more clauses are examined.
            max_picks = min(slack // weights[lowest], 7)
            start = frames[child, START]
            window_size = 4 << (2 * max_picks)
            read_count = _fill_list(word_count, clauses, root_list, lists, frames, path, child, start + window_size)
            stop = min(frames[child, END], start + window_size)
            length = stop - start
            work += 20 + ((read_count + length) // 6 if word_count == 1 else read_count + length * word_count // 4)
            is_cover = stop == start
            if not is_cover:
                candidate_count = 0
                for word in range(word_count):
                    candidates[child_offset + word] = scratch[word]
                    candidate_count += popcount(scratch[word])
                window = word_count, clauses, lists, start, stop, candidates
                branch_count = branching.select_branching_clause(*window, pending, child_offset)
                if branch_count == 0:
                    continue
                if max_picks == 2 and word_count > 1 and branch_count >= _MIN_LOOKAHEAD_BRANCHES:
                    work += prune_infeasible_branches(*window, pending, child_offset, scratch[3 * word_count :])
                # A packing has at most `candidate_count // branch_count` clauses. Skip it if those cannot prune.
                if max_picks > 2 and candidate_count // branch_count * weights[fitting_count - 1] > slack:
                    for word in range(word_count):
                        scratch[word] = pending[child_offset + word]
                    lower_bound = weights[find_first_member(word_count, pending, child_offset, int64(0))]
                    lower_bound += branching.compute_packing_bound(*window, child_offset, weights, scratch)
                    work += length * (1 if word_count == 1 else 4)
                    if lower_bound > slack:
                        continue
                frames[child, WEIGHT] = weight_bound - slack
                path[child] = 0
                level = child
                continue

        if is_cover:  # With `attribute` as the only last pick, the path itself is written.
            for word in range(word_count):
                scratch[word] = 0
            scratch[attribute >> 6] = make_bit(attribute)
        limit = 1 if first_only else len(weights)
        count = branching.write_covers(word_count, path, level + 1, scratch, limit, covers, count)
    return level, count, work
