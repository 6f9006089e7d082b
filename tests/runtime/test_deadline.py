"""Time limits exclude compile time, and bound the final phase of a query."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import satreduce as sr
from satreduce.runtime.context import SolveContext
from satreduce.runtime.deadline import Deadline, exclude_compile_time
from satreduce.solver.constraints import loss_bound
from satreduce.solver.minimum import MinimumHittingSetSolver


def test_compile_time_does_not_delay_an_explicit_expiry(clock):
    deadline = Deadline(60)
    with exclude_compile_time():
        clock.now += 0.5
    deadline.expire()
    clock.now += 0.02
    with pytest.raises(sr.TimeLimitError):
        deadline.check()


def test_a_compilation_in_progress_is_not_counted_on_another_thread(clock):
    deadline = Deadline(10)
    with exclude_compile_time(), ThreadPoolExecutor(1) as thread:
        clock.now += 60
        thread.submit(deadline.check).result()
    clock.now += 9
    deadline.check()
    clock.now += 2
    with pytest.raises(sr.TimeLimitError):
        deadline.check()


OPTION_SETS = [
    {"radius": 0.6, "metric": "euclidean", "measure": "pairs", "epsilon": 0.05},
    {"radius": 0.3, "metric": "manhattan", "epsilon": 0.1},
    {"radius": 0.1, "metric": "euclidean"},
    {"radius": 0.4, "measure": "pairs", "epsilon": 0.05},
    {"radius": 0.15, "epsilon": 0.1},
    {"fuzzy": True},
    {"fuzzy": True, "epsilon": 0.05},
]


@pytest.fixture
def find_minimum_with_timeout(clock, monkeypatch):
    """Run `minimum_reduct` with a search that raises `error` after three steps.

    From then on, each call of `add_work` with positive work takes one second. The function returns the result, the
    result of `check_reduct` on it, and the final time.
    """
    numbers = np.random.default_rng(0).random((200, 9))
    table, add_work = sr.Table.from_arrays(numbers, numbers[:, :3].sum(axis=1) > 1.5), SolveContext.add_work

    def find_minimum(options, error=sr.TimeLimitError):
        def add_work_and_advance_clock(context, work):
            clock.now += work > 0
            add_work(context, work)

        def abort_search(solver, *arguments):
            list(itertools.islice(solver.iter_steps(*arguments), 3))
            clock.now = 10 if error is sr.TimeLimitError else 1
            patch.setattr(SolveContext, "add_work", add_work_and_advance_clock)
            raise error

        clock.now = 0
        with monkeypatch.context() as patch:
            patch.setattr(MinimumHittingSetSolver, "close_gap", abort_search)
            try:
                result = sr.minimum_reduct(table, time_limit=10, **options)
            except sr.Interrupted as interruption:
                result = interruption.result
        return result, sr.check_reduct(table, result.attributes, time_limit=0, **options), clock.now

    return find_minimum


@pytest.mark.parametrize("options", OPTION_SETS, ids=str)
def test_the_answer_is_not_re_evaluated_after_the_limit(options, find_minimum_with_timeout):
    result, check, end_time = find_minimum_with_timeout(options)
    assert end_time == 10 and result.size < 9 and check.sufficient
    assert result.degree_reached == pytest.approx(check.degree_reached, abs=1e-9)


@pytest.mark.parametrize(("error", "expected_time"), [(sr.TimeLimitError, 10), (KeyboardInterrupt, 1)])
def test_the_final_phase_is_aborted_soon_after_the_limit(error, expected_time, find_minimum_with_timeout, monkeypatch):
    monkeypatch.setattr("satreduce.measures.neighbourhoods.NeighbourMeasure.get_known_value", lambda _: None)
    result, check, end_time = find_minimum_with_timeout(OPTION_SETS[0], error)
    assert end_time <= expected_time + 3 and check.sufficient and result.degree_reached is None


def test_the_number_of_recorded_measures_is_bounded(monkeypatch):
    numbers = np.random.default_rng(0).random((60, 8))
    table = sr.Table.from_arrays(numbers, numbers[:, 0] > 0.5)
    expected = sr.count_reducts(table, **OPTION_SETS[4]).count
    sizes, condition_on = [], loss_bound.LossBoundConstraint.condition_on

    def record_size(constraint, selected):
        sizes.append(len(constraint.recorded_measures))
        return condition_on(constraint, selected)

    monkeypatch.setattr(loss_bound, "_MAX_RECORDED_MEASURES", 2)
    monkeypatch.setattr(loss_bound.LossBoundConstraint, "condition_on", record_size)
    assert sr.count_reducts(table, **OPTION_SETS[4]).count == expected > 2 == max(sizes)
