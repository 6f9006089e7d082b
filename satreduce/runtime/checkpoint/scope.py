"""A component's access to a checkpoint. Without a checkpoint, neither msgspec nor the schema is imported."""

import hashlib
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

import lazy_loader
import numpy as np

if TYPE_CHECKING:
    from satreduce.runtime.checkpoint import schema
    from satreduce.runtime.checkpoint.file import CheckpointFile
else:
    schema = lazy_loader.load("satreduce.runtime.checkpoint.schema", suppress_warning=True)

__all__ = ["NO_CHECKPOINT", "CheckpointScope", "schema"]


class CheckpointScope:
    """A namespace in a checkpoint, with at most one state of each type. `NO_CHECKPOINT` is false."""

    def __init__(self, file: CheckpointFile | None = None, path: schema.ScopePath = ()) -> None:
        self._file, self._path = file, path

    def __bool__(self) -> bool:
        return self._file is not None

    def get_child_scope(self, name: schema.ScopeName, *keys: np.ndarray | str) -> CheckpointScope:
        """Return a nested scope. Its states are restored only for equal `keys`, such as its clauses."""
        if self._file is None:
            return self
        digests = (key if isinstance(key, str) else hashlib.sha256(key.tobytes()).hexdigest()[:16] for key in keys)
        return CheckpointScope(self._file, (*self._path, (name, " ".join(digests))))

    def register_state[State: schema.State](self, export_state: Callable[[], State]) -> State | None:
        """Call `export_state` for each later snapshot. Return the stored state of its type, if any."""
        if self._file is None:
            return None
        state_type = type(export_state())
        self._file.exporters[self._path, state_type] = export_state
        return self.pop_state(state_type)

    def has_state(self, state_type: type[schema.State]) -> bool:
        """Return whether a stored state of `state_type` is waiting to be restored."""
        return self._file is not None and (self._path, state_type) in self._file.unclaimed_states

    def pop_state[State: schema.State](self, state_type: type[State]) -> State | None:
        """Remove and return the stored state of `state_type`, if any."""
        return cast("State | None", self._file and self._file.unclaimed_states.pop((self._path, state_type), None))

    def save_if_due(self, force: bool = False) -> None:
        """Take a snapshot if one is due. Call it only where all registered states are mutually consistent."""
        if self._file is not None:
            self._file.save_if_due(force)


NO_CHECKPOINT = CheckpointScope()
