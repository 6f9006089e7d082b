"""Certificates under metrics, fuzzy similarity and loss bounds, compared with the brute-force oracle."""

import random
from dataclasses import replace

import pytest
from measure_oracle import MEASURE_CASE_KINDS, make_measure_case
from oracle import get_names, make_table

import satreduce as sr
from satreduce.certificates.certificate import is_non_clausal
from satreduce.certificates.check import constraint_definitions, constraint_search, witness_pool


@pytest.mark.parametrize("kind", MEASURE_CASE_KINDS)
@pytest.mark.parametrize("as_large_table", [False, True])
@pytest.mark.parametrize("method_index", [0, -1])
def test_exactly_the_minimum_reducts_are_verified(kind, as_large_table, method_index, monkeypatch, tmp_path):
    monkeypatch.setattr(constraint_search, "run_portfolio", lambda methods, context, *_: methods[method_index](context))
    if as_large_table:
        monkeypatch.setattr(constraint_definitions, "_PAIRS_PER_BLOCK", 20)
        monkeypatch.setattr(constraint_definitions, "_TERMS_PER_SCAN", 200)
        monkeypatch.setattr(witness_pool, "_MAX_PAIRS", 20)
    for seed in range(12):
        case, rng = make_measure_case((seed, as_large_table, method_index), kind), random.Random(seed)
        sr.certify_minimum(case.table, **case.options).certificate.save(tmp_path / "certificate.json")
        certificate = sr.Certificate.load(tmp_path / "certificate.json")
        assert sr.verify_certificate(certificate, case.table).status == "verified"
        reducts = case.find_reducts()
        min_weight = min(map(case.compute_weight, reducts))
        allowed = sorted(case.oracle.all_attributes - case.forbid)
        random_sets = [case.require.union(a for a in allowed if rng.random() < 0.5) for _ in range(4)]
        for claimed in reducts[:4] + random_sets:
            cost = None if certificate.cost is None else case.compute_weight(claimed)[0]
            claim = replace(certificate, attributes=get_names(claimed), size=len(claimed), cost=cost)
            claim = replace(claim, pairs=()) if as_large_table and is_non_clausal(certificate.options) else claim
            false_hints = tuple((attribute,) for attribute in range(-1, 12))
            claim = replace(claim, clauses=certificate.clauses + false_hints) if seed % 2 else claim
            expected = case.oracle.is_sufficient(claimed) and case.compute_weight(claimed) == min_weight
            assert sr.verify_certificate(claim, case.table).status == ("verified" if expected else "rejected")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"criterion": "positive-region"}, "incompatible with"),
        ({"options": {}}, "incompatible with"),
        ({"options": {"fuzzy": False}, "criterion": "pairwise"}, "default value"),
        ({"options": {"fuzzy": True, "measure": "entropy"}}, "incompatible with"),
    ],
)
def test_inconsistent_criterion_and_options_raise_input_error(change, message):
    table = make_table([(0, 1), (1, 1), (2, 0)], [0, 1, 1])
    with pytest.raises(sr.InputError, match=message):
        sr.verify_certificate(replace(sr.certify_minimum(table, fuzzy=True).certificate, **change), table)


@pytest.mark.parametrize("options", [{"fuzzy": True}, {"radius": 0.1, "metric": "euclidean"}, {"epsilon": 0.1}])
def test_pair_that_need_not_be_separated_is_rejected(options):
    table = make_table([(0, 1), (1, 1), (2, 0)], [0, 1, 1])
    claim = replace(sr.certify_minimum(table, **options).certificate, pairs=((2, 3),))
    assert sr.verify_certificate(claim, table).reason == "rows 2 and 3 need not be separated"
