"""The registry of file formats: what each holds, how it is detected, and which function reads it.

This module imports no large library, so that the command line can list the formats quickly.
"""

import os
import re
from typing import Literal, NamedTuple, TypedDict

from satreduce.errors import InputError, require_choice
from satreduce.runtime.files import PathLike

_COMMENTS = rb"(?:\s++|[%#!][^\r\n]*+)*+"  # Any number of comments and blank lines.


class Format(NamedTuple):
    """A file format.

    A file has the first format in `FORMATS` whose `signature` it matches, else the format of its extension, else csv.
    """

    reader: str = ""  # `module:function` in `readers`, or for clauses a function in `clause_files`.
    # A regular expression for the start of the file. In text, it ignores case and may follow blank lines and comments.
    signature: bytes = b""
    extensions: tuple[str, ...] = ()
    options: tuple[str, ...] = ("delimiter", "encoding")  # The `FORMAT_SPECIFIC_OPTIONS` that it accepts.
    is_binary: bool = False
    requires_extension: bool = False  # Whether a file must match both `signature` and `extensions`.
    input_kind: Literal["table", "clauses", None] = "table"
    output_kinds: tuple[str, ...] = ()  # Any of table, formula, matrix, graph, plot, rules and predictions.

    def has_signature(self, content: bytes, extension: str) -> bool:
        """Return whether a file with this `content` and `extension` matches `signature`."""
        if not self.signature or (self.requires_extension and extension not in self.extensions):
            return False
        prefix = b"" if self.is_binary else rb"(?i)" + _COMMENTS
        return re.match(prefix + self.signature, content) is not None


FORMAT_SPECIFIC_OPTIONS = ("header", "delimiter", "encoding", "sheet", "variable", "transpose")

_GRID_OPTIONS = ("header", "delimiter", "encoding", "transpose")
_LINE_END = rb"[ \t]*+[\r\n]\s*+"
_SHAPE_LINE = rb"[0-9]{1,12}[ \t]++[0-9]{1,12}" + _LINE_END
_ROSETTA_TYPE = rb"(?:string|integer|float(?:\([0-9]++\))?)"
_ROSETTA_TYPES = rb"[^\r\n]++%b(?:%b[ \t,]++)++%b" % (_COMMENTS, _ROSETTA_TYPE, _ROSETTA_TYPE)

_WORKBOOK = rb"PK\x03\x04|\xd0\xcf\x11\xe0"
_MATLAB = rb"MATLAB [57]\.[03] MAT-file|(?s:.{124})\0[\x01\x02]IM"
_ARRAY_OPTIONS = ("variable", "header")

