"""Cutting planes that hold for every cover.

Clique cut: if every two attributes of a set form a clause, a cover omits at most one attribute of that set.

Zero-half cut (Caprara and Fischetti, 1996): add some rows, halve the sum, and round it up. Any choice of rows gives a
valid cut, in exact arithmetic. Gaussian elimination modulo 2 seeks sums whose coefficients are even wherever the LP
solution is fractional, and whose right-hand side is odd.
"""

from itertools import pairwise

import numpy as np
from scipy import sparse

from satreduce.kernels.compiler import Float64Array, Int64Array
from satreduce.runtime import cost_model
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.masks import list_set_bits, to_mask
from satreduce.solver.derivations import Derivation
from satreduce.solver.linear.program import TOLERANCE, LinearConstraints

_MAX_SLACK, _MIN_VIOLATION = 0.3, 0.02
_MAX_PIVOT_SUMMANDS, _MAX_ODD_COLUMNS = 60, 12
_CLIQUES_PER_ATTRIBUTE = 8
_MAX_ROW_LENGTH, _MAX_RHS = 256, 2**20


def _list_columns(matrix: sparse.csr_array) -> list[list[int]]:
    """Return the columns of the stored entries of each row."""
    columns = matrix.indices.tolist()
    return [columns[start:stop] for start, stop in pairwise(matrix.indptr.tolist())]


def find_clique_cuts(edges: Int64Array, values: Float64Array, context: SolveContext) -> LinearConstraints:
    """Return clique cuts that `values` violates, grown greedily. Each row of `edges` is a clause of two attributes."""
    order = np.argsort(values.round(4), kind="stable")  # Vertex i is `order[i]`, so the lowest bit adds most violation.
    neighbours, complements, cliques = [0] * len(values), (1 - values[order]).tolist(), dict[int, None]()
    for first, second in np.argsort(order)[edges].tolist():
        neighbours[first] |= 1 << second
        neighbours[second] |= 1 << first
    for first in np.flatnonzero(values[order] < 1 - TOLERANCE).tolist():
        for second in list_set_bits(neighbours[first])[:_CLIQUES_PER_ATTRIBUTE]:
            clique, candidates = [first, second], neighbours[first] & neighbours[second]
            while candidates:
                clique.append((candidates & -candidates).bit_length() - 1)
                candidates &= neighbours[clique[-1]]
            if sum(map(complements.__getitem__, clique)) > 1 + _MIN_VIOLATION:
                cliques[to_mask(order[clique].tolist())] = None
        clique_count = min(neighbours[first].bit_count(), _CLIQUES_PER_ATTRIBUTE)
        context.add_work(cost_model.estimate_elimination(2 * clique_count))
    sets = Clauses.from_ints(len(values), list(cliques))
    matrix = LinearConstraints.from_clauses(sets).matrix
    derivations = np.array([Derivation("clique", members) for members in _list_columns(matrix)], object)
    return LinearConstraints(matrix, sets.get_lengths() - np.float64(1), derivations)


