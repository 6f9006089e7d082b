"""The measures on crisp or fuzzy neighbourhoods, for loss bounds."""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cache, cached_property, partial
from typing import Any, Protocol, Self, cast

import numpy as np

from satreduce.discernibility.pairs import split_pairs
from satreduce.discernibility.planes import count_differing_pairs
from satreduce.discernibility.points import LabelledPoints, NeighbourPairs, allocate_aligned_matrix
from satreduce.discernibility.tolerant import TolerantConstraint
from satreduce.kernels.blocks import BLOCK_SIZE
from satreduce.kernels.compiler import (
    BoolArray,
    Float64Array,
    Float64Matrix,
    Int32Array,
    Int64Array,
    UInt64Array,
    UInt64Matrix,
)
from satreduce.kernels.distances import losses as kernels
from satreduce.kernels.distances.points import Points
from satreduce.measures.bounded_kernel import CreateState
from satreduce.measures.losses import NeighbourDependencyLoss
from satreduce.measures.measure import FRACTION_UNITS, TOLERANCE, Measure
from satreduce.measures.pair_counts import count_among_neighbours
from satreduce.measures.witnesses import Grouping, WitnessPool
from satreduce.runtime import cost_model
from satreduce.runtime.context import SolveContext
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.solver.cnf.masks import count_words, list_set_bits, to_mask, to_words
from satreduce.solver.constraints.base import SearchKernel
from satreduce.solver.forward_selection import select_forward
from satreduce.table.model import Table
from satreduce.text.printing import Degree

_MAX_KERNEL_ROWS, _MAX_KERNEL_PAIR_CELLS = 2**15, 2**34  # A node of the search cannot be paused.
_MAX_UNGROUPED_ROWS, _CACHE_CELLS = 2**11, 2**17
# A test goes on to this multiple of the loss limit, plus the minimum, since further witnesses then cost little.
_WITNESS_LOSS_FACTOR, _MIN_WITNESS_LOSS, _MAX_WITNESS_BATCHES = 3, 32, 8
_MIN_POOL_SETS = 16  # The pool is used only if it can hold the witnesses of this many sets.
_SEED_PARTNER_COUNT, _MAX_SEED_TERM = 4, 0.3
_MAX_RECENT_LOSSES = 64
_MIN_CERTAIN_LOSS = 1e-6  # A loss of mean membership that is far above the tolerance and any rounding error.


class PointRelation(Protocol):
    """A relation whose rows are points with distances."""

    table: Table
    context: SolveContext
    has_additive_terms: bool  # Whether a distance is the sum of `compute_terms`, and not less.

    @property
    def points(self) -> LabelledPoints: ...

    @property
    def certain_rows(self) -> Int32Array:
        """The rows that are wholly or partly in the positive region of all attributes, nearest to a conflict first."""

    def compute_thresholds(self, rows: Int32Array, lenient: bool) -> Float64Array:
        """Return the distance below which each of `rows` has a loss. If `lenient`, rounding never adds a loss."""

    def compute_terms(self, rows: Int32Array, others: Int32Array) -> Float64Matrix | BoolArray:
        """Return (pairs, attributes): terms for each of `rows` and its item of `others`, as `WitnessPool` defines."""

    def get_seed_pairs(self) -> NeighbourPairs | None:
        """Return certain rows with their nearest rows of another label on all attributes, if these are known."""


class DistanceRelation(PointRelation, Protocol):
    """A relation that finds conflicts by their distances."""

    def iter_conflicts(self, selected: int, by_pairs: bool, batch_size: int) -> Iterator[NeighbourPairs]:
        """Yield each certain row that has a loss under `selected`, with its nearest row of another label.

        If `by_pairs`, yield each pair of neighbours with different labels instead. A batch may be empty.
        """


