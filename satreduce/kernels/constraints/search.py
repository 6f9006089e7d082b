"""Depth-first branch and bound for the sets of attributes that satisfy a monotone constraint, within a weight bound.

Such a set is called sufficient. Each level selects one attribute, its pick `path[level]`. A last pick is one after
which no further attribute fits in the weight bound. `kernels.branching` describes the stack: `candidates`, `pending`
and `path`. The first pick is always a dummy attribute, numbered `attribute_count`, which has weight 0 and stands for
the attributes that were selected before the search. A node of size `n` is `path[:n]`, so the root has size 1.

A kind of constraint supplies a named tuple of arrays, its `state`, and six `inlined` or `non_inlined` functions:

    reset_state(state)
        Prepare for a call of the kernel, which then enters each node on the stored path again.
    enter_node(state, path, level) -> work
        Compute the node `path[:level + 1]` from its parent, which has been entered.
    test_node(state, path, size) -> (may_be_sufficient, work)
        Test the node `path[:size]`, which has been entered.
    filter_last_picks(state, path, level, last_picks) -> work
        Remove from `last_picks` attributes that cannot make `path[:level + 1]` sufficient. Only the parent of that node
        has been entered.
    select_branches(state, path, size, max_picks, pending) -> work
        Restrict `pending`, so that every sufficient set that adds at most `max_picks` attributes to `path[:size]`
        contains one of its attributes. On entry it has all candidates.
    choose_branch(state, path, size, weights, slack, candidates, pending) -> (attribute, work)
        Called before each branch of the node `path[:size]`, whose `candidates` each weigh at most `slack`. It may
        remove candidates, and restrict `pending` further. Returns one of `pending`, or -1 for the lowest.

Here `last_picks`, `candidates` and `pending` are single bit sets of shape (word_count,).

These functions may accept an insufficient set, but must never reject a sufficient one. The caller tests each set that
is written, and learns a clause from one that is insufficient. No set is written that violates a learnt clause.
"""

from collections.abc import Callable
from types import GenericAlias
from typing import Any

import numpy as np

from satreduce.kernels.bits import make_bit, popcount
from satreduce.kernels.branching import MIN_FREE_LEVELS, filter_by_weight, find_first_member, pop_branch, write_covers
from satreduce.kernels.compiler import Int64Array, UInt64Array, UInt64Matrix, inlined, int64, kernel, non_inlined


@inlined
def _write_path_mask(path: Int64Array, size: int, selected: UInt64Array) -> None:
    """Set `selected` to the bit set of `path[:size]`."""
    for word in range(len(selected)):
        selected[word] = 0
    for level in range(size):
        selected[path[level] >> 6] |= make_bit(path[level])


@inlined
def _is_uncovered(clauses: UInt64Matrix, index: int, selected: UInt64Array) -> bool:
    common = np.uint64(0)
    for word in range(len(selected)):
        common |= clauses[index, word] & selected[word]
    return bool(common == 0)


@inlined
def _count_members(members: UInt64Array) -> int:
    count = 0
    for word in range(len(members)):
        count += popcount(members[word])
    return count


@non_inlined
def _intersect_uncovered(
    clauses: UInt64Matrix, count: int, selected: UInt64Array, common: UInt64Array
) -> tuple[bool, int]:
    """Intersect `common` in place with each clause of `clauses[:count]` that has no attribute of `selected`.

    Returns whether there is such a clause, and the work. It stops early once `common` is empty.
    """
    has_uncovered = False
    for index in range(count):
        if _is_uncovered(clauses, index, selected):
            has_uncovered, remaining = True, np.uint64(0)
            for word in range(len(selected)):
                common[word] &= clauses[index, word]
                remaining |= common[word]
            if not remaining:
                return True, index * len(selected)
    return has_uncovered, count * len(selected)


@non_inlined
def _branch_on_shortest_clause(
    clauses: UInt64Matrix, count: int, selected: UInt64Array, candidates: UInt64Array, pending: UInt64Array
) -> None:
    """Replace `pending` by the candidates of an uncovered clause of `clauses[:count]`, if those are fewer."""
    min_size = _count_members(pending)
    for index in range(count):
        if _is_uncovered(clauses, index, selected):
            size = 0
            for word in range(len(selected)):
                size += popcount(clauses[index, word] & candidates[word])
            if size < min_size:
                min_size = size
                for word in range(len(selected)):
                    pending[word] = clauses[index, word] & candidates[word]


