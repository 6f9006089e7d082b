"""End-to-end tests of metrics, fuzzy similarity and loss bounds, including on the shared tables."""

import json
import random
from fractions import Fraction

import numpy as np
import pytest
from measure_oracle import MeasureOracle
from oracle import get_names, make_table

import satreduce as sr

MODEL_FLAGS = [
    ["--radius", "0.15", "--metric", "euclidean"],
    ["--radius", "0.2", "--metric", "manhattan", "--epsilon", "0.1"],
    ["--fuzzy", "--similarity", "gaussian", "--t-norm", "product", "--epsilon", "0.05"],
    ["--measure", "majority", "--epsilon", "0.2"],
]


@pytest.fixture
def reference(shared_tables_directory):
    return json.loads((shared_tables_directory / "graded.json").read_text())


def test_minimum_sizes_match_the_reference(run_cli, shared_tables_directory, reference):
    for options, sizes in reference["minimum_size"].items():
        for name, size in sizes.items():
            status, out, _ = run_cli(
                "minimum", next(shared_tables_directory.glob(f"{name}.*")), "--json", *options.split()
            )
            assert (status, json.loads(out)["size"]) == (0, size), (name, options)


def test_fuzzy_degrees_match_the_reference(shared_tables_directory, reference):
    table = sr.read_table(shared_tables_directory / "sonar.csv")
    for similarity, degrees in reference["fuzzy_degree_of_sonar_attributes_1_11_21"].items():
        for t_norm, degree in degrees.items():
            options = {"fuzzy": True, "similarity": similarity, "t_norm": t_norm}
            actual = sr.dependency_degree(table, table.attributes[:21:10], **options)
            assert actual == pytest.approx(degree, abs=1e-9)


@pytest.mark.parametrize(
    ("metric", "point", "is_separated"),
    [
        ("euclidean", ("0.3", "0.4"), False),
        ("euclidean", ("0.3", "0.40000000000000000001"), True),
        ("manhattan", ("0.1", "0.4"), False),
        ("manhattan", ("0.10000000000000000001", "0.4"), True),
    ],
)
def test_distances_are_compared_with_the_radius_exactly(metric, point, is_separated):
    table = make_table([("0", "0"), point], [0, 1])
    options = {"radius": "0.5", "absolute_radius": True, "metric": metric}
    assert sr.dependency_degree(table, **options) == is_separated
    result = sr.certify_minimum(table, **options)
    assert result.size == 2 * is_separated and sr.verify_certificate(result.certificate, table)


@pytest.mark.parametrize("model", ["euclidean", "fuzzy", "entropy"])
@pytest.mark.parametrize("epsilon", [0, Fraction(1, 5)])
def test_a_wide_table_on_two_threads_matches_the_oracle(model, epsilon):
    """The rows fill more than one block and the attributes more than one word. Only eight attributes vary."""
    rng = random.Random(model)
    rows = [tuple(rng.randrange(3 if model == "entropy" else 9) for _ in range(8)) for _ in range(45)]
    decisions, indices = [sum(row[:4]) % 3 for row in rows], sorted(rng.sample(range(140), 8))
    options, oracle_options = {
        "euclidean": ({"radius": 0.25, "metric": model}, {"radius": Fraction(1, 4), "metric": model}),
        "fuzzy": ({"fuzzy": True}, {"similarity": "deviation"}),
        "entropy": ({"measure": model}, {"measure": model}),
    }[model]
    reducts = MeasureOracle(rows, decisions, epsilon=epsilon, **oracle_options).find_reducts()
    wide = np.zeros((len(rows), 140), int)
    wide[:, indices] = rows
    table, options = make_table(wide.tolist(), decisions), options | {"epsilon": epsilon, "jobs": 2}
    min_size = min(map(len, reducts))
    assert sr.minimum_reduct(table, **options).size == min_size
    expected = [get_names(indices[a] for a in reduct) for reduct in reducts if len(reduct) == min_size]
    assert sorted(sr.iter_reducts(table, minimum=True, **options)) == sorted(expected)


