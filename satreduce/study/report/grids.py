"""Lay out a grid of cases by methods as report tables. A sweep's cases are aggregated to one row per table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

from satreduce.study.report.formatting import NO_VALUE, ReportTable, format_rounded
from satreduce.study.statistics.results import StudyResults, TableResult
from satreduce.study.statistics.scoring import group_by
from satreduce.study.sweeps import SWEEP_OPTIONS
from satreduce.text.printing import format_number

INVALID_MARK, UNDECIDED_MARK = " !", " ?"


@dataclass(frozen=True)
class Cell:
    """One cell of a grid."""

    csv_text: str
    bounds: tuple[float, float] | None = None  # The range of the cell's value. None leaves the cell out of means.
    display_text: str = ""  # If empty, `csv_text` is displayed.
    mark: str = ""  # `INVALID_MARK` or `UNDECIDED_MARK`, which every mean of the cell inherits.
    is_minimum: bool = False
    is_impossible: bool = False


@dataclass(frozen=True)
class Grid:
    """The `cells` of one metric, keyed by (case, method). `best` says which value is a sweep's best, if any is."""

    name: str
    title: str
    note: str
    cells: Mapping[tuple[str, str], Cell]
    format_value: Callable[[float], str] = format_rounded
    best: Literal["lowest", "highest", None] = None
    deviation_note: str = ""  # Describes the deviations in `cells`, which a sweep's tables do not show.


def iter_grid_tables(grid: Grid, results: StudyResults) -> Iterator[ReportTable]:
    """Yield the table of `grid` or, for a sweep, the tables of its means and of its best settings."""
    cases, methods = (list(dict.fromkeys(labels)) for labels in zip(*grid.cells, strict=True))
    rows = {case: [grid.cells.get((case, method), Cell(NO_VALUE)) for method in methods] for case in cases}
    long_form = _build_table(replace(grid, note=grid.note + grid.deviation_note), methods, rows)
    if not results.is_sweep:
        yield long_form
        return
    means, best_cells = {}, {}
    for name, points in group_by((table for table in results.tables if table.case in rows), "table").items():
        columns = list(zip(*(rows[point.case] for point in points), strict=True))
        means[name] = [_compute_mean(column, grid.format_value) for column in columns]
        if grid.best:
            best_cells[name] = [_find_best(column, points, grid) for column in columns]
    note = grid.note
    if any(cell.csv_text.endswith(")") for row in means.values() for cell in row):
        note += " Brackets count the settings that an entry covers."
    mean_grid = replace(grid, name=f"{grid.name}-mean", title=f"{grid.title}, mean over the sweep", note=note)
    yield replace(_build_table(mean_grid, methods, means), long_form=long_form)
    if grid.best:
        options = " and ".join(name for name in SWEEP_OPTIONS if results.tables[0].sweep[name] is not None)
        note = f"The {grid.best} value, and the first {options} with it. Invalid sets and impossible sizes are omitted."
        if grid.best == "highest":
            note = f"The highest value, and the first {options} with it. Choosing by test folds makes it optimistic."
        best_grid = replace(grid, name=f"{grid.name}-best", title=f"{grid.title}, at the best setting", note=note)
        yield _build_table(best_grid, methods, best_cells)


def _build_table(grid: Grid, methods: Sequence[str], cell_rows: Mapping[str, Sequence[Cell]]) -> ReportTable:
    """Return the table of `cell_rows`, by row label. With several rows, a last row holds the averages."""
    rows = [[label, *(cell.display_text or cell.csv_text for cell in row)] for label, row in cell_rows.items()]
    note = grid.note
    if len(rows) > 1:
        averages = [
            _compute_mean(column, grid.format_value).csv_text if all(cell.bounds for cell in column) else NO_VALUE
            for column in zip(*cell_rows.values(), strict=True)
        ]
        rows.append(["average", *averages])
        if any(average.endswith(INVALID_MARK) for average in averages):
            note += " An average with ! includes such sets."
    bold_cells = frozenset(
        (row_index, column + 1)
        for row_index, row in enumerate(cell_rows.values())
        for column in _list_bold_columns(row, grid)
    )
    csv_rows = [[label, *(cell.csv_text for cell in row)] for label, row in cell_rows.items()]
    return ReportTable(grid.name, grid.title, note, ["table", *methods], rows, bold_cells=bold_cells, csv_rows=csv_rows)


def _list_bold_columns(row: Sequence[Cell], grid: Grid) -> list[int]:
    """Return the indices of the proven minima in `row` or, for scores, of all that print as the highest."""
    if grid.best != "highest":
        return [column for column, cell in enumerate(row) if cell.is_minimum]
    scores = {column: float(grid.format_value(cell.bounds[0])) for column, cell in enumerate(row) if cell.bounds}
    return [column for column, score in scores.items() if score == max(scores.values())]


def _compute_mean(cells: Sequence[Cell], format_value: Callable[[float], str]) -> Cell:
    """Return the mean of those `cells` that have a value. Further averages omit it unless all of them have one."""
    if impossible_count := sum(cell.is_impossible for cell in cells):
        # A mean of the other cells could be lower than a mean of correct sizes.
        return Cell(f"impossible ({impossible_count} of {len(cells)})")
    if not (bounds := [cell.bounds for cell in cells if cell.bounds]):
        return Cell(next((cell.csv_text for cell in cells if cell.csv_text != "missing"), "missing"))
    lower, upper = map(fmean, zip(*bounds, strict=True))
    mark = min((cell.mark for cell in cells if cell.mark), default="")  # `INVALID_MARK` sorts first.
    text = " to ".join(dict.fromkeys(map(format_value, (lower, upper)))) + mark
    if len(bounds) < len(cells):
        return Cell(f"{text} ({len(bounds)} of {len(cells)})")
    return Cell(text, (lower, upper), mark=mark, is_minimum=all(cell.is_minimum for cell in cells))


def _find_best(cells: Sequence[Cell], points: Sequence[TableResult], grid: Grid) -> Cell:
    """Return the best of `cells` with its setting from `points`. A score counts even if its sets are not valid."""
    is_score = grid.best == "highest"
    values = {
        index: -cell.bounds[0] if is_score else cell.bounds[1]
        for index, cell in enumerate(cells)
        if cell.bounds and (is_score or cell.mark != INVALID_MARK)
    }
    if not values:
        return Cell("impossible" if any(cell.is_impossible for cell in cells) else NO_VALUE)
    index = min(values, key=values.__getitem__)
    cell = cells[index]
    setting = ", ".join(format_number(value) for value in points[index].sweep.values() if value is not None)
    return replace(cell, csv_text=f"{cell.csv_text.removesuffix('*')}{cell.mark} at {setting}", display_text="")
