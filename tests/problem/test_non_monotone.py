"""The measures that are not monotone, and `SubsetTest`, against a brute force from the definitions."""

import json
import math
import random
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import combinations, product

import numpy as np
import pytest
from agreement import assert_all_queries
from measure_oracle import MeasureOracle
from oracle import find_minimal_sets, get_names, make_random_costs, make_random_rows, make_table
from random_cases import Case, add_random_preferences

import satreduce as sr
from satreduce.measures import label_counts
from satreduce.queries import check
from satreduce.solver import exhaustive

MEASURES = ("entropy", "gini", "majority", "discrimination", "precision")
RELATIONS = ("classes", "wildcard", "chebyshev", "euclidean", "manhattan", "euclidean")


@dataclass(eq=False)
class CountOracle(MeasureOracle):
    beta: Fraction | None = None

    def _compute_impurity(self, attributes):
        blocks, decisions = self.compute_blocks(attributes), self.decisions
        sizes = [(len(block), sum(decisions[y] == decisions[x] for y in block)) for x, block in enumerate(blocks)]
        if self.measure == "entropy":
            return sum(math.log2(size / same) for size, same in sizes) / len(sizes)
        if self.measure == "gini":
            return sum(1 - Fraction(same, size) for size, same in sizes) / len(sizes)
        return math.log2(sum(size for size, _ in sizes) / sum(same for _, same in sizes))

    def compute_measure(self, attributes):
        if self.measure not in ("majority", "precision"):
            return self._compute_impurity(()) - self._compute_impurity(attributes)
        total = Fraction(0)
        for decision, block in zip(self.decisions, self.compute_blocks(attributes), strict=True):
            counts = Counter(self.decisions[y] for y in block)
            commonest = [each for each in counts if counts[each] == max(counts.values())]
            if self.measure == "majority":
                total += Fraction(decision in commonest, len(commonest))
            else:
                total += Fraction(max(counts.values()) >= self.beta * len(block), len(self.rows))
        return total

    def is_sufficient(self, attributes):
        tolerance, full = 1e-9 * (self.measure in ("entropy", "discrimination")), self._full_measure
        return self.compute_measure(attributes) >= full - (self.epsilon or 0) * abs(full) - (tolerance or 0)


