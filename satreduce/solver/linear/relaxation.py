"""Branch and cut as a search of the portfolio: the root LP with lazy rows and cuts, and then iterative deepening.

On large sparse formulas its bound is far above the engines'. Its rounded solution restarts local search.
"""

import math
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from fractions import Fraction

import numpy as np

from satreduce.kernels.compiler import Float64Array
from satreduce.runtime import cost_model
from satreduce.solver.cnf.greedy import find_greedy_cover
from satreduce.solver.cnf.masks import to_mask
from satreduce.solver.constraints.base import CoverRows, NativeConstraint
from satreduce.solver.derivations import Derivation
from satreduce.solver.instance import Instance, find_reduct
from satreduce.solver.linear.branching import LinearJob, OpenNodes
from satreduce.solver.linear.cuts import find_clique_cuts, find_zero_half_cuts
from satreduce.solver.linear.program import TOLERANCE, LinearConstraints, LinearProgram
from satreduce.solver.scheduler import Steps
from satreduce.solver.search.driver import TreeSearch
from satreduce.solver.search.iterative_deepening import deepen_iteratively

_MAX_ROOT_LITERALS, _MAX_LITERALS_PER_ROUND, _MAX_TREE_LITERALS = 2**23, 30_000, 2**20
_MAX_ROW_AGE = 3
_MIN_CLIQUE_CUTS = 20  # A round with fewer also separates zero-half cuts.
# Cutting ends when this many rounds raise the objective by less than this fraction of an attribute's mean weight.
_STALL_ROUNDS, _MIN_GAIN = 4, 0.1
_MIN_WORK_QUOTA = 150 * cost_model.MILLISECOND  # Each task builds a new HiGHS model.


def _count_leading_rows(lengths: np.ndarray, max_literals: int) -> int:
    return int(lengths.cumsum().searchsorted(max_literals)) + 1


