"""The formula and the discernibility matrix, and their output formats."""

import json
import shutil
import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest
import sympy
from oracle import get_names
from pysat.examples.rc2 import RC2
from pysat.formula import CNF, WCNF

import satreduce as sr
from satreduce import limits
from satreduce.discernibility.labelled import LabelledConstraint
from satreduce.discernibility.tolerant import TolerantConstraint
from satreduce.text.latex import escape_latex

CASE_KINDS = ("plain", "plain", "wildcard", "radius", "dominance", "epsilon")


def filter_minimal(sets):
    sets = set(map(frozenset, sets))
    return {candidate for candidate in sets if not any(other < candidate for other in sets)}


@pytest.mark.parametrize("lazy", [False, True])
def test_clauses_are_the_complements_of_the_maximal_insufficient_sets(make_random_case, monkeypatch, lazy):
    if lazy:
        monkeypatch.setattr(LabelledConstraint, "scan_cost", float("inf"))
        monkeypatch.setattr(TolerantConstraint, "scan_cost", float("inf"))
    for seed in range(180):
        case = make_random_case(seed, CASE_KINDS)
        allowed = case.oracle.all_attributes - case.forbid
        subsets = (frozenset(subset) for size in range(len(allowed) + 1) for subset in combinations(allowed, size))
        insufficient_sets = [
            subset for subset in subsets if not (case.require <= subset and case.oracle.is_sufficient(subset))
        ]
        formula = sr.formula(case.table, reducts=True, **case.options)
        expected = sorted(
            map(get_names, filter_minimal(allowed - subset for subset in insufficient_sets)), key=lambda c: (len(c), c)
        )
        assert list(formula.clauses) == expected, seed
        assert formula.clause_count == len(expected)
        assert sorted(formula.reducts) == sorted(map(get_names, case.find_reducts())), seed


def test_matrix_gives_the_counts_the_clauses_and_their_rows(make_random_case):
    for seed in range(300):
        case = make_random_case(seed, with_preferences=False)
        formula, oracle = sr.formula(case.table, **case.options), case.oracle
        entries = sr.discernibility_matrix(case.table, **case.options).entries
        assert formula.clauses_before_absorption == len(entries), seed
        assert filter_minimal(entries.values()) == filter_minimal(formula.clauses), seed
        for clause, rows in zip(formula.clauses, formula.row_pairs, strict=True):
            assert entries[rows] == clause, seed
        for rows, entry in entries.items():
            x, y = sorted((row - 1 for row in rows), key=lambda row: -oracle.decisions[row])
            assert entry == get_names(a for a in oracle.all_attributes if not oracle.is_indiscernible(x, y, a)), seed


def test_sympy_agrees_on_absorption_and_on_the_prime_implicants(make_random_case):
    for seed in range(25):
        case = make_random_case(seed, ("plain",), with_preferences=False)
        formula = sr.formula(case.table, **case.options)
        entries = sr.discernibility_matrix(case.table, **case.options).entries.values()
        unabsorbed = sympy.And(*(sympy.Or(*map(sympy.Symbol, entry)) for entry in entries))
        assert not sympy.satisfiable(sympy.Xor(unabsorbed, formula.expression))
        assert sympy.to_dnf(unabsorbed, simplify=True, force=True) == formula.prime_implicant_form


def test_an_external_solver_finds_the_minimum_from_wcnf(make_random_case):
    for seed in range(100):
        case = make_random_case(seed)
        formula = sr.formula(case.table, **case.options)
        if formula.attributes:
            with RC2(WCNF(from_string=formula.to_text("wcnf"))) as solver:
                selected = case.get_indices(formula.attributes[n - 1] for n in solver.compute() if n > 0)
            assert selected in case.find_reducts()
            assert case.compute_weight(selected) == min(map(case.compute_weight, case.find_reducts()))


def test_dimacs_round_trips_with_attribute_names(special_names_table, tmp_path):
    formula = sr.formula(special_names_table)
    formula.write(tmp_path / "f.cnf")
    assert CNF(from_file=str(tmp_path / "f.cnf")).clauses == [[n] for n in range(1, 13)]
    reloaded = sr.formula(sr.read_clauses(tmp_path / "f.cnf", input_format="dimacs"))
    assert (reloaded.attributes, reloaded.clauses) == (special_names_table.attributes, formula.clauses)


