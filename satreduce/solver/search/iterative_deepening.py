"""Minimisation by iterative deepening: each pass of a tree search rules out all sets up to a higher weight bound."""

from collections.abc import Callable
from contextlib import closing
from fractions import Fraction

from satreduce.runtime.checkpoint.scope import schema
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.solver.cnf.masks import to_int
from satreduce.solver.instance import Instance
from satreduce.solver.scheduler import Steps
from satreduce.solver.search.driver import TreeSearch


def deepen_iteratively(
    instance: Instance,
    search: TreeSearch,
    step_count: int,
    min_growth: int = 4,
    accept_cover: Callable[[int], bool] | None = None,
    max_gap_fraction: float = 1,
) -> Steps[int]:
    """Run until `instance` is solved, and yield the lower bound that `search` has proven.

    The weight bound first rises in steps of the incumbent's weight divided by `step_count`. The step doubles whenever a
    pass takes less than `min_growth` times the work of the previous one, so that the last pass dominates. New clauses
    and incumbents take effect within a pass. `accept_cover` replaces `instance.update_incumbent`, and must call it.
    A doubled step closes at most `max_gap_fraction` of the gap between the bounds.
    """
    queue, accept_cover = search.queue, accept_cover or instance.update_incumbent
    proven, step = instance.lower_bound, instance.upper_bound // step_count + 1
    weight_bound = previous_work = 0

    def export_state() -> schema.DeepeningState:
        return schema.DeepeningState(
            lower_bound=proven, step=step, weight_bound=weight_bound, previous_pass_work=previous_work
        )

    if state := search.checkpoint.register_state(export_state):
        proven, step, weight_bound = state.lower_bound, state.step, state.weight_bound
        previous_work = state.previous_pass_work
    with closing(queue):
        while not instance.is_solved:
            weight_bound = min(weight_bound, instance.upper_bound - 1)
            if not queue.is_open or weight_bound < instance.lower_bound:
                if previous_work > MILLISECOND and queue.work_done < min_growth * previous_work:
                    step *= 2
                gap = instance.upper_bound - instance.lower_bound
                max_step = max(int(Fraction(max_gap_fraction) * gap), instance.upper_bound // step_count + 1)
                weight_bound = instance.lower_bound + min(step, max_step, gap) - 1
                previous_work = queue.work_done
                search.restart()
            # The first cover has the lowest weight in its branch, so if it is sufficient, the branch is done.
            search.advance(weight_bound, lambda covers: accept_cover(to_int(covers[0])))
            if not queue.is_open:
                proven = min(weight_bound + 1, instance.upper_bound)
                instance.update_lower_bound(proven)
            yield proven
