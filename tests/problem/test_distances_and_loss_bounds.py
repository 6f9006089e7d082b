"""Compares metrics, fuzzy similarity and loss bounds with the brute-force oracle, for every engine and query."""

import random

import pytest
from agreement import ENGINES, assert_all_queries
from measure_oracle import MEASURE_CASE_KINDS, make_measure_case
from oracle import get_names

import satreduce as sr
from satreduce.discernibility import points
from satreduce.measures import impurity, neighbourhoods
from satreduce.problem.relations import additive_distance, metric
from satreduce.solver import native_enumeration, policies
from satreduce.solver.constraints import loss_bound, pseudo_boolean
from satreduce.solver.search import subtree_queue

every_kind = pytest.mark.parametrize("kind", MEASURE_CASE_KINDS)


@pytest.fixture(params=["small", "large", "huge"])
def simulated_size(request, monkeypatch):
    """Force small tables onto the code paths of large ones: small batches, short time slices, all heuristics."""
    patches = []
    if request.param != "small":
        patches += [
            (additive_distance, {"_MAX_SEED_PAIRS": 1, "_ROWS_PER_SEARCH": 1, "_PAIRS_PER_SEARCH": 1}),
            (pseudo_boolean, {"_MAX_POOL_CELLS": 32, "_MAX_DERIVED_CLAUSES": 1, "_MAX_UNGUIDED_TIES": 0}),
            (subtree_queue, {"_MIN_WORK_QUOTA": 1, "_MAX_WORK_QUOTA": 30}),
            (policies, {"HEURISTIC_DELAY": 0, "MAX_NATIVE_PICKS": 2, "_NATIVE_MAXSAT_DELAY": 0}),
            (points, {"MILLISECOND": 1}),
            (neighbourhoods, {"_CACHE_CELLS": 40, "MILLISECOND": 1}),
            (metric, {"_CELLS_PER_BATCH": 1, "_MAX_VALUES_FOR_RESOLUTION": 0}),
            (impurity, {"_CELLS_PER_CALL": 1}),
            (loss_bound, {"_MAX_UNFILTERED_CANDIDATES": 0}),
        ]
    if request.param == "huge":
        patches += [
            (neighbourhoods, {"_MAX_KERNEL_ROWS": 0}),
            (impurity, {"_MAX_KERNEL_CELLS": 0}),
            (native_enumeration, {"MAX_NATIVE_PICKS": 0}),
        ]
    for module, values in patches:
        for name, value in values.items():
            monkeypatch.setattr(module, name, value)


@every_kind
@pytest.mark.parametrize("engine", ENGINES)
def test_every_query_matches_the_oracle(kind, engine, simulated_size, request):
    rng = random.Random(request.node.name)
    for _ in range(12):
        case = make_measure_case(rng.random(), kind)
        assert_all_queries(case.table, case.find_reducts(), rng, engine=engine, **case.options)


@every_kind
def test_check_reduct_and_degree_reached_match_the_oracle(kind, simulated_size):
    for seed in range(25):
        case, rng = make_measure_case(seed, kind, with_preferences=False), random.Random(seed)
        oracle, reducts = case.oracle, case.find_reducts()
        selected = frozenset(a for a in oracle.all_attributes if rng.random() < 0.6)
        verdict = sr.check_reduct(case.table, get_names(selected), **case.options)
        assert (verdict.sufficient, verdict.is_reduct) == (oracle.is_sufficient(selected), selected in reducts)
        assert verdict.minimum_size == min(map(len, reducts))
        assert verdict.redundant == get_names(a for a in selected if oracle.is_sufficient(selected - {a}))
        if kind in ("metric", "fuzzy"):
            assert (verdict.conflict is None) == verdict.sufficient
        if verdict.conflict and kind == "metric":
            x, y = (row - 1 for row in verdict.conflict)
            assert y in oracle.compute_blocks(selected)[x] and y not in oracle.compute_blocks(oracle.all_attributes)[x]
        if oracle.measure or (oracle.criterion != "partition" and (oracle.epsilon or kind in MEASURE_CASE_KINDS[:2])):
            expected = pytest.approx(float(oracle.compute_measure(selected)), abs=1e-9)
            assert float(verdict.degree_reached) == expected
            options = case.options | ({} if oracle.measure else {"criterion": None})
            assert float(sr.dependency_degree(case.table, get_names(selected), **options)) == expected


@every_kind
def test_quickreduct_takes_the_best_attribute_at_each_step(kind, simulated_size):
    for seed in range(25):
        case = make_measure_case(seed, kind, with_preferences=False)
        oracle, result = case.oracle, sr.heuristic_reduct(case.table, "quickreduct", steps=True, **case.options)
        assert oracle.is_sufficient(case.get_indices(result.attributes))
        selected = frozenset()
        for step in result.steps if oracle.measure or oracle.criterion == "positive-region" else ():
            max_measure = max(oracle.compute_measure(selected | {a}) for a in oracle.all_attributes - selected)
            selected |= case.get_indices(step.attributes)
            assert float(oracle.compute_measure(selected)) == pytest.approx(float(max_measure), abs=1e-8)


def test_regions_and_approximations_under_a_metric_match_the_oracle():
    for seed in range(40):
        case = make_measure_case(seed, "metric", with_preferences=False)
        oracle, options = case.oracle, case.options | {"criterion": None}
        selected = frozenset(sorted(oracle.all_attributes)[seed % 2 :: 2])
        oracle.criterion, concept = "positive-region", {0, len(oracle.rows) // 2}
        region = sr.positive_region(case.table, get_names(selected), **options)
        assert {row - 1 for row in region} == oracle.compute_positive_region(selected)
        upper = sr.upper_approximation(case.table, get_names(selected), rows=[x + 1 for x in concept], **options)
        assert [row - 1 for row in upper] == [
            x for x, block in enumerate(oracle.compute_blocks(selected)) if block & concept
        ]


def test_numbers_too_large_for_distances_are_rejected():
    with pytest.raises(sr.LimitError, match="rescale"):
        sr.minimum_reduct(sr.Table.from_arrays([[1e200], [0]], [0, 1]), fuzzy=True)
