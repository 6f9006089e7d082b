"""Small tables written in each format, by code that shares nothing with the readers."""

import csv
import io
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest
import xlsxwriter

FAULTS_DIRECTORY = Path(__file__).parent / "faults"
SHARED_DIRECTORY = Path(__file__).resolve().parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED_DIRECTORY.is_dir(), reason="the shared files are not here")


def get_cells(table):
    """The names and rows of a table as texts, with the decision last."""
    columns = [*table.columns, *([table.decision] if table.decision else [])]
    rows = zip(*([column.values[code] for code in column.codes] for column in columns), strict=True)
    return [[column.name for column in columns], *map(list, rows)]


def format_delimited(rows, delimiter=",", **dialect):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **dialect).writerows(rows)
    return text.getvalue()


def quote_value(text):
    if text == "?" or (text.isascii() and text.isalnum()):
        return text
    for char, escape in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("\r", "\\r")):
        text = text.replace(char, escape)
    return f'"{text}"'


def _format_body(rows, delimiter):
    return "".join(delimiter.join(map(quote_value, row)) + "\n" for row in rows)


def _format_arff(names, rows, roles=""):
    attributes = "".join(f"@attribute {quote_value(name)} string\n" for name in names)
    return f"% made up\n@relation r\n{attributes}{roles}@data\n" + _format_body(rows, ",")


def _format_rseslib(names, rows):
    roles = ["conditional"] * (len(names) - 1) + ["decision"]
    header = "".join(f"{name} {role}, nominal\n" for name, role in zip(names, roles, strict=True))
    return f"\\beginheader\n{header}\\endheader\n" + _format_body(rows, " ")


def _format_rses(names, rows):
    header = "".join(f" {name} symbolic\n" for name in names)
    return f'TABLE "t"\nATTRIBUTES {len(names)}\n{header}OBJECTS {len(rows)}\n' + _format_body(rows, " ")


def _format_isf(names, rows):
    header = "".join(f"+ {name}: (nominal)\n" for name in names)
    return f"**ATTRIBUTES\n{header}decision: {names[-1]}\n\n**EXAMPLES\n" + _format_body(rows, "\t") + "**END\n"


def _format_orange(names, rows):
    return format_delimited([names, ["d"] * len(names), [""] * (len(names) - 1) + ["class"], *rows], "\t")


def make_workbook(sheets, merged=None):
    buffer = io.BytesIO()
    options = {"in_memory": True, "strings_to_formulas": False, "default_date_format": "yyyy-mm-dd"}
    with xlsxwriter.Workbook(buffer, options) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            if merged:
                sheet.merge_range(merged, "")
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    return buffer.getvalue()


def _make_parquet(names, rows):
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(list(map(list, zip(*rows, strict=True))), names=names), buffer)
    return buffer.getvalue()


WRITERS = {
    "comma.csv": lambda names, rows: format_delimited([names, *rows]),
    "semicolon.csv": lambda names, rows: format_delimited([names, *rows], ";"),
    "quoted.csv": lambda names, rows: format_delimited([names, *rows], quoting=csv.QUOTE_ALL),
    "t.tsv": lambda names, rows: format_delimited([names, *rows], "\t"),
    "t.data": lambda names, rows: format_delimited(rows),
    "t.arff": _format_arff,
    "keel.dat": lambda names, rows: _format_arff(names, rows, f"@outputs {names[-1]}\n"),
    "rseslib.dat": _format_rseslib,
    "rses.tab": _format_rses,
    "t.isf": _format_isf,
    "orange.tab": _format_orange,
    "t.xlsx": lambda names, rows: make_workbook({"data": [names, *rows]}),
    "t.parquet": _make_parquet,
}


def make_sample(file_name, names, rows):
    content = WRITERS[file_name](names, rows)
    return content.encode() if isinstance(content, str) else content


def read_first_sheet(path):
    from python_calamine import CalamineWorkbook

    return CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False)
