"""Chvatal's greedy cover, and the lower bound from a packing of disjoint clauses."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from operator import or_

import numpy as np

from satreduce.kernels.greedy import select_greedily
from satreduce.runtime import cost_model
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.masks import list_set_bits, to_words

_PICKS_PER_CALL = 256


def sum_weights(selected: int, weights: Sequence[int]) -> int:
    return sum(weights[attribute] for attribute in list_set_bits(selected))


def find_greedy_cover(clauses: Clauses, weights: Sequence[float], context: SolveContext | None = None) -> list[int]:
    """Return a cover in pick order. Each pick covers the most uncovered clauses per weight; ties go to the first."""
    occurrences, float_weights = clauses.transpose(), np.array(weights, np.float64)
    uncovered = to_words((1 << len(clauses)) - 1, occurrences.shape[1])
    ratios, picks = np.full(clauses.attribute_count, np.inf), np.empty(_PICKS_PER_CALL, np.int64)
    cover: list[int] = []
    while count := select_greedily(occurrences, float_weights, uncovered, ratios, picks):
        cover += picks[:count].tolist()
        if context:
            context.add_work(cost_model.estimate_greedy_picks(count * clauses.attribute_count))
    return cover


def minimize_cover(cover: int, occurrences: Sequence[int] | Mapping[int, int]) -> int:
    """Return a minimal subset of `cover`, deleting high indices first. `occurrences[a]` is the mask of a's clauses."""
    attributes = list_set_bits(cover)
    prefix_unions = list(accumulate((occurrences[attribute] for attribute in attributes), or_, initial=0))
    all_clauses, suffix_union = prefix_unions.pop(), 0
    for attribute in reversed(attributes):
        if prefix_unions.pop() | suffix_union == all_clauses:
            cover ^= 1 << attribute
        else:
            suffix_union |= occurrences[attribute]
    return cover


def compute_packing_bound(clauses: Clauses, weights: Sequence[int]) -> int:
    """Return a lower bound on the weight of a cover. `weights` must be ascending."""
    masks = clauses[np.array(clauses[:4096].find_disjoint(), np.int64)].to_ints()
    return sum(weights[(mask & -mask).bit_length() - 1] for mask in masks)
