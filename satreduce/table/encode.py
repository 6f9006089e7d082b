"""Encoding of raw columns: detect missing values and numbers, and merge the spellings of one value.

The work is per distinct cell, not per row. A *plain* number is in Python's notation, such as `-1234.5`; a *localised*
one has a decimal comma or thousands separators.
"""

import re
from collections.abc import Hashable, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import filterfalse
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from satreduce.table.column import Column, get_code_dtype
from satreduce.table.dates import compute_date_keys
from satreduce.table.raw import Heading, RawColumn, RawTable, to_python_cells
from satreduce.table.values import (
    MISSING_TEXT,
    NumberTexts,
    VerbatimCell,
    clean_text,
    delocalize_numbers,
    format_cell,
    format_verbatim,
    get_number_key,
    is_missing_word,
    is_number,
    is_placeholder,
    normalize_number,
    strip_common_unit,
)
from satreduce.text.names import format_names

# Columns with at most this many distinct cells are cached, since wide tables repeat them. It is also the number of
# cells per column that `Encoder.decimal_mark` samples.
_MAX_CACHED_CELLS = 32
# From this many distinct cells, numbers are parsed by Arrow, and only the few with equal floats in Python.
_MIN_ARROW_CELLS = 1000
# The number of columns from which the decimal mark is inferred.
_MAX_SAMPLED_COLUMNS = 500
_DOT_GROUPED_INTEGER = re.compile(r"[+-]?([0-9]+|[1-9][0-9]{0,2}\.[0-9]{3})")
# Letter case is ignored only in a column of these words. Elsewhere it may be significant, as in `Aa` and `AA`.
_BOOLEAN_WORDS = frozenset({"true", "false", "yes", "no"})


class DecodedValues(NamedTuple):
    """The values of a column's distinct cells. All fields but `code_map` are as in `Column`.

    `code_map` maps the code of each distinct cell to the code of its value, and is None if the two are equal.
    """

    values: Sequence[str]
    missing: int | None
    numeric: bool
    code_map: NDArray[Any] | None = None
    merged: tuple[str, str] | None = None


