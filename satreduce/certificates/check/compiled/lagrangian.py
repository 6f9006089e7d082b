"""A Lagrangian bound on the loss of a node's completions, which prunes and orders the node's branches.

`inequalities` gives `loss >= constant - gains @ x` for a fractional point. A completion within the loss limit must
therefore gain enough, which the dual of a fractional knapsack problem may refute. That test is in integers. Floats only
choose the knapsack's price and move the point, by projected gradient steps.

If all weights are equal, a sufficient completion can be padded to exactly `picks` candidates, so only those count.
"""

from typing import NamedTuple

import numpy as np

from satreduce.certificates.check.compiled import inequalities
from satreduce.certificates.check.compiled.inequalities import MAX_MULTIPLIER, Inequalities
from satreduce.certificates.check.compiled.search import move_to_front
from satreduce.certificates.check.compiled.witnesses import WitnessLists, extend_lists
from satreduce.kernels.compiler import (
    Float32Array,
    Float32Matrix,
    Float64Array,
    Int32Matrix,
    Int64Array,
    Int64Matrix,
    inlined,
    non_inlined,
)

POINTS_PER_LEVEL = 32
_PRUNED, _UNBOUNDED = -1, -2
_MAX_STEPS, _STEP_SIZE = 8, 0.7
_MAX_PIVOTED_CANDIDATES = 2**10  # With more, sums of terms could overflow 32 bits.
# A node's bound may use this fraction of the estimated work of its last picks, and of the work that it has saved.
_BUDGET_FRACTION, _SAVINGS_FRACTION = 1 / 32, 1 / 2
_MAX_BUDGET, _PRIOR_LEAF_WORK = 2.0**28, 10_000


class LossBound(NamedTuple):
    """One thread's state of the bound.

    Up to `shared_level`, all threads must choose the same branches. So there the bound reads neither `witnesses`, which
    may grow, nor the measured work.
    """

    witnesses: WitnessLists
    initial_witnesses: WitnessLists
    shared_level: int
    loss_limit: int  # A set whose groups lose more is insufficient.
    weights: Int64Array  # (attributes + 1,) Below 2**16, rounded down. If `is_uniform`, all are 1.
    capacity: int  # Unless `is_uniform`, the largest weight of a solution.
    is_uniform: bool
    system: Inequalities
    # (levels, attributes + 1) Each branch's row of `points`, or `_PRUNED`. The dummy's item may be `_UNBOUNDED`, which
    # voids the others.
    branch_points: Int32Matrix
    points: Float32Matrix  # (levels * POINTS_PER_LEVEL, attributes + 1) The points from which the branches start.
    point: Float32Array  # (attributes + 1,) Scratch.
    gains: Int64Matrix  # (2, attributes + 1) Scratch: of one step's inequality, and of the sum over the steps.
    ratios: Float64Array  # (attributes + 1,) Scratch.
    budgets: Float64Array  # (attributes + 1,) The unused work, by the number of picks.
    leaf_statistics: Int64Array  # (2,) The number of nodes with one pick, and their work.


@inlined
def enter_node(bound: LossBound, path: Int64Array) -> bool:
    """Discard the state of the previous node of this level. Return false if the parent pruned `path` (level,)."""
    level = len(path)
    bound.witnesses.depth[0] = min(bound.witnesses.depth[0], level - 1)
    bound.initial_witnesses.depth[0] = min(bound.initial_witnesses.depth[0], level - 1)
    bound.branch_points[level, -1] = _UNBOUNDED
    if level == 1 or bound.branch_points[level - 1, -1] == _UNBOUNDED:
        return True
    return bool(bound.branch_points[level - 1, path[-1]] != _PRUNED)


@inlined
def record_work(bound: LossBound, picks: int, work: int) -> int:
    """Record and return the `work` of a node."""
    bound.leaf_statistics[0] += picks == 1
    bound.leaf_statistics[1] += work * (picks <= 1)
    return work


@inlined
def _sum_weights(bound: LossBound, attributes: Int64Array) -> int:
    total = 0
    for attribute in attributes:
        total += bound.weights[np.uint64(attribute)]
    return total


@inlined
def _estimate_picks(bound: LossBound, candidates: Int64Array, capacity: int, picks: int) -> int:
    """Estimate the size of a completion. `picks` assumes the lowest weight, and so is often near all `candidates`."""
    return min(
        capacity * len(candidates) // max(_sum_weights(bound, candidates), 1) + 2, picks, len(candidates) // 2 + 1
    )


