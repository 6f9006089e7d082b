"""Read NumPy .npy and .npz files. Arrays of Python objects are rejected, since unpickling runs code."""

import io
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from satreduce.errors import InputError
from satreduce.io.readers.arrays.assembly import assemble_table
from satreduce.io.readers.arrays.variables import Matrix, UnsupportedTypeError, join_columns, load_eagerly, make_matrix
from satreduce.io.readers.source import InputFile
from satreduce.limits import check_unpacked_size
from satreduce.table.raw import RawTable


def read_numpy(source: InputFile) -> RawTable:
    """Read one array, or an archive of arrays or of a SciPy sparse matrix."""
    try:
        variables = {name: load_eagerly(partial(_load_array, load)) for name, load in _list_arrays(source).items()}
    except InputError:
        raise
    except (EOFError, OSError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise source.make_file_error(f"is not a NumPy file that can be read ({error}).") from None
    return assemble_table(variables, source)


def _list_arrays(source: InputFile) -> dict[str, Callable[[], Any]]:
    if not source.content.startswith(b"PK"):
        return {"array": lambda: np.lib.format.read_array(io.BytesIO(source.content), allow_pickle=False)}
    archive = zipfile.ZipFile(io.BytesIO(source.content))
    check_unpacked_size(sum(member.file_size for member in archive.infolist()), source.source_name)
    names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    if {"format", "shape", "data"} <= {*names}:
        from scipy.sparse import load_npz

        return {"matrix": partial(load_npz, io.BytesIO(source.content))}

    def read_member(name: str) -> Any:
        with archive.open(f"{name}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    return {name: partial(read_member, name) for name in names}


def _load_array(load: Callable[[], Any]) -> Matrix | RawTable:
    try:
        array = load()
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise UnsupportedTypeError("pickled Python objects") from None
    if array.dtype.names:
        return join_columns({name: partial(make_matrix, array[name]) for name in array.dtype.names})
    return make_matrix(array)
