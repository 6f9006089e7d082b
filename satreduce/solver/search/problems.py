"""The search problems of the compiled kernels: on a pool's clauses, and on a native constraint."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Final

import numpy as np

from satreduce.kernels.constraints.clauses import search_covers_within_bound
from satreduce.solver.cnf.masks import count_words, to_words
from satreduce.solver.constraints.base import SearchKernel
from satreduce.solver.pool import ClausePool
from satreduce.solver.search.kernel_job import (
    BoundKernel,
    DynamicKernelStack,
    KernelJob,
    KernelStack,
    PackedClauses,
    ScratchBuffers,
)

MAX_NATIVE_PICKS = 8  # For larger covers, learning a loss bound's clauses is faster than branching without a bound.
_QUOTA_PER_LIST_ENTRY = 120  # Each call of a kernel fills its lists again, which should be a small part of its work.
_LIST_ENTRIES_PER_ATTRIBUTE = 25  # What each attribute adds to the work of a first bound.
NATIVE_SCOPE: Final = "graded"  # The name under which checkpoints store a native search.


class KernelWeights:
    """Weights as a 64-bit `array`. Larger ones are scaled down, which relaxes the weight bound and loses no cover."""

    def __init__(self, weights: Sequence[int]) -> None:
        self._shift = max(sum(weights).bit_length() - 60, 0)
        self.array = np.array([max(weight >> self._shift, 1) for weight in weights], np.int64)
        self.is_exact = not self._shift

    def scale_bound(self, weight_bound: int) -> int:
        # The second term allows for the weights that were rounded up to 1.
        return (weight_bound >> self._shift) + (0 if self.is_exact else len(self.array))


def bind_clause_kernel(
    packed: PackedClauses, weights: KernelWeights, weight_bound: int, first_only: bool
) -> BoundKernel:
    """Return the branch and bound on `packed`. With `first_only`, it reports only the best cover of each branch."""
    arguments = packed.word_count, packed.flat, packed.root_list, weights.array, weights.scale_bound(weight_bound)
    return partial(search_covers_within_bound, *arguments, first_only)


class ClauseSearchProblem:
    """Branches on the shortest uncovered clause of `pool`, which must not be empty. `weights` are ascending."""

    subtree_type = KernelStack

    def __init__(self, pool: ClausePool, weights: Sequence[int]) -> None:
        self._pool, self._weights, self._scratch = pool, KernelWeights(weights), ScratchBuffers()
        self._packed, self._version = PackedClauses(pool.clauses), pool.version
        self._job_key: tuple[int, ...] = ()

    def _get_packed_clauses(self) -> PackedClauses:
        pool = self._pool
        if self._version != pool.version:
            self._packed, self._version = PackedClauses(pool.clauses), pool.version
        elif self._packed.clause_count < len(pool.clauses):
            self._packed.extend(pool.clauses)
        return self._packed

    def create_root(self) -> KernelStack:
        packed = self._get_packed_clauses()
        return KernelStack.from_root(packed.word_count, (1 << packed.attribute_count) - 1, packed.flat)

    def get_job(self, weight_bound: int) -> KernelJob:
        packed = self._get_packed_clauses()
        if self._job_key != (key := (self._version, packed.clause_count, weight_bound)):
            kernel = bind_clause_kernel(packed, self._weights, weight_bound, first_only=True)
            self._job = KernelJob(kernel, packed.attribute_count, packed.clause_count, self._scratch)
            self._job_key = key
        return self._job


class NativeSearchProblem:
    """Branches with a native constraint's `kernel`, and reports up to `max_covers` covers of each branch.

    `weights` are ascending. No reported cover violates a clause of `pool`, which is how a rejected one is excluded.
    The root branches on a dummy attribute with the index `len(weights)` and the weight 0, which stands for the
    attributes that are already selected.
    """

    def __init__(self, pool: ClausePool, weights: Sequence[int], kernel: SearchKernel, max_covers: int = 1) -> None:
        self.subtree_type = DynamicKernelStack if kernel.has_bound else KernelStack
        self.pool, self.kernel, self._max_covers = pool, kernel, max_covers
        self._weights, self._scratch = KernelWeights(weights), ScratchBuffers()
        self._min_weight = weights[0]
        self._attribute_count, self._word_count = len(weights) + 1, count_words(len(weights) + 1)
        self._dummy = to_words(1 << len(weights), self._word_count)
        self._job_key: tuple[object, ...] = ()

    def create_root(self) -> KernelStack:
        return self.subtree_type.from_root(self._word_count, (1 << self._attribute_count) - 1, self._dummy)

    def get_job(self, weight_bound: int) -> KernelJob:
        kernel, clauses = self.kernel, self.pool.clauses
        kernel.refresh(weight_bound // self._min_weight)
        if self._job_key != (key := (clauses, kernel.get_state, kernel.guide_word_count, weight_bound)):
            masks = np.zeros((len(clauses), self._word_count), np.uint64)
            masks[:, : clauses.word_count] = clauses.masks
            guide_count = min(kernel.guide_word_count // self._word_count, len(clauses))
            weights, bound = np.append(self._weights.array, 0), self._weights.scale_bound(weight_bound)
            arguments = weights, masks, guide_count, bound, self._max_covers
            extra_quota = _QUOTA_PER_LIST_ENTRY * kernel.max_list_length
            if kernel.has_bound and kernel.max_list_length:
                extra_quota += _QUOTA_PER_LIST_ENTRY * _LIST_ENTRIES_PER_ATTRIBUTE * self._attribute_count
            resume = partial(_resume_native_search, kernel.search, kernel.get_state, arguments, extra_quota)
            drop_dummy = partial(np.bitwise_and, ~self._dummy)
            self._job = KernelJob(resume, self._attribute_count, kernel.max_list_length, self._scratch, drop_dummy)
            self._job_key = key
        return self._job


def _resume_native_search(
    search: Any, get_state: Callable[..., object], arguments: tuple[Any, ...], extra_quota: int, *rest: Any
) -> Any:
    """Adapt `search` to the signature of a `BoundKernel`."""
    *stack, quota, lists, frames, scratch, covers = rest
    return search(get_state(lists, frames), *arguments, *stack, quota + extra_quota, scratch, covers)
