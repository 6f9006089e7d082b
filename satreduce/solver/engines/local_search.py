"""Local search for incumbents of lower weight. It proves nothing, but leaves the engines less to rule out.

It swaps attributes in and out, and raises the penalty of each clause that stays uncovered, as row weighting local
search does (Gao, Yao, Weise and Li, 2015).
"""

from operator import methodcaller
from typing import Any

import numpy as np

from satreduce.kernels import local_search_dense as dense
from satreduce.kernels.compiler import Float64Array
from satreduce.kernels.simd import LANES
from satreduce.runtime import cost_model
from satreduce.runtime.checkpoint.scope import CheckpointScope, schema
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.solver.cnf import masks
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.instance import Instance
from satreduce.solver.scheduler import Steps

# For each walker: the initial penalty of a clause, and the number of steps after which all penalties are reset.
# Frequent resets suit dense formulas, and rare ones suit sparse formulas.
_PENALTY_SCHEMES = ((10, 800), (1, 10**8))
_MAX_WORK_QUOTA = 20 * MILLISECOND
# Use adjacency lists if the cover has at least this size, and the mean clause length is at most this.
_MIN_SPARSE_COVER_SIZE, _MAX_SPARSE_CLAUSE_LENGTH = 32, 16


class _Walker:
    """One trajectory of the search, which starts at `cover`. The kernels describe its arrays."""

    def __init__(self, cover: int, penalty_scheme: int, attribute_count: int) -> None:
        self.penalty_scheme, self.penalty_reset_step, self.penalties = penalty_scheme, 0, np.empty(0, np.int32)
        self.members, self.last_moves = np.zeros(attribute_count + 1, np.int64), np.zeros(attribute_count, np.int64)
        self.members[: cover.bit_count()] = masks.list_set_bits(cover)
        self.counters = np.zeros(dense.COUNTER_COUNT, np.int64)
        self.counters[[dense.COVER_SIZE, dense.STEP, dense.RNG_STATE]] = cover.bit_count(), 10, penalty_scheme

    def restore_state(self, state: schema.Walker) -> None:
        self.penalty_scheme, self.penalty_reset_step = state.penalty_scheme, state.penalty_reset_step
        self.members, self.last_moves = state.members, state.last_moves
        self.counters, self.penalties = state.counters, state.penalties

    def export_state(self) -> schema.Walker:
        return schema.Walker(
            penalty_scheme=self.penalty_scheme,
            members=self.members,
            last_moves=self.last_moves,
            counters=self.counters,
            penalties=self.penalties,
            penalty_reset_step=self.penalty_reset_step,
        )

    def advance(
        self, formula: _DenseFormula | _SparseFormula, weights: Float64Array, weight_bound: float, work_quota: int
    ) -> tuple[int, int]:
        """Return a cover of weight at most `weight_bound`, or 0 if none is found within `work_quota`; and the work."""
        initial_penalty, reset_interval = formula.penalty_schemes[self.penalty_scheme]
        if self.counters[dense.STEP] >= self.penalty_reset_step:
            self.penalties = np.full(formula.capacity, initial_penalty, np.int32)
            self.penalty_reset_step = int(self.counters[dense.STEP]) + reset_interval
        arrays = self.penalties, self.members, self.last_moves, self.counters
        is_found, work = formula.run_kernel(weights, weight_bound, *arrays, work_quota)
        return masks.to_mask(self.members[: self.counters[dense.COVER_SIZE]]) if is_found else 0, work


