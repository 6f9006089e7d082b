"""Warnings about distinct values that may be different spellings of the same value."""

import re
import unicodedata
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satreduce.table.column import Column
from satreduce.table.dates import get_date_layout, parse_date
from satreduce.table.values import get_number_key, is_number, is_placeholder, normalize_number
from satreduce.text.names import quote_name, summarize_names

# Only the first values of a column are compared, which bounds the cost of the notes on any table.
_MAX_COMPARED_VALUES = 5000
_MAX_COMPARED_DATES = 1000
_NUMBER_LIKE = re.compile(r"[(+-]?[0-9][0-9.,]*[)-]?")
_DATE_LIKE = re.compile(r"(?=.*[0-9]{2})(\w{1,9}[-/. ,]{1,2}){2}[0-9]{1,4}([ T][0-9:.]{4,15})?")


class Finding(NamedTuple):
    """The `codes` of the suspicious values of a column, and the `remark` that follows them in the note."""

    codes: tuple[int, ...]
    remark: str


def iter_spelling_notes(row_numbers: NDArray[np.int64], columns: list[Column]) -> Iterator[str]:
    """Yield at most one note for each kind of finding in `columns`."""
    text_columns = [column for column in columns if not column.numeric]
    for check in (_find_undeclared_value, _find_word_among_numbers, _find_similar_spellings, _find_equivalent_dates):
        cache: dict[Hashable, Finding | None] = {}  # The columns of a wide table share their `values` objects.
        findings = []
        for column in text_columns:
            key = id(column.values), column.order
            if key not in cache:
                cache[key] = check(column)
            if finding := cache[key]:
                findings.append((column, finding))
        yield from _describe_findings(row_numbers, findings)


def _describe_findings(row_numbers: NDArray[np.int64], findings: list[tuple[Column, Finding]]) -> Iterator[str]:
    """Yield a note on the first of `findings` whose values occur in the rows. It names the later columns too."""
    for index, (column, finding) in enumerate(findings):
        masks = [column.codes == code for code in finding.codes]
        if not all(mask.any() for mask in masks):
            continue
        examples = " and ".join(
            f"{column.values[code][:60]!r} (row {row_numbers[mask.argmax()]})"
            for code, mask in zip(finding.codes, masks, strict=True)
        )
        other_names = [other_column.name for other_column, _ in findings[index + 1 :]]
        suffix = f" See also {summarize_names(other_names)}." if other_names else ""
        yield f"Column {quote_name(column.name)} has {examples}, {finding.remark}{suffix}"
        return


def _sample_values(column: Column) -> list[tuple[int, str]]:
    """Return the code and text of the first values of `column`, except the missing value."""
    return [pair for pair in enumerate(column.values[:_MAX_COMPARED_VALUES]) if pair[0] != column.missing]


def _find_undeclared_value(column: Column) -> Finding | None:
    if column.order is None:
        return None
    declared = set(column.order)
    code = next((code for code, text in _sample_values(column) if text not in declared), None)
    return None if code is None else Finding((code,), "which is not among its declared values.")


def _find_word_among_numbers(column: Column) -> Finding | None:
    values = _sample_values(column)
    words = [(code, text) for code, text in values if not is_number(text)]
    if not words or column.order:
        return None
    code, word = words[0]
    if all(_NUMBER_LIKE.fullmatch(text) and not _DATE_LIKE.fullmatch(text) for _, text in words):
        if any(normalize_number(text) or text[-1] in ")-" for _, text in words):
            return Finding((code,), "so it is read as text. If these are numbers, write them like -1234.5.")
        return None
    number_count = len(values) - len(words)
    if number_count and all(is_placeholder(text) and "inf" not in text.lower() for _, text in words):
        return Finding((code,), f"a word among numbers. If it means missing, give --na={quote_name(word)}.")
    if number_count >= 4 * len(words) and (number_count >= 10 or len(word) > 1):
        return Finding((code,), "a word among numbers, so the whole column is read as text.")
    return None


def _get_fuzzy_key(text: str) -> Hashable:
    """Return a key for `text` that ignores case, spacing, unprintable characters and a final full stop."""
    if is_number(text):
        return get_number_key(text)
    if not (text.isascii() and text.isprintable()):
        text = "".join(char for char in unicodedata.normalize("NFKC", text) if char.isprintable() or char.isspace())
    return " ".join(text.casefold().split()).removesuffix(".")


def _find_similar_spellings(column: Column) -> Finding | None:
    declared = set(column.order or ())
    first_codes: dict[Hashable, int] = {}
    values = _sample_values(column)
    if all(is_number(text) for _, text in values):  # Such values are distinct on purpose: identifiers or text.
        return None
    for code, text in values:
        earlier_code = first_codes.setdefault(_get_fuzzy_key(text), code)
        if earlier_code != code and not {text, column.values[earlier_code]} <= declared:
            difference = "letter case" if text.casefold() == column.values[earlier_code].casefold() else "spelling"
            return Finding((earlier_code, code), f"which differ only in {difference} and count as two values.")
    return None


def _find_equivalent_dates(column: Column) -> Finding | None:
    """Find two values that may be the same date in different layouts, or that differ only in zero padding."""
    remark = "which may be one date but count as two values."
    first_occurrences: dict[Hashable, tuple[int, str]] = {}
    for code, text in _sample_values(column)[:_MAX_COMPARED_DATES]:
        # 01/02/2024 and 2/1/2024 are different dates in either order, so zero padding is not part of the layout.
        layout = re.sub(r"\b00?\b", "0", get_date_layout(text))
        for timestamp in filter(None, parse_date(text)):
            earlier_code, earlier_layout = first_occurrences.setdefault(timestamp, (code, layout))
            if earlier_layout != layout:
                return Finding((earlier_code, code), remark)
        if _DATE_LIKE.fullmatch(text):
            earlier_code, _ = first_occurrences.setdefault(re.sub(r"\b0+(?=[0-9])", "", text), (code, layout))
            if earlier_code != code:
                return Finding((earlier_code, code), remark)
    return None
