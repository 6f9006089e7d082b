"""Find the lowest-cost tests that diagnose as well as all tests, their alternatives, and the loss at lower costs.

    python examples/cheapest_tests.py [TABLE COSTS]

It writes the plot `tradeoff.png`. The default data is synthetic.
"""

import sys
from pathlib import Path

import satreduce as sr

DATA_DIRECTORY = Path(__file__).parent / "data"

table_path, costs_path = sys.argv[1:] or [DATA_DIRECTORY / "clinic.csv", DATA_DIRECTORY / "test_costs.csv"]
table, options = sr.read_table(table_path), {"costs": sr.read_costs(costs_path), "discretize": "mdl"}

print(sr.minimum_reduct(table, **options), end="\n\n")
print(sr.best_reducts(table, limit=5, **options), end="\n\n")
print(curve := sr.tradeoff(table, **options))
curve.write("tradeoff.png")
