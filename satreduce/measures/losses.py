"""Losses for forward selection. A score is a loss in integer units, so that equal gains are exact ties."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import numpy as np

from satreduce.discernibility.labelled import LabelledConstraint
from satreduce.discernibility.pairs import PairConstraint
from satreduce.discernibility.tolerant import TolerantConstraint
from satreduce.kernels.compiler import BoolArray, Int64Array
from satreduce.kernels.scores import intersect_by_row
from satreduce.measures.overlaps import count_partners, has_classes, iter_separated_partners
from satreduce.measures.splits import ScoredPartition, make_entropy_terms, make_pair_terms
from satreduce.runtime import cost_model
from satreduce.solver.cnf.masks import count_bits, transpose_sets
from satreduce.table.model import Table

MeasureValue = int | Fraction | float


class Loss(ABC):
    """The loss of the selected attributes under some measure."""

    @property
    @abstractmethod
    def step_name(self) -> str:
        """The measure's name in a heuristic's steps."""

    @abstractmethod
    def condition_on(self, selected: int) -> Self: ...

    @abstractmethod
    def score_candidates(self, attributes: Int64Array) -> tuple[int, Int64Array]:
        """Return the current score, and the score when each of `attributes` is added."""

    def compute_tiebreak_gains(self, attributes: Int64Array) -> Int64Array | None:
        """Return gains by a finer measure, for when no attribute lowers the score; or None to use pair counts."""
        return None

    @property
    def score(self) -> int:
        return self.score_candidates(np.empty(0, np.int64))[0]

    @abstractmethod
    def convert_to_measure(self, score: int) -> MeasureValue:
        """Return the measure of a set that has `score`."""

    @property
    @abstractmethod
    def keeps_positive_region(self) -> bool | None:
        """True if no row conflicts, False if the positive region is known to have shrunk, and otherwise None."""


@dataclass
class DependencyLoss[Pairs: PairConstraint](Loss):
    """The number of rows outside the positive region."""

    step_name = "dependency_degree"
    partition: ScoredPartition[Pairs]
    unit: int
    min_score: int | None  # The score of all attributes together, if it is comparable with the groups' row count.

    @classmethod
    def from_constraint(cls, constraint: Pairs, table: Table, positive: BoolArray | None) -> Self:
        terms, unit = cls._make_terms(table.n_rows)
        min_score = None if positive is None else len(positive) - int(np.count_nonzero(positive))
        return cls(ScoredPartition(constraint, table, terms), unit, min_score)

    @staticmethod
    def _make_terms(row_count: int) -> tuple[Int64Array, int]:
        return make_pair_terms(row_count), row_count

    def condition_on(self, selected: int) -> Self:
        return type(self)(self.partition.condition_on(selected), self.unit, self.min_score)

    def score_candidates(self, attributes: Int64Array) -> tuple[int, Int64Array]:
        count = len(self.partition.constraint.groups.rows)
        return count, count - self.partition.score_attributes(attributes)[:, 1]

    def convert_to_measure(self, score: int) -> MeasureValue:
        return 1 - Fraction(score, self.unit)

    @property
    def keeps_positive_region(self) -> bool | None:
        if not (count := len(self.partition.constraint.groups.rows)):
            return True
        return False if self.min_score is not None and count > self.min_score else None


class EntropyLoss(DependencyLoss[LabelledConstraint]):
    """The conditional entropy of the decision."""

    step_name = "entropy"
    _make_terms = staticmethod(make_entropy_terms)

    def score_candidates(self, attributes: Int64Array) -> tuple[int, Int64Array]:
        partition = self.partition
        return partition.score, partition.score_attributes(attributes)[:, 0] if len(attributes) else attributes

    def convert_to_measure(self, score: int) -> MeasureValue:
        return score / self.unit


class NeighbourDependencyLoss(DependencyLoss[TolerantConstraint]):
    """An attribute moves a row into the positive region if it separates the row from all conflicting neighbours."""

    def score_candidates(self, attributes: Int64Array) -> tuple[int, Int64Array]:
        constraint = self.partition.constraint
        if has_classes(constraint):
            count, scores = super().score_candidates(attributes)
            partner_counts = count_partners(constraint)
            for index, separated_counts in iter_separated_partners(constraint, attributes):
                scores[index] = np.count_nonzero(separated_counts < partner_counts)
            return count, scores
        # For each row, the intersection of the clauses of its conflicting pairs.
        common = np.full((constraint.planes.row_count, constraint.planes.word_count), ~np.uint64(0))
        is_conflicting = np.zeros(len(common), np.bool_)
        for pairs in constraint.iter_near_pairs():
            intersect_by_row(pairs, constraint.intervals.compute_clauses(pairs).masks, common)
            is_conflicting[pairs.view(np.int32)] = True
            work = cost_model.estimate_interval_clauses(2 * len(pairs), len(pairs) * (constraint.attribute_count // 8))
            constraint.context.add_work(work)
        count = int(np.count_nonzero(is_conflicting))
        return count, count - count_bits(transpose_sets(common[is_conflicting], constraint.attribute_count))[attributes]


CLASS_LOSSES: dict[str, type[DependencyLoss[Any]]] = {"dependency": DependencyLoss, "entropy": EntropyLoss}
