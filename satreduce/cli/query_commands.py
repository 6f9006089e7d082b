"""The commands `minimum`, `all`, `count`, `best`, `core`, `check` and `heuristic`."""

import argparse
import sys
from functools import partial

import satreduce as sr
from satreduce.cli.arguments import Commands, add_solver_command, get_problem_options, get_solver_options, load_input
from satreduce.cli.certificate_commands import run_certified_minimum
from satreduce.cli.output import (
    INTERRUPTED,
    SUCCESS,
    TIME_LIMIT,
    get_progress_callback,
    print_message,
    print_notes,
    report_result,
)
from satreduce.cli.reading import add_option, load_table
from satreduce.errors import TimeLimitError
from satreduce.heuristics.registry import ALL_METHODS
from satreduce.problem.spec import Spec
from satreduce.queries.results import Result
from satreduce.runtime.context import SolveContext
from satreduce.runtime.files import translate_write_errors
from satreduce.text.names import parse_names


def register_commands(commands: Commands) -> None:
    add_command = partial(add_solver_command, commands, clauses=True)
    minimum = add_command("minimum", "find one minimum reduct, with proof", _run_minimum)
    all_reducts = add_command("all", "stream the reducts, one a line", _run_all)
    count = add_command("count", "count the reducts without storing them", _run_count)
    best = add_command("best", "rank the best reducts by cost, size and classes", _run_best)
    add_option(best, "--limit K", "the number of reducts (default: 10)", type=int, default=10)
    add_command("core", "find the attributes that all reducts share", _run_core)
    check = add_command("check", "judge a set, with evidence", _run_check, verdict=True)
    heuristic = add_solver_command(commands, "heuristic", "run a heuristic and judge it", _run_heuristic, verdict=True)
    heuristic.epilog = "Some methods have a default criterion of their own. A time limit of 0 skips the minimum."
    for parser in (all_reducts, count):
        add_option(parser, "--minimum", "only the minimum reducts")
        add_option(parser, "--max-size K", "only the reducts of at most K attributes", type=int)
    for parser in (minimum, count):
        add_option(parser, "--checkpoint FILE", "save the search state, so that the same command resumes from it")
        add_option(parser, "--scheduler ADDRESS", "spread a long search over the Dask cluster of this scheduler")
    add_option(minimum, "--certificate FILE", "store evidence that `verify` can check")
    add_option(all_reducts, "--limit N", "stop after N reducts", type=int)
    add_option(count, "--occurrences", "count the reducts that contain each attribute")
    add_option(check, "attributes ATTRIBUTE", "names, or a list as results print it", nargs="*")
    add_option(heuristic, "--method NAME", ", ".join(ALL_METHODS), required=True, type=str.lower, choices=ALL_METHODS)
    add_option(heuristic, "--prune", "delete redundant attributes, in selection order")
    add_option(heuristic, "--seed N", "for genetic and swarm (default: 0)", type=int, default=0)
    add_option(heuristic, "--steps", "show each selection step with the method's own measures")


def _run_minimum(args: argparse.Namespace) -> int:
    if args.certificate is not None:
        return run_certified_minimum(args)
    data, names = load_input(args), ("checkpoint", "scheduler")
    return report_result(lambda: sr.minimum_reduct(data, **get_solver_options(args, data, *names)), args)


def _run_count(args: argparse.Namespace) -> int:
    data, names = load_input(args), ("minimum", "max_size", "occurrences", "checkpoint", "scheduler")
    return report_result(lambda: sr.count_reducts(data, **get_solver_options(args, data, *names)), args)


def _run_best(args: argparse.Namespace) -> int:
    data = load_input(args)
    return report_result(lambda: sr.best_reducts(data, **get_solver_options(args, data, "limit")), args)


def _run_core(args: argparse.Namespace) -> int:
    from satreduce.queries.reducts import find_core

    data = load_input(args)
    context = SolveContext(args.deadline, args.jobs, get_progress_callback(), args.engine)
    return report_result(lambda: find_core(data, context, get_problem_options(args, data)), args)


def _run_check(args: argparse.Namespace) -> int:
    data = load_input(args)
    attributes = parse_names(args.attributes, data.attributes)
    return report_result(lambda: sr.check_reduct(data, attributes, **get_solver_options(args, data)), args)


def _run_all(args: argparse.Namespace) -> int:
    from satreduce.io.line_writer import LineWriter
    from satreduce.problem.definition import define_problem
    from satreduce.problem.problems import build_problem
    from satreduce.queries.reducts import iter_reduct_batches, validate_filters

    data, filters = load_input(args), validate_filters(args.minimum, args.max_size, args.limit)
    progress = None if sys.stdout.isatty() else get_progress_callback()  # It would be mixed with the reducts.
    with SolveContext(args.deadline, args.jobs, progress, args.engine) as context:
        problem = define_problem(data, Spec.parse(get_problem_options(args, data)))
        writer = LineWriter(problem.names, sys.stdout.buffer, as_json=args.json)
        status, outcome = SUCCESS, "complete"
        try:
            with context.deadline.extend_for_first_answer():
                problem = build_problem(problem, context)
            for batch in iter_reduct_batches(problem, *filters):
                with translate_write_errors("-"):
                    writer.write(batch)
            if writer.count == args.limit:
                outcome = "stopped at --limit, so there may be more"
        except TimeLimitError:
            status, outcome = TIME_LIMIT, "incomplete: the time limit ended the work"
        except KeyboardInterrupt:
            status, outcome = INTERRUPTED, "incomplete: interrupted"
    footer = Result(**problem.get_result_fields())
    print_notes(footer)
    for line in str(footer).splitlines():
        print_message(line)
    print_message(f"Reducts listed: {writer.count:,} ({outcome})")
    return status


def _run_heuristic(args: argparse.Namespace) -> int:
    table = load_table(args.table, args)
    options = get_solver_options(args, table, "prune", "steps", "seed")
    return report_result(lambda: sr.check_heuristic(table, args.method, **options), args)
