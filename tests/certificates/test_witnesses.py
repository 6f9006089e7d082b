"""The certificate's `witnesses`, and the verifier's Lagrangian bound on them."""

import json
import random
from dataclasses import replace
from fractions import Fraction
from functools import cache
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pytest
from measure_oracle import MeasureOracle
from oracle import get_names, make_table
from random_cases import Case, add_random_preferences

import satreduce as sr
from satreduce.certificates import evidence
from satreduce.certificates.check import constraint_search
from satreduce.certificates.check.constraint_definitions import LossBoundDefinition
from satreduce.certificates.check.formula import sum_weights

TABLE_DIRECTORY = Path(__file__).parents[3] / "shared" / "tables"
ROW_COUNT, ATTRIBUTE_COUNT = 20, 8
ALL_PAIRS = tuple(combinations(range(1, ROW_COUNT + 1), 2))
# Values are quarters of their range, so many pairs are exactly on a radius. A loss of 2 rows is exactly on the limit.
MODELS = {
    "dependency": {},
    "pairs": {"measure": "pairs", "epsilon": Fraction(1, 50)},
    "majority": {"measure": "majority", "epsilon": Fraction(1, 20)},
    "chebyshev": {"radius": Fraction(1, 4)},
    "euclidean": {"metric": "euclidean", "radius": Fraction(1, 2)},
    "manhattan pairs": {"metric": "manhattan", "radius": Fraction(1), "measure": "pairs", "epsilon": Fraction(1, 50)},
    "lukasiewicz": {"similarity": "range", "t_norm": "lukasiewicz", "epsilon": Fraction(1, 50)},
    "min": {"similarity": "range", "t_norm": "min"},
    "product": {"similarity": "gaussian", "t_norm": "product", "epsilon": Fraction(1, 50)},
}


@pytest.fixture(autouse=True)
def use_only_branching(monkeypatch):
    def run_branching(methods, context, _):
        return next(method for method in methods if method.__name__ == "search_by_branching")(context)

    monkeypatch.setattr(constraint_search, "run_portfolio", run_branching)
    monkeypatch.setattr(constraint_search, "_MAX_PICKS_FOR_ALL_PAIRS", 0)
    monkeypatch.setattr(constraint_search, "_MAX_BRANCHING_PICKS", 0)
    monkeypatch.setattr(evidence, "_MIN_WITNESS_WORK", 0)


@cache
def make_certified_case(model, seed):
    """Return a case, its certificate, and its reducts by brute force. All but seed 0 may have costs or constraints."""
    rng, options = random.Random(f"{model} {seed}"), {"epsilon": Fraction(1, 10)} | MODELS[model]
    value_count = 5 if options.keys() & {"radius", "similarity"} else 2
    rows = [tuple(rng.randrange(value_count) for _ in range(ATTRIBUTE_COUNT)) for _ in range(ROW_COUNT)]
    oracle = MeasureOracle(rows, [rng.randrange(3) for _ in rows], **options)
    options |= {"fuzzy": True} if "similarity" in options else {}
    case = Case(make_table(rows, oracle.decisions), options, oracle, [1] * ATTRIBUTE_COUNT)
    if seed:
        add_random_preferences(case, rng)
    if seed % 2:
        case.costs = [rng.randint(2, 9) for _ in case.costs]
        options["costs"] = dict(zip(case.table.attributes, case.costs, strict=True))
    return case, sr.certify_minimum(case.table, jobs=1, **options).certificate, case.find_reducts()


def make_claim(case, certificate, attributes, witnesses):
    cost = None if certificate.cost is None else case.compute_weight(attributes)[0]
    return replace(certificate, attributes=get_names(attributes), size=len(attributes), cost=cost, witnesses=witnesses)


def list_tampered_witnesses():
    """Every ordered pair twice, with equal labels, equal rows and missing rows among them."""
    return (*product([-1, *range(ROW_COUNT + 2), 10**30], repeat=2),) * 2


