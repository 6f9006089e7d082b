"""Find the short rules of many rows at once, by grouping the table on every small attribute subset.

Grouping takes one pass over the table for each subset, whereas `local_reducts` takes one for each row. Only the
seed rows are grouped, and each is identified by its seed id: its index among them.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache
from itertools import combinations
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from satreduce.kernels.compiler import BoolArray, Int32Array, Int64Array
from satreduce.problem.problems import TableProblem
from satreduce.problem.relations.base import PairRelation
from satreduce.rules.local_reducts import RuleBatch, find_agreeing_rows
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.solver.cnf.masks import count_bits, list_set_bits, to_int, to_mask, to_matrix

_WORK_PER_SUBSET = 30_000
_WORK_PER_SEARCH = MILLISECOND // 2
_WORK_PER_WORD = 20
_MAX_STORED_BITS = 2**31  # `iter_all_rules` stores one bit for each subset and distinct row.


def _is_worthwhile(subset_count: int, table_word_count: int, search_count: float) -> bool:
    """Return whether grouping on `subset_count` subsets costs no more than `search_count` searches of one row."""
    scan_work = _WORK_PER_WORD * table_word_count
    return subset_count * (_WORK_PER_SUBSET + scan_work) <= search_count * (_WORK_PER_SEARCH + scan_work)


class Grouper(Protocol):
    """Groups the seed rows on one attribute subset at a time."""

    conclusion_ids: NDArray[Any]  # By seed id. Equal ids stand for equal conclusions.

    def compute_supports(self, mask: int, seed_ids: Int64Array) -> tuple[Int64Array, Int64Array]:
        """Return for each of `seed_ids` an id of the rule that `mask` forms for it, and its support, or 0 for none."""

    def iter_batches(self, mask: int, seed_ids: Int64Array, supports: Int64Array) -> Iterator[RuleBatch]:
        """Yield the rules that `mask` forms for `seed_ids`, which are distinct rules with these `supports`."""


class CertainGrouper:
    """A `Grouper` whose seed rows are the first rows of the indiscernibility classes."""

    def __init__(self, relation: PairRelation[Any]) -> None:
        self._relation, classes = relation, relation.classes
        decision_sets = relation.compute_decision_sets()[classes.first_rows]
        self._conclusions, conclusion_ids = np.unique(decision_sets, axis=0, return_inverse=True)
        self.conclusion_ids = conclusion_ids.ravel()  # Indices into `_conclusions`.
        # The remaining arrays are sorted so that the first row of a group, its representative, has the most decisions.
        order = np.argsort(-count_bits(decision_sets), kind="stable")
        self._rows, self._sorted_indices = classes.first_rows[order], np.argsort(order)
        self._decision_sets, self._sorted_conclusion_ids = decision_sets[order], self.conclusion_ids[order]
        self._class_sizes = np.bincount(classes.class_ids)[order]

    def compute_supports(self, mask: int, seed_ids: Int64Array) -> tuple[Int64Array, Int64Array]:
        """`mask` forms a rule for a row if the row's conclusion contains every decision in its group."""
        representatives = self._relation.planes.find_representatives(self._rows, mask).astype(np.intp)
        has_conflict = (self._decision_sets & ~self._decision_sets.take(representatives, axis=0)).any(axis=1)
        groups = representatives.take(self._sorted_indices.take(seed_ids))
        # One row with a decision that the representative lacks makes the size of its group negative.
        group_sizes = np.bincount(representatives, self._class_sizes - has_conflict * 2.0**31)
        supports = group_sizes.take(groups).astype(np.int64)
        supports *= (supports > 0) & (self._sorted_conclusion_ids.take(groups) == self.conclusion_ids.take(seed_ids))
        return groups, supports

    def iter_batches(self, mask: int, seed_ids: Int64Array, supports: Int64Array) -> Iterator[RuleBatch]:
        relation, decisions = self._relation, self._relation.targets
        seed_rows, conclusion_ids = relation.classes.first_rows[seed_ids], self.conclusion_ids[seed_ids]

        @cache
        def find_groups() -> Int32Array:
            return relation.planes.find_representatives(np.arange(len(decisions), dtype=np.int32), mask)

        @cache
        def count_matches(code: int) -> Int64Array:
            """Return for each seed row the number of rows in its group that have the decision `code`."""
            totals = np.bincount(find_groups()[decisions == code], minlength=len(decisions))
            return np.asarray(totals[find_groups()[seed_rows]])

        for conclusion_id in np.unique(conclusion_ids).tolist():
            in_batch = conclusion_ids == conclusion_id
            conclusion = tuple(list_set_bits(to_int(self._conclusions[conclusion_id])))
            rows, counts = seed_rows[in_batch], supports[in_batch, None]
            if len(conclusion) > 1:
                counts = np.stack([count_matches(code)[in_batch] for code in conclusion], axis=1)
            masks = np.repeat(to_matrix([mask], relation.planes.word_count), len(rows), axis=0)
            yield RuleBatch(conclusion, rows, masks, supports[in_batch], counts)


