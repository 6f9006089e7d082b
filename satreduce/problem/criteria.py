"""The reduct criteria: which separable pairs of rows a sufficient set must separate. See docs/definitions.md."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from satreduce import limits
from satreduce.discernibility.planes import EquivalenceClasses, count_differing_pairs
from satreduce.errors import LimitError
from satreduce.kernels.compiler import BoolArray, Int32Array, Int64Array, UInt64Matrix
from satreduce.problem.spec import CRITERIA
from satreduce.solver.cnf.masks import add_members, count_words, to_bool_matrix


class NeighbourhoodRelation(Protocol):
    """The members of a relation that a criterion needs to find its exempt pairs."""

    @property
    def in_positive_region(self) -> BoolArray: ...

    def compute_decision_sets(self) -> UInt64Matrix: ...


class ExemptPairs(NamedTuple):
    """Pairs that need no separation: rows x and y where `bits[x]` has bit `slots[y]` and `bits[y]` has `slots[x]`."""

    bits: UInt64Matrix
    slots: Int32Array

    @classmethod
    def make_empty(cls, row_count: int) -> ExemptPairs:
        return cls(np.zeros((row_count, 1), np.uint64), np.zeros(row_count, np.int32))

    def is_exempt(self, rows: Int32Array, others: Int32Array) -> BoolArray:
        has_slot = to_bool_matrix(self.bits, int(self.slots.max()) + 1)
        return np.asarray(has_slot[rows, self.slots[others]] & has_slot[others, self.slots[rows]])


@dataclass(frozen=True)
class Criterion:
    """The pairwise criterion: any two rows with different targets must be separated. Subclasses exempt some pairs.

    On equivalence classes, a criterion is a labelling: classes with different labels must be separated. On
    neighbourhoods, it is a set of `ExemptPairs`. A class is mixed if its rows have more than one decision.
    """

    name: str
    beta: Fraction | None = None  # For the measure "precision".
    uses_decision: ClassVar[bool] = True
    has_exempt_pairs: ClassVar[bool] = False
    needs_classes: ClassVar[bool] = False

    def get_targets(self, classes: EquivalenceClasses, decisions: Int32Array | None) -> Int32Array:
        """Return each row's target, the value that the attributes must determine: its decision, or else its class."""
        return decisions if self.uses_decision and decisions is not None else classes.class_ids

    def compute_labels(self, classes: EquivalenceClasses, targets: Int32Array) -> Int32Array:
        """Return the label of each row's class. A class that is not mixed has its target as its label."""
        labels = targets.take(classes.first_rows)
        if self.uses_decision and classes.is_mixed.any():
            labels[classes.is_mixed] = int(targets.max()) + 1 + self._label_mixed_classes(classes, targets)
        return labels.take(classes.class_ids)

    def _label_mixed_classes(self, classes: EquivalenceClasses, decisions: Int32Array) -> Int32Array:
        return np.arange(classes.is_mixed.sum(), dtype=np.int32)

    def get_exempt_pairs(self, relation: NeighbourhoodRelation, targets: Int32Array) -> ExemptPairs:
        """Return the pairs of rows that need not be separated although their `targets` differ."""
        return ExemptPairs.make_empty(len(targets))

    def count_exempt_pairs(self, relation: NeighbourhoodRelation, targets: Int32Array) -> int:
        """Return the number of exempt pairs whose `targets` differ."""
        return 0


class Partition(Criterion):
    """All distinct rows must be separated, whatever their decisions."""

    uses_decision = False


class PositiveRegion(Criterion):
    """Exempts a pair if both rows are outside the positive region."""

    has_exempt_pairs = True

    def _label_mixed_classes(self, classes: EquivalenceClasses, decisions: Int32Array) -> Int32Array:
        return np.zeros(classes.is_mixed.sum(), np.int32)

    def get_exempt_pairs(self, relation: NeighbourhoodRelation, targets: Int32Array) -> ExemptPairs:
        return ExemptPairs((~relation.in_positive_region).astype(np.uint64)[:, None], np.zeros(len(targets), np.int32))

    def count_exempt_pairs(self, relation: NeighbourhoodRelation, targets: Int32Array) -> int:
        return count_differing_pairs(targets[~relation.in_positive_region])


