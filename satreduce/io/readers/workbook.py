"""Read Excel workbooks."""

import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from satreduce import limits
from satreduce.errors import InputError, LimitError
from satreduce.io.readers.grid import read_grid
from satreduce.io.readers.source import InputFile
from satreduce.runtime.waiting import call_interruptibly
from satreduce.table.raw import RawTable
from satreduce.text.names import quote_name, resolve_names, summarize_names

_MULTI_LETTER_COLUMN = re.compile(rb' r="([A-Z]{2,3})[0-9]+"[^>/]*+>')
_LAST_ROW = re.compile(rb'.* r="[A-Z]+([0-9]{1,10})"[^>/]*+>', re.DOTALL)
_FORMULA = re.compile(rb' r="([A-Z]+[0-9]+)"[^>/]*+><f[ >]')
_RESULT = re.compile(rb"</f><v>(?!0?<)")
_BLOCK_BYTES = 2**24


def read_workbook(source: InputFile) -> RawTable:
    """Read the table in one worksheet."""
    raw = read_grid(enumerate(read_sheet_rows(source), 1), source)
    for column in raw.columns:
        column.distinct = [_remove_rounding_error(cell) if type(cell) is float else cell for cell in column.distinct]
    return raw.mark_text_columns()


def read_sheet_rows(source: InputFile) -> Iterator[list[Any]]:
    """Return the rows of one worksheet, and append the sheet's name to `source.source_name`."""
    try:
        uncomputed_cells = _scan_archive(source)
        workbook = call_interruptibly(lambda: CalamineWorkbook.from_filelike(io.BytesIO(source.content)))
        sheet = call_interruptibly(lambda: _choose_sheet(workbook, source))
        rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    except InputError:
        raise
    except (
        CalamineError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        OSError,
        RuntimeError,
        SyntaxError,
        ValueError,
    ) as error:
        raise source.make_file_error(f"is not a workbook that can be read ({error}).") from None
    source.source_name += f", sheet {quote_name(sheet.name)}"
    if cell := uncomputed_cells.get(sheet.name):
        raise InputError(
            f"{source.source_name}: the formula in {cell} has no stored result. Open the workbook in a spreadsheet "
            "program and save it again." + " --sheet chooses another sheet." * (len(workbook.sheet_names) > 1)
        )
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        # A vertically merged cell has its value in each of its rows.
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
    return ([_format_cell(cell) if isinstance(cell, bool | CellError) else cell for cell in row] for row in rows)


def _remove_rounding_error(number: float) -> float:
    """Round `number` to 12 significant digits if that is equal to it in 15 digits, so that =0.1+0.2 is 0.3.

    A spreadsheet displays and compares 15 digits.
    """
    rounded = float(f"{number:.12g}")
    return rounded if not number.is_integer() and rounded == float(f"{number:.15g}") else number


def _format_cell(cell: bool | CellError) -> str:
    """Return the text that a CSV export has for `cell`. Otherwise, True would be encoded as the number 1."""
    return cell.value if isinstance(cell, CellError) else str(cell).upper()


def _scan_archive(source: InputFile) -> dict[str, str]:
    """Map the name of each sheet with uncomputed formulas to the address of one such formula.

    Also reject a sheet that exceeds the size limit before it is loaded, since a single cell at a distant address makes
    the sheet span billions of cells.
    """
    uncomputed_cells: dict[str, str] = {}
    if not source.content.startswith(b"PK"):
        return uncomputed_cells
    archive = zipfile.ZipFile(io.BytesIO(source.content))
    member_names = archive.namelist()
    limits.check_unpacked_size(sum(member.file_size for member in archive.infolist()), source.source_name)
    if not any(name.startswith("xl/") or name == "content.xml" for name in member_names):
        raise source.make_file_error(
            f"is a ZIP archive of {summarize_names(member_names)}, not a workbook. Extract the table from it."
        )
    # A program that does not compute formulas requests a full recalculation on load, and stores no result or 0.
    needs_recalculation = "xl/workbook.xml" in member_names and b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
    for name in member_names:
        if "worksheets/" not in name or not name.endswith(".xml"):
            continue
        row_count, column_count = 0, 26
        with archive.open(name) as member:
            while block := member.read(_BLOCK_BYTES):
                for letters in set(_MULTI_LETTER_COLUMN.findall(block)):
                    column_count = max(column_count, _parse_column_letters(letters))
                lacks_results = needs_recalculation and b"</f>" in block and not _RESULT.search(block)
                if lacks_results and (formula := _FORMULA.search(block)):
                    uncomputed_cells.setdefault(name, formula[1].decode())
                if last_row := _LAST_ROW.match(block):
                    row_count = max(row_count, int(last_row[1]))
                if row_count * column_count > limits.MAX_SHEET_CELLS:
                    raise LimitError(
                        f"{source.source_name} has a sheet that spans {row_count:,} rows and {column_count:,} columns, "
                        f"over the limit of {limits.MAX_SHEET_CELLS:,} cells. Delete stray cells, or save it as CSV."
                    )
    return _key_by_sheet_name(uncomputed_cells, archive) if uncomputed_cells else {}


def _key_by_sheet_name(by_member: dict[str, str], archive: zipfile.ZipFile) -> dict[str, str]:
    """Return `by_member` keyed by sheet name. The relationships in `archive` map each sheet to its member."""
    from xml.etree.ElementTree import fromstring

    members = {
        relationship.get("Id"): posixpath.normpath(posixpath.join("/xl", relationship.get("Target", "")))[1:]
        for relationship in fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    }
    return {
        sheet.get("name", ""): by_member[members[value]]
        for sheet in fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        for attribute, value in sheet.items()
        if attribute.endswith("}id") and members.get(value) in by_member
    }


def _parse_column_letters(letters: bytes) -> int:
    """Return the number of the column with these `letters`: 1 for A, and 27 for AA."""
    return sum((letter - ord("A") + 1) * 26**exponent for exponent, letter in enumerate(reversed(letters)))


def _choose_sheet(workbook: CalamineWorkbook, source: InputFile) -> CalamineSheet:
    """Load `source.sheet`, given by name or number, or else the first visible sheet of at least 2 x 2 cells."""

    def load_sheet(name: str) -> CalamineSheet:
        try:
            return workbook.get_sheet_by_name(name, load_merged_cells=True)
        except MergedCellsNotSupported:
            return workbook.get_sheet_by_name(name, load_merged_cells=False)

    names = workbook.sheet_names
    if source.sheet is not None:
        requested = str(source.sheet)
        numbers = [str(number) for number in range(1, len(names) + 1)]
        if requested in numbers and requested not in names:
            return load_sheet(names[numbers.index(requested)])
        return load_sheet(names[resolve_names([requested], names, "sheet")[0]])
    visible = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    candidates = (sheet for sheet in map(load_sheet, visible) if sheet.height > 1 and sheet.width > 1)
    first_sheet = next(candidates, None) or load_sheet((visible or names or [""])[0])
    if next(candidates, None):
        source.notes.append(
            f"The sheet {quote_name(first_sheet.name)} was read. --sheet chooses among {summarize_names(visible)}."
        )
    return first_sheet
