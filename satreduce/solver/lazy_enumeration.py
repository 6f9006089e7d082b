"""The minimal sufficient sets of a constraint whose clauses are not all known.

A minimal cover of the known clauses is a reduct if it is sufficient, and otherwise yields a new clause. When all the
requested covers of the known clauses are sufficient, there are no other reducts. HPIValid (Birnick and others, 2020)
finds keys in this way. One enumeration of a fixed set of known clauses is called a pass.
"""

from collections.abc import Generator

import numpy as np

from satreduce.kernels.compiler import BoolArray, UInt64Matrix
from satreduce.runtime import cost_model
from satreduce.runtime.checkpoint.scope import NO_CHECKPOINT, CheckpointScope, schema
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.absorption import check_covers
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.masks import count_bits, flatten_sets, to_int, to_matrix, transpose_sets
from satreduce.solver.constraints.base import Constraint
from satreduce.solver.constraints.clauses import expand_if_faster, get_scan_cost, list_all_clauses
from satreduce.solver.engines.interface import EnumerationRequest
from satreduce.solver.enumeration import EmittedCoverSet, enumerate_clause_covers
from satreduce.solver.exhaustive import enumerate_exhaustively
from satreduce.solver.instance import find_reduct
from satreduce.solver.native_enumeration import enumerate_natively
from satreduce.solver.pool import ClausePool
from satreduce.solver.scheduler import Steps

Enumeration = Generator[UInt64Matrix, None, bool]  # Yields batches of reducts, and returns whether it listed them all.

_MAX_STORED_COVERS = 20_000
_MAX_COVERS_PER_CHECK = 4096
_RECENT_CLAUSE_COUNT = 4096  # A cover is tested on the pool's newest clauses before it is tested on the constraint.
_MAX_COMPLETION_WORK = 2_000 * cost_model.MILLISECOND
_SCAN_WORK_PER_COVER = 8_000  # A batch is tested on explicit clauses if listing them costs no more than this.


class _LazyEnumerator:
    """Enumerates in passes over `pool`. A checkpoint stores the current pass, and a resumed run continues it."""

    def __init__(
        self, pool: ClausePool, request: EnumerationRequest, checkpoint: CheckpointScope = NO_CHECKPOINT
    ) -> None:
        self._pool, self._context, self._request, self._checkpoint = pool, pool.context, request, checkpoint
        self.emitted = EmittedCoverSet()
        self._clauses: Clauses | None = None  # Of the current pass, or None between passes.
        self._previous_clauses: Clauses | None = None  # Of the last pass that ran to its end.
        self._is_whole_formula, self._work_at_start = False, 0
        self._work_at_refutation: int | None = None  # When the current pass found its first insufficient cover.
        pool.attach_checkpoint(checkpoint)
        if state := checkpoint.register_state(self._export_state):
            self._clauses = Clauses.from_state(state.clauses) if state.clauses else None
            self._previous_clauses = Clauses.from_state(state.previous_clauses) if state.previous_clauses else None
            self._is_whole_formula, self._context.work = state.is_whole_formula, state.work
            self._work_at_start, self._work_at_refutation = state.work_at_start, state.work_at_refutation
            for covers in state.emitted_covers:
                self.emitted.add(covers)

    def _export_state(self) -> schema.EnumerationState:
        return schema.EnumerationState(
            clauses=None if self._clauses is None else self._clauses.export_state(),
            previous_clauses=None if self._previous_clauses is None else self._previous_clauses.export_state(),
            is_whole_formula=self._is_whole_formula,
            work_at_start=self._work_at_start,
            work_at_refutation=self._work_at_refutation,
            emitted_covers=self.emitted.batches,
            work=self._context.work,
        )

    def _iter_pass(self, engine: str) -> Steps[tuple[UInt64Matrix, Clauses]]:
        """Start or continue a pass. Yield batches of covers that were not yet emitted, with the pass's clauses."""
        if self._clauses is None:
            self._clauses, self._is_whole_formula = self._pool.clauses, self._pool.is_complete
            self._work_at_start, self._work_at_refutation = self._context.work, None
        clauses, batch_size = self._clauses, 16 + self.emitted.count  # The first covers are mostly insufficient.
        for covers in enumerate_clause_covers(clauses, self._request, engine, self._context, self._checkpoint):
            while True:
                batch_size = min(2 * batch_size, _MAX_COVERS_PER_CHECK)
                yield self.emitted.filter_new_covers(covers[:batch_size]), clauses
                if not len(covers := covers[batch_size:]):
                    break

    def _verify_covers(self, covers: UInt64Matrix, clauses: Clauses) -> UInt64Matrix:
        sufficient = covers if self._is_whole_formula else _filter_sufficient(covers, clauses, self._pool)
        if self._work_at_refutation is None and len(sufficient) < len(covers):
            self._work_at_refutation = self._context.work
        return sufficient

    def run_with_restarts(self, engine: str) -> Enumeration:
        """Start a new pass whenever the pool has improved, until it is complete or too many reducts must be stored."""
        pool, request, emitted = self._pool, self._request, self.emitted
        if not pool.is_complete and self._clauses is None:
            find_reduct(pool, request.weights)  # This gives the pool its first clauses.
        while not pool.is_complete and emitted.count < _MAX_STORED_COVERS:
            for covers, clauses in self._iter_pass(engine):
                reducts = self._verify_covers(covers, clauses)
                if len(covers) and not len(reducts) and request.optimum is None and request.max_size is None:
                    # Nearly all covers may be insufficient for a long time. Repairing one keeps results coming.
                    repaired = find_reduct(pool, request.weights, to_int(covers[-1]))
                    reducts = emitted.filter_new_covers(to_matrix([repaired], covers.shape[1]))
                emitted.add(reducts)
                yield reducts
                # A refuted pass continues until its work has doubled, which amortises the cost of restarts.
                refutation = self._work_at_refutation
                is_overdue = refutation is not None and pool.context.work >= 2 * refutation - self._work_at_start
                if pool.load_more_clauses() or is_overdue or emitted.count >= _MAX_STORED_COVERS:
                    break
            else:
                if self._work_at_refutation is None:
                    return True
            self._clauses = None
        return False

    def run_full_passes(self, engine: str) -> Steps[UInt64Matrix]:
        """Run each pass to its end, and store no reducts: the previous pass's minimal covers were already yielded."""
        while True:
            for covers, clauses in self._iter_pass(engine):
                if self._request.optimum is not None:  # A search within a weight bound also finds non-minimal covers.
                    covers = covers[_check_minimal(covers, clauses, self._context)]
                if self._previous_clauses is not None:
                    covers = covers[~_check_minimal(covers, self._previous_clauses, self._context)]
                yield self._verify_covers(covers, clauses)
                self._pool.load_more_clauses()
            if self._work_at_refutation is None:
                return
            self._previous_clauses, self._clauses = self._clauses, None


