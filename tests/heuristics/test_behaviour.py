"""The public behaviour of the heuristics: defaults, errors, ties, time limits, the command and the example script."""

import json
import random
import subprocess
import sys
from fractions import Fraction
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from heuristics.naive import NaiveHeuristics
from oracle import Oracle, get_name, make_table

import satreduce as sr
from satreduce.cli.main import main
from satreduce.heuristics.api import get_unsupported_reason
from satreduce.heuristics.registry import METHODS
from satreduce.measures import splits
from satreduce.measures.splits import make_entropy_terms
from satreduce.problem.spec import Spec

ROOT = Path(__file__).parents[2]
PAPERS_DIRECTORY = Path(__file__).with_name("papers")
SHARED_DIRECTORY = ROOT.parent / "shared" / "tables"
WEATHER_PATH = ROOT / "examples" / "weather.csv"


@pytest.mark.parametrize("method", METHODS)
def test_default_criterion_depends_on_method_and_table(method):
    table = sr.read_table(WEATHER_PATH)
    expected = "distribution" if method.startswith("entropy") else "positive-region"
    assert sr.heuristic_reduct(table, method).criterion == expected
    assert sr.heuristic_reduct(table, method, epsilon=0.2).criterion == "positive-region"
    assert sr.heuristic_reduct(sr.read_table(WEATHER_PATH, no_decision=True), method).criterion == "partition"


@pytest.mark.parametrize("method", ["quickreduct", "entropy-greedy"])
def test_xor_falls_back_on_separated_pairs(method):
    rows = [(0, *bits) for bits in product((0, 1), repeat=2)]
    result = sr.heuristic_reduct(make_table(rows, [b ^ c for _, b, c in rows]), method, steps=True)
    assert result.attributes == ("c1", "c2")
    assert result.steps[0].measures["pairs_separated"] == 2


def test_only_entropy_selects_an_attribute_when_the_empty_set_is_sufficient():
    table = make_table([(0, 0), (0, 1)], [1, 1])
    assert {method: sr.heuristic_reduct(table, method).attributes for method in METHODS} == dict.fromkeys(
        METHODS, ()
    ) | {"entropy": ("c1",)}
    assert sr.heuristic_reduct(table, "entropy", prune=True).attributes == ()


def test_entropy_counts_only_the_values_in_use():
    table = make_table([(0, 0), (0, 1), (1, 0), (2, 0)], [0, 1, 0, 0])
    assert sr.heuristic_reduct(table.take([0, 1]), "entropy").attributes == ("c1",)


