"""The options for reading a table, which every command shares, and the helpers that define options."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace, _ActionsContainer
from collections.abc import Iterable
from functools import partial
from typing import Any, cast

import satreduce as sr
from satreduce.io.formats import TABLE_FORMATS, ReadingOptions
from satreduce.problem.spec import OPTIONS
from satreduce.runtime.deadline import Deadline
from satreduce.text.names import parse_names
from satreduce.text.parsing import format_flag

ROLE_OPTIONS = ("decision", "no_decision", "ignore", "nominal")
READING_OPTIONS = tuple(ReadingOptions.__annotations__)


def add_option(parser: _ActionsContainer, usage: str, help: str, *, repeated: bool = False, **kwargs: Any) -> None:
    """Add the argument that `usage` describes: `--switch`, `--option VALUE`, `-o/--option VALUE` or `name VALUE`.

    The values of a `repeated` option are collected in a list. `kwargs` are passed to `add_argument`.
    """
    name, _, metavar = usage.partition(" ")
    defaults: dict[str, Any] = {"metavar": metavar} if metavar else {"action": "store_true"}
    if repeated:
        defaults |= {"action": "append", "default": []}
    parser.add_argument(*name.split("/"), help=help, **defaults | kwargs)


def add_problem_option(group: _ActionsContainer, name: str) -> None:
    """Add the option `OPTIONS[name]`. It may be repeated if its metavar is a list or an assignment."""
    option = OPTIONS[name]
    help = (f"with {format_flag(option.needs)}: " if option.needs else "") + option.help
    add_option(group, f"{format_flag(name)} {option.metavar}", help, repeated=bool(set(option.metavar) & set(",=")))


def add_reading_options(parser: ArgumentParser, extra_formats: Iterable[str] = ()) -> None:
    """Add the options that `load_table` reads. The caller handles its `extra_formats` itself."""
    group, formats = parser.add_argument_group("reading the table"), [*TABLE_FORMATS, *extra_formats]
    decision, header = group.add_mutually_exclusive_group(), group.add_mutually_exclusive_group()
    help = "a name, first, last or a position from 1; several combine (default: as declared, else last)"
    add_option(decision, "--decision COLUMN", help)
    add_option(decision, "--no-decision", "every column is an attribute")
    add_option(group, "--ignore A,B", "columns to leave out", repeated=True)
    help = f"{', '.join(formats)} (default: by the file's content and name)"
    add_option(group, "--input-format FORMAT", help, type=str.lower, choices=formats)
    add_option(header, "--header", "the first row holds the column names")
    add_option(header, "--no-header", "the first row is data; columns are a1, a2, ...")
    add_rows_option = partial(add_option, group, repeated=True, action="extend", type=_parse_row_numbers)
    add_rows_option("--skip-rows 1,7", "data rows to leave out, by their numbers from 1")
    add_rows_option("--keep-rows 1,7", "rows that are data, though they look like units or totals")
    add_problem_option(group, "nominal")
    add_option(group, "--delimiter CHAR", "the cell separator: a character, tab or space")
    add_option(group, "--encoding NAME", "the text encoding, such as cp1252 or gbk")
    add_option(group, "--sheet SHEET", "the worksheet: a name or a position from 1")
    add_option(group, "--variable NAME", "the matrix of a .mat or .npz file, or X,Y for it and its decisions")
    add_option(group, "--transpose", "the file's rows are attributes, which its first column names")
    add_option(group, "--na A,B", "missing-value tokens, besides ? and an empty cell", repeated=True)


def _parse_row_numbers(text: str) -> list[int]:
    if not re.fullmatch(r"\s*[1-9][0-9]{0,17}\s*(,\s*[1-9][0-9]{0,17}\s*)*", text):
        raise ArgumentTypeError(f"expected row numbers from 1, such as 1,7, not {text!r}")
    return list(map(int, text.split(",")))


def get_reading_options(args: Namespace) -> dict[str, Any]:
    """Return the keyword arguments of `read_table` from `args`."""
    options = {name: getattr(args, name) for name in (*ROLE_OPTIONS, *READING_OPTIONS)}
    return options | {"header": args.header or None, "na": parse_names(args.na, ())}


def load_table(path: str, args: Namespace) -> sr.Table:
    """Read the table at `path` with the reading options in `args`, within `args.deadline`."""
    read, deadline = sr.read_table, cast(Deadline, args.deadline)  # Imports the reader outside `read_input`.
    return deadline.read_input(lambda: read(path, **get_reading_options(args)))
