"""Rule induction, checked against a brute force from the definition of a local reduct."""

import csv
import io
import json
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from oracle import find_min_weight, find_minimal_sets

import satreduce as sr
from satreduce import limits
from satreduce.rules import cover, local_reducts, matching, single_word_search, subset_grouping


def compute_local_rules(case, row):
    """Map each local reduct of `row` to its rule key: the (attribute, value) conditions and the conclusion."""
    oracle = case.oracle

    def compute_conclusion(attributes):
        return frozenset(str(oracle.decisions[other]) for other in oracle.compute_blocks(attributes)[row])

    conclusion, values = compute_conclusion(oracle.all_attributes), oracle.rows[row]
    if 1 < len(conclusion) == len(set(oracle.decisions)):
        return {}
    reducts = find_minimal_sets(
        lambda subset: compute_conclusion(subset) == conclusion, oracle.all_attributes - case.forbid, case.require
    )
    return {
        reduct: (frozenset((a, values[a]) for a in reduct if values[a] is not None or not oracle.wildcard), conclusion)
        for reduct in reducts
    }


def filter_minimum_rules(case, rules):
    """Return the items of `rules`, a result of `compute_local_rules`, that have the minimum weight."""
    min_weight = min(map(case.compute_weight, rules), default=None)
    return {reduct: key for reduct, key in rules.items() if case.compute_weight(reduct) == min_weight}


def is_satisfied(condition, value, wildcard):
    if value is None or condition.value == "?":
        return wildcard or (value is None and condition.value == "?")
    if condition.operator == "=":
        return condition.value == str(value)
    low, high = map(Fraction, condition.value.strip("[]").split(", "))
    return low <= value <= high


def find_matched_rows(case, key):
    """Return the rows that are indiscernible, on the attributes of the rule `key`, from a row with its values."""
    conditions, rows = key[0], case.oracle.rows
    seed_row = next(index for index, row in enumerate(rows) if all(row[a] == value for a, value in conditions))
    return frozenset(case.oracle.compute_blocks(frozenset(a for a, _ in conditions))[seed_row])


def induce_rule_keys(case, **options):
    """Run `decision_rules`, check each rule's statistics against its conditions, and return the rule keys."""
    oracle, keys = case.oracle, []
    result = sr.decision_rules(case.table, **options, **case.options)
    assert result.complete and result.count == len(result.rules)
    for rule in result:
        conditions = {case.table.attributes.index(condition.attribute): condition for condition in rule.conditions}
        counts = Counter(
            str(decision)
            for row, decision in zip(oracle.rows, oracle.decisions, strict=True)
            if all(is_satisfied(condition, row[a], oracle.wildcard) for a, condition in conditions.items())
        )
        assert counts == rule.decision_counts and rule.confidence == 1
        assert rule.coverage == Fraction(counts.total(), sum(str(d) in counts for d in oracle.decisions))
        keys.append((frozenset((a, oracle.rows[rule.row - 1][a]) for a in conditions), frozenset(counts)))
    assert len(set(keys)) == len(keys)
    matched_rows = set().union(*(find_matched_rows(case, key) for key in keys))
    assert result.rows_without_rule == len(oracle.rows) - len(matched_rows)
    return set(keys)


@pytest.mark.parametrize("engine", ["search", "maxsat"])
def test_rules_agree_with_the_definition(make_random_case, engine):
    for seed in range(90):
        case = make_random_case(
            seed + 1000 * (engine == "search"), ("plain", "wildcard", "radius"), "generalized-decision"
        )
        by_row = [compute_local_rules(case, row) for row in range(case.table.n_rows)]
        minimum_by_row = [set(filter_minimum_rules(case, rules).values()) for rules in by_row]
        assert induce_rule_keys(case, all=True, engine=engine) == {key for rules in by_row for key in rules.values()}
        assert induce_rule_keys(case, minimum=True, engine=engine) == set().union(*minimum_by_row)
        assert induce_rule_keys(case, max_size=2, engine=engine) == {
            key for rules in by_row for reduct, key in rules.items() if len(reduct) <= 2
        }
        shortest = induce_rule_keys(case, engine=engine)
        assert shortest <= set().union(*minimum_by_row) and all(shortest & keys for keys in minimum_by_row if keys)


@pytest.mark.parametrize(
    "options", [{"all": True}, {"max_size": 2}, {"minimum": True}, {"minimum": True, "max_size": 1}]
)
def test_grouping_and_searching_list_the_same_rules(make_random_case, monkeypatch, options):
    for seed in range(60):
        case, texts = make_random_case(seed, ("plain",), "generalized-decision"), set()
        for limit in (0, 6, 999):
            monkeypatch.setattr(subset_grouping, "_is_worthwhile", lambda count, *_, limit=limit: count < limit)
            texts.add(sr.decision_rules(case.table, **options, **case.options).to_text("csv"))
        assert len(texts) == 1


@pytest.mark.parametrize("subset_limit", [0, 6, 999])
def test_default_rules_have_minimum_weight_and_maximum_support(make_random_case, monkeypatch, subset_limit):
    """`subset_limit` makes subset grouping handle no size, the smallest sizes, or all sizes."""
    monkeypatch.setattr(subset_grouping, "_is_worthwhile", lambda count, *_: count < subset_limit)
    for seed in range(120):
        case = make_random_case(seed, ("plain",), "generalized-decision")
        by_row = [filter_minimum_rules(case, compute_local_rules(case, row)) for row in range(case.table.n_rows)]
        keys = induce_rule_keys(case)
        assert keys <= {key for rules in by_row for key in rules.values()}
        assert all(keys & set(rules.values()) for rules in by_row if rules)
        for rule in sr.decision_rules(case.table, **case.options):
            supports = [len(case.oracle.compute_blocks(reduct)[rule.row - 1]) for reduct in by_row[rule.row - 1]]
            assert rule.support == max(supports), seed


