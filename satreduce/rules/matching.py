"""Find the training rows that rules match.

A rule is a seed row and a set of attributes: it matches the rows that none of these attributes separates from the
seed row. Sets of rows are bit sets, in the layout of `kernels.rules`.
"""

from typing import Any

import numpy as np

from satreduce.kernels.compiler import BoolArray, Int64Array, Int64Matrix, UInt64Array, UInt64Matrix
from satreduce.kernels.rules import match_rules
from satreduce.problem.relations.base import PairRelation
from satreduce.solver.cnf.masks import from_bool_matrix, to_bool_matrix

_MAX_CACHE_WORDS = 2**24


def pack_row_set(is_member: BoolArray) -> UInt64Array:
    """Return the bit set of the rows for which `is_member` is true."""
    return np.asarray(from_bool_matrix(is_member[None])[0])


class RuleMatcher:
    """Matches rules against the table of `relation`, and caches the row set of each condition in `condition_rows`."""

    def __init__(self, relation: PairRelation[Any]) -> None:
        self._relation, table = relation, relation.table
        # A condition is an attribute and a code, and has the id `_offsets[attribute] + code`.
        self._codes, self._offsets = table.codes, table.cardinalities.cumsum() - table.cardinalities
        self._slots = np.full(table.cardinalities.sum(), -1)  # By id: an index into `condition_rows`, or -1.
        self.all_rows, self._next_slot = pack_row_set(np.ones(table.n_rows, np.bool_)), 0
        capacity = min(len(self._slots), max(_MAX_CACHE_WORDS // len(self.all_rows), len(self._codes)))
        self.condition_rows = np.empty((capacity, len(self.all_rows)), np.uint64)

    def load_conditions(self, row: int, masks: UInt64Matrix | None = None) -> Int64Array:
        """Cache the conditions of `row`, and return each attribute's slot. The slots are valid until the next call.

        With `masks`, only the attributes that occur in them are loaded.
        """
        ids = self._offsets + self._codes[:, row]
        if (slots := self._slots[ids]).min() < 0:
            if self._next_slot + len(ids) > len(self.condition_rows) < len(self._slots):  # Evict all conditions.
                self._slots[:], self._next_slot = -1, 0
            is_missing = self._slots[ids] < 0
            if masks is not None:
                is_missing &= to_bool_matrix(np.bitwise_or.reduce(masks)[None], len(ids))[0]
            for attribute in np.flatnonzero(is_missing).tolist():
                self.condition_rows[self._next_slot] = pack_row_set(~self._relation.find_separated_rows(row, attribute))
                self._slots[ids[attribute]] = self._next_slot
                self._next_slot += 1
            slots = self._slots[ids]
        return np.asarray(slots)

    def match_rules(
        self, row: int, masks: UInt64Matrix, row_sets: UInt64Matrix, keep_rows: bool = False
    ) -> tuple[UInt64Matrix, Int64Matrix]:
        """Match the rules `masks` of the seed `row`. Return their matched rows, and the counts in each of `row_sets`.

        `row_sets[0]` must be `all_rows`. Unless `keep_rows`, only the last rule's matched rows are returned.
        """
        matched_rows = np.empty((len(masks) if keep_rows else 1, len(self.all_rows)), np.uint64)
        counts = np.empty((len(masks), len(row_sets)), np.int64)
        match_rules(self.condition_rows, self.load_conditions(row, masks), masks, row_sets, matched_rows, counts)
        self._relation.context.add_work(len(masks) * (20 + 2 * len(self.all_rows)))
        return matched_rows, counts

    def find_matched_rows(self, row: int, masks: UInt64Matrix) -> UInt64Matrix:
        """Return the set of matched rows for each of the rules `masks` of the seed `row`."""
        return self.match_rules(row, masks, self.all_rows[None], keep_rows=True)[0]
