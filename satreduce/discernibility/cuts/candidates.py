"""The candidate cuts of a table, numbered as `kernels.cuts` describes."""

from bisect import bisect_right
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property

import numpy as np

from satreduce.kernels.compiler import Int32Matrix, Int64Array, UInt64Array
from satreduce.kernels.cuts.pairs import write_intervals
from satreduce.runtime.context import SolveContext
from satreduce.table.cuts import Cuts
from satreduce.table.discretize import SortedValues
from satreduce.table.model import Table


class CutCandidates:
    """A cut between each two neighbouring values of each numeric column. An attribute is an index into those columns.

    None is omitted: a minimum can need a cut between two rows with the same decision, where it replaces the
    two cuts at the ends of their run.
    """

    def __init__(self, table: Table, context: SolveContext) -> None:
        self.columns = [column for column in table.columns if column.numeric]
        self._values = list(map(SortedValues, context.iter_with_deadline(self.columns)))
        self.offsets: Int64Array = np.cumsum([0, *(max(len(values) - 1, 0) for values in self._values)], dtype=np.int64)
        self.count = int(self.offsets[-1])
        self.positions: Int32Matrix = np.empty((len(self.columns), table.n_rows), np.int32)
        for positions, values, offset in zip(self.positions, self._values, self.offsets.tolist(), strict=False):
            position_by_code = np.full(len(values.column.values), -1, np.int32)
            position_by_code[values.codes] = np.arange(offset, offset + len(values))
            positions[:] = position_by_code.take(values.column.codes)

    @cached_property
    def row_positions(self) -> Int32Matrix:
        return np.ascontiguousarray(self.positions.T)

    @cached_property
    def row_counts(self) -> Int64Array:
        """For each cut, the number of rows with the value just below it."""
        return np.concatenate([values.counts[:-1] for values in self._values])

    def get_attribute(self, cut: int) -> int:
        return bisect_right(self.offsets.data, cut) - 1

    def compute_intervals(self, pairs: UInt64Array) -> tuple[Int32Matrix, Int32Matrix]:
        """Return the start and the stop of the cuts that separate each of `pairs`, on each attribute."""
        starts, stops = np.empty((2, len(pairs), len(self.columns)), np.int32)
        write_intervals(self.row_positions, pairs, starts, stops)
        return starts, stops

    def to_cuts(self, selected: Iterable[int]) -> Cuts:
        """Return the cuts with the numbers `selected`. A numeric column without one becomes a single interval."""
        points = {column.name: list[Decimal]() for column in self.columns}
        for cut in sorted(selected):
            attribute = self.get_attribute(cut)
            values = self._values[attribute]
            points[values.column.name].append(values.get_cut_above(cut - int(self.offsets[attribute])))
        return Cuts(points)
