"""Find the training table's columns among new rows: by name, or by position where they have no names."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from satreduce.errors import InputError
from satreduce.rules.column_schema import ColumnSchema
from satreduce.rules.training import TrainingSchema, has_intervals
from satreduce.table.encode import Encoder
from satreduce.table.model import Table
from satreduce.table.raw import Heading, RawColumn, RawTable
from satreduce.text.names import resolve_names, summarize_names
from satreduce.text.printing import format_count


class LocatedColumns(NamedTuple):
    """Maps training column names to those of the new rows. `decisions` is empty unless all decisions are present."""

    attributes: dict[str, str]
    decisions: dict[str, str]
    is_decision_positional: bool
    notes: tuple[str, ...]


class NewRows:
    """The raw cells of `table`, the rows to classify. The types that its reader inferred are not used."""

    def __init__(self, table: Table) -> None:
        self.row_numbers, columns = table.row_numbers, table.all_columns
        self.source = table.source or RawTable([Heading(column.name) for column in columns], [])
        self.encoder, self._row_indices = Encoder(self.source), self.source.get_row_indices(table.row_numbers)
        # The columns that must be read from `table`: the source has no intervals, and may be absent.
        self._encoded = {column.name: column for column in columns if table.source is None or has_intervals(column)}

    def get_cells(self, name: str) -> RawColumn:
        """Return the cells of the column `name`, without distinct cells that no row has."""
        if column := self._encoded.get(name):
            return RawColumn(column.codes, list(column.values)).take_rows(np.arange(len(column.codes)))
        return self.source.get_column(name).take_rows(self._row_indices)

    def locate_columns(self, training: TrainingSchema, required: Collection[str]) -> LocatedColumns:
        """Locate the `required` attributes of `training`, and the decisions if they are present."""
        headings, declared, schemas = self.source.headings, self.source.declared_decisions, training.columns
        names, notes = {heading.name: heading.name for heading in headings}, tuple[str, ...]()
        unnamed = {heading.name for heading in headings if heading.is_unnamed}
        # Rules of version 1 do not record the ignored columns, so rows with more columns are matched by name.
        has_ignored_columns = training.has_header is None and len(headings) > len(schemas)
        if unnamed and all(schema.position for schema in schemas) and not has_ignored_columns:
            names, notes = self._match_by_position(schemas)
        available_names = list(names)
        indices = resolve_names(required, available_names)
        attributes = {name: names[available_names[index]] for name, index in zip(required, indices, strict=True)}
        folded = {name.casefold(): source_name for name, source_name in names.items()}
        expected = [schema.name for schema in schemas if schema.role == "decision"]
        located = list(filter(None, (names.get(name) or folded.get(name.casefold()) for name in expected)))
        non_decisions = {folded.get(schema.name.casefold()) for schema in schemas if schema.role != "decision"}
        if len(located) < len(expected) and non_decisions.isdisjoint(declared):
            located = list(declared)
        decisions = dict(zip(expected, located, strict=True)) if len(located) == len(expected) else {}
        return LocatedColumns(attributes, decisions, bool(unnamed.intersection(located) - {*declared}), notes)

    def _match_by_position(self, schemas: Sequence[ColumnSchema]) -> tuple[dict[str, str], tuple[str, ...]]:
        """Map the names of `schemas` to those of the source, which may omit decision and ignored columns."""
        declared = self.source.declared_decisions
        headings = [heading for heading in self.source.headings if heading.name not in declared]
        omitted_roles: list[tuple[str, ...]] = [(), ("decision",), ("decision", "ignored")]
        if any(heading.role == "ignored" for heading in headings):
            headings = [heading for heading in headings if heading.role != "ignored"]
            omitted_roles = [("ignored",), ("decision", "ignored")]
        ordered_schemas = sorted(schemas, key=lambda schema: schema.position or 0)
        layouts = [
            [schema.name for schema in ordered_schemas if schema.role not in roles]
            for roles in omitted_roles
            if "decision" in roles or not declared
        ]
        if (layout := next((names for names in layouts if len(names) == len(headings)), None)) is None:
            raise InputError(
                f"{self.source.source_name} has {format_count(len(headings), 'column')} without names, "
                f"but the training table's columns are {summarize_names(layouts[0], 12)}. Give all of those, "
                "with or without the decision; or add a header row."
            )
        names = {name: heading.name for name, heading in zip(layout, headings, strict=True)}
        note = f"The columns have no names, so they are read as in training: {summarize_names(layout, 12)}."
        return names, (note,) * any(name != source_name for name, source_name in names.items())