class SubsetGroupingSearch:
    """Tries attribute subsets in ascending order of size, while that is less expensive than searching row by row.

    The rules of `unresolved_rows` remain to be found, and weigh at least `lower_bound`.
    """

    def __init__(self, problem: TableProblem, seed_rows: Int32Array, create_grouper: Callable[[], Grouper]) -> None:
        self._seed_rows, self._create_grouper = seed_rows, create_grouper
        self._problem, self._relation = problem, problem.relation.pair_relation
        self._unresolved, self.lower_bound = np.arange(len(seed_rows)), 0  # Seed ids.
        self._table_word_count = len(self._unresolved) * self._relation.planes.word_count

    @property
    def unresolved_rows(self) -> Int32Array:
        return self._seed_rows[self._unresolved]

    def iter_minimum_rules(self, all_ties: bool, max_size: int | None) -> Iterator[RuleBatch]:
        """Yield the minimum-weight rules of the rows that grouping resolves: all if `all_ties`, or else one a row."""
        problem = self._problem
        if "classes" in self._relation.missing_capabilities or len(set(problem.free_weights)) != 1:
            return
        grouper, resolved_fraction = self._create_grouper(), 0.0
        for size in self._get_size_range(max_size):
            # Estimate the rows that this size resolves from the fraction that the previous size resolved.
            expected_row_count = min(0.02 + 4 * resolved_fraction, 1) * len(self._unresolved)
            subset_count = math.comb(len(problem.free_indices), size)
            if not _is_worthwhile(subset_count, self._table_word_count, expected_row_count):
                return
            masks, has_rule = self._list_masks(size), np.zeros(len(self._unresolved), np.bool_)
            if all_ties:
                for mask in masks:
                    yield from self._find_subset_rules(grouper, mask, np.arange(len(has_rule)), has_rule)
            else:
                yield from self._iter_best_rules(grouper, masks, has_rule)
            self._unresolved, resolved_fraction = self._unresolved[~has_rule], has_rule.mean()
            self.lower_bound += problem.free_weights[0]
            if not len(self._unresolved):
                return
        self._unresolved = self._unresolved[:0]

    def iter_all_rules(self, max_size: int | None) -> Iterator[RuleBatch]:
        """Yield all rules of at most `max_size` attributes; or resolve no row, if there are too many subsets."""
        problem, seed_count, subset_count = self._problem, len(self._unresolved), 0
        if "classes" in self._relation.missing_capabilities:
            return
        for size in self._get_size_range(max_size):
            subset_count += math.comb(len(problem.free_indices), size)
            is_too_large = subset_count * seed_count > _MAX_STORED_BITS
            if is_too_large or not _is_worthwhile(subset_count, self._table_word_count, seed_count):
                return
        grouper = self._create_grouper()
        # For each subset of the current size, the packed set of the rows that have a rule within it.
        rows_by_mask: dict[int, NDArray[np.uint8]] = {}
        for size in self._get_size_range(max_size):
            rows_by_smaller_mask, rows_by_mask = rows_by_mask, {}
            for mask in self._list_masks(size):
                packed_rows = np.zeros((seed_count + 7) // 8, np.uint8)
                for attribute in list_set_bits(mask ^ problem.required):
                    packed_rows |= rows_by_smaller_mask[mask ^ (1 << attribute)]
                # `mask` is not minimal for a row that has a rule within a proper subset.
                has_rule = np.unpackbits(packed_rows, count=seed_count).view(np.bool_)
                if not has_rule.all():
                    yield from self._find_subset_rules(grouper, mask, np.flatnonzero(~has_rule), has_rule)
                rows_by_mask[mask] = np.packbits(has_rule)
                problem.context.add_work(0)  # Checks the deadline.
        self._unresolved = self._unresolved[:0]

    def _get_size_range(self, max_size: int | None) -> range:
        """Return the possible numbers of free attributes in a rule of at most `max_size` attributes."""
        free_count, required_count = len(self._problem.free_indices), self._problem.required.bit_count()
        return range(1 + (free_count if max_size is None else min(free_count, max_size - required_count)))

    def _list_masks(self, size: int) -> list[int]:
        """Return every subset of `size` free attributes, with the required attributes added."""
        problem = self._problem
        return [to_mask(subset) | problem.required for subset in combinations(problem.free_indices.tolist(), size)]

    def _find_subset_rules(
        self, grouper: Grouper, mask: int, indices: Int64Array, has_rule: BoolArray
    ) -> Iterator[RuleBatch]:
        """Return the distinct rules that `mask` forms for the rows `_unresolved[indices]`, and update `has_rule`."""
        groups, supports = grouper.compute_supports(mask, self._unresolved[indices])
        with_rule = np.flatnonzero(supports)
        has_rule[indices[with_rule]] = True
        seeds = with_rule[np.unique(groups[with_rule], return_index=True)[1]]  # The first row of each group.
        return grouper.iter_batches(mask, self._unresolved[indices[seeds]], supports[seeds])

    def _iter_best_rules(self, grouper: Grouper, masks: list[int], has_rule: BoolArray) -> Iterator[RuleBatch]:
        """Yield each unresolved row's rule of highest support among `masks`, and update `has_rule`.

        A row is skipped if the rule of an earlier row is also its rule.
        """
        mask_indices, best_supports = np.zeros((2, len(self._unresolved)), np.int64)
        for mask_index, mask in enumerate(masks):
            supports = grouper.compute_supports(mask, self._unresolved)[1]
            improved = np.flatnonzero(supports > best_supports)
            mask_indices[improved], best_supports[improved] = mask_index, supports[improved]
        has_rule |= best_supports > 0
        seed_ids, mask_indices, supports = self._unresolved[has_rule], mask_indices[has_rule], best_supports[has_rule]
        codes = self._relation.table.codes.take(self.unresolved_rows[has_rule], axis=1)
        conclusion_ids = grouper.conclusion_ids[seed_ids]
        is_covered, is_seed = np.zeros((2, len(seed_ids)), np.bool_)
        for index in range(len(seed_ids)):
            if not is_covered[index]:
                self._problem.context.add_work(0)  # Checks the deadline.
                agreeing = find_agreeing_rows(codes, index, masks[mask_indices[index]])
                is_covered[agreeing[conclusion_ids[agreeing] == conclusion_ids[index]]] = is_seed[index] = True
        for mask_index in np.unique(mask_indices[is_seed]).tolist():
            uses_mask = is_seed & (mask_indices == mask_index)
            yield from grouper.iter_batches(masks[mask_index], seed_ids[uses_mask], supports[uses_mask])
