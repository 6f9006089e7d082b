"""Classifying new rows, from results, from files and through scikit-learn."""

import json
import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pandas
import pytest
from sklearn.utils.estimator_checks import check_estimator

import satreduce as sr
from satreduce.rules import voting


def compute_expected_vote(rules, decisions, row):
    """Return the decisions that tie for the most votes on `row` by docs/rules.md, and the rules that fire."""
    met_counts = [sum(row[condition.attribute] == condition.value for condition in rule.conditions) for rule in rules]
    distances = [
        len(rule.conditions) - met_count if met_count or not rule.conditions else 99
        for rule, met_count in zip(rules, met_counts, strict=True)
    ]
    votes = Counter(dict.fromkeys(decisions, 0))
    for rule, met_count, distance in zip(rules, met_counts, distances, strict=True):
        for value, count in rule.decision_counts.items() if distance == min(distances) else ():
            votes[value] += count * (met_count / len(rule.conditions) if distance else 1)
    winners = {value for value in decisions if votes[value] > max(votes.values()) - 1e-4}
    return winners, tuple(number for number, distance in enumerate(distances, 1) if not distance)


@pytest.mark.parametrize("options", [{}, {"cover": True}, {"min_support": 3}, {"all": True}])
def test_votes_follow_the_documented_rule(options, monkeypatch):
    monkeypatch.setattr(voting, "_CELLS_PER_BATCH", 20)
    for seed in range(15):
        rng = np.random.default_rng(seed)
        labels, new_rows = rng.choice(list("xyz"), 30), rng.choice(list("abcd"), (40, 4))
        table = sr.Table.from_arrays(rng.choice(list("abc"), (30, 4)), labels, names="pqrs")
        rules = sr.decision_rules(table, **options)
        result = sr.predict(rules, sr.Table.from_arrays(new_rows[:, ::-1], names="SRQP"))
        for row, value, fired in zip(new_rows, result.predictions, result.fired, strict=True):
            winners, expected_fired = compute_expected_vote(
                rules.rules, Counter(labels), dict(zip("pqrs", row, strict=True))
            )
            assert value in winners and fired == expected_fired
        assert result.unmatched == result.fired.count(()) and result.accuracy is None


def test_each_rule_fires_on_as_many_training_rows_as_its_support(make_random_case, tmp_path):
    for seed in range(80):
        case = make_random_case(seed, ("plain", "wildcard", "radius"), "generalized-decision")
        (rules := sr.decision_rules(case.table, **case.options)).write(tmp_path / "rules.json")
        result = sr.predict(tmp_path / "rules.json", case.table)
        counts = Counter(number for fired in result.fired for number in fired)
        assert [counts[number + 1] for number in range(rules.count)] == [rule.support for rule in rules], seed
        assert result.unmatched == rules.rows_without_rule


def test_new_rows_may_differ_in_delimiter_column_order_and_missing_tokens(run_cli, write_table_file, tmp_path):
    training = write_table_file(
        "dose,code,ok\n1,3.1,no\n2,3.1,no\n8,3.1,yes\n9,3.1,yes\n1,3.10,odd\n8,3.10,odd\n?,3.1,gap\n"
    )
    rules = tmp_path / "rules.json"
    assert run_cli("rules", training, "--discretize", "uniform:2", "--nominal", "code", "-o", rules)[0] == 0
    new_rows = write_table_file("Code;OK;Dose\n3.1;;5\n3.1;yes;5.000001\n3.10;no;-70\n3.1;;NA\n", "new.csv")
    result = json.loads(run_cli("predict", rules, new_rows, "--json")[1])
    assert (result["predictions"], result["unmatched"], result["accuracy"]) == (["no", "yes", "odd", "gap"], 0, 0.5)
    assert "no column named 'dose'" in run_cli("predict", rules, write_table_file("code,n\n3.1,1\n", "new.csv"))[2]
    assert "not a number" in run_cli("predict", rules, write_table_file("code,dose\n3.1,1\n3.1,high\n", "new.csv"))[2]
    with pytest.raises(sr.InputError, match="no_decision=True"):
        sr.predict(rules, sr.read_table(write_table_file("code,dose,ok\n3.1,1,\n3.1,2,no\n", "new.csv")))


def test_an_invalid_rules_file_gives_one_message(run_cli, weather, weather_file, write_table_file):
    stored = sr.decision_rules(weather).to_dict()
    interval = [
        {"conditions": [{"attribute": "sky", "operator": "in", "value": "(1; 2]"}], "decision_counts": {"no": 1}}
    ]
    for change in ({"version": 3}, {"rules": 3}, {"rules": [{}]}, {"rules": interval}, {"rules": [], "training": None}):
        status, _, err = run_cli("predict", write_table_file(json.dumps(stored | change), "rules.json"), weather_file)
        assert status == 2 and err.count("\n") == 1
    assert "not a file of rules" in run_cli("predict", weather_file, weather_file)[2]


