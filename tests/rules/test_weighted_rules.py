"""The rules of `min_confidence="auto"`, and the default `RuleClassifier`."""

import json
import math
from collections import Counter
from decimal import Decimal

import numpy as np
import pandas
import pytest

import satreduce as sr
from satreduce import limits
from satreduce.rules import weighted_search
from satreduce.table import auto_cuts


def make_mixed_frame(seed, row_count=400):
    """Return a measurement, integer codes, words and a flag, with missing values, and three noisy classes."""
    rng = np.random.default_rng(seed)
    x, code, word = (
        rng.normal(size=row_count).round(2),
        rng.integers(0, 6, row_count),
        rng.choice(list("pqrs"), row_count),
    )
    flag, is_missing = rng.integers(0, 2, row_count), rng.random((3, row_count)) < 0.15
    labels = np.where((abs(x) < 0.6) & (word != "p"), "a", np.where((code > 2) & (flag == 1) | (code == 1), "b", "c"))
    labels = np.where(is_missing[0] & (seed % 2 > 0), "b", labels)
    frame = pandas.DataFrame({"x": x, "code": code, "word": word}).mask(is_missing.T).assign(flag=flag)
    return frame.assign(y=np.where(rng.random(row_count) < 0.1, rng.choice(list("abc"), row_count), labels))


def is_satisfied(condition, value, wildcard):
    if pandas.isna(value):
        return wildcard or (condition["operator"] == "!=") != (condition["value"] == "?")
    if condition["operator"] != "in":
        text = value if isinstance(value, str) else f"{value:g}"
        return (text == condition["value"]) == (condition["operator"] == "=")
    (low, high), number = map(Decimal, condition["value"][1:-1].split(", ")), Decimal(str(value))
    return (low < number or (low == number and condition["value"][0] == "[")) and number <= high


@pytest.mark.parametrize("options", [{}, {"missing": "wildcard"}, {"discretize": "uniform:7"}, {"nominal": "code"}])
def test_stored_rules_follow_their_documented_meaning(options, tmp_path):
    operators = set()
    for seed in range(6):
        frame, path = make_mixed_frame(seed), tmp_path / "rules.json"
        sr.decision_rules(table := sr.Table.from_frame(frame), min_confidence="auto", **options).write(path)
        stored, result, counts = json.loads(path.read_text()), sr.predict(path, table), Counter()
        for row, prediction, fired in zip(frame.to_dict("records"), result.predictions, result.fired, strict=True):
            scores, expected_fired = dict(stored["intercepts"]), []
            for number, rule in enumerate(stored["rules"], 1):
                if all(is_satisfied(c, row[c["attribute"]], "missing" in options) for c in rule["conditions"]):
                    scores[rule["decisions"][0]] += rule["weight"]
                    expected_fired.append(number)
                    counts.update([(number, "matched"), (number, row["y"])])
            assert fired == tuple(expected_fired) and scores[prediction] > max(scores.values()) - 1e-6
        for number, rule in enumerate(stored["rules"], 1):
            assert (rule["matched"], rule["support"]) == (counts[number, "matched"], counts[number, *rule["decisions"]])
            assert rule["lift"] > 1 and rule["weight"] > 0 and number in result.fired[rule["row"] - 1]
            assert "missing" not in options or all(condition["value"] != "?" for condition in rule["conditions"])
            operators |= {condition["operator"] for condition in rule["conditions"]}
        assert result.defaulted == result.unmatched == stored["rows_without_rule"] and result.accuracy > 0.65
    assert operators == {"=", "!=", "in"}


@pytest.mark.parametrize("noise_rate", [0, 0.05, 0.2])
@pytest.mark.parametrize("row_count", [600, 12_000])
def test_label_noise_costs_little_accuracy_and_adds_few_rules(noise_rate, row_count, monkeypatch):
    """On the larger table, cuts are chosen and rules are grown on samples."""
    monkeypatch.setattr(auto_cuts, "_MAX_ROWS", 5000)
    accuracies = []
    for seed in range(6 if row_count < 1000 else 1):
        rng = np.random.default_rng(seed)
        X = np.hstack([rng.integers(0, 3, (row_count + 2000, 4)), rng.random((row_count + 2000, 4))])
        y = (X[:, 0] == 1) & (X[:, 4] > 0.3) | (X[:, 1] == 2)
        model = sr.RuleClassifier().fit(X[2000:], y[2000:] ^ (rng.random(row_count) < noise_rate))
        accuracies.append(model.score(X[:2000], y[:2000]))
        probabilities = model.predict_proba(X[:2000])
        assert np.median(probabilities.max(axis=1)) == pytest.approx(1 - noise_rate, abs=0.07)
        assert (model.classes_[probabilities.argmax(axis=1)] == model.predict(X[:2000])).all() and len(
            model.rules_
        ) <= 8
    assert np.mean(accuracies) > 0.97


