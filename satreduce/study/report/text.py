"""Format a study's results for a terminal, and its report tables as CSV."""

import csv
import io

from satreduce.runtime.files import escape_spreadsheet_formula
from satreduce.study.report import tables
from satreduce.study.report.formatting import BOLD_NOTE, NO_VALUE, ReportTable, format_range, format_seconds
from satreduce.study.report.grids import iter_grid_tables
from satreduce.study.report.metric_grids import iter_run_grids, iter_validation_grids
from satreduce.study.statistics.results import StudyResults, TableResult
from satreduce.study.statistics.scoring import group_by
from satreduce.text.names import quote_name
from satreduce.text.printing import align_columns, format_count, format_degree

_MAX_CELL_LENGTH = 200


def format_comparison(results: StudyResults) -> str:
    """Return the runs of each case, or a sweep's sizes and gaps, then the validation, ranking and summary tables."""
    grids, blocks = list(iter_validation_grids(results)), []
    if results.is_sweep and results.runs:
        grids[:0] = (grid for grid in iter_run_grids(results) if grid.name != "seconds")
        scope = f"{tables.describe_scope(results)} The CSV output has every run."
        blocks.append(f"{tables.describe_problem(results)}\n{scope}")
    else:
        runs_by_case = group_by(results.runs, "case")
        for table in results.tables:
            verdicts = tables.build_verdict_table(results, runs_by_case.get(table.case, []))
            blocks.append(f"{_format_heading(table)}\n{_format_table(verdicts)}")
    grid_tables = (table for grid in grids for table in iter_grid_tables(grid, results))
    for report_table in (*grid_tables, *tables.iter_ranking_tables(results), tables.build_summary_table(results)):
        caption = f"{_fit_on_one_line(report_table.title)}. {report_table.note}".replace(f" {BOLD_NOTE}", "")
        blocks.append(f"{caption}\n{_format_table(report_table)}")
    return "\n\n".join(blocks if results.complete else [*blocks, "The study is incomplete."])


def _format_heading(table: TableResult) -> str:
    rows = "" if table.rows is None else f"{format_count(table.rows, 'row')}, "
    parts = [rows + format_count(table.attribute_count, "attribute"), table.criterion, *table.options]
    if (degree := table.dependency_degree) is not None and degree != 1:
        parts.append(f"dependency degree {format_degree(degree)}")
    bounds, seconds = format_range((table.lower_bound, table.upper_bound)), format_seconds(table.seconds)
    proof = "proven" if table.status == "optimal" else "not proven"
    return f"{quote_name(table.table)}: {'; '.join(parts)}; minimum {bounds}, {proof} ({seconds} s)"


def _fit_on_one_line(text: str) -> str:
    text = text if len(text) <= _MAX_CELL_LENGTH else text[:_MAX_CELL_LENGTH] + "..."
    return text if text.isprintable() else quote_name(text)


def _format_table(table: ReportTable) -> str:
    rows = [[_fit_on_one_line(cell.strip()) for cell in row] for row in (table.header, *table.rows)]
    return "\n".join(f"  {line}" for line in align_columns(rows, table.text_columns))


def format_csv(table: ReportTable) -> str:
    """Return `table` as CSV. In numeric columns, `NO_VALUE` and the "*" mark are removed, for machine parsing."""

    def format_cell(text: str, column: int) -> str:
        if column not in table.text_columns:
            text = "" if text == NO_VALUE else text.removesuffix("*")
        return escape_spreadsheet_formula(text)

    output = io.StringIO()
    writer = csv.writer(output)
    writer.writerow(map(escape_spreadsheet_formula, table.header))
    writer.writerows(
        [format_cell(text, column) for column, text in enumerate(row)] for row in table.csv_rows or table.rows
    )
    return output.getvalue()
