"""Compares the best measure at each size and cost with exhaustive search."""

import json
from fractions import Fraction
from itertools import combinations, pairwise

import numpy as np
import pytest
from measure_oracle import MEASURE_CASE_KINDS, make_measure_case

import satreduce as sr
from satreduce.queries import frontier


def compute_relative_measures(case):
    """Return each allowed set's measure, divided by the measure of all attributes."""
    free = sorted(case.oracle.all_attributes - case.forbid - case.require)
    full_measure = case.oracle.compute_measure(case.oracle.all_attributes)
    sets = (case.require.union(subset) for size in range(len(free) + 1) for subset in combinations(free, size))
    return {
        selected: float(case.oracle.compute_measure(selected) / full_measure) if full_measure > 1e-12 else 1
        for selected in sets
    }


@pytest.mark.parametrize("kind", MEASURE_CASE_KINDS[1:])
@pytest.mark.parametrize("mode", ["auto", "maxsat", "no heuristics", "clauses"])
def test_each_point_is_optimal(kind, mode, monkeypatch):
    if mode in ("no heuristics", "clauses"):
        monkeypatch.setattr(frontier.Frontier, "_improve_by_swaps", lambda *_: None)
        monkeypatch.setattr(frontier.Frontier, "seed_from_reduct", lambda *_: None)
    if mode == "clauses":
        monkeypatch.setattr(frontier.Frontier, "_create_search_problem", lambda *_, **__: None)
    for seed in range(25):
        case = make_measure_case((seed, mode), kind)
        options = {name: value for name, value in case.options.items() if name != "epsilon"}
        result = sr.tradeoff(case.table, engine="maxsat" if mode == "maxsat" else "auto", **options)
        expected = compute_relative_measures(case)
        max_value, sizes = max(expected.values()), [point.size for point in result.points]
        assert result.complete and sizes == list(range(len(case.require), sizes[-1] + 1))
        assert [point.value > max_value - 1e-7 for point in result.points] == [False] * (len(sizes) - 1) + [True]
        for point in result.points:
            best_value = max(value for selected, value in expected.items() if len(selected) == point.size)
            assert (point.status, point.upper_bound) == ("optimal", point.value), seed
            assert point.value == pytest.approx(best_value, abs=1e-7), seed
        for point in (*result.points, *result.greedy, *(result.cost_points or ())):
            assert point.value == pytest.approx(expected[case.get_indices(point.attributes)], abs=1e-7)
        if "costs" in options:
            pareto_front = []
            for cost, value in sorted(
                (case.compute_weight(selected)[0], -value) for selected, value in expected.items()
            ):
                pareto_front += [(cost, -value)] * (not pareto_front or -value > pareto_front[-1][1] + 1e-7)
            assert [point.cost for point in result.cost_points] == [cost for cost, _ in pareto_front], seed
            assert [point.value for point in result.cost_points] == pytest.approx(
                [value for _, value in pareto_front], abs=1e-7
            )


def test_the_optimum_finds_an_xor_pair_that_greedy_misses():
    rows = [[a, b, (a ^ b) * 2 if n else 1] for a in (0, 1) for b in (0, 1) for n in range(2)]
    result = sr.tradeoff(sr.Table.from_arrays(rows, [a ^ b for a, b, _ in rows]))
    assert [point.value for point in result.points] == [0, Fraction(1, 2), 1]
    assert [point.value for point in result.greedy] == [0, Fraction(1, 2), Fraction(1, 2), 1]


