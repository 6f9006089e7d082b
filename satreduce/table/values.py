"""Classification of a cell's text as missing, a number or a word, and normalisation of numbers."""

import re
import unicodedata
from abc import abstractmethod
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

MISSING_TEXT = "?"
MISSING_MARKS = frozenset({"", MISSING_TEXT})

# The exponent is bounded so that exact arithmetic on a cell stays fast.
NUMBER_PATTERN = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?"
_NUMBER = re.compile(NUMBER_PATTERN)
_ZERO_PADDED = re.compile(r"[+-]?0[0-9]")
# By decimal mark: a number with optional thousands separators.
_LOCALIZED_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:[1-9][0-9]{{0,2}}(?P<group>[ '{group}])[0-9]{{3}}(?:(?P=group)[0-9]{{3}})*|[0-9]+)"
        rf"(?:[{mark}][0-9]+)?(?:[eE][+-]?[0-9]{{1,3}})?"
    )
    for mark, group in (".,", ",.")
}
# The typographic minus and full-width digits.
_TYPOGRAPHIC_TO_ASCII = {0x2212: "-", 0xFF0E: "."} | {0xFF10 + n: str(n) for n in range(10)}
# No-break spaces, and invisible characters: the zero-width space, a byte-order mark and NUL.
_INVISIBLE = {0xA0: " ", 0x202F: " ", 0x200B: None, 0xFEFF: None, 0: None}
# Common spellings of a missing number. Lower-case `none` is excluded, because it may be an amount.
_MISSING_WORD_PATTERN = (
    r"(?i:n\.?a\.?|n/a|<na>|[+-]?nan|null|#(?:n/a|na|div/0!|value!|num!|ref!|name\?|null!))"
    r"|None|[-\u2013\u2014]{1,3}|\."
)
_MISSING_WORD = re.compile(_MISSING_WORD_PATTERN)
_PLACEHOLDER = re.compile(rf"{_MISSING_WORD_PATTERN}|\??|(?i:none|nil|missing|unknown|[+-]?inf(?:inity)?)")
_UNIT_SIGNS = "%$€£¥"
_NUMBER_START = re.compile(rf"[{_UNIT_SIGNS} +\-\u2212.]*\d")


class VerbatimCell(NamedTuple):
    """A cell whose whitespace is significant and which is never missing, such as a quoted ARFF value."""

    text: str


def format_verbatim(cell: VerbatimCell) -> str:
    """Return the text of `cell`, quoted only if it would otherwise be read as missing."""
    return format_cell(cell) if cell.text in MISSING_MARKS else cell.text


def is_number(text: str) -> bool:
    """Return whether `text` is a number in plain notation, such as `-1234.5` or `1e3`."""
    return _NUMBER.fullmatch(text) is not None


def is_missing_word(text: str) -> bool:
    """Return whether `text` means missing in a numeric column, as `NA` does. In other columns it is a value."""
    return _MISSING_WORD.fullmatch(text) is not None


def is_placeholder(text: str) -> bool:
    """Return whether `text` is empty, or a word such as `unknown` that does not indicate its column's type."""
    return _PLACEHOLDER.fullmatch(text) is not None


def get_number_key(text: str) -> Decimal | str:
    """Return a key that is equal for all spellings of a number. A zero-padded `text`, such as `007`, is its own key."""
    return text if _ZERO_PADDED.match(text) else Decimal(text)


def clean_text(text: str) -> str:
    """Return `text` in Unicode NFC form, without surrounding whitespace and invisible characters."""
    if not text.isprintable():
        text = text.translate(_INVISIBLE)
    return unicodedata.normalize("NFC", text.strip())


def delocalize_numbers(texts: Sequence[str], decimal_mark: str) -> list[str] | None:
    """Return `texts` such as `1.234,5` in plain notation, or None unless all are numbers with `decimal_mark`."""
    pattern = _LOCALIZED_NUMBER[decimal_mark]
    numbers = []
    for text in texts:
        match = pattern.fullmatch(text if text.isascii() else text.translate(_TYPOGRAPHIC_TO_ASCII))
        if match is None:
            return None
        numbers.append(match[0].replace(match["group"] or " ", "").replace(decimal_mark, "."))
    return numbers


def strip_unit(text: str) -> str:
    """Return `text` without a percent or currency sign."""
    return text.strip(_UNIT_SIGNS + " ")


def get_unit(text: str) -> str:
    """Return the percent or currency sign of the number in `text`, or an empty string."""
    return text.replace(strip_unit(text), "").strip()


def strip_common_unit(texts: Sequence[str]) -> Sequence[str]:
    """Return `texts` without their percent or currency sign if all have the same one, and otherwise unchanged."""
    if strip_unit(texts[0]) == texts[0]:
        return texts
    return list(map(strip_unit, texts)) if len(set(map(get_unit, texts))) == 1 else texts


def normalize_number(text: str) -> str | None:
    """Return `text` as a plain number without a unit, or None if it is not a number. Prefer a decimal point."""
    if not _NUMBER_START.match(text):
        return None
    if is_number(magnitude := strip_unit(text)):
        return magnitude
    numbers = delocalize_numbers([magnitude], ".") or delocalize_numbers([magnitude], ",")
    return numbers[0] if numbers else None


def format_cell(cell: object) -> str:
    """Return the text of a `cell` of any type. It is empty for None and NaN."""
    if isinstance(cell, str):
        return str(cell)
    if isinstance(cell, VerbatimCell):
        return f"'{cell.text}'"
    if cell is None or type(cell).__name__ == "NAType" or cell != cell:  # pandas' NA has no truth value.
        return ""
    text = cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)
    return text.removesuffix(".0") if is_number(text) else text


class LazyTexts(Sequence[str]):
    """A sequence of numbers as texts, which are created on access."""

    @abstractmethod
    def get_text(self, code: int) -> str: ...

    @abstractmethod
    def to_floats(self) -> NDArray[np.float64]: ...

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[str]: ...
    def __getitem__(self, index: int | slice) -> str | Sequence[str]:
        if isinstance(index, slice):
            return [self.get_text(code) for code in range(len(self))[index]]
        return self.get_text(index)


class NumberTexts(LazyTexts):
    """The texts of the `numbers` in a NumPy array."""

    def __init__(self, numbers: NDArray[Any]) -> None:
        self.numbers = numbers

    def __len__(self) -> int:
        return len(self.numbers)

    def get_text(self, code: int) -> str:
        text = str(self.numbers[code]).removesuffix(".0")
        return MISSING_TEXT if text == "nan" else text

    def to_floats(self) -> NDArray[np.float64]:
        # A float16 or float32 is read as the decimal that it prints as, not as its binary expansion.
        is_narrow = self.numbers.dtype.kind == "f" and self.numbers.itemsize < 8
        return (self.numbers.astype(str) if is_narrow else self.numbers).astype(np.float64)
