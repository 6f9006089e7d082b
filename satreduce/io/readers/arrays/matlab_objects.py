"""Decode MATLAB's object store, and the classes in it that hold table data.

The store is a cell array. Its first cell is an index in 32-bit words: a version, the number of names, the offsets of
eight regions, and then the names. Property values start at the third cell, and the last cell has each class's default
values. The foreverallama/matio repository documents the layout.
"""

import math
from collections.abc import Callable
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from satreduce.io.readers.arrays.matlab_storage import Opaque, map_cells
from satreduce.io.readers.arrays.variables import Matrix, UnsupportedTypeError, join_columns, make_matrix
from satreduce.table.raw import RawTable

_REFERENCE_MAGIC = 0xDD000000
_MISSING_STRING_LENGTH = 2**64 - 1
_INDEX_HEADER_WORDS, _FIRST_VALUE_CELL = 10, 2
# Each pair names a flag field, and the field that holds the column names if the flag is set.
_COLUMN_NAME_FIELDS = (
    ("useVariableNames2048", "VariableNames2048"),
    ("useVariableNamesOriginal", "VariableNamesOriginal"),
    ("useVarNames2048", "varNames2048"),
    ("useVarNamesOrig", "varNamesOrig"),
)


class _ObjectStore:
    def __init__(self, cells: Any) -> None:
        self._cells = cells.ravel()
        index = self._cells[0].tobytes()
        words = np.frombuffer(index, "<u4", len(index) // 4)
        offsets = words[2:_INDEX_HEADER_WORDS].tolist()
        self._names = ["", *index[4 * _INDEX_HEADER_WORDS : offsets[0]].decode().split("\0")]
        classes, custom, objects, regular = (
            words[begin // 4 : end // 4].tolist() for begin, end in pairwise(offsets[:5])
        )
        self._class_names = [self._names[name_index] for name_index in classes[1::4]]
        self._objects = [objects[start : start + 6] for start in range(0, len(objects), 6)]
        self._custom_blocks, self._regular_blocks = _split_blocks(custom), _split_blocks(regular)

    def get_object(self, object_id: int) -> tuple[str, dict[str, Any]]:
        """Return the class name and the properties of `object_id`."""
        class_id, _, _, custom_id, regular_id, _ = self._objects[object_id]
        block = self._custom_blocks[custom_id] if custom_id else self._regular_blocks[regular_id]
        defaults = self._cells[-1].ravel()[class_id]
        properties = dict(defaults) if isinstance(defaults, dict) else {}
        for name_index, kind, value in zip(block[::3], block[1::3], block[2::3], strict=True):
            properties[self._names[name_index]] = self._cells[_FIRST_VALUE_CELL + value] if kind == 1 else value
        return self._class_names[class_id], properties


def _split_blocks(words: list[int]) -> list[list[int]]:
    """Return the triples of each block. A block is a count, that many triples, and padding to an even word count."""
    blocks, start = [], 0
    while start < len(words):
        end = start + 1 + 3 * words[start]
        blocks.append(words[start + 1 : end])
        start = end + end % 2
    return blocks


class ValueDecoder:
    """Converts stored values to matrices and tables. `read_object_store` is called at the first object."""

    def __init__(self, read_object_store: Callable[[], Any]) -> None:
        self._read_object_store = read_object_store

    @cached_property
    def _store(self) -> _ObjectStore:
        return _ObjectStore(self._read_object_store())

    def decode_value(self, value: Any) -> Matrix | RawTable:
        """Convert `value`, or raise `UnsupportedTypeError`."""
        if isinstance(value, dict):
            raise UnsupportedTypeError("a struct")
        if isinstance(value, Opaque):
            if not _is_reference(value.payload):
                raise UnsupportedTypeError(f"an object of class {value.class_name}")
            value = value.payload
        if _is_reference(value):
            return self._decode_object(*self._store.get_object(int(value.ravel()[-2])))
        return make_matrix(map_cells(self._decode_cell, value) if value.dtype == object else value)

    def _decode_cell(self, cell: Any) -> object:
        """Return the one number or text in `cell`, or None if it is empty."""
        if cell is None:
            return None
        is_plain = isinstance(cell, np.ndarray) and cell.size <= 1 and cell.dtype.kind not in "cO"
        if not is_plain:
            if isinstance(cell, Opaque) and cell.class_name == "missing":
                return None
            value = self.decode_value(cell)
            if not (isinstance(value, Matrix) and isinstance(value.cells, np.ndarray)) or value.cells.size > 1:
                raise UnsupportedTypeError("a cell with more than one value")
            cell = value.cells
        return cell.item() if cell.size else None

    def _decode_texts(self, value: Any) -> list[str]:
        decoded = self.decode_value(value)
        assert isinstance(decoded, Matrix)
        return list(decoded.cells.ravel().tolist())

    def _decode_object(self, class_name: str, properties: dict[str, Any]) -> Matrix | RawTable:
        match class_name:
            case "string":
                return make_matrix(_decode_strings(properties["any"].ravel()))
            case "categorical":
                categories = self._decode_texts(properties["categoryNames"])
                cells = make_matrix(np.array([None, *categories], object)[properties["codes"].astype(int)]).cells
                return Matrix(cells, True, tuple(categories) if np.any(properties["isOrdinal"]) else None)
            case "datetime":  # In milliseconds. An imaginary part holds the remainder of their rounding.
                microseconds = 1000 * (np.real(properties["data"]).astype(float) + np.imag(properties["data"]))
                return make_matrix(microseconds.round().astype("datetime64[us]").astype(object))
            case "duration":
                return make_matrix(properties["millis"] / 1000)
            case "table":
                table = self._decode_table(properties["data"], properties["varnames"], properties["props"])
                if row_names := self._decode_texts(properties["rownames"]):
                    table.labels = np.array(row_names, object)
                return table
            case "timetable":
                fields = properties["any"]
                return self._decode_table(fields["data"], fields["varNames"], fields)
        raise UnsupportedTypeError(f"an object of class {class_name}")

    def _decode_table(self, columns: Any, names: Any, fields: dict[str, Any]) -> RawTable:
        names = next((fields[field] for flag, field in _COLUMN_NAME_FIELDS if np.any(fields.get(flag))), names)
        pairs = zip(self._decode_texts(names), columns.ravel(), strict=True)
        return join_columns({name: partial(self.decode_value, column) for name, column in pairs})


def _is_reference(value: Any) -> bool:
    """Return whether `value` is an object reference: the magic number, a 1 x 1 shape, an object id and a class id."""
    return (
        isinstance(value, np.ndarray)
        and (value.dtype, value.size) == (np.uint32, 6)
        and value.ravel()[:4].tolist() == [_REFERENCE_MAGIC, 2, 1, 1]
    )


def _decode_strings(words: Any) -> Any:
    """Decode a string array. `words` has a version, the dimension count, the shape, the lengths and UTF-16 text."""
    shape = words[2 : (start := 2 + int(words[1]))].tolist()
    lengths = words[start : start + math.prod(shape)].tolist()
    text = words[start + len(lengths) :].tobytes()
    ends = accumulate(0 if length == _MISSING_STRING_LENGTH else 2 * length for length in lengths)
    strings = [
        None if length == _MISSING_STRING_LENGTH else text[end - 2 * length : end].decode("utf-16-le")
        for length, end in zip(lengths, ends, strict=True)
    ]
    return np.array(strings, object).reshape(shape, order="F")
