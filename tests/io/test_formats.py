"""Reading each table format: round trips, declarations, errors and corrupt files."""

import io
import json
import random
from datetime import date

import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given, settings, strategies as st
from samples import SHARED_DIRECTORY, WRITERS, get_cells, make_sample, make_workbook, needs_shared

import satreduce as sr
from satreduce.errors import InputError, LimitError

SPECIAL_VALUES = [
    "x",
    "dark red",
    "a,b",
    "a;b",
    'say "hi"',
    "it's",
    "50%",
    "{z}",
    "back\\slash",
    "two\nlines",
    "é",
    "晴",
]
NAMES = ["a1", "a2", "a3", "a4"]
ROWS = [["0", "x", "1.5", "p"], ["1", "x", "?", "q"], ["0", "a b", "2", "q"], ["1", "a b", "1.5", "p"]]


@st.composite
def draw_table(draw):
    value = st.sampled_from([*SPECIAL_VALUES, "0", "-1.5", "none", "?"])
    attribute_count = draw(st.integers(2, 4))
    row = st.tuples(*[value] * attribute_count, st.sampled_from(["p", "q"])).map(list)
    return [f"a{number}" for number in range(1, attribute_count + 2)], draw(st.lists(row, min_size=2, max_size=6))


@pytest.mark.parametrize("file_name", WRITERS)
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(table=draw_table())
def test_random_tables_round_trip(read_table_text, file_name, table):
    names, rows = table
    assert get_cells(read_table_text(make_sample(file_name, names, rows), file_name, keep_rows=1)) == [names, *rows]


@pytest.mark.parametrize("file_name", WRITERS)
def test_every_format_gives_the_same_reducts(read_table_text, file_name):
    table = read_table_text(make_sample(file_name, NAMES, ROWS), file_name)
    assert sorted(sr.iter_reducts(table)) == [("a1", "a2"), ("a3",)]


ARFF = r"""% a comment
@RELATION 'odd one'
@attribute 'first name' {' a', '?', b\c, 'it\'s'}
@attribute n INTEGER [0,9] % another
@attribute grade{1.1, 1.10}
@attribute day date "yyyy-MM-dd HH:mm"
@attribute class {2, 1}
@DATA
' a', 3, 1.1, "2024-01-31 10:00", 1.0 % a remark
'?', ?, 1.10, ?, 2, {0.5}
?, 4, 1.1, ?, '2'
{0 'it\'s', 3 ?}
"""
KEEL = "@relation k\n@attribute id integer [1, 9]\n@attribute y {p,q}\n@attribute a real[0,1]\n" + (
    "@inputs a\n@outputs y\n@data\n1, p, 0.5\n2, q, <null>\n"
)
RSESLIB_HEADER = '# c\nmissing_value none, -\nid skip\ny decision, nominal\na conditional nominal {"2","1"}\n'
RSES = 'TABLE "t"\nATTRIBUTES 2\n "a b" numeric 1\n y symbolic\nOBJECTS 2\nMissing p\n1.5 "q r"\n'
ISF = """**ATTRIBUTES
+ price: (continuous)
- id: (numbercoded)
y: [bad, good]
note: (omit)
decision: y
**PREFERENCES
price: cost
y: gain
**EXAMPLES
5.0, 1, good, x
?, 2, bad, x
**END
"""
ORANGE = "name\ty\tsize\tw\tn\ns\td\tvery\\ small big\tc\td\nmeta\tclass\t\tweight\t\nx\tp\tbig\t1\t2\n"


def test_arff_quoting_types_and_sparse_rows(read_table_text):
    table = read_table_text(ARFF, "t.arff")
    assert get_cells(table) == [
        ["first name", "n", "grade", "day", "class"],
        [" a", "3", "1.1", "2024-01-31 10:00", "1.0"],
        ["'?'", "?", "1.10", "?", "2"],
        ["?", "4", "1.1", "?", "2"],
        ["it's", "0", "1.1", "?", "2"],
    ]
    assert [column.numeric for column in table.columns] == [False, True, False, False]
    assert table.decision.order == ("2", "1.0")
    assert "weights" in table.notes[0]


def test_keel_roles_are_applied(read_table_text):
    assert get_cells(read_table_text(KEEL, "k.dat")) == [["a", "y"], ["0.5", "p"], ["?", "q"]]
    assert get_cells(read_table_text(KEEL, "k.dat", decision="id")) == [
        ["y", "a", "id"],
        ["p", "0.5", "1"],
        ["q", "?", "2"],
    ]