@inlined
def _count_leaves(candidate_count: int, picks: int) -> float:
    """Estimate the number of a node's descendants with one pick."""
    count = 1.0
    for index in range(min(picks - 1, max(candidate_count - picks, 1), 8)):
        count *= max(candidate_count - 1 - index, 0) / (index + 1)
    return count


@non_inlined
def _project_point(point: Float32Array, weights: Int64Array, candidates: Int64Array, capacity: int) -> None:
    """Move `point` (attributes + 1,) into the unit box, with a weight near `capacity` on `candidates`."""
    shift = 0.0
    for _ in range(4):  # Newton's method.
        excess, slope = -float(capacity), 0
        for attribute in candidates:
            value, weight = point[np.uint64(attribute)] + shift, weights[np.uint64(attribute)]
            excess, slope = excess + weight * min(max(value, 0.0), 1.0), slope + weight * (0 <= value <= 1)
        shift -= min(max(excess / max(slope, 1), -0.5), 0.5)
    for attribute in candidates:
        point[attribute] = min(max(point[attribute] + shift, 0.0), 1.0)


@non_inlined
def _solve_knapsack(bound: LossBound, gains: Int64Array, candidates: Int64Array, capacity: int) -> tuple[int, int]:
    """Return a price per weight, and the upper bound that it gives on the `gains` (attributes + 1,) of a completion."""
    weights, ratios, low, high = bound.weights, bound.ratios[: len(candidates)], -np.inf, np.inf
    for index, attribute in enumerate(candidates):
        ratios[index] = gains[np.uint64(attribute)] / max(weights[np.uint64(attribute)], 1)
    for ratio in ratios:  # Find the largest ratio at which the knapsack is full.
        if low < ratio < high:
            weight = 0
            for index in range(len(ratios)):
                weight += weights[np.uint64(candidates[index])] * (ratios[index] >= ratio)
            low, high = (ratio, high) if weight >= capacity else (low, ratio)
    price = int(low) if low > 0 or (bound.is_uniform and low > -np.inf) else 0
    max_gain = price * capacity
    for attribute in candidates:
        max_gain += max(gains[np.uint64(attribute)] - price * weights[np.uint64(attribute)], 0)
    return price, max_gain


@inlined
def _move_point(bound: LossBound, candidates: Int64Array, price: int, step_size: float) -> None:
    """Move the point along the reduced gains. No coordinate that is free to move does so by more than `step_size`."""
    point, slopes, max_slope = bound.point, bound.ratios, 1e-9
    for attribute in candidates:
        slopes[attribute] = slope = bound.gains[0, attribute] / max(bound.weights[attribute], 1) - price
        if point[attribute] < 1 if slope > 0 else point[attribute] > 0:
            max_slope = max(max_slope, abs(slope))
    for attribute in candidates:
        point[attribute] += step_size * slopes[attribute] / max_slope


@non_inlined
def _optimize_multipliers(bound: LossBound, count: int, candidates: Int64Array, capacity: int) -> tuple[int, int]:
    """Set `gains[1]` from `count` inequalities. Return how much of it a completion needs, and the number of steps."""
    gains, totals, total_required = bound.gains[0], bound.gains[1], 0
    for step in range(1, _MAX_STEPS + 1):
        _project_point(bound.point, bound.weights, candidates, capacity)
        constant, loss = inequalities.combine_inequalities(bound.system, count, candidates, bound.point, gains)
        required = constant - MAX_MULTIPLIER * bound.loss_limit
        price, max_gain = _solve_knapsack(bound, gains, candidates, capacity)
        # A weighted sum of the steps' inequalities converges, where the single ones oscillate.
        keeps_sum = step > 1 and max_gain >= required
        total_required = total_required * keeps_sum + step * required
        for attribute in candidates:
            totals[attribute] = totals[attribute] * keeps_sum + step * gains[attribute]
        if max_gain < required or loss < bound.loss_limit:  # In the second case, no multipliers can prune.
            break
        if step > 1 and _solve_knapsack(bound, totals, candidates, capacity)[1] < total_required:
            break
        _move_point(bound, candidates, price, _STEP_SIZE / (step + 2))
    return total_required, step


