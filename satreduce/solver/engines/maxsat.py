"""The `maxsat` engine: core-guided MaxSAT by python-sat's RC2 (Ignatiev, Morgado and Marques-Silva, 2019).

It is best on short clauses with a large optimum. Attribute a is the variable a + 1, which is true when a is selected.
Each clause is hard, and each attribute has a soft clause of its weight that deselects it. SAT calls run under a budget
and are resumed, which bounds the time between deadline checks and keeps the work reproducible.
"""

import sys
from collections.abc import Sequence
from contextlib import closing
from itertools import pairwise
from typing import Any

import pysat
from pysat.card import ITotalizer
from pysat.examples.rc2 import RC2
from pysat.formula import WCNF, IDPool
from pysat.solvers import Solver

from satreduce.runtime import cost_model
from satreduce.runtime.checkpoint.scope import NO_CHECKPOINT, CheckpointScope, schema
from satreduce.runtime.context import SolveContext
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.runtime.signals import defer_sigint_in_pysat
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.greedy import minimize_cover
from satreduce.solver.cnf.masks import flatten_sets, list_set_bits, to_ints, to_mask, to_matrix
from satreduce.solver.engines.interface import EnumerationRequest
from satreduce.solver.instance import Instance
from satreduce.solver.scheduler import Steps

# MiniSat checks its propagation budget after every decision. But where a C long has 32 bits, PySAT leaves half of that
# budget uninitialised. CaDiCaL's conflict budget is an int, and works there too.
_SOLVER = "cadical153" if sys.platform == "win32" else "minisat22"
_MIN_WORK_PER_CALL, _MAX_WORK_PER_CALL = MILLISECOND, 64 * MILLISECOND
_MAX_INITIAL_LITERALS, _MAX_LITERALS_PER_ROUND = 100_000, 5_000  # Other clauses are added when a model violates them.
_MAX_CLAUSE_LENGTH = 512  # Propagation is quadratic in a clause's length, so longer ones are split by fresh variables.
_TOTALIZER_INPUTS_PER_STEP, _TOTALIZER_CLAUSES_PER_STEP = 512, 2**16
_CORE_MINIMIZATION_WORK = 10 * MILLISECOND


