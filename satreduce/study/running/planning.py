"""Plan a study: build its cases and tasks, and compute the keys of their stored records."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from numbers import Integral
from pathlib import Path

from satreduce.errors import InputError
from satreduce.io.reading import read_table
from satreduce.problem.definition import define_problem
from satreduce.problem.identity import compute_identity
from satreduce.problem.spec import CRITERIA, Spec
from satreduce.solver.named_inputs import SubsetTest
from satreduce.study.running.answer_matching import list_filed_points
from satreduce.study.running.answers import AnswerFile
from satreduce.study.running.cases import Case
from satreduce.study.running.fingerprints import compute_fingerprint, hash_files
from satreduce.study.running.folds import check_folds
from satreduce.study.running.methods import Method, list_labelled_items, make_labels_unique
from satreduce.study.running.tasks import Settings, Task
from satreduce.study.sweeps import SWEEP_OPTIONS, SweepPoint, format_case_label, list_sweep_points
from satreduce.table.cuts import Cuts
from satreduce.table.digest import hash_json, hash_table, list_declarations
from satreduce.table.model import Table, require_table
from satreduce.text.names import quote_name
from satreduce.text.parsing import parse_integer

_MAX_SEEDS = 10_000


def load_tables(tables: object) -> dict[str, Table | SubsetTest]:
    """Return the items of the argument `tables` by unique name, reading those that are paths."""
    entries = [
        (label, read_table(item) if isinstance(item, str | os.PathLike) else item)
        for label, item in list_labelled_items(tables)
    ]
    if not entries:
        raise InputError("there is no table to compare the methods on.")
    inputs = [data if isinstance(data, SubsetTest) else require_table(data).standalone for _, data in entries]
    return dict(zip(make_labels_unique(label or data.name for label, data in entries), inputs, strict=True))


def _iter_specs(
    table_names: Iterable[str], options: Mapping[str, object], answer_files: Sequence[AnswerFile]
) -> Iterator[tuple[str, SweepPoint, Spec]]:
    """Yield each table's name with each of its sweep points and the `Spec` there."""
    option_points = list_sweep_points(options)
    load_cuts = cache(Cuts.load)
    for table_name in table_names:
        for option_point, filed_point in product(option_points, list_filed_points(answer_files, table_name, options)):
            point = option_point | filed_point
            spec = Spec.parse({**options, **point})
            cuts_path = spec.discretize
            if isinstance(cuts_path, str) and cuts_path not in ("mdl", "discernibility") and os.path.isfile(cuts_path):
                # The cuts themselves, not their path, must be hashed and sent to a cluster.
                spec = replace(spec, discretize=load_cuts(cuts_path))
            yield table_name, {name: point[name] for name in SWEEP_OPTIONS if name in point}, spec


def make_cases(
    tables: Mapping[str, Table | SubsetTest],
    options: Mapping[str, object],
    answer_files: Sequence[AnswerFile],
    fold_count: int,
    classify: bool,
) -> dict[str, Case]:
    """Return a case for each of `tables` and each sweep point of `options` and `answer_files`, by label.

    Inexpensive validation happens here, so that invalid input fails before any task runs.
    """
    cases = {}
    for name, sweep, spec in list(_iter_specs(tables, options, answer_files)):
        data = tables[name]
        label = format_case_label(name, sweep)
        try:
            definition = define_problem(data, spec)
            if isinstance(data, SubsetTest):
                _check_subset_test(data, fold_count)
            else:
                check_folds(data, fold_count, classify)
        except InputError as error:
            raise type(error)(f"{quote_name(label)}: {error}") from None
        # Set the criterion explicitly, because some heuristics have a different default.
        criterion = definition.criterion if definition.criterion in CRITERIA else spec.criterion
        digest = hash_table(data) if isinstance(data, Table) else compute_fingerprint(data)[0]
        cases[label] = Case(label, data, replace(definition.spec, criterion=criterion), digest, name, sweep)
    return cases


def _check_subset_test(test: SubsetTest, fold_count: int) -> None:
    if fold_count:
        raise InputError("accuracy and stability need folds of rows, and your own test cannot be evaluated on a fold.")
    if test.table is not None and require_table(test.table).attributes != test.attributes:
        raise InputError("the test's attributes must be those of its table, in the same order.")


def resolve_seeds(seeds: int | Iterable[int]) -> list[int]:
    """Return the distinct values of an iterable `seeds`, or `range(seeds)` for a count."""
    if not isinstance(seeds, Iterable):
        seeds = range(min(parse_integer(seeds, "seeds", 1) or 0, _MAX_SEEDS + 1))
    unique_seeds = list(dict.fromkeys(seeds))
    are_in_range = all(isinstance(seed, Integral) and 0 <= int(seed) < 2**32 for seed in unique_seeds)
    if not (are_in_range and 0 < len(unique_seeds) <= _MAX_SEEDS):
        raise InputError(f"seeds must be a count up to {_MAX_SEEDS:,}, or a list of numbers from 0 to 2**32 - 1.")
    return list(map(int, unique_seeds))


def plan_tasks(case_label: str, methods: Iterable[Method], seeds: Sequence[int], fold_count: int) -> Iterator[Task]:
    """Yield the tasks of one case. Tasks with the same training rows are consecutive, so `TaskRunner` reuses them."""
    yield Task(case_label)
    for method, seed in product(methods, seeds):
        if method.kind not in ("exact", "baseline"):  # The exact method's run is the first task, the minimum.
            yield Task(case_label, method.label, seed)
    for seed, fold, method in product(seeds, range(fold_count), methods):
        if method.kind != "answers":  # An answer file was computed on all rows, including each fold's test rows.
            yield Task(case_label, method.label, seed, fold)


def make_key_function(cases: Mapping[str, Case], settings: Settings) -> Callable[[Task], str]:
    """Return a function from a task to its `RunStore` key: the hash of every input that its record depends on."""
    # Identify satreduce by its source, because a checkout can change without a new version number.
    source_hash = hash_files(sorted(Path(__file__).parents[2].rglob("*.py")))
    case_hashes = {}
    for label, case in cases.items():
        identity = compute_identity(define_problem(case.data, case.spec))
        case_hashes[label] = hash_json([source_hash, label, identity, case.sha256, _describe_encoding(case.table)])
    fingerprints = {label: method.fingerprint for label, method in settings.methods.items()}
    search_settings = settings.engine, settings.time_limit
    fold_settings = settings.fold_count, {name: code.fingerprint for name, code in settings.classifiers.items()}

    def compute_key(task: Task) -> str:
        case_hash = case_hashes[task.case_label]
        if task.method is None:
            return hash_json([case_hash, search_settings])
        kind = settings.methods[task.method].kind
        method_settings = search_settings if kind == "exact" else kind == "heuristic" and settings.prune
        run_settings = kind, fingerprints[task.method], method_settings, settings.method_time_limit, task.seed
        return hash_json([case_hash, run_settings, task.fold, None if task.fold is None else fold_settings])

    return compute_key


def _describe_encoding(table: Table | None) -> list[object]:
    """Return the properties of `table` that do not affect the problem, but may affect a method or a fold's encoding."""
    if table is None:
        return []
    values = [list(column.values) for column in table.all_columns]
    headings = table.source.headings if table.source else ()
    return [
        table.name,
        list_declarations(table),
        values,
        [(heading.is_nominal, heading.is_text) for heading in headings],
    ]
