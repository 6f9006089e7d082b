"""A table as it was read, before encoding: each column's distinct cells, and the cell of each row."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from satreduce.table.column import Direction, get_code_dtype
from satreduce.table.values import MISSING_MARKS, VerbatimCell, clean_text, format_cell

Role = Literal["attribute", "decision", "ignored", "skipped", "meta", "row labels"]


# The maximum number of rows at the end of a table that can be footnotes or totals.
MAX_FOOTER_ROWS = 20


@dataclass(eq=False)
class Heading:
    """A column's name and role, and what the source declares about it.

    No spellings are merged if `is_nominal` or `is_text` is set, but a text column can be reinterpreted as numbers. For
    numbers, `order` is a preference order only if `is_ranked` is set; otherwise it only lists the values. `is_ranked`
    without an `order` means that the source did not store the order. If the source gives no name, `is_unnamed` is set
    and `name` is generated from the column number.
    """

    name: str
    role: Role = "attribute"
    is_nominal: bool = False
    order: tuple[str | VerbatimCell, ...] | None = None
    direction: Direction | None = None
    is_text: bool = False
    is_ranked: bool = False
    is_unnamed: bool = False


class RaggedRow(NamedTuple):
    """A row with too few or too many cells: its error `message`, and evidence for whether it is a footnote."""

    message: str
    follows_blank_line: bool  # A blank line separates it from the last complete row.
    ends_in_line_break: bool


@dataclass
class RawColumn:
    """A dictionary-encoded column: row `i` has the cell `distinct[codes[i]]`.

    `distinct` is a list, a NumPy array or an Arrow array.
    """

    codes: NDArray[Any]
    distinct: Any

    def get_text(self, code: int) -> str:
        """Return the normalised text of the cell `distinct[code]`."""
        cell = self.distinct[code]
        return clean_text(format_cell(cell.as_py() if is_arrow(self.distinct) else cell))

    def take_rows(self, rows: NDArray[Any]) -> RawColumn:
        """Return the column of `rows`, without the distinct cells that only other rows have."""
        codes = self.codes[rows]
        is_used = np.zeros(len(self.distinct), bool)
        is_used[codes] = True
        if is_used.all():
            return RawColumn(codes, self.distinct)
        code_map = (np.cumsum(is_used) - 1).astype(codes.dtype)
        return RawColumn(code_map[codes], self._take_distinct(np.flatnonzero(is_used)))

    def _take_distinct(self, codes: NDArray[Any]) -> Any:
        if isinstance(self.distinct, list):
            return [self.distinct[code] for code in codes]
        if isinstance(self.distinct, np.ndarray):
            return self.distinct[codes]
        from satreduce.table.arrow import take

        return take(self.distinct, codes)


@dataclass
class RawTable:
    """The result of a reader. `source_name` is the prefix of its error messages, and `notes` are its warnings.

    With `has_loose_layout`, the format allows rows that are not data, and `has_header_row` says whether the column
    names came from a row. `row_numbers` holds the 1-based number of each row, and is None unless rows have been
    removed.
    """

    headings: list[Heading]
    columns: list[RawColumn]
    name: str = "table"
    source_name: str = "the table"
    input_format: str = "frame"
    files: tuple[str, ...] = ()
    missing_marks: frozenset[str] = MISSING_MARKS
    delimiter: str | None = None
    has_loose_layout: bool = False
    has_header_row: bool = False
    ends_in_line_break: bool = True
    ragged_rows: dict[int, RaggedRow] = field(default_factory=dict)
    row_numbers: NDArray[np.int64] | None = None
    notes: list[str] = field(default_factory=list)
    declared_decisions: tuple[str, ...] = ()  # Named by the source or the caller, not chosen by default.
    labels: NDArray[Any] | None = None  # A frame's index, unless that is the default 0, 1, 2, ...

    @property
    def n_rows(self) -> int:
        return len(self.columns[0].codes) if self.columns else 0

    @property
    def decisions(self) -> list[Heading]:
        return [heading for heading in self.headings if heading.role == "decision"]

    def iter_row(self, row: int) -> Iterator[str]:
        """Yield the cell texts of the row index `row` lazily, since the first few of a wide table often suffice."""
        return (cells.get_text(cells.codes[row]) for cells in self.columns)

    def get_row_indices(self, row_numbers: NDArray[np.int64]) -> NDArray[np.intp]:
        """Return the indices in `columns` of the rows with the 1-based `row_numbers`."""
        return row_numbers - 1 if self.row_numbers is None else self.row_numbers.searchsorted(row_numbers)

    def mark_text_columns(self) -> RawTable:
        """Set `is_text` for each column whose cells are all strings, and return `self`. For typed sources only."""
        for heading, cells in zip(self.headings, self.columns, strict=True):
            if isinstance(cells.distinct, list):
                heading.is_text = all(isinstance(cell, str | bytes) or not format_cell(cell) for cell in cells.distinct)
        return self

    @cached_property
    def _index_by_name(self) -> dict[str, int]:
        return {heading.name: index for index, heading in enumerate(self.headings)}

    def get_heading(self, name: str) -> Heading:
        return self.headings[self._index_by_name[name]]

    def get_column(self, name: str) -> RawColumn:
        return self.columns[self._index_by_name[name]]


def is_arrow(distinct: Any) -> bool:
    return not isinstance(distinct, list | tuple | np.ndarray)


def to_python_cells(distinct: Any) -> Any:
    """Return the cells `distinct` as Python objects. The cells of an Arrow array become strings."""
    if not is_arrow(distinct):
        return distinct
    from satreduce.table.arrow import to_strings

    return to_strings(distinct).to_pylist()


def factorize(cells: Sequence[Hashable]) -> RawColumn:
    """Dictionary-encode `cells`, with codes in order of first appearance."""
    code_by_cell = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
    codes = np.fromiter(map(code_by_cell.__getitem__, cells), get_code_dtype(len(code_by_cell)), len(cells))
    return RawColumn(codes, list(code_by_cell))


def factorize_objects(cells: Sequence[Any]) -> RawColumn:
    """Dictionary-encode `cells` of mixed types. Equal cells of different types, such as True and 1, stay distinct."""
    typed = factorize(list(zip(map(type, cells), cells, strict=True)))
    return RawColumn(typed.codes, [cell for _, cell in typed.distinct])
