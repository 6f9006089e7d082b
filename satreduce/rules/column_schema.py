"""The schema of a training column, and the key by which different spellings of one value compare equal."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from satreduce.table.dates import parse_date
from satreduce.table.values import get_number_key, is_number

INTERVAL = re.compile(r"([(\[])(\S{1,200}), (\S{1,200})[)\]]")
TRUTH_VALUES = {"true": Decimal(1), "false": Decimal(0)}
_WORD_VALUES = TRUTH_VALUES | {"yes": Decimal(1), "no": Decimal(0)}
_INTEGER = re.compile(r"-?[0-9]+(\.0)?")

DateOrder = Literal["day-first", "month-first", "unknown"]


@dataclass(frozen=True, kw_only=True, slots=True)
class ColumnSchema:
    """One column of the training table. docs/rules.md describes the fields."""

    name: str
    position: int | None = None  # Counted from 1. None if a rules file of version 1 does not determine it.
    role: Literal["attribute", "decision", "ignored"] = "attribute"
    type: Literal["number", "boolean", "date", "text", "nominal"] = "text"
    missing_tokens: tuple[str, ...] = ()
    decimal_mark: Literal[".", ","] | None = None
    has_thousands_mark: bool = False
    unit: str | None = None  # A percent or currency sign; empty for none, and None if unknown.
    date_order: DateOrder | None = None
    is_exact: bool = False  # Whether distinct training values would share a key, so texts must match exactly.

    def get_text_key(self, text: str) -> Hashable:
        """Return the key of `text` in a column that does not hold numbers.

        The key of a date is the set of its possible timestamps: two if it is ambiguous and `date_order` is unknown.
        """
        if self.is_exact:
            return text
        if (folded := text.casefold()) in _WORD_VALUES:
            return _WORD_VALUES[folded]
        if _INTEGER.fullmatch(text) if self.type == "nominal" else is_number(text):
            return get_number_key(text)
        if self.date_order and any(dates := parse_date(text)):
            if all(dates) and self.date_order != "unknown":
                return frozenset([dates[self.date_order == "month-first"]])
            return frozenset(filter(None, dates))
        return folded
