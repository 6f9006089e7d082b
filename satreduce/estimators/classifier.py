"""A scikit-learn classifier that votes by decision rules."""

import warnings
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from satreduce.estimators.base import TableEstimator
from satreduce.queries.measures import dependency_degree
from satreduce.rules.api import decision_rules
from satreduce.rules.prediction import Predictions, predict
from satreduce.rules.results import Rule
from satreduce.runtime.context import SolveContext
from satreduce.table.column_kinds import is_measurement
from satreduce.table.cuts import Cuts
from satreduce.table.discretize import choose_cuts
from satreduce.table.frames import read_arrays
from satreduce.table.model import Table, encode_table
from satreduce.table.numeric_validation import check_numeric_columns
from satreduce.table.roles import assign_roles
from satreduce.table.values import MISSING_MARKS, clean_text, format_cell
from satreduce.text.parsing import to_names

# isort: split
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

_QUANTILE_BIN_COUNTS = (2, 4, 8, 16)
_MIN_DEGREE_FRACTION = 2 / 3  # The fraction of the dependency degree that automatic cuts should preserve.
_DEFAULT_TO_NONE = ("min_support", "max_size", "missing", "radius", "costs", "time_limit", "jobs")


def _choose_auto_cuts(table: Table, nominal: tuple[str, ...]) -> Cuts | None:
    """Return the cuts for ``discretize="auto"``, or None if `table` has no measurement outside `nominal`."""
    table = table.reinterpret(nominal, as_numbers=True)
    check_numeric_columns(table, table.resolve_column_names(nominal))
    categorical = [column.name for column in table.columns if not is_measurement(column)]
    if len(categorical) == len(table.columns):
        return None
    table, context = table.reinterpret(categorical, as_numbers=False), SolveContext()
    cuts = mdl_cuts = choose_cuts(table, "mdl", categorical, context)
    # Only rows in the positive region have a certain rule, so add quantile cuts while that region is too small.
    for bin_count in _QUANTILE_BIN_COUNTS:
        if dependency_degree(cuts.apply_in_context(table, context)) >= _MIN_DEGREE_FRACTION * dependency_degree(table):
            break
        quantile_cuts = choose_cuts(table, f"quantile:{bin_count}", categorical, context)
        cuts = Cuts({name: sorted({*points, *quantile_cuts[name]}) for name, points in mdl_cuts.items()})
    return cuts


class RuleClassifier(ClassifierMixin, TableEstimator):  # type: ignore[misc]
    """A scikit-learn classifier that learns a few decision rules, and predicts by their votes.

    The parameters are those of `decision_rules`, and the voting is that of the function `predict`. The default,
    ``min_confidence="auto"``, learns weighted rules, which tolerate wrong labels and leave out identifiers. A number
    gives a minimum cover by rules of that confidence. None gives a cover by certain rules, as "auto" does with
    `radius`, `costs`, `require` or ``cover=False``, which weighted rules do not support.

    With ``discretize="auto"`` and no `radius`, a numeric column is a measurement if it has a non-integer value or
    more than ten distinct values. Weighted rules choose their own thresholds on measurements. For the other rules these
    are discretised by ``"mdl"``, and also at quantiles while the cuts lose more than a third of the positive region.
    Numeric strings count as numbers, and a non-numeric string or an infinity in a measurement is an error.

    The columns of an array are named x0, x1 and so on. After `fit`, `rules_` holds the rules, and `result_` the
    `RulesResult`.

    >>> print(sr.RuleClassifier().fit([[0, 0], [0, 1]], ["no", "yes"]).rules_[1].premise)
    x1 = 1
    """

    _PARAMETERS = MappingProxyType(
        {
            "discretize": "auto",
            "cover": True,
            "min_confidence": "auto",
            **dict.fromkeys(_DEFAULT_TO_NONE),
            "absolute_radius": False,
            "nominal": (),
            "require": (),
            "forbid": (),
            "engine": "auto",
        }
    )

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the rules from the rows `X` and their class labels `y`, and return the estimator."""
        X, y = self._validate_input(X, y)
        check_classification_targets(labels := column_or_1d(y, warn=True))
        self.classes_, class_indices = np.unique(labels, return_inverse=True)
        class_names = [clean_text(format_cell(label)) for label in self.classes_.tolist()]
        if len({*class_names} - MISSING_MARKS) < len(class_names):  # Each class needs a distinct, non-missing name.
            class_names = list(map(repr, self.classes_.tolist()))
        decision_name = str(getattr(y, "name", None) or "decision")
        raw_table = read_arrays(X, np.array(class_names)[class_indices], self._feature_names, decision_name)
        self._class_indices = {name: index for index, name in enumerate(class_names)}
        assign_roles(raw_table, None, False, (), (), skips_rows=False)
        table, options = encode_table(raw_table), self._get_options(self._PARAMETERS)
        needs_local_reducts = self.radius is not None or self.costs is not None or to_names(self.require)
        if self.min_confidence == "auto" and (needs_local_reducts or not self.cover):
            options["min_confidence"] = None
        if options["min_confidence"] == "auto":
            options["discretize"] = None if self.discretize == "auto" else self.discretize or Cuts({})
        elif self.discretize == "auto":
            options["discretize"] = _choose_auto_cuts(table, to_names(self.nominal)) if self.radius is None else None
        self.result_ = decision_rules(table, **options)
        if not self.result_.complete:
            warnings.warn("the time limit ended the work: some rules are missing.", ConvergenceWarning, stacklevel=2)
        for note in self.result_.notes:
            warnings.warn(note, stacklevel=2)
        self.rules_ = self.result_.rules
        # Replace the rule generator, so that the fitted estimator holds no reference to the training table.
        self.result_ = replace(self.result_, _make_rules=partial(iter, self.rules_))
        return self

    def _compute_predictions(self, X: Any) -> Predictions:
        check_is_fitted(self)
        return predict(self.result_, self._build_table(*self._validate_input(X, reset=False)))

    def predict(self, X: Any) -> Any:
        """Return the predicted class of each row of `X`."""
        class_indices = [self._class_indices[name] for name in self._compute_predictions(X).predictions]
        return self.classes_[class_indices]

    def predict_proba(self, X: Any) -> Any:
        """Return the probability of each class for each row of `X`, with columns in the order of `classes_`.

        For rules without weights, it is the class's fraction of the votes.
        """
        predictions = self._compute_predictions(X)
        # Break ties in favour of the more frequent class, so that the argmax agrees with `predict`.
        votes = predictions._votes * (1 - 1e-12 * np.arange(len(predictions._decisions)))
        votes = votes[:, np.argsort([self._class_indices[name] for name in predictions._decisions])]
        return votes / votes.sum(axis=1, keepdims=True)

    def fired_rules(self, X: Any) -> list[tuple[Rule, ...]]:
        """Return the rules that each row of `X` matches. A row that matches none still gets a class from `predict`."""
        return [tuple(self.rules_[number - 1] for number in fired) for fired in self._compute_predictions(X).fired]
