"""The minimum reduct query, and the handling of time limits and Ctrl-C that the other queries share."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Unpack

from satreduce.errors import InternalError, Interrupted, TimeLimitError
from satreduce.problem.definition import Data, ProblemDefinition, define_problem
from satreduce.problem.problems import Problem, build_problem
from satreduce.problem.spec import Options, Spec
from satreduce.queries.checkpointing import open_checkpoint
from satreduce.queries.docstrings import documented
from satreduce.queries.results import MinimumResult
from satreduce.runtime.checkpoint.scope import CheckpointScope
from satreduce.runtime.context import ProgressCallback, SolveContext
from satreduce.runtime.files import PathLike
from satreduce.solver.exhaustive import ExhaustiveSolver
from satreduce.solver.minimum import MinimumHittingSetSolver
from satreduce.table.model import Table
from satreduce.text.printing import format_number


def solve_best_effort[R](
    problem: ProblemDefinition,
    context: SolveContext,
    solve: Callable[[Any], object],
    build_result: Callable[[ProblemDefinition], R],
) -> R:
    """Build `problem` if it is only a definition, call `solve` on it, and return `build_result` of it.

    At the time limit the result is built from the work so far. At Ctrl-C it is too, and `Interrupted` carries it. If
    either comes before the `Problem` is built, `build_result` gets the definition.
    """
    try:
        with context.deadline.extend_for_first_answer():
            problem = problem if isinstance(problem, Problem) else build_problem(problem, context)
        solve(problem)
    except TimeLimitError:
        pass
    except KeyboardInterrupt:
        with context.deadline.expire_temporarily(), suppress(TimeLimitError):  # There may be no answer yet.
            raise Interrupted(build_result(problem)) from None
        raise
    return build_result(problem)


class MinimumReductQuery:
    """The search for a minimum reduct. `solver` sees only the free attributes; the properties cover all of them."""

    def __init__(
        self, definition: ProblemDefinition, context: SolveContext, checkpoint: PathLike | None = None
    ) -> None:
        self._definition, self._context, self._checkpoint = definition, context, checkpoint
        self.solver = self._create_solver(definition)

    def _create_solver(self, problem: ProblemDefinition) -> MinimumHittingSetSolver:
        if isinstance(problem, Problem) and not problem.constraint.is_monotone:
            return ExhaustiveSolver(problem.free_weights)
        return MinimumHittingSetSolver(problem.free_weights, self._context.engine)

    @property
    def incumbent(self) -> int:
        """The best sufficient set so far, including the required attributes."""
        if not self.solver.has_incumbent:
            raise TimeLimitError("the time limit ended the work before any sufficient set was known")
        return self._definition.restore_mask(self.solver.incumbent)

    @property
    def lower_bound(self) -> int:
        """A proven lower bound on the minimum weight, including the required attributes."""
        return self._definition.compute_weight(self._definition.required) + self.solver.lower_bound

    def solve(self, problem: Problem) -> None:
        """Search until `incumbent` is proven minimum, using this query's checkpoint file if it has one."""
        with open_checkpoint(problem, self._checkpoint, "minimum") as scope:
            self.solve_in_scope(problem, scope)

    def solve_in_scope(self, problem: Problem, scope: CheckpointScope) -> None:
        """Like `solve`, but store the search state in `scope`."""
        self.solver, self._context.get_status = self._create_solver(problem), self._describe_bounds
        if not problem.constraint.is_monotone:
            self.solver.solve(problem.free_constraint)
            return
        with self._context.deadline.extend_for_first_answer():
            initial_state = self.solver.initialize(problem.free_constraint, scope)
        if isinstance(problem.data, Table):  # In case the reduced table is to be written.
            self._context.deadline.reserve_output_time("cell", problem.data.n_rows * (self.incumbent.bit_count() + 1))
        try:
            self.solver.close_gap(initial_state)
        except InternalError, TimeLimitError:
            problem.check_monotonicity()  # A test that is not monotone can also cause false bounds.
            raise
        problem.check_monotonicity()

    def _describe_bounds(self) -> str:
        problem = self._definition
        lower = format_number(problem.to_objective(self.lower_bound))
        if not self.solver.has_incumbent:
            return f"the minimum is at least {lower}"
        upper = format_number(problem.to_objective(problem.compute_weight(self.incumbent)))
        return f"the minimum is between {lower} and {upper}"

    def build_result(self, problem: ProblemDefinition) -> MinimumResult:
        problem.verify_answer(incumbent := self.incumbent)
        fields = problem.get_result_fields()
        fields["notes"] += problem.get_reduct_notes(incumbent) if self.solver.is_minimal else ()
        return MinimumResult(
            attributes=problem.get_names(incumbent),
            size=incumbent.bit_count(),
            cost=problem.compute_cost(incumbent),
            lower_bound=problem.to_objective(self.lower_bound),
            status="optimal" if self.solver.is_solved else "feasible",
            is_reduct=self.solver.is_minimal or None,
            degree_reached=problem.measure_answer(incumbent),
            engine=self.solver.engine,
            seconds=self._context.elapsed_seconds,
            **fields,
        )


@documented()
def minimum_reduct(
    table: Data,
    *,
    engine: str = "auto",
    time_limit: float | None = None,
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
    checkpoint: PathLike | None = None,
    scheduler: object = None,
    **options: Unpack[Options],
) -> MinimumResult:
    """Find a reduct of minimum size or, with `costs`, of minimum cost and then minimum size.

    The result is proven minimum if its `status` is "optimal". At `time_limit`, the best set so far is returned with a
    proven lower bound. The same input and options give the same reduct, unless the time limit is reached.

    >>> sr.minimum_reduct(sr.read_table("examples/weather.csv"), forbid="wind").size
    3
    """
    with SolveContext(time_limit, jobs, progress, engine, scheduler) as context:
        definition = define_problem(table, Spec.parse(options))
        query = MinimumReductQuery(definition, context, checkpoint)
        return solve_best_effort(definition, context, query.solve, query.build_result)
