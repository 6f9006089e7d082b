"""The tree search for the approximate rules of one seed row. Row sets are as in `kernels.rules`.

A set of attributes is confident if it matches at most `max_negatives[p]` negative rows, where p counts the positive
rows that it matches. That is not monotone, so the search prunes only by these facts about the minimal confident sets
below a node: they match no more positive rows than the node, and each of their attributes excludes a negative row that
no other does.
"""

from typing import NamedTuple

import numpy as np

from satreduce.kernels.bits import make_bit, popcount
from satreduce.kernels.compiler import (
    Float64Array,
    Int32Matrix,
    Int64Array,
    Int64Matrix,
    UInt64Array,
    UInt64Matrix,
    inlined,
    int64,
    kernel,
)

# The columns of `SearchState.levels`. `NEXT_BRANCH` is -1 in a node that is not expanded yet.
LEVEL_FIELD_COUNT = 5
WORD_COUNT, CANDIDATE_COUNT, BRANCH_COUNT, NEXT_BRANCH, NEGATIVE_COUNT = range(LEVEL_FIELD_COUNT)
# The entries of `SearchState.status`. `DEPTH` is -1 when the search has ended.
DEPTH, FOUND_COUNT = range(2)
_ATTRIBUTE_BITS = 32


class SearchState(NamedTuple):
    """The path from the root. Level d of each matrix belongs to the node with d attributes."""

    max_negatives: Int64Array  # (row_count + 1,) It is -1 for a support that is too low.
    weights: Float64Array  # (attribute_count,)
    min_weight: float
    levels: Int64Matrix  # (level_count, LEVEL_FIELD_COUNT)
    path_weights: Float64Array  # (level_count,)
    # (level_count, attribute_count) In branching order. The bits above `_ATTRIBUTE_BITS` count the negative rows left.
    candidates: Int64Matrix
    # (level_count, row_word_count) The matched rows, without the words that hold none.
    word_indices: Int32Matrix
    positives: UInt64Matrix
    negatives: UInt64Matrix
    scratch: UInt64Array  # (row_word_count,)
    status: Int64Array  # (2,)
    min_pruned_weight: Float64Array  # (1,) A lower bound on the weight of the sets that only the weight limit pruned.
    found: UInt64Matrix  # (capacity, word_count) With room for at least attribute_count sets.


@inlined
def _get_attribute(candidate: int) -> int:
    return candidate & (1 << _ATTRIBUTE_BITS) - 1


@inlined
def _get_path_attribute(state: SearchState, level: int) -> int:
    return _get_attribute(state.candidates[level, state.levels[level, NEXT_BRANCH] - 1])


@inlined
def _has_redundant_attribute(condition_rows: UInt64Matrix, slots: Int64Array, state: SearchState, depth: int) -> bool:
    """Return whether an attribute on the path excludes only negative rows that the other attributes exclude too."""
    for level in range(depth - 1):
        is_critical = False
        for index in range(state.levels[level, WORD_COUNT]):
            word = state.word_indices[level, index]
            rows = state.negatives[level, index] & ~condition_rows[slots[_get_path_attribute(state, level)], word]
            for later_level in range(level + 1, depth):
                rows &= condition_rows[slots[_get_path_attribute(state, later_level)], word]
            if rows:
                is_critical = True
                break
        if not is_critical:
            return True
    return False


