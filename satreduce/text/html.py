"""Text and tables as HTML, for notebooks. All content is escaped, and marked so that MathJax ignores it."""

from collections.abc import Iterable, Sequence
from html import escape

_NO_MATHJAX = 'class="tex2jax_ignore mathjax_ignore"'
_CELL = '<{0} style="text-align: left">{1}</{0}>'


def format_html_lines(lines: Iterable[str]) -> str:
    """Return `lines` as a preformatted HTML block."""
    return f"<pre {_NO_MATHJAX}>{escape('\n'.join(lines))}</pre>"


def format_html_table(rows: Sequence[Sequence[object]]) -> str:
    """Return `rows` as an HTML table, whose first row and first column are headers."""
    body = "".join(_format_row(cells, "td") for cells in rows[1:])
    return f"<table {_NO_MATHJAX}><thead>{_format_row(rows[0], 'th')}</thead><tbody>{body}</tbody></table>"


def _format_row(cells: Sequence[object], tag: str) -> str:
    elements = (_CELL.format(tag if index else "th", escape(str(cell))) for index, cell in enumerate(cells))
    return f"<tr>{''.join(elements)}</tr>"
