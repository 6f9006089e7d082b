"""The command `compare`."""

import argparse
import glob
import os
import re
import time
from functools import partial

import satreduce as sr
from satreduce.cli.arguments import Commands, add_parser, add_solver_options, get_solver_options
from satreduce.cli.output import INTERRUPTED, SUCCESS, clear_progress, print_message, print_notes, print_result
from satreduce.cli.reading import add_option, add_reading_options, load_table
from satreduce.cli.study_arguments import add_accuracy_options, get_accuracy_options, parse_labels, split_items
from satreduce.errors import InputError, Interrupted
from satreduce.heuristics.registry import METHODS, SEEDED_METHODS
from satreduce.runtime.context import ProgressCallback
from satreduce.runtime.deadline import LONG_TIME_LIMIT
from satreduce.runtime.files import open_atomic_output
from satreduce.study.sweeps import SWEEP_OPTIONS, list_sweep_points
from satreduce.text.parsing import format_flag

# The interval between progress messages if standard error is not a terminal.
_LOG_INTERVAL_SECONDS = 10
_FORWARDED_OPTIONS = "index_base prune stability statistics report store scheduler method_time_limit"


def register_commands(commands: Commands) -> None:
    summary = "score heuristics and your own methods against the proven minimum"
    parser = add_parser(commands, "compare", summary, _run_compare)
    add_option(parser, "tables TABLE", "files, or - for standard input", nargs="+")
    group = parser.add_mutually_exclusive_group()
    add_option(group, "--json", "print JSON")
    add_option(group, "--format text|csv|json", "what to print (default: text)", choices=("text", "csv", "json"))
    add_method_option = partial(add_option, parser.add_argument_group("the methods"))
    help = (
        f"{', '.join(METHODS)}, heuristics (all those), {', '.join(SEEDED_METHODS)}, exact, or your own as "
        "module:function or file.py:function; the heuristics all run unless you name a built-in method"
    )
    add_method_option("--method [LABEL=]METHOD", help, repeated=True)
    help = "a tool's or a paper's attributes, indices or sizes, as CSV, Excel or JSON"
    add_method_option("--answers [LABEL=]FILE", help, repeated=True)
    add_method_option("--index-base 0|1", "the index of the first attribute in --answers", type=int, choices=(0, 1))
    add_method_option("--only", "run no built-in method that is not named")
    add_method_option("--prune", "delete redundant attributes from the built-in heuristics' sets")
    add_method_option("--seeds N", "run each method with N seeds, or with those in a list such as 7,8", default="1")
    help = "for each run of a method or classifier (default: as --time-limit, and at least 1)"
    add_method_option("--method-time-limit SECONDS", help, type=float)
    add_accuracy_options(study_options := parser.add_argument_group("the study"), "each method's attributes")
    add_study_option = partial(add_option, study_options)
    add_study_option("--stability", "report how much each method's set changes from fold to fold")
    add_study_option("--statistics", "rank the methods, with Friedman's and Wilcoxon's tests")
    add_study_option("--report DIRECTORY", "write HTML, LaTeX, CSV, JSON and plots, and store the runs there")
    add_study_option("--store FILE", "keep finished runs here, and do only those that are missing")
    add_study_option("--scheduler ADDRESS", "spread the runs over the Dask cluster of this scheduler")
    add_reading_options(parser)
    add_solver_options(parser, LONG_TIME_LIMIT)
    parser.epilog = (
        "--radius and --epsilon take lists such as 0.1,0.2,0.3, and ranges START:STOP:STEP with STOP included."
    )
    for option in SWEEP_OPTIONS:
        parser._option_string_actions[format_flag(option)].type = _split_numbers


def _run_compare(args: argparse.Namespace) -> int:
    list_sweep_points(vars(args))  # Reject a bad range before a large table is read.
    tables = [load_table(path, args) for pattern in args.tables for path in _expand_glob(pattern)]
    names = {column.name: None for table in tables for column in table.all_columns}
    methods = parse_labels(split_items(args.method))
    if not args.only and all(":" in method for _, method in methods):
        methods.insert(0, (None, "heuristics"))
    # `get_solver_options` uses only the names, so a hypergraph without clauses represents all tables.
    options = get_solver_options(args, sr.Hypergraph(tuple(names), ()), *_FORWARDED_OPTIONS.split())
    options |= {"methods": methods, "answers": parse_labels(args.answers), "seeds": _parse_seeds(args.seeds)}
    options |= get_accuracy_options(args)
    options["progress"] = options["progress"] or _make_progress_logger()
    try:
        comparison = sr.compare(tables, **options)
    except Interrupted as interruption:
        assert isinstance(interruption.result, sr.Comparison)
        _print_comparison(interruption.result, args)
        resume_hint = ", and the same command resumes from there" * bool(args.report or args.store)
        print_message(f"interrupted; the finished runs are shown{resume_hint}")
        return INTERRUPTED
    _print_comparison(comparison, args)
    if comparison.reused:
        print_message(f"stored runs used: {comparison.reused:,}")
    if args.report:
        print_message(f"the report is {os.path.join(args.report, 'report.html')}")
    return SUCCESS


def _expand_glob(pattern: str) -> list[str]:
    """Return the paths that match the `*` and `?` in `pattern`, which Windows shells do not expand."""
    paths = [] if os.path.lexists(pattern) else glob.glob(pattern.replace("[", "[[]"))
    return sorted(paths) or [pattern]


def _print_comparison(comparison: sr.Comparison, args: argparse.Namespace) -> None:
    if args.format == "csv":
        clear_progress()
        print_notes(comparison)
        with open_atomic_output("-") as file:  # In text mode, Windows would translate CSV's CRLF again.
            file.write(comparison.to_csv().encode())
    else:
        print_result(comparison, argparse.Namespace(json=args.json or args.format == "json"))


def _split_numbers(text: str) -> str | list[str]:
    if re.fullmatch(r"\s*0,[0-9]+\s*", text):
        raise argparse.ArgumentTypeError(f"{text!r} could be one number or two: write a number with a point")
    return list(filter(str.strip, text.split(","))) if "," in text or ":" in text else text


def _parse_seeds(text: str) -> int | list[int]:
    if not re.fullmatch(r"\s*[0-9]{1,18}\s*(,\s*[0-9]{1,18}\s*)*,?", text):
        raise InputError(f"--seeds takes a count such as 5, or a list such as 7,8, not {text!r}.")
    return [int(seed) for seed in text.split(",") if seed] if "," in text else int(text)


def _make_progress_logger() -> ProgressCallback:
    """Return a callback that prints at most one status in each `_LOG_INTERVAL_SECONDS`."""
    next_log_time = time.perf_counter() + _LOG_INTERVAL_SECONDS

    def log_status(status: str) -> None:
        nonlocal next_log_time
        if time.perf_counter() > next_log_time:
            next_log_time = time.perf_counter() + _LOG_INTERVAL_SECONDS
            print_message(status)

    return log_status
