"""A compiled search as a `Job`: its packed clauses, its stack and its buffers. `kernels.branching` has the layouts."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from satreduce.kernels.branching import MIN_FREE_LEVELS
from satreduce.kernels.compiler import Int64Array, UInt64Array, UInt64Matrix
from satreduce.kernels.simd import LANES
from satreduce.kernels.two_level_lookahead import get_lookahead_scratch_size
from satreduce.runtime.checkpoint.scope import schema
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.solver.cnf import masks
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.search.subtree_queue import Outcome

_INITIAL_LEVELS = 12
_MAX_WORK_PER_CALL = 16 * MILLISECOND
_COVER_BUFFER_WORDS = 2**16
_LIST_PADDING = 8 * LANES

# A kernel with its problem bound to it. It takes (candidates, pending, path, level, work_quota, lists, frames, scratch,
# covers), and returns the new level, the number of covers written, and the work.
BoundKernel = Callable[..., tuple[int, int, int]]


class PackedClauses:
    """Clauses in one aligned array `flat`, each padded to `word_count` words. `root_list` has an entry for each."""

    def __init__(self, clauses: Clauses) -> None:
        self.attribute_count, self.clause_count = clauses.attribute_count, 0
        self.word_count = 1 if clauses.word_count == 1 else masks.round_up_to_lanes(clauses.word_count)
        self.flat = masks.allocate_aligned_words(len(clauses) * self.word_count)
        self.extend(clauses)

    def extend(self, clauses: Clauses) -> None:
        """Pack the new clauses at the end of `clauses`, which starts with those already packed."""
        size, start, stride = len(clauses) * self.word_count, self.clause_count, self.word_count
        if size > len(self.flat):
            previous, self.flat = self.flat, masks.allocate_aligned_words(size + size // 2)
            self.flat[: len(previous)] = previous
        self.flat[:size].reshape(-1, stride)[start:, : clauses.word_count] = clauses.masks[start:]
        self.clause_count = len(clauses)
        # An entry is the clause itself if that is one word, and otherwise its offset in `flat`.
        self.root_list = self.flat[:size] if stride == 1 else np.arange(0, size, stride, dtype=np.uint64)


@dataclass(eq=False)
class KernelStack:
    """A paused depth-first search, and the `Subtree` of a kernel. Each array has one row for each level."""

    candidates: UInt64Matrix  # The attributes that may still be selected at or below the level.
    pending: UInt64Matrix  # The candidates whose branches at the level are unexplored.
    path: Int64Array  # The attribute of the current branch.
    level: int  # The current level, or -1 when the search has finished.

    @classmethod
    def from_root(cls, word_count: int, candidates: int, first_clause: UInt64Array) -> Self:
        """Return the search for covers within `candidates` that first branches on `first_clause`."""
        candidate_rows, pending_rows = np.zeros((2, _INITIAL_LEVELS, word_count), np.uint64)
        candidate_rows[0] = masks.to_words(candidates, word_count)
        pending_rows[0] = candidate_rows[0] & first_clause[:word_count]
        return cls(candidate_rows, pending_rows, np.zeros(_INITIAL_LEVELS, np.int64), 0)

    @classmethod
    def from_state(cls, state: schema.KernelStack) -> Self:
        return cls(state.candidates, state.pending, state.chosen, state.level)

    def export_state(self) -> schema.KernelStack:
        return schema.KernelStack(candidates=self.candidates, pending=self.pending, chosen=self.path, level=self.level)

    @property
    def is_open(self) -> bool:
        return self.level >= 0

    @property
    def word_count(self) -> int:
        return 2 * self.pending.size

    def copy_with_free_levels(self) -> Self:
        """Return a copy with enough unused levels for the kernel. It never reads their initial contents."""
        level_count = len(self.path)
        if self.level + MIN_FREE_LEVELS < level_count:
            return type(self)(self.candidates.copy(), self.pending.copy(), self.path.copy(), self.level)
        rows = np.arange(level_count + level_count // 2).clip(max=level_count - 1)
        return type(self)(self.candidates[rows], self.pending[rows], self.path[rows], self.level)

    def retry(self) -> None:
        word, bit = divmod(int(self.path[self.level]), 64)
        self.candidates[self.level, word] |= np.uint64(1 << bit)
        self.pending[self.level, word] |= np.uint64(1 << bit)

    def split(self) -> Self | None:
        """Remove and return the later half of the pending branches at the shallowest level that can spare any."""
        for level in range(self.level + 1):
            branches = masks.list_set_bits(masks.to_int(self.pending[level]))
            if len(branches) > (level == self.level):
                return self._split_level(level, branches[: len(branches) // 2])
        return None

    def _split_level(self, level: int, retained_branches: list[int]) -> Self:
        retained = masks.to_words(masks.to_mask(retained_branches), self.pending.shape[1])
        part = type(self)(self.candidates.copy(), np.zeros_like(self.pending), self.path.copy(), level)
        part.candidates[level] &= ~retained
        part.pending[level] = self.pending[level] & ~retained
        self.pending[level] = retained
        return part


class DynamicKernelStack(KernelStack):
    """The stack of a kernel that chooses each branch anew. Dividing a level's branches would restrict its choice."""

    def split(self) -> Self | None:
        """Remove and return all pending branches at the shallowest level above the current one that has any."""
        levels = np.flatnonzero(self.pending[: self.level].any(axis=1))
        return self._split_level(int(levels[0]), []) if len(levels) else None


class ScratchBuffers(threading.local):
    """Each thread's kernel buffers, which are not pickled. Pages that a search never reaches use no memory."""

    lists = sets = covers = np.empty(0, np.uint64)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return ScratchBuffers, ()


@dataclass(frozen=True, eq=False)
class KernelJob:
    """Runs `kernel` until it finds covers, and returns `summarize` of them, which must copy what it keeps.

    If it `accumulates`, it adds up the summaries and continues to the end of its work quota.
    """

    kernel: BoundKernel
    attribute_count: int
    max_list_length: int
    scratch: ScratchBuffers
    summarize: Callable[[UInt64Matrix], Any] = np.copy
    accumulates: bool = False

    def __call__(self, stack: KernelStack, work_quota: int, is_cancelled: Callable[[], bool]) -> Outcome:
        scratch, word_count = self.scratch, stack.pending.shape[1]
        if not len(scratch.covers):
            scratch.covers = np.empty(_COVER_BUFFER_WORDS + word_count * (self.attribute_count + 4), np.uint64)
            lookahead_size = get_lookahead_scratch_size(self.attribute_count)
            scratch.sets = masks.allocate_aligned_words(3 * word_count + lookahead_size)
        total_work, total = 0, None
        while True:
            stack = stack.copy_with_free_levels()
            level_count = len(stack.path)
            if len(scratch.lists) < (size := level_count * (self.max_list_length + _LIST_PADDING)):
                scratch.lists = np.empty(size + size // 4, np.uint64)
            position = stack.candidates.ravel(), stack.pending.ravel(), stack.path, stack.level
            buffers = scratch.lists, np.empty((level_count, level_count + 3), np.int64), scratch.sets, scratch.covers
            call_quota = min(work_quota - total_work, _MAX_WORK_PER_CALL)
            stack.level, count, work = self.kernel(*position, call_quota, *buffers)
            total_work += work
            summary = self.summarize(scratch.covers[: count * word_count].reshape(count, word_count))
            total = summary if total is None or not self.accumulates else total + summary
            if total_work >= work_quota or not stack.is_open or (count and not self.accumulates) or is_cancelled():
                return Outcome(stack, total, total_work)