class GeneralizedDecision(Criterion):
    """Exempts a pair if each row's generalized decision contains the other row's decision."""

    has_exempt_pairs = True

    def _label_mixed_classes(self, classes: EquivalenceClasses, decisions: Int32Array) -> Int32Array:
        # A key encodes (class, decision). The keys of one class are adjacent, and begin at an index in `starts`.
        in_mixed_class, base = ~classes.is_positive, int(decisions.max()) + 1
        row_keys = classes.class_ids[in_mixed_class].astype(np.int64) * base + decisions[in_mixed_class]
        keys, counts = np.unique(row_keys, return_counts=True)
        starts = np.flatnonzero(np.diff(keys // base, prepend=-1))
        # A class's signature is the bytes of its (decision, frequency) entries. Equal signatures share a label.
        entries = (keys % base + base * self._encode_frequencies(counts, starts)).tobytes()
        offsets = (8 * np.append(starts, len(keys))).tolist()
        labels: dict[bytes, int] = {}
        return np.array([labels.setdefault(entries[a:b], len(labels)) for a, b in pairwise(offsets)], np.int32)

    def _encode_frequencies(self, counts: Int64Array, starts: Int64Array) -> Int64Array | int:
        return 0

    def get_exempt_pairs(self, relation: NeighbourhoodRelation, targets: Int32Array) -> ExemptPairs:
        return ExemptPairs(relation.compute_decision_sets(), targets)

    def count_exempt_pairs(self, relation: NeighbourhoodRelation, targets: Int32Array) -> int:
        sets = relation.compute_decision_sets()
        # `row_counts[a, b]` is the number of rows with decision a whose generalized decision contains b.
        row_counts: dict[tuple[int, int], int] = {}
        for decision in np.unique(targets[~relation.in_positive_region]).tolist():
            counts = to_bool_matrix(sets[targets == decision], int(targets.max()) + 1).sum(axis=0)
            row_counts |= {(decision, member): int(counts[member]) for member in np.flatnonzero(counts).tolist()}
        return sum(count * row_counts.get((b, a), 0) for (a, b), count in row_counts.items() if a < b)


class Distribution(GeneralizedDecision):
    """Exempts two classes only if their decisions also have the same relative frequencies."""

    needs_classes = True

    def _encode_frequencies(self, counts: Int64Array, starts: Int64Array) -> Int64Array:
        """Reduce each class's `counts` to lowest terms, which are equal iff the relative frequencies are."""
        divisors: Int64Array = np.gcd.reduceat(counts, starts)
        return counts // np.repeat(divisors, np.diff(starts, append=len(counts)))


_CRITERION_CLASSES = PositiveRegion, GeneralizedDecision, Distribution, Criterion, Partition
CRITERION_BY_NAME = {name: cls(name) for name, cls in zip(CRITERIA, _CRITERION_CLASSES, strict=True)}

# The criterion that is equivalent to zero loss in a measure. For "majority", the criterion is slightly stricter.
CRITERION_BY_MEASURE = {
    "pairs": CRITERION_BY_NAME["pairwise"],
    "entropy": CRITERION_BY_NAME["distribution"],
    "gini": CRITERION_BY_NAME["distribution"],
    "majority": Distribution("majority"),
}
# The measure whose zero loss is equivalent to a criterion. Both tables omit the dependency degree.
MEASURE_BY_CRITERION = {"pairwise": "pairs", "partition": "pairs", "distribution": "entropy"}


def build_decision_sets(
    decisions: Int32Array, neighbours: Iterable[tuple[Int32Array, Int32Array]] = ()
) -> UInt64Matrix:
    """Return for each row the bit set of its decision and its neighbours' decisions, given batches of row pairs."""
    word_count = count_words(int(decisions.max(initial=0)) + 1)
    if word_count * len(decisions) > limits.MAX_DECISION_SET_WORDS:
        raise LimitError("the table has too many rows times decisions to hold a set of decisions for each row.")
    sets = np.zeros((len(decisions), word_count), np.uint64)
    add_members(sets, np.arange(len(sets), dtype=np.int32), decisions)
    for rows, others in neighbours:
        add_members(sets, rows, decisions[others])
        add_members(sets, others, decisions[rows])
    return sets
