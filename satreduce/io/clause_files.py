"""Read clause files: one clause of names per line, PACE .hgr, monotone DIMACS, or a 0/1 basic matrix."""

import json
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import lru_cache, reduce
from itertools import chain, islice
from operator import or_
from pkgutil import resolve_name

import numpy as np

from satreduce.errors import InputError, LimitError, require_choice
from satreduce.io.formats import CLAUSE_FORMATS, infer_clause_format
from satreduce.io.layout.header import strip_trailing_empty
from satreduce.io.readers.source import InputFile, format_excerpt, read_text_file
from satreduce.limits import check_formula_size
from satreduce.runtime.files import PathLike, get_display_name
from satreduce.solver.cnf.masks import count_words, to_ints, to_mask, to_matrix, transpose_sets
from satreduce.solver.named_inputs import Hypergraph
from satreduce.table.frames import make_unnamed_headings
from satreduce.table.values import is_number
from satreduce.text.printing import format_count

ParsedClauses = tuple[Iterable[str], list[int]]  # The attribute names, and the bit mask of each clause.
NumberedRow = tuple[int, list[str]]  # The line number and the cells of a row.

_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_SEPARATORS = ",;|"
_INTEGER = re.compile(r"[0-9]{1,18}")
_INTEGER_LIST = re.compile(r"(?:[0-9]{1,18}+(?: |\Z))*+")
_PROBLEM_LINE = re.compile(r"p\s+([a-z]+)\s+([0-9]{1,18})\s+([0-9]{1,18})(?:\s+[0-9]+)?")
_NAME_COMMENT = re.compile(rf"c attribute ([0-9]{{1,18}}) ({_QUOTED})")


def read_clauses(path: PathLike, *, input_format: str | None = None, encoding: str | None = None) -> Hypergraph:
    """Read a `Hypergraph` from the clause file at `path`, or from standard input if `path` is `-`.

    `input_format` is `clauses`, `hgr`, `dimacs` or `matrix`; docs/formula.md describes these formats. It may be omitted
    if `path` ends in `.hgr` or `.cnf`. `encoding` is detected by default.

    >>> sr.formula(sr.read_table("examples/weather.csv")).write("weather.cnf")
    >>> sr.read_clauses("weather.cnf")
    <Hypergraph weather: 6 x 7>
    """
    if (input_format := input_format or infer_clause_format(path)) is None:
        raise InputError(f"cannot tell a format from {get_display_name(path)}: give input_format.")
    require_choice("clause format", input_format, CLAUSE_FORMATS)
    source = read_text_file(path, input_format, encoding)
    reader = resolve_name(f"{__name__}:{CLAUSE_FORMATS[input_format].reader}")
    try:
        attributes, masks = reader(source)
    except LimitError as error:
        raise LimitError(f"{source.source_name}: {error}") from None
    return Hypergraph(tuple(attributes), tuple(masks), source.name)


def _unquote_name(cell: str, line: int, source: InputFile) -> str:
    """Return the name in `cell`. A quoted name is a JSON string."""
    if cell[0] != '"':
        return cell
    try:
        return str(json.loads(cell, strict=False)).encode().decode()  # Encoding rejects unpaired surrogates.
    except ValueError:
        raise source.make_error(line, f"{format_excerpt(cell)} has a bad escape: write a backslash as \\\\.") from None


def _iter_rows(source: InputFile) -> Iterator[NumberedRow]:
    """Yield the cells of each line, still quoted, and without the brackets if every line is enclosed in them.

    The separator is the first of `_SEPARATORS` that occurs outside quotes, or else whitespace.
    """
    candidates = [separator for separator in _SEPARATORS if separator.encode() in source.content]

    def is_outside_quotes(separator: str) -> bool:
        return any(separator in re.sub(_QUOTED, "", text) for _, text in source.iter_statements("#"))

    source.delimiter = separator = next(filter(is_outside_quotes, candidates), None)
    is_bracketed = all(text[0] + text[-1] in ("{}", "[]", "()") for _, text in source.iter_statements("#"))
    separated_cell = rf'\s*+({_QUOTED}|(?!")[^{separator}]*+)\s*+(?:[{separator}]|\Z)'
    pattern = re.compile(separated_cell if separator else rf'({_QUOTED}|[^"\s]\S*+)(?:\s+|\Z)')
    for line, text in source.iter_statements("#"):
        text = text[1:-1].strip() if is_bracketed else text
        if '"' not in text:
            cells = [part.strip() for part in text.split(separator)] if separator else text.split()
        else:
            cells, offset = [], 0
            while offset < len(text):
                if not (match := pattern.match(text, offset)):
                    raise source.make_error(
                        line, f"the quotes of {format_excerpt(text[offset:])} do not enclose a name."
                    )
                cells.append(match[1].strip())
                offset = match.end()
        if any(cells):
            yield line, cells
        elif is_bracketed:
            raise source.make_error(line, "the clause is empty, so no set of attributes covers it.")


