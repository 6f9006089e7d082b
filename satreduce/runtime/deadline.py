"""Time limits: when the work stops, and which phases may overrun the limit. The whole policy is in this module."""

import math
import signal
import threading
import time
from _thread import interrupt_main
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from decimal import Decimal
from numbers import Real

from satreduce.errors import InputError, TimeLimitError
from satreduce.runtime.signals import handle_sigint
from satreduce.runtime.waiting import call_interruptibly

# Default limits, in seconds: for the minimum that a check compares with, and for long work that must terminate.
CHECK_TIME_LIMIT, LONG_TIME_LIMIT = 10.0, 60.0
# Reading time that is not counted, so that an ordinary table gets an answer even under a very short limit.
_UNCOUNTED_READ_SECONDS = 0.75
_MAX_KERNEL_LOAD_SECONDS = 0.1  # A kernel that takes longer was compiled, not loaded from the cache.
# The grace period after the limit for finding a first answer.
_FIRST_ANSWER_SECONDS = 0.5
# The grace period after the limit, or after a late first answer, for checking and measuring the answer.
_FINAL_PHASE_SECONDS = 0.3
# The grace period for writing. An output that is estimated to take at most half of it is always completed.
_OUTPUT_SECONDS = 1.0
# The fraction of the limit that is left for solving, however much time the output is estimated to take.
_MIN_WORK_FRACTION = 0.02
# Per item, by item kind and format, as measured on a fast processor. A picture takes the same time for any graph.
_MICROSECONDS_TO_WRITE: dict[str, dict[str, float]] = {
    "cell": {"csv": 0.04, "tsv": 0.04, "parquet": 0.04, "xlsx": 4},
    "clause": {"text": 5, "latex": 5, "dimacs": 5, "wcnf": 5, "json": 8},
    "edge": {"graphml": 8},
    "rule": {"text": 5, "csv": 7, "json": 12},
}


def parse_time_limit(limit: object, description: str = "the time limit") -> float:
    """Return `limit` in seconds, or infinity for None. `description` names the limit in the error message."""
    if limit is None:
        return math.inf
    if isinstance(limit, Real | Decimal) and float(limit) >= 0:
        return float(limit)
    raise InputError(f"{description} must be 0 or more seconds, not {limit!r}")


# The total compile time, and the start of a compilation in progress. Threads read the pair atomically.
_compile_clock: tuple[float, float] = 0.0, math.inf


@contextmanager
def exclude_compile_time() -> Iterator[None]:
    """Exclude the block, which compiles a kernel, from every time limit on every thread.

    A machine compiles each kernel only once. The caller holds the compiler's lock, so these blocks never overlap.
    """
    global _compile_clock
    total_seconds, start_time = _compile_clock = _compile_clock[0], time.perf_counter()
    try:
        yield
    finally:
        seconds = time.perf_counter() - start_time
        _compile_clock = total_seconds + seconds * (seconds > _MAX_KERNEL_LOAD_SECONDS), math.inf


def get_counted_time() -> float:
    """Return `time.perf_counter()` minus the time spent compiling kernels."""
    (total_seconds, start_time), now = _compile_clock, time.perf_counter()
    return (start_time if now - start_time > _MAX_KERNEL_LOAD_SECONDS else now) - total_seconds


