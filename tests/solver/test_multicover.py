"""With the work clock scaled down, small multicover problems reach the LP relaxation, scans and checkpoints."""

from itertools import combinations

import pytest
from agreement import ENGINES
from oracle import get_names, make_clause_table, make_hypergraph, make_random_clauses, make_random_costs

import satreduce as sr
from satreduce import limits
from satreduce.solver import policies
from satreduce.solver.constraints import multicover, short_clauses


def find_min_multicover(clauses, attribute_count, distance, costs):
    """Return the minimum (cost, size), by testing all subsets."""
    masks = [(sum(1 << a for a in clause), min(distance, len(clause))) for clause in clauses]
    weights = [(costs or {}).get(name, 1) for name in get_names(range(attribute_count))]
    return min(
        (sum(weight for a, weight in enumerate(weights) if selected >> a & 1), selected.bit_count())
        for selected in range(1 << attribute_count)
        if all((selected & mask).bit_count() >= count for mask, count in masks)
    )


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("is_lazy", [False, True])
def test_linear_relaxation(engine, is_lazy, rng, scaled_work_clock, set_constants):
    set_constants(policies, _MAX_SPARSE_DENSITY=1, _RIVAL_WEIGHT=1e-4, _NATIVE_LINEAR_DELAY=0)
    set_constants(multicover, _ROWS_PER_SEPARATION=2, _FIRST_SCAN_CAPACITY=8, _WORK_PER_STORED_WORD=10**6)
    set_constants(multicover, _IMMEDIATE_SCAN_WORK=-(10**12) * is_lazy)
    engines = set()
    for distance in (2, 2, 2, 3, 3, 3):
        clauses, costs = make_random_clauses(rng, 13, 40, [distance + 2, 6]), make_random_costs(rng, 13)
        result = sr.minimum_reduct(make_hypergraph(clauses, 13), min_distance=distance, engine=engine, costs=costs)
        assert (result.lower_bound, result.size) == find_min_multicover(clauses, 13, distance, costs)
        engines.add(result.engine)
    assert "linear" in engines


@pytest.mark.parametrize("core_size", [11, 14])
def test_large_core(core_size, rng, set_constants):
    """Once most attributes are in the core, one search finds the others and completes the pool."""
    set_constants(short_clauses, _MAX_TRIVIAL_COST=0)
    for _ in range(6):
        clauses = [frozenset([a, (a + 1) % core_size]) for a in range(core_size)]
        clauses += [*make_random_clauses(rng, 14, 300, [9, 10]), frozenset([0, 11, 12, 13]), frozenset([11, 12, 13])]
        rng.shuffle(clauses)
        result = sr.minimum_reduct(make_clause_table(clauses, 14), min_distance=2)
        assert result.size == find_min_multicover(sorted(clauses, key=len)[:20], 14, 2, None)[1]


def test_rows_that_are_too_many_to_expand(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CLAUSES", 10)
    result = sr.count_reducts(make_hypergraph([range(12)], 12), min_distance=3)
    assert result.by_size == {3: len(list(combinations(range(12), 3)))}
