"""Answer files with methods, settings, indices and bare sizes, and their verdicts in every output."""

import csv
import io
import json
from fractions import Fraction

import numpy as np
import pytest
import xlsxwriter

import satreduce as sr
from satreduce.study.report.tables import build_report_tables

PAPER = "table,method,epsilon,size\nweather,A,0,3\nweather,A,0.4,2.5\nweather,B,0,2\nweather,B,0.4,2\n"


@pytest.fixture
def compare_answers(weather, tmp_path):
    """Compare the text of an answer file. The minimum of weather is 3, and 2 with epsilon 0.4."""

    def run_comparison(content, methods=(), tables=weather, **options):
        (tmp_path / "paper.csv").write_text(content, encoding="utf-8")
        return sr.compare(tables, methods, answers=tmp_path / "paper.csv", **options)

    return run_comparison


def list_sizes(comparison):
    return [(run.table, run.method, run.epsilon, run.size, run.gap, run.size_verdict) for run in comparison.runs]


def get_rows(comparison, name):
    return next(table.rows for table in build_report_tables(comparison) if table.name == name)


def test_a_size_is_equal_above_or_impossible(compare_answers):
    comparison = compare_answers(PAPER)
    assert list_sizes(comparison) == [
        ("weather", "A", 0, 3, 0, "equal"),
        ("weather", "B", 0, 2, -1, "impossible"),
        ("weather", "A", Fraction("0.4"), 2.5, 0.5, "above"),
        ("weather", "B", Fraction("0.4"), 2, 0, "equal"),
    ]
    assert not any(run.valid or run.is_minimum or run.attributes for run in comparison.runs)
    assert [(summary.optimal, summary.mean_gap) for summary in comparison.summary] == [(0, 0.25), (0, 0)]


def test_an_impossible_size_ranks_last_and_is_named_in_every_output(compare_answers, tmp_path):
    comparison = compare_answers(PAPER.replace(",B,", ",=<b>&,"), "exact", report=tmp_path / "out")
    assert comparison.statistics[0].mean_ranks == {"exact": 1, "A": 2, "=<b>&": 3}
    assert get_rows(comparison, "sizes-mean") == [["weather", "2.5", "2.5", "2.75", "impossible (1 of 2)"]]
    assert "impossible (1 of 2)" in str(comparison) and "2 < 3 at epsilon 0" in comparison.notes[-1]
    for name in ("report.html", "report.tex", "report.json", "runs.csv", "sizes.csv", "gaps.csv", "sizes-mean.csv"):
        text = (tmp_path / "out" / name).read_text(encoding="utf-8")
        assert "impossible" in text and (name == "report.json" or ",=<b>" not in text)
        assert name.endswith((".csv", ".json")) or "<b>" not in text
    record = list(csv.DictReader(io.StringIO(comparison.to_csv())))[2]
    assert (record["size"], record["gap"], record["size_verdict"]) == ("2", "-1", "impossible")


def test_a_size_between_unproven_bounds_is_undecided_and_proves_nothing(compare_answers):
    rng = np.random.default_rng(0)
    table = sr.Table.from_arrays(rng.integers(0, 2, (40, 12)), rng.integers(0, 2, 40))
    comparison = compare_answers("method,size\nlow,1\nhigh,13", "quickreduct", table, time_limit=0, statistics=True)
    (bounds,), (_, low, high) = comparison.tables, comparison.runs
    assert bounds.status == "feasible" and bounds.lower_bound <= 1 < bounds.upper_bound
    assert (low.verdict, low.gap, high.size_verdict, high.gap) == ("undecided", None, "above", None)
    assert comparison.statistics[0].mean_ranks == {"quickreduct": 1.5, "low": 1.5, "high": 3}
    assert get_rows(comparison, "sizes")[0][3] == "1 ?" and "above its number of attributes" in comparison.notes[0]


@pytest.mark.parametrize(
    "content",
    [
        PAPER.upper().replace(",", ";").replace(".", ","),
        "\ufeffSize, by method; means\n\n" + PAPER.replace(",", "\t").replace("\n", "\r\n\r\n"),
        PAPER.replace("0.4,2.5", "0.40,2.5 ± 0.7").replace("0.4,", "0.4000000000000001,"),
        "Dataset,Method,Epsilon,Size\nweather,A,0,3\n,,2/5,2.5\n,B,0,2\n,,0.4,2\n",
        "size,epsilon,method\n3,0,A\n2.5,0.4,A\n2,0,B\n2,0.4,B\n",
        PAPER.replace("table,", "table,attributes,").replace("weather,", "weather,7,"),
    ],
)
@pytest.mark.parametrize("epsilon", [None, "0:0.4:0.4"])
def test_other_spellings_give_the_same_runs(compare_answers, content, epsilon):
    assert list_sizes(compare_answers(content, epsilon=epsilon)) == list_sizes(compare_answers(PAPER))


