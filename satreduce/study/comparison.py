"""`compare`: run methods on tables, and evaluate each answer against the proven minimum."""

import math
import platform
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import satreduce
from satreduce.errors import InputError, Interrupted, require_choice
from satreduce.queries.docstrings import documented
from satreduce.runtime.context import ENGINES, ProgressCallback
from satreduce.runtime.deadline import LONG_TIME_LIMIT, parse_time_limit
from satreduce.runtime.extras import require_package
from satreduce.runtime.files import PathLike
from satreduce.solver.named_inputs import SubsetTest
from satreduce.study import resolve_fold_count
from satreduce.study.report.output_directory import check_output_directory, write_report
from satreduce.study.report.tables import build_raw_table, build_report_tables, describe_problem
from satreduce.study.report.text import format_comparison, format_csv
from satreduce.study.running.executors import Workload, run_locally, run_on_cluster
from satreduce.study.running.methods import (
    BASELINE,
    CLASSIFIERS,
    EXACT,
    MINIMUM,
    Method,
    MethodArgument,
    read_answer_files,
    resolve_classifiers,
    resolve_methods,
)
from satreduce.study.running.planning import load_tables, make_cases, make_key_function, plan_tasks, resolve_seeds
from satreduce.study.running.store import Record, RunStore
from satreduce.study.running.tasks import Settings, Task
from satreduce.study.statistics import scoring
from satreduce.study.statistics.notes import iter_run_notes, iter_table_notes
from satreduce.study.statistics.results import StudyResults
from satreduce.table.model import Table
from satreduce.text.html import format_html_lines, format_html_table
from satreduce.text.names import quote_name
from satreduce.text.parsing import parse_bool, parse_integer
from satreduce.text.printing import to_json_value

STORE_NAME = "runs.jsonl"

TableArgument = Table | PathLike | SubsetTest


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(StudyResults):
    """The results of `compare`. They print as text, and can be exported as CSV or as a report."""

    def __str__(self) -> str:
        return format_comparison(self)

    def _repr_html_(self) -> str:
        if not self.runs:
            return super()._repr_html_()
        sections = (
            format_html_lines([f"{table.title}. {table.note}"]) + format_html_table([table.header, *table.rows])
            for table in build_report_tables(self)[:-2]  # Omit the tables of cases and of settings.
        )
        return "".join(sections) + format_html_lines([describe_problem(self), *self.notes])

    def to_csv(self) -> str:
        """Return `runs` as CSV text, with one row per run."""
        return format_csv(build_raw_table("runs", self.runs))

    def write_report(self, folder: PathLike) -> None:
        """Write the HTML page, the LaTeX document, the plots, and the CSV and JSON files to the directory `folder`.

        An earlier report there is replaced. If any other file would be overwritten, `InputError` is raised.
        """
        write_report(self, folder)