def read_named_clauses(source: InputFile) -> ParsedClauses:
    """Read one clause per line, as a list of attribute names."""
    for line, text in source.iter_statements("") if b"#" in source.content else ():
        if re.match(r"#+[^#\s]", text):
            raise source.make_error(line, "put a space after # to make a comment, or quote a name that starts with #.")
    first_lines: dict[str, int] = {}  # The line on which each distinct cell first occurs.
    bit_by_cell = {"": 0}  # The bit of each distinct cell, in order of first occurrence.
    masks: list[int] = []
    for line, cells in _iter_rows(source):
        if cells[0].startswith("p") and _PROBLEM_LINE.fullmatch(" ".join(cells)):
            raise source.make_error(line, "this is a problem line: give --input-format dimacs or hgr.")
        try:
            masks.append(reduce(or_, map(bit_by_cell.__getitem__, cells)))
        except KeyError:
            new_cells = [cell for cell in dict.fromkeys(cells) if cell not in bit_by_cell]
            attribute_count = len(first_lines) + len(new_cells)
            # The single-bit masks alone use as much memory as `attribute_count // 2` clauses.
            check_formula_size(attribute_count // 2, attribute_count)
            bit_by_cell.update({cell: 1 << index for index, cell in enumerate(new_cells, len(first_lines))})
            first_lines.update(dict.fromkeys(new_cells, line))
            masks.append(reduce(or_, map(bit_by_cell.__getitem__, cells)))
        check_formula_size(len(masks), len(first_lines))
    if not masks:
        raise source.make_file_error("has no clauses.")
    names = []
    for cell, line in first_lines.items():
        names.append(_unquote_name(cell, line, source))
        if cell[0] != '"' and len(words := cell.split()) > 1 and all(word in first_lines for word in words):
            raise source.make_error(
                line, f"{format_excerpt(cell)} could be one name or more: quote it, or put {source.delimiter!r} in it."
            )
    attributes = list(dict.fromkeys(names))
    if all(map(_INTEGER.fullmatch, attributes)):
        attributes.sort(key=int)
    index_by_name = {name: index for index, name in enumerate(attributes)}
    # A name may occur both quoted and unquoted, so the columns of the cells are merged as well as permuted.
    columns = np.zeros((len(attributes), count_words(len(masks))), np.uint64)
    cell_columns = transpose_sets(to_matrix(masks, count_words(len(names))), len(names))
    np.bitwise_or.at(columns, [index_by_name[name] for name in names], cell_columns)
    return attributes, to_ints(transpose_sets(columns, len(masks)))


def read_numbered_clauses(source: InputFile) -> ParsedClauses:
    """Read clauses of attribute numbers. A DIMACS clause ends with 0, and an .hgr clause ends with its line."""
    problem_types = ("cnf",) if source.input_format == "dimacs" else ("hs", "htd")
    expected = f"the problem line `p {problem_types[0]} ATTRIBUTES CLAUSES`"
    statements = source.iter_statements("c")
    header_line, text = next(statements, (0, ""))
    if not text:
        raise source.make_file_error(f"lacks {expected}.")
    if not (header := _PROBLEM_LINE.fullmatch(text)) or header[1] not in problem_types:
        raise source.make_syntax_error(header_line, expected, text)
    attribute_count, clause_count = int(header[2]), int(header[3])
    check_formula_size(clause_count, attribute_count)
    masks: list[int] = []
    pending: list[int] = []  # The attributes of a clause that continues on the next line.
    for line, text in statements:
        if text == "%":  # SATLIB's end-of-file marker.
            break
        tokens = text.split()[header[1] == "htd" :]  # An htd line starts with the number of its clause.
        numbers = _parse_attribute_numbers(tokens, attribute_count, line, source)
        if header[1] != "cnf":
            if 0 in numbers:
                raise source.make_error(line, "attributes are numbered from 1, but here is a 0.")
            numbers.append(0)
        start = 0
        for _ in range(numbers.count(0)):
            stop = numbers.index(0, start)
            masks.append(to_mask(pending + numbers[start:stop]) >> 1)
            start, pending = stop + 1, []
            if not masks[-1]:
                raise source.make_error(line, "the clause is empty, so no set of attributes covers it.")
            if len(masks) > clause_count:
                raise source.make_error(
                    line, f"line {header_line} declared only {format_count(clause_count, 'clause')}."
                )
        pending += numbers[start:]
    if pending:
        raise source.make_error(line, "the last clause does not end with 0. Is the file truncated?")
    if len(masks) < clause_count:
        raise source.make_error(
            header_line,
            f"{format_count(clause_count, 'clause')} declared, but {len(masks):,} follow. Is the file truncated?",
        )
    return _read_attribute_names(source, attribute_count), masks


def _parse_attribute_numbers(tokens: list[str], attribute_count: int, line: int, source: InputFile) -> list[int]:
    if not _INTEGER_LIST.fullmatch(" ".join(tokens)):
        token = next(token for token in tokens if not _INTEGER.fullmatch(token))
        if token[0] == "-" and _INTEGER.fullmatch(token[1:]):
            raise source.make_error(line, f"{token} is a negated variable, but the clauses must be monotone.")
        raise source.make_syntax_error(line, "the number of an attribute", token)
    numbers = list(map(int, tokens))
    if max(numbers, default=0) > attribute_count:
        declared = format_count(attribute_count, "attribute")
        raise source.make_error(line, f"{max(numbers)} exceeds the {declared} declared.")
    return numbers


def _read_attribute_names(source: InputFile, attribute_count: int) -> list[str]:
    """Return the names from the `c attribute` comments that `formula` writes. The default name is the number."""
    names = [str(number) for number in range(1, attribute_count + 1)]
    line_by_name = {}
    for line, text in source.iter_statements("") if b"c attribute " in source.content else ():
        if (match := _NAME_COMMENT.fullmatch(text)) and 1 <= int(match[1]) <= attribute_count:
            names[int(match[1]) - 1] = name = _unquote_name(match[2], line, source)
            line_by_name[name] = line
    _check_unique_names(names, line_by_name, source)
    return names


def _check_unique_names(names: list[str], line_by_name: dict[str, int], source: InputFile) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise source.make_error(line_by_name[name], f"two attributes are named {format_excerpt(name)}.")
        seen.add(name)


@lru_cache(maxsize=64)
def _parse_bit(cell: str) -> str | None:
    """Return "0" or "1" for a number or boolean with that value, and None for any other `cell`."""
    word = cell.strip('"').lower()
    if is_number(word):
        return {Decimal(0): "0", Decimal(1): "1"}.get(Decimal(word))
    return {"false": "0", "true": "1"}.get(word)


def read_matrix(source: InputFile) -> ParsedClauses:
    """Read a 0/1 matrix with one row per clause, and optionally its shape, a header and row labels."""
    rows = ((line, strip_trailing_empty(cells)) for line, cells in _iter_rows(source))
    head = list(islice(rows, 3))
    if not head:
        raise source.make_file_error("has no clauses.")
    shape_line, shape = head[0][0], _pop_shape(head)
    names, has_row_labels = _pop_header(head, source)
    masks: list[int] = []
    column_count = len(names) if names else shape[1] if shape else None
    for line, cells in chain(head, rows):
        cells = cells[has_row_labels:]
        if len(cells) == 1 and column_count != 1:
            cells = list(cells[0])  # The digits have no separator.
        bits = list(map(_parse_bit, cells))
        if None in bits:
            raise source.make_syntax_error(line, "0 or 1", cells[bits.index(None)])
        column_count = column_count or len(bits)
        if len(bits) != column_count:
            raise source.make_error(
                line, f"found {format_count(len(bits), 'cell')}, but the matrix has {column_count:,} columns."
            )
        if "1" not in bits:
            raise source.make_error(line, "the row has no 1, so no set of attributes covers it.")
        check_formula_size(len(masks) + 1, column_count)
        masks.append(int("".join(filter(None, reversed(bits))), 2))
    if shape and shape != (len(masks), column_count):
        raise source.make_error(
            shape_line, f"{shape[0]:,} rows of {shape[1]:,} columns declared, but the matrix has another shape."
        )
    if not masks:
        raise source.make_file_error("has no rows of 0 and 1.")
    return names or [heading.name for heading in make_unnamed_headings(column_count or 0)], masks


def _pop_shape(head: list[NumberedRow]) -> tuple[int, int] | None:
    """Remove from `head` and return the row and column counts, which testor programs write on one or two lines."""
    for line_count in (1, 2):
        cells = [cell for _, row in head[:line_count] for cell in row]
        if len(head) > line_count and len(cells) == 2 and all(map(_INTEGER.fullmatch, cells)):
            next_row = head[line_count][1]
            could_be_rows = not "".join(cells).strip("01") and len("".join(head[0][1])) == len("".join(next_row))
            if not could_be_rows and int(cells[1]) == (len(next_row) if next_row[1:] else len(next_row[0])):
                del head[:line_count]
                return int(cells[0]), int(cells[1])
    return None


def _pop_header(head: list[NumberedRow], source: InputFile) -> tuple[list[str], bool]:
    """Remove the header from `head`, if it has one. Return the names, and whether the rows start with a label.

    An empty first name marks a column of row labels, as pandas writes it.
    """
    line, cells = head[0]
    has_row_labels = cells[0] in ("", '""')
    cells = cells[has_row_labels:]
    is_numbered = any(cells == list(map(str, range(start, start + len(cells)))) for start in (0, 1))
    if is_numbered and (has_row_labels or not all(map(_parse_bit, cells))):
        names = cells
    elif all(cell and not is_number(cell) and not _parse_bit(cell) for cell in cells) and (
        cells[1:] or not cells or cells[0][0] not in "01"
    ):
        names = [_unquote_name(cell, line, source) for cell in cells]
    else:
        return [], False
    del head[0]
    _check_unique_names(names, dict.fromkeys(names, line), source)
    return names, has_row_labels
