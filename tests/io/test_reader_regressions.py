"""Regression tests on the files in `FAULTS_DIRECTORY`, which a permissive reader would misread."""

import json

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from samples import FAULTS_DIRECTORY, get_cells, make_sample, read_first_sheet

import satreduce as sr


@pytest.fixture
def run_minimum(run_cli):
    def run_command(name, *options):
        status, out, err = run_cli("minimum", FAULTS_DIRECTORY / name, "--json", *options)
        assert status == 0, err
        return json.loads(out)

    return run_command


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("versions.csv", "--nominal python", {"attributes": ["python"]}),
        ("r_na.csv", "--radius 0.1", {"attributes": ["x", "w"]}),
        ("last_row_max.csv", "", {"rows": 5}),
        ("years_falling.csv", "--header", {"rows": 3, "decision": "2020"}),
        ("type_row.csv", "--skip-rows 1", {"attributes": ["p"], "rows": 5}),
        ("bar_in_name.txt", "", {"attributes": ["g1", "g2||g3"]}),
        ("rses1.txt", "", {"rows": 4, "attributes": ["a1", "a2"]}),
        ("lers.txt", "", {"attributes": ["p", "q"]}),
        ("table.mat", "", {"rows": 4, "size": 2, "attribute_count": 2}),
        ("orange_flags.tab", "", {"decision": "kind", "attributes": ["a", "b"]}),
        ("meka.arff", "", {"decision": "label", "size": 2}),
        ("two_labels.csv", "--decision l1,l2", {"attributes": ["f1", "f2"], "decision": "l1, l2"}),
        ("preference_none.isf", "--dominance", {"attributes": ["colour"], "dependency_degree": 1}),
        ("value_order.isf", "--dominance", {"attributes": ["grade"], "dependency_degree": 1}),
    ],
)
def test_minimum_is_correct_and_its_certificate_verifies(run_cli, run_minimum, tmp_path, name, options, expected):
    assert expected.items() <= run_minimum(name, *options.split(), "--certificate", tmp_path / "c.json").items()
    assert run_cli("verify", tmp_path / "c.json", FAULTS_DIRECTORY / name)[0] == 0


@pytest.mark.parametrize(
    ("name", "expected_row", "option"),
    [
        ("first_paren.csv", 'row 1 (Acme, "(1,200)", high)', "--keep-rows 1"),
        ("first_nd.csv", "row 1 (ND, BDL, clean)", "--keep-rows 1"),
        ("source_label.csv", 'row 4 ("Note: restart", 2, c)', "--keep-rows 4"),
        ("no_header_rising.csv", "first row (1, 2, 3, 0)", "--no-header"),
        ("headerless_words.csv", "first row (red, big, yes)", "--no-header"),
        ("years_falling.csv", "first row (2023, 2022, 2021, 2020)", "--no-header"),
    ],
)
def test_ambiguous_row_error_names_the_option_that_resolves_it(run_cli, run_minimum, name, expected_row, option):
    status, _, err = run_cli("minimum", FAULTS_DIRECTORY / name)
    assert status == 2 and expected_row in err and option in err
    assert run_minimum(name, *option.split())["rows"] == 4


def test_row_of_types_is_ambiguous(run_cli):
    assert (
        "row 1 (c, c, c) could be data or the columns' types. Give --skip-rows 1"
        in run_cli("core", FAULTS_DIRECTORY / "type_row.csv")[2]
    )


def test_truncated_line_is_an_error(run_cli, run_minimum):
    status, _, err = run_cli("minimum", FAULTS_DIRECTORY / "truncated.csv")
    assert status == 2 and "line 5: found 1 cell" in err and "truncated?" in err and "--skip-rows 4" in err
    assert run_minimum("truncated.csv", "--skip-rows", "4")["rows"] == 3


def test_note_names_merged_spellings(run_minimum):
    (note,) = run_minimum("versions.csv")["notes"]
    assert "'3.1' and '3.10'" in note and "--nominal python" in note
    assert run_minimum("versions.csv", "--nominal", "python")["notes"] == []
    table = sr.read_table(FAULTS_DIRECTORY / "versions.csv")
    assert sr.minimum_reduct(table, nominal="python").attributes == ("python",)
    assert sr.minimum_reduct(table).attributes == ("os", "cpu")


