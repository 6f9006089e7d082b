"""The contract of the engines, on formulas that are too wide or deep for the brute force on tables."""

import random
from itertools import combinations, product

import numpy as np
import pytest
from agreement import ENGINES, assert_all_queries
from oracle import (
    find_minimal_hitting_sets,
    find_minimal_sets,
    get_name,
    get_names,
    make_clause_table,
    make_hypergraph,
    make_random_clauses,
)

import satreduce as sr
from satreduce.solver import portfolio

every_engine = pytest.mark.parametrize("engine", ENGINES)


@every_engine
@pytest.mark.parametrize(
    ("attribute_count", "count", "lengths"), [(14, 40, [2, 3, 5]), (14, 90, [6, 8]), (18, 8, [2, 2, 3])]
)
def test_random_formulas(attribute_count, count, lengths, engine, clause_generation_mode):
    rng = random.Random(attribute_count * count)
    for round_number in range(4):
        clauses = make_random_clauses(rng, attribute_count, count, lengths)
        costs = {get_name(a): rng.randrange(4) for a in range(attribute_count)} if round_number % 2 else None
        assert_all_queries(
            make_clause_table(clauses, attribute_count),
            find_minimal_hitting_sets(clauses),
            rng,
            engine=engine,
            costs=costs,
        )


@pytest.mark.parametrize(("attribute_count", "engine"), [*product([63, 64, 65, 130], ENGINES), (600, "auto")])
def test_more_attributes_than_a_word_holds(attribute_count, engine):
    rng = random.Random(attribute_count)
    clauses = make_random_clauses(rng, attribute_count, 60, [attribute_count * 2 // 3])
    occurrences = [
        sum(1 << index for index, clause in enumerate(clauses) if a in clause) for a in range(attribute_count)
    ]
    all_clauses = (1 << len(clauses)) - 1
    small_covers = [
        (a, b) for a, b in combinations(range(attribute_count), 2) if occurrences[a] | occurrences[b] == all_clauses
    ]
    if attribute_count < 200:
        pairs = set(small_covers)
        small_covers += [
            triple
            for triple in combinations(range(attribute_count), 3)
            if occurrences[triple[0]] | occurrences[triple[1]] | occurrences[triple[2]] == all_clauses
            and pairs.isdisjoint(combinations(triple, 2))
        ]
    size = 3 if attribute_count < 200 else 2
    if engine == "maxsat":  # One SAT call for each of 100,000 triples would take long.
        size, small_covers = 2, [cover for cover in small_covers if len(cover) == 2]
    table = make_clause_table(clauses, attribute_count)
    assert sorted(sr.iter_reducts(table, max_size=size, engine=engine)) == sorted(map(get_names, small_covers))
    if small_covers:
        min_size = min(map(len, small_covers))
        assert sr.count_reducts(table, minimum=True, engine=engine).count == sum(
            len(s) == min_size for s in small_covers
        )


@every_engine
def test_deep_search_over_many_words(engine):
    rng = random.Random(1)
    attributes = sorted(rng.sample(range(700), 90))
    clauses = [frozenset(attributes[:80])] + [
        frozenset(attributes[a] for a in clause) for clause in make_random_clauses(rng, 90, 5, [2, 3])
    ]
    clauses += [frozenset(attributes[a] for a in clause) for clause in make_random_clauses(rng, 90, 12, [70])]
    assert_all_queries(make_hypergraph(clauses, 700), find_minimal_hitting_sets(clauses), rng, engine=engine)


@every_engine
@pytest.mark.parametrize("max_scan_cost", [0, 10**6])
def test_explicit_clauses_with_required_and_forbidden_attributes(engine, max_scan_cost, rng, monkeypatch):
    monkeypatch.setattr("satreduce.solver.constraints.clauses._MAX_TRIVIAL_SCAN_COST", max_scan_cost)
    for _ in range(5):
        clauses = make_random_clauses(rng, 12, 25, [2, 3, 4])
        remaining = [clause - {1} for clause in clauses if 0 not in clause]
        reducts = [cover | {0} for cover in find_minimal_hitting_sets(remaining)]
        assert_all_queries(make_hypergraph(clauses, 12), reducts, rng, engine=engine, require="c0", forbid="c1")


def test_racing_engines_report_each_reduct_once(monkeypatch):
    monkeypatch.setattr(portfolio, "_RACE_DELAY", 0)
    monkeypatch.setattr("satreduce.solver.search.subtree_queue._MAX_WORK_QUOTA", 20)
    rng = random.Random(2)
    clauses = make_random_clauses(rng, 16, 40, [3, 4])
    assert_all_queries(make_hypergraph(clauses, 16), find_minimal_hitting_sets(clauses), rng, engine="auto")


@every_engine
def test_a_size_limit_below_the_number_of_components(engine):
    rings = [frozenset({5 * ring + a, 5 * ring + (a + 1) % 5}) for ring in range(12) for a in range(5)]
    counts = [sr.count_reducts(make_hypergraph(rings, 60), max_size=size, engine=engine).count for size in (3, 35, 36)]
    assert counts == [0, 0, 5**12]


def test_counts_past_64_bits_are_exact():
    """Components multiply, and so do the equivalent attributes within one."""
    clauses = [frozenset({2 * pair, 2 * pair + 1}) for pair in range(70)]
    assert sr.count_reducts(make_hypergraph(clauses, 140)).by_size == {70: 2**70}
    groups = [frozenset(range(40 * group, 40 * group + 40)) for group in range(8)]
    ring = [groups[group] | groups[(group + 1) % 8] for group in range(8)]
    covers = find_minimal_hitting_sets([frozenset({group, (group + 1) % 8}) for group in range(8)])
    assert sr.count_reducts(make_hypergraph(ring, 320)).count == sum(40 ** len(cover) for cover in covers)


@every_engine
def test_a_user_defined_monotone_test(engine):
    rng = random.Random(3)
    values = {get_name(a): rng.randint(1, 9) for a in range(9)}
    test = sr.MonotoneTest(list(values), lambda selected: sum(map(values.get, selected)) >= 20)
    assert_all_queries(
        test,
        find_minimal_sets(lambda selected: test.passes(get_names(selected)), frozenset(range(9))),
        rng,
        engine=engine,
    )


def test_the_answer_does_not_depend_on_the_number_of_jobs():
    generator = np.random.default_rng(4)
    table = sr.Table.from_arrays(generator.integers(0, 3, (700, 45)), generator.integers(0, 2, 700))
    results = [sr.minimum_reduct(table, jobs=jobs) for jobs in (1, 2, 5)]
    assert {result.attributes for result in results} == {results[0].attributes}
    assert results[0].status == "optimal"
    enumerations = [list(sr.iter_reducts(table, limit=30_000, jobs=jobs)) for jobs in (1, 3)]
    assert enumerations[0] == enumerations[1] and len(set(enumerations[0])) == 30_000
