"""Execution on a Dask cluster. Data is sent as tasks too, because Dask reruns a task whose worker is lost."""

import logging
import math
import pickle
import time
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from typing import Any

import satreduce
from satreduce.errors import InputError, SatreduceError
from satreduce.runtime.extras import require_package

_CONNECT_TIMEOUT_SECONDS, _THREAD_COUNT_REFRESH_SECONDS = 10, 5


@contextmanager
def connect_to_scheduler(scheduler: Any, resume_options: str) -> Iterator[Any]:
    """Yield a Dask client for `scheduler`, which is an address or an existing client.

    If the scheduler is lost, the error recommends `resume_options`, the options with which a command can be resumed.
    """
    require_package("distributed", "--scheduler")
    from distributed import Client
    from distributed.utils import silence_logging_cmgr

    with ExitStack() as stack:
        client = scheduler
        if not isinstance(scheduler, Client):
            # Dask logs a lost scheduler as several tracebacks.
            stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
            try:
                client = Client(scheduler, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
            except (OSError, ValueError, TypeError) as error:
                raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
            stack.callback(client.close)
        address = client.scheduler.address if client.scheduler else "its address"
        try:
            yield client
        except Exception:
            if client.status == "running":
                raise
            raise SatreduceError(
                f"the Dask scheduler at {address} was lost. With {resume_options}, the same command resumes from "
                "the finished work."
            ) from None


def submit_pickled(client: Any, pickled: bytes) -> Any:
    """Return a future of the value in `pickled`. Unlike scattered data, it survives the loss of its worker."""
    return client.submit(_load_pickled, zlib.compress(pickled, 1), satreduce.__version__, pure=False)


def _load_pickled(compressed: bytes, version: str) -> Any:
    if version != satreduce.__version__:
        raise SatreduceError(f"a worker has satreduce {satreduce.__version__}, and needs {version}.")
    return pickle.loads(zlib.decompress(compressed))


class Cluster:
    """Runs batches of function calls on a Dask cluster. Each function is transferred to a worker only once."""

    def __init__(self, client: Any) -> None:
        self._client, self._executor = client, client.get_executor(pure=False)
        self._thread_count, self._last_refresh_time = 1, -math.inf

    @property
    def thread_count(self) -> int:
        """The total number of worker threads, cached for `_THREAD_COUNT_REFRESH_SECONDS`."""
        if time.perf_counter() > self._last_refresh_time + _THREAD_COUNT_REFRESH_SECONDS:
            self._thread_count = max(sum(self._client.nthreads().values()), 1)
            self._last_refresh_time = time.perf_counter()
        return self._thread_count

    def make_submitter(self, function: Callable[..., Any]) -> Callable[..., Future[list[Any]]]:
        """Return a callable that submits one task, which calls `function` on each of a list of argument tuples."""
        import cloudpickle

        remote_function = submit_pickled(self._client, cloudpickle.dumps(function, 5))
        return lambda batch: self._executor.submit(_run_batch, remote_function, pickle.dumps(batch, 5))

    @staticmethod
    def is_worker_loss(error: Exception) -> bool:
        """Return whether `error` means that Dask abandoned a task after several of its workers died."""
        from distributed import KilledWorker

        return isinstance(error, KilledWorker)

    def close(self) -> None:
        if self._client.status == "running":
            self._executor.shutdown(wait=False)


def _run_batch(function: Callable[..., Any], pickled_batch: bytes) -> list[Any]:
    return [function(*arguments) for arguments in pickle.loads(pickled_batch)]
