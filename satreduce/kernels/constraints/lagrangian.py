"""A Lagrangian bound on the loss of every completion of a node, from the node's list of witness pairs.

`constraints.loss_inequalities` combines the pairs into one inequality, `loss >= constant - gains @ x`, with multipliers
that depend on a fractional point. The best x for it solves a fractional knapsack problem. If even that loses too much,
the node is pruned. Otherwise reduced costs fix attributes, and the point takes a projected gradient step. The bound
holds for any point, so only its strength depends on the steps.

With equal weights, a set can be padded to the full number of picks, and stays sufficient. So the bound may assume that
number exactly.
"""

from typing import NamedTuple

import numpy as np

from satreduce.kernels.bits import clear_lowest_bit, find_lowest_bit, make_bit, popcount
from satreduce.kernels.blocks import BLOCK_SIZE
from satreduce.kernels.branching import END, START
from satreduce.kernels.compiler import (
    Float64Array,
    Float64Matrix,
    Int16Matrix,
    Int64Array,
    Int64Matrix,
    UInt64Array,
    UInt64Matrix,
    inlined,
    int64,
    non_inlined,
)
from satreduce.kernels.constraints import loss_inequalities, witnesses
from satreduce.kernels.constraints.loss_inequalities import EXTRA_COLUMNS, POINT_SCALE, Inequalities, Matching
from satreduce.kernels.constraints.witnesses import WitnessLists

_MAX_STEPS, _STEP_SIZE = 8, 0.7
# A bound is tried while its work so far is below this fraction of the work that its successes are estimated to save.
_SAVINGS_FRACTION, _BRANCHES_PER_SAVING = 1 / 4, 8
_PRIOR_LEAF_WORK = 50_000  # Until last picks have been filtered, the bound is assumed to save much.
_ATTEMPTS, _SUCCESSES, _WORK = range(3)  # The columns of `BoundState.statistics`.
_GAINS, _MEAN_GAINS, _POINT, _WEIGHTS = range(4)  # The rows of `BoundState.vectors`.


class BoundState(NamedTuple):
    """The witness lists and scratch arrays. A column is an index into the candidates of the current node."""

    lists: WitnessLists
    matching: Matching
    inequalities: Inequalities
    chosen: UInt64Matrix  # (level_count, max_count) The entries that give each level's inequalities.
    chosen_counts: Int64Array  # (level_count,) Their number, or -1 if the level's node has not been bounded.
    points: Int16Matrix  # (level_count, stride in whole blocks) The last point of each level that has been bounded.
    columns: Int64Matrix  # (2, stride) Each column's attribute; and the columns by descending gain per weight.
    vectors: Float64Matrix  # (4, stride) By column. Weights are multiples of the lowest.
    # (level_count, 3) The bounds in this call of the kernel, by the picks left. Row 1 counts filterings of last picks.
    statistics: Int64Matrix


@inlined
def reset_bound(state: BoundState) -> None:
    witnesses.reset_lists(state.lists)
    for counts in state.statistics:
        counts[_ATTEMPTS] = counts[_SUCCESSES] = counts[_WORK] = 0


@inlined
def enter_bound(state: BoundState, path: Int64Array, level: int) -> int:
    state.chosen_counts[level + 1] = -1
    return witnesses.enter_list(state.lists, path, level)


@inlined
def record_last_picks(state: BoundState, work: int) -> int:
    """Record and return the `work` of one call of `filter_last_picks`, which is what the bound can save."""
    state.statistics[1, _ATTEMPTS] += 1
    state.statistics[1, _WORK] += work
    return work


@inlined
def _is_member(members: UInt64Array, attribute: int) -> bool:
    return bool(members[attribute >> 6] & make_bit(attribute))


@non_inlined
def _project_point(point: Float64Array, weights: Float64Array, capacity: float) -> None:
    """Shift `point` and clip it to the unit box, so that its weight is about `capacity`, by Newton's method."""
    shift = 0.0
    for _ in range(4):
        total, slope = 0.0, 0.0
        for column in range(len(point)):
            value = point[column] + shift
            total += min(max(value, 0.0), 1.0) * weights[column]
            slope += weights[column] * ((value >= 0) & (value <= 1))
        if abs(capacity - total) < 0.01:
            break
        shift += min(max((capacity - total) / max(slope, 1.0), -0.5), 0.5)
    for column in range(len(point)):
        point[column] = min(max(point[column] + shift, 0.0), 1.0)


@inlined
def _store_point(state: BoundState, level: int, point: Float64Array) -> None:
    stored = state.points[level]
    for attribute in range(len(stored)):
        stored[attribute] = 0
    for column in range(len(point)):
        stored[state.columns[0, column]] = point[column] * POINT_SCALE


