"""Branch and bound on the linear relaxation of set cover, with row generation and reduced-cost fixing.

HiGHS is not trusted. Any non-negative duals give a valid lower bound, which is computed here in integers.
"""

from collections.abc import Sequence

import highspy
import numpy as np
from scipy import sparse

from satreduce.certificates.check.cutting_planes import Inequality
from satreduce.certificates.check.formula import sum_weights
from satreduce.runtime.context import SolveContext

_SCALE_BITS = 30  # The maximum weight is scaled to 2**_SCALE_BITS, and to 1 for HiGHS.
_ROWS_PER_ROUND, _ITERATIONS_PER_CALL = 100, 500
_MAX_ROW_AGE = 10  # A row is deleted after it has been slack in more than this many consecutive solutions.


def _to_matrix(cuts: Sequence[Inequality], column_count: int) -> sparse.csr_array:
    columns = np.array([attribute for cut in cuts for attribute in cut.coefficients], np.int32)
    values = np.array([value for cut in cuts for value in cut.coefficients.values()], np.int64)
    starts = np.cumsum([0, *(len(cut.coefficients) for cut in cuts)], dtype=np.int32)
    return sparse.csr_array((values, columns, starts), (len(cuts), column_count))


def find_cover_by_relaxation(
    clauses: sparse.csr_array, cuts: Sequence[Inequality], weights: Sequence[int], bound: int, context: SolveContext
) -> list[int] | None:
    """Return a cover of `clauses` (clauses, attributes) of weight less than `bound`, or None if there is none.

    Only covers that satisfy `cuts` are sought.
    """
    matrix = sparse.vstack([clauses, _to_matrix(cuts, len(weights))], "csr")
    rhs = np.array([1] * clauses.shape[0] + [cut.rhs for cut in cuts], np.int64)
    max_weight, column_count, by_column = max(weights), len(weights), matrix.tocsc()
    scaled_weights = np.array([(weight << _SCALE_BITS) // max_weight for weight in weights])
    capacity, columns = ((bound - 1) << _SCALE_BITS) // max_weight, np.arange(column_count, dtype=np.int32)
    highs = highspy.Highs()  # type: ignore[no-untyped-call]
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("threads", 1)
    highs.setOptionValue("presolve", "off")
    highs.setOptionValue("simplex_iteration_limit", _ITERATIONS_PER_CALL)
    highs.setOptionValue("objective_bound", capacity / 2**_SCALE_BITS * 1.0001)
    highs.addVars(column_count, np.zeros(column_count), np.ones(column_count))
    highs.changeColsCost(column_count, columns, scaled_weights / 2**_SCALE_BITS)
    active, ages = np.zeros((2, 0), np.int64)  # The index in `matrix` and the age of each row of the linear program.
    # A node has the attributes that are fixed to 1, those that are not fixed to 0, and its rounds of row generation.
    stack = [(np.zeros(column_count, bool), np.ones(column_count, bool), 0)]
    while stack:
        context.add_work(0)
        selected, allowed, round_count = stack.pop()
        rows, row_rhs = matrix[active], rhs[active]
        if sum_weights(np.flatnonzero(selected), weights) >= bound or (rows @ allowed.astype(np.int64) < row_rhs).any():
            continue
        highs.changeColsBounds(column_count, columns, selected * 1.0, allowed * 1.0)
        highs.run()
        while highs.getModelStatus() == highspy.HighsModelStatus.kIterationLimit:
            context.add_work(0)
            highs.run()
        solution = highs.getSolution()
        values = np.nan_to_num(solution.col_value).clip(selected, allowed)
        duals = (np.nan_to_num(solution.row_dual).clip(0, 1) * 2**_SCALE_BITS).astype(np.int64)
        reduced_costs = scaled_weights - duals @ rows
        # The weight of a cover in this node is at least the dual objective plus its attributes' reduced costs.
        gap = capacity - int(duals @ row_rhs) - sum(reduced_costs[selected | (allowed & (reduced_costs < 0))].tolist())
        if gap < 0:
            continue
        free = allowed & ~selected & (reduced_costs <= gap)
        if is_integral := not free.any() or abs(values - values.round()).max() < 1e-6:
            values = values.round() if free.any() else selected * 1.0
        slacks = by_column[:, values > 0] @ values[values > 0] - rhs
        if is_integral and (slacks >= 0).all() and sum_weights(np.flatnonzero(values), weights) < bound:
            return list(np.flatnonzero(values).tolist())
        ages = (ages + 1) * (slacks[active] > 0.001)
        slacks[active] = 0
        expired = np.flatnonzero((ages > _MAX_ROW_AGE) & (round_count == 0))
        # The solver's proof may end at the root, so with its cuts the root is solved in full.
        is_exact = bool(cuts) and not stack
        min_violation, max_count = (1e-5, column_count) if is_exact else (0.05, _ROWS_PER_ROUND)
        violated = np.argsort(slacks)[: min(np.count_nonzero(slacks < -min_violation), max_count)]
        highs.deleteRows(len(expired), expired.astype(np.int32))
        added, lower = matrix[violated], rhs[violated].astype(np.float64)
        upper = np.full(len(lower), np.inf)
        highs.addRows(len(lower), lower, upper, added.nnz, added.indptr, added.indices, added.data)
        active = np.append(np.delete(active, expired), violated)
        ages = np.append(np.delete(ages, expired), 0 * violated)
        allowed = selected | free
        if len(violated) and (is_integral or is_exact or round_count < (1 if stack else 50)):
            stack.append((selected, allowed, round_count + 1))
        elif free.any():
            scores = (rows.sum(axis=0) + 1) * (values * (1 - values) + 1e-6 * (values + 1e-6))
            branch = columns == np.argmax(scores * free)
            stack += [(selected, allowed & ~branch, 0), (selected | branch, allowed, 0)]
    return None
