"""Check satreduce against reference answers: python examples/check_answers.py DIRECTORY [ANSWERS.json]

The answers file maps a table's name to {"file", "hard", "criteria": {criterion: expected}}, where `expected`
may hold `core`, `minimum_size`, `minimum_count`, `count` and `clauses`.
"""

import argparse
import json
import sys
import time
from pathlib import Path

import satreduce as sr


def compute_answer(key, table, criterion, **solver_options):
    """Return the answer that the answers file stores under `key`, or None if it is unproven at the time limit."""
    if key == "core":
        return list(sr.core(table, criterion=criterion))
    if key == "clauses":
        return sr.formula(table, criterion=criterion).clause_count
    if key == "minimum_size":
        best = sr.minimum_reduct(table, criterion=criterion, **solver_options)
        return best.size if best.status == "optimal" else None
    result = sr.count_reducts(table, criterion=criterion, minimum=key == "minimum_count", **solver_options)
    return result.count if result.complete else None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("answers", type=Path, nargs="?", help="default: answers.json in the directory")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="check only these tables")
    parser.add_argument("--engine", default="auto")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--time-limit", type=float, default=60)
    args = parser.parse_args()
    answers = json.loads((args.answers or args.directory / "answers.json").read_text(encoding="utf-8"))
    solver_options = {"engine": args.engine, "jobs": args.jobs, "time_limit": args.time_limit}
    matches = []
    for name, entry in answers.items():
        if args.only and name not in args.only:
            continue
        table = sr.read_table(args.directory / entry["file"])
        for criterion, expected in entry["criteria"].items():
            notes = []
            for key in filter(expected.__contains__, ("core", "minimum_size", "minimum_count", "count", "clauses")):
                start_time = time.perf_counter()
                actual = compute_answer(key, table, criterion, **solver_options)
                notes.append(f"{key} {time.perf_counter() - start_time:.3f} s")
                matches.append(actual == expected[key])
                if actual != expected[key]:
                    notes.append(f"MISMATCH: got {actual}, expected {expected[key]}")
            print(f"{name} {criterion}: {', '.join(notes) or 'no reference answer'}", flush=True)
    print(f"{matches.count(True)} answers matched, {matches.count(False)} did not")
    return 0 if all(matches) else 1


if __name__ == "__main__":
    sys.exit(main())
