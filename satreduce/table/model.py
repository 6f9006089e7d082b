"""The encoded table that every algorithm works on."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from operator import is_
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satreduce.errors import InputError
from satreduce.runtime.extras import require_package
from satreduce.table.column import Column
from satreduce.table.encode import Encoder, encode_decision
from satreduce.table.frames import mark_saved_index, read_arrays, read_frame
from satreduce.table.labels import Rows
from satreduce.table.notes import iter_column_notes
from satreduce.table.raw import RawTable
from satreduce.table.roles import Decision, assign_roles
from satreduce.text.html import format_html_lines, format_html_table
from satreduce.text.names import quote_name, resolve_names
from satreduce.text.parsing import Names
from satreduce.text.printing import format_count, format_shape

_MAX_ROWS_SHOWN = _MAX_COLUMNS_SHOWN = 30


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """A decision table: condition attributes and an optional decision, encoded as integer codes.

    Create one with `read_table`, `Table.from_frame` or `Table.from_arrays`. It is immutable.

    - `attributes` holds the names of the condition attributes, and `columns` their encoded columns.
    - `decision` is the encoded decision column, or None. A column has a `name`, the `codes` of its rows, and the text
      of each code in `values`.
    - `codes` is the matrix of codes, of shape (attributes, rows). The codes of `columns` are views of it.
    - `row_numbers` holds the number of each row in the source, counted from 1.
    - `dropped_rows` is the number of rows that were omitted because their decision is missing.
    """

    name: str
    columns: tuple[Column, ...]
    decision: Column | None
    row_numbers: NDArray[np.int64]
    dropped_rows: int = 0
    source: RawTable | None = None  # The cells before encoding.
    taken: bool = False  # Set by `take`: the columns may have values that none of the rows has.
    attributes: tuple[str, ...] = field(init=False)
    codes: NDArray[np.int32] = field(init=False)
    cardinalities: NDArray[np.int32] = field(init=False)  # The number of values of each attribute.

    def __post_init__(self) -> None:
        codes = np.empty((len(self.columns), self.n_rows), np.int32)
        columns = []
        for attribute_codes, column in zip(codes, self.columns, strict=True):
            attribute_codes[:] = column.codes
            columns.append(column.with_codes(attribute_codes))
        instance_dict = vars(self)  # Bypasses the frozen dataclass.
        instance_dict |= {"codes": codes, "columns": tuple(columns), "attributes": tuple(c.name for c in columns)}
        instance_dict["cardinalities"] = np.array([len(column.values) for column in columns], np.int32)
        instance_dict["decision"] = self.decision and self.decision.with_codes(self.decision.codes.astype(np.int32))

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.row_numbers)

    @property
    def all_columns(self) -> tuple[Column, ...]:
        """`columns`, followed by `decision` if there is one."""
        return (*self.columns, self.decision) if self.decision else self.columns

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """Warnings about cells that may have been misread, and about columns that would make a reduct useless."""
        return self.standalone._collect_notes(numbers_as_categories=True)

    @cached_property
    def notes_for_numbers(self) -> tuple[str, ...]:
        """The `notes` that still apply when numbers are compared by magnitude, as with a radius or dominance."""
        return self.standalone._collect_notes(numbers_as_categories=False)

    def _collect_notes(self, numbers_as_categories: bool) -> tuple[str, ...]:
        column_notes = iter_column_notes(self.columns, self.decision, self.row_numbers, numbers_as_categories)
        return (*(self.source.notes if self.source else ()), *column_notes) if self.n_rows else ()

    def get_rows(self, indices: ArrayLike) -> Rows:
        """Return the numbers and labels of the rows at `indices`, which are 0-based indices or a boolean mask."""
        numbers, source = self.row_numbers[np.asarray(indices)], self.source
        if source is None:
            return Rows(numbers.tolist())
        source_rows = source.get_row_indices(numbers)
        labels = None if source.labels is None else source.labels[source_rows].tolist()
        for heading, cells in zip(source.headings[:1], source.columns, strict=False):
            if heading.role == "row labels":
                labels = list(map(cells.get_text, cells.codes[source_rows].tolist()))
        return Rows(numbers.tolist(), labels)

    @property
    def row_labels(self) -> tuple[Any, ...] | None:
        """The labels from a frame's index or from a file's column of row labels, or None if there are none."""
        return self.get_rows(np.arange(self.n_rows)).labels

    def to_numbers(self) -> NDArray[np.float64]:
        """Return a float array of shape (rows, attributes), with NaN for missing values.

        A non-numeric attribute is represented by its codes, which count from 0.

        >>> sr.Table.from_arrays([[1.5, "a"], [None, "b"]]).to_numbers().tolist()
        [[1.5, 0.0], [nan, 1.0]]
        """
        columns = self.reinterpret((), as_numbers=True).columns
        numbers = np.empty((self.n_rows, len(columns)))
        for values, column in zip(numbers.T, columns, strict=True):
            codes = column.codes
            values[:] = column.floats[codes] if column.numeric else np.where(codes == column.missing, np.nan, codes)
        return numbers

    def to_frame(self) -> Any:
        """Return a pandas frame of the attributes and then the decision, indexed by `row_labels` or `row_numbers`.

        >>> sr.read_table("examples/weather.csv").to_frame().loc[1, "sky"]
        'clear'
        """
        require_package("pandas", "to_frame")
        import pandas

        cells = {column.name: column.to_python_values()[column.codes] for column in self.all_columns}
        return pandas.DataFrame(cells, list(self.row_labels or ()) or self.row_numbers).infer_objects()

    def _repr_html_(self) -> str:
        columns = [*self.columns[:_MAX_COLUMNS_SHOWN], *filter(None, [self.decision])]
        names = self.get_rows(np.arange(min(self.n_rows, _MAX_ROWS_SHOWN))).names
        body = [[name, *(column.values[column.codes[row]] for column in columns)] for row, name in enumerate(names)]
        is_truncated = self.n_rows > _MAX_ROWS_SHOWN or len(self.columns) > _MAX_COLUMNS_SHOWN
        caption = format_html_lines([f"{self}{'; the first are shown' * is_truncated}"])
        return format_html_table([["", *(column.name for column in columns)], *body]) + caption

    def take(self, row_indices: ArrayLike) -> Table:
        """Return the table of the rows at `row_indices` (0-based, or a boolean mask), with the same codes and values.

        Query results depend only on these rows. For example, a radius is a fraction of each attribute's range over
        these rows.
        """
        rows = np.asarray(row_indices)
        if rows.size == 0:
            rows = rows.astype(np.intp)
        return replace(
            self,
            columns=tuple(column.with_codes(column.codes[rows]) for column in self.columns),
            decision=self.decision and self.decision.with_codes(self.decision.codes[rows]),
            row_numbers=self.row_numbers[rows],
            dropped_rows=0,
            taken=True,
        )

    @property
    def standalone(self) -> Table:
        """The table as if only its own rows had been read. Queries use it, so rows that `take` omits have no effect."""
        return self._reencoded if self.taken else self

    @cached_property
    def _reencoded(self) -> Table:
        return _reencode_table(self, (), as_numbers=False)

    def reinterpret(self, nominal: Iterable[str], as_numbers: bool) -> Table:
        """Return `standalone`, with the columns in `nominal` re-encoded so that no spellings are merged.

        With `as_numbers`, other attributes that the source types as text become numeric if they hold numbers.
        """
        if not (nominal or as_numbers):
            return self.standalone
        return _reencode_table(self.standalone, self.resolve_column_names(nominal), as_numbers)

    def resolve_column_names(self, names: Iterable[str]) -> set[str]:
        """Return the entries of `column_names` that match `names`. Raise `InputError` for an unknown name."""
        available = self.column_names
        return {available[index] for index in resolve_names(names, available)}

    @property
    def column_names(self) -> tuple[str, ...]:
        """The names of the attributes, and then of the column or columns of the decision."""
        decision_names = [heading.name for heading in self.source.decisions] if self.source else []
        return (*self.attributes, *(decision_names or [self.decision.name] if self.decision else []))

    @staticmethod
    def from_frame(
        frame: Any, *, decision: Decision = None, no_decision: bool = False, ignore: Names = (), nominal: Names = ()
    ) -> Table:
        """Create a table from a pandas, polars or pyarrow `frame`.

        `decision`, `no_decision`, `ignore` and `nominal` are as for `read_table`. In a column of strings, different
        spellings of a number or date remain different values.

        >>> import pandas
        >>> sr.Table.from_frame(pandas.read_csv("examples/weather.csv")).n_rows
        16
        """
        raw = mark_saved_index(read_frame(frame))
        assign_roles(raw, decision, no_decision, ignore, nominal, skips_rows=False)
        return encode_table(raw)

    @staticmethod
    def from_arrays(X: ArrayLike, y: ArrayLike | None = None, *, names: Iterable[str] | None = None) -> Table:
        """Create a table from `X`, of shape (rows, attributes), the decisions `y` and the attribute `names`.

        NaN and None are missing values. If `y` has several columns, their combination is the decision. The default
        `names` are `a1`, `a2` and so on.

        >>> sr.Table.from_arrays([[0, 1], [1, 1]], ["no", "yes"], names="ab")
        <Table table: 2 rows, 2 attributes, decision decision>
        """
        raw = read_arrays(X, y, names)
        assign_roles(raw, None, y is None, (), (), skips_rows=False)
        return encode_table(raw)

    def __reduce__(self) -> tuple[Any, ...]:
        # Unpickle through the constructor, so that the codes are stored once and the columns are views again.
        return Table, tuple(getattr(self, item.name) for item in fields(self) if item.init)

    def __str__(self) -> str:
        shape = format_shape(self.n_rows, len(self.columns), self.decision.name if self.decision else None)
        dropped = f" ({format_count(self.dropped_rows, 'row')} without one left out)" if self.dropped_rows else ""
        return f"{quote_name(self.name)}: {shape}{dropped}"

    def __repr__(self) -> str:
        return f"<Table {self}>"


def encode_table(raw: RawTable) -> Table:
    """Encode `raw`, whose column roles must be assigned. Rows with a missing decision are dropped."""
    encoder, rows = Encoder(raw), np.arange(raw.n_rows)
    decision = encode_decision(encoder, raw.decisions, None)
    if decision and decision.missing is not None:
        rows = np.flatnonzero(decision.codes != decision.missing)
        if len(rows) == 0:
            raise InputError(
                f"{raw.source_name}: no row has a value for the decision {decision.name!r}. "
                "Name another with --decision, or give --no-decision."
            )
        decision = encode_decision(encoder, raw.decisions, rows)
    if len(rows) == 0:
        raise InputError(f"{raw.source_name} has no rows of data.")
    attributes = tuple(
        encoder.encode_column(heading, cells.take_rows(rows) if len(rows) < raw.n_rows else cells)
        for heading, cells in zip(raw.headings, raw.columns, strict=True)
        if heading.role == "attribute"
    )
    row_numbers = rows + 1 if raw.row_numbers is None else raw.row_numbers[rows]
    return Table(raw.name, attributes, decision, row_numbers, raw.n_rows - len(rows), raw)


def _reencode_table(table: Table, nominal: Collection[str], as_numbers: bool) -> Table:
    """Encode the source cells of the rows of `table` again. See `Table.reinterpret` for the parameters."""
    source = table.source or RawTable([], [])
    encoder, rows = Encoder(source), source.get_row_indices(table.row_numbers)
    changed_headings = {
        heading.name: replace(heading, is_nominal=heading.is_nominal or heading.name in nominal)
        for heading in source.headings
        if table.taken or (heading.name in nominal and not heading.is_nominal)
    }

    def reencode_column(column: Column, as_numbers: bool) -> Column:
        # A discretised column has an `order`, and cannot be re-encoded: its source cells are numbers, not intervals.
        if table.source is None or column.order is not None:
            column = column.drop_unused_values() if table.taken else column
            return replace(column, numeric=False) if column.numeric and column.name in nominal else column
        heading = changed_headings.get(column.name) or source.get_heading(column.name)
        if as_numbers and heading.is_text and not heading.is_nominal:
            parsed = encoder.encode_rows(replace(heading, is_text=False), rows)  # As if read from a CSV file.
            if parsed.numeric:
                return parsed
        return encoder.encode_rows(heading, rows) if column.name in changed_headings else column

    columns, decision = tuple(reencode_column(column, as_numbers) for column in table.columns), table.decision
    if len(source.decisions) > 1:
        if any(heading.name in changed_headings for heading in source.decisions):
            headings = [changed_headings.get(heading.name, heading) for heading in source.decisions]
            decision = encode_decision(encoder, headings, rows)
    elif decision:
        decision = reencode_column(decision, as_numbers=False)
    if not table.taken and decision is table.decision and all(map(is_, columns, table.columns, strict=True)):
        return table
    return replace(table, columns=columns, decision=decision, taken=False)


def require_table(data: object) -> Table:
    """Return `data` if it is a `Table`, and otherwise raise `InputError`."""
    if isinstance(data, Table):
        return data
    if hasattr(data, "attributes"):
        raise InputError("this needs the rows of a table, and this input has none.")
    raise InputError(
        f"expected a Table, not {type(data).__name__}: make one with read_table, Table.from_frame or Table.from_arrays."
    )


def require_decision(table: Table, feature: str) -> Column:
    """Return the decision column of `table`, or raise an `InputError` saying that `feature` needs one."""
    if table.decision is None:
        raise InputError(f"{feature} needs a decision column, and the table has none.")
    return table.decision
