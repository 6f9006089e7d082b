"""Write selected columns of a table as CSV, TSV, xlsx or Parquet, preserving the original cells."""

import gzip
import io
import os
import re
import tempfile
from collections.abc import Iterable
from datetime import date, datetime, time
from math import isfinite
from pathlib import PurePath
from typing import Any, BinaryIO

import numpy as np

from satreduce.errors import InputError, LimitError, require_choice
from satreduce.io.formats import list_output_formats
from satreduce.io.output_columns import OutputColumn
from satreduce.runtime.files import PathLike, escape_spreadsheet_formula, open_atomic_output
from satreduce.table.encode import Encoder
from satreduce.table.model import Table
from satreduce.table.raw import Heading, RawColumn, RawTable, is_arrow
from satreduce.table.values import is_number
from satreduce.text.names import resolve_names
from satreduce.text.parsing import Names, to_names

_CHUNK_CELLS = 2**18
# The limits of the xlsx format.
_MAX_SHEET_ROWS, _MAX_SHEET_COLUMNS, _MAX_CELL_CHARACTERS = 1_048_576, 16_384, 32_767
_DATE_FORMATS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss"}


def write_reduced(
    table: Table, names: Iterable[str], path: PathLike, *, format: str | None = None, nominal: Names = ()
) -> None:
    """Write the attributes `names` of `table`, in column order, and its decision to `path` (`-` for standard output).

    `format` is `csv`, `tsv`, `xlsx` or `parquet`. By default it follows the extension of `path`, and a final `.gz`
    compresses the file. The columns named in `nominal` are written as text. Rows with a missing decision are written
    too. The file from which `table` was read is never overwritten.

    >>> sr.write_reduced(sr.read_table("examples/weather.csv"), ["sky"], "reduced.csv")
    """
    format, column_names = choose_table_format(path, format), table.column_names
    indices = sorted(set(resolve_names(to_names(names), table.attributes, "attribute")))
    encoded = {column_names[index]: table.columns[index] for index in indices}
    output_names = [*encoded, *column_names[len(table.attributes) :]]
    if not output_names:
        raise InputError("there is no column to write: the set is empty, and the table has no decision.")
    encoder = Encoder(table.source or _build_raw_table(table))
    text_names = table.resolve_column_names(to_names(nominal))
    columns = [OutputColumn(name, encoded.get(name), name in text_names, table, encoder) for name in output_names]
    with open_atomic_output(path, inputs=encoder.raw.files) as file:
        if os.fspath(path).lower().endswith(".gz"):
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as gzip_file:
                _write_columns(columns, encoder.raw, format, gzip_file)
        else:
            _write_columns(columns, encoder.raw, format, file)


def choose_table_format(path: PathLike, format: str | None = None) -> str:
    """Return `format` if it is given, else the table format that the extension of `path` implies."""
    formats = list_output_formats("table")
    if format is not None:
        require_choice("format", format, formats)
        return format
    extension = PurePath(os.fspath(path).lower().removesuffix(".gz")).suffix[1:]
    if extension in ("", "txt"):
        return "csv"
    if extension not in formats:
        raise InputError(f"cannot write .{extension} files: end the name in .csv, .tsv, .xlsx or .parquet.")
    return extension


def _build_raw_table(table: Table) -> RawTable:
    """Build a `RawTable` from the encoded columns of a `table` that has no `source`."""
    columns = table.all_columns
    headings = [Heading(column.name, is_nominal=not column.numeric) for column in columns]
    raw_columns = [RawColumn(column.codes, list(column.values)) for column in columns]
    return RawTable(headings, raw_columns, row_numbers=table.row_numbers)


def _write_columns(columns: list[OutputColumn], raw: RawTable, format: str, file: Any) -> None:
    if format == "xlsx":
        _write_workbook(columns, raw, file)
    elif format == "parquet":
        _write_parquet(columns, raw, file)
    else:
        # A semicolon delimiter is preserved, since it indicates that commas in numbers are decimal commas.
        _write_text(columns, raw, "\t" if format == "tsv" else ";" if raw.delimiter == ";" else ",", file)


