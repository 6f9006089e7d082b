"""The query commands, run through the command line: output, exit statuses, time limits and interrupts."""

import gzip
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import satreduce as sr

CASES = Path(__file__).parents[1] / "cases"
CORE = CASES / "core.csv"
PROGRAM = [sys.executable, "-m", "satreduce"]


def test_json_keys(run_cli):
    minimum = json.loads(run_cli("minimum", CORE, "--json")[1])
    assert minimum["attributes"] in (["a", "b"], ["a", "c"]) and 0 < minimum["seconds"] < 60
    expected = {"size": 2, "lower_bound": 2, "status": "optimal", "criterion": "positive-region", "engine": "search"}
    assert expected.items() <= minimum.items()
    counts = json.loads(run_cli("count", CORE, "--json")[1])
    assert {"count": 2, "by_size": {"2": 2}, "complete": True}.items() <= counts.items()
    assert json.loads(run_cli("core", CORE, "--json")[1])["core"] == ["a"]
    assert sorted(map(json.loads, run_cli("all", CORE, "--json")[1].splitlines())) == [["a", "b"], ["a", "c"]]


def test_text_states_the_table_and_the_criterion(run_cli):
    for command in ("minimum", "count", "core", "check"):
        text = run_cli(command, CORE)[1]
        assert "3 rows, 3 attributes, decision y" in text and "positive-region" in text


def test_the_empty_set_is_a_success(run_cli):
    constant = CASES / "constant.csv"
    assert run_cli("all", constant, "--json")[:2] == (0, "[]\n")
    assert run_cli("check", constant)[0] == 0
    assert "(the empty set)" in run_cli("minimum", constant)[1]


def test_check_gives_evidence_and_a_status(run_cli):
    def run_check(*arguments):
        status, out, _ = run_cli("check", CORE, "--json", *arguments)
        return status, json.loads(out)

    status, verdict = run_check("a")
    assert (status, verdict["conflict"], verdict["gap"], verdict["is_minimum"]) == (1, [1, 3], None, False)
    status, verdict = run_check("a", "b", "c")
    assert (status, verdict["redundant"], verdict["gap"]) == (1, ["b", "c"], 1)
    status, verdict = run_check("A, b")
    assert (status, verdict["is_minimum"], verdict["gap"]) == (0, True, 0)
    status, verdict = run_check("a", "b", "--time-limit", "0")
    assert (status, verdict["is_minimum"], verdict["minimum_size"], verdict["gap"]) == (0, None, None, None)
    status, verdict = run_check("a", "b", "--forbid", "b")
    assert (status, verdict["sufficient"], verdict["violations"]) == (1, True, ["b"])
    status, verdict = run_check("a", "b", "c", "--require", "b,c")
    assert (status, verdict["redundant"]) == (0, [])


def test_special_names_round_trip_from_all_to_check(run_cli, tmp_path):
    path = tmp_path / "odd.csv"
    path.write_text(
        '"x, y","say ""hi""","two\nlines",' + "long" * 40 + ",d\n0,0,0,0,0\n1,0,0,0,1\n0,1,0,0,1\n0,0,1,1,1\n",
        newline="",
    )
    lines = run_cli("all", path)[1].splitlines()
    assert len(lines) == 2
    assert [run_cli("check", path, line)[0] for line in lines] == [0, 0]
    assert json.loads(run_cli("minimum", path, "--json", "--costs", '"x, y"=2.5,"two\\nlines"=1/4')[1])["cost"] == 3.75


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["minimum", "absent.csv"], "absent.csv"),
        (["minimum", CORE, "--decision", "yy"], "Did you mean 'y'"),
        (["minimum", CORE, "--engine", "serch"], "Did you mean 'search'"),
        (["minimum", CORE, "--jobs", "many"], "--jobs"),
        (["minimum", CORE, "--criterio", "pairwise"], "Did you mean '--criterion'"),
        (["minimum", CORE, "--costs", "a=1,b"], "NAME=VALUE"),
        (["minimum", CORE, "--no-decision", "--criterion", "pairwise"], "needs a decision"),
        (["minimun", CORE], "Did you mean 'minimum'"),
        (["all", CORE, "--limit", "-1"], "at least 0"),
        (["check", CORE, "aa"], "Did you mean 'a'"),
        ([], "COMMAND"),
    ],
)
def test_bad_input_gets_one_message(run_cli, arguments, cause):
    status, out, err = run_cli(*arguments)
    assert (status, out) == (2, "")
    assert cause in err and len(err.splitlines()) == 1