NAMES, *VERSIONS = (line.split(",") for line in (FAULTS_DIRECTORY / "versions.csv").read_text().split())
COLUMNS = dict(zip(NAMES, map(list, zip(*VERSIONS, strict=True)), strict=True))
TEXT_TABLE_FACTORIES = {
    "pandas": lambda _: sr.Table.from_frame(pd.DataFrame(COLUMNS)),
    "objects": lambda _: sr.Table.from_frame(pd.DataFrame(COLUMNS, dtype=object)),
    "categories": lambda _: sr.Table.from_frame(pd.DataFrame(COLUMNS, dtype="category")),
    "polars": lambda _: sr.Table.from_frame(pl.DataFrame(COLUMNS)),
    "arrow": lambda _: sr.Table.from_frame(pa.table(COLUMNS)),
    **{
        name: lambda read_table_text, name=name: read_table_text(make_sample(name, NAMES, VERSIONS), name)
        for name in ("t.parquet", "t.xlsx", "t.arff")
    },
}


@pytest.mark.parametrize("source", TEXT_TABLE_FACTORIES)
def test_typed_text_is_not_parsed_as_numbers(read_table_text, tmp_path, source):
    table = TEXT_TABLE_FACTORIES[source](read_table_text)
    assert sr.minimum_reduct(table).attributes == ("python",)
    for name in ("r.csv", "r.parquet", "r.xlsx"):
        sr.write_reduced(table, ["python"], tmp_path / name)
        read_back = sr.read_table(tmp_path / name, nominal=["python"] * (name == "r.csv"))
        assert get_cells(read_back) == [[row[0], row[-1]] for row in (NAMES, *VERSIONS)]


def test_reduce_keeps_trailing_zeros_in_a_nominal_column(run_cli, tmp_path):
    assert (
        run_cli("reduce", FAULTS_DIRECTORY / "versions.csv", "--nominal", "python", "-o", "-")[1].count("3.10,yes") == 2
    )
    run_cli("reduce", FAULTS_DIRECTORY / "versions.csv", "--nominal", "python", "-o", tmp_path / "r.xlsx")
    assert read_first_sheet(tmp_path / "r.xlsx").to_python()[2] == ["3.10", "yes"]


def test_na_among_numbers_is_missing_in_discretisation(run_minimum):
    assert "noise" in run_minimum("r_na.csv", "--discretize", "mdl")["cuts"]


def test_unquoted_na_in_r_output_is_missing(read_table_text):
    table = sr.read_table(FAULTS_DIRECTORY / "r_na_text.csv")
    assert (table.n_rows, table.decision.values, table.columns[0].values) == (4, ("a", "b"), ("red", "?"))
    mixed_table = read_table_text('"land","y"\n"NA","a"\nNA,"b"\n"say ""NA"", NA,","a"\n')
    assert mixed_table.columns[0].values == ("NA", "?", 'say "NA", NA,')
    assert read_table_text('"land","y"\nNA,a\nDE,b\n').columns[0].missing is None


def test_rosetta_column_types_are_applied(run_cli):
    assert run_cli("all", FAULTS_DIRECTORY / "rosetta_mixed.txt", "--radius", "0.1")[1] == "colour\n"


def test_orange_missing_value_markers_are_recognised():
    table = sr.read_table(FAULTS_DIRECTORY / "orange_missing.tab")
    assert table.n_rows == 4 and table.columns[0].numeric and table.columns[1].values == ("x", "?", "y")


def test_duplicate_rows_are_reported_without_a_decision(run_cli):
    status, _, err = run_cli("check", FAULTS_DIRECTORY / "duplicate_rows.csv", "a", "--no-decision")
    assert status == 0 and "Rows repeat (1 of 3" in err and "no key" in err
    assert "repeat" not in run_cli("core", FAULTS_DIRECTORY / "two_labels.csv", "--no-decision")[2]


def test_note_names_a_guessed_encoding(read_table_text):
    table = sr.read_table(FAULTS_DIRECTORY / "latin_one.csv")
    assert table.columns[0].values[0] == "10 µm" and "guessed to be Windows-1252" in table.notes[0]
    assert not any("guess" in note for note in read_table_text("a,y\nµ,p\nµ,q\n").notes)


@pytest.mark.parametrize("name", ["r.csv", "r.tsv", "r.xlsx", "r.parquet"])
def test_decimal_commas_read_back_as_the_same_numbers(run_cli, tmp_path, name):
    assert run_cli("reduce", FAULTS_DIRECTORY / "dec.tsv", "--require", "a,b", "-o", tmp_path / name)[0] == 0
    original, read_back = sr.read_table(FAULTS_DIRECTORY / "dec.tsv"), sr.read_table(tmp_path / name)
    for expected, actual in zip(original.columns, read_back.columns, strict=True):
        assert [expected.numbers[code] for code in expected.codes] == [actual.numbers[code] for code in actual.codes]
    assert len(read_back.columns[0].values) == 2
