"""Pawlak's indiscernibility relation: an attribute separates two rows whose values differ."""

from functools import cached_property

import numpy as np

from satreduce import measures
from satreduce.discernibility.labelled import LabelledConstraint
from satreduce.discernibility.planes import RowGroups, count_differing_pairs
from satreduce.kernels.compiler import BoolArray, Int32Array, UInt64Matrix
from satreduce.problem.criteria import Criterion, build_decision_sets
from satreduce.problem.relations.base import PairRelation, Relation
from satreduce.problem.spec import Spec
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.masks import add_members
from satreduce.table.model import Table


class EquivalenceRelation(PairRelation[LabelledConstraint]):
    """The default relation, under which equal rows form equivalence classes."""

    monotone_measures = ("dependency", "pairs", "entropy", "gini", "majority")

    @classmethod
    def from_table(cls, table: Table, criterion: Criterion, spec: Spec, context: SolveContext) -> Relation:
        return cls(table, criterion, table.decision.codes if table.decision else None, context)

    @cached_property
    def constraint(self) -> LabelledConstraint:
        labels = self.criterion.compute_labels(self.classes, self.targets)
        return LabelledConstraint(self.planes, labels, RowGroups.from_rows(self.classes.first_rows, labels), 0)

    def build_label_constraint(self, labels: Int32Array) -> LabelledConstraint:
        if labels is self.targets and len(self.classes) == len(labels):
            return self.constraint  # Each row is its own class, so its label is its target.
        rows = np.arange(len(labels), dtype=np.int32)
        return LabelledConstraint(self.planes, labels, RowGroups.from_rows(rows, labels), 0)

    def find_separating_attributes(self, rows: Int32Array, others: Int32Array) -> UInt64Matrix:
        return self.planes.compute_differences(rows, others)

    def find_separated_rows(self, row: int, attribute: int) -> BoolArray:
        return np.asarray(self.table.codes[attribute] != self.table.codes[attribute, row])

    @cached_property
    def in_positive_region(self) -> BoolArray:
        return self.classes.is_positive

    def compute_decision_sets(self) -> UInt64Matrix:
        sets, representatives = build_decision_sets(self.targets), self._representatives
        add_members(sets, representatives, self.targets)
        return sets[representatives]

    def must_be_separated(self, rows: Int32Array, others: Int32Array) -> BoolArray:
        labels = self.constraint.labels if self.criterion.has_exempt_pairs else self.targets
        return np.asarray(labels[rows] != labels[others])

    def count_clauses(self) -> int:
        if self.criterion.has_exempt_pairs or not self.criterion.uses_decision:
            return count_differing_pairs(self.constraint.labels)
        # Pairs with different targets within one class are inseparable, and give no clause.
        class_sizes, key_counts = np.bincount(self.classes.class_ids), np.unique_counts(self._row_keys).counts
        return count_differing_pairs(self.targets) - int(class_sizes @ class_sizes - key_counts @ key_counts) // 2

    def count_row_pairs(self, allowed: int, selected: int = 0) -> measures.PairCounts:
        return self._count_pairs(self._target_constraint, allowed, selected)

    def count_class_pairs(self, allowed: int, selected: int = 0) -> measures.PairCounts:
        return self._count_pairs(self.constraint, allowed, selected)

    def _count_pairs(self, pairs: LabelledConstraint, allowed: int, selected: int) -> measures.PairCounts:
        all_separable = allowed == self.all_attributes and (pairs is self.constraint or not self.classes.is_mixed.any())
        return measures.count_within_classes(pairs.condition_on(selected), self.table, allowed, all_separable)

    def _make_monotone_measure(self, name: str) -> measures.Measure:
        return measures.ClassMeasure(name, self._target_constraint, self.table)

    @cached_property
    def _count_measure(self) -> measures.Measure:
        return measures.ClassCountMeasure(self.criterion.name, self, self.criterion.beta)

    def make_loss(self, measure: str) -> measures.Loss:
        loss_class = measures.CLASS_LOSSES[measure]
        return loss_class.from_constraint(self._target_constraint, self.table, self.in_positive_region)
