"""Format the report as one self-contained HTML page, with no scripts or external resources."""

from base64 import b64encode
from collections.abc import Sequence
from html import escape

from satreduce.study.report.formatting import ReportTable
from satreduce.study.report.plots import Plot
from satreduce.study.report.tables import build_verdict_table, describe_problem, describe_scope
from satreduce.study.statistics.results import StudyResults

_HEAD = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Comparison of reducers</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2128; background: white; max-width: 78rem;
  margin: 2rem auto; padding: 0 1rem }
h1 { margin-bottom: .2rem } h2, summary { font-size: 1.15rem; font-weight: 600; margin: 2rem 0 .2rem }
summary { cursor: pointer } nav a { margin-right: .8rem; color: #0b5cad; display: inline-block }
p, figcaption, li { color: #505862; margin: .2rem 0 .6rem }
.sheet { overflow-x: auto }
table { border-collapse: collapse; border-block: 2px solid; font-size: 14px;
  font-variant-numeric: tabular-nums }
th, td { padding: .2rem .6rem; text-align: right } th { border-bottom: 1px solid; vertical-align: bottom }
td:not(.word), td:first-child { white-space: nowrap } tbody tr:nth-child(even) { background: #f4f6f8 }
.word { text-align: left } .best { font-weight: 700; color: #0a6b2d }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(30rem, 100%), 1fr)); gap: 1.5rem;
  margin-top: 1.5rem; align-items: end }
figure { margin: 0 } img { width: 100%; max-width: 40rem }
</style>
</head>
<body>
<h1>Comparison of reducers</h1>"""


def format_html_page(results: StudyResults, report_tables: Sequence[ReportTable], plots: Sequence[Plot]) -> str:
    """Return the page: the first of `report_tables`, the `plots`, the other tables, the notes and the runs."""
    incomplete_note = "" if results.complete else " The study is incomplete."
    links = "".join(f'<a href="#s{index}">{escape(table.title)}</a>' for index, table in enumerate(report_tables))
    sections = [
        f'<h2 id="s{index}">{escape(table.title)}</h2>\n<p>{escape(table.note)}</p>\n{_format_table(table)}'
        for index, table in enumerate(report_tables)
    ]
    notes = "".join(f"<li>{escape(note)}</li>" for note in results.notes)
    runs = "<p>runs.csv has every run.</p>"
    if not results.is_sweep:
        run_table = _format_table(build_verdict_table(results, results.runs))
        runs = f"<details><summary>Every run</summary>{run_table}</details>"
    parts = [_HEAD, f"<p>{describe_scope(results)}{incomplete_note}</p>"]
    parts += [f"<p>{escape(describe_problem(results))}</p>\n<nav>{links}</nav>", sections[0]]
    parts += [f'<div class="plots">{"".join(map(_format_figure, plots))}</div>', *sections[1:]]
    parts += [f"<h2>Notes</h2>\n<ul>{notes}</ul>" if notes else ""]
    return "\n".join([*parts, runs, "</body>\n</html>\n"])


def _format_figure(plot: Plot) -> str:
    encoded_svg, caption = b64encode(plot.svg).decode(), escape(plot.caption)
    image = f'<img alt="{caption}" src="data:image/svg+xml;base64,{encoded_svg}">'
    return f"<figure>{image}<figcaption>{caption}</figcaption></figure>\n"


def _format_table(table: ReportTable) -> str:
    def format_row(tag: str, row_index: int, cells: Sequence[str]) -> str:
        html = ""
        for column, cell in enumerate(cells):
            is_bold = (row_index, column) in table.bold_cells
            css_class = ' class="word"' if column in table.text_columns else ' class="best"' * is_bold
            html += f"<{tag}{css_class}>{escape(cell)}</{tag}>"
        return f"<tr>{html}</tr>\n"

    body = "".join(format_row("td", index, cells) for index, cells in enumerate(table.rows))
    head = format_row("th", -1, table.header)
    return f'<div class="sheet"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>'
