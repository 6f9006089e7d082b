"""The held-out accuracy of a trade-off."""

import json
import math
import statistics

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeClassifier

import satreduce as sr
from satreduce.study import tradeoff_accuracy

OPTIONS = {"discretize": "mdl", "measure": "entropy"}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 150)
    return sr.Table.from_arrays((rng.normal(size=(150, 5)) + y[:, None] * [2, 1.5, 1, 1, 0]).round(2), y)


def test_accuracy_equals_that_of_a_study_of_each_size(table):
    """`compare` gives a method only the training rows, with cuts from those rows."""
    result = sr.tradeoff(table, accuracy=True, folds=4, **OPTIONS)
    methods = {
        str(point.size): lambda table, size=point.size: sr.tradeoff(table, max_size=size, measure="entropy").points[-1]
        for point in result.points
    }
    study, accuracies = sr.compare(table, methods, accuracy=True, folds=4, **OPTIONS), {}
    for fold in study.folds:
        accuracies.setdefault(fold.method, []).append(statistics.fmean(fold.accuracy.values()))
    for point in result.points:
        expected = statistics.fmean(accuracies[str(point.size)]), statistics.stdev(accuracies[str(point.size)])
        assert (point.accuracy, point.accuracy_std) == pytest.approx(expected)
    assert result.full_accuracy == pytest.approx(statistics.fmean(accuracies["all attributes"]))
    best = max(result.points, key=lambda point: point.accuracy)
    threshold = best.accuracy - best.accuracy_std / math.sqrt(4)
    assert result.recommended_size == min(point.size for point in result.points if point.accuracy >= threshold) > 0
    assert result.complete and result.classifiers == ("knn", "tree", "svm")
    assert [line.split()[0] for line in result.format_lines() if "*" in line] == [str(result.recommended_size)]
    assert len(result.figure().axes) == 2


def test_random_labels_are_predicted_no_better_than_chance():
    """Selecting on all rows would leak the test rows, and give about 0.7."""
    rng = np.random.default_rng(0)
    table = sr.Table.from_arrays(rng.integers(0, 2, (100, 2000)), np.arange(100) % 2)
    points = sr.tradeoff(table, max_size=2, classifiers=DecisionTreeClassifier(), measure="majority").points
    assert points[2].accuracy < 0.6


def test_the_command_shows_accuracy_by_size_and_by_cost(run_cli, weather_file, tmp_path):
    arguments = "tradeoff", weather_file, "--classifier", "tree", "--folds", 2, "--costs", "sky=3,wind=2"
    status, out, _ = run_cli(*arguments, "--json", "-o", tmp_path / "plot.svg")
    result = json.loads(out)
    assert status == 0 and (result["folds"], result["classifiers"]) == (2, ["tree"])
    assert all(0 <= point["accuracy"] <= 1 for point in result["points"] + result["cost_points"])
    assert "held-out accuracy" in (tmp_path / "plot.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--folds 3", "only with --accuracy"),
        ("--accuracy --folds 17", "too few for 17 folds"),
        ("--accuracy --no-decision", "needs a decision"),
        ("--classifier forest", "unknown classifier"),
    ],
)
def test_invalid_options_are_rejected(run_cli, weather_file, arguments, message):
    status, out, err = run_cli("tradeoff", weather_file, *arguments.split())
    assert (status, out) == (2, "") and message in err


def test_a_failing_classifier_is_named(weather):
    with pytest.raises(sr.InputError, match="LinearRegression failed in fold 1"):
        sr.tradeoff(weather, classifiers=LinearRegression(tol=-1))


def test_a_stopped_validation_keeps_the_curve(table, monkeypatch):
    result = sr.tradeoff(table, accuracy=True, time_limit=0, **OPTIONS)
    assert not result.complete and result.recommended_size is result.points[-1].accuracy is None
    assert str(result) and len(result.figure().axes) == 1

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(tradeoff_accuracy.TradeoffValidation, "_score_set", raise_interrupt)
    with pytest.raises(sr.Interrupted) as interruption:
        sr.tradeoff(table, accuracy=True, **OPTIONS)
    assert interruption.value.result.points == sr.tradeoff(table, **OPTIONS).points
