"""The exact search on ranges of cuts, under iterative deepening. `kernels.cuts.range_search` has the method."""

import numpy as np

from satreduce import limits
from satreduce.discernibility.cuts.candidates import CutCandidates
from satreduce.discernibility.cuts.constraint import CutConstraint
from satreduce.kernels.compiler import Int64Array, UInt64Array
from satreduce.kernels.cuts import range_search as kernels
from satreduce.runtime import cost_model
from satreduce.solver.cnf.masks import count_words, to_mask
from satreduce.solver.instance import Instance
from satreduce.solver.scheduler import Steps

_MAX_PAIRS = 2**12  # Of the index.
_MAX_SCANNED_CELLS = 2**22  # Pairs times attributes, from which the first pairs of the index are chosen.
_PAIRS_PER_FAILURE = 16
_BRANCH_ROW_FRACTION = 1 / 8  # For `PairIndex.branch_mass`.
_WORK_QUOTA = 10 * cost_model.MILLISECOND


class _PairPool:
    """An `index` of pairs with few cuts. Learnt pairs replace those of its second half, in rotation."""

    def __init__(self, constraint: CutConstraint) -> None:
        self._candidates, self._context, self._learnt_count = constraint.candidates, constraint.context, 0
        candidates, (attribute_count, row_count) = constraint.candidates, constraint.candidates.positions.shape
        max_word_count = max(limits.MAX_WORKING_WORDS // (2 * candidates.count + 64 * attribute_count), 1)
        pairs = constraint.find_violated_pairs(min(64 * max_word_count, _MAX_PAIRS), _MAX_SCANNED_CELLS)
        pairs = np.resize(pairs, 64 * count_words(len(pairs)))
        starts, stops = np.empty((2, len(pairs), attribute_count), np.int32)
        started, unstopped = np.zeros((2, candidates.count + 1, len(pairs) // 64), np.uint64)
        masses = np.cumulative_sum(candidates.row_counts, dtype=np.int64, include_initial=True)
        self.index = kernels.PairIndex(starts, stops, started, unstopped, masses, int(_BRANCH_ROW_FRACTION * row_count))
        self._store(pairs, np.arange(len(pairs)))

    def learn(self, pairs: UInt64Array) -> None:
        capacity = len(self.index.starts)
        self._store(pairs, capacity - 1 - (self._learnt_count + np.arange(len(pairs))) % (capacity // 2))
        self._learnt_count += len(pairs)

    def _store(self, pairs: UInt64Array, indices: Int64Array) -> None:
        self.index.starts[indices], self.index.stops[indices] = self._candidates.compute_intervals(pairs)
        for word in np.unique(indices // 64).tolist():
            kernels.index_word(self.index, self._candidates.offsets, word)
            self._context.add_work(cost_model.estimate_refinement(2 * self._candidates.count))


def _create_root(candidates: CutCandidates, max_cuts: int) -> kernels.RangeStack:
    """Each cut takes one level to choose its range, and one for each bisection of that."""
    level_count = max_cuts * (1 + int(np.diff(candidates.offsets).max()).bit_length())
    frames = np.zeros((level_count, kernels.FRAME_LENGTH), np.int64)
    frames[0, [kernels.SIZE, kernels.MAX_LENGTH]] = 1
    allowed = np.empty((level_count, count_words(candidates.count + 1)), np.uint64)
    allowed[0] = ~np.uint64(0)
    ranges = np.zeros((2, level_count, max_cuts), np.int32)
    branches = np.zeros((2, level_count, len(candidates.columns)), np.int32)
    branches[:, 0, 0] = candidates.count, candidates.count + 1
    return kernels.RangeStack(frames, allowed, *ranges, *branches)


def search_ranges(constraint: CutConstraint, instance: Instance) -> Steps[None]:
    """Raise the lower bound of `instance`, which must be positive, until it is solved."""
    pool, candidates = _PairPool(constraint), constraint.candidates
    common = np.empty((len(candidates.columns), 3), np.int32)
    while not instance.is_solved:
        max_cuts, level, min_last_cut = instance.lower_bound, 0, 0
        stack = _create_root(candidates, max_cuts)
        while instance.lower_bound == max_cuts < instance.upper_bound:
            arguments = max_cuts, min_last_cut, _WORK_QUOTA, common
            level, last_cut, work = kernels.search_ranges(pool.index, stack, level, *arguments)
            # Skipping a refuted last cut guarantees progress, even if the pool later drops the pairs that refute it.
            min_last_cut = last_cut + 1 if last_cut < candidates.count else 0
            if last_cut >= 0:
                cuts = [*stack.range_starts[level, : stack.frames[level, kernels.SIZE]].tolist(), last_cut]
                selected = to_mask(cut for cut in cuts if cut < candidates.count)
                if len(pairs := constraint.condition_on(selected).find_violated_pairs(_PAIRS_PER_FAILURE)):
                    pool.learn(pairs)
                else:
                    instance.update_incumbent(selected)
            elif level < 0:
                instance.update_lower_bound(max_cuts + 1)
            constraint.context.add_work(work + cost_model.KERNEL_CALL)
            yield
