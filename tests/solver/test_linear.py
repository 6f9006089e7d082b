"""The relaxation alone, against a brute force, and with inaccurate duals from HiGHS."""

from itertools import combinations, product

import highspy
import numpy as np
import pytest
from oracle import find_min_weight, get_name, make_random_clauses

from satreduce.runtime.context import SolveContext
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.solver import policies
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.masks import to_mask
from satreduce.solver.constraints.clauses import ExplicitClauses
from satreduce.solver.constraints.oracle import OracleConstraint
from satreduce.solver.instance import Instance
from satreduce.solver.linear import program, relaxation
from satreduce.solver.linear.cuts import find_clique_cuts, find_zero_half_cuts
from satreduce.solver.linear.program import LinearConstraints
from satreduce.solver.pool import ClausePool


def collect_bounds(clauses, weights, lazy=False):
    masks, attribute_count, context = list(map(to_mask, clauses)), len(weights), SolveContext(jobs=1)
    constraint = ExplicitClauses(Clauses.from_ints(attribute_count, masks).sort_by_length(), context)
    if lazy:
        constraint = OracleConstraint(attribute_count, lambda selected: all(mask & selected for mask in masks), context)
    instance = Instance(ClausePool(constraint), weights, (1 << attribute_count) - 1)
    instance.pool.find_violated_clauses(0)
    bounds = list(relaxation.minimize(instance))
    assert instance.is_solved
    return [*bounds, instance.upper_bound]


@pytest.mark.parametrize("weight_choices", [[1], range(1, 50), [10**9, 10**9 + 1], [1, 10**30, 10**30 + 1]])
@pytest.mark.parametrize("mode", ["cuts", "no cuts", "lazy", "inaccurate duals", "short calls"])
def test_the_bound_reaches_the_minimum_and_never_exceeds_it(weight_choices, mode, scaled_work_clock, rng, monkeypatch):
    if mode != "cuts":
        monkeypatch.setattr(relaxation, "find_clique_cuts", lambda pairs, *rest: find_clique_cuts(pairs[:0], *rest))
        monkeypatch.setattr(relaxation, "find_zero_half_cuts", lambda rows, *_: rows[np.arange(0)])
    if mode == "short calls":
        monkeypatch.setattr(program, "_WORK_PER_CALL", 0)
        monkeypatch.setattr(program, "_MIN_ITERATIONS", 3)
    if mode == "inaccurate duals":
        get_solution = highspy.Highs.getSolution

        def get_inaccurate_solution(highs):
            solution = get_solution(highs)
            solution.row_dual = [dual * rng.uniform(0.95, 1.3) - 0.001 for dual in solution.row_dual]
            return solution

        monkeypatch.setattr(highspy.Highs, "getSolution", get_inaccurate_solution)
    for _ in range(2):
        clauses, weights = make_random_clauses(rng, 10, 30, [2, 3]), sorted(rng.choices(weight_choices, k=10))
        min_weight = find_min_weight(clauses, {get_name(a): weight for a, weight in enumerate(weights)})[0]
        bounds = collect_bounds(clauses, weights, mode == "lazy")
        assert max(bounds) == bounds[-1] == min_weight


def test_cuts_close_the_gap_of_an_odd_cycle_at_the_root():
    triangles = [{3 * part + a for a in pair} for part in range(20) for pair in combinations(range(3), 2)]
    bounds = collect_bounds(triangles, [1] * 60)
    assert 30 in bounds and bounds[-1] == 40 and len(bounds) < 8


def test_every_cut_holds_for_every_cover(rng):
    sets, cut_count = np.array(list(product([0, 1], repeat=9))), 0
    for _ in range(60):
        rows = LinearConstraints.from_clauses(
            Clauses.from_ints(9, list(map(to_mask, make_random_clauses(rng, 9, 20, [2, 2, 3]))))
        )
        pairs = rows[np.flatnonzero(np.diff(rows.matrix.indptr) == 2)].matrix.indices.reshape(-1, 2)
        covers = sets[(rows.matrix @ sets.T >= 1).all(axis=0)]
        for _ in range(3):
            values = np.array(rng.choices([0, 0.3, 0.5, 0.5, 0.5, 0.7, 1], k=9))
            cuts = find_zero_half_cuts(rows, values, 10, SolveContext()) + find_clique_cuts(
                pairs, values, SolveContext()
            )
            assert (cuts.matrix @ covers.T >= cuts.rhs[:, None]).all() and (cuts.compute_slacks(values) < 0).all()
            rows, cut_count = rows + cuts, cut_count + len(cuts)
    assert cut_count > 100


def test_maxsat_keeps_the_lead_while_it_is_catching_up_with_the_relaxation():
    context, cycle = SolveContext(jobs=1), [1 << a | 1 << (a + 1) % 1001 for a in range(1001)]
    pool = ClausePool(ExplicitClauses(Clauses.from_ints(1001, cycle), context))
    instance = Instance(pool, [1] * 1001, (1 << 1001) - 1)
    policy = policies.ClausePolicy(instance, ["search", "maxsat"])

    def find_leader_after(name, work, bounds):
        for bound in bounds:
            policy.record_slice(name, bound, work * MILLISECOND)
            context.add_work(work * MILLISECOND)
            instance.update_lower_bound(bound)
        return max(policy.delays, key=policy.get_search_weight)

    find_leader_after("search", 30, [500])
    assert find_leader_after("linear", 500, [600]) == "linear"
    assert find_leader_after("maxsat", 1, range(1, 100)) == "maxsat"
    assert find_leader_after("maxsat", 500, [100]) == "linear"  # It has stalled.