def test_rseslib_with_a_header_file(read_table_text, write_table_file):
    write_table_file(RSESLIB_HEADER, "separate.hdr")
    table = read_table_text("1,p,2\n2,q,none\n", "separate.dat")
    assert get_cells(table) == [["a", "y"], ["2", "p"], ["?", "q"]]
    assert (table.columns[0].numeric, table.columns[0].order) == (False, ("2", "1"))


def test_rses_types_and_missing_values(read_table_text):
    assert get_cells(read_table_text(RSES, "t.tab")) == [["a b", "y"], ["?", "p"], ["1.5", "q r"]]


def test_isf_roles_and_preferences(read_table_text):
    table = read_table_text(ISF, "t.isf")
    assert get_cells(table) == [["price", "y"], ["5.0", "good"], ["?", "bad"]]
    assert (table.columns[0].direction, table.decision.direction) == ("cost", "gain")
    assert table.decision.order == ("bad", "good")


def test_orange_three_row_header(read_table_text):
    table = read_table_text(ORANGE, "t.tab")
    assert get_cells(table) == [["size", "n", "y"], ["big", "2", "p"]]
    assert table.columns[0].order == ("very small", "big") and not table.columns[1].numeric
    assert read_table_text("a\ty\nd\td\n\t\n1\tp\n", "no_roles.tab").n_rows == 1
    assert read_table_text("a\ty\nd\tc\nm\tc\n", "letters.tab").n_rows == 2


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (ARFF.replace("?, 4,", "?,"), "t.arff", "line 11: found 4 cells"),
        (ARFF.replace("3 ?", "5 ?"), "t.arff", "line 12: expected an index from 0 to 4"),
        (ARFF.replace("INTEGER", "relational"), "t.arff", "line 4: the type 'relational'"),
        (ARFF.replace("'2'", "'2"), "t.arff", "line 11: the quotes"),
        (KEEL.replace("@inputs a", "@inputs b"), "k.dat", "line 5: no attribute is named 'b'"),
        (RSES.replace("OBJECTS 2", "OBJECTS 3"), "t.tab", "declares 3 objects, but has 2"),
        (ISF.replace("cost", "cheap"), "t.isf", "line 8: expected gain, cost or none"),
        (b"PK\x03\x04 no more", "t.xlsx", "not a workbook"),
        (b"PAR1 no more", "t.parquet", "not a Parquet file"),
    ],
)
def test_invalid_file_error_names_the_line_or_cause(read_table_text, content, name, message):
    with pytest.raises(InputError, match=message):
        read_table_text(content, name)


def test_workbook_with_a_title_margins_and_several_sheets(read_table_text):
    rows = [
        ["Survey"],
        [],
        ["", "group", 2024, "day", "y"],
        ["", "u", 1, date(2024, 1, 2), True],
        ["", "", " 1.0", "", 1],
    ]
    content = make_workbook({"empty": [], "data": rows, "Other": [["b", "y"], [1, 2]]})
    table = read_table_text(content, "t.xlsx")
    assert get_cells(table) == [["group", "2024", "day", "y"], ["u", "1", "2024-01-02", "TRUE"], ["?", "1", "?", "1"]]
    assert "--sheet" in table.notes[0]
    assert (
        read_table_text(content, "t.xlsx", sheet="other").attributes
        == read_table_text(content, "t.xlsx", sheet=3).attributes
        == ("b",)
    )
    with pytest.raises(InputError, match="Did you mean 'data'"):
        read_table_text(content, "t.xlsx", sheet="date")


def test_merged_cell_has_its_value_in_each_row(read_table_text):
    content = make_workbook({"data": [["a", "y"], ["u", "p"], [None, "q"]]}, merged="A2:A3")
    assert get_cells(read_table_text(content, "t.xlsx"))[1:] == [["u", "p"], ["u", "q"]]


def test_oversized_sheet_is_rejected_before_loading(read_table_text):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write("A1", "a")
        sheet.write("XFD20000", "stray")
    with pytest.raises(LimitError, match="16,384 columns"):
        read_table_text(buffer.getvalue(), "t.xlsx")


