"""The LP relaxation of a covering problem in HiGHS, with lazy rows and a lower bound that is safe from rounding.

For any dual values y >= 0, a cover weighs at least `y @ rhs` plus the minimum of the reduced costs over the variable
bounds. So HiGHS's duals need not be accurate, and only the rounding error of this one sum has to be allowed for
(Neumaier and Shcherbina, 2004).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import highspy
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from satreduce.kernels.compiler import BoolArray, Float64Array, Int64Array
from satreduce.runtime import cost_model
from satreduce.runtime.waiting import call_interruptibly
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.masks import flatten_sets

TOLERANCE = 1e-6
_MACHINE_EPSILON = 2.0**-52  # Twice the relative error of one operation.
_WORK_PER_CALL, _MIN_ITERATIONS = 60 * cost_model.MILLISECOND, 50


@dataclass(frozen=True, eq=False)
class LinearConstraints:
    """Rows `matrix @ x >= rhs` that hold for every cover x. All entries are small non-negative integers."""

    matrix: Any  # A CSR array of shape (row_count, attribute_count).
    rhs: Float64Array
    derivations: NDArray[np.object_]  # For each row, its `Derivation`, or None for a clause.

    @classmethod
    def from_clauses(cls, clauses: Clauses, counts: Int64Array | int = 1) -> Self:
        """Return the rows that need `counts` attributes of each of `clauses`."""
        attributes, ends = flatten_sets(clauses.masks)
        arrays = np.ones(len(attributes)), attributes.astype(np.int32), np.append(0, ends).astype(np.int32)
        matrix = sparse.csr_array(arrays, (len(clauses), clauses.attribute_count))
        return cls(matrix, np.ones(len(clauses)) * counts, np.full(len(clauses), None))

    def __len__(self) -> int:
        return len(self.rhs)

    def __getitem__(self, indices: Int64Array) -> LinearConstraints:
        return LinearConstraints(self.matrix[indices], self.rhs[indices], self.derivations[indices])

    def __add__(self, other: LinearConstraints) -> LinearConstraints:
        matrix, rhs = sparse.vstack([self.matrix, other.matrix], "csr"), np.append(self.rhs, other.rhs)
        return LinearConstraints(matrix, rhs, np.append(self.derivations, other.derivations))

    @cached_property
    def _csc_matrix(self) -> Any:
        return self.matrix.tocsc()

    def compute_slacks(self, values: Float64Array) -> Float64Array:
        support = np.flatnonzero(values > TOLERANCE / 1000)
        return np.asarray(self._csc_matrix[:, support] @ values[support] - self.rhs)


class Solution(NamedTuple):
    values: Float64Array
    bound: float  # No cover within the variable bounds has a lower objective, whatever the rounding.
    reduced_costs: Float64Array  # Where positive, selecting the attribute raises `bound` by at least this.
    is_final: bool  # If False, the iteration limit was reached, and the next call continues.
    work: int


class LinearProgram:
    """Minimises `objective @ x` subject to `rows` and `lower <= x <= upper`. No objective coefficient exceeds 1."""

    def __init__(self, objective: Float64Array, rows: LinearConstraints) -> None:
        self._objective, self._columns = objective, np.arange(len(objective), dtype=np.int32)
        self._highs = highs = highspy.Highs()  # type: ignore[no-untyped-call]
        highs.setOptionValue("output_flag", False)
        highs.setOptionValue("threads", 1)
        highs.setOptionValue("presolve", "off")
        self.lower, self.upper = np.zeros(len(objective)), np.ones(len(objective))
        highs.addVars(len(objective), self.lower, self.upper)
        highs.changeColsCost(len(objective), self._columns, objective)
        # A row's age is the number of consecutive solutions in which it was slack.
        self.rows, self._ages = rows[np.arange(0)], np.zeros(0, np.int64)
        self.add(rows)

    def add(self, rows: LinearConstraints) -> None:
        matrix, infinity = rows.matrix, np.full(len(rows), np.inf)
        self._highs.addRows(len(rows), rows.rhs, infinity, matrix.nnz, matrix.indptr, matrix.indices, matrix.data)
        self.rows, self._ages = self.rows + rows, np.append(self._ages, np.zeros(len(rows), np.int64))

    def drop_slack_rows(self, max_age: int) -> BoolArray:
        """Delete the rows that are older than `max_age`, and return which rows remain."""
        expired, is_retained = np.flatnonzero(self._ages > max_age).astype(np.int32), self._ages <= max_age
        self._highs.deleteRows(len(expired), expired)
        self.rows, self._ages = self.rows[np.flatnonzero(is_retained)], self._ages[is_retained]
        return is_retained

    def set_variable_bounds(self, lower: BoolArray, upper: BoolArray) -> None:
        self.lower, self.upper = lower.astype(np.float64), upper.astype(np.float64)
        self._highs.changeColsBounds(len(self._columns), self._columns, self.lower, self.upper)

    def solve(self, cutoff: float = np.inf) -> Solution:
        """Run the simplex method for one time slice, or until the objective exceeds `cutoff`."""
        highs, rows = self._highs, self.rows
        iteration_work = cost_model.estimate_simplex_step(len(rows) + len(self._columns), rows.matrix.nnz)
        highs.setOptionValue("simplex_iteration_limit", _WORK_PER_CALL // iteration_work + _MIN_ITERATIONS)
        highs.setOptionValue("objective_bound", cutoff)
        # HiGHS keeps its thread count with the calling thread, so a new thread leaves the user's setting alone.
        call_interruptibly(highs.run)
        result, iteration_count = highs.getSolution(), max(highs.getInfo().simplex_iteration_count, 0)
        values = np.nan_to_num(result.col_value).clip(self.lower, self.upper)
        duals = np.nan_to_num(result.row_dual, posinf=0).clip(0)
        column_sums, dual_objective = duals @ rows.matrix, float(duals @ rows.rhs)
        reduced_costs = self._objective - column_sums
        magnitude = dual_objective + column_sums.sum() + self._objective @ self.upper
        error = _MACHINE_EPSILON * (len(rows) + len(column_sums) + 8) * magnitude
        bound = dual_objective + reduced_costs @ np.where(reduced_costs < 0, self.upper, self.lower) - error
        if is_final := highs.getModelStatus() != highspy.HighsModelStatus.kIterationLimit:
            self._ages = (self._ages + 1) * (rows.matrix @ values > rows.rhs + TOLERANCE)
        return Solution(values, float(bound), reduced_costs - error, is_final, iteration_work * (iteration_count + 10))
