"""The search on a constraint that is not monotone. A proof tests every set of a lower size or weight.

A reduct is a sufficient set that has no sufficient proper subset, of any size.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import and_
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from satreduce.errors import InputError
from satreduce.kernels.compiler import BoolArray, Int64Matrix, UInt64Matrix
from satreduce.runtime import cost_model
from satreduce.runtime.checkpoint.scope import NO_CHECKPOINT, CheckpointScope
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.solver.cnf.absorption import check_covers
from satreduce.solver.cnf.clauses import NO_PAIR, Clauses
from satreduce.solver.cnf.greedy import sum_weights
from satreduce.solver.cnf.masks import count_words, list_set_bits, scatter_bits, to_ints, to_mask
from satreduce.solver.constraints.base import Constraint, minimize_by_deletion
from satreduce.solver.constraints.subsets import SubsetConstraint
from satreduce.solver.engines.interface import EnumerationRequest
from satreduce.solver.minimum import MinimumHittingSetSolver
from satreduce.solver.scheduler import ScheduledTask, Steps, run_stride_scheduler

Weights = NDArray[Any]  # Integers, which are Python objects if their sum needs more than 62 bits.

_BEAM_WEIGHT, _BEAM_DELAY = 1 / 4, 2 * MILLISECOND  # As in `policies`, beside the weight 1 of the proof.
_BEAM_GROWTH, _MAX_BEAM_SETS = 4, 2**18
_MIN_PASS_GROWTH, _MAX_PASS_GROWTH = 2, 16  # The step of the weight bound keeps the growth of the passes in this range.


class NoSufficientSetError(InputError):
    """No allowed set of attributes is sufficient."""

    def __init__(self, message: str = "no allowed set of attributes is sufficient.") -> None:
        super().__init__(message)


def iter_subsets(
    constraint: SubsetConstraint,
    weights: Sequence[int],
    weight_bound: int,
    max_size: float = math.inf,
    is_retained: Callable[[Int64Matrix], BoolArray] | None = None,
) -> Iterator[tuple[Int64Matrix, Weights]]:
    """Yield each set of at most `weight_bound` and `max_size` once, in batches of one size, with their weights.

    A set that fails `is_retained` is omitted, with the supersets that extend it by later attributes.
    """
    unsorted = _to_array(weights)
    order = np.argsort(unsorted, kind="stable")
    ascending, batch_size = unsorted[order], constraint.test.batch_size

    def visit(ranks: Int64Matrix, totals: Weights) -> Iterator[tuple[Int64Matrix, Weights]]:
        """`ranks` has the sets as ascending indices into `order`."""
        constraint.context.add_work(cost_model.estimate_subset_listing(ranks.size))
        if is_retained:
            ranks, totals = ranks[flags := is_retained(order[ranks])], totals[flags]
        if len(ranks):
            yield order[ranks], totals
        if ranks.shape[1] >= max_size:
            return
        starts = ranks[:, -1] + 1 if ranks.shape[1] else np.zeros(len(ranks), np.int64)
        counts = (ascending.searchsorted(weight_bound - totals, "right") - starts).clip(0)
        ends = counts.cumsum()
        for first in range(0, counts.sum(), batch_size):
            children = np.arange(first, min(first + batch_size, ends[-1]))
            parents = ends.searchsorted(children, "right")
            picks = children + (starts + counts - ends)[parents]
            yield from visit(np.column_stack([ranks[parents], picks]), totals[parents] + ascending[picks])

    weight_bound = min(weight_bound, sum(weights))
    return visit(np.empty((1, 0), np.int64), np.zeros(1, unsorted.dtype))


def _to_array(weights: Sequence[int]) -> Weights:
    return np.array(weights, np.int64 if sum(weights) < 2**62 else object)


def _pack_sets(members: Int64Matrix, attribute_count: int) -> UInt64Matrix:
    sets = np.zeros((len(members), count_words(attribute_count)), np.uint64)
    for column in members.T:
        sets[np.arange(len(sets)), column >> 6] |= np.uint64(1) << (column & 63).astype(np.uint64)
    return sets


def enumerate_exhaustively(constraint: Constraint, request: EnumerationRequest) -> Steps[UInt64Matrix]:
    """Yield the requested reducts by ascending size, in batches that may be empty. All of them are stored."""
    constraint, count = cast(SubsetConstraint, constraint), constraint.attribute_count
    weight_bound = sum(request.weights) if request.optimum is None else request.optimum
    reducts = Clauses.from_ints(count)

    def has_no_reduct(members: Int64Matrix) -> BoolArray:
        return check_covers(~_pack_sets(members, count), reducts, constraint.context)

    for size in range(count + 1 if request.max_size is None else request.max_size + 1):
        batches = []
        for members, _ in iter_subsets(
            constraint, request.weights, weight_bound, size, has_no_reduct if reducts else None
        ):
            if members.shape[1] == size:
                batches.append(_pack_sets(members[constraint.check_sets(members)], count))
                yield batches[-1]
        if not batches or (len(batches[0]) and not size):  # Every larger set has a reduct, or is too heavy.
            return
        sets = np.concatenate([reducts.masks, *batches])
        reducts = Clauses(count, sets, np.full(len(sets), NO_PAIR))


def iter_reducts_within(constraint: Constraint, attributes: int, max_size: int | None = None) -> Iterator[list[int]]:
    """Yield the reducts that are subsets of `attributes` by ascending size, in batches that may be empty."""
    indices = np.array(list_set_bits(attributes), np.int64)
    request = EnumerationRequest([1] * len(indices), max_size)
    for sets in enumerate_exhaustively(constraint.project_onto(indices), request):
        yield [scatter_bits(reduct, indices) for reduct in to_ints(sets)]


def find_common_attributes(constraint: Constraint, attributes: int) -> int:
    """Return the intersection of the sufficient subsets of `attributes`. Raise an error if there is none."""
    common = -1
    for reducts in iter_reducts_within(constraint, attributes):
        if not (common := reduce(and_, reducts, common)):
            break
    if common < 0:
        raise NoSufficientSetError
    return common


class ExhaustiveSolver(MinimumHittingSetSolver):
    """Tests the sets in passes of ascending weight, beside a beam search for incumbents.

    All attributes together need not be sufficient, so `incumbent` has a meaning only if `has_incumbent`.
    """

    def __init__(self, weights: Sequence[int]) -> None:
        super().__init__(weights, "search")
        self.has_incumbent = False

    def solve(self, constraint: Constraint, checkpoint: CheckpointScope = NO_CHECKPOINT) -> None:
        """Raise `NoSufficientSetError` if no set is sufficient. The search starts at the present `lower_bound`."""
        constraint, context = cast(SubsetConstraint, constraint), constraint.context

        def iter_heuristic_steps() -> Steps[None]:
            yield from self._iter_beam_steps(constraint)
            heuristic.get_weight = lambda: 0  # Returning would end the proof too.
            yield

        with context.deadline.extend_for_first_answer():
            if (initial := constraint.find_initial_solution()) is not None:
                self._record_set(initial)
        heuristic = ScheduledTask(iter_heuristic_steps(), lambda: _BEAM_WEIGHT, _BEAM_DELAY)
        for _ in run_stride_scheduler([ScheduledTask(self._iter_passes(constraint), lambda: 1), heuristic], context):
            pass
        if not self.has_incumbent:
            raise NoSufficientSetError
        self.lower_bound, self.is_minimal = self.upper_bound, True

    @property
    def _max_weight(self) -> int:
        """The highest weight of a set that would improve on the incumbent."""
        return self.upper_bound - 1 if self.has_incumbent else sum(self.weights)

    def _record_set(self, sufficient: int) -> None:
        if sum_weights(sufficient, self.weights) <= self._max_weight:
            self.incumbent, self.has_incumbent = sufficient, True

    def _test_sets(self, constraint: SubsetConstraint, members: Int64Matrix, totals: Weights) -> None:
        """Test the sets whose weight is within the bounds, and record the lightest sufficient one."""
        indices = np.flatnonzero((totals >= self.lower_bound) & (totals <= self._max_weight))
        if len(indices) and len(indices := indices[constraint.check_sets(members[indices])]):
            self._record_set(to_mask(members[indices[totals[indices].argmin()]].tolist()))

    def _iter_passes(self, constraint: SubsetConstraint) -> Steps[None]:
        unit = step = math.gcd(*self.weights) or 1  # Every weight is a multiple of it.
        previous_count = 0
        while self.lower_bound <= self._max_weight:
            weight_bound, count = min(self.lower_bound + step - 1, self._max_weight), 0
            for members, totals in iter_subsets(constraint, self.weights, weight_bound):
                self._test_sets(constraint, members, totals)
                count += len(members)
                yield
                if self.lower_bound > self._max_weight:
                    return
            self.lower_bound = -(-(min(weight_bound, self._max_weight) + 1) // unit) * unit
            if count > _MAX_PASS_GROWTH * previous_count:
                step = max(step // 2, unit)
            elif count < _MIN_PASS_GROWTH * previous_count:
                step *= 2
            previous_count = count

    def _iter_beam_steps(self, constraint: SubsetConstraint) -> Steps[None]:
        """Run ever wider beam searches, and after each delete the incumbent's redundant attributes."""
        width, initial_losses, pruned = 1, constraint.compute_losses(np.empty((1, 0), np.int64)), None
        while width == 1 or (initial_losses is not None and width * len(self.weights) <= _MAX_BEAM_SETS):
            if initial_losses is not None:
                yield from self._search_beam(constraint, width, initial_losses[0])
            if self.has_incumbent and self.incumbent != pruned:
                heaviest_first = sorted(list_set_bits(self.incumbent), key=self.weights.__getitem__)[::-1]
                self._record_set(pruned := minimize_by_deletion(constraint, heaviest_first))
            width *= _BEAM_GROWTH
            yield

    def _search_beam(self, constraint: SubsetConstraint, width: int, initial_loss: float) -> Steps[None]:
        """Add each attribute to the `width` sets of each size that have the highest gain per weight."""
        weights, beam, batch_size = _to_array(self.weights), np.empty((1, 0), np.int64), constraint.test.batch_size
        while len(beam):
            is_absent = np.ones((len(beam), len(weights)), np.bool_)
            np.put_along_axis(is_absent, beam, False, axis=1)
            parents, picks = np.nonzero(is_absent)
            members = np.column_stack([beam[parents], picks])
            totals = weights[members].sum(axis=1)
            indices = np.sort(np.unique(np.sort(members, axis=1), axis=0, return_index=True)[1])
            indices = indices[totals[indices] <= self._max_weight]
            members, totals, losses = members[indices], totals[indices], np.empty(len(indices))
            constraint.context.add_work(cost_model.estimate_subset_listing(20 * members.size))
            for start in range(0, len(members), batch_size):
                batch = slice(start, start + batch_size)
                losses[batch] = constraint.compute_losses(members[batch])
                self._test_sets(constraint, members[batch][losses[batch] <= 0], totals[batch][losses[batch] <= 0])
                yield
            beam = members[np.argsort((losses - initial_loss) / totals.astype(np.float64), kind="stable")[:width]]