def test_a_pandas_index_in_parquet_is_not_the_decision(read_table_text):
    content = pd.DataFrame({"a": [1, 2], "y": ["p", "q"]}, index=[7, 3]).to_parquet(index=True)
    assert get_cells(read_table_text(content, "t.parquet")) == [["a", "y"], ["1", "p"], ["2", "q"]]


FUZZ_INPUTS = [(name, make_sample(name, NAMES, ROWS)) for name in WRITERS] + [
    (name, text.encode())
    for name, text in {
        "odd.arff": ARFF,
        "odd_keel.dat": KEEL,
        "odd_rses.tab": RSES,
        "odd.isf": ISF,
        "odd.tab": ORANGE,
        "odd.dat": f"\\beginheader\n{RSESLIB_HEADER}\\endheader\n1 p 2\n",
        "odd.csv": 'Title;;\n\n;d;n;y\n0;1.2.2024;1,5;"p"\n1;2024-02-01;1.200;q\n',
    }.items()
]
FUZZ_FRAGMENTS = [
    *(bytes([byte]) for byte in b"\"'\\,;\t\n\r {}[]():%#@?*+-.0\0\xff"),
    b"",
    b"1e999",
    b"\\u",
    "\u2028".encode(),
]


def corrupt_content(content, rng):
    """Return `content` with one to four random insertions, deletions or replacements."""
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(content) + 1)
        fragment = rng.choice([*FUZZ_FRAGMENTS, content[rng.randrange(len(content) + 1) :][:12]])
        content = content[:start] + fragment + content[start + rng.choice([0, 1, 1, 1, 5, 1000]) :]
    return content


@pytest.mark.parametrize(("name", "content"), FUZZ_INPUTS, ids=[name for name, _ in FUZZ_INPUTS])
def test_corrupt_file_gives_a_table_or_input_error(read_table_text, name, content):
    rng = random.Random(name)
    for _ in range(150):
        try:
            table = read_table_text(
                corrupt_content(content, rng), name, no_header=name.endswith(".csv") and rng.random() < 0.2
            )
        except InputError:
            continue
        assert len(get_cells(table)) == table.n_rows + 1 > 1
        assert all(note.endswith(".") for note in table.notes)


def _list_shared_formats():
    """Return the file name, shape and decision of each sample in the README of the shared formats."""
    readme = SHARED_DIRECTORY / "formats" / "README.md"
    lines = readme.read_text().splitlines() if readme.exists() else []
    rows = [[cell.strip() for cell in line.split("|")[1:4]] for line in lines if line.startswith("| ")]
    return [row for row in rows if row[1][0] in "123456789"]


@needs_shared
@pytest.mark.parametrize(("name", "shape", "decision"), _list_shared_formats())
def test_real_files_have_their_stated_shape(name, shape, decision):
    needs_decision_option = "first" in decision and not name.startswith("rseslib")
    path = SHARED_DIRECTORY / "formats" / name
    table = sr.read_table(path, decision="first" if needs_decision_option else None, no_decision=decision == "none")
    names = [heading.name for heading in table.source.headings]
    assert f"{table.n_rows} x {len(names)}" == shape
    expected = {"first": names[0], "last": names[-1], "none": None}.get(decision, decision.split(" (")[0])
    assert (table.decision and table.decision.name) == expected


@needs_shared
def test_real_tables_have_their_stated_shape():
    for expected in json.loads((SHARED_DIRECTORY / "tables" / "answers.json").read_text()).values():
        table = sr.read_table(SHARED_DIRECTORY / "tables" / expected["file"])
        shape = table.n_rows, len(table.attributes), table.decision.name
        assert shape == (expected["rows"], expected["attributes"], expected["decision"])


def _make_formula_workbook(**result):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as workbook:
        sheet = workbook.add_worksheet()
        for number, row in enumerate([["a", "y"], [0.3, "p"], [None, "q"]]):
            sheet.write_row(number, 0, row)
        sheet.write_formula("A3", "=0.1+0.2", **result)
    return content.getvalue()


def test_formula_result_is_rounded_as_in_a_spreadsheet(read_table_text):
    assert read_table_text(_make_formula_workbook(value=0.1 + 0.2), "t.xlsx").columns[0].values == ("0.3",)


@pytest.mark.parametrize("result", [{}, {"value": ""}])
def test_uncomputed_formulas_are_rejected(read_table_text, result):
    with pytest.raises(InputError, match="formula in A3 has no stored result"):
        read_table_text(_make_formula_workbook(**result), "t.xlsx")
