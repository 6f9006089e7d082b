"""Print the best time of each task of the job `release`, as JSON. Any release can run it: it uses only public names."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

from timing import time_call

import satreduce as sr

_MIN_TOTAL_SECONDS, _LONG_CALL_SECONDS = 0.15, 2
_WEATHER_PATH = Path(__file__).parents[1] / "weather.csv"


def select_all(table):
    return table.attributes


def iter_tasks(paths, query_tables, minima):
    """Yield (label, function): many queries on each of `query_tables`, and a minimum for each entry of `minima`."""
    for name in query_tables:
        table = sr.read_table(paths[name])
        queries = {
            "minimum": sr.minimum_reduct,
            "core": sr.core,
            "count": partial(sr.count_reducts, max_size=4),
            "check": partial(sr.check_reduct, attributes=table.attributes[:3]),
            "frequency": partial(sr.heuristic_reduct, method="frequency"),
            "quickreduct": partial(sr.heuristic_reduct, method="quickreduct"),
            "entropy": partial(sr.conditional_entropy, attributes=table.attributes[:3]),
            "degree": partial(sr.dependency_degree, attributes=table.attributes[:3]),
            "compare": sr.compare,
        }
        if name in ("zoo", "mushroom"):
            queries |= {
                "all": lambda table: list(sr.iter_reducts(table)),
                "wildcard": partial(sr.minimum_reduct, missing="wildcard"),
                "costs": partial(sr.minimum_reduct, costs={table.attributes[0]: 3}),
                "formula": lambda table: sr.formula(table).to_text(),
                "rules": sr.decision_rules,
                "certificate": lambda table: sr.verify_certificate(sr.certify_minimum(table).certificate, table),
            }
        yield f"read {name}", partial(sr.read_table, paths[name])
        yield from ((f"{label} {name}", partial(query, table)) for label, query in queries.items())
    for name, options in minima:
        yield f"minimum {name} {options}", partial(sr.minimum_reduct, sr.read_table(paths[name]), **options)
    for seed_count in (1, 500):
        yield f"user's method, seeds={seed_count}", partial(sr.compare, _WEATHER_PATH, select_all, seeds=seed_count)
    for command in ("--help", "minimum T --certificate c.json", "verify c.json T", "minimum T", "compare T"):
        arguments = [_WEATHER_PATH if word == "T" else word for word in command.split()]
        yield f"satreduce {command}", partial(subprocess.check_output, [sys.executable, "-m", "satreduce", *arguments])


def measure_best_seconds(function):
    """Repeat `function` unless its first call is long. That call may load kernels, so the total excludes it."""
    times = [time_call(function).seconds]
    while times[0] < _LONG_CALL_SECONDS and sum(times[1:]) < _MIN_TOTAL_SECONDS:
        times.append(time_call(function).seconds)
    return min(times)


if __name__ == "__main__":
    print(json.dumps({label: measure_best_seconds(task) for label, task in iter_tasks(*json.loads(sys.argv[1]))}))
