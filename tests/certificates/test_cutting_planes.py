"""Cutting planes in certificates: their export by the solver, and their check against a brute force."""

import json
import random
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
from oracle import get_name, make_clause_table, make_random_clauses

import satreduce as sr
from satreduce.certificates import evidence
from satreduce.certificates.certificate import CuttingPlane
from satreduce.certificates.check import cover_search, cutting_planes
from satreduce.certificates.check.formula import pack_masks
from satreduce.discernibility.labelled import LabelledConstraint
from satreduce.runtime.context import SolveContext
from satreduce.solver import policies

TRIANGLE = ((0, 1), (1, 2), (0, 2))


def to_masks(clauses, attribute_count):
    return pack_masks(np.array([[a in clause for a in range(attribute_count)] for clause in clauses]))


def derive_inequalities(planes, clauses, forced=()):
    return cutting_planes.derive_inequalities(planes, to_masks(clauses, 9), forced, SolveContext())


def make_random_planes(rng, clauses):
    """Return derivations of which many are invalid: by a false clause or clique, or by an index out of range."""
    planes = []
    for index in range(30):
        attributes = tuple(rng.choices(range(-1, 10), k=rng.randrange(5)))
        premises = [tuple(clause) for clause in rng.sample(clauses, 3)] + [attributes] * (rng.random() < 0.2)
        earlier = tuple(rng.choices(range(-1, index + 2), k=rng.randrange(3)))
        planes.append(CuttingPlane(rng.choice(["clique", "zero-half"]), attributes[:3], tuple(premises), earlier))
    return planes


@pytest.fixture
def relaxation_only(monkeypatch):
    """Let the LP relaxation alone prove the solver's bounds, and the verifier's first method its own."""
    monkeypatch.setattr(policies, "is_sparse", lambda *_: True)
    monkeypatch.setattr(policies, "_LINEAR_DELAY", 0)
    monkeypatch.setattr(policies.ClausePolicy, "get_search_weight", lambda _, name: float(name == policies.LINEAR))
    monkeypatch.setattr(cover_search, "_MAX_EXHAUSTIVE_CLAUSES", -1)
    monkeypatch.setattr(cover_search, "run_portfolio", lambda methods, context, _: methods[0](context))


@pytest.fixture
def derived_counts(monkeypatch):
    """The number of valid planes in each call of `derive_inequalities`."""
    counts, derive = [], cutting_planes.derive_inequalities

    def derive_and_count(*arguments):
        counts.append(len(inequalities := derive(*arguments)))
        return inequalities

    monkeypatch.setattr(cutting_planes, "derive_inequalities", derive_and_count)
    return counts


def make_case(seed):
    """Return a table of two components, with a core, a duplicate and dominated attributes; and options for it."""
    rng = random.Random(seed)
    clauses = [{30 * part + a for a in each} for part in (0, 1) for each in make_random_clauses(rng, 30, 90, [2, 2, 3])]
    clauses = [clause | {60} if 0 in clause else clause for clause in clauses]
    clauses += [{61}, {61, 1}, {62, 2, 3}, {62, 2, 4}, {63, 33, 34}]
    order = rng.sample(range(65), 65)
    options = {"require": get_name(order[5]), "forbid": get_name(order[36])} if seed % 2 else {}
    if seed % 3 == 0:
        options["costs"] = {get_name(order[a]): rng.randint(2, 3) for a in range(65)}
    return make_clause_table([{order[a] for a in clause} for clause in clauses], 65), options


def test_derivations_give_the_specified_inequalities():
    planes = [
        CuttingPlane("zero-half", (), TRIANGLE, ()),
        CuttingPlane("clique", (0, 1, 2, 5), (), ()),
        CuttingPlane("zero-half", (5,), ((2, 3, 4),), (0, 1)),
    ]
    assert derive_inequalities(planes, [*TRIANGLE, (3, 4)], forced=[5]) == [
        ({0: 1, 1: 1, 2: 1}, 2),
        ({0: 1, 1: 1, 2: 1, 5: 1}, 3),
        ({0: 1, 1: 1, 2: 2, 3: 1, 4: 1}, 3),
    ]
    assert derive_inequalities(planes, [*TRIANGLE[1:], (3, 4)], forced=[5]) == []


def test_derivations_of_exponential_magnitude_are_skipped():
    planes = [CuttingPlane("clique", (0, 1, 2), (), ())]
    planes += [CuttingPlane("zero-half", (), (), (index,) * 4) for index in range(100)]
    assert sum(rhs for _, rhs in derive_inequalities(planes, TRIANGLE)) == 2**32 - 2


