"""The tasks of a study, and `TaskRunner`, which runs them for both executors."""

import math
import pickle
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from satreduce.errors import InputError, TimeLimitError
from satreduce.heuristics.api import heuristic_reduct
from satreduce.problem.definition import define_problem
from satreduce.problem.problems import Problem, TableProblem, build_problem
from satreduce.queries.check import Verdict
from satreduce.queries.minimum import MinimumReductQuery, minimum_reduct
from satreduce.runtime.context import ProgressCallback, SolveContext
from satreduce.runtime.deadline import get_counted_time
from satreduce.runtime.extras import import_object
from satreduce.solver.cnf.masks import list_set_bits
from satreduce.study.running.answers import FiledSize
from satreduce.study.running.cases import Case
from satreduce.study.running.folds import FoldFeatures, assign_folds
from satreduce.study.running.methods import Method
from satreduce.study.running.store import Record, make_timeout_record
from satreduce.study.running.user_code import UserCode, describe_error, pickle_by_value
from satreduce.table.model import require_table
from satreduce.text.names import parse_names, quote_name
from satreduce.text.printing import to_json_value

if TYPE_CHECKING:
    from satreduce.study.running.sandbox import Sandbox

# These are names, not imports, so that a study of built-in methods loads neither loky nor scikit-learn.
REDUCE_JOB, CLASSIFY_JOB = f"{__package__}.worker:run_user_method", f"{__package__}.classifiers:score_classifier"
_SANDBOX_CLASS = f"{__package__}.sandbox:Sandbox"
# A run that imported a module is repeated for timing if it took less than this. User code has slower imports.
_MAX_RERUN_SECONDS, _MAX_USER_RERUN_SECONDS = 2.0, 10.0


@dataclass(frozen=True)
class Settings:
    """The settings that all tasks share. `methods` and `classifiers` are keyed by label."""

    methods: Mapping[str, Method]
    engine: str
    time_limit: float | None
    method_time_limit: float
    jobs: int | None
    prune: bool
    fold_count: int
    classifiers: Mapping[str, UserCode]


@dataclass(frozen=True)
class Task:
    """One unit of work on a case: the minimum search if `method` is None, and otherwise one run of that method.

    The run uses the training rows of `fold` (0-based), or all rows if `fold` is None.
    """

    case_label: str
    method: str | None = None
    seed: int = 0
    fold: int | None = None

    def __str__(self) -> str:
        fold = "" if self.fold is None else f", fold {self.fold + 1}"
        return f"{quote_name(self.case_label)}, {self.method or 'the minimum'}{fold}"


class _TrainingSet:
    """The rows that methods reduce (a whole table, or a fold's training rows), and the state that their runs share."""

    def __init__(self, case: Case, settings: Settings, task: Task, progress: ProgressCallback | None) -> None:
        self.case = case
        self.scores: dict[tuple[str, tuple[int, ...]], Record] = {}
        self.data = case.data
        if task.fold is not None:
            table = require_table(case.data)
            self.is_training = assign_folds(table, settings.fold_count, task.seed) != task.fold
            self.data = table.take(self.is_training)
        self.context = SolveContext(settings.time_limit, settings.jobs, progress, settings.engine)
        with self.context.deadline.suspend():
            self.problem = build_problem(define_problem(self.data, case.spec), self.context)
        # Methods receive the discretised table, so that all use the same cuts.
        self.table = self.problem.relation.table if isinstance(self.problem, TableProblem) else case.table
        applied_options = ("discretize", "nominal") if case.spec.discretize is not None else ()
        self.options = {name: value for name, value in case.spec.non_defaults.items() if name not in applied_options}

    @cached_property
    def pickled_table(self) -> bytes:
        return pickle_by_value(self.data) if self.table is None else pickle.dumps(self.table, 5)

    @cached_property
    def features(self) -> FoldFeatures:
        return FoldFeatures(require_table(self.case.data), self.case.spec, self.is_training)