@inlined
def _expand_node(
    condition_rows: UInt64Matrix, slots: Int64Array, state: SearchState, depth: int, weight_limit: float
) -> None:
    """Record the node's confident children, sort its other useful candidates, and count the branches to search."""
    level, candidates, word_indices = state.levels[depth], state.candidates[depth], state.word_indices[depth]
    positives, negatives, weight = state.positives[depth], state.negatives[depth], state.path_weights[depth]
    count = max_positive_count = 0
    min_pruned_weight = np.inf
    for index in range(level[CANDIDATE_COUNT]):
        attribute = _get_attribute(candidates[index])
        rows, positive_count, negative_count = condition_rows[slots[attribute]], 0, 0
        for word in range(level[WORD_COUNT]):
            word_rows = rows[np.uint32(word_indices[word])]
            positive_count += popcount(positives[word] & word_rows)
            negative_count += popcount(negatives[word] & word_rows)
        if negative_count == level[NEGATIVE_COUNT] or state.max_negatives[positive_count] < 0:
            continue
        if weight + state.weights[attribute] > weight_limit:
            min_pruned_weight = min(min_pruned_weight, weight + state.weights[attribute])
        elif negative_count <= state.max_negatives[positive_count]:
            mask = state.found[state.status[FOUND_COUNT]]
            state.status[FOUND_COUNT] += 1
            for word in range(len(mask)):
                mask[word] = 0
            for member_level in range(depth + 1):
                member = _get_path_attribute(state, member_level) if member_level < depth else attribute
                mask[member >> 6] |= make_bit(member)
        else:
            candidates[count], count = negative_count << _ATTRIBUTE_BITS | attribute, count + 1
            max_positive_count = max(max_positive_count, positive_count)
    level[CANDIDATE_COUNT], level[BRANCH_COUNT], level[NEXT_BRANCH] = count, 0, 0
    max_picks = min((weight_limit - weight) / state.min_weight, len(state.levels) - depth)
    if max_picks < 2 <= count:
        min_pruned_weight = min(min_pruned_weight, weight + 2 * state.min_weight)
    elif count >= 2:
        for gap in (1750, 301, 57, 10, 4, 1):  # Shell sort: the candidate that leaves the fewest negatives goes first.
            for index in range(gap, count):
                candidate = candidates[index]
                while index >= gap and candidates[index - gap] > candidate:
                    candidates[index], index = candidates[index - gap], index - gap
                candidates[index] = candidate
        # Branch i takes candidate i and some later ones. Drop the last branches, which cannot exclude enough rows.
        max_negative_count, branch, negative_count = state.max_negatives[max_positive_count], count, 1 << 62
        for word in range(level[WORD_COUNT]):
            state.scratch[word] = negatives[word]
        while branch and negative_count > max_negative_count:
            branch, negative_count = branch - 1, 0
            rows = condition_rows[slots[_get_attribute(candidates[branch])]]
            for word in range(level[WORD_COUNT]):
                state.scratch[word] &= rows[np.uint32(word_indices[word])]
                negative_count += popcount(state.scratch[word])
        branch_count, pick_count, excluded_count = branch + (negative_count <= max_negative_count), int64(max_picks), 0
        for index in range(min(pick_count, count)):
            excluded_count += level[NEGATIVE_COUNT] - (candidates[index] >> _ATTRIBUTE_BITS)
        for branch in range(branch_count):
            if level[NEGATIVE_COUNT] - excluded_count > max_negative_count:
                min_pruned_weight = min(min_pruned_weight, weight + (pick_count + 1) * state.min_weight)
                break
            level[BRANCH_COUNT] += 1
            excluded_count -= level[NEGATIVE_COUNT] - (candidates[branch] >> _ATTRIBUTE_BITS)
            if branch + pick_count < count:
                excluded_count += level[NEGATIVE_COUNT] - (candidates[branch + pick_count] >> _ATTRIBUTE_BITS)
    state.min_pruned_weight[0] = min(state.min_pruned_weight[0], min_pruned_weight)


@inlined
def _enter_next_branch(condition_rows: UInt64Matrix, slots: Int64Array, state: SearchState, depth: int) -> None:
    level, child = state.levels[depth], state.levels[depth + 1]
    level[NEXT_BRANCH] += 1
    attribute = _get_path_attribute(state, depth)
    rows, word_count, negative_count = condition_rows[slots[attribute]], 0, 0
    for index in range(level[WORD_COUNT]):
        word = state.word_indices[depth, index]
        positives, negatives = state.positives[depth, index] & rows[word], state.negatives[depth, index] & rows[word]
        state.word_indices[depth + 1, word_count] = word
        state.positives[depth + 1, word_count], state.negatives[depth + 1, word_count] = positives, negatives
        word_count, negative_count = word_count + ((positives | negatives) != 0), negative_count + popcount(negatives)
    child[WORD_COUNT], child[NEGATIVE_COUNT], child[NEXT_BRANCH] = word_count, negative_count, -1
    child[CANDIDATE_COUNT] = level[CANDIDATE_COUNT] - level[NEXT_BRANCH]
    for index in range(child[CANDIDATE_COUNT]):
        state.candidates[depth + 1, index] = state.candidates[depth, level[NEXT_BRANCH] + index]
    state.path_weights[depth + 1] = state.path_weights[depth] + state.weights[attribute]


@kernel
def search_confident_sets(
    condition_rows: UInt64Matrix, slots: Int64Array, state: SearchState, weight_limit: float, work_quota: int
) -> int:
    """Continue the search until it ends, `state.found` is full or `work_quota` is reached. Return the work done.

    It finds every minimal confident set of at most `weight_limit` and `len(state.levels)` attributes exactly once, and
    some confident sets that are not minimal. The root must not be confident.
    """
    depth, work, state.status[FOUND_COUNT] = state.status[DEPTH], 0, 0
    while depth >= 0 and work < work_quota:
        level = state.levels[depth]
        if level[NEXT_BRANCH] < 0:
            if state.status[FOUND_COUNT] + level[CANDIDATE_COUNT] > len(state.found):
                break
            work += level[CANDIDATE_COUNT] * (10 + level[WORD_COUNT])
            _expand_node(condition_rows, slots, state, depth, weight_limit)
        elif level[NEXT_BRANCH] < level[BRANCH_COUNT]:
            work += 30 + 3 * level[WORD_COUNT]
            _enter_next_branch(condition_rows, slots, state, depth)
            depth += not _has_redundant_attribute(condition_rows, slots, state, depth + 1)
        else:
            depth -= 1
    state.status[DEPTH] = depth
    return work
