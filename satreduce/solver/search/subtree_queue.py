"""A depth-first search as a queue of independent subtrees, for threads or a cluster.

A job advances one subtree by a fixed work quota. The subtree then goes to the back of the queue, where it may be split.
Jobs are pure functions, and their outcomes are consumed in queue order. So workers can run ahead, a task can be lost or
run twice, and no result depends on which worker ran it.
"""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple, Protocol, Self

from satreduce.errors import SatreduceError
from satreduce.runtime.checkpoint.scope import CheckpointScope, schema
from satreduce.runtime.context import SolveContext
from satreduce.runtime.cost_model import KERNEL_CALL, MILLISECOND
from satreduce.solver.search.progress_estimator import ProgressEstimator

# The quota grows with the work done. Once it is at its maximum, the number of subtrees grows instead.
_MIN_WORK_QUOTA, _MAX_WORK_QUOTA = MILLISECOND // 2, 250 * MILLISECOND
_MAX_SUBTREES, _MAX_QUEUE_WORDS = 4096, 2**22
_MAX_SUBTREES_PER_SLICE, _MAX_WORK_PER_SLICE = 32, 250 * MILLISECOND
_MAX_SPLIT_FACTOR = 4  # In one time slice. Further parts of a subtree would be tiny.
_MIN_REMOTE_QUOTA = 3 * MILLISECOND  # A cluster takes a few milliseconds to dispatch a task.
_TASKS_PER_THREAD, _MAX_WORK_PER_TASK, _MAX_TASKS = 3, 200 * MILLISECOND, 256


class Subtree(Protocol):
    """The unexplored part of a search tree."""

    @classmethod
    def from_state(cls, state: Any) -> Self: ...

    def export_state(self) -> schema.Subtree: ...

    @property
    def is_open(self) -> bool:
        """Whether any node is unexplored."""

    @property
    def word_count(self) -> int:
        """Its size in memory, in 64-bit words."""

    def split(self) -> Self | None:
        """Remove and return some branches near the root, or return None if only one branch is open."""

    def retry(self) -> None:
        """Reopen the branch in which the last cover was found."""


class Outcome(NamedTuple):
    remainder: Subtree
    covers: Any  # A matrix with one cover in each row, or a summary of it.
    work: int


# Takes a subtree, which it does not modify, a work quota, and a function `is_cancelled`. It must be picklable.
Job = Callable[[Any, int, Callable[[], bool]], Outcome]


