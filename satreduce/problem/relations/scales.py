"""Encodes a table's values as intervals of ranks. Ranks come from exact comparisons of decimals."""

from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from satreduce.discernibility.intervals import UNBOUNDED, Intervals
from satreduce.kernels.compiler import Int32Array, Int32Matrix
from satreduce.kernels.simd import INT32_LANES
from satreduce.table.column import Column
from satreduce.table.model import Table

# One column's intervals, indexed by code: the value's rank, and the highest rank that is indiscernible from it.
Scale = tuple[Int32Array, Int32Array]


def make_nominal_scale(column: Column) -> Scale:
    """Return the scale on which all distinct values of `column` are separated."""
    codes = np.arange(len(column.values), dtype=np.int32)
    return codes, codes.copy()


def rank_keys(keys: Sequence[Decimal | int | None]) -> tuple[Int32Array, list[Decimal | int]]:
    """Return the dense rank of each key, and the sorted distinct keys other than None. None ranks last."""
    distinct_keys = sorted({key for key in keys if key is not None})
    rank_by_key = {key: rank for rank, key in enumerate([*distinct_keys, None])}
    return np.array([rank_by_key[key] for key in keys], np.int32), distinct_keys


def build_intervals(table: Table, scales: Sequence[Scale], wildcard: bool, ordered: bool) -> Intervals:
    """Return each cell's interval. With `wildcard`, missing values become unbounded intervals, in `scales` too."""
    lows, highs = np.empty_like(table.codes), np.empty_like(table.codes)
    inexact = 0
    for attribute, (column, (low, high)) in enumerate(zip(table.columns, scales, strict=True)):
        if wildcard and column.missing is not None:
            low[column.missing], high[column.missing] = -1, UNBOUNDED
        if ordered or (low != high).any() or len(set(low.tolist())) < len(low):
            inexact |= 1 << attribute
        lows[attribute], highs[attribute] = low.take(column.codes), high.take(column.codes)
    return Intervals(_transpose_with_padding(lows), _transpose_with_padding(highs), inexact, ordered)


def _transpose_with_padding(bounds: Int32Matrix) -> Int32Matrix:
    """Return a transposed copy of `bounds`, padded so that a kernel can load a SIMD vector at its last element."""
    transposed = np.empty(bounds.size + INT32_LANES, np.int32)[: bounds.size].reshape(bounds.shape[::-1])
    transposed[:] = bounds.T
    return transposed
