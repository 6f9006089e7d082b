"""Read delimited text: CSV, TSV, UCI .data and Orange .tab files."""

import csv
import re
from collections.abc import Iterator

import numpy as np

from satreduce import limits
from satreduce.errors import InputError
from satreduce.io.readers.body import Record, split_line
from satreduce.io.readers.grid import read_grid
from satreduce.io.readers.source import InputFile
from satreduce.limits import check_shape
from satreduce.table.raw import RawTable
from satreduce.table.values import MISSING_TEXT

_DELIMITERS = ",;\t|"
_SAMPLE_BYTES = 2**14
_SAMPLE_LINES = 8
_MAX_SAMPLE_BYTES = 2**17
_SEARCH_BLOCK_BYTES = 2**18
_QUOTED_CELL = re.compile(r'(?<![^,;\t|\r\n ])"(?:[^"]++|"")*+"')
_UNQUOTED_R_CONTENT = re.compile(r"(?:[\s0-9,;.:+\-|]++|NA|NaN|Inf|TRUE|FALSE|(?<=[0-9])[eE])*+")
_EXCEL_SEP_LINE = re.compile(rb'"?sep=([,;\t|])"?[,;\t|]*(?=[\r\n])', re.IGNORECASE)


def read_delimited(source: InputFile) -> RawTable:
    """Read a delimited text file, detecting its delimiter unless `source` specifies one."""
    if sep_line := _EXCEL_SEP_LINE.match(source.content):
        source.delimiter = source.delimiter or sep_line[1].decode()
        source.content = source.content[sep_line.end() :]
    if source.input_format in ("tsv", "orange"):
        source.delimiter = source.delimiter or "\t"
    source.delimiter = source.delimiter or _detect_delimiter(source)
    _mark_r_missing_values(source)
    if source.header is None and _has_rses1_shape_line(source):
        raise InputError(
            f"{source.source_name}: the first line could be a row, or the numbers of rows and columns. "
            "Give --header, --no-header or --input-format rses1."
        )
    if source.delimiter == " ":
        lines = enumerate(source.iter_lines(), 1)
        return read_grid(((line, split_line(text, " ", line, source)) for line, text in lines), source)
    _check_size(source, source.delimiter.encode())
    source.content = _unpad_quotes(source.content, source.delimiter)
    return read_grid(_iter_csv_records(source, source.delimiter), source)


def _detect_delimiter(source: InputFile) -> str:
    """Infer the delimiter from the first lines of `source`. A space stands for any run of whitespace."""
    lines: list[str] = []
    sample_size = 0
    for line in source.iter_lines():
        lines.append(line)
        sample_size += len(line)
        if sample_size > _SAMPLE_BYTES and len(lines) >= _SAMPLE_LINES:
            break
    if source.is_known_header([line.strip().strip('"') for line in lines[:1]]):
        return "\t"  # There is one column, whose cells may contain commas and spaces.
    sample = "".join(lines)[:_MAX_SAMPLE_BYTES].replace("\0", "")
    # The separators of lists inside cells, such as a;b;c, can outnumber the delimiter, but are absent from the header.
    rows = [row for row in re.split(r"[\r\n]", _QUOTED_CELL.sub("x", sample)) if row.strip()]
    candidates = [
        delimiter for delimiter in _DELIMITERS if rows and all(delimiter in row for row in rows[:_SAMPLE_LINES])
    ]
    widths = {len(row.split()) for row in rows[:-1] or rows}  # The sample may end within its last row.
    # If whitespace splits all rows into the same columns, a character that only some rows have is not a delimiter.
    if not candidates and (len(widths) > 1 or widths == {1}):
        candidates = [delimiter for delimiter in _DELIMITERS if any(delimiter in row for row in rows)]
    if len(candidates) > 1:
        import clevercsv  # It is slow to import, so it is used only to choose among several candidates.

        dialect = clevercsv.Detector().detect(sample, delimiters=candidates)
        candidates = [dialect.delimiter] if dialect and dialect.delimiter else candidates
    if not candidates or (source.input_format == "uci" and candidates[0] == "\t"):
        return " "
    return candidates[0]


def _mark_r_missing_values(source: InputFile) -> None:
    """Treat an unquoted NA as missing if all other words are quoted, as in the files that R writes."""
    content = source.content
    if not content.startswith(b'"') or not _has_byte_pair(content, b"NA"):
        return
    body = content[:_MAX_SAMPLE_BYTES].partition(b"\n")[2].rpartition(b"\n")[0].decode()
    if '"' not in body or not _UNQUOTED_R_CONTENT.fullmatch(_QUOTED_CELL.sub("", body)):
        return
    if b'"NA"' not in content:
        source.missing_marks.add("NA")
    else:  # A quoted NA is a string, such as Namibia's country code, so only the unquoted ones are replaced.
        pattern = rb'("(?:[^"]++|"")*+")|(?<![^,;\t \r\n])NA(?![^,;\t \r\n])'
        source.content = re.sub(pattern, lambda match: match[1] or MISSING_TEXT.encode(), content)


def _has_rses1_shape_line(source: InputFile) -> bool:
    """Return whether the first line is the row count followed by 2, as in an RSES 1 table of two columns."""
    match = re.match(rb"\s*+([0-9]{1,12})[ \t]++2[ \t]*+[\r\n]", source.content)
    return match is not None and int(match[1]) == sum(1 for _ in source.iter_statements("")) - 1


def _check_size(source: InputFile, delimiter: bytes) -> None:
    """Estimate the shape by counting delimiters, so that a table over a limit is rejected before it is parsed."""
    content = source.content
    first_line = re.match(rb"[^\r\n]*", content)
    column_count = content.count(delimiter, 0, first_line.end() if first_line else 0) + 1
    is_large = column_count > 1 and len(content) > limits.MAX_ROWS
    row_count = min(content.count(b"\n"), content.count(delimiter) // (column_count - 1)) - 1 if is_large else 0
    check_shape(row_count, column_count, source.source_name)


def _unpad_quotes(content: bytes, delimiter: str) -> bytes:
    """Return `content` without the spaces around quoted cells, which CSV parsers would keep as text."""
    if not (_has_byte_pair(content, b' "') or _has_byte_pair(content, b'" ')):
        return content
    escaped = re.escape(delimiter.encode()) + rb"\r\n"
    return re.sub(rb'(?<![^%b]) *+("(?:[^"]++|"")*+") *+(?![^%b])' % (escaped, escaped), rb"\1", content)


def _has_byte_pair(content: bytes, pair: bytes) -> bool:
    """Return `pair in content` for a two-byte `pair`, several times faster than `in` if both bytes are common."""
    if not all(byte in content for byte in pair):
        return False
    view, target = memoryview(content), int.from_bytes(pair, "little")
    blocks = (
        view[start + shift :][:_SEARCH_BLOCK_BYTES]
        for start in range(0, len(view), _SEARCH_BLOCK_BYTES)
        for shift in (0, 1)
    )
    return any((np.frombuffer(block, "<u2", len(block) // 2) == target).any() for block in blocks)


def _iter_csv_records(source: InputFile, delimiter: str) -> Iterator[Record]:
    reader = csv.reader(source.iter_lines(), delimiter=delimiter, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        message = "a quote is not closed, or text follows it"
        if "limit" in str(error):
            message = f"a quote is not closed, or a cell has over {csv.field_size_limit():,} characters"
        raise source.make_error(line, f'{message}. Inside a quoted cell, write a quote as "".') from None
