"""The minimal sufficient sets of a native constraint, listed by its own kernel."""

import numpy as np

from satreduce.kernels.compiler import UInt64Matrix
from satreduce.runtime.checkpoint.scope import NO_CHECKPOINT, CheckpointScope, schema
from satreduce.solver.cnf.greedy import sum_weights
from satreduce.solver.cnf.masks import count_words, list_set_bits, scatter_columns, to_ints, to_matrix
from satreduce.solver.constraints.base import Constraint, NativeConstraint
from satreduce.solver.engines.interface import EnumerationRequest
from satreduce.solver.pool import ClausePool
from satreduce.solver.scheduler import Steps
from satreduce.solver.search.driver import TreeSearch
from satreduce.solver.search.problems import MAX_NATIVE_PICKS, NATIVE_SCOPE, NativeSearchProblem


def enumerate_natively(
    constraint: Constraint, request: EnumerationRequest, engine: str, checkpoint: CheckpointScope = NO_CHECKPOINT
) -> Steps[UInt64Matrix] | None:
    """Return batches of the requested sets, each set once; or None if enumeration on clauses should be used instead."""
    if engine == "maxsat" or not isinstance(constraint, NativeConstraint) or constraint.is_satisfied:
        return None
    if checkpoint and checkpoint.has_state(schema.EnumerationState):  # Another order would count some sets again.
        return None
    attribute_count, optimum = constraint.attribute_count, request.optimum
    free = sorted(list_set_bits((1 << attribute_count) - 1 & ~constraint.selected), key=request.weights.__getitem__)
    max_size = len(free) if request.max_size is None else min(request.max_size, len(free))
    typical_size = max_size if optimum is None else min(max_size, optimum // request.weights[free[len(free) // 2]])
    order = np.array(free, np.int64)
    if (kernel := constraint.create_kernel(order)) is None:
        return None
    scope = checkpoint.get_child_scope(NATIVE_SCOPE)
    if kernel.competes_with_learning and typical_size > MAX_NATIVE_PICKS:
        kernel.refresh(typical_size)
        can_prune = kernel.has_bound and kernel.max_list_length and (optimum is not None or 2 * max_size <= len(free))
        if not (can_prune or (scope and scope.has_state(schema.SubtreeQueueState))):
            return None
    pool = ClausePool(constraint.project_onto(order))
    weights = [1 if optimum is None else request.weights[attribute] for attribute in free]
    problem = NativeSearchProblem(pool, weights, kernel, max_covers=len(weights))
    search = TreeSearch(problem, constraint.context, scope)
    kernel.attach_checkpoint(scope)
    if not search.is_resumed:
        search.restart()

    def are_sufficient(covers: UInt64Matrix) -> bool:
        return not any(kernel.exclude(cover) or pool.find_violated_clauses(cover) for cover in to_ints(covers))

    def is_requested(cover: int) -> bool:
        if optimum is not None:  # A sufficient set of minimum weight is minimal.
            return cover.bit_count() <= max_size and sum_weights(cover, weights) <= optimum
        return not any(pool.constraint.condition_on(cover ^ 1 << bit).is_satisfied for bit in list_set_bits(cover))

    def iter_batches() -> Steps[UInt64Matrix]:
        for batches in search.run(max_size if optimum is None else optimum, are_sufficient):
            reducts = [cover for covers in batches for cover in to_ints(covers) if is_requested(cover)]
            yield scatter_columns(to_matrix(reducts, count_words(len(free))), order, attribute_count)

    return iter_batches()