def test_text_parses_as_the_sympy_expression(weather, special_names_table):
    formula = sr.formula(weather)
    lines = [line.split("#")[0] for line in formula.to_text().splitlines()[1:-2]]
    assert sympy.sympify("".join(lines).strip()) == formula.expression
    assert '& "a|b"' in str(sr.formula(special_names_table))
    assert json.loads(formula.to_text("json")) == formula.to_dict()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("preamble", ["", r"\usepackage[T1]{fontenc}"])
def test_latex_compiles(special_names_table, weather, tmp_path, preamble):
    parts = [
        sr.formula(special_names_table, reducts=True).to_text("latex"),
        sr.formula(weather, reducts=True).to_text("latex"),
        sr.formula(weather.take([0]), reducts=True).to_text("latex"),
        sr.discernibility_matrix(special_names_table).to_text("latex"),
        escape_latex("".join(map(chr, range(0x2200))) + r"^^5cstop \end{document}"),
    ]
    body = "\n".join(parts) + r"\typeout{REACHED}"
    (tmp_path / "f.tex").write_text(
        rf"\documentclass{{article}}{preamble}\begin{{document}}{body}\end{{document}}", "ascii"
    )
    arguments = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-draftmode", "f.tex"]
    process = subprocess.run(arguments, cwd=tmp_path, capture_output=True)
    assert process.returncode == 0 and b"REACHED" in process.stdout, process.stdout[-800:]


def test_counting_clauses_loads_no_sympy(weather_file):
    code = "import sys, satreduce as sr; str(sr.formula(sr.read_table(sys.argv[1])))"
    code += "; sys.exit('sympy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, weather_file]).returncode == 0


def test_size_and_time_limits_raise_errors(weather, monkeypatch):
    rng = np.random.default_rng(0)
    large = sr.Table.from_arrays(rng.integers(2, size=(300, 40)), rng.integers(2, size=300))
    with pytest.raises(sr.LimitError, match="200 rows"):
        sr.discernibility_matrix(large)
    with pytest.raises(sr.TimeLimitError):
        sr.formula(large, time_limit=0)
    with pytest.raises(sr.LimitError, match="63 bits"):
        sr.formula(weather, costs={"sky": "1e30"}).to_text("wcnf")
    monkeypatch.setattr(limits, "MAX_CLAUSES", 1000)
    monkeypatch.setattr(limits, "MAX_PRIME_IMPLICANTS", 4)
    with pytest.raises(sr.LimitError, match="1,000 clauses"):
        sr.formula(large)
    with pytest.raises(sr.LimitError, match="4 terms"):
        sr.formula(weather, reducts=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--costs sky=2", "wcnf"),
        ("--format dimacs --reducts", "only clauses"),
        ("--format dimacs --matrix", "not as dimacs"),
        ("--matrix --require sky", "no meaning"),
        ("--json --format latex", "not both"),
    ],
)
def test_incompatible_options_are_rejected(run_cli, weather_file, arguments, message):
    status, out, err = run_cli("formula", weather_file, *arguments.split())
    assert (status, out) == (2, "") and message in err


def test_formula_command(run_cli, weather_file, weather, tmp_path):
    assert run_cli("formula", weather_file, "-o", tmp_path / "f.cnf")[:2] == (0, "")
    assert json.loads(run_cli("count", tmp_path / "f.cnf", "--json")[1])["count"] == 5
    assert len(json.loads(run_cli("formula", weather_file, "--matrix", "--json")[1])["entries"]) == 60
    assert "also the input" in run_cli("formula", weather_file, "-o", weather_file)[2]
    with pytest.raises(sr.InputError, match="also the input"):
        sr.formula(weather).write(weather_file)


def test_known_clause_counts(shared_tables_directory):
    for name, expected in json.loads((shared_tables_directory / "answers.json").read_text()).items():
        if expected["rows"] * expected["attributes"] < 200_000 or name == "connect-4":
            table = sr.read_table(shared_tables_directory / expected["file"])
            for criterion, answers in expected["criteria"].items():
                if "clauses" in answers:
                    assert sr.formula(table, criterion=criterion).clause_count == answers["clauses"], name
    with pytest.raises(sr.LimitError):
        sr.formula(sr.read_table(shared_tables_directory / "splice.csv"))


def test_wcnf_has_the_2022_format_of_the_maxsat_evaluation():
    text = sr.formula(sr.Hypergraph.from_clauses(["ab", "bc"])).to_text("wcnf")
    lines = [line for line in text.splitlines() if not line.startswith("c ")]
    assert lines == ["h 1 2 0", "h 2 3 0", "1 -1 0", "1 -2 0", "1 -3 0"]
