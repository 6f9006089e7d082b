"""Certificates for clause constraints: creation, the file format, and each search method of the verifier."""

import json
import random
import subprocess
import sys
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from oracle import find_min_weight, get_name, get_names, make_clause_table, make_random_clauses, make_random_costs

import satreduce as sr
from satreduce.certificates import evidence
from satreduce.certificates.check import cover_search, formula, relaxation, verification
from satreduce.discernibility.labelled import LabelledConstraint
from satreduce.runtime.context import SolveContext
from satreduce.table.digest import hash_table


@pytest.mark.parametrize("mode", ["small", "unshrunk", "lazy", "implied"])
def test_certificate_round_trips_and_is_verified(make_random_case, monkeypatch, mode):
    if mode != "small":
        monkeypatch.setattr(evidence, "_SHRINKING_WORK", -(10**12))
    if mode == "implied":
        for constant, value in {"_MAX_LISTED_PAIRS": 1, "_IMPLIED_PER_CLAUSE": 1}.items():
            monkeypatch.setattr(evidence, constant, value)
    if mode == "lazy":
        monkeypatch.setattr(LabelledConstraint, "scan_cost", float("inf"))
    for seed in range(160):
        case = make_random_case(seed)
        result = sr.certify_minimum(case.table, **case.options)
        min_weight = min(map(case.compute_weight, case.find_reducts()))
        assert case.compute_weight(case.get_indices(result.attributes)) == min_weight
        stored = sr.Certificate.from_dict(json.loads(json.dumps(result.certificate.to_dict())))
        assert stored == result.certificate
        assert sr.verify_certificate(stored, case.table).status == "verified", seed


@pytest.mark.parametrize("mode", ["_search_by_branching", "_search_by_maxsat", "_search_by_relaxation", "implied"])
def test_only_true_claims_are_verified(make_random_case, monkeypatch, mode):
    """Claim many different sets with all valid pairs, and the true minimum with one invalid pair."""
    monkeypatch.setattr(verification, "_PAIRS_PER_FAILURE", 1)
    if mode != "implied":
        monkeypatch.setattr(cover_search, "_MAX_EXHAUSTIVE_CLAUSES", -1)
        monkeypatch.setattr(cover_search, "_search_component", lambda *args, **_: getattr(cover_search, mode)(*args))
    for seed in range(80):
        case = make_random_case(seed)
        certificate = sr.certify_minimum(case.table, **case.options).certificate
        relation_options = {
            key: value for key, value in case.options.items() if key not in ("costs", "require", "forbid")
        }
        valid = tuple(sr.discernibility_matrix(case.table, **relation_options).entries)
        reducts, rng = case.find_reducts(), random.Random(seed)
        min_weight = min(map(case.compute_weight, reducts))
        random_sets = [frozenset(a for a in case.oracle.all_attributes if rng.random() < 0.6) for _ in range(5)]
        for claimed in reducts[:5] + random_sets:
            cost = case.compute_weight(claimed)[0] if "costs" in case.options else None
            claim = replace(certificate, attributes=get_names(claimed), size=len(claimed), cost=cost, pairs=valid)
            claim = replace(claim, pairs=(), implied_pairs=1 + seed % 3) if mode == "implied" else claim
            expected = claimed in reducts and case.compute_weight(claimed) == min_weight
            assert bool(sr.verify_certificate(claim, case.table)) == expected, seed
        invalid = sorted(set(combinations(range(1, case.table.n_rows + 1), 2)) - set(valid))
        for pair in rng.sample(invalid, min(len(invalid), 5)):
            verdict = sr.verify_certificate(replace(certificate, pairs=(*certificate.pairs, pair)), case.table)
            # Under pairwise, a row represents its class, whose other rows may differ in decision.
            assert "need not" in verdict.reason or certificate.criterion == "pairwise", seed


