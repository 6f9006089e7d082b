"""A spatial index of the rows on one set of attributes, for the nearest rows with another label."""

import numpy as np

from satreduce.kernels.blocks import BLOCK_SIZE
from satreduce.kernels.compiler import Float32Matrix, Float64Array, Float64Matrix, Int32Array, Int32Matrix, Int64Array
from satreduce.kernels.distances import tree as kernels
from satreduce.kernels.distances.points import INTERVAL, MISSING, SQUARE, Points
from satreduce.runtime import cost_model
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.masks import allocate_aligned_words

_MAX_COORDINATE = 1e15  # Its square is finite in float32. Clipping a coordinate never increases a difference.
_APPROXIMATION_ERROR, _CELLS_PER_COPY = 1e-3, 2**16
_CELLS_PER_TASK, _MAX_SLOTS_PER_TASK = 2**28, 1024  # The first counts the cells of a search that prunes nothing.


class PointIndex:
    """`points` on `attributes`, of which there is at least one. Its distances must be symmetric sums.

    Rows are positions in `points`. Memory is linear in their number.
    """

    def __init__(self, points: Points, attributes: Int64Array, context: SolveContext) -> None:
        self._points, self._context, row_count = points, context, len(points.begins)
        buckets = np.full(2 << row_count.bit_length(), -1, np.int32)
        groups, positions = np.empty((2, row_count), np.int32)
        positions = positions[: kernels.group_equal_rows(points, attributes, buckets, groups, positions)]
        context.add_work(cost_model.estimate_index_setup(row_count * len(attributes), len(positions)))
        lows, highs, caps, magnitudes = _round_coordinates(points, attributes, positions)
        node_counts = [-(-len(positions) // BLOCK_SIZE)]
        while node_counts[-1] > 1:
            node_counts.append(-(-node_counts[-1] // BLOCK_SIZE))
        boxes = allocate_aligned_words(sum(node_counts) * len(attributes) * BLOCK_SIZE).view(np.float32).reshape(2, -1)
        boxes[0], boxes[1] = np.inf, -np.inf
        has_point_rows = highs is lows and (points.distance_kind != SQUARE or (np.ptp(lows, axis=1) <= caps).all())
        tree = kernels.Tree(
            attributes=attributes,
            caps=caps.astype(np.float32),
            lows=boxes[0],
            highs=boxes[1],
            level_starts=np.cumsum([0, *node_counts[:-1]], dtype=np.int64),
            positions=positions,
            skipped=np.empty((len(positions), 2), np.int32),
            has_point_rows=bool(has_point_rows),
            error=float(magnitudes.sum()) * 2.0**-22,
        )
        keys = np.arange(len(positions), dtype=np.uint64)
        kernels.build_tree(tree, points.begins.take(positions), lows, highs, keys)
        order, slots = keys.astype(np.int32), np.empty(len(positions), np.int32)
        slots[order] = np.arange(len(positions))
        self._tree, self._slots = tree._replace(positions=positions.take(order)), slots.take(groups)

    def find_nearest(
        self, rows: Int32Array, bounds: Float64Array, stop_distance: float, count: int
    ) -> tuple[Int32Matrix, Float64Matrix]:
        """Return the `count` nearest partners of each of `rows` and their distances, both (len(rows), count).

        An item is valid only if its distance is below the row's item of `bounds`. Equal partners count once. The search
        for a row may stop once all its distances are at most `stop_distance`. If `count` is above 1, the search is
        approximate, so that it can skip ties.
        """
        tree = self._tree if count == 1 else self._tree._replace(error=-_APPROXIMATION_ERROR)
        row_slots = self._slots.take(rows)
        slot_bounds = np.zeros(len(tree.positions))
        np.maximum.at(slot_bounds, row_slots, bounds)
        slots = np.flatnonzero(slot_bounds).astype(np.int32)  # In this order, consecutive searches share cache lines.
        partners = np.zeros((len(slots) + 1, count), np.int32)
        distances = np.append(slot_bounds.take(slots), np.inf).repeat(count).reshape(-1, count)
        step = min(_CELLS_PER_TASK // len(tree.lows) + 1, _MAX_SLOTS_PER_TASK)

        def search_batch(start: int) -> int:
            batch, query = slice(start, start + step), np.empty((2, len(tree.caps)), np.float32)
            stack = np.empty(kernels.MAX_LEVELS * BLOCK_SIZE, np.float32), np.empty(kernels.MAX_LEVELS, np.uint64)
            inputs = self._points, tree, slots[batch], stop_distance
            return kernels.find_nearest_partners(*inputs, partners[batch], distances[batch], query, *stack)

        work = sum(self._context.map(search_batch, range(0, len(slots), step), step * len(tree.lows) // 64))
        self._context.add_work(cost_model.estimate_pair_search(work))
        indices = np.where(slot_bounds > 0, np.cumsum(slot_bounds > 0) - 1, -1).take(row_slots)
        return (partners[indices] if count == 1 else self._vary_partners(rows, partners[indices])), distances[indices]

    def _vary_partners(self, rows: Int32Array, partners: Int32Matrix) -> Int32Matrix:
        """Give equal `rows` different ones of their equal `partners`, so that many pairs are disjoint."""
        members, sizes = np.argsort(self._slots, kind="stable"), np.bincount(self._slots)
        slots, ranks = self._slots.take(partners), np.argsort(members).take(rows)[:, None]
        return members[(sizes.cumsum() - sizes)[slots] + ranks % sizes[slots]].astype(np.int32)


def _round_coordinates(
    points: Points, attributes: Int64Array, positions: Int32Array
) -> tuple[Float32Matrix, Float32Matrix, Float64Array, Float64Array]:
    """Return the filter's lows and highs (attributes, positions), and each attribute's cap and largest magnitude."""

    def gather_values(values: Float64Matrix) -> Float32Matrix:
        rounded, step = np.empty((len(attributes), len(positions)), np.float32), _CELLS_PER_COPY // values.shape[1] + 1
        for start in range(0, len(attributes), step):
            batch = values[attributes[start : start + step]].take(positions, axis=1)
            rounded[start : start + step] = np.where(batch == MISSING, np.nan, batch) if points.has_missing else batch
        return rounded.clip(-_MAX_COORDINATE, _MAX_COORDINATE, out=rounded)

    with np.errstate(over="ignore"):
        lows = gather_values(points.lows)
    caps = np.minimum(points.caps[0, attributes], 2 * _MAX_COORDINATE)
    magnitudes, missing_distances = np.fmax.reduce(np.abs(lows), axis=1, initial=0), points.missing_distances[0]
    if points.distance_kind == INTERVAL:  # The bounds are ranks, so disjoint intervals have a gap of 1 or more.
        return lows, gather_values(points.highs), caps, magnitudes
    if not points.has_missing:
        return lows, lows, caps, magnitudes
    highs = np.nan_to_num(lows, nan=_MAX_COORDINATE)
    if missing_distances.any():
        return highs, highs, np.minimum(caps, missing_distances[attributes]), magnitudes
    return np.nan_to_num(lows, nan=-_MAX_COORDINATE), highs, caps, magnitudes  # A wildcard overlaps every value.
