"""A table's rows as bit planes, and the grouping of rows with equal values by hashing."""

import hashlib
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np

from satreduce.kernels.bit_planes import ROWS_PER_BLOCK, find_partners, gather_mixed_groups, group_rows, pack_planes
from satreduce.kernels.compiler import BoolArray, Int32Array, Int32Matrix, UInt64Array, UInt64Matrix
from satreduce.runtime import cost_model
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.masks import count_words
from satreduce.table.model import Table

_WORDS_PER_CALL = 2**21  # Bounds the time of a kernel call, during which the deadline is not checked.
_ROWS_PER_CHUNK = 2**13  # This many rows and their hash table fit the processor's cache.


@dataclass(frozen=True, eq=False)
class RowGroups:
    """Group g is `rows[starts[g]:starts[g + 1]]`, sorted by label. A position is an index into `rows`."""

    rows: Int32Array
    starts: Int32Array
    labels: Int32Array | None = None  # The label at each position, if known. A lookup by row would miss the cache.

    @classmethod
    def from_rows(cls, rows: Int32Array, labels: Int32Array) -> Self:
        """Return `rows` as one group, or no group if they all have one label. `labels` is indexed by row."""
        row_labels = labels.take(rows)
        max_label = int(row_labels.max(initial=0))
        if row_labels.min(initial=max_label) == max_label:
            return cls(rows[:0], np.zeros(1, np.int32))
        order = np.argsort(row_labels.astype(np.min_scalar_type(max_label)), kind="stable")
        return cls(rows.take(order), np.array([0, len(rows)], np.int32), row_labels.take(order))

    def gather_labels(self, labels: Int32Array) -> Int32Array:
        """Return the label at each position. `labels`, indexed by row, must be those used to build the groups."""
        return labels.take(self.rows) if self.labels is None else self.labels

    def find_partners(self, labels: Int32Array) -> tuple[Int32Array, Int32Array, int]:
        """Return `(begins, ends, pair_count)`.

        `begins[i]:ends[i]` are the positions in the group of position i that have a higher label.
        """
        begins, ends = np.empty_like(self.rows), np.empty_like(self.rows)
        return begins, ends, find_partners(self.starts, self.gather_labels(labels), begins, ends)

    def iter_chunks(self) -> Iterator[tuple[slice, RowGroups]]:
        """Yield `(positions, chunk)` for chunks of whole consecutive groups with about `_ROWS_PER_CHUNK` rows."""
        if len(self.rows) <= _ROWS_PER_CHUNK:
            yield slice(None), self
            return
        first_group = 0
        while first_group < len(self):
            start = self.starts[first_group]
            end_group = min(int(self.starts.searchsorted(start + _ROWS_PER_CHUNK)), len(self))
            positions = slice(start, self.starts[end_group])
            labels = None if self.labels is None else self.labels[positions]
            yield positions, RowGroups(self.rows[positions], self.starts[first_group : end_group + 1] - start, labels)
            first_group = end_group

    def __len__(self) -> int:
        return len(self.starts) - 1


@lru_cache(maxsize=4)
def _generate_salt(count: int) -> UInt64Array:
    """Return `count` pseudo-random words for the hash function, which are the same on every machine."""
    return np.frombuffer(bytearray(hashlib.shake_128().digest(8 * count)), np.uint64)


