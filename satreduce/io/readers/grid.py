"""Read tables whose header is a row of cells, as in CSV files and worksheets."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain, dropwhile, islice

from satreduce.io.layout.header import (
    Row,
    align_header,
    find_table_start,
    is_header_row,
    merge_header_rows,
    strip_trailing_empty,
)
from satreduce.io.readers.body import Record, encode_records, is_blank
from satreduce.io.readers.bulk import read_bulk
from satreduce.io.readers.orange import parse_orange_header
from satreduce.io.readers.source import InputFile, format_excerpt
from satreduce.limits import check_shape
from satreduce.table.frames import make_unnamed_headings
from satreduce.table.raw import Heading, RawColumn, RawTable
from satreduce.table.values import clean_text, format_cell
from satreduce.text.names import summarize_names

# These limits bound the head: the first rows of the file, which are searched for the header.
_MAX_HEAD_ROWS = 60
_MAX_HEAD_CELLS = 50_000
_PANDAS_INDEX = re.compile(r"(Unnamed: [0-9]+(\.[0-9]+)?)?")


def read_grid(records: Iterable[Record], source: InputFile) -> RawTable:
    """Find the header among the first `records`, and return the table below it."""
    records = dropwhile(_is_blank_record, records)
    head = _read_head(records, source)
    get_text = lru_cache(None, typed=True)(lambda cell: clean_text(format_cell(cell)))
    rows = [list(map(get_text, cells)) for _, cells in head]
    if (source.transpose and source.header is None) or source.is_known_header(rows[0]):
        source.header = True
    if source.header is None and source.input_format == "uci":
        source.header = is_header_row(rows[0], rows[1:], expects_header=False)
    if source.header is not False:
        may_be_r_output = source.delimiter in (" ", "\t") or source.content.startswith(b'"')
        rows[0] = align_header(rows, source.delimiter == " ", may_be_r_output)
    start = find_table_start(rows, source.header is not False)
    line = head[start][0]
    if start:
        title = format_excerpt(next(filter(None, rows[0])))
        source.notes.append(f"The table starts at {source.line_unit} {line}; the text above it ({title}) is skipped.")
    first_row, *below = rows[start:]
    orange_header = (
        source.header is not False
        and not source.transpose
        and parse_orange_header(strip_trailing_empty(first_row), below[:2], source)
    )
    headings, header_rows = orange_header or _parse_header(first_row, below, line, source)
    hint = f" The column names were taken from {source.line_unit} {line}." if header_rows else ""
    body = head[start + header_rows :]
    first_record = next(dropwhile(_is_blank_record, body), None)
    columns = read_bulk(source, first_record, len(headings)) if first_record and source.input_format != "xlsx" else None
    columns = columns or encode_records(chain(body, records), len(headings), source, hint)
    raw = _build_named_table(headings, columns, line, source) if header_rows else _build_unnamed_table(columns)
    raw.has_loose_layout, raw.has_header_row = not orange_header, header_rows > 0
    raw.ends_in_line_break = source.ends_in_line_break
    return raw


def _is_blank_record(record: Record) -> bool:
    return all(map(is_blank, record[1]))


def _read_head(records: Iterable[Record], source: InputFile) -> list[Record]:
    head, cell_count = [], 0
    for record in islice(records, _MAX_HEAD_ROWS):
        check_shape(0, len(record[1]), source.source_name)
        head.append(record)
        cell_count += len(record[1])
        if cell_count > _MAX_HEAD_CELLS and len(head) > 5:
            break
    if not head:
        raise source.make_file_error("is empty.")
    return head


def _parse_header(row: Row, below: list[Row], line: int, source: InputFile) -> tuple[list[Heading], int]:
    """Return the headings, and the number of rows that they occupy: 0, 1 or 2."""
    names = strip_trailing_empty(row)
    is_header = is_header_row(row, below, expects_header=True) if source.header is None else source.header
    if is_header is None:
        raise source.make_error(
            line,
            f"the first row ({summarize_names(names)}) could be the column names or data. "
            "Give --header or --no-header.",
        )
    if not is_header:
        if source.header is None:
            source.notes.append(
                f"The first row ({summarize_names(names)}) is like those below it, so it is read as data, "
                "and the columns are named a1, a2 and so on. If it holds their names, give --header."
            )
        return [Heading("") for _ in row], 0
    if not source.transpose and (merged_names := merge_header_rows(row, below)):
        source.notes.append(f"The column names take two rows, from {source.line_unit} {line} on.")
        return list(map(Heading, strip_trailing_empty(merged_names))), 2
    return list(map(Heading, names)), 1


def _is_empty(column: RawColumn) -> bool:
    return isinstance(column.distinct, list) and all(map(is_blank, column.distinct))


def _build_unnamed_table(columns: list[RawColumn]) -> RawTable:
    """Build a table with default column names, without the empty columns at its left and right."""
    non_empty = [index for index, column in enumerate(columns) if not _is_empty(column)]
    columns = columns[non_empty[0] : non_empty[-1] + 1]
    return RawTable(make_unnamed_headings(len(columns)), columns)


def _build_named_table(headings: list[Heading], columns: list[RawColumn], line: int, source: InputFile) -> RawTable:
    """Build a table without the columns that are both unnamed and empty.

    Other unnamed columns are row labels if they precede all named columns, and an error otherwise.
    """
    raw = RawTable([], [])
    is_label_column = True
    for number, (heading, column) in enumerate(zip(headings, columns, strict=True), 1):
        if not heading.name and _is_empty(column):
            continue
        is_label_column = is_label_column and _PANDAS_INDEX.fullmatch(heading.name) is not None
        if is_label_column:
            heading.name, heading.role = heading.name or f"(column {number})", "row labels"
            if len(column.distinct) < len(column.codes):
                source.notes.append(
                    f"Column {number} has no name, so it is taken as row labels, though its values repeat. "
                    "Name it to make it an attribute."
                )
        elif not heading.name:
            raise source.make_error(
                line,
                f"column {number} has values but no name. Name it, delete any text above the column names, "
                "or give --no-header if there are none.",
            )
        raw.headings.append(heading)
        raw.columns.append(column)
    return raw