def test_a_workbook_gives_the_same_runs(compare_answers, weather, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "paper.xlsx", {"strings_to_numbers": True}) as workbook:
        sheet = workbook.add_worksheet()
        for index, line in enumerate(["Results", *PAPER.split()]):
            sheet.write_row(index + 1, 1, line.split(","))
    assert list_sizes(sr.compare(weather, [], answers=tmp_path / "paper.xlsx")) == list_sizes(compare_answers(PAPER))


@pytest.mark.parametrize("cell", ['"1,4,7"', "1,4,7", "1 4 7", '"{1, 4, 7}"', "{1, 4, 7}", "[1;4;7]"])
def test_index_lists(compare_answers, weather, cell):
    [run] = compare_answers(f"table,indices\nweather,{cell}", index_base=1).runs
    assert run.attributes == weather.attributes[::3]


def test_the_index_base_on_the_command_line(run_cli, weather, weather_file, tmp_path):
    (tmp_path / "paper.csv").write_text("indices\n1 2")
    arguments = "compare", weather_file, "--answers", str(tmp_path / "paper.csv"), "--only", "--json"
    for base in (0, 1):
        [run] = json.loads(run_cli(*arguments, "--index-base", str(base))[1])["runs"]
        assert tuple(run["attributes"]) == weather.attributes[1 - base : 3 - base]
    assert "line 2: indices need --index-base" in run_cli(*arguments)[2]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("table,indices\nweather,0 1", {"index_base": 1}, "line 2: the index 0 is out of range"),
        ("table,indices\nweather,7", {"index_base": 0}, "are 0 to 6"),
        ("table,indices\nweather,1.4", {"index_base": 0}, "whole numbers"),
        ("table,indices\nweather,1", {"index_base": 2}, "0 or 1"),
        ("table,size\nweather,7,4", {}, "longer than the header"),
        ('table,size\nweather,"1,234"', {}, "thousands separator"),
        ("table,size\nweather,-3", {}, "must not be negative"),
        ("table,size,size\nweather,3,4", {}, "two columns"),
        ("table,A,B\nweather,3,4", {}, "give a header"),
        ("table,size\nweather,3", {"costs": {"sky": 2}}, "--costs"),
        ("table,epsilon,size\nweather,2,3", {}, "line 2: epsilon must be between 0 and 1"),
        ("table,epsilon,size\nweather,0.1,3\nweather,0.10,4", {}, "two answers .* lines 2 and 3"),
        ("table,epsilon,size\nweather,,3\nweather,0.1,4", {}, "One has no epsilon"),
        (PAPER, {"epsilon": 0.2}, "only for settings that are not in the study"),
    ],
)
def test_invalid_answer_files(compare_answers, content, options, message):
    with pytest.raises(sr.InputError, match=message):
        compare_answers(content, **options)


def test_a_cell_without_an_answer_is_missing(compare_answers):
    runs = compare_answers("method,attributes,size\nA,-,\nB,,-\nC,,\nD,{},\nE,,3").runs
    assert [run.size for run in runs] == [None, None, None, 0, 3] and runs[0].status == "missing"
    assert compare_answers("table,attributes\nweather,").runs[0].attributes == ()


def test_unused_answers_and_columns_are_noted(compare_answers):
    comparison = compare_answers(PAPER.replace("size", "size,Accuracy") + "zoo,A,0,5", epsilon=[0, 0.1])
    assert [run.status for run in comparison.runs] == ["done", "done", "missing", "missing"]
    assert [note.rpartition(": ")[2] for note in comparison.notes[:3]] == [
        "Accuracy.",
        "zoo.",
        '"weather (epsilon 0.4)".',
    ]
    assert get_rows(comparison, "sizes-mean")[0][2] == "3 (1 of 2)"


def test_each_table_is_run_at_its_own_settings(compare_answers, weather):
    tables = dict.fromkeys("abc", weather)
    comparison = compare_answers("table,epsilon,size\na,0.4,2\nb,0.1,3", tables=tables)
    settings = [(table.table, float(table.epsilon)) for table in comparison.tables]
    assert settings == [("a", 0.4), ("b", 0.1), ("c", 0.1), ("c", 0.4)]
    with pytest.raises(sr.InputError, match="needs a column named table"):
        compare_answers("size\n3", tables=tables)


def test_reported_seconds_are_marked(compare_answers):
    comparison = compare_answers("table,size,seconds\nweather,3,1.5", "frequency")
    assert [run.is_reported for run in comparison.runs] == [False, True] and comparison.runs[1].seconds == 1.5
    assert "The seconds of paper are as reported" in str(comparison)


def test_a_stored_run_is_reused_only_for_the_same_answer(compare_answers, weather, tmp_path):
    store = tmp_path / "runs.jsonl"
    assert [compare_answers(PAPER, store=store).reused for _ in range(2)] == [0, 6]
    assert compare_answers(PAPER.replace("0,3", "0,4"), store=store).runs[0].size == 4
    for base in (0, 1):
        [run] = compare_answers("indices\n1", index_base=base, store=store).runs
        assert run.attributes == (weather.attributes[1 - base],)
