"""Plot a covering graph with matplotlib: every edge of a small graph, or a summary of a large one."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from satreduce.solver.cnf.masks import count_bits, to_bool_matrix
from satreduce.text.fonts import FontFallback
from satreduce.text.printing import format_count, format_number
from satreduce.views.covering import CoveringAnalysis

# The colours are distinguishable with any colour vision deficiency, and in greyscale.
_COVER_COLOUR, _CORE_COLOUR, _DISJOINT_COLOUR = "#0072b2", "#003a5c", "#e69f00"
_DEFAULT_COLOUR, _TEXT_COLOUR = "#b4b9bf", "#22262a"
_MAX_NODES_PER_SIDE, _MAX_EDGES = 45, 220  # A larger graph is drawn as a summary.
_SUMMARY_ATTRIBUTES, _SUMMARY_CLAUSES, _MAX_COVER_SHOWN = 28, 60, 40
_INCHES_PER_LINE = 0.27


class _GraphPlotter:
    """Draws the figure of `analysis`. An `attribute` is an index into `names`."""

    def __init__(self, analysis: CoveringAnalysis) -> None:
        self.analysis, self.names, self.cnf = analysis, analysis.formula.attributes, analysis.formula._cnf
        self.degrees = count_bits(self.cnf.transpose())
        self.cover, self.core = set(analysis.cover), set(analysis.core)
        self.fonts = FontFallback([analysis.table, *self.names])
        literal_text = {"parse_math": False, "usetex": False}  # Names must not be interpreted as TeX.
        self.style: dict[str, Any] = {"family": self.fonts.families, "color": _TEXT_COLOUR, **literal_text}
        self.used = np.flatnonzero(self.degrees).tolist()  # The attributes that are in a clause.

    def get_colour(self, attribute: int) -> str:
        name = self.names[attribute]
        return _CORE_COLOUR if name in self.core else _COVER_COLOUR if name in self.cover else _DEFAULT_COLOUR

    def format_label(self, attribute: int) -> str:
        name, costs = self.names[attribute], self.analysis.formula.costs
        return self.fonts.format_label(name) + (f" (cost {format_number(costs[name])})" if costs else "")

    def add_title(self, figure: Figure) -> None:
        analysis = self.analysis
        size = format_count(len(analysis.cover), "attribute")
        size += "" if analysis.cost is None else f", cost {format_number(analysis.cost)}"
        cover = f"Minimum cover: {size}"
        if analysis.status != "optimal":
            cover = f"Best cover so far: {size}; the minimum is at least {format_number(analysis.lower_bound)}"
        totals = f"{format_count(analysis.clause_count, 'clause')} on {format_count(len(self.used), 'attribute')}"
        if analysis.unused:
            totals += f", {len(analysis.unused):,} more in no clause"
        heading = f"{self.fonts.format_label(analysis.table)} ({analysis.criterion}): {totals}\n{cover}"
        figure.suptitle(heading, fontsize=11, linespacing=1.5, **self.style)

    def add_legend(self, figure: Figure, *extra_keys: tuple[str, str, str], show_core: bool = True) -> None:
        """Add the legend. Each of `extra_keys` is a label, a marker and a colour."""
        keys = [("core", "o", _CORE_COLOUR)] if show_core and self.core else []
        keys += [("in the cover", "o", _COVER_COLOUR), ("not in the cover", "o", _DEFAULT_COLOUR), *extra_keys]
        handles = [Line2D([], [], ls="", marker=marker, color=colour, label=text) for text, marker, colour in keys]
        figure.legend(handles=handles, loc="outside lower center", ncols=len(keys), frameon=False, fontsize=9)

    def draw_full_graph(self) -> Figure:
        """Draw every edge, with the attributes on the left and the clauses on the right."""
        analysis, incidence = self.analysis, to_bool_matrix(self.cnf.masks, len(self.names))
        height = max(len(self.used), len(incidence), 3)
        figure = Figure(figsize=(8.5, 1.3 + _INCHES_PER_LINE * height), layout="constrained")
        axes = figure.add_subplot(xlim=(-0.03, 1.03), ylim=(1, 0))
        axes.set_axis_off()
        attribute_ys, clause_ys = self._compute_layout(incidence)
        for in_cover, colour, line_width in ((False, _DEFAULT_COLOUR, 0.7), (True, _COVER_COLOUR, 1.3)):
            edges = [
                ((0, attribute_ys[attribute]), (1, clause_ys[clause]))
                for clause, attribute in np.argwhere(incidence)
                if (self.names[attribute] in self.cover) == in_cover
            ]
            axes.add_collection(LineCollection(edges, colors=colour, lw=line_width))
        style: Any = self.style | {"va": "center", "fontsize": 9, "textcoords": "offset points"}
        for attribute in self.used:
            axes.plot(0, attribute_ys[attribute], "o", color=self.get_colour(attribute), ms=10)
            axes.annotate(self.format_label(attribute), (0, attribute_ys[attribute]), (-10, 0), ha="right", **style)
        for clause, rows in enumerate(analysis.formula.row_pairs):
            colour = _DISJOINT_COLOUR if clause + 1 in analysis.disjoint_clauses else _DEFAULT_COLOUR
            axes.plot(1, clause_ys[clause], "s", color=colour, ms=8)
            text = f"clause {clause + 1}" + (f": rows {rows[0]} and {rows[1]}" if rows else "")
            axes.annotate(text, (1, clause_ys[clause]), (10, 0), ha="left", **style)
        if len(incidence):
            bound = f"disjoint clauses (lower bound {format_number(analysis.disjoint_bound)})"
            self.add_legend(figure, (bound, "s", _DISJOINT_COLOUR))
        else:
            axes.text(0.5, 0.5, "There are no clauses, so the empty set is the one reduct.", ha="center")
        return figure

    def _compute_layout(self, incidence: Any) -> tuple[Any, Any]:
        """Return the y coordinates of the attributes and of the clauses, by the barycentre heuristic.

        `incidence` is a matrix of clauses by attributes. Components stay contiguous, and within each, the nodes of
        each side are repeatedly sorted by the mean coordinate of their neighbours.
        """
        component_by_name = {name: index for index, names in enumerate(self.analysis.components) for name in names}
        edges = incidence[:, self.used].astype(float)
        components = np.array([component_by_name[self.names[attribute]] for attribute in self.used])
        attribute_ys, clause_ys = np.zeros(len(self.names)), np.linspace(0, 1, len(incidence))

        def space_evenly(means: Any, components: Any) -> Any:
            return (np.argsort(np.lexsort((means, components))) + 0.5) / len(means)

        for _ in range(12 if self.used else 0):
            attribute_ys[self.used] = used_ys = space_evenly(clause_ys @ edges / edges.sum(axis=0), components)
            clause_ys = space_evenly(edges @ used_ys / edges.sum(axis=1), components[edges.argmax(axis=1)])
        return attribute_ys, clause_ys

    def draw_summary(self) -> Figure:
        """Draw three panels: the edges of the shortest clauses, the attribute degrees, and the clause lengths.

        The attributes shown are those of the cover, followed by the other attributes of highest degree.
        """
        # A core attribute is only in its unit clause, so it is listed in the heading if there are other clauses.
        skipped = self.core if len(self.core) < len(self.cnf) else set()
        by_degree = sorted(self.used, key=lambda attribute: -self.degrees[attribute])
        candidates = [attribute for attribute in by_degree if self.names[attribute] not in skipped]
        cover = [attribute for attribute in candidates if self.names[attribute] in self.cover]
        others = [attribute for attribute in candidates if self.names[attribute] not in self.cover]
        shown = cover[:_MAX_COVER_SHOWN] + others[: max(_SUMMARY_ATTRIBUTES - len(cover), 8)]
        inches = 0.5 + 0.65 * _INCHES_PER_LINE * len(shown)
        figure = Figure(figsize=(11, inches + 3.2), layout="constrained")
        mosaic: Any = [["edges", "degrees"], ["lengths", "lengths"]]
        panels = figure.subplot_mosaic(mosaic, width_ratios=[3, 1.3], height_ratios=[inches, 1.2])
        self._draw_shortest_clauses(panels["edges"], shown, len(skipped))
        heading = self._format_heading(bool(skipped), len(cover), len(shown), len(candidates))
        panels["edges"].set_title(heading, fontsize=9, loc="left", **self.style)
        self._draw_degrees(panels["degrees"], shown)
        self._draw_clause_lengths(panels["lengths"])
        for axes in panels.values():
            axes.spines[["top", "right"]].set_visible(False)
            axes.tick_params(labelsize=8)
            axes.xaxis.set_major_locator(MaxNLocator(4 if axes is panels["degrees"] else 10, integer=True))
            axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        self.add_legend(figure, show_core=not skipped)
        return figure

    def _format_heading(self, is_core_skipped: bool, cover_size: int, shown_count: int, total_count: int) -> str:
        cover = "the cover" if cover_size <= _MAX_COVER_SHOWN else f"{_MAX_COVER_SHOWN} of the cover"
        heading = f"Drawn: {shown_count:,} of {total_count:,} attributes ({cover}, then the commonest others)"
        if not is_core_skipped:
            return heading
        core = ", ".join(map(self.fonts.format_label, self.analysis.core))
        core = core if len(core) <= 60 else format_count(len(self.core), "attribute")
        return f"In the core, so in the cover too, and not drawn: {core}\n{heading}"

    def _draw_shortest_clauses(self, axes: Axes, shown: list[int], start: int) -> None:
        """Draw a dot for each edge between the `shown` attributes and the clauses from index `start`."""
        incidence = to_bool_matrix(self.cnf.masks[start : start + _SUMMARY_CLAUSES], len(self.names))[:, shown]
        clauses, ys = np.nonzero(incidence)
        axes.scatter(start + clauses + 1, ys, s=22, c=[self.get_colour(shown[y]) for y in ys], lw=0)
        axes.set(xlim=(start + 0.3, start + len(incidence) + 0.7), ylim=(len(shown) - 0.4, -0.6))
        axes.set_yticks(range(len(shown)), list(map(self.format_label, shown)), **self.style)
        suffix = " beyond the core's" if start else ""
        axes.set_xlabel(f"The {format_count(len(incidence), 'shortest clause')}{suffix}; a dot is an edge", fontsize=9)

    def _draw_degrees(self, axes: Axes, shown: list[int]) -> None:
        axes.barh(range(len(shown)), self.degrees[shown], color=list(map(self.get_colour, shown)), height=0.7)
        axes.set(ylim=(len(shown) - 0.4, -0.6), yticks=[])
        axes.set_xlabel(f"Clauses touched, of {len(self.cnf):,}", fontsize=9)

    def _draw_clause_lengths(self, axes: Axes) -> None:
        lengths = self.cnf.get_lengths()
        bin_width = int(np.ptp(lengths)) // 80 + 1
        bin_edges = np.arange(lengths.min() - 0.5, lengths.max() + bin_width, bin_width).tolist()
        axes.hist(lengths, bin_edges, color=_DEFAULT_COLOUR, rwidth=0.9)
        axes.set_xlabel("Attributes in a clause", fontsize=9)
        axes.set_ylabel("Clauses", fontsize=9)


def draw_graph(analysis: CoveringAnalysis) -> Figure:
    """Return the figure of the full graph if it is small, or else of its summary."""
    plotter = _GraphPlotter(analysis)
    node_count = max(len(plotter.used), analysis.clause_count)
    is_small = node_count <= _MAX_NODES_PER_SIDE and analysis.edge_count <= _MAX_EDGES
    figure = plotter.draw_full_graph() if is_small else plotter.draw_summary()
    plotter.add_title(figure)
    return figure
