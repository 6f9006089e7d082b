"""The five measures on equivalence classes, for loss bounds. Each loss is a sum over the classes with mixed labels."""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cache, cached_property, partial
from typing import Self

import numpy as np

from satreduce.discernibility.labelled import LabelledConstraint
from satreduce.discernibility.planes import count_differing_pairs
from satreduce.kernels.compiler import BoolArray, Float64Array, Int32Array, Int32Matrix, Int64Array, UInt64Matrix
from satreduce.kernels.constraints import loss_bound_classes as kernels
from satreduce.measures.bounded_kernel import BoundedKernel
from satreduce.measures.measure import FRACTION_UNITS, Measure
from satreduce.measures.witnesses import Grouping, WitnessPool
from satreduce.runtime import cost_model
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.masks import allocate_aligned_words, count_bits, count_words, to_mask
from satreduce.solver.constraints.base import SearchKernel
from satreduce.table.model import Table

_CELLS_PER_CALL = 2**22
_MAX_KERNEL_CELLS = 2**27  # A node of the search cannot be paused.
_MAX_REFINEMENT_CELLS = 2**16  # Per set. Beyond this, one hash grouping is faster than refining by each attribute.
_PARTNER_COUNT = 8  # Of each row, in the witness pool.
# With fewer picks the bound seldom prunes, so the pool waits longer, by this factor.
_MIN_PICKS_FOR_EARLY_POOL, _LATE_POOL_FACTOR = 8, 3
_FLOAT_ERROR = 1e-11  # Of a loss that is summed in floats, per `unit`.


def _allocate_scratch(table: Table, labels: Int32Array) -> tuple[Int32Matrix, Int32Array]:
    return np.zeros((table.cardinalities.max(initial=1), 2), np.int32), np.zeros(labels.max() + 1, np.int32)


def _tabulate_size_log_size(max_size: int) -> Float64Array:
    sizes = np.arange(max_size + 1, dtype=np.float64)
    return np.asarray(sizes * np.log2(np.maximum(sizes, 1))) if max_size else sizes


def _create_pool(name: str, table: Table, context: SolveContext) -> WitnessPool:
    def compute_terms(rows: Int32Array, others: Int32Array) -> BoolArray:
        return np.asarray(table.codes.take(rows, axis=1) != table.codes.take(others, axis=1)).T

    grouping: Grouping = "rows" if name == "dependency" else "pairs" if name == "pairs" else "matching"
    rows = np.arange(table.n_rows, dtype=np.int32)
    return WitnessPool(table, compute_terms, rows, np.ones(len(rows)), True, grouping, context)


class _ClassKernel(BoundedKernel):
    """The search on partitions. Its pool gets each row's nearest partners once the search has cost more than that."""

    codes: Int32Matrix
    labels: Int32Array

    def refresh(self, max_picks: int) -> None:
        pool, factor = self.pool, 1 if max_picks >= _MIN_PICKS_FOR_EARLY_POOL else _LATE_POOL_FACTOR
        if self.has_bound and not len(pool.keys) and pool.is_seeding_due(factor):
            from satreduce.discernibility.points import LabelledPoints, build_code_geometry  # Few searches need it.

            pool.seed(LabelledPoints(build_code_geometry(self.codes), self.labels, pool.context), _PARTNER_COUNT, 1)
        super().refresh(max_picks)


