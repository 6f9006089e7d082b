"""The algorithm portfolio: engines, the LP relaxation and primal heuristics share one instance's work."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from satreduce.runtime.checkpoint.scope import NO_CHECKPOINT, CheckpointScope
from satreduce.runtime.context import SolveContext
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.solver import policies
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.constraints.base import NativeConstraint
from satreduce.solver.engines import local_search, search
from satreduce.solver.engines.interface import Engine, EnumerationRequest
from satreduce.solver.instance import Instance
from satreduce.solver.scheduler import ScheduledTask, Steps, run_stride_scheduler
from satreduce.solver.swap_search import iter_swap_solutions

RACE_LENGTH = 100_000  # The first engine to list more covers than this continues alone.
_TRAILING_WEIGHT = 1 / 40  # Of the engine that has listed fewer covers.
_SPARSE_RACE_DELAY, _RACE_DELAY = 2 * MILLISECOND, 200 * MILLISECOND  # Before the second engine starts listing.
_LOCAL_SEARCH = "local search"


class PrimalHeuristic(NamedTuple):
    """`incumbents` yields a sufficient set or None after each time slice. `get_weight` is its scheduling weight."""

    incumbents: Iterator[int | None]
    get_weight: Callable[[], float]


def _load_engine(name: str) -> Engine:
    if name == "search":
        return search
    from satreduce.solver.engines import maxsat  # Small problems are solved before PySAT would load.

    return maxsat


def _list_engines(engine: str) -> list[str]:
    return ["search", "maxsat"] if engine == "auto" else [engine]


def _run_on_clauses(instance: Instance, name: str) -> Steps[int]:
    """Run the task `name` on the instance's pool, which must have a clause to start from."""
    if not instance.pool.clauses:
        instance.pool.find_violated_clauses(0)
    if name == _LOCAL_SEARCH:
        yield from local_search.improve_incumbent(instance)
    elif name == policies.LINEAR:
        from satreduce.solver.linear import relaxation  # Small problems are solved before HiGHS would load.

        yield from relaxation.minimize(instance)
    else:
        yield from _load_engine(name).minimize(instance)


def _schedule_heuristic(instance: Instance, heuristic: PrimalHeuristic, delay: float) -> ScheduledTask[int]:
    def iter_slices() -> Steps[int]:
        for incumbent in heuristic.incumbents:
            if incumbent is not None:
                instance.update_incumbent(incumbent)
            yield 0
        task.get_weight = lambda: 0  # Returning would end the whole portfolio.
        yield 0

    task = ScheduledTask(iter_slices(), heuristic.get_weight, delay)
    return task


def minimize(instance: Instance, engine: str, heuristics: Iterable[PrimalHeuristic] = ()) -> Steps[str]:
    """Run until `instance` is solved. After each time slice, yield the name of the search with the best lower bound."""
    constraint, engines = instance.pool.constraint, _list_engines(engine)
    policy: policies.Policy
    if isinstance(constraint, NativeConstraint):
        policy = policies.NativePolicy(instance, engines, constraint)
    else:
        policy = policies.ClausePolicy(instance, engines)
    names, tasks = list(policy.delays), []
    for name, delay in policy.delays.items():
        kernel = policy.kernel if name == policies.NATIVE else None
        steps = search.minimize_natively(instance, kernel) if kernel else _run_on_clauses(instance, name)
        tasks.append(ScheduledTask(steps, partial(policy.get_search_weight, name), delay, name == policy.off_clock))
    for heuristic in heuristics:  # The first time slice may be long, so a heuristic with a low weight waits.
        delay = policies.HEURISTIC_DELAY if heuristic.get_weight() >= 1 else policy.local_search_delay
        tasks.append(_schedule_heuristic(instance, heuristic, delay))
    steps = _run_on_clauses(instance, _LOCAL_SEARCH)
    tasks.append(ScheduledTask(steps, policy.get_local_search_weight, policy.local_search_delay))
    if isinstance(policy, policies.NativePolicy):
        swap_search = PrimalHeuristic(iter_swap_solutions(instance, policy.constraint), policy.get_swap_search_weight)
        tasks.append(_schedule_heuristic(instance, swap_search, 0))
    for index, bound, work in run_stride_scheduler(tasks, instance.context, instance.checkpoint):
        leader = policy.record_slice(names[index] if index < len(names) else None, bound, work)
        instance.pool.load_more_clauses()
        yield leader


def race_enumerations(
    clauses: Clauses,
    request: EnumerationRequest,
    engine: str,
    context: SolveContext,
    checkpoint: CheckpointScope = NO_CHECKPOINT,
) -> Steps[tuple[int, Any]]:
    """Let each engine list the covers independently, and yield (engine index, batch) until one has listed them all.

    The engine that has listed more covers gets most of the work.
    """
    names, optimum, weights = _list_engines(engine), request.optimum, request.weights
    counts = [0] * len(names)
    is_sparse = optimum is not None and policies.is_sparse(clauses, optimum // weights[len(weights) // 2])

    def iter_batches(name: str) -> Steps[Any]:
        yield from _load_engine(name).enumerate_covers(clauses, request, context, checkpoint)

    def get_weight(index: int) -> float:
        if not any(counts):
            return 1 if is_sparse or index == 0 else policies.SECONDARY_WEIGHT
        return 1 if counts[index] == max(counts) else _TRAILING_WEIGHT

    delay = _SPARSE_RACE_DELAY if is_sparse else _RACE_DELAY
    tasks = [ScheduledTask(iter_batches(name), partial(get_weight, i), i * delay) for i, name in enumerate(names)]
    for index, batch, _ in run_stride_scheduler(tasks, context):
        counts[index] += len(batch)
        if counts[index] > RACE_LENGTH:
            for task in tasks[:index] + tasks[index + 1 :]:
                task.virtual_time = math.inf
        yield index, batch
