"""Kernels that grow a weighted rule and fit its weight. `rules.weighted_model` describes the model.

`bins` (row_count, attribute_count) numbers the values of all attributes consecutively. A condition is a row of four
integers: the attribute, the lowest and the highest bin of a range, and 1 if the range is negated.
"""

from typing import NamedTuple

import numpy as np

from satreduce.kernels.compiler import (
    Float64Array,
    Float64Matrix,
    Int32Array,
    Int32Matrix,
    Int64Array,
    inlined,
    int64,
    kernel,
    non_inlined,
)

HAS_EQUALITY, HAS_ORDER = 1, 2  # The flags of `ConditionSpace.kinds`.
_MIN_HESSIAN, _MIN_IMPROVEMENT, _GAIN_DAMPING, _MAX_STEP = 1e-9, 1e-6, 1.0, 2.0
_LOOKAHEAD = 2  # A rule stops growing after this many conditions that do not improve it.


class ConditionSpace(NamedTuple):
    """The conditions that a rule may have."""

    bins: Int32Matrix
    starts: Int64Array  # (attribute_count + 1,) Each attribute's first bin. Its last bin is the missing value.
    kinds: Int64Array  # (attribute_count,)
    penalties: Float64Array  # (attribute_count,) The loss that a condition must save, in nats.
    wildcard: bool  # Whether a missing value satisfies every condition.


class GrowthState(NamedTuple):
    """The input and the scratch space of `grow_rule`."""

    rows: Int32Array  # (sample_size,)
    derivatives: Float64Matrix  # (row_count, 2) The gradient and the negated Hessian of each row's log-likelihood.
    total_gradient: float  # Over `rows`.
    total_hessian: float
    matched_rows: Int32Array  # (sample_size,) Scratch.
    histogram: Float64Matrix  # (bin_count, 2) Scratch.
    best_condition: Int64Array  # (4,) Scratch.
    work: Int64Array  # (1,) Incremented by the work done.


@kernel
def filter_rows(space: ConditionSpace, conditions: Int32Matrix, skipped: int, rows: Int32Array, out: Int32Array) -> int:
    """Write to `out` the `rows` that satisfy all `conditions` but the one at index `skipped`. Return their count."""
    count = len(rows)
    for index in range(count):
        out[index] = rows[index]
    for index in range(len(conditions)):
        if index != skipped:
            attribute, low, high = conditions[index, 0], conditions[index, 1], conditions[index, 2]
            is_negated, wildcard_bin = conditions[index, 3] > 0, space.starts[attribute + 1] - 1
            candidate_count, count = count, 0
            for row in out[:candidate_count]:
                value = space.bins[np.uint32(row), np.uint32(attribute)]
                out[np.uint64(count)] = row
                count += (((low <= value) & (value <= high)) != is_negated) | (space.wildcard & (value == wildcard_bin))
    return count


@inlined
def _estimate_gain(state: GrowthState, gradient: float, hessian: float) -> float:
    """Return the log-likelihood that one Newton step gains, on the rule's weight and the intercept together.

    It is negative if the weight would be.
    """
    fraction = hessian / state.total_hessian
    gradient -= fraction * state.total_gradient
    return gradient * abs(gradient) / (2 * (hessian * (1 - fraction) + _GAIN_DAMPING))


@inlined
def _keep_if_better(
    state: GrowthState, best_score: float, score: float, attribute: int, low: int, high: int, is_negated: int
) -> float:
    if score <= best_score + _MIN_IMPROVEMENT:
        return best_score
    best = state.best_condition
    best[0], best[1], best[2], best[3] = attribute, low, high, is_negated
    return score


@non_inlined
def _find_best_condition(
    space: ConditionSpace, state: GrowthState, conditions: Int32Matrix, skipped: int
) -> tuple[float, float]:
    """Find the best condition to add to `conditions`, of which the one at index `skipped` is left out.

    Return the rule's score, which is its gain minus its penalties, without and with `state.best_condition`. The latter
    is -inf if no condition excludes a row.
    """
    histogram, gradient, hessian, penalty = state.histogram, 0.0, 0.0, 0.0
    for index in range(len(conditions)):
        penalty += space.penalties[conditions[index, 0]] * (index != skipped)
    for value in range(len(histogram)):
        histogram[value, 0] = histogram[value, 1] = 0
    row_count = filter_rows(space, conditions, skipped, state.rows, state.matched_rows)
    for row in state.matched_rows[:row_count]:
        row_gradient, row_hessian = state.derivatives[row, 0], state.derivatives[row, 1]
        gradient, hessian = gradient + row_gradient, hessian + row_hessian
        for value in space.bins[row]:
            histogram[np.uint32(value), 0] += row_gradient
            histogram[np.uint32(value), 1] += row_hessian
    state.work[0] += row_count * len(space.kinds) + 3 * len(state.rows) + 8 * len(histogram)
    best = -np.inf
    for attribute in range(len(space.kinds)):
        first, missing, kind = space.starts[attribute], space.starts[attribute + 1] - 1, space.kinds[attribute]
        total_penalty = penalty + space.penalties[attribute]
        # The sums over the rows that satisfy every range, and over the rows that have a value.
        base_gradient, base_hessian = histogram[missing, 0] * space.wildcard, histogram[missing, 1] * space.wildcard
        known_gradient, known_hessian = gradient - histogram[missing, 0], hessian - histogram[missing, 1]
        for is_negated in range(2):  # Equality goes first, since it is the easiest to read and so should win a tie.
            for value in range(first if kind & HAS_EQUALITY else missing, missing + (not space.wildcard)):
                value_gradient, value_hessian = histogram[value, 0], histogram[value, 1]
                if 0 < value_hessian < hessian - base_hessian - _MIN_HESSIAN:
                    if is_negated:
                        gain = _estimate_gain(state, gradient - value_gradient, hessian - value_hessian)
                    else:
                        gain = _estimate_gain(state, base_gradient + value_gradient, base_hessian + value_hessian)
                    best = _keep_if_better(state, best, gain - total_penalty, attribute, value, value, is_negated)
        low_gradient = low_hessian = 0.0
        for value in range(first, missing - 1 if kind & HAS_ORDER else first):
            low_gradient, low_hessian = low_gradient + histogram[value, 0], low_hessian + histogram[value, 1]
            if histogram[value, 1] and low_hessian < known_hessian - _MIN_HESSIAN:
                gain = _estimate_gain(state, base_gradient + low_gradient, base_hessian + low_hessian)
                best = _keep_if_better(state, best, gain - total_penalty, attribute, first, value, int64(0))
                high_gradient, high_hessian = known_gradient - low_gradient, known_hessian - low_hessian
                gain = _estimate_gain(state, base_gradient + high_gradient, base_hessian + high_hessian)
                best = _keep_if_better(state, best, gain - total_penalty, attribute, value + 1, missing - 1, int64(0))
    return _estimate_gain(state, gradient, hessian) - penalty, best


