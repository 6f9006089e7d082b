"""Choice of cut points for one numeric attribute at a time. docs/discretisation.md defines the methods."""

import math
import os
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from decimal import MAX_PREC, ROUND_FLOOR, Context, Decimal
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from satreduce import limits
from satreduce.errors import InputError, LimitError, format_suggestion
from satreduce.runtime.context import SolveContext
from satreduce.runtime.files import PathLike
from satreduce.table.column import Column, get_code_dtype
from satreduce.table.cuts import Cuts
from satreduce.table.model import Table

_DISCERNIBILITY = "discernibility"
_EXACT = Context(prec=MAX_PREC)
# Significant digits kept of a cut that has no finite decimal form, such as a third.
_CUT_DIGITS = 12


class SortedValues:
    """The distinct numbers that occur in `column`, indexed by increasing rank, with their `codes` and row `counts`."""

    def __init__(self, column: Column) -> None:
        self.column = column
        counts = np.bincount(column.codes, minlength=len(column.values))
        if column.missing is not None:
            counts[column.missing] = 0
        used_codes = counts.nonzero()[0]
        self.codes = used_codes[column.floats[used_codes].argsort()]
        floats = column.floats[self.codes]
        is_tied = floats[1:] == floats[:-1]
        if is_tied.any():  # Numbers that round to the same float are sorted by their exact values.
            ranks = np.flatnonzero(np.append(is_tied, False) | np.append(False, is_tied))
            self.codes[ranks] = self.codes[sorted(ranks.tolist(), key=self.__getitem__)]
        self.counts = counts[self.codes]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rank: int) -> Decimal:
        return self.column.parse_number(self.column.values[self.codes[rank]])

    def get_cut_above(self, rank: int) -> Decimal:
        """Return the midpoint between the numbers at `rank` and `rank + 1`."""
        return _EXACT.multiply(_EXACT.add(self[rank], self[rank + 1]), Decimal("0.5"))


def is_discernibility(spec: object) -> bool:
    """Return whether `spec` names the method that compares rows, which `choose_cuts` does not implement."""
    return isinstance(spec, str) and spec.strip().lower() == _DISCERNIBILITY


def choose_cuts(table: Table, spec: PathLike | Cuts | None, nominal: Iterable[str], context: SolveContext) -> Cuts:
    """Return the cuts that `spec` gives for the attributes of `table` that are not in `nominal`."""
    nominal_names = table.resolve_column_names(nominal)
    method = spec if isinstance(spec, Cuts) else _parse_method(spec, table)
    if isinstance(method, Cuts):
        return Cuts({name: points for name, points in method.items() if name not in nominal_names})
    numeric_columns = (column for column in table.columns if column.numeric)
    return Cuts({column.name: method(SortedValues(column)) for column in context.iter_with_deadline(numeric_columns)})


def _parse_method(spec: object, table: Table) -> Callable[[SortedValues], list[Decimal]] | Cuts:
    """Return the function that computes one column's cuts for `spec`, or the cuts in the file that it names."""
    text = os.fspath(spec) if isinstance(spec, os.PathLike) else str(spec)
    name, _, argument = (part.strip() for part in text.lower().partition(":"))
    if name == "mdl" and not argument:
        if table.decision is None:
            raise InputError("discretising by mdl needs a decision: use quantile:K or uniform:K.")
        return partial(_compute_mdl_cuts, decisions=table.decision.codes)
    if name in ("quantile", "uniform"):
        if not re.fullmatch("[0-9]{1,18}", argument) or (bin_count := int(argument)) < 2:
            raise InputError(f"{text!r} needs a number of intervals, an integer of at least 2, as in {name}:4.")
        value_counts = (len(column.values) for column in table.columns if column.numeric)
        interval_count = sum(bin_count if name == "uniform" else min(bin_count, count) for count in value_counts)
        if interval_count > limits.MAX_INTERVALS:
            raise LimitError(f"{text!r} exceeds the limit of {limits.MAX_INTERVALS:,} intervals in a table.")
        return partial(_compute_quantile_cuts if name == "quantile" else _compute_uniform_cuts, bin_count=bin_count)
    if text.lower().endswith(".json") or os.path.exists(text):
        return Cuts.load(text)
    raise InputError(
        f"unknown discretisation {text!r}: give quantile:K, uniform:K, mdl, {_DISCERNIBILITY} or a JSON file of cuts."
        + format_suggestion(name, ["quantile", "uniform", "mdl", _DISCERNIBILITY])
    )


def _compute_quantile_cuts(values: SortedValues, bin_count: int) -> list[Decimal]:
    if len(values) <= bin_count:
        return [values.get_cut_above(rank) for rank in range(len(values) - 1)]
    cumulative_counts = np.cumsum(values.counts)
    # Take the value at or just below each quantile. The largest value has no cut above it, so use the one before.
    row_indices = np.arange(1, bin_count) * (int(cumulative_counts[-1]) - 1) // bin_count
    ranks = np.minimum(np.searchsorted(cumulative_counts, row_indices, "right"), len(values) - 2)
    return [values.get_cut_above(rank) for rank in sorted(set(ranks.tolist()))]