@pytest.mark.parametrize(
    "method",
    [
        cover_search._search_by_branching,
        cover_search._search_by_maxsat,
        cover_search._search_by_relaxation,
        cover_search._search_component,
    ],
)
def test_each_method_finds_a_cover_iff_one_is_below_the_bound(method, monkeypatch):
    for constant in ("_LITERALS_PER_ROUND", "_MAX_RELAXED_LITERALS"):
        monkeypatch.setattr(cover_search, constant, 500)
    monkeypatch.setattr(relaxation, "_MAX_ROW_AGE", 1)
    monkeypatch.setattr(relaxation, "_ITERATIONS_PER_CALL", 20)
    for seed in range(60):
        rng = random.Random(seed)
        count, sizes = rng.choice([(30, [2, 3]), (40, [1, 4, 5]), (900, [7, 8])])
        clauses, costs = make_random_clauses(rng, 12, count, sizes), make_random_costs(rng, 12) or {}
        costs = {get_name(a): costs.get(get_name(a), 0) + 1 for a in range(12)}
        min_weight = find_min_weight(clauses, costs)[0]
        columns = sorted(rng.sample(range(rng.choice([12, 150])), 12))
        flags, weights = np.zeros((count, columns[-1] + 1), bool), [max(costs.values())] * (columns[-1] + 1)
        for attribute, column in enumerate(columns):
            flags[:, column] = [attribute in clause for clause in clauses]
            weights[column] = costs[get_name(attribute)]
        assert method(formula.pack_masks(flags), weights, min_weight, SolveContext(jobs=1 + seed % 3)) is None
        cover = method(formula.pack_masks(flags), weights, min_weight + 1, SolveContext(jobs=1 + seed % 3))
        assert sum(weights[column] for column in cover) == min_weight and flags[:, cover].any(axis=1).all()


def test_connected_components_are_verified_separately():
    rng = random.Random(0)
    components = [make_random_clauses(rng, 8, 20, [2, 3]) for _ in range(25)]
    table = make_clause_table(
        [{8 * index + a for a in clause} for index, component in enumerate(components) for clause in component], 200
    )
    certificate = sr.certify_minimum(table).certificate
    assert certificate.size == sum(find_min_weight(component, None)[1] for component in components)
    assert sr.verify_certificate(certificate, table)
    larger = (*certificate.attributes, min({*table.attributes} - {*certificate.attributes}))
    assert not sr.verify_certificate(replace(certificate, attributes=larger, size=len(larger)), table)


def test_hard_table_gives_a_bounded_certificate_that_is_verified(shared_tables_directory):
    table = sr.read_table(shared_tables_directory / "waveform-q5.csv.gz")
    certificate = sr.certify_minimum(table).certificate
    assert len(certificate.pairs) <= 30_000 and sr.verify_certificate(certificate, table)


def test_verify_has_a_default_time_limit_and_suggests_a_larger_one(run_cli, weather_file, tmp_path, monkeypatch):
    file = tmp_path / "c.json"
    run_cli("minimum", weather_file, "--certificate", file)
    assert sr.verify_certificate.__kwdefaults__["time_limit"] == 60
    monkeypatch.setattr("satreduce.cli.certificate_commands.LONG_TIME_LIMIT", 0)
    status, out, err = run_cli("verify", file, weather_file)
    assert status == 3 and "unfinished" in out and "a larger --time-limit" in err
    assert run_cli("verify", file, weather_file, "--time-limit", "inf")[0] == 0


def test_each_pair_of_a_small_certificate_is_needed(weather):
    certificate = sr.certify_minimum(weather).certificate
    assert len(certificate.pairs) == 3
    for subset in combinations(certificate.pairs, 2):
        assert "do not force" in sr.verify_certificate(replace(certificate, pairs=subset), weather).reason


@pytest.mark.parametrize(
    "options",
    [
        "--decision 2 --ignore x",
        "--no-decision",
        "--no-header --na 1",
        "--ignore t --discretize quantile:3",
        "--radius 0.3 --nominal N --costs X=0.1,t=1/3",
        "--dominance --direction x=cost --order T=lo<mid<hi --require n",
    ],
)
def test_verify_uses_the_stored_options(run_cli, tmp_path, options):
    rng = random.Random(1)
    rows = [f"{rng.random():.2f},{rng.randrange(4)},{rng.choice(['lo', 'mid', 'hi'])},{n % 3}" for n in range(12)]
    table, file = tmp_path / "t.csv", tmp_path / "c.json"
    table.write_text("\n".join(["x,n,t,d", *rows]))
    assert run_cli("minimum", table, "--certificate", file, *options.split())[0] == 0
    status, out, _ = run_cli("verify", file, table, "--json")
    assert (status, json.loads(out)["status"]) == (0, "verified")