@documented()
def compare(
    tables: TableArgument | Iterable[TableArgument] | Mapping[str, TableArgument],
    methods: MethodArgument | Iterable[MethodArgument] | Mapping[str, MethodArgument] | None = None,
    *,
    answers: PathLike | Iterable[PathLike] | Mapping[str, PathLike] | None = None,
    index_base: int | None = None,
    prune: bool = False,
    seeds: int | Iterable[int] = 1,
    accuracy: bool = False,
    classifiers: Any = None,
    stability: bool = False,
    folds: int | None = None,
    statistics: bool = False,
    report: PathLike | None = None,
    store: PathLike | None = None,
    scheduler: Any = None,
    engine: str = "auto",
    time_limit: float | None = LONG_TIME_LIMIT,
    method_time_limit: float | None = None,
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> Comparison:
    """Run `methods` on `tables`, and report each answer's size, validity, time and gap to the minimum.

    `tables` are `Table` objects or file paths. A `SubsetTest` or `MonotoneTest` in their place judges the answers.
    All methods use the same criterion and options. `radius` and `epsilon` may be lists, ranges such as
    ``"0.1:0.5:0.1"`` (START:STOP:STEP, with STOP included) or lists of both. Each table is then run with each value.

    Each of `methods` is the name of a built-in heuristic, ``"heuristics"`` for all of them (the default),
    ``"exact"``, a function from a `Table` to attribute names, a scikit-learn selector, or ``"module:function"``.
    Pass a mapping to give labels to `tables`, `methods`, `answers` or `classifiers`. `prune` removes redundant
    attributes from the sets of the built-in heuristics. `seeds` is a number of seeds or a list of them, and each
    method runs once per seed.

    `answers` are CSV, Excel or JSON files of another tool's or a paper's results. A header may name the columns
    ``table``, ``method``, ``radius``, ``epsilon``, ``seconds``, and ``attributes``, ``indices`` or ``size``. Indices
    count from `index_base`, which is 0 or 1. A size's `size_verdict` is ``"impossible"`` if it is below the lower
    bound. Without `radius` or `epsilon`, each table is run with the values that the files have for it.

    `time_limit` applies to the search for each table's minimum, and `method_time_limit` (by default the same) to
    each run. A method that fails or times out loses only that run. A run has a `gap` only if the minimum is proven.

    `accuracy` cross-validates classifiers on the selected attributes: ``"knn"``, ``"tree"`` and ``"svm"``, or the
    names and scikit-learn estimators in `classifiers`. `stability` measures how much a method's set varies between
    folds. Both reduce the training rows of each of `folds` stratified folds (default 5) separately.

    `statistics` ranks the methods and tests their differences. `report` is a directory to write a report to.
    `store` is a file of finished runs, from which a repeated call resumes. See docs/comparing.md.

    >>> sr.compare("examples/weather.csv", "entropy").runs[0].gap
    1
    >>> paper = sr.compare("examples/data/rings.mat", [], answers="examples/study/paper.csv", metric="euclidean")
    >>> paper.runs[-1].size_verdict
    'impossible'
    """
    require_choice("engine", engine, ENGINES)
    time_limit = None if time_limit is None else parse_time_limit(time_limit)
    jobs = parse_integer(jobs, "jobs", 1) or (None if scheduler is None else 1)
    prune, stability = parse_bool(prune, "prune"), parse_bool(stability, "stability")
    classify, on_cluster = parse_bool(accuracy, "accuracy") or classifiers is not None, scheduler is not None
    statistics = parse_bool(statistics, "statistics") or report is not None
    if classify:
        require_package("sklearn", "accuracy")
    if on_cluster:
        require_package("distributed", "a cluster")
    seeds, folds = resolve_seeds(seeds), resolve_fold_count(folds, classify or stability)
    inputs = load_tables(tables)
    answer_files = read_answer_files(answers, {name: data.attributes for name, data in inputs.items()}, index_base)
    cases = make_cases(inputs, options, answer_files, folds, classify)
    resolved_methods, notes = resolve_methods(methods, answer_files, list(cases.values()), on_cluster)
    has_exact = any(method.kind == "exact" for method in resolved_methods)
    if has_exact and time_limit == 0:
        raise InputError("the method exact needs a positive time limit: a time limit of 0 skips the search.")
    if folds:
        reason = "is left out of the folds: its answers were found on all rows, the test rows too."
        notes += [f"{method.label} {reason}" for method in resolved_methods if method.kind == "answers"]
    classifier_codes = {}
    if classify:
        classifier_codes = resolve_classifiers(CLASSIFIERS if classifiers is None else classifiers, on_cluster)
        if time_limit != 0 and not has_exact and any(case.sweep for case in cases.values()):
            resolved_methods.append(Method(MINIMUM, "exact", EXACT))  # A sweep plots the accuracy of the minimum.
        resolved_methods.append(Method(BASELINE, "baseline", BASELINE))
    method_time_limit = _resolve_method_time_limit(method_time_limit, time_limit)
    methods_by_label = {method.label: method for method in resolved_methods}
    settings = Settings(methods_by_label, engine, time_limit, method_time_limit, jobs, prune, folds, classifier_codes)
    tasks = [task for label in cases for task in plan_tasks(label, resolved_methods, seeds, folds)]
    study = _Study(Workload(tasks, cases, settings), seeds, notes)
    if report is not None:
        check_output_directory(report)
        store = Path(report, STORE_NAME) if store is None else store
    try:
        study.run_tasks(store, scheduler, progress)
    except KeyboardInterrupt:
        raise Interrupted(study.build_comparison(stability=False, statistics=False)) from None
    comparison = study.build_comparison(stability=stability, statistics=statistics)
    if report is not None:
        if progress:
            progress("writing the report")
        comparison.write_report(report)
    return comparison


def _resolve_method_time_limit(requested: float | None, time_limit: float | None) -> float:
    """Validate the `requested` limit per run. The default is `time_limit`, at least 1 s, or `LONG_TIME_LIMIT` for 0."""
    if requested is None:
        return math.inf if time_limit is None else max(float(time_limit or LONG_TIME_LIMIT), 1)
    if not parse_time_limit(requested, "the methods' time limit"):
        raise InputError(f"the methods' time limit must be more than 0 seconds, not {requested!r}")
    return float(requested)


class _Study:
    """A planned workload, and the records of its finished tasks."""

    def __init__(self, workload: Workload, seeds: Sequence[int], notes: Sequence[str]) -> None:
        self._workload, self._seeds, self._notes = workload, seeds, notes
        self._records: dict[Task, Record] = {}
        self._reused_count = 0

    def run_tasks(self, store_path: PathLike | None, scheduler: Any, progress: ProgressCallback | None) -> None:
        """Run every task that has no record in the store at `store_path`, and add the new records to it."""
        workload, records = self._workload, self._records
        with nullcontext() if store_path is None else closing(RunStore(store_path)) as store:
            if store:
                compute_key = make_key_function(workload.cases, workload.settings)
                keys = {task: compute_key(task) for task in workload.tasks}
                records |= {task: store.records[key] for task, key in keys.items() if key in store.records}
                self._reused_count = len(records)
            pending = replace(workload, tasks=[task for task in workload.tasks if task not in records])
            report_progress: ProgressCallback | None = progress and (
                lambda status: progress(f"{len(records):,} of {len(workload.tasks):,} runs done; {status}")
            )
            run_workload = run_locally if scheduler is None else partial(run_on_cluster, scheduler)
            with closing(run_workload(pending, report_progress)) as finished_tasks:
                for task, record in finished_tasks:
                    if store:
                        store.add_record(keys[task], record)
                    records[task] = record

    def build_comparison(self, *, stability: bool, statistics: bool) -> Comparison:
        """Return the results of the tasks that have finished so far."""
        workload, records, settings = self._workload, self._records, self._workload.settings
        methods = [method for method in settings.methods.values() if method.label not in (BASELINE, MINIMUM)]
        tables, runs, notes, case_notes = [], [], list(self._notes), {}
        for label, case in workload.cases.items():
            if (minimum_record := records.get(Task(label))) is None:
                continue
            case_records = {}
            for method, seed in product(methods, self._seeds):
                task = Task(label, method.label, seed)
                if record := minimum_record if method.kind == "exact" else records.get(task):
                    case_records[task] = record
            table, case_runs = scoring.score_table(case, minimum_record, case_records, settings.methods)
            tables.append(table)
            runs += case_runs
            case_notes[label] = minimum_record["setting"]["notes"]
        notes += iter_table_notes(tables, case_notes)
        is_complete = len(records) == len(workload.tasks)
        folds = tuple(
            scoring.make_fold_result(workload.cases[task.case_label], task, records[task])
            for task in workload.tasks
            if task.fold is not None and task in records
        )
        scores = tuple(scoring.iter_mean_scores(folds, settings.classifiers)) if is_complete else ()
        failed = (score for score in scores if score.error)
        notes += dict.fromkeys(
            f"{quote_name(score.case)}: {score.method} lacks a score in {score.error}" for score in failed
        )
        if statistics:  # The module imports SciPy, which is slow to load.
            from satreduce.study.statistics.ranking import iter_rankings
        return Comparison(
            runs=tuple(runs),
            tables=tuple(tables),
            summary=tuple(scoring.summarize_method(method.label, runs) for method in methods),
            folds=folds,
            scores=scores,
            stability=tuple(scoring.iter_stabilities(folds)) if stability else (),
            statistics=tuple(iter_rankings(runs, scores)) if statistics else (),
            settings=self._describe_settings(methods),
            versions=_get_versions(statistics, bool(settings.classifiers)),
            complete=is_complete,
            reused=self._reused_count,
            notes=(*notes, *iter_run_notes(runs, tables)),
        )

    def _describe_settings(self, methods: Sequence[Method]) -> dict[str, object]:
        settings, cases = self._workload.settings, list(self._workload.cases.values())
        sweep_lists = {name: list({case.sweep[name]: None for case in cases}) for name in cases[0].sweep}
        options = to_json_value({**cases[0].spec.non_defaults, **sweep_lists})
        options.pop("criterion", None)  # Each `TableResult` has its own criterion.
        limits = {"time_limit": settings.time_limit, "method_time_limit": settings.method_time_limit}
        return {
            "methods": {method.label: method.origin for method in methods},
            "options": options,
            "prune": settings.prune,
            "seeds": list(self._seeds),
            "folds": settings.fold_count or None,
            "classifiers": {label: code.description for label, code in settings.classifiers.items()},
            "engine": settings.engine,
            **{name: None if limit == math.inf else limit for name, limit in limits.items()},
            "jobs": settings.jobs,
        }


def _get_versions(has_statistics: bool, has_classifiers: bool) -> dict[str, str]:
    versions = {"satreduce": satreduce.__version__, "python": platform.python_version()}
    versions |= {name: sys.modules[name].__version__ for name in ("numpy", "numba")}
    if has_statistics or has_classifiers:
        from importlib.metadata import version

        versions |= {name: version(name) for name in ["python-sat", "scipy"] + ["scikit-learn"] * has_classifiers}
    return versions | {"system": f"{platform.system()} {platform.machine()}"}
