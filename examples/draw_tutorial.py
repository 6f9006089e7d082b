"""Draw the tutorial's figure: `python examples/draw_tutorial.py docs/images/approximations.png`."""

import sys
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch, Patch

import satreduce as sr

LOWER_COLOUR, BOUNDARY_COLOUR, NEGATIVE_COLOUR = "#9fd3f2", "#fbe0a6", "#e6e8ea"
table = sr.read_table(Path(__file__).parent / "plants.csv")
frame = table.to_frame()

figure = Figure(figsize=(8.4, 2.9), layout="constrained")
for axes, names in zip(figure.subplots(1, 2), (["light"], ["water", "pot"]), strict=True):
    lower = sr.lower_approximation(table, names, decisions="yes")
    boundary = sr.boundary_region(table, names, decisions="yes")
    classes = sr.equivalence_classes(table, names)
    for class_index, rows in enumerate(classes):
        colour = LOWER_COLOUR if rows[0] in lower else BOUNDARY_COLOUR if rows[0] in boundary else NEGATIVE_COLOUR
        axes.add_patch(FancyBboxPatch((class_index - 0.36, -0.4), 0.72, 2.8, "round,pad=0.05", color=colour))
        axes.text(class_index, -0.65, "\n".join(frame.loc[rows[0], names]), ha="center", va="top")
        for offset, row in enumerate(rows):
            fill_colour, text_colour = ("black", "white") if frame.thrives[row] == "yes" else ("white", "black")
            axes.scatter(class_index, 2 - offset, 420, fill_colour, edgecolors="black", zorder=2)
            axes.text(class_index, 2 - offset, row, color=text_colour, ha="center", va="center_baseline")
    axes.set(title=f"Classes of {' and '.join(names)}", xlim=(-0.6, len(classes) - 0.4), ylim=(-1.4, 2.6))
    axes.set_axis_off()
legend_handles = [
    Line2D([], [], marker="o", markersize=10, linestyle="", color="black", label="thrives"),
    Patch(color=LOWER_COLOUR, label="lower approximation"),
    Patch(color=BOUNDARY_COLOUR, label="boundary"),
    Patch(color=NEGATIVE_COLOUR, label="outside the upper approximation"),
]
figure.legend(handles=legend_handles, loc="outside lower center", ncols=4, frameon=False)
figure.savefig(sys.argv[1], dpi=100)
