"""Integer inequalities `loss >= constant - gains @ x` for some witness pairs of a node. x marks the added attributes.

The pairs are of different groups, so their losses add up. Floats choose the pairs, the pivots and the multipliers, and
any choice of these is valid. Each inner loop runs over the inequalities, so that numba vectorises it.
"""

from typing import NamedTuple

import numpy as np

from satreduce.certificates.check.compiled.witnesses import (
    GROUP_SHIFT,
    SCALE,
    SCALE_BITS,
    WitnessLists,
    get_deficit,
    get_pair,
    reduce_deficit,
)
from satreduce.kernels.compiler import (
    Float32Array,
    Int16Array,
    Int16Matrix,
    Int32Array,
    Int32Matrix,
    Int64Array,
    UInt8Array,
    inlined,
    int64,
    non_inlined,
)

MAX_MULTIPLIER = 256  # The integer for the multiplier 1.
_POINT_SCALE, _MAX_CELLS, _MAX_COUNT = 64, 2**21, 2**14
_MAX_COVERAGE = 2.0  # A pair is omitted if the point covers its deficit this many times.
_MATCHING_COVERAGES = (0.3, 0.8, 1.3)  # A greedy matching takes the pairs below each of these in turn.
_SMOOTHING = 0.2  # A multiplier rises from 0 to 1 while the violation rises by this fraction of the largest loss.


class Inequalities(NamedTuple):
    """Scratch arrays with a column for each inequality."""

    is_crisp: bool
    entries: Int64Array  # (capacity,) The chosen entries.
    terms: Int16Matrix  # (attributes + 1, capacity) How much each attribute alone reduces each deficit.
    gains: Int16Matrix  # (attributes + 1, capacity)
    constants: Int32Array  # (capacity,)
    max_losses: Int32Array  # (capacity,)
    integers: Int32Matrix  # (3, capacity)
    violations: Float32Array  # (capacity,)
    point: Int16Array  # (attributes + 1,) The fractional x, times `_POINT_SCALE`.
    is_matched: UInt8Array  # (rows,) Empty, unless the chosen pairs must share no row.


