"""Evaluate the conditions of stored rules on new rows."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Hashable
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import NDArray

from satreduce.errors import InputError
from satreduce.rules.cell_parsing import ParsedColumn
from satreduce.rules.column_schema import INTERVAL
from satreduce.rules.stored import StoredCondition


class ConditionEvaluator:
    """Evaluates conditions on one `column`. With `wildcard`, a missing value meets all of them."""

    def __init__(self, column: ParsedColumn, wildcard: bool) -> None:
        self._column = column
        self._codes_by_key: dict[Hashable, list[int]] = {}
        for code, key in enumerate(column.keys):
            self._codes_by_key.setdefault(key, []).append(code)
        self._wildcard_codes = self._codes_by_key.get(None, []) if wildcard else []

    def evaluate_condition(self, condition: StoredCondition) -> NDArray[np.bool_]:
        """Return whether each row meets `condition`."""
        column, is_met = self._column, np.zeros(len(self._column.keys), np.bool_)
        key = column.get_training_key(condition.value)
        is_met[self._codes_by_key.get(key, [])] = True
        if column.schema.type == "number" and isinstance(key, str):
            is_met[self._find_codes_within(key)] = True
        elif isinstance(key, frozenset):
            for cell_key, code in (entry for timestamp in key for entry in self._dates_by_timestamp.get(timestamp, ())):
                if cell_key != key:
                    raise column.make_error(
                        code,
                        f"may or may not be the training date {condition.value!r}, since the order of day "
                        "and month is unknown. Spell it as the training table does",
                    )
        is_met ^= condition.operator == "!="
        is_met[self._wildcard_codes] = True
        return np.asarray(is_met[column.codes])

    @cached_property
    def _dates_by_timestamp(self) -> dict[Hashable, list[tuple[Hashable, int]]]:
        """For each timestamp, the key and first code of each date cell that may denote it."""
        dates: dict[Hashable, list[tuple[Hashable, int]]] = {}
        for key, codes in self._codes_by_key.items():
            for timestamp in key if isinstance(key, frozenset) else ():
                dates.setdefault(timestamp, []).append((key, codes[0]))
        return dates

    @cached_property
    def _sorted_numbers(self) -> tuple[list[Decimal], list[int], list[str]]:
        """The numbers in ascending order, their codes, and the cells that are intervals."""
        pairs = sorted((key, code) for code, key in enumerate(self._column.keys) if isinstance(key, Decimal))
        intervals = [key for key in self._codes_by_key if isinstance(key, str)]
        return [number for number, _ in pairs], [code for _, code in pairs], intervals

    def _find_codes_within(self, interval: str) -> list[int]:
        """Return the codes of the cells that lie in `interval`. A cell that partly overlaps it is an error."""
        excludes_low, low, high = _parse_interval(interval)
        numbers, codes, interval_cells = self._sorted_numbers
        start = (bisect_right if excludes_low else bisect_left)(numbers, low)
        matching_codes = codes[start : bisect_right(numbers, high)]
        for cell in interval_cells:
            _, cell_low, cell_high = _parse_interval(cell)
            if low <= cell_low and cell_high <= high:
                matching_codes += self._codes_by_key[cell]
            elif cell_low < high and low < cell_high:
                code = self._codes_by_key[cell][0]
                raise self._column.make_error(code, f"is partly within a rule's {interval}. Give the number")
        return matching_codes


def _parse_interval(interval: str) -> tuple[bool, Decimal | Fraction, Decimal | Fraction]:
    """Return whether `interval` excludes its lower end, and its two ends."""
    try:
        opening, *ends = cast(re.Match[str], INTERVAL.fullmatch(interval)).groups()
        low, high = (Fraction(end) if "/" in end else Decimal(end) for end in ends)
        if low <= high:
            return opening == "(", low, high
    except AttributeError, ValueError, ArithmeticError:
        pass
    raise InputError(f"the interval {interval!r} is not like (1, 2] or [1, 2].")
