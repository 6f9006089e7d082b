"""Tell measurements, category codes and identifiers apart, for the methods that must predict new rows."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from satreduce.table.column import Column
from satreduce.table.model import Table
from satreduce.text.names import quote_name

_MAX_CATEGORY_CODES = 10  # An integer column with more distinct values is a measurement.
_MIN_IDENTIFIER_VALUES = 8
# The ratio of distinct values to rows from which a column is an identifier. Rows may share a named one, as visits do.
_MIN_UNIQUE_FRACTION, _MIN_NAMED_FRACTION = 0.9, 0.1
_MIN_EXPECTED_COLLISIONS = 3
_IDENTIFIER_NAME = re.compile(r"(?<![A-Za-z])(?i:id|identifier)(?![A-Za-z])|[a-z]I[Dd](?![a-z])")


def is_measurement(column: Column) -> bool:
    """Return whether `column` is numeric, with a non-integer value or more than ten distinct values."""
    return column.numeric and (len(column.values) > _MAX_CATEGORY_CODES or column.has_fractions)


def _is_identifier(column: Column) -> bool:
    """Integer measurements can be unique too, so integers need more evidence than text. See docs/noisy-data.md."""
    value_count = len(column.values) - (column.missing is not None)
    if value_count < _MIN_IDENTIFIER_VALUES or column.order is not None or column.has_fractions:
        return False
    codes = column.codes[column.codes != column.missing]
    is_named = bool(_IDENTIFIER_NAME.search(column.name))
    if is_named and value_count > _MAX_CATEGORY_CODES and value_count >= _MIN_NAMED_FRACTION * len(codes):
        return True
    if is_named or not column.numeric:
        return value_count >= _MIN_UNIQUE_FRACTION * len(codes)
    if value_count < len(codes):
        return False
    numbers = column.floats[codes]
    # Independent draws from this range would have repeated about this many values, or more if they are not uniform.
    expected_collisions = len(numbers) ** 2 / (2 * (np.ptp(numbers) + 1))
    return bool(expected_collisions >= _MIN_EXPECTED_COLLISIONS or (np.diff(numbers) > 0).all())


def select_columns(table: Table, predicate: Callable[[Column], bool]) -> Table:
    """Return `table` with only the attributes that satisfy `predicate`."""
    columns = tuple(filter(predicate, table.columns))
    return table if len(columns) == len(table.columns) else replace(table, columns=columns)


def find_identifiers(table: Table, excepted_names: Collection[str]) -> tuple[list[str], tuple[str, ...]]:
    """Return the attributes of `table` that identify rows, except `excepted_names`, and a note for them, if any."""
    names = [column.name for column in table.columns if column.name not in excepted_names and _is_identifier(column)]
    note = f"Left out, since an identifier says nothing about new rows: {', '.join(map(quote_name, names))}."
    return names, (note,) if names else ()
