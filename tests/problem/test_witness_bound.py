"""Compares searches that the Lagrangian bound prunes with the losses of all sets, on 11 attributes and many rows.

Values are integers, so many pairs lie exactly on the radius, and the loss limit is exactly the loss of some set.
"""

from fractions import Fraction
from functools import cache

import numpy as np
import pytest

import satreduce as sr
from satreduce.errors import TimeLimitError
from satreduce.measures import bounded_kernel, learning_kernel, witnesses
from satreduce.queries import frontier
from satreduce.runtime import cost_model
from satreduce.runtime.context import SolveContext
from satreduce.solver.search import problems, subtree_queue

ATTRIBUTE_COUNT = 11
MODELS = {
    "classes": {},
    "pairs": {"measure": "pairs"},
    "majority": {"measure": "majority"},
    "chebyshev": {"radius": 1, "absolute_radius": True},
    "dominance": {"dominance": True},
    "manhattan": {"radius": 5, "absolute_radius": True, "metric": "manhattan"},
    "euclidean": {"radius": 3, "absolute_radius": True, "metric": "euclidean"},
    "euclidean pairs": {"radius": 3, "absolute_radius": True, "metric": "euclidean", "measure": "pairs"},
    "fuzzy": {"fuzzy": True, "similarity": "range"},
    "fuzzy product": {"fuzzy": True, "similarity": "range", "t_norm": "product"},
}
every_model = pytest.mark.parametrize("model", MODELS)


def compute_measure(model, distances, labels):
    """`distances` (rows, rows) is an integer matrix, or for a product of similarities 1 minus that product."""
    differs = labels[:, None] != labels
    if model.startswith("fuzzy"):
        return np.where(differs, distances / (1 if "product" in model else 6), 1).min(axis=1).clip(max=1).sum()
    is_near = distances <= {"manhattan": 5, "euclidean": 9, "euclidean pairs": 9}.get(model, 0)
    if model == "majority":
        class_ids = is_near.argmax(axis=1)
        return int(np.bincount(3 * class_ids + labels, minlength=3 * len(labels)).reshape(-1, 3).max(axis=1).sum())
    return int((differs & ~is_near).sum()) // 2 if "pairs" in model else int((~(differs & is_near).any(axis=1)).sum())


@cache
def make_case(model, seed):
    """Return a table, and the measure of each of its sets by mask."""
    rng, is_nominal = np.random.default_rng(seed), model in ("classes", "pairs", "majority")
    values = rng.binomial(2 if is_nominal else 6, rng.uniform(0.05, 0.5, ATTRIBUTE_COUNT), (70, ATTRIBUTE_COUNT))
    values[:2] = [[0], [2 if is_nominal else 6]]
    values[-6:] = values[2:8]
    scores = values @ rng.random(ATTRIBUTE_COUNT) + rng.normal(0, 0.4, len(values))
    labels = np.digitize(scores, np.quantile(scores, [0.4, 0.8]))
    signed = (values[None] - values[:, None]).transpose(2, 0, 1)
    terms = {
        "chebyshev": abs(signed) > 1,
        "dominance": signed * np.sign(labels - labels[:, None]) > 0,
        "euclidean": signed**2,
        "euclidean pairs": signed**2,
    }.get(model, abs(signed))
    measures = {}

    def visit_supersets(mask, distances):
        measures[mask] = compute_measure(model, distances, labels)
        for attribute in range(mask.bit_length(), ATTRIBUTE_COUNT):
            term = terms[attribute] / 6 * (1 - distances) if "product" in model else terms[attribute]
            visit_supersets(mask | 1 << attribute, distances + term)

    visit_supersets(0, np.zeros(terms.shape[1:], int))
    assert measures[2**ATTRIBUTE_COUNT - 1] > len(labels) / 3
    return sr.Table.from_arrays(values, labels), measures


def to_mask(table, names):
    return sum(1 << table.attributes.index(name) for name in names)


@pytest.fixture(params=["pool", "small pool", "table"])
def search_path(request, monkeypatch):
    """Seed the pool and build the index at once, and pause and split the search often."""
    monkeypatch.setattr(cost_model, "estimate_partner_search", lambda *_: 0)
    monkeypatch.setattr(cost_model, "estimate_index_setup", lambda *_: 0)
    monkeypatch.setattr(subtree_queue, "_MIN_WORK_QUOTA", 30_000)
    monkeypatch.setattr(problems, "_QUOTA_PER_LIST_ENTRY", 0)
    if request.param == "small pool":
        monkeypatch.setattr(witnesses, "_MAX_PAIRS", 150)
        monkeypatch.setattr(bounded_kernel, "_MAX_INEQUALITIES", 16)
    if request.param == "table":
        monkeypatch.setattr(learning_kernel, "_MIN_LEARNING_WORK", 0)


