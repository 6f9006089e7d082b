"""The interface of an indiscernibility relation: its criterion, its constraints and its measures."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar, Self, cast

import numpy as np

from satreduce import measures
from satreduce.discernibility.pairs import PairConstraint, split_pairs
from satreduce.discernibility.planes import pack_table
from satreduce.errors import InputError
from satreduce.kernels.compiler import BoolArray, Int32Array, Int64Array, UInt64Matrix
from satreduce.problem.criteria import CRITERION_BY_MEASURE, CRITERION_BY_NAME, Criterion, Distribution, PositiveRegion
from satreduce.problem.spec import Spec
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.clauses import NO_PAIR, Clauses
from satreduce.solver.constraints.base import Constraint
from satreduce.solver.constraints.loss_bound import LossBoundConstraint
from satreduce.table.model import Table, require_decision
from satreduce.text.parsing import format_flag
from satreduce.text.printing import Degree


class Relation(ABC):
    """Defines which rows of a table are indiscernible. Of the class methods, only `from_table` reads rows."""

    option: ClassVar[str] = ""  # The command-line option that selects this relation, for messages.
    # A message template for each capability that the relation lacks: "classes" (rows form equivalence classes),
    # "crispness" (it is not fuzzy), "neighbourhoods" (it is crisp and symmetric), "pairs" (each pair of rows is a
    # clause) or "rules" (local reducts are defined).
    missing_capabilities: ClassVar[dict[str, str]] = {}
    monotone_measures: ClassVar[tuple[str, ...]] = ("dependency", "pairs")
    table: Table
    context: SolveContext
    criterion: Criterion
    targets: Int32Array  # For each row, the value that the attributes must determine; see `Criterion.get_targets`.

    @classmethod
    def describe_options(cls, spec: Spec) -> tuple[str, ...]:
        """Return phrases for the options in `spec` that configure this relation."""
        return ()

    @classmethod
    def get_unsupported_reason(cls, caller: str, capability: str) -> str | None:
        """Return why `caller`, which needs `capability`, cannot use this relation; None if it can."""
        template = cls.missing_capabilities.get(capability)
        return template and template.format(caller=caller, option=cls.option)

    @classmethod
    def choose_criterion(cls, table: Table, spec: Spec) -> Criterion:
        """Return the criterion that `spec` selects. Raise `InputError` if it is undefined for `table` or this class."""
        if spec.measure:
            return cls._choose_measure_criterion(table, spec, spec.measure)
        if spec.min_distance and (reason := cls.get_unsupported_reason("--min-distance", "pairs")):
            raise InputError(f"{reason}.")
        region_option = spec.find_option("dominance", "fuzzy", "epsilon")  # These imply positive-region.
        name = spec.criterion or ("positive-region" if table.decision or region_option else "partition")
        if region_option == "epsilon" and (name == "partition" or not table.decision):
            raise InputError(
                "--epsilon keeps a fraction of the dependency degree, which needs a decision column and the "
                "criterion positive-region. For approximate keys, give --measure pairs."
            )
        if name != "positive-region" and region_option:
            raise InputError(f"{format_flag(region_option)} needs the criterion positive-region, not {name}.")
        criterion = CRITERION_BY_NAME[name]
        if criterion.uses_decision:
            require_decision(table, format_flag(region_option) if region_option else f"the criterion {name}")
        if criterion.needs_classes and "classes" in cls.missing_capabilities:
            raise InputError(
                f"the criterion {name} is not monotone with {cls.option} (a superset of a sufficient set "
                "may fail), so it has no reducts in the usual sense: choose another criterion."
            )
        return criterion

    @classmethod
    def _choose_measure_criterion(cls, table: Table, spec: Spec, measure: str) -> Criterion:
        caller, requested = f"--measure {measure}", spec.criterion
        criterion = CRITERION_BY_MEASURE[measure] if spec.is_monotone else Distribution(measure)
        if spec.beta:  # At 1, the measure is the dependency degree.
            criterion = PositiveRegion(measure, spec.beta)
        if reason := cls.get_unsupported_reason(caller, "crispness" if measure == "pairs" else "neighbourhoods"):
            raise InputError(f"{reason}.")
        if measure == "pairs" and (requested == "partition" or not (requested or table.decision)):
            return CRITERION_BY_NAME["partition"]
        if requested not in (None, "positive-region", criterion.name):
            raise InputError(f"{caller} keeps the criterion {criterion.name}, not {requested}.")
        require_decision(table, caller)
        return criterion

    @classmethod
    @abstractmethod
    def from_table(cls, table: Table, criterion: Criterion, spec: Spec, context: SolveContext) -> Relation:
        """Return this relation on the rows of `table`, or a faster relation that is equivalent on them."""

    @property
    @abstractmethod
    def constraint(self) -> Constraint:
        """The constraint that a set satisfies iff it preserves the criterion without loss."""

    def make_measure(self, name: str) -> measures.Measure:
        """Return the measure `name`, with no attribute selected. `choose_criterion` rejects unsupported measures."""
        if name == "precision" and self.criterion.beta == 1:
            name = "dependency"
        return self._make_monotone_measure(name) if name in self.monotone_measures else self._count_measure

    @abstractmethod
    def _make_monotone_measure(self, name: str) -> measures.Measure: ...

    @cached_property
    def _count_measure(self) -> measures.Measure:
        """The measure that is not monotone, after which the criterion is named. Its users share its caches."""
        return measures.NeighbourhoodCountMeasure(self.criterion.name, cast(Any, self), self.criterion.beta)

    def build_constraint(self, spec: Spec) -> Constraint:
        """Return the constraint that defines the sufficient sets: the loss bound of `spec`, or else `constraint`."""
        if not spec.has_loss_bound:
            return self.constraint
        measure = self.make_measure(spec.measure or "dependency")
        min_loss = measure.compute_min_loss(self.compute_degree())
        loss_limit = measure.compute_loss_limit(spec.epsilon or Fraction(0), min_loss)
        return self.build_loss_bound(measure, min_loss, loss_limit)

    def build_loss_bound(self, measure: measures.Measure, min_loss: Fraction, loss_limit: Fraction) -> Constraint:
        """Return the constraint that the loss is at most `loss_limit`. `min_loss` is the loss of all attributes."""
        if measure.is_lossless(min_loss, loss_limit):
            return self.constraint
        if not measure.is_monotone:
            return cast("measures.CountMeasure", measure).build_constraint(loss_limit)
        all_attributes = (1 << measure.attribute_count) - 1
        recorded_measures = {all_attributes: measure.convert_loss(min_loss)} if min_loss <= loss_limit else {}
        return LossBoundConstraint(measure, loss_limit, lambda: self.constraint, recorded_measures)

    @abstractmethod
    def find_conflicting_rows(self, labels: Int32Array, selected: int) -> BoolArray:
        """Return for each row whether `selected` leaves it indiscernible from a row with another label."""

    def find_boundary(self, concept: BoolArray, selected: int) -> BoolArray:
        """Return for each row whether it is in the boundary region of the set of rows `concept` under `selected`."""
        return self.find_conflicting_rows(concept.astype(np.int32), selected)

    def iter_inseparable_pairs(self) -> Iterator[tuple[Int32Array, Int32Array]]:
        """Yield batches of the pairs of distinct rows with different targets that all attributes leave indiscernible.

        Each pair comes once. Rows that repeat an earlier one with its target may be omitted.
        """
        return iter(())

    def get_reduct_notes(self, reduct: int) -> tuple[str, ...]:
        """Return warnings that depend on `reduct`, a minimum reduct without a loss bound."""
        return ()

    @abstractmethod
    def compute_degree(self, selected: int | None = None) -> Degree | None:
        """Return the dependency degree of `selected` (default: all); None if the criterion uses no decision."""

    @abstractmethod
    def make_loss(self, measure: str) -> measures.Loss:
        """Return the loss in `measure`, with no attribute selected, for forward selection."""

    @property
    def notes(self) -> tuple[str, ...]:
        """Warnings about the table that apply to every answer."""
        return ()

    @property
    def pair_relation(self) -> PairRelation[Any]:
        """This relation if it is a `PairRelation`. Any other relation raises `InputError`."""
        raise InputError(f"{self.get_unsupported_reason('this', 'pairs')}.")


class PairRelation[ConstraintType: PairConstraint](Relation):
    """A relation in which each attribute either separates two rows or does not, so that a pair of rows is a clause."""

    def __init__(self, table: Table, criterion: Criterion, decisions: Int32Array | None, context: SolveContext) -> None:
        self.table, self.criterion, self.context = table, criterion, context
        self.planes, self.classes = pack_table(table, decisions, context)
        self.targets = criterion.get_targets(self.classes, decisions)
        self.all_attributes = (1 << self.planes.attribute_count) - 1

    @cached_property
    def target_count(self) -> int:
        """The number of distinct `targets`."""
        return int(np.count_nonzero(np.bincount(self.targets)))

    @property
    def pair_relation(self) -> Self:
        return self

    @property
    @abstractmethod
    def constraint(self) -> ConstraintType:
        """The criterion's clauses: one for each pair of distinct rows that must be separated."""

    @abstractmethod
    def build_label_constraint(self, labels: Int32Array) -> ConstraintType:
        """Return a constraint with every pair of rows whose `labels` differ, even if no attribute separates it."""

    @abstractmethod
    def find_separating_attributes(self, rows: Int32Array, others: Int32Array) -> UInt64Matrix:
        """Return the attributes that separate each pair. Under dominance: those on which `others` are better."""

    @abstractmethod
    def find_separated_rows(self, row: int, attribute: int) -> BoolArray:
        """Return for each row whether `attribute` separates it from `row`, in either direction."""

    @property
    @abstractmethod
    def in_positive_region(self) -> BoolArray:
        """For each row, whether it is in the positive region of all attributes."""

    @abstractmethod
    def compute_decision_sets(self) -> UInt64Matrix:
        """Return each row's generalized decision: the bit set of the decisions in its class or neighbourhood."""

    @abstractmethod
    def must_be_separated(self, rows: Int32Array, others: Int32Array) -> BoolArray:
        """Return whether the criterion requires each pair to be separated, provided that the pair is separable."""

    @abstractmethod
    def count_clauses(self) -> int:
        """Return the number of pairs of rows that give a clause, without enumerating the pairs."""

    @abstractmethod
    def count_row_pairs(self, allowed: int, selected: int = 0) -> measures.PairCounts:
        """Count the pairs of rows with different targets that `allowed` separates and `selected` does not."""

    @abstractmethod
    def count_class_pairs(self, allowed: int, selected: int = 0) -> measures.PairCounts:
        """Like `count_row_pairs`, but for the pairs that the criterion requires, with repeated rows counted once."""

    def compute_degree(self, selected: int | None = None) -> Fraction | None:
        if not self.criterion.uses_decision:
            return None
        region = self.in_positive_region if selected is None else ~self.find_conflicting_rows(self.targets, selected)
        return Fraction(int(np.count_nonzero(region)), len(region))

    def find_conflicting_rows(self, labels: Int32Array, selected: int) -> BoolArray:
        is_conflicting = np.zeros(len(labels), np.bool_)
        is_conflicting[self.build_label_constraint(labels).condition_on(selected).find_conflicting_rows()] = True
        return is_conflicting

    @property
    def notes(self) -> tuple[str, ...]:
        repeat_count = self.table.n_rows - len(self.classes)
        if self.criterion.uses_decision or not repeat_count:
            return ()
        return (
            f"Rows repeat ({repeat_count:,} of {self.table.n_rows:,} equal an earlier one), so a "
            "reduct separates the distinct rows, but is no key of the table.",
        )

    def find_origin_rows(self, clauses: Clauses) -> Int64Array:
        """Return for each clause the 1-based numbers of two rows from which it derives, or two zeros."""
        row_numbers, has_pair = np.zeros((len(clauses), 2), np.int64), clauses.pairs != NO_PAIR
        rows, others = split_pairs(clauses.pairs[has_pair])
        classes, targets = self.classes, self.targets
        if self.criterion.uses_decision and classes.is_mixed.any():
            # A clause records the first rows of two classes. If those have the same decision, a row of either class
            # with another decision is better evidence. The reversal lets the earliest such row win the assignment.
            substitutes = classes.first_rows.copy()
            deviating_rows = np.flatnonzero(targets != targets[self._representatives])[::-1]
            substitutes[classes.class_ids[deviating_rows]] = deviating_rows
            for side in (others, rows):
                has_same_target = targets[rows] == targets[others]
                side[has_same_target] = substitutes[classes.class_ids[side[has_same_target]]]
        row_numbers[has_pair] = np.sort(self.table.row_numbers[np.column_stack([rows, others])], axis=1)
        return row_numbers

    @property
    def _representatives(self) -> Int32Array:
        """For each row, the first row of its class."""
        return self.classes.first_rows.take(self.classes.class_ids)

    @property
    def _row_keys(self) -> Int64Array:
        """An integer for each row. Two rows have the same key iff they have the same values and target."""
        return self.classes.class_ids.astype(np.int64) << 32 | self.targets

    @property
    def _target_constraint(self) -> ConstraintType:
        return self.build_label_constraint(self.targets)
