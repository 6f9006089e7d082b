import itertools
import math
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import satreduce as sr
from satreduce.runtime import deadline


@pytest.mark.parametrize("method", ["auto", "exact", "quickreduct"])
def test_scikit_learn_estimator_checks_pass(method):
    results = check_estimator(sr.ReductSelector(method), on_skip=None, on_fail=None)
    assert {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"} == {}
    assert len(results) > 40
    check_dataframe_column_names_consistency("ReductSelector", sr.ReductSelector(method))


def test_a_data_frame_of_strings_keeps_its_column_names(weather_file, weather):
    frame = pd.read_csv(weather_file)
    X, y = frame.drop(columns="hike"), frame["hike"]
    selector = sr.ReductSelector("exact", forbid=["wind"]).set_output(transform="pandas")
    expected = sr.minimum_reduct(weather, forbid=["wind"]).attributes
    assert selector.fit_transform(X, y).equals(X[list(expected)])
    assert tuple(selector.get_feature_names_out()) == selector.attributes_ == expected
    assert sr.ReductSelector(criterion="partition").fit(X).result_.criterion == "partition"


def test_a_grid_search_over_methods():
    X = np.random.default_rng(0).random((120, 5))
    pipeline = make_pipeline(sr.ReductSelector(discretize="mdl"), DecisionTreeClassifier(random_state=0))
    grid = GridSearchCV(pipeline, {"reductselector__method": ["exact", "frequency"]}, cv=3).fit(X, X[:, 3] > 0.5)
    assert grid.best_estimator_[0].attributes_ == ("x3",) and grid.best_score_ > 0.9


def test_an_unproven_minimum_warns(monkeypatch):
    # The clock advances by 1 ms per reading, so the limit expires at the same point on a machine of any speed.
    monkeypatch.setattr(deadline, "time", SimpleNamespace(perf_counter=itertools.count(0, 0.001).__next__))
    monkeypatch.setattr(deadline, "_compile_clock", (0.0, math.inf))
    rng = np.random.default_rng(0)
    with pytest.warns(ConvergenceWarning):
        sr.ReductSelector("exact", time_limit=0.01).fit(rng.integers(0, 2, (400, 150)), rng.integers(0, 2, 400))
