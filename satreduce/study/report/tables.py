"""Lay out a study's results as tables of text. Every output format prints these, so all show the same numbers."""

import json
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from fractions import Fraction
from itertools import chain
from operator import attrgetter
from typing import Any

from satreduce.study.report.formatting import (
    NO_VALUE,
    ReportTable,
    describe_reported_seconds,
    format_exact,
    format_range,
    format_rounded,
    format_seconds,
    get_objective_name,
)
from satreduce.study.report.grids import iter_grid_tables
from satreduce.study.report.metric_grids import iter_run_grids, iter_validation_grids
from satreduce.study.statistics.results import SIZE_VERDICTS, FoldResult, Ranking, RunResult, StudyResults, TableResult
from satreduce.study.statistics.scoring import group_by
from satreduce.study.sweeps import SWEEP_OPTIONS
from satreduce.text.names import format_names, quote_name, summarize_names
from satreduce.text.printing import format_count, format_degree, format_number


def describe_problem(results: StudyResults) -> str:
    """Return the sentences that state the study's criterion, options and objective."""
    problems = dict.fromkeys(_iter_problem_descriptions(results.tables))
    pruning_note = " The built-in heuristics' sets are pruned." * bool(results.settings["prune"])
    return f"Criterion: {' or '.join(problems)}. Sets are compared by {get_objective_name(results)}.{pruning_note}"


def describe_scope(results: StudyResults) -> str:
    """Return the sentence that counts the study's methods, cases and proven minima."""
    proven_count = sum(table.status == "optimal" for table in results.tables)
    unit = "case" if any(table.case != table.table for table in results.tables) else "table"
    scope = f"{format_count(len(results.summary), 'method')} on {format_count(len(results.tables), unit)}"
    return f"{scope}, of which {proven_count} with a proven minimum."


def _iter_problem_descriptions(tables: Sequence[TableResult]) -> Iterator[str]:
    """Yield the criterion and options of each of `tables`, with a sweep's list in place of a single value."""
    sweep_lists = {
        name: ", ".join(map(format_number, sorted({getattr(table, name) for table in tables})))
        for name in SWEEP_OPTIONS
        if tables and getattr(tables[0], name) is not None
    }
    for table in tables:
        description = "; ".join((table.criterion, *table.options))
        for name, values in sweep_lists.items():
            description = description.replace(f"{name} {format_number(getattr(table, name))}", f"{name} {values}", 1)
        yield description


def build_report_tables(results: StudyResults) -> list[ReportTable]:
    """Return the tables of the HTML and LaTeX reports: all except those with one row per run or fold."""
    grids = *iter_run_grids(results), *iter_validation_grids(results)
    return [
        build_summary_table(results),
        *(table for grid in grids for table in iter_grid_tables(grid, results)),
        *iter_ranking_tables(results),
        _build_case_table(results),
        _build_settings_table(results),
    ]


def build_summary_table(results: StudyResults) -> ReportTable:
    """Return the table with one row per method: the counts of its runs, its gaps and its median time."""
    count_fields = ["runs", "valid", "reducts", "optimal"]
    count_fields += [name for name in ("undecided", "unanswered") if any(map(attrgetter(name), results.summary))]
    size_verdicts = [
        name for name in SIZE_VERDICTS if any(name in summary.size_verdicts for summary in results.summary)
    ]
    rows = [
        [
            summary.method,
            *(str(getattr(summary, name)) for name in count_fields),
            *(str(summary.size_verdicts.get(name, 0)) for name in size_verdicts),
            format_rounded(summary.mean_gap),
            format_exact(summary.max_gap),
            format_seconds(summary.median_seconds),
        ]
        for summary in results.summary
    ]
    note = f"Valid sets are sufficient. The gap is the {get_objective_name(results)} above the proven minimum."
    if any(run.attributes is not None and not run.valid for run in results.runs):
        note += " Gaps are over the valid runs, and seconds over all that answered."
    if size_verdicts:
        note += " A size without its set cannot be validated, and is only compared with the minimum."
    if "impossible" in size_verdicts:
        note += " An impossible size is below the lower bound, and is left out of the gaps."
    if "undecided" in count_fields:
        note += " Undecided reducts are the best known where no minimum is proven."
    size_headings = (f"size {name}" for name in size_verdicts)
    header = ["method", *count_fields, *size_headings, "mean gap", "max gap", "median seconds"]
    return ReportTable("summary", "Summary", note + describe_reported_seconds(results), header, rows)


def iter_ranking_tables(results: StudyResults) -> Iterator[ReportTable]:
    """Yield the mean ranks of each ranking and, with two or more methods, its pairwise tests."""
    for ranking in results.statistics:
        yield _build_rank_table(ranking, {run.size_verdict for run in results.runs})
        if ranking.pairs:
            yield _build_pair_table(ranking)


def _build_rank_table(ranking: Ranking, size_verdicts: Container[str | None]) -> ReportTable:
    ranks = ranking.mean_ranks
    rows = [[method, format_rounded(ranks[method])] for method in sorted(ranks, key=ranks.__getitem__)]
    noun = "valid answer" if ranking.measure in ("size", "cost") else "score"
    note = f"{ranking.statement} Rank 1 is best, and a method with no {noun} for a table ranks last on it."
    if noun == "score":
        note += " A set has a score even if it is not sufficient."
    else:
        note += " So does a method with an impossible size for it." * ("impossible" in size_verdicts)
        note += " An undecided size counts as the best known size." * ("undecided" in size_verdicts)
    if counts := [f"{quote_name(method)} has {count:,}" for method, count in ranking.omitted_counts.items()]:
        note += f" Runs with no {noun} are left out of the means: {', '.join(counts)}."
    return ReportTable(f"ranks-{ranking.measure}", f"Ranks by {ranking.measure}", note, ["method", "mean rank"], rows)


