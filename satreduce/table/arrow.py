"""Operations on cells that are stored in Arrow arrays.

Arrays are converted between Arrow and NumPy through their buffers, since `pyarrow.array` and `to_numpy` import pandas.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from satreduce.table.column import get_code_dtype
from satreduce.table.values import MISSING_TEXT, NUMBER_PATTERN, LazyTexts, format_cell, is_missing_word

_MAX_MISSING_SPELLINGS = 100  # With more distinct words than this, a column is not numeric.


def get_dictionary_codes(dictionary_array: Any) -> NDArray[Any]:
    """Return the codes of `dictionary_array`, in the smallest integer type that holds them."""
    return np.from_dlpack(dictionary_array.indices).astype(get_code_dtype(len(dictionary_array.dictionary)))


def take(array: Any, indices: NDArray[Any]) -> Any:
    """Return the elements of the Arrow `array` at the NumPy `indices`."""
    buffer = pa.py_buffer(np.ascontiguousarray(indices, np.int64))
    return array.take(pa.Array.from_buffers(pa.int64(), len(indices), [None, buffer]))


def to_strings(array: Any) -> Any:
    """Cast `array` to strings, with null for NaN."""
    if pa.types.is_floating(array.type):
        array = _set_null_where(pc.is_nan(array), array)
    try:
        return array.cast(pa.large_string())
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return pa.array(map(format_cell, array.to_pylist()), pa.large_string())


def _set_null_where(mask: Any, array: Any) -> Any:
    return pc.if_else(mask, pa.nulls(len(array), array.type), array)


class ArrowNumbers(LazyTexts):
    """Numbers stored as Arrow strings, with null for a missing value."""

    def __init__(self, strings: Any) -> None:
        self.strings = strings

    def __len__(self) -> int:
        return len(self.strings)

    def __iter__(self) -> Iterator[str]:
        return (text or MISSING_TEXT for text in self.strings.to_pylist())

    def get_text(self, code: int) -> str:
        return self.strings[code].as_py() or MISSING_TEXT

    def to_floats(self) -> NDArray[np.float64]:
        floats = np.full(len(self), np.nan)
        is_present = np.from_dlpack(self.strings.is_valid().cast(pa.uint8())).view(bool)
        floats[is_present] = np.from_dlpack(self.strings.drop_null().cast(pa.float64()))
        return floats

    def has_decimal_points(self) -> bool:
        return bool(pc.any(pc.match_substring(self.strings, ".")).as_py())

    def take(self, indices: NDArray[Any]) -> ArrowNumbers:
        return ArrowNumbers(take(self.strings, indices))


def read_numbers(array: Any, missing_marks: frozenset[str]) -> ArrowNumbers | None:
    """Return `array` as numbers, or None unless each cell is a plain number or missing, and one is a number."""
    strings = pc.ascii_trim_whitespace(to_strings(array))
    mark_pattern = "|".join(map(re.escape, missing_marks))
    strings = _set_null_where(pc.match_substring_regex(strings, f"^(?:{mark_pattern})$"), strings)
    is_word = pc.invert(pc.match_substring_regex(strings, f"^{NUMBER_PATTERN}$"))
    words = pc.unique(strings.filter(is_word))
    if (
        len(words) > _MAX_MISSING_SPELLINGS
        or len(words) == len(strings) - strings.null_count
        or not all(map(is_missing_word, words.to_pylist()))
    ):
        return None
    return ArrowNumbers(_set_null_where(is_word, strings) if len(words) else strings)
