"""A case of a study: one table at one point of a sweep."""

from dataclasses import dataclass
from typing import cast

from satreduce.problem.spec import Spec
from satreduce.solver.named_inputs import SubsetTest
from satreduce.study.sweeps import SweepPoint
from satreduce.table.model import Table


@dataclass(frozen=True)
class Case:
    """A table or `SubsetTest` at one sweep point. All methods and the minimum search use the same `spec`."""

    label: str
    data: Table | SubsetTest
    spec: Spec
    sha256: str
    name: str  # The table's name, shared by all its cases in a sweep.
    sweep: SweepPoint

    @property
    def table(self) -> Table | None:
        """The table of the case, or None for a `SubsetTest` without one."""
        return self.data if isinstance(self.data, Table) else cast(Table | None, self.data.table)
