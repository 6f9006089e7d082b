"""Find the rows below the header that may not be data: units or types, a repeated header, totals and notes."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import filterfalse, islice, takewhile
from math import isclose
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from satreduce.table.raw import MAX_FOOTER_ROWS, RawColumn, RawTable, to_python_cells
from satreduce.table.values import is_placeholder, normalize_number

_SUMMARY = re.compile(
    r"(?i)(?:(?P<sum>(?:grand )?totals?|totale|sum|summe|gesamt|suma|razem|合计|总计|итого)"
    r"|(?P<mean>mean|average|avg|mittelwert|moyenne|平均值?)|median|sd|std|stdev|min|max|count):?"
)
_NOTE = re.compile(r"(?i)(notes?|sources?|legend|quelle|anmerkung|(数据)?来源|备?注)[:\uff1a]")
_COMMENT = re.compile(r"[#*†\x1a]|```|\([0-9]+ rows?\)")
_TYPE = re.compile(r"(?i)[cdst]|continuous|discrete|nominal|numeric|categorical|string|integer|real|float\S*")
_HORIZONTAL_RULE = re.compile(r":?[-\u2013\u2014=_]+:?")
_MIN_SUMMARISED_ROWS = 6  # With fewer rows, a data row may equal their sums or means by chance.
_SAMPLE_ROWS = 200  # The number of rows from which the type of a column is inferred.


class AmbiguousRows(NamedTuple):
    """The indices of `rows` that may not be data, and a `description` of what they may be instead."""

    rows: list[int]
    description: str
    is_certain: bool = False  # Whether the rows are certainly not data.


def iter_ambiguous_rows(raw: RawTable) -> Iterator[AmbiguousRows]:
    """Yield the groups of rows to skip or to ask about. A row whose decision also occurs in other rows is data."""
    notes = _find_trailing_rows(raw, raw.n_rows, _is_note)
    summaries = _find_trailing_rows(raw, raw.n_rows - len(notes), _is_summary)
    end = raw.n_rows - len(notes) - len(summaries)
    decisions = [raw.get_column(heading.name) for heading in raw.decisions]
    for rows, description, is_certain in (
        AmbiguousRows(notes, "a note below the table", all(_is_certain_note(raw, row) for row in notes)),
        AmbiguousRows(
            summaries, "a summary of the table", any(_is_column_aggregate(raw, row, end) for row in summaries)
        ),
        _find_repeated_headers(raw),
        _find_second_header(raw, end),
        AmbiguousRows([end - 1] * _is_possibly_truncated(raw, end), "a truncated line"),
    ):
        if not rows:
            continue
        has_known_decision = np.all(
            [_flag_recurring_cells(column, rows, is_certain) for column in decisions or raw.columns[-1:]], axis=0
        )
        is_data_like = [
            recurs and row not in raw.ragged_rows and not (is_certain and "" in raw.iter_row(row))
            for row, recurs in zip(rows, has_known_decision.tolist(), strict=True)
        ]
        # A row with a missing decision is dropped under either interpretation.
        decision_texts = {column.get_text(code) for column in decisions for code in set(column.codes[rows].tolist())}
        if decision_texts and decision_texts <= raw.missing_marks:
            yield AmbiguousRows(rows, description, is_certain=True)
        elif not all(is_data_like):
            yield AmbiguousRows(rows, description, is_certain and not any(is_data_like))


def _flag_recurring_cells(column: RawColumn, rows: list[int], outside_only: bool = True) -> list[bool]:
    """Return for each of `rows` whether its cell in `column` is non-empty and also occurs in another row.

    If `outside_only` is true, the other row must not be one of `rows`.
    """
    codes = column.codes[rows].tolist()
    recurring_codes = {
        code
        for code, count in Counter(codes).items()
        if column.get_text(code) and np.count_nonzero(column.codes == code) > (count if outside_only else 1)
    }
    return [code in recurring_codes for code in codes]


def _parse_numbers(column: RawColumn, rows: slice) -> NDArray[np.float64]:
    """Return the numbers in `rows` of `column`. Words become NaN, and placeholders are omitted."""
    codes, inverse = np.unique(column.codes[rows], return_inverse=True)
    texts = list(map(column.get_text, codes.tolist()))
    is_present = np.array([not is_placeholder(text) for text in texts], bool)[inverse]
    return np.asarray(np.array([float(normalize_number(text) or "nan") for text in texts])[inverse[is_present]])


def _is_mostly_numeric(column: RawColumn, rows: slice) -> bool:
    return bool(2 * np.isfinite(numbers := _parse_numbers(column, rows)).sum() > len(numbers))


def _find_trailing_rows(raw: RawTable, end: int, predicate: Callable[[RawTable, int, list[str]], Any]) -> list[int]:
    """Return the consecutive rows directly before `end` that satisfy `predicate`, at most `MAX_FOOTER_ROWS`.

    `predicate` receives `raw`, the row index and the first two non-empty cells of the row.
    """
    rows = range(end - 1, max(end - 1 - MAX_FOOTER_ROWS, 0), -1)
    return sorted(takewhile(lambda row: predicate(raw, row, [*islice(_iter_non_empty(raw, row), 2)] or [""]), rows))


def _iter_non_empty(raw: RawTable, row: int) -> Iterator[str]:
    return filter(None, raw.iter_row(row))


def _is_certain_note(raw: RawTable, row: int) -> bool:
    texts = list(_iter_non_empty(raw, row))
    return row in raw.ragged_rows or (len(texts) == 1 < len(raw.columns) - 1 and bool(_NOTE.match(texts[0])))


def _is_note(raw: RawTable, row: int, texts: list[str]) -> Any:
    """Return whether `row`, whose first non-empty cells are `texts`, may be a note or comment below the table."""
    has_prefix = _NOTE.match(texts[0]) or _COMMENT.match(texts[0])
    is_prose = len(texts) == 1 and " " in texts[0]
    if (ragged_row := raw.ragged_rows.get(row)) is None:
        return _NOTE.match(texts[0]) or ((has_prefix or is_prose) and len(texts) == 1 < len(raw.columns) - 1)
    if not ragged_row.ends_in_line_break:  # It may be a truncated data row.
        return (has_prefix and ragged_row.follows_blank_line) or texts == ["\x1a"]
    return has_prefix or (
        is_prose and (ragged_row.follows_blank_line or _is_mostly_numeric(raw.columns[0], slice(_SAMPLE_ROWS)))
    )


def _is_summary(raw: RawTable, row: int, texts: list[str]) -> Any:
    """Return whether `row`, whose first non-empty cells are `texts`, may hold statistics of the rows above it."""
    # Excel's AutoSum writes sums without a label. Such a row must exceed every sampled value of its columns, which
    # rules out nearly every data row before any sum is computed.
    sample, has_label = slice(min(row, _SAMPLE_ROWS)), _SUMMARY.fullmatch(texts[0])
    exceeds_sample = (
        (number := normalize_number(text)) and (_parse_numbers(column, sample) < float(number)).all()
        for column, text in zip(raw.columns, raw.iter_row(row), strict=True)
        if text
    )
    if row in raw.ragged_rows or not (has_label or all(exceeds_sample)):
        return False
    numbers = list(filterfalse(is_placeholder, islice(_iter_non_empty(raw, row), 1, None)))
    return numbers and all(map(normalize_number, numbers)) and (has_label or _is_column_aggregate(raw, row, row))


def _is_column_aggregate(raw: RawTable, row: int, end: int) -> bool:
    """Return whether each number in `row` is the sum of its column before `end`, to the precision of its digits.

    If `row` is labelled as a mean, the mean of each column is compared instead.
    """
    label = _SUMMARY.fullmatch(next(_iter_non_empty(raw, row)))
    statistic = label.lastgroup if label else "sum"
    min_rows = _MIN_SUMMARISED_ROWS // 2 if label and statistic == "sum" else _MIN_SUMMARISED_ROWS
    if statistic is None or end < min_rows:
        return False
    for column, number in zip(raw.columns, map(normalize_number, raw.iter_row(row)), strict=True):
        if number:
            values = _parse_numbers(column, slice(end))
            tolerance = float(Decimal(5).scaleb(int(Decimal(number).as_tuple().exponent) - 1))
            if not (len(values) and isclose(getattr(values, statistic)(), float(number), abs_tol=tolerance)):
                return False
    return True


def _find_repeated_headers(raw: RawTable) -> AmbiguousRows:
    """Find the rows that repeat the header, as in concatenated files."""
    named_columns = [pair for pair in zip(raw.headings, raw.columns, strict=True) if pair[0].role != "row labels"]
    rows = np.arange(raw.n_rows if raw.has_header_row and raw.n_rows > 1 else 0)
    for heading, column in sorted(named_columns, key=lambda pair: len(pair[1].distinct)):
        if len(rows):
            equals_name = [str(cell).strip() == heading.name for cell in to_python_cells(column.distinct)]
            is_repeated = any(equals_name) and not normalize_number(heading.name)
            rows = rows[np.array(equals_name)[column.codes[rows]]] if is_repeated else rows[:0]
    is_certain = 0 < len(rows) < raw.n_rows and (
        sum(len(heading.name) > 1 for heading, _ in named_columns) > 2
        or any(_is_mostly_numeric(column, slice(_SAMPLE_ROWS)) for _, column in named_columns)
    )
    return AmbiguousRows(rows.tolist(), "the column names again", is_certain)


def _find_second_header(raw: RawTable, end: int) -> AmbiguousRows:
    """Return row 0 if it may be a second header row, and otherwise no rows.

    Such a row holds column types, a horizontal rule, or words that occur in no other row and are above numbers or above
    words that all repeat.
    """
    description = "a second header, such as units or the names below a title"
    is_known_data = not raw.has_header_row and raw.input_format != "uci"
    if is_known_data or end < 3 or 0 in raw.ragged_rows or any(map(normalize_number, raw.iter_row(0))):
        return AmbiguousRows([], description)
    texts = list(_iter_non_empty(raw, 0))
    sample = slice(1, min(end, _SAMPLE_ROWS))
    if texts[1:] and all(map(_HORIZONTAL_RULE.fullmatch, texts)):
        is_long = max(map(len, texts)) > 1  # A single dash is also a value, as in a table of + and -.
        is_ambiguous = is_long or any(_is_mostly_numeric(column, sample) for column in raw.columns)
        return AmbiguousRows([0] * is_ambiguous, "a line below the column names", is_certain=is_long)
    if texts[1:] and all(map(_TYPE.fullmatch, texts)):
        return AmbiguousRows([0], "the columns' types")
    word_columns = [column for column in raw.columns if not is_placeholder(column.get_text(column.codes[0]))]
    if not word_columns or any(_flag_recurring_cells(column, [0])[0] for column in word_columns):
        return AmbiguousRows([], description)
    resembles_names = len(set(texts)) == len(raw.columns) and end > 4
    resembles_names = resembles_names and all(
        np.count_nonzero(np.bincount(column.codes) == 1) == 1 for column in word_columns
    )
    resembles_units = any(_is_mostly_numeric(column, sample) for column in word_columns)
    return AmbiguousRows([0] * (resembles_names or resembles_units), description)


def _is_possibly_truncated(raw: RawTable, end: int) -> bool:
    """Return whether the last line has no line break and ends in a unique prefix of another word of its column."""
    if raw.ends_in_line_break or end < raw.n_rows:
        return False
    column = raw.columns[-1]
    word = column.get_text(column.codes[-1])
    if not word or normalize_number(word) or _flag_recurring_cells(column, [-1])[0]:
        return False
    return any(text != word and text.startswith(word) for text in map(column.get_text, column.codes[:_SAMPLE_ROWS]))