def test_equal_entropies_are_equal_integers():
    terms, units_per_bit = make_entropy_terms(1000)
    assert terms[4] == 4 * terms[2] and terms[2] * 1000 == 2 * units_per_bit
    assert terms[6] == 3 * terms[2] + 2 * terms[3]
    assert terms[990] == 990 * sum(terms[prime] // prime for prime in (2, 3, 3, 5, 11))


def test_entropy_ties_select_the_first_column_in_any_order_of_rows_and_values():
    """Each column permutes the same values within each decision class, so all have the same conditional entropy."""
    rng = np.random.default_rng(0)
    decisions, column = rng.integers(3, size=600), rng.integers(9, size=600)
    columns = np.tile(column, (12, 1))
    for values, decision in product(columns, range(3)):
        values[decisions == decision] = rng.permutation(values[decisions == decision])
    outcomes = set()
    for _ in range(5):
        order = rng.permutation(600)
        renamed = np.array([rng.permutation(9)[values] for values in columns])
        table = sr.Table.from_arrays(renamed.T[order], decisions[order])
        result = sr.heuristic_reduct(table, "entropy-greedy", steps=True)
        assert len(set(result.steps[0].scores.values())) == 1
        assert result.attributes[0] == table.attributes[0]
        outcomes.add(result.attributes)
    assert len(outcomes) == 1


@pytest.mark.parametrize("row_count", [127, 128, 200])
def test_picks_match_with_more_than_64_rows(row_count):
    rng = random.Random(row_count)
    cells = [tuple(rng.randrange(value_count) for value_count in (2, 3, 5, 2, 17, 4, 60, 3)) for _ in range(row_count)]
    oracle = Oracle(cells, [rng.randrange(3) for _ in cells])
    table, naive = make_table(cells, oracle.decisions), NaiveHeuristics(oracle)
    for method in METHODS:
        result = sr.heuristic_reduct(table, method, criterion="positive-region")
        assert result.attributes == tuple(map(get_name, naive.run_method(method)))


def test_bitset_and_per_row_counting_give_the_same_steps(monkeypatch):
    rng = np.random.default_rng(1)
    table = sr.Table.from_arrays(rng.integers(rng.integers(2, 7, 16), size=(6000, 16)), rng.integers(3, size=6000))
    outcomes = []
    for work in (0, 3, 10**6):
        monkeypatch.setattr(splits, "_WORK_PER_ROW", work)
        outcomes.append([sr.heuristic_reduct(table, method, steps=True).steps for method in METHODS])
    assert outcomes[0] == outcomes[1] == outcomes[2]


@pytest.mark.parametrize("method", METHODS)
def test_discretize_option_equals_running_on_the_discretised_table(method):
    rng = np.random.default_rng(2)
    table = sr.Table.from_arrays(rng.random((60, 8)), rng.integers(2, size=60))
    result = sr.heuristic_reduct(table, method, discretize="quantile:3")
    assert result.attributes == sr.heuristic_reduct(sr.discretize(table, "quantile:3")[0], method).attributes
    assert result.cuts and result.size > 2


def test_costs_rank_by_gain_per_cost():
    table = make_table([(0, 0, 0), (1, 1, 0), (1, 0, 1)], [0, 1, 1])
    for method in set(METHODS) - {"entropy"}:
        assert sr.heuristic_reduct(table, method).attributes == ("c0",)
        with_costs = sr.heuristic_reduct(table, method, costs={"c0": 9, "c1": 0.5})
        assert (with_costs.attributes, with_costs.cost) == (("c1", "c2"), Fraction(3, 2))


@pytest.mark.parametrize("options", [{"missing": "wildcard"}, {"radius": 0}, {"dominance": True}, {"costs": {}}])
def test_unsupported_option_is_named_in_the_error(options):
    reasons = {method: reason for method in METHODS if (reason := get_unsupported_reason(method, Spec.parse(options)))}
    assert list(reasons) == (["entropy"] if "costs" in options else ["entropy", "entropy-greedy"])
    for method, reason in reasons.items():
        assert f"--{next(iter(options))}" in reason
        with pytest.raises(sr.InputError, match=reason):
            sr.heuristic_reduct(make_table([(0,), (1,)], [0, 1]), method, **options)


def test_invalid_arguments_raise_input_error():
    table = sr.read_table(WEATHER_PATH)
    with pytest.raises(sr.InputError, match="Did you mean 'quickreduct'"):
        sr.heuristic_reduct(table, "quick-reduct")
    with pytest.raises(sr.InputError, match="unknown option 'prun'"):
        sr.heuristic_reduct(table, "frequency", prun=True)
    with pytest.raises(sr.InputError, match="expected a Table"):
        sr.heuristic_reduct("weather.csv", "frequency")
    with pytest.raises(sr.InputError, match="no reduct avoids"):
        sr.heuristic_reduct(table, "frequency", forbid="sky")


@pytest.mark.parametrize("method", METHODS)
def test_time_limit_raises_in_heuristic_reduct_but_not_in_check_heuristic(method):
    table = sr.read_table(WEATHER_PATH)
    with pytest.raises(sr.TimeLimitError):
        sr.heuristic_reduct(table, method, time_limit=0)
    verdict = sr.check_heuristic(table, method, prune=True, time_limit=0)
    assert (verdict.is_reduct, verdict.is_minimum, verdict.gap) == (True, None, None)


def test_time_limit_interrupts_the_search_over_attribute_pairs():
    rng = np.random.default_rng(3)
    table = sr.Table.from_arrays(rng.integers(2, size=(600, 3000)), rng.integers(2, size=600))
    with pytest.raises(sr.TimeLimitError):
        sr.heuristic_reduct(table, "dual-dependency", time_limit=0.2)


def test_command_prints_steps_and_verdict(capsys):
    command = ["heuristic", str(PAPERS_DIRECTORY / "li_example.csv"), "--no-decision", "--method", "single-dependency"]
    assert main([*command, "--steps"]) == 0
    text = capsys.readouterr().out
    for line in ("1. add a1: D 24, G 24, pairs left 3", "sufficient, not a reduct", "Redundant: a1", "(gap 1)"):
        assert line in text
    assert main([*command, "--prune", "--json"]) == 0
    output = json.loads(capsys.readouterr().out)
    expected = {"attributes": ["a3", "a2"], "sufficient": True, "is_reduct": True, "is_minimum": True}
    expected |= {"redundant": [], "conflict": None, "minimum_size": 2, "gap": 0, "steps": None}
    assert {key: output[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "--method"), (["--method", "johnson"], "choose from"), (["--method=entropy", "--radius=0.1"], "classes")],
)
def test_command_rejects_invalid_arguments(capsys, arguments, message):
    assert main(["heuristic", str(WEATHER_PATH), *arguments]) == 2
    assert message in capsys.readouterr().err


def test_command_accepts_a_method_name_in_mixed_case(capsys):
    assert main(["heuristic", str(WEATHER_PATH), "--method", "QuickReduct"]) == 0
    assert "Method: quickreduct" in capsys.readouterr().out


def test_repeat_papers_script_prints_sizes_and_gaps():
    script = [sys.executable, ROOT / "examples" / "repeat_papers.py", PAPERS_DIRECTORY]
    text = subprocess.run(script, check=True, capture_output=True, text=True).stdout
    assert "| yang_not_minimum | 4 x 4 | 2 | 3 (+1) | 3 (+1) | 3 (+1) |" in text
    assert "| entropy_redundant | 4 x 3 | 1 | 3 (+2)* | 1 | 1 |" in text


@pytest.mark.skipif(not SHARED_DIRECTORY.is_dir(), reason="needs the shared tables")
@pytest.mark.parametrize("file", ["connect-4.csv.gz", "lymphoma.csv.gz", "primary-tumor.csv"])
def test_pruned_sets_are_reducts_on_real_tables(file):
    table = sr.read_table(SHARED_DIRECTORY / file)
    for method in METHODS:
        assert sr.check_heuristic(table, method, prune=True, time_limit=0).is_reduct
