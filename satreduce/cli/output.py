"""Print results to standard output, and progress and messages to standard error. Defines the exit statuses."""

import argparse
import json
import shutil
import sys
from collections.abc import Callable
from typing import cast

from satreduce.errors import Interrupted
from satreduce.queries.results import CheckResult, Result
from satreduce.runtime.context import ProgressCallback
from satreduce.runtime.files import translate_write_errors
from satreduce.text.printing import Printable

SUCCESS, NOT_A_REDUCT, BAD_INPUT, TIME_LIMIT, INTERRUPTED = 0, 1, 2, 3, 130


def _rewrite_line(text: str) -> None:
    """Replace the terminal line with `text`. Spaces erase it, since older Windows consoles lack escape sequences."""
    width = shutil.get_terminal_size().columns - 1
    print(end=f"\r{'':{width}}\r{text[:width]}", file=sys.stderr, flush=True)


def clear_progress() -> None:
    if sys.stderr.isatty():
        _rewrite_line("")


def print_message(message: str) -> None:
    clear_progress()
    print(f"satreduce: {message}", file=sys.stderr, flush=True)


def get_progress_callback() -> ProgressCallback | None:
    """Return a callback that shows progress in one line, or None if standard error is not a terminal."""
    return _rewrite_line if sys.stderr.isatty() else None


def print_notes(result: object) -> None:
    for note in getattr(result, "notes", ()):
        print_message(f"note: {note}")


def print_result(result: Printable, args: argparse.Namespace) -> None:
    """Print `result` as text, or with `--json` as JSON. Its notes are printed as messages."""
    clear_progress()
    print_notes(result)
    text = json.dumps(result.to_dict(), ensure_ascii=False) if args.json else str(result)
    with translate_write_errors("-"):
        print(text, flush=True)


def report_result(compute: Callable[[], Result], args: argparse.Namespace) -> int:
    """Call `compute`, print its result (after Ctrl-C, the best so far), and return the exit status."""
    try:
        result = compute()
    except Interrupted as interruption:
        print_result(cast(Printable, interruption.result), args)
        print_message("interrupted; the best so far is shown")
        return INTERRUPTED
    print_result(result, args)
    if result.is_partial:
        print_message("the time limit ended the work; the best so far is shown")
        return TIME_LIMIT
    if type(result) is CheckResult and not result.is_reduct:
        return TIME_LIMIT if result.is_reduct is None else NOT_A_REDUCT
    return SUCCESS
