"""Rules with a minimum confidence, checked against a brute force over all attribute subsets."""

import csv
import io
import json
import random
from collections import Counter
from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from oracle import find_min_weight

import satreduce as sr
from satreduce import limits
from satreduce.rules import approximate, cover, matching, subset_grouping

CONFIDENCES = "1", "0.9", "0.75", "2/3", "0.6", "0.5", "0.3"
NOISY_TEXT = "test,state\n" + "pos,ill\n" * 9 + "pos,well\n" + "neg,well\n" * 10 + "neg,ill\n"


def compute_rules(case, row, confidence):
    """Map each approximate local reduct of `row` to its rule: the conditions, the decision and the matched rows."""
    oracle, rules = case.oracle, {}
    free = sorted(oracle.all_attributes - case.forbid - case.require)
    for subset in (case.require.union(picks) for size in range(len(free) + 1) for picks in combinations(free, size)):
        matched = frozenset(oracle.compute_blocks(subset)[row])
        support = sum(oracle.decisions[other] == oracle.decisions[row] for other in matched)
        if support >= confidence * len(matched) and not any(reduct < subset for reduct in rules):
            values = oracle.rows[row]
            conditions = frozenset((a, values[a]) for a in subset if values[a] is not None or not oracle.wildcard)
            rules[subset] = conditions, str(oracle.decisions[row]), matched
    return rules


def filter_minimum_rules(case, rules):
    min_weight = min(map(case.compute_weight, rules), default=None)
    return {rule for reduct, rule in rules.items() if case.compute_weight(reduct) == min_weight}


def get_support(case, rule):
    return sum(str(case.oracle.decisions[row]) == rule[1] for row in rule[2])


def induce_rules(case, confidence, **options):
    """Run `decision_rules`, check each rule's statistics, and return the rules as `compute_rules` describes them."""
    oracle, found = case.oracle, []
    result = sr.decision_rules(case.table, min_confidence=confidence, **options, **case.options)
    totals = Counter(map(str, oracle.decisions))
    for rule in result:
        attributes = case.get_indices(condition.attribute for condition in rule.conditions)
        conditions = frozenset((a, oracle.rows[rule.row - 1][a]) for a in attributes)
        [decision], matched = rule.decisions, frozenset(oracle.compute_blocks(attributes)[rule.row - 1])
        found.append((conditions, decision, matched))
        support = get_support(case, found[-1])
        assert (rule.support, rule.matched, rule.confidence) == (support, len(matched), Fraction(support, len(matched)))
        assert rule.lift == rule.confidence / Fraction(totals[decision], totals.total())
        assert rule.laplace == Fraction(support + 1, len(matched) + len(totals))
    assert result.complete and result.count == len(found) == len(set(found))
    assert result.rows_without_rule == len(oracle.rows) - len(set().union(*(rule[2] for rule in found)))
    return set(found), result


def iter_cases(make_random_case, count):
    for seed in range(count):
        case = make_random_case(seed, ("plain", "plain", "wildcard", "radius"), "generalized-decision")
        rng = random.Random(seed)
        if rng.random() < 0.2:  # It may leave rows without a rule.
            case.forbid = frozenset([0]) - case.require
            case.options["forbid"] = [case.table.attributes[a] for a in case.forbid]
        confidence = Fraction(rng.choice(CONFIDENCES))
        yield seed, case, confidence, [compute_rules(case, row, confidence) for row in range(case.table.n_rows)]


@pytest.mark.parametrize("subset_limit", [0, 6, 999])
def test_rules_agree_with_the_definition(make_random_case, monkeypatch, subset_limit):
    """`subset_limit` makes subset grouping handle no size, the smallest sizes, or all sizes."""
    monkeypatch.setattr(subset_grouping, "_is_worthwhile", lambda count, *_: count < subset_limit)
    if subset_limit == 6:  # Pause the kernel at every node, and take the paths of large tables.
        monkeypatch.setattr(approximate, "_WORK_PER_CALL", 1)
        monkeypatch.setattr(approximate, "_MAX_DENSE_DECISIONS", 0)
        monkeypatch.setattr(matching, "_MAX_CACHE_WORDS", 0)
    for seed, case, confidence, by_row in iter_cases(make_random_case, 120):
        all_rules = {rule for rules in by_row for rule in rules.values()}
        minimum_by_row = [filter_minimum_rules(case, rules) for rules in by_row]
        minimum_rules = set().union(*minimum_by_row)
        short_rules = {rule for rules in by_row for reduct, rule in rules.items() if len(reduct) <= 2}
        assert induce_rules(case, confidence, all=True)[0] == all_rules, seed
        assert induce_rules(case, confidence, minimum=True)[0] == minimum_rules, seed
        assert induce_rules(case, confidence, max_size=2)[0] == short_rules, seed
        for options, rules in (({"all": True}, all_rules), ({"minimum": True}, minimum_rules)):
            supported = {rule for rule in rules if get_support(case, rule) >= 2}
            assert induce_rules(case, confidence, min_support=2, **options)[0] == supported, seed
        shortest = induce_rules(case, confidence)[0]
        assert shortest <= minimum_rules and all(shortest & rules for rules in minimum_by_row if rules), seed