@non_inlined
def _start_point(bound: LossBound, path: Int64Array, candidates: Int64Array, capacity: int) -> None:
    """Start from the parent's point for the branch `path[-1]`, if there is one."""
    parent = bound.branch_points[len(path) - 1]
    has_point = len(path) > 1 and parent[-1] != _UNBOUNDED
    for attribute in candidates:
        bound.point[attribute] = bound.points[parent[path[-1]], attribute] if has_point else 1 / len(candidates)
    for _ in range(2):
        _project_point(bound.point, bound.weights, candidates, capacity)


@inlined
def _find_best_ratio(bound: LossBound, branches: Int64Array) -> int:
    """Return the index into `branches` of the largest of `gains[1]` per weight."""
    best, best_ratio = 0, -np.inf
    for index, attribute in enumerate(branches):
        ratio = bound.gains[1, attribute] / max(bound.weights[attribute], 1)
        if ratio > best_ratio:
            best, best_ratio = index, ratio
    return best


@non_inlined
def bound_branches(
    bound: LossBound, path: Int64Array, candidates: Int64Array, picks: int, branch_count: int
) -> tuple[int, int]:
    """Replace the branches `candidates[:branch_count]` of `path` (level,). Return their new number, and the work.

    Each round takes the branch with the best gain, and bounds the completions without it. A candidate that its reduced
    gain excludes becomes a branch that `enter_node` rejects, so that the later branches lack it.
    """
    level, is_shared = len(path), len(path) <= bound.shared_level
    witnesses = bound.initial_witnesses if is_shared else bound.witnesses
    if picks < 2 or not branch_count or not witnesses.lists[0, 0]:
        return branch_count, 0
    capacity = picks if bound.is_uniform else bound.capacity - _sum_weights(bound, path)
    mean_picks = picks if bound.is_uniform else _estimate_picks(bound, candidates, capacity, picks)
    leaf_work, budget = float(_PRIOR_LEAF_WORK), 0.0
    if not is_shared:
        leaf_work = (bound.leaf_statistics[1] + _PRIOR_LEAF_WORK) / (bound.leaf_statistics[0] + 1)
        budget = bound.budgets[mean_picks]
    budget = min(budget + _BUDGET_FRACTION * leaf_work * _count_leaves(len(candidates), mean_picks), _MAX_BUDGET)
    if budget < 0:
        bound.budgets[mean_picks] = budget
        return branch_count, 0
    weights, gains, branch_points = bound.weights, bound.gains[1], bound.branch_points[level]
    is_pivoted = bound.is_uniform and witnesses.t_norm == 0 and len(candidates) <= _MAX_PIVOTED_CANDIDATES
    _start_point(bound, path, candidates, capacity)
    work = extend_lists(witnesses, path)
    count = inequalities.choose_witnesses(bound.system, witnesses, level, candidates, bound.point)
    work += witnesses.lists[level, 0] * (8 + len(weights) // 4) + count * len(candidates)
    # `candidates[:start]` are decided, and the undecided branches end at `stop`. `end` follows the last unpruned one.
    start, stop, end, row, branch_points[-1] = 0, branch_count, 0, level * POINTS_PER_LEVEL, 0
    while start < stop and len(candidates) - start >= picks * bound.is_uniform:
        remaining = candidates[start:]
        inequalities.build_inequalities(bound.system, count, remaining, picks * is_pivoted)
        required, step_count = _optimize_multipliers(bound, count, remaining, capacity)
        work += len(remaining) * (count + step_count * (count // 3 + 40))
        price, max_gain = _solve_knapsack(bound, gains, remaining, capacity)
        if max_gain < required:
            break
        for attribute in remaining:
            bound.points[row, attribute], branch_points[attribute] = bound.point[attribute], row
        for index in range(start, len(candidates)):
            attribute = candidates[index]
            if max_gain + gains[attribute] - price * weights[attribute] < required:
                if index >= stop:
                    stop = move_to_front(candidates, index, stop)
                start, branch_points[attribute] = move_to_front(candidates, min(index, stop - 1), start), _PRUNED
        if work > budget:  # The undecided branches stay as they are.
            start = end = stop
        if start < stop:
            start = end = move_to_front(candidates, start + _find_best_ratio(bound, candidates[start:stop]), start)
            if _solve_knapsack(bound, gains, candidates[start:], capacity)[1] < required:
                break
        row = min(row + 1, (level + 1) * POINTS_PER_LEVEL - 1)
    if not is_shared:
        savings = _count_leaves(len(candidates) - end, mean_picks) * (end < branch_count)
        bound.budgets[mean_picks] = budget - work + _SAVINGS_FRACTION * leaf_work * savings
    return end, work
