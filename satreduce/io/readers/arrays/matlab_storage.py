"""Read the two MATLAB container formats, classic and HDF5, into the value types that SciPy uses.

Numbers are two-dimensional arrays or sparse matrices, characters an array with one string for each row, and a cell
array an array of objects. A struct is a dictionary, and a struct array a dictionary of cell arrays.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

_HDF5_SIGNATURE, _HDF5_OFFSET = b"\x89HDF\r\n\x1a\n", 512
_WORKSPACE_NAME = "__function_workspace__"
_CLASSIC_OBJECT_KINDS = ("struct", "object", "opaque")
_HDF5_ARRAY_CLASSES = {"cell", "char", "logical", "single", "double", "canonical empty", ""} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


class Opaque(NamedTuple):
    """An instance of `class_name`. The `payload` of most classes refers to the file's object store."""

    class_name: str
    payload: Any = None


class StoredVariable(NamedTuple):
    """A variable whose value is not loaded until `read` is called."""

    shape: tuple[int, ...] | None  # None for a struct or an object.
    read: Callable[[], Any]


class Storage(NamedTuple):
    """The contents of an open MATLAB file."""

    variables: dict[str, StoredVariable]
    read_object_store: Callable[[], Any]  # Returns the cell array of the object store.


def open_storage(content: bytes) -> AbstractContextManager[Storage]:
    """Open the MATLAB file in `content`. Its variables can be read until the context ends."""
    is_hdf5 = content.startswith(_HDF5_SIGNATURE, _HDF5_OFFSET)
    return _open_hdf5(content) if is_hdf5 else nullcontext(_open_classic(content))


def _open_classic(content: bytes) -> Storage:
    from scipy.io import loadmat, whosmat
    from scipy.io.matlab import varmats_from_mat

    def read_variable(name: str, stream: io.BytesIO) -> Any:
        return _convert_classic(loadmat(stream, variable_names=[name])[name])

    def read_object_store() -> Any:
        # The workspace variable holds a nested file, whose header has only the version and the byte order.
        nested = read_variable(_WORKSPACE_NAME, io.BytesIO(content)).tobytes()
        stream = io.BytesIO(content[:116].ljust(124) + nested[:4] + nested[8:])
        return read_variable(_WORKSPACE_NAME, stream)["MCOS"].payload

    def list_variables(stream: io.BytesIO) -> Iterator[tuple[str, StoredVariable]]:
        for name, shape, kind in whosmat(stream):
            shape = None if kind in _CLASSIC_OBJECT_KINDS else (shape[0], 1) if kind == "char" else shape
            if kind != "function" and name != _WORKSPACE_NAME:
                yield name, StoredVariable(shape, partial(read_variable, name, stream))

    with suppress(TypeError):
        return Storage(dict(list_variables(io.BytesIO(content))), read_object_store)
    # `whosmat` raises `TypeError` on any object, so each variable is listed on its own.
    variables: dict[str, StoredVariable] = {}
    for name, stream in varmats_from_mat(io.BytesIO(content)):
        try:
            variables.update(list_variables(stream))
        except TypeError:
            variables[name] = StoredVariable(None, partial(read_variable, name, stream))
    return Storage(variables, read_object_store)


def _convert_classic(value: Any) -> Any:
    type_name = type(value).__name__
    if type_name == "MatlabOpaque":
        return Opaque(str(value["_Class"].item()), _convert_classic(value["_ObjectMetadata"].item()))
    if type_name in ("MatlabFunction", "MatlabObject"):
        return Opaque(getattr(value, "classname", "function_handle"))
    if isinstance(value, np.ndarray) and value.dtype.names:
        fields = {name: _convert_classic(value[name]) for name in value.dtype.names}
        return {name: cells.item() for name, cells in fields.items()} if value.size == 1 else fields
    is_cell_array = isinstance(value, np.ndarray) and value.dtype == object
    return map_cells(_convert_classic, value) if is_cell_array else value


def map_cells(function: Callable[[Any], Any], cells: Any) -> Any:
    """Return an array of objects with the shape of `cells`, and `function` applied to each."""
    return np.fromiter(map(function, cells.ravel()), object, cells.size).reshape(cells.shape)


@contextmanager
def _open_hdf5(content: bytes) -> Iterator[Storage]:
    import h5py

    # A file that is still open on a Python stream crashes the interpreter at exit.
    with h5py.File(io.BytesIO(content)) as file:
        variables = {
            name: StoredVariable(_get_hdf5_shape(node), partial(_read_hdf5, node))
            for name, node in file.items()
            if not name.startswith("#")
        }
        yield Storage(variables, lambda: _read_hdf5_array(file["#subsystem#/MCOS"]))


def _get_hdf5_class(node: Any) -> str:
    name = node.attrs.get("MATLAB_class", "")
    return name.decode() if isinstance(name, bytes) else str(name)


def _get_hdf5_shape(node: Any) -> tuple[int, ...] | None:
    """Version 7.3 stores each array transposed, and a sparse one as a group of its compressed columns."""
    if "MATLAB_sparse" in node.attrs:
        return int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
    if node.attrs.get("MATLAB_empty"):
        return 0, 0
    if (class_name := _get_hdf5_class(node)) not in _HDF5_ARRAY_CLASSES or hasattr(node, "keys"):
        return None
    return (node.shape[-1], 1) if class_name == "char" else tuple(node.shape[::-1])


def _read_hdf5(node: Any) -> Any:
    class_name, shape = _get_hdf5_class(node), _get_hdf5_shape(node)
    if "MATLAB_sparse" in node.attrs:
        from scipy.sparse import csc_array

        parts: list[Any] = [node[part][()] if part in node else [] for part in ("data", "ir", "jc")]
        matrix = csc_array(tuple(parts), shape)
        matrix.check_format()
        return matrix
    if shape == (0, 0):
        return np.empty(shape)
    if shape is not None:
        array = _read_hdf5_array(node)
        if class_name == "char":
            return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in array])
        return array
    if class_name not in ("struct", ""):
        return Opaque(class_name, None if hasattr(node, "keys") else _read_hdf5_array(node))
    fields = node.attrs.get("MATLAB_fields")  # HDF5 lists them alphabetically.
    if fields is not None and not isinstance(fields, np.ndarray):  # A long list is stored by reference.
        fields = node.file[fields][()]
    names = node if fields is None else [field.tobytes().decode() for field in fields]
    return {name: _read_hdf5(node[name]) for name in names}


def _read_hdf5_array(node: Any) -> Any:
    array, file = np.asarray(node[()]).T, node.file
    if array.dtype.names:
        return array["real"] + 1j * array["imag"]
    return map_cells(lambda reference: _read_hdf5(file[reference]), array) if array.dtype == object else array
