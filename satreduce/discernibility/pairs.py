"""The base class of the constraints that have one clause for each pair of rows."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from satreduce.discernibility.planes import BitPlanes, RowGroups
from satreduce.kernels.compiler import Int32Array, UInt64Array
from satreduce.solver.constraints.clauses import ClauseConstraint


def split_pairs(pairs: UInt64Array) -> tuple[Int32Array, Int32Array]:
    """Unpack `pairs` into views of their high and low 32 bits. The first row of a pair has the lower label."""
    halves = pairs.view(np.int32)
    return halves[1::2], halves[::2]


@dataclass(eq=False)
class PairConstraint(ClauseConstraint):
    """Stores groups of rows that `selected` may leave unseparated, and never their pairs.

    Only two rows of one group with different labels can give an uncovered clause.
    """

    planes: BitPlanes
    labels: Int32Array  # For each row of the table.
    groups: RowGroups
    selected: int
    groups_are_classes: ClassVar[bool] = False  # Whether `selected` separates no two rows of one group.

    def __post_init__(self) -> None:
        self.attribute_count, self.context = self.planes.attribute_count, self.planes.context

    def condition_on(self, selected: int) -> Self:
        selected |= self.selected
        groups = self.groups
        if groups and (selected ^ self.selected) & self.planes.separating:
            groups = self.planes.refine_groups(groups, selected, self.labels)
        return self if selected == self.selected else self.with_groups(groups, selected)

    def with_groups(self, groups: RowGroups, selected: int) -> Self:
        """Return a copy with `groups`, which the caller has already refined by `selected`."""
        return replace(self, groups=groups, selected=selected)

    def split_into_chunks(self) -> list[Self]:
        return [replace(self, groups=groups) for _, groups in self.groups.iter_chunks()]

    @cached_property
    def grouped_pair_count(self) -> int:
        """The number of pairs of rows that share a group and differ in label."""
        return self.groups.find_partners(self.labels)[2]

    @abstractmethod
    def find_conflicting_rows(self) -> Int32Array:
        """Return the rows that `selected` does not separate from at least one row with another label."""
