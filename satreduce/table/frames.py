"""Conversion of data frames and arrays to raw tables."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satreduce.errors import InputError
from satreduce.limits import check_shape
from satreduce.table.column import get_code_dtype
from satreduce.table.raw import Heading, RawColumn, RawTable, factorize, factorize_objects
from satreduce.table.values import format_cell

# Cells transposed at a time, so that a block stays in the processor's cache.
_BLOCK_CELLS = 2**16
# Integers that span less than this are encoded with a look-up table, with no sorting.
_MAX_DENSE_SPAN = 2**16


def read_frame(frame: Any) -> RawTable:
    """Return a pandas, polars or pyarrow `frame` as a raw table."""
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        check_shape(len(frame), len(frame.columns), "the table")
        pairs = [_read_pandas_column(str(name), series) for name, series in frame.items()]
        raw, index = RawTable([heading for heading, _ in pairs], [cells for _, cells in pairs]), frame.index
        if not (index.dtype.kind == "i" and np.array_equal(index, np.arange(len(index)))):
            raw.labels = index.to_numpy(object)
        return raw.mark_text_columns()
    if hasattr(frame, "__arrow_c_stream__") and hasattr(frame, "columns"):
        import pyarrow

        from satreduce.table.arrow_frames import read_arrow_table

        try:
            table = frame.to_arrow() if hasattr(frame, "to_arrow") else pyarrow.table(frame)
        except pyarrow.ArrowException as error:
            raise InputError(f"a column has a type that cannot be read ({error}): cast it to text.") from None
        raw = read_arrow_table(table)
        for index, dtype in enumerate(getattr(frame, "dtypes", ())):
            if str(dtype) == "Object":  # polars exports only the addresses of such objects to Arrow.
                objects = np.fromiter(frame.to_series(index), object, len(frame))
                raw.columns[index] = factorize_array(objects)
        return raw.mark_text_columns()
    raise InputError(
        f"expected a pandas, polars or pyarrow data frame, not {type(frame).__name__}. "
        "Table.from_arrays takes arrays, and read_table takes files."
    )


def mark_saved_index(raw: RawTable) -> RawTable:
    """Mark the first column of `raw` as row labels if it is an index that pandas saved and read back."""
    if raw.headings and raw.headings[0].name == "Unnamed: 0":
        raw.headings[0].role = "row labels"
    return raw


def _read_pandas_column(name: str, series: Any) -> tuple[Heading, RawColumn]:
    heading = Heading(name)
    if series.dtype.name == "category":
        heading.is_nominal = True
        if series.cat.ordered:
            heading.order, heading.is_ranked = tuple(map(format_cell, series.cat.categories)), True
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iufb":
        return heading, factorize_array(series.to_numpy())
    if series.dtype == object:
        return heading, factorize_array(series.to_numpy(na_value=None))
    try:
        codes, uniques = series.factorize()
    except NotImplementedError:
        raise InputError(f"column {name!r} holds {series.dtype}: give one plain value per cell.") from None
    distinct = list(uniques)
    if (codes < 0).any():
        codes[codes < 0] = len(distinct)
        distinct.append(None)
    return heading, RawColumn(codes.astype(get_code_dtype(len(distinct))), distinct)


def read_arrays(X: ArrayLike, y: ArrayLike | None, names: Iterable[str] | None, decision: str = "decision") -> RawTable:
    """Return a raw table of the matrix `X` with the column `names`, and of the decisions `y`.

    `decision` is the name for `y` if it has none.
    """
    if hasattr(X, "columns"):
        raw = read_frame(X)
    else:
        matrix: Any = X if hasattr(X, "toarray") else _to_array(X)
        if matrix.ndim != 2:
            raise InputError(f"X must be rows of equal length, but its shape is {matrix.shape}.")
        check_shape(matrix.shape[0], matrix.shape[1], "X")
        arrays = _iter_sparse_columns(matrix) if hasattr(X, "toarray") else _transpose_matrix(matrix)
        columns = list(map(factorize_array, arrays))
        raw = RawTable(make_unnamed_headings(len(columns)), columns, input_format="array").mark_text_columns()
    if names is not None:
        name_list = list(map(str, names))
        if len(name_list) != len(raw.headings):
            raise InputError(f"X has {len(raw.headings)} columns, but {len(name_list)} names were given.")
        for heading, name in zip(raw.headings, name_list, strict=True):
            heading.name, heading.is_unnamed = name, False
    if y is not None:
        append_decisions(raw, _read_decisions(y, decision))
    return raw


def make_unnamed_headings(count: int) -> list[Heading]:
    """Return the headings a1, a2 and so on, for `count` columns that have no names."""
    return [Heading(f"a{number}", is_unnamed=True) for number in range(1, count + 1)]


def name_decisions(name: str, count: int) -> list[str]:
    """Return `name` for one decision column, and numbered names for several."""
    return [name] if count == 1 else [f"{name}{number}" for number in range(1, count + 1)]


def _read_decisions(y: Any, name: str) -> RawTable:
    if hasattr(y, "columns") or hasattr(y, "to_frame"):
        return read_frame(y if hasattr(y, "columns") else y.to_frame(getattr(y, "name", None) or name))
    array = y if hasattr(y, "toarray") else _to_array(y)
    if array.ndim not in (1, 2) or array.shape[1:] == (0,):
        raise InputError(f"y must hold one decision, or one row of them, per row, but its shape is {array.shape}.")
    matrix = array[:, None] if array.ndim == 1 else array
    return read_arrays(matrix, None, name_decisions(name, matrix.shape[1]))


def append_decisions(raw: RawTable, decisions: RawTable) -> None:
    """Append the columns of `decisions` to `raw`, as its decision and under names that it does not have."""
    if raw.columns and decisions.n_rows != raw.n_rows:
        raise InputError(f"X has {raw.n_rows} rows, but y has {decisions.n_rows}.")
    used_names = {heading.name for heading in raw.headings}
    for heading in decisions.headings:
        while heading.name in used_names:
            heading.name += "_"
        used_names.add(heading.name)
        heading.role = "decision"
    raw.headings += decisions.headings
    raw.columns += decisions.columns


def _iter_sparse_columns(matrix: Any) -> Iterator[NDArray[Any]]:
    """Yield the columns of the sparse `matrix` as dense arrays, converting one block at a time."""
    matrix, step = matrix.tocsc(), 16 * _BLOCK_CELLS // max(matrix.shape[0], 1) + 1
    for start in range(0, matrix.shape[1], step):
        yield from matrix[:, start : start + step].toarray(order="F").T


def _to_array(data: Any) -> NDArray[Any]:
    if isinstance(data, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(data), np.array(None), data.data.astype(object))
    # NumPy would round long integers in a list with floats, and convert NaN in a list with strings to a string.
    return np.asarray(data, dtype=None if hasattr(data, "__array__") else object)


def _transpose_matrix(matrix: NDArray[Any]) -> NDArray[Any]:
    """Return the transpose of `matrix`. A large one is made contiguous, with integers in their smallest type."""
    if matrix.size <= _BLOCK_CELLS or matrix.flags.f_contiguous:
        return matrix.T
    dtype = matrix.dtype
    if dtype.kind in "iu":
        smallest_dtype = np.result_type(np.min_scalar_type(matrix.min()), np.min_scalar_type(matrix.max()))
        dtype = smallest_dtype if smallest_dtype.kind in "iu" else dtype
    transposed = np.empty(matrix.shape[::-1], dtype)
    step = max(64, _BLOCK_CELLS // matrix.shape[1])
    for start in range(0, len(matrix), step):
        transposed[:, start : start + step] = matrix[start : start + step].T
    return transposed


def factorize_array(array: NDArray[Any]) -> RawColumn:
    """Dictionary-encode a one-dimensional `array`."""
    kind = array.dtype.kind
    if kind == "O":
        try:
            return factorize_objects(array.tolist())
        except TypeError:
            raise InputError("a cell holds a list or another collection: give one value per cell.") from None
    if kind in "US":
        return factorize(array.tolist())
    if kind in "iu" and len(array):
        low, high = array.min(), array.max()
        if int(high) - int(low) < min(_MAX_DENSE_SPAN, 256 + 8 * len(array)):
            return _factorize_dense_integers(array, low, int(high) - int(low) + 1)
    distinct, codes = np.unique(array, return_inverse=True)
    return RawColumn(codes.astype(get_code_dtype(len(distinct))), distinct if kind in "iuf" else list(distinct))


def _factorize_dense_integers(array: NDArray[Any], low: Any, span: int) -> RawColumn:
    """Dictionary-encode `array`, whose values lie in `range(low, low + span)`, without sorting."""
    # The difference may wrap around in a signed type, and is correct when viewed as unsigned.
    offsets = (array - low).view(f"u{array.itemsize}").astype(get_code_dtype(span), copy=False)
    used_offsets = np.bincount(offsets, minlength=span).nonzero()[0]
    if len(used_offsets) < span:
        code_map = np.zeros(span, get_code_dtype(len(used_offsets)))
        code_map[used_offsets] = np.arange(len(used_offsets))
        offsets = code_map.take(offsets)
    return RawColumn(offsets, used_offsets.astype(array.dtype) + low)
