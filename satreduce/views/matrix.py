"""The discernibility matrix of a small table, for teaching. Nothing else in the package builds it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from satreduce import limits
from satreduce.errors import InputError, LimitError
from satreduce.problem.definition import define_problem
from satreduce.problem.problems import build_table_problem
from satreduce.problem.relations.registry import get_relation_class
from satreduce.problem.spec import Options, Spec
from satreduce.queries.docstrings import documented
from satreduce.queries.exports import MAX_ITEMS_SHOWN, StreamedResult, get_source_files
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.masks import to_ints
from satreduce.table.labels import Rows
from satreduce.table.model import Table, require_table
from satreduce.text.html import format_html_lines, format_html_table
from satreduce.text.latex import escape_latex
from satreduce.text.names import format_names, quote_name
from satreduce.text.parsing import format_flag
from satreduce.text.printing import align_columns
from satreduce.views.notation import format_latex_comments, format_latex_name

_MAX_GRID_CHARACTERS = 200  # A wider matrix is printed as a list of its entries.


@dataclass(frozen=True, kw_only=True, repr=False)
class DiscernibilityMatrix(StreamedResult):
    """The discernibility matrix: the attributes that separate each pair of rows that must be discerned."""

    _KIND, _ITEMS_KEY = "matrix", "entries"

    row_numbers: Rows  #: The numbers of the table's rows.
    #: The non-empty entries. Maps two row numbers, the lower first, to the attributes that separate the rows.
    entries: Mapping[tuple[int, int], tuple[str, ...]]

    def format_lines(self) -> list[str]:
        title = f"Discernibility matrix: {len(self.entries):,} entries that are not empty"
        grid = self._build_grid(lambda names: "{" + ",".join(map(quote_name, names)) + "}", "-")
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        if sum(widths) + 2 * len(widths) <= _MAX_GRID_CHARACTERS and grid[1:]:
            return [title, *align_columns(grid, range(len(widths)))]
        return [title] + [
            f"rows {first} and {second}: {', '.join(map(quote_name, names))}"
            for (first, second), names in self.entries.items()
        ]

    def _repr_html_(self) -> str:
        if len(self.row_numbers) > MAX_ITEMS_SHOWN:
            return super()._repr_html_()
        return format_html_table(self._build_grid(format_names, "-")) + format_html_lines(self.format_summary())

    def _iter_json_items(self) -> Iterator[dict[str, Any]]:
        return ({"rows": list(rows), "attributes": list(names)} for rows, names in self.entries.items())

    def _build_grid(
        self, format_entry: Callable[[tuple[str, ...]], str], empty_entry: str, escape: Callable[[str], str] = str
    ) -> list[list[str]]:
        """Return the cells of the lower triangle, with the row names, passed through `escape`, as headers."""
        columns, headers = self.row_numbers[:-1], list(map(escape, self.row_numbers.names))
        grid = [["", *headers[:-1]]]
        for index, row in enumerate(self.row_numbers[1:], 1):
            entries = (self.entries.get((min(row, column), max(row, column))) for column in columns[:index])
            cells = [format_entry(names) if names else empty_entry for names in entries]
            grid.append([headers[index], *cells, *[""] * (len(columns) - index)])
        return grid

    def _iter_text_lines(self, format: str) -> Iterator[str]:
        if format == "text":
            yield str(self)
        else:
            header, *body = self._build_grid(
                lambda names: r"\{" + ", ".join(map(format_latex_name, names)) + r"\}", "--", escape_latex
            )
            yield from format_latex_comments(self._format_footer())
            yield f"\\begin{{tabular}}{{r|{'l' * (len(header) - 1)}}}"
            yield " & ".join(header) + r" \\ \hline"
            yield from (" & ".join(row) + r" \\" for row in body)
            yield r"\end{tabular}"


@documented("loss", "choice")
def discernibility_matrix(table: Table, **options: Unpack[Options]) -> DiscernibilityMatrix:
    """Compute the discernibility matrix of `table`. More than 200 rows raise `LimitError`.

    >>> len(sr.discernibility_matrix(sr.read_table("examples/weather.csv")).entries)
    60
    """
    table, spec = require_table(table), Spec.parse(options)
    if reason := get_relation_class(spec).get_unsupported_reason("the matrix", "pairs"):
        raise InputError(f"{reason}.")
    if option := spec.find_option("loss", "choice"):
        raise InputError(
            f"{format_flag(option)} has no meaning for the matrix, which only shows what separates two rows."
        )
    max_rows, max_cells = limits.MAX_MATRIX_ROWS, limits.MAX_MATRIX_CELLS
    if table.n_rows > max_rows or table.n_rows * (table.n_rows - 1) // 2 * len(table.columns) > max_cells:
        raise LimitError(
            f"the matrix is printed for up to {max_rows:,} rows, and up to {max_cells:,} pairs of rows "
            f"times attributes; the table is {table}. The formula does not need the matrix."
        )
    problem = build_table_problem(define_problem(table, spec), SolveContext())
    relation = problem.relation.pair_relation
    pairs = np.array(np.triu_indices(table.n_rows, 1), np.int32)
    pairs = pairs[:, relation.must_be_separated(*pairs)]
    # Under dominance, separation is not symmetric: the row with the worse decision must come first.
    worse_first = np.where(relation.targets[pairs[0]] > relation.targets[pairs[1]], pairs[::-1], pairs)
    row_pairs = map(tuple, np.sort(table.row_numbers[pairs.T], axis=1).tolist())
    masks = zip(row_pairs, to_ints(relation.find_separating_attributes(*worse_first)), strict=True)
    entries = {rows: problem.get_names(mask) for rows, mask in masks if mask}
    rows, inputs = table.get_rows(np.arange(table.n_rows)), get_source_files(table)
    return DiscernibilityMatrix(row_numbers=rows, entries=entries, _inputs=inputs, **problem.get_result_fields())
