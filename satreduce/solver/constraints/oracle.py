"""Constraints that can only be tested, one set at a time, such as a user's monotone test.

Every sufficient set contains an attribute outside any insufficient set. So the complement of a maximal insufficient set
is a shortest implied clause, as in the Dualize and Advance algorithm of Gunopulos and others.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from satreduce.runtime import cost_model
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.masks import list_set_bits, to_mask
from satreduce.solver.constraints.base import Constraint

_MAX_NARROW_ATTRIBUTES = 64


class BlackBoxConstraint(Constraint):
    """A constraint that derives its clauses from `is_satisfied` alone."""

    selected: int

    @property
    @abstractmethod
    def is_satisfied(self) -> bool: ...

    def find_violated_clauses(self) -> Clauses:
        if self.is_satisfied:
            return Clauses.from_ints(self.attribute_count)
        all_attributes = (1 << self.attribute_count) - 1
        candidates = list_set_bits(all_attributes & ~self.selected)
        # Rotating by a hash of the set varies the clauses, which would otherwise all end in the same attributes.
        offset = self.selected % 1_000_003 % max(len(candidates), 1)
        insufficient = self._grow_insufficient_set(candidates[offset:] + candidates[:offset])
        return Clauses.from_ints(self.attribute_count, [all_attributes & ~insufficient])

    def find_initial_solution(self) -> int | None:
        return (1 << self.attribute_count) - 1

    def _grow_insufficient_set(self, candidates: list[int]) -> int:
        """Return `selected` plus each of `candidates` that leaves it insufficient. Long lists use galloping steps."""
        violated, step = self, 1
        while candidates:
            extended = violated.condition_on(to_mask(candidates[:step]))
            if not extended.is_satisfied:
                next_step = step * 2 if len(candidates) > _MAX_NARROW_ATTRIBUTES else 1
                violated, candidates, step = extended, extended._filter_candidates(candidates[step:]), next_step
            elif step == 1:
                del candidates[0]
            else:
                step //= 2
        return violated.selected

    def _filter_candidates(self, candidates: list[int]) -> list[int]:
        """Drop the candidates that are known to make `selected` sufficient."""
        return candidates


@dataclass(eq=False)
class OracleConstraint(BlackBoxConstraint):
    """A set is sufficient when `passes` returns True for its mask. `initial_solution`, if given, passes."""

    attribute_count: int
    passes: Callable[[int], bool]
    context: SolveContext
    initial_solution: int | None = None
    selected: int = 0

    def condition_on(self, selected: int) -> Self:
        selected |= self.selected
        return type(self)(self.attribute_count, self.passes, self.context, self.initial_solution, selected)

    def find_initial_solution(self) -> int | None:
        # With few attributes, the clauses that a greedy cover learns are worth their extra tests.
        is_wide = self.attribute_count > _MAX_NARROW_ATTRIBUTES
        return super().find_initial_solution() if self.initial_solution is None and is_wide else self.initial_solution

    @cached_property
    def is_satisfied(self) -> bool:
        self.context.add_work(cost_model.ORACLE_CALL)
        return self.passes(self.selected)
