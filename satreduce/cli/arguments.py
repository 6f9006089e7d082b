"""Define the arguments that several commands share, and convert them to keyword arguments of the Python API."""

import argparse
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any, cast

import satreduce as sr
from satreduce.cli.output import get_progress_callback
from satreduce.cli.reading import (
    READING_OPTIONS,
    ROLE_OPTIONS,
    add_option,
    add_problem_option,
    add_reading_options,
    load_table,
)
from satreduce.errors import InputError
from satreduce.io.formats import CLAUSE_FORMATS, infer_clause_format
from satreduce.problem.spec import OPTIONS, Options
from satreduce.runtime.context import ENGINES
from satreduce.runtime.deadline import CHECK_TIME_LIMIT, Deadline
from satreduce.text.names import parse_names
from satreduce.text.parsing import format_flag

type Commands = argparse._SubParsersAction[argparse.ArgumentParser]

# One `NAME=VALUE` item and its trailing comma. `NAME` may be in double quotes.
_ASSIGNMENT = re.compile(r'\s*("(?:[^"\\]|\\.)*"\s*|[^,]*)=([^,=]*)(?:,|\Z)', re.DOTALL)


def add_parser(commands: Commands, name: str, summary: str, handler: object) -> argparse.ArgumentParser:
    """Add the command `name`. `handler` takes the parsed arguments and returns the exit status."""
    parser = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
    parser.set_defaults(handler=handler, needs_kernels=True)
    return parser


def add_table_arguments(parser: argparse.ArgumentParser, extra_formats: Iterable[str] = ()) -> None:
    """Add the input file, `--json` and the reading options."""
    add_option(parser, "table TABLE", "a file, or - for standard input")
    add_option(parser, "--json", "print JSON")
    add_reading_options(parser, extra_formats)


def add_solver_command(
    commands: Commands, name: str, summary: str, handler: object, clauses: bool = False, verdict: bool = False
) -> argparse.ArgumentParser:
    """Add a command that solves a problem on one table or, if `clauses`, on a clause file too.

    `verdict` marks a command that computes the minimum only to evaluate another attribute set.
    """
    parser = add_parser(commands, name, summary, handler)
    add_table_arguments(parser, CLAUSE_FORMATS if clauses else ())
    add_solver_options(parser, CHECK_TIME_LIMIT if verdict else None)
    return parser


def add_solver_options(parser: argparse.ArgumentParser, time_limit: float | None) -> None:
    """Add the problem and solver options.

    With a default `time_limit`, `--time-limit` applies only to computing the minimum, not to the whole command.
    """
    group = parser.add_argument_group("the problem")
    for name in OPTIONS:
        if name not in ROLE_OPTIONS:
            add_problem_option(group, name)
    parser.set_defaults(has_global_time_limit=time_limit is None)
    group = parser.add_argument_group("the solver")
    help = "default: auto, which solves whatever either solves"
    add_option(group, f"--engine {'|'.join(ENGINES)}", help, choices=ENGINES, default="auto")
    help = "default: none" if time_limit is None else f"for seeking the minimum (default: {time_limit:g})"
    add_option(group, "--time-limit SECONDS", help, type=float, default=time_limit)
    add_option(group, "--jobs N", "threads to use (default: all cores)", type=int)


def load_input(args: argparse.Namespace) -> sr.Table | sr.Hypergraph:
    """Read the table or clause file of a command added with `add_solver_command(..., clauses=True)`."""
    clause_format = args.input_format or infer_clause_format(args.table)
    if clause_format not in CLAUSE_FORMATS:
        return load_table(args.table, args)
    for option in (*ROLE_OPTIONS, *READING_OPTIONS):
        if getattr(args, option) and option not in ("input_format", "encoding"):
            raise InputError(f"{format_flag(option)} is about a table, and this input is clauses.")
    read, deadline = sr.read_clauses, cast(Deadline, args.deadline)  # Imports the reader outside `read_input`.
    return deadline.read_input(lambda: read(args.table, input_format=clause_format, encoding=args.encoding))


def get_problem_options(args: argparse.Namespace, data: sr.Table | sr.Hypergraph) -> Options:
    """Return the problem options in `args`. The column names of `data` determine how name lists are split."""
    decision = getattr(data, "decision", None)
    names = (*data.attributes, *([decision.name] if decision else []))
    options: Any = {name: _parse_option_value(name, getattr(args, name), names) for name in OPTIONS}
    folded_names = {name.casefold() for name in names}  # The reader has applied --nominal to other columns.
    options["nominal"] = [name for name in options["nominal"] or () if name.casefold() in folded_names]
    return cast(Options, options)


def get_solver_options(args: argparse.Namespace, data: sr.Table | sr.Hypergraph, *extra_names: str) -> dict[str, Any]:
    """Return the options of `add_solver_options` as keyword arguments, plus the arguments `extra_names` unchanged."""
    options = {name: getattr(args, name) for name in ("engine", "jobs", *extra_names)}
    time_limit = args.deadline if args.has_global_time_limit else args.time_limit
    return {**options, "time_limit": time_limit, "progress": get_progress_callback(), **get_problem_options(args, data)}


def _parse_option_value(option: str, value: Any, column_names: Sequence[str]) -> object:
    """Convert the command-line `value` of `option` to a name list or a mapping, if its metavar has that syntax."""
    metavar = OPTIONS[option].metavar
    if not (value and isinstance(value, list) and set(metavar) & set(",=")):
        return None if value == [] else value
    if "=" not in metavar:
        return parse_names(value, column_names)
    if option == "costs" and len(value) == 1 and ("=" not in value[0] or os.path.isfile(value[0])):
        return sr.read_costs(value[0], attributes=column_names)
    values = _parse_assignments(value, format_flag(option), column_names)
    return {name: re.split(r"\s*<\s*", order) for name, order in values.items()} if "<" in metavar else values


def _parse_assignments(arguments: Sequence[str], flag: str, column_names: Sequence[str]) -> dict[str, str]:
    """Parse `arguments` such as `a=1,b=2`. A name with special characters is quoted, as in printed results."""
    values: dict[str, str] = {}
    for argument in arguments:
        position = 0
        while argument[position:].strip():
            match = _ASSIGNMENT.match(argument, position)
            names = parse_names([match[1].strip()], column_names) if match else []
            if not match or len(names) != 1:
                raise InputError(f"{flag} takes NAME=VALUE, with commas between several, not {argument[position:]!r}.")
            if names[0] in values:
                raise InputError(f"{flag} names {names[0]!r} twice.")
            values[names[0]], position = match[2].strip(), match.end()
    return values