@inlined
def _prepare_node(state: BoundState, path: Int64Array, level: int, count: int, capacity: float) -> tuple[int, int]:
    """Start from the point of the nearest level that has one, and choose the node's entries unless it has them.

    Returns the number of chosen entries that fit in the matrix with `count` columns, and the work.
    """
    lists, point, ancestor, work = state.lists, state.vectors[_POINT, :count], level, 0
    while ancestor and state.chosen_counts[ancestor] < 0:
        ancestor -= 1
    for column in range(count):
        stored = state.points[ancestor, state.columns[0, column]] / POINT_SCALE
        point[column] = stored if ancestor else min(capacity / count, 1.0)
    _project_point(point, state.vectors[_WEIGHTS], capacity)
    max_count = len(state.inequalities.matrix) // (count + EXTRA_COLUMNS) & -BLOCK_SIZE
    if ancestor < level:
        _store_point(state, level, point)
        work = witnesses.fill_list(lists, path, level, len(lists.lists))
        entries = lists.lists[lists.frames[level, START] : lists.frames[level, END]]
        arguments = entries, state.points[level], state.chosen[level, :max_count]
        if len(state.matching.partner_keys):
            state.chosen_counts[level] = loss_inequalities.match_entries(lists.witnesses, state.matching, *arguments)
            work += 8 * len(entries)
        else:
            state.chosen_counts[level] = loss_inequalities.choose_entries(lists.witnesses.terms, *arguments)
        work += len(entries) * (4 + lists.witnesses.stride // BLOCK_SIZE)
    return min(state.chosen_counts[level], max_count), work


@non_inlined
def _solve_knapsack(
    columns: Int64Matrix,
    gains: Float64Array,
    weights: Float64Array,
    required: float,
    capacity: float,
    is_full: bool,
    candidates: UInt64Array,
    pending: UInt64Array,
) -> tuple[bool, float]:
    """Return whether `candidates` of total weight `capacity`, or unless `is_full` less, may gain `required`.

    It removes the candidates that no such set has. If every such set has one of `pending`, it keeps only that one. The
    second result is the price: the gain per weight at which the knapsack is full.
    """
    attributes, ranking, ranked_count, max_count = columns[0], columns[1], 0, min(int64(capacity) + 1, len(gains))
    for column in range(len(gains)):  # An insertion sort that keeps only the best.
        if _is_member(candidates, attributes[column]):
            index, ranked_count = ranked_count, min(ranked_count + 1, max_count)
            while index:
                previous = np.uint64(ranking[index - 1])
                if gains[previous] * weights[column] >= gains[column] * weights[previous]:
                    break
                ranking[index], index = previous, index - 1
            ranking[index] = column
    price, next_price, total_weight = 0.0, 0.0, 0.0  # Of the last column that fits, and of the first that does not.
    for column in ranking[:ranked_count]:
        total_weight, next_price = total_weight + weights[column], gains[column] / weights[column]
        if total_weight > capacity:
            break
        price = next_price
    if not is_full:
        price = next_price = next_price * (total_weight > capacity)
    excess = price * capacity - required
    for column in ranking[:ranked_count]:
        excess += max(gains[column] - price * weights[column], 0.0)
    for column in range(len(gains) if excess >= 0 else 0):
        attribute = attributes[column]
        if excess < price * weights[column] - gains[column]:
            candidates[attribute >> 6] &= ~make_bit(attribute)
            pending[attribute >> 6] &= ~make_bit(attribute)
        is_forced = excess < gains[column] - next_price * weights[column] and total_weight > capacity
        if is_forced and _is_member(pending, attribute):
            for word in range(len(pending)):
                pending[word] = 0
            pending[attribute >> 6] = make_bit(attribute)
    return excess >= 0, (price + next_price) / 2


@inlined
def _move_point(state: BoundState, count: int, price: float, step_size: float, candidates: UInt64Array) -> None:
    """Move the point along the reduced gains, so that no coordinate that can change moves more than `step_size`."""
    slopes, point, max_slope = state.vectors[_GAINS], state.vectors[_POINT], 1e-30
    for column in range(count):
        slopes[column] = slopes[column] / state.vectors[_WEIGHTS, column] - price
        if not _is_member(candidates, state.columns[0, column]):
            point[column], slopes[column] = -1, 0
        if point[column] < 1 if slopes[column] > 0 else point[column] > 0:
            max_slope = max(max_slope, abs(slopes[column]))
    for column in range(count):
        point[column] += step_size / max_slope * slopes[column]


@non_inlined
def _bound_node(
    state: BoundState,
    path: Int64Array,
    level: int,
    weights: Int64Array,
    slack: int,
    candidates: UInt64Array,
    pending: UInt64Array,
) -> tuple[int, int]:
    """Return the pending attribute with the highest gain per weight, or -1 if the node is pruned; and the work."""
    attributes, count, pool = state.columns[0], 0, state.lists.witnesses
    for word in range(len(candidates)):
        members = candidates[word]
        while members:
            attributes[count], members, count = (
                64 * word + find_lowest_bit(members),
                clear_lowest_bit(members),
                count + 1,
            )
    min_weight = weights[attributes[0]]
    picks, is_uniform = min(slack // min_weight, count), min_weight == weights[attributes[count - 1]]
    capacity = float(picks) if is_uniform else slack / min_weight * (1 + 2.0**-40)
    is_full = is_uniform and count <= loss_inequalities.MAX_PIVOTED_COLUMNS
    gains, mean_gains = state.vectors[_GAINS, :count], state.vectors[_MEAN_GAINS, :count]
    point, relative_weights = state.vectors[_POINT, :count], state.vectors[_WEIGHTS]
    for column in range(count):
        relative_weights[column], mean_gains[column] = weights[attributes[column]] / min_weight, 0
    entry_count, work = _prepare_node(state, path, level, count, capacity)
    entries, mean_required = state.chosen[level, :entry_count], 0.0
    loss_inequalities.build_inequalities(pool, entries, attributes[:count], picks * is_full, state.inequalities.matrix)
    work += (entry_count * 3 // 2 + 40) * count
    for step in range(_MAX_STEPS):
        constant, loss = loss_inequalities.combine_inequalities(state.inequalities, entry_count, point, gains)
        work += (entry_count // 6 + 30) * count
        # The mean of the steps' inequalities holds too, and converges where the single ones oscillate.
        required, rate = constant - pool.loss_limit, 2 / (step + 2)
        mean_required += rate * (required - mean_required)
        for column in range(count):
            mean_gains[column] += rate * (gains[column] - mean_gains[column])
        knapsack = capacity, is_full, candidates, pending
        is_feasible, price = _solve_knapsack(state.columns, gains, relative_weights, required, *knapsack)
        if is_feasible and step:
            is_feasible = _solve_knapsack(state.columns, mean_gains, relative_weights, mean_required, *knapsack)[0]
        if not is_feasible:
            return -1, work
        if loss < pool.loss_limit:  # The point satisfies the relaxation, so no multipliers can prune.
            break
        _move_point(state, count, price, _STEP_SIZE / (step + 3), candidates)
        _project_point(point, relative_weights, capacity)
    _store_point(state, level, point)
    branch, best_ratio = -1, -np.inf
    for column in range(count):
        if mean_gains[column] / relative_weights[column] > best_ratio and _is_member(pending, attributes[column]):
            branch, best_ratio = attributes[column], mean_gains[column] / relative_weights[column]
    return branch, work


@inlined
def choose_bounded_branch(
    state: BoundState,
    path: Int64Array,
    level: int,
    weights: Int64Array,
    slack: int,
    candidates: UInt64Array,
    pending: UInt64Array,
) -> tuple[int, int]:
    """The `choose_branch` of `constraints.search`. It bounds the node unless that is unlikely to repay its work."""
    if not len(state.lists.witnesses.root_list):
        return -1, 0
    count, lowest = 0, 0
    for word in range(len(candidates) - 1, -1, -1):
        count += popcount(candidates[word])
        lowest = 64 * word + find_lowest_bit(candidates[word]) if candidates[word] else lowest
    picks = min(slack // weights[lowest], count)
    if picks < 2:
        return -1, 0
    counts, leaves = state.statistics[min(picks, len(state.statistics) - 1)], state.statistics[1]
    savings = (leaves[_WORK] + _PRIOR_LEAF_WORK) / (leaves[_ATTEMPTS] + 1) * (counts[_SUCCESSES] + 1)
    for index in range(
        min(picks - 1, max(count - picks, 1), 8)
    ):  # The node's number of leaves, a binomial coefficient.
        savings *= (count - 1 - index) / (index + 1)
    if state.chosen_counts[level] >= 0:  # The node's bound has failed, and will until several more branches are gone.
        savings *= min(_BRANCHES_PER_SAVING * (picks - 1) / (count - 1), 1)
    if _SAVINGS_FRACTION * savings < counts[_WORK]:
        return -1, 10
    branch, work = _bound_node(state, path, level, weights, slack, candidates, pending)
    counts[_SUCCESSES], counts[_WORK] = counts[_SUCCESSES] + (branch < 0), counts[_WORK] + work
    for word in range(len(pending) * (branch < 0)):
        pending[word] = 0
    return branch, work
