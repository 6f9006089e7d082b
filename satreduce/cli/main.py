"""Parse the arguments, run a command, and turn errors into messages and exit statuses."""

import argparse
import gc
import io
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any, NoReturn

from satreduce import __version__
from satreduce.cli import certificate_commands, compare_command, export_commands, query_commands, table_commands
from satreduce.cli.output import BAD_INPUT, INTERRUPTED, SUCCESS, TIME_LIMIT, print_message
from satreduce.cli.startup import load_kernels
from satreduce.errors import InputError, SatreduceError, TimeLimitError, format_suggestion, require_choice
from satreduce.problem.spec import OPTIONS
from satreduce.runtime.deadline import Deadline
from satreduce.runtime.waiting import has_abandoned_calls


class _Parser(argparse.ArgumentParser):
    """Raises `InputError` on a usage error, which is then reported in one line like any other invalid input."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(allow_abbrev=False, **kwargs)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")

    def _check_value(self, action: argparse.Action, value: object) -> None:
        if action.choices is not None:
            require_choice(action.option_strings[-1] if action.option_strings else "command", value, action.choices)


def build_parser() -> tuple[argparse.ArgumentParser, Mapping[str, argparse.ArgumentParser]]:
    """Return the top-level parser, and the parser of each command by name."""
    parser = _Parser(prog="satreduce", description="Exact rough-set reducts of a table.")
    parser.add_argument("--version", action="version", version=f"satreduce {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (query_commands, compare_command, export_commands, certificate_commands, table_commands):
        module.register_commands(commands)
    return parser, commands.choices


def parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    """Parse `arguments`, in which options and positional arguments may be intermixed after the command."""
    parser, commands = build_parser()
    if not arguments or arguments[0] not in commands:
        return parser.parse_args(arguments)
    command = commands[arguments[0]]
    args, unknown = command.parse_known_intermixed_args(arguments[1:])
    if unknown:
        hint = format_suggestion(unknown[0], command._option_string_actions) or f" See `{command.prog} --help`."
        raise InputError(f"unexpected argument {unknown[0]!r}.{hint}")
    for name, option in OPTIONS.items():  # Validate the values before a large table is read.
        if isinstance(text := getattr(args, name, None), str):
            option.parse(text, name)
    return args


def main(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status."""
    try:
        args = parse_arguments(arguments)
        with load_kernels() if args.needs_kernels else nullcontext():
            args.deadline = Deadline(args.time_limit if getattr(args, "has_global_time_limit", False) else None)
            return int(args.handler(args))
    except BrokenPipeError:
        return SUCCESS
    except KeyboardInterrupt:
        print_message("interrupted")
        return INTERRUPTED
    except TimeLimitError as error:
        print_message(str(error))
        return TIME_LIMIT
    except MemoryError:
        print_message("error: out of memory")
    except OSError as error:
        prefix = "" if error.filename is None else f"{error.filename}: "
        print_message(f"error: {prefix}{error.strerror or error}")
    except SatreduceError as error:
        print_message(f"error: {error}")
    return BAD_INPUT


def run() -> NoReturn:
    """The entry point of the `satreduce` program: configure the process, call `main` and exit."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # The encoding of all output files.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # Unwind, so that cleanup runs.
    sys.set_int_max_str_digits(0)  # A reduct count can exceed the default limit on digits.
    gc.set_threshold(100_000)  # By default, garbage collection during imports takes a fifth of a short run.
    try:
        status = main(sys.argv[1:])
        signal.signal(signal.SIGINT, lambda *_: os._exit(INTERRUPTED))
    except KeyboardInterrupt:  # A second Ctrl-C, while `main` handles the first.
        os._exit(INTERRUPTED)
    try:
        sys.stdout.flush()
    except OSError:  # Already reported. Redirect the stream, or the flush at exit would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if has_abandoned_calls():  # Interpreter shutdown needs a lock that an abandoned call may hold.
        os._exit(status)
    gc.freeze()  # Skip the garbage collection at shutdown.
    sys.exit(status)
