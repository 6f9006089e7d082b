"""The decorators that compile a Python function into a kernel, and the array types for its annotations.

Kernels run without the GIL, allocate nothing and return only numbers. Callers therefore own all memory, and Ctrl-C
takes effect only between calls. Each kernel has one signature, which is read from its annotations. An `Array` has one
dimension and a `Matrix` has two, and both are C-contiguous.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Annotated, Any, cast, get_args, get_origin, get_type_hints

import numba
import numpy as np
from numba import types
from numba.core import config
from numba.core.compiler_lock import global_compiler_lock
from numpy.typing import NDArray

from satreduce.kernels.cache import KernelCache
from satreduce.runtime.deadline import exclude_compile_time

UInt64Array = Annotated[NDArray[np.uint64], types.uint64[::1]]
UInt64Matrix = Annotated[NDArray[np.uint64], types.uint64[:, ::1]]
Int64Array = Annotated[NDArray[np.int64], types.int64[::1]]
Int64Matrix = Annotated[NDArray[np.int64], types.int64[:, ::1]]
Int32Array = Annotated[NDArray[np.int32], types.int32[::1]]
Int32Matrix = Annotated[NDArray[np.int32], types.int32[:, ::1]]
Float64Array = Annotated[NDArray[np.float64], types.float64[::1]]
Float64Matrix = Annotated[NDArray[np.float64], types.float64[:, ::1]]
Float32Array = Annotated[NDArray[np.float32], types.float32[::1]]
Float32Matrix = Annotated[NDArray[np.float32], types.float32[:, ::1]]
Int16Array = Annotated[NDArray[np.int16], types.int16[::1]]
Int16Matrix = Annotated[NDArray[np.int16], types.int16[:, ::1]]
BoolArray = NDArray[np.bool_]  # No kernel takes it.
UInt8Array = Annotated[NDArray[np.uint8], types.uint8[::1]]

_SCALAR_TYPES = {int: types.int64, bool: types.boolean, float: types.float64}
_JIT_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_KERNELS: dict[tuple[str, str], object] = {}  # By module and function name.

# A cast for use in kernels. Apply it to a literal argument too, or numba compiles the callee again for that value.
int64 = cast(Callable[[Any], int], np.int64)


@contextmanager
def _enable_jit() -> Iterator[None]:
    """Ignore NUMBA_DISABLE_JIT, which users set to debug their own code. Kernels cannot run as Python."""
    with global_compiler_lock:
        was_disabled, config.DISABLE_JIT = config.DISABLE_JIT, False
        try:
            yield
        finally:
            config.DISABLE_JIT = was_disabled


def _get_signature(function: Callable[..., Any]) -> tuple[Any, ...]:
    hints = get_type_hints(function, include_extras=True)
    return tuple(_get_numba_type(hint) for name, hint in hints.items() if name != "return")


def _get_numba_type(hint: Any) -> Any:
    if get_origin(hint) is tuple:
        return types.Tuple(list(map(_get_numba_type, get_args(hint))))
    if hasattr(hint, "_fields"):  # A named tuple, whose fields are annotated like parameters.
        return types.BaseTuple.from_types(_get_signature(hint), hint)
    return _SCALAR_TYPES.get(hint) or hint.__metadata__[0]


def _compile_kernel[Function: Callable[..., Any]](
    function: Callable[..., Any], signature: tuple[Any, ...], source: Function
) -> Function:
    """Compile `function` for `signature` alone. The name of `source` identifies it in the cache and in pickles."""
    with _enable_jit(), exclude_compile_time():
        dispatcher = numba.njit(**_JIT_OPTIONS)(function)
        dispatcher._cache = KernelCache(source)
        dispatcher.compile(signature)
    dispatcher.disable_compile()
    name = source.__module__, source.__name__
    _KERNELS[name] = dispatcher
    # Pickle the kernel by name. numba would pickle its bytecode, and each worker would compile that again.
    dispatcher.__reduce_ex__ = lambda _: (_import_kernel, name)
    return cast(Function, dispatcher)


def _import_kernel(module: str, name: str) -> object:
    import_module(module)
    return _KERNELS[module, name]


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls, or load it from the cache."""
    return _compile_kernel(function, _get_signature(function), function)


def bitset_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, for a function whose first parameter is `word_count`. It adds a specialisation for the value 1."""
    body = inlined(function)

    def dispatch(word_count: int, *arguments: Any) -> Any:
        return body(int64(1), *arguments) if word_count == 1 else body(word_count, *arguments)

    dispatch.__qualname__ = f"dispatch_{function.__name__}"
    first_type, *other_types = _get_signature(function)
    return _compile_kernel(dispatch, (first_type, types.Tuple(other_types)), function)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a helper that only kernels call. It is always inlined, so each caller folds its constant arguments."""
    with _enable_jit():
        return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_JIT_OPTIONS)(function))


def non_inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a large helper that only kernels call. Inlining it everywhere would only slow the compiler."""
    with _enable_jit():
        return cast(Function, numba.njit(no_cpython_wrapper=True, **_JIT_OPTIONS)(function))
