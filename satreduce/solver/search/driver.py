"""The driver of every tree search: minimisation, enumeration and the trade-off, with any kernel or the LP relaxation.

A search runs on a relaxation, so a cover that it finds is only a candidate. The caller's `accept` function tests it.
If the test fails, the caller tightens the relaxation, and the driver searches that branch again. The driver itself
assumes nothing about the constraint, not even that it is monotone.
"""

from collections.abc import Callable
from contextlib import closing
from typing import Any, Protocol

from satreduce.runtime.checkpoint.scope import NO_CHECKPOINT, CheckpointScope
from satreduce.runtime.context import SolveContext
from satreduce.solver.scheduler import Steps
from satreduce.solver.search.subtree_queue import Job, Subtree, SubtreeQueue

Accept = Callable[[Any], bool]  # Takes the covers at which one subtree paused.


class SearchProblem(Protocol):
    """A search tree over sets of attributes."""

    @property
    def subtree_type(self) -> type[Subtree]: ...

    def create_root(self) -> Subtree: ...

    def get_job(self, weight_bound: int) -> Job:
        """Return the job that seeks covers of weight at most `weight_bound`, with all that has been learnt so far.

        While nothing changes it must return the same object, which lets workers run ahead.
        """


class TreeSearch:
    """A search of `problem` that is stored in `checkpoint`. Unless it `is_resumed` from there, call `restart` first.

    Between time slices, the caller may lower the weight bound, or replace `problem` by a stricter one on the same tree.
    """

    def __init__(
        self,
        problem: SearchProblem,
        context: SolveContext,
        checkpoint: CheckpointScope = NO_CHECKPOINT,
        min_quota: int = 0,
    ) -> None:
        self.problem, self.checkpoint, self.queue = problem, checkpoint, SubtreeQueue(context, min_quota)
        self.is_resumed = self.queue.attach_checkpoint(checkpoint, problem.subtree_type)

    def restart(self) -> None:
        self.queue.set_root(self.problem.create_root())

    def advance(self, weight_bound: int, accept: Accept | None = None) -> list[Any]:
        """Search for one time slice. Return each subtree's batch of covers, possibly empty, unless it is rejected."""
        batches = []
        for subtree, covers, _ in self.queue.advance(self.problem.get_job(weight_bound)):
            if accept is None or not len(covers) or accept(covers):
                batches.append(covers)
            else:
                subtree.retry()
        return batches

    def run(self, weight_bound: int, accept: Accept | None = None) -> Steps[list[Any]]:
        """Yield the result of `advance` until the tree is exhausted."""
        with closing(self.queue):
            while self.queue.is_open:
                self.checkpoint.save_if_due()  # The caller has consumed every batch, so its state matches the queue.
                yield self.advance(weight_bound, accept)
