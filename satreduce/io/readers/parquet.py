"""Read Parquet files."""

import base64
from contextlib import suppress
from importlib import import_module
from typing import Any

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from satreduce.errors import InputError
from satreduce.io.readers.source import InputFile
from satreduce.limits import check_shape, check_unpacked_size
from satreduce.table.arrow_frames import read_arrow_table
from satreduce.table.raw import RawTable


def read_parquet(source: InputFile) -> RawTable:
    """Read a Parquet file. Its shape and uncompressed size are checked before its data is loaded."""
    try:
        file = ParquetFile(pa.BufferReader(source.content))
        metadata = file.metadata
        check_shape(metadata.num_rows, metadata.num_columns, source.source_name)
        row_groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
        check_unpacked_size(sum(group.total_byte_size for group in row_groups), source.source_name)
        written_schema = base64.b64decode((metadata.metadata or {}).get(b"ARROW:schema", b""))
        if b"pandas.period" in written_schema:
            # The import registers pandas' period type. Without pandas, periods are read as their ordinals.
            with suppress(ImportError):
                import_module("pandas.core.arrays.arrow.extension_types")
                file = ParquetFile(pa.BufferReader(source.content))
        table = file.read()
        table.validate(full=True)
        raw = read_arrow_table(table, source.source_name)
        if written_schema and row_groups:
            _restore_categories(raw, pa.ipc.read_schema(pa.py_buffer(written_schema)), row_groups[0])
        return raw
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise source.make_file_error(f"is not a Parquet file that can be read ({error}).") from None


def _restore_categories(raw: RawTable, written_schema: Any, row_group: Any) -> None:
    """Mark as nominal the columns of `raw` that are categorical in `written_schema`.

    Parquet stores the order of categories only for text, and only in a dictionary page.
    """
    for index, (heading, field) in enumerate(zip(raw.headings, written_schema, strict=False)):
        if pa.types.is_dictionary(field.type):
            heading.is_nominal, heading.is_ranked = True, heading.is_ranked or field.type.ordered
            if not row_group.column(index).has_dictionary_page:
                heading.order = None
