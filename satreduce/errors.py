"""The exception classes of satreduce, and checks that raise them."""

from collections.abc import Iterable
from difflib import get_close_matches


class SatreduceError(Exception):
    """The base class of satreduce's errors. The message is written for the user."""


class InputError(SatreduceError, ValueError):
    """A file, table or option is invalid."""


class LimitError(InputError):
    """The input exceeds one of the size limits in `satreduce.limits`."""


class NotMonotoneError(InputError):
    """A `MonotoneTest` passed the attribute set `passing`, but failed its superset `failing`."""

    def __init__(self, passing: tuple[str, ...], failing: tuple[str, ...]) -> None:
        super().__init__(passing, failing)
        self.passing, self.failing = passing, failing

    def __str__(self) -> str:
        return (
            f"the test is not monotone, so nothing can be proven about it: {list(self.passing)} passes, "
            f"but its superset {list(self.failing)} fails. Give it as a SubsetTest, which assumes nothing."
        )


class TimeLimitError(SatreduceError):
    """The time limit expired in an operation that cannot return a result marked as incomplete."""


class InternalError(SatreduceError):
    """An internal consistency check failed, so no result is returned. This is a bug in satreduce."""


class Interrupted(KeyboardInterrupt):
    """A `KeyboardInterrupt` whose `result` is the best result so far. Uncaught, it stops a script as usual."""

    def __init__(self, result: object) -> None:
        super().__init__()
        self.result = result


def is_proven_minimum(lower_bound: int, sufficient_weight: int) -> bool:
    """Return whether `lower_bound` equals `sufficient_weight`. Raise `InternalError` if it is greater."""
    if lower_bound > sufficient_weight:
        raise InternalError(
            f"internal error: the lower bound {lower_bound} is above {sufficient_weight}, the weight of a "
            "sufficient set, so no answer is given. Please report this with the input."
        )
    return lower_bound == sufficient_weight


def format_suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the one of `choices` closest to `word`, or "" if none is close."""
    by_casefold = {name.casefold(): name for name in choices}
    matches = get_close_matches(word.casefold(), by_casefold, n=1)
    return f" Did you mean {by_casefold[matches[0]]!r}?" if matches else ""


def require_choice(option: str, value: object, choices: Iterable[str]) -> None:
    """Raise `InputError` unless the `value` of `option` is one of `choices`."""
    if value not in (names := list(choices)):
        raise InputError(
            f"unknown {option} {value!r}: choose from {', '.join(names)}.{format_suggestion(str(value), names)}"
        )
