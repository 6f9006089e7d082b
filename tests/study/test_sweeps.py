"""Sweeps over radii and epsilons, the marks and averages in report tables, and the seeded baselines."""

import json
from fractions import Fraction

import numpy as np
import pytest
from measure_oracle import MEASURE_CASE_KINDS, make_measure_case
from sklearn.feature_selection import SelectKBest

import satreduce as sr
from satreduce.heuristics import populations
from satreduce.study.report.tables import build_report_tables, describe_problem


@pytest.fixture
def numeric_table():
    numbers = np.random.default_rng(0).random((60, 6)).round(2)
    return sr.Table.from_arrays(numbers, numbers[:, 1] + numbers[:, 4] > 1)


def test_a_sweep_equals_one_study_per_sweep_point(numeric_table, tmp_path):
    options = {"metric": "euclidean", "classifiers": "tree", "folds": 2}
    sweep = sr.compare(
        {"t": numeric_table},
        "quickreduct",
        radius=np.array([0.1, 0.2]),
        epsilon=[0, "1/10"],
        report=tmp_path,
        **options,
    )
    assert [score.method for score in sweep.scores[:3]] == ["quickreduct", "minimum", "all attributes"]
    assert len(sweep.runs) == 4 and sweep.statistics[0].tables == 1
    for run, score in zip(sweep.runs, sweep.scores[::3], strict=True):
        single = sr.compare(numeric_table, "quickreduct", radius=run.radius, epsilon=run.epsilon, **options)
        assert (run.table, run.size, run.gap, score.accuracy) == (
            "t",
            single.runs[0].size,
            single.runs[0].gap,
            single.scores[0].accuracy,
        )
    assert {"size-radius.pdf", "size-epsilon.pdf", "accuracy-of-tree-radius.pdf"} <= {
        path.name for path in tmp_path.iterdir()
    }
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert '<td class="word">t</td>' in page and ">t (radius" not in page
    assert "t (radius 0.2, epsilon 0.1)" in (tmp_path / "sizes.csv").read_text(encoding="utf-8")
    assert (
        "average" not in (csv_text := (tmp_path / "accuracy-tree.csv").read_text(encoding="utf-8"))
        and "±" not in csv_text
    )


def test_lists_on_the_command_line(run_cli, weather_file):
    runs = json.loads(run_cli("compare", weather_file, "--method", "exact", "--epsilon", "0,0.4", "--json")[1])["runs"]
    assert [(run["epsilon"], run["radius"], run["size"]) for run in runs] == [(0, None, 3), (0.4, None, 2)]
    for argument, message in {
        "0,15": "one number or two",
        "0.1,2": "between 0 and 1",
        "0.1,x": "must be a number",
    }.items():
        assert message in run_cli("compare", weather_file, "--epsilon", argument)[2]
    assert "must be a number" in run_cli("minimum", weather_file, "--epsilon", "0.1,0.2")[2]


def test_a_range_is_exact_and_includes_its_stop(run_cli, weather_file, weather):
    output = run_cli("compare", weather_file, "--method", "exact", "--epsilon", "0,0.1:0.3:0.1,0.30", "--json")[1]
    assert [run["epsilon"] for run in json.loads(output)["runs"]] == [0, 0.1, 0.2, 0.3]
    runs = sr.compare(weather, "exact", epsilon="0:0.9:1/3").runs
    assert [run.epsilon for run in runs] == [0, Fraction(1, 3), Fraction(2, 3)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--radius 0.1:0.3", "START:STOP:STEP"),
        ("--radius 0,1:0,3:0,1", "decimal points"),
        ("--radius 0.1:x:0.1", "STOP of the radius range"),
        ("--radius 0:1:0", "more than 0"),
        ("--radius 0.3:0.1:0.1", "STOP below START"),
        ("--radius 0.02:0.02:0.4", "STEP above STOP"),
        ("--radius 0:1:1e-30", "limit of 1,000"),
        ("--radius 0:1:0.002 --epsilon 0:1:0.002", "limit of 10,000"),
        ("--epsilon 0:2:1", "between 0 and 1"),
    ],
)
def test_an_invalid_range_is_rejected_before_the_table_is_read(run_cli, arguments, message):
    exit_status, _, stderr = run_cli("compare", "absent.csv", *arguments.split())
    assert exit_status == 2 and message in stderr


def test_a_sweep_has_one_row_per_table_with_its_mean_and_best_setting(weather):
    study = sr.compare({"a": weather, "b": weather}, "exact", epsilon=[0, 0.4, 0.41])
    assert [run.size for run in study.runs[:3]] == [3, 2, 2]
    report_tables = {table.name: table for table in build_report_tables(study)}
    assert report_tables["sizes-mean"].rows == [[label, "2.333", "2.333"] for label in ("a", "b", "average")]
    assert report_tables["sizes-best"].rows[0] == ["a", "2 at 0.4", "2 at 0.4"]
    assert len(report_tables["sizes-mean"].long_form.csv_rows) == 6 and "a (epsilon" not in str(study)


