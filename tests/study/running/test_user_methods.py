"""User-defined methods in the sandbox process: failures, answer formats, imports and process cleanup."""

import contextlib
import functools
import json
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from processes import list_sandbox_processes

import satreduce as sr
from satreduce.cli.main import main
from satreduce.runtime import waiting

# The child outlives pytest's timeout, so a test that waits for its exit passes only if it is killed.
SLEEPING_CHILD_COMMAND = [sys.executable, "-c", "import time; time.sleep(600)"]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition):
    """Poll `condition` with no deadline: pytest's timeout fails the test if it never holds."""
    while not condition():
        time.sleep(0.02)


@pytest.fixture
def hang(monkeypatch, tmp_path):
    """A function for a method to call, which never returns and holds the GIL.

    The clock of the sandbox's timeouts is replaced by one that advances only while a process is in that function.
    So such a method always times out and no other method does, however slow the machine is.
    """
    pid_directory = tmp_path / "hanging_pids"
    pid_directory.mkdir()
    now = 0.0

    def read_clock():
        nonlocal now
        if any(psutil.pid_exists(int(name)) for name in os.listdir(pid_directory)):
            now += 0.25
        return now

    def loop_forever():
        (pid_directory / str(os.getpid())).touch()
        sum(range(10**15))

    monkeypatch.setattr(waiting, "time", SimpleNamespace(perf_counter=read_clock))
    return loop_forever


def test_a_failing_method_affects_only_its_own_run(weather, capfd, hang):
    minimum = sr.minimum_reduct(weather).attributes
    existing_processes = list_sandbox_processes()

    def print_and_mutate(table):
        print("printed output")
        os.write(1, b"raw output")
        table.codes[:] = 0
        return minimum

    def select_first(table, count, seed):
        return range(count + seed)

    to_upper_cached = functools.cache(lambda name: name.upper())
    methods = {
        "raises": lambda table: 1 / 0,
        "hangs": lambda table: hang(),
        "crashes": lambda table: os.kill(os.getpid(), 9),
        "exits": lambda table: sys.exit(4),
        "reads stdin": lambda table: input(),
        "returns None": lambda table: None,
        "unknown": lambda table: ["skies"],
        "decision": lambda table: ["hike"],
        "out of range": lambda table: [7],
        "too few": functools.partial(select_first, count=1),
        "prints": print_and_mutate,
        "mask": lambda table: np.isin(table.attributes, minimum),
        "cached": lambda table: map(to_upper_cached, minimum),
        "result": lambda table, options: sr.minimum_reduct(table, **options),
    }
    runs = {run.method: run for run in sr.compare(weather, methods, method_time_limit=0.5).runs}
    assert [run.verdict for run in runs.values()] == [
        *("failed", "timeout", "crashed", *["failed"] * 6, "not sufficient", *["minimum"] * 4)
    ]
    assert runs["raises"].error == "ZeroDivisionError: division by zero"
    assert runs["hangs"].error == "no answer within 0.5 s"
    assert ("its process ended" if sys.platform == "win32" else "SIGKILL") in runs["crashes"].error
    assert "named 'skies'" in runs["unknown"].error
    assert runs["too few"].conflict and runs["too few"].gap is None
    output = capfd.readouterr()
    assert "printed output" in output.err and not output.out
    assert list_sandbox_processes() <= existing_processes


def test_zeros_and_ones_are_a_mask_unless_they_are_distinct_indices(weather):
    minimum = sr.minimum_reduct(weather).attributes
    bits = [int(name in minimum) for name in weather.attributes]
    answers = [bits, np.array(bits), np.array(bits, float), [1, 0], [1], [*bits, 0]]
    *runs, too_long = sr.compare(weather, [lambda table, answer=value: answer for value in answers]).runs
    first, second = weather.attributes[:2]
    assert [run.attributes for run in runs] == [minimum, minimum, minimum, (second, first), (second,)]
    assert "a mask of 8 values for 7 attributes" in too_long.error


def test_an_unpicklable_method_is_rejected(weather):
    lock = threading.Lock()
    with pytest.raises(sr.InputError, match="cannot be sent"):
        sr.compare(weather, lambda table: lock and [])


# In the sandbox, the method replaces the clock that times it with one that only `slow_module` advances.
METHOD_SOURCE = """
import os, time
import helper

if os.getpid() != {test_pid}:
    time.perf_counter = lambda: helper.now

def reduce(table):
    import slow_module
    return table.attributes[: helper.COUNT]
"""


