"""SIGINT (Ctrl-C) handling around code that must not be interrupted by `KeyboardInterrupt`."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def handle_sigint(handler: Callable[[], object]) -> Iterator[bool]:
    """Call `handler` on SIGINT within the block. Yield whether it was installed, which needs the main thread."""
    previous_handler = signal.getsignal(signal.SIGINT)
    if previous_handler is None or threading.current_thread() is not threading.main_thread():
        yield False
        return
    signal.signal(signal.SIGINT, lambda *_: handler())
    try:
        yield True
    finally:
        signal.signal(signal.SIGINT, previous_handler)


@contextmanager
def defer_sigint_in_pysat() -> Iterator[None]:
    """Defer SIGINT until the end of the block, which makes short calls into PySAT.

    On the main thread, PySAT's C code installs a handler that jumps out of the call and stays installed, so that a
    second SIGINT crashes the process. It installs none on other threads, so its test for the main thread is patched to
    return False.
    """
    from pysat._utils import MainThread

    interrupts: list[None] = []
    try:
        with handle_sigint(lambda: interrupts.append(None)) as is_installed:
            original_check = vars(MainThread)["check"]
            if is_installed:
                MainThread.check = staticmethod(bool)
            try:
                yield
            finally:
                if is_installed:
                    MainThread.check = original_check
    finally:
        if interrupts:
            signal.raise_signal(signal.SIGINT)
