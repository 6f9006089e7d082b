"""The disk cache of compiled kernels. A file is valid only for the sources, libraries and processor that produced it.

numba's own cache tracks only the file that defines a kernel, numbers the code of different processors without a lock,
and raises an error on a corrupt file or a full disk. Only its choice of directory and its serialisation are reused.
"""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import config, serialize
from numba.core.caching import CompileResultCacheImpl, NullCache

import satreduce

# numba's settings that change the machine code. Those for the processor are part of the codegen's `magic_tuple`.
_SETTINGS = ("BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")

# The reason for each failure to save a kernel, which the command line reports.
save_errors: list[str] = []


def _compute_digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


@cache
def _compute_source_key() -> str:
    """Return a digest of every file that defines a kernel or a helper, since any of them may be inlined."""
    directory = Path(__file__).parent
    sources = sorted([*directory.rglob("*.py"), *directory.parent.glob("certificates/check/compiled/*.py")])
    return _compute_digest(satreduce.__version__, *(hashlib.sha256(path.read_bytes()).digest() for path in sources))


@cache
def _compute_machine_key(processor: tuple[str, ...]) -> str:
    libraries = [module.__version__ for module in (numba, llvmlite, np)]
    return _compute_digest(processor, sys.version, libraries, [getattr(config, name) for name in _SETTINGS])


class KernelCache(NullCache):  # type: ignore[misc]
    """One file for each kernel and machine key: a SHA-256 checksum, then the code. No failure raises an error."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        self._serializer: Any = None
        with suppress(RuntimeError):  # No directory is writable.
            self._serializer = CompileResultCacheImpl(function)

    def _get_path(self, codegen: Any) -> Path:
        name = f"{self._name}-{_compute_source_key()}-{_compute_machine_key(codegen.magic_tuple())}.nbc"
        return Path(self._serializer.locator.get_cache_path(), name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the cached code, or None. numba's version imports the compiler, which takes a third of a short run."""
        with suppress(Exception):
            path = self._get_path(context.codegen())
            content = path.read_bytes()
            if content[:32] == _compute_checksum(path, content[32:]):
                return self._serializer.rebuild(context, pickle.loads(content[32:]))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._serializer is None:
            save_errors.append("no directory is writable")
            return
        path, code = self._get_path(compiled.codegen), serialize.dumps(self._serializer.reduce(compiled))
        temporary = path.with_name(f"{os.urandom(6).hex()}.part")
        try:
            for existing in path.parent.glob(f"{self._name}-*"):
                if _compute_source_key() not in existing.name:  # pip leaves an earlier release's files behind.
                    with suppress(OSError):
                        existing.unlink()
            temporary.write_bytes(_compute_checksum(path, code) + code)
            temporary.replace(path)
        except OSError as error:
            save_errors.append(f"{path.parent}: {error.strerror or error}")
            with suppress(OSError):
                temporary.unlink()


def _compute_checksum(path: Path, code: bytes) -> bytes:
    """Include the file name, so that a file copied from another key is rejected."""
    return hashlib.sha256(path.name.encode() + code).digest()
