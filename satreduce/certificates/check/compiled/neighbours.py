"""Each point's nearest point of another label, by a vectorised scan of blocks that bounding boxes prune.

A distance is the sum over the axes of min(|difference|, the axis's cap), each squared if `is_squared`. An axis on which
either point is NaN adds 0.
"""

from typing import NamedTuple

import numpy as np

from satreduce.kernels.compiler import Float64Array, Float64Matrix, Int64Array, Int64Matrix, inlined, kernel

_BLOCK_SIZE, _AXES_PER_PASS = 64, 4
_MIN_GROUP_SIZE = 4 * _BLOCK_SIZE  # Labels with fewer points share their blocks.
_PADDING = _MIXED = -1


class PointIndex(NamedTuple):
    """The points, and a copy of them in blocks. `axes` is a multiple of `_AXES_PER_PASS`."""

    points: Float64Matrix  # (points, axes)
    labels: Int64Array  # (points,) Non-negative.
    caps: Float64Array  # (axes,)
    members: Int64Matrix  # (blocks, _BLOCK_SIZE) Indices of points, or `_PADDING`.
    member_labels: Int64Matrix  # (blocks, _BLOCK_SIZE) Likewise their labels.
    block_labels: Int64Array  # (blocks,) The label of all members, or `_MIXED`.
    coordinates: Float64Matrix  # (blocks, axes * _BLOCK_SIZE) The members' points, transposed.
    lows: Float64Matrix  # (axes, blocks) The bounding boxes, NaN where a member is.
    highs: Float64Matrix  # (axes, blocks)


