"""Score every attribute as the next one to select, for forward selection and the other heuristics.

Rows are listed by position in groups, as in `bit_planes`. Within a group, a run is the consecutive rows of one label.
An attribute splits each group into cells of one code, and each run likewise. It has two scores, the columns of `scores`
(attribute_count, 2):

0. The sum of `terms[size]` over the cells of the groups, minus that sum over the cells of the runs. Depending on
   `terms` (row_count + 1,), this is the number of unseparated pairs with different labels, or the conditional entropy.
1. The number of rows in pure cells, which are those with one label.
"""

import math

import numpy as np

from satreduce.kernels.bits import make_bit, make_low_mask, popcount
from satreduce.kernels.compiler import (
    Int32Array,
    Int32Matrix,
    Int64Array,
    Int64Matrix,
    UInt64Array,
    UInt64Matrix,
    inlined,
    int64,
    kernel,
)
from satreduce.kernels.simd import LANES, load, splat, store


@kernel
def find_label_runs(
    labels: Int32Array, starts: Int32Array, terms: Int64Array, run_ends: Int32Array, run_groups: Int32Array
) -> tuple[int, int]:
    """Write each run's end and group. Return the number of runs, and score 0 of the groups before any split.

    `starts` is (group_count + 1,). `labels`, `run_ends` and `run_groups` are (position_count,).
    """
    run_count = score = 0
    for group in range(len(starts) - 1):
        start, end = int64(starts[group]), int64(starts[group + 1])
        score += terms[end - start]
        for position in range(start + 1, end + 1):
            if position == end or labels[np.uint64(position)] != labels[np.uint64(start)]:
                run_ends[run_count], run_groups[run_count] = position, group
                score -= terms[position - start]
                run_count, start = run_count + 1, position
    return run_count, score


