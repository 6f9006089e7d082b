"""The pool of witness pairs of a measure. `kernels.constraints.witnesses` defines it, and its loss."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import TYPE_CHECKING, Literal

import numpy as np

from satreduce.discernibility.pairs import split_pairs
from satreduce.kernels.blocks import BLOCK_SIZE
from satreduce.kernels.compiler import (
    BoolArray,
    Float64Array,
    Float64Matrix,
    Int16Array,
    Int32Array,
    Int64Array,
    UInt64Array,
)
from satreduce.kernels.constraints import witnesses as kernels
from satreduce.kernels.constraints.witnesses import DEFICIT_BITS, GROUP_SHIFT, Witnesses
from satreduce.runtime import cost_model
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.masks import list_set_bits, to_mask
from satreduce.table.model import Table

if TYPE_CHECKING:
    from satreduce.discernibility.points import LabelledPoints

# A group is a row or a pair. Under "matching", it is a row, and only pairs that share no row may count together.
Grouping = Literal["rows", "pairs", "matching"]

_MAX_SCALE, _MAX_TOTAL_LOSS = 2**15 - 1, 2**31 - 2
_WORK_PER_ATTRIBUTE = 400  # Of converting between a list and a mask.
_MAX_CELLS, _MAX_PAIRS = 2**25, 2**20


def append_rows(buffer: Int16Array, size: int, rows: Int16Array) -> Int16Array:
    """Write `rows` after the first `size` items of `buffer`, or of a larger copy. A block of padding follows them."""
    if (stop := size + rows.size) + 2 * BLOCK_SIZE > len(buffer):
        previous, buffer = buffer, np.zeros(2 * stop + 2 * BLOCK_SIZE, np.int16)
        buffer[:size] = previous[:size]
    buffer[size:stop] = rows.ravel()
    return buffer


def merge_entries(entries: UInt64Array, new_entries: UInt64Array) -> UInt64Array:
    """Merge two ascending arrays. A stable sort does that in linear time."""
    return np.sort(np.concatenate([entries, new_entries]), kind="stable")


class WitnessPool:
    """Pairs of rows of `table`, whose loss under any set is at most the measure's. Pairs are only appended.

    `rows` are the rows that can have a loss, the likeliest first. A pair is too close for one of them at a distance
    below its item of `thresholds`. `compute_terms(rows, others)` returns (pairs, attributes): terms whose sum over a
    set is below a threshold only if the pair is too close, and for a fuzzy loss is at least its distance.
    """

    def __init__(
        self,
        table: Table,
        compute_terms: Callable[[Int32Array, Int32Array], Float64Matrix | BoolArray],
        rows: Int32Array,
        thresholds: Float64Array,
        crisp: bool,
        grouping: Grouping,
        context: SolveContext,
    ) -> None:
        self._compute_terms, self.context, self.grouping = compute_terms, context, grouping
        self.rows, self._stride = rows[: 2 ** (63 - GROUP_SHIFT)], len(table.columns)
        self.capacity = min(_MAX_CELLS // (self._stride + 1), _MAX_PAIRS)
        max_term = _MAX_SCALE if crisp else min(_MAX_SCALE, _MAX_TOTAL_LOSS // max(len(self.rows), 1))
        self._max_term, self._term_scale = max_term, max_term / max(thresholds.max(initial=0), 1e-9)
        self._loss_scale = 1 if crisp else self._term_scale
        self._groups, self._deficits = np.zeros((2, table.n_rows), np.uint64)
        self._groups[self.rows] = np.arange(len(self.rows))
        self._deficits[self.rows] = thresholds[: len(self.rows)].clip(0) * (self._term_scale * (1 - 1e-12))
        self._is_seeded = False
        self._sorted_keys = self.keys = np.empty(0, np.uint64)  # Each pair's rows, the lower in the high half.
        terms, entries = np.zeros(2 * BLOCK_SIZE, np.int16), np.empty(0, np.uint64)
        self._witnesses = Witnesses(terms, self._stride, entries, 1 if crisp else max_term, 0)

    def add(self, rows: Int32Array, others: Int32Array) -> None:
        """Append the new pairs among `rows` and `others`, as far as `capacity` allows."""
        keys = np.sort(np.minimum(rows, others).astype(np.int64) << 32 | np.maximum(rows, others))
        self.append_keys(keys[np.diff(keys, prepend=-1) > 0].view(np.uint64))

    def add_violated(self, selected: int, rows: Int32Array, others: Int32Array, distances: Float64Array) -> None:
        """Like `add`, but only for the pairs that raise their row's fuzzy loss under `selected` most.

        `distances` are the pairs' distances under `selected`.
        """
        entries, losses = self._build_list(selected)[0].view(np.int64), np.zeros(len(self._groups), np.int64)
        np.maximum.at(losses, self.rows.take(entries >> GROUP_SHIFT), entries & 2**DEFICIT_BITS - 1)
        gains = self._deficits.take(rows) - distances * self._term_scale - losses.take(rows)
        is_useful = gains > max(gains.mean() - 1, selected.bit_count())  # Each term is rounded up by less than 1.
        self.add(rows[is_useful], others[is_useful])

    def is_seeding_due(self, factor: int = 1) -> bool:
        """Whether `seed` has not been called, and the search has taken `factor` times as much work as it would."""
        row_count = len(self._groups)
        work = cost_model.estimate_partner_search(row_count * row_count * self._stride, row_count * self._stride)
        return not self._is_seeded and self.context.work >= factor * work

    def seed(self, points: LabelledPoints, partner_count: int, max_term: float) -> None:
        """Add each row's `partner_count` nearest rows of other labels; see `LabelledPoints.find_nearest_partners`."""
        self.add(
            *points.find_nearest_partners(self.rows[: self.capacity // partner_count], partner_count, max_term)[:2]
        )
        self._is_seeded = True

    def append_keys(self, keys: UInt64Array) -> None:
        """Like `add`, for distinct pairs in the form of `self.keys`. Their order is kept."""
        start, witnesses = len(self.keys), self._witnesses
        if start:
            keys = keys[self._sorted_keys.take(self._sorted_keys.searchsorted(keys), mode="clip") != keys]
        if not len(keys := keys[: self.capacity - start]):
            return
        distances = self._compute_terms(*split_pairs(keys))
        self.keys, self._sorted_keys = np.concatenate([self.keys, keys]), merge_entries(self._sorted_keys, keys)
        new_terms = np.ceil((distances * self._term_scale).clip(max=self._max_term)).astype(np.int16)
        terms = append_rows(witnesses.terms, start * self._stride, new_terms)
        entries = merge_entries(witnesses.root_list, self.build_entries(start, self._stride))
        self._witnesses = witnesses._replace(terms=terms, root_list=entries)
        self.context.add_work(cost_model.estimate_witness_update(new_terms.size, len(entries)))

    def get_terms(self, start: int) -> Int16Array:
        """Return (pairs, attributes): the terms of each pair from the index `start` on."""
        return self._witnesses.terms[start * self._stride : len(self.keys) * self._stride].reshape(-1, self._stride)

    def get_partner_keys(self) -> Int32Array:
        """Return the `partner_keys` of the kernels' `BoundState`."""
        rows, others = split_pairs(self.keys if self.grouping == "matching" else self.keys[:0])
        return (self._groups.take(rows) ^ self._groups.take(others)).astype(np.int32)

    def build_entries(self, start: int, stride: int, covered: Int64Array | int = 0) -> UInt64Array:
        """Return the ascending entries of the pairs from `start` on, whose deficits are lowered by `covered`."""
        indices, rows = np.arange(start, len(self.keys), dtype=np.uint64), np.array(split_pairs(self.keys[start:]))
        rows = rows[:1] if self.grouping == "pairs" else rows
        groups = indices if self.grouping == "pairs" else self._groups.take(rows)
        deficits = self._deficits.take(rows).view(np.int64) - covered
        entries = groups << np.uint64(GROUP_SHIFT) | indices * np.uint64(stride << DEFICIT_BITS)
        return np.sort((entries | deficits.view(np.uint64))[deficits > 0])

    def get_witnesses(self, loss_limit: Fraction) -> Witnesses:
        """Return the pool for the kernels. A set that exceeds their limit loses more than `loss_limit`."""
        limit = math.floor(loss_limit * Fraction(self._loss_scale))
        return self._witnesses._replace(loss_limit=min(limit, _MAX_TOTAL_LOSS))

    def _build_list(self, selected: int, loss_limit: Fraction = Fraction(0)) -> tuple[UInt64Array, bool]:
        """Return the entries that `selected` leaves open, and whether their loss exceeds `loss_limit`."""
        attributes, entries = np.array(list_set_bits(selected), np.int64), np.empty_like(self._witnesses.root_list)
        count, exceeds_limit = kernels.build_list(self.get_witnesses(loss_limit), attributes, entries)
        self.context.add_work(cost_model.estimate_scoring(len(entries) * (2 + len(attributes))))
        return entries[:count], exceeds_limit

    def exceeds_limit(self, selected: int, loss_limit: Fraction) -> bool:
        """Whether the pool shows that `selected` loses more than `loss_limit`."""
        return self._build_list(selected, loss_limit)[1]

    def grow_insufficient_set(self, selected: int, attributes: list[int], loss_limit: Fraction) -> int | None:
        """As `LossMeasure.grow_insufficient_set`, on the pool. Return None unless `exceeds_limit`."""
        entries, exceeds_limit = self._build_list(selected, loss_limit)
        if not exceeds_limit:
            return None
        order, is_added = np.array(attributes, np.int64), np.empty(len(attributes), np.int64)
        work = kernels.grow_insufficient_set(self.get_witnesses(loss_limit), entries, entries.copy(), order, is_added)
        self.context.add_work(cost_model.estimate_scoring(work + _WORK_PER_ATTRIBUTE * len(attributes)))
        return selected | to_mask(order[is_added > 0].tolist())

    def compute_flip_losses(self, selected: int, is_smooth: bool = False) -> Float64Array:
        """Return the pool's loss when each attribute joins or leaves `selected`. `is_smooth` treats it as fuzzy."""
        attributes, width = np.array(list_set_bits(selected), np.int64), -(-self._stride // BLOCK_SIZE) * BLOCK_SIZE
        signs, losses, scratch = np.zeros((3, width), np.int32)
        signs[: self._stride], signs[attributes] = 1, -1
        witnesses = self._witnesses._replace(max_group_loss=self._max_term) if is_smooth else self._witnesses
        work = kernels.compute_flip_losses(witnesses, attributes, signs, losses, scratch)
        self.context.add_work(cost_model.estimate_pair_search(work))
        return losses[: self._stride] / self._loss_scale