def allocate_inequalities(width: int, is_crisp: bool, matched_row_count: int) -> Inequalities:
    """`width` is the number of attributes, with the dummy."""
    capacity = min(_MAX_CELLS // width, _MAX_COUNT) | 32  # A power of two would map all rows to one cache set.
    terms, gains = np.empty((2, width, capacity), np.int16)
    integers, violations = np.empty((5, capacity), np.int32), np.empty(capacity, np.float32)
    arrays = np.empty(capacity, np.int64), terms, gains, integers[0], integers[1], integers[2:], violations
    return Inequalities(is_crisp, *arrays, np.zeros(width, np.int16), np.zeros(matched_row_count, np.uint8))


@inlined
def _compute_coverage(witnesses: WitnessLists, entry: int, point: Int16Array) -> float:
    """Return the sum of the terms of `entry`, each clipped to its deficit and weighted by `point` (attributes + 1,)."""
    terms, deficit, total = witnesses.terms[get_pair(entry)], np.int16(get_deficit(entry)), np.int32(0)
    for attribute in range(len(point)):
        total = np.int32(total + min(terms[attribute], deficit) * point[attribute])
    return float(total / _POINT_SCALE)


@non_inlined
def choose_witnesses(
    system: Inequalities, witnesses: WitnessLists, level: int, candidates: Int64Array, point: Float32Array
) -> int:
    """Choose entries of `level` that `point` (attributes + 1,) covers least, fill `terms`, and return their number."""
    entries, chosen, is_matched = (
        witnesses.lists[level, 1 : witnesses.lists[level, 0] + 1],
        system.entries,
        system.is_matched,
    )
    for attribute in range(len(point)):
        system.point[attribute] = 0
    for attribute in candidates:
        system.point[attribute] = point[attribute] * _POINT_SCALE
    count, group, max_shortfall = 0, -1, 0.0
    if len(is_matched):
        for row in range(len(is_matched)):
            is_matched[row] = 0
        for max_coverage in _MATCHING_COVERAGES:
            for entry in entries:
                first, second = witnesses.rows[get_pair(entry), 0], witnesses.rows[get_pair(entry), 1]
                if is_matched[first] | is_matched[second] or count == len(chosen):
                    continue
                if _compute_coverage(witnesses, entry, system.point) < max_coverage * get_deficit(entry):
                    is_matched[first] = is_matched[second] = 1
                    chosen[count], count = entry, count + 1
    else:
        for entry in entries:
            coverage = _compute_coverage(witnesses, entry, system.point)
            if coverage < _MAX_COVERAGE * get_deficit(entry):
                if entry >> GROUP_SHIFT != group:
                    if count == len(chosen):
                        break
                    count, group, max_shortfall = count + 1, entry >> GROUP_SHIFT, -np.inf
                if get_deficit(entry) - coverage > max_shortfall:
                    chosen[count - 1], max_shortfall = entry, get_deficit(entry) - coverage
    for index in range(count):
        terms, deficit = witnesses.terms[get_pair(chosen[index])], get_deficit(chosen[index])
        for attribute in candidates:
            reduced = reduce_deficit(witnesses.t_norm, deficit, terms[np.uint64(attribute)])
            system.terms[np.uint64(attribute), index] = deficit - reduced
    return count


@inlined
def _choose_pivots(system: Inequalities, count: int, candidates: Int64Array, picks: int) -> None:
    """Set `integers[0]` near each pair's `picks`-th smallest term, by geometric bisection, or to 0 if `picks` is."""
    pivots, ranks, factor = system.integers[0], system.integers[1], 4.0
    for index in range(count):
        pivots[index] = get_deficit(system.entries[index]) // 16 + 1 if picks else 0
    for _ in range(5 if picks else 0):
        for index in range(count):
            ranks[index] = 0
        for attribute in candidates:
            terms = system.terms[attribute]
            for index in range(count):
                ranks[index] += np.int32(terms[index]) < pivots[index]
        larger, smaller, factor = np.float32(factor), np.float32(1 / factor), np.sqrt(factor)
        for index in range(count):
            pivot = np.int32(np.float32(pivots[index]) * (larger if ranks[index] < picks else smaller))
            pivots[index] = min(pivot, np.int32(SCALE))


@non_inlined
def build_inequalities(system: Inequalities, count: int, candidates: Int64Array, picks: int) -> None:
    """Derive `count` inequalities for the sets of exactly `picks` of `candidates`, or of any size if `picks` is 0.

    For any pivot p, the terms t of such a set add up to a base, `picks * p - sum(max(p - t, 0))` over all candidates,
    plus `t - p` for each added candidate above p, plus `p - t` for each omitted one below p. None of these summands is
    negative, so each can be clipped to the deficit that the base leaves. A crisp loss is scaled from that to `SCALE`.
    """
    _choose_pivots(system, count, candidates, picks)
    pivots, deficits, factors, constants = system.integers[0], system.integers[1], system.integers[2], system.constants
    for index in range(count):
        deficits[index] = picks * pivots[index]  # The base, at first.
    for attribute in candidates:
        terms = system.terms[attribute]
        for index in range(count):
            deficits[index] -= max(np.int32(pivots[index] - terms[index]), np.int32(0))
    for index in range(count):
        pivots[index] *= deficits[index] > 0  # The pivot 0 has the base 0.
        deficits[index] = deficit = max(get_deficit(system.entries[index]) - max(deficits[index], 0), 0)
        system.max_losses[index] = constants[index] = SCALE if system.is_crisp and deficit else deficit
        factors[index] = np.uint32(SCALE * SCALE) // np.uint32(deficit) + 1 if system.is_crisp and deficit else SCALE
    for attribute in candidates:
        terms, gains = system.terms[attribute], system.gains[attribute]
        for index in range(count):
            excess = np.int32(terms[index] - pivots[index])
            summand = min(np.int32(max(excess, np.int32(-excess))), deficits[index])
            summand = np.int32(np.int32(summand * factors[index] + SCALE - 1) >> SCALE_BITS)  # Rounded up.
            gains[index] = -summand if excess < 0 else summand
            constants[index] -= summand if excess < 0 else 0


@non_inlined
def combine_inequalities(
    system: Inequalities, count: int, candidates: Int64Array, point: Float32Array, gains: Int64Array
) -> tuple[int, int]:
    """Add up the inequalities, with larger multipliers for those that `point` violates more.

    `point` and the resulting `gains` have the shape (attributes + 1,). Returns the resulting constant, which like
    `gains` is multiplied by `MAX_MULTIPLIER`; and the loss of `point`.
    """
    violations, multipliers, constant, loss = system.violations, system.integers[0], 0, 0
    for index in range(count):
        violations[index] = system.constants[index]
    for attribute in candidates:
        row, value = system.gains[attribute], point[attribute]
        for index in range(count if value else 0):
            violations[index] -= value * np.float32(row[index])
    for index in range(count):
        slope = np.float32(MAX_MULTIPLIER / _SMOOTHING) / np.float32(np.int32(system.max_losses[index] + 1))
        multiplier = np.int32(violations[index] * slope + np.float32(MAX_MULTIPLIER / 2))
        multipliers[index] = min(max(multiplier, np.int32(0)), np.int32(MAX_MULTIPLIER))
        constant += multipliers[index] * system.constants[index]
        loss += int64(max(np.int32(violations[index]), np.int32(0)))
    for attribute in candidates:
        row, total = system.gains[attribute], 0
        for index in range(count):
            total += multipliers[index] * row[index]
        gains[attribute] = total
    return constant, loss
