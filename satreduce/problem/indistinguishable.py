"""The pairs of rows that no reduct can separate under the criterion `partition`, since all attributes do not."""

import math
from typing import NamedTuple

import numpy as np

from satreduce.discernibility.planes import count_differing_pairs
from satreduce.problem.relations.base import Relation
from satreduce.problem.relations.equivalence import EquivalenceRelation
from satreduce.problem.spec import Spec
from satreduce.solver.cnf.masks import to_mask
from satreduce.table.model import Table
from satreduce.text.printing import format_count

_MAX_PAIRS_SHOWN = 3


class RowPairs(NamedTuple):
    """`total` pairs of rows. `first` has the row indices of the first few, in ascending order."""

    total: int
    first: list[tuple[int, int]]

    def describe(self, table: Table) -> str:
        """Return text such as `1 pair of rows: 1 (A) and 2 (B)`."""
        shown = self.first[:_MAX_PAIRS_SHOWN]
        listing = "; ".join(" and ".join(table.get_rows(pair).names) for pair in shown)
        return f"{format_count(self.total, 'pair')} of rows: {listing}{'; ...' * (self.total > len(shown))}"


def find_indistinguishable_pairs(relation: Relation, with_equal_rows: bool = True) -> RowPairs:
    """Return the pairs that all attributes leave indiscernible. The targets of `relation` must be its classes."""
    class_ids = relation.targets  # They are numbered in the order of their first rows.
    is_first, sizes = np.diff(np.maximum.accumulate(class_ids), prepend=-1) > 0, np.bincount(class_ids)
    total, first = 0, list[tuple[int, int]]()
    if with_equal_rows and len(sizes) < len(class_ids):
        total = math.comb(len(class_ids), 2) - count_differing_pairs(class_ids)
        for class_id in np.flatnonzero(sizes > 1)[:_MAX_PAIRS_SHOWN]:
            row, *others = np.flatnonzero(class_ids == class_id)[: _MAX_PAIRS_SHOWN + 1].tolist()
            first += [(row, other) for other in others]
    for pairs in relation.iter_inseparable_pairs():
        rows, others = np.sort(pairs, axis=0)[:, is_first[pairs[0]] & is_first[pairs[1]]]
        total += int(sizes[class_ids[rows]] @ sizes[class_ids[others]])
        lowest = np.argsort(rows.astype(np.int64) << 32 | others)[:_MAX_PAIRS_SHOWN]
        first = sorted([*first, *zip(rows[lowest].tolist(), others[lowest].tolist(), strict=True)])[:_MAX_PAIRS_SHOWN]
    return RowPairs(total, first)


def find_pairs_separated_by_missing(relation: Relation) -> RowPairs:
    """Return the pairs of distinct rows that differ only where one has a missing value, if rows compare by equality."""
    table = relation.table
    complete = to_mask(index for index, column in enumerate(table.columns) if column.missing is None)
    if not isinstance(relation, EquivalenceRelation) or relation.constraint.condition_on(complete).is_satisfied:
        return RowPairs(0, [])
    from satreduce.problem.relations.tolerance import ToleranceRelation  # It loads its kernels.

    tolerance = ToleranceRelation.from_table(table, relation.criterion, Spec(missing="wildcard"), relation.context)
    return find_indistinguishable_pairs(tolerance, with_equal_rows=False)
