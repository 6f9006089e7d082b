"""A row that could be data is read as data. An ambiguous row raises an error that the options resolve."""

import random
import re

import pytest
from samples import format_delimited, get_cells, make_workbook

import satreduce as sr
from satreduce.errors import InputError
from satreduce.table.values import is_missing_word, normalize_number

WORDS = [
    *("max", "min", "Total", "sum", "mean", "average", "count", "Note: see above", "Source: lab", "note"),
    *("kg", "(cm)", "%", "years", "ND", "<5", "c", "d", "string", "class", "meta", "weight", "m"),
    *("red", "dark red", "yes", "no", "#1", "* new", "-", "--", "NA", "none", "(1,200)", "a long piece of prose"),
]
NUMBERS = [
    ["0", "1"],
    ["1", "2", "3", "4", "6", "10"],
    ["2019", "2020", "2021"],
    ["0.5", "1.25", "-3.75", "1e3"],
    ["1,5", "2,25", "1.234,5"],
    ["5%", "10%", "15%"],
]


def make_plausible_rows(rng):
    pools = [rng.choice([*NUMBERS, *[rng.sample(WORDS, 3)] * 4]) for _ in range(rng.randint(2, 5))]
    rows = [list(map(rng.choice, pools)) for _ in range(rng.randint(2, 9))]
    for row in (rows[0], rows[-1], rng.choice(rows)):
        if rng.random() < 0.5:
            replacement_rate = rng.choice([0.3, 1])
            row[:] = [
                rng.choice(rng.choice([WORDS, *NUMBERS[:2]])) if rng.random() < replacement_rate else cell
                for cell in row
            ]
    return rows


def is_same_cell(expected, actual):
    numbers = normalize_number(expected), normalize_number(actual)
    return (
        expected == actual
        or (actual == "?" and is_missing_word(expected))
        or (all(numbers) and float(numbers[0]) == float(numbers[1]))
    )


def read_resolving_ambiguity(read_table_text, content, name, has_header):
    """Read `content`, adding the options that the errors suggest so that all rows are data. Also return them."""
    options = {"keep_rows": []}
    for _ in range(6):
        try:
            return read_table_text(content, name, **options), options
        except InputError as error:
            if match := re.search(r"--keep-rows ([0-9,]+)", str(error)):
                options["keep_rows"] += map(int, match[1].split(","))
            elif "--no-header" in str(error) and "header" not in options:
                options["header"] = has_header
            else:
                raise
    pytest.fail("the suggested options do not resolve the ambiguity")


@pytest.mark.parametrize("seed", range(8))
def test_plausible_table_is_read_exactly_or_reported_as_ambiguous(read_table_text, seed):
    rng, ambiguous_count = random.Random(seed), 0
    for _ in range(250):
        rows = make_plausible_rows(rng)
        names = [f"column {index}" for index in range(len(rows[0]))]
        if rng.random() < 0.1:
            name, content = "t.xlsx", make_workbook({"data": [names, *rows]})
        else:
            name, content = "t.csv", format_delimited([names, *rows], rng.choice(",;\t"))
        try:
            table, options = read_resolving_ambiguity(read_table_text, content, name, has_header=True)
        except InputError as error:
            assert "no row has a value" in str(error), content
            continue
        ambiguous_count += bool(options["keep_rows"])
        header, *actual_rows = get_cells(table)
        assert header == names and table.n_rows + table.dropped_rows == len(rows), content
        for number, row in zip(table.row_numbers, actual_rows, strict=True):
            assert all(map(is_same_cell, rows[number - 1], row, strict=False)), content
    assert 0 < ambiguous_count < 50


@pytest.mark.parametrize("seed", range(4))
def test_first_data_row_is_never_silently_read_as_a_header(read_table_text, seed):
    rng = random.Random(seed)
    for _ in range(150):
        pools = [rng.choice([*NUMBERS[:4], ["red", "blue"], ["yes", "no"]]) for _ in range(rng.randint(2, 6))]
        rows = [list(map(rng.choice, pools)) for _ in range(30)]
        assert (
            read_resolving_ambiguity(read_table_text, format_delimited(rows), "t.csv", has_header=False)[0].n_rows == 30
        ), rows[:3]


