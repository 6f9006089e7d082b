"""Rows whose values are intervals of ranks, and the search for the pairs that given attributes do not separate.

Groups of rows are first split into the cells of a grid, as in a spatial join. Within the groups that stay large, a
tree of bounding boxes skips most pairs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

import numpy as np

from satreduce.discernibility.planes import RowGroups
from satreduce.kernels import intervals as kernels
from satreduce.kernels.compiler import (
    Int32Array,
    Int32Matrix,
    Int64Array,
    Int64Matrix,
    UInt8Array,
    UInt64Array,
    UInt64Matrix,
)
from satreduce.kernels.intervals import FLAGS, LABEL, LEAF_SIZE, MAX_CELLS, ROW
from satreduce.runtime import cost_model
from satreduce.runtime.context import SolveContext
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.masks import count_words, list_set_bits, to_words

UNBOUNDED = np.iinfo(np.int32).max  # The upper end of an interval that overlaps all others.

_FIRST_BATCH_PAIRS = 8192
_BATCH_WORDS = 2**16
_PAIRS_PER_ROW_TO_SPLIT, _MIN_PAIRS_TO_SPLIT = 48, 2**18  # The grid is used if the pairs exceed both.
_PAIRS_PER_ROW_TO_SORT = 1024  # Above this, the rows are clustered and the tree of boxes is built.
_AXIS_SAMPLE_ROWS = 1024
_MAX_COPIES_PER_ROW = 1.4  # The mean number of cells of one axis that a row's interval may overlap.
_MAX_PAIR_FRACTION = 0.7  # An axis is used only if it keeps at most this fraction of the pairs.


class _GridAxis:
    """A partition of one attribute's ranks into cells. A row is copied to each cell that its interval overlaps.

    The number of cells is halved, at most three times, until the copies are within `_MAX_COPIES_PER_ROW`.
    `pair_fraction` estimates the fraction of all pairs that share a cell.
    """

    def __init__(self, attribute: int, lows: Int32Array, highs: Int32Array) -> None:
        self.attribute, self._bounds = attribute, (lows, highs)
        self._rank_count = max(int(lows.max()), 0) + 1
        sample = slice(None, None, 1 + len(lows) // _AXIS_SAMPLE_ROWS)
        for halvings in range(4):
            self.cell_count = min(self._rank_count, MAX_CELLS >> halvings)
            first, last = self._find_cells(lows[sample]), self._find_cells(highs[sample])
            opened, closed = (np.bincount(cells, minlength=MAX_CELLS + 1) for cells in (first, last + 1))
            row_fractions = np.cumsum(opened - closed) / len(first)
            if row_fractions.sum() <= _MAX_COPIES_PER_ROW:
                break
        self.pair_fraction = float(row_fractions @ row_fractions)
        self.is_exact = self.cell_count == self._rank_count  # Then the attribute separates no two rows of one cell.

    def split_groups(
        self, entries: Int64Matrix, starts: Int32Array, flag: int
    ) -> tuple[Int64Matrix, Int32Array] | None:
        """Return `entries` and `starts` with each group split by cell, or None if `entries` would more than double."""
        output, counters = np.empty((2 * len(entries), 3), np.int64), np.empty((3, MAX_CELLS), np.int64)
        output_starts = np.empty(len(entries) + MAX_CELLS + 1, np.int32)
        inputs = self._cell_ranges, self.cell_count, flag, entries, starts
        count = kernels.split_into_cells(*inputs, output, output_starts, counters)
        return None if count < 0 else (output[: output_starts[count]], output_starts[: count + 1])

    @cached_property
    def _cell_ranges(self) -> UInt8Array:
        """Each row's first and last cell, packed into one byte."""
        first, last = map(self._find_cells, self._bounds)
        return (first * MAX_CELLS + last).astype(np.uint8)

    def _find_cells(self, ranks: Int32Array) -> Int64Array:
        return ranks.clip(0, self._rank_count - 1).astype(np.int64) * self.cell_count // self._rank_count


