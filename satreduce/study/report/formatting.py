"""`ReportTable`, and the formats of numbers and captions that all tables of a report share."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from satreduce.study.statistics.results import StudyResults
from satreduce.text.names import format_names
from satreduce.text.printing import Objective, format_number

NO_VALUE = "-"
BOLD_NOTE = "Bold is a proven minimum."


@dataclass(frozen=True)
class ReportTable:
    """One table of a report, independent of the output format."""

    name: str  # The stem of the table's CSV file.
    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Sequence[int] = (0,)  # The indices of the non-numeric columns.
    bold_cells: frozenset[tuple[int, int]] = frozenset()  # (row index, column index) pairs.
    csv_rows: Sequence[Sequence[str]] = ()  # If not empty, replaces `rows` in CSV, with one number per cell.
    long_form: ReportTable | None = None  # For a sweep, the table with a row for each case. Only CSV has it.


def format_rounded(number: float | Fraction | None) -> str:
    """Format `number` with four significant digits, or as an integer if it is 1000 or more."""
    if number is None:
        return NO_VALUE
    return f"{float(number):.0f}" if number >= 1000 else f"{float(number):.4g}"


def format_seconds(seconds: float | None) -> str:
    return NO_VALUE if seconds is None else f"{seconds:.5f}"


def format_exact(number: Objective | None) -> str:
    return NO_VALUE if number is None else format_number(number)


def format_range(bounds: Sequence[Objective] | None) -> str:
    """Format (lower, upper) `bounds` as "3 to 5", or as one number if they are equal."""
    return NO_VALUE if bounds is None else " to ".join(map(format_number, dict.fromkeys(bounds)))


def get_objective_name(results: StudyResults) -> str:
    return "cost" if "costs" in results.settings["options"] else "size"  # type: ignore[operator]


def describe_reported_seconds(results: StudyResults) -> str:
    """Return a sentence, with a leading space, that names any methods whose times come from answer files."""
    methods = dict.fromkeys(run.method for run in results.runs if run.is_reported and run.seconds is not None)
    return f" The seconds of {format_names(methods)} are as reported, not measured here." if methods else ""
