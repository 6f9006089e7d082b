"""Warnings about single columns: cells that may have been misread, and columns that would make a reduct useless."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from satreduce.table.column import Column
from satreduce.table.spelling import iter_spelling_notes
from satreduce.text.names import quote_name, summarize_names

# A numeric column counts as continuous above this many values, or half as many if any is not an integer.
_MAX_DISCRETE_VALUES = 20
# A column counts as an identifier from this ratio of distinct values to rows.
_MIN_IDENTIFIER_FRACTION = 0.9


def iter_column_notes(
    attributes: Sequence[Column], decision: Column | None, row_numbers: NDArray[np.int64], as_categories: bool
) -> Iterator[str]:
    """Yield the notes on `attributes` and `decision`. `as_categories` is true if numbers are compared for equality."""
    columns = [*attributes, *filter(None, [decision])]
    yield from _iter_merge_notes(columns, as_categories)
    yield from iter_spelling_notes(row_numbers, columns)
    yield from _iter_attribute_notes(attributes, len(row_numbers), as_categories)
    if decision:
        yield from _iter_decision_notes(decision, len(row_numbers))


def _iter_merge_notes(columns: list[Column], as_categories: bool) -> Iterator[str]:
    merged_columns = [column for column in columns if column.merged and (as_categories or not column.numeric)]
    if merged_columns and (spellings := merged_columns[0].merged):
        name, other_names = quote_name(merged_columns[0].name), [column.name for column in merged_columns[1:]]
        yield (
            f"Column {name} has {spellings[0]!r} and {spellings[1]!r}, which count as one value. If they are "
            f"different, give --nominal {name}." + f" See also {summarize_names(other_names)}." * bool(other_names)
        )


def _is_continuous(column: Column) -> bool:
    if not column.numeric or 2 * len(column.values) <= _MAX_DISCRETE_VALUES:
        return False
    return len(column.values) > _MAX_DISCRETE_VALUES or column.has_fractions


def _is_nearly_unique(column: Column, row_count: int) -> bool:
    min_value_count = row_count if row_count < _MAX_DISCRETE_VALUES else _MIN_IDENTIFIER_FRACTION * row_count
    if len(column.values) < max(min_value_count, 3) or np.count_nonzero(np.bincount(column.codes)) < min_value_count:
        return False
    return not (_is_continuous(column) and any("." in text for text in column.values[:_MAX_DISCRETE_VALUES]))


def _iter_attribute_notes(attributes: Sequence[Column], row_count: int, as_categories: bool) -> Iterator[str]:
    identifiers, continuous = [], []
    for column in attributes:
        if column.numeric and not as_categories:
            continue
        if _is_nearly_unique(column, row_count):
            identifiers.append(column.name)
        elif _is_continuous(column):
            continuous.append(column.name)
    if identifiers:
        yield (
            f"Unique or nearly unique per row: {summarize_names(identifiers)}. Such a column discerns the rows "
            "by itself; leave an identifier out with --ignore."
        )
    if continuous:
        yield (
            f"Continuous, but each number is taken as a category of its own: {summarize_names(continuous)}. "
            "Consider --discretize, --radius or --fuzzy."
        )


def _iter_decision_notes(decision: Column, row_count: int) -> Iterator[str]:
    name, value_count = quote_name(decision.name), len(decision.values)
    if value_count == 1:
        yield f"The decision {name} has one value, so no attribute is needed. --decision names another."
    elif value_count > _MAX_DISCRETE_VALUES and (2 * value_count > row_count or decision.has_fractions):
        yield (
            f"The decision {name} has {value_count:,} values in {row_count:,} rows, and each is taken as a "
            "class. If it is the wrong column, give --decision."
        )
