"""Detection of columns of measurements that a non-numeric cell made nominal.

A radius or cuts would not apply to such a column, so it would discern all rows.
"""

from collections.abc import Collection

import numpy as np

from satreduce.errors import InputError
from satreduce.table.column import Column
from satreduce.table.model import Table
from satreduce.table.values import is_missing_word, is_number, normalize_number
from satreduce.text.names import quote_name

_MAX_SAMPLED_VALUES = 5000
# An ordinal scale such as 2, 3, 4, 5more is accepted: it has few numbers, all integers, and its words are frequent.
_MAX_ORDINAL_LEVELS, _MIN_LEVEL_FRACTION = 6, 0.05


def check_numeric_columns(table: Table, nominal_names: Collection[str]) -> None:
    """Raise `InputError` for the first cell that prevents a column of measurements from being numeric.

    Columns in `nominal_names`, and columns that the source declares nominal or ordered, are not checked.
    """
    for column in table.columns:
        is_declared = column.order is not None or (table.source and table.source.get_heading(column.name).is_nominal)
        if column.numeric or is_declared or column.name in nominal_names:
            continue
        if (code := _find_non_numeric_code(column)) is not None:
            row, word = table.row_numbers[np.argmax(column.codes == code)], column.values[code]
            raise InputError(
                f"column {quote_name(column.name)} holds measurements, but has {word[:60]!r} in row {row}. "
                f"Write numbers like -1234.5; give --na={quote_name(word[:60])} if it means missing; "
                f"or give --nominal {quote_name(column.name)} to compare the column by equality."
            )


def _find_non_numeric_code(column: Column) -> int | None:
    """Return the code of a non-numeric value of `column`, or None unless it seems to hold measurements."""
    sample = enumerate(column.values[:_MAX_SAMPLED_VALUES])
    present = {code: text for code, text in sample if code != column.missing and not is_missing_word(text)}
    numbers = {code: number for code, text in present.items() if (number := normalize_number(text))}
    if 2 * len(numbers) <= len(present):
        return None
    word_codes = [code for code in present if code not in numbers]
    if not word_codes:
        # The notation is ambiguous, or the word is beyond the sample, or the values are identifiers such as 007.
        codes = (code for code, text in enumerate(column.values) if code != column.missing and not is_number(text))
        return next(codes, None)
    is_continuous = len(numbers) > _MAX_ORDINAL_LEVELS or any(float(number) % 1 for number in numbers.values())
    are_words_rare = np.isin(column.codes, word_codes).mean() < _MIN_LEVEL_FRACTION
    return word_codes[0] if is_continuous or are_words_rare else None
