"""Local search for fewer cuts, on a list of pairs that grows whenever a solution for it fails on the table."""

import numpy as np

from satreduce.discernibility.cuts.constraint import CutConstraint
from satreduce.kernels.compiler import Int64Array, UInt64Array
from satreduce.kernels.cuts.local_search import Walk, mark_separated, run_local_search
from satreduce.runtime import cost_model
from satreduce.solver.cnf.masks import count_words, list_set_bits, to_mask
from satreduce.solver.instance import Instance
from satreduce.solver.scheduler import Steps

_WORK_QUOTA = 5 * cost_model.MILLISECOND
_PENALTY_HALF_LIFE = 40 * cost_model.MILLISECOND  # Without decay, old penalties would outweigh all new ones.
_PAIRS_PER_FAILURE = 128


def _create_walk(constraint: CutConstraint, cuts: Int64Array, pairs: UInt64Array, penalties: Int64Array) -> Walk:
    candidates, word_count = constraint.candidates, count_words(len(pairs))
    separated = np.empty((len(cuts), word_count), np.uint64)
    differences, sides = np.zeros(candidates.count + 1, np.int64), np.empty(candidates.positions.shape[1], np.uint8)
    walk = Walk(pairs, penalties, cuts, separated, differences, sides)
    for slot in range(len(cuts)):
        mark_separated(candidates.positions, candidates.offsets, walk, slot)
        constraint.context.add_work(cost_model.estimate_scoring(len(pairs) + len(sides) // 4))
    return walk


def improve_incumbent(constraint: CutConstraint, instance: Instance) -> Steps[None]:
    """Pass sets with fewer cuts to `instance`, until it is solved."""
    candidates, rng = constraint.candidates, np.random.RandomState(0)
    arrays = candidates.positions, candidates.row_positions, candidates.offsets
    pairs, penalties = np.empty(0, np.uint64), np.empty(0, np.int64)
    work_since_decay = 0
    while not instance.is_solved:
        incumbent = instance.incumbent
        cuts = rng.permutation(np.array(list_set_bits(incumbent), np.int64))[1:]
        walk = _create_walk(constraint, cuts, pairs, penalties)
        while instance.incumbent == incumbent:
            is_cover, work = run_local_search(*arrays, walk, rng.randint(2**30), _WORK_QUOTA)
            constraint.context.add_work(work + cost_model.KERNEL_CALL)
            if (work_since_decay := work_since_decay + work) > _PENALTY_HALF_LIFE:
                penalties[:], work_since_decay = (penalties + 1) // 2, 0
            if is_cover:
                if len(violated := constraint.condition_on(to_mask(cuts)).find_violated_pairs(_PAIRS_PER_FAILURE)):
                    pairs = np.append(pairs, violated)
                    penalties = np.append(penalties, np.ones(len(violated), np.int64))
                    walk = _create_walk(constraint, cuts, pairs, penalties)
                else:
                    instance.update_incumbent(to_mask(cuts))
            yield