def compile_search_kernel(
    state_type: type, *functions: Callable[..., Any], extra_type: type | None = None
) -> Callable[..., tuple[int, int, int]]:
    """Return the search kernel for the named tuple `state_type` and the six `functions` of the module's docstring.

    With the named tuple `extra_type`, the state is a pair of the two types.
    """
    reset_state, enter_node, test_node, filter_last_picks, select_branches, choose_branch = functions
    is_bounded = choose_branch is not choose_lowest_branch

    def search(
        state: Any,
        weights: Int64Array,
        clauses: UInt64Matrix,
        guide_count: int,
        weight_bound: int,
        max_count: int,
        candidates: UInt64Array,
        pending: UInt64Array,
        path: Int64Array,
        level: int,
        work_quota: int,
        scratch: UInt64Array,
        covers: UInt64Array,
    ) -> tuple[int, int, int]:
        """Resume the search at `level`, until it ends, `work_quota` is reached, the stack is full, or it writes sets.

        A call writes the sets of one branch, and drops any after the first `max_count`. If none is dropped, the calls
        together write every minimal sufficient set of weight at most `weight_bound`. Each includes the dummy attribute.

            weights  (attribute_count + 1,)           Positive and ascending, followed by 0 for the dummy attribute.
            clauses  (clause_count, word_count)       The learnt clauses. The first `guide_count` also guide branching.
            scratch  (>= 3 * word_count,)             Three bit sets. The third must be empty, and is left empty.
            covers   ((max_count + 1) * word_count,)  Output: consecutive bit sets.

        Returns the level at which to resume (-1 at the end of the search), the number of sets written, and the work.
        """
        word_count, attribute_count = clauses.shape[1], len(weights) - 1
        next_picks, selected = scratch[:word_count], scratch[word_count : 2 * word_count]
        empty = scratch[2 * word_count : 3 * word_count]
        reset_state(state)
        path_weight = count = work = 0  # `path_weight` is the weight of `path[:level]`.
        for ancestor in range(level):
            enter_node(state, path, ancestor)
            path_weight += weights[path[ancestor]]
        while 0 <= level < len(path) - MIN_FREE_LEVELS and work < work_quota and not count:
            attribute = -1
            if is_bounded and level:
                offset, slack = level * word_count, weight_bound - path_weight
                allowed, branches = candidates[offset : offset + word_count], pending[offset : offset + word_count]
                if slack < weights[attribute_count - 1]:  # The weight bound may have fallen.
                    filter_by_weight(word_count, weights, attribute_count, slack, candidates, offset, allowed)
                    filter_by_weight(word_count, weights, attribute_count, slack, pending, offset, branches)
                if find_first_member(word_count, pending, offset, int64(0)) >= 0:
                    attribute, choice_work = choose_branch(state, path, level, weights, slack, allowed, branches)
                    work += choice_work
                path[level] = max(attribute, 0)
            if attribute >= 0:
                candidates[level * word_count + (attribute >> 6)] &= ~make_bit(attribute)
                pending[level * word_count + (attribute >> 6)] &= ~make_bit(attribute)
            else:
                attribute = pop_branch(word_count, level, candidates, pending, path)
            slack = weight_bound - path_weight - weights[attribute]  # The weight left for later picks.
            if attribute < 0 or slack < 0:  # Backtrack. Weights ascend, so no later branch of this level fits either.
                level -= 1
                path_weight -= weights[path[max(level, 0)]]
                continue
            work += 8 + word_count
            filter_by_weight(word_count, weights, attribute_count, slack, candidates, level * word_count, next_picks)
            # `next_picks` now has the candidates that fit in `slack`. `lowest` is the one of minimum weight, or -1.
            lowest = find_first_member(word_count, next_picks, int64(0), int64(0))
            # `is_last` means that at most one more pick fits.
            is_last, may_be_sufficient = lowest < 0 or slack < 2 * weights[lowest], True
            if guide_count:
                _write_path_mask(path, level + 1, selected)
            if is_last and lowest >= 0:
                unfiltered_count = _count_members(next_picks)
                if guide_count:
                    work += _intersect_uncovered(clauses, guide_count, selected, next_picks)[1]
                if find_first_member(word_count, next_picks, int64(0), int64(0)) >= 0:
                    work += filter_last_picks(state, path, level, next_picks)
                filtered_count = _count_members(next_picks)
                if not filtered_count:
                    continue
                # Every superset of a sufficient node is sufficient, so any removed pick shows that this one is not.
                may_be_sufficient = filtered_count == unfiltered_count
            if may_be_sufficient:
                work += enter_node(state, path, level)
                may_be_sufficient, test_work = test_node(state, path, level + 1)
                work += test_work
            if may_be_sufficient or is_last:
                _write_path_mask(path, level + 1, selected)
                # Passing `empty` only tests whether any learnt clause is uncovered.
                if may_be_sufficient and not _intersect_uncovered(clauses, len(clauses), selected, empty)[0]:
                    # `write_covers` needs a last pick. `attribute` is already on the path, so it writes just the path.
                    empty[attribute >> 6] = make_bit(attribute)
                    count = write_covers(word_count, path, level + 1, empty, int64(1), covers, count)
                    empty[attribute >> 6] = 0
                    continue
                if is_last:
                    work += _intersect_uncovered(clauses, len(clauses), selected, next_picks)[1]
                    count = write_covers(word_count, path, level + 1, next_picks, max_count, covers, count)
                    continue
            child_offset = (level + 1) * word_count
            branches = pending[child_offset : child_offset + word_count]
            for word in range(word_count):
                candidates[child_offset + word] = branches[word] = next_picks[word]
            max_picks = min(slack // weights[lowest], _count_members(next_picks))
            work += select_branches(state, path, level + 1, max_picks, branches)
            if guide_count:
                _branch_on_shortest_clause(clauses, guide_count, selected, next_picks, branches)
                work += guide_count * word_count
            path_weight += weights[attribute]
            level += 1
            path[level] = 0  # `pop_branch` scans `pending` from the word of `path[level]`.
        return level, count, work

    # `kernel` reads the signature from the annotations, and identifies a kernel by its module and name.
    search.__annotations__["state"] = GenericAlias(tuple, (state_type, extra_type)) if extra_type else state_type
    search.__name__ = search.__qualname__ = f"search_{state_type.__name__}"
    search.__module__ = filter_last_picks.__module__
    return kernel(search)


@inlined
def keep_all_branches(state: Any, path: Int64Array, size: int, max_picks: int, pending: UInt64Array) -> int:
    """The `select_branches` of a constraint that branches on every candidate."""
    return 0


@inlined
def choose_lowest_branch(state: Any, path: Int64Array, size: int, *arguments: Any) -> tuple[int, int]:
    """The `choose_branch` of a constraint that has no bound."""
    return -1, 0
