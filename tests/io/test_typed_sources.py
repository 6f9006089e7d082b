"""Frames, Parquet and xlsx keep their values and declarations, and other formats are named in an error."""

import bz2
import gzip
import io
import lzma
import pickle
import subprocess
import sys
import uuid
import zipfile
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas
import pyarrow as pa
import pyarrow.parquet
import pytest
from samples import FAULTS_DIRECTORY, WRITERS, get_cells, make_sample

import satreduce as sr
from satreduce.io.formats import TABLE_FORMATS

NAMES, ROWS = ["p", "q", "d"], [["u", "u", "no"], ["u", "v", "yes"], ["v", "u", "yes"], ["v", "v", "no"]]


def write_bytes(writer, *arguments, **options):
    writer(content := io.BytesIO(), *arguments, **options)
    return content.getvalue()


def make_zip():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("table.csv", "a,d\n1,2\n")
    return content.getvalue()


def test_column_numbers_above_the_header_are_not_names():
    table = sr.read_table(FAULTS_DIRECTORY / "numbered_header.csv")
    assert get_cells(table)[:2] == [["start", "stop", "pulse", "spread", "state"], ["5", "9", "120", "0.5", "1"]]


def test_uncomputed_formulas_are_found_by_sheet_name():
    assert sr.minimum_reduct(sr.read_table(FAULTS_DIRECTORY / "reordered.xlsx", sheet="data")).attributes == ("a",)
    for sheet in ("calc", None):
        with pytest.raises(sr.InputError, match="sheet calc: the formula in C2 has no stored result"):
            sr.read_table(FAULTS_DIRECTORY / "reordered.xlsx", sheet=sheet)


def test_a_polars_object_column_holds_values():
    import polars

    halves = polars.Series([Fraction(1, 2), Fraction(2, 4), None], dtype=polars.Object)
    table = sr.Table.from_frame(polars.DataFrame({"half": halves, "d": list("pqq")}))
    assert get_cells(table)[1:] == [["1/2", "p"], ["1/2", "q"], ["?", "q"]] and len(table.columns[0].values) == 2


@pytest.mark.parametrize(
    ("categories", "write_options"), [([3, 2, 1], {}), ([2.5, 1.5, 0.5], {}), (list("cba"), {"use_dictionary": False})]
)
def test_order_that_parquet_does_not_store_must_be_specified(categories, write_options, read_table_text):
    ranks = pandas.Categorical(np.array(categories)[[2, 1, 0]], categories, ordered=True)
    frame = pandas.DataFrame({"a": ranks, "b": [2, 2, 1], "c": [2, 1, 1], "d": [3, 2, 1]})
    table = read_table_text(write_bytes(frame.to_parquet, **write_options), "t.parquet")
    with pytest.raises(sr.InputError, match=r"'a'.*does not store the order.*--order"):
        sr.minimum_reduct(table, dominance=True)
    from_file = sr.minimum_reduct(table, dominance=True, order={"a": categories})
    assert from_file.attributes == sr.minimum_reduct(sr.Table.from_frame(frame), dominance=True).attributes == ("a",)


def test_parquet_categories_match_the_frame(read_table_text):
    ranks = pandas.Categorical(list("abc"), list("cbxa"), ordered=True)
    frame = pandas.DataFrame({"a": ranks, "code": pandas.Categorical([1, 2, 9]), "d": [3, 2, 1]})
    for table in (sr.Table.from_frame(frame), read_table_text(write_bytes(frame.to_parquet), "t.parquet")):
        assert [(column.numeric, column.order) for column in table.columns] == [(False, tuple("cbxa")), (False, None)]


