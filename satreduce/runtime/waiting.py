"""Waits that Ctrl-C and a timeout can interrupt. They poll, because on Windows neither interrupts a blocking wait."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

_POLL_INTERVAL_SECONDS = 0.05
_THREAD_NAME = "satreduce-call"


def wait_for_future[Result](future: Future[Result], timeout: float = math.inf) -> Result:
    """Return the result of `future`, or raise `TimeoutError` after `timeout` seconds."""
    end_time = time.perf_counter() + timeout
    while not future.done() and (remaining_seconds := end_time - time.perf_counter()) > 0:
        with suppress(TimeoutError):
            future.exception(min(remaining_seconds, _POLL_INTERVAL_SECONDS))
    return future.result(0)


def call_interruptibly[Result](function: Callable[[], Result], timeout: float = math.inf) -> Result:
    """Return `function()`, called on another thread, or raise `TimeoutError` after `timeout` seconds.

    The thread is a daemon, because Python would wait for an executor's thread at exit.
    """
    future: Future[Result] = Future()

    def run_function() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=run_function, name=_THREAD_NAME, daemon=True)
    thread.start()
    try:
        return wait_for_future(future, timeout)
    finally:
        if future.done():
            thread.join()


def has_abandoned_calls() -> bool:
    """Return whether a thread of `call_interruptibly` is still running after a timeout or Ctrl-C."""
    return any(thread.name == _THREAD_NAME for thread in threading.enumerate())
