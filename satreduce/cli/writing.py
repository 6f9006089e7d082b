"""The output options, path checks and reporting of the commands that write a file."""

import argparse
import os
import sys
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout

from satreduce.cli.output import print_message, print_result, report_result
from satreduce.cli.reading import add_option
from satreduce.errors import InputError, Interrupted, TimeLimitError
from satreduce.io.formats import FORMATS, choose_format, list_output_formats
from satreduce.queries.results import Result
from satreduce.runtime.files import check_not_an_input, is_standard_output


def add_output_options(parser: argparse.ArgumentParser, kind: str) -> None:
    """Add `--output`, and `--format` with the output formats of a result of `kind`."""
    add_option(parser, "-o/--output FILE", "the file to write")
    help = "default: as FILE ends" + ", else text" * ("text" in list_output_formats(kind))
    parser.add_argument("--format", type=str.lower, choices=list_output_formats(kind), help=help)


def resolve_text_output(args: argparse.Namespace, kind: str) -> tuple[str, str]:
    """Return the output path and format for a result of `kind`. The default is text on standard output."""
    if args.json and args.format not in (None, "json"):
        raise InputError(f"give either --json or --format {args.format}, not both.")
    path = args.output or "-"
    check_output(path, args)
    return path, choose_format(path, "json" if args.json else args.format, kind, "text")


def resolve_optional_output(args: argparse.Namespace, kind: str) -> tuple[str | None, str | None]:
    """Return the output path and format for a result of `kind`, or two Nones without `--output` and `--format`."""
    if not (args.output or args.format):
        return None, None
    path = args.output or "-"
    format = choose_format(path, args.format, kind, None)
    check_output(path, args, format)
    return path, format


def check_output(path: str, args: argparse.Namespace, format: str | None = None) -> None:
    """Raise `InputError` if `path` cannot take the output, so that the command fails before it solves anything."""
    check_not_an_input(path, [args.table, *(args.costs or ()), *filter(None, [args.discretize])])
    if os.path.isdir(path):
        raise InputError(f"cannot write {path}: it is a directory.")
    if is_standard_output(path):
        if format and FORMATS[format].is_binary and sys.stdout.isatty():
            raise InputError(f"{format} is not text: give -o a file name.")
    elif not os.path.isdir(os.path.dirname(os.path.abspath(path))):
        raise InputError(f"cannot write {path}: its directory does not exist.")


def report_and_write[ResultType: Result](
    compute: Callable[[], ResultType], write: Callable[[ResultType], object], path: str | None, args: argparse.Namespace
) -> int:
    """Like `report_result`, but first call `write` on the result, unless `path` is None.

    If `path` is standard output, the report is redirected to standard error.
    """
    if path is None:
        return report_result(compute, args)
    stdout = sys.stdout

    def compute_and_write() -> ResultType:
        try:
            result = compute()
        except Interrupted:
            print_message("nothing was written")
            raise
        try:
            with redirect_stdout(stdout), args.deadline.limit_output():
                write(result)
        except TimeLimitError:
            print_result(result, args)
            raise
        return result

    with redirect_stdout(sys.stderr) if is_standard_output(path) else nullcontext():
        return report_result(compute_and_write, args)
