"""The base of the metric and fuzzy relations, in which each attribute adds to the distance between two rows.

A pair of rows that must be separated is therefore a pseudo-Boolean constraint, and not a clause.
"""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from satreduce import measures
from satreduce.discernibility.points import Geometry, LabelledPoints, NeighbourPairs
from satreduce.kernels.compiler import Float64Matrix, Int32Array
from satreduce.kernels.distances.points import SUM
from satreduce.problem.relations.base import Relation
from satreduce.problem.relations.tolerance import ToleranceRelation
from satreduce.runtime import cost_model
from satreduce.runtime.context import SolveContext
from satreduce.solver.constraints import pseudo_boolean
from satreduce.table.model import Table

_ROWS_PER_SEARCH, _PAIRS_PER_SEARCH = 128, 48  # One search for violated inequalities finds and returns this many.
_MAX_SEED_PAIRS, _MAX_SEED_CELLS = 2048, 2**20  # Limits on the initial pool of inequalities.
# The reserve of inequalities starts with this many partners of each row. Clipping each attribute's share of a distance
# to `_MAX_RANKING_TERM` favours the pairs that are close on all but a few attributes.
_MIN_RESERVE_PARTNERS, _MAX_RANKING_TERM, _MAX_RESERVE_CELLS = 8, 0.3, 2**24
_MIN_SIZE_FOR_NOTE, _MIN_FRACTION_FOR_NOTE = 6, 2 / 3  # A reduct this large gets a note that suggests `--epsilon`.
_NO_PAIRS_MESSAGE = "{caller} needs an attribute to separate two rows or not, and with {option} it adds to a distance"


class AdditiveDistanceRelation(Relation):
    """A relation on rows as points. Its subclasses implement the protocol `PointRelation`, which its measures use."""

    missing_capabilities = ToleranceRelation.missing_capabilities | dict.fromkeys(("pairs", "rules"), _NO_PAIRS_MESSAGE)
    certain_rows: Int32Array  # The rows with any membership of the positive region, in the order of `rows_by_distance`.
    is_additive = True  # False if the distance is the maximum over attributes, so that each inequality is a clause.

    def __init__(
        self, table: Table, geometry: Geometry, targets: Int32Array, max_distance: float, context: SolveContext
    ) -> None:
        self.table, self.targets, self.context = table, targets, context
        self.all_attributes, self.points = (1 << len(table.columns)) - 1, LabelledPoints(geometry, targets, context)
        self.has_additive_terms = geometry.combination == SUM
        self.all_rows = np.arange(table.n_rows, dtype=np.int32)
        # Each row with its nearest row of another target, if that is within `max_distance`.
        self.nearest_pairs = _sort_pairs(self.points.find_nearest(self.all_attributes, self.all_rows, max_distance))
        # The remaining rows are shuffled, since tables are often sorted and any prefix should be representative.
        distant_rows = np.random.RandomState(0).permutation(np.delete(self.all_rows, self.nearest_pairs.rows))
        self.rows_by_distance = np.concatenate([self.nearest_pairs.rows, distant_rows])

    @abstractmethod
    def _find_violating_pairs(self, selected: int, max_count: int) -> NeighbourPairs:
        """Return up to about `max_count` pairs that are too close under `selected`; none iff it is sufficient."""

    @abstractmethod
    def _compute_coefficients(self, pairs: NeighbourPairs) -> tuple[Float64Matrix, float]:
        """Return each attribute's fraction of each pair's required distance, and a bound on the rounding error."""

    @abstractmethod
    def get_seed_pairs(self) -> NeighbourPairs:
        """Return the `nearest_pairs` that must be separated."""

    @cached_property
    def constraint(self) -> pseudo_boolean.InequalityClauses:
        pool = pseudo_boolean.InequalityPool(len(self.table.columns), self._find_violated, self.context)
        cell_count = self.table.codes.size
        pool.reserve = self._iter_nearest_inequalities()
        pool.reserve_cost = cost_model.estimate_partner_search(self.table.n_rows * cell_count, cell_count)
        max_count = min(_MAX_SEED_PAIRS, _MAX_SEED_CELLS // max(pool.attribute_count, 1) + 1)
        pool.add(self._build_inequalities(self.get_seed_pairs(), max_count))
        pool.sufficient_sets.append(self.all_attributes)
        if not self.is_additive:
            return pseudo_boolean.InequalityClauses(pool, 0)
        return pseudo_boolean.PseudoBooleanConstraint(pool, 0)

    def compute_terms(self, rows: Int32Array, others: Int32Array) -> Float64Matrix:
        return self.points.compute_attribute_distances(rows, others)

    def _iter_nearest_inequalities(self) -> Iterator[pseudo_boolean.ViolatedInequalities]:
        """Yield ever more of the pairs that are nearest on most attributes, and so likely to be violated."""
        rows, count = self._get_constrained_rows(), _MIN_RESERVE_PARTNERS
        max_count = min(_MAX_RESERVE_CELLS // (len(rows) * len(self.table.columns) + 1), 4 * self.table.n_rows)
        while self.points.is_indexable and count <= max_count:
            pairs = self.points.find_nearest_partners(rows, count, _MAX_RANKING_TERM)
            yield self._build_inequalities(pairs, len(rows) * count // 2)
            count *= 4

    def _get_constrained_rows(self) -> Int32Array:
        """Return the rows that every sufficient set keeps at a positive distance from all rows of other targets."""
        return self.certain_rows

    def make_loss(self, measure: str) -> measures.Loss:
        return self.make_measure(measure)

    def get_reduct_notes(self, reduct: int) -> tuple[str, ...]:
        size, attribute_count = reduct.bit_count(), len(self.table.columns)
        if not self.is_additive or size < max(_MIN_SIZE_FOR_NOTE, _MIN_FRACTION_FOR_NOTE * attribute_count):
            return ()
        return (
            f"The reduct keeps {size:,} of {attribute_count:,} attributes. With an additive distance, a few close "
            "pairs of rows often need nearly all attributes; --epsilon 0.05 lets such pairs stay unseparated.",
        )

    def _find_violated(self, selected: int) -> pseudo_boolean.ViolatedInequalities:
        pairs = self._find_violating_pairs(selected, _ROWS_PER_SEARCH).take(slice(_ROWS_PER_SEARCH))
        return self._build_inequalities(_sort_pairs(pairs), _PAIRS_PER_SEARCH)

    def _build_inequalities(self, pairs: NeighbourPairs, max_count: int) -> pseudo_boolean.ViolatedInequalities:
        """Return an inequality for each of the first `max_count` distinct unordered `pairs`."""
        rows, others, distances = pairs
        if len(rows) > 1:  # Two rows are often each other's nearest neighbour.
            keys = NeighbourPairs(np.minimum(rows, others), np.maximum(rows, others), distances).pairs
            pairs = pairs.take(np.sort(np.unique(keys, return_index=True)[1])[:max_count])
        codes = self.table.codes
        return pseudo_boolean.ViolatedInequalities(
            pairs.pairs, *self._compute_coefficients(pairs), lambda: (codes[:, pairs.rows] != codes[:, pairs.others]).T
        )


def _sort_pairs(pairs: NeighbourPairs) -> NeighbourPairs:
    return pairs.take(np.argsort(pairs.distances, kind="stable"))