FORMATS = {
    "text": Format(input_kind=None, output_kinds=("formula", "matrix", "rules", "predictions")),
    "csv": Format("delimited:read_delimited", options=_GRID_OPTIONS, output_kinds=("table", "rules", "predictions")),
    "tsv": Format("delimited:read_delimited", extensions=(".tsv",), options=_GRID_OPTIONS, output_kinds=("table",)),
    "uci": Format("delimited:read_delimited", extensions=(".data",), options=_GRID_OPTIONS),
    "keel": Format("arff:read_arff", rb"@relation\b", (".dat",), requires_extension=True),
    "arff": Format("arff:read_arff", rb"@relation\b", (".arff",)),
    "rseslib": Format("rough_set_tools:read_rseslib", rb"\\beginheader", (".hdr",)),
    "rses": Format("rough_set_tools:read_rses", rb"TABLE\b[^\r\n]*+\s++ATTRIBUTES\s++[0-9]"),
    "isf": Format("rough_set_tools:read_isf", rb"\*\*ATTRIBUTES", (".isf",)),
    "lers": Format("rough_set_tools:read_lers", rb"<(?:\s*+[adx](?![a-z])|\s*+![^\r\n]*+)++\s*+>", (".lers",)),
    "rosetta": Format(
        "rough_set_tools:read_rosetta", rb"(?:%b%b)?%b%b" % (_SHAPE_LINE, _COMMENTS, _ROSETTA_TYPES, _LINE_END)
    ),
    # The row and column counts, then a row of at least three cells. With two columns, the counts could be a data row.
    "rses1": Format("rough_set_tools:read_rses1", _SHAPE_LINE + rb"(?:[^\s,;|]++[ \t]++){2}[^\s,;|]"),
    "orange": Format("delimited:read_delimited", extensions=(".tab",), options=_GRID_OPTIONS),
    "npy": Format("arrays.numpy_files:read_numpy", rb"\x93NUMPY", (".npy",), _ARRAY_OPTIONS, is_binary=True),
    # An .npz file and a workbook are both ZIP archives, so the name of the first member distinguishes them.
    "npz": Format(
        "arrays.numpy_files:read_numpy", rb"PK\x03\x04(?s:.{26})[^\0/]{1,200}?\.npy", (".npz",), _ARRAY_OPTIONS, True
    ),
    "xlsx": Format(
        "workbook:read_workbook", _WORKBOOK, (), ("header", "sheet", "transpose"), True, output_kinds=("table",)
    ),
    "parquet": Format(
        "parquet:read_parquet",
        rb"PAR1(?![\s!-~])",
        (".parquet",),
        ("transpose",),
        is_binary=True,
        output_kinds=("table",),
    ),
    "mat": Format("arrays.matlab:read_matlab", _MATLAB, (".mat",), _ARRAY_OPTIONS, is_binary=True),
    "clauses": Format("read_named_clauses", input_kind="clauses"),
    "hgr": Format("read_numbered_clauses", extensions=(".hgr",), input_kind="clauses"),
    "dimacs": Format("read_numbered_clauses", extensions=(".cnf",), input_kind="clauses", output_kinds=("formula",)),
    "matrix": Format("read_matrix", input_kind="clauses"),
    "latex": Format(extensions=(".tex",), input_kind=None, output_kinds=("formula", "matrix")),
    "wcnf": Format(input_kind=None, output_kinds=("formula",)),
    "json": Format(input_kind=None, output_kinds=("formula", "matrix", "rules", "predictions")),
    "graphml": Format(input_kind=None, output_kinds=("graph",)),
    "png": Format(input_kind=None, output_kinds=("graph", "plot"), is_binary=True),
    "svg": Format(input_kind=None, output_kinds=("graph", "plot")),
    "pdf": Format(input_kind=None, output_kinds=("graph", "plot"), is_binary=True),
}
TABLE_FORMATS = {name: format for name, format in FORMATS.items() if format.input_kind == "table"}
CLAUSE_FORMATS = {name: format for name, format in FORMATS.items() if format.input_kind == "clauses"}


class ReadingOptions(TypedDict):
    """The options of `read_table` that control parsing, as the command line and certificates store them."""

    input_format: str
    header: bool
    no_header: bool
    skip_rows: list[int]
    keep_rows: list[int]
    delimiter: str
    encoding: str
    sheet: str
    variable: str
    transpose: bool
    na: list[str]


def list_output_formats(kind: str) -> list[str]:
    """Return the names of the formats in which a result of this `kind` can be written."""
    return [name for name, format in FORMATS.items() if kind in format.output_kinds]


def choose_format(path: PathLike, requested: str | None, kind: str, default: str | None) -> str:
    """Return the output format for a result of this `kind`: `requested`, else by `path`, else `default`."""
    formats, extension = list_output_formats(kind), os.path.splitext(path)[1].lower()
    by_extension = (name for name in formats if extension in (f".{name}", *FORMATS[name].extensions))
    if (format := next(by_extension, default) if requested is None else requested) is None:
        raise InputError(f"cannot tell a format from {os.fspath(path)}: give --format {', '.join(formats)}.")
    require_choice("format", format, formats)
    return format


def infer_clause_format(path: PathLike) -> str | None:
    """Return the clause format that the extension of `path` implies, if any."""
    extension = os.path.splitext(os.fspath(path).lower().removesuffix(".gz"))[1]
    return next((name for name, format in CLAUSE_FORMATS.items() if extension in format.extensions), None)


def detect_format(content: bytes, extension: str, *, is_binary: bool) -> str | None:
    """Return the table format of a file among the binary formats or, unless `is_binary`, among the text formats."""
    by_extension = None
    for name, format in TABLE_FORMATS.items():
        if format.is_binary == is_binary:
            if format.has_signature(content, extension):
                return name
            if extension in format.extensions and not format.requires_extension:
                by_extension = by_extension or name
    return by_extension
