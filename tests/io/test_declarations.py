"""What files declare (RSES 1, LERS, Rosetta, Orange, ARFF), multiple decisions, and round trips of written tables."""

import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from oracle import Oracle, get_name, get_names, make_random_rows, make_table
from samples import format_delimited, get_cells, make_workbook
from scipy import sparse

import satreduce as sr
from satreduce.discernibility import intervals
from satreduce.errors import InputError


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("! made up\n< a x\n a d >\n[ p id\n q d ]\n0 7 * no ! one\n1 8\n- yes\n", "p q d|0 ? no|1 ? yes"),
        ('2 3\n% types\np q d\nInteger Float(1) String\n1 Undefined "n o"\n2 0.5 y\n', "p q d|1 ? n_o|2 0.5 y"),
        ("p\tq\td\nstring\tSTRING\tString\n\t1.10\tn\nu\t1.1\ty\n", "p q d|? 1.10 n|u 1.1 y"),
        ("2 3\n\n0 1 0\n1 1 1\n", "a1 a2 a3|0 1 0|1 1 1"),
        ("a\tb\ty\n\t\t\n\tclass\t\n1\tp\t~\n", "a y b|1 ? p"),
        ("mS#id,C#x,cD#y,i#z,D#w\nu,1,p,0,1\nv,NA,q,0,1.0\n", "x w y|1 1 p|? 1.0 q"),
        ("c#1,b,y\n1,2,p\n", "c#1 b y|1 2 p"),
        (
            "@relation r\n@attribute a {u v}\n@attribute b real\n@attribute y {p,q}\n@data\nu 1,p%c\nv,\t2 'q' % d\n",
            "a b y|u 1 p|v 2 q",
        ),
        (
            "@relation r\n@attribute a {5%,dark red}\n@attribute y {1%}\n@data\n5%,1%\ndark red,1% % c\n",
            "a y|5% 1%|dark_red 1%",
        ),
        (
            "@relation 'r: -split 5 -C -2'\n@attribute a real\n@attribute k {0,1}\n@attribute l {0,1}\n@data\n1,0,1\n",
            "a k,_l|1 0,_1",
        ),
    ],
)
def test_declared_roles_types_and_missing_values_are_applied(read_table_text, content, expected):
    rows = get_cells(read_table_text(content, "t.txt"))
    assert "|".join(" ".join(cell.replace(" ", "_") for cell in row) for row in rows) == expected


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("3 3\n0 1 0\n1 1 1\n", {}, "declares 3 objects, but has 2"),
        ("2 2\n0 1\n1 0\n", {}, "--input-format rses1"),
        ("< a d >\n[ p q d ]\n0 1\n", {}, "as many names"),
        ("< a d >\n[ p d ]\n0 1\n1\n", {}, "line 4: found 1 cell"),
        ("p d\nString Word\n", {"input_format": "rosetta"}, "line 2: expected String"),
        ("a,y\n1,2\n", {"variable": "X"}, "--variable has no meaning"),
        ("a,y\n1,2\n", {"header": True, "no_header": True}, "not both"),
    ],
)
def test_invalid_header_error_names_its_cause(read_table_text, content, options, message):
    with pytest.raises(InputError, match=message):
        read_table_text(content, "t.txt", **options)


def test_multiple_decisions_are_combined(read_table_text, tmp_path):
    table = read_table_text("a,k,l\n1,0,0\n2,0,1\n3,?,1\n4,0.0,1\n", decision=["l", "k"])
    assert get_cells(table) == [["a", "k, l"], ["1", "0, 0"], ["2", "0, 1"], ["4", "0, 1"]] and table.dropped_rows == 1
    assert [column.role for column in sr.table_info(table).columns] == ["attribute", "decision", "decision"]
    assert len(table.take([1, 2]).standalone.decision.values) == 1
    assert len(table.reinterpret(["k"], as_numbers=False).decision.values) == 3
    sr.write_reduced(table, ["a"], tmp_path / "r.csv")
    assert get_cells(sr.read_table(tmp_path / "r.csv", decision="k,l")) == get_cells(table)
    labels = [[0, 0], [0, 1], [1, 0], [1, 1]]
    for y in (labels, np.array(labels), pd.DataFrame(labels), sparse.csr_array(labels)):
        assert sr.minimum_reduct(sr.Table.from_arrays(labels, y)).size == 2
        assert sr.ReductSelector().fit(labels, y).attributes_ == ("x0", "x1")


def test_clause_format_is_inferred_from_the_extension(write_table_file):
    assert (
        sr.read_clauses(write_table_file("p hs 2 1\n1 2\n", "t.HGR")).masks
        == sr.read_clauses(write_table_file("p cnf 2 1\n1 2 0\n", "t.cnf")).masks
    )
    with pytest.raises(InputError, match="give input_format"):
        sr.read_clauses(write_table_file("a b\n", "t.txt"))


