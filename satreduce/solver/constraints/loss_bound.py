"""Loss bounds: a set is sufficient when its loss under a monotone measure is at most `loss_limit`.

A set is a bit mask of attributes. A measure, such as the dependency degree, scores how well a set determines the
decision. The set's loss is its shortfall from the maximum score, and never rises when an attribute is added.
`satreduce.measures` implements the measures.

The `search` engine can branch on the measure with a compiled kernel. All other searches run on learnt clauses, which
are the complements of maximal insufficient sets.
"""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from satreduce.kernels.compiler import BoolArray, Float64Array, Int64Array
from satreduce.runtime.context import SolveContext
from satreduce.solver.constraints.base import Constraint, NativeConstraint, SearchKernel
from satreduce.solver.constraints.oracle import BlackBoxConstraint
from satreduce.text.printing import Degree

_MAX_UNFILTERED_CANDIDATES = 64  # With more, one `check_candidates` call is cheaper than testing each.
_MAX_RECORDED_MEASURES = 4096
_MAX_SMALL_LOSS = 8  # One more attribute often removes this much loss.


class LossMeasure(Protocol):
    """A monotone measure of the set `selected`.

    `exceeds_limit` must be exact. `check_candidates` is a heuristic. `grow_insufficient_set` and the kernel may treat
    an insufficient set as sufficient, but never the reverse.
    """

    attribute_count: int
    context: SolveContext
    selected: int

    def condition_on(self, selected: int) -> Self:
        """Return the measure of the union of `self.selected` and `selected`."""

    def exceeds_limit(self, loss_limit: Fraction) -> bool: ...

    def get_known_value(self) -> Degree | None:
        """Return the measure's value if `exceeds_limit` has computed it and it is expensive to recompute; or None."""

    def check_candidates(self, attributes: Int64Array, loss_limit: Fraction) -> BoolArray:
        """Return, for each of `attributes`, whether the loss still exceeds `loss_limit` when it alone is added."""

    def grow_insufficient_set(self, attributes: list[int], loss_limit: Fraction) -> int | None:
        """Return `selected` plus each of `attributes` in turn that leaves the loss above `loss_limit`.

        Return None if the measure has no compiled implementation of this.
        """

    def compute_flip_losses(self, attributes: Int64Array, loss_limit: Fraction) -> Float64Array:
        """Return a lower bound on the loss when each of `attributes` joins `selected`, or each leaves it."""

    def find_initial_solution(self, loss_limit: Fraction) -> int:
        """Return a set within `loss_limit` that includes `selected`, and is small if one is inexpensive to find."""

    def create_kernel(self, attributes: Int64Array, loss_limit: Fraction) -> SearchKernel | None:
        """Return the kernel whose attribute i is `attributes[i]`, or None if the input is too large for one."""


@dataclass(eq=False)
class LossBoundConstraint(BlackBoxConstraint, NativeConstraint):
    """Requires that the loss under `measure` is at most `loss_limit`.

    `get_lossless` returns the constraint that allows no loss, with no attribute selected.
    """

    measure: LossMeasure
    loss_limit: Fraction
    get_lossless: Callable[[], Constraint]
    # The measure's value for recent sufficient sets, by mask, so that reporting a solution does not recompute it. All
    # results of `condition_on` share this cache, which evicts its oldest entry.
    recorded_measures: dict[int, Degree]

    def __post_init__(self) -> None:
        measure = self.measure
        self.attribute_count, self.context, self.selected = measure.attribute_count, measure.context, measure.selected
        self.is_nearly_lossless = self.loss_limit <= _MAX_SMALL_LOSS

    def condition_on(self, selected: int) -> Self:
        measure = self.measure.condition_on(selected)
        return type(self)(measure, self.loss_limit, self.get_lossless, self.recorded_measures)

    @cached_property
    def is_satisfied(self) -> bool:
        if self.measure.exceeds_limit(self.loss_limit):
            return False
        if (value := self.measure.get_known_value()) is not None:
            self.recorded_measures[self.selected] = value
            if len(self.recorded_measures) > _MAX_RECORDED_MEASURES:
                del self.recorded_measures[next(iter(self.recorded_measures))]
        return True

    def get_recorded_measure(self, selected: int) -> Degree | None:
        return self.recorded_measures.get(selected)

    def create_kernel(self, attributes: Int64Array) -> SearchKernel | None:
        return self.measure.create_kernel(attributes, self.loss_limit)

    def estimate_flips(self, attributes: Int64Array) -> Float64Array:
        return self.measure.compute_flip_losses(attributes, self.loss_limit) - float(self.loss_limit)

    def find_initial_solution(self) -> int:
        return self.measure.find_initial_solution(self.loss_limit)

    def get_zero_loss_constraint(self) -> Constraint:
        return self.get_lossless().condition_on(self.selected)

    def _grow_insufficient_set(self, candidates: list[int]) -> int:
        insufficient = self.measure.grow_insufficient_set(candidates, self.loss_limit)
        return insufficient or super()._grow_insufficient_set(self._filter_candidates(candidates))

    def _filter_candidates(self, candidates: list[int]) -> list[int]:
        """Drop the `candidates` that alone make `selected` sufficient, unless there are few."""
        if len(candidates) <= _MAX_UNFILTERED_CANDIDATES:
            return candidates
        attributes = np.array(candidates, np.int64)
        return list(attributes[self.measure.check_candidates(attributes, self.loss_limit)].tolist())
