import ctypes
import signal
import sys
import traceback
from pathlib import Path

import numpy as np
import pytest
from random_cases import make_case

import satreduce as sr
from satreduce.cli.main import main
from satreduce.discernibility import intervals, labelled, planes, tolerant
from satreduce.solver import lazy_enumeration, pool
from satreduce.solver.cnf import presolve
from satreduce.solver.constraints import clauses
from satreduce.solver.search import subtree_queue

ROOT = Path(__file__).parents[1]
UNDER_WINE = sys.platform == "win32" and hasattr(ctypes.WinDLL("ntdll"), "wine_get_version")

# Dask waits for a tick of Windows' low-resolution clock, which Wine's high-resolution clock never gives.
collect_ignore = ["study/running/test_cluster.py", "solver/test_cluster.py"] if UNDER_WINE else []


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except ImportError, NameError:
        if UNDER_WINE and any(name in traceback.format_exc() for name in ("python_calamine", "polars")):
            pytest.skip("Wine cannot load this library")
        raise


@pytest.fixture
def run_cli(capfd):
    def run_command(*arguments):
        status = main([str(argument) for argument in arguments])
        stdout, stderr = capfd.readouterr()
        return status, stdout.replace("\r\n", "\n"), stderr.replace("\r\n", "\n")

    return run_command


@pytest.fixture
def default_sigint_handler():
    """Install Python's default handler, which a test run in the background does not inherit."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.fixture(scope="session")
def hard_table_path(tmp_path_factory):
    """A table whose minimum no engine proves, with more reducts than can be listed."""
    path = tmp_path_factory.mktemp("hard") / "hard.csv"
    cells = np.random.default_rng(0).integers(0, 2, (500, 151))
    np.savetxt(path, cells, fmt="%d", delimiter=",", header=",".join(f"c{a}" for a in range(151)), comments="")
    return path


@pytest.fixture
def make_random_case():
    return make_case


@pytest.fixture
def weather_file(tmp_path):
    path = tmp_path / "weather.csv"
    path.write_bytes((ROOT / "examples" / "weather.csv").read_bytes())
    return path


@pytest.fixture
def weather(weather_file):
    return sr.read_table(weather_file)


@pytest.fixture
def special_names_table():
    """Every attribute is in the core, and has a name that some output could mistake for markup."""
    names = ["<b>", "$x$", "身高", "a|b", "a, b", "line\nbreak", r"\input{x}%", "=1+1", 'q"', "\x01", "True", "é_λ"]
    rows = [[int(row == column) for column in range(len(names))] for row in range(len(names) + 1)]
    return sr.Table.from_arrays(rows, ["=yes"] * len(names) + ["no"], names=names)


@pytest.fixture
def shared_tables_directory():
    directory = ROOT.parent / "shared" / "tables"
    if not directory.is_dir():
        pytest.skip("needs the shared tables")
    return directory


@pytest.fixture(scope="session")
def write_table_file(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tables")

    def write_file(content, name="t.csv"):
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return directory / name

    return write_file


@pytest.fixture(scope="session")
def read_table_text(write_table_file):
    return lambda content, name="t.csv", **options: sr.read_table(write_table_file(content, name), **options)


@pytest.fixture(params=["whole", "lazy", "late"])
def clause_generation_mode(request, monkeypatch):
    """Make small tables take the paths of large ones: lazy throughout, or complete during the search."""
    monkeypatch.setattr(presolve, "_MIN_ATTRIBUTES_TO_SPLIT", 0)
    if request.param == "whole":
        return
    cost = float("inf") if request.param == "lazy" else 900_000
    for module, constraint_class in ((labelled, labelled.LabelledConstraint), (tolerant, tolerant.TolerantConstraint)):
        monkeypatch.setattr(constraint_class, "scan_cost", cost)
        monkeypatch.setattr(module, "SAMPLE_SIZE", 1)
    monkeypatch.setattr(clauses, "SAMPLE_SIZE", 1)
    monkeypatch.setattr(pool, "_IMMEDIATE_SCAN_WORK", 0)
    monkeypatch.setattr(lazy_enumeration, "_MAX_STORED_COVERS", 2)
    monkeypatch.setattr(lazy_enumeration, "_MAX_COMPLETION_WORK", 0)
    monkeypatch.setattr(intervals, "_PAIRS_PER_ROW_TO_SORT", 0)
    monkeypatch.setattr(intervals, "_PAIRS_PER_ROW_TO_SPLIT", 0)
    monkeypatch.setattr(intervals, "_MIN_PAIRS_TO_SPLIT", 0)
    monkeypatch.setattr(planes, "_ROWS_PER_CHUNK", 4)
    monkeypatch.setattr(subtree_queue, "_MIN_WORK_QUOTA", 1)
    monkeypatch.setattr(subtree_queue, "_MAX_WORK_QUOTA", 30)