def _compute_uniform_cuts(values: SortedValues, bin_count: int) -> list[Decimal]:
    if len(values) < 2:
        return []
    low, high = values[0], values[-1]
    totals = (_EXACT.fma(low, bin_count - step, _EXACT.multiply(high, step)) for step in range(1, bin_count))
    return [_divide_rounding_down(total, bin_count, values) for total in totals]


def _divide_rounding_down(total: Decimal, bin_count: int, values: SortedValues) -> Decimal:
    """Return `total / bin_count`, exactly if it terminates. Otherwise round down, but not past any of `values`."""
    # A terminating quotient has at most one more digit for each factor 2 or 5 of the divisor.
    digits = len(total.as_tuple().digits)
    cut = Context(digits + bin_count.bit_length(), ROUND_FLOOR).divide(total, bin_count)
    if _EXACT.multiply(cut, bin_count) == total:
        return cut
    rank_below = bisect_right(values, total, key=lambda number: _EXACT.multiply(number, bin_count)) - 1
    value_range = _EXACT.subtract(values[-1], values[0])
    min_digits = _CUT_DIGITS + max(0, cut.adjusted() - value_range.adjusted())
    digits = max(min_digits, len(values[rank_below].as_tuple().digits))
    return Context(digits, ROUND_FLOOR).divide(total, bin_count)


def _compute_mdl_cuts(values: SortedValues, decisions: NDArray[np.int32]) -> list[Decimal]:
    """Apply Fayyad and Irani's recursive splitting. Each split takes time and memory linear in its rows."""
    if len(values) < 2:
        return []
    rank_by_code = np.full(len(values.column.values), len(values), get_code_dtype(len(values) + 1))
    rank_by_code[values.codes] = np.arange(len(values))
    starts = np.append(0, np.cumsum(values.counts))
    labels = decisions[np.argsort(rank_by_code[values.column.codes], kind="stable")[: starts[-1]]]
    labels = labels.astype(get_code_dtype(int(labels.max()) + 1))
    sizes = np.arange(len(labels) + 1)
    n_log_n = sizes * np.log2(np.maximum(sizes, 1))
    ranks, pending = [], [(0, len(values))]
    while pending:
        low, high = pending.pop()
        split = _find_best_split(labels[starts[low] : starts[high]], starts[low + 1 : high] - starts[low], n_log_n)
        if split is not None:
            ranks.append(low + split)
            pending += [(low, low + split + 1), (low + split + 1, high)]
    return [values.get_cut_above(rank) for rank in sorted(ranks)]


def _find_best_split(labels: NDArray[Any], boundaries: NDArray[Any], n_log_n: NDArray[Any]) -> int | None:
    """Return the index in `boundaries` of the split of least entropy, or None if it fails the MDL criterion.

    `labels` are the decisions of rows sorted by value, and a boundary is the number of rows to the left of a candidate
    cut. `n_log_n[n]` is n * log2(n).
    """
    counts = np.bincount(labels)
    row_count, label_count = len(labels), int(np.count_nonzero(counts))
    if len(boundaries) == 0 or label_count < 2:
        return None
    # For n rows, n * entropy = n log n - sum(c log c) over the label counts c. Adding a row changes one term, by an
    # amount that depends on the number of earlier rows with its label.
    earlier_counts = np.empty(row_count, np.intp)
    earlier_counts[labels.argsort(kind="stable")] = np.arange(row_count) - np.repeat(counts.cumsum() - counts, counts)
    increments = np.diff(n_log_n[: row_count + 1])
    left_bits = n_log_n[boundaries] - np.cumsum(increments[earlier_counts])[boundaries - 1]
    later_counts, right_sizes = counts[labels] - 1 - earlier_counts, row_count - boundaries
    right_bits = n_log_n[right_sizes] - np.cumsum(increments[later_counts][::-1])[right_sizes - 1]
    bits = left_bits + right_bits
    best = int(np.argmax(bits <= bits.min() + 1e-10 * row_count))  # The first boundary that ties for the minimum.
    boundary = int(boundaries[best])
    unsplit_bits = n_log_n[row_count] - n_log_n[counts].sum()
    left_counts = np.bincount(labels[:boundary], minlength=len(counts))
    threshold_bits = (
        math.log2(row_count - 1)
        + math.log2(3**label_count - 2)
        - label_count * unsplit_bits / row_count
        + np.count_nonzero(left_counts) * left_bits[best] / boundary
        + np.count_nonzero(counts - left_counts) * right_bits[best] / (row_count - boundary)
    )
    return best if unsplit_bits - bits[best] > threshold_bits else None
