"""Transpose a table whose rows are attributes and whose columns are objects."""

from dataclasses import replace

import numpy as np

from satreduce.errors import InputError
from satreduce.limits import check_shape
from satreduce.table.frames import factorize_array
from satreduce.table.raw import Heading, RawColumn, RawTable, factorize, factorize_objects, to_python_cells


def transpose_table(raw: RawTable) -> RawTable:
    """Return the table whose attribute names are the first column of `raw`, and whose row labels are its header."""
    for ragged_row in raw.ragged_rows.values():
        raise InputError(ragged_row.message)
    if len(raw.columns) < 2:
        raise InputError(f"{raw.source_name}: --transpose needs a column of names, and a column for each object.")
    check_shape(len(raw.columns) - 1, raw.n_rows, raw.source_name)
    (corner, *objects), (name_column, *columns) = raw.headings, raw.columns
    names = list(map(name_column.get_text, name_column.codes.tolist()))
    if "" in names:
        raise InputError(
            f"{raw.source_name}: with --transpose the first column names the attributes, but it is empty in data row "
            f"{names.index('') + 1}."
        )
    cells = factorize_objects([cell for column in columns for cell in to_python_cells(column.distinct)])
    offsets = np.cumsum([0, *(len(column.distinct) for column in columns[:-1])])
    codes = np.column_stack(
        [cells.codes[offset:][column.codes] for column, offset in zip(columns, offsets, strict=True)]
    )
    headings, transposed = list(map(Heading, names)), []
    for column in map(factorize_array, codes):
        transposed.append(RawColumn(column.codes, [cells.distinct[code] for code in column.distinct.tolist()]))
    if not objects[0].is_unnamed:
        headings.insert(0, Heading("(column 1)" if corner.name in names else corner.name, "row labels"))
        transposed.insert(0, factorize([heading.name for heading in objects]))
    return replace(
        raw, headings=headings, columns=transposed, has_header_row=False, ends_in_line_break=True, labels=None
    )
