"""Reading clause files and cost files."""

import gzip
import json
import random

import pytest

import satreduce as sr
from satreduce import limits


@pytest.fixture
def write_input(tmp_path):
    def write_file(content):
        (tmp_path / "input").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "input"

    return write_file


LETTER_NAMES, NUMBER_NAMES, DEFAULT_NAMES = ("a", "b", "c"), ("1", "2", "3"), ("a1", "a2", "a3")
CLAUSE_FILES = [
    ("clauses", "a b\nb\tc\n", LETTER_NAMES),
    ("clauses", "# a comment, with a comma\r\na, b,\r\n\r\nc,b,b", LETTER_NAMES),
    ("clauses", "a;b\nb;c\n;;\n".encode("utf-16"), LETTER_NAMES),
    ("clauses", "{a, b}\n{b, c}", LETTER_NAMES),
    ("clauses", '["a", "b"]\n["b", "c"]', LETTER_NAMES),
    ("clauses", 'blood type, "b, \\"x\\""\n"b, \\"x\\"", 身高', ("blood type", 'b, "x"', "身高")),
    ("clauses", gzip.compress(b"2 0\n10 2\n", mtime=0), ("0", "2", "10")),
    ("hgr", "c a comment\np hs 3 2\n1 2\nc more\n3 2\n", NUMBER_NAMES),
    ("hgr", "p htd 3 2\n1 1 2\n2 2 3\n", NUMBER_NAMES),
    ("dimacs", "\ufeffp  cnf 3 2\n1\n2 0 2\n3 0\n%\n0\n", NUMBER_NAMES),
    ("dimacs", 'c attribute 2 "b"\np cnf 3 2\n1 2 0\n2 3 0', ("1", "b", "3")),
    ("matrix", "1 1 0\n0 1 1\n", DEFAULT_NAMES),
    ("matrix", "110\n011", DEFAULT_NAMES),
    ("matrix", "2\n3\n1 1 0\n0 1 1\n", DEFAULT_NAMES),
    ("matrix", "2 3\n110\n011\n", DEFAULT_NAMES),
    ("matrix", "1.0e+00 1.0 0.0\nFalse True TRUE", DEFAULT_NAMES),
    ("matrix", "a;b;c;\n1;1;0;\n0;1;1;\n;;;\n", LETTER_NAMES),
    ("matrix", '"","a","b","c"\n"r1",1,1,0\n"r2",0,1,1', LETTER_NAMES),
    ("matrix", ",0,1,2\n0,1,1,0\n1,0,1,1", ("0", "1", "2")),
]


@pytest.mark.parametrize(("input_format", "content", "attributes"), CLAUSE_FILES)
def test_clause_files_are_parsed(write_input, input_format, content, attributes):
    clauses = sr.read_clauses(write_input(content), input_format=input_format)
    assert (clauses.attributes, clauses.masks) == (attributes, (0b011, 0b110))


@pytest.mark.parametrize(
    ("content", "masks"), [("1 1\n1 0\n", (3, 1)), ("1\n1\n1\n", (1, 1, 1)), ("10\n11\n01", (1, 3, 2))]
)
def test_matrix_rows_are_not_parsed_as_a_shape(write_input, content, masks):
    assert sr.read_clauses(write_input(content), input_format="matrix").masks == masks


@pytest.mark.parametrize(
    ("input_format", "content", "message"),
    [
        ("clauses", "\n", "no clauses"),
        ("clauses", 'a\nb "c', "line 2: the quotes"),
        ("clauses", "a, b\na b", "line 2: 'a b' could be"),
        ("clauses", "a\n#legs, b", "line 2: put a space after #"),
        ("clauses", "{a}\n{}", "line 2: the clause is empty"),
        ("clauses", "p cnf 2 1\n1 2 0", "line 1: this is a problem line"),
        ("hgr", "1 2\n", "line 1: expected the problem line"),
        ("hgr", "p hs 2 1\n0 1", "line 2: attributes are numbered from 1"),
        ("hgr", "p hs 2 1\n1 3", "line 2: 3 exceeds"),
        ("hgr", "p hs 2 2\n1", "line 1: 2 clauses declared"),
        ("hgr", "p hs 2 1\n1\n2", "line 3: line 1 declared"),
        ("hgr", "p hs 99999999999 1\n1", "limit"),
        ("dimacs", "p cnf 2 1\n1 -2 0", "line 2: -2 is a negated"),
        ("dimacs", "p cnf 2 1\n1 2", "line 2: the last clause"),
        ("dimacs", "p cnf 2 1\n0", "line 2: the clause is empty"),
        ("dimacs", "p wcnf 2 1 3\n3 1 0", "line 1: expected"),
        ("dimacs", 'c attribute 1 "2"\np cnf 2 1\n1 0', "line 1: two attributes"),
        ("matrix", "1 0\n0 0", "line 2: the row has no 1"),
        ("matrix", "1 0\n1 0 1", "line 2: found 3 cells"),
        ("matrix", "1 2 0\n1 0 1", "line 1: expected 0 or 1"),
        ("matrix", "1,0,1\n1,,1", "line 2: expected 0 or 1"),
        ("matrix", "3 3\n1 0 1", "line 1: 3 rows"),
        ("matrix", "a a\n1 0", "line 1: two attributes"),
    ],
)
def test_invalid_clause_file_error_names_its_cause(write_input, input_format, content, message):
    with pytest.raises(sr.InputError, match=message):
        sr.read_clauses(write_input(content), input_format=input_format)