class Encoder:
    """Encodes the columns of `raw`, using its missing marks, its delimiter and its inferred decimal mark."""

    def __init__(self, raw: RawTable) -> None:
        self.raw = raw
        self.missing_marks = raw.missing_marks
        self._commas_may_separate = raw.delimiter in (None, ",")
        self._missing_numbers = [float(mark) for mark in self.missing_marks if is_number(mark)]
        self._cache: dict[tuple[Hashable, ...], DecodedValues] = {}

    def encode_column(self, heading: Heading, cells: RawColumn) -> Column:
        """Encode `cells` according to the declarations in `heading`."""
        if heading.order is None:
            decoded, order = self._decode_cells(cells.distinct, heading.is_nominal or heading.is_text), None
        else:
            decoded, order = self._decode_ordered_cells(cells.distinct, heading.order)
        codes = cells.codes if decoded.code_map is None else decoded.code_map.take(cells.codes)
        numeric, merged = (False, None) if heading.is_nominal else (decoded.numeric, decoded.merged)
        declarations = order, heading.direction, heading.is_ranked
        return Column(heading.name, codes, decoded.values, decoded.missing, numeric, *declarations, merged)

    def encode_rows(self, heading: Heading, rows: NDArray[Any] | None) -> Column:
        """Encode the column of `heading` as if it had only the row indices `rows`, or all rows for None."""
        cells = self.raw.get_column(heading.name)
        return self.encode_column(heading, cells if rows is None else cells.take_rows(rows))

    def get_texts(self, distinct: Any) -> list[str | None]:
        """Return the normalised text of each of the cells `distinct`, or None where it is missing."""
        return [self._get_text(cell) for cell in to_python_cells(distinct)]

    def _get_text(self, cell: object) -> str | None:
        if isinstance(cell, VerbatimCell):
            return format_verbatim(cell)
        text = clean_text(cell if type(cell) is str else format_cell(cell))
        return None if text in self.missing_marks else text

    def _decode_cells(self, distinct: Any, as_text: bool) -> DecodedValues:
        """Decode the cells `distinct`. With `as_text`, different texts remain different values."""
        if isinstance(distinct, np.ndarray):
            if not (self._missing_numbers and np.isin(NumberTexts(distinct).to_floats(), self._missing_numbers).any()):
                return _decode_number_array(distinct)
            distinct = list(distinct)
        is_list = isinstance(distinct, list)
        is_large_arrow = not is_list and len(distinct) >= _MIN_ARROW_CELLS
        if is_large_arrow and not as_text and (decoded := self._decode_arrow_numbers(distinct)):
            return decoded
        if not is_list or len(distinct) > _MAX_CACHED_CELLS:
            return self._decode_texts(self.get_texts(distinct), as_text)
        key = (as_text, *distinct, *map(type, distinct))
        if key not in self._cache:
            self._cache[key] = self._decode_texts(self.get_texts(distinct), as_text)
        return self._cache[key]

    def _decode_ordered_cells(self, distinct: Any, declared: Sequence[object]) -> tuple[DecodedValues, tuple[str, ...]]:
        """Decode the cells `distinct`, and return the `declared` order in the column's own spellings."""
        order = list(dict.fromkeys(text for text in self.get_texts(declared) if text is not None))
        texts = self.get_texts(distinct)
        if all(map(is_number, order)) and len(set(map(get_number_key, order))) == len(order):
            decoded = self._decode_texts(texts)
            value_by_key = {get_number_key(value): value for value in decoded.values if is_number(value)}
            return decoded, tuple(value_by_key.get(get_number_key(text), text) for text in order)
        # Values that are declared separately, such as 1.1 and 1.10, are not merged.
        return _merge_by_key(texts, texts), tuple(order)

    def _decode_texts(self, texts: list[str | None], as_text: bool = False) -> DecodedValues:
        if as_text:
            return _merge_by_key(texts, texts)
        if parsed := self.parse_numeric_texts(texts):
            return _decode_numeric_texts(*parsed)
        if all(text is None or text.lower() in _BOOLEAN_WORDS for text in texts):
            return _merge_by_key(texts, [text and text.lower() for text in texts])
        return _merge_by_key(texts, compute_date_keys(texts))

    def parse_numeric_texts(self, texts: list[str | None]) -> tuple[list[str | None], list[str], Sequence[str]] | None:
        """Parse `texts` as a column of numbers, or return None if it is not one.

        Return three lists: all `texts`, with numbers in plain notation and None for missing words such as NA; the
        numbers among them; and those numbers without their unit.
        """
        present = [text for text in texts if text is not None]
        if self.are_plain_numbers(present):
            return texts, present, present
        if not normalize_number(next(filterfalse(is_placeholder, present), "")):
            return None
        # `inf` remains a word, but the other cells are still parsed as numbers.
        words = {text for text in present if not text[:1].isdigit() and is_placeholder(text)}
        replacements: dict[str | None, str | None] = {word: None for word in words if is_missing_word(word)}
        numbers = [text for text in present if text not in words]
        magnitudes = strip_common_unit(numbers)
        if not self.are_plain_numbers(magnitudes):
            if (plain := self.parse_localized_numbers(magnitudes)) is None:
                return None
            plain_with_units = list(map(str.replace, numbers, magnitudes, plain, strict=True))
            replacements.update(zip(numbers, plain_with_units, strict=True))
            numbers, magnitudes = plain_with_units, plain
        return [replacements.get(text, text) for text in texts], numbers, magnitudes

    def are_plain_numbers(self, texts: Sequence[str]) -> bool:
        """Return whether all `texts` are plain numbers. `1.200` is not one in a file with decimal commas."""
        if not all(map(is_number, texts)):
            return False
        if self._commas_may_separate or not all(map(_DOT_GROUPED_INTEGER.fullmatch, texts)):
            return True
        return not any("." in text for text in texts) or self.decimal_mark != ","

    @cached_property
    def decimal_mark(self) -> str | None:
        """The decimal mark of the unambiguous numbers in a sample of the table, or None unless they agree."""
        columns = self.raw.columns[:_MAX_SAMPLED_COLUMNS]
        sample = {cells.get_text(code) for cells in columns for code in range(len(cells.distinct))[:_MAX_CACHED_CELLS]}
        marks = {
            mark
            for text in sample
            for mark, other_mark in (".,", ",.")
            if mark in text and delocalize_numbers([text], mark) and not delocalize_numbers([text], other_mark)
        }
        return marks.pop() if len(marks) == 1 else None

    def parse_localized_numbers(self, texts: Sequence[str]) -> list[str] | None:
        """Return `texts` as plain numbers, or None unless they are unambiguous localised numbers."""
        with_point, with_comma = delocalize_numbers(texts, "."), delocalize_numbers(texts, ",")
        if with_point and with_comma and with_point != with_comma:
            mark = self.decimal_mark or ("," if self.raw.delimiter == ";" else None)
            if mark is None:
                return None
            with_point = with_point if mark == "." else None
        if with_point:
            return with_point
        if not self._commas_may_separate:
            return with_comma or _parse_mixed_decimal_marks(texts)
        # "1,2" and "1,20" may be two different lists, so accept decimal commas only if no two texts would merge.
        remain_distinct = with_comma and len(set(map(Decimal, with_comma))) == len(set(texts))
        return with_comma if remain_distinct else None

    def _decode_arrow_numbers(self, distinct: Any) -> DecodedValues | None:
        """Decode an Arrow array of plain numbers, or return None. Only cells with equal floats are parsed exactly."""
        from satreduce.table import arrow

        numbers = arrow.read_numbers(distinct, self.missing_marks)
        if numbers is None:
            return None
        if not self._commas_may_separate and numbers.has_decimal_points() and self.decimal_mark == ",":
            return None  # The points may be thousands separators.
        floats = numbers.to_floats()
        sorted_floats = np.sort(floats)
        repeated_floats = sorted_floats[1:][sorted_floats[1:] == sorted_floats[:-1]]
        ambiguous = np.flatnonzero(np.isnan(floats) | np.isin(floats, repeated_floats))
        texts = self.get_texts(arrow.take(distinct, ambiguous))
        exact = self._decode_texts([None if text and is_missing_word(text) else text for text in texts])
        if exact.code_map is None:
            missing = None if exact.missing is None else int(ambiguous[exact.missing])
            return DecodedValues(numbers, missing, exact.numeric)
        # Represent each group of merged cells by its first cell, and renumber the representatives.
        first_cells = ambiguous[np.unique(exact.code_map, return_index=True)[1]]
        representatives = np.arange(len(floats))
        representatives[ambiguous] = first_cells[exact.code_map]
        is_first = representatives == np.arange(len(floats))
        code_map = (np.cumsum(is_first, dtype=np.int32) - 1)[representatives]
        missing = None if exact.missing is None else int(code_map[first_cells[exact.missing]])
        return DecodedValues(numbers.take(np.flatnonzero(is_first)), missing, exact.numeric, code_map, exact.merged)


