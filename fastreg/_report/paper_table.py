"""A table of models, as text, HTML, Markdown or LaTeX."""

import html
import re
from collections.abc import Callable
from typing import Any

from fastreg._base import options
from fastreg._base.text import for_the_terminal, printable
from fastreg._report.alignment import Centred, aligned, latex_column, latex_text, whole_width
from fastreg._report.rendering import TextRows, in_a_notebook

_STARS_LEGEND = re.compile(r"(\*+) p < ([^,]+)")


def _html_column(cells: list[str]) -> list[str]:
    """Return a column's cells. Figures are padded to one width, in a font of equal widths."""
    styled = []
    for cell, padded in zip(
        cells, aligned([c if whole_width(c) else "" for c in cells]), strict=True
    ):
        style = "text-align:center;padding:0.1em 0.8em"
        if whole_width(cell):
            left = len(padded) - len(padded.lstrip())
            right = len(padded) - len(padded.rstrip())
            style += f";font-family:monospace;padding:0.1em {right + 1}ch 0.1em {left + 1}ch"
        styled.append(f' style="{style}">{html.escape(cell)}')
    return styled


class Comparison:
    """What `compare` returns. It prints as text, and shows as HTML in a notebook.

    Parameters
    ----------
    head, terms, fits : list of list of str
        The rows of its three sections, which `compare` makes.
    legend : str
        What stands under the table.

    Examples
    --------
    >>> data = {"y": [1, 3, 2, 6, 7, 7], "x": [1, 2, 2, 4, 4, 6]}
    >>> "1.347***" in str(fastreg.compare(fastreg.ols("y ~ x", data)))
    True
    """

    def __init__(self, head: TextRows, terms: TextRows, fits: TextRows, legend: str) -> None:
        self._sections = [
            [list(map(printable, row)) for row in rows] for rows in (head, terms, fits)
        ]
        self._legend = legend

    def _laid_out(
        self, of_names: Callable[[list[str]], list[str]], of_cells: Callable[[list[str]], list[str]]
    ) -> list[TextRows]:
        """Return the sections that have rows, with each column changed as a whole."""
        head, terms, fits = self._sections
        head = [list(map(Centred, row)) for row in head]
        fits = [[cell if "." in cell else Centred(cell) for cell in row] for row in fits]
        names, *columns = zip(*head, *terms, *fits, strict=True)
        changed = zip(
            of_names(list(names)), *(of_cells(list(each)) for each in columns), strict=True
        )
        return [[list(next(changed)) for _ in rows] for rows in self._sections if rows]

    def __repr__(self) -> str:
        def padded(names: list[str]) -> list[str]:
            width = max(map(len, names))
            return [name.ljust(width) for name in names]

        lines = []
        for rows in self._laid_out(padded, aligned):
            lines += ["  ".join(row).rstrip() for row in rows]
            lines.append("-" * len("  ".join(rows[0])))
        return for_the_terminal("\n".join([*lines, self._legend]))

    def to_frame(self) -> Any:
        """Return the cells, as they are printed.

        Returns
        -------
        pandas.DataFrame
            It has a column for each model, and is indexed by the rows' names.

        Examples
        --------
        >>> data = {"y": [1, 3, 2, 6, 7, 7], "x": [1, 2, 2, 4, 4, 6]}
        >>> fastreg.compare(fastreg.ols("y ~ x", data)).to_frame().loc["x"].tolist()
        ['1.347***']
        """
        import pandas as pd

        head, *rows = (row for section in self._sections for row in section)
        return pd.DataFrame([row[1:] for row in rows], [row[0] for row in rows], head[1:])

    def to_html(self) -> str:
        """Return the table as HTML.

        Returns
        -------
        str
            It needs no style sheet.

        Examples
        --------
        >>> data = {"y": [1, 3, 2, 6, 7, 7], "x": [1, 2, 2, 4, 4, 6], "z": [0, 1, 0, 1, 1, 0]}
        >>> table = fastreg.compare(fastreg.ols_many("y ~ csw(x, z)", data))
        >>> table.to_html().count("<table")
        1
        """

        def named(names: list[str]) -> list[str]:
            return [f' style="text-align:left;font-weight:normal">{html.escape(n)}' for n in names]

        parts = []
        for k, rows in enumerate(self._laid_out(named, _html_column)):
            section, tag = ("tbody", "td") if k else ("thead", "th")
            lines = (
                f"<th{row[0]}</th>" + "".join(f"<{tag}{c}</{tag}>" for c in row[1:]) for row in rows
            )
            body = "".join(f"<tr>{line}</tr>" for line in lines)
            parts.append(f'<{section} style="border-bottom:1px solid">{body}</{section}>')
        return in_a_notebook(
            f'<table style="border-collapse:collapse;border-top:1px solid">{"".join(parts)}</table>'
            f'<p style="font-size:smaller">{html.escape(self._legend)}</p>'
        )

    _repr_html_ = to_html

    def to_markdown(self) -> str:
        """Return the table as Markdown.

        Returns
        -------
        str
            A pipe table, and then the legend.

        Examples
        --------
        >>> data = {"y": [1, 3, 2, 6, 7, 7], "x": [1, 2, 2, 4, 4, 6], "z": [0, 1, 0, 1, 1, 0]}
        >>> table = fastreg.compare(fastreg.ols_many("y ~ csw(x, z)", data))
        >>> table.to_markdown().splitlines()[0]
        '|  | + x | + z |'
        """

        def escape(text: str) -> str:
            return html.escape(re.sub(r"[\\`*_\[\]|$~]", r"\\\g<0>", text), quote=False)

        first, *rest = (list(map(escape, row)) for rows in self._sections for row in rows)
        lines = [first, ["---", *["--:"] * (len(first) - 1)], *rest]
        return (
            "\n".join(f"| {' | '.join(line)} |" for line in lines) + f"\n\n{escape(self._legend)}"
        )

    def to_latex(
        self, *, booktabs: bool = False, caption: str | None = None, label: str | None = None
    ) -> str:
        """Return the table as LaTeX, which by default needs no package.

        Parameters
        ----------
        booktabs : bool, default False
            Whether to draw the rules of the booktabs package.
        caption : str, optional
            Plain text. With this or a label, the tabular is set in a floating table.
        label : str, optional
            The key by which the document refers to it.

        Returns
        -------
        str
            A tabular, or a table.

        Examples
        --------
        >>> data = {"y": [1, 3, 2, 6, 7, 7], "x": [1, 2, 2, 4, 4, 6], "z": [0, 1, 0, 1, 1, 0]}
        >>> table = fastreg.compare(fastreg.ols_many("y ~ csw(x, z)", data))
        >>> "toprule" in table.to_latex(booktabs=True, caption="Results")
        True
        """
        if label is not None and not re.fullmatch(r"[A-Za-z0-9:._/+-]+", label):
            raise ValueError(
                f"label must be letters, digits and marks such as tab:main, not {label!r}"
            )
        top = middle = bottom = r"\hline"
        if options.flag("booktabs", booktabs):
            top, middle, bottom = r"\toprule", r"\midrule", r"\bottomrule"
        width = len(self._sections[0][0])
        lines = [f"\\begin{{tabular}}{{l{'c' * (width - 1)}}}", top]
        for rows in self._laid_out(lambda names: list(map(latex_text, names)), latex_column):
            lines += [*(" & ".join(row) + r" \\" for row in rows), middle]
        lines[-1] = bottom
        words = self._legend.partition("*")[0]
        stars = ", ".join(
            f"$^{{{marks}}}p<{p}$" for marks, p in _STARS_LEGEND.findall(self._legend)
        )
        for text in filter(None, [latex_text(words.strip()), stars]):
            lines.append(rf"\multicolumn{{{width}}}{{l}}{{\footnotesize {text}}} \\")
        lines.append(r"\end{tabular}")
        if caption is None and label is None:
            return "\n".join(lines)
        opening = [r"\begin{table}[htbp]", r"\centering"]
        opening.append(rf"\caption{{{latex_text(printable(caption or ''))}}}")
        if label is not None:
            opening.append(rf"\label{{{label}}}")
        return "\n".join([*opening, *lines, r"\end{table}"])
