"""The notes of a study about its tables and runs. A sweep has one note for a table, not one for each setting."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from satreduce.study.statistics.results import RunResult, TableResult
from satreduce.study.statistics.scoring import group_by
from satreduce.study.sweeps import format_sweep_point
from satreduce.text.names import quote_name
from satreduce.text.printing import format_count, format_number


def iter_table_notes(tables: Sequence[TableResult], case_notes: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """Yield `case_notes`, which are keyed by case label. A note that all cases of a table have is yielded once."""
    for name, cases in group_by(tables, "table").items():
        counts = Counter(note for case in cases for note in set(case_notes[case.case]))
        yield from dict.fromkeys(
            f"{quote_name(name if counts[note] == len(cases) else case.case)}: {note}"
            for case in cases
            for note in case_notes[case.case]
        )


def iter_run_notes(runs: Sequence[RunResult], tables: Sequence[TableResult]) -> Iterator[str]:
    """Yield notes on what the rows of a sweep do not show, and on methods that probably use another definition."""
    cases_by_table = group_by(tables, "table")
    lower_bounds = {table.case: table.lower_bound for table in tables}
    for (table, method), method_runs in group_by(runs, "table", "method").items():
        if len(cases_by_table[table]) == 1:
            continue
        prefix = f"{quote_name(table)}: {quote_name(method)}"
        if impossible := dict.fromkeys(
            f"{format_number(run.size)} < {format_number(lower_bounds[run.case])} at {format_sweep_point(run.sweep)}"
            for run in method_runs
            if run.size is not None and run.size_verdict == "impossible"
        ):
            yield f"{prefix} has impossible sizes, below the lower bound: {'; '.join(impossible)}."
        failures = (run for run in method_runs if run.status not in ("done", "missing"))
        for error, failed_runs in group_by(failures, "error").items():
            yield f"{prefix} has no answer in {format_count(len(failed_runs), 'run')}: {error}"
    yield from _iter_definition_notes(runs)


def _iter_definition_notes(runs: Sequence[RunResult]) -> Iterator[str]:
    """Yield a note for each method that is insufficient on most cases, and so probably uses another definition."""
    unit = "case" if any(run.case != run.table for run in runs) else "table"
    for method, method_runs in group_by((run for run in runs if run.status == "done"), "method").items():
        case_count = len({run.case for run in method_runs})
        insufficient_count = len({run.case for run in method_runs if run.sufficient is False})
        if 2 * insufficient_count > case_count:
            problem = "has an impossible size" if all(run.size_verdict for run in method_runs) else "is not sufficient"
            yield (
                f"{method} {problem} on {insufficient_count} of {format_count(case_count, unit)}, so its "
                "definition may differ from this study's. To match it, see --criterion, --epsilon, "
                "--measure, --radius with --metric and --absolute-radius, --fuzzy with --similarity and "
                "--t-norm, --discretize and --missing."
            )
