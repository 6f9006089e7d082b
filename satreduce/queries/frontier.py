"""The Pareto frontier of loss against size or weight.

A set is proven best for its size when no set of that size satisfies a loss bound just below its loss.
"""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from fractions import Fraction
from functools import cached_property, partial
from itertools import islice

import numpy as np

from satreduce.kernels.compiler import Float64Array, Int64Array, UInt64Matrix
from satreduce.measures.measure import TOLERANCE, Measure
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.solver.cnf.masks import list_set_bits, scatter_bits, to_int
from satreduce.solver.constraints.base import Constraint, NativeConstraint
from satreduce.solver.constraints.loss_bound import LossBoundConstraint
from satreduce.solver.forward_selection import choose_by_gain, select_forward
from satreduce.solver.minimum import MinimumHittingSetSolver
from satreduce.solver.pool import ClausePool
from satreduce.solver.scheduler import ScheduledTask, Steps, run_stride_scheduler
from satreduce.solver.search.driver import TreeSearch
from satreduce.solver.search.problems import MAX_NATIVE_PICKS, NativeSearchProblem
from satreduce.solver.swap_search import iter_swap_moves

_MAX_EXHAUSTIVE_NODES = 1_000_000  # Visiting this many nodes is faster than learning a loss bound's clauses.
_SEEDING_WORK = 200 * MILLISECOND
# Bounding the unproven sizes has a scheduling weight in this range, beside 1 for the proofs.
_MIN_BOUNDING_WEIGHT, _MAX_BOUNDING_WEIGHT, _BOUNDING_DELAY = 1 / 8, 4, 200 * MILLISECOND
# A size gets one swap search, once its gap is below this fraction of the measure. Bounding closes a wider one faster.
_MAX_GAP_FOR_SWAPS, _TABU_MOVES_PER_ATTRIBUTE = Fraction(1, 3), 4
_MIN_FINER_GAIN = 1e-6  # Above the rounding error of an entropy's loss.
_BOUNDING_STEP = Fraction(1, 2)  # The fraction of a gap that one search closes.


def _pad_set(selected: int, size: int) -> int:
    """Add the lowest missing attributes to `selected` until it has `size` attributes."""
    while selected.bit_count() < size:
        selected |= ~selected & selected + 1
    return selected


