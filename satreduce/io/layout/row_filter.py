"""Number the data rows of a table, and remove the rows that are not data or that the user skips."""

from collections.abc import Collection

import numpy as np

from satreduce.errors import InputError
from satreduce.io.layout.ambiguous_rows import iter_ambiguous_rows
from satreduce.table.raw import RawTable
from satreduce.text.names import summarize_names
from satreduce.text.printing import format_count


def filter_rows(raw: RawTable, skip_rows: Collection[int], keep_rows: Collection[int]) -> None:
    """Remove from `raw` the rows that are certainly not data, and the rows numbered in `skip_rows`.

    Only the former get no row number, so `skip_rows` does not change the numbers of the other rows. Raise `InputError`
    for a ragged row that remains, and for an ambiguous row that is in neither `skip_rows` nor `keep_rows`.
    """
    groups = list(iter_ambiguous_rows(raw)) if raw.has_loose_layout else []
    if not (groups or skip_rows or keep_rows or raw.ragged_rows):
        return
    non_data_rows = {row for group in groups if group.is_certain for row in group.rows}
    data_rows = np.delete(np.arange(raw.n_rows), list(non_data_rows))
    if (max_number := max([0, *skip_rows, *keep_rows])) > len(data_rows):
        raise InputError(
            f"{raw.source_name} has no row {max_number}: its data rows count from 1 to {len(data_rows):,}."
        )
    for row, ragged_row in raw.ragged_rows.items():
        if row not in non_data_rows and (number := int(data_rows.searchsorted(row)) + 1) not in skip_rows:
            raise InputError(f"{ragged_row.message} --skip-rows {number} leaves the row out.")
    resolved = {*skip_rows, *keep_rows}
    for rows, description, is_certain in groups:
        numbers = (data_rows.searchsorted([row for row in rows if row not in non_data_rows]) + 1).tolist()
        if is_certain:
            raw.notes.append(f"{format_count(len(rows), 'row')} skipped as {description}: {_format_row(raw, rows[0])}.")
        elif unresolved := [number for number in numbers if number not in resolved]:
            listing = ",".join(map(str, unresolved))
            raise InputError(
                f"{raw.source_name}: row {unresolved[0]} ({_format_row(raw, data_rows[unresolved[0] - 1])}) could be "
                f"data or {description}. Give --skip-rows {listing} to leave it out, or --keep-rows {listing} to read "
                "it as data."
            )
    remaining = np.delete(np.arange(len(data_rows)), [number - 1 for number in skip_rows])
    raw.columns, raw.row_numbers = [column.take_rows(data_rows[remaining]) for column in raw.columns], remaining + 1


def _format_row(raw: RawTable, row: int) -> str:
    return summarize_names([text[:40] for text in raw.iter_row(row) if text])
