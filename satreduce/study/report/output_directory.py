"""Write a report's files to its output directory, replacing a previous report there and no other file."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from satreduce.errors import InputError
from satreduce.runtime.files import PathLike, open_atomic_output, translate_write_errors
from satreduce.study.report import tables
from satreduce.study.report.text import format_csv
from satreduce.study.statistics.results import StudyResults

FORMAT = "satreduce-report"
VERSION = 1
_MANIFEST = "report.json"
_ALWAYS_WRITTEN = (_MANIFEST, "report.html", "report.tex", "runs.csv", "summary.csv", "tables.csv")


def check_output_directory(directory: PathLike, names: Iterable[str] = _ALWAYS_WRITTEN) -> set[str]:
    """Return the names of the files in `directory` that belong to a previous report.

    Raises `InputError` if one of `names` exists there and is not such a file.
    """
    if os.path.exists(directory) and not os.path.isdir(directory):
        raise InputError(f"{os.fspath(directory)} is a file, and a report needs a directory.")
    previous_files: set[str] = set()
    with suppress(OSError, ValueError, TypeError, KeyError):
        manifest = json.loads(Path(directory, _MANIFEST).read_bytes())
        if manifest["format"] == FORMAT:
            previous_files = {_MANIFEST, *manifest["files"]} & set(os.listdir(directory))
    for name in names:
        if name not in previous_files and os.path.lexists(path := Path(directory, name)):
            raise InputError(f"{path} is not part of an earlier report: move it, or choose another directory.")
    return previous_files


def write_report(results: StudyResults, directory: PathLike) -> None:
    """Write the HTML, LaTeX, PDF, CSV and JSON files of `results` to `directory`."""
    # These modules import matplotlib, which only a report needs.
    from satreduce.study.report.html import format_html_page
    from satreduce.study.report.latex import format_latex_document
    from satreduce.study.report.plots import draw_plots

    if not results.runs:
        raise InputError("there is no run to report.")
    report_tables, plots = tables.build_report_tables(results), draw_plots(results)
    long_forms = (table.long_form for table in report_tables if table.long_form)
    csv_tables = [*report_tables, *long_forms, tables.build_raw_table("runs", results.runs)]
    if results.folds:
        csv_tables.append(tables.build_raw_table("folds", results.folds))
    stems = _make_file_stems(plot.name for plot in plots)
    plots = [replace(plot, name=stem) for plot, stem in zip(plots, stems, strict=True)]
    files = {
        "report.html": format_html_page(results, report_tables, plots).encode(errors="replace"),
        "report.tex": format_latex_document(tables.describe_problem(results), report_tables, plots).encode(),
        **{f"{plot.name}.pdf": plot.pdf for plot in plots},
    }
    for table, stem in zip(csv_tables, _make_file_stems(table.name for table in csv_tables), strict=True):
        files[f"{stem}.csv"] = format_csv(table).encode(errors="replace")
    manifest = {"format": FORMAT, "version": VERSION, "files": list(files), **results.to_dict()}
    # The manifest is written first, so that the next report can replace the files even if writing is interrupted.
    files = {_MANIFEST: json.dumps(manifest, indent=1).encode() + b"\n", **files}
    stale_files = check_output_directory(directory, files) - set(files)
    with translate_write_errors(directory):
        os.makedirs(directory, exist_ok=True)
        for name in stale_files:
            Path(directory, name).unlink()
    for name, content in files.items():
        with open_atomic_output(Path(directory, name)) as file:
            file.write(content)


def _make_file_stems(names: Iterable[str]) -> list[str]:
    """Return a unique, portable file stem for each of `names`, which may contain arbitrary user labels."""
    stems: list[str] = []
    for name in names:
        stem = re.sub("[^a-z0-9]+", "-", name.lower())[:80].strip("-")
        while stem in stems:
            stem += f"-{len(stems)}"
        stems.append(stem)
    return stems
