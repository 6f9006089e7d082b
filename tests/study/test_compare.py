import csv
import io
import json
import math
import random
import shutil
import subprocess
import sys
from contextlib import nullcontext
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from oracle import Oracle, find_minimal_sets, get_names, make_random_rows, make_table

import satreduce as sr
from satreduce.cli.main import main
from satreduce.heuristics.registry import METHODS
from satreduce.runtime import deadline
from satreduce.study.running import tasks


@pytest.mark.parametrize(
    ("options", "oracle_options"),
    [
        ({}, {}),
        ({"criterion": "pairwise"}, {"criterion": "pairwise"}),
        ({"criterion": "partition"}, {"criterion": "partition"}),
        ({"missing": "wildcard"}, {"wildcard": True}),
        ({"dominance": True}, {"dominance": True}),
    ],
)
def test_verdicts_and_gaps_agree_with_brute_force(options, oracle_options):
    rng = random.Random(1)
    for _ in range(25):
        rows, decisions = make_random_rows(rng, missing_rate=0.2 * ("missing" in options))
        oracle, all_attributes = Oracle(rows, decisions, **oracle_options), frozenset(range(len(rows[0])))
        reducts = [set(get_names(reduct)) for reduct in find_minimal_sets(oracle.is_sufficient, all_attributes)]
        min_size = min(map(len, reducts))
        comparison = sr.compare(make_table(rows, decisions), ["heuristics", "exact"], **options)
        assert comparison.tables[0].minimum_size == min_size
        for run, summary in zip(comparison.runs, comparison.summary, strict=True):
            assert run.sufficient and any(reduct <= set(run.attributes) for reduct in reducts)
            assert run.is_reduct == (set(run.attributes) in reducts)
            assert run.gap == run.size - min_size == summary.mean_gap
            assert run.is_minimum == (run.size == min_size) == summary.optimal


def test_all_methods_share_the_criterion():
    # The classes differ only in their decision distributions, which only the entropy criterion preserves.
    table = make_table([[0], [0], [1], [1], [1]], [0, 1, 0, 1, 1])
    assert sr.heuristic_reduct(table, "entropy-greedy").size == 1
    assert {run.size for run in sr.compare([table], ["entropy-greedy", "quickreduct"]).runs} == {0}


def test_unsupported_heuristics_are_skipped_by_default_and_rejected_by_name(weather):
    comparison = sr.compare(weather, missing="wildcard")
    assert [run.method for run in comparison.runs] == [name for name in METHODS if "entropy" not in name]
    assert "entropy is left out" in comparison.notes[0]
    with pytest.raises(sr.InputError, match="classes of equal rows"):
        sr.compare(weather, "entropy", missing="wildcard")


def test_gaps_use_costs_and_forbidden_attributes_are_violations(weather, tmp_path):
    (tmp_path / "tool.json").write_text(json.dumps({"weather": weather.attributes}))
    options = {"costs": {"sky": 0.1, "wind": "1/3"}, "forbid": iter(["trail"])}
    comparison = sr.compare(weather, "frequency", answers=tmp_path / "tool.json", **options)
    minimum = sr.minimum_reduct(weather, **options | {"forbid": "trail"})
    heuristic, tool = comparison.runs
    assert heuristic.gap == heuristic.cost - minimum.cost and isinstance(heuristic.gap, Fraction)
    assert (tool.verdict, tool.violations, tool.gap) == ("breaks a constraint", ("trail",), None)


def test_an_unproven_minimum_gives_a_range():
    rng = np.random.default_rng(0)
    table = sr.Table.from_arrays(rng.integers(0, 2, (400, 150)), rng.integers(0, 2, 400))
    comparison = sr.compare(table, ["select-delete", "frequency-static"], time_limit=0.05, method_time_limit=math.inf)
    (table_result,) = comparison.tables
    assert table_result.status == "feasible" and table_result.minimum_size is None
    assert table_result.lower_bound < table_result.upper_bound <= min(run.size for run in comparison.runs)
    for run in comparison.runs:
        assert run.gap is None and not run.is_minimum
        assert run.gap_range == (run.size - table_result.upper_bound, run.size - table_result.lower_bound)
    assert "not proven" in str(comparison) and not any(summary.optimal for summary in comparison.summary)
    timed_out = sr.compare(table, "dual-dependency", time_limit=0, method_time_limit=1e-6)
    assert timed_out.runs[0].status == "timeout"