def _split_into_blocks(points: Float64Matrix, members: Int64Array) -> list[Int64Array]:
    """Return the leaves of a k-d tree of `members`. All but the last are full, and that one is padded."""
    if len(members) <= _BLOCK_SIZE:
        return [np.append(members, np.full(_BLOCK_SIZE - len(members), _PADDING))]
    sample = points[members[:: len(members) // _BLOCK_SIZE]]
    axis = abs(sample - sample.mean(axis=0)).sum(axis=0).argmax()
    middle = (len(members) // (2 * _BLOCK_SIZE) or 1) * _BLOCK_SIZE
    members = members[np.argpartition(points[members, axis], middle)]
    return _split_into_blocks(points, members[:middle]) + _split_into_blocks(points, members[middle:])


def build_point_index(axes: Float64Matrix, caps: Float64Array, labels: Int64Array) -> PointIndex:
    """Index the points whose coordinates are the columns of `axes` (axes, points)."""
    labels = np.unique(labels, return_inverse=True)[1]
    padding = -len(axes) % _AXES_PER_PASS if len(axes) else _AXES_PER_PASS
    points, caps = np.ascontiguousarray(np.pad(axes, [(0, padding), (0, 0)]).T), np.pad(caps, (0, padding))
    groups, finite = np.where(np.bincount(labels)[labels] < _MIN_GROUP_SIZE, _MIXED, labels), np.nan_to_num(points)
    leaves = (_split_into_blocks(finite, np.flatnonzero(groups == group)) for group in np.unique(groups))
    members = np.array([block for blocks in leaves for block in blocks])
    blocks = points[np.where(members == _PADDING, members[:, :1], members)].transpose(0, 2, 1).copy()
    member_labels = np.where(members == _PADDING, _PADDING, labels[members])
    box = blocks.min(axis=2).T.copy(), blocks.max(axis=2).T.copy()
    coordinates = blocks.reshape(len(members), -1)
    return PointIndex(points, labels, caps, members, member_labels, groups[members[:, 0]], coordinates, *box)


@inlined
def _compute_term(gap: float, cap: float, is_squared: bool) -> float:
    """Return the term of an axis with the difference `gap`, which counts as 0 if it is negative or NaN."""
    gap = gap if gap > 0 else 0.0
    gap = gap if gap < cap else cap
    return gap * gap if is_squared else gap


@inlined
def _find_minimum(values: Float64Array) -> int:
    """Return the index of the smallest of `values`. numba's `argmin` does not compile without its runtime."""
    best, minimum = 0, np.inf
    for index, value in enumerate(values):
        if value < minimum:
            best, minimum = index, value
    return best


@inlined
def _scan_block(index: PointIndex, point: int, block: int, is_squared: bool, limit: float, sums: Float64Array) -> int:
    """Return how many members of `block` with another label than `point` are nearer to it than `limit`.

    Unless that is 0, `sums` (_BLOCK_SIZE,) then has their distances, and at least `limit` for the other members.
    """
    label, labels, count = index.labels[point], index.member_labels[block], 0
    for slot in range(_BLOCK_SIZE):
        sums[slot] = np.inf if (labels[slot] == label) | (labels[slot] == _PADDING) else 0.0
    for start in range(0, len(index.caps), _AXES_PER_PASS):
        values, caps, others = index.points[point, start:], index.caps[start:], index.coordinates[block]
        value0, value1, value2, value3 = values[0], values[1], values[2], values[3]
        cap0, cap1, cap2, cap3 = caps[0], caps[1], caps[2], caps[3]
        others, count = others[start * _BLOCK_SIZE :], 0
        for slot in range(_BLOCK_SIZE):
            total = sums[slot] + _compute_term(abs(value0 - others[slot]), cap0, is_squared)
            total += _compute_term(abs(value1 - others[slot + _BLOCK_SIZE]), cap1, is_squared)
            total += _compute_term(abs(value2 - others[slot + 2 * _BLOCK_SIZE]), cap2, is_squared)
            total += _compute_term(abs(value3 - others[slot + 3 * _BLOCK_SIZE]), cap3, is_squared)
            sums[slot] = total
            count += total < limit
        if not count:
            break
    return count


@kernel
def scan_neighbours(
    index: PointIndex,
    queries: Int64Array,
    is_squared: bool,
    radius: float,
    is_counting: bool,
    results: Int64Array,
    bounds: Float64Array,
    sums: Float64Array,
) -> None:
    """For each point of `queries`, consider the points of another label at a distance below `radius`.

    `results` (queries,) receives their number if `is_counting`, and otherwise the nearest one, or -1 if there is none.
    `bounds` (blocks,) and `sums` (_BLOCK_SIZE,) are scratch. Invariant: `bounds` has a lower bound on the distance from
    the current point to each block that is not yet scanned.
    """
    for query, point in enumerate(queries):
        for block in range(len(bounds)):
            bounds[block] = np.inf if index.block_labels[block] == index.labels[point] else 0.0
        for axis in range(len(index.caps)):
            value, cap, lows, highs = index.points[point, axis], index.caps[axis], index.lows[axis], index.highs[axis]
            for block in range(len(bounds)):
                below, above = lows[block] - value, value - highs[block]
                bounds[block] += _compute_term(below if below > above else above, cap, is_squared)
        result = 0 if is_counting else -1
        first, limit = _find_minimum(bounds), radius
        for step in range(-1, len(bounds)):  # The nearest box comes first, since it lowers `limit` most.
            block = first if step < 0 else step
            count = _scan_block(index, point, block, is_squared, limit, sums) if bounds[block] < limit else 0
            if is_counting:
                result += count
            elif count:
                slot = _find_minimum(sums)
                result, limit = index.members[block, slot], sums[slot]
            bounds[block] = np.inf
        results[query] = result


def query_neighbours(
    index: PointIndex, queries: Int64Array, is_squared: bool, radius: float, is_counting: bool = False
) -> Int64Array:
    """Return the `results` of `scan_neighbours`."""
    results, bounds = np.empty(len(queries), np.int64), np.empty(len(index.members))
    scan_neighbours(index, queries, is_squared, radius, is_counting, results, bounds, np.empty(_BLOCK_SIZE))
    return results