@kernel
def transpose_planes(source: UInt64Matrix, start: int, stop: int, target: UInt64Matrix, block: UInt64Matrix) -> None:
    """Transpose the bits of `source[start:stop]` into `target`, one 64 x 64 square in each lane.

        source  (position_count, >= n)         The bit planes by position. Positions after the last repeat it.
        target  (64 * n, position_word_count)  Output. Its rows are whole vectors.
        block   (64, LANES)                    Scratch.

    `start` must be a multiple of `64 * LANES`.
    """
    for first in range(start, stop, 64 * LANES):
        for word in range(len(target) // 64):
            for lane in range(LANES):
                for row in range(64):
                    block[row, lane] = source[np.uint64(min(first + 64 * lane + row, len(source) - 1)), word]
            mask, size = make_low_mask(32), 32
            while size:  # Swap the off-diagonal squares of each size.
                for pair in range(32):
                    offset = LANES * (pair + (pair & -size))
                    upper, lower = load(block, offset), load(block, offset + LANES * size)
                    swapped = ((upper >> splat(size)) ^ lower) & splat(mask)
                    store(block, offset, upper ^ (swapped << splat(size)))
                    store(block, offset + LANES * size, lower ^ swapped)
                size >>= 1
                mask ^= mask << np.uint64(size)
            for bit in range(64):
                store(target, (64 * word + bit) * target.shape[1] + first // 64, load(block, LANES * bit))


@kernel
def unpack_codes(
    planes: Int32Matrix, half_count: int, attributes: Int64Array, cardinalities: Int32Array, codes: Int32Matrix
) -> None:
    """Write the rows of `codes` (attribute_count, row_count) for `attributes`. This inverts `bit_planes.pack_planes`.

    `planes` is (plane_count * half_count, row_count), the transpose of that kernel's output. `cardinalities` is
    (attribute_count,).
    """
    for index in range(len(attributes)):
        attribute = attributes[index]
        values, attribute_bit = codes[attribute], 1 << (attribute & 31)
        for row in range(len(values)):
            values[row] = 0
        plane = 0
        while (cardinalities[attribute] - 1) >> plane:
            half_words = planes[plane * half_count + (attribute >> 5)]
            for row in range(len(values)):
                values[row] |= (1 << plane) & -int64(np.uint32(half_words[row] & attribute_bit) != 0)
            plane += 1


@kernel
def score_by_rows(
    codes: Int32Matrix,
    attributes: Int64Array,
    rows: Int32Array,
    run_ends: Int32Array,
    group_ends: Int32Array,
    terms: Int64Array,
    values: Int32Array,
    cells: Int32Matrix,
    scores: Int64Matrix,
) -> None:
    """Add the scores of `attributes` to `scores`, in one backward pass over the rows for each.

        codes                 (attribute_count, row_count)
        rows                  (position_count,)
        run_ends, group_ends  (position_count,)             Where each position's run and group end.
        values                (position_count,)             Scratch: the attribute's code at each position.
        cells                 (max_cardinality, >= 3)       Scratch.

    `cells[code]` has the latest position with that code, and the number of rows with it so far in that position's group
    and run. A count from another group or run is masked to 0, so that `cells` need not be cleared between them.
    """
    for index in range(len(attributes)):
        attribute = np.uint64(attributes[index])
        for position in range(len(rows)):
            values[position] = codes[attribute, np.uint32(rows[position])]
        for position in range(len(rows)):
            cells[np.uint32(values[position]), 0] = len(rows)
        score = pure_rows = 0
        for position in range(len(rows) - 1, -1, -1):
            unsigned_position = np.uint64(position)
            code = np.uint32(values[unsigned_position])
            latest, old_in_group, old_in_run = cells[code, 0], int64(cells[code, 1]), int64(cells[code, 2])
            in_group = old_in_group & -int64(latest < group_ends[unsigned_position])
            in_run = old_in_run & -int64(latest < run_ends[unsigned_position])
            score += terms[np.uint64(in_group + 1)] - terms[np.uint64(in_group)]
            score -= terms[np.uint64(in_run + 1)] - terms[np.uint64(in_run)]
            # Count the cell if it is pure with this row, and withdraw its earlier count if it was pure without it.
            pure_rows += ((in_group + 1) & -int64(in_group == in_run)) - (in_group & -int64(old_in_group == old_in_run))
            cells[code, 0], cells[code, 1], cells[code, 2] = position, in_group + 1, in_run + 1
        scores[attribute, 0] += score
        scores[attribute, 1] += pure_rows


@inlined
def _count_bits_before(matches: UInt64Matrix, position: int) -> int:
    """Return the number of bits before `position` in the bit set `matches[0]`, whose prefix counts are `matches[1]`."""
    word = np.uint64(position >> 6)
    return int64(matches[1, word]) + int64(popcount(matches[0, word] & (make_bit(position) - np.uint64(1))))


@kernel
def score_by_bits(
    planes: UInt64Matrix,
    stride: int,
    positions: UInt64Array,
    attributes: Int64Array,
    cardinalities: Int32Array,
    group_ends: Int32Array,
    run_ends: Int32Array,
    run_groups: Int32Array,
    terms: Int64Array,
    matches: UInt64Matrix,
    cell_sizes: Int64Array,
    scores: Int64Matrix,
) -> None:
    """Add the scores of `attributes` on the bit set `positions` to `scores`, by counting the bits of each code.

    This is faster than `score_by_rows` for few codes and long runs. `n` exceeds `position_count // 64`.

        planes                (plane_count * stride, n)  Row `p * stride + a`: the positions whose code of a has bit p.
        positions             (n,)
        cardinalities         (attribute_count,)
        group_ends            (group_count,)
        run_ends, run_groups  (run_count,)               From `find_label_runs`.
        matches               (2, n)                     Scratch: the positions with one code, and their prefix counts.
        cell_sizes            (>= group_count,)          Scratch.
    """
    for index in range(len(attributes)):
        attribute = attributes[index]
        score = pure_rows = 0
        for code in range(cardinalities[attribute]):
            for word in range(planes.shape[1]):
                matches[0, word] = positions[word]
            plane = 0
            while (cardinalities[attribute] - 1) >> plane:
                plane_row, inversion = np.uint64(plane * stride + attribute), np.uint64((code >> plane & 1) - 1)
                for word in range(planes.shape[1]):
                    matches[0, word] &= planes[plane_row, word] ^ inversion
                plane += 1
            prefix_count = 0
            for word in range(planes.shape[1]):
                matches[1, word] = prefix_count
                prefix_count += popcount(matches[0, word])
            prefix_count = 0
            for group in range(len(group_ends)):
                size = _count_bits_before(matches, int64(group_ends[group])) - prefix_count
                prefix_count += size
                cell_sizes[group] = size
                score += terms[np.uint64(size)]
            prefix_count = 0
            for run in range(len(run_ends)):
                size = _count_bits_before(matches, int64(run_ends[run])) - prefix_count
                prefix_count += size
                score -= terms[np.uint64(size)]
                pure_rows += size & -int64(size == cell_sizes[np.uint32(run_groups[run])])
        scores[attribute, 0] += score
        scores[attribute, 1] += pure_rows


@kernel
def find_cell_leaders(
    column: Int32Array, rows: Int32Array, starts: Int32Array, first_positions: Int32Array, leaders: Int32Array
) -> None:
    """Set `leaders[i]` to the first position in the group of position i that has the same code in `column`.

    `column` is (row_count,), `rows` and `leaders` are (position_count,), and `starts` is (group_count + 1,).
    `first_positions` (cardinality,) must be filled with -1, and is overwritten.
    """
    for position in range(len(rows)):
        leaders[position] = column[np.uint32(rows[position])]
    for group in range(len(starts) - 1):
        start = starts[group]
        for position in range(np.uint64(start), np.uint64(starts[group + 1])):
            code = np.uint32(leaders[position])
            if first_positions[code] < start:
                first_positions[code] = position
            leaders[position] = first_positions[code]


@kernel
def compute_additive_logarithms(scale: float, logarithms: Int64Array) -> None:
    """Set `logarithms[n]`, which must be 0, to about `scale * log2(n)`, such that log ab = log a + log b exactly.

    Only the logarithms of primes are rounded. A sieve stores a prime factor at each composite number ahead of the loop.
    """
    for number in range(2, len(logarithms)):
        factor = logarithms[number]
        if factor:
            logarithms[number] = logarithms[factor] + logarithms[np.uint32(number) // np.uint32(factor)]
        else:
            logarithms[number] = int64(math.log2(number) * scale + 0.5)
            multiple = number * number
            while multiple < len(logarithms):
                logarithms[multiple] = number
                multiple += number


@kernel
def count_uncovered(columns: UInt64Matrix, attributes: Int64Array, covered: UInt64Array, counts: Int64Array) -> None:
    """Set `counts[i]` to the number of bits of `columns[attributes[i]]` that are not in `covered`.

    `columns` is (attribute_count, n), and `covered` is (n,).
    """
    for index in range(len(attributes)):
        column = columns[attributes[index]]
        count = 0
        for word in range(len(covered)):
            count += popcount(column[word] & ~covered[word])
        counts[index] = count


@kernel
def intersect_by_row(pairs: UInt64Array, clauses: UInt64Matrix, common: UInt64Matrix) -> None:
    """Intersect `common[row]` with the clause of every pair that contains `row`.

    `pairs` is (pair_count,), `clauses` is (pair_count, word_count), and `common` is (row_count, word_count).
    """
    for index in range(len(pairs)):
        row, partner = pairs[index] >> np.uint64(32), np.uint32(pairs[index])
        for word in range(clauses.shape[1]):
            common[row, word] &= clauses[index, word]
            common[partner, word] &= clauses[index, word]
