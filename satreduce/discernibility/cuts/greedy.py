"""The greedy method of the rough-set tools: repeat the cut that separates most of the remaining pairs."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from satreduce.discernibility.cuts.constraint import CutConstraint
from satreduce.discernibility.planes import RowGroups
from satreduce.kernels.cuts.pairs import add_pair_counts, find_best_cut, sort_rows
from satreduce.runtime import cost_model


def iter_greedy_cuts(constraint: CutConstraint, max_cells: float) -> Iterator[int]:
    """Yield cuts until none separates a remaining pair. A tie goes to the first attribute, and then the lowest cut.

    With wildcards, each cut is chosen on a sample of the rows with about `max_cells` pairs times attributes.
    """
    return _sweep_classes(constraint) if constraint.groups_are_classes else _count_listed_pairs(constraint, max_cells)


def _sweep_classes(constraint: CutConstraint) -> Iterator[int]:
    """Each cut takes one pass over the cells of the rows that are still in a group."""
    positions, labels, context = constraint.candidates.positions, constraint.uncut.labels, constraint.context
    orders, lengths = np.empty_like(positions), np.empty(len(positions), np.int64)
    sort_rows(positions, constraint.candidates.offsets, orders, lengths, np.empty(len(labels) + 1, np.int32))
    scratch = np.empty((len(labels), 3), np.int32), np.empty((2, len(labels) + 1), np.int32)
    while groups := constraint.groups:
        context.add_work(cost_model.estimate_refinement(int(lengths.sum())))
        if (cut := find_best_cut(positions, labels, groups.rows, groups.starts, orders, lengths, *scratch)) < 0:
            return
        yield cut
        constraint = constraint.condition_on(1 << cut)


def _count_listed_pairs(constraint: CutConstraint, max_cells: float) -> Iterator[int]:
    """Wildcards leave no classes to count in, so each cut takes one pass over the remaining pairs."""
    candidates, attribute_count = constraint.candidates, len(constraint.candidates.columns)
    stride = math.isqrt(int(constraint.uncut.grouped_pair_count * attribute_count / max_cells)) + 1
    while True:
        differences, cell_count = np.zeros(candidates.count + 1, np.int64), 0
        for pairs in _sample_rows(constraint, stride).iter_pairs():
            add_pair_counts(candidates.row_positions, pairs, differences)
            constraint.context.add_work(cost_model.estimate_value_counts(len(pairs) * attribute_count))
            cell_count += len(pairs) * attribute_count
        gains = differences.cumsum()
        if gains[cut := int(gains.argmax())]:
            yield cut
            constraint = constraint.condition_on(1 << cut)
        elif stride == 1:
            return
        if not gains[cut] or 4 * cell_count < max_cells:
            stride = (stride + 1) // 2


def _sample_rows(constraint: CutConstraint, stride: int) -> CutConstraint:
    """Return the relaxation to each `stride`-th grouped row."""
    groups = constraint.groups
    return replace(constraint, groups=RowGroups(groups.rows[::stride].copy(), np.unique(-(-groups.starts // stride))))
