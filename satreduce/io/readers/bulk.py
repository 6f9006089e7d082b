"""Read the rows of a large delimited file with Arrow.

Input that Arrow rejects, or might parse differently, falls back to `body.encode_records`, whose errors name the line.
"""

import re
from itertools import islice
from typing import Any

import numpy as np

from satreduce.io.readers.body import Record, is_blank
from satreduce.io.readers.source import InputFile
from satreduce.limits import check_shape
from satreduce.table.raw import RawColumn

# Below these sizes, Arrow's import time and per-column overhead exceed the time that it saves.
_MIN_BYTES = 2**21
_MIN_ROWS = 200
# One thread parses one block at a time. Blocks are read in batches, so that only one batch has 32-bit codes in memory.
_BLOCK_BYTES = 2**20
_BLOCKS_PER_BATCH = 32
_MIN_BLOCK_ROWS = 2000
_MAX_LIST_CELLS = 1000  # A column with fewer distinct cells stores them in a Python list.


def read_bulk(
    source: InputFile, first_record: Record, column_count: int, unsupported_bytes: bytes = b""
) -> list[RawColumn] | None:
    """Return the `column_count` columns of the rows from `first_record` on, or None if the caller must fall back.

    The result is also None if these rows contain any of `unsupported_bytes`.
    """
    content, delimiter = source.content, source.delimiter
    line, cells = first_record
    row_bytes = sum(len(cell) + 1 for cell in cells)
    if len(content) < max(_MIN_BYTES, _MIN_ROWS * row_bytes) or len(cells) < column_count:
        return None
    if delimiter is None or delimiter == " " or not delimiter.isascii():
        return None
    start = max((match.end() for match in islice(re.finditer(rb"\r\n?|\n", content), line - 1)), default=0)
    if any(content.find(byte, start) >= 0 for byte in unsupported_bytes):
        return None
    import pyarrow as pa

    has_quotes = content.find(b'"', start) >= 0
    if has_quotes and not _is_well_quoted(content, start, delimiter.encode()):
        return None  # Arrow would read "ab"cd as abcd.
    try:
        column_batches = _read_batches(
            source, start, len(cells), max(_BLOCK_BYTES, _MIN_BLOCK_ROWS * row_bytes), has_quotes
        )
        columns = [_concatenate_batches(column_batches.pop()) for _ in cells][::-1]
    except pa.ArrowException:
        return None
    finally:
        pa.default_memory_pool().release_unused()
    if has_quotes and any(map(_has_line_break, columns)):
        return None  # A batch may have ended inside the cell, or an unmatched quote may have merged several rows.
    if not all(_flag_blank_cells(column).all() for column in columns[column_count:]):
        return None
    return _drop_blank_rows(columns[:column_count])


def _is_well_quoted(content: bytes, start: int, delimiter: bytes) -> bool:
    """Return whether each cell of `content[start:]` that starts with a quote also ends with one."""
    boundaries = delimiter + b"\r\n"
    may_adjoin_quote = np.zeros(256, bool)
    may_adjoin_quote[list(boundaries + b'"')] = True
    byte_array, parity = np.frombuffer(content, np.uint8), 0
    for offset in range(start, len(byte_array), _BLOCK_BYTES):
        quotes = np.flatnonzero(byte_array[offset : offset + _BLOCK_BYTES] == ord('"')) + offset
        # Opening and closing quotes alternate. The byte before an opening quote, and the byte after a closing quote,
        # must be a cell boundary or another quote.
        neighbours = np.concatenate([quotes[parity::2] - 1, quotes[1 - parity :: 2] + 1])
        if not may_adjoin_quote.take(byte_array.take(neighbours, mode="clip")).all():
            break
        parity ^= len(quotes) & 1
    else:
        return not parity
    # A quote inside an unquoted cell, as in 5", is allowed, but needs this slower check.
    escaped = re.escape(boundaries)
    pattern = rb'(?:[^"]++|(?<=[^%b])"|"(?:[^"]++|"")*+"(?![^%b]))*+' % (escaped, escaped)
    return re.compile(pattern).fullmatch(content, start) is not None


