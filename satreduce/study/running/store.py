"""The file of finished runs, from which an interrupted study resumes."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from satreduce.errors import InputError
from satreduce.runtime.files import PathLike, translate_write_errors

Record = dict[str, Any]  # The result of a task, as JSON data. Its keys are part of the stored format.

FORMAT = "satreduce-runs"
VERSION = 1


class RunStore:
    """An append-only JSON Lines file: a header, then one record per line, keyed by the hash of its inputs."""

    def __init__(self, path: PathLike) -> None:
        self.records: dict[str, Record] = {}
        self._path = Path(path)
        with translate_write_errors(path):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self._path.open("a+b", buffering=0)
        try:
            with translate_write_errors(path):
                self._load_records()
        except BaseException:
            self.close()
            raise

    def _load_records(self) -> None:
        self._file.seek(0)
        content = self._file.readall()
        if not content:
            self._append_line({"format": FORMAT, "version": VERSION})
            return
        header, *lines = map(_parse_line, content.splitlines())
        if header.get("format") != FORMAT:
            raise InputError(f"{self._path} is not a file of stored runs: choose another name.")
        if header.get("version") != VERSION:
            raise InputError(
                f"{self._path} has format version {header.get('version')}, not {VERSION}: remove it to start again."
            )
        self.records = {line["key"]: line["record"] for line in lines if {"key", "record"} <= line.keys()}
        if not content.endswith(b"\n"):
            self._file.write(b"\n")  # Terminate a truncated last line.

    def add_record(self, key: str, record: Record) -> None:
        """Append `record`, unless it or one of its scores failed or crashed: the cause may be transient."""
        parts = (record, *record.get("scores", {}).values())
        if not any(part["status"] in ("failed", "crashed") for part in parts):
            self._append_line({"key": key, "record": record})

    def _append_line(self, line: Record) -> None:
        unwritten = json.dumps(line).encode() + b"\n"
        with translate_write_errors(self._path):
            while unwritten:  # On a nearly full disk, a write is partial and only the next write raises an error.
                unwritten = unwritten[self._file.write(unwritten) :]

    def close(self) -> None:
        self._file.close()


def _parse_line(line: bytes) -> Record:
    with suppress(ValueError, RecursionError):  # A killed process can leave a truncated line.
        if isinstance(value := json.loads(line), dict):
            return value
    return {}


def make_timeout_record(time_limit: float) -> Record:
    return {"status": "timeout", "error": f"no answer within {time_limit:g} s"}
