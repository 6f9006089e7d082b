import csv
import json
import re
import shutil
import subprocess
import warnings
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import pytest

import satreduce as sr

SPECIAL_LABELS = ["<b>", "a_1 & 50%", "=1+1", r"$\frac{$ #^~", "(x) [y] *", "_表 é " + "long" * 20]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    files = sorted((Path(__file__).parents[3] / "examples" / "study" / "tables").glob("*.csv"))
    tables = dict(zip(SPECIAL_LABELS, files, strict=True))
    methods = dict(
        zip(SPECIAL_LABELS, ["entropy", "frequency", "quickreduct", "exact", "frequency-static"], strict=False)
    )
    methods[SPECIAL_LABELS[-1]] = lambda table: ["<script>alert(1)</script>"]
    return sr.compare(
        tables, methods, classifiers={"../<i>": "tree"}, stability=True, folds=2, report=directory
    ), directory


class ParsedPage(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.tables, self.is_in_cell = set(), [], [], False
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        self.is_in_cell = tag in ("td", "th")
        if tag == "table":
            self.tables.append([])
        elif tag == "tr":
            self.tables[-1].append([])

    def handle_data(self, data):
        if self.is_in_cell:
            self.tables[-1][-1].append(data)
            self.is_in_cell = False


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_the_page_is_self_contained_and_labels_are_escaped(study):
    _, directory = study
    page = ParsedPage((directory / "report.html").read_text(encoding="utf-8"))
    assert not page.tags & {"b", "i", "script", "link"}
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert [row[0] for row in page.tables[0][1:]] == SPECIAL_LABELS
    cells = [cell for path in directory.glob("*.csv") for row in read_csv(path) for cell in row]
    assert "'=1+1" in cells and not any(cell.startswith("=") or cell == "nan" for cell in cells)
    assert len(list(directory.glob("*.pdf"))) == sum(link.startswith("data:") for link in page.links) == 4


def test_every_format_has_the_same_numbers(study):
    comparison, directory = study
    manifest = json.loads((directory / "report.json").read_text())
    assert manifest["runs"] == comparison.to_dict()["runs"] and manifest["settings"]["seeds"] == [0]
    assert {"satreduce", "scikit-learn"} <= set(manifest["versions"])
    page = ParsedPage((directory / "report.html").read_text(encoding="utf-8"))
    latex = (directory / "report.tex").read_text()
    for index, summary in enumerate(manifest["summary"][:5], 1):
        html_cells = page.tables[0][index][1:]
        assert html_cells == read_csv(directory / "summary.csv")[index][1:] and " & ".join(html_cells) in latex
        keys = ["runs", "valid", "reducts", "optimal", "unanswered", "mean_gap", "max_gap", "median_seconds"]
        assert list(map(float, html_cells)) == pytest.approx([summary[key] for key in keys], rel=1e-3, abs=1e-5)
    sizes = [cell for row in read_csv(directory / "sizes.csv")[1:] for cell in row[2:]]
    assert sizes == [str(run["size"] or "failed") for run in manifest["runs"]]
    assert [row[5] for row in read_csv(directory / "tables.csv")[1:]] == [
        table["sha256"] for table in manifest["tables"]
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_and_fits_the_page(study, tmp_path):
    shutil.copytree(study[1], tmp_path, copy_function=shutil.copy, dirs_exist_ok=True)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "report.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert process.returncode == 0, process.stdout[-1000:]
    assert all(float(points) < 30 for points in re.findall(r"Overfull \\hbox \(([0-9.]+)pt", process.stdout))


def test_a_report_replaces_an_earlier_one_and_nothing_else(study, tmp_path, weather):
    comparison, directory = study
    shutil.copytree(directory, tmp_path / "copy", copy_function=shutil.copy)
    (tmp_path / "copy" / "unrelated.csv").write_text("unchanged")
    replace(comparison, scores=(), statistics=()).write_report(tmp_path / "copy")
    assert (tmp_path / "copy" / "unrelated.csv").exists() and not list((tmp_path / "copy").glob("*accuracy*"))
    (tmp_path / "summary.csv").write_text("unchanged")
    with pytest.raises(sr.InputError, match="not part of an earlier report"):
        sr.compare(weather, report=tmp_path)
    assert (tmp_path / "summary.csv").read_text() == "unchanged"


def test_plot_labels_have_no_missing_glyphs(weather):
    from satreduce.study.report.plots import draw_plots

    comparison = sr.compare(weather, {"方法": "frequency", "\U00013000": "entropy"})
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        svg = draw_plots(comparison)[0].svg.decode()
    assert "方法" in svg or "[U+65B9][U+6CD5]" in svg