BODY = "x,1,p\nz,2,q\nx,4,p\nz,1,q\n"


@pytest.mark.parametrize(
    ("content", "row", "description"),
    [
        ("a,b,y\n" + BODY + "Total,7,3\n", 5, "a summary"),
        ("a,b,y\n-,(cm),-\n" + BODY, 1, "a second header"),
        ("Plants,of spring\ncolour,kind\nred,a\nred,a\nblue,b\nblue,b\n", 1, "the names below a title"),
        ("a,y\nx,p\na,y\nz,q\n", 2, "the column names again"),
        ("a,b,y\nnominal,numeric,nominal\n" + BODY, 1, "types"),
        ("a,y\n1,good\n2,bad\n3,good\n4,go", 4, "a truncated line"),
    ],
)
def test_ambiguous_row_is_resolved_by_keep_rows_or_skip_rows(read_table_text, content, row, description):
    with pytest.raises(InputError, match=f"row {row} .* could be data or .*{description}.* --skip-rows {row} "):
        read_table_text(content)
    numbers = list(range(1, len(content.splitlines())))
    assert read_table_text(content, keep_rows=row).row_numbers.tolist() == numbers
    assert read_table_text(content, skip_rows=[row]).row_numbers.tolist() == [n for n in numbers if n != row]


def test_skip_rows_preserves_numbering_and_applies_to_output(read_table_text, run_cli, write_table_file):
    content = "a,b,y\n,(cm),\nx,1,p\nx,oops\nx,1,q\nz,2,?\nz,3,q\n"
    table = read_table_text(content, skip_rows=[2, 5])
    assert (table.row_numbers.tolist(), table.dropped_rows, table.columns[1].numeric) == ([1, 3], 1, True)
    options = ["--skip-rows", "2", "--skip-rows", "5", "--require", "b", "-o", "-"]
    assert run_cli("reduce", write_table_file(content), *options)[1] == "b,y\n1,p\n1,q\n2,?\n"
    for rows, message in (([2, 6], "no row 6"), ([0], "at least 1"), ([1], "line 4: found 2 cells")):
        with pytest.raises(InputError, match=message):
            read_table_text(content, skip_rows=rows)
    assert "row numbers from 1" in run_cli("info", write_table_file(content), "--skip-rows", "first")[2]


@pytest.mark.parametrize("last_line", ["Note: this was cu", "\nThis was cu", "a long line\n"])
def test_a_short_last_line_that_could_be_a_row_is_an_error(read_table_text, last_line):
    with pytest.raises(InputError, match="found 1 cell"):
        read_table_text("a,b,y\n" + BODY + last_line)


def test_complete_row_with_a_known_decision_is_data_even_if_it_equals_the_sums(read_table_text):
    assert read_table_text("a,b,y\nx,1,0\nz,2,1\nx,4,0\nTotal,7,1\n").n_rows == 4


@pytest.mark.parametrize("options", [{"radius": 0.1}, {"discretize": "quantile:2"}, {"dominance": True}])
@pytest.mark.parametrize("word", ["oops", "<0.1", "inf", "1..5"])
def test_word_among_measurements_is_rejected(read_table_text, options, word):
    table = read_table_text(f"x,y\n0.5,0\n1.5,1\n{word},0\n2.5,1\n")
    with pytest.raises(InputError, match=f"column x holds measurements, but has '{word}' in row 3"):
        sr.minimum_reduct(table, **options)
    assert sr.minimum_reduct(table, radius=0.1, nominal="x").size == 1
    assert sr.discretize(read_table_text(f"x,y\n0.5,0\n1.5,1\n{word},0\n", na=word), "quantile:2")[1] == {"x": (1,)}


def test_scale_with_a_word_is_nominal_and_ambiguous_number_style_is_rejected(read_table_text):
    assert sr.minimum_reduct(read_table_text("doors,y\n2,p\n3,q\n4,p\n5more,q\n"), radius=0.9).size == 1
    with pytest.raises(InputError, match="'1,200' in row 1"):
        sr.discretize(read_table_text("x\ty\n1,200\tp\n900\tq\n2,500\tp\n"), "mdl")
