"""Absorption, or subsumption: a clause that contains another adds nothing to the formula.

As in SAT preprocessors, a one-word signature rules out most pairs of clauses before they are compared.
"""

import math
from functools import reduce
from typing import Any

import numpy as np

from satreduce.kernels.compiler import BoolArray, UInt64Array, UInt64Matrix
from satreduce.kernels.sets import TRANSPOSED_BLOCK_SIZE, drop_supersets
from satreduce.kernels.simd import LANES
from satreduce.runtime import cost_model
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.clauses import Clauses

_MIN_BATCH_SIZE = 1024
_MAX_STEPS_PER_DROPPED_CLAUSE = 300  # Inexact absorption tests fewer absorbers once it needs more steps than this.


class _AbsorptionFilter:
    """Drops the sets that contain one of the first `clauses`: any of them if `exact`, else an adaptive number."""

    def __init__(self, clauses: Clauses, context: SolveContext, exact: bool) -> None:
        self._clauses, self._context, self._exact = clauses, context, exact
        self._absorber_count = len(clauses) if exact else 256
        # A signature is the OR, or for dense clauses the AND, of as many words as leave about half of its bits set.
        density = clauses[:64].get_lengths().mean() / clauses.attribute_count if len(clauses) else 0.5
        density = min(max(density, 1e-9), 0.999)
        self._combine = np.bitwise_or if density < 0.5 else np.bitwise_and
        max_words = clauses.word_count if density < 0.5 else clauses.attribute_count // 64
        self._signature_words = max(min(int(0.6 / min(density, 1 - density)), max_words), 1)
        self._signature_count = self._transposed_count = 0
        self._signatures = np.zeros(len(clauses) + 2 * LANES, np.uint64)
        self._transposed = np.zeros(len(clauses) + TRANSPOSED_BLOCK_SIZE + LANES, np.uint64)

    def _compute_signatures(self, sets: UInt64Matrix) -> UInt64Array:
        if self._signature_words > 8:
            return np.asarray(self._combine.reduce(sets[:, : self._signature_words], axis=1))
        return np.ascontiguousarray(reduce(self._combine, sets.T[: self._signature_words]))  # Faster on few words.

    def compact(self, sets: UInt64Matrix, tags: UInt64Array, capacity: int) -> int:
        """Move the unabsorbed `sets` and their `tags` to the front, and return their number. Stop past `capacity`."""
        absorbers, signatures = self._clauses.masks, self._compute_signatures(sets)
        in_place, count, start = sets is absorbers, 0, 0
        while start < len(sets) and count <= capacity:
            limit, previous_count = min(self._absorber_count, len(absorbers)), count
            if not in_place and self._signature_count < limit:
                self._signatures[:limit], self._signature_count = self._compute_signatures(absorbers[:limit]), limit
            stop = min(len(sets), start + min(capacity + 1, max(_MIN_BATCH_SIZE, 2**24 // (limit + 256))))
            index = absorbers, self._clauses.attribute_count, self._signatures, self._transposed, self._transposed_count
            arguments: Any = *index, limit, sets, signatures, tags, count, start, stop, in_place
            count, self._transposed_count, stop, steps = drop_supersets(*arguments)
            self._context.add_work(cost_model.estimate_absorption(steps, stop - start, (stop - start) * sets.shape[1]))
            if not self._exact:
                dropped_count, absorber_count = stop - start - (count - previous_count), self._absorber_count
                is_effective = steps < _MAX_STEPS_PER_DROPPED_CLAUSE * (dropped_count + 1)
                self._absorber_count = min(2 * absorber_count, 2**16) if is_effective else max(absorber_count // 2, 32)
            start = stop
        return count


def absorb(clauses: Clauses, context: SolveContext, *, exact: bool = True, capacity: int | None = None) -> Clauses:
    """Return the unabsorbed `clauses`, shortest first. Unless `exact`, some absorbed ones may remain.

    A result that is longer than `capacity` may be truncated.
    """
    ordered = clauses.sort_by_length()
    context.add_work(cost_model.estimate_sort(len(ordered), ordered.masks.size))
    limit = len(ordered) if capacity is None else capacity
    return ordered[: _AbsorptionFilter(ordered, context, exact).compact(ordered.masks, ordered.pairs, limit)]


def check_covers(sets: UInt64Matrix, clauses: Clauses, context: SolveContext) -> BoolArray:
    """Return whether each of `sets` covers `clauses`, which is when its complement contains no clause."""
    indices, is_cover = np.arange(len(sets), dtype=np.uint64), np.zeros(len(sets), np.bool_)
    count = _AbsorptionFilter(clauses, context, exact=True).compact(~sets, indices, len(sets))
    is_cover[indices[:count]] = True
    return is_cover


class ShortestClauseCollector:
    """Keeps the shortest `capacity` unabsorbed clauses of a stream, none of which contains an attribute of `selected`.

    Once the work exceeds `work_limit`, it lowers `max_length` repeatedly, and the result is incomplete.
    """

    def __init__(
        self, attribute_count: int, selected: int, capacity: int, context: SolveContext, work_limit: float = math.inf
    ) -> None:
        self.max_length = attribute_count  # A producer may skip longer clauses, since they would be dropped.
        self._free_count, self._capacity, self._context = attribute_count - selected.bit_count(), capacity, context
        self._work_limit, self._next_cutoff_work, self._is_complete = work_limit, context.work + work_limit, True
        self._clauses, self._pending = Clauses.from_ints(attribute_count), list[Clauses]()
        self._filter: _AbsorptionFilter | None = None

    def add(self, batch: Clauses) -> None:
        """Collect `batch`, and overwrite its arrays."""
        if self._context.work > self._next_cutoff_work and batch:  # Halve the rate of clauses.
            self.max_length, self._is_complete = int(np.median(batch.get_lengths())) - 1, False
            self._next_cutoff_work += self._work_limit / 4
        count = self._filter.compact(batch.masks, batch.pairs, len(batch)) if self._filter else len(batch)
        self._pending.append(Clauses.concatenate([batch[:count]]))
        if sum(map(len, self._pending)) > max(len(self._clauses), 2 * _MIN_BATCH_SIZE):
            self._merge_pending()

    def get_result(self) -> tuple[Clauses, bool]:
        """Return the clauses, shortest first, and whether they are equivalent to the whole stream."""
        if self._pending:
            self._merge_pending()
        return self._clauses, self._is_complete

    def _merge_pending(self) -> None:
        clauses = Clauses.concatenate([self._clauses, *self._pending])
        clauses = absorb(clauses, self._context, exact=False, capacity=self._capacity)
        if len(clauses) > self._capacity:
            clauses, self._is_complete = clauses[: self._capacity], False
            self.max_length = min(self.max_length, int(clauses[-1:].get_lengths()[0]) - 1)
        # If a clause omits fewer attributes than any cover has, those miss a collected clause, which then absorbs it.
        min_cover_size = len(clauses[: 64 // clauses.word_count + 1].find_disjoint())
        if min_cover_size == 1 and not np.bitwise_and.reduce(clauses.masks[:4096], axis=0).any():
            min_cover_size = 2
        self.max_length = min(self.max_length, self._free_count - min_cover_size)
        self._clauses, self._pending = clauses, []
        self._filter = _AbsorptionFilter(clauses, self._context, exact=False)
