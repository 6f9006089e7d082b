"""A table column, with its values encoded as integer codes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from satreduce.errors import InputError
from satreduce.table.values import LazyTexts, get_number_key, is_number, strip_unit
from satreduce.text.names import quote_name
from satreduce.text.printing import format_count

Direction = Literal["gain", "cost", "none"]


@dataclass(frozen=True, eq=False, repr=False)
class Column:
    """An encoded column. Two rows have equal `codes` if and only if they have the same value.

    `values` holds the text of each code, and `missing` is the code of the missing value, if any. `numeric` is true if
    all other values are numbers and the source does not declare the column nominal. `order`, `direction` and `ranked`
    are the source's declarations (see `Heading`). `merged` is an example of two spellings that were merged into one
    value, if any were.
    """

    name: str
    codes: NDArray[np.int32]
    values: Sequence[str]
    missing: int | None = None
    numeric: bool = False
    order: tuple[str, ...] | None = None
    direction: Direction | None = None
    ranked: bool = False
    merged: tuple[str, str] | None = None

    @cached_property
    def numbers(self) -> tuple[Decimal | None, ...]:
        """The exact number of each code, and None for the missing value."""
        missing = self.missing
        return tuple(None if code == missing else self.parse_number(text) for code, text in enumerate(self.values))

    def parse_number(self, text: str) -> Decimal:
        """Return `text`, one of `values`, as an exact number. Raise `InputError` if it is not a number."""
        if not is_number(magnitude := strip_unit(text) if self.numeric else text):
            raise InputError(f"column {self.name!r} has the value {text!r}, which is not a number.")
        return Decimal(magnitude)

    @cached_property
    def floats(self) -> NDArray[np.float64]:
        """The nearest float of each code, and NaN for the missing value. Faster than `numbers`, but inexact."""
        if not self.numeric:
            return np.array(self.numbers, np.float64)
        if isinstance(self.values, LazyTexts):
            return self.values.to_floats()
        return np.array(
            [np.nan if code == self.missing else float(strip_unit(text)) for code, text in enumerate(self.values)]
        )

    def to_python_values(self) -> NDArray[np.object_]:
        """Return each code's value for a data frame: Python numbers if all convert exactly, otherwise the texts."""
        texts = [None if code == self.missing else text for code, text in enumerate(self.values)]
        if self.numeric and all(text is None or (is_number(text) and get_number_key(text) != text) for text in texts):
            numbers = [np.nan if n is None else int(n) if n == n.to_integral() else float(n) for n in self.numbers]
            pairs = zip(numbers, self.numbers, strict=True)
            if all(exact is None or Decimal(repr(number)) == exact for number, exact in pairs):
                return np.array(numbers, object)
        return np.array(texts, object)

    @property
    def has_fractions(self) -> bool:
        """Whether the column is numeric, with a value that is not an integer."""
        return self.numeric and bool((self.floats % 1 > 0).any())

    def with_codes(self, codes: NDArray[np.int32]) -> Column:
        """Return a copy with other `codes`, and the same values and declarations."""
        declarations = self.order, self.direction, self.ranked
        return Column(self.name, codes, self.values, self.missing, self.numeric, *declarations, self.merged)

    def drop_unused_values(self) -> Column:
        """Return a copy without the values that no row has, and with the codes renumbered."""
        is_used = np.bincount(self.codes, minlength=len(self.values)) > 0
        new_codes = np.cumsum(is_used, dtype=np.int32) - 1
        return replace(
            self,
            codes=new_codes.take(self.codes),
            values=tuple(self.values[code] for code in np.flatnonzero(is_used).tolist()),
            missing=int(new_codes[self.missing]) if self.missing is not None and is_used[self.missing] else None,
        )

    def __repr__(self) -> str:
        kind = "numeric" if self.numeric else "nominal"
        return f"<Column {quote_name(self.name)}: {kind}, {format_count(len(self.values), 'value')}>"


def get_code_dtype(code_count: int) -> type[np.integer[Any]]:
    """Return the smallest integer type that holds `code_count` codes."""
    return np.uint8 if code_count <= 2**8 else np.uint16 if code_count <= 2**16 else np.int32
