"""The base of the measures in loss bounds: exact for one set, and fast for each attribute that could be added."""

from abc import abstractmethod
from collections.abc import Callable
from copy import copy
from fractions import Fraction
from typing import TYPE_CHECKING, Self

import numpy as np

from satreduce.kernels.compiler import BoolArray, Float64Array, Int64Array, UInt64Matrix
from satreduce.measures.losses import Loss, MeasureValue
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.masks import count_words, to_ints, to_matrix
from satreduce.solver.constraints.base import SearchKernel
from satreduce.text.printing import Degree

if TYPE_CHECKING:
    from satreduce.measures.witnesses import WitnessPool

FRACTION_UNITS = 2**30  # Scores per unit of a non-integer loss. Rounding to these keeps ties despite float errors.
TOLERANCE = Fraction(1, 10**9)  # Two values of an irrational measure that differ by no more than this are equal.
_STEP_NAMES = {"dependency": "dependency_degree", "entropy": "information_gain", "gini": "gini_gain"}


class Measure(Loss):
    """The measure of `selected` is `(max_loss - loss) / unit`. It implements the solver's `LossMeasure`."""

    name: str
    attribute_count: int
    context: SolveContext
    selected: int = 0
    max_loss: Fraction
    unit: int
    is_irrational = False
    is_monotone = True
    units_per_loss = 1  # The integer score of a loss of 1.
    min_conflict_loss = 1  # The minimum loss that one pair of conflicting rows causes.
    get_witness_pool: Callable[[], WitnessPool]  # All results of `condition_on` share the pool.
    _root: Measure  # With no attribute selected.

    @property
    @abstractmethod
    def loss(self) -> Fraction: ...

    @property
    def approximate_loss(self) -> Fraction | float:
        return self.loss

    @abstractmethod
    def compute_candidate_losses(self, attributes: Int64Array) -> Float64Array:
        """Return the loss when each of `attributes` is added, up to float rounding."""

    @abstractmethod
    def create_kernel(self, attributes: Int64Array, loss_limit: Fraction) -> SearchKernel | None: ...

    def compute_set_losses(self, sets: UInt64Matrix) -> Float64Array:
        """Return the loss when each of `sets` is added, up to float rounding."""
        return np.array([float(self.condition_on(selected).loss) for selected in to_ints(sets)])

    def to_fraction(self, loss: Fraction, min_loss: Fraction) -> Degree:
        """Return the measure at `loss`, as a fraction of the measure at `min_loss`."""
        fraction = (self.max_loss - loss) / (self.max_loss - min_loss) if self.max_loss > min_loss else Fraction(1)
        return min(max(float(fraction), 0.0), 1.0) if self.is_irrational else fraction

    def condition_on(self, selected: int) -> Self:
        if not selected & ~self.selected:
            return self
        conditioned = copy(self)
        conditioned.selected |= selected
        vars(conditioned).pop("loss", None)
        return conditioned

    @property
    def step_name(self) -> str:
        return _STEP_NAMES.get(self.name, self.name)

    @property
    def value(self) -> Fraction | float:
        return self.convert_loss(self.loss)

    def convert_loss(self, loss: Fraction) -> Degree:
        """Return the measure of a set that has `loss`."""
        value = (self.max_loss - loss) / self.unit
        return max(float(value), 0) if self.is_irrational else value

    def get_known_value(self) -> Degree | None:
        return None

    def compute_min_loss(self, degree: Degree | None) -> Fraction:
        """Return the loss of all attributes together, whose dependency degree is `degree`."""
        if self.name != "dependency":
            return self.condition_on((1 << self.attribute_count) - 1).loss
        return self.max_loss - degree * self.unit if isinstance(degree, Fraction) else Fraction(0)

    def compute_loss_limit(self, epsilon: Fraction, min_loss: Fraction) -> Fraction:
        """Return the highest loss that `epsilon` allows, if all attributes together lose `min_loss`."""
        return min_loss + epsilon * abs(self.max_loss - min_loss) + self.is_irrational * TOLERANCE * self.unit

    def is_lossless(self, min_loss: Fraction, loss_limit: Fraction) -> bool:
        """Whether exactly the sets that keep the measure's criterion are within `loss_limit`."""
        if self.name in ("dependency", "pairs"):
            return not self.is_irrational and loss_limit < min_loss + 1
        return not min_loss and loss_limit < self.min_conflict_loss

    def exceeds_limit(self, loss_limit: Fraction) -> bool:
        return self.loss > loss_limit

    def check_candidates(self, attributes: Int64Array, loss_limit: Fraction) -> BoolArray:
        return self.compute_candidate_losses(attributes) > float(loss_limit)

    def grow_insufficient_set(self, attributes: list[int], loss_limit: Fraction) -> int | None:
        return None

    def compute_flip_losses(self, attributes: Int64Array, loss_limit: Fraction) -> Float64Array:
        if not self.selected >> int(attributes[0]) & 1:
            return self.compute_candidate_losses(attributes)
        subsets = [self.selected ^ 1 << attribute for attribute in attributes.tolist()]
        return self._root.compute_set_losses(to_matrix(subsets, count_words(self.attribute_count)))

    def find_initial_solution(self, loss_limit: Fraction) -> int:
        return (1 << self.attribute_count) - 1

    def compute_gains(self, attributes: Int64Array) -> Int64Array:
        score, candidate_scores = self.score_candidates(attributes)
        tiebreak_gains = None if (candidate_scores < score).any() else self.compute_tiebreak_gains(attributes)
        return score - candidate_scores if tiebreak_gains is None else tiebreak_gains

    def score_candidates(self, attributes: Int64Array) -> tuple[int, Int64Array]:
        candidate_scores = np.rint(self.compute_candidate_losses(attributes) * self.units_per_loss).astype(np.int64)
        return round(self.approximate_loss * self.units_per_loss), candidate_scores

    def convert_to_measure(self, score: int) -> MeasureValue:
        value = (self.max_loss - Fraction(score, self.units_per_loss)) / self.unit
        return float(value) if self.units_per_loss > 1 else value if self.unit > 1 else int(value)

    @property
    def keeps_positive_region(self) -> bool | None:
        return None