@pytest.mark.parametrize("seed", range(4))
def test_search_agrees_with_grouping_on_tables_of_many_words(monkeypatch, seed):
    """The rules are long, a row set has several words, and for two seeds a set of attributes has too."""
    rng, is_wide = np.random.default_rng(seed), seed % 2
    X = rng.integers(0, 2 + seed // 2, (90, 70) if is_wide else (260, 9))
    table = sr.Table.from_arrays(X, (X[:, -1] + X[:, 1] + (rng.random(len(X)) < 0.2)) % 3)
    monkeypatch.setattr(approximate, "_SETS_PER_CALL", 1)
    for options in ({"max_size": 2 if is_wide else 9}, {"minimum": True, "max_size": 2 if is_wide else 9}):
        texts = set()
        for uses_grouping in (False, True):
            monkeypatch.setattr(subset_grouping, "_is_worthwhile", lambda *_, answer=uses_grouping: answer)
            texts.add(sr.decision_rules(table, min_confidence=0.6, **options).to_text("csv"))
        assert len(texts) == 1 and texts.pop().count("\n") > 3


@pytest.mark.parametrize("is_greedy", [False, True])
def test_a_cover_has_the_fewest_rules(make_random_case, monkeypatch, is_greedy):
    if is_greedy:
        monkeypatch.setattr(cover, "_MAX_ENUMERATION_WORK", -1)
        monkeypatch.setattr(cover, "_MAX_GREEDY_PASSES", 2)
    for seed, case, confidence, by_row in iter_cases(make_random_case, 150):
        min_support = 1 + seed % 3 // 2
        all_rules = {rule for rules in by_row for rule in rules.values() if get_support(case, rule) >= min_support}
        rules, result = induce_rules(case, confidence, cover=True, min_support=min_support)
        row_sets = {rule[2] for rule in all_rules}
        covered, coverable = set().union(*(rule[2] for rule in rules)), set().union(*row_sets)
        seed_rows = {row for row, row_rules in enumerate(by_row) if row_rules and min_support == 1}
        assert rules <= all_rules and covered >= (seed_rows if is_greedy else coverable), seed
        maximal_sets = [rows for rows in row_sets if not any(rows < other for other in row_sets)]
        clauses = {frozenset(index for index, rows in enumerate(maximal_sets) if row in rows) for row in coverable}
        min_count = find_min_weight(clauses, None)[1]
        assert result.lower_bound <= min_count, seed
        assert is_greedy or (result.count, result.status) == (min_count, "optimal"), seed


def test_a_row_with_only_a_rule_that_greedy_growth_misses_is_covered(monkeypatch):
    """`a` separates more rows from the first row, but only `b` reaches the confidence."""
    monkeypatch.setattr(cover, "_MAX_ENUMERATION_WORK", -1)
    rows = [[0, 0]] * 2 + [[1, 0]] * 6 + [[1, 1]] * 9
    table = sr.Table.from_arrays(rows, list("pq" + "p" * 6 + "q" * 9), names="ab")
    result = sr.decision_rules(table, min_confidence=0.8, cover=True)
    assert [rule.premise for rule in result] == ["b = 0", "b = 1"] and result.rows_without_rule == 0


def test_the_confidence_is_compared_exactly(read_table_text):
    table = read_table_text(NOISY_TEXT)
    counts = [
        sr.decision_rules(table, min_confidence=value).count for value in (0.9, "0.9" + "0" * 40 + "1", "10/11", 1)
    ]
    assert counts == [2, 1, 1, 0]


def test_outputs_have_lift_and_laplace(run_cli, write_table_file, tmp_path):
    path, rules_path = write_table_file(NOISY_TEXT), tmp_path / "rules.json"
    text = run_cli("rules", path, "--min-confidence", 0.9, "--cover")[1]
    assert "if test = pos then state = ill  (support 9, confidence 0.9, lift 1.89, Laplace 0.833, coverage 0.9)" in text
    assert "proven fewest" in text and "confidence at least 0.9" in text
    first, _ = csv.DictReader(io.StringIO(run_cli("rules", path, "--min-confidence", 0.9, "--format", "csv")[1]))
    assert (first["lift"], first["laplace"], first["weight"]) == ("1.89", "0.833333", "")
    run_cli("rules", path, "--min-confidence", 0.9, "-o", rules_path)
    stored = json.loads(rules_path.read_text())
    assert (stored["min_confidence"], stored["rules"][0]["lift"], stored["rules"][0]["matched"]) == (0.9, 1.89, 10)
    assert sr.predict(rules_path, path).accuracy == 19 / 21


def test_probabilities_are_the_confidences():
    X, y = [["pos"]] * 10 + [["neg"]] * 11, ["ill"] * 9 + ["well"] * 11 + ["ill"]
    with pytest.warns(UserWarning, match="inconsistent"):
        model = sr.RuleClassifier(min_confidence=0.8).fit(X, y)
    assert model.predict_proba([["pos"], ["neg"]]) == pytest.approx(np.array([[0.9, 0.1], [1 / 11, 10 / 11]]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("0", "above 0"),
        ("90", "such as 0.9"),
        ("high", "must be a number"),
        ("auto --all", "give a number"),
        ("auto --radius 0.1", "does not support --radius"),
    ],
)
def test_invalid_confidences_are_rejected(run_cli, weather_file, arguments, message):
    status, out, err = run_cli("rules", weather_file, "--min-confidence", *arguments.split())
    assert (status, out) == (2, "") and message in err


def test_too_many_rules_of_one_row_are_refused(weather, monkeypatch):
    monkeypatch.setattr(subset_grouping, "_is_worthwhile", lambda *_: False)
    monkeypatch.setattr(limits, "MAX_RULES", 2)
    with pytest.raises(sr.LimitError, match="a row has more than 2 rules"):
        sr.decision_rules(weather, all=True, min_confidence=0.9)
