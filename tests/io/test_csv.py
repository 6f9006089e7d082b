"""Reading delimited text: dialects, encodings, layouts, errors and the Arrow reader for large files."""

import gzip
import io
import random
import subprocess
import sys
from itertools import product

import pytest
from samples import format_delimited, get_cells

from satreduce import limits
from satreduce.errors import InputError, LimitError
from satreduce.io.readers import bulk
from satreduce.io.readers.delimited import _has_byte_pair
from satreduce.io.reading import read_table
from satreduce.table import encode
from satreduce.table.values import is_number

CLEAN_CSV = "size,colour,class\n1.5,dark red,yes\n2,blue,no\n3.25,blue,yes\n"
ROWS = [line.split(",") for line in CLEAN_CSV.splitlines()]

CSV_VARIANTS = {
    "semicolons and decimal commas": CLEAN_CSV.replace(",", ";").replace(".", ","),
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "pipes": CLEAN_CSV.replace(",", "|"),
    "whitespace": 'size  colour class\n1.5 "dark red" yes\n 2 blue no\n3.25 blue yes \n',
    "byte-order mark": "\ufeff" + CLEAN_CSV,
    "utf-16": CLEAN_CSV.encode("utf-16"),
    "windows line ends": CLEAN_CSV.replace("\n", "\r\n"),
    "old mac line ends": CLEAN_CSV.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN_CSV.replace("\n", "\n \n,,\n"),
    "trailing separators": CLEAN_CSV.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN_CSV.replace("s\n", "s,\n").replace("class,", "class"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN_CSV.splitlines()),
    "dashes below the header": CLEAN_CSV.replace("class\n", "class\n----,,-\n"),
    "title": "Paint survey\n" + CLEAN_CSV,
    "padded title": "Paint survey,,\n,,\n" + CLEAN_CSV,
    "title with a comma": "Paint survey, 2024\n\n" + CLEAN_CSV.replace(",", ";"),
    "export metadata": "Exported:,2024-01-01\n# two, or three\n" + CLEAN_CSV,
    "separator line": "sep=;\n" + CLEAN_CSV.replace(",", ";"),
    "spaces": CLEAN_CSV.replace(",", " , "),
    "spaces around quotes": CLEAN_CSV.replace("dark red", ' "dark red" '),
    "pandas index": ",size,colour,class\n0,1.5,dark red,yes\n1,2,blue,no\n2,3.25,blue,yes\n",
    "R's row names": '"size" "colour" "class"\n"1" 1.5 "dark red" yes\n"2" 2 blue no\n"3" 3.25 blue yes\n',
    "NumPy's header": '# size colour class\n1.5 "dark red" yes\n2 blue no\n3.25 blue yes\n',
    "notes below": CLEAN_CSV + "\nSource: our lab\n# end\n\x1a",
    "padded notes below": CLEAN_CSV + ",,\nMeasured in the lab,,\nNote: red, blue,\n",
    "totals": CLEAN_CSV + "Total,3,\n",
    "units": CLEAN_CSV.replace("class\n", "class\n(cm),-,\n"),
    "repeated header": CLEAN_CSV.replace("no\n", "no\nsize,colour,class\n"),
    "invisible characters": "\u200b\n" + CLEAN_CSV.replace("dark red", "dark\xa0red\u200b"),
    "gzip": gzip.compress(CLEAN_CSV.encode(), mtime=0),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variants_give_the_same_table(read_table_text, variant):
    assert get_cells(read_table_text(CSV_VARIANTS[variant])) == ROWS


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("größe,farbe,klasse\nklein,grün,ja\ngroß,rot,nein\n", "cp1252"),
        ("a,price €,y\n1,2,3\n", "cp1252"),
        ("wiek,płeć,decyzja\nmłody,żeńska,tak\nśredni,męska,nie\n", "cp1250"),
        ("天气,温度,决策\n晴,高,是\n雨,低,否\n", "gbk"),
        ("天气,温度,决策\n晴,高,是\n雨,低,否\n", "utf-8"),
    ],
)
def test_encodings_are_detected(read_table_text, text, encoding):
    expected = [line.split(",") for line in text.splitlines()]
    assert (
        get_cells(read_table_text(text.encode(encoding)))
        == get_cells(read_table_text(text.encode(encoding), encoding=encoding))
        == expected
    )


DATA_ROWS = "x,1,0\nz,2,1\nx,4,1\nz,1,0\nx,3,1\nz,1,1\n"


