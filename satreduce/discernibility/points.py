"""A table's rows as points, and the search for near pairs with different labels, in linear memory."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from satreduce.discernibility.intervals import Intervals
from satreduce.errors import LimitError
from satreduce.kernels.blocks import BLOCK_SIZE
from satreduce.kernels.compiler import (
    BoolArray,
    Float64Array,
    Float64Matrix,
    Int32Array,
    Int32Matrix,
    Int64Array,
    UInt64Array,
    UInt64Matrix,
)
from satreduce.kernels.distances import points as kernels
from satreduce.kernels.distances.points import (
    GAUSSIAN,
    INTERVAL,
    LINEAR,
    MISSING,
    NEAREST,
    SQUARE,
    SUM,
    TILE_SIZE,
    Points,
)
from satreduce.runtime import cost_model
from satreduce.runtime.context import SolveContext
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.solver.cnf.masks import allocate_aligned_words, count_words, to_bool_matrix, to_words
from satreduce.table.model import Table

_PAIRS_PER_BATCH, _RANKING_SAMPLE_PAIRS = 2**16, 64
_INDEX_COST_RATIO, _MIN_INDEXED_BATCH = 8, 512
_MAX_MAGNITUDE = 1e100
_MAX_CANCELLATION = 1e3  # A column is translated if its magnitude is at least this multiple of its range.


class Geometry(NamedTuple):
    """The fields of the kernels' `Points`, which documents them, without padding and in the table's row order."""

    lows: Float64Matrix  # (attributes, rows)
    highs: Float64Matrix  # (attributes, rows) The same object as `lows`, unless the values are intervals.
    caps: Float64Matrix  # (2, attributes)
    gaps: Float64Matrix  # (2, attributes)
    shape: int
    combination: int = SUM


class NeighbourPairs(NamedTuple):
    """Parallel arrays: `rows[i]` and `others[i]` are at `distances[i]`."""

    rows: Int32Array
    others: Int32Array
    distances: Float64Array

    def take(self, selection: BoolArray | Int64Array | slice) -> NeighbourPairs:
        return NeighbourPairs(self.rows[selection], self.others[selection], self.distances[selection])

    @property
    def pairs(self) -> UInt64Array:
        """Each pair packed into one word, with `rows` in the high half."""
        return np.asarray(self.rows.astype(np.int64) << 32 | self.others, np.uint64)


def extract_coordinates(table: Table) -> tuple[Float64Matrix, BoolArray]:
    """Return the values (attributes, rows), and whether each attribute is numeric.

    A nominal attribute has its codes, and a missing value is NaN. A column whose magnitude is large for its range is
    translated to start at 0 in exact arithmetic, so that its differences do not suffer cancellation.
    """
    columns, values = table.columns, table.codes.astype(np.float64)
    numeric = np.array(
        [column.numeric and len(column.values) > (column.missing is not None) for column in columns], bool
    )
    for column_values, column, is_numeric in zip(values, columns, numeric, strict=True):
        if is_numeric:
            column.floats.take(column.codes, out=column_values)
        elif column.missing is not None:
            column_values[column.codes == column.missing] = np.nan
    lows, highs = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    magnitudes = np.maximum(np.abs(lows), np.abs(highs))
    is_extreme = numeric & ((magnitudes > _MAX_MAGNITUDE) | ((magnitudes > 0) & (magnitudes < 1 / _MAX_MAGNITUDE)))
    if is_extreme.any():
        name = table.attributes[is_extreme.argmax()]
        raise LimitError(f"the numbers of {name!r} are too large or too small for distances: rescale them.")
    for attribute in np.flatnonzero(numeric & (magnitudes >= _MAX_CANCELLATION * (highs - lows))).tolist():
        numbers = columns[attribute].numbers
        minimum = Fraction(min(number for number in numbers if number is not None))
        translated = [np.nan if number is None else float(Fraction(number) - minimum) for number in numbers]
        values[attribute] = np.take(translated, table.codes[attribute])
    return values, numeric


def build_geometry(
    values: Float64Matrix,
    numeric: BoolArray,
    units: Float64Array,
    cap: float,
    mismatch: float,
    wildcard: bool,
    shape: int,
    combination: int,
) -> Geometry:
    """Scale `values`, from `extract_coordinates`, in place.

    Two numbers differ by at most `cap`, measured in their attribute's entry of `units`. Unequal nominal values differ
    by `mismatch`. So do a missing and a present value, unless `wildcard` makes their difference 0.
    """
    values *= np.where(numeric, np.divide(1, units, out=np.zeros(len(units)), where=units > 0), 2 * mismatch)[:, None]
    values[np.isnan(values)] = MISSING
    caps = np.where(numeric, cap, mismatch)
    gaps = np.full((2, len(caps)), 0.0 if wildcard else mismatch)
    return Geometry(values, values, np.array([caps, caps]), gaps, shape, combination)


def build_code_geometry(codes: Int32Matrix) -> Geometry:
    """Return the geometry in which the distance of two rows is the number of their `codes` that differ."""
    values, caps = codes.astype(np.float64), np.ones((2, len(codes)))
    return Geometry(values, values, caps, caps, LINEAR)


def build_interval_geometry(intervals: Intervals) -> Geometry:
    """Return the geometry in which the distance of two rows is the number of attributes that separate them."""
    attribute_count = intervals.lows.shape[1]
    is_symmetric = _to_bool_array(intervals.unordered, attribute_count) | (not intervals.ordered)
    caps = np.array([is_symmetric, np.ones(attribute_count)], np.float64)
    lows, highs = (bounds.T.astype(np.float64) for bounds in (intervals.lows, intervals.highs))
    return Geometry(lows, highs, caps, caps[::-1].copy(), INTERVAL)


def _to_bool_array(mask: int, length: int) -> BoolArray:
    return to_bool_matrix(to_words(mask, count_words(length))[None], length).ravel()


def allocate_aligned_matrix(row_count: int, column_count: int, multiple: int = BLOCK_SIZE) -> Float64Matrix:
    """Return zeros that start on a cache line, with `column_count` rounded up to a multiple of `multiple`."""
    stride = -(-column_count // multiple) * multiple
    return allocate_aligned_words(row_count * stride).view(np.float64).reshape(row_count, stride)


def _pad_columns(values: Float64Matrix, multiple: int) -> Float64Matrix:
    padded = allocate_aligned_matrix(len(values), values.shape[1], multiple)
    padded[:, : values.shape[1]] = values
    return padded


class LabelledPoints:
    """Distance queries between rows with different labels.

    The methods take and return the table's row indices. The kernels see the rows sorted by label, where row r is at
    `positions[r]`.
    """

    def __init__(self, geometry: Geometry, labels: Int32Array, context: SolveContext) -> None:
        self.geometry, self.context = geometry, context
        self.attribute_count, self.row_count = geometry.lows.shape
        self._sorted_rows = np.argsort(labels, kind="stable").astype(np.int32)
        self.positions = np.argsort(self._sorted_rows).astype(np.int32)
        labels = labels[self._sorted_rows]
        self._label_ranges = [labels.searchsorted(labels, side).astype(np.int32) for side in ("left", "right")]
        self.points = self.project_onto(np.arange(self.attribute_count))
        self._tile = np.zeros(TILE_SIZE)
        is_symmetric = np.array_equal(*geometry.caps)
        self.is_indexable = is_symmetric and geometry.shape != GAUSSIAN and geometry.combination == SUM
        sample = self._sorted_rows[np.linspace(0, self.row_count - 1, _RANKING_SAMPLE_PAIRS).astype(np.int64)]
        distances = self.compute_attribute_distances(sample, sample[::-1])
        # The attributes with the largest distances come first, so that most partial sums exceed their bound early.
        self._attribute_order = np.argsort(-np.minimum(distances, 1).sum(axis=0), kind="stable")

    def project_onto(self, attributes: Int64Array) -> Points:
        """Return the kernels' layout of the points, in which attribute i is `attributes[i]`."""
        geometry = self.geometry

        def build_layouts(values: Float64Matrix) -> tuple[Float64Matrix, Float64Matrix]:
            values = values[attributes].take(self._sorted_rows, axis=1)
            return _pad_columns(values, TILE_SIZE), _pad_columns(values.T, BLOCK_SIZE)

        lows, row_lows = highs, row_highs = build_layouts(geometry.lows)
        if geometry.highs is not geometry.lows:
            highs, row_highs = build_layouts(geometry.highs)
        self.context.add_work(cost_model.estimate_point_setup(lows.size))
        caps, gaps = (_pad_columns(limits[:, attributes], BLOCK_SIZE) for limits in (geometry.caps, geometry.gaps))
        begins, ends = self._label_ranges
        settings = geometry.shape, geometry.combination, bool(lows.max(initial=0) == MISSING)
        return Points(lows, highs, row_lows, row_highs, caps, gaps, begins, ends, *settings)

    def iter_neighbours(
        self,
        selected: int,
        rows: Int32Array,
        bounds: Float64Array | float,
        mode: int,
        accept_below: float = -1,
        batch_size: int = _PAIRS_PER_BATCH,
    ) -> Iterator[NeighbourPairs]:
        """Yield non-empty batches that pair `rows` with rows of other labels at a distance below their `bounds`.

        Distances are over the attributes `selected`. `mode` is `ALL`, `LATER` (only higher labels, so each pair once)
        or `NEAREST` (one neighbour for each row: the nearest, or any at a distance below `accept_below`).
        """
        attributes = self._attribute_order[_to_bool_array(selected, self.attribute_count)[self._attribute_order]]
        positions, bounds = self.positions.take(rows), np.full(len(rows), bounds)
        inputs = self.points, attributes, positions, bounds, mode, accept_below
        capacity = min(batch_size, len(rows)) + 1 if mode == NEAREST else batch_size + self.row_count
        pairs, distances, index = np.empty((2, capacity), np.int32), np.empty(capacity), 0
        buffers, total_work, index_cost = (pairs, distances, self._tile), 0, math.inf
        if mode == NEAREST and selected and self.is_indexable:
            index_cost = cost_model.estimate_index_setup(self.row_count * len(attributes), self.row_count)
        while index < len(rows):
            # A caller may stop early, so the scan goes on until it has cost a fraction of the index.
            remaining_work = total_work * (len(rows) - index) / max(index, 1)
            if total_work >= index_cost / _INDEX_COST_RATIO and remaining_work > 2 * index_cost:
                remainder = rows[index:], bounds[index:], accept_below, batch_size
                yield from self._iter_indexed(self.points, attributes, *remainder)
                return
            quota = int(min(index_cost / _INDEX_COST_RATIO + 1 + total_work, 10 * MILLISECOND))
            index, count, work = kernels.find_near_rows(*inputs, index, batch_size, quota, *buffers)
            self.context.add_work(cost_model.estimate_pair_search(work))
            total_work += work
            if count:
                first_rows, others = self._sorted_rows.take(pairs[:, :count])
                yield NeighbourPairs(first_rows, others, distances[:count].copy())

    def _iter_indexed(
        self,
        points: Points,
        attributes: Int64Array,
        rows: Int32Array,
        bounds: Float64Array,
        accept_below: float,
        batch_size: int,
        partner_count: int = 1,
    ) -> Iterator[NeighbourPairs]:
        """Yield the `partner_count` nearest pairs of `rows` from a spatial index, for ever more rows at a time."""
        from satreduce.discernibility.point_index import PointIndex  # A small table need not wait for it to load.

        point_index, start = PointIndex(points, attributes, self.context), 0
        while start < len(rows):
            batch = slice(start, start := 4 * start + max(4 * batch_size, _MIN_INDEXED_BATCH))
            positions, stop_distance = self.positions.take(rows[batch]), math.nextafter(accept_below, -1)
            partners, distances = point_index.find_nearest(positions, bounds[batch], stop_distance, partner_count)
            if len((found := np.nonzero(distances < bounds[batch, None]))[0]):
                yield NeighbourPairs(rows[batch][found[0]], self._sorted_rows.take(partners[found]), distances[found])

    def find_nearest(
        self,
        selected: int,
        rows: Int32Array,
        bounds: Float64Array | float,
        accept_below: float = -1,
        max_count: float = math.inf,
    ) -> NeighbourPairs:
        """Concatenate the batches of `iter_neighbours` in mode `NEAREST`. This may stop after `max_count` pairs."""
        batches, count = [NeighbourPairs(rows[:0], rows[:0], np.empty(0))], 0
        batch_size = int(min(max_count, len(rows)))
        for batch in self.iter_neighbours(selected, rows, bounds, NEAREST, accept_below, batch_size):
            batches.append(batch)
            if (count := count + len(batch.rows)) >= max_count:
                break
        return batches[-1] if len(batches) < 3 else NeighbourPairs(*map(np.concatenate, zip(*batches, strict=True)))

    def find_nearest_partners(self, rows: Int32Array, count: int, max_term: float = math.inf) -> NeighbourPairs:
        """Pair each of `rows` with its `count` nearest rows of other labels on all attributes, if `is_indexable`.

        No attribute adds more than `max_term` to these distances. The pairs are in order of distance.
        """
        cap = math.sqrt(max_term) if self.geometry.shape == SQUARE else max_term
        points, bounds = self.points._replace(caps=self.points.caps.clip(max=cap)), np.full(len(rows), np.inf)
        batches = self._iter_indexed(points, self._attribute_order, rows, bounds, -1, len(rows), count)
        pairs = next(batches, NeighbourPairs(rows[:0], rows[:0], np.empty(0)))
        return pairs.take(np.argsort(pairs.distances, kind="stable"))

    def compute_losses(
        self, sets: UInt64Matrix, rows: Int32Array, bounds: Float64Array, accept_below: float, by_pairs: bool
    ) -> Float64Array:
        """Return the loss of each of `sets` (sets, words) over `rows`, computed on all threads of the context.

        `bounds` has each row's distance bound. If `accept_below` is positive, the loss counts the rows, or if
        `by_pairs` the pairs, that are near, and is NaN if a distance lies between `accept_below` and the bound. If
        `accept_below` is negative, the loss is fuzzy. See `compute_point_losses`.
        """
        from satreduce.kernels.distances.set_losses import compute_point_losses

        inputs = self._attribute_order, self.positions.take(rows), bounds, accept_below, by_pairs
        losses, work_per_set = np.empty(len(sets)), len(rows) * self.row_count // 2 + 1
        batch_size, capacity = 2 * MILLISECOND // work_per_set + 1, 2 * self.row_count + 1

        def compute_batch(start: int) -> None:
            batch, attributes = slice(start, start + batch_size), np.empty(self.attribute_count + 1, np.int64)
            buffers = attributes, np.empty((2, capacity), np.int32), np.empty(capacity), np.zeros(TILE_SIZE)
            compute_point_losses(self.points, sets[batch], *inputs, *buffers, losses[batch])

        self.context.map(compute_batch, range(0, len(sets), batch_size), batch_size * work_per_set)
        self.context.add_work(len(sets) * work_per_set)
        return losses

    def compute_attribute_distances(self, rows: Int32Array, others: Int32Array) -> Float64Matrix:
        """Return (pairs, attributes): the distance from each of `rows` to its item of `others` on each attribute."""
        distances = np.empty((len(rows), self.points.caps.shape[1]))
        positions = self.positions.take(rows), self.positions.take(others)
        kernels.compute_pair_distances(self.points, *positions, distances)
        self.context.add_work(cost_model.estimate_scoring(distances.size))
        return distances[:, : self.attribute_count]
