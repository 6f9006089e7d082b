"""Read the formats of other rough-set tools: Rseslib, RSES 1 and 2, LERS, Rosetta and ISF (ROSE2, jMAF)."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, product, takewhile
from pathlib import Path
from typing import cast

from satreduce.io.readers.body import QUOTED, TOKEN, encode_records, split_line, split_row, unquote
from satreduce.io.readers.source import InputFile, Statement, format_excerpt, read_text_file
from satreduce.limits import check_shape
from satreduce.table.column import Direction
from satreduce.table.frames import make_unnamed_headings
from satreduce.table.raw import Heading, RawTable, Role
from satreduce.table.values import clean_text, format_cell
from satreduce.text.parsing import DIRECTIONS

_RSESLIB_ROLES: dict[str, Role] = {"conditional": "attribute", "decision": "decision", "skip": "skipped"}
_LERS_ROLES: dict[str, Role] = {"a": "attribute", "d": "decision", "x": "skipped"}
_SHAPE_LINE = r"([0-9]{1,12})\s+([0-9]{1,12})"
_ROSETTA_TYPE = r"(?i)string|integer|float(\([0-9]+\))?"
_ISF_TYPES = ("continuous", "numbercoded", "integer", "nominal", "omit")


def _split_tokens(text: str) -> list[str]:
    return [unquoted or unquote(quoted) for quoted, unquoted in TOKEN.findall(text)]


def _read_body(
    headings: list[Heading], statements: Iterable[Statement], source: InputFile, row_count: int | None = None
) -> RawTable:
    """Read a row from each of `statements`. If the file declares a `row_count`, the number of rows must equal it."""
    if not headings:
        raise source.make_file_error("declares no attributes.")
    records = (split_row(text, line, source) for line, text in statements)
    raw = RawTable(headings, encode_records(records, len(headings), source))
    if row_count not in (None, raw.n_rows):
        raise source.make_file_error(f"declares {row_count:,} objects, but has {raw.n_rows:,}.")
    return raw


def read_rseslib(source: InputFile) -> RawTable:
    """Read an Rseslib table, whose header is either in the file itself or in a separate .hdr file."""
    statements = source.iter_statements("#")
    first_statement = next(statements, (0, ""))
    if first_statement[1].lower() == "\\beginheader":
        header = takewhile(lambda statement: statement[1].lower() != "\\endheader", statements)
        return _read_body(_parse_rseslib_headings(header, source), statements, source)
    header_file = source.header_file
    if header_file is None:
        raise source.make_file_error("has no \\beginheader line, and no .hdr file of the same name.")
    if Path(source.path) == header_file:
        raise source.make_file_error("is a header with no rows of data: give the data file beside it.")
    header_source = read_text_file(header_file, "rseslib", source.encoding)
    header_source.missing_marks = source.missing_marks
    headings = _parse_rseslib_headings(header_source.iter_statements("#"), header_source)
    raw = _read_body(headings, chain([first_statement], statements), source)
    raw.files = (str(header_file.absolute()),)
    return raw


def _parse_rseslib_headings(statements: Iterable[Statement], source: InputFile) -> list[Heading]:
    headings = []
    for line, text in statements:
        declaration, brace, values = text.partition("{")
        name, *words = _split_tokens(declaration) or [""]
        words = list(takewhile(lambda word: not word.startswith("#"), words))
        if name.lower() == "missing_value":
            source.missing_marks.update(words)
            continue
        if name.lower() in ("\\beginheader", "\\endheader"):
            continue
        heading = Heading(clean_text(name))
        for word in map(str.lower, words or [""]):
            if word in _RSESLIB_ROLES:
                heading.role = _RSESLIB_ROLES[word]
            elif word in ("numeric", "nominal"):
                heading.is_nominal = word == "nominal"
            else:
                expected = "\\endheader, or a name and then conditional, decision, skip, numeric or nominal"
                raise source.make_syntax_error(line, expected, text)
        if brace:
            heading.order = tuple(_split_tokens(values.rpartition("}")[0]))
        headings.append(heading)
    return headings


def read_rses(source: InputFile) -> RawTable:
    """Read an RSES 2 table, which has TABLE, ATTRIBUTES and OBJECTS sections."""
    statements = source.iter_statements("%")
    _expect_statement(statements, r"TABLE\b.*", "TABLE and a name", source)
    column_count = int(_expect_statement(statements, r"ATTRIBUTES\s+([0-9]{1,12})", "ATTRIBUTES n", source)[1])
    headings = []
    for _ in range(column_count):
        pattern = rf"({QUOTED}|\S+)\s+(symbolic|numeric)\b.*"
        match = _expect_statement(statements, pattern, "a name and then symbolic or numeric", source)
        name = unquote(match[1]) if re.fullmatch(QUOTED, match[1]) else match[1]
        headings.append(Heading(clean_text(name), is_nominal=match[2].lower() == "symbolic"))
    row_count = int(_expect_statement(statements, r"OBJECTS\s+([0-9]{1,12})", "OBJECTS n", source)[1])
    source.missing_marks.update(_iter_case_variants("missing"), _iter_case_variants("null"))
    return _read_body(headings, statements, source, row_count)


def read_rses1(source: InputFile) -> RawTable:
    """Read an RSES 1 table, whose only header is a line with the row count and the column count."""
    statements = source.iter_statements("%")
    shape = _expect_statement(statements, _SHAPE_LINE, "the numbers of rows and columns", source)
    row_count, column_count = map(int, shape.groups())
    check_shape(row_count, column_count, source.source_name)
    return _read_body(make_unnamed_headings(column_count), statements, source, row_count)


def read_rosetta(source: InputFile) -> RawTable:
    """Read a Rosetta table: an optional line with its shape, a line of names, a line of types, and the rows."""
    # The lines are not stripped, since a line may start with an empty cell.
    lines = ((line, text.rstrip("\r\n")) for line, text in enumerate(source.iter_lines(), 1))
    statements = ((line, text) for line, text in lines if text.strip() and not text.lstrip().startswith("%"))
    head = list(islice(statements, 3))
    if shape := head and re.fullmatch(_SHAPE_LINE, head[0][1].strip()):
        del head[0]
    if len(head) < 2:
        raise source.make_file_error("lacks a line of names and a line of types.")
    source.delimiter = source.delimiter or next((char for char in ",\t" if char in head[1][1].strip()), " ")
    names, types = (
        [clean_text(format_cell(cell)) for cell in split_row(text.strip(), line, source)[1]] for line, text in head[:2]
    )
    if len(names) != len(types) or not all(re.fullmatch(_ROSETTA_TYPE, type_name) for type_name in types):
        raise source.make_error(head[1][0], f"expected String, Integer or Float(k) for each of {len(names):,} columns.")
    source.missing_marks.update(_iter_case_variants("undefined"))
    headings = [
        Heading(name, is_nominal=type_name.lower() == "string") for name, type_name in zip(names, types, strict=True)
    ]
    return _read_body(headings, chain(head[2:], statements), source, int(shape[1]) if shape else None)


def read_lers(source: InputFile) -> RawTable:
    """Read a LERS table. Whitespace separates the cells, and the header and each row may span several lines."""
    statements = ((line, text.partition("!")[0]) for line, text in source.iter_statements("!"))
    header, line = "", 0
    for line, text in statements:  # noqa: B007
        header += f" {text}"
        if "]" in text:
            break
    match = re.fullmatch(r"\s*<([adx\s]*)>\s*\[([^\]]*)\]\s*", header, re.IGNORECASE)
    if match is None or len(letters := match[1].lower().split()) != len(names := match[2].split()):
        raise source.make_error(line, "expected < a a d > and then as many names in [ ].")
    headings = [Heading(clean_text(name), _LERS_ROLES[letter[0]]) for name, letter in zip(names, letters, strict=True)]
    source.missing_marks.update("*-")  # * is a "do not care" value, and - is a value that depends on the decision.
    source.delimiter = source.delimiter or " "
    return _read_body(headings, _join_continuation_lines(statements, len(headings)), source)


def _join_continuation_lines(statements: Iterator[Statement], column_count: int) -> Iterator[Statement]:
    """Join consecutive `statements` until they have `column_count` tokens. A row keeps its first line number."""
    first_line, row, token_count = 0, "", 0
    for line, text in statements:
        first_line, row = first_line if row else line, f"{row} {text}"
        token_count += len(text.split())
        if token_count >= column_count:
            yield first_line, row
            row, token_count = "", 0
    yield first_line, row


def _iter_case_variants(word: str) -> Iterator[str]:
    """Yield `word` in every combination of lower-case and upper-case letters."""
    return map("".join, product(*zip(word, word.upper(), strict=True)))


def _expect_statement(statements: Iterator[Statement], pattern: str, expected: str, source: InputFile) -> re.Match[str]:
    """Match the next of `statements` against `pattern`, which `expected` describes for the error message."""
    for line, text in statements:
        if match := re.fullmatch(pattern, text, re.IGNORECASE):
            return match
        raise source.make_syntax_error(line, expected, text)
    raise source.make_file_error(f"ends where {expected} should be.")


def read_isf(source: InputFile) -> RawTable:
    """Read an ISF table, which has **ATTRIBUTES, optional **PREFERENCES and **EXAMPLES sections."""
    statements = source.iter_statements("")
    headings: list[Heading] = []
    by_name: dict[str, Heading] = {}
    section = ""
    for line, text in statements:
        if text.startswith("**"):
            section = text[2:].strip().upper()
            if section == "EXAMPLES":
                body = takewhile(lambda statement: statement[1].upper() != "**END", statements)
                return _read_body(headings, body, source)
        elif section in ("ATTRIBUTES", "PREFERENCES"):
            name, _, detail = map(clean_text, text.partition(":"))
            if section == "PREFERENCES":
                heading, direction = _get_isf_heading(name, by_name, line, source), detail.lower()
                if direction not in DIRECTIONS:
                    raise source.make_syntax_error(line, "gain, cost or none", direction)
                heading.direction = cast(Direction, direction)
            elif name.lower() == "decision" and not detail.startswith(("(", "[")):
                _get_isf_heading(detail, by_name, line, source).role = "decision"
            else:
                headings.append(_parse_isf_heading(name, detail, line, source))
                by_name[headings[-1].name] = headings[-1]
    raise source.make_file_error("has no **EXAMPLES section.")


def _get_isf_heading(name: str, by_name: dict[str, Heading], line: int, source: InputFile) -> Heading:
    if name not in by_name:
        raise source.make_error(line, f"no attribute is named {format_excerpt(name)}.")
    return by_name[name]


def _parse_isf_heading(name: str, detail: str, line: int, source: InputFile) -> Heading:
    """Parse the declaration `name: detail`. A `-` before `name` marks a skipped column."""
    heading = Heading(name[1:].strip() if name.startswith(("+", "-")) else name)
    match = re.fullmatch(r"(?:\[(.*)\]|\((\w+)\))[\s,]*(decision|description)?", detail, re.IGNORECASE)
    type_name = ((match and match[2]) or "").lower()
    if match is None or (type_name and type_name not in _ISF_TYPES):
        raise source.make_syntax_error(line, "`name: (continuous)` or `name: [a, b]`", name + detail)
    if match[1] is not None:
        heading.order, heading.is_ranked = tuple(split_line(match[1], ",", line, source)), True
    heading.is_nominal = type_name in ("", "nominal")
    if match[3]:
        heading.role = "decision" if match[3].lower() == "decision" else "meta"
    if name.startswith("-") or type_name == "omit":
        heading.role = "skipped"
    return heading