@pytest.mark.parametrize(
    "content",
    [
        "weather,sky,wind,temperature\nother,x\n",
        "\ufeffdata/Weather.csv;SKY;wind;temperature;;\r\n\r\n",
        'My tool\n\nTable,Attributes,Seconds\nweather,"sky, wind, temperature",1.5\n',
        "table\tattributes\nweather\tsky\twind\ttemperature\n",
        '{"weather": ["sky", "wind", "temperature"]}',
        '{"table": "x", "attributes": []}\n{"table": "weather", "attributes": ["sky", "wind", "temperature"]}',
    ],
)
def test_answer_file_formats(weather, tmp_path, content):
    (tmp_path / "tool.txt").write_text(content, encoding="utf-8")
    answered, unanswered = sr.compare({"weather": weather, "b": weather}, [], answers=tmp_path / "tool.txt").runs
    assert (answered.method, answered.attributes) == ("tool", ("sky", "wind", "temperature"))
    assert answered.seconds == (1.5 if "1.5" in content else None)
    assert unanswered.status == "missing"


@pytest.mark.parametrize(
    ("line", "attributes"),
    [
        ("t,{a,b}", ("a", "b")),
        ('t,"[ a, b ]"', ("a", "b")),
        ("t,\"['a', 'c, d']\"", ("a", "c, d")),
        ("t,('a',)", ("a",)),
        ("t,{}", ()),
        ("t,[x],(y)", ("[x]", "(y)")),
        ('t,"[x], (y)"', ("[x]", "(y)")),
    ],
)
def test_an_answer_may_be_in_brackets(tmp_path, line, attributes):
    table = sr.Table.from_arrays([[0] * 5, [1] * 5], [0, 1], names=["a", "b", "c, d", "[x]", "(y)"])
    (tmp_path / "tool.csv").write_text(line)
    assert sr.compare({"t": table}, [], answers=tmp_path / "tool.csv").runs[0].attributes == attributes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--method", "quickreduc"], "Did you mean 'quickreduct'"),
        (["--method", "no_such_module:f"], "cannot load no_such_module:f"),
        (["--method", "json:load_it"], "has nothing named"),
        (["--only"], "no method"),
        (["--folds", "3"], "only with --accuracy"),
        (["--stability", "--folds", "30"], "too few for 30 folds"),
        (["--accuracy", "--no-decision"], "needs a decision"),
        (["--classifier", "forest"], "unknown classifier"),
        (["--seeds", "0"], "at least 1"),
        (["--seeds", "x"], "takes a count"),
        (["--method-time-limit", "0"], "more than 0"),
        (["--require", "skies"], "weather: no attribute named 'skies'"),
        (["--forbid", "sky,wind,temperature,season,trail,pressure"], "weather: no reduct avoids"),
        (["--answers", "TABLE"], "none of the tables"),
        (["--store", "TABLE"], "not a file of stored runs"),
        (["--report", "TABLE"], "needs a directory"),
    ],
)
def test_invalid_input_exits_with_an_error_message(weather_file, tmp_path, capsys, arguments, message):
    path = tmp_path / "weather.csv"
    with open(weather_file, "rb") as file:
        path.write_bytes(content := file.read())
    assert (
        main(["compare", str(path), *(str(path) if argument == "TABLE" else argument for argument in arguments)]) == 2
    )
    assert message in capsys.readouterr().err
    assert path.read_bytes() == content


