"""Linear inequalities for the loss of a node's completions, one for each of some witness pairs of the node.

An inequality is `loss >= constant - gains @ x`, where x marks the attributes that are added. Its pairs belong to
different groups, so the losses add up. `constraints.witnesses` defines pairs, groups and entries.

A point is a fractional x. As int16, it is indexed by attribute and multiplied by `POINT_SCALE`. The inequalities are
float32, and each constant is lowered by more than the rounding error that its inequality can add to a weighted sum.
"""

from typing import Any, NamedTuple

import numpy as np

from satreduce.kernels import blocks
from satreduce.kernels.blocks import (
    BLOCK_SIZE,
    load_float32s,
    multiply_add,
    reduce_block_sum,
    select_if_below,
    splat_float32,
    store_block,
    take_maxima,
    take_minima,
)
from satreduce.kernels.compiler import (
    Float32Array,
    Float64Array,
    Int16Array,
    Int32Array,
    Int64Array,
    UInt64Array,
    inlined,
    int64,
    non_inlined,
)
from satreduce.kernels.constraints.witnesses import Witnesses, get_deficit, get_group, get_offset

POINT_SCALE = 64
EXTRA_COLUMNS = 2  # After an inequality's gains: its constant, and the reciprocal of its maximum loss.
MAX_PIVOTED_COLUMNS = 256  # With more, a sum of terms may be inexact in float32.
# A pair gives no inequality if the point covers this multiple of its deficit, times `POINT_SCALE`. A matching takes the
# pairs below each of its limits in turn.
_MAX_COVERAGE, _MATCHING_COVERAGES = 115, (16, 48, 80)
_MULTIPLIER_SLOPE = 5  # A multiplier goes from 0 to 1 as the violation changes by the maximum loss divided by this.


class Inequalities(NamedTuple):
    """Scratch arrays. A column stands for a candidate attribute."""

    # For each block of inequalities: a block of gains for each column, and then the `EXTRA_COLUMNS`.
    matrix: Float32Array
    sums: Float32Array  # (stride * BLOCK_SIZE,) A block of partial sums for each column.
    point: Float32Array  # (stride + 1,) By column.


class Matching(NamedTuple):
    """Both arrays are empty unless the pairs that count together must share no row. A group is then a row."""

    partner_keys: Int32Array  # (pair_count,) The XOR of the groups of each pair's rows.
    is_matched: Int32Array  # (group_count,) Scratch.


@inlined
def _compute_coverage(terms: Int16Array, point: Int16Array, entry: np.uint64) -> int:
    """Return the terms of `entry` that `point` selects, each clipped to the deficit, times `POINT_SCALE`."""
    total = blocks.splat_int32(0)
    for first in range(0, len(point), BLOCK_SIZE):
        total = blocks.add_int16_products(total, terms, get_offset(entry) + first, get_deficit(entry), point, first)
    return int64(blocks.sum_low_half(total))


@non_inlined
def choose_entries(terms: Int16Array, entries: UInt64Array, point: Int16Array, chosen: UInt64Array) -> int:
    """Write to `chosen` each group's entry that `point` leaves the largest deficit, and return their number."""
    count, group, best_key = 0, -1, 0
    for index in range(len(entries)):  # A key is a positive score followed by an index, so that no step branches.
        entry = entries[index]
        coverage, deficit = _compute_coverage(terms, point, entry), get_deficit(entry)
        key = max(deficit * POINT_SCALE - coverage + 2**30, 0) << 32 | index
        is_new, group = get_group(entry) != group, get_group(entry)
        count += is_new & (best_key > 0)
        if count == len(chosen):
            best_key = 0
            break
        best_key = max(best_key & (int64(is_new) - 1), key & -int64(coverage < _MAX_COVERAGE * deficit))
        chosen[np.uint64(count)] = best_key
    count += best_key > 0
    for index in range(count):
        chosen[index] = entries[np.uint32(chosen[index])]
    return count