def _create_pool(relation: PointRelation, by_pairs: bool, crisp: bool) -> WitnessPool:
    rows = np.arange(relation.table.n_rows, dtype=np.int32) if by_pairs else relation.certain_rows
    thresholds = relation.compute_thresholds(rows, lenient=True)
    grouping: Grouping = "pairs" if by_pairs else "rows"
    pool = WitnessPool(relation.table, relation.compute_terms, rows, thresholds, crisp, grouping, relation.context)
    if seeds := relation.get_seed_pairs():
        pool.add(*seeds.take(slice(pool.capacity // 4))[:2])
    return pool


class NeighbourMeasure(Measure):
    """The dependency degree, or the number of pairs separated."""

    # In forward selection, a set's approximate loss is one of the previous step's candidate losses.
    _candidate_losses: Float64Array | None = None
    _float_loss: float | None = None

    def __init__(self, name: str, relation: PointRelation, max_loss: Fraction, crisp: bool) -> None:
        self.name, self._relation, self.max_loss, self._root = name, relation, max_loss, self
        self.get_witness_pool = cache(partial(_create_pool, relation, name == "pairs", crisp))
        self._recent_losses: dict[int, Fraction] = {}  # Of the last few sets that were within their limit.
        self.attribute_count, self.context = len(relation.table.columns), relation.context
        self.unit, self.is_irrational = 1 if name == "pairs" else relation.table.n_rows, not crisp
        self.units_per_loss = 1 if crisp else FRACTION_UNITS

    def condition_on(self, selected: int) -> Self:
        if (conditioned := super().condition_on(selected)) is not self:
            added, losses = selected & ~self.selected, self._candidate_losses
            conditioned._candidate_losses = conditioned._float_loss = None
            if losses is not None and added.bit_count() == 1:
                conditioned._float_loss = float(losses[added.bit_length() - 1])
        return conditioned

    @cached_property
    def loss(self) -> Fraction:
        return self._compute_loss(math.inf)[0]

    def _compute_loss(self, cutoff: float) -> tuple[Fraction, list[NeighbourPairs]]:
        """Return the loss, or a lower bound on it above `cutoff`; and the first few batches of pairs that cause it."""
        relation, loss, batches = cast(DistanceRelation, self._relation), 0.0, list[NeighbourPairs]()
        batch_size = int(min(cutoff * (4 if self.is_irrational else 1), relation.table.n_rows)) + 1
        for pairs in relation.iter_conflicts(self.selected, self.name == "pairs", batch_size):
            batches += [pairs] * (len(pairs.rows) and len(batches) < _MAX_WITNESS_BATCHES)
            rows, distances = pairs.rows, pairs.distances
            loss += (relation.compute_thresholds(rows, False) - distances).sum() if self.is_irrational else len(rows)
            if loss > cutoff:
                break
        return Fraction(loss), batches

    @property
    def approximate_loss(self) -> Fraction | float:
        return self.loss if self._float_loss is None else self._float_loss

    @property
    def keeps_positive_region(self) -> bool | None:
        return False if self.is_irrational and (self._float_loss or 0) > _MIN_CERTAIN_LOSS * self.unit else None

    def exceeds_limit(self, loss_limit: Fraction) -> bool:
        if self.selected not in self._recent_losses and self.get_witness_pool().exceeds_limit(
            self.selected, loss_limit
        ):
            return True
        return self._learn_witnesses(loss_limit)

    def _learn_witnesses(self, loss_limit: Fraction) -> bool:
        """Test `exceeds_limit` on the table. If it does, add pairs that cause the loss to the pool."""
        if (loss := self._recent_losses.get(self.selected)) is None:
            loss, batches = self._compute_loss(_WITNESS_LOSS_FACTOR * float(loss_limit) + _MIN_WITNESS_LOSS)
            if loss > loss_limit:
                if batches and self._has_pool_capacity(loss_limit):
                    self._add_witnesses(*map(np.concatenate, zip(*batches, strict=True)))
                return True
            if len(self._recent_losses) > _MAX_RECENT_LOSSES:
                self._recent_losses.clear()
        self.loss = self._recent_losses[self.selected] = loss
        return loss > loss_limit

    def _add_witnesses(self, rows: Int32Array, others: Int32Array, distances: Float64Array) -> None:
        pool = self.get_witness_pool()
        if not self.is_irrational:
            pool.add(rows, others)
            return
        pool.add_violated(self.selected, rows, others, distances)
        # Where most rows lose, many are at the distance 0 from some partner, and the nearest of those is not found.
        if 2 * len(rows) > len(pool.rows) and pool.is_seeding_due() and self._relation.points.is_indexable:
            pool.seed(self._relation.points, _SEED_PARTNER_COUNT, _MAX_SEED_TERM)

    def _has_pool_capacity(self, loss_limit: Fraction) -> bool:
        return _MIN_POOL_SETS * loss_limit < self.get_witness_pool().capacity

    def _can_search_pool(self, loss_limit: Fraction) -> bool:
        """Whether the pool's loss approaches the table's as it learns."""
        return self._relation.has_additive_terms and self._has_pool_capacity(loss_limit)

    def grow_insufficient_set(self, attributes: list[int], loss_limit: Fraction) -> int | None:
        return self.get_witness_pool().grow_insufficient_set(self.selected, attributes, loss_limit)

    def compute_flip_losses(self, attributes: Int64Array, loss_limit: Fraction) -> Float64Array:
        if not self._can_search_pool(loss_limit):
            return super().compute_flip_losses(attributes, loss_limit)
        return self.get_witness_pool().compute_flip_losses(self.selected)[attributes]

    def find_initial_solution(self, loss_limit: Fraction) -> int:
        """Forward selection on the pool needs few tests on the table, and learns witnesses from each."""
        if not self._has_pool_capacity(loss_limit):
            return super().find_initial_solution(loss_limit)

        def choose(measure: Measure, candidates: Int64Array) -> int:
            return int(
                self.get_witness_pool().compute_flip_losses(measure.selected, is_smooth=True)[candidates].argmin()
            )

        candidates = np.array(list_set_bits(~self.selected & (1 << self.attribute_count) - 1), np.int64)
        steps = select_forward(self, candidates, lambda measure: not measure.exceeds_limit(loss_limit), choose)
        return self.selected | to_mask(attribute for attribute, _ in steps)

    def get_known_value(self) -> Degree | None:
        return self.value if "loss" in vars(self) else None

    def compute_candidate_losses(self, attributes: Int64Array) -> Float64Array:
        model = self._create_model(self._relation.points.points, self.attribute_count, lenient=False)
        self._candidate_losses = self._accumulate_losses(model)
        return self._candidate_losses[attributes]

    def compute_set_losses(self, sets: UInt64Matrix) -> Float64Array:
        relation, by_pairs = self._relation, self.name == "pairs"
        rows = np.arange(relation.table.n_rows, dtype=np.int32) if by_pairs else relation.certain_rows
        inner_threshold = -1 if self.is_irrational else relation.compute_thresholds(rows, True).min(initial=1)
        unions, thresholds = sets | to_words(self.selected, sets.shape[1]), relation.compute_thresholds(rows, False)
        losses = relation.points.compute_losses(unions, rows, thresholds, inner_threshold, by_pairs)
        losses[np.isnan(losses)] = super().compute_set_losses(sets[np.isnan(losses)])
        return losses

    def compute_tiebreak_gains(self, attributes: Int64Array) -> Int64Array | None:
        """Return how much each attribute reduces the total distance deficit of the conflicting pairs."""
        # If no loss is left, the caller has a stricter criterion, which separates the uncertain rows too.
        points = self._relation.points.points
        model = self._create_model(points, self.attribute_count, lenient=False, every_row=not self.loss)
        losses = self._accumulate_losses(model._replace(crisp=False, by_pairs=True))[attributes]
        return np.asarray(np.rint((losses.max() - losses) / (losses.max() or 1) * FRACTION_UNITS), np.int64)

    def create_kernel(self, attributes: Int64Array, loss_limit: Fraction) -> SearchKernel | None:
        from satreduce.measures.learning_kernel import LearningKernel, TableSearch  # Only a search needs its kernel.

        row_count, table_search = self._relation.table.n_rows, None
        is_too_large = self.name == "pairs" and row_count**2 * len(attributes) > _MAX_KERNEL_PAIR_CELLS
        if row_count <= self._get_max_kernel_rows() and not is_too_large:
            leaf_work = min(row_count, 4 * int(loss_limit) + 8) * row_count // 5  # As that kernel counts its work.
            create = partial(self._create_table_search, attributes, loss_limit)
            is_wide = len(attributes) > row_count  # A row's witness then costs less to find than to apply.
            table_search = TableSearch(create, leaf_work, is_wide or not self._can_search_pool(loss_limit))
        elif not self._has_pool_capacity(loss_limit):
            return None

        def learn_witnesses(selected: int) -> bool:
            return self.condition_on(selected)._learn_witnesses(loss_limit)

        pool = self.get_witness_pool()
        return LearningKernel(pool, self.selected, attributes, loss_limit, learn_witnesses, table_search)

    def _get_max_kernel_rows(self) -> int:
        return _MAX_KERNEL_ROWS

    def _create_table_search(self, attributes: Int64Array, loss_limit: Fraction) -> tuple[Any, CreateState]:
        # Most searches stay on the pool, and need not wait for this kernel to load.
        from satreduce.kernels.constraints.loss_bound_neighbours import (
            NeighbourSearchState,
            search_neighbour_loss_bound,
        )

        row_count, count = self._relation.table.n_rows, len(attributes)
        fixed = np.array(list_set_bits(self.selected), np.int64)
        points = self._relation.points.project_onto(np.concatenate([attributes, fixed]))
        relaxed_limit = float(loss_limit + TOLERANCE) if self.is_irrational else math.floor(loss_limit) + 0.5
        model = self._create_model(points, count, lenient=True)

        def create_state(level_count: int) -> NeighbourSearchState:
            path = np.arange(count, count + len(fixed) + level_count)
            cache = allocate_aligned_matrix(min(_CACHE_CELLS // row_count, row_count), row_count + BLOCK_SIZE)
            distances, losses = allocate_aligned_matrix(2, row_count + BLOCK_SIZE), allocate_aligned_matrix(1, count)[0]
            thread_model = model._replace(distances=distances, losses=losses)
            cache_state = np.zeros(2, np.int64)
            return NeighbourSearchState(thread_model, relaxed_limit, len(fixed), path, cache, cache_state)

        return search_neighbour_loss_bound, create_state

    def _create_model(
        self, points: Points, count: int, lenient: bool, every_row: bool = False
    ) -> kernels.NeighbourLoss:
        relation, by_pairs = self._relation, self.name == "pairs"
        rows = np.arange(relation.table.n_rows, dtype=np.int32) if by_pairs or every_row else relation.certain_rows
        scratch = allocate_aligned_matrix(2, relation.table.n_rows + BLOCK_SIZE), allocate_aligned_matrix(1, count)[0]
        positions, thresholds = relation.points.positions.take(rows), relation.compute_thresholds(rows, lenient)
        return kernels.NeighbourLoss(points, positions, thresholds, not self.is_irrational, by_pairs, *scratch)

    def _accumulate_losses(self, model: kernels.NeighbourLoss) -> Float64Array:
        path, index = np.array(list_set_bits(self.selected), np.int64), 0
        all_attributes = to_words((1 << self.attribute_count) - 1, count_words(self.attribute_count))
        while index < len(model.rows):
            index, work = kernels.accumulate_losses(model, path, all_attributes, index, 10 * MILLISECOND)
            self.context.add_work(cost_model.estimate_pair_search(work))
        return model.losses[: self.attribute_count]


class IntervalMeasure(NeighbourMeasure):
    """The measure under wildcards, a Chebyshev radius or dominance, where grouping rows first skips most pairs."""

    def __init__(self, name: str, relation: PointRelation, conflicts: TolerantConstraint) -> None:
        self._conflicts, table = conflicts, relation.table
        max_loss = count_differing_pairs(conflicts.labels) if name == "pairs" else len(relation.certain_rows)
        super().__init__(name, relation, Fraction(max_loss), crisp=True)
        self._uncertain_count = 0 if name == "pairs" else table.n_rows - max_loss

    def condition_on(self, selected: int) -> Self:
        if (conditioned := super().condition_on(selected)) is not self:
            conditioned._conflicts = self._conflicts.condition_on(selected)
        return conditioned

    def _compute_loss(self, cutoff: float) -> tuple[Fraction, list[NeighbourPairs]]:
        is_conflicting, count, batches = np.zeros(self._relation.table.n_rows, np.bool_), 0, list[NeighbourPairs]()
        for pairs in self._conflicts.iter_near_pairs():
            if cutoff < math.inf and len(batches) < _MAX_WITNESS_BATCHES:
                witnesses = pairs if self.name == "pairs" else self._choose_witnesses(pairs, is_conflicting)
                batches.append(NeighbourPairs(*split_pairs(witnesses), np.zeros(len(witnesses))))
            is_conflicting[pairs.view(np.int32)] = True
            count = count + len(pairs) if self.name == "pairs" else int(np.count_nonzero(is_conflicting))
            if count - self._uncertain_count > cutoff:
                break
        return Fraction(count - self._uncertain_count), batches

    def _choose_witnesses(self, pairs: UInt64Array, is_skipped: BoolArray) -> UInt64Array:
        """Return, for each row of `pairs` unless it `is_skipped`, its pair that the fewest attributes separate."""
        pairs = pairs[np.argsort(self._conflicts.intervals.compute_clauses(pairs).get_lengths(), kind="stable")]
        rows, indices = np.unique(pairs.view(np.int32), return_index=True)
        self.context.add_work(cost_model.estimate_interval_sort(len(pairs)))
        return pairs[indices[~is_skipped[rows]] // 2]

    def compute_candidate_losses(self, attributes: Int64Array) -> Float64Array:
        if self.name == "pairs":
            counts = count_among_neighbours(self._conflicts, self._relation.table, (1 << self.attribute_count) - 1)
            return np.asarray(int(self.loss) - counts.compute_gains(attributes), np.float64)
        return np.asarray(self.score_candidates(attributes)[1], np.float64)

    def score_candidates(self, attributes: Int64Array) -> tuple[int, Int64Array]:
        if self.name == "pairs":
            return super().score_candidates(attributes)
        dependency = NeighbourDependencyLoss.from_constraint(self._conflicts, self._relation.table, None)
        score, scores = dependency.score_candidates(attributes)
        return score - self._uncertain_count, scores - self._uncertain_count

    def _get_max_kernel_rows(self) -> int:
        return min(_MAX_KERNEL_ROWS, _MAX_UNGROUPED_ROWS)

    def compute_set_losses(self, sets: UInt64Matrix) -> Float64Array:
        by_groups = self._relation.table.n_rows > _MAX_UNGROUPED_ROWS
        return (Measure if by_groups else NeighbourMeasure).compute_set_losses(self, sets)

    def compute_tiebreak_gains(self, attributes: Int64Array) -> None:
        return None