def test_method_files_import_from_their_own_directory_and_imports_are_not_timed(weather_file, tmp_path, capsys):
    arguments = []
    for version, count in (("old", 6), ("new", 7)):
        (directory := tmp_path / version).mkdir()
        (directory / "helper.py").write_text(f"print('loading')\nCOUNT = {count}\nnow = 0.0\n")
        (directory / "slow_module.py").write_text("import helper\nhelper.now += 5\n")
        (directory / "method.py").write_text(METHOD_SOURCE.format(test_pid=os.getpid()))
        arguments += ["--method", f"{version}={directory / 'method.py'}:reduce"]
    assert main(["compare", weather_file, "--json", *arguments]) == 0
    *built_in, old, new = json.loads(capsys.readouterr().out)["runs"]
    assert len(built_in) == 8 and (old["method"], old["size"], new["size"]) == ("old", 6, 7)
    assert old["seconds"] == new["seconds"] == 0 and "helper" not in sys.modules


SCRIPT = f"""
import os, signal, subprocess, sys
import satreduce as sr

signal.signal(signal.SIGINT, signal.default_int_handler)

def method(table, seed):
    with open("calls", "a") as calls:
        calls.write(str(seed))
    if seed == 2 and not os.path.exists("hung"):
        subprocess.Popen({SLEEPING_CHILD_COMMAND!r})
        open("hung", "w").close()
        sum(range(10**15))
    return table.attributes

try:
    print(sr.compare(sys.argv[1], [method], seeds=4, time_limit=None, store="runs.jsonl").reused)
except sr.Interrupted as interruption:
    print(len(interruption.result.runs), interruption.result.complete)
"""


@pytest.mark.parametrize("status", ["timeout", "crashed"])
def test_child_processes_are_killed_with_the_method(weather, tmp_path, hang, status):
    def start_child_and_fail(table):
        child = subprocess.Popen(SLEEPING_CHILD_COMMAND)
        (tmp_path / "pid").write_text(str(child.pid))
        hang() if status == "timeout" else os._exit(1)

    assert sr.compare(weather, start_child_and_fail, method_time_limit=2).runs[0].status == status
    with contextlib.suppress(psutil.NoSuchProcess):
        child = psutil.Process(int((tmp_path / "pid").read_text()))
        wait_until(lambda: not is_alive(child))


@pytest.mark.parametrize("stop_method", ["kill", "ctrl-c"])
def test_a_stopped_script_leaves_no_process_and_resumes_from_its_store(weather_file, tmp_path, stop_method):
    if stop_method == "ctrl-c" and sys.platform == "win32":
        pytest.skip("Ctrl-C would reach the whole console")
    (tmp_path / "script.py").write_text(SCRIPT)
    start_script = functools.partial(
        subprocess.Popen, [sys.executable, "script.py", weather_file], cwd=tmp_path, stdout=subprocess.PIPE
    )
    with start_script() as script:
        wait_until((tmp_path / "hung").exists)
        descendants = psutil.Process(script.pid).children(recursive=True)
        script.kill() if stop_method == "kill" else script.send_signal(signal.SIGINT)
        assert script.stdout.read().split() == ([b"2", b"False"] if stop_method == "ctrl-c" else [])
    assert len(descendants) >= 3  # The sandbox, its watchdog and the method's child; on Windows, also launchers.
    wait_until(lambda: not any(map(is_alive, descendants)))
    if stop_method == "kill":
        with start_script() as resumed:
            assert resumed.stdout.read().strip() == b"3"
        assert (tmp_path / "calls").read_text() == "01223"


def test_a_method_runs_with_default_process_settings(weather, tmp_path, monkeypatch):
    """A method can start a process pool, and a file in the working directory does not shadow a library."""
    (tmp_path / "loky.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    default_start_method = multiprocessing.get_context().get_start_method()

    def use_process_pool(table):
        assert multiprocessing.get_start_method() == default_start_method and "PYTHONSAFEPATH" not in os.environ
        with multiprocessing.Pool(1) as pool:
            return pool.map(abs, [0, 1])

    run = sr.compare(weather, use_process_pool).runs[0]
    assert (run.error, run.size) == (None, 2)


ANNOTATED_SOURCE = """
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from satreduce import Table

def select_two(table: Table, seed: int) -> list[str]:
    return table.attributes[:2]

@dataclass
class First:
    count: int
    like: Table | None = None

    def __call__(self, table: Table) -> list[str]:
        return table.attributes[: self.count]

select_three = First(3)
"""


@pytest.mark.parametrize("by_name", [True, False])
def test_annotations_may_name_what_only_a_type_checker_imports(weather, tmp_path, by_name):
    (file := tmp_path / "typed.py").write_text(ANNOTATED_SOURCE)

    def run_study():
        namespace = runpy.run_path(file, run_name="__main__")
        methods = [f"{file}:{name}" if by_name else namespace[name] for name in ("select_two", "select_three")]
        return sr.compare(weather, methods, store=tmp_path / "runs.jsonl").runs

    runs = run_study()
    assert [(run.error, run.size) for run in runs] == [(None, 2), (None, 3)]
    assert [run.seconds for run in run_study()] == [run.seconds for run in runs]
