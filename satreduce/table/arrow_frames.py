"""Conversion of Arrow tables to raw tables."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satreduce.errors import InputError
from satreduce.limits import check_shape
from satreduce.table.arrow import get_dictionary_codes, to_strings
from satreduce.table.raw import Heading, RawColumn, RawTable


def read_arrow_table(table: Any, source_name: str = "the table") -> RawTable:
    """Return the Arrow `table` as a raw table. `source_name` identifies it in error messages."""
    check_shape(table.num_rows, table.num_columns, source_name)
    raw = RawTable([], [])
    index_names = (table.schema.pandas_metadata or {}).get("index_columns", ())
    for field, column in zip(table.schema, table.columns, strict=True):
        name = field.name
        heading = Heading(name, "row labels" if name in index_names else "attribute")
        # A polars Enum is ordered, but polars 1 does not export it as an ordered dictionary.
        is_enum = any(key.startswith(b"_PL_ENUM") for key in field.metadata or ())
        try:
            raw.columns.append(_read_column(column, heading, is_enum))
        except pa.ArrowNotImplementedError:
            raise InputError(f"column {name!r} holds {column.type}: give one plain value per cell.") from None
        raw.headings.append(heading)
    return raw


def _read_column(column: Any, heading: Heading, is_enum: bool) -> RawColumn:
    """Dictionary-encode the chunked array `column`, and record in `heading` what its type declares."""
    if pa.types.is_dictionary(column.type):
        heading.is_nominal = True
        plain_type = _get_encodable_type(column.type.value_type)
        column = column.cast(pa.dictionary(pa.int32(), plain_type, column.type.ordered))
        if (column.type.ordered or is_enum) and column.num_chunks:
            heading.is_ranked = True
            heading.order = tuple(to_strings(column.unify_dictionaries().chunk(0).dictionary).drop_null().to_pylist())
        column = column.cast(plain_type)
    if pa.types.is_run_end_encoded(column.type):
        column = pc.run_end_decode(column)
    if isinstance(column.type, pa.BaseExtensionType):
        return _read_extension_column(column.combine_chunks(), heading)
    plain_type = _get_encodable_type(column.type)
    heading.is_text = plain_type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
    encoded = column.cast(plain_type).combine_chunks().dictionary_encode("encode")
    if pa.types.is_null(column.type):
        return RawColumn(np.zeros(len(column), np.uint8), [None])
    return RawColumn(get_dictionary_codes(encoded), encoded.dictionary)


def _read_extension_column(array: Any, heading: Heading) -> RawColumn:
    """Encode the storage of `array`, and then convert each distinct value by the extension's own rules."""
    cells = _read_column(pa.chunked_array([array.storage]), heading, is_enum=False)
    if not isinstance(cells.distinct, list):
        distinct = array.type.wrap_array(cells.distinct.cast(array.type.storage_type))
        is_period = array.type.extension_name == "pandas.period"  # Its Python value is only an ordinal.
        cells.distinct = list(distinct.to_pandas()) if is_period else distinct.to_pylist()
    return cells


def _get_encodable_type(arrow_type: Any) -> Any:
    """Return a type with the values of `arrow_type` that `dictionary_encode` supports."""
    if pa.types.is_decimal(arrow_type) and arrow_type.bit_width < 128:
        return pa.decimal128(arrow_type.precision, arrow_type.scale)
    if pa.types.is_binary_view(arrow_type):
        return pa.large_binary()
    return pa.large_string() if pa.types.is_string_view(arrow_type) else arrow_type