@pytest.mark.parametrize(
    ("make_array", "expected"),
    [
        (lambda: pa.array([Decimal("1.5"), None, Decimal("1.5")], pa.decimal32(3, 1)), "1.5"),
        (lambda: pa.array([Decimal("1.5"), None, Decimal("1.5")], pa.decimal64(3, 1)), "1.5"),
        (lambda: pa.array([bytes(16), None, bytes(16)], pa.uuid()), str(uuid.UUID(int=0))),
        (lambda: pa.array(pandas.array(["2024-01", None, "2024-01"], "period[M]")), "2024-01"),
        (lambda: pa.array([b"u", None, b"u"], pa.binary_view()), "u"),
    ],
)
def test_arrow_types_keep_their_values(make_array, expected, read_table_text):
    frame = pa.table({"a": make_array(), "d": list("pqp")})
    content = write_bytes(lambda stream: pyarrow.parquet.write_table(frame, stream))
    for table in (sr.Table.from_frame(frame), read_table_text(content, "t.parquet")):
        assert [row[0] for row in get_cells(table)[1:]] == [expected, "?", expected]
        assert len(table.columns[0].values) == 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.libsvm", (FAULTS_DIRECTORY / "dense.libsvm").read_bytes(), "LIBSVM.*load_svmlight_file"),
        ("t.txt", b"# made up\n-1\n+1 qid:1 2:0.5 7:1e-3 # note\r\n", "LIBSVM"),
        ("t.mat", (FAULTS_DIRECTORY / "octave_text.mat").read_bytes(), "Octave.*save -v7"),
        ("t.mat", (FAULTS_DIRECTORY / "lfs_pointer.mat").read_bytes(), "Git LFS pointer.*git lfs pull"),
        ("t.csv", (FAULTS_DIRECTORY / "lfs_pointer.mat").read_bytes(), "Git LFS pointer"),
        ("t.h5", b"\x89HDF\r\n\x1a\n\0", "HDF5"),
        ("t.RData", gzip.compress(b"RDX3\nX\n\0\0\0\3"), "R data file.*write.csv"),
        ("t.rds", gzip.compress(b"X\n\0\0\0\3"), "R data file"),
        ("t.RData", lzma.compress(b"RDX3\nX\n"), "xz.*write.csv"),
        ("t.csv.bz2", bz2.compress(b"a,d\n1,2\n"), "bzip2"),
        ("t.sav", b"$FL2@(#) IBM SPSS STATISTICS\0", "SPSS.*read_spss"),
        ("t.dta", write_bytes(pandas.DataFrame({"a": [1]}).to_stata, version=114), "Stata.*read_stata"),
        ("t.bin", write_bytes(pandas.DataFrame({"a": [1]}).to_stata, version=118), "Stata"),
        ("t.vcf", b"##fileformat=VCFv4.2\n#CHROM\tPOS\tID\n1\t5\t.\n", "VCF.*each sample"),
        ("t.feather", write_bytes(pandas.DataFrame({"a": [1]}).to_feather), "Feather.*read_feather"),
        ("t.pkl", pickle.dumps([1]), "pickle"),
        ("t.json", b'[{"a": 1, "d": 2},\n{"a": 2, "d": 3}]', "JSON.*read_json"),
        ("t.csv", b"\n<!DOCTYPE html>\n<html>", "web page"),
        ("t.zip", make_zip(), "ZIP archive of table.csv"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unsupported_format_is_named(name, content, message, read_table_text):
    with pytest.raises(sr.InputError, match=message):
        read_table_text(content, name)


@pytest.mark.parametrize("header", ["FEA1,FEA2,d", "PAR1,PAR2,d", "ARROW1,b,d", "$FL2,b,d"])
def test_a_header_is_not_a_signature(header, read_table_text):
    assert read_table_text(f"{header}\n1,2,p\n1,3,q\n").attributes[0] == header.partition(",")[0]


FORMAT_SAMPLES = {
    "t.lers": b"< a a d >\n[ p q d ]\nu u no\nu v yes\nv u yes\n",
    "rosetta.txt": b"p q d\nString String String\nu u no\nu v yes\nv u yes\n",
    "rses1.tab": b"3 3\n0 0 0\n0 1 1\n1 0 1\n",
    "t.npy": write_bytes(np.save, np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1]])),
    **{
        name: (FAULTS_DIRECTORY / name).read_bytes() for name in ("arrays.npz", "table_v7.mat", "categorical_y_v73.mat")
    },
}
SAMPLE_NAMES = [name for name in (*WRITERS, *FORMAT_SAMPLES) if name not in ("semicolon.csv", "quoted.csv")]


def save_sample(name, write_table_file):
    return write_table_file(FORMAT_SAMPLES.get(name) or make_sample(name, NAMES, ROWS), name)


def run_process(*arguments):
    command = [sys.executable, "-m", "satreduce", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_every_input_format_has_a_sample(write_table_file):
    formats = {sr.read_table(save_sample(name, write_table_file)).source.input_format for name in SAMPLE_NAMES}
    assert formats == TABLE_FORMATS.keys()


@pytest.mark.parametrize("name", SAMPLE_NAMES)
def test_the_process_exits_with_status_0(name, write_table_file):
    path = save_sample(name, write_table_file)
    sr.read_table(path)  # Under Wine, this skips a format whose library does not load.
    process = run_process("minimum", path)
    assert process.returncode == 0 and "optimal, size 2" in process.stdout, process.stderr


def test_the_process_does_not_crash_after_a_version_73_file():
    path = FAULTS_DIRECTORY / "plain_v73.mat"
    assert run_process("minimum", path).returncode == 0
    assert run_process("minimum", path, "--variable", "Z").returncode == 2
