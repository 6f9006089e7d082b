"""The clauses known so far, for the implicit hitting set method (Moreno-Centeno and Karp, 2013).

The whole formula is too large to store. So a cover of the known clauses is tested on the constraint, and if it is
insufficient, some clauses that it violates are added to the pool.
"""

import math
from copy import copy

from satreduce.kernels.compiler import Int64Array
from satreduce.runtime.checkpoint.scope import CheckpointScope, schema
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.solver.cnf.absorption import absorb
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.constraints.base import SAMPLE_SIZE, Constraint
from satreduce.solver.constraints.clauses import ClauseConstraint, ExplicitClauses, filter_uncovered

_FIRST_SCAN_CAPACITY = 2**14
_IMMEDIATE_SCAN_WORK = 2 * MILLISECOND  # A first scan that costs no more than this happens at once.
_SCAN_WORK_MARGIN = 30 * MILLISECOND
_WORK_PER_STORED_WORD = 100
_MIN_REFINEMENTS = 12  # With fewer refinements since the last scan, the pool is good and the next scan waits longer.


class ClausePool:
    """Some clauses that `constraint` implies, roughly shortest first. A lower bound for them holds for `constraint`.

    If `is_complete`, they are equivalent to it. Within one `version`, clauses are only appended, so an engine need only
    read the new ones.
    """

    def __init__(self, constraint: Constraint) -> None:
        self.constraint, self.context = constraint, constraint.context
        self.is_complete = self._is_exhausted = False  # Exhausted: a scan has used the maximum capacity.
        self.version = self._size_after_absorption = 0
        self.complete_below_length = 0  # The pool implies every clause that is shorter than this.
        self._buffer = self.clauses = Clauses.from_ints(constraint.attribute_count)  # `clauses` is a prefix of it.
        self._scan_capacity = _FIRST_SCAN_CAPACITY // (1 if self.clauses.word_count <= 16 else 4)
        self._work_at_scan = self.context.work - _IMMEDIATE_SCAN_WORK
        self._scan_count = self._refinement_count = 0  # The refinements are counted since the last scan.
        if isinstance(constraint, ExplicitClauses):
            self.is_complete = True
            self._replace_clauses(constraint.clauses)
        self.load_more_clauses()

    def project_onto(self, attributes: Int64Array) -> ClausePool:
        """Return a copy in which attribute i is `attributes[i]`. They must include every attribute in any clause."""
        projected = copy(self)
        projected.constraint = self.constraint.project_onto(attributes)
        projected._replace_clauses(self.clauses.project_onto(attributes))
        return projected

    def attach_checkpoint(self, checkpoint: CheckpointScope) -> None:
        """Store the pool in `checkpoint` from now on, and restore it if it is there."""
        if state := checkpoint.register_state(self._export_state):
            self._buffer = self.clauses = Clauses.from_state(state.clauses)
            self.is_complete, self._is_exhausted, self.version = state.is_complete, state.is_exhausted, state.version
            self.complete_below_length, self._scan_capacity = state.complete_below_length, state.scan_capacity
            self._size_after_absorption, self._work_at_scan = state.size_after_absorption, state.work_at_scan
            self._scan_count, self._refinement_count = state.scan_count, state.refinement_count

    def _export_state(self) -> schema.ClausePoolState:
        return schema.ClausePoolState(
            clauses=self.clauses.export_state(),
            is_complete=self.is_complete,
            version=self.version,
            complete_below_length=self.complete_below_length,
            size_after_absorption=self._size_after_absorption,
            scan_capacity=self._scan_capacity,
            work_at_scan=self._work_at_scan,
            is_exhausted=self._is_exhausted,
            scan_count=self._scan_count,
            refinement_count=self._refinement_count,
        )

    def find_violated_clauses(self, selected: int) -> Clauses:
        """Return short clauses that `selected` violates, none iff it is sufficient. New ones join the pool."""
        violated = filter_uncovered(self.clauses, selected, self.context)
        if violated or self.is_complete:
            return violated[:SAMPLE_SIZE]
        violated = self.constraint.condition_on(selected).find_violated_clauses()
        self.add(violated)
        return violated

    def add(self, clauses: Clauses) -> None:
        """Append `clauses`. Whenever the pool has doubled, drop absorbed clauses and start a new version."""
        self._refinement_count += bool(clauses)
        start, stop = len(self.clauses), len(self.clauses) + len(clauses)
        if stop > 2 * self._size_after_absorption + 16:
            self._replace_clauses(absorb(Clauses.concatenate([self.clauses, clauses]), self.context, exact=False))
        elif clauses:
            if stop > len(self._buffer):  # The last part is only spare capacity.
                self._buffer = Clauses.concatenate([self.clauses, clauses, self.clauses[: start // 2]])
            self._buffer.masks[start:stop], self._buffer.pairs[start:stop] = clauses.masks, clauses.pairs
            self.clauses = self._buffer[:stop]

    def load_more_clauses(self, *, force: bool = False) -> bool:
        """Scan the constraint for its shortest clauses, once the work since the last scan matches the cost of one.

        So an easy problem never pays for a scan, and a hard one pays a bounded fraction of its work. With `force`, the
        scan does not wait. Return whether there was a scan.
        """
        constraint = self.constraint
        if self.is_complete or self._is_exhausted or not isinstance(constraint, ClauseConstraint):
            return False
        capacity, cost = min(self._scan_capacity, constraint.max_clause_count), constraint.scan_cost
        if self._scan_count:
            cost = 2 * cost + capacity * self.clauses.word_count * _WORK_PER_STORED_WORD
            cost *= 8 if self._refinement_count < _MIN_REFINEMENTS else 1
        if self.context.work - self._work_at_scan < cost and not force:
            return False
        is_last = capacity >= constraint.max_clause_count
        work_limit = math.inf if is_last else 2 * cost + _SCAN_WORK_MARGIN
        clauses, self.is_complete = constraint.scan_clauses(capacity, work_limit)
        if self.is_complete:
            self.complete_below_length = constraint.attribute_count + 1
        else:
            self.complete_below_length = int(clauses[-1:].get_lengths()[0])
            learnt = self.clauses[self.clauses.get_lengths() >= self.complete_below_length]
            clauses = Clauses.concatenate([clauses, learnt])
        self._replace_clauses(clauses)
        self._is_exhausted, self._scan_capacity, self._work_at_scan = is_last, 8 * capacity, self.context.work
        self._scan_count, self._refinement_count = self._scan_count + 1, 0
        return True

    def _replace_clauses(self, clauses: Clauses) -> None:
        self._buffer = self.clauses = clauses
        self._size_after_absorption = len(clauses)
        self.version += 1
