"""A search that is repeatedly stopped and resumed from a checkpoint ends as an uninterrupted one does."""

import itertools
import json
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import pytest
from agreement import ENGINES
from measure_oracle import MEASURE_CASE_KINDS, make_measure_case
from oracle import (
    find_min_weight,
    find_minimal_hitting_sets,
    get_name,
    make_clause_table,
    make_hypergraph,
    make_random_clauses,
    make_random_costs,
)

import satreduce as sr
from satreduce import limits
from satreduce.discernibility import labelled
from satreduce.measures.bounded_kernel import BoundedKernel
from satreduce.runtime.checkpoint import file as checkpoint_file
from satreduce.runtime.deadline import Deadline
from satreduce.solver import lazy_enumeration, native_enumeration, policies, pool
from satreduce.solver.constraints import clauses as clause_constraints
from satreduce.solver.search import subtree_queue


@pytest.fixture
def run_with_resumes(monkeypatch, tmp_path, rng):
    """Run a query until it completes, and return every result.

    Each run reaches its time limit at a random deadline check after a few opportunities for a snapshot.
    """
    save_if_due, remaining = checkpoint_file.CheckpointFile.save_if_due, {}
    monkeypatch.setattr(checkpoint_file, "_SNAPSHOT_INTERVAL_FACTOR", 0)
    monkeypatch.setattr("os.fsync", id)

    def count_snapshot(self, force=False):
        remaining["snapshots"] -= 1
        save_if_due(self, force)

    def check_deadline(deadline):
        remaining["checks"] -= remaining["snapshots"] <= 0
        if remaining["checks"] < 0 and deadline._grace_seconds not in (np.inf, deadline._final_grace_seconds or None):
            raise sr.TimeLimitError

    def run_query(query, *arguments, **options):
        path, results = tmp_path / f"{rng.random()}", []
        with monkeypatch.context() as patch:
            patch.setattr(checkpoint_file.CheckpointFile, "save_if_due", count_snapshot)
            patch.setattr(Deadline, "check", check_deadline)
            while not results or results[-1].is_partial:
                remaining.update(snapshots=rng.randint(3, 5 + len(results)), checks=rng.randrange(6))
                results.append(query(*arguments, checkpoint=path, jobs=1, **options))
        repeated = query(*arguments, checkpoint=path, **options)
        assert repeated.to_dict() | {"seconds": 0} == results[-1].to_dict() | {"seconds": 0}
        return results

    return run_query


@pytest.fixture
def set_scan_cost(set_constants):
    """Make clauses arrive a few at a time. The returned function sets the work after filters they are scanned."""
    for module in (labelled, clause_constraints):
        set_constants(module, SAMPLE_SIZE=2)
    set_constants(pool, _FIRST_SCAN_CAPACITY=8)
    set_constants(lazy_enumeration, _MAX_STORED_COVERS=8)
    return lambda cost: set_constants(labelled.LabelledConstraint, scan_cost=cost)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_minimum_is_the_true_one(engine, run_with_resumes, scaled_work_clock, set_scan_cost, rng):
    max_run_count = 0
    for cost in (0, 0, 1e9, np.inf):
        set_scan_cost(cost)
        parts = [
            [frozenset(15 * part + a for a in clause) for clause in make_random_clauses(rng, 15, 45, [2, 3])]
            for part in range(2)
        ]
        costs = make_random_costs(rng, 30)
        results = run_with_resumes(
            sr.minimum_reduct, make_clause_table(parts[0] + parts[1], 30), engine=engine, costs=costs
        )
        minimum, size = map(sum, zip(*(find_min_weight(part, costs) for part in parts), strict=True))
        bounds = [result.lower_bound for result in results]
        assert (bounds[-1], results[-1].size) == (minimum, size) and max(bounds) == minimum
        max_run_count = max(max_run_count, len(results))
    assert max_run_count > 3