def test_an_insufficient_set_reports_its_size_time_and_degree(weather, numeric_table, tmp_path):
    study = sr.compare(
        [weather, numeric_table], {"best one": SelectKBest(k=1), "all": lambda table: table.attributes}, report=tmp_path
    )
    first = study.runs[0]
    assert (first.size, first.sufficient) == (1, False) and first.seconds > 0
    assert first.degree_reached == sr.dependency_degree(weather, first.attributes) < study.tables[0].dependency_degree
    assert f"1 ! ({float(first.degree_reached):.4g})" in (tmp_path / "report.html").read_text(encoding="utf-8")
    [note] = [note for note in study.notes if "definition may differ" in note]
    assert note.startswith("best one is not sufficient on 2 of 2 tables") and "--metric" in note


@pytest.mark.parametrize("method", ["genetic", "swarm"])
def test_a_seeded_baseline_gives_a_valid_set(method, make_random_case, monkeypatch):
    monkeypatch.setattr(populations, "_GENERATIONS", 6)
    cases = [
        *map(make_random_case, range(30)),
        *(make_measure_case(seed, kind) for kind in MEASURE_CASE_KINDS for seed in range(5)),
    ]
    optimal_count = 0
    for case in cases:
        selected = case.get_indices(sr.heuristic_reduct(case.table, method, **case.options).attributes)
        assert case.oracle.is_sufficient(selected) and case.require <= selected and not selected & case.forbid
        optimal_count += case.compute_weight(selected) == min(map(case.compute_weight, case.find_reducts()))
    assert optimal_count > Fraction(3, 4) * len(cases)


@pytest.mark.parametrize("method", ["genetic", "swarm"])
def test_a_seeded_baseline_is_reproducible_and_finds_small_sets(method):
    cells = np.random.default_rng(0).integers(0, 3, (150, 30))
    table = sr.Table.from_arrays(cells, cells[:, :3].sum(axis=1) % 3)
    runs = sr.compare(table, method, seeds=3).runs
    assert [run.attributes for run in runs] == [
        sr.heuristic_reduct(table, method, seed=seed).attributes for seed in range(3)
    ]
    assert len({run.attributes for run in runs}) > 1 or runs[0].size == 3
    assert max(run.size for run in runs) <= 8


def keep_two_attributes(table):
    return ["a2", "a5"]


def keep_all_attributes(table):
    return table.attributes


def keep_no_attribute(table):
    return []


@pytest.fixture
def mixed_sweep(numeric_table, tmp_path):
    """A sweep and its report tables. The method "two" is a minimum at radius 0.001, and is insufficient at 0.2."""
    methods = {"two": keep_two_attributes, "all": keep_all_attributes, "none": keep_no_attribute}
    options = {"radius": [0.001, 0.2], "metric": "euclidean", "classifiers": "tree", "folds": 2}
    study = sr.compare({"t": numeric_table}, {"exact": "exact"} | methods, stability=True, report=tmp_path, **options)
    assert [run.verdict for run in study.runs if run.method == "two"] == ["minimum", "not sufficient"]
    return study, {table.name: table for table in build_report_tables(study)}


def test_only_a_method_with_no_valid_answer_ranks_last(mixed_sweep):
    study, report_tables = mixed_sweep
    # "two" is valid only where the minimum is small, which must not rank it above "exact".
    assert study.statistics[0].mean_ranks == {"exact": 1.5, "two": 1.5, "all": 3, "none": 4}
    assert "left out of the means: none has 2, two has 1." in report_tables["ranks-size"].note
    assert "no score" in report_tables["ranks-accuracy of tree"].note


def test_every_average_over_an_insufficient_set_is_marked(mixed_sweep):
    study, report_tables = mixed_sweep
    for name in ("sizes", "seconds", "Accuracy-tree", "Macro-F1-tree", "stability"):
        for table in (report_tables[f"{name}-mean"], report_tables[f"{name}-mean"].long_form):
            averages = dict(zip(table.header, table.rows[-1], strict=True))
            assert {method for method, text in averages.items() if text.endswith(" !")} == {"two", "none"}, name
            assert "! marks" in table.note
    assert [table.minimum_size for table in study.tables] == [2, 3]
    assert report_tables["gaps-mean"].rows == [["t", "0", "0 (1 of 2)", "3.5", "not sufficient"]]


def test_the_heading_of_a_sweep_has_the_criterion_once(numeric_table):
    study = sr.compare(numeric_table, "exact", radius=[0.1, 0.15], epsilon=[0, 0.1], metric="euclidean")
    assert describe_problem(study) == (
        "Criterion: positive-region; Euclidean radius 0.1, 0.15 of each range; epsilon 0, 0.1. "
        "Sets are compared by size."
    )