@pytest.mark.parametrize(("input_format", "content"), [("clauses", "a\nb\nc"), ("matrix", "1\n1\n1")])
def test_clause_limit_is_enforced(write_input, monkeypatch, input_format, content):
    monkeypatch.setattr(limits, "MAX_CLAUSES", 2)
    with pytest.raises(sr.LimitError):
        sr.read_clauses(write_input(content), input_format=input_format)


COST_FILES = [
    "a,1.5\nb c,0\n",
    "name,cost\r\na,1.5\r\n\r\nb c,0\r\n,\r\n",
    "Prices of the tests\n\nTest;Preis (2024);\na;1,5;\nb c;0;\n",
    'attribute,euros\n"a","1,5"\n"b c",0',
    "sep=;\na;1,5\nb c;0",
    "属性\t成本\na\t1.5\nb c\t0".encode("utf-16"),
    ",0\na,1.5\nb c,0",
    "# costs\na = 1,5\nb c=0",
    "a=1.5, b c=0",
    "a: 1.5\nb c: 0",
    'a   1.5\n"b c"\t0',
    "a,b c\n1.5,0",
    '\ufeff{"a": 1.5,\n "b c": "0"}',
]


@pytest.mark.parametrize("content", COST_FILES)
def test_cost_files_are_parsed(write_input, content):
    assert sr.read_costs(write_input(content)) == {"a": "1.5", "b c": "0"}


def test_costs_are_not_rounded(write_input):
    assert sr.read_costs(write_input('{"a": 0.10000000000000000001}')) == {"a": "0.10000000000000000001"}
    assert sr.read_costs(write_input("a;1/3\nb;1.234,5\n7;2")) == {"a": "1/3", "b": "1234.5", "7": "2"}
    assert sr.read_costs(write_input("a,b\t1\nc=d\t2")) == {"a,b": "1", "c=d": "2"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no costs"),
        ("a,1\nb,x", "line 2: expected a name"),
        ("a,\nb,1", "line 1: expected a name"),
        ("a,1x\nb,1", "line 1: expected a name"),
        ("a,NaN\nb,1", "line 1: expected a name"),
        ("a,two\nb,1", "line 1: expected a name"),
        ("a,1\nb,1,5", "line 2: expected a name"),
        ("a,1\nb,-1", "line 2: the cost of 'b' must not be negative"),
        ("a,1\na,2", "line 2: 'a' has a cost already"),
        ("a;1\nb;1,500", "line 2: '1,500' could have"),
        ('{"a": 1,\n"b": true}', "line 2: the cost of 'b'"),
        ('{"a": 1,\n"a": 2}', "line 2: 'a' has a cost already"),
        ('{"a": 1,\n"b"}', "line 2: this is not valid JSON"),
    ],
)
def test_invalid_cost_file_error_names_its_cause(write_input, content, message):
    with pytest.raises(sr.InputError, match=message):
        sr.read_costs(write_input(content), attributes=["A", "b"])


def test_commands_accept_clause_and_cost_files(run_cli, write_input, weather_file):
    listing = run_cli("all", weather_file)[1]
    dual = run_cli("all", write_input(listing), "--input-format", "clauses", "--json")[1]
    clauses = sr.formula(sr.read_table(weather_file)).clauses
    assert {frozenset(json.loads(line)) for line in dual.splitlines()} == set(map(frozenset, clauses))
    result = json.loads(run_cli("minimum", weather_file, "--costs", write_input("wind;9,5\nsky;0,5"), "--json")[1])
    assert (result["attributes"], result["cost"]) == (["sky", "pressure", "trail"], 2.5)


def test_corrupt_file_gives_a_result_or_input_error(write_input):
    rng = random.Random(0)
    fragments = [*'\n\r\t ,;=|"\\{}[]#-01\0', "\\ud800", "9" * 5000, "1e999", "p cnf", "²", "\u2028"]
    samples = [(input_format, text) for input_format, text, _ in CLAUSE_FILES] + [
        ("costs", text) for text in COST_FILES
    ]
    samples, success_count = [sample for sample in samples if isinstance(sample[1], str)], 0
    for _ in range(3000):
        input_format, text = rng.choice(samples)
        for _ in range(rng.randint(1, 3)):
            offset = rng.randrange(len(text) + 1)
            text = text[:offset] + rng.choice(fragments) * rng.randrange(3) + text[offset + rng.randrange(6) :]
        try:
            if input_format == "costs":
                sr.read_costs(write_input(text))
            else:
                clauses = sr.read_clauses(write_input(text), input_format=input_format, encoding="utf-8")
                assert all(0 < mask < 2 ** len(clauses.attributes) for mask in clauses.masks)
            success_count += 1
        except sr.InputError:
            pass
    assert success_count > 300
