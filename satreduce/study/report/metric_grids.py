"""Build the grids of cases by methods: sizes, costs, gaps, times, scores and stability."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from statistics import fmean, stdev
from typing import Any

from satreduce.study.report.formatting import (
    BOLD_NOTE,
    NO_VALUE,
    describe_reported_seconds,
    format_exact,
    format_range,
    format_rounded,
    format_seconds,
    get_objective_name,
)
from satreduce.study.report.grids import INVALID_MARK, UNDECIDED_MARK, Cell, Grid
from satreduce.study.running.methods import MINIMUM
from satreduce.study.statistics.results import RunResult, StudyResults, TableResult
from satreduce.study.statistics.scoring import group_by
from satreduce.text.printing import format_degree


def _make_mean_cell(values: Sequence[Any], suffix: str = "") -> Cell:
    """Return a cell with the mean and standard deviation of the exact numbers `values`, followed by `suffix`."""
    mean = Fraction(sum(values), len(values))
    text = format_exact(values[0]) if len(set(values)) == 1 else format_rounded(mean)
    deviation = f" ± {stdev(map(float, values)):.2f}" if len(values) > 1 else ""
    return Cell(text + suffix, (float(mean), float(mean)), text + deviation + suffix)


def _make_size_cell(runs: Sequence[RunResult]) -> Cell:
    cell = _make_mean_cell([run.size for run in runs], "*" * any(run.redundant for run in runs))
    if runs[0].size_verdict == "undecided":
        return replace(cell, display_text=cell.display_text + UNDECIDED_MARK, mark=UNDECIDED_MARK)
    return replace(cell, is_minimum=all(run.is_minimum for run in runs))


def _make_cost_cell(runs: Sequence[RunResult]) -> Cell:
    return replace(_make_mean_cell([run.cost for run in runs]), is_minimum=all(run.is_minimum for run in runs))


def _make_gap_cell(runs: Sequence[RunResult]) -> Cell:
    lower, upper = map(_make_mean_cell, zip(*(run.gap_range or () for run in runs), strict=True))
    if lower == upper:
        return replace(lower, is_minimum=all(run.is_minimum for run in runs))
    assert lower.bounds and upper.bounds
    return Cell(" to ".join(dict.fromkeys([lower.csv_text, upper.csv_text])), (lower.bounds[0], upper.bounds[1]))


def _make_seconds_cell(runs: Sequence[RunResult | TableResult]) -> Cell:
    if runs[0].seconds is None:
        return Cell(NO_VALUE)
    seconds = [run.seconds or 0 for run in runs]
    text = format_seconds(mean := fmean(seconds))
    return Cell(text, (mean, mean), f"{text} ± {format_seconds(stdev(seconds))}" if len(runs) > 1 else text)


def _make_minimum_size_cell(table: TableResult) -> Cell:
    return Cell(NO_VALUE) if table.minimum_size is None else _make_mean_cell([table.minimum_size])


def _make_bounds_cell(table: TableResult) -> Cell:
    lower, upper = table.lower_bound, table.upper_bound
    return Cell(format_range((lower, upper)), (float(lower), float(upper)))


def _make_run_cell(grid_name: str, runs: Sequence[RunResult], make_cell: Callable[[Sequence[RunResult]], Cell]) -> Cell:
    """Return `make_cell(runs)`, marked or replaced by the verdict if any of `runs` is not admissible."""
    if not (failure := next((run.verdict for run in runs if not run.is_admissible), None)):
        return make_cell(runs)
    if runs[0].size_verdict == "impossible":
        value = format_exact(runs[0].gap if grid_name == "gaps" else runs[0].size)
        return Cell(failure, display_text="" if grid_name == "seconds" else f"{value} impossible", is_impossible=True)
    if grid_name == "gaps" or any(run.status != "done" for run in runs):
        return Cell(failure)
    degrees = [run.degree_reached for run in runs if not run.sufficient and run.degree_reached is not None]
    suffix = INVALID_MARK + (f" ({format_degree(fmean(degrees))})" if degrees and grid_name != "seconds" else "")
    cell = make_cell(runs)
    return Cell(failure, cell.bounds, (cell.display_text or cell.csv_text) + suffix, INVALID_MARK)


def iter_run_grids(results: StudyResults) -> Iterator[Grid]:
    """Yield the grids of sizes, costs (if any), gaps and times. A cell aggregates the runs of all seeds."""
    groups = group_by(results.runs, "case", "method")
    size_verdicts = {run.size_verdict for run in results.runs}
    has_invalid_set = any(run.attributes is not None and not run.valid for run in results.runs)

    def build_grid(name: str, title: str, note: str, make_cell: Any, make_minimum_cell: Any = None) -> Grid:
        """`make_minimum_cell`, if given, maps a `TableResult` to its cell in a first column for the minimum."""
        cells = {(table.case, MINIMUM): make_minimum_cell(table) for table in results.tables if make_minimum_cell}
        cells |= {key: _make_run_cell(name, runs, make_cell) for key, runs in groups.items()}
        if name != "gaps" and has_invalid_set:
            has_degree = name != "seconds" and not results.is_sweep
            note += f" ! marks a set that is not valid{', with the degree that it reaches' * has_degree}."
        deviation_note = " Means and standard deviations over the seeds." * (len(results.runs) > len(groups))
        return Grid(name, title, note, cells, deviation_note=deviation_note)

    note = BOLD_NOTE + " * marks a set with a redundant attribute." * (not results.is_sweep)
    note += " An impossible size is below the lower bound under this definition." * ("impossible" in size_verdicts)
    note += " ? marks a size between unproven bounds." * ("undecided" in size_verdicts)
    if get_objective_name(results) == "size":
        yield replace(build_grid("sizes", "Size", note, _make_size_cell, _make_bounds_cell), best="lowest")
    else:
        yield build_grid("sizes", "Size", note, _make_size_cell, _make_minimum_size_cell)
        grid = build_grid("costs", "Cost", BOLD_NOTE, _make_cost_cell, _make_bounds_cell)
        yield replace(grid, best="lowest")
    yield build_grid("gaps", "Gap to the minimum", "A range where the minimum is not proven.", _make_gap_cell)
    note = "The minimum's time includes its proof." + describe_reported_seconds(results)
    grid = build_grid("seconds", "Seconds", note, _make_seconds_cell, lambda table: _make_seconds_cell([table]))
    yield replace(grid, format_value=format_seconds)


def iter_validation_grids(results: StudyResults) -> Iterator[Grid]:
    """Yield the cross-validation grids: accuracy and macro-F1 for each classifier, then stability."""
    note = f"Means over {results.settings['folds']} stratified folds for each seed. "
    note += "Each training fold is reduced on its own."
    for classifier, scores in group_by(results.scores, "classifier").items():
        for field, metric in (("accuracy", "Accuracy"), ("macro_f1", "Macro-F1")):
            cells = {}
            for score in scores:
                mean = getattr(score, field)
                deviation = "" if mean is None else f" ± {getattr(score, f'{field}_sd'):.3f}"
                cells[score.case, score.method] = _make_fold_cell(mean, deviation, score.insufficient_folds)
            grid = _build_fold_grid(f"{metric}-{classifier}", f"{metric} of {classifier}", note, cells)
            yield replace(grid, best="highest", deviation_note=" ± is the standard deviation.")
    if cells := {
        (stability.case, stability.method): _make_fold_cell(stability.jaccard, "", stability.insufficient_folds)
        for stability in results.stability
    }:
        note = "Mean Jaccard index of the sets from the training folds."
        yield _build_fold_grid("stability", "Stability", note, cells)


def _make_fold_cell(value: float | None, deviation: str, insufficient_folds: int) -> Cell:
    text, mark = _format_score(value), INVALID_MARK * (insufficient_folds > 0)
    return Cell(text, None if value is None else (value, value), text + deviation + mark, mark)


def _build_fold_grid(name: str, title: str, note: str, cells: Mapping[tuple[str, str], Cell]) -> Grid:
    if any(cell.mark for cell in cells.values()):
        note += " ! marks a figure that includes sets that are not sufficient."
    return Grid(name, title, note, cells, _format_score)


def _format_score(value: float | None) -> str:
    return NO_VALUE if value is None else f"{value:.4f}"