@pytest.mark.parametrize("model", MODELS)
def test_verdict_does_not_depend_on_witnesses(model):
    for seed in range(2):
        case, certificate, reducts = make_certified_case(model, seed)
        best = min(reducts, key=case.compute_weight)
        supersets = [best | {attribute} for attribute in case.oracle.all_attributes - case.forbid - best]
        false_claims = [each for each in reducts + supersets if case.compute_weight(each) > case.compute_weight(best)]
        claims = [best, *sorted(false_claims, key=case.compute_weight)[:2]]
        for claimed, witnesses in product(claims, [certificate.witnesses, (), list_tampered_witnesses()]):
            verification = sr.verify_certificate(make_claim(case, certificate, claimed, witnesses), case.table, jobs=1)
            assert verification.status == ("verified" if claimed == best else "rejected")


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize("model", MODELS)
def test_bound_is_applied_and_prunes_no_minimum_reduct(model, jobs, monkeypatch):
    find_set_below_bound, found, bounds = constraint_search.find_set_below_bound, set(), []

    def enumerate_sets(make_model, expand, weights, bound, accept, context, refresh_model):
        free = sorted(case.oracle.all_attributes - case.require - case.forbid)

        def record_set(selected):
            if accept(selected):
                found.add(case.require.union(free[index] for index in selected))
            return False

        def make_recorded_model(level_count):
            bounds.append((state := make_model(level_count)).bound)
            return state

        return find_set_below_bound(make_recorded_model, expand, weights, bound, record_set, context, refresh_model)

    monkeypatch.setattr(constraint_search, "find_set_below_bound", enumerate_sets)
    # The search then includes the sets that tie with the claim.
    monkeypatch.setattr(constraint_search, "sum_weights", lambda *arguments: sum_weights(*arguments) + 1)
    for seed, witnesses in product(range(2), [ALL_PAIRS, ()]):
        case, certificate, reducts = make_certified_case(model, seed)
        best = min(reducts, key=case.compute_weight)
        found.clear()
        sr.verify_certificate(
            replace(make_claim(case, certificate, best, witnesses), clauses=()), case.table, jobs=jobs
        )
        assert found == {each for each in reducts if case.compute_weight(each) == case.compute_weight(best)}
    assert any(bound.gains.any() for bound in bounds)


@pytest.mark.parametrize("model", ["euclidean", "manhattan pairs"])
def test_pool_of_all_pairs_admits_no_insufficient_set_despite_ties_on_the_radius(model, monkeypatch):
    case, certificate, _ = make_certified_case(model, 0)
    monkeypatch.setattr(LossBoundDefinition, "find_witnesses", lambda *_: pytest.fail("the pool admitted a set"))
    assert sr.verify_certificate(replace(certificate, witnesses=ALL_PAIRS), case.table, jobs=1).status == "verified"


def test_shared_levels_are_bounded_on_the_initial_pool(monkeypatch):
    """Threads split the branches by index, so learnt pairs must not change the branches at shared levels."""
    case, certificate, _ = make_certified_case("euclidean", 0)
    find_set_below_bound, roots = constraint_search.find_set_below_bound, []

    def empty_pool(state):
        witnesses = state.bound.witnesses._replace(lists=np.zeros_like(state.bound.witnesses.lists))
        roots.append(state.bound.branch_points[1])
        return state._replace(bound=state.bound._replace(witnesses=witnesses))

    monkeypatch.setattr(
        constraint_search, "find_set_below_bound", lambda *arguments: find_set_below_bound(*arguments[:-1], empty_pool)
    )
    assert sr.verify_certificate(replace(certificate, witnesses=ALL_PAIRS, clauses=()), case.table, jobs=2)
    assert all(root[-1] == 0 for root in roots)  # The bound ran at the root, on the initial pool.


def test_witnesses_are_saved_in_format_version_3(tmp_path):
    _, certificate, _ = make_certified_case("euclidean", 0)
    certificate.save(path := tmp_path / "certificate.json")
    stored = json.loads(path.read_text())
    assert stored["version"] == 3
    assert stored["witnesses"]
    assert stored == certificate.to_dict()
    assert sr.Certificate.load(path) == certificate


def test_short_search_lists_no_witnesses(monkeypatch):
    monkeypatch.undo()
    table = make_table([(0, 1), (1, 1), (2, 0)], [0, 1, 1])
    assert sr.certify_minimum(table, fuzzy=True, epsilon=0.1).certificate.to_dict()["version"] < 3


@pytest.mark.skipif(not TABLE_DIRECTORY.exists(), reason="needs ../shared")
@pytest.mark.parametrize(
    "options", [{"metric": "euclidean", "radius": 0.15}, {"discretize": "mdl"}], ids=["euclidean", "mdl"]
)
def test_minimum_beyond_enumeration_is_verified(options):
    """There are over 10**10 sets of one attribute fewer, so only the bound can finish."""
    table = sr.read_table(TABLE_DIRECTORY / "qsar-biodeg.csv")
    certificate = sr.certify_minimum(table, epsilon=0.02, jobs=1, **options).certificate
    assert sr.verify_certificate(certificate, table, jobs=1).status == "verified"
    attributes = (
        *certificate.attributes,
        next(name for name in table.attributes if name not in certificate.attributes),
    )
    claim = replace(certificate, attributes=attributes, size=len(attributes))
    assert sr.verify_certificate(claim, table, jobs=2).status == "rejected"
