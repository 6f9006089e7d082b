"""Find the first row of a table, and decide whether that row is a header."""

from collections import Counter
from itertools import chain, cycle, dropwhile, filterfalse, pairwise
from operator import contains, eq, not_

from satreduce.table.values import is_number, is_placeholder, normalize_number

Row = list[str]  # The cleaned text of each cell.


def strip_trailing_empty(row: Row) -> Row:
    """Return a copy of `row` without the empty cells at its end."""
    end = len(row)
    while end and not row[end - 1]:
        end -= 1
    return row[:end]


def find_table_start(rows: list[Row], has_header: bool) -> int:
    """Return the index of the first row below any title or export metadata, which have too few cells to be data."""
    non_empty = [index for index, row in enumerate(rows) if any(row)]
    widths = Counter(len(strip_trailing_empty(rows[index])) for index in non_empty[len(non_empty) // 2 :])
    column_count = widths.most_common(1)[0][0]
    if column_count < 2:
        return 0
    if not has_header:
        return next(index for index in non_empty if len(rows[index]) > 1)
    first_complete = next((index for index in non_empty if _is_complete_row(rows[index], column_count)), 0)
    return next(
        index
        for index in non_empty
        if index == first_complete or not _is_title(rows, index, first_complete, column_count)
    )


def _is_complete_row(row: Row, column_count: int) -> bool:
    """Return whether `row` extends to the last column, with no empty cell between its non-empty cells."""
    stripped = strip_trailing_empty(row)
    texts = list(dropwhile(not_, stripped))
    return len(stripped) >= column_count and all(texts) and (len(texts) > 1 or column_count == len(row) == 2)


def _is_title(rows: list[Row], index: int, first_complete: int, column_count: int) -> bool:
    """Return whether `rows[index]`, which is above the row `first_complete`, is a title or export metadata."""
    texts = list(filter(None, rows[index]))
    resembles_data = all(map(is_number, filter(None, rows[first_complete]))) or any(
        texts[-1] == row[-1] for row in rows[first_complete:] if row
    )
    if len(rows[index]) >= column_count and resembles_data:
        return False  # It is a data row with empty cells, in a file without a header.
    is_separated = not all(map(any, rows[index:first_complete])) or texts[0].endswith(":")
    return len(texts) == 1 or texts[0].startswith("#") or (is_separated and len(texts) <= max(2, column_count // 2))


def align_header(rows: list[Row], is_whitespace_separated: bool, may_be_r_output: bool) -> Row:
    """Return the first of `rows`, aligned with the columns of the others.

    NumPy writes `#` before the names, which is removed. R omits the cell above the row labels, which is inserted.
    """
    names, body = rows[0], [row for row in rows[1:] if any(row)]
    widths = {len(row) for row in body}
    if names[0] == "#" and is_whitespace_separated and widths == {len(names) - 1}:
        return names[1:]
    if may_be_r_output and len(names) > 1 and widths == {len(names) + 1} and all(row[-1] for row in body):
        # If the first row were a title, the second would be a header: no numbers, and no cell that recurs below.
        is_second_row_data = any(map(normalize_number, body[0])) or any(map(eq, cycle(body[0]), chain(*body[1:])))
        has_unique_labels = len({row[0] for row in body}) == len(body) > 1
        if is_second_row_data and has_unique_labels and names[0].lower() not in ("id", "name"):
            return ["", *names]
    return names


def is_header_row(first_row: Row, below: list[Row], expects_header: bool) -> bool | None:
    """Return whether `first_row` is the header of the rows `below` it, or None if that is ambiguous.

    A cell resembles data if it is a number above numbers, or a word that occurs below. It resembles a name if it is a
    word above numbers, or a new word above words that repeat. `expects_header` says whether the format usually has a
    header. If it is false, only clear evidence makes `first_row` a header, and the result is never None.
    """
    first_row = strip_trailing_empty(first_row)
    body = [row for row in below if len(row) >= len(first_row) and any(row) and row[: len(first_row)] != first_row]
    columns = list(zip(*body, strict=False))
    if (
        expects_header
        and not any(map(normalize_number, first_row))
        and not any(map(contains, columns, first_row, strict=False))
    ):
        return True
    recurring_words, numbers = [], []
    plausible_count = words_above_numbers = new_word_count = 0
    for text, column in zip(first_row, columns, strict=False):
        values = list(filterfalse(is_placeholder, column))
        numeric_values = [float(number) for number in map(normalize_number, values) if number]
        if (number := normalize_number(text)) and (numeric_values or not values):
            numbers.append(text)
            plausible_count += _is_plausible_value(float(number), numeric_values)
        elif text in values:
            recurring_words.append(text)
        elif values and not is_placeholder(text):
            words_above_numbers += len(numeric_values) == len(values)
            new_word_count += len(numeric_values) < len(values) >= 2 * len(set(values))
    if not expects_header:
        return words_above_numbers > 1 and not (numbers or recurring_words)
    is_regular, are_plausible = _is_regular_sequence(numbers), 2 * plausible_count > len(numbers)
    if numbers and is_regular and (not first_row[0] or (not are_plausible and len(numbers) > 1)):
        return True  # The names are years, or pandas' default column numbers.
    data_like_count, name_like_count = len(numbers) + len(recurring_words), words_above_numbers + new_word_count
    decision_recurs = first_row[-1] in recurring_words and len(first_row[-1]) > 1 and not words_above_numbers
    if data_like_count <= name_like_count or not (2 * data_like_count > len(first_row) or decision_recurs):
        return True
    are_unlikely_names = len(set(numbers)) < len(numbers) or (are_plausible and (recurring_words or not is_regular))
    are_all_data_like = data_like_count + sum(map(is_placeholder, first_row)) == len(first_row)
    is_data = are_unlikely_names and (are_all_data_like or first_row[-1] in recurring_words) and not words_above_numbers
    return False if is_data else None


def _is_plausible_value(number: float, values: list[float]) -> bool:
    """Return whether `number` could belong to a column with these `values`.

    It must be near their range, and must not be an integer if most `values` are fractional.
    """
    if number.is_integer() and 2 * sum(not value.is_integer() for value in values) > len(values):
        return False
    low, high = min(values, default=number), max(values, default=number)
    margin = max(high - low, abs(high), abs(low))
    return low - margin <= number <= high + margin


def _is_regular_sequence(numbers: list[str]) -> bool:
    """Return whether `numbers` are distinct integers that are evenly spaced, or increasing except for the last.

    The last number is exempt because it may name the decision.
    """
    if len(set(numbers)) < len(numbers) or not all(text.isdecimal() and len(text) < 20 for text in numbers):
        return False
    steps = [int(right) - int(left) for left, right in pairwise(numbers)]
    return len(set(steps)) == 1 or all(step > 0 for step in steps[:-1])


def merge_header_rows(upper: Row, below: list[Row]) -> Row | None:
    """Return the column names of a two-row header, or None if `upper` and `below[0]` do not form one.

    In such a header, `upper` names groups of columns, so it has empty or repeated cells.
    """
    upper_names = list(dropwhile(not_, strip_trailing_empty(upper)))
    if len(below) < 2 or (all(upper_names) and len(set(upper_names)) == len(upper_names)):
        return None
    lower, first_data_row = below[:2]
    if any(map(normalize_number, lower)) or not any(map(normalize_number, first_data_row)) or len(lower) < len(upper):
        return None
    groups: list[str] = []
    for name, lower_name in zip(upper, lower, strict=False):
        groups.append(name or (groups[-1] if groups and lower_name else ""))
    group_sizes, lower_counts, upper_counts = Counter(groups), Counter(lower), Counter(upper)
    names = []
    for group, name, lower_name in zip(groups, upper, lower, strict=False):
        if not group or group_sizes[group] > 1:
            is_unique = lower_counts[lower_name] == upper_counts[group] == 1
            name = lower_name if is_unique else f"{group} {lower_name}".strip()
        elif lower_name and normalize_number(name):  # The upper row has the column's number, and the lower its name.
            name = lower_name
        names.append(name)
    return names
