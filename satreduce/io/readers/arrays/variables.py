"""The variables of an array file, in a form that does not depend on its format."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from satreduce.table.frames import read_arrays
from satreduce.table.raw import RawTable


class UnsupportedTypeError(Exception):
    """A value cannot be part of a table. The message says what it holds, as in `complex numbers`."""


class Matrix(NamedTuple):
    """An array or sparse matrix, with what the file declares about all of its columns."""

    cells: Any
    is_nominal: bool = False
    order: tuple[str, ...] | None = None

    def to_table(self, names: list[str] | None = None) -> RawTable:
        """Return the columns under `names`, which default to a1, a2 and so on."""
        raw = read_arrays(self.cells, None, names)
        for heading in raw.headings if self.is_nominal else ():
            heading.is_nominal, heading.order, heading.is_ranked = True, self.order, self.order is not None
        return raw


def make_matrix(cells: Any) -> Matrix:
    """Return the array `cells` as a matrix. A one-dimensional array is a column."""
    if cells.dtype.kind in "cV":
        raise UnsupportedTypeError("complex numbers" if cells.dtype.kind == "c" else "nested records")
    if cells.ndim > 2:
        raise UnsupportedTypeError(f"an array of {cells.ndim} dimensions")
    return Matrix(cells if cells.ndim == 2 else cells.reshape(-1, 1))


def join_columns(loaders: Mapping[str, Callable[[], Matrix | RawTable]]) -> RawTable:
    """Join the values that `loaders` return into a table. A multi-column value gives `name_1`, `name_2`, ..."""
    table = RawTable([], [])
    for name, load in loaders.items():
        try:
            value = load()
        except UnsupportedTypeError as error:
            raise UnsupportedTypeError(f"{error} in the column {name}") from None
        raw = value.to_table() if isinstance(value, Matrix) else value
        if table.columns and raw.columns and raw.n_rows != table.n_rows:
            raise UnsupportedTypeError("columns of different lengths")
        for number, heading in enumerate(raw.headings, 1):
            suffix = number if heading.is_unnamed else heading.name
            heading.name, heading.is_unnamed = name if len(raw.headings) == 1 else f"{name}_{suffix}", False
        table.headings += raw.headings
        table.columns += raw.columns
    return table


class Variable(NamedTuple):
    """A lazily loaded variable. `load` may raise `UnsupportedTypeError`; if that is known, `shape` is empty."""

    shape: tuple[int, ...]
    load: Callable[[], Matrix | RawTable]
    unsupported_type: str = ""


def make_unreadable_variable(description: str) -> Variable:
    """Return a variable whose `load` raises `UnsupportedTypeError` with `description`."""

    def raise_error() -> Matrix:
        raise UnsupportedTypeError(description)

    return Variable((), raise_error, description)


def load_eagerly(load: Callable[[], Matrix | RawTable]) -> Variable:
    """Return the variable of a value whose shape is known only after `load`."""
    try:
        value = load()
    except UnsupportedTypeError as error:
        return make_unreadable_variable(str(error))
    shape = value.cells.shape if isinstance(value, Matrix) else (value.n_rows, len(value.headings))
    return Variable(shape, lambda: value)
