"""Encoding of cells as values, from text files, data frames and arrays."""

import pickle
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from samples import format_delimited, get_cells

from satreduce.errors import InputError
from satreduce.problem.discretization import discretize
from satreduce.table.model import Table

FRAME_CONSTRUCTORS = [pd.DataFrame, pl.DataFrame, pa.table]


@pytest.mark.parametrize(
    ("texts", "delimiter", "codes", "numeric"),
    [
        (["1", "1.0", "1e0", " 1 ", "+1", "2"], ",", [0, 0, 0, 0, 0, 1], True),
        (["-.2", "-0.2", "0", "-0"], ",", [0, 0, 1, 1], True),
        (["007", "7", "7.0"], ",", [0, 1, 1], False),
        (["01", "02", "10"], ",", [0, 1, 2], True),
        (["12345678901234567890", "12345678901234567891"], ",", [0, 1], True),
        (["1", "1.0", "x"], ",", [0, 1, 2], False),
        (["", "?", " ", "NA", "None", "null"], ",", [0, 0, 0, 1, 2, 3], False),
        (["Aa", "AA", "caf\u00e9", "cafe\u0301"], ",", [0, 1, 2, 2], False),
        (["1,5", "1,50", "2", "2,0", "1.234,5", "1234,5"], ";", [0, 0, 1, 1, 2, 2], True),
        (["1,234.5", "1234.5", "\u22123", "-3"], ",", [0, 0, 1, 1], True),
        (["1,000", "1"], "\t", [0, 1], False),
        (["1,2", "1,20"], ",", [0, 1], False),
        (["1,5", "1.5", "2"], ";", [0, 0, 1], True),
        (["1", "1.0", "NA", "inf", "#DIV/0!"], ",", [0, 0, 1, 2, 1], False),
        (["1", "NA", "NaN", "n/a", "#N/A", "null", "-", ".", "?"], ",", [0] + [1] * 8, True),
        (["5%", "5.0 %", "6%"], ",", [0, 0, 1], True),
        (["$5", "5€", "5"], ",", [0, 1, 2], False),
        (["TRUE", "True", "false", "?"], ",", [0, 0, 1, 2], False),
        (["2024-01-31", "31/01/2024", "Jan 31, 2024", "2024/1/31 00:00", "31-Jan-24"], ",", [0] * 5, False),
        (["1/31/2024", "2/1/2024", "2024-02-01", "2024-01-02"], ",", [0, 1, 1, 2], False),
        (["1/2/2024", "01/02/2024", "2/1/2024", "2024-02-01"], ",", [0, 0, 1, 2], False),
        (["2024-01-02 1:00 PM", "2024-01-02T13:00:00", "2024-01-02 01:00"], ",", [0, 0, 1], False),
        (["1.2.10", "1.02.10"], ",", [0, 1], False),
    ],
)
def test_equivalent_spellings_share_a_code(read_table_text, texts, delimiter, codes, numeric):
    column = read_table_text(format_delimited([["a", "y"], *([text, "k"] for text in texts)], delimiter)).columns[0]
    assert (column.codes.tolist(), column.numeric) == (codes, numeric)


def test_numbers_are_exact(read_table_text):
    table = read_table_text("a,b,y\n0.1,x,0\n?,1,1\n")
    assert table.columns[0].numbers == (Decimal("0.1"), None)
    with pytest.raises(InputError, match="'b' has the value 'x'"):
        _ = table.columns[1].numbers


def test_percentages_keep_their_unit_and_can_be_discretised(read_table_text):
    table = read_table_text("a;y\n2,5 %;p\n10%;q\n")
    assert table.columns[0].values == ("2.5 %", "10%")
    assert discretize(table, "uniform:2")[1]["a"] == (Decimal("6.25"),)


def test_rows_without_a_decision_are_dropped_with_their_values(read_table_text):
    table = read_table_text("a,y\n1,p\nlater,?\n\n1.0,q\n2,\n")
    assert get_cells(table) == [["a", "y"], ["1", "p"], ["1", "q"]]
    assert (table.row_numbers.tolist(), table.dropped_rows, table.decision.missing) == ([1, 3], 2, None)
    assert str(table) == "t: 2 rows, 1 attribute, decision y (2 rows without one left out)"


def test_take_and_pickle_keep_one_array_of_codes(read_table_text):
    table = read_table_text("a,b,y\nx,1,p\ny,2,q\nz,1,p\n")
    subset = pickle.loads(pickle.dumps(table.take([2, 0])))
    assert get_cells(subset) == [["a", "b", "y"], ["z", "1", "p"], ["x", "1", "p"]]
    assert (subset.row_numbers.tolist(), subset.cardinalities.tolist()) == ([3, 1], [3, 2])
    assert subset.codes.dtype == subset.decision.codes.dtype == np.int32 and subset.codes.flags.c_contiguous
    assert np.shares_memory(subset.codes, subset.columns[1].codes)