@pytest.mark.parametrize("footer", ["Total,12,4\n", "Mean,2,0.67\nSD,1.26,0.52\n", ",12,4\n", "Average,2.0,\n"])
@pytest.mark.parametrize("uses_arrow", [False, True])
def test_summaries_are_not_data(read_table_text, monkeypatch, footer, uses_arrow):
    for name in ("_MIN_BYTES", "_MIN_ROWS", "_MAX_LIST_CELLS") if uses_arrow else ():
        monkeypatch.setattr(bulk, name, 0)
    table = read_table_text("a,b,y\n" + DATA_ROWS + footer, no_decision=True)
    assert get_cells(table) == get_cells(read_table_text("a,b,y\n" + DATA_ROWS)) and "skipped" in table.notes[0]


@pytest.mark.parametrize(
    "content",
    [
        "a,b,y\n" + DATA_ROWS + "Max,2,1\n",
        "a,b,y\n" + DATA_ROWS + ",12,3\n",
        "a,b,y\ngood,5,1\npoor,1,1\naverage,3,1\n",
        "a,b,y\nnil,none,r\n1,2,p\n3,4,p\n",
        "a,b,y\n<5,>9,p\n6,2,p\n7,4,q\n",
        "a,y\nNote: one,p\nNote: two,q\nNote: three,q\n",
        "a,y\nx,p\nz,q\nNote: called twice,q\n",
        "2019,2020,2021\n20,21,23\n19,24,20\n",
        "0,1,2\n0.5,1.5,1\n0.2,1.1,0\n",
        "id,2019,2020\n1,20,21\n2,19,24\n",
        "a,b,y\nu,v,y\nw,v,n\n",
    ],
)
def test_data_rows_that_resemble_headers_or_footers_are_kept(read_table_text, content):
    assert get_cells(read_table_text(content)) == [
        [cell or "?" for cell in line.split(",")] for line in content.splitlines()
    ]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Size,,Class\nwidth,height,\n", ["width", "height", "Class"]),
        ("Size,Size,Class\nmm,kg,-\n", ["Size mm", "Size kg", "Class"]),
    ],
)
def test_two_row_header_is_merged(read_table_text, header, names):
    assert get_cells(read_table_text(header + "1,2,p\n1,3,q\n")) == [names, ["1", "2", "p"], ["1", "3", "q"]]


@pytest.mark.parametrize("content", ["5.1,3.5,iris\n4.9,3,iris\n", "1,0,1\n0,1,1\n", "2.5,?,0\n2,7,1\n"])
def test_numbers_with_no_header_are_data(read_table_text, content):
    assert get_cells(read_table_text(content)) == [
        ["a1", "a2", "a3"],
        *(line.split(",") for line in content.splitlines()),
    ]


@pytest.mark.parametrize(
    ("content", "numbers"),
    [
        ("a;b;y\n1,5;1.200;p\n2;900;q\n", (1200, 900)),
        ('a,b,y\n1.5,"1,200",p\n2,900,q\n', (1200, 900)),
        ("a;b;y\n1.5;1,200;p\n2;900;q\n", (1200, 900)),
        ("a;b;y\n1.5;1.250;p\n2;900;q\n", (1.25, 900)),
        ('a,b,y\nx,"$1,200.00",p\nx,$900,q\n', (1200, 900)),
    ],
)
@pytest.mark.parametrize("uses_arrow", [False, True])
def test_other_columns_disambiguate_a_thousands_separator(read_table_text, monkeypatch, content, numbers, uses_arrow):
    for name in ("_MIN_BYTES", "_MIN_ROWS", "_MAX_LIST_CELLS") if uses_arrow else ():
        monkeypatch.setattr(bulk, name, 0)
    monkeypatch.setattr(encode, "_MIN_ARROW_CELLS", 0 if uses_arrow else 1000)
    assert read_table_text(content).columns[1].numbers == numbers


def test_uci_data_file_may_have_a_header(read_table_text):
    assert get_cells(read_table_text("a,b,y\n" + DATA_ROWS, "t.data")) == get_cells(
        read_table_text("a,b,y\n" + DATA_ROWS)
    )


def test_lists_inside_cells_are_not_split_into_columns(read_table_text):
    rows = [["a", "b", "y"]] + [["1;2;3", "4;5;6", "p"]] * 12
    assert get_cells(read_table_text(format_delimited(rows))) == rows