class Frontier:
    """The best subsets of the ascending attribute indices `free`. Bit i of a set stands for `free[i]`.

    `measure` has the required attributes selected, and `build_loss_bound(loss_limit)` returns a constraint on it. An
    exception may stop any method. `best[k]` is then the best set of size k so far with its loss, and the first
    `proven_count` entries are optimal. The measure that `get_finer_measure` returns breaks ties.
    """

    def __init__(
        self,
        measure: Measure,
        free: Int64Array,
        build_loss_bound: Callable[[Fraction], Constraint],
        get_finer_measure: Callable[[], Measure] | None = None,
    ) -> None:
        self._get_finer_measure = get_finer_measure
        self._measure, self._free, self._build_loss_bound = measure, free, build_loss_bound
        self._context, self._unit_weights = measure.context, [1] * len(free)
        # The smallest difference between two losses that counts. The definitions set it for non-integer losses.
        self._resolution = TOLERANCE * measure.unit if measure.units_per_loss > 1 else Fraction(1)
        self.min_loss = self.compute_loss((1 << len(free)) - 1)
        self.best, self.proven_count = [(0, self.compute_loss(0))], 1
        self._loss_bounds: dict[int, Fraction] = {}  # By size.

    def compute_loss(self, selected: int) -> Fraction:
        return self._condition_measure(selected).loss

    def is_min_loss(self, loss: Fraction) -> bool:
        return loss - self._resolution < self.min_loss

    def is_final_loss(self, loss: Fraction) -> bool:
        """Return whether a curve ends at a set with `loss`."""
        return self.is_min_loss(loss)

    def iter_greedy_sets(
        self, weights: Sequence[int], allowed: int = -1, selected: int = 0
    ) -> Iterator[tuple[int, Fraction]]:
        """Extend `selected` by forward selection within `allowed`. Record and yield each set with its loss."""
        weights_by_attribute = np.ones(self._measure.attribute_count)
        weights_by_attribute[self._free] = weights
        candidates = self._free[list_set_bits(allowed & ~selected & (1 << len(weights)) - 1)]
        start, choose = self._condition_measure(selected), partial(self._choose_next, weights_by_attribute)
        for attribute, measure in select_forward(
            start, candidates, lambda state: self.is_final_loss(state.loss), choose
        ):
            selected |= 1 << int(self._free.searchsorted(attribute))
            self._record_set(selected, measure.loss)
            yield selected, measure.loss

    def _choose_next(self, weights: Float64Array, measure: Measure, candidates: Int64Array) -> int:
        """Return the index of the candidate with the highest gain per weight."""
        gains = measure.compute_gains(candidates)
        if gains.any() or not self._get_finer_measure:
            return int(np.argmax(gains / weights[candidates]))
        return choose_by_gain(weights, self._get_finer_measure().condition_on(measure.selected), candidates)

    def seed_from_reduct(self, max_size: int) -> None:
        """Search briefly for a small set of minimum loss. It shortens the frontier, and its subsets are good too."""
        solver, end_work = self._create_solver(self._unit_weights), self._context.work + _SEEDING_WORK
        if max_size >= len(self.best) // 2:
            with closing(self._search_below(solver, self.min_loss + self._resolution)) as steps:
                any(self._context.work > end_work for _ in steps)
            list(islice(self.iter_greedy_sets(solver.weights, solver.incumbent), max_size))

    def get_loss_bound(self, size: int) -> Fraction:
        """Return a proven lower bound on the loss of every set of `size`. A bound for a larger size holds too."""
        if size < self.proven_count:
            return self.best[size][1]
        return max([self.min_loss, *(bound for larger, bound in self._loss_bounds.items() if larger >= size)])

    def prove_sizes(self, max_size: int) -> None:
        """Find the best set of each size in turn, up to `max_size` or the first size that reaches `min_loss`.

        If that takes long, some of the work goes to bounding the later sizes.
        """

        def iter_bounding_steps() -> Steps[None]:
            yield from self._iter_bounding_steps(max_size)
            bounding.get_weight = lambda: 0  # Returning would end the proofs too.
            yield

        def get_bounding_weight() -> float:
            """The last size's proof dominates the work, so bounding is inexpensive while several sizes remain."""
            later_count = min(max_size, len(self.best) - 2) - self.proven_count
            return min(math.ldexp(_MIN_BOUNDING_WEIGHT, min(later_count, 64)), _MAX_BOUNDING_WEIGHT)

        proving = ScheduledTask(self._iter_proof_steps(max_size), lambda: 1)
        bounding = ScheduledTask(iter_bounding_steps(), get_bounding_weight, _BOUNDING_DELAY)
        for _ in run_stride_scheduler([proving, bounding], self._context):
            pass

    def _iter_proof_steps(self, max_size: int) -> Steps[None]:
        while (size := self.proven_count) <= max_size and not self.is_min_loss(self.best[size - 1][1]):
            next(self.iter_greedy_sets(self._unit_weights, selected=self.best[size - 1][0]))
            self._improve_by_swaps(size)
            if not (size == 1 or (yield from self._search_natively(size))):
                while not self.is_min_loss(self.best[size][1]) and (yield from self._improve_by_solver(size)):
                    self._improve_by_swaps(size)
            self.proven_count += 1

    def _iter_bounding_steps(self, max_size: int) -> Steps[None]:
        """Narrow the widest gap between a size's best loss and its bound, again and again."""
        searched_sizes = set[int]()
        while True:
            sizes = range(self.proven_count, min(max_size + 1, len(self.best)))
            gap, size = max(((self.best[size][1] - self.get_loss_bound(size), size) for size in sizes), default=(0, 0))
            if gap <= 2 * self._resolution:
                return
            if size not in searched_sizes and gap < _MAX_GAP_FOR_SWAPS * self._measure.max_loss:
                searched_sizes.add(size)
                yield from self._improve_by_tabu_search(size)
                continue
            step_count = max(math.ceil(_BOUNDING_STEP * gap / self._resolution), 2)
            target = self.get_loss_bound(size) + step_count * self._resolution
            if not (yield from self._search_natively(size, target)):
                return
            yield

    def iter_weight_frontier(self, weights: Sequence[int]) -> Iterator[tuple[int, Fraction]]:
        """Yield a set of minimum weight among those with a lower loss than the previous one, until there is none."""
        loss = self.best[0][1]
        while not self.is_min_loss(loss):
            solver = self._create_solver(weights)
            for _ in self._search_below(solver, loss):
                pass
            yield solver.incumbent, (loss := self.compute_loss(solver.incumbent))

    def _condition_measure(self, selected: int) -> Measure:
        return self._measure.condition_on(scatter_bits(selected, self._free))

    def _create_solver(self, weights: Sequence[int]) -> MinimumHittingSetSolver:
        return MinimumHittingSetSolver(weights, self._context.engine)

    def _build_bound_below(self, loss: Fraction) -> Constraint:
        return self._build_loss_bound(loss - self._resolution).condition_on(self._measure.selected)

    def _search_below(self, solver: MinimumHittingSetSolver, loss: Fraction) -> Steps[None]:
        return solver.iter_steps(solver.initialize(self._build_bound_below(loss).project_onto(self._free)))

    def _record_set(self, selected: int, loss: Fraction) -> None:
        if (size := selected.bit_count()) == len(self.best):
            self.best.append((selected, loss))
        elif loss <= self.best[size][1] - self._resolution:
            # Padded copies replace the larger sets that it beats, so an interrupted frontier is still monotone.
            improved = [(selected, loss)]
            for _, larger_loss in self.best[size + 1 :]:
                if loss > larger_loss - self._resolution or self.is_min_loss(loss):
                    break
                selected = _pad_set(selected, size + len(improved))
                improved.append((selected, loss := self.compute_loss(selected)))
            self.best[size : size + len(improved)] = improved

    def _update_size(self, selected: int, size: int) -> bool:
        """Pad `selected` to `size` and record it. Return whether that improved `best[size]`."""
        previous_loss, selected = self.best[size][1], _pad_set(selected, size)
        self._record_set(selected, self.compute_loss(selected))
        return self.best[size][1] < previous_loss

    def _improve_by_swaps(self, size: int) -> None:
        """Exchange one attribute of `best[size]` for another, until no exchange lowers the loss or wins a tie."""
        tried = 0
        while not self.is_min_loss(self.best[size][1]) and (untried := list_set_bits(self.best[size][0] & ~tried)):
            (selected, loss), removed = self.best[size], untried[0]
            measure = self._condition_measure(subset := selected ^ 1 << removed)
            losses = measure.compute_candidate_losses(self._free)
            if losses.min() < loss and self._update_size(subset | 1 << int(losses.argmin()), size):
                tried = 0
                continue
            losses[list_set_bits(selected)] = np.inf
            added = self._break_tie(measure, removed, np.flatnonzero(losses < float(loss + self._resolution / 2)))
            self.best[size], tried = (subset | 1 << added, loss), 1 << added | tried * (added == removed)

    def _break_tie(self, measure: Measure, current: int, tied: Int64Array) -> int:
        """Return the attribute to add to `measure`: `current`, unless the finer measure prefers one of `tied`."""
        if not (self._get_finer_measure and len(tied)):
            return current
        finer_measure = self._get_finer_measure().condition_on(measure.selected)
        losses = finer_measure.compute_candidate_losses(self._free[[current, *tied]])
        return int(tied[losses.argmin() - 1]) if losses.min() < losses[0] - _MIN_FINER_GAIN else current

    def _improve_by_tabu_search(self, size: int) -> Steps[None]:
        """Run the swap search from `best[size]`, until a number of moves have not improved it."""
        loss = Fraction(-1)
        while loss != self.best[size][1] and not self.is_min_loss(loss := self.best[size][1]):
            constraint = self._build_bound_below(loss).project_onto(self._free)
            if isinstance(constraint, NativeConstraint):
                moves = iter_swap_moves(constraint, self._unit_weights, self.best[size][0], size + 1)
                for selected in islice(moves, _TABU_MOVES_PER_ATTRIBUTE * size):
                    if selected is not None and self._update_size(selected, size):
                        break
                    yield

    def _improve_by_solver(self, size: int) -> Generator[None, None, bool]:
        """Return whether the portfolio finds a better set of `size`. False proves `best[size]` optimal."""
        solver, loss = self._create_solver(self._unit_weights), self.best[size][1]
        with closing(self._search_below(solver, loss)) as steps:
            while solver.upper_bound > size >= solver.lower_bound and next(steps, True) is None:
                yield
        if solver.upper_bound <= size:
            self._update_size(solver.incumbent, size)
        return self.best[size][1] < loss

    @cached_property
    def _search_order(self) -> Int64Array:
        return np.argsort(self._measure.compute_candidate_losses(self._free), kind="stable")

    def _create_search_problem(self, loss: Fraction, needs_bound: bool) -> NativeSearchProblem | None:
        constraint, attributes = self._build_bound_below(loss), self._free[self._search_order]
        if not isinstance(constraint, LossBoundConstraint) or self._context.engine == "maxsat":
            return None
        if not (kernel := constraint.create_kernel(attributes)) or (needs_bound and not kernel.has_bound):
            return None
        return NativeSearchProblem(ClausePool(constraint.project_onto(attributes)), self._unit_weights, kernel)

    def _search_natively(self, size: int, target: Fraction | None = None) -> Generator[None, None, bool]:
        """Prove `best[size]` by one tree search whose loss limit falls with each better set; False if no kernel can.

        With a `target`, prove that as a lower bound instead, or stop at the first set below it.
        """
        loss = self.best[size][1] if target is None else target
        if target is None and self.is_min_loss(loss):
            return True
        is_small = size <= MAX_NATIVE_PICKS or math.comb(len(self._free), size - 1) <= _MAX_EXHAUSTIVE_NODES
        if not (problem := self._create_search_problem(loss, needs_bound=target is not None or not is_small)):
            return False
        search = TreeSearch(problem, self._context)

        def record_and_reject(covers: UInt64Matrix) -> bool:
            """Rejecting the cover has its branch searched again, with new witnesses or a lower loss limit."""
            assert problem
            if not problem.kernel.exclude(cover := to_int(covers[0])):
                if self._update_size(scatter_bits(cover, self._search_order), size) and target is None:
                    self._improve_by_swaps(size)
                elif self.best[size][1] >= loss:  # It passed only by rounding, and a learnt clause excludes it.
                    problem.pool.find_violated_clauses(cover)
            return False

        search.restart()
        with closing(search.run(size, record_and_reject)) as slices:
            for _ in slices:
                yield
                if target is not None and (self.best[size][1] < target or size < self.proven_count):
                    return True
                if self.best[size][1] < loss:
                    if self.is_min_loss(loss := self.best[size][1]):
                        return True
                    if not (problem := self._create_search_problem(loss, needs_bound=False)):
                        return False
                    search.problem = problem
        # The search rules out the losses up to `loss - self._resolution`, and only an integer loss cannot lie between.
        self._loss_bounds[size] = loss - self._resolution * (self._measure.units_per_loss > 1)
        return True
