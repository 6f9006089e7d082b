"""Convert the cells of a column for each output format, so that the written file reads back as the same column."""

import re
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from satreduce.table.column import Column
from satreduce.table.encode import Encoder
from satreduce.table.model import Table
from satreduce.table.raw import RawColumn, to_python_cells
from satreduce.table.values import (
    MISSING_MARKS,
    MISSING_TEXT,
    LazyTexts,
    clean_text,
    format_cell,
    get_number_key,
    is_missing_word,
    is_number,
)

_MAX_SHEET_DIGITS = 15  # The significant digits of a number in a worksheet.
_PLAIN_CHARACTERS = re.compile(r"[0-9?+-]*"), re.compile(r"[0-9?+,-]*")  # Without and with decimal commas.


class OutputColumn:
    """The column `name` of `table`, prepared for writing.

    `values` and the lists that the methods return have one item for each of `cells.distinct`. `encoded` is the table's
    encoded column, if available, which saves encoding the cells again. `is_nominal` forces the cells to be text.
    """

    def __init__(self, name: str, encoded: Column | None, is_nominal: bool, table: Table, encoder: Encoder) -> None:
        raw = encoder.raw
        heading, cells = raw.get_heading(name), raw.get_column(name)
        row_codes = cells.codes if table.source is None else cells.codes[raw.get_row_indices(table.row_numbers)]
        self.name, self.cells = name, cells if table.dropped_rows else RawColumn(row_codes, cells.distinct)
        self._encoder, self._heading = encoder, replace(heading, is_nominal=heading.is_nominal or is_nominal)
        # Only the rows of `table` determine the column's type. The cells of dropped rows are written unchanged.
        self._used_codes = np.flatnonzero(np.bincount(row_codes))
        # A column with an `order` may have been discretised, so its codes may denote intervals instead of cells.
        if encoded and encoded.order is None and table.source and not (table.taken or is_nominal):
            codes = np.zeros(len(cells.distinct), np.int32)
            codes[row_codes] = encoded.codes
            self._column = encoded.with_codes(codes[self._used_codes])
        else:
            distinct_cells = RawColumn(np.arange(len(cells.distinct)), cells.distinct)
            self._column = encoder.encode_column(self._heading, distinct_cells.take_rows(self._used_codes))
        self.is_numeric = self._column.numeric

    @cached_property
    def values(self) -> list[str | None]:
        """The canonical spelling of each cell's value, or None for a missing value."""
        column = self._column
        spellings = [None if code == column.missing else text for code, text in enumerate(column.values)]
        distinct = self.cells.distinct
        has_unused_cells = len(self._used_codes) < len(distinct)
        values: list[str | None] = self._encoder.get_texts(distinct) if has_unused_cells else [None] * len(distinct)
        for index, code in zip(self._used_codes.tolist(), column.codes.tolist(), strict=True):
            values[index] = spellings[code]
        return values

    def to_typed_values(self) -> list[Any]:
        """Return the cells for a typed format: numbers if no digit is lost, else text, which keeps values distinct."""
        present = [text for text in self.values if text is not None]
        if not (self.is_numeric and all(map(is_number, present)) and all(map(_is_exact_as_float, present))):
            return self.values
        numbers = [None if text is None else float(text) for text in self.values]
        are_integers = all(number is None or (number.is_integer() and abs(number) < 2**53) for number in numbers)
        return [None if number is None else int(number) for number in numbers] if are_integers else numbers

    def to_texts(self, delimiter: str, escape: Callable[[str], str]) -> list[str]:
        """Return the cells for a text file with this `delimiter`, with `escape` applied to each.

        A cell keeps its original text, unless its meaning depended on the source's missing-value markers or number
        style.
        """
        column, custom_marks = self._column, self._encoder.missing_marks - MISSING_MARKS
        texts = list(map(format_cell, to_python_cells(self.cells.distinct)))
        if custom_marks:
            texts = [MISSING_TEXT if clean_text(text) in custom_marks else text for text in texts]
        for index in self._used_codes[column.codes == column.missing].tolist():
            word = clean_text(texts[index])
            if word not in ("", MISSING_TEXT) and not (word[0].isalpha() and is_missing_word(word)):
                texts[index] = MISSING_TEXT
        if isinstance(column.values, LazyTexts):  # The cells are plain numbers, which need no escaping.
            return texts
        if not (self._heading.is_nominal or self._heading.is_text):
            self._normalize_numbers(texts, delimiter)
        return list(map(escape, texts))

    def _normalize_numbers(self, texts: list[str], delimiter: str) -> None:
        """Remove thousands separators from `texts` in place. Keep decimal commas only if `delimiter` is a semicolon."""
        indices, keeps_comma = self._used_codes.tolist(), delimiter == ";" and self._encoder.decimal_mark == ","
        if _PLAIN_CHARACTERS[keeps_comma].fullmatch("".join(texts)):
            return
        originals = self._encoder.get_texts([texts[index] for index in indices])
        parsed = self._encoder.parse_numeric_texts(originals)
        for index, text, normalised in zip(indices, originals, parsed[0] if parsed else (), strict=False):
            if text and normalised and normalised != text:
                texts[index] = normalised.replace(".", ",") if keeps_comma else normalised


def _is_exact_as_float(text: str) -> bool:
    """Return whether the number in `text` survives a round trip through a worksheet's floating-point cell."""
    digit_count = len(Decimal(text).as_tuple().digits)
    return digit_count <= _MAX_SHEET_DIGITS and get_number_key(text) == Decimal(repr(float(text)))
