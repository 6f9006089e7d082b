"""Plot size, cost and accuracy against a swept radius or epsilon, with one panel per table."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import batched
from statistics import fmean
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from satreduce.study.report.formatting import get_objective_name
from satreduce.study.running.methods import BASELINE, MINIMUM
from satreduce.study.statistics.results import CaseResult, StudyResults
from satreduce.study.sweeps import SWEEP_OPTIONS, format_case_label

WIDTH_INCHES = 6.4
MARKERS = "osD^vP<X>*h"
_MAX_COLUMNS, _MAX_PANELS = 3, 12
_OBJECTIVE_NOTE = "A hollow mark includes a set that is not valid, or is an impossible size or an unproven minimum."
_SCORE_NOTE = "A hollow mark includes sets that are not sufficient."
_REFERENCE_STYLES: dict[str, dict[str, Any]] = {
    MINIMUM: {"color": "black", "linewidth": 2.5, "marker": "o", "markersize": 3, "zorder": 1},
    BASELINE: {"color": "0.5", "linestyle": ":"},
}

LabelFormatter = Callable[[str], str]  # Replaces the characters of a label that no font can draw.


class _Observation(NamedTuple):
    result: CaseResult
    curve: str
    value: float
    is_valid: bool  # False draws a hollow marker.


def iter_sweep_figures(results: StudyResults, format_label: LabelFormatter) -> Iterator[tuple[str, str, Axes]]:
    """Yield (name, caption, axes) for each swept option and plotted metric, with at most `_MAX_PANELS` panels each."""
    objective, methods = get_objective_name(results), [summary.method for summary in results.summary]
    observations = [
        _Observation(table, MINIMUM, float(table.upper_bound), table.status == "optimal") for table in results.tables
    ]
    for run in results.runs:
        if run.status == "done":
            observations.append(_Observation(run, run.method, float(getattr(run, objective)), run.is_admissible))
    metrics = {objective: observations}
    for score in results.scores:
        if score.accuracy is not None:
            observations = metrics.setdefault(f"accuracy of {score.classifier}", [])
            observations.append(_Observation(score, score.method, score.accuracy, not score.insufficient_folds))
    for option in SWEEP_OPTIONS:
        if results.is_sweep and len({table.sweep[option] for table in results.tables}) > 1:
            for metric, observations in metrics.items():
                caption = f"Mean {metric} against {option}. {_OBJECTIVE_NOTE if metric == objective else _SCORE_NOTE}"
                for panels in batched(_group_into_panels(observations, option).items(), _MAX_PANELS, strict=False):
                    yield f"{metric}-{option}", caption, _draw_panels(panels, option, metric, methods, format_label)


def _group_into_panels(observations: Iterable[_Observation], option: str) -> dict[str, Any]:
    """Group `observations` in nested dicts: by panel title, then by curve, then by the value of `option`."""
    panels: dict[str, Any] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for observation in observations:
        result = observation.result
        title = format_case_label(result.table, result.sweep | {option: None})
        panels[title][observation.curve][float(result.sweep[option])].append(observation)
    return panels


def _draw_panels(panels: Any, option: str, metric: str, methods: list[str], format_label: LabelFormatter) -> Axes:
    """Draw one figure of `metric` against `option`. `panels` is a sequence of items from `_group_into_panels`."""
    column_count = min(len(panels), 2 if len(panels) == 4 else _MAX_COLUMNS)
    row_count = math.ceil(len(panels) / column_count)
    figure = Figure(figsize=(WIDTH_INCHES, 0.6 + row_count * (3.2, 2.4, 2)[column_count - 1]), layout="constrained")
    handles = {}
    for index, (title, curves) in enumerate(panels):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        for curve, points in curves.items():
            style_index = methods.index(curve) if curve in methods else 0
            colour, marker = f"C{style_index % 10}", MARKERS[style_index % len(MARKERS)]
            style = _REFERENCE_STYLES.get(curve) or {"color": colour, "marker": marker, "markersize": 4, "linewidth": 1}
            means = {x: fmean(observation.value for observation in points[x]) for x in sorted(points)}
            [handles[curve]] = axes.plot(list(means), list(means.values()), **style)
            invalid_xs = [x for x in means if not all(observation.is_valid for observation in points[x])]
            hollow_style: Any = style | {"linestyle": "", "markerfacecolor": "white", "markersize": 6, "zorder": 3}
            axes.plot(invalid_xs, [means[x] for x in invalid_xs], **hollow_style)
        axes.set_title(format_label(title), fontsize=9)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=metric == "size"))
        axes.set_xlabel(option if index + column_count >= len(panels) else "")
        axes.set_ylabel(format_label(metric) if index % column_count == 0 else "")
    labels = [f" {format_label(curve)}" for curve in handles]  # A legend omits a label that starts with an underscore.
    figure.legend(handles.values(), labels, loc="outside upper center", ncols=4, frameon=False)
    figure.draw_without_rendering()  # Compute the layout now, before the figure is cropped.
    return axes