def _write_text(columns: list[OutputColumn], raw: RawTable, delimiter: str, file: BinaryIO) -> None:
    special_characters = re.compile(rf'[{delimiter}"\r\n]')
    # Text from a typed source was not a formula there, so a spreadsheet must not evaluate it in the output either.
    escape = escape_spreadsheet_formula if raw.delimiter is None else str

    def encode_field(text: str) -> bytes:
        needs_quotes = special_characters.search(text) or (not text and len(columns) == 1)
        return ('"' + text.replace('"', '""') + '"' if needs_quotes else text).encode(errors="backslashreplace")

    def encode_fields(texts: list[str]) -> list[bytes]:
        joined = "".join(texts)
        is_plain = len(columns) > 1 and joined.isascii() and not special_characters.search(joined)
        return list(map(str.encode if is_plain else encode_field, texts))

    join_fields = delimiter.encode().join
    file.write(join_fields(encode_field(escape(column.name)) for column in columns) + b"\n")
    # Each distinct cell is quoted once, which is several times faster than the csv module.
    fields = [np.array(encode_fields(column.to_texts(delimiter, escape)), object) for column in columns]
    chunk_rows = max(1, _CHUNK_CELLS // len(fields))
    for start in range(0, len(columns[0].cells.codes), chunk_rows):
        chunk = [
            texts[column.cells.codes[start : start + chunk_rows]].tolist()
            for texts, column in zip(fields, columns, strict=True)
        ]
        file.write(b"\n".join(map(join_fields, zip(*chunk, strict=True))) + b"\n")


def _write_parquet(columns: list[OutputColumn], raw: RawTable, file: BinaryIO) -> None:
    import pyarrow as pa
    from pyarrow.parquet import write_table

    from satreduce.table.arrow import take

    arrays = []
    for column in columns:
        distinct = column.cells.distinct
        is_from_text_file = is_arrow(distinct) and raw.delimiter
        is_long_double = isinstance(distinct, np.ndarray) and distinct.dtype.type is np.longdouble
        if isinstance(distinct, list) or is_from_text_file or is_long_double:
            distinct = column.to_typed_values()
        values = distinct if is_arrow(distinct) else pa.array(distinct, from_pandas=True)
        arrays.append(take(values, column.cells.codes))
    write_table(pa.Table.from_arrays(arrays, [column.name for column in columns]), file)


def _get_sheet_cells(column: OutputColumn, raw: RawTable) -> list[Any]:
    """Return the distinct cells to write. Cells read from a worksheet keep their types, except nominal numbers."""
    if raw.input_format != "xlsx" or (
        not column.is_numeric and all(text is None or is_number(text) for text in column.values)
    ):
        return column.to_typed_values()
    return [
        cell if type(cell) in (int, *_DATE_FORMATS) or (type(cell) is float and isfinite(cell)) else value
        for cell, value in zip(column.cells.distinct, column.values, strict=True)
    ]


def _write_workbook(columns: list[OutputColumn], raw: RawTable, file: BinaryIO) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    names = [column.name for column in columns]
    distinct = [_get_sheet_cells(column, raw) for column in columns]
    max_length = max(len(cell) for cells in (names, *distinct) for cell in cells if isinstance(cell, str))
    for count, limit, unit in (
        (len(columns[0].cells.codes) + 1, _MAX_SHEET_ROWS, "rows"),
        (len(names), _MAX_SHEET_COLUMNS, "columns"),
        (max_length, _MAX_CELL_CHARACTERS, "characters in a cell"),
    ):
        if count > limit:
            raise LimitError(f"a worksheet holds at most {limit:,} {unit}, not {count:,}: write CSV or Parquet.")
    buffer = io.BytesIO()
    with tempfile.TemporaryDirectory() as temp_directory:
        workbook = Workbook(buffer, {"constant_memory": True, "tmpdir": temp_directory, "use_zip64": True})
        sheet = workbook.add_worksheet()
        styles = {cell_type: workbook.add_format({"num_format": style}) for cell_type, style in _DATE_FORMATS.items()}
        for index, name in enumerate(names):
            _write_cell(sheet, 0, index, name, styles)
        for row, codes in enumerate(zip(*(column.cells.codes.tolist() for column in columns), strict=True), 1):
            for index, code in enumerate(codes):
                _write_cell(sheet, row, index, distinct[index][code], styles)
        try:
            workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None  # This is the `OSError`, which `open_atomic_output` reports.
    file.write(buffer.getbuffer())


def _write_cell(sheet: Any, row: int, column: int, cell: Any, styles: dict[type, Any]) -> None:
    if isinstance(cell, str):
        if cell.startswith("<r>"):  # XlsxWriter would treat this as its own rich-text markup and not escape it.
            sheet.write_rich_string(row, column, cell[0], cell[1], cell[2:])
        elif cell:
            sheet.write_string(row, column, cell)
    elif type(cell) in styles:
        sheet.write_datetime(row, column, cell, styles[type(cell)])
    elif cell is not None:
        sheet.write_number(row, column, cell)
