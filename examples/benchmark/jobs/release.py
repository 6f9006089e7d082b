"""This installation against another release, for maintainers. The results do not go in the manual."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

from settings import EPSILON, EUCLIDEAN, FUZZY, NOMINAL_TABLES, NUMERIC_TABLES, WIDE_TABLES, get_table_options, require

_WORKER_PATH = Path(__file__).parents[1] / "release_worker.py"


def compare_releases(settings):
    """Public calls and commands against another installed release; not for the manual."""
    other_python = require(settings.release, "--release PYTHON")
    query_tables = settings.select_tables("zoo mushroom promoters connect-4")
    minima = [(name, get_table_options(name)) for name in settings.select_tables(WIDE_TABLES)]
    minima += [(name, EPSILON) for name in settings.select_tables(NOMINAL_TABLES)]
    minima += [(name, options) for name in settings.select_tables(NUMERIC_TABLES) for options in (EUCLIDEAN, FUZZY)]
    request = json.dumps([settings.paths, query_tables, minima], default=str)
    # PYTHONPATH could make the other interpreter import this checkout.
    installations = (other_python, os.environ | {"PYTHONPATH": ""}), (sys.executable, None)
    runs = []
    with tempfile.TemporaryDirectory() as directory:
        for python, environment in installations * (1 if settings.smoke else 3):  # Alternating evens out drift.
            output = subprocess.check_output([python, _WORKER_PATH, request], cwd=directory, env=environment)
            runs.append(json.loads(output))
    rows, ratios = [("Task", "Other, ms", "This, ms", "This / other")], []
    for task in runs[0]:
        other_seconds, our_seconds = (min(run[task] for run in runs[start::2]) for start in (0, 1))
        ratios.append(our_seconds / other_seconds)
        rows.append((task, f"{1000 * other_seconds:.2f}", f"{1000 * our_seconds:.2f}", f"{ratios[-1]:.2f}"))
    yield [*rows, ("Geometric mean", "", "", f"{geometric_mean(ratios):.2f}")]
