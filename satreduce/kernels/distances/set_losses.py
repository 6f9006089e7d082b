"""The losses of many unrelated attribute sets, each from a separate search for near rows."""

import numpy as np

from satreduce.kernels.compiler import Float64Array, Int32Array, Int32Matrix, Int64Array, UInt64Matrix, int64, kernel
from satreduce.kernels.distances.points import LATER, NEAREST, Points, find_near_rows


@kernel
def compute_point_losses(
    points: Points,
    sets: UInt64Matrix,
    attribute_order: Int64Array,
    rows: Int32Array,
    thresholds: Float64Array,
    certain_distance: float,
    by_pairs: bool,
    attributes: Int64Array,
    pairs: Int32Matrix,
    distances: Float64Array,
    tile: Float64Array,
    losses: Float64Array,
) -> None:
    """Set `losses[i]` to the loss of `sets[i]`, as `distances.losses` defines it.

    The loss is fuzzy if `certain_distance` is negative, and otherwise crisp. A crisp loss is NaN if rounding may decide
    it, which is when it depends on a distance between `certain_distance` and the row's threshold.

        sets              (set_count, word_count)
        attribute_order   (attribute_count,)       All attributes, in the order in which to add their distances.
        rows, thresholds  (n,)                     The positions of the rows that can lose, and their thresholds.
        attributes        (attribute_count + 1,)   Scratch.
        pairs             (2, 2 * row_count + 1)   Scratch.
        distances         (2 * row_count + 1,)     Scratch.
        tile              (TILE_SIZE,)             Scratch.
        losses            (set_count,)             Output.
    """
    for index in range(len(sets)):
        size = next_row = 0
        for attribute in attribute_order:
            attributes[size] = attribute
            size += int64(sets[index, attribute >> 6] >> np.uint64(attribute & 63)) & 1
        loss = 0.0
        while next_row < len(rows):
            mode, stop_distance = (LATER, -1.0) if by_pairs else (NEAREST, certain_distance)
            row_index, query = next_row, (points, attributes[:size], rows, thresholds, mode, stop_distance)
            next_row, count, _ = find_near_rows(*query, next_row, len(points.ends), 2**62, pairs, distances, tile)
            for pair in range(count):
                while certain_distance < 0 and rows[row_index] != pairs[0, pair]:
                    row_index += 1
                if certain_distance < 0:
                    loss += thresholds[row_index] - distances[pair]
                else:
                    loss += 1.0 if distances[pair] < certain_distance else np.nan
        losses[index] = loss