class BitPlanes:
    """The value codes of a table, bit-sliced so that a few word operations compare two rows on any attributes.

    `bits` is (rows, planes * `word_count`): plane p of a row holds bit p of each attribute's code. Grouping ignores
    the attributes outside the mask `separating`, which initially has all that are not constant.
    """

    def __init__(self, codes: Int32Matrix, cardinalities: Int32Array, context: SolveContext) -> None:
        self.attribute_count, self.row_count = codes.shape
        self.word_count = count_words(self.attribute_count)
        self.context = context
        code_bits = np.frexp(np.maximum(cardinalities, 1) - 1)[1].astype(np.int64)
        self.separating = int.from_bytes(np.packbits(code_bits > 0, bitorder="little").tobytes(), "little")
        self._plane_count = int(code_bits.max(initial=1))
        self.bits = np.empty((self.row_count, self._plane_count * self.word_count), np.uint64)
        self._salt = _generate_salt(self.bits.shape[1])
        self._scratch = np.empty(ROWS_PER_BLOCK, np.uint64)
        self._rows_per_call = max(ROWS_PER_BLOCK, _WORDS_PER_CALL // self.bits.shape[1])
        int32_views = self.bits.view(np.int32), self._scratch.view(np.int32)
        for start in range(0, self.row_count, self._rows_per_call):
            stop = min(start + self._rows_per_call, self.row_count)
            pack_planes(codes, code_bits, 2 * self.word_count, start, stop, *int32_views)
            context.add_work(cost_model.estimate_packing((stop - start) * int(code_bits.sum())))

    def with_context(self, context: Any) -> Self:
        """Return a copy that shares `bits`, and has `context` and its own scratch array."""
        planes = copy(self)
        planes.context, planes._scratch = context, np.empty_like(self._scratch)
        return planes

    def build_mask(self, attributes: int) -> UInt64Array:
        """Return the mask that selects the separating `attributes` in a row of `bits`."""
        plane = (attributes & self.separating).to_bytes(8 * self.word_count, "little")
        return np.frombuffer(bytearray(plane * self._plane_count), np.uint64)

    def find_representatives(self, rows: Int32Array, attributes: int) -> Int32Array:
        """Return, for each index into `rows`, the first index whose row has the same values on `attributes`."""
        mask = self.build_mask(attributes)
        hash_table = np.zeros(2 << len(rows).bit_length(), np.uint64)
        representatives = np.empty(len(rows), np.int32)
        for start in range(0, len(rows), self._rows_per_call):
            stop = min(start + self._rows_per_call, len(rows))
            group_rows(self.bits, rows, mask, self._salt, start, stop, hash_table, representatives, self._scratch)
            self.context.add_work(cost_model.estimate_grouping(stop - start, (stop - start) * (len(mask) // 2)))
        return representatives

    def refine_groups(self, groups: RowGroups, attributes: int, labels: Int32Array) -> RowGroups:
        """Split `groups` by the values of `attributes`, and drop groups with a single label. Row order is preserved.

        `attributes` must include those that formed `groups`, since the rows of a chunk are hashed together.
        """
        rows, row_labels = np.empty_like(groups.rows), np.empty_like(groups.rows)
        starts = np.zeros(len(rows) // 2 + 1, np.int32)
        row_count = group_count = 0
        for _, chunk in groups.iter_chunks():
            representatives = self.find_representatives(chunk.rows, attributes)
            inputs = chunk.rows, chunk.gather_labels(labels), representatives, np.zeros(len(chunk.rows), np.int32)
            group_count += gather_mixed_groups(*inputs, row_count, rows, row_labels, starts[group_count:])
            row_count = int(starts[group_count])
        return RowGroups(rows[:row_count], starts[: group_count + 1], row_labels[:row_count])

    def compute_differences(self, rows: Int32Array, others: Int32Array) -> UInt64Matrix:
        """Return (pairs, `word_count`): the mask of the attributes on which `rows[i]` and `others[i]` differ."""
        differing = self.bits.take(rows, axis=0) ^ self.bits.take(others, axis=0)
        return np.asarray(reduce(np.bitwise_or, np.split(differing, self._plane_count, axis=1)))


@dataclass(frozen=True, eq=False)
class EquivalenceClasses:
    """The classes of rows that agree on all attributes, numbered in the order of their first rows."""

    class_ids: Int32Array  # For each row.
    first_rows: Int32Array  # For each class.
    decisions: Int32Array | None  # For each row.

    def __len__(self) -> int:
        return len(self.first_rows)

    @cached_property
    def is_mixed(self) -> BoolArray:
        """For each class, whether it has more than one decision, and so lies outside the positive region."""
        mixed = np.zeros(len(self), np.bool_)
        if self.decisions is not None and len(self) < len(self.class_ids):
            mixed[self.class_ids[self.decisions != self.decisions.take(self.first_rows).take(self.class_ids)]] = True
        return mixed

    @property
    def is_positive(self) -> BoolArray:
        """For each row, whether it lies in the positive region."""
        return ~self.is_mixed.take(self.class_ids)


_PACKED_TABLES = WeakKeyDictionary[object, tuple[BitPlanes, EquivalenceClasses, int]]()


def pack_table(
    table: Table, decisions: Int32Array | None, context: SolveContext
) -> tuple[BitPlanes, EquivalenceClasses]:
    """Return the bit planes and classes of `table`. They are cached while `table` is alive."""
    if cached := _PACKED_TABLES.get(table):
        planes, classes, work = cached
        context.add_work(work)  # The work clock steers the solver, so a cache hit must advance it as a miss does.
    else:
        start_work, planes = context.work, BitPlanes(table.codes, table.cardinalities, context)
        rows = np.arange(planes.row_count, dtype=np.int32)
        representatives = planes.find_representatives(rows, planes.separating)
        is_first = representatives == rows
        class_ids = (np.cumsum(is_first, dtype=np.int32) - 1).take(representatives)
        classes = EquivalenceClasses(class_ids, rows[is_first], None)
        _PACKED_TABLES[table] = planes.with_context(None), classes, context.work - start_work
    return planes.with_context(context), replace(classes, decisions=decisions)


def count_differing_pairs(labels: Int32Array) -> int:
    """Return the number of unordered pairs of entries of `labels` that differ."""
    sizes = np.bincount(labels)
    return (len(labels) ** 2 - int(sizes @ sizes)) // 2
