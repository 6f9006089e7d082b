"""Writing files and reduced tables, printing names, and the `info` command."""

import errno
import gzip
import json
import os
import sys
from dataclasses import replace
from datetime import date
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings, strategies as st
from samples import WRITERS, get_cells, make_sample, make_workbook, read_first_sheet

import satreduce as sr
from satreduce.cli.main import main
from satreduce.errors import InputError
from satreduce.runtime.files import escape_spreadsheet_formula, open_atomic_output
from satreduce.text.names import format_names, parse_names, resolve_names

needs_links = pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links and modes")

INPUT_CSV = 'id,"a,b",c,y\n1,1.0,x,p\n2, 1,x,p\n3,,x,q\n4,?,x,q\n5,007,x,\n'
REDUCED_CSV = '"a,b",y\n1.0,p\n 1,p\n,q\n?,q\n007,\n'


@settings(max_examples=300, derandomize=True, database=None)
@given(st.lists(st.text("aA, \"'\\\n{}\u2028\x1bé", max_size=4), unique=True, min_size=1, max_size=4))
def test_formatted_names_round_trip(names):
    line = format_names(names)
    assert line.isprintable()
    assert resolve_names(parse_names(names, names), names) == list(range(len(names)))
    if line not in names:  # An argument that is exactly a name is that name.
        assert parse_names([line], names) == names


@pytest.mark.parametrize(
    ("cell", "expected"),
    [("=1+1", "'=1+1"), (" @x", "' @x"), ("-1+A1", "'-1+A1"), ("\tx", "'\tx"), ("-1.5", "-1.5"), ("a=b", "a=b")],
)
def test_spreadsheet_formulas_are_escaped(cell, expected):
    assert escape_spreadsheet_formula(cell) == expected


@pytest.mark.parametrize(
    ("failure", "expected_error"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "disk full"), InputError)],
)
def test_failed_write_keeps_the_old_file_and_leaves_no_temporary_file(tmp_path, failure, expected_error):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(expected_error), open_atomic_output(path) as file:
        file.write(b"half")
        raise failure
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@needs_links
def test_writing_keeps_links_and_permissions(tmp_path):
    path, link = tmp_path / "out.csv", tmp_path / "link.csv"
    path.touch(0o600)
    link.symlink_to(path)
    for target in (link, os.devnull):
        with open_atomic_output(target) as file:
            file.write(b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777, link.is_symlink()) == ("new", 0o600, True)


@pytest.mark.parametrize("link", [None, os.link, pytest.param(os.symlink, marks=needs_links)])
def test_the_input_is_never_overwritten(tmp_path, link):
    path = output = tmp_path / "t.csv"
    path.write_text(INPUT_CSV)
    if link:
        link(path, output := tmp_path / "other.csv")
    with pytest.raises(InputError, match="also the input"):
        sr.write_reduced(sr.read_table(path), ["c"], output)
    assert main(["reduce", str(path), "-o", str(output)]) == 2
    assert path.read_text() == INPUT_CSV


def test_reduce_writes_the_original_cells(write_table_file, tmp_path, capsys):
    path = str(write_table_file(INPUT_CSV))
    assert main(["reduce", path, "--ignore", "id", "-o", str(tmp_path / "r.csv.gz"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["attributes"] == ["a,b"]
    assert gzip.decompress((tmp_path / "r.csv.gz").read_bytes()).decode() == REDUCED_CSV
    assert main(["reduce", path, "--ignore", "id", "-o", "-"]) == 0
    captured = capsys.readouterr()
    assert captured.out == REDUCED_CSV and "Minimum reduct" in captured.err


@pytest.mark.parametrize("source", WRITERS)
@pytest.mark.parametrize("output", ["r.csv", "r.tsv", "r.xlsx", "r.parquet"])
def test_a_reduced_table_reads_back(read_table_text, tmp_path, source, output):
    rows = [["007", "x", "1.5", 'a,"b"', "p"], ["7", "x", "?", "two\nlines", "q"], ["9" * 18, "x", "2", "é", "p"]]
    table = read_table_text(make_sample(source, ["a1", "a2", "a3", "a4", "a5"], rows), source)
    sr.write_reduced(table, ["a4", "a1", "a3"], tmp_path / output)
    assert get_cells(sr.read_table(tmp_path / output)) == [[row[0], *row[2:]] for row in get_cells(table)]


def test_text_is_not_written_as_a_formula_or_markup_in_a_workbook(read_table_text, tmp_path):
    table = read_table_text("=a,n,y\n=1+1,1.5,<r><t>x</t></r>\n{=A1},2,http://x\n")
    sr.write_reduced(table, table.attributes, tmp_path / "r.xlsx")
    sheet = read_first_sheet(tmp_path / "r.xlsx")
    assert sheet.to_python() == [["=a", "n", "y"], ["=1+1", 1.5, "<r><t>x</t></r>"], ["{=A1}", 2, "http://x"]]


def test_typed_cells_keep_their_types(read_table_text, tmp_path):
    arrow_table = pa.table({"day": [date(2024, 1, 2), None], "n": pa.array([0.1, 2], pa.float32()), "y": ["1", "2"]})
    sr.write_reduced(sr.Table.from_frame(arrow_table), ["day", "n"], tmp_path / "r.parquet")
    assert pyarrow.parquet.read_table(tmp_path / "r.parquet") == arrow_table
    rows = [["day", "y"], [date(2024, 1, 2), "1"], ["soon", 2]]
    sr.write_reduced(read_table_text(make_workbook({"s": rows}), "t.xlsx"), ["day"], tmp_path / "r.xlsx")
    sheet = read_first_sheet(tmp_path / "r.xlsx")
    assert sheet.to_python() == rows


def test_info_reports_counts_roles_and_consistency(write_table_file, capsys):
    path = str(write_table_file("id,a,y\n1,x,p\n2,x,q\n3,?,q\n4,z,?\n"))
    assert main(["info", path, "--ignore", "id", "--json"]) == 0
    info = json.loads(capsys.readouterr().out)
    assert (info["rows"], info["dropped_rows"], info["consistent"]) == (3, 1, False)
    assert (info["classes"], info["dependency_degree"]) == ({"q": 2, "p": 1}, 1 / 3)
    assert [(column["name"], column["role"], column["distinct"], column["missing"]) for column in info["columns"]] == [
        ("id", "ignored", 3, 0),
        ("a", "attribute", 1, 1),
        ("y", "decision", 2, 0),
    ]
    assert main(["info", path]) == 0
    assert "Consistent: yes" in capsys.readouterr().out
    assert sr.table_info(sr.read_table(path, no_decision=True)).consistent is None


def test_info_never_rounds_the_degree_up_to_one():
    info = sr.table_info(sr.Table.from_arrays([[0], [0], [1]], [0, 1, 1]))
    assert "Dependency degree: 0.9999 " in str(replace(info, dependency_degree=1 - Fraction(1, 10**7)))


def test_long_doubles_are_written_to_parquet(tmp_path):
    table = sr.Table.from_arrays(np.longdouble([[0.5], [2]]), ["p", "q"])
    sr.write_reduced(table, ["a1"], tmp_path / "r.parquet")
    assert get_cells(sr.read_table(tmp_path / "r.parquet")) == get_cells(table)


def test_thousands_separator_is_not_written_as_a_decimal_point(read_table_text, tmp_path):
    sr.write_reduced(read_table_text("a;b;y\n1,5;1.200;p\n2;900;q\n"), ["b"], tmp_path / "r.parquet")
    assert pyarrow.parquet.read_table(tmp_path / "r.parquet")["b"].to_pylist() == [1200, 900]