@pytest.mark.parametrize("is_greedy", [False, True])
def test_a_cover_has_the_fewest_rules(make_random_case, monkeypatch, is_greedy):
    if is_greedy:
        monkeypatch.setattr(cover, "_MAX_ENUMERATION_WORK", -1)
        monkeypatch.setattr(cover, "_MAX_GREEDY_PASSES", 2)
        monkeypatch.setattr(matching, "_MAX_CACHE_WORDS", 0)
    for seed in range(150):
        case = make_random_case(seed, ("plain", "plain", "wildcard", "radius"), "generalized-decision")
        min_support = 1 + seed % 3 // 2
        all_keys = {key for row in range(case.table.n_rows) for key in compute_local_rules(case, row).values()}
        rows_by_key = {key: rows for key in all_keys if len(rows := find_matched_rows(case, key)) >= min_support}
        row_sets = set(rows_by_key.values())
        maximal_sets = [rows for rows in row_sets if not any(rows < other for other in row_sets)]
        keys = induce_rule_keys(case, cover=True, min_support=min_support)
        covered = set().union(*map(rows_by_key.get, keys))
        seed_rows = {row for row in range(case.table.n_rows) if min_support == 1 and compute_local_rules(case, row)}
        assert keys <= rows_by_key.keys() and covered >= (seed_rows if is_greedy else set().union(*maximal_sets)), seed
        clauses = {frozenset(index for index, rows in enumerate(maximal_sets) if row in rows) for row in covered}
        result = sr.decision_rules(case.table, cover=True, min_support=min_support, **case.options)
        assert result.lower_bound <= find_min_weight(clauses, None)[1] <= result.count, seed
        assert (result.status == "optimal") == (result.lower_bound == result.count) >= (not is_greedy)


def test_single_word_search_agrees_with_the_general_solver(monkeypatch):
    rng = np.random.default_rng(0)
    table = sr.Table.from_arrays(rng.integers(0, 2, (300, 14)), rng.integers(0, 3, 300))
    monkeypatch.setattr(subset_grouping, "_is_worthwhile", lambda *_: False)
    texts = [sr.decision_rules(table, jobs=jobs).to_text("csv") for jobs in (1, 3)]
    monkeypatch.setattr(local_reducts, "_MAX_TIES", 2)
    lengths = {rule.row: len(rule.conditions) for rule in sr.decision_rules(table)}
    for rule in sr.decision_rules(table, minimum=True):
        assert lengths.get(rule.row, len(rule.conditions)) == len(rule.conditions)
    monkeypatch.undo()
    monkeypatch.setattr(subset_grouping, "_is_worthwhile", lambda *_: False)
    monkeypatch.setattr(single_word_search, "_MAX_WORK", 0)
    assert texts[0] == texts[1] == sr.decision_rules(table).to_text("csv")


def test_rule_text_format():
    table = sr.Table.from_arrays([[1.0], [1.0], [2.5], [9.0]], ["a", "b", "b", "c d"], names=["x"])
    assert [str(rule).split("  ")[0].replace(table.decision.name, "y") for rule in sr.decision_rules(table)] == [
        "if x = 2.5 then y = b",
        "if x = 1 then y in {a, b}",
        'if x = 9 then y = "c d"',
    ]
    assert sr.decision_rules(table, discretize="uniform:2").rules[0].premise == "x in (-inf, 5]"
    assert sr.decision_rules(table, radius=0.1).rules[-1].premise == "x in [8.2, 9.8]"
    assert sr.decision_rules(table.take([0])).rules[0].premise == "true"


def test_csv_escapes_spreadsheet_formulas(special_names_table):
    rules = sr.decision_rules(special_names_table)
    rows = list(csv.DictReader(io.StringIO(rules.to_text("csv"))))
    assert len(rows) == rules.count == 13
    assert "'=1+1 = 1" in [row["conditions"] for row in rows]
    assert json.loads(rules.to_text("json")) == rules.to_dict()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--dominance", "at least"),
        ("--epsilon 0.1", "one row"),
        ("--criterion pairwise", "generalized"),
        ("--no-decision", "decision column"),
        ("--forbid sky", "rows 8 and 11"),
        ("--max-size -1", "at least 0"),
    ],
)
def test_invalid_options_are_rejected(run_cli, weather_file, arguments, message):
    status, out, err = run_cli("rules", weather_file, *arguments.split())
    assert (status, out) == (2, "") and message in err


def test_rules_command(run_cli, weather_file, tmp_path, monkeypatch):
    assert "if wind = gale then hike = no  (support 4," in run_cli("rules", weather_file)[1]
    assert run_cli("rules", weather_file, "--all", "-o", tmp_path / "r.csv")[:2] == (0, "")
    assert (tmp_path / "r.csv").read_text().startswith("conditions,conclusion,")
    status, out, _ = run_cli("rules", weather_file, "--json", "--time-limit", 0)
    assert (status, json.loads(out)["complete"]) == (3, False)
    monkeypatch.setattr(limits, "MAX_RULES", 5)
    assert "limit of 5 rules" in run_cli("rules", weather_file, "--all")[2]
