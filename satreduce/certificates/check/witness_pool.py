"""The verifier's pool of witness pairs, whose loss under any set is at most the set's loss on the table.

Terms are computed from the table and rounded up, and deficits are rounded down. So any pairs give a relaxation.
"""

import math
import threading
from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from satreduce.certificates.check.compiled.inequalities import allocate_inequalities
from satreduce.certificates.check.compiled.lagrangian import POINTS_PER_LEVEL, LossBound
from satreduce.certificates.check.compiled.search import get_split_level
from satreduce.certificates.check.compiled.witnesses import GROUP_SHIFT, PAIR_SHIFT, SCALE, T_NORMS, WitnessLists
from satreduce.certificates.check.constraint_definitions import LossBoundDefinition
from satreduce.certificates.check.definitions import Indices
from satreduce.runtime.context import SolveContext

_MAX_TERMS, _MAX_PAIRS, _TERMS_PER_BLOCK = 2**25, 2**22, 2**18
_MAX_GROUPS = 2 ** (63 - GROUP_SHIFT)
_WEIGHT_BITS = 15


class WitnessPool:
    """Distinct pairs of rows with different labels, with terms for the attributes `free` and then for `required`.

    For the measure `dependency` a group is a row, and otherwise a pair. For `majority`, only disjoint pairs add up.
    """

    def __init__(
        self, definition: LossBoundDefinition, required: list[int], free: list[int], context: SolveContext
    ) -> None:
        self._definition, self._required, self._free, self._context = definition, required, free, context
        distance, row_count = definition.distance, len(definition.labels)
        self.capacity = min(_MAX_TERMS // (len(distance.all_attributes) + 1), _MAX_PAIRS)
        self._unit = distance.compute_min_separation()  # Rounding up then keeps a pair on the radius near.
        # The loss of a row under all attributes is unavoidable, so its deficit and the limit exclude it.
        thresholds = np.ones(row_count)
        if definition.measure == "dependency" and distance.t_norm == "lukasiewicz":
            rows, _, distances = definition.find_losing_rows(distance.all_attributes)
            thresholds[rows] = distances * distance.fuzzy
        limit = definition.relaxed_limit - math.fsum(1 - thresholds)
        if distance.fuzzy:
            self._deficits = (thresholds * SCALE).astype(np.int64)
            limit = math.floor((limit + 2 * distance.margin * row_count) * SCALE)
        else:  # A pair whose terms add up to less than 1 - margin is certainly near.
            self._deficits = thresholds.astype(np.int64) * math.ceil(max(1 - distance.margin, 0) * SCALE)
            limit = math.floor(limit) * SCALE
        self._loss_limit = min(limit, _MAX_GROUPS * SCALE)
        # A random order of the groups lets scans exit early. Two rows that share a group only lower the loss.
        self._groups = np.random.default_rng(0).permutation(row_count) % _MAX_GROUPS
        self._keys, self._entries = np.empty((2, 0), np.int64)
        self._terms, self._rows = np.empty((0, len(free) + 1), np.int16), np.empty((0, 2), np.int32)
        self._lock = threading.Lock()

    @property
    def is_full(self) -> bool:
        return len(self._keys) == self.capacity

    def add_pairs(self, rows: Indices, others: Indices) -> None:
        """Add the pairs that are new and differ in label, as far as `capacity` allows."""
        labels = self._definition.labels
        keys = np.sort((np.minimum(rows, others) << 32 | np.maximum(rows, others))[labels[rows] != labels[others]])
        with self._lock:
            is_new = self._keys.searchsorted(keys) == self._keys.searchsorted(keys, "right")
            keys = keys[is_new & (np.diff(keys, prepend=-1) > 0)][: self.capacity - len(self._keys)]
            if not len(keys):
                return
            pairs = np.column_stack([keys >> 32, keys & 2**32 - 1])
            indices = np.arange(len(self._keys), len(self._keys) + len(keys))[:, None]
            entries = indices << GROUP_SHIFT | indices << PAIR_SHIFT | self._deficits[pairs[:, :1]]
            if self._definition.measure == "dependency":
                entries = self._groups[pairs] << GROUP_SHIFT | indices << PAIR_SHIFT | self._deficits[pairs]
            blocks = np.array_split(pairs, len(pairs) * self._terms.shape[1] // _TERMS_PER_BLOCK + 1)
            terms = map(self._compute_terms, self._context.iter_with_deadline(blocks))
            self._terms, self._rows = np.vstack([self._terms, *terms]), np.vstack([self._rows, pairs], dtype=np.int32)
            self._keys = np.sort(np.append(self._keys, keys), kind="stable")
            self._entries = np.sort(np.append(self._entries, entries[entries % 2**PAIR_SHIFT > 0]), kind="stable")

    def _compute_terms(self, pairs: Indices) -> NDArray[np.int16]:
        """Return (pairs, free attributes + 1): the integer terms of `pairs` (pairs, 2)."""
        distance = self._definition.distance
        terms = distance.compute_terms(distance.all_attributes, *pairs.T) / self._unit
        terms = np.vstack(
            [terms[self._free], reduce(distance.combine_terms, terms[self._required], np.zeros(len(pairs)))]
        )
        return np.ascontiguousarray(np.ceil(np.fmin(terms, 1) * SCALE).T, np.int16)

    def _build_lists(self, level_count: int) -> WitnessLists:
        with self._lock:
            lists = np.empty((level_count, len(self._entries) + 2), np.int64)
            lists[0, 0], lists[0, 1:-1] = len(self._entries), self._entries
            t_norm = T_NORMS.index(self._definition.distance.t_norm)
            return WitnessLists(self._terms, self._rows, t_norm, lists, np.zeros(1, np.int64))

    def build_bound(self, weights: Sequence[int], bound: int, level_count: int) -> LossBound:
        """Allocate one thread's state for the sets of `free` whose `weights` add up to less than `bound`."""
        definition, width, witnesses = self._definition, len(weights) + 1, self._build_lists(level_count)
        is_uniform, shift = set(weights) == {1}, max(bound.bit_length() - _WEIGHT_BITS, 0)
        scaled = [1 if is_uniform else min(weight, bound) >> shift for weight in weights]
        matched_row_count = len(definition.labels) * (definition.measure == "majority")
        return LossBound(
            witnesses=witnesses,
            initial_witnesses=witnesses,
            shared_level=get_split_level(level_count) if self._context.jobs > 1 else 0,
            loss_limit=self._loss_limit,
            weights=np.array([*scaled, 0], np.int64),
            capacity=(bound - 1) >> shift,
            is_uniform=is_uniform,
            system=allocate_inequalities(width, not definition.distance.fuzzy, matched_row_count),
            branch_points=np.zeros((level_count, width), np.int32),
            points=np.zeros((level_count * POINTS_PER_LEVEL, width), np.float32),
            point=np.zeros(width, np.float32),
            gains=np.zeros((2, width), np.int64),
            ratios=np.zeros(width),
            budgets=np.zeros(width),
            leaf_statistics=np.zeros(2, np.int64),
        )

    def refresh_bound(self, bound: LossBound) -> LossBound:
        """Return `bound` with the pairs that were added since it was built."""
        if bound.witnesses.terms is self._terms:
            return bound
        return bound._replace(witnesses=self._build_lists(len(bound.witnesses.lists)))
