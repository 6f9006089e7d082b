"""Parse the cells of new rows by the training schema. A cell's value never depends on another row."""

from collections.abc import Hashable
from decimal import Decimal
from functools import cached_property

import numpy as np

from satreduce.errors import InputError
from satreduce.rules.column_schema import INTERVAL, TRUTH_VALUES, ColumnSchema
from satreduce.rules.new_rows import NewRows
from satreduce.table.dates import parse_date
from satreduce.table.raw import is_arrow
from satreduce.table.values import MISSING_TEXT, delocalize_numbers, get_unit, is_missing_word, is_number, strip_unit
from satreduce.text.names import quote_name

_POINT_FORMATS = ("arff", "keel")  # These input formats allow only a point as the decimal mark.
_DELIMITER_OF_OTHER_MARK = {".": ";", ",": ","}  # By decimal mark: the delimiter that suggests the other mark.
_TYPE_DESCRIPTIONS = {"number": "a number", "boolean": "true, false, 1 or 0", "date": "a date"}


class _CellParseError(Exception):
    """A cell has no single value under the schema. The message continues a sentence about the cell."""


class ParsedColumn:
    """The column `name` of `rows`, parsed by `schema` into keys, which are equal if two cells have the same value.

    Row i has the key `keys[codes[i]]`, which is None for a missing value and a `Decimal` for a number. A cell that
    does not fit `schema` raises an `InputError`, unless `is_lenient`, in which case its key is its text.
    """

    def __init__(self, rows: NewRows, name: str, schema: ColumnSchema, is_lenient: bool = False) -> None:
        self._rows, self._name, self.schema, source = rows, name, schema, rows.source
        cells, self._encoder = rows.get_cells(name), rows.encoder
        self.codes, tokens = cells.codes, source.missing_marks.union(schema.missing_tokens)
        self.texts = [None if text in tokens else text for text in self._encoder.get_texts(cells.distinct)]
        self._missing_numbers = {Decimal(token) for token in tokens if is_number(token)}
        # Only text has a number format. The digits of a typed number are always in plain form.
        is_text_array = is_arrow(cells.distinct) and "string" in str(cells.distinct.type)
        if source.input_format in _POINT_FORMATS:
            self._is_formatted = [False] * len(self.texts)
        elif isinstance(cells.distinct, list):
            self._is_formatted = [isinstance(cell, str) for cell in cells.distinct]
        else:
            self._is_formatted = [is_text_array] * len(self.texts)
        self.keys: list[Hashable] = []
        for code, text in enumerate(self.texts):
            try:
                self.keys.append(text and self._parse_cell(code, text))
            except _CellParseError as error:
                if not is_lenient:
                    raise self.make_error(code, str(error)) from None
                self.keys.append(text)

    def get_training_key(self, value: str) -> Hashable:
        """Return the key of `value`, which is a training value from a rule or a prediction."""
        if value == MISSING_TEXT:
            return None
        if self.schema.type != "number":
            return self.schema.get_text_key(value)
        return Decimal(unitless) if is_number(unitless := strip_unit(value)) else value

    def make_error(self, code: int, reason: str) -> InputError:
        """Return an error about the first cell with `code`. `reason` follows the cell's text in the message."""
        location = f"{self._rows.source.source_name}, row {self._get_row_number(code)}, column {quote_name(self._name)}"
        return InputError(f"{location}: {(self.texts[code] or '')[:60]!r} {reason}.")

    def _get_row_number(self, code: int) -> int:
        return int(self._rows.row_numbers[np.argmax(self.codes == code)])

    def _parse_cell(self, code: int, text: str) -> Hashable:
        schema = self.schema
        key: Hashable
        if schema.type == "number":
            key = self._parse_number(code, text)
            is_valid = key is not None
            key = None if key in self._missing_numbers else key
        else:
            key = schema.get_text_key(text)
            is_valid = (
                key in (0, 1) if schema.type == "boolean" else schema.type != "date" or isinstance(key, frozenset)
            )
            if schema.date_order and len({*parse_date(text)} - {None}) > 1 and self._date_conflict:
                raise _CellParseError(
                    f"may have the day or the month first: {self._date_conflict}. Write it as 2024-01-31"
                )
        if is_valid:
            return key
        if is_missing_word(text):
            return None
        raise _CellParseError(
            f"is not {_TYPE_DESCRIPTIONS[schema.type]}, as the training values are. "
            f"If it means missing, give --na={quote_name(text[:60])}"
        )

    def _parse_number(self, code: int, text: str) -> Decimal | str | None:
        """Return the number in `text`; `text` itself if it is an interval; or None."""
        mark = self.schema.decimal_mark
        if is_number(text) and (
            not self._is_formatted[code] or "." not in text or (mark == "." and not self._decimal_mark_conflict)
        ):
            return Decimal(text)
        unitless = strip_unit(text)
        with_point, with_comma = _list_interpretations(unitless)
        if not (number := with_point or with_comma):
            return text if INTERVAL.fullmatch(text) else TRUTH_VALUES.get(text.casefold())
        unit, training_unit = get_unit(text), self.schema.unit
        # A currency sign adds nothing to plain amounts, but 5% may stand for 5 or for 0.05.
        if unit and training_unit not in (None, unit) and (training_unit or unit == "%"):
            raise _CellParseError(f"has the sign {unit}, which the training values do not have")
        if with_point and with_comma and with_point != with_comma:
            if conflict := self._find_number_conflict("." if "." in unitless else ","):
                raise _CellParseError(
                    f"may be {with_point} or {with_comma}: {conflict}. Write it without a thousands separator, "
                    "or with another count of decimals than three"
                )
            number = with_comma if mark == "," else with_point
        return Decimal(number)

    def _find_number_conflict(self, separator: str) -> str | None:
        """Return why a number like 1.234 or 1,234, with `separator`, cannot be read as in training."""
        mark, delimiter = self.schema.decimal_mark, self._rows.source.delimiter
        if mark is None and (separator == "," or delimiter == ";"):
            return "the rules do not record a decimal mark for this column"
        is_new_thousands_mark = separator != mark and not self.schema.has_thousands_mark
        if mark and is_new_thousands_mark and delimiter == _DELIMITER_OF_OTHER_MARK[mark]:
            return "the training values have no thousands separator"
        return self._decimal_mark_conflict

    @cached_property
    def _decimal_mark_conflict(self) -> str | None:
        """The evidence, if any, that the new rows use another decimal mark than the training table."""
        mark, other_mark = (",", ".") if self.schema.decimal_mark == "," else (".", ",")
        expectation = f"the training decimal mark is {mark!r}"
        for code, text in enumerate(self.texts):
            if not (text and other_mark in text and self._is_formatted[code]):
                continue
            if any(numbers := _list_interpretations(strip_unit(text))) and not numbers[mark == ","]:
                return f"{expectation}, but row {self._get_row_number(code)} has {text!r}"
        if self._rows.source.delimiter and self._encoder.decimal_mark not in (None, mark):
            return f"{expectation}, but other columns have {self._encoder.decimal_mark!r}"
        return None

    @cached_property
    def _date_conflict(self) -> str | None:
        """The evidence, if any, that the new rows use another order of day and month than the training table."""
        order = self.schema.date_order
        for code, text in enumerate(self.texts if order != "unknown" else ()):
            if any(dates := parse_date(text or "")) and not dates[order == "month-first"]:
                return f"the training dates are {order}, but row {self._get_row_number(code)} has {text!r}"
        return None


def _list_interpretations(text: str) -> tuple[str | None, ...]:
    """Return `text` in plain form as read with a decimal point and with a decimal comma; each is None if invalid."""
    with_point = text if is_number(text) else next(iter(delocalize_numbers([text], ".") or ()), None)
    if with_point and "." not in text and "," not in text:
        return with_point, with_point
    return with_point, next(iter(delocalize_numbers([text], ",") or ()), None)
