"""Constraints that are a CNF whose clauses can be scanned: explicit clauses, and the row pairs of `discernibility`."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Self

from satreduce import limits
from satreduce.kernels.compiler import Int64Array
from satreduce.runtime import cost_model
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.masks import count_words, gather_bits, scatter_bits
from satreduce.solver.constraints.base import SAMPLE_SIZE, Constraint, ProjectedConstraint

_MAX_TRIVIAL_SCAN_COST = 150_000  # Up to this work, one scan is faster than further bisection.


class ClauseConstraint(Constraint):
    """A constraint that can visit all its uncovered clauses at a known cost."""

    @property
    @abstractmethod
    def scan_cost(self) -> float:
        """The work of one visit to all clauses."""

    @abstractmethod
    def scan_clauses(self, capacity: int, work_limit: float = math.inf) -> tuple[Clauses, bool]:
        """Return at most `capacity` of the shortest clauses, shortest first, and whether they imply all others.

        Once the work exceeds `work_limit`, the scan may save work by keeping fewer clauses.
        """

    @abstractmethod
    def find_critical_attributes(self, sufficient: int) -> int:
        """Return the attributes that are the only member of `sufficient` in some clause, in one scan."""

    def iter_clauses(self, attributes: int, get_max_count: Callable[[], int]) -> Iterator[Clauses]:
        """Yield batches of the clauses that have at most `get_max_count()` of `attributes`, absorbed ones included.

        Unless `attributes` are all, a clause within them may be omitted. Each batch may overwrite the previous one.
        Only the source of a multicover constraint needs this.
        """
        raise NotImplementedError

    def estimate_listing_cost(self) -> float:
        """Return the work of `iter_clauses`."""
        return self.scan_cost

    @property
    def max_clause_count(self) -> int:
        """The number of clauses that may be held in memory."""
        return max(limits.MAX_WORKING_WORDS // count_words(self.attribute_count), 1)

    def split_into_chunks(self) -> Sequence[ClauseConstraint]:
        """Partition the clauses so that each part fits the processor's cache."""
        return [self]

    def create_subsample(self) -> ClauseConstraint | None:
        """Return a relaxation to a small fraction of the clauses, if conditioning it is much faster."""
        return None

    def project_onto(self, attributes: Int64Array) -> ClauseConstraint:
        return _ProjectedClauseConstraint(self, attributes)

    def iter_critical_attributes(self, sufficient: int) -> Iterator[int]:
        all_critical, start_work = 0, self.context.work
        for critical in self._iter_critical(sufficient):
            all_critical |= critical
            yield critical
            # Bisection has cost more than a scan, and still has attributes to test.
            if critical.bit_length() < sufficient.bit_length() and self.context.work - start_work > self.scan_cost:
                yield self.find_critical_attributes(sufficient) & ~all_critical
                return

    def _bisect_critical(self, sufficient: int) -> Iterator[int]:
        if self.scan_cost <= _MAX_TRIVIAL_SCAN_COST:
            yield self.find_critical_attributes(sufficient)
        elif len(chunks := self.split_into_chunks()) == 1:
            yield from super()._bisect_critical(sufficient)
        else:
            # An attribute that is critical in one chunk needs no test in the others, and covers their clauses too.
            all_critical = 0
            for chunk in chunks:
                for critical in chunk.condition_on(all_critical)._iter_critical(sufficient ^ all_critical):
                    all_critical |= critical
                    yield critical
                if all_critical == sufficient:
                    return


class _ProjectedClauseConstraint(ProjectedConstraint[ClauseConstraint], ClauseConstraint):
    @property
    def scan_cost(self) -> float:
        return self._inner.scan_cost

    def scan_clauses(self, capacity: int, work_limit: float = math.inf) -> tuple[Clauses, bool]:
        clauses, is_complete = self._inner.scan_clauses(capacity, work_limit)
        return self._project_clauses(clauses), is_complete

    def find_critical_attributes(self, sufficient: int) -> int:
        critical = self._inner.find_critical_attributes(scatter_bits(sufficient, self._attributes))
        return gather_bits(critical, self._attributes)

    def split_into_chunks(self) -> list[ClauseConstraint]:
        return [chunk.project_onto(self._attributes) for chunk in self._inner.split_into_chunks()]


class ExplicitClauses(ClauseConstraint):
    """A CNF that is held in memory. `clauses` must be sorted by length."""

    def __init__(self, clauses: Clauses, context: SolveContext) -> None:
        self.clauses, self.attribute_count, self.context = clauses, clauses.attribute_count, context

    def condition_on(self, selected: int) -> Self:
        return type(self)(filter_uncovered(self.clauses, selected, self.context), self.context)

    def find_violated_clauses(self) -> Clauses:
        return self.clauses[:SAMPLE_SIZE]

    @property
    def scan_cost(self) -> float:
        return self.clauses.masks.size

    def scan_clauses(self, capacity: int, work_limit: float = math.inf) -> tuple[Clauses, bool]:
        return self.clauses[:capacity], len(self.clauses) <= capacity

    def find_critical_attributes(self, sufficient: int) -> int:
        return self.clauses.find_critical_attributes(sufficient)

    def iter_clauses(self, attributes: int, get_max_count: Callable[[], int]) -> Iterator[Clauses]:
        self.context.add_work(cost_model.estimate_filter(self.clauses.masks.size))
        yield self.clauses[self.clauses.count_members(attributes) <= get_max_count()]


def filter_uncovered(clauses: Clauses, selected: int, context: SolveContext) -> Clauses:
    """Return the clauses that contain no attribute of `selected`, and count the work."""
    context.add_work(cost_model.estimate_filter(len(clauses) * min(clauses.word_count, selected.bit_count())))
    return clauses.filter_uncovered(selected)


def expand_if_faster(constraint: Constraint) -> Constraint:
    """Return the form of `constraint` on which all its reducts are enumerated fastest."""
    clauses = constraint.expand_clauses()
    return constraint if clauses is None else ExplicitClauses(clauses, constraint.context)


def get_scan_cost(constraint: Constraint) -> float:
    """Return the work of listing the clauses of `constraint`, which is infinite if they cannot be listed."""
    return constraint.scan_cost if isinstance(constraint, ClauseConstraint) else math.inf


def list_all_clauses(constraint: Constraint, work_limit: float) -> Clauses | None:
    """Return all clauses of `constraint`, or None if they exceed `work_limit` or the memory limit."""
    if not isinstance(constraint, ClauseConstraint) or constraint.scan_cost > work_limit:
        return None
    clauses, is_complete = constraint.scan_clauses(constraint.max_clause_count)
    return clauses if is_complete else None