class ClassMeasure(Measure):
    """The measure `name`. `conflicts` has a clause for each pair of rows with different labels."""

    def __init__(self, name: str, conflicts: LabelledConstraint, table: Table) -> None:
        self.name, self.attribute_count, self.context = name, conflicts.attribute_count, conflicts.context
        self._conflicts, self._table, self._kind = conflicts, table, kernels.MEASURE_NAMES.index(name)
        row_count = table.n_rows
        self.is_irrational, self.unit = name == "entropy", 1 if name in ("pairs", "majority") else row_count
        self.units_per_loss = FRACTION_UNITS if name in ("entropy", "gini") else 1
        self.min_conflict_loss = 2 if name in ("dependency", "entropy") else 1
        self._get_scratch = cache(partial(_allocate_scratch, table, conflicts.labels))
        self._root, self.get_witness_pool = self, cache(partial(_create_pool, name, table, self.context))
        self._size_log_size = _tabulate_size_log_size(row_count if self.is_irrational else 0)
        if name == "pairs":
            self.max_loss = Fraction(count_differing_pairs(conflicts.labels))
        else:
            self.max_loss = Fraction(row_count) if name in ("dependency", "majority") else self.loss

    def condition_on(self, selected: int) -> Self:
        if (conditioned := super().condition_on(selected)) is not self:
            conditioned._conflicts = self._conflicts.condition_on(selected)
        return conditioned

    @cached_property
    def loss(self) -> Fraction:
        groups = self._conflicts.groups
        if self.name == "dependency":
            return Fraction(len(groups.rows))
        if self.name == "pairs":
            return Fraction(self._conflicts.grouped_pair_count)
        if self.name != "gini":
            return Fraction(self._compute_float_loss())
        run_ends, class_ends = groups.find_partners(self._conflicts.labels)[:2]
        # Each row adds the fraction of its class that has another label. There are few distinct denominators.
        sizes = np.bincount(class_ends)[class_ends]
        numerators = np.zeros(sizes.max(initial=0) + 1, np.int64)
        np.add.at(numerators, sizes, sizes - np.bincount(run_ends)[run_ends])
        return sum((Fraction(int(numerators[size]), size) for size in numerators.nonzero()[0].tolist()), Fraction(0))

    def exceeds_limit(self, loss_limit: Fraction) -> bool:
        if self.name == "gini" and abs((loss := self._compute_float_loss()) - loss_limit) > _FLOAT_ERROR * self.unit:
            return loss > loss_limit
        return self.loss > loss_limit

    def compute_candidate_losses(self, attributes: Int64Array) -> Float64Array:
        state, losses = self._create_partitions(self._table.codes, 2), np.empty(len(attributes))
        for batch in self._iter_batches(len(attributes)):
            kernels.compute_attribute_losses(state, attributes[batch], losses[batch])
            self.context.add_work(cost_model.estimate_refinement(len(losses[batch]) * len(self._conflicts.groups.rows)))
        return losses

    def compute_set_losses(self, sets: UInt64Matrix) -> Float64Array:
        if len(self._conflicts.groups.rows) * int(count_bits(sets).sum()) > _MAX_REFINEMENT_CELLS * len(sets):
            return super().compute_set_losses(sets)
        state, losses = self._create_partitions(self._table.codes, 3), np.empty(len(sets))
        for batch in self._iter_batches(len(sets)):
            kernels.compute_set_losses(state, sets[batch], losses[batch])
            cell_count = int(count_bits(sets[batch]).sum()) * len(self._conflicts.groups.rows)
            self.context.add_work(cost_model.estimate_refinement(cell_count // 4))
        return losses

    def grow_insufficient_set(self, attributes: list[int], loss_limit: Fraction) -> int:
        state, slot, relaxed_limit = self._create_partitions(self._table.codes, 2), 0, self._relax_limit(loss_limit)
        order, added = np.array(attributes, np.int64), np.empty(len(attributes), np.int64)
        for batch in self._iter_batches(len(order)):
            slot, work = kernels.grow_insufficient_set(state, slot, order[batch], relaxed_limit, added[batch])
            self.context.add_work(cost_model.estimate_pair_search(work))
        return self.selected | to_mask(order[added > 0].tolist())

    def create_kernel(self, attributes: Int64Array, loss_limit: Fraction) -> SearchKernel | None:
        if len(attributes) * len(self._conflicts.groups.rows) > _MAX_KERNEL_CELLS:
            return None
        # The kernel pairs adjacent rows as witnesses, so shuffle each group, which is sorted by label.
        groups = self._conflicts.groups
        shuffled = np.random.RandomState(0).permutation(len(groups.rows))
        group_indices = np.repeat(np.arange(len(groups)), np.diff(groups.starts))
        rows = groups.rows[shuffled[np.argsort(group_indices[shuffled], kind="stable")]]
        codes_by_row = allocate_aligned_words(len(rows) * 32 * count_words(len(attributes) + 1)).view(np.int32)
        codes_by_row = codes_by_row.reshape(len(rows), 64 * count_words(len(attributes) + 1))
        codes = np.zeros((len(attributes) + 1, len(rows)), np.int32)
        codes[:-1] = self._table.codes[attributes].take(rows, axis=1)
        codes_by_row[:, : len(codes)] = codes.T
        self.context.add_work(cost_model.estimate_point_setup(codes.size))
        labels, relaxed_limit = self._conflicts.labels.take(rows), self._relax_limit(loss_limit)
        root = self._create_partitions(codes, 1)._replace(labels=labels)
        root.rows[0, : len(rows)] = np.arange(len(rows))
        max_pairs = min(int(relaxed_limit / self.min_conflict_loss), len(rows))

        def create_state(level_count: int) -> kernels.ClassSearchState:
            partitions = root._replace(
                rows=root.rows.repeat(level_count + 1, axis=0),
                starts=root.starts.repeat(level_count + 1, axis=0),
                cells=np.zeros_like(root.cells),
                label_counts=np.zeros_like(root.label_counts),
            )
            witness_pairs = np.empty(len(labels) // 2 + 1, np.uint64)
            return kernels.ClassSearchState(
                partitions, codes_by_row, relaxed_limit, max_pairs, witness_pairs, np.empty(level_count + 1, np.int64)
            )

        kernel = _ClassKernel(self.get_witness_pool(), self.selected, attributes, loss_limit)
        # The pool accounts for too little of an entropy, a Gini impurity or a large number of pairs.
        kernel.has_bound = self.units_per_loss == 1 and loss_limit < 2 * self._table.n_rows
        kernel.codes, kernel.labels = self._table.codes, self._conflicts.labels
        kernel.set_search(kernels.search_class_loss_bound, create_state)
        return kernel

    def _relax_limit(self, loss_limit: Fraction) -> float:
        """Return a float such that a computed loss above it is certainly above `loss_limit`."""
        return (
            float(loss_limit) + _FLOAT_ERROR * self.unit if self.units_per_loss > 1 else float(math.floor(loss_limit))
        )

    def _compute_float_loss(self) -> float:
        self.context.add_work(cost_model.estimate_refinement(len(self._conflicts.groups.rows)))
        return kernels.compute_partition_loss(self._create_partitions(self._table.codes, 1))

    def _create_partitions(self, codes: Int32Matrix, slot_count: int) -> kernels.Partitions:
        """Return room for `slot_count` partitions, the first of which holds the current groups."""
        groups, labels = self._conflicts.groups, self._conflicts.labels
        rows = np.empty((slot_count, len(groups.rows) + 3), np.int32)
        starts = np.empty((slot_count, len(groups.rows) // 2 + 3), np.int32)
        rows[0, : len(groups.rows)] = groups.rows
        starts[0, 0], starts[0, 1 : len(groups) + 2] = len(groups), groups.starts
        return kernels.Partitions(codes, labels, self._kind, self._size_log_size, rows, starts, *self._get_scratch())

    def _iter_batches(self, count: int) -> Iterator[slice]:
        step = 1 + _CELLS_PER_CALL // (len(self._conflicts.groups.rows) + 1)
        return (slice(start, start + step) for start in range(0, count, step))