def test_the_classifier_passes_the_estimator_checks():
    results = check_estimator(sr.RuleClassifier(), on_fail=None, on_skip=None)
    assert [(check["check_name"], check["exception"]) for check in results if check["status"] == "failed"] == []


def test_the_classifier_discretises_only_continuous_columns():
    rng = np.random.default_rng(0)
    frame = pandas.DataFrame({"a": rng.integers(0, 2, 200), "b": rng.integers(0, 2, 200), "x": rng.random(200)})
    labels = np.where(frame.x > 0.8, 7, frame.a ^ frame.b)
    model = pickle.loads(pickle.dumps(sr.RuleClassifier().fit(frame, labels)))
    assert list(model.result_.cuts) == ["x"] and len(model.rules_) == 5
    new_rows = pandas.DataFrame({"a": [1.0, 1.0, 0.0], "b": [0, 1, 5], "x": [0.1, 0.2, 3]})
    assert model.predict(new_rows).tolist() == [1, 0, 7] and model.fired_rules(new_rows)[2][0].premise.startswith(
        "x in (0."
    )


def test_new_rows_may_have_another_letter_case_or_date_spelling(run_cli, write_table_file, tmp_path):
    rules = tmp_path / "rules.json"
    rows = "Red,2024-01-31,a,Yes,P\nBlue,2024-01-31,a,Yes,Q\nRed,2024-02-20,a,Yes,R\nRed,2024-01-31,A,Yes,S\n"
    run_cli("rules", write_table_file(f"hue,day,gene,ok,kind\n{rows}Red,2024-01-31,a,No,T\n"), "-o", rules)
    rows = "RED,31/1/2024,a,YES,p\nblue,,a,yes,q\nred,20 Feb 2024,a,yes,r\nred,31/1/2024,A,yes,s\n"
    new_rows = write_table_file(f"hue,day,gene,ok,kind\n{rows}red,?,a,NO,t\n", "new.csv")
    result = json.loads(run_cli("predict", rules, new_rows, "--json")[1])
    assert (result["predictions"], result["accuracy"]) == (list("PQRST"), 1)
    assert list(map(len, result["fired"])) == [1] * 5


def test_predictions_are_written_but_never_overwrite_an_input(run_cli, write_table_file, tmp_path):
    rules, output_path = tmp_path / "rules.json", tmp_path / "out.csv"
    run_cli("rules", table := write_table_file("a,b,d\nx,u,=1+1\ny,v,no\n"), "--all", "-o", rules)
    assert "accuracy 1" in run_cli("predict", rules, table, "-o", output_path)[2]
    assert output_path.read_text() == "row,d,rules\n1,'=1+1,1 2\n2,no,3 4\n"
    for path in (rules, table):
        before = Path(path).read_text()
        assert run_cli("predict", rules, table, "-o", path)[0] == 2 and Path(path).read_text() == before


def test_the_confusion_matrix_counts_each_row_with_a_decision(run_cli, write_table_file, tmp_path):
    rules = tmp_path / "rules.json"
    run_cli("rules", write_table_file("a,d\nx,yes\nx,yes\ny,no\n"), "-o", rules)
    new_rows = write_table_file("a,d\nx,YES\nx,yes\nx,no\ny,no\ny,maybe\ny,\n", "new.csv")
    expected = {"yes": {"yes": 2, "no": 0}, "no": {"yes": 1, "no": 1}, "maybe": {"yes": 0, "no": 1}}
    assert json.loads(run_cli("predict", rules, new_rows, "--json")[1])["confusion_matrix"] == expected
    lines = run_cli("predict", rules, new_rows)[1].splitlines()
    assert [line.split()[-3:] for line in lines[-5:-1]] == [
        ["predicted", "yes", "no"],
        *([decision, *map(str, cells.values())] for decision, cells in expected.items()),
    ]
    assert lines[-1].endswith("accuracy 0.6")
    assert sr.predict(rules, write_table_file("a\nx\n", "new.csv")).confusion_matrix is None


def test_a_confusion_matrix_of_many_decisions_omits_zeros():
    table = sr.Table.from_arrays([[f"v{row}"] for row in range(40)], [f"d{row}" for row in range(40)])
    result = sr.predict(sr.decision_rules(table), table)
    assert result.confusion_matrix == {f"d{row}": {f"d{row}": 1} for row in range(40)}
    assert len(result.format_summary()) == 1
