"""Compare a Euclidean reducer of your own with the optimum and two baselines, over a sweep of radii.

    python examples/radius_sweep.py [TABLE...]

It writes the report to the directory `sweep`, and needs the extra `study`. Tables may be MATLAB files.
"""

import sys
from pathlib import Path

import numpy as np

import satreduce as sr

DATA_DIRECTORY = Path(__file__).parent / "data"


def eliminate_backward(table, options):
    """Delete attributes one at a time, while the dependency degree stays that of all attributes."""
    compute_degree = sr.evaluator(table, **options)
    selected = np.ones(len(table.attributes), bool)
    full_degree = compute_degree(selected)
    while True:
        # Each row is `selected` without one of its attributes.
        candidates = (selected & ~np.eye(len(selected), dtype=bool))[selected]
        sufficient = candidates[compute_degree(candidates) >= full_degree]
        if not len(sufficient):
            return selected
        selected = sufficient[0]


study = sr.compare(
    sys.argv[1:] or [DATA_DIRECTORY / "rings.mat", DATA_DIRECTORY / "blobs.csv"],
    [eliminate_backward, "quickreduct", "genetic"],
    metric="euclidean",
    radius=[0.05, 0.1, 0.15, 0.2, 0.25],
    classifiers="knn",
    report="sweep",
)
print(study)