class _SatOracle:
    """A SAT `solver` whose work is counted. `variables` is the IDPool that supplies fresh variables."""

    def __init__(self, solver: Any, variables: Any, attribute_count: int, context: SolveContext) -> None:
        self.solver, self.variables, self._attribute_count, self.context = solver, variables, attribute_count, context
        self._clause_count = self._literal_count = self._propagation_count = self._conflict_count = 0
        self._work_quota = _MIN_WORK_PER_CALL
        self._work_per_propagation, self._work_per_conflict = 200, 2 * cost_model.SAT_CONFLICT

    def add_clauses(self, clauses: Clauses, max_literals: int) -> None:
        """Add the first of `clauses`, until their total length reaches `max_literals`."""
        count = int(clauses[: max_literals + 1].get_lengths().cumsum().searchsorted(max_literals)) + 1
        attributes, ends = flatten_sets(clauses.masks[:count])
        literals = (attributes + 1).tolist()
        for start, end in pairwise([0, *ends.tolist()]):
            prefix: list[int] = []
            while end - start > _MAX_CLAUSE_LENGTH:
                link = self.variables.id()
                self.solver.add_clause([*prefix, *literals[start : start + _MAX_CLAUSE_LENGTH], link])
                start, prefix = start + _MAX_CLAUSE_LENGTH, [-link]
            self.solver.add_clause(prefix + literals[start:end])
        self._clause_count += len(ends)
        self._literal_count += len(literals)
        self.context.add_work(cost_model.estimate_sat_clauses(len(ends), len(literals)))

    def solve_limited(self, assumptions: list[int]) -> bool | None:
        """Return whether the formula is satisfiable, or None if the work quota ran out. The next quota then doubles."""
        status, statistics = self._call_solver(assumptions), self.solver.accum_stats()
        propagations = statistics["propagations"] - self._propagation_count
        conflicts = statistics["conflicts"] - self._conflict_count
        self._propagation_count, self._conflict_count = statistics["propagations"], statistics["conflicts"]
        unit_work = cost_model.estimate_sat_propagation(self._literal_count, self._attribute_count, self._clause_count)
        work = unit_work * propagations + cost_model.SAT_CONFLICT * conflicts
        if status is None:
            self._work_per_propagation = work // max(propagations, 1) + 1
            self._work_per_conflict = work // max(conflicts, 1) + 1
        self._work_quota = min(2 * self._work_quota, _MAX_WORK_PER_CALL) if status is None else _MIN_WORK_PER_CALL
        self.context.add_work(cost_model.estimate_sat_call(len(assumptions)) + work)
        return status

    def _call_solver(self, assumptions: list[int]) -> bool | None:
        if _SOLVER == "minisat22":
            self.solver.prop_budget(self._work_quota // self._work_per_propagation + 2 * len(assumptions))
            # `expect_interrupt` leaves Ctrl-C to Python and releases the GIL.
            status = self.solver.solve_limited(assumptions, expect_interrupt=True)
        else:
            self.solver.conf_budget(self._work_quota // self._work_per_conflict + 2)
            with defer_sigint_in_pysat():
                status = self.solver.solve_limited(assumptions)
        return None if status is None else bool(status)

    def close(self) -> None:
        with defer_sigint_in_pysat():  # Ctrl-C in a destructor would be lost, or free the solver twice.
            del self.solver

    def get_model(self) -> int:
        """Return the attributes that the last model selects."""
        self.context.add_work(cost_model.estimate_sat_model(self._attribute_count))
        return to_mask(literal - 1 for literal in self.solver.get_model()[: self._attribute_count] if literal > 0)

    def check_model(self, model: int, clauses: Clauses) -> bool:
        """Return whether `model` covers all `clauses`. If not, give the solver some that it violates."""
        self.context.add_work(cost_model.estimate_model_check(clauses.masks.size))
        if violated := clauses.filter_uncovered(model):
            self.add_clauses(violated, _MAX_LITERALS_PER_ROUND)
        return not violated

    def block_cover(self, cover: int) -> int:
        """Exclude `cover` and its supersets from later models, and return it."""
        self.solver.add_clause([-variable for variable in list_set_bits(cover << 1)])
        return cover


class _CoreGuidedSolver:
    """Stratified RC2, driven one SAT call at a time. A checkpoint stores its cores, and a resumed run replays them."""

    def __init__(
        self,
        clauses: Clauses,
        weights: Sequence[int],
        context: SolveContext,
        checkpoint: CheckpointScope = NO_CHECKPOINT,
    ) -> None:
        formula = WCNF()
        for attribute, weight in enumerate(weights):
            formula.append([-attribute - 1], weight=weight)
        self.rc2, self._context, self._stores_cores = RC2(formula, solver=_SOLVER), context, bool(checkpoint)
        self.oracle = _SatOracle(self.rc2.oracle, self.rc2.pool, clauses.attribute_count, context)
        self.oracle.add_clauses(clauses, _MAX_INITIAL_LITERALS)
        self._stratum = max(weights) // 2 + 1  # Only the soft clauses of at least this weight are assumed.
        self._cores: list[list[int]] = []  # As indices into the soft clauses, whose order depends on PySAT's version.
        scope = checkpoint.get_child_scope("maxsat", pysat.__version__)
        if state := scope.register_state(lambda: schema.MaxSatState(cores=self._cores, stratum=self._stratum)):
            self._cores, self._stratum = state.cores, state.stratum
        for indices in self._cores:
            softs = self.rc2.sels + self.rc2.sums
            self._relax_core([softs[index] for index in indices])

    def close(self) -> None:
        with defer_sigint_in_pysat():
            del self.rc2, self.oracle

    def advance(self) -> int | bool | None:
        """Return a model of minimum weight, False if there is no model, or None if another call is needed."""
        rc2 = self.rc2
        softs = rc2.sels + rc2.sums
        assumptions = softs if self._stratum == 1 else [soft for soft in softs if rc2.wght[soft] >= self._stratum]
        status = self.oracle.solve_limited(assumptions)
        if status and len(assumptions) == len(softs):
            return self.oracle.get_model()
        if status:
            self._stratum = max(rc2.wght[soft] for soft in softs if rc2.wght[soft] < self._stratum) // 2 + 1
        elif status is False:
            if not (core := rc2.oracle.get_core()):
                return False
            core = self._minimize_core(core)
            if self._stores_cores:
                self._cores.append(list(map(softs.index, core)))
            self._relax_core(core)
        return None

    def _relax_core(self, core: list[int]) -> None:
        rc2, soft_count = self.rc2, len(self.rc2.sels) + len(self.rc2.sums)
        rc2.core = core
        rc2.minw = min(rc2.wght[soft] for soft in core)
        rc2.core_sels = [soft for soft in core if soft in rc2.sels_set]
        rc2.core_sums = [soft for soft in core if soft not in rc2.sels_set]
        with defer_sigint_in_pysat():
            rc2.process_core()
        self._context.add_work(cost_model.estimate_core_relaxation(soft_count, len(core)))

    def _minimize_core(self, core: list[int]) -> list[int]:
        """Smaller cores give smaller totalizers. RC2's own minimisation takes no work limit."""
        index, end_work = 0, self._context.work + _CORE_MINIMIZATION_WORK
        while len(core) > 1 and index < len(core) and self._context.work < end_work:
            subset = core[:index] + core[index + 1 :]
            if self.oracle.solve_limited(subset) is False:
                core = subset
            else:
                index += 1
        return core


def minimize(instance: Instance) -> Steps[int]:
    """Solve the pool's clauses, and add those that an optimal model violates."""
    pool = instance.pool
    with closing(_CoreGuidedSolver(pool.clauses, instance.weights, instance.context, instance.checkpoint)) as solver:
        while not instance.is_solved:
            model = solver.advance()
            instance.update_lower_bound(solver.rc2.cost)
            if model is not None and not instance.update_incumbent(model):
                solver.oracle.add_clauses(pool.find_violated_clauses(model), _MAX_LITERALS_PER_ROUND)
            yield solver.rc2.cost


def enumerate_covers(
    clauses: Clauses, request: EnumerationRequest, context: SolveContext, checkpoint: CheckpointScope
) -> Steps[Any]:
    """List the covers with one blocking clause for each. Nothing is stored in `checkpoint`."""
    if request.optimum is None:
        covers = _iter_minimal_covers(clauses, request.max_size, context)
    else:
        covers = _iter_optimal_covers(clauses, request.weights, request.optimum, context)
    for cover in covers:
        is_requested = cover is not None and (request.max_size is None or cover.bit_count() <= request.max_size)
        batch = to_matrix([cover] if cover and is_requested else [], clauses.word_count)
        yield request.summarize(batch) if request.summarize else batch


def _iter_optimal_covers(
    clauses: Clauses, weights: Sequence[int], optimum: int, context: SolveContext
) -> Steps[int | None]:
    with closing(_CoreGuidedSolver(clauses, weights, context)) as solver:
        while solver.rc2.cost <= optimum and (model := solver.advance()) is not False:
            is_cover = model is not None and solver.oracle.check_model(model, clauses)
            yield solver.oracle.block_cover(model) if model and is_cover else None


def _add_cardinality_bound(oracle: _SatOracle, variables: list[int], max_count: int) -> Steps[None]:
    """Allow at most `max_count` of `variables` to be true, by a totalizer that is built over several time slices."""
    step = min(_TOTALIZER_CLAUSES_PER_STEP // (max_count + 1) + 1, _TOTALIZER_INPUTS_PER_STEP)
    with defer_sigint_in_pysat():
        totalizer = ITotalizer(variables[:1], ubound=max(max_count, 1), top_id=len(variables))
    try:
        for start in range(1, len(variables), step):
            with defer_sigint_in_pysat():
                totalizer.extend(variables[start : start + step], top_id=totalizer.top_id)
            for clause in totalizer.cnf.clauses:
                oracle.solver.add_clause(clause)
            oracle.context.add_work(cost_model.estimate_sat_counter(len(totalizer.cnf.clauses)))
            totalizer.cnf.clauses.clear()
            yield None
        oracle.solver.add_clause([-totalizer.rhs[max_count]])
        oracle.variables.top = max(totalizer.top_id, len(variables))
    finally:
        with defer_sigint_in_pysat():
            del totalizer


def _iter_minimal_covers(clauses: Clauses, max_size: int | None, context: SolveContext) -> Steps[int | None]:
    attribute_count, occurrences = clauses.attribute_count, to_ints(clauses.transpose())
    variables = list(range(1, attribute_count + 1))
    with closing(_SatOracle(Solver(name=_SOLVER), IDPool(attribute_count + 1), attribute_count, context)) as oracle:
        if max_size is not None and max_size < attribute_count:
            yield from _add_cardinality_bound(oracle, variables, max_size)
        oracle.add_clauses(clauses, _MAX_INITIAL_LITERALS)
        oracle.solver.set_phases([-variable for variable in variables])
        while (status := oracle.solve_limited([])) is not False:
            if status and oracle.check_model(model := oracle.get_model(), clauses):
                yield oracle.block_cover(minimize_cover(model, occurrences))
            else:
                yield None