def test_json_csv_and_text_agree(weather_file, capsys):
    def get_output(*arguments):
        assert main(["compare", weather_file, weather_file, "--seeds", "3,4", *arguments]) == 0
        return capsys.readouterr().out

    runs = json.loads(get_output("--json"))["runs"]
    assert [(run["table"], run["method"], run["seed"]) for run in runs] == [
        (table, method, seed) for table in ("weather", "weather (2)") for method in METHODS for seed in (3, 4)
    ]
    csv_rows = list(csv.DictReader(io.StringIO(get_output("--format", "csv"))))
    for key in ("size", "is_reduct", "gap"):
        assert [json.loads(row[key]) for row in csv_rows] == [run[key] for run in runs]
    assert get_output().count("sufficient, not a reduct") == sum(not run["is_reduct"] for run in runs) > 0
    assert "not a reduct" not in get_output("--prune")


def test_plain_comparison_needs_no_optional_package_and_no_process(weather_file):
    script = """if True:
        import subprocess, sys
        sys.modules.update(dict.fromkeys(["sklearn", "distributed", "matplotlib"]))
        from satreduce import *
        import satreduce as sr
        subprocess.Popen = None
        print(len(compare(sys.argv[1], stability=True).runs))
        for options in ({"accuracy": True}, {"scheduler": "x"}, None):
            try:
                compare(sys.argv[1], **options) if options else sr.ReductSelector
            except SatreduceError as error:
                print(str(error).partition("with: ")[2])
    """
    process = subprocess.run([sys.executable, "-c", script, weather_file], capture_output=True, text=True)
    extras = ["study", "cluster", "study"]
    assert process.stdout.splitlines() == ["8", *(f'pip install "satreduce[{extra}]"' for extra in extras)]
    assert not process.stderr


def test_an_insufficient_set_reports_its_degree_under_epsilon(weather, tmp_path):
    (tmp_path / "tool.csv").write_text("weather,pressure")
    comparison = sr.compare(weather, [], answers=tmp_path / "tool.csv", epsilon=0.1)
    assert comparison.runs[0].degree_reached == sr.dependency_degree(weather, ["pressure"])
    assert "it reaches only 0.3125" in str(comparison)


def test_columns_align_with_double_width_characters(weather):
    lines = str(sr.compare(weather, {"天气方法": "frequency", "12345678": "frequency"})).split("\n")
    assert lines[2].replace("天气方法", "12345678")[:21] == lines[3][:21]


def test_glob_patterns_are_expanded_without_a_shell(run_cli, weather_file, tmp_path):
    directory = tmp_path / "set [1]"
    directory.mkdir()
    for name in ("b.csv", "a.csv", "c.txt"):
        shutil.copy(weather_file, directory / name)
    status, out, _ = run_cli("compare", directory / "*.csv", "--method", "frequency", "--format", "csv")
    assert status == 0 and [line[:2] for line in out.split("\n")] == ["ta", "a,", "b,", ""]
    assert "*.tsv" in run_cli("compare", directory / "*.tsv")[2]


def test_a_report_describes_the_problem_before_its_first_table(weather_file, tmp_path):
    sr.compare(weather_file, "frequency", radius=0.15, missing="wildcard", report=tmp_path)
    for name, first_table in (("report.html", "<table>"), ("report.tex", "begin{table}")):
        preamble = (tmp_path / name).read_text(encoding="utf-8").partition(first_table)[0]
        assert "positive-region; missing values as wildcards; Chebyshev radius 0.15 of each range" in preamble


@pytest.mark.parametrize(("is_compiling", "expected_call_count"), [(True, 2), (False, 1)])
def test_a_slow_first_run_is_repeated_only_if_it_was_compiling(monkeypatch, is_compiling, expected_call_count):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(deadline, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(deadline, "_compile_clock", (0.0, math.inf))
    call_count = 0

    def run_once():
        nonlocal call_count
        call_count += 1
        if call_count == 1:
            monkeypatch.setitem(sys.modules, "newly_imported", sys)
            with deadline.exclude_compile_time() if is_compiling else nullcontext():
                clock.now += tasks._MAX_RERUN_SECONDS + 1
        return {"call_count": call_count}

    assert tasks._run_with_warm_up(run_once) == {"call_count": expected_call_count}
