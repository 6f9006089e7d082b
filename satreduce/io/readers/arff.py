"""Read Weka's ARFF format, including its KEEL and MEKA dialects."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from satreduce.errors import InputError
from satreduce.io.readers.body import (
    QUOTED,
    TOKEN,
    Record,
    encode_records,
    parse_quoted_cell,
    split_line,
    split_row,
    unquote,
)
from satreduce.io.readers.bulk import read_bulk
from satreduce.io.readers.source import InputFile, Statement, format_excerpt
from satreduce.limits import check_shape
from satreduce.table.raw import Heading, RawTable
from satreduce.table.values import VerbatimCell, clean_text, format_cell

_KEYWORD = re.compile(r"@([a-zA-Z]+)\s*(.*)", re.DOTALL)
_ATTRIBUTE = re.compile(rf"({QUOTED}|[^\s{{]++)\s*+(?:\{{(.*)\}}|([a-zA-Z]+).*)", re.DOTALL)
# The text before a comment. A % that directly follows a value, as in 50%, starts a comment only in the second pattern.
_BEFORE_COMMENT = re.compile(rf"(?:{QUOTED}|[^%]|(?<=[^\s,}}'\"])%)*+")
_BEFORE_PERCENT = re.compile(rf"(?:{QUOTED}|[^%])*+")
_MEKA_LABELS = re.compile(r"[^:]*:(?:.*?\s)?-C\s+(-?[0-9]{1,9})(?![\w.])")
_SPARSE_CELL = re.compile(rf"""\s*+([0-9]{{1,9}})\s++(?:({QUOTED})\s*+|([^,"'][^,]*+))(?:,|\Z)""")
_WEIGHT = re.compile(r",\s*\{[0-9.eE+ ]+\}\Z")
_NUMERIC_TYPES = ("numeric", "real", "integer")


def read_arff(source: InputFile) -> RawTable:
    """Read an ARFF file with dense or sparse rows."""
    statements = source.iter_statements("%")
    headings = _read_header(((line, _strip_comment(text)) for line, text in statements), source)
    if source.input_format == "keel":
        source.missing_marks.add("<null>")
    # A small file of sparse rows can expand to a large table, so its shape is checked first.
    check_shape(source.content.count(b"\n{"), len(headings), source.source_name)
    if len(headings) == 1:
        source.delimiter = source.delimiter or ","
    records = _iter_records(statements, headings, source)
    if not (first_record := next(records, None)):
        return RawTable(headings, [])
    columns = read_bulk(source, first_record, len(headings), unsupported_bytes=b"'\"%{")
    return RawTable(headings, columns or encode_records(chain([first_record], records), len(headings), source))


def _strip_comment(text: str, pattern: re.Pattern[str] = _BEFORE_COMMENT) -> str:
    match = "%" in text and pattern.match(text)
    return match[0].rstrip() if match else text


def _read_header(statements: Iterator[Statement], source: InputFile) -> list[Heading]:
    """Consume `statements` up to and including @data, and return the declared headings."""
    headings: list[Heading] = []
    roles: dict[str, Statement] = {}
    label_count = 0  # MEKA's -C option: the number of leading decision columns, or of trailing ones if negative.
    for line, text in statements:
        match = _KEYWORD.fullmatch(text)
        keyword, argument = (match[1].lower(), match[2]) if match else ("", "")
        if keyword == "data" and headings:
            _apply_keel_roles(headings, roles, source)
            if abs(label_count) >= len(headings):
                raise source.make_file_error(f"declares {abs(label_count):,} labels, but has too few columns.")
            for heading in headings[:label_count] if label_count >= 0 else headings[label_count:]:
                heading.role = "decision"
            return headings
        if keyword == "attribute":
            headings.append(_parse_heading(argument, line, source))
        elif keyword in ("input", "inputs", "output", "outputs"):
            roles[keyword.removesuffix("s")] = line, argument
        elif keyword == "relation":
            label_count = int(meka_match[1]) if (meka_match := _MEKA_LABELS.match(argument)) else 0
        else:
            raise source.make_syntax_error(line, "@attribute or @data" if headings else "@attribute", text)
    raise source.make_file_error("has no @data line.")


def _parse_heading(declaration: str, line: int, source: InputFile) -> Heading:
    if not (match := _ATTRIBUTE.fullmatch(declaration)):
        raise source.make_syntax_error(line, "an attribute's name and type", declaration)
    name, values, type_name = match.groups()
    name = clean_text(unquote(name) if re.fullmatch(QUOTED, name) else name)
    if values is not None:
        order = tuple(split_line(values, "," if "," in values else " ", line, source))
        return Heading(name, is_nominal=True, order=order)
    if type_name.lower() not in (*_NUMERIC_TYPES, "string", "date"):
        raise source.make_error(line, f"the type {type_name!r} is not one of numeric, string, date or {{a, b}}.")
    return Heading(name, is_nominal=type_name.lower() not in _NUMERIC_TYPES)


def _apply_keel_roles(headings: list[Heading], roles: dict[str, Statement], source: InputFile) -> None:
    """Set the roles of `headings` from KEEL's @inputs and @outputs lines, keyed `input` and `output` in `roles`."""
    if roles:
        source.input_format = "keel"
    by_name = {heading.name.casefold(): heading for heading in headings}
    by_name |= {heading.name: heading for heading in headings}
    if "input" in roles:
        for heading in headings:
            heading.role = "skipped"
        if "output" not in roles:
            headings[-1].role = "attribute"  # The last column becomes the decision by default.
    for keyword, (line, text) in sorted(roles.items()):
        for cell in split_line(text, ",", line, source):
            name = clean_text(format_cell(cell))
            if named_heading := by_name.get(name) or by_name.get(name.casefold()):
                named_heading.role = "attribute" if keyword == "input" else "decision"
            elif name:
                raise source.make_error(line, f"no attribute is named {format_excerpt(name)}.")


def _iter_records(statements: Iterable[Statement], headings: list[Heading], source: InputFile) -> Iterator[Record]:
    defaults = [heading.order[0] if heading.order else "0" for heading in headings]
    has_weights = False
    # In Weka, any unquoted % starts a comment. Other programs write values such as 50% without quotes.
    has_percentages = any("%" in format_cell(value) for heading in headings for value in heading.order or ())
    for line, text in statements:
        if "%" in text:
            before_percent = _strip_comment(text, _BEFORE_PERCENT)
            is_complete = before_percent.endswith("}") or len(TOKEN.findall(before_percent)) == len(headings)
            text = before_percent if is_complete and not has_percentages else _strip_comment(text)
        if text.endswith("}") and (weight := _WEIGHT.search(text)):
            text = text[: weight.start()].rstrip()
            if not has_weights:
                source.notes.append(f"Row weights, as on line {line}, are not used: every row counts once.")
            has_weights = True
        if text.startswith("{"):
            yield line, _parse_sparse_row(text, defaults, line, source)
        else:
            yield line, _parse_dense_row(text, len(headings), line, source)


def _parse_dense_row(text: str, column_count: int, line: int, source: InputFile) -> Sequence[str | VerbatimCell]:
    """Split `text` at the delimiter, or at both commas and whitespace if only that gives `column_count` cells.

    Weka treats both as delimiters, but other programs write unquoted values that contain spaces.
    """
    try:
        cells = split_row(text, line, source)[1]
    except InputError:
        if len(TOKEN.findall(text)) != column_count or re.search("['\"]", re.sub(QUOTED, "", text)):
            raise
        cells = ()
    if len(cells) != column_count and len(tokens := TOKEN.findall(text)) == column_count:
        return [unquoted or parse_quoted_cell(quoted) for quoted, unquoted in tokens]
    return cells


def _parse_sparse_row(
    text: str, defaults: Sequence[str | VerbatimCell], line: int, source: InputFile
) -> list[str | VerbatimCell]:
    """Expand a row of the form `{index value, ...}`. Omitted cells take their value from `defaults`."""
    if not text.endswith("}"):
        raise source.make_error(line, "the sparse row has no closing }.")
    cells, text, offset = list(defaults), text[1:-1].strip(), 0
    while offset < len(text):
        match = _SPARSE_CELL.match(text, offset)
        if match is None or int(match[1]) >= len(cells):
            raise source.make_syntax_error(line, f"an index from 0 to {len(cells) - 1} and a value", text[offset:])
        cells[int(match[1])] = match[3] or parse_quoted_cell(match[2])
        offset = match.end()
    return cells
