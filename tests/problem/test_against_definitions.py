"""Compares seeded random tables with the brute-force oracle, for every criterion, variant, engine and query."""

import random
from fractions import Fraction

import pytest
from agreement import ENGINES, assert_all_queries
from oracle import CRITERIA, Oracle, get_name, get_names, make_random_rows, make_table

import satreduce as sr

TOLERANT_CRITERIA = [criterion for criterion in CRITERIA if criterion != "distribution"]

every_engine = pytest.mark.parametrize("engine", ENGINES)
pytestmark = pytest.mark.usefixtures("clause_generation_mode")


@pytest.fixture
def rng(request):
    return random.Random(request.node.name)


def assert_matches_oracle(oracle, rng, engine, **options):
    table = make_table(oracle.rows, oracle.decisions)
    reducts = oracle.find_reducts()
    assert_all_queries(table, reducts, rng, engine=engine, **options)

    selected = frozenset(a for a in oracle.all_attributes if rng.random() < 0.7)
    verdict = sr.check_reduct(table, get_names(selected), engine=engine, **options)
    min_size = min(map(len, reducts))
    assert verdict.sufficient == oracle.is_sufficient(selected)
    assert verdict.is_reduct == (selected in reducts)
    assert verdict.is_minimum == (selected in reducts and len(selected) == min_size)
    assert verdict.redundant == get_names(a for a in selected if oracle.is_sufficient(selected - {a}))
    assert (verdict.minimum_size, verdict.gap) == (min_size, len(selected) - min_size if verdict.sufficient else None)
    assert (verdict.conflict is None) == (verdict.sufficient or bool(oracle.epsilon))
    if verdict.conflict:
        x, y = (row - 1 for row in verdict.conflict)
        if oracle.dominance and oracle.decisions[x] < oracle.decisions[y]:
            x, y = y, x
        assert y in oracle.compute_blocks(selected)[x] and y not in oracle.compute_blocks(oracle.all_attributes)[x]
    if oracle.criterion != "partition":
        region = oracle.compute_positive_region(oracle.all_attributes)
        assert verdict.dependency_degree * len(oracle.rows) == len(region)


@every_engine
@pytest.mark.parametrize("criterion", CRITERIA)
def test_each_criterion_matches_the_oracle(criterion, engine, rng):
    for _ in range(20):
        assert_matches_oracle(
            Oracle(*make_random_rows(rng, missing_rate=0.05), criterion), rng, engine, criterion=criterion
        )


@every_engine
@pytest.mark.parametrize("criterion", TOLERANT_CRITERIA)
def test_wildcards_match_the_oracle(criterion, engine, rng):
    for _ in range(10):
        oracle = Oracle(*make_random_rows(rng, missing_rate=rng.choice([0.05, 0.25])), criterion, wildcard=True)
        assert_matches_oracle(oracle, rng, engine, criterion=criterion, missing="wildcard")


@every_engine
@pytest.mark.parametrize("criterion", TOLERANT_CRITERIA)
def test_radius_matches_the_oracle(criterion, engine, rng):
    for _ in range(10):
        rows, decisions = make_random_rows(rng, value_count=11, missing_rate=0.05)
        rows = [tuple(None if value is None else value / 10 for value in row) for row in rows]
        radius, absolute, wildcard = rng.choice([0, 0.1, 0.2, 0.5]), rng.random() < 0.5, rng.random() < 0.5
        oracle = Oracle(rows, decisions, criterion, wildcard, Fraction(str(radius)), absolute)
        missing = "wildcard" if wildcard else "value"
        assert_matches_oracle(
            oracle, rng, engine, criterion=criterion, radius=radius, absolute_radius=absolute, missing=missing
        )


@every_engine
def test_dominance_matches_the_oracle(engine, rng):
    for _ in range(25):
        wildcard = rng.random() < 0.3
        rows, decisions = make_random_rows(rng, max_rows=8, value_count=4, missing_rate=0.1 * wildcard)
        oracle = Oracle(rows, decisions, wildcard=wildcard, dominance=True)
        assert_matches_oracle(oracle, rng, engine, dominance=True, missing="wildcard" if wildcard else "value")


@every_engine
def test_epsilon_matches_the_oracle(engine, rng):
    for _ in range(20):
        epsilon, wildcard = Fraction(rng.choice([0, 1, 2, 3, 5, 10]), 10), rng.random() < 0.3
        oracle = Oracle(*make_random_rows(rng, missing_rate=0.05), wildcard=wildcard, epsilon=epsilon)
        assert_matches_oracle(oracle, rng, engine, epsilon=epsilon, missing="wildcard" if wildcard else "value")


@every_engine
def test_costs_require_and_forbid_match_the_oracle(engine, rng):
    for _ in range(40):
        oracle = Oracle(*make_random_rows(rng, max_attributes=8), rng.choice(CRITERIA))
        table = make_table(oracle.rows, oracle.decisions)
        cost_values = rng.choice([[0, 1, 2], [0, 0.1, 0.2, 0.3, "1/3"], [0, 1e9, rng.random(), rng.random(), 1e-9]])
        costs = {get_name(a): rng.choice(cost_values) for a in oracle.all_attributes if rng.random() < 0.8}
        require = frozenset(a for a in oracle.all_attributes if rng.random() < 0.1)
        forbid = frozenset(a for a in oracle.all_attributes - require if rng.random() < 0.1)
        options = {
            "criterion": oracle.criterion,
            "costs": costs,
            "require": get_names(require),
            "forbid": get_names(forbid),
        }
        if reducts := oracle.find_reducts(require, forbid):
            assert_all_queries(table, reducts, rng, engine=engine, **options)
            verdict = sr.check_reduct(table, get_names(rng.choice(reducts)), engine=engine, **options)
            assert verdict.is_reduct and verdict.gap == verdict.cost - verdict.minimum_cost >= 0
        else:
            with pytest.raises(sr.InputError, match=r"rows \d+ and \d+ must be separated"):
                sr.minimum_reduct(table, **options)


@pytest.mark.parametrize("variant", [{}, {"wildcard": True}, {"radius": Fraction(1, 10)}, {"dominance": True}])
def test_tables_with_many_rows_match_the_oracle(variant, rng):
    """200 rows suffice for sampling, and for several levels of bounding boxes."""
    missing_rate = 0.01 if "wildcard" in variant else 0
    rows = [tuple(None if rng.random() < missing_rate else rng.randrange(12) for _ in range(6)) for _ in range(200)]
    decisions = [((row[0] or 0) + (row[1] or 0) + rng.randrange(2)) // 8 for row in rows]
    options = {"missing": "wildcard"} if missing_rate else variant
    assert_matches_oracle(Oracle(rows, decisions, **variant), rng, "auto", **options)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_reducts_are_invariant_under_permutation_and_relabelling(criterion, rng):
    for _ in range(10):
        rows, decisions = make_random_rows(rng)
        reducts = Oracle(rows, decisions, criterion).find_reducts()
        row_order, column_order = (rng.sample(range(n), n) for n in (len(rows), len(rows[0])))
        renamed = [[f"v{(rows[x][a] + a) * 7 % 11}" for a in column_order] for x in row_order]
        table = make_table(renamed, [f"d{9 - decisions[x]}" for x in row_order])
        expected = [frozenset(map(column_order.index, reduct)) for reduct in reducts]
        assert_all_queries(table, expected, rng, engine="auto", criterion=criterion)
