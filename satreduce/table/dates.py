"""Date parsing, used to merge different spellings of the same timestamp into one value."""

import re
from collections.abc import Hashable, Iterable, Sequence

# Year, month and day; then hour, minute, second and the digits of its fraction.
Timestamp = tuple[int | str, ...]

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for spelling in (name, name[:3], name[:4])
}
_DATE_FIELD = r"([0-9]{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"{_DATE_FIELD}([-/., 年]{{1,2}}){_DATE_FIELD}[-/., 月]{{1,2}}([0-9]{{1,4}})日?"
    r"(?:[ t]([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:\.([0-9]+))?)? ?([ap]m)?)?"
)
_DIGITS_AS_ZERO = str.maketrans("123456789", "0" * 9)
_SAMPLE_SIZE = 5


def parse_date(text: str) -> tuple[Timestamp | None, Timestamp | None]:
    """Return the timestamp of `text` parsed day first, and parsed month first. An invalid date is None."""
    if not (match := _DATE.fullmatch(text.lower())):
        return None, None
    first, separator, second, third, hour, minute, seconds, fraction, meridiem = match.groups("")
    hours = int(hour or 0) % 12 + 12 * (meridiem == "pm") if meridiem else int(hour or 0)
    time = hours, int(minute or 0), int(seconds or 0), fraction.rstrip("0")
    if len(first) == 4 and first.isdigit():
        return (_make_timestamp(first, second, third, time),) * 2
    if len(third) == 2 and (separator == "/" or not (first + second).isdigit()):  # 1.2.10 may be a version number.
        third = ("20" if third < "69" else "19") + third
    if len(third) != 4:
        return None, None
    day_first, month_first = _make_timestamp(third, second, first, time), _make_timestamp(third, first, second, time)
    if separator == "." or not (first + second).isdigit():
        return (day_first or month_first,) * 2
    return day_first, month_first


def _make_timestamp(year: str, month: str, day: str, time: Timestamp) -> Timestamp | None:
    month_number = int(month) if month.isdigit() else _MONTHS.get(month, 0)
    is_valid = day.isdigit() and 1 <= month_number <= 12 and 1 <= int(day) <= 31
    return (int(year), month_number, int(day), *time) if is_valid else None


def get_date_layout(text: str) -> str:
    """Return `text` with every digit replaced by 0, so that dates in the same format have the same layout."""
    return text.translate(_DIGITS_AS_ZERO)


def starts_with_dates(texts: Sequence[str | None]) -> bool:
    """Return whether one of the first `_SAMPLE_SIZE` of `texts` is a date."""
    return any(text and any(parse_date(text)) for text in texts[:_SAMPLE_SIZE])


def find_date_order(parsed_dates: Iterable[tuple[Timestamp | None, Timestamp | None]]) -> int | None:
    """Return the index, 0 for day first or 1, on which the unambiguous `parsed_dates` agree; otherwise None."""
    invalid_indices = {pair.index(None) for pair in parsed_dates if any(pair) and not all(pair)}
    return 1 - invalid_indices.pop() if len(invalid_indices) == 1 else None


def compute_date_keys(texts: Sequence[str | None]) -> Sequence[Hashable]:
    """Return a key for each of `texts`. Spellings of one date have equal keys; any other text is its own key.

    An unambiguous date such as 31/01/2024 determines the order of day and month for all `texts`. Without one, a date
    such as 01/02/2024 equals only the dates that it equals under both orders.
    """
    if not starts_with_dates(texts):
        return texts
    if len(set(get_date_layout("\n".join(filter(None, texts))).split("\n"))) == 1:
        return texts
    parsed_dates = [parse_date(text or "") for text in texts]
    if (order := find_date_order(parsed_dates)) is not None:
        return [pair[order] or text for pair, text in zip(parsed_dates, texts, strict=True)]
    return [
        pair if all(pair) else (pair[0] or pair[1],) * 2 if any(pair) else text
        for pair, text in zip(parsed_dates, texts, strict=True)
    ]