def test_changed_table_is_rejected(run_cli, weather_file, weather, tmp_path):
    file = tmp_path / "c.json"
    run_cli("minimum", weather_file, "--certificate", file)
    sr.write_reduced(weather, weather.attributes, tmp_path / "same.parquet")
    assert run_cli("verify", file, tmp_path / "same.parquet")[0] == 0
    weather_file.write_text(weather_file.read_text().replace("autumn,firm", "autumn,icy"))
    status, out, _ = run_cli("verify", file, weather_file)
    assert status == 1 and "not the table" in out


def test_corrupt_file_gives_a_verdict_or_input_error(weather, tmp_path):
    stored = sr.certify_minimum(weather, costs={"sky": 2}).certificate.to_dict()
    invalid_values = [
        None,
        True,
        -1,
        10**30,
        0.5,
        "",
        "sky",
        "dominance",
        [],
        [[]],
        [[0, 99]],
        ["sky"] * 2,
        {},
        {"sky": "x"},
    ]
    invalid_values += [{"sky": ["a"]}, {"sky": [1]}]
    options = ("missing", "cuts", "radius", "nominal", "direction", "order", "costs", "require", "forbid", "other")
    changes = [{key: value} for key in stored for value in invalid_values]
    changes += [{"options": stored["options"] | {key: value}} for key in options for value in invalid_values]
    for change in changes:
        (tmp_path / "c.json").write_text(json.dumps(stored | change))
        try:
            verdict = sr.verify_certificate(tmp_path / "c.json", weather)
        except sr.InputError:
            continue
        assert not verdict or set(change) & {"table", "ignore", "reading", "options", "decision"}, change
    (tmp_path / "c.json").write_text(json.dumps(stored | {"version": 4}))
    with pytest.raises(sr.InputError, match="version 4"):
        sr.Certificate.load(tmp_path / "c.json")


@pytest.mark.parametrize("costs", [False, True])
def test_time_limit_gives_status_unfinished(weather, costs):
    """Paired with the row of zeros, each binary row is a clause. These rows form a hard random formula."""
    rows = np.vstack([np.random.default_rng(0).random((4500, 300)) < 0.2, np.zeros((1, 300), int)])
    table = sr.Table.from_arrays(rows, [1] * 4500 + [0])
    selected = sr.minimum_reduct(table, time_limit=0.5).attributes
    claim = replace(
        sr.certify_minimum(weather).certificate,
        table_sha256=hash_table(table),
        attributes=selected,
        size=len(selected),
        cost=len(selected) if costs else None,
        options={"costs": {next(name for name in table.attributes if name not in selected): "2"}} if costs else {},
        pairs=tuple((row, 4501) for row in range(1, 4501)),
    )
    verdict = sr.verify_certificate(claim, table, time_limit=0.7)
    assert verdict.status == "unfinished" and not verdict


def test_invalid_paths_and_clause_input_are_rejected(run_cli, weather_file, tmp_path):
    file = tmp_path / "c.json"
    assert "also the input" in run_cli("minimum", weather_file, "--certificate", weather_file)[2]
    assert "not a certificate" in run_cli("verify", weather_file, weather_file)[2]
    with pytest.raises(sr.InputError, match="has none"):
        sr.certify_minimum(sr.Hypergraph.from_clauses(["ab"]))
    assert not file.exists()


def test_verifier_imports_no_solver_module(weather, weather_file, tmp_path):
    sr.certify_minimum(weather).certificate.save(tmp_path / "c.json")
    code = (
        "import sys, satreduce as sr; assert sr.verify_certificate(sys.argv[1], sr.read_table(sys.argv[2]));"
        "assert not {'satreduce.' + name for name in 'kernels solver problem.relations'.split()}"
        " & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "c.json", weather_file]).returncode == 0