def make_case(seed, with_epsilon=True):
    rng, relation, measure = random.Random(seed), RELATIONS[seed % 6], MEASURES[seed // 6 % 5]
    missing_rate = 0.15 if relation == "wildcard" or rng.random() < 0.2 else 0
    has_radius = relation not in ("classes", "wildcard")
    rows, decisions = make_random_rows(
        rng, max_rows=20, missing_rate=missing_rate, value_count=5 if has_radius else None
    )
    wildcard = relation == "wildcard" or (has_radius and rng.random() < 0.3)
    oracle = CountOracle(rows, decisions, wildcard=wildcard, measure=measure)
    if has_radius:
        oracle.radius = Fraction(rng.choice(["0.25", "0.5", "0.75", "1"]))
        oracle.metric = None if relation == "chebyshev" else relation
    if measure == "precision":
        oracle.beta = Fraction(rng.choice(["0.51", "0.6", "2/3", "0.75", "1"]))
    oracle.epsilon = rng.choice([None, None, Fraction(1, 10), Fraction(1, 3)]) if with_epsilon else None
    options = {name: getattr(oracle, name) for name in ("measure", "beta", "radius", "metric", "epsilon")}
    options["missing"] = "wildcard" if wildcard else None
    return Case(make_table(rows, decisions), options, oracle, [1] * len(rows[0])), rng


def list_subsets(attributes):
    return [frozenset(each) for size in range(len(attributes) + 1) for each in combinations(sorted(attributes), size)]


@pytest.fixture(params=["whole", "batched"])
def batch_mode(request, monkeypatch):
    """Make small tables take the paths of large ones: many batches and calls, ranked rows, and the beam search."""
    if request.param == "batched":
        constants = {"_MAX_BATCH_SETS": 5, "_MIN_BATCH_SETS": 5, "_CELLS_PER_BATCH": 8, "_WORK_PER_CALL": 200}
        for name, value in (
            constants | {"_MAX_CACHED_TERMS": 0, "_MIN_SETS_TO_RANK_ROWS": 2, "_RANKING_SAMPLE_SETS": 2}
        ).items():
            monkeypatch.setattr(label_counts, name, value)
        monkeypatch.setattr(exhaustive, "_BEAM_DELAY", 0)
        monkeypatch.setattr(exhaustive, "_BEAM_WEIGHT", 2)


@pytest.mark.parametrize("seed", range(90))
def test_values_agree_with_the_definition(seed):
    case, _ = make_case(seed)
    subsets, count = list_subsets(case.oracle.all_attributes), len(case.costs)
    expected = list(map(case.oracle.compute_measure, subsets))
    actual = sr.evaluator(case.table, **case.options)([[a in subset for a in range(count)] for subset in subsets])
    assert actual == pytest.approx(list(map(float, expected)), abs=1e-10)
    for subset, value in list(zip(subsets, expected, strict=True))[::9]:
        value = value if isinstance(value, Fraction) else pytest.approx(value, abs=1e-10)
        assert sr.dependency_degree(case.table, get_names(subset), **case.options) == value


@pytest.mark.parametrize("seed", range(90))
def test_queries_agree_with_the_definition(seed, batch_mode):
    case, rng = make_case(seed)
    case.oracle.is_sufficient = cache(case.oracle.is_sufficient)
    reducts = add_random_preferences(case, rng).find_reducts()
    assert_all_queries(case.table, reducts, rng, engine="auto", **case.options)
    best = sr.best_reducts(case.table, limit=3, **case.options).reducts
    expected = sorted(map(case.compute_weight, reducts))[:3]
    assert [case.compute_weight(case.get_indices(each.attributes)) for each in best] == expected
    for _ in range(4):
        attributes = frozenset(a for a in case.oracle.all_attributes - case.forbid if rng.random() < 0.7) | case.require
        result = sr.check_reduct(case.table, get_names(attributes), **case.options)
        assert (result.sufficient, result.is_reduct) == (case.oracle.is_sufficient(attributes), attributes in reducts)
    for method in ("quickreduct", "swarm")[: 1 + (seed % 7 == 0)]:
        picks = sr.heuristic_reduct(case.table, method, prune=seed % 2, **case.options).attributes
        assert case.oracle.is_sufficient(case.get_indices(picks))


@pytest.mark.parametrize("seed", range(60))
def test_tradeoff_agrees_with_the_definition(seed, batch_mode):
    case, rng = make_case(seed, with_epsilon=False)
    oracle, result = add_random_preferences(case, rng).oracle, sr.tradeoff(case.table, **case.options)
    subsets = [each for each in list_subsets(oracle.all_attributes - case.forbid) if case.require <= each]
    values = {subset: float(oracle.compute_measure(subset)) for subset in subsets}
    assert result.complete and [point.size for point in result.points] == list(
        range(len(case.require), min(map(len, case.find_reducts())) + 1)
    )
    for point in result.points:
        best = max(value for subset, value in values.items() if len(subset) == point.size)
        assert (point.status, values[case.get_indices(point.attributes)]) == ("optimal", pytest.approx(best, abs=1e-8))
        if (full := float(oracle.compute_measure(oracle.all_attributes))) > 1e-8:
            assert float(point.value) == pytest.approx(best / full)
    for point in result.cost_points or ():
        best = max(value for subset, value in values.items() if case.compute_weight(subset)[0] <= point.cost)
        value = values[attributes := case.get_indices(point.attributes)]
        assert value == pytest.approx(best, abs=1e-8) or oracle.is_sufficient(attributes)


@pytest.mark.parametrize("metric", ["chebyshev", "manhattan", "euclidean", None])
def test_values_on_several_words_of_rows(metric):
    rng = random.Random(metric or "")
    rows = [tuple(rng.randrange(span if metric else 3) for span in (11, 7, 1009)) for _ in range(70)]
    oracle = CountOracle(rows, [rng.randrange(3) for _ in rows], radius=metric and Fraction(3, 10))
    oracle.metric, oracle.compute_blocks = None if metric == "chebyshev" else metric, cache(oracle.compute_blocks)
    table = make_table(rows, oracle.decisions)
    for oracle.measure, attributes in product(MEASURES, [(0,), (0, 1, 2)]):
        oracle.beta = Fraction(3, 5) if oracle.measure == "precision" else None
        options = {"measure": oracle.measure, "beta": oracle.beta, "radius": oracle.radius, "metric": metric}
        actual = sr.dependency_degree(table, get_names(attributes), **options)
        assert actual == pytest.approx(oracle.compute_measure(attributes), abs=1e-12)


def test_distance_just_above_the_radius():
    rows = [["0", "0"], ["0.30000000000000000001", "0"], ["0.7", "1"], ["1", "1"]]
    table, options = sr.Table.from_arrays(rows, list("abab")), {"beta": 0.9, "radius": 0.3, "metric": "manhattan"}
    assert sr.dependency_degree(table, "a1", **options) == Fraction(1, 2)
    assert sr.evaluator(table, **options)([1, 0]) == 0.5
    assert sr.minimum_reduct(table, **options).attributes == ("a1",)


@pytest.mark.parametrize("seed", range(30))
def test_subset_test(seed, batch_mode):
    rng, attributes = random.Random(seed), frozenset(range(7))
    density = rng.choice([0.02, 0.1, 0.4])
    passing = {subset for subset in list_subsets(attributes) if rng.random() < density} or {frozenset([1, 2])}
    test = sr.SubsetTest(get_names(attributes), set(map(get_names, passing)).__contains__)
    reducts = find_minimal_sets(passing.__contains__, attributes)
    assert_all_queries(test, reducts, rng, engine="auto", costs=make_random_costs(rng, 7))
    for subset in sorted(passing, key=sorted)[:5]:
        result = sr.check_reduct(test, get_names(subset), time_limit=0)
        assert result.is_reduct == (subset in reducts) == (not result.redundant and result.sufficient_subset is None)


def test_reduct_has_no_sufficient_subset_of_any_size():
    test = sr.SubsetTest("abcd", lambda names: names in (("a", "b", "c"), ("b",)))
    result = sr.check_reduct(test, list("abc"))
    assert (result.is_reduct, result.redundant, result.sufficient_subset, result.gap) == (False, (), ("b",), 2)
    assert "Sufficient subset: b" in str(result)


def test_no_sufficient_set():
    test = sr.SubsetTest("abc", lambda names: names == ("a",))
    for query in (sr.minimum_reduct, sr.core):
        with pytest.raises(sr.InputError, match="no allowed set of attributes is sufficient"):
            query(test, forbid="a")
    assert sr.count_reducts(test, forbid="a").count == 0
    with pytest.raises(sr.InputError, match="start is not sufficient"):
        sr.minimum_reduct(sr.SubsetTest("abc", bool, start=()))


def test_bounds_at_the_time_limit(monkeypatch):
    names, tested = get_names(range(40)), set()
    test = sr.SubsetTest(names, lambda subset: tested.add(subset) or subset == names[:20], start=names[:20])
    result = sr.minimum_reduct(test, time_limit=0.3)
    assert (result.status, result.size, result.is_reduct) == ("feasible", 20, None)
    assert tested >= set(combinations(names, result.lower_bound - 1)) and result.lower_bound >= 1
    monkeypatch.setattr(check, "_MIN_SUBSET_SECONDS", 0)
    test = sr.SubsetTest(names, test.passes)
    verdict = sr.check_reduct(test, names[:20], time_limit=0.05)
    assert (verdict.is_reduct, verdict.is_minimum, verdict.upper_bound) == (None, None, 20)
    assert "not proven to be a reduct" in str(verdict)
    with pytest.raises(sr.TimeLimitError, match="before any sufficient set"):
        sr.minimum_reduct(test, time_limit=0.05)


def test_not_monotone_error_names_subset_test():
    with pytest.raises(sr.NotMonotoneError, match="SubsetTest"):
        sr.count_reducts(sr.MonotoneTest("abcd", lambda names: len(names) in (1, 4)))


def test_consistent_table_without_loss_uses_the_monotone_search():
    cells = np.random.default_rng(0).integers(0, 2, (60, 41))
    table = sr.Table.from_arrays(cells[:, :-1], cells[:, -1])
    assert sr.minimum_reduct(table, measure="discrimination").size == sr.minimum_reduct(table).size


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"beta": 0.5}, "above 0.5"),
        ({"beta": 0.2}, "For an error rate of 0.2, give 0.8"),
        ({"beta": 1.1}, "at most 1"),
        ({"measure": "precision"}, "needs --beta"),
        ({"measure": "dependency", "beta": 0.9}, "only for the measure precision"),
        ({"beta": 0.9, "dominance": True}, "needs classes or neighbourhoods"),
        ({"measure": "discrimination", "fuzzy": True}, "alike to a degree"),
        ({"beta": 0.9, "criterion": "partition"}, "keeps the criterion precision"),
    ],
)
def test_invalid_options(weather, options, message):
    with pytest.raises(sr.InputError, match=message):
        sr.minimum_reduct(weather, **options)


