"""With the work clock scaled down, small formulas pass through every phase of the solver."""

from itertools import combinations

import numpy as np
import pytest
from agreement import ENGINES, assert_all_queries
from oracle import (
    find_min_weight,
    find_minimal_hitting_sets,
    get_names,
    make_clause_table,
    make_hypergraph,
    make_random_clauses,
    make_random_costs,
)

import satreduce as sr
from satreduce import limits
from satreduce.discernibility import labelled
from satreduce.solver import full_cnf, lazy_enumeration, minimum, pool
from satreduce.solver.cnf import absorption
from satreduce.solver.constraints import clauses as clause_constraints
from satreduce.solver.engines import maxsat

every_engine = pytest.mark.parametrize("engine", ENGINES)


@pytest.fixture(params=["minisat22", "cadical153"], autouse=True)
def sat_solver(request, monkeypatch, scaled_work_clock):
    monkeypatch.setattr(maxsat, "_SOLVER", request.param)


@every_engine
def test_several_hard_components(engine, rng):
    for _ in range(8):
        parts = [
            [frozenset(15 * part + a for a in clause) for clause in make_random_clauses(rng, 15, 45, [2, 3, 3])]
            for part in range(3)
        ]
        clauses, costs = [clause for part in parts for clause in part], make_random_costs(rng, 45)
        result = sr.minimum_reduct(make_hypergraph(clauses, 45), engine=engine, costs=costs)
        cost, size = map(sum, zip(*(find_min_weight(part, costs) for part in parts), strict=True))
        assert (result.status, result.lower_bound, result.size) == ("optimal", cost, size)
        assert all(set(get_names(clause)) & set(result.attributes) for clause in clauses)


@every_engine
@pytest.mark.parametrize(("attribute_count", "count", "lengths"), [(13, 40, [2, 3]), (14, 60, [4, 7]), (16, 14, [2])])
def test_every_query(attribute_count, count, lengths, engine, rng):
    for _ in range(3):
        clauses = make_random_clauses(rng, attribute_count, count, lengths)
        data, costs = make_hypergraph(clauses, attribute_count), make_random_costs(rng, attribute_count)
        assert_all_queries(data, find_minimal_hitting_sets(clauses), rng, engine=engine, costs=costs)


@every_engine
@pytest.mark.parametrize("max_words", [25, 1000])
def test_formulas_that_overflow_the_pool(max_words, engine, rng, monkeypatch, set_constants):
    """The collector reaches its work limit, the pool is scanned repeatedly, and searches and enumerations restart."""
    set_constants(limits, MAX_WORKING_WORDS=max_words)
    set_constants(pool, _FIRST_SCAN_CAPACITY=2, _IMMEDIATE_SCAN_WORK=0, _SCAN_WORK_MARGIN=0)
    set_constants(absorption, _MIN_BATCH_SIZE=2)
    set_constants(labelled, SAMPLE_SIZE=2, _BATCH_WORDS=4)
    set_constants(clause_constraints, SAMPLE_SIZE=2)
    set_constants(lazy_enumeration, _MAX_STORED_COVERS=8)
    for cost in (1e3, 1e6, 1e9, 1e10, 1e11):
        monkeypatch.setattr(labelled.LabelledConstraint, "scan_cost", cost)
        monkeypatch.setattr(minimum, "_MAX_CLAUSES_TO_PRESOLVE", rng.choice([0, 1000]))
        clauses, costs = make_random_clauses(rng, 12, 50, [3, 4]), make_random_costs(rng, 12)
        forbid = get_names(rng.choice([(), [12]]))
        table = make_clause_table([clause | {12} if forbid else clause for clause in clauses], 13)
        assert_all_queries(table, find_minimal_hitting_sets(clauses), rng, engine=engine, costs=costs, forbid=forbid)


@every_engine
def test_bounds_hold_wherever_the_time_limit_falls(engine, rng, monkeypatch):
    clauses = [
        frozenset(12 * part + a for a in clause)
        for part in range(2)
        for clause in make_random_clauses(rng, 12, 30, [2, 3])
    ]
    reducts = [
        first | second
        for first in find_minimal_hitting_sets(clauses[:30])
        for second in find_minimal_hitting_sets(clauses[30:])
    ]
    table, min_size = make_clause_table(clauses, 24), min(map(len, reducts))
    for check_count in (int(1.4**power) for power in range(20)):
        remaining = [check_count]

        def check_deadline(_, remaining=remaining):
            remaining[0] -= 1
            if remaining[0] == 0:
                raise sr.TimeLimitError

        with monkeypatch.context() as patch:
            patch.setattr("satreduce.runtime.deadline.Deadline.check", check_deadline)
            counted = sr.count_reducts(table, engine=engine)
            assert counted.count <= len(reducts) and counted.complete <= (counted.count == len(reducts))
            remaining[0] = check_count if remaining[0] <= 0 else 0
            try:
                result = sr.minimum_reduct(table, engine=engine)
            except sr.TimeLimitError:  # It was raised in the final check of the answer, which a real limit allows.
                continue
        assert result.lower_bound <= min_size <= result.size
        assert (result.status == "optimal") <= (result.size == min_size)
        assert all(set(get_names(clause)) & set(result.attributes) for clause in clauses)


def test_the_whole_formula_is_learnt_lazily_or_refused(rng, monkeypatch):
    monkeypatch.setattr(full_cnf, "_IMMEDIATE_SCAN_WORK", 0)
    monkeypatch.setattr(labelled, "SAMPLE_SIZE", 1)
    clauses = [frozenset(subset) for subset in combinations(range(7), 3)] + [frozenset({7}), frozenset({8})]
    table = make_clause_table(clauses, 9)
    for cost in (1e8, np.inf):
        monkeypatch.setattr(labelled.LabelledConstraint, "scan_cost", cost)
        assert sorted(sr.formula(table).clauses) == sorted(map(get_names, clauses))
    monkeypatch.setattr(labelled.LabelledConstraint, "scan_cost", 0)
    monkeypatch.setattr(limits, "MAX_WORKING_WORDS", 10)
    with pytest.raises(sr.LimitError, match="limit of 10 clauses"):
        sr.formula(table)