class Relaxation:
    """The root LP of an instance, and the `SearchProblem` of the tree below it. Call `solve_root` first."""

    subtree_type = OpenNodes

    def __init__(self, instance: Instance) -> None:
        self._instance, self._weights = instance, list(instance.weights)
        self._objective = np.array([weight / self._weights[-1] for weight in self._weights])
        self._program = LinearProgram(self._objective, LinearConstraints.from_clauses(instance.pool.clauses[:0]))
        self._version, self.root_bound = -1, 0
        self._cover_rows: CoverRows | None = None  # Those that the root LP has read.
        self._job: LinearJob | None = None
        self._cliques: list[Derivation] = []  # All clique cuts, since the tree may use those that the root LP lacks.

    def _list_cover_rows(self) -> CoverRows | None:
        constraint, attributes = self._instance.pool.constraint, np.arange(len(self._weights))
        return constraint.list_cover_rows(attributes) if isinstance(constraint, NativeConstraint) else None

    @property
    def is_outdated(self) -> bool:
        """Whether the instance has rows for which the root should be solved again."""
        if self._cover_rows:
            return self._cover_rows is not self._list_cover_rows()
        return self._version != self._instance.pool.version

    def _read_rows(self) -> LinearConstraints:
        """Return the first of the constraint's own inequalities, or else of the pool's clauses."""
        pool, self._cover_rows = self._instance.pool, self._list_cover_rows()
        self._version = self._version + 1 if self._cover_rows else pool.version
        clauses, counts = self._cover_rows or (pool.clauses, np.ones(len(pool.clauses), np.int64))
        row_count = _count_leading_rows(clauses.get_lengths(), _MAX_ROOT_LITERALS)
        rows = LinearConstraints.from_clauses(clauses[:row_count], counts[:row_count])
        pool.context.add_work(cost_model.estimate_lp_setup(rows.matrix.nnz))
        return rows

    def solve_root(self) -> Steps[int]:
        """Solve the LP on the known rows, adding those that it violates, and add cuts until the bound stalls."""
        program, context, lazy_rows = self._program, self._instance.context, self._read_rows()
        lengths, objectives = np.diff(lazy_rows.matrix.indptr), []
        binary_clauses = lazy_rows[np.flatnonzero(lengths == 2)].matrix.indices.reshape(-1, 2)
        while True:
            values = yield from self._solve_program()
            slacks = lazy_rows.compute_slacks(values)
            context.add_work(cost_model.estimate_lp_row_scan(len(slacks)))
            by_slack = np.argsort(slacks, kind="stable")
            if len(violated := by_slack[: np.count_nonzero(slacks < -10 * TOLERANCE)]):
                program.add(lazy_rows[violated[: _count_leading_rows(lengths[violated], _MAX_LITERALS_PER_ROUND)]])
                continue
            objectives.append(float(values @ self._objective))
            gain = objectives[-1] - objectives[-1 - _STALL_ROUNDS] if len(objectives) > _STALL_ROUNDS else math.inf
            cuts = find_clique_cuts(binary_clauses, values, context)
            # The clique cuts are useful in the tree too.
            lazy_rows, lengths = lazy_rows + cuts, np.append(lengths, np.diff(cuts.matrix.indptr))
            self._cliques += cuts.derivations.tolist()
            if len(cuts) < _MIN_CLIQUE_CUTS:
                cuts += find_zero_half_cuts(program.rows, values, max(50, len(program.rows) // 4), context)
            if len(objectives) == 1:
                self._round_solution(values)
            if (
                not len(cuts)
                or (self._cover_rows and self.is_outdated)
                or gain < _MIN_GAIN * objectives[-1] / values.sum()
            ):
                break
            program.drop_slack_rows(_MAX_ROW_AGE)
            program.add(cuts)
        if len(objectives) > 1:
            self._round_solution(values)
        program.drop_slack_rows(0)
        tightest = by_slack[: _count_leading_rows(lengths[by_slack], _MAX_TREE_LITERALS)]
        rows = program.rows + lazy_rows[tightest]
        self._tree_rows = replace(rows, derivations=np.full(len(rows), None))  # Jobs are pickled for a cluster.
        self._publish_cuts()
        self._job = None

    def _publish_cuts(self) -> None:
        self._instance.cuts = [*self._cliques, *filter(None, self._program.rows.derivations)]

    def _solve_program(self) -> Generator[int, None, Float64Array]:
        self._publish_cuts()
        while True:
            solution = self._program.solve()
            self.root_bound = max(self.root_bound, math.ceil(Fraction(solution.bound) * self._weights[-1]))
            self._instance.update_lower_bound(self.root_bound)
            self._instance.context.add_work(solution.work)
            yield self.root_bound
            if solution.is_final:
                return solution.values

    def _round_solution(self, values: Float64Array) -> None:
        """Select the attributes near 1 in `values`, and complete the cover greedily, preferring high values."""
        instance, selected = self._instance, to_mask(np.flatnonzero(values > 0.9).tolist())
        uncovered, weights = instance.pool.clauses.filter_uncovered(selected), self._objective / (values + 0.02)
        selected |= to_mask(find_greedy_cover(uncovered, weights.tolist(), instance.context))
        instance.local_search_hint = find_reduct(instance.pool, self._weights, selected)
        instance.update_incumbent(instance.local_search_hint)

    def create_root(self) -> OpenNodes:
        return OpenNodes([(0, (1 << len(self._weights)) - 1)])

    def get_job(self, weight_bound: int) -> LinearJob:
        if not self._job or (self._job.weight_bound, self._job.rows) != (weight_bound, self._tree_rows):
            rows, root_rows = self._tree_rows, np.arange(len(self._program.rows))
            self._job = LinearJob(rows, root_rows, self._version, self._weights, self._objective, weight_bound)
        return self._job

    def accept_cover(self, cover: int) -> bool:
        """Pass `cover` to the instance. If it is insufficient, add rows that cut it off."""
        if violated := self._instance.pool.find_violated_clauses(cover):
            self._tree_rows += LinearConstraints.from_clauses(violated)
        return self._instance.update_incumbent(cover)


def minimize(instance: Instance) -> Steps[int]:
    """Run until `instance` is solved, and yield the lower bound that the relaxation has proven."""
    problem, step_count = Relaxation(instance), 2 * instance.incumbent.bit_count()
    yield from problem.solve_root()
    search = TreeSearch(problem, instance.context, instance.checkpoint.get_child_scope("linear"), _MIN_WORK_QUOTA)
    with closing(deepen_iteratively(instance, search, step_count, 2, problem.accept_cover)) as bounds:
        for bound in bounds:
            yield max(problem.root_bound, bound)
            while problem.is_outdated and not instance.is_solved:
                yield from problem.solve_root()