def test_numeric_text_is_parsed_when_an_option_needs_numbers():
    frame = pd.DataFrame(
        {"x": ["1", "1.0", "NA", "9"], "b": ["TRUE", "true", "true", "true"], "y": ["3.1", "3.10", "3.1", "3.1"]}
    )
    table = sr.Table.from_frame(frame)
    assert sorted(sr.iter_reducts(table)) == [("x",)]
    assert sorted(sr.iter_reducts(table, radius=0.1)) == [("x", "b")]
    assert sr.discretize(table, "quantile:2")[1] == {"x": (5,)}


def test_formula_like_text_from_a_typed_source_is_escaped(read_table_text, tmp_path):
    rows = [["=a", "n", "y"], ["=1+1", -1.5, "@x"], ["-1", 2, "+q"]]
    arrow_table = pa.table(dict(zip(rows[0], zip(*rows[1:], strict=True), strict=True)))
    for table in (sr.Table.from_frame(arrow_table), read_table_text(make_workbook({"s": rows}), "t.xlsx")):
        sr.write_reduced(table, table.attributes, tmp_path / "r.csv")
        assert (tmp_path / "r.csv").read_text() == "'=a,n,y\n'=1+1,-1.5,'@x\n-1,2,'+q\n"


@pytest.mark.parametrize("seed", range(4))
def test_reduced_table_round_trips_in_every_output_format(read_table_text, tmp_path, seed):
    rng = random.Random(seed)
    pools = [
        ["1,5", "1,50", "1.200,5", "2", "NA", "-"],
        ["1.200", "900", "1.200"],
        ["1", "1.0", "9" * 18, "9" * 17 + "8", "#N/A"],
        ["TRUE", "true", "false", "gone"],
        ["2024-01-31", "31/01/2024", "2024-02-01", ""],
        ["5%", "5,0%", "6%", "n/a"],
        ["007", "7", "7.0"],
        ["NA", "DE", "gone", "a;b"],
    ]
    for _ in range(12):
        column_pools = [*rng.sample(pools, 4), ["p", "q", "p", "q", "gone"]]
        rows = [["a", "b", "c", "e", "y"], ["?"] * 4 + ["p"]] + [list(map(rng.choice, column_pools)) for _ in range(12)]
        table = read_table_text(format_delimited(rows, rng.choice(";\t")), na="gone")
        indices = sorted(rng.sample(range(4), 2))
        for file_name in ("r.csv", "r.tsv", "r.parquet", "r.xlsx"):
            sr.write_reduced(table, [table.attributes[index] for index in indices], tmp_path / file_name)
            read_back = sr.read_table(tmp_path / file_name).reinterpret((), as_numbers=True)
            for index, actual in zip(indices, read_back.columns, strict=True):
                expected = table.columns[index]
                code_pairs = set(zip(expected.codes, actual.codes, strict=True))
                assert len(code_pairs) == len(expected.values) == len(actual.values), (file_name, rows)
                assert all((old == expected.missing) == (new == actual.missing) for old, new in code_pairs)
                assert not expected.numeric or all(
                    expected.numbers[old] == actual.numbers[new] for old, new in code_pairs
                )


@pytest.mark.parametrize("uses_bounding_boxes", [False, True])
def test_the_direction_none_compares_by_equality(uses_bounding_boxes, monkeypatch):
    if uses_bounding_boxes:
        monkeypatch.setattr(intervals, "_PAIRS_PER_ROW_TO_SORT", 0)
    rng = random.Random(0)

    class MixedDirectionOracle(Oracle):
        def is_indiscernible(self, x, y, attribute):
            return super().is_indiscernible(x, y, attribute) and (
                attribute not in unordered or super().is_indiscernible(y, x, attribute)
            )

    for _ in range(60):
        wildcard = rng.random() < 0.5
        rows, decisions = make_random_rows(rng, max_rows=8, value_count=3, missing_rate=0.1 * wildcard)
        unordered = {index for index in range(len(rows[0])) if rng.random() < 0.6}
        table, oracle = (
            make_table(rows, decisions),
            MixedDirectionOracle(rows, decisions, wildcard=wildcard, dominance=True),
        )
        options = {"dominance": True, "direction": dict.fromkeys(map(get_name, unordered), "none")}
        options["missing"] = "wildcard" if wildcard else "value"
        assert sorted(sr.iter_reducts(table, **options)) == sorted(map(get_names, oracle.find_reducts()))
        assert sr.verify_certificate(sr.certify_minimum(table, **options).certificate, table)