def compute_batch_size(subtree_count: int, work_quota: int, thread_count: int) -> int:
    """Return the number of subtrees in one cluster task. Short tasks load the scheduler; long ones delay a stop."""
    preferred = min(subtree_count // (_TASKS_PER_THREAD * thread_count), _MAX_WORK_PER_TASK // work_quota)
    return max(preferred, subtree_count // _MAX_TASKS, 1)


def _run_single(job: Job, *arguments: Any) -> list[Outcome]:
    return [job(*arguments)]


class SubtreeQueue:
    """The open subtrees of one search. It is empty until `set_root` or `attach_checkpoint` fills it."""

    def __init__(self, context: SolveContext, min_work_quota: int = 0) -> None:
        self._context, self._min_quota = context, min_work_quota or _MIN_WORK_QUOTA
        self._queue: list[tuple[Subtree, int]] = []  # Each subtree with its work quota.
        self._active: list[Subtree] = []  # From the last time slice. The caller may still call their `retry`.
        self.work_done, self._is_resumed = 0, False
        self._job: Job | None = None
        # For each subtree at the front of the queue that has started: its task, and its index in the task's result.
        self._futures = deque[tuple[Future[list[Outcome]], int]]()
        self._cancelled = threading.Event()
        self._submit_remote: Callable[..., Future[list[Outcome]]] | None = None
        self._progress = ProgressEstimator(context)

    def attach_checkpoint(self, checkpoint: CheckpointScope, subtree_type: type[Subtree]) -> bool:
        """Store the open subtrees in `checkpoint` from now on. Return whether they were restored from it."""
        if state := checkpoint.register_state(self._export_state):
            self._queue = [(subtree_type.from_state(subtree), quota) for subtree, quota in state.queued]
            self._active = list(map(subtree_type.from_state, state.active))
            self.work_done, self._is_resumed = state.work_done, True
        return self._is_resumed

    def _export_state(self) -> schema.SubtreeQueueState:
        queued = [(subtree.export_state(), quota) for subtree, quota in self._queue]
        active = [subtree.export_state() for subtree in self._active]
        return schema.SubtreeQueueState(queued=queued, active=active, work_done=self.work_done)

    def set_root(self, root: Subtree) -> None:
        """Discard all subtrees, and start again at `root`."""
        self.close()
        self._queue, self._active, self.work_done = [], [root], 0

    @property
    def is_open(self) -> bool:
        return bool(self._queue or self._active)

    def close(self) -> None:
        self._cancel_tasks()
        self._progress.clear()

    def advance(self, job: Job) -> list[Outcome]:
        """Run `job` on the first subtrees for one time slice. A new `job` cancels the tasks that ran ahead."""
        if self._is_resumed:  # A resumed run makes progress, however short its time limit.
            self._is_resumed = False
            with self._context.deadline.extend_for_first_answer():
                return self.advance(job)
        self._requeue_active()
        count = total_quota = 0
        while count < min(len(self._queue), _MAX_SUBTREES_PER_SLICE) and total_quota < _MAX_WORK_PER_SLICE:
            count, total_quota = count + 1, total_quota + self._queue[count][1]
        self._start_tasks(job, count, total_quota)
        outcomes = [self._get_outcome(job, *entry) for entry in self._queue[:count]]
        del self._queue[:count]
        self._active = [outcome.remainder for outcome in outcomes if outcome.remainder.is_open]
        work = sum(outcome.work + KERNEL_CALL for outcome in outcomes)
        self.work_done += work
        self._context.add_work(work)
        if self._context.reports_progress:
            self._progress.update([*self._active, *(subtree for subtree, _ in self._queue)], job, self.work_done)
        return outcomes

    def _requeue_active(self) -> None:
        """Move the active subtrees to the back of the queue, and split them while the queue is below its target."""
        quota = max(min(self.work_done // (2 * _MAX_SUBTREES_PER_SLICE), _MAX_WORK_QUOTA), self._min_quota)
        target_count = min(_MAX_SUBTREES_PER_SLICE, 1 + self.work_done // (4 * self._min_quota))
        if self._active and target_count == _MAX_SUBTREES_PER_SLICE:
            max_count = min(_MAX_SUBTREES, _MAX_QUEUE_WORDS // self._active[0].word_count)
            target_count = max(target_count, min(max_count, self.work_done // (2 * quota)))
        parts, splittable = self._active, deque(self._active)
        max_part_count = min(target_count - len(self._queue), _MAX_SPLIT_FACTOR * len(parts))
        while splittable and len(parts) < max_part_count:
            if part := (subtree := splittable.popleft()).split():
                parts.append(part)
                splittable += subtree, part
        self._queue += [(subtree, quota) for subtree in parts]
        self._active = []

    def _start_tasks(self, job: Job, count: int, total_quota: int) -> None:
        """Start the first `count` subtrees on workers if that is faster, and later ones too if `job` is unchanged."""
        context, is_same_job = self._context, job is self._job
        if not is_same_job:
            self._cancel_tasks()
            self._job = job
        if context.cluster and self._queue[0][1] >= _MIN_REMOTE_QUOTA and is_same_job:
            submit = self._submit_remote = self._submit_remote or context.cluster.make_submitter(job)
            batch_size = compute_batch_size(len(self._queue), self._queue[0][1], context.cluster.thread_count)
            while (start := len(self._futures)) < count or start + batch_size <= len(self._queue):
                batch = self._queue[start : start + batch_size]
                future = submit([(*entry, bool) for entry in batch])  # `bool()` is False: it is never cancelled.
                self._futures += [(future, index) for index in range(len(batch))]
        elif context.should_use_threads(len(self._queue), total_quota):
            for entry in self._queue[len(self._futures) : count + 2 * context.jobs * is_same_job]:
                future = context.thread_pool.submit(_run_single, job, *entry, self._cancelled.is_set)
                self._futures.append((future, 0))

    def _get_outcome(self, job: Job, subtree: Subtree, work_quota: int) -> Outcome:
        if not self._futures:
            return job(subtree, work_quota, self._check_deadline)
        future, index = self._futures[0]
        try:
            outcome = self._context.wait_for_result(future)[index]
        except Exception as error:
            if not self._submit_remote or isinstance(error, SatreduceError):
                raise
            if not (self._context.cluster and self._context.cluster.is_worker_loss(error)):
                raise SatreduceError(f"the cluster failed: {error!r}") from error
            self._cancel_tasks()  # This time slice runs locally, and the next submits the job again.
            return job(subtree, work_quota, self._check_deadline)
        self._futures.popleft()
        return outcome

    def _check_deadline(self) -> bool:
        """The `is_cancelled` of a job on the calling thread, which raises at the time limit instead."""
        self._context.add_work(0)
        return False

    def _cancel_tasks(self) -> None:
        if self._futures:
            self._cancelled.set()
            self._cancelled = threading.Event()
        while self._futures:
            self._futures.pop()[0].cancel()
        self._job = self._submit_remote = None