def _decode_numeric_texts(texts: list[str | None], numbers: list[str], magnitudes: Sequence[str]) -> DecodedValues:
    """Merge the `texts` that spell the same number. The arguments are the result of `parse_numeric_texts`."""
    has_no_words = len(numbers) + texts.count(None) == len(texts)
    if len(set(map(float, magnitudes))) == len(magnitudes):
        return _merge_by_key(texts, texts, has_no_words)
    key_by_text: dict[str | None, Hashable] = dict(zip(numbers, map(get_number_key, magnitudes), strict=True))
    # `007` together with `7` indicates a column of identifiers, which must not be compared as numbers.
    are_identifiers = len(set(map(Decimal, magnitudes))) < len(set(key_by_text.values()))
    return _merge_by_key(texts, [key_by_text.get(text, text) for text in texts], has_no_words and not are_identifiers)


def _parse_mixed_decimal_marks(texts: Sequence[str]) -> list[str] | None:
    """Return `texts` with both decimal marks, such as `1,5` and `2.5`, as plain numbers if each is unambiguous."""
    numbers: list[str] = []
    for text in texts:
        candidates = {number for mark in ".," for number in delocalize_numbers([text], mark) or ()}
        if len(candidates) != 1:
            return None
        numbers += candidates
    return numbers


def _decode_number_array(numbers: NDArray[Any]) -> DecodedValues:
    if numbers.dtype.kind != "f":
        return DecodedValues(NumberTexts(numbers), None, True)
    missing = np.flatnonzero(np.isnan(numbers))
    return DecodedValues(NumberTexts(numbers), int(missing[0]) if len(missing) else None, not np.isinf(numbers).any())


def _merge_by_key(texts: Sequence[str | None], keys: Sequence[Hashable], numeric: bool = False) -> DecodedValues:
    """Merge the `texts` that have equal `keys` into one value, which is spelled as the first of them."""
    if len(set(keys)) == len(texts):
        missing = texts.index(None) if None in texts else None
        return DecodedValues(tuple(MISSING_TEXT if text is None else text for text in texts), missing, numeric)
    code_by_key: dict[Hashable, int] = {}
    values: list[str] = []
    spellings_by_code: dict[int, set[str]] = {}
    for key, text in zip(keys, texts, strict=True):
        if key not in code_by_key:
            code_by_key[key] = len(values)
            values.append(MISSING_TEXT if text is None else text)
        elif text is not None and text != (first_text := values[code_by_key[key]]):
            spellings_by_code.setdefault(code_by_key[key], {first_text}).add(text)
    merged = min(((first, second) for first, second, *_ in map(sorted, spellings_by_code.values())), default=None)
    code_map = np.array([code_by_key[key] for key in keys], get_code_dtype(len(values)))
    return DecodedValues(tuple(values), code_by_key.get(None), numeric, code_map, merged)


def encode_decision(encoder: Encoder, headings: list[Heading], rows: NDArray[np.intp] | None) -> Column | None:
    """Encode the decision columns `headings` for the row indices `rows`, or for all rows if that is None.

    Several columns are combined into one decision, which is missing where any of them is missing.
    """
    columns = [encoder.encode_rows(heading, rows) for heading in headings]
    if len(columns) < 2:
        return columns[0] if columns else None
    keys, is_missing = np.zeros_like(columns[0].codes, np.int64), np.zeros_like(columns[0].codes, bool)
    for column in columns:
        keys = np.unique(keys * len(column.values) + column.codes, return_inverse=True)[1]
        is_missing |= column.codes == column.missing
    _, first_rows, codes = np.unique(np.where(is_missing, -1, keys), return_index=True, return_inverse=True)
    values = [
        MISSING_TEXT if is_missing[row] else format_names(column.values[column.codes[row]] for column in columns)
        for row in first_rows.tolist()
    ]
    name = format_names(column.name for column in columns)
    return Column(name, codes.astype(np.int32), tuple(values), 0 if is_missing.any() else None)