def test_features_that_need_monotonicity(weather, tmp_path):
    for function in (sr.formula, sr.covering_graph, sr.certify_minimum):
        with pytest.raises(sr.InputError, match="monotone"):
            function(weather, beta=0.7)
    with pytest.raises(sr.InputError, match="--checkpoint needs a monotone"):
        sr.minimum_reduct(weather, beta=0.7, checkpoint=tmp_path / "state")
    with pytest.raises(sr.InputError, match="need not raise the measure"):
        sr.heuristic_reduct(weather, "frequency", beta=0.7)
    stored = sr.certify_minimum(weather, measure="pairs").certificate.to_dict()
    with pytest.raises(sr.InputError, match="do not support"):
        sr.Certificate.from_dict(stored | {"options": {"measure": "discrimination"}})


def test_command_line(run_cli, weather_file):
    status, stdout, _ = run_cli("minimum", weather_file, "--beta", "0.6", "--json")
    result = json.loads(stdout)
    assert (status, result["criterion"], result["options"]) == (0, "precision", ["beta 0.6", "measure precision"])
    status, stdout, _ = run_cli("compare", weather_file, "--beta", "0.6", "--json")
    runs = json.loads(stdout)["runs"]
    assert status == 0 and [(run["method"], run["gap"]) for run in runs] == [
        ("quickreduct", runs[0]["size"] - result["size"])
    ]


@pytest.mark.parametrize("time_limit", [0, 5])
def test_study_of_a_subset_test(time_limit, tmp_path):
    (tmp_path / "paper.csv").write_text('table,attributes\nt,"a,b,c"\n')
    test = sr.SubsetTest("abcd", lambda names: names in (("b",), tuple("abc"), tuple("abcd")), "t")
    study = sr.compare(test, methods=[], answers=tmp_path / "paper.csv", time_limit=time_limit)
    assert [(run.verdict, run.gap) for run in study.runs] == [("sufficient, not a reduct", 2 if time_limit else None)]
