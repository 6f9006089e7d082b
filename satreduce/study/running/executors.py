"""The local executor and the Dask executor. Both yield each task once, with its record, when it finishes."""

import os
import pickle
import threading
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from satreduce.errors import SatreduceError
from satreduce.runtime.cluster import connect_to_scheduler, submit_pickled
from satreduce.runtime.context import ProgressCallback
from satreduce.study.running.cases import Case
from satreduce.study.running.store import Record
from satreduce.study.running.tasks import REDUCE_JOB, Settings, Task, TaskRunner
from satreduce.study.running.user_code import pickle_by_value

TaskResults = Generator[tuple[Task, Record]]

# A Dask worker is not notified when a client is killed, so it closes a `TaskRunner` after this idle time.
_IDLE_TIMEOUT_SECONDS = 10
_LOST_MESSAGE = "every worker that tried it was lost"


@dataclass(frozen=True)
class Workload:
    """The `tasks` to run and their inputs. `cases` is keyed by `Task.case_label`."""

    tasks: Sequence[Task]
    cases: Mapping[str, Case]
    settings: Settings


def run_locally(workload: Workload, progress: ProgressCallback | None) -> TaskResults:
    """Run the tasks sequentially, so that no run affects the timing of another."""
    task_name = ""
    task_progress = (lambda status: progress(f"{task_name}: {status}")) if progress else None
    with closing(TaskRunner(workload.settings, task_progress)) as runner:
        codes = (workload.settings.methods[task.method].code for task in workload.tasks if task.method)
        if code := next(filter(None, codes), None):
            # Start the sandbox now, so that it loads while the first tasks run.
            runner.sandboxes[code.module_directory].load_code(REDUCE_JOB, code)
        for task in workload.tasks:
            if progress:
                progress(task_name := str(task))
            yield task, runner.run_task(task, workload.cases[task.case_label])


def run_on_cluster(scheduler: Any, workload: Workload, progress: ProgressCallback | None) -> TaskResults:
    """Run `workload` on the Dask cluster of `scheduler`, which is an address or a client.

    Lost tasks are retried once as a batch and then singly, before a crash is reported: Dask raises `KilledWorker`
    for every task assigned to workers that died, even for one that never started.
    """
    with connect_to_scheduler(scheduler, "--store or --report") as client:
        study_id = os.urandom(8).hex()
        submit_tasks = partial(_submit_tasks, client, workload, study_id, progress)
        try:
            lost_tasks = yield from submit_tasks(workload.tasks)
            for task in (yield from submit_tasks(lost_tasks)) if lost_tasks else ():
                if (yield from submit_tasks([task])):
                    if task.method is None:
                        raise SatreduceError(f"the cluster failed on {task}: {_LOST_MESSAGE}.")
                    yield task, {"status": "crashed", "error": _LOST_MESSAGE}
        finally:
            with suppress(Exception):  # The cluster may be unreachable.
                client.run(_close_study_runners, study_id, on_error="ignore")


def _submit_tasks(
    client: Any, workload: Workload, study_id: str, progress: ProgressCallback | None, tasks: Sequence[Task]
) -> Generator[tuple[Task, Record], None, list[Task]]:
    """Yield the `tasks` that finish, and return those whose workers were lost."""
    from distributed import KilledWorker, as_completed

    # The inputs are Dask tasks too and can be lost, so they are sent with each submission.
    settings = submit_pickled(client, pickle.dumps(workload.settings, 5))
    used_cases = {task.case_label: workload.cases[task.case_label] for task in tasks}
    case_futures = {
        label: submit_pickled(client, pickle.dumps(case, 5) if case.data is case.table else pickle_by_value(case))
        for label, case in used_cases.items()
    }
    task_cases = [case_futures[task.case_label] for task in tasks]
    futures = client.map(_run_on_worker, tasks, task_cases, study_id=study_id, settings=settings, pure=False)
    pending, lost_tasks = dict(zip(futures, tasks, strict=True)), []
    try:
        if progress:
            progress("waiting for the cluster's workers")
        for future in as_completed(futures, loop=client.loop):  # type: ignore[no-untyped-call]
            task = pending.pop(future)
            try:
                record = future.result()
            except SatreduceError:
                raise
            except KilledWorker:
                lost_tasks.append(task)
                continue
            except Exception as error:
                raise SatreduceError(f"the cluster failed on {task}: {error!r}") from error
            finally:
                future.release()  # Otherwise Dask reruns the task if the worker that holds its record is lost.
            yield task, record
            if progress:
                progress(str(task))
    finally:
        with suppress(Exception):  # The cluster may be unreachable.
            client.cancel(list(pending))
    return lost_tasks


# The state of a Dask worker, keyed by (study ID, thread ID): the runners, and the timers that close idle runners.
_runners: dict[tuple[str, int], TaskRunner] = {}
_idle_timers: dict[tuple[str, int], threading.Timer] = {}


def _run_on_worker(task: Task, case: Case, *, study_id: str, settings: Settings) -> Record:
    key = study_id, threading.get_ident()
    if timer := _idle_timers.pop(key, None):
        timer.cancel()
        timer.join()
    runner = _runners.setdefault(key, TaskRunner(settings))
    try:
        return runner.run_task(task, case)
    finally:
        if _runners.get(key) is not runner:  # `_close_study_runners` was called during the task.
            runner.close()
        timer = threading.Timer(_IDLE_TIMEOUT_SECONDS, _close_runner, [key])
        timer.daemon = True
        timer.start()
        _idle_timers[key] = timer


def _close_runner(key: tuple[str, int]) -> None:
    if runner := _runners.pop(key, None):
        runner.close()
    _idle_timers.pop(key, None)


def _close_study_runners(study_id: str) -> None:
    for key in [key for key in list(_runners) if key[0] == study_id]:
        if timer := _idle_timers.get(key):
            timer.cancel()
        _close_runner(key)
