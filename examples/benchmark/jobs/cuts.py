"""The fewest cuts, and the greedy method of the rough-set tools."""

from dataclasses import replace
from functools import partial

import peers
from markdown_output import format_range, format_ratio, format_seconds, format_shape
from settings import require, require_module
from timing import measure

import satreduce as sr
from satreduce.problem.discretization import resolve_cuts
from satreduce.problem.spec import Spec
from satreduce.runtime.context import SolveContext

_TABLES = "heart-statlog ionosphere sonar wdbc spambase shuttle letter twonorm"
_LIMIT_SECONDS = 10


def _iter_tables(settings):
    if not settings.smoke:
        datasets = require_module("sklearn.datasets")
        for name, load in (("iris", datasets.load_iris), ("wine", datasets.load_wine)):
            yield replace(sr.Table.from_arrays(*load(return_X_y=True)), name=name)
    yield from settings.iter_tables(_TABLES)


def _count_greedy_cuts(table):
    """Like R's function, this starts from parsed numbers after its first call, and does not apply the cuts."""
    return sum(map(len, resolve_cuts(table, Spec(discretize="discernibility"), SolveContext(jobs=1)).values()))


def bound_minimum_cuts(settings):
    """Bounds on the fewest cuts at a time limit, on one core."""
    limit, rows = settings.get_limit(_LIMIT_SECONDS), [["Table", "Shape", "Greedy", "Fewest", "Seconds"]]
    for table in _iter_tables(settings):
        result = sr.minimum_cuts(table, time_limit=limit, jobs=1)
        bounds = format_range((result.lower_bound, result.count))
        seconds = f">{limit:g}" if result.is_partial else format_seconds(result.seconds)
        rows.append([table.name, format_shape(table), _count_greedy_cuts(table), bounds, seconds])
    yield rows


def compare_greedy_cuts(settings):
    """`--discretize discernibility` against the global discernibility method of R's RoughSets."""
    require(peers.has_r_roughsets(), "R with the package RoughSets")
    rows = [["Table", "Cuts", "R's cuts", "Seconds", "R's seconds", "Speedup", "With parsing and applying"]]
    for table in _iter_tables(settings):
        _count_greedy_cuts(table)
        ours, theirs = measure(partial(_count_greedy_cuts, table), _LIMIT_SECONDS), peers.time_r_discernibility(table)
        # A copy of the table has no parsed numbers.
        whole = measure(lambda table=table: len(sr.discretize(replace(table), "discernibility")), _LIMIT_SECONDS)
        speedups = (format_ratio(theirs.seconds / timing.seconds) for timing in (ours, whole))
        rows.append([table.name, ours.answer, theirs.answer, ours, theirs, *speedups])
    yield rows
