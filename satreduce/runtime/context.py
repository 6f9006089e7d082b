"""The resources and settings that all components of one query share."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from satreduce.errors import require_choice
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.runtime.deadline import Deadline
from satreduce.text.parsing import parse_integer

if TYPE_CHECKING:
    from satreduce.runtime.cluster import Cluster

ENGINES = ("auto", "maxsat", "search")
_PROGRESS_INTERVAL_SECONDS, _POLL_INTERVAL_SECONDS = 0.2, 0.02

ProgressCallback = Callable[[str], None]


class SolveContext:
    """The deadline, work counter, progress callback, workers and engine choice of one query.

    Long computations call `add_work` every few milliseconds. Use the context in a `with` statement, which connects to
    the Dask `scheduler`, if any, and releases the workers on exit.
    """

    def __init__(
        self,
        time_limit: float | Deadline | None = None,
        jobs: int | None = None,
        progress: ProgressCallback | None = None,
        engine: str = "auto",
        scheduler: object = None,
    ) -> None:
        require_choice("engine", engine, ENGINES)
        self.engine = engine
        self.deadline = time_limit if isinstance(time_limit, Deadline) else Deadline(time_limit)
        self.work = 0
        self.get_status: Callable[[], str] = lambda: "preparing"
        # For each running search: its work so far, and a description of its progress.
        self.progress_estimates: dict[object, tuple[int, str]] = {}
        self.cluster: Cluster | None = None
        self._scheduler, self._exit_stack = scheduler, ExitStack()
        self._start_time = time.perf_counter()
        self.jobs = parse_integer(jobs, "jobs", 1) or os.process_cpu_count() or 1
        self._progress = progress
        self._next_report_seconds = _PROGRESS_INTERVAL_SECONDS

    def __enter__(self) -> Self:
        if self._scheduler is not None:
            from satreduce.runtime.cluster import Cluster, connect_to_scheduler

            connection = connect_to_scheduler(self._scheduler, "--checkpoint")
            self.cluster = Cluster(self._exit_stack.enter_context(connection))
            self._exit_stack.callback(self.cluster.close)
        return self

    def __exit__(self, *exception_info: Any) -> None:
        self.get_status = str  # Break the reference cycle with the problem, which keeps large arrays alive.
        self._exit_stack.__exit__(*exception_info or (None, None, None))

    @cached_property
    def thread_pool(self) -> ThreadPoolExecutor:
        pool = ThreadPoolExecutor(self.jobs)
        self._exit_stack.callback(pool.shutdown, cancel_futures=True)
        return pool

    @property
    def reports_progress(self) -> bool:
        return self._progress is not None

    @property
    def elapsed_seconds(self) -> float:
        return time.perf_counter() - self._start_time

    def add_work(self, work: float) -> None:
        """Add `work` units (see `cost_model`) and report progress. Raise `TimeLimitError` past the deadline."""
        self.work += int(work)
        self.deadline.check()
        if self.work > self.deadline.work_limit:
            self.deadline.report_work_limit()
        if self._progress and self.elapsed_seconds > self._next_report_seconds:
            self._next_report_seconds = self.elapsed_seconds + _PROGRESS_INTERVAL_SECONDS
            # Only the search with the most work is reported.
            estimates = [text for _, text in sorted(self.progress_estimates.values())[-1:]]
            self._progress("; ".join([f"{self.elapsed_seconds:.0f} s: {self.get_status()}", *estimates]))

    def iter_with_deadline[Item](self, items: Iterable[Item]) -> Iterator[Item]:
        """Yield `items`, checking the deadline before each one."""
        for item in items:
            self.add_work(0)
            yield item

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item], work_per_item: int
    ) -> list[Result]:
        """Apply `function` to each of `items`, on the thread pool if the total work justifies it."""

        def run_task(item: Item) -> Result:
            self.deadline.check()
            return function(item)

        if not self.should_use_threads(len(items), work_per_item * len(items)):
            return list(map(run_task, items))
        return list(self.thread_pool.map(run_task, items))

    def should_use_threads(self, task_count: int, total_work: int) -> bool:
        """Return whether `task_count` tasks of `total_work` units outweigh the overhead of the thread pool."""
        return self.jobs > 1 and task_count > 1 and total_work >= 2 * MILLISECOND

    def wait_for_result[Result](self, future: Future[Result]) -> Result:
        """Return the result of `future`, checking the deadline and reporting progress while waiting."""
        while not wait([future], _POLL_INTERVAL_SECONDS).done and not future.cancelled():
            self.add_work(0)
        return future.result()
