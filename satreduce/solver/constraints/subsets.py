"""Constraints that are not monotone: nothing is inferred about one set from another, so they imply no clauses.

`solver.exhaustive` searches them. It passes many sets of one size at a time, as a matrix of `members` with one set in
each row. Consecutive sets often have the same first members, so a test can share their work.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NoReturn, Protocol, Self

import numpy as np

from satreduce.errors import InputError
from satreduce.kernels.compiler import BoolArray, Float64Array, Int64Array, Int64Matrix
from satreduce.runtime import cost_model
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.masks import gather_bits, list_set_bits, to_mask
from satreduce.solver.constraints.base import Constraint


class SetTest(Protocol):
    """Decides which sets are sufficient."""

    @property
    def batch_size(self) -> int:
        """The number of sets that one call should get."""

    def check_sets(self, members: Int64Matrix) -> BoolArray:
        """Return whether each set is sufficient."""

    def compute_losses(self, members: Int64Matrix) -> Float64Array | None:
        """Return how far each set is from sufficient, which guides the search for incumbents; or None if unknown."""


@dataclass(frozen=True)
class OracleTest:
    """The `SetTest` that calls `passes` with the mask of each set."""

    passes: Callable[[int], object]
    context: SolveContext
    batch_size = 16

    def check_sets(self, members: Int64Matrix) -> BoolArray:
        results = np.zeros(len(members), np.bool_)
        for index, attributes in enumerate(members.tolist()):
            self.context.add_work(cost_model.ORACLE_CALL)
            results[index] = bool(self.passes(to_mask(attributes)))
        return results

    def compute_losses(self, members: Int64Matrix) -> None:
        return None


@dataclass(eq=False)
class SubsetConstraint(Constraint):
    """Attribute i is `attributes[i]` of `test`, of which the mask `fixed` is selected. `start` may be sufficient."""

    test: SetTest
    attributes: Int64Array
    context: SolveContext
    start: int | None = None  # In the numbering of `test`. None stands for all attributes.
    fixed: int = 0
    is_monotone = False

    def __post_init__(self) -> None:
        self.attribute_count = len(self.attributes)

    def condition_on(self, selected: int) -> Self:
        return replace(self, fixed=self.fixed | to_mask(self.attributes[list_set_bits(selected)].tolist()))

    def project_onto(self, attributes: Int64Array) -> Self:
        return replace(self, attributes=self.attributes[attributes])

    @cached_property
    def is_satisfied(self) -> bool:
        return bool(self.check_sets(np.empty((1, 0), np.int64))[0])

    def find_violated_clauses(self) -> NoReturn:
        raise InputError("this definition is not monotone, so it has no discernibility function.")

    def find_initial_solution(self) -> int | None:
        selected = (1 << self.attribute_count) - 1 if self.start is None else gather_bits(self.start, self.attributes)
        return selected if self.condition_on(selected).is_satisfied else None

    def iter_critical_attributes(self, sufficient: int) -> NoReturn:
        self.find_violated_clauses()

    def check_sets(self, members: Int64Matrix) -> BoolArray:
        """Return whether each set is sufficient with the selected attributes, of which it must have none."""
        return self.test.check_sets(self.restore_members(members))

    def compute_losses(self, members: Int64Matrix) -> Float64Array | None:
        return self.test.compute_losses(self.restore_members(members))

    def restore_members(self, members: Int64Matrix) -> Int64Matrix:
        """Return the sets in the numbering of `test`, with the selected attributes."""
        fixed = np.array(list_set_bits(self.fixed), np.int64)
        return np.hstack([np.broadcast_to(fixed, (len(members), len(fixed))), self.attributes[members]])
