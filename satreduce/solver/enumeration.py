"""The minimal covers of known clauses (hypergraph dualization), each once.

The engines race, so a cover that one has already reported is dropped when the other finds it.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from satreduce.kernels.compiler import BoolArray, UInt64Matrix
from satreduce.runtime.checkpoint.scope import NO_CHECKPOINT, CheckpointScope
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.absorption import absorb
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.masks import scatter_columns, to_ints, to_matrix
from satreduce.solver.cnf.presolve import Subformula, to_search_order
from satreduce.solver.engines.interface import EnumerationRequest
from satreduce.solver.portfolio import RACE_LENGTH, race_enumerations
from satreduce.solver.scheduler import Steps

_MAX_CLAUSES_TO_ABSORB = 2**15  # Beyond this, exact absorption may cost more than listing the covers.


class EmittedCoverSet:
    """The covers that were already reported. They are indexed only when a second enumeration needs to skip them."""

    def __init__(self) -> None:
        self.batches: list[UInt64Matrix] = []
        self._masks: set[int] = set()
        self.count = self._indexed_batch_count = 0

    @cached_property
    def _bloom_filter(self) -> BoolArray:
        return np.zeros(2**20, np.bool_)

    def add(self, covers: UInt64Matrix) -> None:
        if len(covers):
            self.batches.append(covers)
            self.count += len(covers)

    def filter_new_covers(self, covers: UInt64Matrix) -> UInt64Matrix:
        if not (self.count and len(covers)):
            return covers
        for batch in self.batches[self._indexed_batch_count :]:
            self._masks.update(to_ints(batch))
            self._bloom_filter[_hash_covers(batch)] = True
        self._indexed_batch_count = len(self.batches)
        candidates = np.flatnonzero(self._bloom_filter[_hash_covers(covers)])
        is_repeated = [mask in self._masks for mask in to_ints(covers[candidates])]
        return np.delete(covers, candidates[np.array(is_repeated, np.bool_)], axis=0)


def _hash_covers(covers: UInt64Matrix) -> UInt64Matrix:
    """Return a 20-bit Fibonacci hash of each row."""
    return np.asarray(covers.sum(axis=1) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(44))


def project_request(request: EnumerationRequest, part: Subformula) -> EnumerationRequest:
    return replace(request, weights=[request.weights[attribute] for attribute in part.attributes.tolist()])


def presolve_for_enumeration(clauses: Clauses, weights: Sequence[int], context: SolveContext) -> Subformula:
    """Return an equivalent formula with its attributes in search order, without absorbed clauses if that is fast."""
    return to_search_order(absorb(clauses, context) if len(clauses) <= _MAX_CLAUSES_TO_ABSORB else clauses, weights)


def enumerate_clause_covers(
    clauses: Clauses,
    request: EnumerationRequest,
    engine: str,
    context: SolveContext,
    checkpoint: CheckpointScope = NO_CHECKPOINT,
) -> Steps[UInt64Matrix]:
    """Yield the requested covers of `clauses`, in batches that may be empty."""
    if not clauses:
        yield to_matrix([0], clauses.word_count)
        return
    part, emitted, counts = presolve_for_enumeration(clauses, request.weights, context), EmittedCoverSet(), [0, 0]
    for index, batch in race_enumerations(part.clauses, project_request(request, part), engine, context, checkpoint):
        is_racing = engine == "auto" and max(counts) <= RACE_LENGTH
        counts[index] += len(batch)
        if counts[1 - index]:
            batch = emitted.filter_new_covers(batch)
        if is_racing:
            emitted.add(batch)
        yield scatter_columns(batch, part.attributes, clauses.attribute_count) if len(batch) else clauses.masks[:0]
