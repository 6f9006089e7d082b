"""satreduce's own time and memory: the sections "Scale", "Variants" and "Whole commands"."""

import os
import subprocess
import sys
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

import generated
import numpy as np
import pyarrow.csv
from comparison import measure_minimum
from markdown_output import format_range, format_ratio, format_seconds, format_shape, transpose
from timing import measure, time_call

import satreduce as sr
from satreduce.heuristics.registry import METHODS
from satreduce.problem.definition import define_problem
from satreduce.problem.spec import Spec
from satreduce.queries.minimum import MinimumReductQuery, solve_best_effort
from satreduce.runtime.context import SolveContext

_SATREDUCE = sys.executable, "-m", "satreduce"
# The page gives one range for these commands, and a time for each of the others.
_BASIC_COMMANDS = "info,core,minimum,count,all,check,heuristic --method entropy-greedy,formula,reduce -o reduced.csv"
_OTHER_COMMANDS = "verify proof.json", "graph -o view.svg", "compare"
# A child's peak memory starts from its parent's, so the parent must be a small process.
_PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], capture_output=True, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
"""


def describe_tables(settings):
    """The number and sizes of the CSV tables."""
    shapes = [(table.n_rows, len(table.attributes)) for table in settings.iter_tables()]
    rows, attributes = (format_range(counts, separator=" to ") for counts in transpose(shapes))
    yield f"The benchmark uses {len(shapes)} tables, with {rows} rows and {attributes} attributes."


def _time_tasks(table, limit, includes_searches):
    with tempfile.TemporaryDirectory() as directory:
        columns = dict(zip(table.attributes, table.codes, strict=True)) | {"decision": table.decision.codes}
        pyarrow.csv.write_csv(pyarrow.table(columns), path := Path(directory, "table.csv"))
        tasks = {
            "Reading CSV": lambda: sr.read_table(path).n_rows,
            "`core`": lambda: sr.core(table),
            "`check`": lambda: sr.check_reduct(table, table.attributes[:7], time_limit=0).redundant,
        }
        if includes_searches:
            tasks["`minimum`"] = lambda: sr.minimum_reduct(table, jobs=1).size
            tasks |= {method: lambda method=method: sr.heuristic_reduct(table, method).size for method in METHODS}
        return {name: measure(task, limit, min_repeats=2) for name, task in tasks.items()}


def measure_scaling(settings):
    """Time and memory on generated tables of up to 5 million rows."""
    limit, row_count = settings.get_limit(120), 2000 if settings.smoke else 500_000
    base = _time_tasks(generated.make_planted_table(row_count, 40), limit, True)
    wide = _time_tasks(generated.make_planted_table(row_count, 400), limit, False)
    tall = _time_tasks(table := generated.make_planted_table(10 * row_count, 40), limit, True)
    yield f"The generated table is {format_shape(table)}, and takes {table.codes.nbytes >> 20} MB."
    growth_labels = f"Growth from {row_count:,} rows", f"Growth from 40 to 400 attributes, at {row_count:,} rows"
    rows = [("Task", "Time", "Extra MB", *growth_labels)]
    for label, names in ({name: [name] for name in base if name not in METHODS} | {"Heuristics": METHODS}).items():
        seconds = format_range([tall[name].seconds for name in names], format_seconds)
        megabytes = format_range([round(tall[name].megabytes) for name in names])
        row_growth = format_range([tall[name].seconds / base[name].seconds for name in names], format_ratio)
        attribute_growth = format_ratio(wide[label].seconds / base[label].seconds) if label in wide else ""
        rows.append((label, seconds, megabytes, row_growth, attribute_growth))
    yield rows


def _make_cost_options(table):
    costs = np.random.default_rng(0).integers(1, 10, len(table.attributes)).tolist()
    return {"costs": dict(zip(table.attributes, costs, strict=True))}


def _make_require_options(table):
    core = sr.core(table)
    non_core = [name for name in table.attributes if name not in core]
    return {"require": non_core[:1], "forbid": non_core[-1:]}


def _make_dominance_options(table):
    order = {} if table.decision.numeric else {"order": {table.decision.name: sorted(table.decision.values)}}
    return {"dominance": True, "missing": "wildcard"} | order


def time_variants(settings):
    """Minima with wildcards, costs, required attributes, a radius, discretisation and dominance."""
    limit, rows = settings.get_limit(30), [("Variant", "Times")]

    def add_row(label, names, options, missing_fraction=0):
        """`options` may be a function of the table."""
        cells = []
        for table in settings.iter_tables(names):
            name = table.name
            table = generated.add_missing_cells(table, missing_fraction) if missing_fraction else table
            timing = measure_minimum(table, limit, **(options(table) if callable(options) else options))
            cells.append(f"{name} {timing} ({measure_minimum(table, limit)})")
        rows.append((label, ", ".join(cells)))

    add_row("Wildcards", "mushroom soybean-large adult", {"missing": "wildcard"})
    add_row("Wildcards, 5% of cells missing", "mushroom letter adult", {"missing": "wildcard"}, 0.05)
    add_row("Costs of 1 to 9", "dermatology letter", _make_cost_options)
    add_row("One required, one forbidden", "dermatology letter", _make_require_options)
    add_row("Radius 0.1", "sonar ionosphere spambase", {"radius": 0.1})
    add_row("`mdl`", "sonar spambase", {"discretize": "mdl"})
    add_row("Dominance", "breast-w letter", _make_dominance_options)
    [table] = settings.iter_tables("mushroom")
    yield [*rows, ("Shortest rules", f"mushroom {measure(lambda: sr.decision_rules(table, jobs=1).count, limit)}")]


def _run_command(*command, **options):
    process = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert process.returncode in (0, 1), process.stderr  # 1 is a negative answer, not an error.
    return process.returncode


def time_commands(settings):
    """Whole commands on a small and a large table."""
    limit, basic_commands = settings.get_limit(60), _BASIC_COMMANDS.split(",")
    basic_label = ", ".join(f"`{command.split()[0]}`" for command in basic_commands)
    columns = [("Command, on two cores", basic_label, "`verify`", "`graph -o view.svg`", "`compare`")]

    def time_command(command, path):
        return measure(partial(_run_command, *_SATREDUCE, *command.split(), path), limit, core_count=2)

    for table in settings.iter_tables("zoo kddcup99-10pct"):
        path = settings.paths[table.name]
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            _run_command(*_SATREDUCE, "minimum", path, "--certificate", "proof.json")
            seconds = format_range([time_command(command, path).seconds for command in basic_commands], format_seconds)
            timings = [time_command(command, path) for command in _OTHER_COMMANDS]
        columns.append((f"{table.name} ({format_shape(table)})", seconds, *timings))
    yield transpose(columns)
    megabytes = int(subprocess.check_output([sys.executable, "-c", _PEAK_MEMORY_SCRIPT, *_SATREDUCE, "minimum", path]))
    yield f"`minimum` on {table.name} peaks at {megabytes} MB."


def time_startup(settings):
    """Start-up of the command line, with and without compiled kernels."""
    [name], limit = settings.select_tables("zoo"), settings.get_limit(120)
    minimum = partial(_run_command, *_SATREDUCE, "minimum", settings.paths[name])
    with tempfile.TemporaryDirectory() as cache_directory:
        first_run = measure(partial(minimum, env=os.environ | {"NUMBA_CACHE_DIR": cache_directory}), limit, 2)
    commands = minimum, partial(_run_command, "true"), partial(_run_command, *_SATREDUCE, "--help")
    startup, c_program, help_text = (measure(command, limit, min_repeats=4) for command in commands)
    yield f"Start-up takes {startup} s, against {c_program} s for a C program."
    yield f"`--help` takes {help_text} s, and the first run compiles for {first_run} s."


def _select_all(table):
    return table.attributes


def _call_directly(tables):
    for table in tables:
        sr.minimum_reduct(table)
        for method in METHODS:
            sr.heuristic_reduct(table, method, criterion="positive-region")


def _compare_with_store(tables):
    with tempfile.TemporaryDirectory() as directory:
        sr.compare(tables, store=Path(directory, "runs.jsonl"))


def time_study_overhead(settings):
    """What `compare` adds to direct calls, on tiny tables."""
    table_count, repeat_count = (2, 1) if settings.smoke else (200, 3)

    def time_study(run_study, count=table_count):
        """Each repeat gets new tables, which have nothing cached."""
        batches = ([generated.make_uniform_table(30, 8, 3, seed) for seed in range(count)] for _ in range(repeat_count))
        return min(time_call(run_study, tables).seconds for tables in batches)

    def time_user_function(count, seed_count):
        return time_study(lambda tables: sr.compare(tables, _select_all, seeds=seed_count), count)

    time_study(sr.compare, 2)
    direct, compared, stored = map(time_study, (_call_directly, sr.compare, _compare_with_store))
    # More seeds repeat the function but not the minimum, so the difference is the cost of the extra runs alone.
    run_seconds = (time_user_function(table_count, 9) - time_user_function(table_count, 1)) / (8 * table_count)
    yield (
        f"On {table_count} tiny tables, `compare` adds {compared / direct - 1:.0%} to the time of the direct calls, "
        f"or {stored / direct - 1:.0%} with a store. A user's function adds {1000 * run_seconds:.1f} ms per run, and "
        f"{format_seconds(time_user_function(1, 1))} s once."
    )


def calibrate_work_clock(settings):
    """Nanoseconds per work unit, on each table whose minimum takes over 20 ms."""
    rows = [("Table", "Time", "Nanoseconds per unit")]
    for table in settings.iter_tables():
        with SolveContext(settings.get_limit(10), jobs=1) as context:
            definition = define_problem(table, Spec())
            solve_best_effort(definition, context, MinimumReductQuery(definition, context).solve, id)
        if (seconds := context.elapsed_seconds) > 0.02 or settings.smoke:
            rows.append((table.name, format_seconds(seconds), f"{seconds * 1e9 / context.work:.1f}"))
    yield rows
