"""Several models side by side, as a paper shows them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from fastreg._base import options
from fastreg._base.text import list_names, matching
from fastreg._report.model_lists import by_heading, rows_of, summary_of
from fastreg._report.paper_table import Comparison
from fastreg._report.rendering import TextRows
from fastreg._report.summary import Summary

STARS = (0.1, 0.05, 0.01)
MOST_STARS = 3
_SHOWN = {
    "se": "Standard errors",
    "t": "t statistics",
    "p": "p values",
    "ci": "confidence intervals",
}


class _Style(NamedTuple):
    figures: str  # It is a format for numbers.
    stars: tuple[float, ...]
    show: str
    labels: Mapping[str, str]

    def number(self, value: Any) -> str:
        if value is None or math.isnan(value):
            return ""
        return f"{value:{self.figures}}"

    def below(self, summary: Summary, j: int) -> str:
        """Return what stands under a coefficient."""
        if math.isnan(summary.std_error[j]):
            return "(none)"
        if self.show == "ci":
            return f"[{self.number(summary.ci_low[j])}, {self.number(summary.ci_high[j])}]"
        values = {"se": summary.std_error, "t": summary.t, "p": summary.p}[self.show]
        return f"({self.number(values[j]) or 'none'})"

    def legend(self, summaries: list[Summary]) -> str:
        shown = _SHOWN[self.show]
        if self.show == "ci":
            levels = sorted({each._level for each in summaries})
            shown = f"{' or '.join(f'{100 * level:g}%' for level in levels)} {shown}"
        stars = ", ".join(f"{'*' * k} p < {bound:g}" for k, bound in enumerate(self.stars, 1))
        return f"{shown} are in brackets. {stars}".strip()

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


def _thresholds(stars: Any) -> tuple[float, ...]:
    if isinstance(stars, float):
        stars = [stars]
    if not isinstance(stars, list | tuple | np.ndarray):
        return STARS if options.flag("stars", stars) else ()
    bounds = {options.number("stars", bound, most=1, strict=True) for bound in stars}
    if len(bounds) > MOST_STARS:
        raise ValueError(f"stars takes at most {MOST_STARS} thresholds")
    return tuple(sorted(bounds, reverse=True))


def _shown_rows(spellings: list[list[str]], keep: Any, drop: Any, order: Any) -> list[int]:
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
    first = []
    for pattern in [order] if isinstance(order, str) else order or ():
        if not (found := matching(names, [pattern], "order")):
            raise ValueError(f"order has {pattern!r}, which matches no term")
        first += [owners[j] for j in found if owners[j] in shown]
    return list(dict.fromkeys([*first, *sorted(shown)]))


def _with_averages(summary: Summary) -> Summary:
    """Return a summary that only serves for its rows, which include any ATT."""
    for name, _, _ in summary._averages:
        own = summary[name]._asdict()
        columns: dict[str, Any] = {
            field: np.append(getattr(summary, field), own[field]) for field in own
        }
        keys = summary._keys and (*summary._keys, name)
        summary = replace(summary, **columns, names=[*summary.names, name], _keys=keys)
    return summary


def _term_cells(summary: Summary, j: int | None, style: _Style) -> tuple[str, str]:
    if j is None:
        return "", ""
    if math.isnan(summary.coef[j]):
        null = summary._behind.null
        is_absorbed = (
            j < null.shape[1] and (np.count_nonzero(null[null[:, j] != 0], axis=1) == 1).all()
        )
        return "absorbed" if summary._effects and is_absorbed else "undetermined", ""
    marks = "*" * sum(summary.p[j] < bound for bound in style.stars)
    return style.number(summary.coef[j]) + marks, style.below(summary, j)


def _term_rows(
    summaries: list[Summary], keep: Any, drop: Any, order: Any, style: _Style
) -> TextRows:
    summaries = list(map(_with_averages, summaries))
    names, places = rows_of(summaries)
    columns = [{row: j for j, row in enumerate(own)} for own in places]
    pairs = list(zip(summaries, columns, strict=True))
    spellings = [
        [each.names[own[row]] for each, own in pairs if row in own] for row in range(len(names))
    ]
    rows = []
    for row in _shown_rows(spellings, keep, drop, order):
        cells = [_term_cells(each, own.get(row), style) for each, own in pairs]
        estimates, errors = zip(*cells, strict=True)
        rows += [[style.label(*spellings[row]), *estimates], ["", *errors]]
    return rows


def _fit_rows(
    summaries: list[Summary], further: Mapping[Any, Any], mean: bool, style: _Style
) -> TextRows:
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
        "Mean of the response": lambda each: (
            style.number(each._response[1]) if mean and each._response else ""
        ),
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
    stars: bool | Sequence[float] = True,
    keep: str | list[str] | None = None,
    drop: str | list[str] | None = None,
    labels: Mapping[str, str] | None = None,
    decimals: int | None = None,
    rows: Mapping[str, Any] | None = None,
    show: str = "se",
    order: str | list[str] | None = None,
    mean: bool = False,
) -> Comparison:
    """Set models side by side, with one row for each term however it was spelled.

    Parameters
    ----------
    models : model, list or dict
        Fitted models or their summaries. The keys of a dict are the headings.
    digits : int, default 4
        The significant digits of each figure.
    stars : bool or list of float, default True
        Whether to mark p values under 0.1, 0.05 and 0.01; or up to three other thresholds.
    keep, drop : str or list of str, optional
        Names, or regular expressions that are sought in them, of the terms to show or to hide.
    labels : dict, optional
        New names for terms, responses, effects and clusters.
    decimals : int, optional
        A fixed count of decimals, in place of `digits`.
    rows : dict, optional
        Further rows by name, each with a value for every model.
    show : {"se", "t", "p", "ci"}, default "se"
        What stands under each coefficient.
    order : str or list of str, optional
        Patterns, as for `keep`, of the terms that come first.
    mean : bool, default False
        Whether to add the response's weighted mean, which a model with an offset lacks.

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
    style = _Style(
        figures, _thresholds(stars), options.choice("show", show, tuple(_SHOWN)), labels or {}
    )
    models = by_heading(models)
    summaries = list(map(summary_of, models.values()))
    targets = [style.label(getattr(model, "target", "")) for model in models.values()]
    head = [["", *map(str, models)]]
    if any(targets):
        head.append(["", *targets])
    terms = _term_rows(summaries, keep, drop, order, style)
    fits = _fit_rows(summaries, rows or {}, options.flag("mean", mean), style)
    return Comparison(head, terms, fits, style.legend(summaries))
