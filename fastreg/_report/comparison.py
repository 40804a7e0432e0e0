"""Several models side by side, as a paper shows them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from fastreg._base import options
from fastreg._base.text import list_names, matching
from fastreg._report.model_lists import by_heading, rows_of, summary_of
from fastreg._report.paper_table import LEGEND, STARS_LEGEND, Comparison
from fastreg._report.rendering import TextRows
from fastreg._report.summary import Summary

STARS = (0.1, 0.05, 0.01)


class _Style(NamedTuple):
    figures: str  # It is a format for numbers.
    has_stars: bool
    labels: Mapping[str, str]

    def number(self, value: Any) -> str:
        if value is None or math.isnan(value):
            return ""
        return f"{value:{self.figures}}"

    def cell(self, value: Any) -> str:
        if isinstance(value, bool | np.bool_):
            return "yes" if value else "no"
        if isinstance(value, Integral):
            return f"{value:,}"
        return self.number(value) if isinstance(value, Real | None) else str(value)

    def label(self, *spellings: str) -> str:
        """Return the new name of the first spelling that has one, or else of its factors."""
        for name in spellings:
            if name in self.labels:
                return str(self.labels[name])
        return ":".join(str(self.labels.get(part, part)) for part in spellings[0].split(":"))


def _shown_rows(spellings: list[list[str]], keep: Any, drop: Any) -> list[int]:
    names = [name for each in spellings for name in each]
    owners = [row for row, each in enumerate(spellings) for _ in each]
    shown = set(owners)
    if keep is not None:
        shown = {owners[j] for j in matching(names, keep, "keep")}
        if not shown:
            raise ValueError(
                f"keep matches no term; there are {list_names(list(dict.fromkeys(names)))}"
            )
    if drop is not None:
        shown -= {owners[j] for j in matching(names, drop, "drop")}
    return sorted(shown)


def _term_cells(summary: Summary, j: int | None, style: _Style) -> tuple[str, str]:
    if j is None:
        return "", ""
    if math.isnan(summary.coef[j]):
        is_alone = (np.count_nonzero(summary._behind.null, axis=1) == 1)[
            summary._behind.null[:, j] != 0
        ]
        return "absorbed" if summary._effects and is_alone.all() else "undetermined", ""
    marks = "*" * sum(summary.p[j] < bound for bound in STARS) if style.has_stars else ""
    return style.number(
        summary.coef[j]
    ) + marks, f"({style.number(summary.std_error[j]) or 'none'})"


def _term_rows(summaries: list[Summary], keep: Any, drop: Any, style: _Style) -> TextRows:
    names, places = rows_of(summaries)
    columns = [{row: j for j, row in enumerate(own)} for own in places]
    pairs = list(zip(summaries, columns, strict=True))
    spellings = [
        [each.names[own[row]] for each, own in pairs if row in own] for row in range(len(names))
    ]
    rows = []
    for row in _shown_rows(spellings, keep, drop):
        cells = [_term_cells(each, own.get(row), style) for each, own in pairs]
        estimates, errors = zip(*cells, strict=True)
        rows += [[style.label(*spellings[row]), *estimates], ["", *errors]]
    return rows


def _fit_rows(summaries: list[Summary], further: Mapping[Any, Any], style: _Style) -> TextRows:
    def listed(values: Any, show: Callable[[Any], str]) -> str:
        return "" if values is None else ", ".join(map(show, values))

    absorbed = [dict(each._effects) for each in summaries]
    names = dict.fromkeys(name for own in absorbed for name in own)
    rows = [
        [f"{style.label(name)} effects", *(style.cell(name in own) for own in absorbed)]
        for name in names
    ]
    for name, values in further.items():
        if isinstance(values, str) or np.shape(np.array(values, object)) != (len(summaries),):
            raise ValueError(f"the row {name!r} must be a list of {len(summaries)} values")
        rows.append([str(name), *map(style.cell, values)])
    cells: dict[str, Callable[[Summary], str]] = {
        "Standard errors": lambda each: each._covariance.partition(" (")[0],
        "Clustered by": lambda each: listed(each._cluster_names, style.label),
        "Clusters": lambda each: listed(each.n_clusters, style.cell),
        "Weighted": lambda each: "yes" if each._is_weighted else "",
        "N": lambda each: f"{each.n_obs:,}",
        "R²": lambda each: style.number(each.r2),
        "Within R²": lambda each: style.number(each.within_r2),
        "First-stage F": lambda each: listed(each.first_stage_f, style.number),
    }
    for name, cell in cells.items():
        if any(values := list(map(cell, summaries))):
            rows.append([style.label(name), *values])
    return rows


def compare(
    models: Any,
    *,
    digits: int = 4,
    stars: bool = True,
    keep: str | list[str] | None = None,
    drop: str | list[str] | None = None,
    labels: Mapping[str, str] | None = None,
    decimals: int | None = None,
    rows: Mapping[str, Any] | None = None,
) -> Comparison:
    """Set models side by side, with one row for each term however it was spelled.

    Parameters
    ----------
    models : model, list or dict
        Fitted models or their summaries. The keys of a dict are the headings.
    digits : int, default 4
        The significant digits of each figure.
    stars : bool, default True
        Whether to mark p values under 0.1, 0.05 and 0.01.
    keep, drop : str or list of str, optional
        Names, or regular expressions that are sought in them, of the terms to show or to hide.
    labels : dict, optional
        New names for terms, responses, effects and clusters.
    decimals : int, optional
        A fixed count of decimals, in place of `digits`.
    rows : dict, optional
        Further rows by name, each with a value for every model.

    Returns
    -------
    Comparison
        It prints, and converts to HTML, Markdown and LaTeX.

    Examples
    --------
    >>> data = {"y": [1, 3, 2, 6, 7, 7], "x": [1, 2, 2, 4, 4, 6]}
    >>> table = fastreg.compare(fastreg.ols("y ~ x", data), labels={"x": "Dose"}, decimals=2)
    >>> str(table).splitlines()[5].split()
    ['Dose', '1.35***']
    """
    figures = f".{min(options.integer('digits', digits, 1), 17)}g"
    if decimals is not None:
        figures = f"z.{min(options.integer('decimals', decimals, 0), 17)}f"
    for name, value in {"labels": labels, "rows": rows}.items():
        if not isinstance(value, Mapping | None):
            raise TypeError(f"{name} must be a dict, not a {type(value).__name__}")
    style = _Style(figures, options.flag("stars", stars), labels or {})
    models = by_heading(models)
    summaries = list(map(summary_of, models.values()))
    targets = [style.label(getattr(model, "target", "")) for model in models.values()]
    head = [["", *map(str, models)]]
    if any(targets):
        head.append(["", *targets])
    legend = f"{LEGEND} {STARS_LEGEND}" if stars else LEGEND
    terms = _term_rows(summaries, keep, drop, style)
    return Comparison(head, terms, _fit_rows(summaries, rows or {}, style), legend)
