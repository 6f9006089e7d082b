import random
from types import SimpleNamespace

import pytest

from satreduce.runtime import context, deadline
from satreduce.runtime.checkpoint import file as checkpoint_file
from satreduce.solver import enumeration, policies, portfolio
from satreduce.solver.cnf import presolve
from satreduce.solver.engines import local_search, maxsat
from satreduce.solver.linear import relaxation
from satreduce.solver.search import progress_estimator, subtree_queue


@pytest.fixture
def rng(request):
    return random.Random(request.node.name)


@pytest.fixture
def set_constants(monkeypatch):
    def patch_module(module, **constants):
        for name, value in constants.items():
            monkeypatch.setattr(module, name, value)

    return patch_module


@pytest.fixture
def scaled_work_clock(set_constants):
    """Count all work 1000 times, and shrink every quota and threshold, so that small inputs reach every phase."""
    add_work = context.SolveContext.add_work
    set_constants(context.SolveContext, add_work=lambda self, work: add_work(self, 1000 * work))
    set_constants(subtree_queue, _MIN_WORK_QUOTA=1, _MAX_WORK_QUOTA=300, _MAX_WORK_PER_SLICE=2000)
    set_constants(relaxation, _MIN_WORK_QUOTA=1)
    set_constants(local_search, _MIN_SPARSE_COVER_SIZE=6, _MAX_WORK_QUOTA=3000, _PENALTY_SCHEMES=((10, 8), (1, 10**8)))
    set_constants(maxsat, _MIN_WORK_PER_CALL=1000, _MAX_CLAUSE_LENGTH=2, _TOTALIZER_INPUTS_PER_STEP=3)
    set_constants(maxsat, _MAX_INITIAL_LITERALS=20, _MAX_LITERALS_PER_ROUND=10)
    set_constants(policies, _MIN_SPARSE_COVER_SIZE=3, _MAX_SPARSE_DENSITY=0.3)
    set_constants(portfolio, RACE_LENGTH=20)
    set_constants(enumeration, RACE_LENGTH=20)
    set_constants(presolve, _MIN_ATTRIBUTES_TO_SPLIT=0)


@pytest.fixture
def simulated_clock(set_constants):
    """Replace wall time: a unit of work takes a nanosecond, and a progress probe half a millisecond."""
    clock, add_work = SimpleNamespace(now=0.0), context.SolveContext.add_work

    def advance_clock(seconds):
        clock.now += seconds
        return clock.now

    def add_timed_work(self, work):
        advance_clock(work * 1e-9)
        add_work(self, work)

    set_constants(context.SolveContext, add_work=add_timed_work)
    set_constants(progress_estimator, time=SimpleNamespace(perf_counter=lambda: advance_clock(2.5e-4)))
    for module in (context, deadline, checkpoint_file):
        set_constants(module, time=SimpleNamespace(perf_counter=lambda: clock.now))
