"""Split and dictionary-encode the rows below a header. All text formats and xlsx share this code."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np

from satreduce.errors import InputError
from satreduce.io.readers.source import InputFile, format_excerpt
from satreduce.limits import check_shape
from satreduce.table.column import get_code_dtype
from satreduce.table.frames import factorize_array
from satreduce.table.raw import MAX_FOOTER_ROWS, RaggedRow, RawColumn
from satreduce.table.values import MISSING_MARKS, VerbatimCell, clean_text, format_cell
from satreduce.text.printing import format_count

# The number of the line on which a row starts, and the cells of the row.
Record = tuple[int, Sequence[Any]]

QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_WHITESPACE_SEPARATED_CELL = re.compile(rf"""\s*+(?:({QUOTED})(?!\S)|([^\s"']\S*+))""")
TOKEN = re.compile(rf"({QUOTED})|([^\s,]+)")  # Quoted, or unquoted and delimited by whitespace or commas.
_ESCAPE = re.compile(r"\\(u[0-9a-cA-CeEfF][0-9a-fA-F]{3}|.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
_CHUNK_CELLS = 2**17


def is_blank(cell: object) -> bool:
    return isinstance(cell, str) and not clean_text(cell)


def encode_records(records: Iterable[Record], column_count: int, source: InputFile, hint: str = "") -> list[RawColumn]:
    """Return the columns of `records`, ignoring blank rows and blank cells after the first `column_count`.

    `hint` is appended to the error message of a ragged row.
    """
    check_shape(0, column_count, source.source_name)
    code_by_cell: defaultdict[Any, int] = defaultdict(count().__next__)
    chunks = []
    row_count = 0
    for cells in _iter_chunks(records, column_count, source, hint):
        codes = np.fromiter(map(code_by_cell.__getitem__, cells), np.int32, len(cells))
        chunks.append(codes.astype(get_code_dtype(len(code_by_cell))).reshape(-1, column_count).T.copy())
        row_count += len(cells) // column_count
        check_shape(row_count, column_count, source.source_name)
    cell_by_code = list(code_by_cell)
    columns = map(factorize_array, np.concatenate(chunks, axis=1))
    return [RawColumn(column.codes, [cell_by_code[code] for code in column.distinct.tolist()]) for column in columns]


def _iter_chunks(records: Iterable[Record], column_count: int, source: InputFile, hint: str) -> Iterator[list[Any]]:
    """Yield the cells of `records` as flat lists of whole rows.

    A ragged row is padded or truncated to `column_count` and stored in `source.ragged_rows`. It causes an error later,
    unless it is a footer or is skipped.
    """
    chunk: list[Any] = []
    ragged_rows = source.ragged_rows
    row = -1  # The index of the last non-blank row.
    row_after_blank = -1  # The index of the row that follows the last blank line.
    for line, cells in records:
        if not cells or (is_blank(cells[0]) and all(map(is_blank, cells))):
            row_after_blank = row + 1
            continue
        row += 1
        if len(cells) != column_count:
            if len(cells) < column_count or not all(map(is_blank, cells[column_count:])):
                actual = f"{format_count(len(cells), 'cell')}, starting with {format_excerpt(format_cell(cells[0]))}"
                expected = format_count(column_count, "column")
                error = source.make_error(line, f"found {actual}, but the table has {expected}.{hint}")
                follows_blank_line = row == row_after_blank or (
                    row - 1 in ragged_rows and ragged_rows[row - 1].follows_blank_line
                )
                ragged_rows[row] = RaggedRow(str(error), follows_blank_line, ends_in_line_break=True)
                if len(ragged_rows) > MAX_FOOTER_ROWS + len(source.skip_rows):
                    first_row = min(index for index in ragged_rows if index + 1 not in source.skip_rows)
                    raise InputError(ragged_rows[first_row].message)
            cells = [*cells[:column_count], *[""] * (column_count - len(cells))]
        chunk += cells
        if len(chunk) >= _CHUNK_CELLS:
            yield chunk
            chunk = []
    if row in ragged_rows and not source.ends_in_line_break:
        message, follows_blank_line, _ = ragged_rows[row]
        ragged_rows[row] = RaggedRow(f"{message} Is the file truncated?", follows_blank_line, ends_in_line_break=False)
    yield chunk


def split_line(text: str, delimiter: str, line: int, source: InputFile) -> Sequence[str | VerbatimCell]:
    """Split `text` at each `delimiter` outside single or double quotes. A space matches any run of whitespace."""
    if '"' not in text and "'" not in text:
        return text.split() if delimiter == " " else text.split(delimiter)
    if delimiter == " ":
        pattern, text = _WHITESPACE_SEPARATED_CELL, text.rstrip()
    else:
        escaped, text = re.escape(delimiter), text + delimiter
        pattern = re.compile(rf"""[^\S{escaped}]*+(?:({QUOTED})[^\S{escaped}]*+|(?!["'])([^{escaped}]*+)){escaped}""")
    cells = []
    offset = 0
    while offset < len(text):
        if not (match := pattern.match(text, offset)):
            raise source.make_error(
                line, f"the quotes of {format_excerpt(text[offset:].strip())} do not enclose a value."
            )
        cells.append(match[2] if match[1] is None else parse_quoted_cell(match[1]))
        offset = match.end()
    return cells


def unquote(quoted: str) -> str:
    """Return the text inside the quotes of `quoted`, with its backslash escapes resolved."""
    return _ESCAPE.sub(
        lambda match: chr(int(match[1][1:], 16)) if len(match[1]) > 1 else _ESCAPED.get(match[1], match[1]),
        quoted[1:-1],
    )


def parse_quoted_cell(quoted: str) -> str | VerbatimCell:
    """Unquote a cell. The quotes preserve surrounding whitespace, and make a missing-value marker a value."""
    text = unquote(quoted)
    return VerbatimCell(text) if text in MISSING_MARKS or text != text.strip() else text


def split_row(text: str, line: int, source: InputFile) -> Record:
    """Split `text` at `source.delimiter`. If that is unset, the first row sets it to a comma or to whitespace."""
    if source.delimiter is None:
        source.delimiter = "," if "," in re.sub(QUOTED, "", text) else " "
    return line, split_line(text, source.delimiter, line, source)
