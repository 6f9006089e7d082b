"""The `search` engine: compiled branching on bit sets. It is best on long clauses with a small optimum.

It finds a minimum by depth-first branch and bound under iterative deepening, and lists all minimal covers by MMCS
(Murakami and Uno, 2014).
"""

from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from satreduce.kernels.compiler import UInt64Matrix
from satreduce.runtime.checkpoint.scope import CheckpointScope
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.greedy import sum_weights
from satreduce.solver.cnf.masks import count_bits, list_set_bits, to_int, to_ints, to_matrix
from satreduce.solver.constraints.base import SearchKernel
from satreduce.solver.engines.interface import EnumerationRequest
from satreduce.solver.instance import Instance
from satreduce.solver.scheduler import Steps
from satreduce.solver.search import problems
from satreduce.solver.search.driver import TreeSearch
from satreduce.solver.search.iterative_deepening import deepen_iteratively
from satreduce.solver.search.kernel_job import KernelJob, KernelStack, PackedClauses, ScratchBuffers

_DEEPENING_STEP_COUNT = 24
_BOUNDED_GAP_FRACTION = 3 / 8  # Learning witnesses inflates the early passes, so they understate the growth.


def minimize(instance: Instance) -> Steps[int]:
    """Branch on the clauses of the instance's pool."""
    problem = problems.ClauseSearchProblem(instance.pool, instance.weights)
    search = TreeSearch(problem, instance.context, instance.checkpoint.get_child_scope("search"))
    yield from deepen_iteratively(instance, search, _DEEPENING_STEP_COUNT)


def minimize_natively(instance: Instance, kernel: SearchKernel) -> Steps[int]:
    """Branch with the `kernel` of the instance's constraint."""
    problem = problems.NativeSearchProblem(instance.pool, instance.weights, kernel)
    search = TreeSearch(problem, instance.context, instance.checkpoint.get_child_scope(problems.NATIVE_SCOPE))
    kernel.attach_checkpoint(search.checkpoint)

    def accept_cover(cover: int) -> bool:
        return not kernel.exclude(cover) and instance.update_incumbent(cover)

    yield from deepen_iteratively(
        instance,
        search,
        2 * instance.incumbent.bit_count(),
        accept_cover=accept_cover,
        max_gap_fraction=_BOUNDED_GAP_FRACTION if kernel.has_bound else 1,
    )


class _EnumerationProblem:
    """The `SearchProblem` for the requested covers of `clauses`. Its job is fixed, and ignores the weight bound."""

    subtree_type = KernelStack

    def __init__(self, clauses: Clauses, request: EnumerationRequest) -> None:
        packed = self._packed = PackedClauses(clauses)
        max_size = clauses.attribute_count if request.max_size is None else request.max_size
        self._candidates, singletons, is_exact = (1 << clauses.attribute_count) - 1, 0, True
        if request.optimum is not None:
            weights = problems.KernelWeights(request.weights)
            kernel = problems.bind_clause_kernel(packed, weights, request.optimum, first_only=False)
            is_exact = weights.is_exact
        else:
            from satreduce.kernels.mmcs import enumerate_minimal_covers  # A minimum need not wait for it to load.

            # The kernel lists the covers of two or more attributes. An attribute in every clause is a cover alone.
            singletons = to_int(np.bitwise_and.reduce(clauses.masks, axis=0)) if max_size else 0
            self._candidates = self._candidates ^ singletons if max_size >= 2 else 0
            arguments = packed.word_count, packed.flat, packed.root_list, np.ones(clauses.attribute_count, np.int64)
            kernel = partial(enumerate_minimal_covers, *arguments, max_size)
        summarize = partial(_summarize_requested, request, clauses.word_count, is_exact)
        sizes = packed.attribute_count, packed.clause_count
        self._job = KernelJob(kernel, *sizes, ScratchBuffers(), summarize, accumulates=request.summarize is not None)
        singleton_sets = [1 << attribute for attribute in list_set_bits(singletons)]
        self.singleton_covers = summarize(to_matrix(singleton_sets, clauses.word_count))

    def create_root(self) -> KernelStack:
        return KernelStack.from_root(self._packed.word_count, self._candidates, self._packed.flat)

    def get_job(self, weight_bound: int) -> KernelJob:
        return self._job


def enumerate_covers(
    clauses: Clauses, request: EnumerationRequest, context: SolveContext, checkpoint: CheckpointScope
) -> Steps[Any]:
    problem = _EnumerationProblem(clauses, request)
    search = TreeSearch(problem, context, checkpoint)
    if not search.is_resumed:
        search.restart()
        yield problem.singleton_covers
    for batches in search.run(weight_bound=0):
        yield reduce(add, batches) if request.summarize or len(batches) == 1 else np.concatenate(batches)


def _summarize_requested(request: EnumerationRequest, word_count: int, is_exact: bool, covers: UInt64Matrix) -> Any:
    """Filter `covers`, a view of the kernel's buffer, by what the kernel does not test. Return a copy or a summary."""
    covers = covers[:, :word_count]
    if request.optimum is not None and request.max_size is not None:
        covers = covers[count_bits(covers) <= request.max_size]
    if request.optimum is not None and not is_exact:
        is_optimal = [sum_weights(cover, request.weights) <= request.optimum for cover in to_ints(covers)]
        covers = covers[np.array(is_optimal, bool)]
    return request.summarize(np.ascontiguousarray(covers)) if request.summarize else covers.copy()
