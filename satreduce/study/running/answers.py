"""Interpret answer files, in which a tool or a paper gives the attributes, or their number, for each table."""

import ast
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import PurePath, PureWindowsPath

from satreduce.errors import InputError
from satreduce.io.readers.source import format_excerpt
from satreduce.problem.spec import OPTIONS
from satreduce.runtime.files import PathLike
from satreduce.study.running.answer_rows import AnswerRow, read_answer_rows
from satreduce.study.sweeps import SWEEP_OPTIONS, SweepPoint
from satreduce.table.values import clean_text, delocalize_numbers, is_missing_word, is_number, is_placeholder
from satreduce.text.names import parse_names, summarize_names
from satreduce.text.parsing import parse_fraction
from satreduce.text.printing import format_number

_INDEX_LIST = re.compile(r"[\s,;]*+(?:[0-9]{1,18}(?![0-9])[\s,;]*+)*+")
_BRACKETED = re.compile(r"[\[{(](.*)[\]})]", re.DOTALL)


@dataclass(frozen=True)
class FiledAnswer:
    """A set in an answer file. Each of `cells` is an attribute name or a comma-separated list of names.

    `Method.fingerprint` hashes the `repr`, so the names of this class and its fields are part of the stored format.
    """

    cells: tuple[str, ...]
    seconds: float | None = None

    def strip_brackets(self, attribute_names: Sequence[str]) -> tuple[str, ...]:
        """Return `cells` without enclosing brackets, as in ``{a, b}``, unless they belong to an attribute's name."""
        text = ", ".join(self.cells)
        match = _BRACKETED.fullmatch(text)
        folded_names = set(map(str.casefold, attribute_names))
        if not match or {self.cells[0].casefold(), text.split(",")[0].casefold()} & folded_names:
            return self.cells
        if match[1].lstrip().startswith("'"):  # A Python literal, such as ['a', 'b'].
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                return tuple(map(str, ast.literal_eval(f"[{match[1]}]")))
        return (match[1],)


@dataclass(frozen=True)
class FiledSize:
    """A size without its set. It is not an integer if it is a mean."""

    size: Fraction
    seconds: float | None


Answer = FiledAnswer | FiledSize


@dataclass(frozen=True)
class AnswerEntry:
    """A row of an answer file that names one of the study's tables. `answer` is None for a cell such as "-"."""

    line: int | None
    table: str
    method: str  # Empty if the row names none.
    setting: SweepPoint  # Only the options for which the row has a value.
    answer: Answer | None


@dataclass(frozen=True)
class AnswerFile:
    """The `entries` of one answer file. `label` is the one that the caller gave, if any."""

    label: str | None
    path: PurePath
    source_name: str  # Names the file in messages.
    entries: Sequence[AnswerEntry]
    notes: Sequence[str]


def read_answer_file(
    path: PathLike, label: str | None, attributes_by_table: Mapping[str, Sequence[str]], index_base: int | None
) -> AnswerFile:
    """Read the answers at `path` for the tables of `attributes_by_table`. A note lists the file's other tables."""
    source, rows = read_answer_rows(path)
    table_names = list(attributes_by_table)
    lookup = {clean_text(name).casefold(): name for name in table_names} | {name: name for name in table_names}
    entries, unknown_tables = [], dict[str, None]()
    for row in rows:
        if "table" not in row.cells and len(table_names) > 1:
            raise source.make_file_error("needs a column named table, because the study has several tables.")
        key = row.cells.get("table", table_names[0])
        stem = PureWindowsPath(key.removesuffix(".gz")).stem  # A Windows path splits at both / and \.
        table = next((lookup[name] for name in (key, key.casefold(), stem, stem.casefold()) if name in lookup), None)
        if table is None:
            unknown_tables[key] = None
            continue
        try:
            answer = _parse_answer(row, attributes_by_table[table], index_base)
            entries.append(AnswerEntry(row.line, table, row.cells.get("method", ""), _parse_setting(row), answer))
        except InputError as error:
            location = "" if row.line is None else f", {source.line_unit} {row.line}"
            raise InputError(f"{source.source_name}{location}: {error}") from None
    header_hint = "For numbers, give a header such as table,method,radius,size or table,indices."
    unknown_names = summarize_names(list(unknown_tables))
    if not entries:
        raise source.make_file_error(
            f"has an answer for none of the tables ({summarize_names(table_names)}): it names "
            f"{unknown_names or 'no table'}. Start each line with a table's name, then its attributes. {header_hint}"
        )
    if all(_has_number_for_name(entry.answer, attributes_by_table[entry.table]) for entry in entries):
        raise source.make_file_error(f"has numbers where attribute names are expected. {header_hint}")
    if unknown_tables:
        source.notes.append(f"the answers for tables that are not in the study are ignored: {unknown_names}.")
    return AnswerFile(label, PurePath(path), source.source_name, entries, source.notes)


