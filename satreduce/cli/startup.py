"""Load the numba kernels when a command starts. The first run compiles them all at once, and prints a message."""

import os
import pkgutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module

from satreduce import kernels
from satreduce.cli.output import INTERRUPTED, print_message
from satreduce.runtime.signals import handle_sigint

_PROBE_MODULE = "satreduce.kernels.sets"  # Quick to compile. If it is not cached, the other modules are not either.
# These take half of the compilation time, so a subprocess compiles them in parallel.
_SLOW_MODULES = ("satreduce.kernels.constraints.clauses", "satreduce.kernels.mmcs")


@contextmanager
def load_kernels() -> Iterator[None]:
    """Load the kernels that every command needs and, if they were not cached, compile the other common kernels too.

    The kernels for pseudo-Boolean constraints, loss bounds and distances are compiled when a problem first needs them.
    Within the `with` block, such a compilation also prints a message.
    """
    from numba.core import event

    from satreduce.kernels.cache import save_errors

    class CompileListener(event.Listener):  # type: ignore[misc]
        depth, reported_subject, subject = 0, "", "the solver for this machine"

        def on_start(self, _: object) -> None:
            if self.reported_subject != self.subject:
                self.reported_subject = self.subject
                print_message(f"compiling {self.subject}, which takes 10 to 20 s")
            if not self.depth:  # Exit directly on Ctrl-C: the compiler's callbacks swallow KeyboardInterrupt.
                sigint_stack.enter_context(handle_sigint(lambda: os._exit(INTERRUPTED)))
            self.depth += 1

        def on_end(self, _: object) -> None:
            self.depth -= 1
            if not self.depth:
                sigint_stack.close()

    listener = CompileListener()
    with ExitStack() as sigint_stack, event.install_listener("numba:compile", listener):
        import_module(_PROBE_MODULE)
        if listener.reported_subject:
            _compile_remaining_kernels(use_subprocess=not save_errors)
        import_module("satreduce.queries.minimum")
        if listener.reported_subject and save_errors:
            print_message(
                f"note: the compiled solver could not be cached ({save_errors[0]}), so every run compiles it. "
                "Set NUMBA_CACHE_DIR to a writable directory with free space."
            )
        listener.subject = "code for this kind of problem"
        yield


def _compile_remaining_kernels(use_subprocess: bool) -> None:
    """Compile the top-level kernel modules. Any of `_SLOW_MODULES` left uncached is compiled on its first import."""
    command = [sys.executable, "-P", "-c", f"import {', '.join(_SLOW_MODULES)}"]
    with ExitStack() as stack:
        if use_subprocess:
            with suppress(OSError):
                devnull = subprocess.DEVNULL
                stack.enter_context(subprocess.Popen(command, stdin=devnull, stdout=devnull, stderr=devnull))
        for module in pkgutil.iter_modules(kernels.__path__, f"{kernels.__name__}."):
            if module.name not in _SLOW_MODULES:
                import_module(module.name)
