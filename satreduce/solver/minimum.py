"""A sufficient set of minimum weight, with valid bounds at every moment.

The solver finds the core and a first incumbent, and then runs the portfolio on the pool of known clauses. If the pool
becomes complete, it presolves the formula and solves the components in round-robin order.
"""

from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import chain

import numpy as np

from satreduce.errors import is_proven_minimum
from satreduce.kernels.compiler import Int64Array
from satreduce.runtime.checkpoint.scope import NO_CHECKPOINT, CheckpointScope, schema
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.solver import portfolio
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.greedy import sum_weights
from satreduce.solver.cnf.masks import gather_bits, list_set_bits, scatter_bits, scatter_columns
from satreduce.solver.cnf.presolve import Subformula, simplify_for_minimum, sort_for_search, split_into_subproblems
from satreduce.solver.constraints.base import Constraint, NativeConstraint, minimize_by_deletion
from satreduce.solver.constraints.clauses import ExplicitClauses
from satreduce.solver.forward_selection import select_forward
from satreduce.solver.instance import Instance, find_reduct
from satreduce.solver.pool import ClausePool
from satreduce.solver.scheduler import Steps, run_with_local_clock

_MAX_CLAUSES_TO_PRESOLVE = 2**16  # A larger complete pool is dense, so presolve would not repay restarting the search.
_MIN_ATTRIBUTES_TO_ORDER = 16
_WORK_PER_COMPONENT = 100 * MILLISECOND  # In each round.
# Scheduling weights, as in `policies`. The zero-loss search has the high one while it may find the best set.
_FORWARD_SELECTION_WEIGHT, _HIGH_ZERO_LOSS_WEIGHT, _LOW_ZERO_LOSS_WEIGHT = 4, 12, 1 / 64


