"""The schema of the training table. It is stored with the rules, so that `predict` reads new rows alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from satreduce.problem.spec import Spec
from satreduce.rules.column_schema import INTERVAL, TRUTH_VALUES, ColumnSchema, DateOrder
from satreduce.table.column import Column
from satreduce.table.dates import find_date_order, parse_date, starts_with_dates
from satreduce.table.encode import Encoder
from satreduce.table.model import Table, require_decision
from satreduce.table.raw import Heading, RawTable, to_python_cells
from satreduce.table.values import LazyTexts, delocalize_numbers, get_unit, strip_unit

_DATE_ORDERS: dict[int | None, DateOrder] = {0: "day-first", 1: "month-first", None: "unknown"}


@dataclass(frozen=True)
class TrainingSchema:
    """The decision frequencies and the column schemas of the training table."""

    decision_counts: Mapping[str, int] = field(hash=False)
    columns: tuple[ColumnSchema, ...]
    wildcard: bool  # Whether a missing value satisfies every condition.
    has_header: bool | None  # False for a text file whose first row was data; None for rules of version 1.

    @classmethod
    def from_table(cls, table: Table, spec: Spec) -> TrainingSchema:
        """Describe `table`, which is interpreted under `spec` but has no cuts applied."""
        decision = require_decision(table, "a rule")
        counts = dict(zip(decision.values, np.bincount(decision.codes).tolist(), strict=False))
        columns = {column.name: column for column in (*table.columns, decision)}
        source = table.source or RawTable([*map(Heading, table.attributes), Heading(decision.name, "decision")], [])
        encoder, tokens, schemas = Encoder(source), tuple(sorted(source.missing_marks)), []
        for position, heading in enumerate(source.headings, 1):
            fields: dict[str, Any] = {"name": heading.name, "position": position, "missing_tokens": tokens}
            if heading.name in spec.nominal:
                heading = replace(heading, is_nominal=True)
            if heading.role == "decision":
                column = columns.get(heading.name) or encoder.encode_rows(heading, None)
                schemas.append(_infer_schema(column, heading, encoder, fields | {"role": "decision"}))
            elif heading.name in columns:
                schemas.append(_infer_schema(columns[heading.name], heading, encoder, fields))
            else:
                schemas.append(ColumnSchema(**fields, role="ignored"))
        return cls(counts, tuple(schemas), spec.wildcard, source.has_header_row or not source.has_loose_layout)


def has_intervals(column: Column) -> bool:
    """Whether the values of `column` are intervals, as `Cuts.apply` makes them."""
    return bool(column.order) and all(map(INTERVAL.fullmatch, column.order or ()))


def _infer_schema(column: Column, heading: Heading, encoder: Encoder, fields: dict[str, Any]) -> ColumnSchema:
    if column.numeric or has_intervals(column):
        return ColumnSchema(**fields, type="number", **_infer_number_format(column, encoder))
    values = [text for code, text in enumerate(column.values) if code != column.missing]
    schema = add_spelling_rules(ColumnSchema(**fields, type="nominal" if heading.is_nominal else "text"), values)
    if schema.is_exact or not values:
        return schema
    if all(text.casefold() in TRUTH_VALUES for text in values):
        return replace(schema, type="boolean")
    return replace(schema, type="date") if all(any(parse_date(text)) for text in values) else schema


def add_spelling_rules(schema: ColumnSchema, values: Sequence[str]) -> ColumnSchema:
    """Return `schema` with the `date_order` and `is_exact` that the distinct `values` of its column show."""
    if starts_with_dates(values):
        schema = replace(schema, date_order=_DATE_ORDERS[find_date_order(map(parse_date, values))])
    is_exact = len(set(map(schema.get_text_key, values))) < len(values)
    return replace(schema, is_exact=True) if is_exact else schema


def _infer_number_format(column: Column, encoder: Encoder) -> dict[str, Any]:
    """Return the fields of `ColumnSchema` that say how the reader parsed the numbers of `column`."""
    source = encoder.raw
    if isinstance(column.values, LazyTexts) or not source.columns:  # All numbers are in plain form.
        is_mark_undetermined = source.delimiter == ";" and not (column.floats % 1 > 0).any()
        return {"decimal_mark": encoder.decimal_mark if is_mark_undetermined else ".", "unit": ""}
    unit = get_unit(next((text for code, text in enumerate(column.values) if code != column.missing), ""))
    distinct = source.get_column(column.name).distinct
    if source.delimiter in (None, ",") and "," not in "".join(map(str, to_python_cells(distinct))):
        return {"decimal_mark": ".", "unit": unit}
    texts = encoder.get_texts(distinct)
    plain_texts, *_ = encoder.parse_numeric_texts(texts) or ([],)
    plain_by_text = {
        strip_unit(text): strip_unit(plain)
        for text, plain in zip(texts, plain_texts, strict=False)
        if text and plain and ("." in text or "," in text)
    }
    if not plain_by_text:
        return {"decimal_mark": encoder.decimal_mark, "unit": unit}
    mark, other_mark = ",." if delocalize_numbers(list(plain_by_text), ",") == list(plain_by_text.values()) else ".,"
    return {"decimal_mark": mark, "has_thousands_mark": other_mark in "".join(plain_by_text), "unit": unit}