def _read_batches(
    source: InputFile, start: int, column_count: int, block_bytes: int, has_quotes: bool
) -> list[list[Any]]:
    """Return each column's batches: `RawColumn` objects, or Arrow string arrays if most of its cells are distinct."""
    import pyarrow as pa
    from pyarrow import csv

    content, padding = source.content, f" \t{source.delimiter}"
    types = {str(index): pa.dictionary(pa.int32(), pa.string()) for index in range(column_count)}
    read_options = csv.ReadOptions(column_names=list(types), block_size=min(block_bytes, 2**30))
    parse_options = csv.ParseOptions(
        delimiter=source.delimiter,
        newlines_in_values=has_quotes,
        invalid_row_handler=lambda row: "error" if row.text.strip(padding) else "skip",
    )

    def read_batch(min_bytes: int) -> tuple[Any, int]:
        end = content.find(b"\n", start + min_bytes) + 1 or len(content)
        reader = pa.BufferReader(pa.py_buffer(content).slice(start, end - start))
        convert_options = csv.ConvertOptions(column_types=types, check_utf8=False)
        return csv.read_csv(reader, read_options, parse_options, convert_options), end

    if len(content) > 8 * block_bytes:
        sample, _ = read_batch(block_bytes // 2)
        for name, column in zip(list(types), sample.columns, strict=True):
            if 2 * len(column.chunk(0).dictionary) > sample.num_rows:
                types[name] = pa.string()  # Dictionary-encoding each block would only add work.
    column_batches: list[list[Any]] = [[] for _ in types]
    row_count = 0
    while start < len(content):
        table, start = read_batch(block_bytes * _BLOCKS_PER_BATCH)
        row_count += table.num_rows
        check_shape(row_count, column_count, source.source_name)
        for batches, column in zip(column_batches, table.columns, strict=True):
            array = column.combine_chunks()
            batches.append(array if array.type == pa.string() else _to_raw_column(array))
    return column_batches


def _to_raw_column(dictionary_array: Any) -> RawColumn:
    from satreduce.table.arrow import get_dictionary_codes

    return RawColumn(get_dictionary_codes(dictionary_array), dictionary_array.dictionary)


def _concatenate_batches(batches: list[Any]) -> RawColumn:
    """Concatenate the `batches` of one column, merging their dictionaries."""
    import pyarrow as pa

    if not isinstance(batches[0], RawColumn):
        column = _to_raw_column(pa.concat_arrays(batches).dictionary_encode())
    elif len(batches) == 1:
        column = batches[0]
    else:
        column = _to_raw_column(pa.concat_arrays([batch.distinct for batch in batches]).dictionary_encode())
        code_maps = np.split(column.codes, np.cumsum([len(batch.distinct) for batch in batches[:-1]]))
        column.codes = np.concatenate(
            [code_map.take(batch.codes) for code_map, batch in zip(code_maps, batches, strict=True)]
        )
    if len(column.distinct) < _MAX_LIST_CELLS:
        column.distinct = column.distinct.to_pylist()
    return column


def _has_line_break(column: RawColumn) -> bool:
    if isinstance(column.distinct, list):
        return any("\n" in cell or "\r" in cell for cell in column.distinct)
    import pyarrow.compute as pc

    return bool(pc.any(pc.match_substring_regex(column.distinct, r"[\r\n]")).as_py())


def _flag_blank_cells(column: RawColumn) -> Any:
    """Return a boolean array that marks the blank cells of `column.distinct`."""
    if isinstance(column.distinct, list):
        return np.array([is_blank(cell) for cell in column.distinct])
    import pyarrow.compute as pc

    return np.from_dlpack(pc.utf8_length(pc.utf8_trim_whitespace(column.distinct))) == 0


def _drop_blank_rows(columns: list[RawColumn]) -> list[RawColumn]:
    is_blank_row = np.ones(len(columns[0].codes), bool)
    for column in columns:
        is_blank_row &= _flag_blank_cells(column).take(column.codes)
        if not is_blank_row.any():
            return columns
    rows = np.flatnonzero(~is_blank_row)
    return [column.take_rows(rows) for column in columns]
