"""The simulated clusters of the section "Clusters". The trace of a real search is replayed on many workers."""

import gc
import heapq
from dataclasses import dataclass, field
from unittest import mock

from settings import get_table_options
from timing import time_call

import satreduce as sr
from satreduce.solver import policies, portfolio
from satreduce.solver.engines import local_search
from satreduce.solver.scheduler import run_stride_scheduler
from satreduce.solver.search import subtree_queue
from satreduce.solver.search.subtree_queue import SubtreeQueue

_DISPATCH_SECONDS = 0.004  # What Dask takes to pass one task.


@dataclass
class _TimeSlice:
    """One call of `SubtreeQueue.advance`."""

    client_seconds: float  # What the portfolio's other tasks took since the previous slice.
    queue_length: int = 0
    subtree_seconds: list[float] = field(default_factory=list)


def _trace_search(table, options, scale):
    """Return the time slices of the last pass of a search, as if it took `scale` times as long.

    The search runs with its work quotas and thresholds divided by `scale`, and its times are multiplied by `scale`.
    """
    slices, client_seconds = [], 0
    advance, get_outcome = SubtreeQueue.advance, SubtreeQueue._get_outcome

    def trace_advance(queue, job):
        nonlocal client_seconds
        if not queue.work_done:  # A new pass starts.
            slices.clear()
        slices.append(_TimeSlice(scale * client_seconds if slices else 0))
        outcomes, client_seconds = advance(queue, job), 0
        slices[-1].queue_length = len(queue._queue) + len(outcomes)
        return outcomes

    def trace_scheduler(*arguments):
        nonlocal client_seconds
        steps = run_stride_scheduler(*arguments)
        while (timing := time_call(next, steps, None)).answer:
            if timing.answer[0] > 0:  # Task 0 is the tree search.
                client_seconds += timing.seconds
            yield timing.answer

    def trace_outcome(*arguments):
        timing = time_call(get_outcome, *arguments)
        slices[-1].subtree_seconds.append(scale * timing.seconds)
        return timing.answer

    def divide_constants(module, *names):
        return mock.patch.multiple(module, **{name: getattr(module, name) // scale for name in names})

    with (
        divide_constants(subtree_queue, "_MIN_WORK_QUOTA", "_MAX_WORK_QUOTA", "_MAX_WORK_PER_SLICE"),
        divide_constants(policies, "_STALL_THRESHOLD", "_LONG_STALL_THRESHOLD"),
        divide_constants(local_search, "_MAX_WORK_QUOTA"),
        mock.patch.object(portfolio, "run_stride_scheduler", trace_scheduler),
        mock.patch.multiple(SubtreeQueue, advance=trace_advance, _get_outcome=trace_outcome),
    ):
        gc.disable()  # The time of a garbage collection would be multiplied too.
        sr.minimum_reduct(table, jobs=1, **options)
        gc.enable()
    return slices


def _simulate_seconds(slices, worker_count, overhead):
    """Return the time of a search whose client sends the queue in batches, and consumes the outcomes in order.

    The client and a worker each spend `overhead` seconds on a batch, and the client a tenth of that on each subtree.
    """
    durations = [seconds for time_slice in slices for seconds in time_slice.subtree_seconds]
    idle_times, end_times, now, consumed_count = [0.0] * worker_count, [], 0.0, 0
    for time_slice in slices:
        count, work_quota = len(time_slice.subtree_seconds), int(max(time_slice.subtree_seconds) * 1e9) + 1
        now += time_slice.client_seconds + count * overhead / 10
        batch_size = subtree_queue.compute_batch_size(time_slice.queue_length, work_quota, worker_count)
        queue_end = min(consumed_count + time_slice.queue_length, len(durations))
        while (start := len(end_times)) < consumed_count + count or start + batch_size <= queue_end:
            now, batch = now + overhead, durations[start : min(start + batch_size, queue_end)]
            end_times += [max(heapq.heappop(idle_times), now) + overhead + sum(batch)] * len(batch)
            heapq.heappush(idle_times, end_times[-1])
        now = max(now, *end_times[consumed_count : consumed_count + count])
        consumed_count += count
    return now


def simulate_clusters(settings):
    """Simulated clusters of 64 and 1,024 workers, on searches scaled to an hour."""
    rows = [("Trace", "One core", "64 workers (efficiency)", "1,024 workers (efficiency)")]
    breakdowns = [("Seconds on 1,024 workers", "Local search and MaxSAT", "Task dispatch", "Subtrees")]
    for table in settings.iter_tables("sonar-q2" if settings.smoke else "Yale warpAR10P"):
        options = get_table_options(table.name)
        scale = 2 if settings.smoke else round(3600 / time_call(sr.minimum_reduct, table, jobs=1, **options).seconds)
        slices = _trace_search(table, options, scale)
        serial_seconds, cells = _simulate_seconds(slices, 1, 0), []
        for worker_count in (64, 1024):
            seconds = _simulate_seconds(slices, worker_count, _DISPATCH_SECONDS)
            cells.append(f"{seconds:.0f} s ({serial_seconds / seconds / worker_count:.0%})")
        rows.append((table.name, f"{serial_seconds / 60:.0f} min", *cells))
        client_seconds = sum(time_slice.client_seconds for time_slice in slices)
        ideal_seconds = _simulate_seconds(slices, 1024, 0)
        parts = client_seconds, seconds - ideal_seconds, ideal_seconds - client_seconds
        breakdowns.append((table.name, *map(round, parts)))
    yield from (rows, breakdowns)
