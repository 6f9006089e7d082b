"""Pseudo-Boolean constraints: in each inequality, the selected attributes' coefficients must reach the right-hand side.

A separation function finds violated inequalities on demand. The pool stores their coefficients as 16-bit integers,
rounded up, so a set that violates a stored inequality is certainly insufficient. Only the separation function can show
that a set is sufficient. A violated inequality implies a clause, as a knapsack implies a cover inequality.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from satreduce.kernels.compiler import (
    BoolArray,
    Float64Array,
    Float64Matrix,
    Int16Array,
    Int64Array,
    Int64Matrix,
    UInt64Array,
)
from satreduce.kernels.constraints import pseudo_boolean as kernels
from satreduce.kernels.constraints.deficit_lists import DEFICIT_BITS
from satreduce.runtime import cost_model
from satreduce.runtime.checkpoint.scope import CheckpointScope
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf import masks
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.constraints.base import GUIDE_WORDS, SAMPLE_SIZE, Constraint, NativeConstraint, SearchKernel

_SCALE = 2**15 - 1  # The stored value of the coefficient 1.
_MAX_POOL_CELLS, _MAX_SUFFICIENT_SETS = 2**24, 16
_MAX_DERIVED_CLAUSES, _MAX_DERIVED_CELLS = 16, 2**14  # In one call of `find_violated_clauses`.
_MAX_UNSORTED_GROWTH = 1.25  # The kernel sorts its inequalities again when their number has grown by this factor.
_MAX_UNGUIDED_TIES = 8  # After more violations that rounding hid, the kernel branches on learnt clauses too.


class ViolatedInequalities(NamedTuple):
    """Inequalities `coefficients @ x >= 1 - tolerance`, one for each of the row `pairs`, the most violated first."""

    pairs: UInt64Array
    coefficients: Float64Matrix
    tolerance: float
    get_support: Callable[[], BoolArray]  # Returns where the exact coefficients may be positive.


class InequalityPool:
    """The inequalities found so far. `separate(mask)` returns some that a set violates; none iff it is sufficient."""

    def __init__(
        self, attribute_count: int, separate: Callable[[int], ViolatedInequalities], context: SolveContext
    ) -> None:
        self.attribute_count, self.separate, self.context = attribute_count, separate, context
        self.coefficients, self.rhs = np.empty((0, attribute_count), np.int16), np.empty(0, np.int64)
        self.pairs = np.empty(0, np.uint64)
        self.tie_count = self.truncation_count = self.separation_work = 0
        # Batches of inequalities that are likely to be violated, and the work of finding one.
        self.reserve: Iterator[ViolatedInequalities] = iter(())
        self.reserve_cost = 0
        self.sufficient_sets = deque[int](maxlen=_MAX_SUFFICIENT_SETS)  # Showing sufficiency visits all row pairs.

    def add(self, violated: ViolatedInequalities) -> None:
        """Store `violated`. If the pool is full, only its oldest inequalities stay, up to half of its capacity."""
        capacity = max(_MAX_POOL_CELLS // max(self.attribute_count, 1), len(violated.pairs))
        coefficients = np.ceil(np.minimum(violated.coefficients, 1) * _SCALE).astype(np.int16)
        rhs = np.full(len(coefficients), max(math.floor(_SCALE * (1 - violated.tolerance)), 0))
        retained = slice(None if len(self.rhs) + len(rhs) <= capacity else (capacity - len(rhs)) // 2)
        self.coefficients = np.concatenate([self.coefficients[retained], coefficients])
        self.rhs = np.concatenate([self.rhs[retained], rhs])
        self.pairs = np.concatenate([self.pairs[retained], violated.pairs])
        self.truncation_count += retained.stop is not None
        self.context.add_work(cost_model.estimate_coefficient_scan(coefficients.size, self.coefficients.size))

    def load_reserve(self) -> None:
        """Store the next batch of `reserve`, once separation has taken as much work as that does."""
        if self.separation_work >= self.reserve_cost and (inequalities := next(self.reserve, None)):
            self.add(inequalities)
            self.separation_work, self.reserve_cost = 0, 2 * self.reserve_cost

    def compute_deficits(self, selected: int) -> Int64Array:
        """Return each right-hand side minus the coefficients of `selected`. A positive deficit is a violation."""
        attributes, deficits = np.array(masks.list_set_bits(selected), np.int64), np.empty(len(self.rhs), np.int64)
        kernels.compute_deficits(self.coefficients.reshape(-1), self.attribute_count, self.rhs, attributes, deficits)
        self.context.add_work(cost_model.estimate_filter(len(deficits) * len(attributes) // 2))
        return deficits


@dataclass(eq=False)
class InequalityClauses(Constraint):
    """Inequalities that the solver sees only as clauses. That loses nothing if every coefficient is 0 or 1."""

    pool: InequalityPool
    selected: int

    def __post_init__(self) -> None:
        self.attribute_count, self.context = self.pool.attribute_count, self.pool.context

    def condition_on(self, selected: int) -> Self:
        return type(self)(self.pool, self.selected | selected)

    @cached_property
    def is_satisfied(self) -> bool:
        pool = self.pool
        if any(not sufficient & ~self.selected for sufficient in pool.sufficient_sets):
            return True
        if pool.compute_deficits(self.selected).max(initial=0) > 0:
            return False
        start_work, violated = self.context.work, pool.separate(self.selected)
        pool.separation_work += self.context.work - start_work
        if len(violated.pairs):
            pool.add(violated)
        else:
            pool.sufficient_sets.append(self.selected)
        return not len(violated.pairs)

    def find_violated_clauses(self) -> Clauses:
        if self.is_satisfied:
            return Clauses.from_ints(self.attribute_count)
        pool = self.pool
        if (deficits := pool.compute_deficits(self.selected)).max(initial=0) <= 0:
            pool.tie_count += 1  # The violation is below the rounding error, so any positive coefficient may repair it.
            violated = pool.separate(self.selected)
            return self._build_clauses(violated.get_support(), violated.pairs)
        max_count = _MAX_DERIVED_CLAUSES if isinstance(self, NativeConstraint) else SAMPLE_SIZE
        max_count = max(min(max_count, _MAX_DERIVED_CELLS // self.attribute_count), 1)
        indices = np.flatnonzero(deficits > 0)
        indices = indices[np.argsort(-deficits[indices], kind="stable")[:max_count]]
        coefficients = pool.coefficients[indices].astype(np.int64)
        coefficients[:, masks.list_set_bits(self.selected)] = 0
        ascending = np.sort(coefficients, axis=1)
        # The clause omits the smallest coefficients, as many as together stay below the deficit.
        omitted_counts = np.count_nonzero(ascending.cumsum(axis=1) < deficits[indices, None], axis=1)
        ascending = np.append(ascending, np.full((len(indices), 1), 2 * _SCALE), axis=1)
        thresholds = ascending[range(len(indices)), omitted_counts]
        self.context.add_work(cost_model.estimate_clause_derivation(coefficients.size))
        return self._build_clauses(coefficients >= thresholds[:, None], pool.pairs[indices])

    def _build_clauses(self, literals: BoolArray, pairs: UInt64Array) -> Clauses:
        unselected = ~masks.to_words(self.selected, masks.count_words(self.attribute_count))
        return Clauses(self.attribute_count, masks.from_bool_matrix(literals) & unselected, pairs).sort_by_length()


@dataclass(eq=False)
class PseudoBooleanConstraint(InequalityClauses, NativeConstraint):
    """Inequalities on which the engine `search` branches directly."""

    def create_kernel(self, attributes: Int64Array) -> SearchKernel:
        return _PseudoBooleanKernel(self, attributes)

    def estimate_flips(self, attributes: Int64Array) -> Float64Array:
        """Count the stored inequalities that each set violates."""
        pool, selected = self.pool, np.array(masks.list_set_bits(self.selected), np.int64)
        counts = np.zeros(len(attributes), np.int64)
        arguments = pool.coefficients.reshape(-1), pool.attribute_count, pool.rhs, selected, attributes
        work = kernels.count_flip_violations(*arguments, bool(self.selected >> int(attributes[0]) & 1), counts)
        self.context.add_work(cost_model.estimate_scoring(work))
        return counts.astype(np.float64)

    def iter_critical_attributes(self, sufficient: int) -> Iterator[int]:
        """An attribute whose coefficient exceeds the slack of a stored inequality is critical, and needs no test."""
        pool, critical = self.pool, 0
        while True:
            slacks = -pool.compute_deficits(self.selected | sufficient)
            self.context.add_work(cost_model.estimate_coefficient_scan(0, pool.coefficients.size))
            exceeds_slack = (pool.coefficients > slacks.clip(max=_SCALE).astype(np.int16)[:, None]).any(axis=0)
            previous = critical
            critical = masks.to_mask(np.flatnonzero(exceeds_slack).tolist()) & sufficient & ~self.selected
            # A failed test stores more inequalities, which may show more critical attributes.
            if not critical & ~previous or self.condition_on(critical).is_satisfied:
                break
        if critical:
            yield critical
        yield from (self.condition_on(critical) if critical else self)._iter_critical(sufficient ^ critical)


class _PseudoBooleanKernel:
    """The `SearchKernel` on the stored inequalities that `selected` violates."""

    search, competes_with_learning, has_bound = staticmethod(kernels.search_pseudo_boolean), False, False

    def __init__(self, constraint: PseudoBooleanConstraint, attributes: Int64Array) -> None:
        self._constraint, self._pool, self._attributes = constraint, constraint.pool, attributes
        self._stride, self._truncation_count = 64 * masks.count_words(len(attributes) + 1), -1
        self._read_count = self._sorted_count = 0  # Of the pool's inequalities.

    def attach_checkpoint(self, checkpoint: CheckpointScope) -> None:
        """Store nothing: the search separates the inequalities again as it needs them."""

    def exclude(self, cover: int) -> bool:
        if self._pool.truncation_count:  # A full pool may drop the inequality again, so only a clause ensures progress.
            return False
        constraint = self._constraint.condition_on(masks.scatter_bits(cover, self._attributes))
        return not constraint.is_satisfied and bool((self._pool.compute_deficits(constraint.selected) > 0).any())

    def refresh(self, max_picks: int) -> None:
        """New inequalities go to the end of the list. After some growth, all are sorted again."""
        pool, stride = self._pool, self._stride
        self.guide_word_count = GUIDE_WORDS * (pool.tie_count > _MAX_UNGUIDED_TIES)
        pool.load_reserve()
        if self._truncation_count != pool.truncation_count or len(pool.rhs) > _MAX_UNSORTED_GROWTH * self._sorted_count:
            self._truncation_count, self._read_count, self._sorted_count = pool.truncation_count, 0, len(pool.rhs)
            capacity = int(_MAX_UNSORTED_GROWTH * len(pool.rhs))
            self._packed = masks.allocate_aligned_words(capacity * stride // 4).view(np.int16)
            self._root_list = np.empty(0, np.uint64)
        elif self._read_count == len(pool.rhs):
            return
        deficits = pool.compute_deficits(self._constraint.selected)[self._read_count :]
        coefficients = pool.coefficients[self._read_count :][deficits > 0].take(self._attributes, axis=1)
        deficits, start = deficits[deficits > 0], len(self._root_list)
        tightest_first = np.argsort(coefficients.sum(axis=1, dtype=np.int64) / deficits, kind="stable")
        indices = np.arange(start, start + len(deficits))
        self._packed.reshape(-1, stride)[indices, : len(self._attributes)] = coefficients[tightest_first]
        entries = indices * stride << DEFICIT_BITS | deficits[tightest_first]
        self._root_list = np.concatenate([self._root_list, entries.astype(np.uint64)])
        self.get_state: Callable[..., object] = partial(_create_state, self._packed, self._root_list)
        self.max_list_length, self._read_count = len(self._root_list), len(pool.rhs)
        pool.context.add_work(cost_model.estimate_coefficient_scan(0, 8 * coefficients.size))


def _create_state(coefficients: Int16Array, root_list: UInt64Array, lists: UInt64Array, frames: Int64Matrix) -> object:
    sort_buffer = np.empty(kernels.MAX_SORTED_COEFFICIENTS, np.int64)
    return kernels.PseudoBooleanState(coefficients, root_list, lists, frames, sort_buffer)
