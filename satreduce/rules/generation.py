"""Generate the local reducts of a table's rows, by the cheaper of two searches."""

from collections.abc import Iterable, Iterator

import numpy as np

from satreduce.kernels.compiler import Int32Array, UInt64Matrix
from satreduce.problem.problems import TableProblem
from satreduce.rules.local_reducts import LocalReductSearch, RuleBatch
from satreduce.rules.matching import RuleMatcher
from satreduce.rules.subset_grouping import CertainGrouper, Grouper, SubsetGroupingSearch
from satreduce.solver.cnf.masks import count_bits, list_set_bits, to_ints


class RuleGenerator:
    """Generates certain rules. `seed_rows` has one row of each set of rows that have the same rules."""

    is_certain = True

    def __init__(self, problem: TableProblem) -> None:
        self.problem, self._relation = problem, problem.relation.pair_relation
        self.matcher, self.seed_rows = RuleMatcher(self._relation), self._relation.classes.first_rows

    def _create_grouper(self) -> Grouper:
        return CertainGrouper(self._relation)

    def _is_trivial_conclusion(self, decision_count: int) -> bool:
        """Return whether a conclusion of `decision_count` decisions contains all of the table's several decisions."""
        return 1 < decision_count == self._relation.target_count

    def iter_searches(self, rows: Int32Array) -> Iterator[LocalReductSearch]:
        """Group the seed `rows` by conclusion, and yield a search for each conclusion that is not trivial."""
        conclusions, ids = np.unique(self._relation.compute_decision_sets()[rows], axis=0, return_inverse=True)
        for conclusion_id, conclusion in enumerate(map(list_set_bits, to_ints(conclusions))):
            if not self._is_trivial_conclusion(len(conclusion)):
                yield LocalReductSearch(self.problem, self.matcher, rows[ids.ravel() == conclusion_id], conclusion)

    def iter_rules(self, enumerate_all: bool, minimum: bool, max_size: int | None) -> Iterator[RuleBatch]:
        """Yield the rules that subset grouping finds, and then search each remaining row.

        If `enumerate_all`, these are all rules that `minimum` and `max_size` allow; otherwise one best rule a row.
        """
        grouping, searched_count = SubsetGroupingSearch(self.problem, self.seed_rows, self._create_grouper), 0
        row_count = len(self.seed_rows)
        self.problem.context.get_status = lambda: (
            f"{row_count - len(grouping.unresolved_rows) + searched_count:,} of {row_count:,} distinct rows done"
        )
        if enumerate_all and not minimum:
            grouped = grouping.iter_all_rules(max_size)
        else:
            grouped = grouping.iter_minimum_rules(enumerate_all, max_size)
        yield from (batch for batch in grouped if not self._is_trivial_conclusion(len(batch.conclusion)))
        for search in self.iter_searches(grouping.unresolved_rows):
            bound = grouping.lower_bound
            for batch in search.iter_all_rules(minimum, max_size) if enumerate_all else search.iter_best_rules(bound):
                if batch is None:
                    searched_count += 1
                else:
                    yield batch

    def count_rows_without_rule(self, batches: list[RuleBatch], is_unfiltered: bool) -> int:
        """Count the rows that no rule of `batches` matches.

        If `is_unfiltered`, no limit on size or support applied, so only a trivial conclusion prevents a certain rule.
        """
        relation = self._relation
        if is_unfiltered and self.is_certain and "classes" not in relation.missing_capabilities:
            if not relation.classes.is_mixed.any():
                return 0
            row_counts = np.bincount(count_bits(relation.compute_decision_sets()))  # By the size of the conclusion.
            return int(row_counts[-1]) if self._is_trivial_conclusion(len(row_counts) - 1) else 0
        unmatched = self.matcher.all_rows.copy()
        for row_sets in self.iter_matched_rows(batches):
            unmatched &= ~np.bitwise_or.reduce(row_sets, axis=0)
        return int(np.bitwise_count(unmatched).sum())

    def iter_matched_rows(self, batches: Iterable[RuleBatch]) -> Iterator[UInt64Matrix]:
        """Yield the set of matched rows of each rule of `batches`, in order, as one matrix for each seed row."""
        for batch in batches:
            for indices in np.split(np.arange(len(batch)), np.flatnonzero(np.diff(batch.rows)) + 1):
                if len(indices):
                    yield self.matcher.find_matched_rows(int(batch.rows[indices[0]]), batch.masks[indices])
