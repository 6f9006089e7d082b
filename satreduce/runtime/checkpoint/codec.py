"""A snapshot as MessagePack, with extension types for arrays and for integers past 64 bits."""

from collections import defaultdict
from typing import Any, get_args

import msgspec
import numpy as np
from msgspec.msgpack import Ext

from satreduce.runtime.checkpoint.schema import (
    CountState,
    Entry,
    EnumerationState,
    Record,
    ScopePath,
    Snapshot,
    SubtreeQueueState,
)

_INTEGER_CODE, _ARRAY_CODE = 1, 2


def encode_snapshot(snapshot: Snapshot) -> bytes:
    """Serialise `snapshot`, which may share arrays with the running solver."""
    return msgspec.msgpack.encode(_encode_value(snapshot))


def _encode_value(value: Any) -> Any:
    if isinstance(value, int):
        return value if value.bit_length() < 64 else Ext(_INTEGER_CODE, hex(value).encode())
    if isinstance(value, list | tuple):
        return list(map(_encode_value, value))
    if isinstance(value, np.ndarray):
        return Ext(_ARRAY_CODE, msgspec.msgpack.encode((value.dtype.str, value.shape, value.tobytes())))
    if isinstance(value, Record):
        tag = value.__struct_config__.tag
        value = ({"type": tag} if tag else {}) | msgspec.structs.asdict(value)
    return {key: _encode_value(item) for key, item in value.items()} if isinstance(value, dict) else value


def decode_messagepack(body: bytes) -> Any:
    """Return the content of `body` as lists, dictionaries, scalars and arrays, without validation."""
    return msgspec.msgpack.decode(body, ext_hook=_decode_extension)


def _decode_extension(code: int, content: memoryview) -> int | np.ndarray:
    if code == _INTEGER_CODE:
        return int(bytes(content), 16)
    return decode_array(*msgspec.msgpack.decode(content))


def decode_array(dtype: str, shape: list[int], content: bytes) -> np.ndarray:
    """Return a writable array of `content`."""
    return np.frombuffer(bytearray(content), dtype).reshape(shape)


def validate_snapshot(content: Any) -> Snapshot:
    """Convert `content`. A field that is unknown, missing or of another type raises `ValidationError`."""
    snapshot = msgspec.convert(content, Snapshot, dec_hook=_validate_array)
    if snapshot.identity.command == "count":
        _validate_counts(snapshot.entries)
    return snapshot


def _validate_counts(entries: list[Entry]) -> None:
    """Require each partial count in `entries` to have its subtree queue, and each queue its count."""
    scopes: defaultdict[type, set[ScopePath]] = defaultdict(set)
    partial_counts = set()
    for entry in (entry for entry in entries if ("minimum", "") not in entry.scope):
        scope, state = tuple(segment for segment in entry.scope if segment[0] != "graded"), entry.state
        scopes[type(state)].add(scope)
        if isinstance(state, CountState) and state.cover_count and not state.is_complete:
            partial_counts.add(scope)
    queues = scopes[SubtreeQueueState]
    if not (queues <= scopes[CountState] and partial_counts <= queues | scopes[EnumerationState]):
        raise msgspec.ValidationError("a count or its subtree queue is missing")


def _validate_array(array_type: Any, value: Any) -> np.ndarray:
    dimensions, (dtype,) = map(get_args, get_args(array_type))
    if not (isinstance(value, np.ndarray) and value.ndim == len(dimensions) and value.dtype == dtype):
        raise ValueError(f"Expected a {len(dimensions)}-dimensional array of {dtype.__name__}")
    return value
