"""Format the report as a LaTeX document, whose tables and figures can be copied into a paper."""

import re
from collections.abc import Iterator, Sequence

from satreduce.study.report.formatting import ReportTable
from satreduce.study.report.plots import Plot
from satreduce.text.latex import escape_latex

_PREAMBLE = r"""\documentclass{article}
\usepackage[a4paper,margin=1.5cm]{geometry}
\usepackage{booktabs,float,graphicx}
\floatplacement{table}{H}
\floatplacement{figure}{H}
\setlength{\tabcolsep}{3.5pt}
\setlength{\belowcaptionskip}{4pt}
\begin{document}
\section*{Comparison of reducers}"""
# A page's size in characters and lines.
_PAGE_WIDTH, _PAGE_HEIGHT = 128, 60
# In characters: the space between two columns, and the lengths above which a heading and a cell are wrapped.
_GUTTER, _MAX_HEADING_LENGTH, _MAX_CELL_LENGTH = 2, 8, 36


def format_latex_document(description: str, tables: Sequence[ReportTable], plots: Sequence[Plot]) -> str:
    """Return a document with the problem's `description`, the `tables`, and a figure for each of `plots`."""
    parts = [part for table in tables for part in _paginate_table(table)]
    return "\n\n".join([_PREAMBLE, escape_latex(description), *parts, *map(_format_figure, plots), "\\end{document}\n"])


def _format_figure(plot: Plot) -> str:
    size = r"width=0.8\textwidth,height=0.8\textheight,keepaspectratio"
    return (
        f"\\begin{{figure}}\n\\centering\n\\includegraphics[{size}]{{{plot.name}.pdf}}\n"
        f"\\caption{{{escape_latex(plot.caption)}}}\n\\end{{figure}}"
    )


def _paginate_table(table: ReportTable) -> Iterator[str]:
    """Yield `table` in parts that each fit on a page. Each part repeats the header and the first column."""
    first_width, *widths = (
        min(max(map(len, [*_wrap_heading(heading), *cells])), _MAX_CELL_LENGTH) + _GUTTER
        for heading, *cells in zip(table.header, *table.rows, strict=True)
    )
    caption = f"{table.title}. {table.note}".strip()
    for column_range in _split_to_fit(widths, _PAGE_WIDTH - first_width):
        columns = [0, *(index + 1 for index in column_range)]
        heights = [1 + max(len(row[column]) for column in columns) // _MAX_CELL_LENGTH for row in table.rows]
        for row_range in _split_to_fit(heights, _PAGE_HEIGHT):
            yield _format_table(table, row_range, columns, caption)
            caption = f"{table.title}, continued."


def _split_to_fit(sizes: Sequence[int], capacity: int) -> Iterator[range]:
    """Yield consecutive index ranges whose `sizes` sum to at most `capacity`. An oversized item is its own range."""
    start = total = 0
    for index, size in enumerate(sizes):
        if total and total + size > capacity:
            yield range(start, index)
            start, total = index, 0
        total += size
    yield range(start, len(sizes))


def _format_table(table: ReportTable, row_indices: Sequence[int], columns: Sequence[int], caption: str) -> str:
    alignments = "".join("l" if column in table.text_columns else "r" for column in columns)
    head = map(_format_heading, [table.header[column] for column in columns], alignments, strict=True)
    body = [
        [_format_cell(table.rows[row][column], (row, column) in table.bold_cells) for column in columns]
        for row in row_indices
    ]
    header_row, *rows = (" & ".join(cells) + r" \\" for cells in (head, *body))
    opening = r"\begin{table}", r"\centering\footnotesize", f"\\caption{{{escape_latex(caption)}}}"
    tabular = f"\\begin{{tabular}}{{{alignments}}}", r"\toprule", header_row, r"\midrule", *rows, r"\bottomrule"
    return "\n".join([*opening, *tabular, r"\end{tabular}", r"\end{table}"])


def _wrap_heading(heading: str) -> list[str]:
    """Split a long `heading` into two lines at the hyphen, underscore or space nearest to its middle, if any."""
    break_indices = [match.end() for match in re.finditer(r"[-_ ](?=.)", heading)]
    if not break_indices or not _MAX_HEADING_LENGTH < len(heading) <= _MAX_CELL_LENGTH:
        return [heading]
    middle = min(break_indices, key=lambda index: abs(2 * index - len(heading)))
    return [heading[:middle].rstrip(), heading[middle:]]


def _format_heading(text: str, alignment: str) -> str:
    lines = [_format_cell(line, False) for line in _wrap_heading(text)]
    if len(lines) == 1:
        return lines[0]
    return f"\\begin{{tabular}}[b]{{@{{}}{alignment}@{{}}}}{lines[0]}\\\\{lines[1]}\\end{{tabular}}"


def _format_cell(text: str, is_bold: bool) -> str:
    if len(text) > _MAX_CELL_LENGTH:  # Allow a break every 8 characters, because a hash contains no spaces.
        chunks = (escape_latex(text[start : start + 8]) for start in range(0, len(text), 8))
        return "\\parbox[t]{18em}{\\raggedright{}" + "\\allowbreak%\n{}".join(chunks) + "\\strut}"
    return f"\\textbf{{{escape_latex(text)}}}" if is_bold else escape_latex(text)
