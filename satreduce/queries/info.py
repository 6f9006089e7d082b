"""Summarises how a table was read, and whether its attributes determine its decision."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from satreduce.problem.definition import define_problem
from satreduce.problem.problems import build_table_problem
from satreduce.problem.spec import Spec
from satreduce.queries.docstrings import documented
from satreduce.queries.results import Result
from satreduce.runtime.context import SolveContext
from satreduce.table.column import Column, Direction
from satreduce.table.encode import Encoder
from satreduce.table.model import Table, require_table
from satreduce.table.raw import Role
from satreduce.text.names import format_names, quote_name
from satreduce.text.printing import align_columns, format_count, format_degree

_MAX_CLASSES_SHOWN = 20
_MAX_VALUES_SHOWN = 4
_MAX_VALUE_WIDTH = 24
_MAX_NAME_WIDTH = 40


@dataclass(frozen=True, kw_only=True)
class ColumnInfo:
    """A summary of one column. `distinct` counts the values other than missing, and `missing` counts rows."""

    name: str
    role: Role
    type: Literal["numeric", "nominal"]
    distinct: int
    missing: int
    examples: tuple[str, ...]
    order: tuple[str, ...] | None
    direction: Direction | None


@dataclass(frozen=True, kw_only=True, repr=False)
class TableInfo(Result):
    """The result of `table_info`."""

    input_format: str | None
    delimiter: str | None
    columns: tuple[ColumnInfo, ...]  #: A summary of each column, including the ignored columns.
    classes: Mapping[str, int] | None  #: The row count of each decision value, largest first.
    consistent: bool | None  #: Whether the attributes determine the decision; None if there is no decision.

    def __str__(self) -> str:
        delimiter = f", delimiter {self.delimiter!r}" if self.delimiter else ""
        lines = [self._format_footer()[0], f"Format: {self.input_format}{delimiter}"]
        if self.classes is not None and self.dependency_degree is not None:
            shown = [f"{quote_name(name)} ({size:,})" for name, size in list(self.classes.items())[:_MAX_CLASSES_SHOWN]]
            if omitted_count := len(self.classes) - len(shown):
                shown.append(f"and {omitted_count:,} more")
            region_size = format_count(int(self.dependency_degree * (self.rows or 0)), "row")
            degree = format_degree(self.dependency_degree)
            lines += [
                f"Classes: {', '.join(shown)}",
                f"Consistent: {'yes' if self.consistent else 'no'}",
                f"Dependency degree: {degree} ({region_size} in the positive region)",
            ]
        return "\n".join([*lines, "", *_format_columns(self.columns)])


@documented()
def table_info(table: Table) -> TableInfo:
    """Summarise how `table` was read: each column's role and value counts, the decision classes and consistency.

    >>> sr.table_info(sr.read_table("examples/weather.csv")).consistent
    True
    """
    table = require_table(table).standalone
    with SolveContext() as context:
        fields = build_table_problem(define_problem(table, Spec()), context).get_result_fields()
    classes = None
    if decision := table.decision:
        sizes = np.bincount(decision.codes)
        largest_first = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist()
        classes = {decision.values[code]: int(sizes[code]) for code in largest_first}
    return TableInfo(
        input_format=table.source.input_format if table.source else None,
        delimiter=table.source.delimiter if table.source else None,
        columns=tuple(_describe_column(column, role) for column, role in _list_columns(table)),
        classes=classes,
        consistent=None if decision is None else fields["dependency_degree"] == 1,
        **fields,
    )


def _list_columns(table: Table) -> list[tuple[Column, Role]]:
    """Return each column with its role, in file order. Ignored columns are encoded here."""
    used: dict[str, tuple[Column, Role]] = {column.name: (column, "attribute") for column in table.columns}
    if table.decision:
        used[table.decision.name] = table.decision, "decision"
    if (source := table.source) is None:
        return list(used.values())
    encoder = Encoder(source)
    columns = []
    for heading in source.headings:
        if heading.name in used:
            columns.append(used[heading.name])
        elif heading.role != "attribute":
            columns.append((encoder.encode_rows(heading, source.get_row_indices(table.row_numbers)), heading.role))
    return columns


def _describe_column(column: Column, role: Role) -> ColumnInfo:
    counts = np.bincount(column.codes, minlength=len(column.values))
    missing_count = 0
    if column.missing is not None:
        missing_count, counts[column.missing] = int(counts[column.missing]), 0
    used_codes = counts.nonzero()[0]
    return ColumnInfo(
        name=column.name,
        role=role,
        type="numeric" if column.numeric else "nominal",
        distinct=len(used_codes),
        missing=missing_count,
        examples=tuple(column.values[code] for code in used_codes[:_MAX_VALUES_SHOWN].tolist()),
        order=column.order,
        direction=column.direction,
    )


def _format_columns(columns: Sequence[ColumnInfo]) -> list[str]:
    rows = [("#", "column", "role", "type", "distinct", "missing", "values")]
    for number, column in enumerate(columns, 1):
        shown = [text if len(text) <= _MAX_VALUE_WIDTH else text[:_MAX_VALUE_WIDTH] + "..." for text in column.examples]
        values = format_names(shown) + (", ..." if column.distinct > len(shown) else "")
        type_label = column.type + (f", {column.direction}" if column.direction else "")
        counts = f"{column.distinct:,}", f"{column.missing:,}"
        rows.append((str(number), quote_name(column.name), column.role, type_label, *counts, values))
    return align_columns(rows, (1, 2, 3, 6), _MAX_NAME_WIDTH)