def test_a_first_row_of_minus_signs_is_data(read_table_text):
    assert read_table_text("a,b,y\n-,-,-\n+,0,+\n0,+,+\n+,+,+\n").n_rows == 4


def test_single_dashes_above_numbers_are_ambiguous(read_table_text):
    with pytest.raises(InputError, match="--skip-rows 1"):
        read_table_text("a,b,y\n-,-,-\n1,2,x\n2,3,y\n3,3,y\n")


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN_CSV.encode(), mtime=0))))
    assert get_cells(read_table("-")) == ROWS


@pytest.mark.parametrize(
    ("decision", "name"), [("first", "a"), ("last", "1"), ("2", "B"), (2, "B"), ("b", "B"), ("1", "1")]
)
def test_decision_is_selected_by_name_or_number(read_table_text, decision, name):
    table = read_table_text("a,B,1\nx,y,z\n", decision=decision)
    assert table.decision.name == name and name not in table.attributes


def test_reading_options_are_applied(read_table_text):
    table = read_table_text("1:-:x\n2:NA:y\n", no_header=True, delimiter=":", na=["-", "NA"], ignore="a1")
    assert get_cells(table) == [["a2", "a3"], ["?", "x"], ["?", "y"]]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("a,y\n", {}, "no rows"),
        ("a,y\n1,?\n", {}, "no row has a value for the decision 'y'"),
        ('a,b,y\n1,"two\nlines",3\n4,5\n6,7,8\n', {}, "line 4: found 2 cells"),
        ("a,y\n1,2\n3,4,5\n6,7\n8,9\n", {}, "line 3: found 3 cells"),
        ("a,b\nx,y,z\nu,v,w\n", {}, "line 2: found 3 cells"),
        ("a,,y\nx,y,z\nu,v,w\n", {}, "column 2 has values but no name"),
        ("a,b,a\n1,2,3\n", {}, "columns 1 and 3 are both named 'a'"),
        ('a,y\n1,"open\n2,b\n', {}, "line 2: a quote is not closed"),
        ('a,y\n1,"open\n2,"again\n', {}, "line 2: a quote"),
        (CLEAN_CSV + "4,dark", {}, "line 5: found 2 cells"),
        (CLEAN_CSV + "Note: more follow\n4,red,no\n", {}, "line 5: found 1 cell"),
        ("a:y\n1:2\n", {}, "--delimiter"),
        (CLEAN_CSV, {"decision": "color"}, "Did you mean 'colour'"),
        (CLEAN_CSV, {"decision": 4}, "from 1 to 3"),
        (CLEAN_CSV, {"decision": "size", "ignore": ["size"]}, "both the decision and ignored"),
        ("ab,AB,y\n1,2,3\n", {"ignore": "Ab"}, "'ab' or 'AB'"),
        (CLEAN_CSV, {"input_format": "cvs"}, "Did you mean"),
        (CLEAN_CSV, {"encoding": "utf-9"}, "unknown encoding"),
        (b"a,y\n\xff,1\n", {"encoding": "utf-8"}, "not utf-8"),
        (CLEAN_CSV, {"sheet": 2}, "--sheet has no meaning"),
        (CLEAN_CSV, {"delimiter": "::"}, "one character"),
        (gzip.compress(CLEAN_CSV.encode(), mtime=0)[:-9], {}, "truncated"),
    ],
)
def test_invalid_input_error_names_its_cause(read_table_text, content, options, message):
    with pytest.raises(InputError, match=message):
        read_table_text(content, **options)


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_INPUT_BYTES", 1000), ("MAX_CELLS", 100), ("MAX_ROWS", 100), ("MAX_COLUMNS", 1)]
)
def test_size_limits_are_enforced(read_table_text, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(LimitError, match=f"limit of {value:,}"):
        read_table_text(gzip.compress(b"a,y\n" + b"1,2\n" * 1000))


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("g,y\nAa,1\nAA,2\nAA,1\n", "'Aa' (row 1) and 'AA' (row 2), which differ only in letter case"),
        ("d,y\n2024-02-01,1\n01/02/2024,2\n", "'2024-02-01' (row 1) and '01/02/2024' (row 2), which may be one"),
        ("d,y\n1.2.24,1\n01.02.24,2\n", "may be one date"),
        ("a,y\n1,p\nunknown,q\n1,q\n", "--na=unknown"),
        ("id,y\n1,p\n2,q\n3,p\n", "unique per row: id"),
        ("a,y\n" + "".join(f"{n}.5,{n % 2}\n" for n in range(30)), "Continuous"),
        ("Title\n" + CLEAN_CSV, "starts at line 2"),
    ],
)
def test_notes_name_the_values_and_their_location(read_table_text, content, note):
    assert note in " ".join(read_table_text(content).notes)