@pytest.mark.parametrize("engine", ["auto", "search"])
def test_a_dense_formula_gives_the_same_reduct(
    engine, run_with_resumes, scaled_work_clock, set_scan_cost, rng, monkeypatch
):
    monkeypatch.setattr(policies, "_MIN_SPARSE_COVER_SIZE", 99)
    improved_late = 0
    for cost in (0, 0, 0, 0, 1e9, 1e11, np.inf, np.inf):
        set_scan_cost(cost)
        table = make_clause_table(make_random_clauses(rng, 22, 300, [6, 7]), 22)
        results = run_with_resumes(sr.minimum_reduct, table, engine=engine)
        assert results[-1].attributes == sr.minimum_reduct(table, engine=engine).attributes
        improved_late += results[0].size > results[-1].size
    assert improved_late


@pytest.mark.parametrize("engine", ["auto", "search"])
@pytest.mark.parametrize(("cost", "max_words"), [(0, 1000), (1e9, 1000), (1e9, 20), (np.inf, 1000)])
def test_no_reduct_is_lost_or_counted_twice(
    engine, cost, max_words, run_with_resumes, scaled_work_clock, set_scan_cost, rng, monkeypatch
):
    set_scan_cost(cost)
    monkeypatch.setattr(limits, "MAX_WORKING_WORDS", max_words)
    first = make_random_clauses(rng, 12, 40, [3, 4])
    second = [frozenset(12 + a for a in clause) for clause in make_random_clauses(rng, 5, 4, [2, 3])]
    reducts = [left | right for left in find_minimal_hitting_sets(first) for right in find_minimal_hitting_sets(second)]
    minimum, max_run_count = min(map(len, reducts)), 0
    for filters, size in [({}, 99), ({"minimum": True}, minimum), ({"max_size": minimum + 1}, minimum + 1)]:
        results = run_with_resumes(
            sr.count_reducts, make_clause_table(first + second, 17), occurrences=True, engine=engine, **filters
        )
        expected = [reduct for reduct in reducts if len(reduct) <= size]
        assert results[-1].by_size == Counter(map(len, expected))
        assert +Counter(results[-1].occurrences) == Counter(get_name(a) for reduct in expected for a in reduct)
        max_run_count = max(max_run_count, len(results))
    assert max_run_count > 2


@pytest.mark.parametrize("kind", MEASURE_CASE_KINDS)
def test_pseudo_boolean_constraints_and_loss_bounds(kind, run_with_resumes, scaled_work_clock):
    for seed in range(12):
        case = make_measure_case(seed, kind)
        reducts = case.find_reducts()
        best = run_with_resumes(sr.minimum_reduct, case.table, **case.options)[-1]
        assert case.compute_weight(case.get_indices(best.attributes)) == min(map(case.compute_weight, reducts))
        assert run_with_resumes(sr.count_reducts, case.table, **case.options)[-1].count == len(reducts)


def test_threads_that_run_ahead_change_nothing(scaled_work_clock, rng, monkeypatch):
    monkeypatch.setattr(
        "satreduce.runtime.context.SolveContext.should_use_threads", lambda context, *_: context.jobs > 1
    )
    monkeypatch.setattr(subtree_queue, "_MAX_SUBTREES_PER_SLICE", 4)
    data = make_hypergraph(make_random_clauses(rng, 18, 150, [5, 6]), 18)
    answers = [
        (sr.minimum_reduct(data, jobs=jobs).attributes, list(sr.iter_reducts(data, jobs=jobs))) for jobs in (1, 3)
    ]
    assert answers[0] == answers[1]


def test_a_checkpoint_is_refused_for_another_query(run_cli, weather_file, tmp_path):
    path = tmp_path / "state"
    assert run_cli("minimum", weather_file, "--checkpoint", path)[0] == 0
    assert run_cli("minimum", weather_file, "--checkpoint", path, "--jobs", 1, "--time-limit", 9)[0] == 0
    stored, table = path.read_bytes(), weather_file.read_bytes()
    other = tmp_path / "other.csv"
    other.write_bytes(table.replace(b"autumn,firm", b"autumn,icy"))
    for arguments, message in [
        (("count", weather_file), "another command"),
        (("minimum", other), "another table"),
        (("minimum", weather_file, "--forbid", "wind"), "other options"),
        (("count", weather_file, "--engine", "maxsat"), "does not support --checkpoint"),
    ]:
        status, _, stderr = run_cli(*arguments, "--checkpoint", path)
        assert status == 2 and message in stderr and path.read_bytes() == stored
    for content, message in [
        (stored[:-1], "damaged"),
        (stored.replace(b" 2 ", b" 9 ", 1), "version 9"),
        (table, "not a checkpoint"),
    ]:
        path.write_bytes(content)
        assert message in run_cli("minimum", weather_file, "--checkpoint", path)[2] and path.read_bytes() == content
    assert "cannot write" in run_cli("minimum", weather_file, "--checkpoint", tmp_path / "missing" / "state")[2]
    assert "needs a file name" in run_cli("minimum", weather_file, "--checkpoint", "-")[2]
    with pytest.raises(sr.InputError, match="needs a table or clauses"):
        sr.minimum_reduct(sr.MonotoneTest("ab", bool), checkpoint=tmp_path / "new")