@dataclass(frozen=True, eq=False)
class Intervals:
    """An attribute separates two rows if one row's entry in `highs` is below the other's in `lows`.

    Both matrices are (rows, attributes), and are views of flat arrays with padding for vector loads. If `ordered`, the
    lower interval must be that of the row with the lower label, except on the attributes in the mask `unordered`.
    The mask `inexact` has the attributes on which separation is not the same as having different codes.
    """

    lows: Int32Matrix
    highs: Int32Matrix
    inexact: int
    ordered: bool
    unordered: int = 0
    _axes: dict[int, _GridAxis] = field(default_factory=dict)

    def compute_clauses(self, pairs: UInt64Array) -> Clauses:
        """Return the attributes that separate each of the packed `pairs`. A clause may be empty."""
        attribute_count = self.lows.shape[1]
        masks = np.empty((len(pairs), count_words(attribute_count)), np.uint64)
        inputs = cast(Int32Array, self.lows.base), cast(Int32Array, self.highs.base), attribute_count
        kernels.write_interval_clauses(*inputs, self.ordered, pairs, masks)
        if self.unordered:
            symmetric_masks = np.empty_like(masks)
            kernels.write_interval_clauses(*inputs, False, pairs, symmetric_masks)
            masks |= symmetric_masks & to_words(self.unordered, masks.shape[1])
        return Clauses(attribute_count, masks, pairs)

    def get_axis(self, attribute: int, context: SolveContext) -> _GridAxis:
        """Return the grid axis of `attribute`, which is built on first use."""
        if attribute not in self._axes:
            context.add_work(cost_model.estimate_grid_axis(len(self.lows)))
            self._axes[attribute] = _GridAxis(attribute, self.lows[:, attribute], self.highs[:, attribute])
        return self._axes[attribute]


