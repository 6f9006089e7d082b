"""Formatting of numbers, attribute sets and results as text and as JSON."""

import math
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import fields, is_dataclass
from decimal import Decimal
from fractions import Fraction
from itertools import starmap
from typing import Any
from unicodedata import east_asian_width

from satreduce.text.html import format_html_lines
from satreduce.text.names import format_names, quote_name

Degree = Fraction | float  # The value of a measure: a float only if it is irrational.
Objective = int | Fraction  # The size of a set, or its total cost if attributes have costs.


def format_number(number: Objective) -> str:
    """Format `number` exactly: as a decimal if that terminates, and otherwise as a fraction."""
    decimal = Decimal(number.numerator) / number.denominator
    return f"{decimal:f}" if decimal == number else str(number)


def format_degree(degree: Fraction | float) -> str:
    """Format `degree` to four significant digits. A value below 1 never rounds to 1, which means consistent."""
    if degree > 1 and degree == int(degree):  # A count of rows or pairs.
        return f"{int(degree):,}"
    return f"{min(float(degree), 0.9999) if degree < 1 else float(degree):.4g}"


def format_set(names: tuple[str, ...]) -> str:
    return format_names(names) if names else "(the empty set)"


def format_size(size: int, cost: Fraction | None) -> str:
    """Return text such as `size 3` or `size 3, cost 2.5`."""
    return f"size {size}" + ("" if cost is None else f", cost {format_number(cost)}")


def format_shape(row_count: int | None, attribute_count: int, decision: str | None) -> str:
    """Return text such as `16 rows, 7 attributes, decision hike`, or `7 attributes` if `row_count` is None."""
    decision_text = "no decision" if decision is None else f"decision {quote_name(decision)}"
    attribute_text = format_count(attribute_count, "attribute")
    return (
        attribute_text if row_count is None else f"{format_count(row_count, 'row')}, {attribute_text}, {decision_text}"
    )


def format_count(count: int, noun: str) -> str:
    """Return text such as `1 row` or `1,200 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def to_json_value(value: object, number: Callable[[Fraction | Decimal], object] | None = None) -> Any:
    """Convert `value` to lists, dictionaries, strings and numbers.

    A `Fraction` or `Decimal` is converted by the function `number`, and by default to the nearest `int` or `float`.
    """
    if value is None or type(value) in (str, int, bool, float):
        return value
    if isinstance(value, tuple | list):
        return [to_json_value(item, number) for item in value]
    if isinstance(value, Fraction | Decimal):
        return number(value) if number else int(value) if value == int(value) else float(value)
    if hasattr(value, "to_dict") and not isinstance(value, type):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {str(key): to_json_value(item, number) for key, item in value.items()}
    if is_dataclass(value):
        return {field.name: to_json_value(getattr(value, field.name)) for field in fields(value)}
    return value


class Printable:
    """The base of result dataclasses: displays `str(self)` in terminals and notebooks, and has a JSON form."""

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form, which the command line prints with `--json`."""
        return self._get_json_fields()

    def _get_json_fields(self, excluded_field: str = "") -> dict[str, Any]:
        assert is_dataclass(self)
        public_names = (field.name for field in fields(self) if not field.name.startswith("_"))
        return {name: to_json_value(getattr(self, name)) for name in public_names if name != excluded_field}

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return format_html_lines([str(self)])


def align_columns(
    rows: Sequence[Sequence[str]], left_columns: Container[int], max_width: float = math.inf
) -> list[str]:
    """Return `rows` as lines with aligned columns: left-aligned for `left_columns`, otherwise right-aligned.

    A cell wider than `max_width` overflows its column.
    """
    widths = [int(min(max(map(_get_display_width, column)), max_width)) for column in zip(*rows, strict=True)]

    def pad_cell(column: int, cell: str) -> str:
        padding = " " * (widths[column] - _get_display_width(cell))
        return cell + padding if column in left_columns else padding + cell

    return ["  ".join(starmap(pad_cell, enumerate(row))).rstrip() for row in rows]


def _get_display_width(text: str) -> int:
    """Return the width of `text` in a terminal, where East Asian wide characters take two columns."""
    return len(text) if text.isascii() else len(text) + sum(east_asian_width(char) in "WF" for char in text)


def format_duration(seconds: float) -> str:
    """Format `seconds` to two significant digits, in the largest unit of which it is at least two."""
    units = ("years", 365.25 * 86400), ("days", 86400), ("h", 3600), ("min", 60)
    unit_name, unit_seconds = next((unit for unit in units if seconds >= 2 * unit[1]), ("s", 1))
    count = max(seconds / unit_seconds, 1)
    return f"about {float(f'{count:.2g}'):,.0f} {unit_name}" if count < 1e6 else "over a million years"
