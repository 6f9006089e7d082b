"""The conditions that weighted rules may have: how they are encoded for the kernels, and how they are written."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from satreduce.kernels.compiler import Int32Array, Int32Matrix, Int64Array
from satreduce.kernels.rule_learning import weighted as kernels
from satreduce.rules.conditions import Condition
from satreduce.rules.training import has_intervals
from satreduce.table.column import Column
from satreduce.table.model import Table
from satreduce.table.values import MISSING_TEXT, strip_unit


class _EncodedAttribute:
    """Ranks the values of `column`, in their order if they have one. The rank after the last is the missing value."""

    def __init__(self, column: Column) -> None:
        self._name, self._has_intervals = column.name, has_intervals(column)
        codes = [code for code in range(len(column.values)) if code != column.missing]
        if column.numeric:
            codes.sort(key=lambda code: column.numbers[code] or 0)
        self._values = [column.values[code] for code in codes]
        rank_by_code = np.full(len(column.values), len(codes), np.int32)
        rank_by_code[codes] = np.arange(len(codes))
        self.ranks: Int32Array = rank_by_code.take(column.codes)
        self.bin_count, is_binary = len(codes) + 1, len(codes) <= 2
        has_order = self._has_intervals or (column.numeric and not is_binary)
        self.kind = kernels.HAS_ORDER * has_order | kernels.HAS_EQUALITY * (not self._has_intervals)
        self.condition_count = 2 if is_binary else 2 * len(codes)

    def get_coarse_ranges(self) -> list[tuple[int, int]]:
        """Return ranges of ranks that partition the values: each value, or for intervals the halves at the median."""
        value_count = len(self._values)
        if not self._has_intervals or value_count < 3:
            return [(rank, rank) for rank in range(self.bin_count)]
        totals = np.bincount(self.ranks, minlength=self.bin_count)[:value_count].cumsum()
        middle = int(abs(2 * totals[:-1] - totals[-1]).argmin())
        return [(0, middle), (middle + 1, value_count - 1), (value_count, value_count)]

    def iter_conditions(self, ranges: list[list[int]]) -> Iterator[Condition]:
        """Yield the conditions for `ranges` of (lowest rank, highest rank, is negated). Bounds are merged."""
        values = [*self._values, MISSING_TEXT]
        if included := [(low, high) for low, high, is_negated in ranges if not is_negated]:
            low, high = max(low for low, _ in included), min(high for _, high in included)
            if low == len(self._values) or (low == high and not self._has_intervals):
                yield Condition(self._name, "=", values[low])
            else:
                yield Condition(self._name, "in", self._format_interval(low, high))
        yield from (Condition(self._name, "!=", values[low]) for low, _, is_negated in sorted(ranges) if is_negated)

    def _format_interval(self, low: int, high: int) -> str:
        if self._has_intervals:
            return f"{self._values[low].partition(', ')[0]}, {self._values[high].partition(', ')[2]}"
        start = f"[{strip_unit(self._values[low])}" if low else "(-inf"
        return f"{start}, {f'{strip_unit(self._values[high])}]' if high + 1 < len(self._values) else 'inf)'}"


@dataclass(frozen=True)
class CoarseTable:
    """A `table` in which each value of an attribute is one condition: `conditions[attribute][code]`."""

    table: Table
    conditions: list[list[tuple[int, int, int, int]]]


class ConditionCodec:
    """Encodes the attributes of `table`, whose measurements are cut into intervals, as `space`."""

    def __init__(self, table: Table, wildcard: bool) -> None:
        self._table, self._attributes = table, list(map(_EncodedAttribute, table.columns))
        starts: Int64Array = np.cumsum([0, *(attribute.bin_count for attribute in self._attributes)])
        bins = np.empty((table.n_rows, len(table.columns)), np.int32)
        for index, attribute in enumerate(self._attributes):
            bins[:, index] = attribute.ranks + starts[index]
        counts = [len(table.columns) * attribute.condition_count for attribute in self._attributes]
        kinds = np.array([attribute.kind for attribute in self._attributes], np.int64)
        self.space = kernels.ConditionSpace(bins, starts, kinds, np.log(counts), wildcard)

    def build_coarse_table(self) -> CoarseTable:
        table, columns, conditions = self._table, [], []
        for index, (attribute, start) in enumerate(zip(self._attributes, self.space.starts.tolist(), strict=False)):
            ranges = attribute.get_coarse_ranges()
            codes = np.searchsorted([high for _, high in ranges], attribute.ranks).astype(np.int32)
            columns.append(Column(str(index), codes, ("",) * len(ranges)))
            conditions.append([(index, start + low, start + high, 0) for low, high in ranges])
        return CoarseTable(Table(table.name, tuple(columns), table.decision, table.row_numbers), conditions)

    def decode_conditions(self, conditions: Int32Matrix) -> tuple[Condition, ...]:
        """Return the encoded `conditions` in the table's values, in the order of its columns."""
        decoded: list[Condition] = []
        for index in np.unique(conditions[:, 0]).tolist():
            start = self.space.starts[index]
            ranges = conditions[conditions[:, 0] == index, 1:] - (start, start, 0)
            decoded += self._attributes[index].iter_conditions(ranges.tolist())
        return tuple(decoded)