@inlined
def _copy_condition(source: Int64Array | Int32Array, target: Int32Array) -> None:
    for field in range(4):
        target[field] = source[field]


@kernel
def grow_rule(space: ConditionSpace, state: GrowthState, conditions: Int32Matrix, length: int) -> tuple[int, float]:
    """Improve the rule `conditions[:length]` by local search, and return its new length and its score.

    Conditions are added greedily, up to `len(conditions)`. Then each is replaced or removed while the score rises.
    """
    score, best_length, is_first = -np.inf, length, True
    while length - best_length < _LOOKAHEAD:
        current_score, longer_score = _find_best_condition(space, state, conditions[:length], int64(-1))
        if is_first and length:
            score = current_score
        if longer_score == -np.inf or length == len(conditions):
            break
        _copy_condition(state.best_condition, conditions[length])
        length, is_first = length + 1, False
        if longer_score > score:
            score, best_length = longer_score, length
    length, index, unchanged_count = best_length, 0, 0
    while length > 1 and unchanged_count < length:
        shorter_score, replaced_score = _find_best_condition(space, state, conditions[:length], index)
        unchanged_count += 1
        if shorter_score >= max(score - _MIN_IMPROVEMENT, replaced_score):
            length, score, unchanged_count = length - 1, shorter_score, 0
            _copy_condition(conditions[length], conditions[index])
        elif replaced_score > score + _MIN_IMPROVEMENT:
            score, unchanged_count = replaced_score, 1
            _copy_condition(state.best_condition, conditions[index])
        index = (index + 1) % length
    return length, score


class Scores(NamedTuple):
    """The model's scores of the training rows."""

    exponentials: Float64Matrix  # (decision_count, row_count) The exponential of each score.
    totals: Float64Array  # (row_count,) Their sums over the decisions.
    labels: Int32Array  # (row_count,)
    noise_odds: float  # The probability of drawing one given label at random, over that of following the scores.


@inlined
def _compute_derivatives(scores: Scores, decision: int, row: np.uint32) -> tuple[float, float]:
    """Return the gradient and the negated Hessian for the score of `decision`, as in a step of the EM algorithm."""
    label, inverse_total = np.uint32(scores.labels[row]), 1 / scores.totals[row]
    probability = min(scores.exponentials[np.uint32(decision), row] * inverse_total, 1.0)
    label_probability = scores.exponentials[label, row] * inverse_total
    reliability = label_probability / (label_probability + scores.noise_odds)  # The chance that the label is no noise.
    return reliability * ((label == decision) - probability), reliability * probability * (1 - probability)


@kernel
def compute_derivatives(scores: Scores, decision: int, derivatives: Float64Matrix) -> None:
    """Fill `derivatives` (row_count, 2) for `GrowthState`. Each Hessian is positive, to show that a bin has rows."""
    for row in range(len(derivatives)):
        gradient, hessian = _compute_derivatives(scores, decision, np.uint32(row))
        derivatives[row, 0], derivatives[row, 1] = gradient, max(hessian, 1000 * _MIN_HESSIAN)


@kernel
def add_weight(scores: Scores, decision: int, rows: Int32Array, weight: float) -> None:
    """Add `weight` to the score of `decision` in `rows`."""
    factor, exponentials = np.exp(weight), scores.exponentials[decision]
    for row in rows:
        previous = exponentials[np.uint32(row)]
        exponentials[np.uint32(row)] = previous * factor
        # The maximum guards against cancellation.
        scores.totals[np.uint32(row)] = max(scores.totals[np.uint32(row)] - previous, 0.0) + previous * factor


@kernel
def update_weight(
    scores: Scores, decision: int, rows: Int32Array, weight: float, slope: float, ridge: float, min_weight: float
) -> float:
    """Take one Newton step on the `weight` that `rows` add to `decision`. Update `scores`, and return the new weight.

    The penalty is `slope * weight + ridge * weight ** 2 / 2`.
    """
    gradient, hessian = -slope - ridge * weight, ridge
    for row in rows:
        row_gradient, row_hessian = _compute_derivatives(scores, decision, np.uint32(row))
        gradient, hessian = gradient + row_gradient, hessian + row_hessian
    step = max(min(gradient / hessian, _MAX_STEP), -_MAX_STEP, min_weight - weight)
    add_weight(scores, decision, rows, step)
    return weight + step
