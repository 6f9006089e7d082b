"""The queries that enumerate reducts, count them and find their core."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Unpack

from satreduce.errors import InputError, TimeLimitError
from satreduce.kernels.compiler import UInt64Matrix
from satreduce.problem.definition import Data, ProblemDefinition, define_problem
from satreduce.problem.problems import Problem, build_problem
from satreduce.problem.spec import Options, Spec
from satreduce.queries.checkpointing import open_checkpoint
from satreduce.queries.docstrings import documented
from satreduce.queries.minimum import MinimumReductQuery, solve_best_effort
from satreduce.queries.results import CoreResult, CountResult
from satreduce.runtime.checkpoint.scope import NO_CHECKPOINT, CheckpointScope
from satreduce.runtime.context import ProgressCallback, SolveContext
from satreduce.runtime.files import PathLike
from satreduce.solver.cnf.greedy import sum_weights
from satreduce.solver.cnf.masks import iter_names_by_size, to_words
from satreduce.solver.counting import HittingSetCounter
from satreduce.solver.engines.interface import EnumerationRequest
from satreduce.solver.exhaustive import find_common_attributes
from satreduce.solver.lazy_enumeration import enumerate_covers
from satreduce.text.parsing import parse_bool, parse_integer


def _plan_enumeration(
    problem: Problem, minimum: bool, max_size: int | None, scope: CheckpointScope = NO_CHECKPOINT
) -> tuple[int, EnumerationRequest | None]:
    """Return the core of the free attributes, and the request for the covers that complete it to a reduct.

    The request is None if the core and the required attributes already exceed `max_size`.
    """
    core, optimum = sum(_iter_free_core(problem)) if problem.constraint.is_monotone else 0, None
    if minimum:
        query = MinimumReductQuery(problem, problem.context)
        query.solve_in_scope(problem, scope.get_child_scope("minimum"))
        optimum = query.solver.upper_bound - sum_weights(core, problem.free_weights)
    if max_size is not None and (max_size := max_size - problem.required.bit_count() - core.bit_count()) < 0:
        return core, None
    return core, EnumerationRequest(problem.free_weights, max_size, optimum)


def _iter_free_core(problem: Problem) -> Iterator[int]:
    """Yield the core of the free attributes, as disjoint masks."""
    constraint, free = problem.free_constraint, (1 << len(problem.free_indices)) - 1
    if constraint.is_monotone:
        yield from constraint.iter_critical_attributes(free)
    else:
        yield find_common_attributes(constraint, free)


def validate_filters(minimum: bool, max_size: int | None, limit: int | None) -> tuple[bool, int | None, int | None]:
    """Return the arguments as built-in types, or raise `InputError`."""
    return parse_bool(minimum, "minimum"), parse_integer(max_size, "max_size", 0), parse_integer(limit, "limit", 0)


def iter_reduct_batches(
    problem: Problem, minimum: bool, max_size: int | None, limit: int | None
) -> Iterator[UInt64Matrix]:
    """Yield non-empty batches of reducts, one bit set per row. The parameters are those of `iter_reducts`."""
    max_count, context = math.inf if limit is None else limit, problem.context
    core, request = _plan_enumeration(problem, minimum, max_size) if max_count else (0, None)
    count = 0
    context.get_status = lambda: f"{count:,} reducts so far"
    batches = enumerate_covers(problem.free_constraint.condition_on(core), request, context.engine) if request else ()
    for batch in filter(len, batches):
        batch = batch[: int(min(max_count - count, len(batch)))]
        count += len(batch)
        yield problem.restore_masks(batch | to_words(core, batch.shape[1]))
        if count == max_count:
            break
        context.add_work(0)  # Checks the deadline, since the consumer may be slow.
    problem.check_monotonicity()


@documented()
def iter_reducts(
    table: Data,
    *,
    minimum: bool = False,
    max_size: int | None = None,
    limit: int | None = None,
    engine: str = "auto",
    time_limit: float | None = None,
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
    **options: Unpack[Options],
) -> Iterator[tuple[str, ...]]:
    """Lazily yield each reduct once, as a tuple of names in column order, and stop after `limit` reducts.

    With `minimum`, only minimum reducts are yielded. With `max_size`, only reducts of at most that many attributes are.
    At `time_limit` the iterator raises `TimeLimitError`, so an iteration that ends normally is complete.

    >>> list(sr.iter_reducts(sr.read_table("examples/weather.csv"), minimum=True))[0]
    ('sky', 'pressure', 'trail')
    """
    context, filters = SolveContext(time_limit, jobs, progress, engine), validate_filters(minimum, max_size, limit)
    with context.deadline.suspend():
        problem = build_problem(define_problem(table, Spec.parse(options)), context)

    def iter_name_batches() -> Iterator[Iterable[tuple[str, ...]]]:
        with context:
            for batch in iter_reduct_batches(problem, *filters):
                for reducts in iter_names_by_size(batch, problem.names):
                    yield reducts
                    context.add_work(0)

    return chain.from_iterable(iter_name_batches())


@documented()
def count_reducts(
    table: Data,
    *,
    minimum: bool = False,
    max_size: int | None = None,
    occurrences: bool = False,
    engine: str = "auto",
    time_limit: float | None = None,
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
    checkpoint: PathLike | None = None,
    scheduler: object = None,
    **options: Unpack[Options],
) -> CountResult:
    """Count the reducts by size and, with `occurrences`, by attribute, without storing them.

    `minimum` and `max_size` filter as in `iter_reducts`. Unless the result is `complete`, the counts are lower bounds.

    >>> sr.count_reducts(sr.read_table("examples/weather.csv")).count
    5
    """
    minimum, max_size, _ = validate_filters(minimum, max_size, None)
    occurrences = parse_bool(occurrences, "occurrences")
    if engine == "maxsat" and (checkpoint is not None or scheduler is not None):
        raise InputError(
            "--engine maxsat does not support --checkpoint or --scheduler when counting; use auto or search."
        )
    with SolveContext(time_limit, jobs, progress, engine, scheduler) as context:
        definition = define_problem(table, Spec.parse(options))
        counter = HittingSetCounter(len(definition.free_indices), occurrences)
        fixed = definition.required  # The attributes that every reduct has, which `counter` does not count.

        def run_counter(problem: Problem) -> None:
            nonlocal fixed
            with open_checkpoint(problem, checkpoint, "count", minimum, max_size, occurrences) as scope:
                core, request = _plan_enumeration(problem, minimum, max_size, scope)
                fixed = problem.restore_mask(core)
                context.get_status = lambda: f"{counter.count_by_size().total():,} reducts so far"
                if request:
                    counter.solve(problem.free_constraint.condition_on(core), request, engine, scope)
                else:
                    counter.is_complete = True
            problem.check_monotonicity()

        def build_result(problem: ProblemDefinition) -> CountResult:
            by_size = {size + fixed.bit_count(): count for size, count in sorted(counter.count_by_size().items())}
            total, by_name = sum(by_size.values()), None
            if occurrences:
                by_name = dict.fromkeys(problem.names, 0)
                for index, count in counter.count_occurrences().items():
                    by_name[problem.names[problem.free_indices[index]]] = count
                by_name |= dict.fromkeys(problem.get_names(fixed), total)
            fields = {"seconds": context.elapsed_seconds, **problem.get_result_fields()}
            return CountResult(
                count=total, by_size=by_size, complete=counter.is_complete, occurrences=by_name, **fields
            )

        return solve_best_effort(definition, context, run_counter, build_result)


def find_core(table: Data, context: SolveContext, options: Options) -> CoreResult:
    """Return the core. Unlike `core`, it returns a partial result at the time limit instead of raising an error."""
    with context:
        definition = define_problem(table, Spec.parse(options))
        free_core, is_complete = 0, False

        def collect_core(problem: Problem) -> None:
            nonlocal free_core, is_complete
            context.get_status = lambda: f"{free_core.bit_count():,} core attributes so far"
            for attributes in _iter_free_core(problem):
                free_core |= attributes
            is_complete = True
            problem.check_monotonicity()

        def build_result(problem: ProblemDefinition) -> CoreResult:
            names = problem.get_names(problem.restore_mask(free_core))
            return CoreResult(core=names, complete=is_complete, **problem.get_result_fields())

        with context.deadline.extend_for_first_answer():
            return solve_best_effort(definition, context, collect_core, build_result)


@documented()
def core(
    table: Data,
    *,
    engine: str = "auto",
    time_limit: float | None = None,
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
    **options: Unpack[Options],
) -> tuple[str, ...]:
    """Return the attributes that are in every reduct, in column order, without enumerating reducts.

    Reaching `time_limit` raises `TimeLimitError`.

    >>> sr.core(sr.read_table("examples/weather.csv"))
    ('sky',)
    """
    result = find_core(table, SolveContext(time_limit, jobs, progress, engine), options)
    if not result.complete:
        raise TimeLimitError("the time limit ended the work before the core was complete")
    return result.core
