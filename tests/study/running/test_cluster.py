import io
import logging
import os
import re
import subprocess
import sys

import dask
import numpy as np
import psutil
import pytest
from clusters import start_cluster
from processes import list_sandbox_processes

import satreduce as sr


def get_results_without_times(comparison):
    results = comparison.to_dict()
    return {
        key: [{name: value for name, value in result.items() if "seconds" not in name} for result in results[key]]
        for key in ("runs", "tables", "summary", "folds", "scores", "stability")
    }


def test_a_cluster_that_loses_a_worker_gives_the_local_results(table_files, tmp_path):
    source = tmp_path / "method.py"
    source.write_text(
        "import random, time\n"
        "def sample_attributes(table):\n"
        "    time.sleep(0.01)\n"
        "    return random.sample(table.attributes, 8)\n"
    )
    options = {
        "methods": ["frequency", "exact", f"{source}:sample_attributes"],
        "seeds": 2,
        "stability": True,
        "folds": 2,
    }
    local = sr.compare(table_files, **options)
    store, killed_pids = tmp_path / "runs.jsonl", []
    with start_cluster(2, tmp_path) as client:

        def kill_worker_midway(status):
            source.unlink(missing_ok=True)  # Workers need not have the file.
            if status.startswith("30 of") and not killed_pids:
                killed_pids.append(min(client.run(os.getpid).values()))
                psutil.Process(killed_pids[0]).kill()

        distributed = sr.compare(table_files, scheduler=client, store=store, progress=kill_worker_midway, **options)
        worker_pids = client.run(os.getpid, on_error="ignore").values()
        assert not any(map(list_sandbox_processes, worker_pids))
        by_address = sr.compare(table_files[0], "frequency", seeds=2, scheduler=client.cluster.scheduler_address)
    assert killed_pids and get_results_without_times(distributed) == get_results_without_times(local)
    assert get_results_without_times(by_address)["runs"] == get_results_without_times(local)["runs"][:2]
    lines = store.read_text().splitlines()[1:]
    assert len(lines) == len({line[:80] for line in lines}) == 6 * (1 + 2 * 2 + 3 * 2 * 2)


@pytest.fixture
def single_worker_client(tmp_path):
    """A client whose scheduler fails a task when a second worker dies on it. A dead worker is restarted."""
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        start_cluster(1, tmp_path, silence_logs=logging.CRITICAL) as client,
    ):
        yield client


def make_worker_killer(directory, kill_count, attribute_count):
    """Return a method that kills its Dask worker `kill_count` times, on tables of `attribute_count`."""

    def kill_worker(table):
        if len(table.attributes) == attribute_count and (count := len(os.listdir(directory))) < kill_count:
            (directory / str(count)).touch()
            psutil.Process().parent().kill()
        return table.attributes

    directory.mkdir()
    return kill_worker


@pytest.mark.parametrize(("kill_count", "expected_status"), [(4, "done"), (99, "crashed")])
def test_lost_workers_do_not_fail_unrelated_runs(kill_count, expected_status, single_worker_client, tmp_path):
    rng = np.random.default_rng(0)
    tables = {
        f"t{attribute_count}": sr.Table.from_arrays(rng.integers(0, 3, (20, attribute_count)), rng.integers(0, 2, 20))
        for attribute_count in range(4, 9)
    }
    methods = {"frequency": "frequency", "killer": make_worker_killer(tmp_path / "kills", kill_count, 6)}
    study = sr.compare(tables, methods, scheduler=single_worker_client)
    statuses = {(run.table, run.method): run.status for run in study.runs}
    assert statuses.pop(("t6", "killer")) == expected_status and list(statuses.values()) == ["done"] * 9
    assert len(os.listdir(tmp_path / "kills")) >= 4 and study.complete


def test_a_lost_scheduler_raises_one_error_and_logs_nothing(weather_file, tmp_path, monkeypatch):
    log = logging.StreamHandler(io.StringIO())
    monkeypatch.setattr(logging.getLogger("distributed"), "handlers", [log])
    options = ["--host", "127.0.0.1", "--port", "0", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    command = [sys.executable, "-m", "distributed.cli.dask_scheduler", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=tmp_path) as scheduler:
        try:
            matches = (re.search(r"Scheduler at: +(\S+)", line) for line in scheduler.stderr)
            address = next(filter(None, matches))[1]
            with pytest.raises(sr.SatreduceError, match=f"the Dask scheduler at {address} was lost"):
                sr.compare(weather_file, scheduler=address, progress=lambda _: scheduler.kill())
        finally:
            scheduler.kill()
    assert not log.stream.getvalue()