def find_zero_half_cuts(
    rows: LinearConstraints, values: Float64Array, max_count: int, context: SolveContext
) -> LinearConstraints:
    """Return at most `max_count` short zero-half cuts of `rows` that `values` violates, the deepest first."""
    slacks = rows.matrix @ values - rows.rhs
    tight = np.flatnonzero((slacks < _MAX_SLACK) & (np.diff(rows.matrix.indptr) <= _MAX_ROW_LENGTH))
    tight = tight[np.argsort(slacks[tight], kind="stable")]
    rows, slacks, is_high = rows[tight], slacks[tight].clip(0), values > 0.5
    # Adding x >= 0 or x <= 1, whichever has less slack, makes an odd coefficient even.
    bound_slacks = np.where(is_high, 1 - values, values)
    columns = np.argsort(-bound_slacks.round(4), kind="stable")[: np.count_nonzero(bound_slacks > TOLERANCE)]
    is_odd = ((rows.rhs + rows.matrix @ is_high) % 2 > 0).tolist()
    row_sets = _find_odd_sums(rows.matrix[:, columns], is_odd, slacks.tolist(), bound_slacks[columns].tolist(), context)
    indices = np.fromiter((row for row_set in row_sets for row in row_set), np.int64)
    arrays = np.ones(len(indices)), indices, np.cumsum([0, *map(len, row_sets)])
    multipliers = sparse.csr_array(arrays, (len(row_sets), len(rows)))
    sums = multipliers @ rows.matrix
    upper_bound_terms = sums.copy()
    upper_bound_terms.data = sums.data % 2 * is_high[sums.indices]
    sums.data = np.ceil((sums.data - upper_bound_terms.data) / 2)
    sums.eliminate_zeros()
    upper_bound_terms.eliminate_zeros()
    rhs = np.ceil((multipliers @ rows.rhs - upper_bound_terms.sum(axis=1)) / 2)
    violations = rhs - sums @ values
    depths = violations / np.sqrt(sums.power(2).sum(axis=1).clip(1))
    is_useful = (violations > _MIN_VIOLATION) & (np.diff(sums.indptr) <= _MAX_ROW_LENGTH) & (rhs < _MAX_RHS)
    context.add_work(cost_model.estimate_renumbering(sums.nnz))
    best = np.flatnonzero(is_useful)[np.argsort(-depths[is_useful], kind="stable")[:max_count]]
    supports, premises, derivations = _list_columns(rows.matrix), rows.derivations.tolist(), []
    for index, bounded in zip(best.tolist(), _list_columns(upper_bound_terms[best]), strict=True):
        clauses = [supports[row] for row in row_sets[index] if not premises[row]]
        cuts = [premises[row] for row in row_sets[index] if premises[row]]
        derivations.append(Derivation("zero-half", bounded, clauses, cuts))
    return LinearConstraints(sums[best], rhs[best], np.array(derivations, object))


def _find_odd_sums(
    matrix: sparse.csr_array, is_odd: list[bool], slacks: list[float], bound_slacks: list[float], context: SolveContext
) -> list[tuple[int, ...]]:
    """Return sets of rows whose sum has an odd right-hand side and a total slack below 1, so that its cut is violated.

    The total is the rows' `slacks` plus the `bound_slacks` of the odd columns. `is_odd` and `slacks` are overwritten.
    """
    matrix.data %= 2
    matrix.eliminate_zeros()
    odd_columns, odd_rows = ([set(indices) for indices in array.tolil().rows] for array in (matrix, matrix.T))
    summands = [{row} for row in range(len(odd_columns))]  # The original rows that each row is now the sum of.
    row_sets: dict[tuple[int, ...], None] = {}

    def record_if_violated(row: int) -> None:
        is_candidate = is_odd[row] and len(odd_columns[row]) <= _MAX_ODD_COLUMNS
        if is_candidate and slacks[row] + sum(map(bound_slacks.__getitem__, odd_columns[row])) < 0.95:
            row_sets[tuple(sorted(summands[row]))] = None

    for row in range(len(odd_columns)):
        record_if_violated(row)
    for rows in filter(None, odd_rows):
        pivot = min(rows, key=lambda row: (slacks[row] > TOLERANCE, len(summands[row]) + len(odd_columns[row]), row))
        for column in odd_columns[pivot]:
            odd_rows[column].discard(pivot)
        targets = set(rows if len(summands[pivot]) <= _MAX_PIVOT_SUMMANDS else ())
        for row in sorted(targets):
            odd_columns[row] ^= odd_columns[pivot]
            summands[row] ^= summands[pivot]
            is_odd[row] ^= is_odd[pivot]
            slacks[row] += slacks[pivot]
            record_if_violated(row)
        for column in odd_columns[pivot]:
            odd_rows[column] ^= targets
        entry_count = len(targets) * (len(odd_columns[pivot]) + len(summands[pivot]))
        context.add_work(cost_model.estimate_elimination(len(targets), entry_count))
    return list(row_sets)
