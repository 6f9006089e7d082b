"""`min_distance` against a brute force from its definition."""

import json
import random
from dataclasses import replace
from itertools import combinations, permutations

import numpy as np
import pytest
from agreement import ENGINES, assert_all_queries
from oracle import find_minimal_sets, get_names, make_hypergraph, make_random_clauses, make_random_costs, make_table
from random_cases import make_case

import satreduce as sr
from satreduce.heuristics.registry import ALL_METHODS
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.constraints import multicover, short_clauses
from satreduce.solver.constraints.clauses import ExplicitClauses


def list_clauses(oracle):
    """Return the separating attributes of each pair of rows that the criterion requires to be separated."""
    blocks = {a: oracle.compute_blocks([a]) for a in oracle.all_attributes}
    invariant, decisions = oracle.compute_invariant(oracle.all_attributes), oracle.decisions
    is_required = {
        "positive-region": lambda x, y: (x in invariant or y in invariant) and decisions[x] != decisions[y],
        "generalized-decision": lambda x, y: decisions[y] not in invariant[x],
        "distribution": lambda x, y: invariant[x] != invariant[y],
        "pairwise": lambda x, y: decisions[x] != decisions[y],
        "partition": lambda x, y: True,
    }[oracle.criterion]
    return [
        frozenset(a for a in oracle.all_attributes if y not in blocks[a][x])
        for x, y in permutations(range(len(decisions)), 2)
        if is_required(x, y) and not (oracle.dominance and decisions[x] < decisions[y])
    ]


def has_distance(attributes, clauses, distance):
    return all(len(clause & attributes) >= min(distance, len(clause)) for clause in clauses)


def find_multicovers(clauses, distance, allowed, require=frozenset()):
    return find_minimal_sets(lambda attributes: has_distance(attributes, clauses, distance), allowed, require)


@pytest.fixture(params=["whole", "lazy"])
def row_generation_mode(request, monkeypatch):
    """Make small tables take the paths of large ones: one row at a time, found by splitting the set into blocks."""
    if request.param == "lazy":
        monkeypatch.setattr(short_clauses, "_MAX_TRIVIAL_COST", 0)
        for name, value in {"_IMMEDIATE_SCAN_WORK": -(10**12), "_ROWS_PER_SEPARATION": 1, "_SAMPLE_ROWS": 2}.items():
            monkeypatch.setattr(multicover, name, value)
        monkeypatch.setattr(multicover, "_MAX_EXPANSION_SCAN_WORK", -1)


@pytest.mark.parametrize("seed", range(60))
def test_queries_agree_with_the_definition(seed, row_generation_mode):
    case, rng = make_case(seed), random.Random(seed)
    clauses, distance, allowed = list_clauses(case.oracle), rng.choice([2, 2, 3, 9]), case.oracle.all_attributes
    assert set(find_multicovers(clauses, 1, allowed)) == set(case.oracle.find_reducts())
    options = case.options | {"min_distance": distance}
    if not (reducts := find_multicovers(clauses, distance, allowed - case.forbid, case.require)):
        with pytest.raises(sr.InputError, match="reach the minimum distance only with"):
            sr.minimum_reduct(case.table, **options)
        return
    assert_all_queries(case.table, reducts, rng, engine=ENGINES[seed % 3], **options)
    assert sorted(sr.formula(case.table, reducts=True, **options).reducts) == sorted(map(get_names, reducts))
    best = sr.best_reducts(case.table, limit=3, **options).reducts
    assert [case.compute_weight(case.get_indices(each.attributes)) for each in best] == sorted(
        map(case.compute_weight, reducts)
    )[:3]
    for _ in range(4):
        attributes = frozenset(a for a in allowed - case.forbid if rng.random() < 0.8) | case.require
        result = sr.check_reduct(case.table, get_names(attributes), **options)
        assert result.sufficient == has_distance(attributes, clauses, distance) == (result.conflict is None)
        assert result.is_reduct == (attributes in reducts)


@pytest.mark.parametrize("seed", range(24))
def test_wider_formulas(seed, row_generation_mode):
    rng = random.Random(seed)
    clauses = make_random_clauses(rng, 12, rng.choice([8, 30, 60]), rng.choice([[2, 4, 5, 6], [5, 7, 9]]))
    distance, costs = rng.choice([2, 3]), make_random_costs(rng, 12)
    reducts = find_multicovers(clauses, distance, frozenset(range(12)))
    options = {"engine": ENGINES[seed % 3], "min_distance": distance, "costs": costs}
    assert_all_queries(make_hypergraph(clauses, 12), reducts, rng, **options)


@pytest.mark.parametrize("seed", range(12))
def test_short_clauses_are_all_found(seed, monkeypatch):
    monkeypatch.setattr(short_clauses, "_MAX_TRIVIAL_COST", 0)
    rng, max_count = random.Random(seed), seed % 4 + 1
    clauses = make_random_clauses(rng, 70, 3000, [2, 5, 30, 50, 50, 60, 60, 60, 65, 65])
    hypergraph, attributes = make_hypergraph(clauses, 70), sum(1 << a for a in rng.sample(range(70), 24))
    source = ExplicitClauses(Clauses.from_ints(70, hypergraph.masks), SolveContext())
    found = {
        mask for batch in short_clauses.iter_short_clauses(source, attributes, max_count) for mask in batch.to_ints()
    }
    assert found == {mask for mask in hypergraph.masks if (mask & attributes).bit_count() <= max_count}


