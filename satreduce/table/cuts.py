"""Cut points that discretise numbers into intervals, and their file format."""

import json
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np

from satreduce.errors import InputError
from satreduce.runtime.context import SolveContext
from satreduce.runtime.files import PathLike, get_display_name, open_atomic_output, read_text
from satreduce.table.column import Column, get_code_dtype
from satreduce.table.model import Table
from satreduce.table.values import MISSING_TEXT, is_number
from satreduce.text.names import quote_name, summarize_names
from satreduce.text.printing import format_count

FORMAT = "satreduce-cuts"
VERSION = 1


class Cuts(Mapping[str, tuple[Decimal, ...]]):
    """An immutable mapping from attribute names to cut points, as tuples of `Decimal`.

    `points` maps each name to strictly increasing numbers. A value equal to a cut belongs to the interval below the
    cut.
    """

    __slots__ = ("_points",)

    def __init__(self, points: Mapping[str, Iterable[Decimal | float | str]]) -> None:
        self._points = {str(name): _parse_cut_points(name, cuts) for name, cuts in points.items()}

    def __getitem__(self, name: str) -> tuple[Decimal, ...]:
        return self._points[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._points)

    def __len__(self) -> int:
        return len(self._points)

    def __hash__(self) -> int:
        return hash(frozenset(self._points.items()))

    def __str__(self) -> str:
        return "\n".join(
            f"{quote_name(name)}: {', '.join(map(_format_cut, cuts)) or 'no cut'}" for name, cuts in self.items()
        )

    def __repr__(self) -> str:
        return f"<Cuts: {format_count(sum(map(len, self.values())), 'cut')} on {format_count(len(self), 'attribute')}>"

    def apply(self, table: Table) -> Table:
        """Return `table` with the values of each attribute in this mapping replaced by intervals.

        `table` must have at least one of these attributes, but need not have all of them.
        """
        return self.apply_in_context(table.reinterpret((), as_numbers=True), SolveContext())

    def apply_in_context(self, table: Table, context: SolveContext) -> Table:
        """Like `apply`, but under the deadline of `context`, for a `table` that `Table.reinterpret` returned."""
        if self and not any(name in self._points for name in table.attributes):
            raise InputError(f"the table has none of the attributes of the cuts: {summarize_names(list(self))}.")
        columns = tuple(
            _bin_column(column, self[column.name]) if column.name in self._points else column
            for column in context.iter_with_deadline(table.columns)
        )
        return replace(table, columns=columns)

    def to_dict(self) -> dict[str, list[float | str]]:
        """Return the cuts as they appear in a result's JSON. A cut that a float would round is a string."""
        return {name: list(map(_to_json_number, cuts)) for name, cuts in self.items()}

    def to_json(self) -> dict[str, Any]:
        """Return the content of a cuts file, including its format version."""
        return {"format": FORMAT, "version": VERSION, "cuts": self.to_dict()}

    @staticmethod
    def from_json(stored: object) -> Cuts:
        """Return the cuts in `stored`: the output of `to_json`, or a result with the key `cuts`."""
        if not isinstance(stored, Mapping) or not isinstance(stored.get("cuts"), Mapping):
            raise InputError('expected saved cuts, or a result with the key "cuts".')
        if stored.get("format") == FORMAT and stored.get("version") != VERSION:
            raise InputError(f"these cuts have format version {stored.get('version')}, not {VERSION}.")
        return Cuts(stored["cuts"])

    def save(self, path: PathLike) -> None:
        """Write the cuts to `path` as JSON."""
        with open_atomic_output(path) as file:
            file.write(json.dumps(self.to_json()).encode() + b"\n")

    @staticmethod
    def load(path: PathLike) -> Cuts:
        """Read the JSON file at `path`, which holds either saved cuts or a result with the key `cuts`."""
        text = read_text(path)
        try:
            return Cuts.from_json(json.loads(text, parse_float=Decimal))
        except (ValueError, ArithmeticError, RecursionError) as error:
            raise InputError(f"cannot read cuts from {get_display_name(path)}: {error}") from None


def _parse_cut_points(name: str, cuts: Iterable[Decimal | float | str]) -> tuple[Decimal, ...]:
    is_list = isinstance(cuts, Iterable) and not isinstance(cuts, str | Mapping)
    texts = list(map(str, cuts)) if is_list else [""]
    if not all(map(is_number, texts)):
        raise InputError(f"the cuts of {name!r} must be a list of numbers.")
    numbers = tuple(map(Decimal, texts))
    if any(low >= high for low, high in pairwise(numbers)):
        raise InputError(f"the cuts of {name!r} must be strictly increasing.")
    return numbers


def _to_json_number(cut: Decimal) -> float | str:
    return float(cut) if Decimal(repr(float(cut))) == cut else str(cut)


def _format_cut(cut: Decimal) -> str:
    if abs(cut.adjusted()) > 20:
        return str(cut)
    text = f"{cut:f}"
    return text.rstrip("0").removesuffix(".") if "." in text else text


def _bin_column(column: Column, cuts: tuple[Decimal, ...]) -> Column:
    """Return `column` with each number replaced by its interval between `cuts`."""
    edges = ["-inf", *map(_format_cut, cuts), "inf"]
    intervals = tuple(f"({low}, {high}{')' if high == 'inf' else ']'}" for low, high in pairwise(edges))
    float_cuts = np.array(cuts, np.float64)
    bins = np.searchsorted(float_cuts, column.floats)
    # Rounding is monotone, so only a value that rounds to the same float as a cut needs an exact comparison.
    for code in np.flatnonzero(bins != np.searchsorted(float_cuts, column.floats, "right")).tolist():
        bins[code] = bisect_left(cuts, column.parse_number(column.values[code]))
    values, missing = intervals, None
    if column.missing is not None:
        values, missing = (*intervals, MISSING_TEXT), len(intervals)
        bins[column.missing] = missing
    codes: Any = bins.astype(get_code_dtype(len(values))).take(column.codes)
    return Column(column.name, codes, values, missing, False, intervals, column.direction)