def test_clean_table_has_no_notes(read_table_text):
    assert read_table_text("d,n,y\n01/02/2024,1,p\n02/01/2024,2,q\n01/02/2024,2,q\n").notes == ()
    assert read_table_text("id,y\n1,p\n2,q\n3,p\n").notes_for_numbers == ()


def _read_outcome(read_table_text, content):
    """Return the error message, or a comparable summary of the table, for `content`."""
    try:
        table = read_table_text(content, delimiter=",")
    except InputError as error:
        return str(error)
    numeric_names = {column.name for column in table.columns if all(map(is_number, set(column.values) - {"?"}))}
    column_types = [(column.numeric, len(column.values), column.missing is None) for column in table.columns]
    # The two readers may choose different spellings of a number, so numbers are compared by value.
    values = [
        [column.numbers[code] if column.name in numeric_names else column.values[code] for code in column.codes]
        for column in table.columns
    ]
    return (
        values,
        [len(set(column.codes)) for column in table.columns],
        table.row_numbers.tolist(),
        column_types,
        [note for note in table.notes if "differ only" not in note],
    )


@pytest.mark.parametrize("seed", range(80))
def test_arrow_reader_matches_python_reader(read_table_text, monkeypatch, seed):
    rng = random.Random(seed)
    numbers = [*map(str, range(90)), "1.0", " 2", "?", "", "+3", "1e1", "9" * 20, "9" * 19 + "8"]
    pools = [numbers, [*numbers, "007"], ["x", "x ", "a,b", 'say "hi"', ""], ["é", "1,5", "2"], ["0", "1"]]
    column_pools = [rng.choice(pools) for _ in range(3)] + [["p", "q", "q", "?"]]
    lines = format_delimited([list("abcy")] + [list(map(rng.choice, column_pools)) for _ in range(200)]).splitlines(
        True
    )
    irregular_line = rng.choice(
        [
            "",
            "",
            ",,,\n",
            "  \n",
            "1,2\n",
            '1,"a\nb",3,p\n',
            '1,2,3,"open\n',
            "1,2,3,p,\n",
            '"ab"cd,2,3,p\n',
            '5",2,3,p\n',
        ]
    )
    lines.insert(rng.randint(2, 200), irregular_line)
    content = rng.choice(["", "Title\n\n"]) + "".join(lines)
    expected = _read_outcome(read_table_text, content)

    arrow_calls = []
    concatenate = bulk._concatenate_batches
    monkeypatch.setattr(bulk, "_concatenate_batches", lambda batches: arrow_calls.append(True) or concatenate(batches))
    thresholds = {"_MIN_BYTES": 0, "_MIN_ROWS": 0, "_BLOCK_BYTES": 200, "_MIN_BLOCK_ROWS": 1, "_BLOCKS_PER_BATCH": 3}
    for name, value in {**thresholds, "_MAX_LIST_CELLS": 4}.items():
        monkeypatch.setattr(bulk, name, value)
    monkeypatch.setattr(encode, "_MIN_ARROW_CELLS", 4)
    assert _read_outcome(read_table_text, content) == expected
    assert arrow_calls or irregular_line


def test_reading_imports_no_slow_library(write_table_file):
    small = write_table_file(CLEAN_CSV, "small.csv")
    large = write_table_file("a,b,y\n" + "".join(f"{n}.5,?,{n % 3 or ''}\n" for n in range(250_000)), "large.csv")
    script = f"""
import sys
from satreduce import read_table
read_table({str(small)!r}).notes
assert not {{"pyarrow", "chardet", "clevercsv", "numba"}} & set(sys.modules)
read_table({str(large)!r}).notes
assert "pyarrow" in sys.modules and "pandas" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("block_bytes", [2, 4, 6])
def test_byte_pair_is_found_across_block_boundaries(block_bytes, monkeypatch):
    monkeypatch.setattr("satreduce.io.readers.delimited._SEARCH_BLOCK_BYTES", block_bytes)
    for length in range(8):
        for content in map(bytes, product(b"NAx", repeat=length)):
            assert _has_byte_pair(content, b"NA") == (b"NA" in content)