def test_an_inconsistent_table_gets_a_rule_for_each_class():
    X, y = [["pos"]] * 10 + [["neg"]] * 11, ["ill"] * 9 + ["well"] * 11 + ["ill"]
    model = sr.RuleClassifier().fit(X, y)
    assert [(rule.premise, *rule.decisions) for rule in model.rules_] == [("x0 = pos", "ill"), ("x0 = neg", "well")]
    assert model.score(X, y) == 19 / 21 and 0.7 < model.predict_proba([["pos"]])[0, 0] <= 0.9


@pytest.mark.parametrize(("parity_size", "is_numeric"), [(2, False), (3, False), (5, False), (2, True)])
def test_attributes_that_matter_only_together_are_found(parity_size, is_numeric):
    X = np.random.default_rng(0).random((1600, 12))
    y = (X[:, -parity_size:] > 0.5).sum(axis=1) % 2
    X = X if is_numeric else X > 0.5
    assert sr.RuleClassifier().fit(X[:800], y[:800]).score(X[800:], y[800:]) > (0.9 if is_numeric else 0.999)


def test_an_identifier_is_named_and_never_a_condition():
    frame = make_mixed_frame(0).sort_values("y").assign(number=range(400), name=[f"P{row}" for row in range(400)])
    with pytest.warns(UserWarning, match="identifier.*: number, name") as records:
        model = sr.RuleClassifier().fit(frame.drop(columns="y"), frame.y)
    assert len(records) == 1
    assert {condition.attribute for rule in model.rules_ for condition in rule.conditions} <= {*frame.columns[:4]}


def test_limits_on_rules_hold():
    table = sr.Table.from_frame(make_mixed_frame(0))
    rules = sr.decision_rules(table, min_confidence="auto", max_size=1, min_support=60, forbid="x").rules
    assert rules and all(rule.support >= 60 and len(rule.conditions) == 1 for rule in rules)
    assert all(rule.conditions[0].attribute != "x" for rule in rules)
    assert sr.decision_rules(table, min_confidence="auto", max_size=0).count == 0


@pytest.mark.parametrize("options", [{"min_confidence": None}, {"costs": {"sky": 2}}, {"cover": False}])
def test_certain_rules_remain_available(weather, options):
    frame = weather.to_frame()
    model = sr.RuleClassifier(**options).fit(frame.drop(columns="hike"), frame.hike)
    assert {rule.confidence for rule in model.rules_} == {1} and model.score(
        frame.drop(columns="hike"), frame.hike
    ) == 1


@pytest.mark.parametrize(("X", "y"), [([[1], [2]], "aa"), ([[1], [1], [1]], "abb"), ([[None], [None], [None]], "abb")])
def test_without_evidence_the_commonest_class_is_predicted(X, y):
    assert set(sr.RuleClassifier().fit(X, list(y)).predict(X)) == {y[-1]}


def test_a_stopped_search_keeps_its_rules(monkeypatch):
    table = sr.Table.from_frame(make_mixed_frame(0))
    assert not sr.decision_rules(table, min_confidence="auto", time_limit=0).complete

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(weighted_search.WeightedRuleSearch, "_revise_rules", raise_interrupt)
    with pytest.raises(sr.Interrupted) as interruption:
        sr.decision_rules(table, min_confidence="auto")
    assert not interruption.value.result.complete and sr.predict(interruption.value.result, table).accuracy > 0.7


def test_the_work_limit_gives_the_same_usable_rules_on_every_run(monkeypatch):
    table = sr.Table.from_frame(make_mixed_frame(0))
    unlimited = sr.decision_rules(table, min_confidence="auto")
    monkeypatch.setattr(weighted_search, "_MAX_WORK", 2_000_000)
    first, second = (sr.decision_rules(table, min_confidence="auto") for _ in range(2))
    assert first.rules == second.rules != unlimited.rules and sr.predict(first, table).accuracy > 0.7
    assert sr.decision_rules(table, min_confidence="auto", time_limit=1e6).rules == unlimited.rules


def test_too_many_scores_are_refused(weather, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SCORES", 31)
    with pytest.raises(sr.LimitError, match="rows times decisions"):
        sr.decision_rules(weather, min_confidence="auto")


def test_a_file_with_invalid_weights_is_rejected(weather, write_table_file):
    stored = sr.decision_rules(weather, min_confidence="auto").to_dict()
    for change in ({"intercepts": None}, {"intercepts": {"yes": math.inf}}, {"noise_rate": 2}):
        with pytest.raises(sr.InputError, match="not a file of rules"):
            sr.predict(write_table_file(json.dumps(stored | change), "rules.json"), weather)
