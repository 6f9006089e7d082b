"""Estimates the remaining work of a search by random probes (Knuth, 1975). It only informs the progress line."""

import random
import time
from collections import deque
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

from satreduce.runtime.context import SolveContext
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.text.printing import format_duration

_DELAY_SECONDS = 0.3
_MAX_TIME_FRACTION = 0.02
_MAX_ESTIMATES, _WORK_PER_STEP = 200, MILLISECOND // 50
_MAX_PROBE_DEPTH = 100


class ProgressEstimator:
    """Maintains one search's entry in `context.progress_estimates`. Probes do not advance the work clock."""

    def __init__(self, context: SolveContext) -> None:
        self._context = context
        self._estimates = deque[float](maxlen=_MAX_ESTIMATES)  # Of the total work.
        self._start: tuple[float, int] | None = None  # The time and the work at the first update.
        self._probe_seconds = 0.0

    def clear(self) -> None:
        self._start, self._probe_seconds = None, 0.0
        self._estimates.clear()
        self._context.progress_estimates.pop(self, None)

    def update(self, subtrees: Sequence[Any], job: Callable[..., Any], work_done: int) -> None:
        """Probe the open `subtrees` with `job`, for a small fraction of the time, and publish the estimate."""
        now = time.perf_counter()
        start_time, start_work = self._start = self._start or (now, work_done)
        if (elapsed := now - start_time) < _DELAY_SECONDS or not subtrees:
            return
        while self._probe_seconds <= _MAX_TIME_FRACTION * elapsed:
            probe_start = time.perf_counter()
            self._estimates.append(work_done + len(subtrees) * self._probe_subtree(subtrees, job))
            self._probe_seconds += time.perf_counter() - probe_start
        remainders = [total - work_done for total in self._estimates]
        remaining = max(fmean(remainders), fmean(max(remainder, 0) for remainder in remainders) / 2)
        duration = format_duration(remaining * elapsed / max(work_done - start_work, 1))
        percent = min(100 * work_done / (work_done + remaining), 99)
        self._context.progress_estimates[self] = work_done, f"{percent:.2g}% done, {duration} to go"

    def _probe_subtree(self, subtrees: Sequence[Any], job: Callable[..., Any]) -> float:
        """Estimate the work of a random subtree: at each split, follow a random half and count its work twice."""
        rng = random.Random(time.perf_counter())
        subtree, multiplier, total = rng.choice(subtrees), 1.0, 0.0
        while subtree.is_open and multiplier < 2**_MAX_PROBE_DEPTH:
            self._context.add_work(0)
            subtree, _, work = job(subtree, _WORK_PER_STEP, bool)
            total += multiplier * work
            if subtree.is_open and (part := subtree.split()):
                subtree, multiplier = rng.choice([subtree, part]), 2 * multiplier
        return total
