"""Write the example study's tables: random rows, whose decision follows a rule on a few attributes."""

import csv
import random
from pathlib import Path

# Each table's row count, attribute count, values per attribute, and decision as a function of the row `a`.
TABLES = {
    "parity": (60, 10, 2, lambda a: (a[2] + a[5] + a[8]) % 2),
    "majority": (60, 12, 2, lambda a: sum(a[1:10:2]) >= 3),
    "multiplexer": (70, 11, 2, lambda a: a[4 + 2 * a[9] + a[1]]),
    "equality": (50, 10, 3, lambda a: a[3] == a[6] or a[7] == 0),
    "threshold": (50, 9, 4, lambda a: a[0] + a[4] + a[5] > 4),
    "largest": (50, 12, 3, lambda a: max(a[2], a[9]) - min(a[7], a[10]) > 0),
}

if __name__ == "__main__":
    output_directory = Path(__file__).parent / "tables"
    output_directory.mkdir(exist_ok=True)
    for name, (row_count, attribute_count, value_count, rule) in TABLES.items():
        rng = random.Random(name)
        with open(output_directory / f"{name}.csv", "w", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow([*(f"a{number}" for number in range(1, attribute_count + 1)), "class"])
            for _ in range(row_count):
                row = [rng.randrange(value_count) for _ in range(attribute_count)]
                writer.writerow([*row, "yes" if rule(row) else "no"])