@pytest.mark.parametrize("make_frame", FRAME_CONSTRUCTORS)
def test_frames_are_encoded_like_files(make_frame):
    data = {
        "float": [0.5, None, float("nan")],
        "long": [2**60, 2**60 + 1, 3],
        "word": [" NA", None, "?"],
        "none": [None, None, None],
        "day": [date(2024, 1, 2), None, date(2024, 1, 2)],
        "y": [1, 2, 1],
    }
    assert get_cells(Table.from_frame(make_frame(data)))[1:] == [
        ["0.5", str(2**60), "NA", "?", "2024-01-02", "1"],
        ["?", str(2**60 + 1), "?", "?", "?", "2"],
        ["?", "3", "?", "?", "2024-01-02", "1"],
    ]
    assert Table.from_frame(make_frame(data), decision="LONG", ignore="word,none").attributes == ("float", "day", "y")
    assert Table.from_frame(make_frame(data), decision=False).decision is None
    with pytest.raises(InputError, match="value per cell"):
        Table.from_frame(make_frame({"a": [[1], [2]], "y": [1, 2]}))


def test_ordered_categories_keep_their_order():
    levels, values = ["low", "mid", "high"], ["high", None, "low"]
    pandas_frame = pd.DataFrame({"a": pd.Categorical(values, levels, ordered=True), "y": [1, 2, 3]})
    polars_frame = pl.DataFrame({"a": pl.Series(values, dtype=pl.Enum(levels)), "y": [1, 2, 3]})
    for frame in (pandas_frame, polars_frame, pa.table(pandas_frame)):
        table = Table.from_frame(frame)
        assert table.columns[0].order == tuple(levels)
        assert [row[0] for row in get_cells(table)[1:]] == ["high", "?", "low"]


def test_nullable_and_mixed_pandas_columns_keep_their_values():
    frame = pd.DataFrame(
        {"a": pd.array([2**60, None, 2**60 + 1]), "b": [True, 1, pd.NA], "c": np.float32([0.1, 0.1, 2])}
    )
    assert get_cells(Table.from_frame(frame, no_decision=True))[1:] == [
        [str(2**60), "True", "0.1"],
        ["?", "1", "0.1"],
        [str(2**60 + 1), "?", "2"],
    ]


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "i4", "i8", "u8", ">i4"])
@pytest.mark.parametrize("row_count", [20, 30_000])
def test_integer_arrays_keep_every_value(dtype, row_count):
    bounds = np.iinfo(np.dtype(dtype))
    column_values = [
        [bounds.min, bounds.max, 0],
        [bounds.max, bounds.max - 5, bounds.max - 9],
        [bounds.min, bounds.min + 100, bounds.min + 1],
    ]
    X = np.array(column_values, dtype).T[np.random.default_rng(0).integers(0, 3, row_count)]
    for column, expected in zip(Table.from_arrays(X).columns, X.T, strict=True):
        assert np.array([int(text) for text in column.values], dtype)[column.codes].tolist() == expected.tolist()


def test_lists_keep_long_integers_and_missing_values():
    table = Table.from_arrays([[2**60 + 1, "x"], [0.5, float("nan")], [1, "z"]], ["p", "q", None], names="ab")
    assert get_cells(table) == [["a", "b", "decision"], [str(2**60 + 1), "x", "p"], ["0.5", "?", "q"]]
    assert Table.from_arrays([[1]], pd.Series(["p"], name="kind")).decision.name == "kind"


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [([[1, 2], [3]], None, "equal length"), ([[1], [2]], [1], "y has 1"), (np.empty((0, 2)), None, "no rows")],
)
def test_invalid_arrays_are_rejected(X, y, message):
    with pytest.raises(InputError, match=message):
        Table.from_arrays(X, y)


@pytest.mark.parametrize("make_frame", FRAME_CONSTRUCTORS)
def test_a_saved_index_is_not_an_attribute(make_frame):
    assert Table.from_frame(make_frame({"Unnamed: 0": [0, 1], "a": [1, 2], "y": [1, 2]})).attributes == ("a",)


def test_types_that_cannot_be_encoded_are_rejected():
    lists = pd.array([[1], [2]], pd.ArrowDtype(pa.list_(pa.int8())))
    with pytest.raises(InputError, match="'a' holds list"):
        Table.from_frame(pd.DataFrame({"a": lists, "y": [1, 2]}))
    with pytest.raises(InputError, match="cast it"):
        Table.from_frame(pl.DataFrame({"a": pl.Series([1, 2], dtype=pl.Int128), "y": [1, 2]}))
