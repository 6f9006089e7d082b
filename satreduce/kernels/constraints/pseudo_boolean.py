"""The search kernel for pseudo-Boolean constraints: the selected coefficients of each must sum to its right-hand side.

`deficit_lists` describes the lists of unsatisfied constraints.
`constraints.search` has the search itself, and specifies the six functions that this module passes to it.
"""

from typing import NamedTuple

import numpy as np

from satreduce.kernels.bits import clear_lowest_bit, find_lowest_bit, popcount
from satreduce.kernels.branching import END, START
from satreduce.kernels.compiler import (
    Int16Array,
    Int64Array,
    Int64Matrix,
    UInt64Array,
    inlined,
    int64,
    kernel,
    non_inlined,
)
from satreduce.kernels.constraints.deficit_lists import (
    DEFICIT_MASK,
    enter_node,
    get_offset,
    make_list_functions,
    reset_state,
)
from satreduce.kernels.constraints.search import choose_lowest_branch, compile_search_kernel
from satreduce.kernels.simd import find_int16s_at_least

MAX_SORTED_COEFFICIENTS = 128


class PseudoBooleanState(NamedTuple):
    """The constraints and their lists. Coefficients and deficits are below 2**15, and no coefficient is negative."""

    coefficients: Int16Array  # (constraint_count * 64 * word_count,) Zero from the dummy attribute on.
    root_list: UInt64Array  # (constraint_count,) The list entry of each constraint at the root.
    lists: UInt64Array  # (level_count * capacity,) Scratch.
    frames: Int64Matrix  # (level_count, >= 3) Scratch.
    sort_buffer: Int64Array  # (MAX_SORTED_COEFFICIENTS,) Scratch.


@inlined
def _get_coefficient(coefficients: Int16Array, entry: np.uint64, attribute: int) -> np.uint64:
    return np.uint64(coefficients[np.uint64(get_offset(entry) + attribute)])


_fill_list, _test_node = make_list_functions(_get_coefficient)


@inlined
def _filter_last_picks(state: PseudoBooleanState, path: Int64Array, level: int, last_picks: UInt64Array) -> int:
    """Keep the attributes whose coefficient in every constraint is at least its deficit after `path[level]`."""
    coefficients, frames, attribute = state.coefficients, state.frames, path[level]
    work = 0
    for word in range(len(last_picks)):
        remaining, index = last_picks[word], frames[level, START]
        while remaining:
            if index + 8 > frames[level, END]:
                work += _fill_list(state, path, level, index + 8)
                if index >= frames[level, END]:
                    break
            last_index = frames[level, END] - 1
            for step in range(8):
                entry = state.lists[np.uint64(min(index + step, last_index))]
                deficit = int64(entry & DEFICIT_MASK) - coefficients[np.uint64(get_offset(entry) + attribute)]
                remaining &= find_int16s_at_least(coefficients, get_offset(entry) + 64 * word, deficit)
            index += 8
        last_picks[word] = remaining
        work += index - frames[level, START]
    return work


@inlined
def _select_branches(
    state: PseudoBooleanState, path: Int64Array, size: int, max_picks: int, pending: UInt64Array
) -> int:
    """Branch on the constraint in which the fewest candidates have a coefficient of at least `deficit / max_picks`.

    Every solution has such a pick in each constraint. Only a window at the start of the list is examined.
    """
    coefficients, start = state.coefficients, state.frames[size, START]
    window_size = 4 << (2 * min(max_picks, 5))
    work = _fill_list(state, path, size, start + window_size)
    stop = min(state.frames[size, END], start + window_size)
    min_count, best_index, cutoff = 1 << 62, 0, 0
    for index in range(start, stop):
        entry = state.lists[np.uint64(index)]
        bound, count = int64(np.uint32((entry & DEFICIT_MASK) + np.uint64(max_picks - 1)) // np.uint32(max_picks)), 0
        for word in range(len(pending)):
            count += popcount(find_int16s_at_least(coefficients, get_offset(entry) + 64 * word, bound) & pending[word])
        if count < min_count:
            min_count, best_index, cutoff = count, index, bound
    if stop > start:
        offset = get_offset(state.lists[best_index])
        if max_picks > 2:
            deficit = int64(state.lists[best_index] & DEFICIT_MASK)
            cutoff = max(cutoff, _find_min_coefficient(state, offset, deficit, max_picks, pending))
            work += 200
        for word in range(len(pending)):
            pending[word] &= find_int16s_at_least(coefficients, offset + 64 * word, min(cutoff, 2**15 - 1))
            pending[word] *= cutoff < 2**15
    return 20 + work + 2 * int64(stop - start) * len(pending)


@non_inlined
def _find_min_coefficient(
    state: PseudoBooleanState, offset: int, deficit: int, max_picks: int, candidates: UInt64Array
) -> int:
    """Return the largest `c` such that `max_picks` candidates with coefficients below `c` cannot sum to `deficit`.

    The constraint is the one at `offset`. Returns 2**15 if no `max_picks` candidates can, and 0 if there are too many
    candidates to sort.
    """
    ascending, count = state.sort_buffer, 0
    for word in range(len(candidates)):  # Insertion sort.
        members = candidates[word]
        while members:
            if count == MAX_SORTED_COEFFICIENTS:
                return 0
            coefficient, index = state.coefficients[offset + 64 * word + find_lowest_bit(members)], count
            while index and ascending[index - 1] > coefficient:
                ascending[index] = ascending[index - 1]
                index -= 1
            ascending[index] = coefficient
            count, members = count + 1, clear_lowest_bit(members)
    window_sum = 0  # Of the `max_picks` coefficients that end at `index`.
    for index in range(count):
        window_sum += ascending[index] - (ascending[index - max_picks] if index >= max_picks else 0)
        if window_sum >= deficit:
            return int64(ascending[index])
    return 2**15


search_pseudo_boolean = compile_search_kernel(
    PseudoBooleanState, reset_state, enter_node, _test_node, _filter_last_picks, _select_branches, choose_lowest_branch
)


@kernel
def compute_deficits(
    coefficients: Int16Array, stride: int, rhs: Int64Array, attributes: Int64Array, deficits: Int64Array
) -> None:
    """Set `deficits[i]` to `rhs[i]` minus the coefficients of `attributes` in constraint i, which may be negative.

    `coefficients` is (constraint_count * stride,), and `rhs` and `deficits` are (constraint_count,).
    """
    for constraint in range(len(rhs)):
        total = 0
        for index in range(len(attributes)):
            total += coefficients[np.uint64(constraint * stride + attributes[index])]
        deficits[constraint] = rhs[constraint] - total


@kernel
def count_flip_violations(
    coefficients: Int16Array,
    stride: int,
    rhs: Int64Array,
    selected: Int64Array,
    attributes: Int64Array,
    is_removal: bool,
    counts: Int64Array,
) -> int:
    """Add to `counts[i]` the constraints that `selected` violates with `attributes[i]`, or if `is_removal` without it.

    The shapes are those of `compute_deficits`. Returns the work.
    """
    work, sign = 0, -1 if is_removal else 1
    for constraint in range(len(rhs)):
        deficit, maximum = rhs[constraint], 0
        for attribute in selected:
            coefficient = coefficients[np.uint64(constraint * stride + attribute)]
            deficit, maximum = deficit - coefficient, max(maximum, coefficient)
        if deficit + maximum * is_removal > 0:
            for index in range(len(attributes)):
                counts[index] += deficit > sign * coefficients[np.uint64(constraint * stride + attributes[index])]
            work += len(attributes)
    return work + len(rhs) * len(selected)
