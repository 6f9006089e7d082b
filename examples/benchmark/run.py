"""Regenerate the measured figures of docs/performance.md and docs/heuristic-results.md, as Markdown.

    python examples/benchmark/run.py TABLES_DIRECTORY [--jobs NAME...] [--smoke]

Linux only. Install the extras `peers`, `study` and `cluster`. A job whose peer or input is missing is skipped. The exit
status is 1 if a job fails, which includes two exact tools that disagree.
"""

import argparse
import multiprocessing
import os
import platform
import re
import sys
from importlib import metadata
from pathlib import Path

import generated
from jobs import (
    classification,
    cuts,
    definitions,
    distances,
    grid,
    heuristics,
    noisy_data,
    other_tools,
    release,
    resources,
    search,
    simulation,
)
from markdown_output import print_block
from settings import DISTANCE_MODELS, EPSILON, MissingRequirementError, Settings

import satreduce as sr

# In the order of the pages. A job takes the `Settings`, and yields paragraphs (strings) and tables (lists of rows).
JOBS = {
    "tables": resources.describe_tables,
    "minimum": other_tools.compare_minimum,
    "engines": other_tools.compare_engines,
    "count": other_tools.compare_counting,
    "write": other_tools.compare_writing,
    "scikit-rough": other_tools.compare_scikit_rough,
    "partition": other_tools.compare_keys,
    "exact": distances.compare_cp_sat,
    "approximate": distances.compare_enumeration,
    "r": distances.compare_r,
    "greedy": distances.compare_numpy,
    "frlearn": distances.compare_fuzzy_rough_learn,
    "distance-times": distances.time_minima,
    "short-limits": distances.compare_epsilons,
    "grid": grid.solve_grid,
    "held-out-grid": grid.solve_held_out_grid,
    "tall": grid.solve_tall_tables,
    "nearest": grid.compare_nearest_rows,
    "min-distance": definitions.compare_min_distance,
    "non-monotone": definitions.compare_non_monotone,
    "cuts": cuts.bound_minimum_cuts,
    "greedy-cuts": cuts.compare_greedy_cuts,
    "wide": search.time_wide_tables,
    "sparse": search.bound_sparse_tables,
    "pace": search.compare_highs,
    "cluster": search.time_cluster,
    "simulate": simulation.simulate_clusters,
    "verify": search.time_certificates,
    "select": noisy_data.score_selectors,
    "noise": noisy_data.score_noisy_rules,
    "ripper": noisy_data.compare_ripper,
    "classify": classification.score_classifiers,
    "classes": classification.score_reduct_ranking,
    "timings": classification.time_queries,
    "scale": resources.measure_scaling,
    "variants": resources.time_variants,
    "commands": resources.time_commands,
    "startup": resources.time_startup,
    "overhead": resources.time_study_overhead,
    "clock": resources.calibrate_work_clock,
    "heuristics": heuristics.compare_nominal_sizes,
    "distance-heuristics": heuristics.compare_distance_sizes,
    "release": release.compare_releases,
}
LIBRARIES = """satreduce numba numpy pyarrow python-sat highspy scipy scikit-learn distributed ortools desbordante
    fuzzy-rough-learn wittgenstein"""


def build_parser():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("tables_directory", nargs="?", type=Path, metavar="TABLES_DIRECTORY", help="CSV tables, decision last")
    add("--jobs", nargs="+", choices=JOBS, default=JOBS, metavar="NAME", help="run only these jobs")
    add("--list", action="store_true", help="list the jobs and exit")
    add("--output", type=Path, metavar="FILE", help="write to FILE instead of standard output")
    add("--plot", type=Path, metavar="FILE", help="where the job `minimum` draws its plot")
    add("--smoke", action="store_true", help="run each job briefly; the figures mean nothing")
    add("--only", nargs="+", metavar="NAME", help="read only these tables and PACE instances")
    add("--limit", type=float, metavar="SECONDS", help="replace each job's time limit")
    add("--wide", type=Path, metavar="DIRECTORY", help="the ASU benchmark's .mat tables")
    add("--pace", type=Path, metavar="DIRECTORY", help="PACE 2025's .hgr instances")
    add("--scikit-rough", metavar="PYTHON", help="the interpreter of an environment with scikit-rough")
    add("--release", metavar="PYTHON", help="the interpreter of an environment with another release")
    return parser


def describe_machine():
    cpu_info = Path("/proc/cpuinfo").read_text()
    processor = match[1] if (match := re.search(r"model name\s*: (.*)", cpu_info)) else platform.machine()
    vector_extension = "AVX-512" if "avx512f" in cpu_info else "AVX2" if "avx2" in cpu_info else "no AVX2"
    installed = {each.name: each.version for each in reversed(list(metadata.distributions()))}
    versions = ", ".join(f"{name} {installed[name]}" for name in LIBRARIES.split() if name in installed)
    machine = f"{processor}, {vector_extension}, {os.process_cpu_count()} cores"
    return f"Machine: {machine}. Python {platform.python_version()}, {versions}."


def warm_up():
    """Load the solver's kernels and lazy imports, so that no timing includes them."""
    table = generated.make_sparse_table(20, 90, 0.02, 0)
    sr.minimum_reduct(table, engine="maxsat", jobs=1)
    sr.count_reducts(table, jobs=1)
    sr.heuristic_reduct(table, "frequency")
    table = generated.make_gaussian_table(60, 8, 0)
    for options in (*DISTANCE_MODELS.values(), EPSILON):
        sr.minimum_reduct(table, jobs=1, **options)
        sr.heuristic_reduct(table, "quickreduct", **options)


def run_job(name, settings):
    try:
        for block in JOBS[name](settings):
            print_block(block)
    except MissingRequirementError as error:
        print_block(f"Skipped: needs {error}.")


def main():
    parser = build_parser()
    settings = parser.parse_args(namespace=Settings())
    if settings.list:
        for name, job in JOBS.items():
            print(f"{name:20} {job.__doc__.splitlines()[0]}")
        return 0
    if not (settings.tables_directory and settings.tables_directory.is_dir()):
        parser.error("TABLES_DIRECTORY must be a directory")
    if settings.output:
        sys.stdout = settings.output.open("w", encoding="utf-8")
    print_block("# Smoke test: the figures mean nothing" if settings.smoke else "# Benchmark")
    print_block(describe_machine())
    warm_up()
    failed_jobs = []
    for name in settings.jobs:
        print_block(f"## Job `{name}`")
        # In a process of its own, a job leaves no threads, patches or memory for the next, and may crash.
        process = multiprocessing.get_context("fork").Process(target=run_job, args=(name, settings))
        process.start()
        process.join()
        if process.exitcode:
            failed_jobs.append(name)
            print_block("Failed: see standard error.")
    return f"These jobs failed: {', '.join(failed_jobs)}" if failed_jobs else 0


if __name__ == "__main__":
    sys.exit(main())
