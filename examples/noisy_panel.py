"""Go from a noisy table to a small panel of columns, its accuracy on held-out rows, and its rules.

    python examples/noisy_panel.py [TABLE]

The decision is the last column. It writes `panel.png` and `panel_rules.json`. The default data is synthetic.
"""

import sys
from pathlib import Path

from sklearn.model_selection import train_test_split

import satreduce as sr

[path] = sys.argv[1:] or [Path(__file__).parent / "data" / "screening.csv"]
frame = sr.read_table(path).to_frame()
decision = frame.columns[-1]
# Every choice below sees only the training rows, so the test rows give an honest accuracy.
training, test = train_test_split(frame, test_size=0.3, random_state=0)

panel = sr.ReductSelector().fit(training.drop(columns=decision), training[decision]).attributes_
print("Panel:", ", ".join(panel), end="\n\n")
table = sr.Table.from_frame(training[[*panel, decision]])

# Would fewer columns do? The panel was chosen on these rows, so compare the sizes, and do not report these accuracies.
curve = sr.tradeoff(table, discretize="mdl", measure="entropy", accuracy=True, time_limit=120)
curve.write("panel.png")
print(curve, end="\n\n")

rules = sr.decision_rules(table, min_confidence="auto")
rules.write("panel_rules.json")
print(*rules.format_lines(), sep="\n", end="\n\n")

print("On the test rows:", *sr.predict(rules, sr.Table.from_frame(test)).format_summary(), sep="\n")
