"""One search on a real Dask cluster, on loopback."""

import os
import random
from concurrent.futures import Future
from types import SimpleNamespace

import psutil
import pytest
from clusters import start_cluster
from distributed import KilledWorker
from measure_oracle import MEASURE_CASE_KINDS, make_measure_case
from oracle import make_hypergraph, make_random_clauses

import satreduce as sr
from satreduce.runtime.cluster import Cluster
from satreduce.solver import policies
from satreduce.solver.search import subtree_queue


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with start_cluster(2, tmp_path_factory.mktemp("dask")) as client:
        yield client


@pytest.fixture
def submitted_jobs(monkeypatch):
    """Send even the smallest tasks to the cluster. Return a list of their job types, whose `hook` runs at each task."""
    make_submitter, job_types = Cluster.make_submitter, type("JobTypes", (list,), {"hook": staticmethod(bool)})()
    monkeypatch.setattr(subtree_queue, "_MIN_REMOTE_QUOTA", 0)

    def make_recording_submitter(cluster, job):
        submit = make_submitter(cluster, job)
        return lambda *task: (job_types.append(type(job).__name__), job_types.hook(), submit(*task))[-1]

    monkeypatch.setattr(Cluster, "make_submitter", make_recording_submitter)
    return job_types


def test_a_lost_worker_loses_nothing_and_doubles_nothing(client, submitted_jobs, tmp_path):
    data = make_hypergraph(make_random_clauses(random.Random(1), 40, 150, [6, 9]), 40)
    local, victim = sr.count_reducts(data, occurrences=True), min(client.run(os.getpid).values())
    submitted_jobs.hook = lambda: len(submitted_jobs) == 20 and psutil.Process(victim).kill()
    remote = sr.count_reducts(data, occurrences=True, scheduler=client, checkpoint=tmp_path / "state")
    assert len(submitted_jobs) > 20 and (remote.by_size, remote.occurrences) == (local.by_size, local.occurrences)


def test_subtrees_that_dask_abandons_are_searched_again(client, submitted_jobs, monkeypatch):
    data = make_hypergraph(make_random_clauses(random.Random(1), 34, 150, [6, 9]), 34)
    expected, make_submitter, lost_task = sr.count_reducts(data), Cluster.make_submitter, Future()
    lost_task.set_exception(KilledWorker("task", SimpleNamespace(address="worker"), 3))
    losses = [lost_task] * 3

    def make_failing_submitter(cluster, job):
        submit = make_submitter(cluster, job)
        return lambda calls: losses.pop() if losses and len(submitted_jobs) % 2 else submit(calls)

    monkeypatch.setattr(Cluster, "make_submitter", make_failing_submitter)
    assert sr.count_reducts(data, scheduler=client).by_size == expected.by_size and not losses


def test_the_minimum_is_the_local_one(client, submitted_jobs, tmp_path, simulated_clock):
    data = make_hypergraph(make_random_clauses(random.Random(2), 60, 2500, [24]), 60)
    local, options = (
        sr.minimum_reduct(data),
        {"scheduler": client.scheduler.address, "checkpoint": tmp_path / "state"},
    )
    while (remote := sr.minimum_reduct(data, time_limit=0.5, **options)).is_partial:
        pass
    assert submitted_jobs and remote.attributes == local.attributes


def test_every_kind_of_job_can_be_sent(client, submitted_jobs, scaled_work_clock, rng, monkeypatch):
    for kind in MEASURE_CASE_KINDS:
        previous_count = len(submitted_jobs)
        for case in (make_measure_case(seed, kind) for seed in range(40)):
            assert sr.count_reducts(case.table, scheduler=client, **case.options).count == len(case.find_reducts())
            if len(submitted_jobs) > previous_count:
                break
        assert len(submitted_jobs) > previous_count
    monkeypatch.setattr(policies, "_LINEAR_DELAY", 0)
    monkeypatch.setattr(policies.ClausePolicy, "get_search_weight", lambda _, name: 1 if name == "linear" else 1 / 16)
    data = make_hypergraph(make_random_clauses(rng, 34, 200, [3]), 34)
    assert (
        sr.minimum_reduct(data, engine="maxsat", scheduler=client).attributes
        == sr.minimum_reduct(data, engine="maxsat").attributes
    )
    assert "LinearJob" in submitted_jobs


def test_failures_give_one_message(client, submitted_jobs, hard_table_path, run_cli, weather_file, monkeypatch):
    monkeypatch.setattr("satreduce.runtime.cluster._CONNECT_TIMEOUT_SECONDS", 0.2)
    assert "cannot reach a Dask scheduler" in run_cli("minimum", weather_file, "--scheduler", "no address://")[2]
    with monkeypatch.context() as patch, pytest.raises(sr.SatreduceError, match="needs 0"):
        patch.setattr(sr, "__version__", "0.0")
        sr.minimum_reduct(sr.read_table(hard_table_path), scheduler=client, time_limit=30)
    monkeypatch.setattr("cloudpickle.dumps", lambda *_: b"broken")
    with pytest.raises(sr.SatreduceError, match="the cluster failed"):
        sr.minimum_reduct(sr.read_table(hard_table_path), scheduler=client, time_limit=30)
