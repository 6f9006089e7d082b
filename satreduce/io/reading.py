"""Read a table from a file: detect its format and call that format's reader."""

import os
from collections.abc import Iterable
from pkgutil import resolve_name

from satreduce.errors import InputError, require_choice
from satreduce.io.formats import FORMAT_SPECIFIC_OPTIONS, FORMATS, TABLE_FORMATS, detect_format
from satreduce.io.layout.row_filter import filter_rows
from satreduce.io.layout.transposition import transpose_table
from satreduce.io.readers.source import InputFile
from satreduce.io.unsupported_formats import reject_unsupported_format
from satreduce.runtime.files import PathLike, get_display_name, read_bytes
from satreduce.table.model import Table, encode_table
from satreduce.table.raw import RawTable
from satreduce.table.roles import Decision, assign_roles
from satreduce.table.values import MISSING_MARKS, clean_text
from satreduce.text.parsing import Names, format_flag, parse_bool, parse_integer, to_names

_DELIMITER_ALIASES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def read_table(
    path: PathLike,
    *,
    decision: Decision = None,
    no_decision: bool = False,
    ignore: Names = (),
    nominal: Names = (),
    input_format: str | None = None,
    header: bool | None = None,
    no_header: bool = False,
    header_names: Names = (),
    skip_rows: int | Iterable[int] = (),
    keep_rows: int | Iterable[int] = (),
    delimiter: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    variable: Names | None = None,
    transpose: bool = False,
    na: Names = (),
) -> Table:
    """Read a table from the file at `path`, or from standard input if `path` is `-`. It may be compressed with gzip.

    Columns:

    - `decision` is a column name, `first`, `last` or a column number from 1. If it lists several columns, their
      combination is the decision. The default is the decision that the file declares, else the last column.
    - `no_decision` reads a table without a decision.
    - `ignore` names columns to drop.
    - `nominal` names columns whose cells are compared as text, so that `3.1` and `3.10` remain distinct.
    - `na` lists additional missing-value markers.

    Format:

    - `input_format`, `delimiter` and `encoding` are detected from the file by default.
    - `sheet` selects a worksheet by name or by number from 1.
    - `variable` selects a MATLAB or NumPy matrix, or a matrix and its decisions.
    - `transpose` reads a file whose rows are attributes: its first column names them, and its header labels the
      objects. The options above and the row numbers refer to the transposed table.

    If it is ambiguous whether a row is data, an `InputError` shows the row. These options resolve the ambiguity:

    - `header` or `no_header` states whether the first row holds the column names.
    - `skip_rows` omits rows and `keep_rows` reads rows as data. Both take row numbers from 1.
    - `header_names` lists known column names. A first row that consists mostly of them is always the header.

    >>> sr.read_table("examples/weather.csv", decision="hike", ignore="trail")
    <Table weather: 16 rows, 6 attributes, decision hike>
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"read_table takes a path, not {type(path).__name__}. Table.from_frame takes frames.")
    if input_format is not None:
        require_choice("input format", input_format, TABLE_FORMATS)
    header = None if header is None else parse_bool(header, "header")
    if parse_bool(no_header, "no_header") and header:
        raise InputError("give either --header or --no-header, not both.")
    source = InputFile(
        b"",
        get_display_name(path),
        os.fspath(path),
        input_format or "",
        header=False if no_header else header,
        header_names=frozenset(name.casefold() for name in to_names(header_names)),
        skip_rows=_parse_row_numbers(skip_rows, "skip_rows"),
        delimiter=_parse_delimiter(delimiter),
        encoding=encoding,
        sheet=sheet,
        variable=to_names(variable) or None,
        transpose=parse_bool(transpose, "transpose") or None,
        missing_marks=set(map(clean_text, to_names(na))),
    )
    keep_row_numbers = _parse_row_numbers(keep_rows, "keep_rows")
    source.content = read_bytes(path)
    raw = _read_raw_table(source)
    source.content = b""  # Free the file's bytes before `encode_table` allocates wider codes.
    raw.name, raw.source_name, raw.input_format = source.name, source.source_name, source.input_format
    raw.files += (source.path if path == "-" else os.path.abspath(path),)
    raw.delimiter, raw.notes, raw.ragged_rows = source.delimiter, source.notes, source.ragged_rows
    raw.missing_marks = MISSING_MARKS | source.missing_marks
    raw = transpose_table(raw) if source.transpose else raw
    assign_roles(raw, decision, no_decision, ignore, nominal, bool(source.skip_rows))
    filter_rows(raw, source.skip_rows, keep_row_numbers)
    return encode_table(raw)


def _parse_row_numbers(value: int | Iterable[int], option: str) -> frozenset[int]:
    numbers = value if isinstance(value, Iterable) else [value]
    return frozenset(filter(None, (parse_integer(number, f"each of {option}", 1) for number in numbers)))


def _parse_delimiter(delimiter: str | None) -> str | None:
    if delimiter is None:
        return None
    character = _DELIMITER_ALIASES.get(delimiter.lower(), delimiter)
    if len(character) != 1 or character in "\"'\r\n":
        raise InputError(f"the delimiter must be one character other than a quote, or tab or space, not {delimiter!r}.")
    return character


def _read_raw_table(source: InputFile) -> RawTable:
    """Determine the format of `source`, reject the options that it does not accept, and call its reader."""
    extension = source.uncompressed_path.suffix.lower()
    if not source.input_format:
        reject_unsupported_format(source.content, extension, source.source_name)
    format_name = source.input_format or detect_format(source.content, extension, is_binary=True)
    if format_name is None or not FORMATS[format_name].is_binary:
        source.decode()
        format_name = format_name or _detect_text_format(source, extension)
    source.input_format = format_name
    for option in FORMAT_SPECIFIC_OPTIONS:
        value = None if option == "header" and source.header_names else getattr(source, option)
        if value is not None and option not in FORMATS[format_name].options:
            flag = format_flag("no_header" if value is False else option)
            raise InputError(f"{flag} has no meaning for {source.source_name}, whose format is {format_name}.")
    raw: RawTable = resolve_name(f"satreduce.io.readers.{FORMATS[format_name].reader}")(source)
    return raw


def _detect_text_format(source: InputFile, extension: str) -> str:
    format_name = detect_format(source.content, extension, is_binary=False) or "csv"
    if format_name in ("csv", "uci") and extension in (".dat", ".data", ".trn", ".tst") and source.header_file:
        return "rseslib"
    if format_name == "csv" and extension == ".names":
        raise source.make_file_error("describes a table in prose: give the .data file beside it.")
    return "csv" if format_name == "tsv" and b"\t" not in source.content else format_name