@pytest.mark.parametrize("options", MODEL_FLAGS)
def test_commands_agree_on_the_minimum(run_cli, options, tmp_path):
    rng = np.random.default_rng(0)
    numbers, path = rng.integers(0, 9, (40, 6)), tmp_path / "table.csv"
    cells = np.column_stack([numbers, numbers[:, :3].sum(axis=1) > 12])
    np.savetxt(path, cells, "%d", ",", header="a,b,c,d,e,f,class", comments="")
    result = json.loads(run_cli("minimum", path, "--json", "--certificate", tmp_path / "proof.json", *options)[1])
    assert run_cli("verify", tmp_path / "proof.json", path)[0] == 0
    assert run_cli("check", path, *result["attributes"], *options)[0] == 0
    assert run_cli("check", path, *result["attributes"][1:], *options)[0] == 1
    assert run_cli("reduce", path, "-o", tmp_path / "reduced.csv", *options)[0] == 0
    assert list(sr.read_table(tmp_path / "reduced.csv").attributes) == result["attributes"]
    study = json.loads(run_cli("compare", path, "--json", "--stability", "--folds", 2, *options)[1])
    assert study["tables"][0]["minimum_size"] == result["size"]
    assert "quickreduct" in [run["method"] for run in study["runs"] if run["sufficient"]]


def test_the_selector_accepts_a_metric_and_epsilon():
    pytest.importorskip("sklearn")
    numbers = np.random.default_rng(0).random((400, 5))
    labels = numbers[:, 1] + numbers[:, 3] > 1
    selector = sr.ReductSelector(radius=0.1, metric="euclidean", epsilon=0.3).fit(numbers, labels)
    assert selector.get_support().tolist() == [False, True, False, True, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["minimum", "--metric", "euclidean"], "only with --radius"),
        (["minimum", "--t-norm", "min"], "only with --fuzzy"),
        (["minimum", "--fuzzy", "--radius", "0.1"], "both define the similarity"),
        (["minimum", "--fuzzy", "--criterion", "pairwise"], "needs the criterion positive-region"),
        (["minimum", "--fuzzy", "--measure", "pairs"], "alike to a degree"),
        (["minimum", "--dominance", "--measure", "gini"], "needs classes"),
        (["minimum", "--criterion", "partition", "--epsilon", "0.1"], "--measure pairs"),
        (["formula", "--matrix", "--fuzzy"], "adds to a distance"),
        (["rules", "--radius", "0.1", "--metric", "manhattan"], "adds to a distance"),
        (["heuristic", "--method", "frequency", "--fuzzy"], "adds to a distance"),
    ],
)
def test_invalid_combinations_are_rejected(run_cli, weather_file, arguments, message):
    status, _, error = run_cli(arguments[0], weather_file, *arguments[1:])
    assert status == 2 and message in error


def test_a_reduct_of_nearly_all_attributes_suggests_epsilon():
    table = make_table([(0,) * 8, (1,) * 8], [0, 1])
    assert "--epsilon" in sr.minimum_reduct(table, radius=7.5, metric="manhattan").notes[-1]
    assert not sr.minimum_reduct(table, radius=0.5, metric="manhattan").notes


@pytest.mark.parametrize("options", [{"radius": 0.15, "metric": "euclidean"}, {"fuzzy": True, "epsilon": 0.05}])
def test_a_time_limit_gives_a_sufficient_set_and_a_bound(options):
    numbers = np.random.default_rng(0).random((1500, 60))
    table = sr.Table.from_arrays(numbers, numbers[:, :9].sum(axis=1) > 4.5)
    result = sr.minimum_reduct(table, time_limit=1, **options)
    assert result.status == "feasible" and 1 <= result.lower_bound < result.size
    assert sr.check_reduct(table, result.attributes, time_limit=0, **options).sufficient


def test_a_monotone_test_starts_from_a_small_set():
    attributes, call_sizes = [f"a{index}" for index in range(4000)], []

    def is_sufficient(selected):
        call_sizes.append(len(selected))
        return {"a7", "a1900"} <= set(selected)

    assert sr.minimum_reduct(sr.MonotoneTest(attributes, is_sufficient)).attributes == ("a7", "a1900")
    assert len(call_sizes) < 500
    test_with_start = sr.MonotoneTest(attributes, is_sufficient, start=["a1900", "a3", "a7"])
    assert sr.minimum_reduct(test_with_start).attributes == ("a7", "a1900")
    with pytest.raises(sr.InputError, match="start is not sufficient"):
        sr.minimum_reduct(sr.MonotoneTest(attributes, is_sufficient, start=["a7"]))
