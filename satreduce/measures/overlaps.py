"""Pair counts under wildcards or a radius by sorting intervals, while the selected attributes still form classes.

A position is an index into the grouped rows. A row's partners are the rows of its group with another label.
"""

from collections.abc import Iterator

import numpy as np

from satreduce.discernibility.tolerant import TolerantConstraint
from satreduce.kernels.compiler import Int32Array, Int64Array
from satreduce.runtime import cost_model

# With fewer pairs per row than this, visiting them is faster than sorting the rows.
_PAIRS_PER_ROW = 128


def has_classes(constraint: TolerantConstraint) -> bool:
    """Whether the uncovered pairs are exactly those within groups, and numerous enough for sorting to be faster."""
    intervals = constraint.intervals
    if intervals.ordered or constraint.selected & intervals.inexact or constraint.exempt.any():
        return False
    return constraint.grouped_pair_count > _PAIRS_PER_ROW * len(constraint.groups.rows)


def _find_block_ends(constraint: TolerantConstraint) -> tuple[Int32Array, Int32Array]:
    """Return, for each position, the end of its run of equal labels and the end of its group."""
    return constraint.groups.find_partners(constraint.labels)[:2]


def count_partners(constraint: TolerantConstraint) -> Int64Array:
    """Return the number of partners at each position."""
    run_ends, group_ends = _find_block_ends(constraint)
    return np.asarray(np.bincount(group_ends)[group_ends] - np.bincount(run_ends)[run_ends])


def iter_separated_partners(constraint: TolerantConstraint, attributes: Int64Array) -> Iterator[tuple[int, Int64Array]]:
    """Yield the index of each attribute that compares intervals, and how many partners it separates by position."""
    rows, intervals = constraint.groups.rows, constraint.intervals
    run_ends, group_ends = _find_block_ends(constraint)
    for index, attribute in enumerate(attributes.tolist()):
        if intervals.inexact >> attribute & 1:
            lows, highs = intervals.lows[rows, attribute], intervals.highs[rows, attribute]
            yield index, _count_disjoint(group_ends, lows, highs) - _count_disjoint(run_ends, lows, highs)
            constraint.context.add_work(cost_model.estimate_interval_sort(len(rows)))


def _count_disjoint(ends: Int32Array, lows: Int32Array, highs: Int32Array) -> Int64Array:
    """Return, for each interval, how many in its block lie wholly below or above it. `ends` identifies the blocks."""
    blocks = ends.astype(np.int64) << 32
    starts, stops = blocks + lows, blocks + highs
    # Both ranks count all earlier blocks, so those cancel.
    overlapping = np.sort(starts).searchsorted(stops, "right") - np.sort(stops).searchsorted(starts)
    return np.asarray(np.bincount(ends)[ends] - overlapping)
