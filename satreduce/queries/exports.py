"""Base classes of the results that can be written to a file. This module is fast to import."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched
from typing import Any, ClassVar

from satreduce.errors import require_choice
from satreduce.io.formats import choose_format, list_output_formats
from satreduce.queries.results import Result
from satreduce.runtime.files import PathLike, open_atomic_output

MAX_ITEMS_SHOWN = 50  # Limits the clauses or rules in `str(result)`. Files and the command line have all of them.


@dataclass(frozen=True, kw_only=True, repr=False)
class ExportableResult(Result):
    """A result that has a `write` method."""

    _inputs: tuple[str, ...]  # The paths of the input files, which `write` refuses to overwrite.

    def format_summary(self) -> list[str]:
        """Return the total and the footer, to print when the full result is written to a file."""
        return [self._format_total(), *self._format_footer()]

    def _format_total(self) -> str:
        return self.format_lines()[0]


@dataclass(frozen=True, kw_only=True, repr=False)
class StreamedResult(ExportableResult):
    """A result with a long list of items, which is written line by line without building the whole text."""

    _KIND: ClassVar[str]  # The kind of output, which determines the available formats; see `io/formats.py`.
    _ITEMS_KEY: ClassVar[str]  # The JSON key of the list of items.

    def to_text(self, format: str = "text") -> str:
        """Return the whole result as text in `format`."""
        return "\n".join(self._iter_lines(format)) + "\n"

    def write(self, path: PathLike, *, format: str | None = None) -> None:
        """Write the whole result to `path`. `format` defaults to the one that the suffix of `path` indicates."""
        lines = self._iter_lines(choose_format(path, format, self._KIND, "text"))
        with open_atomic_output(path, inputs=self._inputs) as file:
            for batch in batched(lines, 256, strict=False):
                file.write(("\n".join(batch) + "\n").encode())

    def to_dict(self) -> dict[str, Any]:
        return self._get_json_fields(self._ITEMS_KEY) | {self._ITEMS_KEY: list(self._iter_json_items())}

    def _iter_json_items(self) -> Iterator[dict[str, Any]]:
        raise NotImplementedError

    def _iter_text_lines(self, format: str) -> Iterator[str]:
        """Yield the lines of the result in `format`, which is not JSON."""
        raise NotImplementedError

    def _iter_lines(self, format: str) -> Iterator[str]:
        require_choice("format", format, list_output_formats(self._KIND))
        return self._iter_json_lines() if format == "json" else self._iter_text_lines(format)

    def _iter_json_lines(self) -> Iterator[str]:
        """The items come first, since a time limit that truncates them changes the other fields."""
        line, comma = f'{{"{self._ITEMS_KEY}": [', ""
        for item in self._iter_json_items():
            yield line + comma
            line, comma = json.dumps(item, ensure_ascii=False), ","
        yield line + "],"
        yield json.dumps(self._get_json_fields(self._ITEMS_KEY), ensure_ascii=False)[1:]


def get_source_files(data: object) -> tuple[str, ...]:
    """Return the paths of the files from which `data` was read, if any."""
    return tuple(getattr(getattr(data, "source", None), "files", ()))
