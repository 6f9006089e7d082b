"""Multicover constraints: a set has `min_count` attributes of each clause, or all those of a shorter clause.

The clauses of at most `min_count` attributes make up the core. Each other clause is a row with the right-hand side
`min_count`, so a row absorbs its supersets as a clause does. Rows are generated lazily.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from satreduce import limits
from satreduce.kernels.compiler import Float64Array, Int64Array, Int64Matrix, UInt64Array, UInt64Matrix
from satreduce.kernels.constraints import multicover as kernels
from satreduce.kernels.constraints.deficit_lists import DEFICIT_BITS
from satreduce.runtime import cost_model
from satreduce.runtime.checkpoint.scope import CheckpointScope
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.solver.cnf import masks
from satreduce.solver.cnf.absorption import ShortestClauseCollector, absorb
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.constraints.base import SAMPLE_SIZE, CoverRows, NativeConstraint, SearchKernel
from satreduce.solver.constraints.clauses import ClauseConstraint
from satreduce.solver.constraints.short_clauses import iter_short_clauses

_MAX_SUFFICIENT_SETS = 16
_SAMPLE_ROWS, _ROWS_PER_SEPARATION = 8192, 512  # One separation finds and keeps this many.
_FIRST_SCAN_CAPACITY, _WORK_PER_STORED_WORD = 2**12, 100
_MIN_CORE_FACTOR = 5  # A core of this many times `min_count` attributes rules out most clauses of a scan.
_IMMEDIATE_SCAN_WORK, _MAX_EXPANSION_SCAN_WORK = MILLISECOND, 200 * MILLISECOND


@dataclass
class _CriticalClauses:
    """A few `clauses` whose union is that of all that were added. `undecided` has the other attributes."""

    clauses: Clauses
    undecided: int

    def add(self, batch: Clauses) -> bool:
        """Return whether `batch` has a new attribute."""
        previous = self.undecided
        while new_attributes := batch.get_attributes() & self.undecided:
            clause = batch[np.argmax(batch.count_members(new_attributes), keepdims=True)]
            self.clauses = Clauses.concatenate([self.clauses, clause])
            self.undecided &= ~clause.get_attributes()
        return self.undecided != previous


class RowPool:
    """The rows of `source` that are known so far. If `is_complete`, they and the core are equivalent to all."""

    def __init__(self, source: ClauseConstraint, min_count: int) -> None:
        self.source, self.min_count, self.context = source, min_count, source.context
        self.rows, self.is_complete = Clauses.from_ints(source.attribute_count), False
        self._all_attributes = (1 << source.attribute_count) - 1
        self._sufficient_sets = deque([self._all_attributes], _MAX_SUFFICIENT_SETS)
        self._capacity, self._size_after_absorption = _FIRST_SCAN_CAPACITY, 0
        self._scan_due_work = self.context.work + source.scan_cost - _IMMEDIATE_SCAN_WORK

    @cached_property
    def core_clauses(self) -> Clauses:
        """Clauses of at most `min_count` attributes, whose union is that of all such clauses."""
        context, critical = self.context, _CriticalClauses(self.rows[:0], self._all_attributes)
        start_work = progress_work = context.work
        for batch in iter_short_clauses(self.source, self._all_attributes, self.min_count):
            progress_work = context.work if critical.add(batch) else progress_work
            if not critical.undecided:
                break
            # With most attributes in the core, one search with a lower count finds the rest of it, and the rows.
            if (
                2 * critical.undecided.bit_count() < batch.attribute_count
                and context.work > 2 * progress_work - start_work
            ):
                core = self._all_attributes ^ critical.undecided
                self._collect_rows(core, self._capacity, critical)
                break
        return critical.clauses

    @cached_property
    def core(self) -> int:
        return self.core_clauses.get_attributes()

    def find_critical_attributes(self, sufficient: int, undecided: int) -> int:
        """Return those of `undecided`, which is outside the core, that `sufficient` cannot lose."""
        critical = self.rows[self.compute_deficits(sufficient) == 0].get_attributes()
        if undecided & ~critical and not self.is_complete and sufficient != self._all_attributes:
            for batch in iter_short_clauses(self.source, sufficient, self.min_count):
                if not undecided & ~(critical := critical | batch.get_attributes()):
                    break
        return undecided & critical

    def compute_deficits(self, selected: int) -> Int64Array:
        """Return how many more attributes each row needs. The result is negative where it has a surplus."""
        self.context.add_work(cost_model.estimate_filter(self.rows.masks.size))
        return self.min_count - self.rows.count_members(selected)

    def separate_rows(self, selected: int) -> bool:
        """Add some rows that `selected`, which has the core and satisfies `rows`, violates. Return whether any does."""
        if self.is_complete or any(not sufficient & ~selected for sufficient in self._sufficient_sets):
            return False
        if self.scan_if_due():
            return bool(self.compute_deficits(selected).max(initial=0) > 0) or self.separate_rows(selected)
        violated = self.rows[:0]
        for batch in iter_short_clauses(self.source, selected, self.min_count - 1):
            violated = Clauses.concatenate([violated, batch[batch.get_lengths() > self.min_count]])
            if len(violated) * violated.word_count >= _SAMPLE_ROWS:
                break
        if violated:
            self._add_rows(absorb(violated, self.context, exact=False)[:_ROWS_PER_SEPARATION])
        else:
            self._sufficient_sets.append(selected)
        return bool(violated)

    def scan_if_due(self, capacity: int | None = None) -> bool:
        """Scan for the shortest rows, once the work since the last scan matches the cost of one, or with `capacity`."""
        source, context, core = self.source, self.context, self.core
        if self.is_complete or (capacity is None and context.work < self._scan_due_work):
            return False
        self._collect_rows(core, capacity or self._capacity)
        self._capacity *= 8
        cost = 4 * source.scan_cost + self._capacity * self.rows.word_count * _WORK_PER_STORED_WORD
        self._scan_due_work = context.work + cost if self._capacity <= source.max_clause_count else math.inf
        return True

    def _collect_rows(self, core: int, capacity: int, critical: _CriticalClauses | None = None) -> None:
        """Add the shortest rows that `core`, a part of the core, violates. `critical` gets the shorter clauses."""
        source, min_count = self.source, self.min_count
        collector = ShortestClauseCollector(source.attribute_count, 0, capacity, self.context)
        if critical or core.bit_count() >= _MIN_CORE_FACTOR * min_count:
            batches = iter_short_clauses(source, core, min_count - 1)
        else:
            all_batches = source.iter_clauses(self._all_attributes, lambda: collector.max_length)
            batches = (batch[batch.count_members(core) < min_count] if core else batch for batch in all_batches)
        for batch in batches:
            is_row = batch.get_lengths() > min_count
            if critical and critical.add(batch[~is_row]) and not critical.undecided:
                return
            collector.add(batch[is_row])
            self.context.add_work(cost_model.estimate_filter(4 * batch.masks.size))
        rows, is_complete = collector.get_result()
        self._add_rows(rows)
        self.is_complete = is_complete

    def _add_rows(self, rows: Clauses) -> None:
        self.rows = Clauses.concatenate([self.rows, rows])
        if len(self.rows) > 2 * self._size_after_absorption:
            self.rows = absorb(self.rows, self.context, exact=False)
            self._size_after_absorption = len(self.rows)


@dataclass(eq=False)
class MulticoverConstraint(NativeConstraint):
    """The constraint of `pool`, which all results of `condition_on` share."""

    pool: RowPool
    selected: int = 0

    def __post_init__(self) -> None:
        self.attribute_count, self.context = self.pool.source.attribute_count, self.pool.context
        self._projection: tuple[Clauses, Int64Array, CoverRows] | None = None  # The last result, with its inputs.

    def condition_on(self, selected: int) -> Self:
        return type(self)(self.pool, self.selected | selected)

    @cached_property
    def is_satisfied(self) -> bool:
        pool = self.pool
        if self.selected.bit_count() == self.attribute_count:  # This answer must not wait for the core.
            return True
        if pool.core & ~self.selected or pool.compute_deficits(self.selected).max(initial=0) > 0:
            return False
        return not pool.separate_rows(self.selected)

    def find_violated_clauses(self) -> Clauses:
        """A row that lacks d attributes implies the clause of its unselected ones, without any d - 1 of them."""
        if self.is_satisfied:
            return Clauses.from_ints(self.attribute_count)
        rows, deficits = self._list_violated_rows()
        best = np.argsort(rows.get_lengths() - deficits, kind="stable")[:SAMPLE_SIZE]
        rows, deficits = rows[best], deficits[best]
        members = masks.to_bool_matrix(rows.masks, self.attribute_count)
        members &= members[:, ::-1].cumsum(axis=1)[:, ::-1] >= deficits[:, None]
        self.context.add_work(cost_model.estimate_clause_derivation(members.size // 4))
        return Clauses(self.attribute_count, masks.from_bool_matrix(members), rows.pairs)

    def _list_violated_rows(self) -> CoverRows:
        """Return the known rows and the clauses of the core that have a deficit, without their selected attributes."""
        pool, rows = self.pool, self.pool.rows
        deficits = pool.compute_deficits(self.selected)
        if pool.core & ~self.selected:
            rows = Clauses.concatenate([rows, pool.core_clauses])
            deficits = np.append(deficits, pool.core_clauses.count_members(pool.core & ~self.selected))
        rows = rows[deficits > 0]
        rows.masks[:] &= ~masks.to_words(self.selected, rows.word_count)
        return CoverRows(rows, deficits[deficits > 0])

    def list_cover_rows(self, attributes: Int64Array) -> CoverRows:
        self.pool.scan_if_due()
        cached = self._projection
        if not (cached and cached[0] is self.pool.rows and np.array_equal(cached[1], attributes)):
            rows, deficits = self._list_violated_rows()
            rows = rows.project_onto(attributes)
            order = np.argsort(rows.get_lengths() / deficits, kind="stable")
            self.context.add_work(cost_model.estimate_renumbering(2 * rows.masks.size))
            self._projection = cached = self.pool.rows, attributes, CoverRows(rows[order], deficits[order])
        return cached[2]

    def iter_critical_attributes(self, sufficient: int) -> Iterator[int]:
        pool, optional = self.pool, sufficient & ~self.selected
        if critical := optional & pool.core | pool.find_critical_attributes(
            self.selected | optional, optional & ~pool.core
        ):
            yield critical

    def estimate_flips(self, attributes: Int64Array) -> Float64Array:
        """Sum the deficits of the known rows."""
        deficits, is_removal = self.pool.compute_deficits(self.selected), self.selected >> int(attributes[0]) & 1
        affected = self.pool.rows[deficits + is_removal > 0]
        self.context.add_work(cost_model.estimate_renumbering(affected.masks.size // 4))
        changes = masks.count_bits(affected.transpose()[attributes]) * (1.0 if is_removal else -1.0)
        return np.asarray(deficits.clip(0).sum() + changes)

    def create_kernel(self, attributes: Int64Array) -> SearchKernel:
        return _MulticoverKernel(self, attributes)

    def expand_clauses(self) -> Clauses | None:
        pool, capacity = self.pool, min(limits.MAX_CLAUSES, self.pool.source.max_clause_count)
        if pool.source.scan_cost <= _MAX_EXPANSION_SCAN_WORK:
            pool.scan_if_due(capacity)
        if not pool.is_complete:
            return None
        rows, deficits = self._list_violated_rows()
        parts = []
        while rows:  # A row with the deficit d is equivalent to its subsets of one attribute less, with d - 1.
            parts.append(rows[deficits == 1])
            rows, deficits = rows[deficits > 1], deficits[deficits > 1]
            if (lengths := rows.get_lengths()).sum() + sum(map(len, parts)) > capacity:
                return None
            attributes, indices = masks.flatten_sets(rows.masks)[0], np.repeat(np.arange(len(rows)), lengths)
            rows, deficits = rows[indices], deficits[indices] - 1
            rows.masks[np.arange(len(rows)), attributes >> 6] ^= np.uint64(1) << (attributes & 63).astype(np.uint64)
            self.context.add_work(cost_model.estimate_renumbering(rows.masks.size))
        return absorb(Clauses.concatenate([rows, *parts]), self.context, exact=False)


class _MulticoverKernel:
    """The `SearchKernel` on the known rows that `constraint` violates."""

    search, competes_with_learning, has_bound = staticmethod(kernels.search_multicover), True, True
    guide_word_count = max_list_length = 0

    def __init__(self, constraint: MulticoverConstraint, attributes: Int64Array) -> None:
        self._constraint, self._attributes = constraint, attributes
        self._rows: CoverRows | None = None

    def attach_checkpoint(self, checkpoint: CheckpointScope) -> None:
        """Store nothing: the search separates the rows again as it needs them."""

    def exclude(self, cover: int) -> bool:
        return not self._constraint.condition_on(masks.scatter_bits(cover, self._attributes)).is_satisfied

    def refresh(self, max_picks: int) -> None:
        if (rows := self._constraint.list_cover_rows(self._attributes)) is self._rows:
            return
        self._rows, (clauses, deficits) = rows, rows
        padded = np.zeros((len(clauses), masks.count_words(len(self._attributes) + 1)), np.uint64)
        padded[:, : clauses.word_count] = clauses.masks
        entries = (np.arange(0, padded.size, padded.shape[1]) << DEFICIT_BITS | deficits).astype(np.uint64)
        self.get_state: Callable[..., object] = partial(_create_state, padded, entries)
        self.max_list_length = len(entries)


def _create_state(rows: UInt64Matrix, root_list: UInt64Array, lists: UInt64Array, frames: Int64Matrix) -> object:
    return kernels.MulticoverState(rows.ravel(), root_list, lists, frames, np.empty(rows.shape[1], np.uint64))