def _has_number_for_name(answer: Answer | None, attributes: Sequence[str]) -> bool:
    if not isinstance(answer, FiledAnswer):
        return False
    names = parse_names(answer.strip_brackets(attributes), attributes)
    return any(is_number(name) and name not in attributes for name in names)


def _parse_number(text: str, column: str) -> Fraction:
    """Parse `text`, which may have a decimal comma, and round off a float's error, as in 0.30000000000000004."""
    [text] = ("," in text and (delocalize_numbers([text], ",") or delocalize_numbers([text], "."))) or [text]
    number = parse_fraction(text, column)
    return number if "/" in text else Fraction(f"{float(number):.15g}")


def _parse_setting(row: AnswerRow) -> SweepPoint:
    texts = {name: row.cells.get(name, "") for name in SWEEP_OPTIONS}
    return {
        name: OPTIONS[name].parse(format_number(_parse_number(text, name)), name)
        for name, text in texts.items()
        if text and not is_missing_word(text)
    }


def _parse_answer(row: AnswerRow, attributes: Sequence[str], index_base: int | None) -> Answer | None:
    """Return the first of the attributes, indices and size that `row` has, or None if it has none."""
    seconds_text, indices_text, size_text = (row.cells.get(name, "") for name in ("seconds", "indices", "size"))
    seconds = None if is_placeholder(seconds_text) else float(_parse_number(seconds_text, "seconds"))
    items = tuple(filter(None, row.items))
    if len(items) == 1 and items[0].casefold() not in map(str.casefold, attributes):
        # Beside a size, a number under "attributes" is the table's attribute count.
        has_set = not (is_missing_word(items[0]) or ("size" in row.cells and is_number(items[0])))
    else:  # A tool that lists only tables and attributes writes nothing for the empty set.
        has_set = bool(items) or row.cells.keys() <= {"table", "attributes", "seconds"}
    if has_set:
        return FiledAnswer(items, seconds)
    if not is_placeholder(indices_text):
        return FiledAnswer(_parse_indices(indices_text, attributes, index_base), seconds)
    return None if is_placeholder(size_text) else FiledSize(_parse_size(size_text), seconds)


def _parse_indices(text: str, attributes: Sequence[str], index_base: int | None) -> tuple[str, ...]:
    """Return the names of the `attributes` that `text` lists by index, as in "1 4 7" or "{1, 4, 7}"."""
    if index_base is None:
        raise InputError("indices need --index-base 0 or 1, the index of the first attribute.")
    bracketed = _BRACKETED.fullmatch(text)
    if not _INDEX_LIST.fullmatch(bracketed[1] if bracketed else text):
        raise InputError(f"indices must be whole numbers such as 1 4 7 or {{1, 4, 7}}, not {format_excerpt(text)}.")
    indices = list(map(int, re.findall("[0-9]+", text)))
    valid_indices = range(index_base, index_base + len(attributes))
    if invalid_indices := [index for index in indices if index not in valid_indices]:
        raise InputError(
            f"the index {invalid_indices[0]} is out of range: with --index-base {index_base}, the table's attributes "
            f"are {index_base} to {valid_indices.stop - 1}. The decision and ignored columns have no index."
        )
    return tuple(attributes[index - index_base] for index in indices)


def _parse_size(text: str) -> Fraction:
    """Parse a size, or a mean size with an optional deviation, as in "7.4 ± 0.5"."""
    text = re.split(r"±|\+/?-", text)[0].strip() or text
    if re.fullmatch("[1-9][0-9]{0,2},[0-9]{3}", text):
        raise InputError(f"the size {text!r} could have a decimal comma or a thousands separator: write 1500 or 1.5.")
    return _parse_number(text, "size")
