"""The checkpoint file: validation on opening, snapshots and atomic writes. See docs/long-runs.md."""

import hashlib
import os
import shutil
import time
from collections.abc import Callable

from satreduce.errors import InputError
from satreduce.runtime.checkpoint.codec import decode_messagepack, encode_snapshot, validate_snapshot
from satreduce.runtime.checkpoint.migration import migrate_version_1
from satreduce.runtime.checkpoint.schema import (
    VERSION,
    Entry,
    Identity,
    MinimumState,
    ScopePath,
    Snapshot,
    State,
    WarmStartState,
)
from satreduce.runtime.files import PathLike, is_standard_output, open_atomic_output, read_bytes

FORMAT = b"satreduce-checkpoint"
_WRITE_INTERVAL_SECONDS = 2.0
_SNAPSHOT_INTERVAL_FACTOR = 40  # The time between two snapshots, in multiples of the time that one takes.
_MISMATCH_DESCRIPTIONS = {
    "command": "another command",
    "data_sha256": "another table",
    "options": "other options",
    "query_options": "other options",
    "engine": "other options (another --engine)",
    "declarations_sha256": "another table, with the same values but other column types or value orders",
}

_StateKey = tuple[ScopePath, type]


class CheckpointFile:
    """The checkpoint at `path` for the query with `identity`. Any other file is refused and not modified."""

    def __init__(self, path: PathLike, identity: Identity) -> None:
        if is_standard_output(path):
            raise InputError("--checkpoint needs a file name.")
        self._path, self._identity = os.fspath(path), identity
        self.notes: tuple[str, ...] = ()
        entries = self._load_entries() if os.path.exists(path) and os.path.getsize(path) else []
        # A component may start late, or never in this run. Until then its state is carried over.
        self.unclaimed_states: dict[_StateKey, State] = {
            (entry.scope, type(entry.state)): entry.state for entry in entries
        }
        self.exporters: dict[_StateKey, Callable[[], State]] = {}
        self._unwritten_body = b""
        self._next_snapshot_time = self._next_write_time = 0.0
        self.save_if_due()  # Fail before the search if the file is not writable.

    def _load_entries(self) -> list[Entry]:
        version, snapshot = self._read_snapshot()
        for field, description in _MISMATCH_DESCRIPTIONS.items():
            if getattr(snapshot.identity, field) == getattr(self._identity, field):
                continue
            if (version, field) == (1, "declarations_sha256"):
                return self._discard_unidentified_states(snapshot.entries)
            raise InputError(f"the checkpoint {self._path} is for {description}. Choose another name, or delete it.")
        return snapshot.entries

    def _read_snapshot(self) -> tuple[int, Snapshot]:
        header, _, body = read_bytes(self._path).partition(b"\n")
        if not header.startswith(FORMAT + b" "):
            raise InputError(f"{self._path} is not a checkpoint, and is left as it is: choose another name.")
        version, _, checksum = header.removeprefix(FORMAT + b" ").decode(errors="replace").partition(" ")
        if version not in ("1", str(VERSION)):
            raise InputError(f"the checkpoint {self._path} has format version {version}, not 1 or {VERSION}.")
        if checksum != hashlib.sha256(body).hexdigest():
            raise InputError(f"the checkpoint {self._path} is damaged. Delete it to start again.")
        try:
            content = decode_messagepack(body)
            return int(version), validate_snapshot(migrate_version_1(content) if version == "1" else content)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            cause = f"unknown or missing name {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"the checkpoint {self._path} does not match format version {version} ({cause}). "
                "Delete it to start again."
            ) from None

    def _discard_unidentified_states(self, entries: list[Entry]) -> list[Entry]:
        """Return the incumbents of `entries` as warm starts. Other states may be of another problem."""
        backup_path = f"{self._path}.v1"
        with open(self._path, "rb") as original, open_atomic_output(backup_path) as backup:
            shutil.copyfileobj(original, backup)
        self.notes = (
            f"The checkpoint {self._path} had format version 1, which does not record the column types and "
            "value orders that this problem depends on. Its lower bound and counts were not reused. "
            f"The original is now {backup_path}.",
        )
        return [
            Entry(scope=entry.scope, state=WarmStartState(candidate=entry.state.incumbent))
            for entry in entries
            if isinstance(entry.state, MinimumState)
        ]

    def save_if_due(self, force: bool = False) -> None:
        """Take a snapshot if one is due or `force` is set, and write it if a write is due."""
        if (start_time := time.perf_counter()) < self._next_snapshot_time and not force:
            return
        states = self.unclaimed_states | {key: export() for key, export in self.exporters.items()}
        entries = [Entry(scope=scope, state=state) for (scope, _), state in states.items()]
        self._unwritten_body = encode_snapshot(Snapshot(identity=self._identity, entries=entries))
        self._next_snapshot_time = start_time + _SNAPSHOT_INTERVAL_FACTOR * (time.perf_counter() - start_time)
        if start_time >= self._next_write_time:
            self.write_snapshot()
            self._next_write_time = time.perf_counter() + _WRITE_INTERVAL_SECONDS

    def write_snapshot(self) -> None:
        """Write the last snapshot, unless it has been written."""
        if body := self._unwritten_body:
            with open_atomic_output(self._path) as file:
                file.write(b"%s %d %s\n" % (FORMAT, VERSION, hashlib.sha256(body).hexdigest().encode()))
                file.write(body)
                file.flush()
                os.fsync(file.fileno())
            self._unwritten_body = b""
