"""An option's meaning does not depend on the type of its value, and a table's answers depend only on its rows."""

import json
import random
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from oracle import make_random_rows, make_table

import satreduce as sr
from satreduce.problem.spec import Options, Spec

WEATHER = sr.read_table(Path(__file__).parents[2] / "examples" / "weather.csv")


def make_one_attribute_table(*rows):
    return sr.Table.from_arrays([row[:-1] for row in rows], [row[-1] for row in rows], names=["a"])


def to_json_without_timings(result):
    return {key: value for key, value in json.loads(json.dumps(result.to_dict())).items() if "seconds" not in key}


@pytest.mark.parametrize("false_value", [False, 0, np.False_, np.int64(0), None])
def test_every_false_value_disables_a_boolean_option(false_value):
    table = make_one_attribute_table((0, 0), (0, 1), (1, 1), (1, 2))
    result = sr.minimum_reduct(table, dominance=false_value, absolute_radius=false_value)
    assert (result.size, result.criterion) == (0, "positive-region")
    assert sr.decision_rules(table, dominance=false_value).count == 2
    assert sr.conditional_entropy(table, dominance=false_value) == 1


@pytest.mark.parametrize("value", ["false", "no", 2, [], np.array([True, False])])
def test_a_boolean_option_rejects_other_values(value):
    with pytest.raises(sr.InputError, match="True or False"):
        sr.minimum_reduct(WEATHER, dominance=value)


def test_an_iterator_of_names_is_equivalent_to_a_list():
    table = make_one_attribute_table((0, 0), (1, 1), (100, 1))
    result = sr.certify_minimum(table, radius=0.1, nominal=iter(["a"]))
    assert result.certificate.options["nominal"] == ["a"] and sr.verify_certificate(result.certificate, table)
    rules = sr.decision_rules(table, radius=0.1, nominal=iter(["a"]))
    assert [rule.premise for rule in rules] == ["a = 0", "a = 1", "a = 100"]
    order = {"a": iter([100, 1, 0]), "decision": iter([1, 0])}
    assert sr.verify_certificate(sr.certify_minimum(table, dominance=True, order=order).certificate, table)
    selector = sr.ReductSelector(require=iter(["x1"]))
    assert [selector.fit([[0, 0], [1, 0]], [0, 1]).attributes_ for _ in range(2)] == [("x0", "x1")] * 2


@pytest.mark.parametrize(
    ("query", "python_options"),
    [
        (sr.minimum_reduct, {"epsilon": 0.25, "jobs": 1, "time_limit": 50.0, "costs": {"sky": 0.5}}),
        (sr.count_reducts, {"max_size": 0, "occurrences": True, "minimum": False}),
        (sr.count_reducts, {"max_size": 3, "require": ["trail"], "forbid": []}),
        (sr.decision_rules, {"max_size": 0, "require": ["sky"], "all": True}),
        (lambda table, **options: sr.check_heuristic(table, "frequency", **options), {"prune": True, "steps": True}),
        (lambda table, **options: sr.compare(table, "frequency", **options).runs, {"seeds": 2, "prune": True}),
    ],
)
def test_numpy_scalars_are_equivalent_to_python_scalars(query, python_options):
    def to_numpy(value):
        if isinstance(value, dict):
            return {np.str_(key): to_numpy(item) for key, item in value.items()}
        return {bool: np.bool_, int: np.uint8, float: np.float32, list: np.array}[type(value)](value)

    def run_query(options):
        result = query(WEATHER, **options)
        return to_json_without_timings(result) if hasattr(result, "to_dict") else [run.attributes for run in result]

    assert run_query(to_numpy(python_options)) == run_query(python_options)


def test_compare_and_iter_reducts_accept_numpy_scalars(tmp_path):
    limits = {"time_limit": np.float32(9), "method_time_limit": Decimal(9), "jobs": np.int8(1)}
    study = sr.compare(WEATHER, "frequency", prune=np.True_, store=tmp_path / "runs.jsonl", **limits)
    assert json.loads(json.dumps(study.to_dict()))["settings"]["time_limit"] == 9
    assert len(list(sr.iter_reducts(WEATHER, limit=np.uint8(2), max_size=np.uint8(3)))) == 2


