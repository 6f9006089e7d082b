"""Small tables that other tools get wrong."""

import gc
import json
from fractions import Fraction
from itertools import islice
from pathlib import Path

import pytest
from agreement import ENGINES
from oracle import make_table

import satreduce as sr
from satreduce.discernibility.planes import BitPlanes

CASES_DIRECTORY = Path(__file__).parents[1] / "cases"
EXPECTED = json.loads((CASES_DIRECTORY / "expected.json").read_text())

every_engine = pytest.mark.parametrize("engine", ENGINES)


def read_case(name):
    return sr.read_table(CASES_DIRECTORY / f"{name}.csv")


@every_engine
@pytest.mark.parametrize("name", EXPECTED)
def test_reducts_match_the_expected_lists(name, engine, tmp_path):
    lines = [line.rsplit(",", 1) for line in (CASES_DIRECTORY / f"{name}.csv").read_text().splitlines()]
    decision_first_path = tmp_path / "moved.csv"
    decision_first_path.write_text("".join(f"{decision},{conditions}\n" for conditions, decision in lines))
    for table in (read_case(name), sr.read_table(decision_first_path, decision="y")):
        for criterion, reducts in EXPECTED[name]["reducts"].items():
            assert sorted(map(list, sr.iter_reducts(table, criterion=criterion, engine=engine))) == reducts


@every_engine
def test_two_to_the_30_reducts_are_counted_and_listed_lazily(engine):
    table = read_case("two_to_the_30")
    assert sr.count_reducts(table, engine=engine).by_size == {30: 2**30}
    assert sr.count_reducts(table, engine=engine, minimum=True).count == 2**30
    assert len(set(islice(sr.iter_reducts(table, engine=engine), 500))) == 500
    assert sr.core(table) == ()


@every_engine
def test_a_zero_cost_attribute_alone_is_the_minimum(engine):
    result = sr.minimum_reduct(read_case("free_attribute"), costs={"a": 1, "b": 0, "c": 1}, engine=engine)
    assert (result.attributes, result.cost) == (("b",), 0)


def test_a_difference_equal_to_the_radius_is_within_it():
    assert list(sr.iter_reducts(read_case("radius"), radius=0.1, absolute_radius=True)) == [("b",)]


def test_nominal_columns_ignore_the_radius():
    assert sorted(sr.iter_reducts(read_case("radius"), radius=0.1, absolute_radius=True, nominal="a")) == [
        ("a",),
        ("b",),
    ]


def test_wildcard_matching_is_not_transitive():
    assert list(sr.iter_reducts(read_case("missing"), missing="wildcard")) == [("b",)]
    table = make_table([(None, 1), (0, None), (1, 0)], [1, 0, 0])
    assert list(sr.iter_reducts(table, missing="wildcard")) == [("c1",)]


def test_a_unique_column_and_an_inconsistent_table_get_notes():
    assert sr.minimum_reduct(read_case("id")).notes[0].startswith("Unique or nearly unique per row: a. ")
    result = sr.minimum_reduct(read_case("incons_small"))
    assert result.dependency_degree == Fraction(1, 5)
    assert any("inconsistent" in note for note in result.notes)


def test_a_degree_just_below_one_is_not_shown_as_one():
    table = sr.Table.from_arrays([[max(row, 1)] for row in range(50_000)], [row % 2 for row in range(50_000)])
    assert str(sr.minimum_reduct(table)).endswith("dependency degree 0.9999")


@pytest.mark.parametrize("query", [sr.minimum_reduct, sr.count_reducts, sr.core])
def test_a_query_frees_its_memory_without_the_cycle_collector(query):
    table = read_case("core")
    gc.collect()
    gc.disable()
    initial_count = sum(type(instance) is BitPlanes for instance in gc.get_objects())
    try:
        query(table)
        del table  # The table caches its bit planes.
        assert sum(type(instance) is BitPlanes for instance in gc.get_objects()) == initial_count
    finally:
        gc.enable()


def test_dominance_follows_declared_orders_and_directions():
    table = make_table([("low", 9, 1), ("mid", 5, 1), ("high", 1, 2)], ["bad", "fair", "good"])
    order = {"c0": ["low", "mid", "high"], table.decision.name: ["bad", "fair", "good"]}
    assert list(sr.iter_reducts(table, dominance=True, order=order)) == [("c0",)]
    assert sorted(sr.iter_reducts(table, dominance=True, order=order, direction={"c1": "cost"})) == [("c0",), ("c1",)]
    with pytest.raises(sr.InputError, match="needs an order"):
        sr.core(table, dominance=True)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"criterion": "distribution", "missing": "wildcard"}, "not monotone"),
        ({"criterion": "distribution", "radius": 0.1}, "not monotone"),
        ({"criterion": "pairwise", "epsilon": 0.1}, "positive-region"),
        ({"criterion": "partition", "dominance": True}, "positive-region"),
        ({"radius": 0.1, "dominance": True}, "cannot be combined"),
        ({"radius": 0.1, "discretize": "mdl"}, "cannot be combined"),
        ({"absolute_radius": True}, "only with"),
        ({"direction": {"a": "cost"}}, "only with"),
        ({"epsilon": 1.5}, "between 0 and 1"),
        ({"radius": "wide"}, "must be a number"),
        ({"radius": "1e999999999"}, "limit"),
        ({"costs": {"a": -1}}, "negative"),
        ({"costs": {"a": float("nan")}}, "must be a number"),
        ({"require": "a", "forbid": "a"}, "both required and forbidden"),
        ({"require": "y"}, "is the decision"),
        ({"forbid": "a"}, "rows 1 and 2"),
        ({"criterion": "pairwize"}, "Did you mean 'pairwise'"),
        ({"criterium": "pairwise"}, "Did you mean 'criterion'"),
        ({"engine": "sat"}, "unknown engine"),
        ({"jobs": 0}, "at least 1"),
        ({"time_limit": -1}, "0 or more"),
    ],
)
def test_invalid_options_are_rejected(options, reason):
    with pytest.raises(sr.InputError, match=reason):
        sr.minimum_reduct(read_case("core"), **options)
