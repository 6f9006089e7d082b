"""Validation and conversion of option values: booleans, integers, exact numbers and names."""

from collections.abc import Iterable, Sized
from decimal import Decimal
from fractions import Fraction
from numbers import Integral

from satreduce import limits
from satreduce.errors import InputError, LimitError

DIRECTIONS = ("gain", "cost", "none")

Number = int | float | Fraction | Decimal | str
Names = str | Iterable[str]


def format_flag(option: str) -> str:
    """Return the command-line flag of `option`, such as `--max-size` for `max_size`."""
    return "--" + option.replace("_", "-")


def to_names(names: object) -> tuple[str, ...]:
    """Return one name, several or None as a tuple of strings. An iterator is consumed, so keep the result."""
    if names is None:
        return ()
    return tuple(map(str, names if isinstance(names, Iterable) and not isinstance(names, str) else [names]))


def parse_bool(value: object, option: str) -> bool:
    """Return the `value` of `option`, which must be a Python or NumPy boolean, 0, 1 or None, as a `bool`.

    Strings are rejected, because "false" would be true.
    """
    if isinstance(value, Sized) or value not in (None, False, True):
        raise InputError(f"{option} must be True or False, not {value!r}.")
    return bool(value)


def parse_integer(value: object, option: str, min_value: int) -> int | None:
    """Return the `value` of `option` as None or an `int` of at least `min_value`. NumPy integers would overflow."""
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < min_value:
        raise InputError(f"{option} must be a whole number of at least {min_value}, not {value!r}")
    return int(value)


def parse_fraction(value: object, description: str, max_digits: int = limits.MAX_NUMBER_DIGITS) -> Fraction:
    """Return `value` as a non-negative fraction. `description` names the value in error messages.

    A float is read as the decimal that it prints as, so 0.1 is exactly 1/10.
    """
    text = str(value).strip()
    limit_error = LimitError(f"{description} has more than the limit of {max_digits} digits.")
    try:
        parts = [Decimal(part) for part in text.split("/", 1)]
        if any(len(part.as_tuple().digits) > max_digits or abs(part.adjusted()) > max_digits for part in parts):
            raise limit_error
        number = Fraction(*map(Fraction, parts))
    except LimitError:
        raise
    except ArithmeticError, ValueError:
        raise InputError(f"{description} must be a number such as 2, 0.5 or 1/3, not {text!r}.") from None
    if number < 0:
        raise InputError(f"{description} must not be negative, but is {text}.")
    if max(number.numerator, number.denominator) >= 10**max_digits:
        raise limit_error
    return number
