"""Parse Orange's headers: three rows of names, types and roles, or one row with flags such as `cD#name`."""

import re
from itertools import starmap, zip_longest

from satreduce.io.readers.source import InputFile
from satreduce.table.raw import Heading, Role

_NOMINAL_TYPES = {"d", "discrete"}
_TEXT_TYPES = {"s", "string", "text"}
_TYPES = _NOMINAL_TYPES | _TEXT_TYPES | {"c", "continuous", "t", "time"}
_ROLES: dict[str, Role] = {
    **dict.fromkeys(("class", "c"), "decision"),
    **dict.fromkeys(("meta", "m"), "meta"),
    **dict.fromkeys(("ignore", "i", "weight", "w"), "skipped"),
}
_MISSING_MARKS = ("NA", "nan", "~", ".")
_WORD = re.compile(r"(?:\\ |[^ ])+")
_FLAGGED_NAME = re.compile(r"([cmiw][CDST]?|[CDST][cmiw]?)#(.+)", re.DOTALL)


def parse_orange_header(
    names: list[str], below: list[list[str]], source: InputFile
) -> tuple[list[Heading], int] | None:
    """Return the headings and the number of rows that they occupy, or None if `names` starts no Orange header.

    `below` holds the next two rows. Unless the format of `source` is orange, a single flag letter is not sufficient
    evidence of such a header.
    """
    is_orange_file = source.input_format == "orange"
    three_row_headings = _parse_three_row_header(names, below, is_orange_file)
    if not (headings := three_row_headings or _parse_flagged_header(names, is_orange_file)):
        return None
    source.missing_marks.update(_MISSING_MARKS)
    return headings, 3 if three_row_headings else 1


def _make_heading(name: str, type_text: str, role: str) -> Heading:
    """Build a heading from Orange's declarations. `type_text` is a type name or a space-separated list of values."""
    heading = Heading(name, is_nominal=type_text.lower() in _NOMINAL_TYPES | _TEXT_TYPES or " " in type_text)
    if " " in type_text:
        heading.order = tuple(word.replace("\\ ", " ") for word in _WORD.findall(type_text))
    if role:
        heading.role = _ROLES[role]
    elif type_text.lower() in _TEXT_TYPES:
        heading.role = "meta"  # Orange never learns from free text.
    return heading


def _parse_three_row_header(names: list[str], below: list[list[str]], is_orange_file: bool) -> list[Heading] | None:
    if len(below) < 2:
        return None
    types, flag_cells = (row[: len(names)] for row in below)
    if not all(not type_text or type_text.lower() in _TYPES or " " in type_text for type_text in types):
        return None
    column_flags = [[flag for flag in _WORD.findall(cell.lower()) if "=" not in flag] for cell in flag_cells]
    all_flags = [flag for cell in column_flags for flag in cell]
    if (
        not all(flag in _ROLES for flag in all_flags)
        or sum(map(bool, column_flags)) == len(names)  # No column would be an attribute.
        or not (any(len(flag) > 1 for flag in all_flags) or (is_orange_file and (all_flags or _TYPES & {*types})))
    ):
        return None
    roles = (cell[0] if cell else "" for cell in column_flags)
    return list(starmap(_make_heading, zip_longest(names, types, roles, fillvalue="")))


def _parse_flagged_header(names: list[str], is_orange_file: bool) -> list[Heading] | None:
    if "#" not in "".join(names):
        return None
    flagged = [match.groups() if (match := _FLAGGED_NAME.fullmatch(name)) else ("", name) for name in names]
    if sum(len(flags) for flags, _ in flagged) < (1 if is_orange_file else 2):
        return None
    return [_make_heading(name.strip(), flags.strip("cmiw"), flags.strip("CDST")) for flags, name in flagged]
