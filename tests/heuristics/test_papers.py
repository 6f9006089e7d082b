"""The heuristics reproduce every run and printed value of the papers' examples, as reconstructed in papers/."""

import csv
import json
from collections import Counter
from fractions import Fraction
from itertools import combinations
from math import comb
from pathlib import Path

import pytest

import satreduce as sr
from satreduce.problem.definition import define_problem
from satreduce.problem.problems import build_problem
from satreduce.problem.spec import Spec
from satreduce.runtime.context import SolveContext

PAPERS_DIRECTORY = Path(__file__).with_name("papers")
EXPECTED = json.loads((PAPERS_DIRECTORY / "expected.json").read_text(encoding="utf-8"))
CASES = [name for name in EXPECTED if not name.startswith("_")]
REVERSE_DELETION_RUN = "(deleting in reverse order)"


def load_case(name):
    case = EXPECTED[name]
    table = sr.read_table(PAPERS_DIRECTORY / case["file"], decision=case["decision"], no_decision=not case["decision"])
    return table, case


def list_picks(table, method, **options):
    return list(sr.heuristic_reduct(table, method, **options).attributes)


def list_representatives(table):
    return (build_problem(define_problem(table, Spec()), SolveContext()).relation.classes.first_rows + 1).tolist()


@pytest.mark.parametrize("name", CASES)
def test_reducts_core_and_measures_match_the_case(name):
    table, case = load_case(name)
    options = {"criterion": case["criterion"]}
    assert sorted(map(list, sr.iter_reducts(table, **options))) == sorted(case["reducts"])
    assert list(sr.core(table, **options)) == case["core"]
    assert sr.minimum_reduct(table, **options).size == case["minimum_size"]
    if "G" in case:
        assert {a: sr.discernibility_g(table, a) for a in table.attributes} == case["G"]
    if "frequencies" in case:
        assert sr.attribute_frequencies(table) == case["frequencies"]
        assert sr.heuristic_reduct(table, "frequency", steps=True).steps[0].scores == case["frequencies"]
        assert list(sr.positive_region(table)) == case["positive_region"]
    if "pairs_after_each_pick" in case:
        steps = sr.heuristic_reduct(table, "entropy", steps=True).to_dict()["steps"]
        assert [step["pairs"] for step in steps] == case["pairs_after_each_pick"]
        assert [step["measures"]["pairs_left"] for step in steps] == [len(step["pairs"]) for step in steps]


@pytest.mark.parametrize(
    ("name", "run"), [(name, run) for name in CASES for run in EXPECTED[name]["runs"] if run != REVERSE_DELETION_RUN]
)
def test_picks_and_verdict_match_the_recorded_run(name, run):
    table, case = load_case(name)
    verdict = sr.check_heuristic(table, run.split()[0], prune="--prune" in run)
    assert verdict.criterion == case["criterion"]
    actual = {"picks": list(verdict.attributes), "is_reduct": verdict.is_reduct, "is_minimum": verdict.is_minimum}
    assert actual == case["runs"][run]
    assert bool(verdict.redundant) != verdict.is_reduct
    assert verdict.gap == verdict.size - case["minimum_size"]


def test_deleting_in_reverse_gives_another_reduct():
    table, case = load_case("yang_deletion_order")
    remaining = list_picks(table, "frequency")
    for attribute in reversed(remaining.copy()):
        if attribute in sr.check_reduct(table, remaining).redundant:
            remaining.remove(attribute)
    verdict = sr.check_reduct(table, remaining)
    assert {"picks": remaining, "is_reduct": verdict.is_reduct, "is_minimum": verdict.is_minimum} == case["runs"][
        REVERSE_DELETION_RUN
    ]


def test_li_ren_and_jin_example_matches_the_printed_values():
    table, case = load_case("li_example")
    printed = case["printed"]
    assert table.n_rows == printed["objects"]
    assert list_representatives(table) == printed["representatives"]
    assert list(sr.core(table)) == printed["core"]
    for entry in printed["D"]:
        actual = {pair: sr.discernibility_d(table, pair.split(","), given=entry["given"]) for pair in entry["values"]}
        assert actual == entry["values"]
    for entry in printed["K2"]:
        pairs = combinations([a for a in table.attributes if a not in entry["given"]], 2)
        assert max(sr.discernibility_d(table, pair, given=entry["given"]) for pair in pairs) == entry["value"]
    assert list_picks(table, "single-dependency") == printed["algorithm_1"]
    assert list_picks(table, "dual-dependency") == printed["algorithm_2"]
    (step,) = sr.heuristic_reduct(table, "dual-dependency", steps=True).steps
    assert step.measures == {"D": printed["K2"][0]["value"], "G": 6 * 5, "pairs_left": 0}


@pytest.mark.parametrize(
    ("name", "method"), [("yang_example_static", "frequency-static"), ("yang_example_recomputed", "frequency")]
)
def test_yang_and_deng_example_matches_the_printed_values(name, method):
    table, case = load_case(name)
    printed = case["printed"]
    assert (sr.dependency_degree(table) == 1) == printed["consistent"]
    assert sr.count_reducts(table).count == printed["number_of_reducts"]
    assert tuple(printed["listed_reduct"]) in sr.iter_reducts(table)
    assert set(list_picks(table, method)) == set(printed["algorithm_1_set"])
    assert list_picks(table, method, prune=True) == list_picks(table, "select-delete") == printed["algorithm_2"]


def test_entropy_example_matches_the_printed_values():
    table, case = load_case("entropy_example")
    printed = case["printed"]
    assert (table.n_rows, comb(table.n_rows, 2)) == (printed["objects"], printed["all_object_pairs"])
    first_rows = list_representatives(table)
    assert first_rows == printed["representatives"]

    with (PAPERS_DIRECTORY / case["file"]).open(encoding="utf-8") as file:
        decisions = {number: row["decision"] for number, row in enumerate(csv.DictReader(file), 1)}
    values = sorted(set(decisions.values()))
    assert [[row for row in decisions if decisions[row] == value] for value in values] == printed["decision_classes"]
    for row, fractions in printed["distributions"].items():
        counts = Counter(decisions[other] for other in sr.upper_approximation(table, rows=[int(row)]))
        assert [str(Fraction(counts[value], counts.total())) for value in values] == fractions

    blocks = {tuple(r for r in sr.upper_approximation(table, "a", rows=[row]) if r in first_rows) for row in first_rows}
    assert sorted(map(list, blocks)) == printed["blocks_of_a"]
    assert sum(comb(len(block), 2) for block in blocks) == printed["pairs_examined"]

    result = sr.heuristic_reduct(table, "entropy", steps=True)
    ranking = result.steps[0].scores
    assert ranking == printed["M"]
    assert sorted(ranking, key=ranking.get, reverse=True) == printed["order"]
    assert list(result.attributes) == printed["order"][: result.size]
    assert [list(map(list, step.pairs)) for step in result.steps] == printed["pairs_after_each_pick"]
    assert sorted(result.attributes) == printed["result"]
