"""A scikit-learn feature selector that keeps the columns of a reduct."""

import warnings
from dataclasses import replace
from itertools import compress, islice
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from satreduce.errors import InputError, require_choice
from satreduce.estimators.base import TableEstimator
from satreduce.estimators.neighbour_validation import extend_selection
from satreduce.estimators.selection_model import SelectionModel, choose_model
from satreduce.heuristics.api import heuristic_reduct
from satreduce.heuristics.registry import ALL_METHODS
from satreduce.kernels.compiler import BoolArray
from satreduce.problem.spec import DEFAULTS, Spec
from satreduce.queries.minimum import minimum_reduct
from satreduce.queries.tradeoff import solve_tradeoff
from satreduce.runtime.context import SolveContext
from satreduce.runtime.deadline import LONG_TIME_LIMIT, Deadline
from satreduce.text.parsing import parse_integer

# isort: split
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted


class ReductSelector(SelectorMixin, TableEstimator):  # type: ignore[misc]
    """A scikit-learn feature selector that keeps a small set of columns.

    `method` is one of:

    - ``"auto"``: a set that predicts new rows. It cuts measurements, tolerates noise, leaves out identifiers with a
      warning, and gives the same answer on every run. If a parameter defines a reduct, as `measure`, `epsilon` or
      `radius` do, it finds that minimum instead. docs/noisy-data.md has the details.
    - ``"exact"``: a minimum reduct of the given rows. Numbers are compared for equality, so measurements need
      `discretize`, `radius` or `fuzzy`.
    - The name of a heuristic.

    `n_features_to_select` asks for the best set of that size by the measure, as `tradeoff` finds it. The other
    parameters are those of `minimum_reduct` and `heuristic_reduct`.

    Columns may contain text and missing values, and the selected columns are returned unchanged. The columns of an
    array are named x0, x1 and so on. After `fit`, `attributes_` holds the selected names, and `result_` the result of
    the query. Its notes are emitted as warnings.

    >>> sr.ReductSelector().fit([[0, 0], [0, 1]], ["no", "yes"]).attributes_
    ('x1',)
    """

    _PARAMETERS = MappingProxyType(
        {
            "method": "auto",
            "n_features_to_select": None,
            "prune": False,
            "seed": 0,
            **DEFAULTS,
            "engine": "auto",
            "time_limit": LONG_TIME_LIMIT,
            "jobs": None,
        }
    )

    def fit(self, X: Any, y: Any = None) -> Self:
        """Select the columns for the rows `X` and their decisions `y`, and return the estimator.

        If `y` has several columns, their combination is the decision. Only ``criterion="partition"`` needs no `y`.
        """
        require_choice("method", self.method, ("auto", "exact", *ALL_METHODS))
        table = self._build_table(*self._validate_input(X, y, multi_output=True))
        spec = Spec.parse(self._get_options(DEFAULTS))
        size = self._parse_size(spec)
        is_automatic = self.method == "auto" and spec.criterion != "partition"
        model = choose_model(table, spec, size) if is_automatic else SelectionModel(table, spec, table.attributes)
        selected = self._solve(model, size, deadline := Deadline(self.time_limit, model.work_limit))
        if model.is_predictive and size is None and spec.costs is None:
            extended = extend_selection(model.table, selected, model.ranking, len(model.ranking) // 2)
            if len(extended) > len(selected):
                model = replace(model, spec=replace(model.spec, require=tuple(extended)))
                selected = self._solve(model, size, deadline)
        if size is not None and len(selected) < size:
            warnings.warn(f"only {len(selected)} of the n_features_to_select={size} can be selected.", stacklevel=2)
        if self.result_.is_partial and not (model.is_predictive and deadline.remaining_seconds):
            message = "the time limit ended the search: the selected set is not proven to be optimal."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        for note in model.notes + (() if model.is_predictive else self.result_.notes):
            warnings.warn(note, stacklevel=2)
        self.support_ = np.isin(table.attributes, selected)
        self.attributes_ = tuple(map(str, compress(self._feature_names, self.support_)))
        return self

    def _parse_size(self, spec: Spec) -> int | None:
        if (size := parse_integer(self.n_features_to_select, "n_features_to_select", 1)) is None:
            return None
        if size > self.n_features_in_:
            raise InputError(f"n_features_to_select={size} is more than the n_features={self.n_features_in_} of X.")
        if option := spec.find_option("epsilon", "costs") or (self.method in ALL_METHODS and f"method={self.method!r}"):
            raise InputError(f"n_features_to_select takes the best set of that size, so {option} does not apply.")
        return size

    def _solve(self, model: SelectionModel, size: int | None, deadline: Any) -> tuple[str, ...]:
        """Set `result_`, and return the selected attributes."""
        # With threads, the work that is done when the limit is reached would depend on timing.
        jobs, options = 1 if model.is_predictive else self.jobs, model.spec.non_defaults
        if size is not None:
            with SolveContext(deadline, jobs, engine=self.engine) as context:
                self.result_: Any = solve_tradeoff(model.table, model.spec, size, context)
            forbidden = model.table.resolve_column_names(model.spec.forbid)
            # The curve ends at the first size with no loss, and under a monotone measure any superset is as good.
            ranking = (name for name in (*self.result_.points[-1].attributes, *model.ranking) if name not in forbidden)
            return tuple(
                islice(dict.fromkeys(ranking), size if model.spec.is_monotone else self.result_.points[-1].size)
            )
        if self.method in ALL_METHODS:
            options = options | {"prune": self.prune, "seed": self.seed}
            self.result_ = heuristic_reduct(model.table, self.method, time_limit=deadline, **options)
        else:
            self.result_ = minimum_reduct(model.table, engine=self.engine, time_limit=deadline, jobs=jobs, **options)
        return tuple(self.result_.attributes)

    def _get_support_mask(self) -> BoolArray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.criterion != "partition"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
