"""Compares `best_reducts` with the sorted list of all reducts."""

import json

import pytest
from agreement import ENGINES
from measure_oracle import MEASURE_CASE_KINDS, make_measure_case
from oracle import get_names

import satreduce as sr


def assert_ranking_matches_oracle(case, limit, **arguments):
    def compute_rank(reduct):
        return (
            *case.compute_weight(reduct),
            len({tuple(row[a] for a in reduct) for row in case.oracle.rows}),
            sorted(reduct),
        )

    result = sr.best_reducts(case.table, limit=limit, **arguments, **case.options)
    expected = sorted(case.find_reducts(), key=compute_rank)[:limit]
    assert result.complete and [reduct.attributes for reduct in result.reducts] == list(map(get_names, expected))
    assert [(reduct.size, reduct.classes) for reduct in result.reducts] == [
        compute_rank(reduct)[1:3] for reduct in expected
    ]


@pytest.mark.parametrize("engine", ENGINES)
def test_reducts_are_ranked_by_cost_size_and_class_count(make_random_case, clause_generation_mode, engine):
    for seed in range(70):
        assert_ranking_matches_oracle(make_random_case(seed), (1, 2, 5, 1000)[seed % 4], engine=engine)


@pytest.mark.parametrize("kind", MEASURE_CASE_KINDS)
def test_ranking_with_distances_and_loss_bounds_matches_the_oracle(kind):
    for seed in range(25):
        assert_ranking_matches_oracle(make_measure_case(seed, kind), (1, 3, 1000)[seed % 3])


def test_a_hypergraph_has_no_class_counts():
    result = sr.best_reducts(sr.Hypergraph.from_clauses(["ab", "bc"]), costs={"b": 3})
    assert [(reduct.attributes, reduct.classes) for reduct in result.reducts] == [(("a", "c"), None), (("b",), None)]


def test_a_time_limit_gives_the_best_so_far(hard_table_path, run_cli, weather_file):
    status, out, _ = run_cli("best", hard_table_path, "--time-limit", 0.3, "--json")
    assert (status, json.loads(out)["complete"], len(json.loads(out)["reducts"])) == (3, False, 1)
    assert "at least 1" in run_cli("best", weather_file, "--limit", 0)[2]
