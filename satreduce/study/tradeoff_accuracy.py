"""Cross-validate a trade-off, with the folds and classifiers of a study."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from statistics import fmean, stdev
from typing import Any

from satreduce.errors import InputError, Interrupted, TimeLimitError
from satreduce.problem.spec import Spec
from satreduce.queries.tradeoff import TradeoffPoint, TradeoffResult, solve_tradeoff
from satreduce.runtime.context import ProgressCallback, SolveContext
from satreduce.study.running.folds import FoldFeatures, assign_folds, check_folds
from satreduce.study.running.methods import CLASSIFIERS, resolve_classifiers
from satreduce.study.running.sandbox import Sandbox
from satreduce.study.running.tasks import CLASSIFY_JOB
from satreduce.table.model import Table
from satreduce.text.names import resolve_names

_SEED = 0  # As for the first seed of `compare`.
_CLASSIFIER_TIME_SHARES = 3  # Of a time limit, where each search has one share.
_TOLERANCE = 1e-12  # Of a mean accuracy.


class TradeoffValidation:
    """Finds the trade-off of `table` and of each training fold, and scores the latter's sets on the held-out rows."""

    def __init__(
        self,
        table: Table,
        spec: Spec,
        classifiers: Any,
        fold_count: int,
        context: SolveContext,
        progress: ProgressCallback | None,
    ) -> None:
        check_folds(table, fold_count, classify=True)
        self._table, self._spec, self._context, self._progress = table.standalone, spec, context, progress
        self._classifiers = resolve_classifiers(CLASSIFIERS if classifiers is None else classifiers, for_cluster=False)
        if not self._classifiers:
            raise InputError("classifiers must not be empty.")
        folds = assign_folds(self._table, fold_count, _SEED)
        self._training_masks = [folds != fold for fold in range(fold_count)]
        self._features: list[FoldFeatures] = []
        self._curves: list[TradeoffResult] = []  # By fold.
        self._accuracies: dict[tuple[int, tuple[str, ...]], float] = {}  # By fold and set.
        self._sandbox = Sandbox()

    def run(self, max_size: int | None) -> TradeoffResult:
        """Return the result. At the time limit, or in `Interrupted`, the larger sizes lack an accuracy."""
        with closing(self._sandbox):
            for code in self._classifiers.values():  # The process starts while the searches run.
                self._sandbox.load_code(CLASSIFY_JOB, code)
            result = self._search(self._table, max_size, len(self._training_masks) + 1)
            points, cost_points, full_accuracy = list(result.points), list(result.cost_points or ()), None
            is_complete = is_interrupted = False
            try:
                self._search_folds(points[-1].size)
                self._context.get_status = lambda: f"{len(self._accuracies):,} sets are scored"
                for curve, get_set in ((points, _get_set_by_size), (cost_points, _get_set_by_cost)):
                    for index, point in enumerate(curve):
                        curve[index] = self._score_point(point, get_set)
                folds = range(len(self._curves))
                full_accuracy = fmean(self._score_set(fold, self._table.attributes) for fold in folds)
                is_complete = all(curve.complete for curve in (result, *self._curves))
            except TimeLimitError:
                pass
            except KeyboardInterrupt:
                is_interrupted = True
        result = replace(
            result,
            points=tuple(points),
            cost_points=result.cost_points and tuple(cost_points),
            classifiers=tuple(self._classifiers),
            folds=len(self._training_masks),
            full_accuracy=full_accuracy,
            recommended_size=self._choose_size(points),
            complete=is_complete,
            seconds=self._context.elapsed_seconds,
        )
        if is_interrupted:
            raise Interrupted(result)
        return result

    def _search(self, table: Table, max_size: int | None, search_count: int) -> TradeoffResult:
        """Run the first of `search_count` remaining searches, within its share of the time that is left."""
        context = self._context
        time_limit = context.deadline.remaining_seconds / (search_count + _CLASSIFIER_TIME_SHARES)
        with SolveContext(time_limit, context.jobs, self._progress, context.engine) as search_context:
            return solve_tradeoff(table, self._spec, max_size, search_context)

    def _search_folds(self, max_size: int) -> None:
        for fold, is_training in enumerate(self._context.iter_with_deadline(self._training_masks)):
            self._curves.append(self._search(self._table.take(is_training), max_size, len(self._training_masks) - fold))
            self._features.append(FoldFeatures(self._table, self._spec, is_training))

    def _score_point(
        self, point: TradeoffPoint, get_set: Callable[[TradeoffResult, TradeoffPoint], tuple[str, ...]]
    ) -> TradeoffPoint:
        accuracies = [self._score_set(fold, get_set(curve, point)) for fold, curve in enumerate(self._curves)]
        return replace(point, accuracy=fmean(accuracies), accuracy_std=stdev(accuracies))

    def _score_set(self, fold: int, attributes: tuple[str, ...]) -> float:
        """Return the mean accuracy of the classifiers on `attributes`."""
        if (fold, attributes) not in self._accuracies:
            split = self._features[fold].build_train_test(sorted(resolve_names(attributes, self._table.attributes)))
            accuracies = []
            for label, code in self._context.iter_with_deadline(self._classifiers.items()):
                time_limit = self._context.deadline.remaining_seconds
                record = self._sandbox.run_job(CLASSIFY_JOB, code, (_SEED, *split), time_limit)
                if record["status"] != "done":
                    self._context.deadline.check()
                    raise InputError(f"the classifier {label} failed in fold {fold + 1}: {record['error']}")
                accuracies.append(record["accuracy"])
            self._accuracies[fold, attributes] = fmean(accuracies)
        return self._accuracies[fold, attributes]

    def _choose_size(self, points: list[TradeoffPoint]) -> int | None:
        """Return the smallest size whose accuracy is within one standard error of the best, if all sizes have one."""
        if points[-1].accuracy is None:
            return None
        best = max(points, key=lambda point: point.accuracy or 0)
        standard_error = (best.accuracy_std or 0) / math.sqrt(len(self._training_masks))
        threshold = (best.accuracy or 0) - standard_error - _TOLERANCE
        return next(point.size for point in points if (point.accuracy or 0) >= threshold)


def _get_set_by_size(curve: TradeoffResult, point: TradeoffPoint) -> tuple[str, ...]:
    """Return the set of `curve` with the size of `point`, or its last set if it loses nothing at a smaller size."""
    return [other for other in curve.points if other.size <= point.size][-1].attributes


def _get_set_by_cost(curve: TradeoffResult, point: TradeoffPoint) -> tuple[str, ...]:
    """Return the best set of `curve` that costs no more than `point`."""
    return [other for other in curve.cost_points or () if (other.cost or 0) <= (point.cost or 0)][-1].attributes