def test_unproven_points_have_bounds_at_the_time_limit(hard_table_path, run_cli, tmp_path):
    status, out, _ = run_cli("tradeoff", hard_table_path, "--time-limit", 1, "--json", "-o", tmp_path / "curve.png")
    points = json.loads(out)["points"]
    assert status == 3 and (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")
    assert [point["status"] for point in (points[1], points[-2])] == ["optimal", "feasible"]
    assert points[-2]["value"] < points[-2]["upper_bound"] == points[-1]["value"] == 1


def test_the_command_applies_valid_options_and_rejects_invalid_ones(
    run_cli, weather_file, special_names_table, tmp_path
):
    points = json.loads(run_cli("tradeoff", weather_file, "--max-size", 1, "--json")[1])["points"]
    assert [point["size"] for point in points] == [0, 1]
    assert "separated pairs" in run_cli("tradeoff", weather_file, "--no-decision")[1]
    assert "cost" in run_cli("tradeoff", weather_file, "--costs", "sky=4", "-o", tmp_path / "curve.svg")[1]
    for options, message in {
        "--epsilon 0.1": "no meaning",
        "--criterion generalized-decision": "no measure",
        "--require sky,wind --max-size 1": "more attributes are required",
        "-o curve.txt": "cannot tell a format",
    }.items():
        assert message in run_cli("tradeoff", weather_file, *options.split())[2]
    assert "<b>" not in sr.tradeoff(special_names_table, max_size=2)._repr_html_()


def test_with_costs_the_greedy_column_is_in_the_cost_table(weather):
    curve = sr.tradeoff(weather, costs={"pressure": 9})
    by_size, by_cost = ([line.split() for line in part.splitlines()] for part in str(curve).split("\n\n"))
    assert (by_size[0], by_cost[0][:3]) == (["size", "share", "attributes"], ["cost", "share", "greedy"])
    for point, line in zip(curve.cost_points, by_cost[1:], strict=False):
        affordable_values = [step.value for step in curve.greedy if step.cost <= point.cost]
        assert float(line[2]) == affordable_values[-1] <= point.value


@pytest.mark.parametrize("measure", ["dependency", "entropy"])
def test_the_frontier_is_monotone_after_every_update(measure, monkeypatch):
    record_set, change_counts = frontier.Frontier._record_set, []

    def record_and_check(self, selected, loss):
        previous = self.best[:]
        record_set(self, selected, loss)
        change_counts.append(sum(old != new for old, new in zip(previous, self.best, strict=False)))
        for (_, smaller_loss), (larger_set, larger_loss) in pairwise(self.best):
            if self.is_min_loss(smaller_loss):
                break
            assert larger_loss == pytest.approx(self.compute_loss(larger_set)) and larger_loss <= smaller_loss + 1e-6
        assert [selected.bit_count() for selected, _ in self.best] == list(range(len(self.best)))

    monkeypatch.setattr(frontier.Frontier, "_record_set", record_and_check)
    for seed in range(5):
        # Forward selection misses attributes 10 and 11, which determine the decision only jointly.
        rng = np.random.default_rng(seed)
        values = rng.integers(0, 3, (300, 12))
        decisions = (values[:, 10] + values[:, 11]) % 3
        decisions[:4] = 3
        assert sr.tradeoff(sr.Table.from_arrays(values, decisions), measure=measure).complete
    assert max(change_counts) > 1


@pytest.mark.parametrize(
    "options", [{}, {"measure": "majority"}, {"radius": 0.1}, {"radius": 0.1, "metric": "euclidean"}]
)
def test_ties_go_to_the_more_informative_attributes(options):
    """No one or two attributes decide any row or outvote the majority, so the shares of those sizes are all 0."""
    rng = np.random.default_rng(0)
    y = rng.random(2000) < 0.1
    X = rng.random((2000, 8)) < np.where(y[:, None], [0.5, 0.5, 0.5, 0.6, 0.5, 0.8, 0.5, 0.7], 0.5)
    result = sr.tradeoff(sr.Table.from_arrays(X * 1, y), max_size=2, **options)
    assert result.points[0].value == result.points[2].value
    assert [point.attributes for point in result.points[1:]] == [("a6",), ("a6", "a8")]


def test_no_exchange_of_one_attribute_keeps_the_value_and_lowers_the_entropy():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        table = sr.Table.from_arrays(rng.integers(0, 2, (30, 7)), rng.integers(0, 2, 30))
        for point in sr.tradeoff(table).points[1:-1]:
            names = set(point.attributes)
            for other in (names - {old} | {new} for old in names for new in set(table.attributes) - names):
                if sr.dependency_degree(table, other) == sr.dependency_degree(table, names):
                    assert sr.conditional_entropy(table, other) > sr.conditional_entropy(table, names) - 1e-7
