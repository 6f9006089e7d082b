"""Depth-first branch and bound on the LP relaxation, as a `Job` for a subtree queue.

There is one 0-1 variable for each attribute. A row is an LP constraint (a clause or a cut), not a table row, and a
cover is a 0-1 solution of all rows. `relaxation` generates the cuts at the root; a node only activates violated rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from satreduce.kernels.compiler import BoolArray, Float64Array, Int64Array
from satreduce.runtime import cost_model
from satreduce.runtime.checkpoint.scope import schema
from satreduce.solver.cnf.greedy import sum_weights
from satreduce.solver.cnf.masks import count_words, from_bool_matrix, to_bool_matrix, to_int, to_matrix
from satreduce.solver.linear.program import TOLERANCE, LinearConstraints, LinearProgram, Solution
from satreduce.solver.search.subtree_queue import Outcome

# A round solves the LP and adds the most violated rows. The limit on rounds applies only to fractional solutions.
_MAX_ROWS_PER_ROUND, _MAX_ROUNDS_PER_NODE, _MIN_VIOLATION = 100, 2, 0.05
_MAX_ROW_AGE = 10  # A row leaves the LP once it has been slack in more consecutive solutions than this.
# HiGHS stops this far above the cutoff, so that `Solution.bound`, which subtracts the rounding error, exceeds it too.
_CUTOFF_FACTOR = 1 + 1e-5

Node = tuple[int, int]  # The masks `selected` (attributes fixed to 1) and `allowed` (those not fixed to 0).


@dataclass(eq=False)
class OpenNodes:
    """The `Subtree` of branch and cut: a stack of nodes, the deepest last."""

    stack: list[Node]
    warm_start: tuple[int, Int64Array] | None = None  # The last job's `version`, and the indices of its active rows.

    @classmethod
    def from_state(cls, state: schema.LinearNodes) -> Self:
        return cls(state.nodes)

    def export_state(self) -> schema.LinearNodes:
        return schema.LinearNodes(nodes=self.stack)

    @property
    def is_open(self) -> bool:
        return bool(self.stack)

    @property
    def word_count(self) -> int:
        """The approximate size in 64-bit words: each node has two masks, neither longer than `allowed`."""
        return sum(allowed.bit_length() for _, allowed in self.stack) // 32 + 1

    def split(self) -> OpenNodes | None:
        """Remove and return the shallowest node, or return None if it is the only one."""
        return OpenNodes([self.stack.pop(0)], self.warm_start) if len(self.stack) > 1 else None

    def retry(self) -> None:
        """Do nothing: a node that yields a cover stays open, until a lower weight bound or a new row excludes it."""


@dataclass(frozen=True, eq=False)
class LinearJob:
    """Seeks a 0-1 solution of `rows` with a weight of at most `weight_bound`."""

    rows: LinearConstraints
    initial_rows: Int64Array  # The indices of the rows in the first LP. The others are added when violated.
    version: int  # Within one version, rows are only appended, so the indices in a `warm_start` stay valid.
    weights: list[int]  # Ascending.
    objective: Float64Array  # `weights` divided by the largest.
    weight_bound: int

    def __call__(self, nodes: OpenNodes, work_quota: int, is_cancelled: Callable[[], bool]) -> Outcome:
        """Expand a copy of `nodes` until a cover is found, none is open, `work_quota` is reached or it is cancelled."""
        rows = nodes.warm_start[1] if nodes.warm_start and nodes.warm_start[0] == self.version else self.initial_rows
        solver = _NodeSolver(self, rows, is_cancelled)
        stack = list(nodes.stack)
        while stack and not solver.covers and solver.work < work_quota and not is_cancelled():
            stack += solver.expand_node(*stack.pop())
        covers = to_matrix(solver.covers, count_words(len(self.weights)))
        return Outcome(OpenNodes(stack, (self.version, solver.active_rows)), covers, solver.work)


def _pack_mask(flags: BoolArray) -> int:
    return to_int(from_bool_matrix(flags[None]))


class _NodeSolver:
    """One LP that is reused from node to node. `active_rows` are the indices of the job's rows that it holds."""

    def __init__(self, job: LinearJob, active_rows: Int64Array, is_cancelled: Callable[[], bool]) -> None:
        self._job, self.active_rows, self._is_cancelled = job, active_rows, is_cancelled
        self._program = LinearProgram(job.objective, job.rows[active_rows])
        # `weight_bound` in the units of `objective`, rounded up so that no cover within the bound is pruned.
        self._cutoff = np.nextafter(job.weight_bound / job.weights[-1], np.inf)
        self.work, self.covers = 0, list[int]()

    def expand_node(self, selected: int, allowed: int) -> list[Node]:
        """Return the node's children; or the node itself, if it added to `covers` or the task was cancelled."""
        job, program, attribute_count = self._job, self._program, len(self._job.weights)
        lower, upper = to_bool_matrix(to_matrix([selected, allowed], count_words(attribute_count)), attribute_count)
        if sum_weights(selected, job.weights) > job.weight_bound:
            return []
        self.active_rows = self.active_rows[program.drop_slack_rows(_MAX_ROW_AGE)]
        program.set_variable_bounds(lower, upper)
        round_count = 0
        while True:
            if (program.rows.matrix @ program.upper < program.rows.rhs).any():  # Infeasible even with all of `allowed`.
                return []
            if (solution := self._solve_program()).bound > self._cutoff:
                return []
            if self._is_cancelled():
                return [(selected, allowed)]
            values, round_count = solution.values, round_count + 1
            is_integral = bool((np.minimum(values, 1 - values) < TOLERANCE).all())
            slacks = job.rows.compute_slacks(values.round() if is_integral else values)
            slacks[self.active_rows] = 0  # Never add a row that the LP already holds.
            self.work += cost_model.estimate_lp_row_scan(len(slacks))
            if violated_count := min(np.count_nonzero(slacks < -_MIN_VIOLATION), _MAX_ROWS_PER_ROUND):
                violated = np.argsort(slacks, kind="stable")[:violated_count]
                program.add(job.rows[violated])
                self.active_rows = np.append(self.active_rows, violated)
            if not violated_count or (round_count >= _MAX_ROUNDS_PER_NODE and not is_integral):
                break
        cover = _pack_mask(values > 0.5)
        is_candidate = is_integral and sum_weights(cover, job.weights) <= job.weight_bound
        if is_candidate and (job.rows.compute_slacks(values.round()) >= 0).all():
            self.covers.append(cover)
            return [(selected, allowed)]
        # Reduced-cost fixing: an attribute is fixed to 0 if selecting it would raise the bound above the cutoff.
        free = upper & ~lower & (solution.bound + solution.reduced_costs <= self._cutoff)
        if not free.any():  # Only the set `selected` remains. It gets its own node, unless this is that node.
            return [(selected, selected)] if allowed != selected else []
        # A fractional attribute that is in many rows raises the bound most in both branches.
        # The `TOLERANCE` term breaks ties by value, and keeps scores positive so that `argmax` is a free attribute.
        scores = (program.rows.matrix.sum(axis=0) + 1) * (values * (1 - values) + TOLERANCE * (values + TOLERANCE))
        branch_bit, allowed = 1 << int(np.argmax(scores * free)), _pack_mask(free | lower)
        return [(selected, allowed ^ branch_bit), (selected | branch_bit, allowed)]  # The 1-branch is popped first.

    def _solve_program(self) -> Solution:
        """Resume the simplex method after each iteration limit, until it finishes or the task is cancelled."""
        while True:
            solution = self._program.solve(self._cutoff * _CUTOFF_FACTOR)
            self.work += solution.work
            if solution.is_final or self._is_cancelled():
                return solution
