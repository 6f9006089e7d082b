"""Learn a small rule set from a table, store it, and classify new rows.

    python examples/learn_rules.py [TABLE NEW_ROWS]

It writes `rules.json`, which `satreduce predict` reads too. The default data is synthetic.
"""

import sys
from pathlib import Path

import satreduce as sr

DATA_DIRECTORY = Path(__file__).parent / "data"

training_path, new_rows_path = sys.argv[1:] or [DATA_DIRECTORY / "clinic.csv", DATA_DIRECTORY / "new_patients.csv"]
rules = sr.decision_rules(sr.read_table(training_path), cover=True, min_support=3, discretize="mdl")
rules.write("rules.json")

print(rules, end="\n\n")
print(sr.predict("rules.json", new_rows_path))