class Deadline:
    """The time from which `check` raises `TimeLimitError`. `limit` is in seconds, and None means no limit.

    The deadline of an API function covers only that call. A CLI command creates one before it reads its input and
    passes it as `time_limit`, so that reading, solving and writing share it.

    It also expires after `work_limit` work units of a `SolveContext`, which happens at the same point in every run.
    """

    def __init__(self, limit: float | None = None, work_limit: float = math.inf) -> None:
        self.limit, self.work_limit = parse_time_limit(limit), work_limit
        self._microseconds_to_write: dict[str, float] = {}
        self._grace_seconds = self._output_seconds = 0.0
        self._output_end_time = math.inf
        self.restart()

    def restart(self) -> None:
        """Count `limit` from now."""
        self._start_time = get_counted_time()
        self._end_time = self._start_time + self.limit
        self._final_grace_seconds = 0.0

    @property
    def remaining_seconds(self) -> float:
        return max(self._end_time - get_counted_time(), 0)

    def check(self) -> None:
        """Raise `TimeLimitError` if the deadline has passed, allowing for a grace period or reserved output time."""
        reserved_seconds = min(self._output_seconds, (1 - _MIN_WORK_FRACTION) * self.limit)
        if get_counted_time() > self._end_time + (self._grace_seconds or -reserved_seconds):
            raise TimeLimitError("the time limit ended the work before it was complete")

    def report_work_limit(self) -> None:
        """Raise `TimeLimitError`, since `work_limit` is exceeded, unless a grace period applies."""
        if not self._grace_seconds:
            raise TimeLimitError("the work limit ended the work before it was complete")

    def extend_for_first_answer(self) -> AbstractContextManager[None]:
        """Let the block, which finds a first answer, overrun the limit by `_FIRST_ANSWER_SECONDS`."""
        return self._extend(_FIRST_ANSWER_SECONDS)

    @contextmanager
    def limit_final_phase(self) -> Iterator[None]:
        """Abandon the block at the end of `_FINAL_PHASE_SECONDS`, a grace period shared by such blocks."""
        if not self._final_grace_seconds:
            self._final_grace_seconds = max(get_counted_time() - self._end_time, 0) + _FINAL_PHASE_SECONDS
        with self._extend(self._final_grace_seconds), suppress(TimeLimitError):
            yield

    @contextmanager
    def expire_temporarily(self) -> Iterator[None]:
        """Treat the limit as expired within the block, which builds an answer after Ctrl-C."""
        end_time = self._end_time
        self.expire()
        try:
            yield
        finally:
            self._end_time = end_time

    def suspend(self) -> AbstractContextManager[None]:
        """Disable the limit within the block. Ctrl-C still interrupts it."""
        return self._extend(math.inf)

    @contextmanager
    def _extend(self, grace_seconds: float) -> Iterator[None]:
        previous_seconds, self._grace_seconds = self._grace_seconds, max(self._grace_seconds, grace_seconds)
        try:
            yield
        finally:
            self._grace_seconds = previous_seconds

    def read_input[Result](self, reader: Callable[[], Result]) -> Result:
        """Return `reader()`, or raise `TimeLimitError` if the limit expires first.

        The reading time counts towards the limit, except for the first `_UNCOUNTED_READ_SECONDS`.
        """
        if self.limit == math.inf:
            return reader()
        max_end_time = self._start_time + self.limit + _UNCOUNTED_READ_SECONDS
        try:
            result = call_interruptibly(reader, max_end_time - get_counted_time())
        except TimeoutError:
            raise TimeLimitError("the time limit ended the work while the input was still being read") from None
        self._end_time = min(get_counted_time() + self.limit, max_end_time)
        return result

    def set_output_format(self, item_kind: str, format: str | None) -> None:
        """Declare that the result's items of `item_kind` will be written in `format`, within the limit."""
        self._microseconds_to_write[item_kind] = _MICROSECONDS_TO_WRITE[item_kind].get(format or "", 0)

    def reserve_output_time(self, item_kind: str, count: int) -> None:
        """Stop the work early enough to write `count` items of `item_kind`, if `set_output_format` declared them."""
        seconds = count * self._microseconds_to_write.get(item_kind, 0) / 1e6
        self._output_seconds = seconds if seconds > _OUTPUT_SECONDS / 2 else 0

    def expire(self) -> None:
        """Move the deadline to now, as after Ctrl-C."""
        self._end_time = min(self._end_time, get_counted_time())

    def get_output_end_time(self) -> float:
        """Return the `time.perf_counter` value at which writing must stop. The first call starts that period.

        The value is infinite if no output time is reserved.
        """
        if self._output_seconds and self._output_end_time == math.inf:
            self._output_end_time = time.perf_counter() + self.remaining_seconds + _OUTPUT_SECONDS
        return self._output_end_time

    def limit_output(self) -> AbstractContextManager[None]:
        """Raise `TimeLimitError` in the block at the output end time. Use it where partial output is useless."""
        seconds = self.get_output_end_time() - time.perf_counter()
        return _interrupt_after(seconds) if seconds < threading.TIMEOUT_MAX / 2 else nullcontext()


@contextmanager
def _interrupt_after(seconds: float) -> Iterator[None]:
    """Raise `TimeLimitError` in the block after `seconds`.

    Windows has no SIGALRM, so a timer simulates SIGINT, and the handler distinguishes that from the user's Ctrl-C.
    """
    previous_handler, has_timed_out, has_exited = signal.getsignal(signal.SIGINT), False, False

    def signal_timeout() -> None:
        nonlocal has_timed_out
        has_timed_out = True
        interrupt_main()

    def handle_interrupt() -> None:
        if has_timed_out and not has_exited:
            raise TimeLimitError("the time limit ended the work while the output was still being written")
        if not has_timed_out and callable(previous_handler):
            previous_handler(signal.SIGINT, None)

    with handle_sigint(handle_interrupt) as is_installed:
        timer = threading.Timer(seconds, signal_timeout if is_installed else bool)  # `bool` is a no-op.
        try:
            timer.start()
            yield
        finally:
            has_exited = True
            timer.cancel()
            timer.join()
