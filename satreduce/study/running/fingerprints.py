"""Fingerprints of user code, which decide whether a stored run can be reused.

A fingerprint hashes a method's pickle, which contains its code and every value that it refers to, and the
packages that it imports. An irrelevant difference between two pickles only causes a run to be repeated.
"""

import dis
import functools
import hashlib
import io
import os
import sys
import sysconfig
import threading
from annotationlib import Format, get_annotations
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

from satreduce.table.digest import hash_json

_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_STREAM_AND_LOCK_TYPES = (io.IOBase, type(threading.Lock()), type(threading.RLock()))
# Attributes that Python and cloudpickle add to a class or function, and that can change while its code does not.
_VOLATILE_ATTRIBUTES = ("__slotnames__", "__firstlineno__", "__annotations_cache__", "_cloudpickle_submodules")


class CodePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A cloudpickle pickler that also supports cached functions and annotations that cannot be evaluated."""

    def reducer_override(self, value: Any) -> Any:
        # By default a cached function is pickled by name, which another process cannot resolve for a notebook.
        if isinstance(value, functools._lru_cache_wrapper):
            return _cached, (value.__wrapped__, value.cache_parameters())
        try:
            return super().reducer_override(value)
        except NameError:
            # cloudpickle evaluates annotations, which may name what only a type checker imports.
            value.__annotations__ = get_annotations(value, format=Format.STRING)
            return super().reducer_override(value)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    """Rebuild a cached function on unpickling. This function's name is in the pickle, and so in fingerprints."""
    return functools.lru_cache(**parameters)(function)


class _FingerprintPickler(CodePickler):
    """A pickler that omits process-specific data, and collects the names of the referenced `modules`."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.modules: set[str] = set()

    def persistent_id(self, value: Any) -> object:
        if type(value) is str:  # Encode it, because pickle's memo would record which equal strings are identical.
            return value.encode(errors="surrogatepass")
        if type(value) in (set, frozenset):
            return type(value).__name__, *sorted(value, key=repr)
        if type(value).__name__ == "CPUDispatcher":  # numba gives each dispatcher a random ID.
            return value.py_func
        if isinstance(value, ModuleType) or callable(value):
            self.modules.add(str(getattr(value, "__module__", None) or getattr(value, "__name__", "")))
        if isinstance(value, CodeType) and value.co_filename:
            self.modules.update(_iter_imports(value))
            return (value.replace(co_filename="", co_firstlineno=1),)
        return type(value).__name__ if isinstance(value, _STREAM_AND_LOCK_TYPES) else None

    def reducer_override(self, value: Any) -> Any:
        if (reduced := super().reducer_override(value)) is NotImplemented or len(reduced) < 3:
            return reduced
        constructor, arguments, state, *_ = reduced
        state = [{key: item for key, item in part.items() if key not in _VOLATILE_ATTRIBUTES} for part in state]
        if isinstance(value, type):  # cloudpickle's last two arguments for a class are a random ID and an unused slot.
            arguments = arguments[:-2]
        return constructor, arguments, state


def compute_fingerprint(value: object) -> tuple[str, set[str]]:
    """Return a process-independent hash of the function or estimator `value`, and the packages that it uses."""
    pickler = _FingerprintPickler(stream := io.BytesIO())
    try:
        with register_user_modules():
            pickler.dump(value)
        stamps = _compute_package_stamps(pickler.modules)
        return hash_json([hashlib.sha256(stream.getvalue()).digest(), sorted(stamps.values())]), set(stamps)
    except Exception:  # A random fingerprint ensures that runs of code that cannot be inspected are never reused.
        return os.urandom(32).hex(), {"satreduce"}


def hash_files(paths: Iterable[Path]) -> str:
    return hash_json([hashlib.sha256(path.read_bytes()).digest() for path in paths])


def is_installed(path: str) -> bool:
    """Return whether `path` is in the standard library or an installed package, rather than user code."""
    return path.startswith(_STANDARD_LIBRARY) or "site-packages" in path or "dist-packages" in path


@contextmanager
def register_user_modules() -> Iterator[None]:
    """Within the block, make cloudpickle serialise the user's modules by value instead of by name."""
    user_modules = [
        module
        for name, module in list(sys.modules.items())
        if (file := str(getattr(module, "__dict__", {}).get("__file__"))).endswith(".py")
        and not (is_installed(file) or name.partition(".")[0] == "satreduce")
        and name == module.__name__ not in cloudpickle.list_registry_pickle_by_value()
    ]
    with ExitStack() as stack:
        for module in user_modules:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _compute_package_stamps(pending_modules: set[str]) -> dict[str, str]:
    """Return a version stamp for the top-level package of each of `pending_modules`, which this call empties.

    An installed package's stamp is its modification time. A user package's stamp is the hash of its source, and its
    imports are followed. `__main__` is skipped, so that a script can add a table and still reuse its stored runs.
    """
    stamps: dict[str, str] = {}
    while pending_modules:
        name = pending_modules.pop().partition(".")[0]
        if name in ("", "__main__", *stamps) or name in sys.stdlib_module_names:
            continue
        spec = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_spec(name)
        locations = [*(spec.submodule_search_locations or filter(None, [spec.origin]))] if spec else []
        paths = [Path(location) for location in locations if os.path.exists(location)]
        if spec and paths and (name == "satreduce" or is_installed(str(paths[0]))):
            stamps[name] = f"{name} {os.stat(spec.origin or paths[0]).st_mtime_ns}"
            continue
        files = [file for path in paths for file in (sorted(path.rglob("*.py")) if path.is_dir() else [path])]
        stamps[name] = hash_files(files)
        pending_modules.update(*(_find_source_imports(file.read_bytes()) for file in files))
    return stamps


@functools.cache  # The methods of a study often come from one large package.
def _find_source_imports(source: bytes) -> frozenset[str]:
    with suppress(SyntaxError, ValueError):  # A compiled extension, or a file that nothing imports.
        return frozenset(_iter_imports(compile(source, "", "exec")))
    return frozenset()


def _iter_imports(code: CodeType) -> Iterator[str]:
    """Yield the name of each module that `code`, or code nested in it, imports."""
    yield from (instruction.argval for instruction in dis.get_instructions(code) if instruction.opname == "IMPORT_NAME")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_imports(constant)