class TaskRunner:
    """Runs tasks sequentially, and caches the most recent training set for the following tasks."""

    def __init__(self, settings: Settings, progress: ProgressCallback | None = None) -> None:
        # One sandbox per module directory, because different directories may contain modules of the same name.
        self.sandboxes: defaultdict[str | None, Sandbox] = defaultdict(lambda: import_object(_SANDBOX_CLASS)())
        self._settings, self._progress = settings, progress
        self._training_cache: dict[object, _TrainingSet] = {}  # Holds at most one entry.

    def close(self) -> None:
        for sandbox in list(self.sandboxes.values()):
            sandbox.close()
        self._release_training_set()

    def run_task(self, task: Task, case: Case) -> Record:
        """Run `task` on `case` and return its record. A method's failure is reported in the record, not raised."""
        try:
            if task.method is None:
                return _run_with_warm_up(lambda: self._solve_minimum(task, case))
            training_set = self._get_training_set(task, case)
        except InputError as error:
            if task.fold is not None:
                return {"status": "failed", "error": str(error)}
            raise type(error)(f"{quote_name(case.label)}: {error}") from None
        record = self._run_method(self._settings.methods[task.method], training_set, task.seed)
        if "answer" not in record:
            return record
        problem = training_set.problem
        try:
            indices = problem.get_indices(parse_names(record.pop("answer"), problem.names))
        except InputError as error:
            return {"status": "failed", "error": str(error)}
        record |= _evaluate_answer(problem, indices)
        if task.fold is not None:
            selected_indices = tuple(sorted(set(indices)))
            record["scores"] = {
                name: self._score_classifier(name, selected_indices, training_set, task.seed)
                for name in self._settings.classifiers
            }
        return record

    def _get_training_set(self, task: Task, case: Case) -> _TrainingSet:
        key = (task.case_label,) if task.fold is None else (task.case_label, task.seed, task.fold)
        if key not in self._training_cache:
            self._release_training_set()
            self._training_cache[key] = _TrainingSet(case, self._settings, task, self._progress)
        return self._training_cache[key]

    def _release_training_set(self) -> None:
        while self._training_cache:
            self._training_cache.popitem()[1].context.__exit__()

    def _solve_minimum(self, task: Task, case: Case) -> Record:
        self._release_training_set()  # The search is reproducible only if its work counter starts at zero.
        training_set = self._get_training_set(task, case)
        problem, context = training_set.problem, training_set.context
        query = MinimumReductQuery(problem, context)
        context.deadline.restart()
        with suppress(TimeLimitError):
            if context.deadline.limit or not query.solver.has_incumbent:
                query.solve(problem)
        seconds = context.elapsed_seconds
        problem.verify_answer(query.incumbent)
        result_fields = to_json_value(problem.get_result_fields())
        return {
            "status": "done",
            "seconds": seconds,
            "lower_weight": query.lower_bound,
            "lower_bound": str(problem.to_objective(query.lower_bound)),
            "setting": {name: result_fields[name] for name in ("criterion", "options", "notes")},
            "degree": to_json_value(getattr(problem, "full_degree", None), number=str),
            **_evaluate_answer(problem, list_set_bits(query.incumbent)),
        }

    def _run_method(self, method: Method, training_set: _TrainingSet, seed: int) -> Record:
        """Return a record with a "status" and, if that is "done", the method's unvalidated "answer" or "size"."""
        problem = training_set.problem
        if code := method.code:
            optional_arguments = {"seed": seed, "criterion": problem.criterion, "options": training_set.options}
            run_once = partial(self._run_in_sandbox, REDUCE_JOB, code, training_set.pickled_table, optional_arguments)
            if (record := run_once()).get("cold") and record["seconds"] < _MAX_USER_RERUN_SECONDS:
                record = run_once()
            record.pop("cold", None)
            return record
        if method.kind == "baseline":
            return {"status": "done", "answer": problem.names}
        if method.kind == "answers":
            answer = method.answers.get(training_set.case.label)
            if isinstance(answer, FiledSize):
                return {"status": "done", "size": str(answer.size), "seconds": answer.seconds}
            if answer:
                return {"status": "done", "answer": answer.strip_brackets(problem.names), "seconds": answer.seconds}
            subject = "table and setting" if training_set.case.sweep else "table"
            return {"status": "missing", "error": f"{method.source} has no answer for this {subject}"}
        return _run_with_warm_up(lambda: self._run_built_in(method, training_set, seed))

    def _run_in_sandbox(self, job: str, code: UserCode, *arguments: object) -> Record:
        return self.sandboxes[code.module_directory].run_job(job, code, arguments, self._settings.method_time_limit)

    def _run_built_in(self, method: Method, training_set: _TrainingSet, seed: int) -> Record:
        """Run a built-in method in this process. It enforces its own time limit, so it needs no sandbox."""
        settings, time_limit = self._settings, self._settings.method_time_limit
        find_reduct: Any = partial(heuristic_reduct, method=method.source, prune=settings.prune, seed=seed)
        if method.kind == "exact":
            time_limit = settings.time_limit or math.inf
            find_reduct = partial(minimum_reduct, engine=settings.engine, jobs=settings.jobs)
        try:
            result = find_reduct(training_set.table, time_limit=time_limit, **training_set.options)
        except TimeLimitError:
            return make_timeout_record(time_limit)
        except Exception as error:
            return {"status": "failed", "error": describe_error(error)}
        return {"status": "done", "answer": result.attributes, "seconds": result.seconds}

    def _score_classifier(self, label: str, indices: tuple[int, ...], training_set: _TrainingSet, seed: int) -> Record:
        """Score a classifier on the attributes `indices`. Scores are cached, as methods often select the same set."""
        scores = training_set.scores
        if (key := (label, indices)) not in scores:
            split = training_set.features.build_train_test(indices)
            scores[key] = self._run_in_sandbox(CLASSIFY_JOB, self._settings.classifiers[label], seed, *split)
        return scores[key]


def _run_with_warm_up(run_once: Callable[[], Record]) -> Record:
    """Call `run_once`, and call it again if the first call was short and its time includes an import."""
    module_count, start_time = len(sys.modules), get_counted_time()
    record = run_once()
    if len(sys.modules) > module_count and get_counted_time() - start_time < _MAX_RERUN_SECONDS:
        return run_once()
    return record


def _evaluate_answer(problem: Problem, indices: Sequence[int]) -> Record:
    """Return the record fields for the attributes `indices`: their verdict and their weight."""
    verdict = Verdict(problem, indices)
    if verdict.degree is None and not verdict.sufficient and isinstance(problem, TableProblem):
        with problem.context.deadline.suspend():
            verdict.degree = problem.relation.compute_degree(verdict.selected)
    evidence = to_json_value(verdict.get_evidence_fields(), number=str)
    return {**evidence, "weight": problem.compute_weight(verdict.selected)}
