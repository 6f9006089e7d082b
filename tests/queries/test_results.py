import json
import pickle

import numpy as np
import pytest

import satreduce as sr


@pytest.mark.parametrize(
    "function", [sr.formula, sr.discernibility_matrix, sr.covering_graph, sr.decision_rules, sr.certify_minimum]
)
def test_a_result_serializes_to_json_and_pickle(weather, function):
    result = function(weather)
    assert json.loads(json.dumps(result.to_dict()))["rows"] == 16
    assert repr(pickle.loads(pickle.dumps(result))) == str(result)


def test_attributes_spread_over_several_words_give_the_same_answers():
    rng = np.random.default_rng(0)
    narrow, decisions = rng.integers(3, size=(25, 8)), rng.integers(3, size=25)
    wide, labels = np.zeros((25, 160), int), [f"x{number}" for number in range(160)]
    wide[:, 3::20] = narrow
    answers = []
    for rows, names in ((narrow, labels[3::20]), (wide, labels)):
        table, options = sr.Table.from_arrays(rows, decisions, names=names), {"require": "x143"}
        assert sr.verify_certificate(sr.certify_minimum(table, **options).certificate, table)
        formula = sr.formula(table, reducts=True, **options)
        rules = sorted(map(str, sr.decision_rules(table, all=True, **options)))
        answers.append((formula.clauses, formula.reducts, rules, sr.covering_graph(table, **options).dominated))
    assert answers[0] == answers[1]