@every_model
def test_minima_on_the_loss_limit_match_all_sets(model, search_path):
    for seed in range(3):
        (table, measures), rng = make_case(model, seed), np.random.default_rng(seed)
        full = measures[2**ATTRIBUTE_COUNT - 1]
        for size in (4, 6, 8):
            limit = sorted(value for mask, value in measures.items() if mask.bit_count() == size)[-3]
            assert limit > 0
            costs = rng.integers(1, 6, ATTRIBUTE_COUNT) if size == 6 else np.ones(ATTRIBUTE_COUNT, int)
            weights = {
                mask: (sum(costs[a] for a in range(ATTRIBUTE_COUNT) if mask >> a & 1), mask.bit_count())
                for mask, value in measures.items()
                if value >= limit - 1e-9
            }
            min_weight = min(weights.values())
            expected = {mask for mask, weight in weights.items() if weight == min_weight}
            options = MODELS[model] | {"epsilon": 1 - Fraction(limit) / Fraction(full)}
            options |= {"costs": dict(zip(table.attributes, costs.tolist(), strict=True))} if size == 6 else {}
            result = sr.minimum_reduct(table, **options)
            assert result.status == "optimal" and to_mask(table, result.attributes) in expected
            listed = [to_mask(table, reduct) for reduct in sr.iter_reducts(table, minimum=True, **options)]
            assert sorted(listed) == sorted(expected)


@every_model
def test_an_interrupted_tradeoff_has_valid_bounds(model, monkeypatch):
    monkeypatch.setattr(cost_model, "estimate_partner_search", lambda *_: 0)
    monkeypatch.setattr(frontier, "_BOUNDING_DELAY", 0)
    monkeypatch.setattr(frontier, "_MIN_BOUNDING_WEIGHT", 4)
    monkeypatch.setattr(frontier, "_MAX_GAP_FOR_SWAPS", 1)
    (table, measures), improve, upper_bounds = make_case(model, 0), frontier.Frontier._improve_by_swaps, []
    full = measures[2**ATTRIBUTE_COUNT - 1]
    optima = [max(v for mask, v in measures.items() if mask.bit_count() == size) / full for size in range(12)]
    for last_size in (3, 5, 7, 12):

        def stop_at_size(self, size, last_size=last_size):
            if size == last_size:
                raise TimeLimitError("simulated")
            improve(self, size)

        monkeypatch.setattr(frontier.Frontier, "_improve_by_swaps", stop_at_size)
        result = sr.tradeoff(table, **MODELS[model])
        for point in result.points + result.greedy:
            assert float(point.value) == pytest.approx(measures[to_mask(table, point.attributes)] / full)
            assert point.upper_bound >= optima[point.size] - 1e-9
        upper_bounds += [point.upper_bound for point in result.points if point.status == "feasible"]
    assert [float(point.value) for point in result.points] == pytest.approx(optima[: len(result.points)])
    assert model == "pairs" or min(upper_bounds) < 1  # On classes, a large number of pairs has no bound.


def make_sparse_table():
    """Each of 60 attributes alone separates its own rows from one row of another decision, so a loss is a sum."""
    sizes = np.arange(60) % 7 + 1
    values = np.vstack([np.zeros((1, 60), int), np.eye(60, dtype=int).repeat(sizes, axis=0)])
    return sr.Table.from_arrays(values, np.arange(len(values)) > 0), np.sort(sizes)


@pytest.mark.parametrize("options", [{}, {"measure": "pairs"}, {"radius": 0.5, "metric": "euclidean"}, {"fuzzy": True}])
def test_the_bound_proves_a_minimum_that_enumeration_cannot_reach(options):
    table, sizes = make_sparse_table()
    # Unless every attribute is selected, the first row is lost too. It is in no pair of its own.
    total, first_row = sizes.sum() + ("measure" not in options), "measure" not in options
    omitted_count = np.count_nonzero(sizes.cumsum() + first_row <= total / 4)
    result = sr.minimum_reduct(table, epsilon=0.25, engine="search", **options)
    assert (result.status, result.size) == ("optimal", 60 - omitted_count)


@pytest.mark.parametrize("model", ["majority", "euclidean", "fuzzy"])
def test_threads_do_not_change_the_search(model, monkeypatch):
    monkeypatch.setattr(cost_model, "estimate_partner_search", lambda *_: 0)
    monkeypatch.setattr(subtree_queue, "_MIN_WORK_QUOTA", 10_000)
    monkeypatch.setattr(problems, "_QUOTA_PER_LIST_ENTRY", 0)
    monkeypatch.setattr(SolveContext, "should_use_threads", lambda self, *_: self.jobs > 1)
    table, options = make_case(model, 1)[0], MODELS[model] | {"epsilon": 0.4}
    listings = [list(sr.iter_reducts(table, minimum=True, jobs=jobs, **options)) for jobs in (1, 3)]
    assert listings[0] and listings[0] == listings[1]
