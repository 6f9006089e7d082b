"""Timers. Other interpreters import this module too, so it needs only the standard library of Python 3.11."""

import os
import resource
import signal
import time
import traceback
from contextlib import suppress
from multiprocessing import Pipe
from typing import NamedTuple

from markdown_output import format_seconds

_MAX_REPEATS, _MIN_TOTAL_SECONDS = 5, 0.5


class Timing(NamedTuple):
    seconds: float  # The time limit, after a timeout.
    answer: object = None  # None after a timeout.
    megabytes: float = 0  # Peak memory above that of the loaded table and libraries.

    def __str__(self):
        return f">{self.seconds:.3g}" if self.answer is None else format_seconds(self.seconds)


def time_call(function, *arguments, **options):
    """Time one call in this process."""
    start_time = time.perf_counter()
    answer = function(*arguments, **options)
    return Timing(time.perf_counter() - start_time, answer)


def _get_peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _send_timings(function, pipe, min_repeats):
    base_megabytes, total_seconds = _get_peak_megabytes(), 0
    for repeat_count in range(1, _MAX_REPEATS + 1):
        timing = time_call(function)
        pipe.send(timing._replace(megabytes=_get_peak_megabytes() - base_megabytes))
        total_seconds += timing.seconds
        if total_seconds > _MIN_TOTAL_SECONDS and repeat_count >= min_repeats:
            break


def measure(function, limit, core_count=1, min_repeats=1):
    """Return the fastest of a few calls of `function`, which must not return None.

    They run in a forked process, which is pinned to `core_count` cores and killed if a call exceeds `limit` seconds.
    """
    read_end, write_end = Pipe(duplex=False)
    if not (child_pid := os.fork()):
        try:
            os.setsid()
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:core_count])
            _send_timings(function, write_end, min_repeats)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    write_end.close()
    timings = []
    try:
        with read_end:
            while read_end.poll(max(limit, 0.05)):
                timings.append(read_end.recv())
    except EOFError:
        if not timings:
            raise RuntimeError("the measured process failed") from None
    finally:
        os.kill(child_pid, signal.SIGKILL)
        with suppress(ProcessLookupError):  # The child may not have called `setsid` yet.
            os.killpg(child_pid, signal.SIGKILL)
        os.waitpid(child_pid, 0)
    return min(timings, key=lambda timing: timing.seconds, default=Timing(limit))