@pytest.mark.parametrize("engine", ["auto", "maxsat", "search"])
def test_a_time_limit_gives_a_partial_result(run_cli, hard_table_path, engine):
    options = ("--time-limit", "0.2", "--engine", engine, "--json")
    status, out, _ = run_cli("minimum", hard_table_path, *options)
    minimum = json.loads(out)
    assert (status, minimum["status"]) == (3, "feasible") and minimum["lower_bound"] < minimum["size"]
    status, out, _ = run_cli("check", hard_table_path, *minimum["attributes"], *options)
    verdict = json.loads(out)
    assert verdict["sufficient"] and (verdict["is_reduct"] or not minimum["is_reduct"])
    assert verdict["gap"] is None and verdict["lower_bound"] < verdict["upper_bound"]
    status, out, _ = run_cli("count", hard_table_path, *options)
    assert (status, json.loads(out)["complete"]) == (3, False)
    status, _, err = run_cli("all", hard_table_path, *options)
    assert status == 3 and "incomplete" in err


def test_the_time_limit_applies_to_reading():
    command = [*PROGRAM, "minimum", "-", "--time-limit", "0"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.wait(60) == 3
        assert b"still being read" in process.stderr.read()


def test_a_timeout_during_preprocessing_gives_only_trivial_bounds(hard_table_path, monkeypatch):
    monkeypatch.setattr("satreduce.runtime.deadline._FIRST_ANSWER_SECONDS", 0)
    table = sr.read_table(hard_table_path)
    minimum = sr.minimum_reduct(table, time_limit=0)
    assert (minimum.attributes, minimum.status, minimum.is_reduct, minimum.lower_bound) == (
        table.attributes,
        "feasible",
        None,
        0,
    )
    assert not sr.count_reducts(table, time_limit=0).complete
    for run_query in (lambda: sr.core(table, time_limit=0), lambda: list(sr.iter_reducts(table, time_limit=0))):
        with pytest.raises(sr.TimeLimitError):
            run_query()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal and signals")
@pytest.mark.parametrize(
    ("command", "engine", "key", "progress_pattern"),
    [
        ("minimum", "maxsat", "lower_bound", rb"between ([1-9][0-9]*) and"),
        ("count", "auto", "count", rb": ([1-9][0-9,]*) reducts so far"),
    ],
)
def test_ctrl_c_after_progress_on_a_terminal(
    hard_table_path, command, engine, key, progress_pattern, default_sigint_handler
):
    terminal, stderr = os.openpty()
    with subprocess.Popen(
        [*PROGRAM, command, hard_table_path, "--json", "--engine", engine], stdout=subprocess.PIPE, stderr=stderr
    ) as process:
        os.close(stderr)
        terminal_output = b""
        while not (match := re.search(progress_pattern, terminal_output)):
            terminal_output += os.read(terminal, 1000)
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate(timeout=60)[0])
    assert result[key] >= int(match[1].replace(b",", b""))
    assert result.get("status") == "feasible" or result["complete"] is False
    os.close(terminal)
    assert process.returncode == 130


@pytest.mark.parametrize("engine", ["maxsat", "search"])
def test_interrupted_holds_the_incumbent(hard_table_path, engine, default_sigint_handler):
    def interrupt_after_progress(status):
        if "between" in status:
            signal.raise_signal(signal.SIGINT)

    table = sr.read_table(hard_table_path)
    with pytest.raises(sr.Interrupted) as interruption:
        sr.minimum_reduct(table, engine=engine, progress=interrupt_after_progress)
    minimum = interruption.value.result
    assert minimum.status == "feasible" and sr.check_reduct(table, minimum.attributes, time_limit=0).sufficient


def test_a_closed_pipe_ends_enumeration_without_an_error():
    with subprocess.Popen(
        [*PROGRAM, "all", CASES / "two_to_the_30.csv"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdout.readline().count(b",") == 29
        process.stdout.close()
        assert (process.wait(timeout=60), process.stderr.read()) == (0, b"")


def test_cached_kernels_run_without_the_compiler():
    script = (
        "import sys, satreduce as sr\n"
        "table = sr.read_table(sys.argv[1])\n"
        "print(sr.heuristic_reduct(table, 'entropy-greedy').size, sr.count_reducts(table).count)\n"
        "print('numba.np.arraymath' in sys.modules)"
    )
    for _ in range(2):  # The first run may have to compile.
        process = subprocess.run([sys.executable, "-c", script, CORE], capture_output=True, text=True, check=True)
    assert process.stdout.split() == ["2", "2", "False"]


def test_gzip_on_standard_input():
    process = subprocess.run(
        [*PROGRAM, "core", "-", "--json"], input=gzip.compress(CORE.read_bytes()), capture_output=True, check=True
    )
    assert json.loads(process.stdout)["core"] == ["a"]


def test_help_imports_no_numerical_library():
    process = subprocess.run(
        [sys.executable, "-X", "importtime", *PROGRAM[1:], "--help"], capture_output=True, text=True, check=True
    )
    assert "minimum" in process.stdout
    assert not {"numpy", "numba", "pyarrow"} & {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
