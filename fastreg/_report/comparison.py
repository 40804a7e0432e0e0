"""Several models side by side, as a paper shows them."""

from __future__ import annotations

import html
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from fastreg._base import options
from fastreg._base.text import printable
from fastreg._report.summary import Summary

STARS = (0.1, 0.05, 0.01)
LEGEND = "Standard errors are in brackets."
STARS_LEGEND = "* p < 0.1, ** p < 0.05, *** p < 0.01"
_LATEX = {mark: "\\" + mark for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # After a line break, [ and * would be taken for its options.
    "*": "{*}",
    "²": r"\textsuperscript{2}",
}

TextRows = list[list[str]]


def summary_of(model: Any) -> Summary:
    if isinstance(model, Summary):
        return model
    if not (
        callable(getattr(model, "summary", None))
        and isinstance(summary := model.summary(), Summary)
    ):
        raise TypeError(f"this needs a fitted model or its summary, not a {type(model).__name__}")
    return summary


def by_heading(models: Any) -> Mapping[Any, Any]:
    """Return models by heading, from one, a list, or a dict whose keys are the headings."""
    if not isinstance(models, Mapping):
        listed = [models] if hasattr(models, "summary") or isinstance(models, Summary) else models
        models = {f"({k})": model for k, model in enumerate(listed, 1)}
    if not models:
        raise ValueError("there are no models to show")
    return models


def _stars(p: float) -> str:
    return "*" * sum(p < bound for bound in STARS)


def _term_rows(summaries: list[Summary], digits: int, stars: bool) -> TextRows:
    places = [{name: j for j, name in enumerate(each.names)} for each in summaries]
    rows = []
    for name in dict.fromkeys(name for each in summaries for name in each.names):
        estimates = [name]
        errors = [""]
        for each, own in zip(summaries, places, strict=True):
            if (j := own.get(name)) is None:
                estimates.append("")
                errors.append("")
            else:
                marks = _stars(each.p[j]) if stars else ""
                estimates.append(f"{each.coef[j]:.{digits}g}{marks}")
                errors.append(f"({each.std_error[j]:.{digits}g})")
        rows += [estimates, errors]
    return rows


def _fit_rows(summaries: list[Summary], digits: int) -> TextRows:
    def numbers(*values: Any) -> str:
        return ", ".join(f"{v:.{digits}g}" for v in values if v is not None and not math.isnan(v))

    absorbed = [dict(each._effects) for each in summaries]
    names = dict.fromkeys(name for own in absorbed for name in own)
    rows = [
        [f"{name} effects", *("yes" if name in own else "no" for own in absorbed)] for name in names
    ]
    cells: dict[str, Callable[[Summary], str]] = {
        "Standard errors": lambda each: each._covariance,
        "N": lambda each: f"{each.n_obs:,}",
        "R²": lambda each: numbers(each.r2),
        "Within R²": lambda each: numbers(each.within_r2),
        "First-stage F": lambda each: (
            "" if each.first_stage_f is None else numbers(*each.first_stage_f)
        ),
    }
    for name, cell in cells.items():
        if any(values := list(map(cell, summaries))):
            rows.append([name, *values])
    return rows


class Comparison:
    """What `compare` returns. It prints as text, and shows as HTML in a notebook."""

    __module__ = "fastreg"

    def __init__(self, head: TextRows, terms: TextRows, fits: TextRows, legend: str) -> None:
        self._sections = [
            [list(map(printable, row)) for row in rows] for rows in (head, terms, fits)
        ]
        self._legend = legend

    def _escaped(self, escape: Callable[[str], str]) -> list[TextRows]:
        return [[list(map(escape, row)) for row in rows] for rows in self._sections]

    def __repr__(self) -> str:
        columns = zip(*(row for rows in self._sections for row in rows), strict=True)
        first, *widths = (max(map(len, column)) for column in columns)
        rule = "-" * (first + sum(widths) + 2 * len(widths))
        lines = []
        for rows in filter(None, self._sections):
            lines += [
                "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip()
                for row in rows
            ]
            lines.append(rule)
        return "\n".join([*lines, self._legend])

    def to_html(self) -> str:
        def tagged(rows: TextRows, tag: str) -> str:
            cells = (
                f"<th>{row[0]}</th>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in row[1:])
                for row in rows
            )
            return "".join(f"<tr>{row}</tr>" for row in cells)

        head, terms, fits = self._escaped(html.escape)
        # The classes stop notebooks from reading a pair of $ in a name as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table><thead>{tagged(head, "th")}</thead>'
            f"<tbody>{tagged(terms, 'td')}</tbody><tbody>{tagged(fits, 'td')}</tbody></table>"
            f"<p>{html.escape(self._legend)}</p></div>"
        )

    _repr_html_ = to_html

    def to_markdown(self) -> str:
        def escape(text: str) -> str:
            return html.escape(re.sub(r"[\\`*_\[\]|$~]", r"\\\g<0>", text), quote=False)

        first, *rest = (row for rows in self._escaped(escape) for row in rows)
        lines = [first, ["---", *["--:"] * (len(first) - 1)], *rest]
        return (
            "\n".join(f"| {' | '.join(line)} |" for line in lines) + f"\n\n{escape(self._legend)}"
        )

    def to_latex(self) -> str:
        """Return a tabular that needs no package."""

        def escape(text: str) -> str:
            return "".join(_LATEX.get(character, character) for character in text)

        width = len(self._sections[0][0])
        lines = [f"\\begin{{tabular}}{{l{'c' * (width - 1)}}}", r"\hline"]
        for rows in filter(None, self._escaped(escape)):
            lines += [*(" & ".join(row) + r" \\" for row in rows), r"\hline"]
        legend = rf"\multicolumn{{{width}}}{{l}}{{\footnotesize {escape(self._legend)}}} \\"
        return "\n".join([*lines, legend, r"\end{tabular}"])


def compare(models: Any, *, digits: int = 4, stars: bool = True) -> Comparison:
    """Return a column for each model or summary. The keys of a dict are their headings."""
    digits = min(options.integer("digits", digits, 1), 17)
    stars = options.flag("stars", stars)
    models = by_heading(models)
    summaries = list(map(summary_of, models.values()))
    targets = [getattr(model, "target", "") for model in models.values()]
    head = [["", *map(str, models)]]
    if any(targets):
        head.append(["", *targets])
    legend = f"{LEGEND} {STARS_LEGEND}" if stars else LEGEND
    return Comparison(
        head, _term_rows(summaries, digits, stars), _fit_rows(summaries, digits), legend
    )
