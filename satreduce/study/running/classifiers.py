"""Score a classifier on one fold. Only the sandbox process imports this module."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.metrics import f1_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import ThreadpoolController

from satreduce.study.running.store import Record

_NEIGHBOUR_COUNT = 5
_THREAD_POOLS = ThreadpoolController()


def clone_with_seed(prototype: Any, seed: int) -> Any:
    """Return a new estimator from `prototype`, an instance or a class, with `seed` as every unset `random_state`."""
    estimator = prototype() if isinstance(prototype, type) else clone(prototype)
    parameters = estimator.get_params()
    unseeded = [name for name in parameters if name.endswith("random_state") and parameters[name] is None]
    return estimator.set_params(**dict.fromkeys(unseeded, seed))


def score_classifier(classifier: Any, seed: int, X_train: Any, y_train: Any, X_test: Any, y_test: Any) -> Record:
    """Return the accuracy and macro-F1 of `classifier`: a built-in classifier's name, an estimator or its class."""
    if X_train.shape[1] == 0 or len(np.unique(y_train)) == 1:
        classifier = DummyClassifier()  # With no feature or only one class, predict the most frequent class.
    elif isinstance(classifier, str):
        knn = KNeighborsClassifier(min(_NEIGHBOUR_COUNT, len(y_train)))
        classifier = {"knn": knn, "tree": DecisionTreeClassifier(), "svm": SVC()}[classifier]
    estimator = clone_with_seed(classifier, seed)
    # Tie-breaking among equidistant neighbours depends on the thread count, and so on the machine.
    with _THREAD_POOLS.limit(limits=1), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        predicted = estimator.fit(X_train, y_train).predict(X_test)
    return {
        "accuracy": float(np.mean(predicted == y_test)),
        "macro_f1": float(f1_score(y_test, predicted, average="macro", zero_division=0)),
    }
