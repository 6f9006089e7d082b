"""Draw the figures of a report with matplotlib."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from satreduce.study.report.formatting import describe_reported_seconds, get_objective_name
from satreduce.study.report.sweep_plots import MARKERS, WIDTH_INCHES, LabelFormatter, iter_sweep_figures
from satreduce.study.statistics.results import Ranking, RunResult, StudyResults
from satreduce.study.statistics.scoring import group_by
from satreduce.text.fonts import FontFallback

# Labels are user text, and must not be parsed as math. SVG keeps text as text, so the browser chooses the fonts.
_STYLE = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "satreduce",
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@dataclass(frozen=True)
class Plot:
    """One figure, rendered as SVG for the HTML page and as PDF for LaTeX. `name` is its file stem."""

    name: str
    caption: str
    svg: bytes
    pdf: bytes


def draw_plots(results: StudyResults) -> list[Plot]:
    """Render every figure of `results`. The files have no timestamps, so they are reproducible."""
    plots = []
    fonts = FontFallback([summary.method for summary in results.summary] + [table.table for table in results.tables])
    with matplotlib.rc_context(_STYLE | {"font.family": [*fonts.families, "sans-serif"]}):  # type: ignore[arg-type]
        for name, caption, axes in _iter_figures(results, fonts.format_label):
            svg, pdf = io.BytesIO(), io.BytesIO()
            figure = axes.figure
            assert isinstance(figure, Figure)
            bounding_box = figure.get_tightbbox().padded(0.08)
            figure.savefig(svg, format="svg", bbox_inches=bounding_box, metadata={"Date": None})
            figure.savefig(pdf, format="pdf", bbox_inches=bounding_box, metadata={"CreationDate": None})
            plots.append(Plot(name, caption, svg.getvalue(), pdf.getvalue()))
    return plots


def _iter_figures(results: StudyResults, format_label: LabelFormatter) -> Iterator[tuple[str, str, Axes]]:
    """Yield (name, caption, axes) for each figure."""
    runs_by_method: dict[str, list[RunResult]] = {summary.method: [] for summary in results.summary}
    runs_by_method |= group_by(results.runs, "method")
    caption = (
        "Gaps of valid sets and possible sizes to proven minima. A dot's area counts runs, and the bar is the mean."
    )
    yield "gap", caption, _draw_gaps(runs_by_method, get_objective_name(results), format_label)
    if any(run.is_admissible and run.seconds for run in results.runs):
        caption = "Valid sets and possible sizes against time. A large mark is a method's mean size at its median time."
        caption += describe_reported_seconds(results)
        yield "size-time", caption, _draw_size_against_time(runs_by_method, results, format_label)
    yield from iter_sweep_figures(results, format_label)
    for ranking in results.statistics:
        if ranking.critical_difference is not None:
            caption = f"Mean ranks by {ranking.measure}. A bar joins methods within the critical difference."
            yield f"critical-difference-{ranking.measure}", caption, _draw_critical_difference(ranking, format_label)


def _make_axes(height: float, width: float) -> Axes:
    return Figure(figsize=(width, height)).add_subplot()


def _draw_gaps(runs_by_method: Mapping[str, Sequence[RunResult]], objective: str, format_label: LabelFormatter) -> Axes:
    axes = _make_axes(0.7 + 0.32 * len(runs_by_method), WIDTH_INCHES - 1)
    max_gap = 1.0
    for index, runs in enumerate(runs_by_method.values()):
        if gaps := [float(run.gap) for run in runs if run.gap is not None and run.is_admissible]:
            values, counts = np.unique(gaps, return_counts=True)
            areas = counts * 240 / max(len(runs), 6)
            axes.scatter(values, [index] * len(values), areas, f"C{index % 10}", alpha=0.7, linewidths=0)
            axes.vlines(fmean(gaps), index - 0.35, index + 0.35, "black", linewidth=1.5)
            max_gap = max(max_gap, *gaps)
        else:
            axes.text(0, index, "no proven gap", color="gray", va="center")
    axes.set_yticks(range(len(runs_by_method)), list(map(format_label, runs_by_method)))
    axes.set(xlabel=f"{objective} above the minimum", ylim=(len(runs_by_method) - 0.4, -0.6))
    if max_gap > 30:  # On a linear scale, one outlier would make the small gaps indistinguishable.
        axes.set_xscale("symlog", linthresh=2)
        ticks = [0] + [step * 10**power for power in range(len(str(int(max_gap)))) for step in (1, 2, 5)]
        axes.set_xticks(ticks, list(map(str, ticks)))
        axes.set_xlim(-0.3, max_gap * 1.2)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=objective == "size"))
        axes.set_xlim(-0.05 * max_gap, 1.05 * max_gap)
    axes.grid(axis="x", color="0.9")
    axes.set_axisbelow(True)
    return axes


def _draw_size_against_time(
    runs_by_method: Mapping[str, Sequence[RunResult]], results: StudyResults, format_label: LabelFormatter
) -> Axes:
    axes = _make_axes(3.4, WIDTH_INCHES - 1.4)
    best_sizes = {table.case: max(len(table.attributes), 1) for table in results.tables}
    handles, labels, max_ratio = [], [], 1.0
    for index, (method, runs) in enumerate(runs_by_method.items()):
        if timed_runs := [run for run in runs if run.is_admissible and run.seconds]:
            seconds = [run.seconds or 0 for run in timed_runs]
            size_ratios = [max(float(run.size or 0), 1) / best_sizes[run.case] for run in timed_runs]
            colour, marker = f"C{index % 10}", MARKERS[index % len(MARKERS)]
            axes.scatter(seconds, size_ratios, 12, colour, marker=marker, alpha=0.35, linewidths=0)
            centre = median(seconds), fmean(size_ratios)
            handles.append(axes.scatter(*centre, 70, colour, marker=marker, edgecolors="black", zorder=3))
            labels.append(f" {format_label(method)}")  # A legend omits a label that starts with an underscore.
            max_ratio = max(max_ratio, *size_ratios)
    axes.set(xscale="log", xlabel="seconds", ylabel="size / size of the best known reduct")
    if max_ratio > 5:
        axes.set_yscale("log", base=2)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
    low, high = axes.get_xlim()
    axes.set_xlim(10 ** np.floor(np.log10(low)), 10 ** np.ceil(np.log10(high)))
    axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return axes


def _draw_critical_difference(ranking: Ranking, format_label: LabelFormatter) -> Axes:
    """Draw a critical difference diagram: the rank axis on top, the better methods left, and the others right."""
    assert ranking.critical_difference is not None
    methods = sorted(ranking.mean_ranks, key=ranking.mean_ranks.__getitem__)
    ranks, method_count = sorted(ranking.mean_ranks.values()), len(methods)
    # Each bar joins a maximal group of methods, from `first` to `last`, whose ranks are within the critical difference.
    last_indices = np.searchsorted(ranks, np.array(ranks) + ranking.critical_difference) - 1
    previous_last = [0, *last_indices[:-1]]
    groups = [(first, last) for first, last in enumerate(last_indices) if last > max(first, previous_last[first])]
    label_depth, left_count = 0.9 + 0.4 * len(groups), (method_count + 1) // 2
    axes = _make_axes(0.28 * (label_depth + left_count + 1), WIDTH_INCHES - 2)
    for index, (method, rank) in enumerate(zip(methods, ranks, strict=True)):
        is_left = index < left_count
        edge, depth = (
            (0.8, label_depth + index) if is_left else (method_count + 0.2, label_depth + method_count - 1 - index)
        )
        axes.plot([rank, rank, edge], [0, depth, depth], color="0.3", linewidth=0.8, clip_on=False)
        text = f" {format_label(method)} ({rank:.4g}) "
        axes.text(edge, depth, text, ha="right" if is_left else "left", va="center")
    for level, (first, last) in enumerate(groups):
        axes.plot([ranks[first], ranks[last]], [0.45 + 0.4 * level] * 2, color="C0", linewidth=3, clip_on=False)
    axes.plot([1, 1 + ranking.critical_difference], [-1.5] * 2, "|-", color="black", clip_on=False)
    axes.text(1, -1.8, f"critical difference {ranking.critical_difference:.4g}")
    axes.set(xlim=(1, method_count), ylim=(label_depth + left_count - 0.5, 0), yticks=[])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, nbins=12))
    axes.xaxis.tick_top()
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set_visible(True)
    return axes
