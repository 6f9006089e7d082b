"""An input file, with its reading options and the diagnostics that readers attach to it."""

import io
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Literal

from satreduce.errors import InputError
from satreduce.runtime.files import PathLike, get_display_name, read_bytes, to_utf8
from satreduce.table.raw import RaggedRow
from satreduce.table.values import normalize_number

Statement = tuple[int, str]  # The number and the text of a line.


@dataclass
class InputFile:
    """The `content` of a file and the options of `read_table` that apply to it.

    For text formats, `content` is UTF-8 once `decode` has run. Readers append to `notes`, and set `delimiter` to the
    one that they used.
    """

    content: bytes
    source_name: str  # Names the file in error messages.
    path: str
    input_format: str
    header: bool | None = None
    header_names: frozenset[str] = frozenset()  # Case-folded.
    transpose: Literal[True] | None = None
    skip_rows: frozenset[int] = frozenset()
    delimiter: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    variable: tuple[str, ...] | None = None
    missing_marks: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    ragged_rows: dict[int, RaggedRow] = field(default_factory=dict)  # By row index.

    @property
    def name(self) -> str:
        """The file name without its directory or extension."""
        return "stdin" if self.path == "-" else self.uncompressed_path.stem

    @property
    def uncompressed_path(self) -> PurePath:
        """`path` without a final .gz."""
        return PurePath(self.path[:-3] if self.path.lower().endswith(".gz") else self.path)

    def is_known_header(self, row: list[str]) -> bool:
        """Return whether most cells of `row` are in `header_names`, and not all of these cells are numbers."""
        names = [text for text in row if text.casefold() in self.header_names] if self.header_names else []
        return 2 * len(names) > len(row) and not all(map(normalize_number, names))

    @property
    def line_unit(self) -> str:
        """The word that precedes a line number in messages."""
        return "row" if self.input_format == "xlsx" else "line"

    def make_error(self, line: int, message: str) -> InputError:
        """Return an error whose `message` is prefixed with the file name and the number `line`."""
        return InputError(f"{self.source_name}, {self.line_unit} {line}: {message}")

    def make_syntax_error(self, line: int, expected: str, text: str) -> InputError:
        """Return an error stating that `line` has `text` instead of what `expected` describes."""
        return self.make_error(line, f"expected {expected}, not {format_excerpt(text)}.")

    def make_file_error(self, message: str) -> InputError:
        """Return an error about the whole file. `message` continues a sentence that starts with the file name."""
        return InputError(f"{self.source_name} {message}")

    @property
    def header_file(self) -> Path | None:
        """The Rseslib .hdr file with the same directory and stem as `path`, if it exists."""
        header = Path(self.uncompressed_path.parent, f"{self.uncompressed_path.stem}.hdr")
        return header if self.path != "-" and header.is_file() else None

    @property
    def ends_in_line_break(self) -> bool:
        return self.input_format == "xlsx" or self.content.endswith((b"\n", b"\r"))

    def decode(self) -> None:
        """Convert `content` to UTF-8, and add a note if its encoding was guessed."""
        self.content, guessed_encoding = to_utf8(self.content, self.source_name, self.encoding)
        if guessed_encoding:
            self.notes.append(
                f"The encoding was guessed to be {guessed_encoding}. If letters look wrong, give --encoding."
            )

    def iter_lines(self) -> Iterator[str]:
        """Yield the lazily decoded lines of `content`, with their line breaks."""
        return io.TextIOWrapper(io.BytesIO(self.content), "utf-8", newline="")

    def iter_statements(self, comment_prefix: str) -> Iterator[Statement]:
        """Yield the number and stripped text of each non-blank line that does not start with `comment_prefix`."""
        for number, line in enumerate(self.iter_lines(), 1):
            text = line.strip()
            if text and not (comment_prefix and text.startswith(comment_prefix)):
                yield number, text


def read_text_file(path: PathLike, input_format: str, encoding: str | None = None) -> InputFile:
    """Read and decode the text file at `path`, or standard input if `path` is `-`."""
    source = InputFile(read_bytes(path), get_display_name(path), os.fspath(path), input_format, encoding=encoding)
    source.decode()
    return source


def format_excerpt(text: str) -> str:
    """Return the first 40 characters of `text`, quoted for a message."""
    return repr(text if len(text) <= 40 else text[:40] + "...")
