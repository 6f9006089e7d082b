"""The constraint that a set of cuts separates the pairs of rows that the uncut table must separate."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from satreduce.discernibility.cuts.candidates import CutCandidates
from satreduce.discernibility.intervals import UNBOUNDED, Intervals, NearPairSearch
from satreduce.discernibility.pairs import PairConstraint
from satreduce.discernibility.planes import RowGroups
from satreduce.discernibility.tolerant import TolerantConstraint
from satreduce.kernels.compiler import Int32Array, UInt64Array
from satreduce.kernels.cuts.pairs import split_groups, write_clauses
from satreduce.runtime import cost_model
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.masks import count_words, list_set_bits, to_mask
from satreduce.solver.constraints.base import SAMPLE_SIZE, Constraint
from satreduce.table.model import Table

_SAMPLE_WORDS = 2**13  # Of the clauses that `find_violated_clauses` returns, unless one clause is longer.
_SAMPLE_CELLS, _BATCH_CELLS = 2**16, 2**20  # Pairs times attributes, in a sample and in one batch of `iter_pairs`.


@dataclass(eq=False)
class CutConstraint(Constraint):
    """Stores groups of rows that `selected` may leave unseparated. An attribute of this constraint is a cut.

    Only cuts of columns with wildcards do not split the groups. They are tested when the pairs are listed.
    """

    attribute_count: int
    context: SolveContext
    candidates: CutCandidates
    uncut: PairConstraint  # The table's own constraint, with the nominal attributes selected.
    wildcard_attributes: frozenset[int]
    groups: RowGroups
    selected: int = 0

    @classmethod
    def from_pairs(cls, table: Table, pairs: PairConstraint, candidates: CutCandidates) -> Self:
        """Return the constraint for the clauses `pairs` of `table`, without those that need no cut."""
        nominal = to_mask(index for index, column in enumerate(table.columns) if not column.numeric)
        uncut, has_wildcards = pairs.condition_on(nominal), isinstance(pairs, TolerantConstraint)
        incomplete = [index for index, column in enumerate(candidates.columns) if column.missing is not None]
        wildcard_attributes = frozenset(incomplete if has_wildcards else ())
        constraint = cls(candidates.count, pairs.context, candidates, uncut, wildcard_attributes, uncut.groups)
        # As an ordinary value, a missing value differs from every interval. Its position is -1.
        return constraint if has_wildcards else constraint._split([(attribute, -1) for attribute in incomplete], 0)

    def condition_on(self, selected: int) -> Self:
        cuts = ((self.candidates.get_attribute(cut), cut) for cut in list_set_bits(selected & ~self.selected))
        exact_cuts = (entry for entry in cuts if entry[0] not in self.wildcard_attributes)
        return self._split(exact_cuts, self.selected | selected)

    def _split(self, cuts: Iterable[tuple[int, int]], selected: int) -> Self:
        """Return a copy with `selected`, whose groups are split by `cuts`: each an attribute and a position."""
        rows, starts = self.groups.rows, self.groups.starts
        for attribute, cut in cuts:
            self.context.add_work(cost_model.estimate_value_counts(len(rows)))
            new_rows, new_starts = np.empty(len(rows) + 1, np.int32), np.empty(len(rows) + 1, np.int32)
            positions = self.candidates.positions[attribute]
            count = split_groups(positions, cut, self.uncut.labels, rows, starts, new_rows, new_starts)
            rows, starts = new_rows[: new_starts[count]], new_starts[: count + 1]
        shared = self.attribute_count, self.context, self.candidates, self.uncut, self.wildcard_attributes
        return type(self)(*shared, RowGroups(rows, starts), selected)  # Much faster than `replace`.

    @property
    def groups_are_classes(self) -> bool:
        """Whether every pair of one group with different labels is unseparated, and none is exempt."""
        return self.uncut.groups_are_classes

    def iter_pairs(self) -> Iterator[UInt64Array]:
        """Yield batches of the unseparated pairs. They may include pairs that no cut separates."""
        if not self.groups:
            return
        row_count, uncut = len(self.uncut.labels), self.uncut
        columns = list(self._iter_wildcard_columns())
        codes = np.column_stack(columns) if columns else np.empty((row_count, 0), np.int32)
        attributes = (1 << len(columns)) - 1
        intervals = Intervals(codes, np.where(codes < 0, UNBOUNDED, codes), attributes, ordered=False)
        self.context.add_work(cost_model.estimate_gather(4 * codes.size))
        if isinstance(uncut, TolerantConstraint):
            exempt, slots = uncut.exempt, uncut.slots
        else:
            exempt, slots = np.zeros((row_count, 1), np.uint64), np.zeros(row_count, np.int32)
        search = NearPairSearch(intervals, attributes, exempt, slots, self.context)
        batch_size = max(_BATCH_CELLS // max(len(self.candidates.columns), 1), 1)
        for pairs in search.iter_pairs(self.groups, uncut.labels):
            yield from np.split(pairs, range(batch_size, len(pairs), batch_size))

    def _iter_wildcard_columns(self) -> Iterator[Int32Array]:
        """Yield the codes of the nominal and the cut columns that have wildcards, with -1 for a wildcard."""
        if isinstance(uncut := self.uncut, TolerantConstraint):
            yield from uncut.intervals.lows.T[list_set_bits(uncut.selected & uncut.intervals.inexact)]
            cuts = list_set_bits(self.selected)
            for attribute in sorted(self.wildcard_attributes.intersection(map(self.candidates.get_attribute, cuts))):
                positions = self.candidates.positions[attribute]
                yield np.where(positions < 0, -1, np.searchsorted(cuts, positions)).astype(np.int32)

    def find_violated_pairs(self, count: int, max_cells: int = _SAMPLE_CELLS) -> UInt64Array:
        """Return at most `count` unseparated pairs, those with the fewest cuts first; none iff `is_satisfied`.

        They are chosen from about the first `max_cells` pairs times attributes.
        """
        batches, batch_lengths = [np.empty(0, np.uint64)], [np.empty(0, np.int64)]
        for pairs in self.iter_pairs():
            starts, stops = self.candidates.compute_intervals(pairs)
            lengths = (stops - starts).sum(axis=1, dtype=np.int64)
            self.context.add_work(cost_model.estimate_gather(2 * starts.size))
            batches.append(pairs[lengths > 0])
            batch_lengths.append(lengths[lengths > 0])
            if (max_cells := max_cells - len(batches[-1]) * starts.shape[1]) <= 0:
                break
        return np.concatenate(batches)[np.argsort(np.concatenate(batch_lengths), kind="stable")[:count]]

    def find_violated_clauses(self) -> Clauses:
        word_count = count_words(self.attribute_count)
        pairs = self.find_violated_pairs(min(max(_SAMPLE_WORDS // word_count, 1), SAMPLE_SIZE))
        masks = np.zeros((len(pairs), word_count), np.uint64)
        write_clauses(*self.candidates.compute_intervals(pairs), masks)
        return Clauses(self.attribute_count, masks, pairs)

    @property
    def is_satisfied(self) -> bool:
        return not len(self.find_violated_pairs(1, max_cells=1))
