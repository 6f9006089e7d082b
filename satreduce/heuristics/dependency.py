"""Li, Ren and Jin's heuristics: add the core, then the one or two attributes that separate most pairs of classes."""

from collections.abc import Callable

import numpy as np

from satreduce.heuristics.selection import Selection
from satreduce.kernels.compiler import Int64Array
from satreduce.measures.pair_counts import PairCounts
from satreduce.runtime import cost_model
from satreduce.solver.cnf.masks import list_set_bits, to_mask

# Returns the attributes to add next, given the remaining pairs and the gain of each of `Selection.candidates`.
Chooser = Callable[[Selection, PairCounts, Int64Array], list[int]]


def run_single_dependency(selection: Selection) -> None:
    _select_after_core(selection, _choose_single)


def run_dual_dependency(selection: Selection) -> None:
    _select_after_core(selection, _choose_pair)


def _select_after_core(selection: Selection, choose: Chooser) -> None:
    problem = selection.problem
    pairs = selection.relation.pair_relation.count_class_pairs(selection.allowed)
    total_count = pairs.pair_count if selection.is_recording else 0
    pairs = pairs.condition_on(selection.selected)
    free_core = sum(problem.free_constraint.iter_critical_attributes((1 << len(problem.free_indices)) - 1))
    picks, scores = list_set_bits(problem.restore_mask(free_core) ^ problem.required), list[tuple[int, int]]()
    while picks or selection.is_unfinished(pairs):
        is_core = bool(picks)
        if not is_core:
            gains = pairs.compute_gains(selection.candidates)
            picks = choose(selection, pairs, gains)
            if selection.is_recording and len(picks) == 1:
                scores = list(zip(selection.candidates.tolist(), (2 * gains).tolist(), strict=True))
        selection.add(picks)
        previous, pairs = pairs, pairs.condition_on(to_mask(picks))
        if selection.is_recording:
            count = pairs.pair_count
            # The paper's D and G count each pair in both orders.
            measures = {"D": 2 * (previous.pair_count - count), "G": 2 * (total_count - count), "pairs_left": count}
            selection.record_step("core" if is_core else "add", picks, measures, scores)
        picks, scores = [], []


def _choose_single(selection: Selection, _: PairCounts, gains: Int64Array) -> list[int]:
    return [int(selection.candidates[selection.ranker.find_best(selection.candidates, gains)])]


def _choose_pair(selection: Selection, pairs: PairCounts, gains: Int64Array) -> list[int]:
    """Return one attribute that separates all `pairs`, or else the best two, each of which adds to the other's gain.

    The joint gain of two attributes is at most the sum of their gains, and at most `pair_count`. It is computed only
    if that bound could beat `best_ratio`, or equal it with lexicographically smaller attributes.
    """
    candidates, ranker, pair_count = selection.candidates, selection.ranker, pairs.pair_count
    best: list[int] = []
    best_ratio = ranker.compute_ratio(0)
    if (index := ranker.find_best(candidates, np.where(gains == pair_count, gains, 0))) is not None:
        best = [int(candidates[index])]
        if ranker.has_unit_costs:
            return best
        best_ratio = ranker.compute_ratio(pair_count, *best)
    is_partial = (gains > 0) & (gains < pair_count)
    candidates, gains = candidates[is_partial], gains[is_partial]
    pairs = pairs.materialize()
    unvisited = np.ones(len(candidates), np.bool_)
    for index in ranker.rank_gains(candidates, gains):
        first, gain = int(candidates[index]), int(gains[index])
        unvisited[index] = False
        selection.problem.context.add_work(cost_model.estimate_partner_ranking(len(candidates)))
        upper_bounds = np.minimum(gains + gain, pair_count)
        shortlist = ranker.filter_by_ratio(best_ratio, candidates, upper_bounds, first)
        shortlist = shortlist[unvisited[shortlist]]
        if ranker.has_unit_costs and best:
            if not len(shortlist):
                break  # No later attribute has a larger gain.
            may_win_tie = np.minimum(candidates[shortlist], first) <= best[0]
            shortlist = shortlist[may_win_tie | (upper_bounds[shortlist] > int(2 * best_ratio[1]))]
        if not len(shortlist):
            continue
        partners = candidates[shortlist]
        joint_gains = pairs.compute_joint_gains(first, gain, partners)
        joint_gains[joint_gains == np.maximum(gains[shortlist], gain)] = 0
        if (partner_index := ranker.find_best(partners, joint_gains, first)) is not None:
            pair = sorted([first, int(partners[partner_index])])
            ratio = ranker.compute_ratio(int(joint_gains[partner_index]), *pair)
            if ratio > best_ratio or (ratio == best_ratio and len(best) == 2 and pair < best):
                best, best_ratio = pair, ratio
    return best
