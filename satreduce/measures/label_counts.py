"""The measures that are not monotone. Each derives from the counts of the labels in every row's neighbourhood."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np

from satreduce.kernels.compiler import (
    BoolArray,
    Float64Array,
    Int16Matrix,
    Int32Array,
    Int64Array,
    Int64Matrix,
    UInt64Matrix,
)
from satreduce.kernels.counts.losses import MEASURE_NAMES, SetBatch
from satreduce.measures.measure import FRACTION_UNITS, TOLERANCE, Measure
from satreduce.runtime import cost_model
from satreduce.runtime.context import SolveContext
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.solver.cnf.masks import count_bits, count_words, flatten_sets, list_set_bits, to_mask, to_words
from satreduce.solver.constraints.subsets import SubsetConstraint
from satreduce.table.model import Table
from satreduce.text.printing import Degree

if TYPE_CHECKING:
    from satreduce.discernibility.points import LabelledPoints
    from satreduce.kernels.counts.neighbourhoods import Scratch

_FLOAT_ERROR = 1e-11  # Of a loss that is summed in floats, per row.
_MAX_BATCH_SETS, _CELLS_PER_BATCH, _MIN_BATCH_SETS = 2**13, 2**23, 64  # A cell is a set with a row.
_MAX_CACHED_TERMS = 2**25
_MAX_RECENT_LOSSES = 64
_WORK_PER_CALL = 10 * MILLISECOND
_MIN_SETS_TO_RANK_ROWS, _RANKING_SAMPLE_SETS = 256, 8


class CountedRelation(Protocol):
    """A relation that gives each row a class or a neighbourhood."""

    table: Table
    context: SolveContext
    targets: Int32Array


class RadiusRelation(CountedRelation, Protocol):
    """A relation in which rows are neighbours if they are near, as `PointRelation` describes."""

    @property
    def points(self) -> LabelledPoints: ...

    def compute_thresholds(self, rows: Int32Array, lenient: bool) -> Float64Array: ...

    def find_distant_ties(self, selected: int) -> tuple[Int32Array, Int32Array]:
        """Return the pairs of rows whose distance is between the two thresholds, and that are not neighbours."""


class CountMeasure(Measure):
    """The measure `name`. A set's measure may be above that of all attributes, or below that of none."""

    is_monotone = False

    def __init__(self, name: str, relation: CountedRelation, beta: Fraction | None) -> None:
        self.name, self._table, self._labels, self._root = name, relation.table, relation.targets, self
        self.attribute_count, self.context, row_count = len(self._table.columns), relation.context, self._table.n_rows
        self.is_irrational = name in ("entropy", "discrimination")
        self.unit = 1 if name in ("majority", "discrimination") else row_count
        self.units_per_loss = 1 if beta else FRACTION_UNITS
        if beta:
            sizes = np.arange(row_count + 1).astype(np.int64 if beta.numerator < 2**32 else object)
            self._size_terms = (-(-sizes * beta.numerator // beta.denominator)).astype(np.float64)
        else:
            self._size_terms = np.log2(np.arange(row_count + 1).clip(1))
        self._recent_losses: dict[int, Fraction] = {}

    @cached_property
    def max_loss(self) -> Fraction:  # type: ignore[override]
        return Fraction(self._table.n_rows) if self.name in ("majority", "precision") else self._root.loss

    @abstractmethod
    def _accumulate_losses(self, batch: SetBatch) -> tuple[BoolArray, int]:
        """Run the kernel on `batch`. Return whether each loss is only a lower bound, and the work, on any thread."""

    @property
    def _is_thread_safe(self) -> bool:
        return True

    def _create_batch(self, members: Int64Matrix, loss_limit: float = math.inf) -> SetBatch:
        sums = np.zeros(len(members)), np.zeros(len(members), np.int64)
        limits = (0.0, 2**loss_limit - 1) if self.name == "discrimination" else (loss_limit, 0.0)
        return SetBatch(np.ascontiguousarray(members), *sums, MEASURE_NAMES.index(self.name), self._size_terms, *limits)

    def _get_losses(self, batch: SetBatch) -> Float64Array:
        return np.log2(1 + batch.losses / batch.supports) if self.name == "discrimination" else batch.losses

    def estimate_losses(self, members: Int64Matrix, loss_limit: float = math.inf) -> tuple[Float64Array, BoolArray]:
        """Return the loss of each set, and whether that is only a lower bound. Above `loss_limit` it is infinite."""
        cell_count = len(members) * self._table.n_rows
        is_parallel = cell_count >= _CELLS_PER_BATCH // 8 and len(members) > 1 and self._is_thread_safe
        parts = np.array_split(members, 2) if is_parallel else [members]
        batches = [self._create_batch(part, loss_limit) for part in parts]
        flags, works = zip(*self.context.map(self._accumulate_losses, batches, cell_count), strict=True)
        self.context.add_work(sum(works))
        return np.concatenate(list(map(self._get_losses, batches))), np.concatenate(flags)

    def compute_member_losses(self, members: Int64Matrix) -> Float64Array:
        """Return the loss of each set of `members` alone, up to float rounding."""
        losses = np.empty(len(members))
        for start in range(0, len(members), self.batch_size):
            batch = slice(start, start + self.batch_size)
            losses[batch], are_bounds = self.estimate_losses(members[batch])
            for index in start + np.flatnonzero(are_bounds):
                losses[index] = self.get_exact_loss(members[index])
        return losses

    def get_exact_loss(self, members: Int64Array) -> Fraction:
        """Return the loss of the set `members` alone. The answer's is needed several times, so a few are cached."""
        if (loss := self._recent_losses.get(selected := to_mask(members.tolist()))) is None:
            if len(self._recent_losses) >= _MAX_RECENT_LOSSES:
                self._recent_losses.clear()
            loss = self._recent_losses[selected] = self._compute_exact_loss(members)
        return loss

    def _compute_exact_loss(self, members: Int64Array) -> Fraction:
        return Fraction(self.estimate_losses(members[None])[0][0])

    @property
    def batch_size(self) -> int:
        return max(min(_MAX_BATCH_SETS, _CELLS_PER_BATCH // self._table.n_rows), _MIN_BATCH_SETS)

    @cached_property
    def loss(self) -> Fraction:
        return self.get_exact_loss(np.array(list_set_bits(self.selected), np.int64))

    def compute_candidate_losses(self, attributes: Int64Array) -> Float64Array:
        selected = np.array(list_set_bits(self.selected), np.int64)
        members = np.column_stack([np.broadcast_to(selected, (len(attributes), len(selected))), attributes])
        is_new = ~np.isin(attributes, selected)
        losses = np.full(len(attributes), 0.0 if is_new.all() else float(self.loss))
        losses[is_new] = self.compute_member_losses(members[is_new])
        return losses

    def compute_set_losses(self, sets: UInt64Matrix) -> Float64Array:
        sets = sets | to_words(self.selected, sets.shape[1])
        sizes, losses = count_bits(sets), np.empty(len(sets))
        for size in np.unique(sizes).tolist():
            members = flatten_sets(sets[sizes == size])[0].reshape(np.count_nonzero(sizes == size), size)
            losses[sizes == size] = self.compute_member_losses(members)
        return losses

    def compute_tiebreak_gains(self, attributes: Int64Array) -> Int64Array:
        """If no attribute lowers the loss, the one that raises it least is best."""
        scores = self.score_candidates(attributes)[1]
        return np.asarray(scores.max() - scores)

    def create_kernel(self, attributes: Int64Array, loss_limit: Fraction) -> None:
        return None

    def convert_loss(self, loss: Fraction) -> Degree:
        value = (self.max_loss - loss) / self.unit
        return float(value) if self.is_irrational else value

    def to_fraction(self, loss: Fraction, min_loss: Fraction) -> Degree:
        """Return 1 less the smallest epsilon at which `loss` is sufficient, so above 1 if it is below `min_loss`."""
        scale = abs(self.max_loss - min_loss)
        fraction = 1 - (loss - min_loss) / (scale if scale > self.is_irrational * TOLERANCE * self.unit else self.unit)
        return float(fraction) if self.is_irrational else fraction

    def is_lossless(self, min_loss: Fraction, loss_limit: Fraction) -> bool:
        """Where any conflict has a loss, a limit below the loss of one conflict is the monotone criterion."""
        row_count = self._table.n_rows
        min_conflict_loss = Fraction(2, row_count**2 if self.name == "discrimination" else row_count)
        return self.name not in ("majority", "precision") and not min_loss and loss_limit < min_conflict_loss

    def build_constraint(self, loss_limit: Fraction) -> SubsetConstraint:
        """Return the constraint that the loss is at most `loss_limit`, with no attribute selected."""
        return SubsetConstraint(_LossTest(self, loss_limit), np.arange(self.attribute_count), self.context)


@dataclass(frozen=True)
class _LossTest:
    """The `SetTest` of a loss bound. Floats decide, except within their rounding error of the limit."""

    measure: CountMeasure
    loss_limit: Fraction

    @property
    def batch_size(self) -> int:
        return self.measure.batch_size

    def check_sets(self, members: Int64Matrix) -> BoolArray:
        measure, limit = self.measure, float(self.loss_limit)
        if len(members) == 1:
            return np.array([measure.get_exact_loss(members[0]) <= self.loss_limit])
        error = _FLOAT_ERROR * (measure.unit + abs(limit)) * (measure.units_per_loss > 1)
        limit = limit if error else math.floor(self.loss_limit)
        losses, are_bounds = measure.estimate_losses(members, limit + error)
        is_sufficient = losses <= limit + error
        for index in np.flatnonzero(is_sufficient & (are_bounds | (losses > limit - error))):
            is_sufficient[index] = measure.get_exact_loss(members[index]) <= self.loss_limit
        return np.asarray(is_sufficient)

    def compute_losses(self, members: Int64Matrix) -> Float64Array:
        return self.measure.estimate_losses(members)[0] - float(self.loss_limit)


class ClassCountMeasure(CountMeasure):
    """The measure "discrimination" or "precision" on equivalence classes."""

    def __init__(self, name: str, relation: CountedRelation, beta: Fraction | None) -> None:
        super().__init__(name, relation, beta)
        self._rows_by_label = np.argsort(self._labels, kind="stable")
        self._max_support = int(np.square(np.bincount(self._labels)).sum())

    def _accumulate_losses(self, batch: SetBatch) -> tuple[BoolArray, int]:
        from satreduce.kernels.counts.classes import ClassStack, accumulate_class_losses

        table, codes = self._table, self._table.codes
        if not batch.members.shape[1]:  # A constant attribute stands for the empty set.
            batch, codes = batch._replace(members=np.zeros((len(batch.members), 1), np.int64)), codes[:1] * 0
        level_count, index, total_work = batch.members.shape[1] + 1, 0, cost_model.KERNEL_CALL
        rows, starts = (np.empty((level_count, table.n_rows + extra), np.int32) for extra in (0, 1))
        rows[0], starts[:, 0], starts[0, 1] = self._rows_by_label, 0, table.n_rows
        scratch = np.ones(level_count, np.int32), np.zeros(table.cardinalities.max(), np.int32)
        stack = ClassStack(codes, self._labels, rows, starts, *scratch)
        while index < len(batch.members):
            self.context.deadline.check()
            index, work = accumulate_class_losses(batch, stack, self._max_support, index, _WORK_PER_CALL)
            total_work += work
        return np.zeros(len(batch.members), np.bool_), total_work


class NeighbourhoodCountMeasure(CountMeasure):
    """A measure under wildcards or a radius. One set takes time that is quadratic in the rows."""

    def __init__(self, name: str, relation: RadiusRelation, beta: Fraction | None) -> None:
        super().__init__(name, relation, beta)
        self._relation, self._points = relation, relation.points.points
        self._rows = np.arange(self._table.n_rows)  # Positions, in the order in which they are evaluated.
        self._label_sizes = (self._points.ends - self._points.begins).astype(np.int64)
        row_count, self._stride = len(self._rows), 64 * count_words(len(self._rows))
        is_small = row_count * self._stride * self.attribute_count <= _MAX_CACHED_TERMS
        self._term_cache = self._allocate_terms(row_count) if is_small else None

    def _allocate_terms(self, slot_count: int) -> tuple[Int16Matrix, Int64Matrix]:
        terms = np.zeros((slot_count * self.attribute_count, self._stride), np.int16)
        return terms, np.full((slot_count, self.attribute_count), -1)

    @property
    def _is_thread_safe(self) -> bool:
        return not self._term_cache or bool(self._term_cache[1].min() >= 0)

    def estimate_losses(self, members: Int64Matrix, loss_limit: float = math.inf) -> tuple[Float64Array, BoolArray]:
        """The rows with the highest loss on a few of the sets come first, so that most sets are abandoned early."""
        if loss_limit < math.inf and len(members) >= _MIN_SETS_TO_RANK_ROWS:
            sample = self._create_batch(members[:: len(members) // _RANKING_SAMPLE_SETS])
            scratch, work = self._run_kernel(sample)
            self._rows[:] = np.argsort(-scratch.row_losses, kind="stable")
            self.context.add_work(work)
        return super().estimate_losses(members, loss_limit)

    def _accumulate_losses(self, batch: SetBatch) -> tuple[BoolArray, int]:
        scratch, work = self._run_kernel(batch)
        return scratch.has_ties > 0, work

    def _compute_exact_loss(self, members: Int64Array) -> Fraction:
        scratch, work = self._run_kernel(batch := self._create_batch(members[None]))
        self.context.add_work(work)
        if scratch.has_ties[0]:
            ties = self._relation.find_distant_ties(to_mask(members.tolist()))
            rows, others = self._relation.points.positions.astype(np.int64).take(ties)
            scratch = self._run_kernel(batch := self._create_batch(members[None]), rows << 32 | others)[0]
        if self.name == "entropy":
            return Fraction(math.fsum(scratch.row_losses))
        if self.name == "discrimination":
            return Fraction(self._get_losses(batch)[0])
        numerators = np.bincount(scratch.ratios[1], scratch.ratios[0])  # By denominator.
        return sum((Fraction(int(numerators[size]), size) for size in numerators.nonzero()[0].tolist()), Fraction(0))

    def _run_kernel(self, batch: SetBatch, distant_ties: Int64Array | None = None) -> tuple[Scratch, int]:
        from satreduce.kernels.counts import neighbourhoods as kernels

        (set_count, size), row_count = batch.members.shape, len(self._rows)
        lower, upper = (self._relation.compute_thresholds(self._labels[:1], lenient)[0] for lenient in (True, False))
        ties = np.empty(0, np.int64) if distant_ties is None else distant_ties
        radius, stride = kernels.Radius(lower, upper, distant_ties is not None, ties), self._stride
        sums = np.zeros((size + 1, stride), np.int16)
        sums[0, row_count:] = kernels.MAX_TERM
        buffers = sums, np.empty(stride), np.empty(stride // 64, np.uint64), np.arange(set_count)
        outputs = np.zeros(set_count, np.int64), np.zeros(row_count), np.empty((2, row_count), np.int64)
        terms, term_rows = self._term_cache or self._allocate_terms(1)
        scratch = kernels.Scratch(terms, term_rows, *buffers, *outputs)
        supports = self._label_sizes[self._rows].cumsum()
        inputs = batch, self._points, radius, self._rows, supports[-1] - supports, scratch
        index, open_count, total_work = 0, set_count, 3 * cost_model.KERNEL_CALL
        while index < row_count and open_count:
            self.context.deadline.check()
            index, open_count, work = kernels.accumulate_neighbourhood_losses(
                *inputs, index, open_count, _WORK_PER_CALL
            )
            total_work += work
        return scratch, total_work
