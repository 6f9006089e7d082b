"""The interface of an exact engine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from satreduce.kernels.compiler import UInt64Matrix
from satreduce.runtime.checkpoint.scope import CheckpointScope
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.instance import Instance
from satreduce.solver.scheduler import Steps


@dataclass(frozen=True)
class EnumerationRequest:
    """Which minimal covers to list. An engine needs `weights` that are positive and ascending."""

    weights: Sequence[int]
    max_size: int | None = None
    optimum: int | None = None  # If given, the minimum weight of a sufficient set; no cover above it is listed.
    # If given, its result replaces each batch of covers. That result must support `len` and `+`.
    summarize: Callable[[UInt64Matrix], Any] | None = None


class Engine(Protocol):
    """The functions of an engine's module."""

    def minimize(self, instance: Instance) -> Steps[int]:
        """Run until `instance` is solved, and yield the lower bound that this engine has proven."""

    def enumerate_covers(
        self, clauses: Clauses, request: EnumerationRequest, context: SolveContext, checkpoint: CheckpointScope
    ) -> Steps[Any]:
        """Yield each requested cover of `clauses` once, in batches that may be empty."""
