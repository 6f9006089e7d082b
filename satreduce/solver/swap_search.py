"""A tabu search for a sufficient set below a weight, which exchanges one attribute at a time."""

import random
from collections.abc import Sequence

import numpy as np

from satreduce.runtime import cost_model
from satreduce.solver.cnf.greedy import sum_weights
from satreduce.solver.cnf.masks import list_set_bits
from satreduce.solver.constraints.base import NativeConstraint
from satreduce.solver.instance import Instance
from satreduce.solver.scheduler import Steps

# An attribute that has moved stays for a random number of exchanges, up to this if it was removed or added.
_MAX_TENURE_OUTSIDE, _MAX_TENURE_INSIDE = 8, 2


def iter_swap_moves(
    constraint: NativeConstraint, weights: Sequence[int], selected: int, upper_bound: int
) -> Steps[int | None]:
    """Start at `selected`, and after each move yield the set if it is sufficient and weighs less than `upper_bound`.

    A move removes an attribute if the set is too heavy, and otherwise adds one. All attributes together must weigh at
    least `upper_bound`, which must be positive.
    """
    rng, all_attributes, float_weights = random.Random(selected), (1 << len(weights)) - 1, np.array(weights, float)
    tabu_until, move, excess = np.zeros(len(weights), np.int64), 0, 0.0
    while True:
        is_removal = sum_weights(selected, weights) >= upper_bound
        attributes = np.array(list_set_bits(selected if is_removal else all_attributes ^ selected), np.int64)
        excesses = constraint.condition_on(selected).estimate_flips(attributes)
        scores, is_tabu = (excesses - excess) / float_weights[attributes], tabu_until[attributes] > move
        scores[is_tabu & ~is_tabu.all()] = np.inf
        index = rng.choice(np.flatnonzero(scores == scores.min()).tolist())
        selected, excess, move = selected ^ 1 << int(attributes[index]), excesses[index], move + 1
        max_tenure = _MAX_TENURE_OUTSIDE if is_removal else _MAX_TENURE_INSIDE
        tabu_until[attributes[index]] = move + 2 * rng.randint(1, max_tenure)
        constraint.context.add_work(cost_model.estimate_swap_move(len(attributes)))
        is_candidate = excess <= 0 and sum_weights(selected, weights) < upper_bound
        yield selected if is_candidate and constraint.condition_on(selected).is_satisfied else None


def iter_swap_solutions(instance: Instance, constraint: NativeConstraint) -> Steps[int | None]:
    """Run `iter_swap_moves` from the incumbent of `instance`, and start again at each new one."""
    while True:
        upper_bound = instance.upper_bound
        moves = iter_swap_moves(constraint, instance.weights, instance.incumbent, upper_bound)
        while instance.upper_bound == upper_bound:
            yield next(moves)