@dataclass(frozen=True, eq=False)
class NearPairSearch:
    """Finds the pairs that `attributes` do not separate and that are not exempt, as `TolerantConstraint` defines it.

    Groups are stored as `entries` (positions, 3), with the columns `ROW`, `LABEL` and `FLAGS`. Bit d of `FLAGS` marks
    a copy of a row outside its first cell on axis d. A pair whose entries share a flag is a duplicate, and is skipped.
    """

    intervals: Intervals
    attributes: int
    exempt: UInt64Matrix
    slots: Int32Array
    context: SolveContext

    def iter_pairs(self, groups: RowGroups, labels: Int32Array) -> Iterator[UInt64Array]:
        """Yield, in batches and exactly once, each such pair of rows that share a group and differ in label."""
        entries = np.zeros((len(groups.rows), 3), np.int64)
        entries[:, ROW], entries[:, LABEL] = groups.rows, groups.gather_labels(labels)
        return self._search_grid(entries, groups.starts, self.attributes, 0)

    def _search_grid(
        self, entries: Int64Matrix, starts: Int32Array, untested: int, depth: int
    ) -> Iterator[UInt64Array]:
        """The first `depth` axes have split the groups. The mask `untested` may still separate rows of one group."""
        labels = entries[:, LABEL].astype(np.int32)
        groups = RowGroups(entries[:, ROW].astype(np.int32), starts, labels)
        begins, ends, pair_count = groups.find_partners(labels)
        if pair_count <= max(_PAIRS_PER_ROW_TO_SPLIT * len(entries), _MIN_PAIRS_TO_SPLIT) or depth == len(self._axes):
            if pair_count:
                yield from self._scan_groups(groups.rows, entries[:, FLAGS].copy(), begins, ends, pair_count, untested)
            return
        axis = self._axes[depth]
        for positions, chunk in groups.iter_chunks():
            unsplit = entries[positions], chunk.starts
            split = axis.split_groups(*unsplit, 1 << depth)
            self.context.add_work(cost_model.estimate_grid_cut(len(chunk.rows)))
            tested = 1 << axis.attribute if split and axis.is_exact else 0
            yield from self._search_grid(*(split or unsplit), untested ^ tested, depth + 1)

    @cached_property
    def _axes(self) -> list[_GridAxis]:
        """The axes that eliminate enough pairs, most selective first. Each needs one of the 63 bits of `FLAGS`."""
        attributes = [] if self.intervals.ordered else list_set_bits(self.attributes)[:63]
        axes = (self.intervals.get_axis(attribute, self.context) for attribute in attributes)
        selective = (axis for axis in axes if axis.pair_fraction <= _MAX_PAIR_FRACTION)
        return sorted(selective, key=lambda axis: axis.pair_fraction)

    def _scan_groups(
        self, rows: Int32Array, flags: Int64Array, begins: Int32Array, ends: Int32Array, pair_count: int, untested: int
    ) -> Iterator[UInt64Array]:
        """Compare each position i of `rows` with the positions `begins[i]:ends[i]` on the attributes `untested`."""
        intervals, attributes = self.intervals, list_set_bits(untested)
        leaf_count = 1 << ((len(rows) - 1) // LEAF_SIZE).bit_length()
        uses_boxes = bool(attributes) and pair_count > _PAIRS_PER_ROW_TO_SORT * len(rows)
        if uses_boxes:
            order = self._cluster_rows(rows, begins, attributes)
            rows, flags = rows[order], flags[order]
        padded = np.concatenate([rows, np.full(-len(rows) % LEAF_SIZE, rows[-1])])
        lows, highs = (_gather_transposed(bounds, padded, attributes) for bounds in (intervals.lows, intervals.highs))
        if unordered := [index for index, attribute in enumerate(attributes) if intervals.unordered >> attribute & 1]:
            # With a mirrored copy of an attribute, the ordered test separates rows in both directions.
            mirror = UNBOUNDED - 1  # No mirrored rank may fall below -1.
            lows, highs = np.vstack([lows, mirror - highs[unordered]]), np.vstack([highs, mirror - lows[unordered]])
        boxes = (np.empty((2 * leaf_count, 0), np.int32),) * 2
        if uses_boxes:
            boxes = _build_box_tree(lows, leaf_count, np.minimum), _build_box_tree(highs, leaf_count, np.maximum)
        inputs = (lows, highs, *boxes, intervals.ordered, rows, flags, begins, ends, self.exempt, self.slots)
        self.context.add_work(cost_model.estimate_box_tree(lows.size))
        position, batch_size = 0, _FIRST_BATCH_PAIRS
        while position < len(rows):
            pairs = np.empty(batch_size + int(ends[position] - begins[position]), np.uint64)
            position, count, work = kernels.find_near_pairs(*inputs, position, 10 * MILLISECOND, pairs)
            self.context.add_work(cost_model.estimate_pair_search(work))
            yield pairs[:count]
            batch_size = min(2 * batch_size, max(_BATCH_WORDS // count_words(intervals.lows.shape[1]), len(rows)))

    def _cluster_rows(self, rows: Int32Array, begins: Int32Array, attributes: list[int]) -> Int64Array:
        """Return a permutation that makes similar rows adjacent within each group and label, so that boxes are small.

        The sort key is `begins`, followed by the leading bits of the rank on each of `attributes`.
        """
        keys = begins.astype(np.int64)
        free_bits = 62 - len(rows).bit_length()
        for attribute in attributes:
            ranks = self.intervals.lows[rows, attribute] + 1
            rank_bits = int(ranks.max()).bit_length()
            key_bits = min(rank_bits, max(3, 18 // len(attributes)), free_bits)
            keys = keys << key_bits | ranks >> (rank_bits - key_bits)
            free_bits -= key_bits
        self.context.add_work(cost_model.estimate_clustering(len(rows), len(rows) * len(attributes)))
        return np.argsort(keys, kind="stable")


def _gather_transposed(bounds: Int32Matrix, rows: Int32Array, attributes: list[int]) -> Int32Matrix:
    """Return `bounds[rows][:, attributes].T`, transposed in blocks that fit the processor's cache."""
    transposed = np.empty((len(attributes), len(rows)), np.int32)
    for start in range(0, len(rows), 4096):
        transposed[:, start : start + 4096] = bounds.take(rows[start : start + 4096], axis=0).T[attributes]
    return transposed


def _build_box_tree(bounds: Int32Matrix, leaf_count: int, combine: np.ufunc) -> Int32Matrix:
    """Return (nodes, attributes): a binary tree in heap order that reduces `bounds` (attributes, positions).

    A leaf combines `LEAF_SIZE` positions. The leaves past the last position repeat the last real leaf.
    """
    boxes = np.empty((2 * leaf_count, len(bounds)), np.int32)
    leaves = combine.reduce(bounds.reshape(len(bounds), bounds.shape[1] // LEAF_SIZE, LEAF_SIZE), axis=2).T
    boxes[leaf_count : leaf_count + len(leaves)], boxes[leaf_count + len(leaves) :] = leaves, leaves[-1]
    size = leaf_count
    while size > 1:
        boxes[size // 2 : size] = combine(boxes[size : 2 * size : 2], boxes[size + 1 : 2 * size : 2])
        size //= 2
    return boxes
