"""Read MATLAB .mat files of versions 4 to 7.3."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from satreduce.errors import InputError, LimitError
from satreduce.io.readers.arrays.assembly import assemble_table
from satreduce.io.readers.arrays.matlab_objects import ValueDecoder
from satreduce.io.readers.arrays.matlab_storage import Opaque, open_storage
from satreduce.io.readers.arrays.variables import Matrix, Variable, join_columns, load_eagerly, make_unreadable_variable
from satreduce.io.readers.source import InputFile
from satreduce.table.raw import RawTable


def read_matlab(source: InputFile) -> RawTable:
    """Read the table in a MATLAB file. A plain array is decompressed only if it is selected."""
    try:
        with warnings.catch_warnings(action="ignore"), open_storage(source.content) as storage:
            decoder, variables = ValueDecoder(storage.read_object_store), dict[str, Variable]()
            for name, (shape, read) in storage.variables.items():
                if shape is None or shape == (1, 1):
                    variables |= _list_contents(name, read, decoder)
                else:
                    variables[name] = Variable(shape, partial(_read_value, read, decoder))
            return assemble_table(variables, source)
    except InputError, MemoryError:
        raise
    except Exception as error:  # Neither SciPy nor h5py has one exception class for a corrupt file.
        raise source.make_file_error(
            f"is not a MATLAB file that can be read ({error}). Save it with -v7 or -v7.3; "
            "or if it is plain text, give --input-format csv."
        ) from None


def _read_value(read: Callable[[], Any], decoder: ValueDecoder) -> Matrix | RawTable:
    return decoder.decode_value(read())


def _list_contents(name: str, read: Callable[[], Any], decoder: ValueDecoder) -> dict[str, Variable]:
    """Read a struct, object or scalar. A failure makes only this variable unreadable, not the file."""
    try:
        return dict(_iter_variables(name, read(), decoder))
    except LimitError, MemoryError:
        raise
    except Exception as error:
        return {name: make_unreadable_variable(f"damaged or unknown data ({error})")}


def _iter_variables(name: str, value: Any, decoder: ValueDecoder) -> Iterator[tuple[str, Variable]]:
    """Yield `value`, or a struct's fields. A struct of equally long vectors is also yielded, as a table."""
    while isinstance(value, np.ndarray) and (value.dtype, value.size) == (object, 1):
        value = value.item()
    if value is None or (isinstance(value, Opaque) and value.class_name == "function_handle"):
        return
    if not isinstance(value, dict):
        yield name, load_eagerly(partial(decoder.decode_value, value))
        return
    fields = dict(entry for field, item in value.items() for entry in _iter_variables(field, item, decoder))
    shapes = {tuple(sorted(variable.shape)) for variable in fields.values()}
    if len(fields) > 1 and len(shapes) == 1 and (shape := shapes.pop())[:1] == (1,) and shape[1] > 1:
        loaders = {field: partial(_load_as_column, variable) for field, variable in fields.items()}
        yield name, Variable((shape[1], len(fields)), partial(join_columns, loaders))
    yield from ((f"{name}.{field}", variable) for field, variable in fields.items())


def _load_as_column(variable: Variable) -> Matrix | RawTable:
    value = variable.load()
    return value._replace(cells=value.cells.reshape(-1, 1)) if isinstance(value, Matrix) else value