def test_a_killed_count_resumes_and_progresses(hard_table_path, tmp_path, run_cli, simulated_clock):
    path = tmp_path / "state"
    arguments = ["count", hard_table_path, "--json", "--checkpoint", path]
    code = "import satreduce.runtime.checkpoint.file as c; c._WRITE_INTERVAL_SECONDS = 0\n"
    code += "import satreduce.__main__"
    with subprocess.Popen([sys.executable, "-c", code, *arguments]) as process:
        while process.poll() is None and not (path.exists() and path.read_bytes().count(b"kernel-stack") > 30):
            time.sleep(0.05)
        process.kill()
    counts = [json.loads(run_cli(*arguments, "--time-limit", 0.3)[1])["count"] for _ in range(3)]
    assert 0 < counts[0] < counts[1] < counts[2]


def test_progress_estimates_years_for_an_intractable_count(hard_table_path, simulated_clock):
    lines = []
    sr.count_reducts(sr.read_table(hard_table_path), time_limit=2.5, jobs=1, progress=lines.append)
    # Each pass has its own estimate, and none at its start.
    assert any("% done" in line and line.endswith("years to go") for line in lines)


def test_a_resumed_search_keeps_its_witnesses(run_with_resumes, scaled_work_clock, monkeypatch):
    rng, options = np.random.default_rng(0), {"fuzzy": True, "epsilon": 0.05, "max_size": 5}
    table = sr.Table.from_arrays(rng.random((40, 10)), rng.integers(0, 2, 40))
    attach, pools = BoundedKernel.attach_checkpoint, []

    def attach_and_record(kernel, checkpoint):
        attach(kernel, checkpoint)
        pools.append(set(kernel.pool.keys.tolist()))

    expected = sr.count_reducts(table, **options).count
    monkeypatch.setattr(BoundedKernel, "attach_checkpoint", attach_and_record)
    assert run_with_resumes(sr.count_reducts, table, **options)[-1].count == expected > 0
    assert pools[0] < pools[-1] and all(earlier <= later for earlier, later in itertools.pairwise(pools))


def test_a_count_that_began_on_clauses_resumes_on_clauses(run_with_resumes, scaled_work_clock, set_constants):
    rng, options = np.random.default_rng(0), {"epsilon": 0.2, "max_size": 8}
    table = sr.Table.from_arrays(rng.integers(0, 2, (40, 11)), rng.integers(0, 2, 40))
    expected = sr.count_reducts(table, **options).count

    def count_and_prefer_kernel(*arguments, **options):
        result = sr.count_reducts(*arguments, **options)
        set_constants(native_enumeration, MAX_NATIVE_PICKS=8 if result.count else 0)
        return result

    set_constants(native_enumeration, MAX_NATIVE_PICKS=0)
    results = run_with_resumes(count_and_prefer_kernel, table, **options)
    assert any(0 < result.count < expected for result in results) and results[-1].count == expected


@pytest.mark.parametrize("engine", ENGINES)
def test_a_minimum_distance_resumes(engine, run_with_resumes, scaled_work_clock, rng):
    for _ in range(3):
        table = make_clause_table(make_random_clauses(rng, 16, 40, [4, 5, 6]), 16)
        results = run_with_resumes(sr.minimum_reduct, table, engine=engine, min_distance=2)
        assert results[-1].size == sr.minimum_reduct(table, min_distance=2).size
    for minimum in (True, False):
        results = run_with_resumes(sr.count_reducts, table, min_distance=2, minimum=minimum)
        assert results[-1].by_size == sr.count_reducts(table, min_distance=2, minimum=minimum).by_size