def _build_pair_table(ranking: Ranking) -> ReportTable:
    rows = []
    for pair in ranking.pairs:
        p_values = (NO_VALUE if p is None else f"{p:.4g}" for p in (pair.p_value, pair.holm_p_value))
        rows.append([pair.method, pair.other, *map(str, (pair.wins, pair.ties, pair.losses)), *p_values])
    note = "Wins, ties and losses over the tables, and Wilcoxon's two-sided test with Holm's correction. "
    note += "No test is made with too few tables, or of a pair that always ties."
    header = ["method", "against", "wins", "ties", "losses", "p", "Holm p"]
    return ReportTable(f"pairs-{ranking.measure}", f"Pairs by {ranking.measure}", note, header, rows, (0, 1))


def _build_case_table(results: StudyResults) -> ReportTable:
    """Return the table that describes the cases. For a sweep, a row has the ranges over one table's cases."""

    def list_rows(field_name: str) -> list[list[str]]:
        return [[label, *_describe_cases(cases)] for label, cases in group_by(results.tables, field_name).items()]

    objective = get_objective_name(results)
    header = ["table", "rows", "attributes", f"minimum {objective}", "criterion", "SHA-256", "dependency degree"]
    note = "The hash is of the table as it was read."
    table = ReportTable("tables", "Tables", note, header, list_rows("case"), (0, 4, 5))
    if not results.is_sweep:
        return table
    note += " Ranges are over the sweep."
    return replace(table, name="tables-ranges", note=note, rows=list_rows("table"), long_form=table)


def _describe_cases(cases: Sequence[TableResult]) -> list[str]:
    first = cases[0]
    bounds = format_range((min(case.lower_bound for case in cases), max(case.upper_bound for case in cases)))
    degrees = sorted(case.dependency_degree for case in cases if case.dependency_degree is not None)
    degree = " to ".join(dict.fromkeys(map(format_degree, degrees[:1] + degrees[-1:]))) or NO_VALUE
    return [str(first.rows or ""), str(first.attribute_count), bounds, first.criterion, first.sha256, degree]


def _build_settings_table(results: StudyResults) -> ReportTable:
    entries = []
    for name, value in results.settings.items():
        if isinstance(value, Mapping):
            entries += [(f"{name.removesuffix('s')} {key}".strip(), item) for key, item in value.items()]
        else:
            entries.append((name.replace("_", " "), value))
    rows = [
        [name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)]
        for name, value in [*entries, *results.versions.items()]
        if value is not None
    ]
    return ReportTable("settings", "Settings and versions", "", ["setting", "value"], rows, (0, 1))


def build_raw_table(name: str, results: Sequence[RunResult | FoldResult]) -> ReportTable:
    """Return a table of every field of `results`, unrounded. With no results, it has the header for runs."""
    records = []
    for result in results:
        record: dict[str, str] = {}
        # The swept options come last, so that the other columns have the same indices with and without a sweep.
        for key, value in sorted(vars(result).items(), key=lambda item: item[0] in SWEEP_OPTIONS):
            if isinstance(value, Mapping):
                record |= {f"{key} {classifier}": str(score) for classifier, score in value.items()}
            elif value is not None or key not in SWEEP_OPTIONS:
                record[key] = _format_field(key, value)
        records.append(record)
    header = list(dict.fromkeys(chain(*records))) or [field.name for field in fields(RunResult)]
    rows = [[record.get(key, "") for key in header] for record in records]
    return ReportTable(name, name.title(), "", header, rows, range(len(header)))


def _format_field(key: str, value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, tuple):
        return format_range(value) if key == "gap_range" else format_names(map(str, value))
    if isinstance(value, Fraction):
        return str(value.numerator if value.denominator == 1 else float(value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def build_verdict_table(results: StudyResults, runs: Sequence[RunResult]) -> ReportTable:
    """Return the human-readable table of `runs`. Uninformative table, seed and cost columns are omitted."""
    columns: dict[str, Callable[[RunResult], str]] = {
        "table": lambda run: run.case,
        "method": lambda run: run.method,
        "seed": lambda run: str(run.seed),
        "size": lambda run: format_exact(run.size),
        "cost": lambda run: format_exact(run.cost),
        "gap": lambda run: format_range(run.gap_range) if run.gap is None else format_exact(run.gap),
        "seconds": lambda run: format_seconds(run.seconds),
        "verdict": lambda run: run.verdict,
        "detail": _explain_verdict,
    }
    for name in ("table", "seed"):
        if len(set(map(columns[name], runs))) <= 1:
            del columns[name]
    if get_objective_name(results) != "cost":
        del columns["cost"]
    text_columns = [index for index, name in enumerate(columns) if name in ("table", "method", "verdict", "detail")]
    rows = [[format_cell(run) for format_cell in columns.values()] for run in runs]
    return ReportTable("runs", "Runs", "", list(columns), rows, text_columns)


def _explain_verdict(run: RunResult) -> str:
    if run.size_verdict and run.size is not None and run.gap_range:
        bounds = format_range([run.size - gap for gap in reversed(run.gap_range)])
        return f"the minimum under this definition is {bounds}" * (run.size_verdict in ("impossible", "undecided"))
    reasons = [f"rows {run.conflict[0]} and {run.conflict[1]} are not separated"] if run.conflict else []
    if run.degree_reached is not None and not run.sufficient:
        reasons.append(f"it reaches{' only' * (not reasons)} {format_degree(run.degree_reached)}")
    if reasons:
        return "; ".join(reasons)
    if run.violations:
        return f"against --require or --forbid: {format_names(run.violations)}"
    return f"redundant: {summarize_names(run.redundant, 10)}" if run.redundant else run.error or ""
