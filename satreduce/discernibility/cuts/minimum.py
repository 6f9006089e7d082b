"""The fewest cuts: the solver's portfolio, with a search and a local search that use the intervals in each clause."""

from contextlib import closing

import numpy as np

from satreduce.discernibility.cuts.constraint import CutConstraint
from satreduce.discernibility.cuts.local_search import improve_incumbent
from satreduce.discernibility.cuts.range_search import search_ranges
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.solver import portfolio
from satreduce.solver.constraints.base import minimize_by_deletion
from satreduce.solver.instance import Instance
from satreduce.solver.pool import ClausePool
from satreduce.solver.scheduler import ScheduledTask, run_stride_scheduler

# The scheduling weight of a search that did not last raise the lower bound, and of local search once it has stalled.
_MIN_WEIGHT = 1 / 8
_WIDE_GAP = 4  # With more cuts than this between the bounds, branching is unlikely to finish, so its rivals get 1.
_MAX_PORTFOLIO_CUTS = 2**15  # The portfolio stores a clause as one bit for each cut, and has buffers of quadratic size.
_PORTFOLIO_DELAY = 20 * MILLISECOND  # Small problems are solved before it starts.


def create_instance(constraint: CutConstraint, sufficient: list[int]) -> Instance:
    """Return an instance whose incumbent is a minimal subset of the cuts `sufficient`."""
    pool = ClausePool(constraint)
    pool.find_violated_clauses(0)
    instance = Instance(pool, [1] * constraint.attribute_count, minimize_by_deletion(constraint, sufficient))
    instance.update_lower_bound(_compute_label_bound(constraint))
    return instance


def _compute_label_bound(constraint: CutConstraint) -> int:
    """k cuts split a class into at most 2^k parts, and each of its labels needs one."""
    if not (constraint.groups_are_classes and (groups := constraint.groups)):
        return 0
    is_new_label = np.diff(groups.gather_labels(constraint.uncut.labels), prepend=-1) != 0
    is_new_label[groups.starts[:-1]] = True
    return int(np.add.reduceat(is_new_label, groups.starts[:-1], dtype=np.int64).max() - 1).bit_length()


def close_gap(constraint: CutConstraint, instance: Instance) -> None:
    """Search until the bounds of `instance`, which `create_instance` returned for `constraint`, meet."""
    if instance.is_solved:
        return
    context, lower_bound = constraint.context, instance.lower_bound
    uses_ranges = is_range_leader = context.engine != "maxsat"
    uses_portfolio = constraint.attribute_count <= _MAX_PORTFOLIO_CUTS or not uses_ranges

    def get_range_search_weight() -> float:
        return uses_ranges * (1 if is_range_leader else _MIN_WEIGHT)

    def get_portfolio_weight() -> float:
        return uses_portfolio * (1 if instance.attribute_gap > _WIDE_GAP or not is_range_leader else _MIN_WEIGHT)

    def get_local_search_weight() -> float:
        recency = instance.work_at_upper_bound / context.work
        return 1 if instance.attribute_gap > _WIDE_GAP else max(recency, _MIN_WEIGHT)

    tasks: list[ScheduledTask[object]] = [
        ScheduledTask(search_ranges(constraint, instance), get_range_search_weight),
        ScheduledTask(improve_incumbent(constraint, instance), get_local_search_weight),
        ScheduledTask(portfolio.minimize(instance, context.engine), get_portfolio_weight, _PORTFOLIO_DELAY),
    ]
    with closing(run_stride_scheduler(tasks, context)) as slices:
        for index, _, _ in slices:
            if instance.is_solved:
                return
            if instance.lower_bound > lower_bound:
                is_range_leader, lower_bound = index == 0, instance.lower_bound
