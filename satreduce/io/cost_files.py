"""Read attribute costs from delimited text, `name=cost` assignments or JSON."""

import csv
import json
import os
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from satreduce.errors import InputError
from satreduce.io.layout.header import strip_trailing_empty
from satreduce.io.readers.source import InputFile, format_excerpt
from satreduce.runtime.files import PathLike, get_display_name, read_bytes, to_utf8
from satreduce.table.values import clean_text, delocalize_numbers, is_number
from satreduce.text.parsing import parse_fraction

_SEPARATORS = "\t;=,|: "
_NUMBER_LIKE = re.compile(r"[-+\u2212]?[.,]?\d[-+\d.,/' \xa0\u202feE]*")
_NOT_A_HEADING = re.compile(r"\W*(\d.*|n/?a|nan|null|none|inf(inity)?)?", re.IGNORECASE | re.DOTALL)
_COST_HEADING = re.compile(r"cost|price|weight|value", re.IGNORECASE)
_NEXT_ASSIGNMENT = re.compile(r"(?<=\d)[,;](?=[^,;=]*=)")


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def is_entry(self) -> bool:
        """Whether the row is a name followed by a number."""
        return len(self.cells) == 2 and bool(self.cells[0] and _NUMBER_LIKE.fullmatch(self.cells[1]))


def read_costs(path: PathLike, *, attributes: Collection[str] = ()) -> dict[str, str]:
    """Read attribute costs from the file at `path`. Return a dictionary from each name to its cost as exact text.

    The file holds two columns, `name=cost` lines, a row of names above a row of costs, or a JSON object. If
    `attributes` lists the table's attribute names, a first line with a mistyped cost is not mistaken for a header.

    >>> print("sky=2.5", file=open("costs.txt", "w"), flush=True)
    >>> sr.read_costs("costs.txt")
    {'sky': '2.5'}
    """
    source_name, content = get_display_name(path), read_bytes(path)
    if content.startswith(b"PK\x03\x04"):
        raise InputError(f"{source_name} is a workbook: save the costs as CSV.")
    source = InputFile(to_utf8(content, source_name)[0], source_name, os.fspath(path), "costs")
    if source.content.lstrip().startswith(b"{"):
        entries = list(_iter_json_entries(source))
    else:
        entries = _read_text_entries(source, attributes)
        _normalize_numbers(entries, source)
    costs: dict[str, str] = {}
    for line, (name, cost) in entries:
        try:
            parse_fraction(cost, f"the cost of {name!r}")
        except InputError as error:
            raise source.make_error(line, str(error)) from None
        if name in costs:
            raise source.make_error(line, f"{name!r} has a cost already.")
        costs[name] = cost
    return costs


def _iter_json_entries(source: InputFile) -> Iterator[_Row]:
    text = source.content.decode()
    try:
        pairs = json.loads(text, object_pairs_hook=list, parse_float=str, parse_int=str, parse_constant=str)
    except json.JSONDecodeError as error:
        raise source.make_error(error.lineno, f"this is not valid JSON ({error.msg}).") from None
    except RecursionError:
        raise source.make_error(1, "expected a JSON object of names and costs.") from None
    line, offset = 1, 0
    for name, cost in pairs:
        # `json` reports no positions, so the line number for error messages comes from a search for the key.
        key_offset = max(text.find(json.dumps(name, ensure_ascii=text.isascii()), offset), offset)
        line, offset = line + text.count("\n", offset, key_offset), key_offset + 1
        if not isinstance(cost, str):
            raise source.make_error(line, f"the cost of {name!r} must be a number.")
        yield _Row(line, [name, cost])


def _iter_rows(source: InputFile, separator: str) -> Iterator[_Row]:
    """Yield the rows that are neither blank nor comments. A CSV error ends them with a row that is not an entry."""
    lines = (text.replace("\t", " ") if separator == " " else text for text in source.iter_lines())
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for fields in reader:
            parts = [fields]
            if separator == "=" and len(fields) > 2:
                parts = [part.split("=") for part in _NEXT_ASSIGNMENT.split("=".join(fields))]
            for part in parts:
                cells = strip_trailing_empty(list(map(clean_text, part)))
                if separator == "=" and cells[1:]:
                    cells[-1] = cells[-1].rstrip(",;")
                row = _Row(reader.line_num, cells)
                if cells and (row.is_entry or not cells[0].startswith(("#", "sep="))):
                    yield row
    except csv.Error:
        yield _Row(reader.line_num, ["a quote that is not closed"])


def _transpose_if_horizontal(rows: list[_Row]) -> list[_Row]:
    """Convert a row of names above a row of costs to one row for each name. Return any other `rows` unchanged."""
    if len(rows) == 2:
        (_, names), (line, costs) = rows
        if len(names) == len(costs) > 1 and not any(map(is_number, names)):
            entries = [_Row(line, list(pair)) for pair in zip(names, costs, strict=True)]
            if all(entry.is_entry for entry in entries):
                return entries
    return rows


def _read_text_entries(source: InputFile, attributes: Collection[str]) -> list[_Row]:
    """Return the entries of a text file, using the separator that yields the most entries."""
    rows = max(
        (_transpose_if_horizontal(list(_iter_rows(source, separator))) for separator in _SEPARATORS),
        key=lambda rows: (sum(row.is_entry for row in rows), sum(len(row.cells) == 2 for row in rows)),
    )
    start = next((index for index, row in enumerate(rows) if row.is_entry), 0)
    if start and _is_header(rows[start - 1].cells, attributes):
        rows = rows[start:]  # Any rows above the header are a title.
    if not rows:
        raise source.make_file_error("has no costs.")
    for row in rows:
        if not row.is_entry:
            excerpts = ", ".join(map(format_excerpt, row.cells[:4]))
            raise source.make_error(row.line, f"expected a name and its cost, but found {excerpts}.")
    return rows


def _is_header(cells: list[str], attributes: Collection[str]) -> bool:
    if len(cells) != 2:
        return False
    if not cells[0] or _COST_HEADING.search(cells[1]):  # pandas leaves the first heading empty.
        return True
    return not _NOT_A_HEADING.fullmatch(cells[1]) and cells[0].casefold() not in map(str.casefold, attributes)


def _normalize_numbers(entries: list[_Row], source: InputFile) -> None:
    """Rewrite the costs of `entries` in place, with a decimal point and no thousands separators.

    All costs must use the same decimal separator, and must have only one interpretation.
    """
    decimals = [entry for entry in entries if "/" not in entry.cells[1]]
    localised = next((entry for entry in decimals if not is_number(entry.cells[1])), None)
    if localised is None:
        return
    texts = [entry.cells[1] for entry in decimals]
    candidates = {tuple(numbers) for mark in ".," if (numbers := delocalize_numbers(texts, mark))}
    if len(candidates) != 1:
        line, (_, cost) = localised
        reason = "could have a decimal comma or a thousands separator" if candidates else "does not fit the other costs"
        raise source.make_error(line, f"{format_excerpt(cost)} {reason}: write all costs as in 1500 or 1.5.")
    for entry, cost in zip(decimals, candidates.pop(), strict=True):
        entry.cells[1] = cost
