"""The time limit and Ctrl-C in every phase of a command, and errors while writing output."""

import errno
import io
import itertools
import json
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

import satreduce as sr
from satreduce.runtime import deadline as deadline_module
from satreduce.runtime.deadline import Deadline

CASES = Path(__file__).parents[1] / "cases"
WEATHER = Path(__file__).parents[2] / "examples" / "weather.csv"
COMMAND = [sys.executable, "-m", "satreduce"]


def has_expired(deadline):
    try:
        deadline.check()
    except sr.TimeLimitError:
        return True
    return False


def test_uncounted_reading_and_grace_periods_extend_the_deadline(clock):
    deadline = Deadline(10)
    deadline.read_input(lambda: vars(clock).update(now=2))
    clock.now = 10.7
    assert not has_expired(deadline)
    clock.now = 11
    with deadline.extend_for_first_answer():
        assert not has_expired(deadline)
        clock.now = 12
        assert has_expired(deadline)
    with deadline.suspend(), deadline.extend_for_first_answer():
        assert not has_expired(deadline)
    assert has_expired(deadline)


def test_time_is_reserved_only_for_a_declared_output(clock):
    deadline, clock.now = Deadline(10), 6
    deadline.reserve_output_time("rule", 10**6)
    assert not has_expired(deadline) and deadline.get_output_end_time() == float("inf")
    deadline.set_output_format("rule", "text")
    deadline.reserve_output_time("rule", 10**6)
    assert has_expired(deadline) and deadline.get_output_end_time() == 11


def test_a_size_bounded_count_of_a_hard_formula_respects_the_time_limit():
    """The SAT solver must return to check the deadline, also on Windows, where PySAT misreads a propagation budget."""
    for engine in ("auto", "maxsat"):
        options = ["--max-size", "70", "--time-limit", "1", "--engine", engine, "--json"]
        process = subprocess.run([*COMMAND, "count", CASES / "hard.hgr", *options], capture_output=True, timeout=120)
        assert (process.returncode, json.loads(process.stdout)["complete"]) == (3, False)


@pytest.mark.parametrize("format", ["text", "csv", "json"])
def test_truncated_rule_output_reports_the_number_written(run_cli, monkeypatch, format):
    ticks = itertools.count()
    monkeypatch.setattr(Deadline, "get_output_end_time", lambda _: 4.5)
    monkeypatch.setattr("satreduce.rules.results.time", SimpleNamespace(perf_counter=ticks.__next__))
    status, stdout, stderr = run_cli("rules", WEATHER, "--all", "--time-limit", "100", "--format", format)
    assert status == 3
    if format == "json":
        result = json.loads(stdout)
        assert (len(result["rules"]), result["count"], result["complete"]) == (5, 5, False)
    else:
        assert (
            stdout.count("hike = ") == 5 and "Rules: 5 (all local reducts of each row; incomplete)" in stdout + stderr
        )


def test_the_rule_search_stops_in_time_to_write_its_rules(run_cli, hard_table_path, monkeypatch):
    monkeypatch.setitem(deadline_module._MICROSECONDS_TO_WRITE, "rule", {"json": 1e9})
    monkeypatch.setattr(deadline_module, "_MIN_WORK_FRACTION", 0)
    status, stdout, _ = run_cli("rules", hard_table_path, "--all", "--time-limit", "1000", "--json")
    assert status == 3 and json.loads(stdout)["count"] == len(json.loads(stdout)["rules"]) > 0


@pytest.mark.parametrize(
    ("arguments", "item_kind", "format", "expected_text"),
    [
        (["formula", "-o", "out.json"], "clause", "json", ""),
        (["graph", "-o", "out.graphml"], "edge", "graphml", "Minimum cover"),
        (["reduce", "-o", "out.csv"], "cell", "csv", "Minimum reduct"),
    ],
)
def test_an_output_timeout_leaves_no_file(run_cli, tmp_path, monkeypatch, arguments, item_kind, format, expected_text):
    def block_until_interrupted(*_):
        for _ in range(6000):
            time.sleep(0.01)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.replace", block_until_interrupted)
    monkeypatch.setattr(Deadline, "get_output_end_time", lambda _: time.perf_counter() + 0.5)
    handler = signal.getsignal(signal.SIGINT)
    status, stdout, stderr = run_cli(arguments[0], WEATHER, *arguments[1:], "--time-limit", "100")
    assert status == 3 and expected_text in stdout and "time limit" in stderr
    assert not list(tmp_path.iterdir()) and signal.getsignal(signal.SIGINT) is handler
    assert format in deadline_module._MICROSECONDS_TO_WRITE[item_kind]


def test_sigint_during_output_raises_keyboard_interrupt(default_sigint_handler):
    with pytest.raises(KeyboardInterrupt), deadline_module._interrupt_after(100):
        signal.raise_signal(signal.SIGINT)


class FullDevice(io.RawIOBase):
    def writable(self):
        return True

    def write(self, _):
        raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("command", ["minimum", "all", "rules"])
def test_a_write_error_names_standard_output(run_cli, monkeypatch, command):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", io.TextIOWrapper(FullDevice(), write_through=True))
        status, _, stderr = run_cli(command, WEATHER)
    assert (status, stderr) == (2, "satreduce: error: cannot write standard output: No space left on device.\n")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_write_error_names_the_store_file(tmp_path):
    import resource

    process = subprocess.run(
        [*COMMAND, "compare", WEATHER, "--store", tmp_path / "runs.jsonl"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)),
    )
    assert process.returncode == 2 and f"cannot write {tmp_path / 'runs.jsonl'}: " in process.stderr