@pytest.mark.parametrize("options", [{}, {"missing": "wildcard"}, {"radius": 0.3}, {"dominance": True}])
def test_tall_table(options):
    rng = np.random.default_rng(1)
    cells, decisions = rng.integers(0, 6, (1500, 11)), rng.integers(0, 2, 1500)
    is_missing = rng.random(cells.shape) < 0.02 * ("missing" in options)
    table = sr.Table.from_arrays(np.where(is_missing, np.nan, cells), decisions)
    differences = cells[decisions == 1][:, None] - cells[decisions == 0]
    flags = differences > 0 if "dominance" in options else abs(differences) > 5 * options.get("radius", 0)
    flags &= ~(is_missing[decisions == 1][:, None] | is_missing[decisions == 0])
    clauses = np.unique(flags @ (1 << np.arange(11)))
    options = options | ({"measure": None} if "dominance" in options else {"criterion": "pairwise"})
    sets = np.arange(2**11)
    counts = np.bitwise_count(sets[:, None] & clauses)
    is_sufficient = (counts >= np.minimum(np.bitwise_count(clauses), 2)).all(axis=1)
    result = sr.certify_minimum(table, min_distance=2, **options)
    assert result.size == np.bitwise_count(sets[is_sufficient]).min()
    assert sr.verify_certificate(result.certificate, table)


@pytest.mark.parametrize("seed", range(40))
def test_certificates(seed):
    case = make_case(seed)
    clauses, options = list_clauses(case.oracle), case.options | {"min_distance": 2, "forbid": ()}
    certificate = sr.certify_minimum(case.table, **options).certificate
    assert sr.verify_certificate(sr.Certificate.from_dict(json.loads(json.dumps(certificate.to_dict()))), case.table)
    assert sr.verify_certificate(replace(certificate, pairs=()), case.table)
    min_weight = case.compute_weight(case.get_indices(certificate.attributes))
    for size in range(len(case.costs) + 1):
        attributes = frozenset(random.Random(seed + size).sample(range(len(case.costs)), size)) | case.require
        weight, names = case.compute_weight(attributes), get_names(attributes)
        claim = replace(certificate, attributes=names, size=len(names), cost=weight[0] if "costs" in options else None)
        expected = has_distance(attributes, clauses, 2) and weight == min_weight
        assert bool(sr.verify_certificate(replace(claim, pairs=claim.pairs[: size % 3]), case.table)) == expected


@pytest.mark.parametrize("method", ALL_METHODS)
def test_heuristics_reach_the_distance(method):
    rng = random.Random(0)
    rows = [[rng.randrange(3) for _ in range(12)] for _ in range(14)]
    table = make_table(rows, [index % 2 for index in range(14)])
    clauses = [{a for a in range(12) if rows[x][a] != rows[y][a]} for x, y in combinations(range(14), 2) if (x + y) % 2]
    for prune in (False, True):
        result = sr.check_heuristic(table, method, min_distance=3, prune=prune, forbid="c0")
        assert has_distance({int(name[1:]) for name in result.attributes}, clauses, 3)
        assert result.sufficient and not result.violations and (result.is_reduct or not prune)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_distance": 0}, "at least 1"),
        ({"min_distance": 1.5}, "whole number"),
        ({"min_distance": 2, "epsilon": 0.1}, "cannot be combined"),
        ({"min_distance": 2, "beta": 0.9}, "cannot be combined"),
        ({"min_distance": 2, "fuzzy": True}, "adds to a distance"),
        ({"min_distance": 2, "radius": 0.1, "metric": "euclidean"}, "adds to a distance"),
    ],
)
def test_invalid_options(weather, options, message):
    with pytest.raises(sr.InputError, match=message):
        sr.minimum_reduct(weather, **options)


def test_features_without_a_distance(weather):
    assert sr.minimum_reduct(weather, min_distance=1).options == ()
    for function in (sr.tradeoff, sr.decision_rules, sr.discernibility_matrix, sr.positive_region):
        with pytest.raises(sr.InputError, match="--min-distance has no meaning"):
            function(weather, min_distance=2)


def test_command_line(run_cli, weather_file, tmp_path):
    path = tmp_path / "proof.json"
    status, stdout, _ = run_cli("minimum", weather_file, "--min-distance", 2, "--certificate", path)
    assert status == 0 and "minimum distance 2" in stdout
    assert run_cli("verify", path, weather_file)[0] == 0
    status, stdout, _ = run_cli("check", weather_file, "sky", "pressure", "trail", "--min-distance", 2)
    assert status == 1 and "are below the minimum distance" in stdout


@pytest.mark.parametrize(("distance", "expected"), [(1, 16), (2, 31), (3, 46)])
def test_apple_markers(shared_tables_directory, distance, expected):
    path = shared_tables_directory.parent / "wide" / "AppleGenotypes.csv"
    table = sr.read_table(path, transpose=True, no_decision=True, na=["-1", "T/C", "C/G"])
    result = sr.certify_minimum(table, missing="wildcard", min_distance=distance)
    assert (result.size, result.status, result.indistinguishable_pairs) == (expected, "optimal", 1)
    assert sr.verify_certificate(result.certificate, table)
