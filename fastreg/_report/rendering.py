"""A titled table with a footer, as text and as HTML."""

import html
from collections.abc import Sequence
from typing import Any, NamedTuple

from fastreg._base.text import for_the_terminal, printable

TextRows = list[list[str]]


def in_a_notebook(body: str) -> str:
    """Wrap HTML so that notebooks do not read a pair of $ in a name as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _tagged(tag: str, texts: Sequence[str], style: str) -> str:
    return "".join(f'<{tag} style="{style}">{html.escape(text)}</{tag}>' for text in texts)


class TitledTable(NamedTuple):
    title: str
    rows: TextRows  # The first is the heading.
    footer: Sequence[str] = ()

    def text(self) -> str:
        table = [list(map(printable, row)) for row in self.rows]
        first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        lines = [
            "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in table
        ]
        rule = "-" * len(lines[0])
        lines = [printable(self.title), lines[0], rule, *lines[1:], rule]
        return for_the_terminal("\n".join([*lines, *map(printable, self.footer)]))

    def html(self) -> str:
        left = "text-align:left"
        right = "text-align:right;padding-left:1em"
        head, *rows = self.rows
        body = "".join(
            f"<tr>{_tagged('th', row[:1], left)}{_tagged('td', row[1:], right)}</tr>"
            for row in rows
        )
        return in_a_notebook(
            f"<table>{_tagged('caption', [self.title], f'{left};font-weight:bold')}"
            f"<thead><tr>{_tagged('th', head, right)}</tr></thead><tbody>{body}</tbody></table>"
            f"{_tagged('p', self.footer, 'margin:0.2em 0')}"
        )


def record_html(title: str, record: Any) -> str:
    """Return a table of one row, for a named tuple of numbers."""
    cells = [f"{value:,}" if isinstance(value, int) else f"{value:.4g}" for value in record]
    return TitledTable(title, [["", *record._fields], ["", *cells]]).html()