def enumerate_covers(constraint: Constraint, request: EnumerationRequest, engine: str) -> Steps[UInt64Matrix]:
    """Yield the requested minimal sufficient sets, each once and in bounded memory, in batches that may be empty."""
    if not constraint.is_monotone:
        yield from enumerate_exhaustively(constraint, request)
        return
    constraint = expand_if_faster(constraint) if request.optimum is None else constraint
    if batches := enumerate_natively(constraint, request, engine):
        yield from batches
        return
    enumerator = _LazyEnumerator(pool := ClausePool(constraint), request)
    if (yield from enumerator.run_with_restarts(engine)):
        return
    while get_scan_cost(constraint) < _MAX_COMPLETION_WORK and pool.load_more_clauses(force=True):
        pass
    if pool.is_complete:
        for covers in enumerate_clause_covers(pool.clauses, request, engine, pool.context):
            yield enumerator.emitted.filter_new_covers(covers)
    else:
        yield from enumerator.run_full_passes(engine)


def enumerate_until_complete(
    pool: ClausePool, request: EnumerationRequest, engine: str, checkpoint: CheckpointScope = NO_CHECKPOINT
) -> Enumeration:
    """Enumerate as `enumerate_covers` does, but return False as soon as `pool` is complete."""
    if pool.is_complete:
        return False
    enumerator = _LazyEnumerator(pool, request, checkpoint)
    if (yield from enumerator.run_with_restarts(engine)):
        return True
    # A checkpoint can store only the search engine's position, and without that a resumed pass would repeat sets.
    for reducts in () if pool.is_complete else enumerator.run_full_passes("search" if checkpoint else engine):
        yield reducts
        if pool.is_complete:
            break
    return not pool.is_complete


def _check_minimal(covers: UInt64Matrix, clauses: Clauses, context: SolveContext) -> BoolArray:
    """Return whether each cover of `clauses` stops being one when any attribute is removed."""
    attributes, cover_indices = flatten_sets(covers)[0], np.repeat(np.arange(len(covers)), count_bits(covers))
    subsets = covers[cover_indices]
    subsets[np.arange(len(subsets)), attributes >> 6] ^= np.uint64(1) << (attributes & 63).astype(np.uint64)
    is_minimal = np.ones(len(covers), np.bool_)
    is_minimal[cover_indices[check_covers(subsets, clauses, context)]] = False
    return is_minimal


def _filter_sufficient(covers: UInt64Matrix, clauses: Clauses, pool: ClausePool) -> UInt64Matrix:
    """Return the sufficient ones among `covers` of `clauses`. For each other cover, `pool` learns a violated clause.

    The covers are split recursively on their most frequent attribute, so that they share the work of conditioning.
    """
    sufficient, stack, context = [covers[:0]], [(pool.constraint, covers)], pool.context
    while stack:
        constraint, covers = stack.pop()
        if pool.clauses is not clauses:
            covers = covers[check_covers(covers, pool.clauses[-_RECENT_CLAUSE_COUNT:], context)]
        if not len(covers):
            continue
        common = np.bitwise_and.reduce(covers, axis=0)
        constraint = constraint.condition_on(to_int(common))
        if constraint.is_satisfied:
            sufficient.append(covers)
        elif len(covers) == 1:
            pool.add(constraint.find_violated_clauses())
        elif (uncovered := list_all_clauses(constraint, _SCAN_WORK_PER_COVER * len(covers))) is not None:
            is_sufficient = check_covers(covers, uncovered, context)
            sufficient.append(covers[is_sufficient])
            if not is_sufficient.all():
                pool.add(uncovered)
        else:
            attribute = int(count_bits(transpose_sets(covers & ~common, constraint.attribute_count)).argmax())
            has_attribute = covers[:, attribute // 64] & np.uint64(1 << attribute % 64) != 0
            stack += [(constraint, covers[~has_attribute]), (constraint, covers[has_attribute])]
            context.add_work(cost_model.COVER_BATCH_SPLIT)
    return np.concatenate(sufficient)
