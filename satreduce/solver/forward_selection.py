"""Greedy forward selection, as the heuristics, the trade-off and the solver's incumbents use it."""

from collections.abc import Callable, Iterator
from typing import Protocol, Self

import numpy as np

from satreduce.kernels.compiler import Float64Array, Int64Array


class Conditionable(Protocol):
    def condition_on(self, selected: int) -> Self: ...


class GainModel(Protocol):
    def compute_gains(self, attributes: Int64Array) -> Int64Array: ...


def select_forward[State: Conditionable](
    state: State, candidates: Int64Array, is_done: Callable[[State], bool], choose: Callable[[State, Int64Array], int]
) -> Iterator[tuple[int, State]]:
    """Add one of `candidates` at a time to `state`, a constraint or a measure, and yield it with the new state.

    `choose` returns an index into the remaining candidates. The selection ends when `is_done` or none remain.
    """
    while not is_done(state) and len(candidates):
        attribute = int(candidates[choose(state, candidates)])
        state, candidates = state.condition_on(1 << attribute), candidates[candidates != attribute]
        yield attribute, state


def choose_by_gain(weights: Float64Array, model: GainModel, candidates: Int64Array) -> int:
    """Return the index of the first candidate with the highest gain per weight. `weights` is indexed by attribute."""
    return int(np.argmax(model.compute_gains(candidates) / weights[candidates]))