@pytest.mark.usefixtures("relaxation_only")
def test_tampered_derivations_exclude_no_cover():
    sets, valid_count = np.array(list(product([0, 1], repeat=9))), 0
    for seed in range(60):
        rng = random.Random(seed)
        clauses, weights = make_random_clauses(rng, 9, 20, [2, 2, 3]), rng.choices([2, 3], k=9)
        covers = sets[np.all([sets[:, list(clause)].any(axis=1) for clause in clauses], axis=0)]
        planes = make_random_planes(rng, clauses)
        inequalities = cutting_planes.project_inequalities(derive_inequalities(planes, clauses), range(9))
        for coefficients, rhs in inequalities:
            assert (covers[:, list(coefficients)] @ list(coefficients.values()) >= rhs).all(), seed
        valid_count += len(inequalities)
        cover_weights = covers @ weights
        for index in np.unique(cover_weights, return_index=True)[1][:2]:
            claimed = set(np.flatnonzero(covers[index]).tolist())
            better = cover_search.find_better_cover(to_masks(clauses, 9), weights, claimed, SolveContext(), planes)
            assert (better is None) == (cover_weights[index] == cover_weights.min()), seed
    assert valid_count > 100


@pytest.mark.usefixtures("relaxation_only")
@pytest.mark.parametrize("mode", ["presolved", "lazy", "implied", "resumed"])
def test_all_cuts_of_the_solver_are_valid(mode, derived_counts, monkeypatch, tmp_path):
    if mode == "lazy":
        monkeypatch.setattr(LabelledConstraint, "scan_cost", float("inf"))
    if mode == "implied":
        monkeypatch.setattr(evidence, "_MAX_LISTED_PAIRS", 100)
    planes = []
    for seed in range(1 if mode == "lazy" else 4):
        table, options = make_case(seed)
        checkpoint = tmp_path / str(seed) if mode == "resumed" else None
        for _ in range(2 if checkpoint else 1):
            certificate = sr.certify_minimum(table, jobs=1, checkpoint=checkpoint, **options).certificate
        stored = json.loads(json.dumps(certificate.to_dict()))
        assert stored["version"] == 3 and sr.Certificate.from_dict(stored) == certificate
        assert sr.verify_certificate(certificate, table, jobs=1)
        assert derived_counts[-1] == len(certificate.cutting_planes), seed
        planes += certificate.cutting_planes
    assert any(plane.planes for plane in planes) and any(plane.rule == "clique" for plane in planes)


def test_cuts_are_derived_if_a_long_search_found_none(derived_counts, monkeypatch):
    table, _ = make_case(2)
    assert sr.certify_minimum(table, engine="maxsat", jobs=1).certificate.to_dict()["version"] == 1
    monkeypatch.setattr(evidence, "_CUT_WORK_FRACTION", 10**6)
    certificate = sr.certify_minimum(table, engine="maxsat", jobs=1).certificate
    assert sr.verify_certificate(certificate, table, jobs=1) and derived_counts == [len(certificate.cutting_planes)]


@pytest.mark.usefixtures("relaxation_only")
def test_false_clique_does_not_verify_a_false_claim():
    table, _ = make_case(2)
    certificate = sr.certify_minimum(table, jobs=1).certificate
    larger = (*certificate.attributes, min({*table.attributes} - {*certificate.attributes}))
    planes = (*certificate.cutting_planes, CuttingPlane("clique", tuple(range(65)), (), ()))
    claim = replace(certificate, attributes=larger, size=len(larger), cutting_planes=planes)
    assert sr.verify_certificate(claim, table, jobs=1).status == "rejected"


@pytest.mark.parametrize("plane", [[], ["gomory", [], [], []], ["clique", [0.5], [], []], ["clique", [], [0], []]])
def test_malformed_derivation_raises_input_error(weather, plane):
    stored = replace(sr.certify_minimum(weather).certificate, witnesses=((1, 2),)).to_dict()
    assert stored["version"] == 3 and sr.Certificate.from_dict(stored).witnesses == ((1, 2),)
    with pytest.raises(sr.InputError, match="cutting_planes"):
        sr.Certificate.from_dict(stored | {"cutting_planes": [plane]})


def test_union_of_cliques_is_verified():
    rng = random.Random(400)
    cliques = [rng.sample(range(400), rng.randint(3, 6)) for _ in range(170)]
    table = make_clause_table([edge for clique in cliques for edge in combinations(clique, 2)], 400)
    certificate = sr.certify_minimum(table, jobs=1).certificate
    assert certificate.cutting_planes and sr.verify_certificate(certificate, table, jobs=1)