@non_inlined
def match_entries(
    witnesses: Witnesses, matching: Matching, entries: UInt64Array, point: Int16Array, chosen: UInt64Array
) -> int:
    """Write to `chosen` a greedy matching of `entries`, the least covered first, and return its size."""
    is_matched, count = matching.is_matched, 0
    for index in range(len(is_matched)):
        is_matched[index] = 0
    for max_coverage in _MATCHING_COVERAGES:
        for entry in entries:
            group = np.uint64(get_group(entry))
            if is_matched[group] or count == len(chosen):
                continue
            other = group ^ np.uint64(
                matching.partner_keys[np.uint32(get_offset(entry)) // np.uint32(witnesses.stride)]
            )
            if not is_matched[other] and _compute_coverage(witnesses.terms, point, entry) < max_coverage * get_deficit(
                entry
            ):
                is_matched[group] = is_matched[other] = 1
                chosen[count], count = entry, count + 1
    return count


@inlined
def _find_pivots(matrix: Float32Array, start: int, stop: int, deficits: Any, picks: int) -> Any:
    """Return, for each lane, an integer near the `picks`-th smallest term of the blocks `matrix[start:stop]`."""
    pivots, factor, one = deficits * splat_float32(1 / 16), 4.0, splat_float32(1)
    for _ in range(5):  # A bisection on a logarithmic scale.
        below = splat_float32(0)
        for offset in range(start, stop, BLOCK_SIZE):
            below += select_if_below(load_float32s(matrix, offset), pivots, one, splat_float32(0))
        pivots *= select_if_below(below, splat_float32(picks), splat_float32(factor), splat_float32(1 / factor))
        factor = np.sqrt(factor)
    return pivots + splat_float32(2.0**23) - splat_float32(2.0**23)  # This rounds to integers.


@non_inlined
def build_inequalities(
    witnesses: Witnesses, entries: UInt64Array, attributes: Int64Array, picks: int, matrix: Float32Array
) -> None:
    """Write to `matrix` the inequalities of `entries`, whose columns are `attributes`.

    If `picks` is positive, they hold only if exactly that many attributes are added. Each then adds a pivot to the
    distance, plus its term's excess over the pivot, which may be negative. That gives a distance that every completion
    reaches, and so a smaller deficit to clip the terms to, and for a crisp loss to divide by.
    """
    block_count, zero, one = -(-len(entries) // BLOCK_SIZE), splat_float32(0), splat_float32(1)
    relative_error = splat_float32((block_count + len(attributes) + 32) * 2.0**-22)
    for block in range(block_count):
        start = block * (len(attributes) + EXTRA_COLUMNS) * BLOCK_SIZE
        stop = start + len(attributes) * BLOCK_SIZE
        for lane in range(BLOCK_SIZE):  # A spare lane has the deficit 0, which makes its inequality trivial.
            entry = entries[block * BLOCK_SIZE + lane] if block * BLOCK_SIZE + lane < len(entries) else np.uint64(0)
            matrix[stop + lane] = get_deficit(entry)
            for column in range(len(attributes)):
                term = witnesses.terms[np.uint64(get_offset(entry) + attributes[column])]
                matrix[np.uint64(start + column * BLOCK_SIZE + lane)] = term
        deficits, pivots = load_float32s(matrix, stop), zero
        if picks:
            pivots = _find_pivots(matrix, start, stop, deficits, picks)
            minima = pivots * splat_float32(picks)  # A lower bound on the sum of any `picks` terms.
            for offset in range(start, stop, BLOCK_SIZE):
                minima -= take_maxima(pivots - load_float32s(matrix, offset), zero)
            pivots = select_if_below(zero, minima, pivots, zero)
            deficits = take_maxima(deficits - take_maxima(minima, zero), zero)
        reciprocals = blocks.divide_floats(one, take_maxima(deficits, one))
        scales = reciprocals if witnesses.max_group_loss == 1 else one
        constants = magnitudes = deficits * scales
        for offset in range(start, stop, BLOCK_SIZE):
            gains = take_maxima(take_minima(load_float32s(matrix, offset) - pivots, deficits), zero - deficits) * scales
            store_block(matrix, offset, gains)
            constants, magnitudes = constants + take_minima(gains, zero), magnitudes + blocks.take_absolute(gains)
        store_block(matrix, stop, constants - relative_error * magnitudes)
        store_block(matrix, stop + BLOCK_SIZE, blocks.divide_floats(reciprocals, scales))


@non_inlined
def combine_inequalities(
    scratch: Inequalities, count: int, point: Float64Array, gains: Float64Array
) -> tuple[float, float]:
    """Add up `count` inequalities, with multipliers from 0 to 1 that rise with their violation at `point`.

    Writes the sum's `gains`. Returns its constant, and the total violation. `point` and `gains` are (column_count,).
    """
    matrix, sums, values, width = scratch.matrix, scratch.sums, scratch.point, len(point) * BLOCK_SIZE
    constants = losses = zero = splat_float32(0)
    values[len(point)] = 0  # The columns are read two at a time.
    for column in range(len(point)):
        values[column] = point[column]
        store_block(sums, column * BLOCK_SIZE, zero)
    for block in range(-(-count // BLOCK_SIZE)):
        start = block * (width + EXTRA_COLUMNS * BLOCK_SIZE)
        even = odd = zero  # Two sums hide the latency of an addition.
        for column in range(0, len(point), 2):
            offset = start + column * BLOCK_SIZE
            even = multiply_add(load_float32s(matrix, offset), splat_float32(values[np.uint64(column)]), even)
            odd = multiply_add(
                load_float32s(matrix, offset + BLOCK_SIZE), splat_float32(values[np.uint64(column + 1)]), odd
            )
        constant = load_float32s(matrix, start + width)
        violations = constant - even - odd
        slopes = load_float32s(matrix, start + width + BLOCK_SIZE) * splat_float32(_MULTIPLIER_SLOPE)
        multipliers = multiply_add(violations, slopes, splat_float32(0.5))
        multipliers = take_minima(take_maxima(multipliers, zero), splat_float32(1))
        constants, losses = multiply_add(multipliers, constant, constants), losses + take_maxima(violations, zero)
        for offset in range(0, width, BLOCK_SIZE):
            total = multiply_add(multipliers, load_float32s(matrix, start + offset), load_float32s(sums, offset))
            store_block(sums, offset, total)
    for column in range(len(gains)):
        gains[column] = reduce_block_sum(load_float32s(sums, column * BLOCK_SIZE))
    return reduce_block_sum(constants), reduce_block_sum(losses)
