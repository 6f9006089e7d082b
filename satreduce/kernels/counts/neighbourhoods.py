"""The losses of `counts.losses` on neighbourhoods, one row at a time, in memory that is linear in the rows.

A row's distances to all rows are summed as 16-bit integers, rounded down. The few sums that this leaves near the radius
are computed again in float64. Rows are identified by their positions, as in `distances.points`.
"""

from typing import NamedTuple

import numpy as np

from satreduce.kernels.bits import clear_lowest_bit, find_lowest_bit, make_bit, make_low_mask, popcount
from satreduce.kernels.blocks import BLOCK_SIZE, splat_block, store_block
from satreduce.kernels.compiler import (
    Float64Array,
    Int16Array,
    Int16Matrix,
    Int64Array,
    Int64Matrix,
    UInt64Array,
    inlined,
    int64,
    kernel,
    non_inlined,
)
from satreduce.kernels.counts.losses import (
    SetBatch,
    compute_loss_ratio,
    compute_row_loss,
    count_shared_members,
    exceeds_limit,
    needs_label_counts,
)
from satreduce.kernels.distances.points import Points, add_attribute, compute_distance
from satreduce.kernels.simd import add_int16s, find_int16s_at_least

MAX_TERM = 2**15 - 1
_SCALED_RADIUS = 2**14


class Radius(NamedTuple):
    """Rows are neighbours at a distance below `lower`, and are not from `upper` on. Between the two they are a tie."""

    lower: float
    upper: float
    are_ties_decided: bool  # If so, tied rows are neighbours unless they are in `distant_ties`.
    distant_ties: Int64Array  # Each as `row << 32 | partner`.


class Scratch(NamedTuple):
    """`stride` is the row count, rounded up to a multiple of 64."""

    # A cache of the scaled distances from a row on an attribute, in the line `row % slot_count * attribute_count +
    # attribute`. Threads may share it only if it has every row.
    terms: Int16Matrix  # (slot_count * attribute_count, stride)
    term_rows: Int64Matrix  # (slot_count, attribute_count) The row of each line, initially -1.
    sums: Int16Matrix  # (size + 1, stride) By member count. The first is 0, and `MAX_TERM` for the padding.
    distances: Float64Array  # (stride,)
    neighbours: UInt64Array  # (stride // 64,)
    open_sets: Int64Array  # (set_count,) The sets that are not abandoned come first. Initially 0, 1, 2 and so on.
    has_ties: Int64Array  # (set_count,) Output, from zeros: 1 if the loss omits a row with an undecided tie.
    row_losses: Float64Array  # (row_count,) Output, from zeros: the sum over the sets.
    ratios: Int64Matrix  # (2, row_count) Output: the last set's `compute_loss_ratio` for each row.


@non_inlined
def _fill_terms(
    points: Points, row: int, attribute: int, scale: float, distances: Float64Array, terms: Int16Array
) -> None:
    for first in range(0, len(points.ends), BLOCK_SIZE):
        store_block(distances, first, add_attribute(points, row, attribute, int64(0), first, splat_block(0.0)))
    for partner in range(len(points.ends)):
        terms[partner] = np.int32(min(distances[partner] * scale, MAX_TERM))


@non_inlined
def _recheck_partners(
    points: Points, radius: Radius, row: int, members: Int64Array, first: int, partners: np.uint64
) -> tuple[np.uint64, bool]:
    """Return those of `partners`, a mask from `first` on, that are no neighbours; and whether any tie is undecided."""
    distant, has_tie = np.uint64(0), False
    while partners:
        partner, partners = first + find_lowest_bit(partners), clear_lowest_bit(partners)
        distance = compute_distance(points, row, partner, members)
        is_distant = distance >= radius.upper
        if radius.lower <= distance < radius.upper:
            has_tie = not radius.are_ties_decided
            for pair in radius.distant_ties:
                is_distant |= pair == row << 32 | partner
        distant |= make_bit(partner) * np.uint64(is_distant)
    return distant, has_tie


