"""Plots a trade-off with Matplotlib."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from satreduce.text.fonts import FontFallback

# Distinguishable with any colour vision deficiency.
_BEST_COLOUR, _GREEDY_COLOUR, _MARK_COLOUR = "#0072b2", "#e69f00", "#d55e00"


def plot_tradeoff(result: Any, measure: str) -> Figure:
    """Plot a `TradeoffResult`, whose measure has the label `measure`."""
    scored = [point for point in result.points if point.accuracy is not None]
    figure = Figure(figsize=(6.4, 7.6 if scored else 4), layout="constrained")
    panels = figure.subplots(1 + bool(scored), sharex=result.cost_points is None, squeeze=False)[:, 0]
    x_field = "size" if result.cost_points is None else "cost"
    _plot_measure(panels[0], measure, result.cost_points or result.points, result.greedy, x_field)
    fonts = FontFallback([result.table])
    panels[0].set_title(fonts.format_label(result.table), family=fonts.families, parse_math=False, usetex=False)
    if scored:
        _plot_accuracy(panels[1], scored, result)
    for axes, is_cost in zip(panels, (x_field == "cost", False), strict=False):
        axes.set_xlabel("cost" if is_cost else "attributes")
        axes.xaxis.set_major_locator(MaxNLocator(integer=not is_cost, steps=[1, 2, 5, 10]))
        axes.xaxis.set_tick_params(labelbottom=True)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="0.92")
        axes.legend(frameon=False)
    return figure


def _plot_accuracy(axes: Axes, points: Sequence[Any], result: Any) -> None:
    sizes, accuracies = [point.size for point in points], [point.accuracy for point in points]
    errors = [point.accuracy_std / math.sqrt(result.folds) for point in points]
    label = "best set of each fold, with the standard error"
    axes.errorbar(sizes, accuracies, errors, fmt="o-", color=_BEST_COLOUR, markersize=5, capsize=3, label=label)
    if result.full_accuracy is not None:
        axes.axhline(result.full_accuracy, color="0.45", linestyle=":", label="all attributes")
    if (size := result.recommended_size) is not None:
        label = "smallest size within one standard error"
        axes.plot(size, accuracies[sizes.index(size)], "*", color=_MARK_COLOUR, markersize=16, zorder=4, label=label)
    axes.set_ylabel(f"held-out accuracy, {result.folds} folds")


def _plot_measure(axes: Axes, measure: str, best: Sequence[Any], greedy: Sequence[Any], x_field: str) -> None:
    """Plot the `best` and `greedy` curves, which hold `TradeoffPoint` objects, against their "size" or "cost"."""

    def get_coordinates(points: Sequence[Any], *y_fields: str) -> list[list[float]]:
        return [[float(getattr(point, field)) for point in points] for field in (x_field, "value", *y_fields)]

    # Against cost, a curve is a step function, since no better set lies between two points.
    plot_curve = partial(axes.plot, drawstyle="steps-post" if x_field == "cost" else "default")
    plot_curve(*get_coordinates(greedy), "s--", color=_GREEDY_COLOUR, markersize=4, label="forward selection")
    plot_curve(*get_coordinates(best), color=_BEST_COLOUR)
    proven = [point for point in best if point.status == "optimal"]
    axes.plot(*get_coordinates(proven), "o", color=_BEST_COLOUR, markersize=5, label="best, proven")
    if unproven := [point for point in best if point.status != "optimal"]:
        x, y, upper_bounds = get_coordinates(unproven, "upper_bound")
        axes.vlines(x, y, upper_bounds, _BEST_COLOUR, alpha=0.25, linewidth=4, label="where the best may lie")
        axes.plot(x, y, "o", color=_BEST_COLOUR, markerfacecolor="white", markersize=5, label="best so far")
    axes.set(ylabel=f"share of the whole table's {measure}", ylim=(-0.03, 1.03))
