"""Stride scheduling of generators by the work clock, so that several searches share one thread reproducibly."""

from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

from satreduce.runtime import cost_model
from satreduce.runtime.checkpoint.scope import NO_CHECKPOINT, CheckpointScope, schema
from satreduce.runtime.context import SolveContext

type Steps[Value] = Generator[Value]  # A computation that yields after each time slice of a few milliseconds.


@dataclass
class ScheduledTask[Value]:
    steps: Steps[Value]
    get_weight: Callable[[], float]  # Work is divided in proportion to the current weights. The weight 0 suspends it.
    virtual_time: float = 0  # Its work divided by its weight. The lowest runs next, so a positive start delays a task.
    is_off_clock: bool = False  # Its work is not counted, so the other tasks' choices do not depend on it.


def run_stride_scheduler[Value](
    tasks: Sequence[ScheduledTask[Value]], context: SolveContext, checkpoint: CheckpointScope = NO_CHECKPOINT
) -> Steps[tuple[int, Value, int]]:
    """Yield the task index, its value and its work for each time slice, until any task ends.

    `checkpoint` stores the virtual times by task index, so the order of `tasks` is part of the file format.
    """
    if state := checkpoint.register_state(lambda: schema.SchedulerState(virtual_times=[t.virtual_time for t in tasks])):
        for task, virtual_time in zip(tasks, state.virtual_times, strict=False):
            task.virtual_time = virtual_time
    with ExitStack() as stack:
        for task in tasks:
            stack.enter_context(closing(task.steps))
        while True:
            index, task = min(enumerate(tasks), key=lambda entry: entry[1].virtual_time)
            weight, start_work = task.get_weight(), context.work
            if not weight:
                task.virtual_time = 2 * task.virtual_time + cost_model.MILLISECOND
                continue
            try:
                value = next(task.steps)
            except StopIteration:
                return
            work = context.work - start_work
            task.virtual_time += (work + cost_model.TIME_SLICE) / weight
            context.work -= work * task.is_off_clock
            yield index, value, work


def run_with_local_clock[Value](
    steps: Steps[Value], context: SolveContext, work: int | None = None, checkpoint: CheckpointScope = NO_CHECKPOINT
) -> Steps[Value]:
    """Hide from `steps` all work done between its time slices, so that it makes the same choices as it would alone.

    Its clock starts at `work`, by default the context's at the first slice, and is stored in `checkpoint`.
    """
    if state := checkpoint.register_state(lambda: schema.ClockState(work=work or 0)):
        work = state.work

    def iter_slices() -> Steps[Value]:
        nonlocal work
        with closing(steps):
            while True:
                offset = 0 if work is None else context.work - work
                context.work -= offset
                try:
                    value = next(steps)
                except StopIteration:
                    return
                finally:
                    work, context.work = context.work, context.work + offset
                yield value

    return iter_slices()