class MinimumHittingSetSolver:
    """An exception may stop it anywhere. `incumbent` is then sufficient, and no set weighs below `lower_bound`."""

    def __init__(self, weights: Sequence[int], engine: str) -> None:
        self.weights, self._requested_engine = weights, engine
        self.incumbent = (1 << len(weights)) - 1
        self.has_incumbent = True
        self.is_minimal = False  # Whether `incumbent` is known to be a reduct.
        self.lower_bound = self.core = 0
        self.engine = "search" if engine == "auto" else engine  # The search that proved the best lower bound.
        self.pool: ClausePool | None = None  # Its clauses and the core prove `lower_bound`.
        self._pool_order: Int64Array | None = None  # The pool's attributes, if it has renumbered them.
        self.instances: list[tuple[Int64Array, Instance]] = []  # Those searched so far, each with its attributes.
        self._weight_cache = 0, 0  # A set and its weight.

    @property
    def upper_bound(self) -> int:
        if self._weight_cache[0] != self.incumbent:
            self._weight_cache = self.incumbent, sum_weights(self.incumbent, self.weights)
        return self._weight_cache[1]

    @property
    def is_solved(self) -> bool:
        return self.has_incumbent and is_proven_minimum(self.lower_bound, self.upper_bound) and self.is_minimal

    def get_known_clauses(self) -> Clauses:
        """Return the pool's clauses, in the constraint's numbering of the attributes."""
        count, pool = len(self.weights), self.pool
        if pool is None or self._pool_order is None:
            return pool.clauses if pool else Clauses.from_ints(count)
        return Clauses(count, scatter_columns(pool.clauses.masks, self._pool_order, count), pool.clauses.pairs)

    def solve(self, constraint: Constraint, checkpoint: CheckpointScope = NO_CHECKPOINT) -> None:
        self.close_gap(self.initialize(constraint, checkpoint))

    def initialize(self, constraint: Constraint, checkpoint: CheckpointScope = NO_CHECKPOINT) -> ClausePool:
        """Find the core and a first reduct. Return a pool, conditioned on the core, to pass to `close_gap`."""
        all_attributes, initial, self._constraint = self.incumbent, constraint.find_initial_solution(), constraint
        tested, self._has_greedy_start = constraint, initial not in (None, all_attributes)
        if initial is not None:  # The core lies within any reduct, so only that reduct's attributes need a test.
            self.incumbent = initial
            self.incumbent, self.is_minimal = minimize_by_deletion(constraint, list_set_bits(initial)[::-1]), True
            tested = constraint.condition_on(all_attributes ^ self.incumbent)
        core = sum(tested.iter_critical_attributes(self.incumbent))
        self.core, self.lower_bound = core, sum_weights(core, self.weights)
        pool = ClausePool(constraint.condition_on(core))
        if initial is None or pool.constraint.is_satisfied:
            self.incumbent, self.is_minimal = core | find_reduct(pool, self.weights), True
        self._checkpoint, self.is_resumed = checkpoint, False
        if state := checkpoint.register_state(self._export_state):
            self.incumbent, self.lower_bound, self.engine = state.incumbent, state.lower_bound, state.engine
            self.is_resumed = True
        elif checkpoint and (warm_start := checkpoint.pop_state(schema.WarmStartState)):
            self._update_bounds(core | find_reduct(pool, self.weights, warm_start.candidate & ~core), self.lower_bound)
        return pool

    def _export_state(self) -> schema.MinimumState:
        return schema.MinimumState(incumbent=self.incumbent, lower_bound=self.lower_bound, engine=self.engine)

    def close_gap(self, pool: ClausePool) -> None:
        """Search until the bounds meet, with a snapshot to the checkpoint whenever one is due."""
        with closing(self.iter_steps(pool)) as steps:
            if self.is_resumed:  # A resumed run makes progress, however short its time limit.
                with pool.context.deadline.extend_for_first_answer():
                    next(steps, None)
                self._checkpoint.save_if_due(force=True)
            for _ in steps:
                self._checkpoint.save_if_due()

    def iter_steps(self, pool: ClausePool) -> Steps[None]:
        """Search as `close_gap` does, but yield after each time slice, so that the caller can stop early."""
        if self.is_resumed or not self.is_solved:
            self.pool = pool
            if not pool.is_complete:
                yield from self._solve_lazily(pool)
            if not self.is_solved:
                yield from self._solve_components(self.get_known_clauses())

    def _update_bounds(self, solution: int, lower_bound: int) -> None:
        if solution != self.incumbent and sum_weights(solution, self.weights) < self.upper_bound:
            self.incumbent = solution
        self.lower_bound = max(self.lower_bound, lower_bound)

    def _run_portfolio(self, instance: Instance, heuristics: Sequence[portfolio.PrimalHeuristic] = ()) -> Steps[str]:
        """With its own clock, an instance makes the same choices beside other instances and after a resume."""
        steps = portfolio.minimize(instance, self._requested_engine, heuristics)
        return run_with_local_clock(steps, instance.context, instance.work_at_start, instance.checkpoint)

    def _create_heuristics(self, constraint: NativeConstraint, order: Int64Array) -> list[portfolio.PrimalHeuristic]:
        """Return forward selection and the search for a set with no loss, for an instance on the attributes `order`."""
        zero_loss_solver = MinimumHittingSetSolver(self.weights, self._requested_engine)

        def iter_greedy_solutions() -> Steps[int | None]:
            if self._has_greedy_start:
                return
            weights, attributes, picks = np.array(self.weights, float), np.arange(len(self.weights)), []

            def choose(state: NativeConstraint, candidates: Int64Array) -> int:
                excesses = state.estimate_flips(candidates)
                return int(np.argmax((excesses.max() - excesses) / weights[candidates]))

            for attribute, _ in select_forward(constraint, attributes, lambda state: state.is_satisfied, choose):
                picks.append(attribute)
                yield None
            yield gather_bits(minimize_by_deletion(constraint, picks), order)

        def iter_zero_loss_solutions() -> Steps[int | None]:
            solver, zero_loss, reported = zero_loss_solver, constraint.get_zero_loss_constraint(), 0
            if zero_loss is None or not zero_loss.condition_on(solver.incumbent).is_satisfied:
                return
            pool = solver.initialize(zero_loss, self._checkpoint.get_child_scope("lossless"))
            for _ in chain([None], solver.iter_steps(pool), [None]):
                yield None if reported == solver.incumbent else gather_bits(reported := solver.incumbent, order)
                if solver.lower_bound >= self.upper_bound:
                    return

        def get_zero_loss_weight() -> float:
            is_close = zero_loss_solver.upper_bound < self.upper_bound * (1.2 + 1 / self.incumbent.bit_count())
            is_promising = constraint.is_nearly_lossless and (is_close or not zero_loss_solver.is_minimal)
            return _HIGH_ZERO_LOSS_WEIGHT if is_promising else _LOW_ZERO_LOSS_WEIGHT

        zero_loss_solutions = run_with_local_clock(iter_zero_loss_solutions(), constraint.context)
        return [
            portfolio.PrimalHeuristic(iter_greedy_solutions(), lambda: _FORWARD_SELECTION_WEIGHT),
            portfolio.PrimalHeuristic(zero_loss_solutions, get_zero_loss_weight),
        ]

    def _choose_order(self, pool: ClausePool) -> Int64Array:
        """Return the attributes outside the core, in search order."""
        constraint, free = pool.constraint, list_set_bits(((1 << len(self.weights)) - 1) ^ self.core)
        if not isinstance(constraint, NativeConstraint) or not (zero_loss := constraint.get_zero_loss_constraint()):
            clauses = pool.clauses or pool.find_violated_clauses(0)
        elif len(free) < _MIN_ATTRIBUTES_TO_ORDER:
            clauses = pool.clauses
        else:  # Loss-bound clauses are expensive to generate, so order the attributes by the zero-loss clauses.
            clauses = ClausePool(zero_loss).clauses or zero_loss.find_violated_clauses()
        return np.array(sort_for_search(clauses, self.weights, free), np.int64)

    def _solve_lazily(self, pool: ClausePool) -> Steps[None]:
        """Search without presolve, until the instance is solved or its pool is complete."""
        order = self._choose_order(pool)
        pool, checkpoint = pool.project_onto(order), self._checkpoint.get_child_scope("lazy", order)
        self.pool, self._pool_order = pool, order
        pool.attach_checkpoint(checkpoint)
        weights = [self.weights[attribute] for attribute in order.tolist()]
        instance = Instance(pool, weights, gather_bits(self.incumbent, order), checkpoint)
        self.instances.append((order, instance))
        core_weight, constraint = sum_weights(self.core, self.weights), self._constraint
        heuristics = self._create_heuristics(constraint, order) if isinstance(constraint, NativeConstraint) else []
        steps = self._run_portfolio(instance, heuristics)

        def publish_bounds() -> None:
            self._update_bounds(self.core | scatter_bits(instance.incumbent, order), core_weight + instance.lower_bound)

        try:
            while not (instance.is_solved or (pool.is_complete and len(pool.clauses) <= _MAX_CLAUSES_TO_PRESOLVE)):
                self.engine = next(steps, self.engine)
                publish_bounds()
                yield
        finally:
            steps.close()
            publish_bounds()

    def _solve_components(self, clauses: Clauses) -> Steps[None]:
        """Presolve the complete formula `clauses`, and solve its components. Their solutions and bounds add up."""
        context = self._constraint.context
        forced, remainder = simplify_for_minimum(clauses, self.weights, context)
        unsolved = deque[tuple[Subformula, Instance, Steps[str]]]()
        for part in split_into_subproblems(remainder, context):
            weights = [self.weights[attribute] for attribute in part.attributes.tolist()]
            pool = ClausePool(ExplicitClauses(part.clauses, context))
            checkpoint = self._checkpoint.get_child_scope("part", part.attributes, part.clauses.masks)
            instance = Instance(pool, weights, find_reduct(pool, weights), checkpoint)
            self.instances.append((part.attributes, instance))
            unsolved.append((part, instance, self._run_portfolio(instance)))
        solution = self.core | forced | sum(part.restore_mask(instance.incumbent) for part, instance, _ in unsolved)
        bound = sum_weights(self.core | forced, self.weights) + sum(instance.lower_bound for _, instance, _ in unsolved)
        self._update_bounds(solution, bound)
        with ExitStack() as stack:
            for _, _, steps in unsolved:
                stack.callback(steps.close)
            while not self.is_solved:
                # While a component runs, `solution` and `bound` are those of all the others.
                part, instance, steps = unsolved.popleft()
                solution ^= part.restore_mask(instance.incumbent)
                bound -= instance.lower_bound
                if not unsolved:  # The others are solved, so a bound proven before presolve also bounds this one.
                    instance.update_lower_bound(self.lower_bound - bound)
                end_work = context.work + _WORK_PER_COMPONENT
                try:
                    while not (instance.is_solved or self.is_solved) and context.work < end_work:
                        self.engine = next(steps, self.engine)
                        incumbent = solution | part.restore_mask(instance.incumbent)
                        self._update_bounds(incumbent, bound + instance.lower_bound)
                        yield
                finally:
                    solution |= part.restore_mask(instance.incumbent)
                    bound += instance.lower_bound
                    self._update_bounds(solution, bound)
                if instance.is_solved:
                    steps.close()
                else:
                    unsolved.append((part, instance, steps))
