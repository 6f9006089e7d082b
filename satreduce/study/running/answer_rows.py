"""Split an answer file (CSV, a workbook or JSON) into rows with named cells. `answers.py` interprets the cells."""

import csv
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from satreduce.errors import InputError
from satreduce.io.formats import detect_format
from satreduce.io.layout.header import strip_trailing_empty
from satreduce.io.readers.source import InputFile
from satreduce.runtime.files import PathLike, get_display_name, read_bytes
from satreduce.study.sweeps import SWEEP_OPTIONS
from satreduce.table.values import clean_text, format_cell
from satreduce.text.names import summarize_names

_KEY_COLUMNS = ("table", "method", *SWEEP_OPTIONS)
_LIST_COLUMNS = ("attributes", "indices")
_ANSWER_COLUMNS = (*_LIST_COLUMNS, "size")
_COLUMNS = (*_KEY_COLUMNS, *_ANSWER_COLUMNS, "seconds")
_COLUMN_ALIASES = {"dataset": "table", "data set": "table"}
_MAX_TITLE_ROWS = 20

_Record = tuple[int, list[str]]  # A line number, and the cells of that line.


@dataclass(frozen=True)
class AnswerRow:
    """One row of an answer file. `cells` has the text of each known column that the file has."""

    line: int | None  # None in JSON.
    cells: Mapping[str, str]
    items: Sequence[str]  # The cells of the column `attributes`, which are several if the list is not quoted.


def read_answer_rows(path: PathLike) -> tuple[InputFile, list[AnswerRow]]:
    """Return the file at `path`, whose `notes` name any ignored columns, and its rows."""
    source = InputFile(read_bytes(path), get_display_name(path), os.fspath(path), "csv")
    if detect_format(source.content, "", is_binary=True) == "xlsx":
        from satreduce.io.readers.workbook import read_sheet_rows

        source.input_format = "xlsx"
        records = _clean_records(list(enumerate(read_sheet_rows(source), 1)))
        source.notes.clear()  # They suggest --sheet, which applies only to tables. `source_name` has the sheet.
        return source, list(_iter_rows(records, source))
    source.decode()
    source.notes.clear()  # They suggest --encoding, which applies only to tables.
    text = source.content.decode()
    try:
        is_json = text.lstrip().startswith(("{", "["))
        return source, list(_iter_json_rows(text, source) if is_json else _iter_rows(_split_lines(source), source))
    except InputError:
        raise
    except (ValueError, csv.Error, RecursionError) as error:
        raise InputError(f"cannot read answers from {source.source_name}: {error}") from None


def _iter_json_rows(text: str, source: InputFile) -> Iterator[AnswerRow]:
    """Parse JSON objects that either map table names to answers, or have the keys "table" and "attributes"."""
    documents: list[Any] = []
    while text := text.lstrip():
        document, end = json.JSONDecoder().raw_decode(text)
        documents += document if isinstance(document, list) else [document]
        text = text[end:]
    for document in documents:
        if not isinstance(document, Mapping):
            raise source.make_file_error('must hold objects such as {"zoo": ["hair", "legs"]}.')
        is_single_answer = isinstance(document.get("table"), str) and "attributes" in document
        for table, entry in [(document["table"], document)] if is_single_answer else document.items():
            fields = entry if isinstance(entry, Mapping) else {"attributes": entry}
            names = fields.get("attributes")
            if not isinstance(names, list | str):
                raise source.make_file_error(f"must have a list of attribute names as the answer for {table!r}.")
            cells = {"table": table, "seconds": format_cell(fields.get("seconds"))}
            yield AnswerRow(None, cells, [names] if isinstance(names, str) else list(map(str, names)))


def _clean_records(records: Sequence[tuple[int, Sequence[object]]]) -> list[_Record]:
    """Return the `records` that are not blank, with their cells as text."""
    texts = ((line, [clean_text(format_cell(cell)) for cell in cells]) for line, cells in records)
    return [(line, strip_trailing_empty(cells)) for line, cells in texts if any(cells)]


def _split_lines(source: InputFile) -> list[_Record]:
    """Split `source` at the delimiter of its header, or without a header at the first one in the file.

    The table reader's detection does not apply, because unquoted lists make the rows ragged.
    """

    def split_at(delimiter: str) -> list[_Record]:
        reader = csv.reader(source.iter_lines(), delimiter=delimiter, skipinitialspace=True)
        return _clean_records([(reader.line_num, cells) for cells in reader])

    delimiters = dict.fromkeys([*re.findall("[,;\t]", source.content.decode())[:1], *",;\t|"])
    return max(map(split_at, delimiters), key=lambda records: max(_score_headers(records), default=0))


def _parse_header(cells: Sequence[str]) -> list[str]:
    return [_COLUMN_ALIASES.get(name, name) for name in map(str.casefold, cells)]


def _score_headers(records: Sequence[_Record]) -> list[int]:
    """Return the number of known columns in each of the first `records`, or 0 if it cannot be a header."""
    scores = []
    for _, cells in records[: _MAX_TITLE_ROWS + 1]:
        names = list(filter(None, _parse_header(cells)))
        # A row without a header starts with a table's name, and may list attributes named "size" or "radius".
        is_header = set(names) & set(_ANSWER_COLUMNS) and ("table" in names or names[0] in _COLUMNS)
        scores.append(len(set(names) & set(_COLUMNS)) if is_header else 0)
    return scores


def _iter_rows(records: Sequence[_Record], source: InputFile) -> Iterator[AnswerRow]:
    """Yield the rows below the header. Without a header, each row is a table's name and its attributes."""
    if not any(scores := _score_headers(records)):
        yield from (AnswerRow(line, {"table": cells[0]}, cells[1:]) for line, cells in records)
        return
    header_index = scores.index(max(scores))
    header_line, headings = records[header_index]
    header = _parse_header(headings)
    if repeated := next((name for name in _COLUMNS if header.count(name) > 1), None):
        raise source.make_error(header_line, f"two columns are named {repeated}: give each answer its own row.")
    if ignored := [heading for heading, name in zip(headings, header, strict=True) if name and name not in _COLUMNS]:
        source.notes.append(f"these columns are ignored: {summarize_names(ignored)}.")
    key_columns = [name for name in header if name in _KEY_COLUMNS]
    previous: dict[str, str] = {}
    for line, row in records[header_index + 1 :]:
        if row == headings:
            continue
        overflow = row[len(header) :]
        if overflow and header[-1] not in _LIST_COLUMNS:
            message = "the line is longer than the header: quote its list, or any number with a decimal comma."
            raise source.make_error(line, message)
        cells = dict.fromkeys(header, "") | dict(zip(header, row, strict=False))
        cells = {name: text for name, text in cells.items() if name in _COLUMNS}
        for name in key_columns[:-1]:  # A printed table has its leading keys only in the first row of each group.
            if cells[name]:
                break
            cells[name] = previous.get(name, "")
        items = [cells.get("attributes", "")]
        if header[-1] == "attributes":
            items += overflow
        elif overflow:
            cells["indices"] = ",".join([cells["indices"], *overflow])
        yield AnswerRow(line, previous := cells, items)
