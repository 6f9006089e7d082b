"""Import and pickle a user's function or estimator, so that another process can call it."""

import functools
import importlib
import importlib.util
import io
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from satreduce.errors import InputError, SatreduceError, format_suggestion
from satreduce.study.running.fingerprints import CodePickler, compute_fingerprint, is_installed, register_user_modules
from satreduce.table.digest import hash_json


@dataclass(frozen=True)
class UserCode:
    """A pickled function or estimator.

    `module_directory` is searched first for its imports. `uses_solver` is true if it imports satreduce.
    """

    pickled: bytes
    fingerprint: str
    description: str
    module_directory: str | None = None
    uses_solver: bool = False


def describe_error(error: BaseException) -> str:
    """Return the message of `error`, prefixed with its type unless it is a `SatreduceError`."""
    kind = "" if isinstance(error, SatreduceError) else f"{type(error).__name__}: "
    return f"{kind}{error}".removesuffix(": ")


def pack_code(target: object, *, for_cluster: bool) -> tuple[Any, UserCode]:
    """Return an object and its `UserCode`. `target` is the object, or names it as "module:name" or "file.py:name"."""
    if not isinstance(target, str):
        digest, packages = compute_fingerprint(target)
        description = " ".join(repr(target).split()) if hasattr(target, "get_params") else get_callable_name(target)
        return target, UserCode(pickle_by_value(target), digest, description, None, "satreduce" in packages)
    source, _, name = target.rpartition(":")
    directory = os.getcwd()
    if source.endswith(".py"):
        source = os.path.abspath(source)
        directory = os.path.dirname(source)
    with _import_from_directory(directory), redirect_stdout(sys.stderr):
        try:
            value = import_object(source, name)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(f"cannot load {target}: {describe_error(error)}") from error
        # Cluster workers may not have the file. A local sandbox imports it again, as a script would.
        pickled = pickle_by_value(value) if for_cluster else pickle.dumps(_ImportReference(source, name))
        digest, packages = compute_fingerprint(value)
    return value, UserCode(pickled, digest, f"{os.path.basename(source)}:{name}", directory, "satreduce" in packages)


def get_callable_name(value: object) -> str:
    """Return the name of a function, of the function in a `partial`, or of a callable object's class."""
    function = value.func if isinstance(value, functools.partial) else value
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def import_object(source: str, name: str) -> Any:
    """Return the object with the dotted `name` in `source`, a module name or the path of a .py file."""
    if source.endswith(".py"):
        # The module is named by a hash of its path, since two versions of a method often have the same file name.
        spec = importlib.util.spec_from_file_location(f"method_{hash_json(source)[:12]}", source)
        assert spec and spec.loader
        value = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(value)
    else:
        value = importlib.import_module(source)
    for part in name.split("."):
        if not hasattr(value, part):
            raise InputError(f"{source} has nothing named {name!r}.{format_suggestion(part, dir(value))}")
        value = getattr(value, part)
    return value


@dataclass
class _ImportReference:
    """Unpickles as the result of `import_object(source, name)`."""

    source: str
    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return import_object, (self.source, self.name)


@contextmanager
def _import_from_directory(directory: str) -> Iterator[None]:
    """Put `directory` first on `sys.path`. On exit, unload its modules, whose names another directory may reuse."""
    previous_modules, previous_bytecode_flag = set(sys.modules), sys.dont_write_bytecode
    sys.dont_write_bytecode = True  # The bytecode cache misses an edit made within a second of the previous edit.
    sys.path.insert(0, directory)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.dont_write_bytecode = previous_bytecode_flag
        sys.path.remove(directory)
        for name in set(sys.modules) - previous_modules:
            path = Path(getattr(sys.modules[name], "__file__", None) or os.devnull)
            if path.is_relative_to(directory) and not is_installed(str(path)) and not name.startswith("satreduce."):
                del sys.modules[name]


def pickle_by_value(value: object) -> bytes:
    """Pickle `value` with the current code of the user's modules or, if that fails, with references to them."""
    for pickling_mode in (register_user_modules, nullcontext):
        try:
            with pickling_mode():
                CodePickler(stream := io.BytesIO()).dump(value)
            return stream.getvalue()
        except Exception as error:
            last_error = error
    raise InputError(
        f"{get_callable_name(value)} runs in a separate process, and cannot be sent there "
        f"({describe_error(last_error)}). Open files, locks and connections inside the function."
    )
