"""Each heuristic selects the same attributes, in the same order, as its reference implementation."""

import random
from fractions import Fraction

import pytest
from heuristics.naive import NaiveHeuristics
from oracle import CRITERIA, Oracle, get_name, get_names, make_random_rows, make_table

import satreduce as sr
from satreduce.discernibility import labelled, planes
from satreduce.heuristics.api import get_unsupported_reason
from satreduce.heuristics.registry import METHODS
from satreduce.measures import overlaps, pair_counts, splits
from satreduce.problem.spec import Spec

WITHOUT_DISTRIBUTION = [criterion for criterion in CRITERIA if criterion != "distribution"]


@pytest.fixture(params=["small", "large", "tall"], autouse=True)
def _code_path(request, monkeypatch):
    """Patch the size thresholds, so that small tables also take the code paths of large and tall ones."""
    if request.param == "large":
        monkeypatch.setattr(pair_counts, "_MAX_STORED_WORDS", 2)
        monkeypatch.setattr(overlaps, "_PAIRS_PER_ROW", 0)
        monkeypatch.setattr(labelled, "_SUBSAMPLE_ROWS", 2)
        monkeypatch.setattr(splits, "_WORK_PER_ROW", 1000)
    if request.param == "tall":
        monkeypatch.setattr(splits, "_TALL_ROWS", 0)
        monkeypatch.setattr(splits, "_WORK_PER_ROW", 0)
        monkeypatch.setattr(planes, "_ROWS_PER_CHUNK", 4)


def make_random_preferences(rng, oracle):
    """Return random costs, required and forbidden attributes, as arguments of the reference and as options."""
    arguments, options = {}, {}
    if rng.random() < 0.5:
        arguments["costs"] = {a: rng.choice([0, 1, 1, 2, 3, Fraction(1, 2)]) for a in oracle.all_attributes}
        options["costs"] = {get_name(a): cost for a, cost in arguments["costs"].items()}
    forbid = frozenset(a for a in oracle.all_attributes if rng.random() < 0.15)
    if oracle.is_sufficient(oracle.all_attributes - forbid):
        arguments["forbid"], options["forbid"] = forbid, get_names(forbid)
    arguments["require"] = frozenset(a for a in oracle.all_attributes - forbid if rng.random() < 0.1)
    return arguments, options | {"require": get_names(arguments["require"])}


def assert_picks_match(rng, oracle, *, with_preferences, methods=METHODS, **options):
    table = make_table(oracle.rows, oracle.decisions)
    arguments, preferences = make_random_preferences(rng, oracle) if with_preferences else ({}, {})
    naive, options = NaiveHeuristics(oracle, **arguments), options | preferences
    for method in methods:
        if get_unsupported_reason(method, Spec.parse(options)):
            continue
        prune = rng.random() < 0.25
        expected = naive.run_method(method, prune)
        result = sr.heuristic_reduct(table, method, prune=prune, steps=rng.random() < 0.5, **options)
        assert result.attributes == tuple(map(get_name, expected)), (method, prune, oracle, options)
        assert oracle.is_sufficient(expected)
        if result.steps is not None:
            deleted = {a for step in result.steps if step.action == "delete" for a in step.attributes}
            assert result.attributes == tuple(a for s in result.steps for a in s.attributes if a not in deleted)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_picks_match_under_each_criterion(criterion):
    rng = random.Random(criterion)
    for iteration in range(80):
        oracle = Oracle(*make_random_rows(rng, max_attributes=9, missing_rate=0.05), criterion)
        assert_picks_match(rng, oracle, with_preferences=iteration % 2, criterion=criterion)


@pytest.mark.parametrize("criterion", WITHOUT_DISTRIBUTION)
def test_picks_match_with_wildcards(criterion):
    rng = random.Random(criterion)
    for iteration in range(40):
        oracle = Oracle(*make_random_rows(rng, missing_rate=0.2), criterion, wildcard=True)
        assert_picks_match(rng, oracle, with_preferences=iteration % 2, criterion=criterion, missing="wildcard")


@pytest.mark.parametrize("criterion", WITHOUT_DISTRIBUTION)
def test_picks_match_with_a_radius(criterion):
    rng = random.Random(criterion)
    for iteration in range(25):
        radius = Fraction(rng.randrange(5), 10)
        oracle = Oracle(*make_random_rows(rng, max_rows=9, value_count=8), criterion, radius=radius)
        assert_picks_match(rng, oracle, with_preferences=iteration % 2, criterion=criterion, radius=radius)


def test_picks_match_under_dominance():
    rng = random.Random(1)
    for iteration in range(60):
        oracle = Oracle(*make_random_rows(rng, missing_rate=0.1 * (iteration % 3 == 0)), wildcard=True, dominance=True)
        assert_picks_match(rng, oracle, with_preferences=iteration % 2, dominance=True, missing="wildcard")


@pytest.mark.parametrize("missing", ["value", "wildcard"])
def test_picks_match_with_epsilon(missing):
    rng = random.Random(missing)
    for iteration in range(50):
        epsilon = rng.choice([0, Fraction(1, 10), Fraction(1, 3), Fraction(1, 2), 1])
        oracle = Oracle(*make_random_rows(rng, missing_rate=0.1), wildcard=missing == "wildcard", epsilon=epsilon)
        assert_picks_match(rng, oracle, with_preferences=iteration % 2, epsilon=epsilon, missing=missing)


@pytest.mark.parametrize("missing", ["value", "wildcard"])
def test_picks_match_with_more_than_64_attributes(missing):
    rng = random.Random(missing)
    for iteration in range(4):
        density = rng.choice([0.05, 0.5])
        rows = [
            tuple(None if rng.random() < 0.02 else int(rng.random() < density) for _ in range(70)) for _ in range(16)
        ]
        oracle = Oracle(rows, [rng.randrange(3) for _ in rows], wildcard=missing == "wildcard")
        assert_picks_match(rng, oracle, with_preferences=iteration % 2, criterion="positive-region", missing=missing)


def test_dual_dependency_upper_bounds_change_no_pick():
    """With sparse columns, the upper bounds prune many pairs of attributes, and many gains are tied."""
    rng = random.Random(2)
    for iteration in range(60):
        densities = [rng.choice([0.03, 0.1, 0.5]) for _ in range(rng.randint(8, 24))]
        rows = [tuple(int(rng.random() < density) for density in densities) for _ in range(rng.randint(8, 40))]
        oracle = Oracle(rows, [rng.randrange(2) for _ in rows])
        assert_picks_match(rng, oracle, with_preferences=iteration % 2, methods=["dual-dependency"])
