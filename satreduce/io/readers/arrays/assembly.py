"""Build a table from the selected variables: their header row, their orientation and the decision's name."""

import numpy as np

from satreduce.errors import InputError
from satreduce.io.layout.header import is_header_row
from satreduce.io.readers.arrays.selection import VariableSelector
from satreduce.io.readers.arrays.variables import Matrix, Variable
from satreduce.io.readers.source import InputFile
from satreduce.table.frames import append_decisions, name_decisions
from satreduce.table.raw import RawTable
from satreduce.table.values import clean_text, format_cell, normalize_number
from satreduce.text.names import summarize_names

_HEADER_SAMPLE_ROWS = 60


def assemble_table(variables: dict[str, Variable], source: InputFile) -> RawTable:
    """Return the table that `variables` hold, under the options of `source`."""
    selector = VariableSelector(variables, source)
    matrix_name, decision_name, column_names = selector.select_variables()
    attributes, has_header = selector.load_variable(matrix_name), False
    if isinstance(attributes, Matrix) and not column_names:
        column_names = _read_header(attributes, matrix_name, source)
        if has_header := column_names is not None:
            attributes = attributes._replace(cells=attributes.cells[1:])
    if decision_name is None:
        return attributes.to_table(column_names) if isinstance(attributes, Matrix) else attributes
    decisions = selector.load_variable(decision_name)
    row_count = attributes.cells.shape[0] if isinstance(attributes, Matrix) else attributes.n_rows
    lengths = decisions.cells.shape if isinstance(decisions, Matrix) else (decisions.n_rows,)
    if isinstance(attributes, Matrix):
        if not column_names and row_count not in lengths and attributes.cells.shape[1] in lengths:
            attributes, row_count = attributes._replace(cells=attributes.cells.T), attributes.cells.shape[1]
            source.notes.append(f"{matrix_name} has a column for each decision, so its columns are read as the rows.")
        attributes = attributes.to_table(column_names)
    if isinstance(decisions, Matrix):
        cells = decisions.cells if lengths[0] == row_count or lengths[-1] == 1 else decisions.cells.T
        names = name_decisions(decision_name, cells.shape[1])
        if has_header and cells.shape[0] == row_count + 1 and isinstance(cells[0, 0], str):
            names, cells = list(map(clean_text, map(format_cell, cells[0]))), cells[1:]
        decisions = decisions._replace(cells=cells).to_table(names)
    if decisions.n_rows != row_count:
        listing = selector.describe_variables([matrix_name, decision_name])
        raise InputError(f"{source.source_name}: {listing} do not have the same number of rows.")
    append_decisions(attributes, decisions)
    return attributes


def _read_header(matrix: Matrix, name: str, source: InputFile) -> list[str] | None:
    """Return the column names in the first row of `matrix`, or None if that row is data."""
    cells = matrix.cells
    if source.header is False or not isinstance(cells, np.ndarray) or len(cells) < 2:
        return None
    if not source.header and (matrix.is_nominal or not all(isinstance(cell, str) for cell in cells[0])):
        return None
    sample = cells[:_HEADER_SAMPLE_ROWS]
    first_row, *rows = ([clean_text(format_cell(cell)) for cell in row] for row in sample)
    is_above_numbers = any(
        all(isinstance(cell, int | float | None) for cell in column) and any(map(format_cell, column)) and text
        for text, column in zip(first_row, sample[1:].T, strict=True)
    )
    if source.header or is_above_numbers or is_header_row(first_row, rows, expects_header=False):
        return first_row
    columns = zip(first_row, zip(*rows, strict=True), strict=True)
    if 2 * sum(text in column or bool(normalize_number(text)) for text, column in columns) > len(first_row):
        return None
    raise InputError(
        f"{source.source_name}: the first row of {name} ({summarize_names(first_row)}) could be the column names "
        "or data. Give --header or --no-header."
    )