@inlined
def _count_range(neighbours: UInt64Array, start: int, stop: int) -> int:
    count = 0
    for word in range(start >> 6, (stop + 63) >> 6):
        count += popcount(
            neighbours[np.uint64(word)] & make_low_mask(stop - 64 * word) & ~make_low_mask(start - 64 * word)
        )
    return count


@inlined
def _count_commonest(points: Points, neighbours: UInt64Array) -> tuple[int, int]:
    """Return the highest count of a label among `neighbours`, and the number of labels that have it."""
    max_count = tie_count = start = 0
    while start < len(points.ends):
        count, start = _count_range(neighbours, start, int64(points.ends[start])), int64(points.ends[start])
        max_count, tie_count = max(max_count, count), 1 if count > max_count else tie_count + (count == max_count)
    return max_count, tie_count


@kernel
def accumulate_neighbourhood_losses(
    batch: SetBatch,
    points: Points,
    radius: Radius,
    rows: Int64Array,
    remaining_supports: Int64Array,
    scratch: Scratch,
    index: int,
    open_count: int,
    work_quota: int,
) -> tuple[int, int, int]:
    """Add the losses of `rows[index:]` to the first `open_count` of `scratch.open_sets`, until `work_quota` is reached.

    `remaining_supports[i]` bounds the support of the rows after `rows[i]`. The distances must be symmetric sums.
    Returns the `index` and `open_count` at which to resume, and the work.
    """
    members, sums, neighbours, work = batch.members, scratch.sums, scratch.neighbours, 0
    member_count, stride, scale = members.shape[1], sums.shape[1], _SCALED_RADIUS / radius.upper
    min_uncertain_sum = max(int64(radius.lower * scale) - member_count - 1, 0)  # Each term loses less than 1.
    while index < len(rows) and open_count and work < work_quota:
        row, previous, retained_count, row_loss = rows[index], -1, 0, 0.0
        begin, end = int64(points.begins[row]), int64(points.ends[row])
        term_rows = scratch.term_rows[row % len(scratch.term_rows)]
        first_line = row % len(scratch.term_rows) * len(term_rows)
        for position in range(open_count):
            current = scratch.open_sets[position]
            for level in range(count_shared_members(members, current, previous), member_count):
                attribute = members[current, level]
                if term_rows[attribute] != row:
                    _fill_terms(points, row, attribute, scale, scratch.distances, scratch.terms[first_line + attribute])
                    term_rows[attribute], work = row, work + stride
                for first in range(0, stride, 64):
                    add_int16s(
                        sums, level * stride + first, stride, scratch.terms, (first_line + attribute) * stride + first
                    )
                work += 4 + stride // 32
            previous, size, has_ties = current, 0, False
            for word in range(len(neighbours)):
                offset = member_count * stride + 64 * word
                near = ~find_int16s_at_least(sums, offset, _SCALED_RADIUS + 1)
                uncertain = near & find_int16s_at_least(sums, offset, min_uncertain_sum)
                if uncertain:
                    distant, has_tie = _recheck_partners(points, radius, row, members[current], 64 * word, uncertain)
                    near, has_ties, work = near ^ distant, has_ties or has_tie, work + 30 * popcount(uncertain)
                neighbours[word], size = near, size + popcount(near)
            own_count, work = _count_range(neighbours, begin, end), work + 20 + stride // 16
            max_count, tie_count = own_count, 1
            if needs_label_counts(batch, size, own_count):
                max_count, tie_count = _count_commonest(points, neighbours)
            ratio = compute_loss_ratio(batch, size, own_count, max_count, tie_count)
            scratch.ratios[0, row], scratch.ratios[1, row] = ratio
            loss = 0.0 if has_ties else compute_row_loss(batch, size, own_count, ratio)
            batch.losses[current] += loss
            batch.supports[current] += own_count
            scratch.has_ties[current] |= has_ties
            row_loss += loss
            if exceeds_limit(batch, current, remaining_supports[index]):
                batch.losses[current] = np.inf
            else:
                scratch.open_sets[retained_count] = current
                retained_count += 1
        scratch.row_losses[row] = row_loss
        index, open_count = index + 1, retained_count
    return index, open_count, work
