"""The public function `tradeoff`: the trade-off query and, on request, its cross-validation."""

from typing import Any, Unpack

from satreduce.problem.spec import Options, Spec
from satreduce.queries.docstrings import documented
from satreduce.queries.tradeoff import TradeoffResult, solve_tradeoff
from satreduce.runtime.context import ProgressCallback, SolveContext
from satreduce.runtime.extras import require_package
from satreduce.study import resolve_fold_count
from satreduce.table.model import Table, require_table
from satreduce.text.parsing import parse_bool, parse_integer


@documented("epsilon")
def tradeoff(
    table: Table,
    *,
    max_size: int | None = None,
    accuracy: bool = False,
    classifiers: Any = None,
    folds: int | None = None,
    engine: str = "auto",
    time_limit: float | None = None,
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
    **options: Unpack[Options],
) -> TradeoffResult:
    """Find the set with the highest measure for each size up to `max_size`, and the sets of forward selection.

    Each point is proven optimal. The curve ends at the first size with no loss. At `time_limit`, an unproven point has
    the best value so far and an upper bound.

    `accuracy` adds each size's accuracy on held-out rows, and a `recommended_size`. The cuts and the curve are then
    found again on the training rows of each of `folds` stratified folds (default 5). `classifiers` is as in `compare`,
    and implies `accuracy`.

    >>> [str(point.value) for point in sr.tradeoff(sr.read_table("examples/weather.csv")).points]
    ['0', '5/16', '3/4', '1']
    """
    table, spec, max_size = require_table(table), Spec.parse(options), parse_integer(max_size, "max_size", 0)
    fold_count = resolve_fold_count(folds, parse_bool(accuracy, "accuracy") or classifiers is not None)
    with SolveContext(time_limit, jobs, progress, engine) as context:
        if not fold_count:
            return solve_tradeoff(table, spec, max_size, context)
        require_package("sklearn", "accuracy")
        from satreduce.study.tradeoff_accuracy import TradeoffValidation  # Slow to import.

        return TradeoffValidation(table, spec, classifiers, fold_count, context, progress).run(max_size)
