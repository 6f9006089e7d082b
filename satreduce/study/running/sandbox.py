"""A subprocess for user code, so that a hang or a crash fails only one call. It is not a security boundary."""

import multiprocessing
import os
import re
import sys
from concurrent.futures import Future
from typing import Any, cast

import loky

from satreduce.runtime.waiting import wait_for_future
from satreduce.study.running import worker
from satreduce.study.running.store import Record, make_timeout_record
from satreduce.study.running.user_code import UserCode

_LOAD_TIMEOUT_SECONDS = 180.0  # For process startup and imports, which a job's `time_limit` excludes.


class Sandbox:
    """A process that starts on first use, runs jobs sequentially, and is replaced after a timeout or a crash."""

    def __init__(self) -> None:
        self._pool: Any = None
        self._load_futures: dict[str, Future[Record]] = {}  # By the fingerprint of the code.

    def _start_process(self) -> None:
        environment = {
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0"),  # Makes set iteration order reproducible.
        }
        pool = loky.ProcessPoolExecutor(
            1,
            initializer=worker.initialize_process,
            initargs=[os.getpid()],
            env=environment | worker.STARTUP_ENVIRONMENT,
        )
        # `multiprocessing` forbids a daemon, such as a Dask worker, to start a child, which could be orphaned.
        # The watchdog prevents that, so clear the flag while the child starts.
        process = multiprocessing.current_process()
        was_daemon, process.daemon = process.daemon, False
        try:
            self._pool, self._load_futures = pool, {}
            pool.submit(int)  # The pool starts its process at the first submission.
        finally:
            process.daemon = was_daemon

    def load_code(self, job: str, code: UserCode) -> Future[Record]:
        """Start loading `job` and `code` in the process, if that has not been requested yet. Does not block."""
        if not self._pool:
            self._start_process()
        if code.fingerprint not in self._load_futures:
            self._load_futures[code.fingerprint] = self._pool.submit(
                worker.call_with_status, worker.load_code, job, code
            )
        return self._load_futures[code.fingerprint]

    def run_job(self, job: str, code: UserCode, arguments: tuple[object, ...], time_limit: float) -> Record:
        """Call `job`, a "module:function" name, with `code` and `arguments`. The record's "status" is the outcome."""
        timeout = _LOAD_TIMEOUT_SECONDS
        try:
            if (load_record := wait_for_future(self.load_code(job, code), timeout))["status"] != "done":
                return load_record
            future = self._pool.submit(worker.call_with_status, worker.run_job, job, code.fingerprint, arguments)
            return cast(Record, wait_for_future(future, timeout := time_limit))
        except TimeoutError:
            record = make_timeout_record(timeout)
        except loky.BrokenProcessPool as error:
            exit_match = re.search(r"workers are \{(.*)\}", str(error))
            record = {"status": "crashed", "error": f"its process ended with {exit_match[1] if exit_match else error}"}
        self.close()
        return record

    def close(self) -> None:
        if pool := self._pool:
            self._pool = None
            pool.shutdown(kill_workers=True)
