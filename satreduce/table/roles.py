"""Assignment of column roles: which columns are attributes, which form the decision, and which are ignored."""

from collections.abc import Collection, Iterable
from typing import Literal

import numpy as np

from satreduce.errors import InputError
from satreduce.limits import check_shape
from satreduce.table.raw import Heading, RawTable
from satreduce.text.names import parse_names, resolve_names, summarize_names
from satreduce.text.parsing import Names, parse_bool, to_names

Decision = str | int | Iterable[str | int] | Literal[False] | None


def assign_roles(
    raw: RawTable, decision: Decision, no_decision: bool, ignore: Names, nominal: Names, skips_rows: bool
) -> None:
    """Mark the decision and the ignored and nominal columns in `raw.headings`, by the options of `read_table`.

    `skips_rows` is true if the caller will remove rows, so that a ragged row need not be an error.
    """
    check_shape(raw.n_rows, len(raw.headings), raw.source_name)
    if raw.n_rows == 0:
        raise InputError(f"{raw.source_name} has no rows of data.")
    _check_unique_names(raw)
    if isinstance(decision, bool | np.bool_) and not decision:
        decision, no_decision = None, True
    if parse_bool(no_decision, "no_decision") and decision is not None:
        raise InputError("give either a decision or no decision, not both.")
    try:
        _assign_decision_and_ignored(raw, to_names(decision), no_decision, to_names(ignore))
    except InputError:
        if raw.ragged_rows and not skips_rows:  # A ragged row is the more likely cause of the error.
            raise InputError(raw.ragged_rows[min(raw.ragged_rows)].message) from None
        raise
    for heading in _find_headings(to_names(nominal), raw.headings):
        heading.is_nominal = True


def _check_unique_names(raw: RawTable) -> None:
    first_numbers: dict[str, int] = {}
    for number, heading in enumerate(raw.headings, 1):
        if first_numbers.setdefault(heading.name, number) != number:
            hint = " If the first row is data, give --no-header." if raw.has_header_row else ""
            raise InputError(
                f"{raw.source_name}: columns {first_numbers[heading.name]} and {number} are both named "
                f"{heading.name!r}. Rename one.{hint}"
            )


def _find_headings(arguments: Collection[str], headings: list[Heading]) -> list[Heading]:
    names = [heading.name for heading in headings] if arguments else []
    return [headings[index] for index in resolve_names(parse_names(arguments, names), names)]


def _assign_decision_and_ignored(
    raw: RawTable, decision: Collection[str], no_decision: bool, ignore: Collection[str]
) -> None:
    names = [heading.name for heading in raw.headings]
    selected = [_find_decision(name, raw.headings) for name in parse_names(decision, names)] if decision else []
    declared = raw.decisions
    raw.declared_decisions = tuple(heading.name for heading in selected or declared)
    for heading in _find_headings(ignore, raw.headings):
        if heading in selected:
            raise InputError(f"the column {heading.name!r} cannot be both the decision and ignored.")
        heading.role = "ignored"
    if not selected and not no_decision:
        selected = raw.decisions or [heading for heading in raw.headings if heading.role == "attribute"][-1:]
        if declared and not raw.decisions:
            raise InputError(
                f"the decision {declared[0].name!r} is ignored: name another with --decision, or give --no-decision."
            )
    for heading in raw.decisions:
        heading.role = "attribute"
    for heading in selected:
        heading.role = "decision"
    if not any(heading.role == "attribute" for heading in raw.headings):
        hint = " If its cells were not split, give --delimiter." if len(names) == 1 and raw.delimiter else ""
        raise InputError(f"{raw.source_name} has no condition attribute, only {summarize_names(names)}.{hint}")


def _find_decision(requested: str, headings: list[Heading]) -> Heading:
    """Return the heading that `requested` identifies: by name, else as `first`, `last` or a 1-based number."""
    names = [heading.name for heading in headings]
    keyword = requested.casefold()
    if all(name.casefold() != keyword for name in names):
        if keyword in ("first", "last"):
            data_headings = [heading for heading in headings if heading.role != "row labels"]
            return data_headings[0 if keyword == "first" else -1]
        if keyword.isdecimal() and len(keyword) < 20:
            if not 1 <= int(keyword) <= len(names):
                raise InputError(f"there is no column {requested}: positions run from 1 to {len(names)}.")
            return headings[int(keyword) - 1]
    return headings[resolve_names([requested], names)[0]]