class _DenseFormula:
    """Clauses as a bit matrix and its transpose, which can grow to `capacity` clauses."""

    def __init__(self, clauses: Clauses, capacity: int) -> None:
        self.clauses, self.capacity, self.penalty_schemes = clauses[:0], capacity, _PENALTY_SCHEMES
        attribute_count = clauses.attribute_count
        self._occurrences = masks.allocate_aligned_words(attribute_count * capacity // 64).reshape(attribute_count, -1)

    def extend(self, clauses: Clauses) -> None:
        """Transpose the new clauses at the end of `clauses`, which starts with those already held."""
        word, self.clauses = len(self.clauses) // 64, clauses
        tail = masks.transpose_sets(clauses.masks[64 * word :], clauses.attribute_count)
        self._occurrences[:, word : word + tail.shape[1]] = tail

    def run_kernel(self, weights: Float64Array, weight_bound: float, *state: Any) -> tuple[bool, int]:
        lists, scores = np.empty((2, self.capacity), np.int32), np.empty(max(len(weights), 64), np.int64)
        scratch = *lists, scores, np.empty(self.clauses.word_count, np.uint64), np.empty(LANES, np.uint64)
        arguments: Any = self.clauses.masks, self._occurrences, weights, weight_bound, weights[0], *state, *scratch
        return dense.run_dense_local_search(*arguments)


class _SparseFormula:
    """A complete formula as adjacency lists: each clause's attributes, and each attribute's clauses."""

    penalty_schemes = (1, 10**6), (1, 10**8)

    def __init__(self, clauses: Clauses) -> None:
        from satreduce.kernels import local_search_sparse as sparse  # Few problems need to wait for it to load.

        self.capacity, self._kernels = len(clauses), sparse
        flattened = map(masks.flatten_sets, (clauses.masks, clauses.transpose()))
        self._lists = [sparse.AdjacencyLists(np.append(0, ends), items.astype(np.int32)) for items, ends in flattened]

    def run_kernel(self, weights: Float64Array, weight_bound: float, *state: Any) -> tuple[bool, int]:
        by_attribute, by_clause = np.zeros((2, len(weights)), np.int64), np.zeros((3, self.capacity), np.int64)
        arguments: Any = (
            *self._lists,
            weights,
            weight_bound,
            *state,
            self._kernels.MoveScores(*by_attribute, *by_clause),
        )
        return self._kernels.run_sparse_local_search(*arguments)


class _LocalSearchState:
    """All walkers, and the version, count and capacity of the clauses that their penalties refer to."""

    def __init__(self, walkers: list[_Walker], is_sparse: bool, checkpoint: CheckpointScope) -> None:
        self.walkers, self.is_sparse, self.pool_version = walkers, is_sparse, -1
        self.work_done = self.clause_count = self.capacity = 0
        if state := checkpoint.register_state(self._export_state):
            for walker, walker_state in zip(walkers, state.walkers, strict=True):
                walker.restore_state(walker_state)
            self.is_sparse, self.pool_version = state.uses_adjacency_lists, state.pool_version
            self.work_done, self.clause_count, self.capacity = (
                state.work_done,
                state.clause_count,
                state.clause_capacity,
            )

    def _export_state(self) -> schema.LocalSearchState:
        return schema.LocalSearchState(
            walkers=[walker.export_state() for walker in self.walkers],
            uses_adjacency_lists=self.is_sparse,
            work_done=self.work_done,
            pool_version=self.pool_version,
            clause_count=self.clause_count,
            clause_capacity=self.capacity,
        )


def improve_incumbent(instance: Instance) -> Steps[int]:
    """Pass covers below the upper bound to `instance` until it is solved. Yield 0, the lower bound that this proves."""
    pool, context, attribute_count = instance.pool, instance.context, len(instance.weights)
    weights, is_large = np.array(instance.weights, np.float64), instance.incumbent.bit_count() >= _MIN_SPARSE_COVER_SIZE
    is_sparse = bool(is_large and pool.is_complete and pool.clauses.get_lengths().mean() <= _MAX_SPARSE_CLAUSE_LENGTH)
    walkers = [_Walker(instance.incumbent, scheme, attribute_count) for scheme in range(len(_PENALTY_SCHEMES))]
    state = _LocalSearchState(walkers, is_sparse, instance.checkpoint)
    formula: _DenseFormula | _SparseFormula | None = None
    while not instance.is_solved:
        clauses = pool.clauses
        if state.pool_version != pool.version or len(clauses) > state.capacity:
            state.pool_version, state.clause_count, formula = pool.version, 0, None
            state.capacity = 64 * masks.round_up_to_lanes(masks.count_words(len(clauses) + len(clauses) // 8 + 1))
            for walker in walkers:
                walker.penalty_reset_step = 0
        formula = formula or (_SparseFormula(clauses) if state.is_sparse else _DenseFormula(clauses, state.capacity))
        if isinstance(formula, _DenseFormula) and len(formula.clauses) < len(clauses):
            formula.extend(clauses)
        if (new_count := len(clauses) - state.clause_count) > 0:
            context.add_work(cost_model.estimate_transpose(masks.count_words(new_count) * attribute_count))
        state.clause_count = len(clauses)
        if instance.local_search_hint:
            walkers[0], instance.local_search_hint = _Walker(instance.local_search_hint, 0, attribute_count), 0
        weight_bound = min(instance.upper_bound - 1, instance.upper_bound * (1 - 1e-12))  # Weights are floats here.
        work_quota = min(max(state.work_done // 8, MILLISECOND // 4), _MAX_WORK_QUOTA)
        advance = methodcaller("advance", formula, weights, weight_bound, work_quota)
        for cover, work in context.map(advance, walkers, work_quota):
            state.work_done += work
            context.add_work(work + cost_model.KERNEL_CALL)
            if cover:
                instance.update_incumbent(cover)
        yield 0
