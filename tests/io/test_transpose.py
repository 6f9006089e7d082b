"""`transpose`, and the report of the rows that no attribute tells apart."""

import json
from itertools import combinations

import pytest
from random_cases import make_case

import satreduce as sr

OBJECTS_AS_ROWS = ",m1,m2,m3\nA,0,1,?\nB,0,1,2\nC,1,1,0\n"
ATTRIBUTES_AS_ROWS = "marker,A,B,C\nm1,0,0,1\nm2,1,1,1\nm3,?,2,0\n"


@pytest.mark.parametrize(
    "text",
    [
        ATTRIBUTES_AS_ROWS,
        ATTRIBUTES_AS_ROWS.replace("marker", ""),
        ATTRIBUTES_AS_ROWS.replace("marker", "m1"),
        ATTRIBUTES_AS_ROWS.replace(",", ";").replace("\n", "\r\n\r\n"),
        ATTRIBUTES_AS_ROWS.replace(",", "\t").replace("?", ""),
        ATTRIBUTES_AS_ROWS.replace("\n", ",\n"),
        "Genotypes of 2024\n\n" + ATTRIBUTES_AS_ROWS,
    ],
)
def test_transposed_file_gives_the_same_table(read_table_text, text):
    expected = read_table_text(OBJECTS_AS_ROWS, no_decision=True)
    assert read_table_text(text, transpose=True, no_decision=True).to_frame().equals(expected.to_frame())


def test_options_refer_to_the_transposed_table(read_table_text):
    table = read_table_text(
        "id,1,1,2,3\nx,0,0,1,1\nkind,p,q,q,p\ny,5,6,7,8\n", transpose=True, decision="kind", skip_rows=3
    )
    assert (table.attributes, table.decision.name, table.row_labels) == (("x", "y"), "kind", ("1", "1", "3"))
    table = read_table_text("x,0,0,1\nkind,p,q,q\n", transpose=True, no_header=True)
    assert (table.attributes, table.n_rows, table.row_labels) == (("x",), 3, None)


def test_workbook_and_parquet(tmp_path):
    frame = pytest.importorskip("pandas").DataFrame({"marker": ["m1", "m2"], "A": [0, 1], "B": [1.0, None]})
    frame.to_parquet(tmp_path / "t.parquet")
    sr.write_reduced(sr.Table.from_frame(frame, no_decision=True), list(frame), tmp_path / "t.xlsx")
    for name in ("t.parquet", "t.xlsx"):
        table = sr.read_table(tmp_path / name, transpose=True, no_decision=True)
        assert (table.row_labels, str(table.to_numbers().tolist())) == (("A", "B"), "[[0.0, 1.0], [1.0, nan]]")


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("m,A,B\nm1,0\nm2,1,1\nm3,0,1\n", "t.csv", "line 2: found 2 cells"),
        ("m,A,B\nm1,0,1\n,1,1\n", "t.csv", "empty in data row 2"),
        ("m,A,B\nm1,0,1\nm1,1,1\n", "t.csv", "both named 'm1'"),
        ("m\nm1\nm2\n", "t.csv", "a column for each object"),
        ("@relation r\n@attribute a real\n@data\n1\n", "t.arff", "--transpose has no meaning"),
    ],
)
def test_invalid_files(read_table_text, text, name, message):
    with pytest.raises(sr.InputError, match=message):
        read_table_text(text, name, transpose=True)


def test_certificate_stores_transpose(run_cli, write_table_file, tmp_path):
    path, proof = write_table_file(ATTRIBUTES_AS_ROWS), tmp_path / "proof.json"
    assert run_cli("minimum", path, "--transpose", "--no-decision", "--certificate", proof)[0] == 0
    assert run_cli("verify", proof, path)[0] == 0


def test_rows_that_cannot_be_told_apart_are_named(run_cli, write_table_file):
    arguments = "minimum", write_table_file(OBJECTS_AS_ROWS), "--no-decision"
    _, stdout, stderr = run_cli(*arguments, "--missing", "wildcard")
    assert "No attribute tells apart 1 pair of rows: 1 (A) and 2 (B)" in stdout and "Only missing" not in stderr
    _, stdout, stderr = run_cli(*arguments, "--json")
    assert json.loads(stdout)["indistinguishable_pairs"] == 0
    assert "Only missing values separate 1 pair of rows: 1 (A) and 2 (B)" in stderr


@pytest.mark.parametrize("seed", range(45))
def test_indistinguishable_pairs_agree_with_the_definition(seed):
    case = make_case(seed, ("plain", "wildcard", "radius"), "partition", with_preferences=False)
    blocks = case.oracle.compute_blocks(case.oracle.all_attributes)
    pairs = [(x, y) for x, y in combinations(range(len(blocks)), 2) if y in blocks[x]]
    result = sr.minimum_reduct(case.table, **case.options)
    assert result.indistinguishable_pairs == len(pairs)
    assert not pairs or "rows: {} and {}".format(*(row + 1 for row in pairs[0])) in str(result)
    assert sr.minimum_reduct(case.table).indistinguishable_pairs is None


def test_indistinguishable_pairs_under_a_metric():
    table = sr.Table.from_arrays([[0, 0], [0, 0], [1, 1], [2, 2], [10, 10], [1, 1]])
    assert sr.minimum_reduct(table, radius=0.15, metric="euclidean").indistinguishable_pairs == 8