def test_parsing_options_is_idempotent():
    options = {"radius": "1e-59", "costs": {"a": "1e59", 2: "0." + "3" * 59}, "nominal": 3, "missing": "value"}
    spec = Spec.parse(options)
    assert set(spec.non_defaults) == {"radius", "costs", "nominal"} and spec.nominal == ("3",)
    assert Spec.parse(spec.non_defaults) == spec
    assert set(Options.__annotations__) == set(vars(Spec()))


def test_take_recomputes_column_ranges():
    full_table = make_one_attribute_table((0, 0), (5, 1), (100, 1))
    subtable = full_table.take([0, 1])
    assert (subtable.codes == full_table.codes[:, :2]).all()
    assert sr.minimum_reduct(subtable, radius=0.1).attributes == ("a",)
    assert [rule.premise for rule in sr.decision_rules(subtable, radius=0.1)] == ["a in [-0.5, 0.5]", "a in [4.5, 5.5]"]
    certificate = sr.certify_minimum(subtable, radius=0.1).certificate
    assert sr.verify_certificate(certificate, subtable) and sr.verify_certificate(
        certificate, make_one_attribute_table((0, 0), (5, 1))
    )


@pytest.mark.parametrize(
    "options", [{}, {"radius": 0.3}, {"discretize": "uniform:2"}, {"dominance": True}, {"missing": "wildcard"}]
)
def test_take_is_equivalent_to_reading_only_those_rows(options):
    rng = random.Random(str(options))
    for _ in range(25):
        rows, decisions = make_random_rows(rng, value_count=9)
        extra_rows = [tuple(rng.choice([100, -7, None, "word"]) for _ in rows[0]) for _ in range(2)]
        subtable = make_table(rows + extra_rows, [*decisions, "other", 9]).take(np.arange(len(rows)))
        fresh_table = make_table(rows, decisions)
        assert sorted(sr.iter_reducts(subtable, **options)) == sorted(sr.iter_reducts(fresh_table, **options))
        for query in (sr.count_reducts, lambda table, **keywords: sr.heuristic_reduct(table, "frequency", **keywords)):
            assert to_json_without_timings(query(subtable, **options)) == to_json_without_timings(
                query(fresh_table, **options)
            )


@pytest.mark.parametrize("costs", ["a=1e-25,b=1e25", "a=1e-59,b=9e59", f"a=1/{3**120},b=1/{7**70}"])
def test_certificates_with_extreme_costs_verify(run_cli, tmp_path, costs):
    table, certificate = tmp_path / "t.csv", tmp_path / "c.json"
    table.write_text("a,b,d\n0,0,0\n1,0,1\n0,1,1\n")
    assert run_cli("minimum", table, "--costs", costs, "--certificate", certificate)[0] == 0
    assert run_cli("verify", certificate, table)[0] == 0


def test_an_approximate_minimum_reports_its_degree():
    result = sr.minimum_reduct(WEATHER, epsilon=0.25)
    assert result.degree_reached == sr.dependency_degree(WEATHER, result.attributes) == Fraction(3, 4)
    assert "Dependency degree reached: 0.75" in str(result)
    assert sr.minimum_reduct(WEATHER).degree_reached is None


def test_two_thirds_is_rounded_consistently():
    table = make_one_attribute_table((0, 0), (0, 1), (1, 0), (2, 1), (3, 0), (4, 1))
    text = str(sr.check_heuristic(table, "quickreduct", steps=True))
    assert text.count("0.6667") >= 2 and "0.6666" not in text


def test_epsilon_without_a_decision_suggests_measure_pairs(run_cli, weather_file):
    status, _, error = run_cli("minimum", weather_file, "--no-decision", "--epsilon", 0.5)
    assert status == 2 and "--measure pairs" in error
    assert run_cli("minimum", weather_file, "--no-decision", "--epsilon", 0.5, "--measure", "pairs")[0] == 0
