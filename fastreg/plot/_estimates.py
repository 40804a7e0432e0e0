"""Pictures of coefficients with their intervals."""

from numbers import Number
from typing import Any

import numpy as np
from scipy import special

from fastreg._base import options
from fastreg._base.types import Floats
from fastreg._groups.fits import Fits
from fastreg._inference.intervals import critical_t
from fastreg._levels.chronology import order_in_time
from fastreg._levels.spelling import read_value
from fastreg._levels.values import Values, objects
from fastreg._report.model_lists import by_heading, summary_of
from fastreg._report.summary import Summary
from fastreg._report.term_columns import TermColumns, find_term
from fastreg.plot._drawing import Axes, axes, label, legend

# Up to this many groups are drawn as points, and are named on the axis.
MAX_NAMED = 30
# The share of the gap between two terms over which their models are spread.
MODELS_SPAN = 0.6


def _chosen(names: list[str], terms: Any) -> list[int]:
    if terms is None:
        wanted = [name for name in names if name != "intercept"] or names
    else:
        wanted = np.ravel(terms).tolist()
    for term in wanted:
        if term not in names:
            raise ValueError(f"there is no term {term!r}; there are {', '.join(names[:12])}")
    return [names.index(term) for term in wanted]


def fits(
    results: Fits, terms: Any = None, *, at: Any = None, level: float = 0.95, ax: Axes | None = None
) -> Axes:
    """Draw the coefficients of each window or group, with bands if there are statistics.

    Parameters
    ----------
    results : Fits
        The fits.
    terms : str or list of str, optional
        The names to draw. By default they are the slopes.
    at : array, optional
        Where each fit lies along the axis, such as its date.
    level : float, default 0.95
        The coverage of the intervals.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.

    Examples
    --------
    >>> x, y, g = [0, 1, 2, 0, 1, 2], [1, 3, 5, 0, 1, 3], list("aaabbb")
    >>> ax = fastreg.plot.fits(fastreg.fit_groups(x, y, g, statistics=True))
    """
    if not isinstance(results, Fits):
        raise TypeError(
            f"results must come from fit_groups or fit_rolling, not be a {type(results).__name__}"
        )
    level = options.number("level", level, most=1, strict=True)
    chosen = _chosen(results.names, terms)
    keys = results.groups
    margins = None
    ax = axes(ax)
    handles = []
    is_ordered = keys is None or keys.dtype.kind in "iufM"
    if at is not None:
        places = np.asarray(at)
    elif keys is not None and is_ordered:
        places = keys
    else:
        places = np.arange(len(results))
    if places.shape != (len(results),):
        raise ValueError(f"at must have a value for each of the {len(results)} fits")
    if hasattr(results, "std_error"):
        margins = -special.stdtrit(results._df, (1 - level) / 2)[:, None] * results.std_error
    as_points = keys is not None and len(results) <= MAX_NAMED
    order = np.argsort(places, kind="stable")
    for j in chosen:
        x = places[order]
        values = results.theta_[order, j]
        handles += ax.plot(x, values, "o" if as_points or not is_ordered else "-", markersize=4)
        if margins is not None:
            band = (values - margins[order, j], values + margins[order, j])
            colour = handles[-1].get_color()
            if as_points or not is_ordered:
                ax.vlines(x, *band, colour, alpha=0.5)
            else:
                ax.fill_between(x, *band, color=colour, alpha=0.2, linewidth=0)
    if as_points and keys is not None and not is_ordered and at is None:
        ax.set_xticks(places, list(map(str, keys.tolist())), parse_math=False, usetex=False)
    legend(ax, handles, [results.names[j] for j in chosen])
    label(ax, ", ".join(results._key_names) or "end of the window", "coefficient")
    return ax


def coefficients(
    models: Any, terms: Any = None, *, level: float | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the coefficients of some models, with their intervals.

    Parameters
    ----------
    models : model, list or dict
        As `compare` takes them.
    terms : str or list of str, optional
        The names to draw. By default they are the slopes.
    level : float, optional
        The coverage of the intervals. By default it is each summary's own.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.

    Examples
    --------
    >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 5, 5, 9, 9, 14]}
    >>> ax = fastreg.plot.coefficients(fastreg.ols("y ~ x + g", data))
    """
    summaries = {str(heading): summary_of(model) for heading, model in by_heading(models).items()}
    level = None if level is None else options.number("level", level, most=1, strict=True)
    names = list(dict.fromkeys(name for summary in summaries.values() for name in summary.names))
    places = {names[j]: place for place, j in enumerate(_chosen(names, terms))}
    ax = axes(ax)
    handles = []
    levels = set()
    for k, summary in enumerate(summaries.values()):
        shown = [j for j, name in enumerate(summary.names) if name in places]
        offset = MODELS_SPAN * ((k + 0.5) / len(summaries) - 0.5)
        heights = [places[summary.names[j]] + offset for j in shown]
        coef = summary.coef[shown]
        levels.add(own := level or summary._level)
        margins = (critical_t(summary.df_test, own) * summary.std_error)[shown]
        handles += ax.plot(coef, heights, "o", markersize=5)
        ax.hlines(heights, coef - margins, coef + margins, handles[-1].get_color())
    ax.axvline(0, color="0.6", linewidth=0.8, zorder=0)
    ax.set_yticks(range(len(places)), list(places), parse_math=False, usetex=False)
    ax.set_ylim(len(places) - 0.5, -0.5)
    if len(summaries) > 1:
        legend(ax, handles, list(summaries))
    shares = " or ".join(f"{100 * each:g}%" for each in sorted(levels))
    label(ax, f"coefficient, with its {shares} interval", "")
    return ax


def _indicator_term(summary: Summary, text: str | None) -> TermColumns:
    terms = [term for term in summary._whole_terms() if term.levels]
    terms.sort(key=lambda term: not term.is_selected)
    if text is not None:
        found = find_term(terms, text)
        terms = [found] if found else [term for term in terms if text in term.factors]
    if not terms:
        wanted = "" if text is None else f" {text!r}"
        raise ValueError(
            f"this model has no term{wanted} like i(period, treated, ref=5) or sunab(c, t)"
        )
    return terms[0]


def _level_places(names: list[str], is_ordered: bool) -> tuple[dict[str, float], bool]:
    """Return where each level lies on the axis, and whether that is its own value."""
    values = [float(name) if name in ("inf", "-inf") else read_value(name) for name in names]
    if all(isinstance(value, Number) and not isinstance(value, bool) for value in values):
        return dict(zip(names, map(float, values), strict=True)), True
    if not is_ordered:
        names = [names[k] for k in order_in_time([Values(objects(names))], "the term")]
    return {name: place for place, name in enumerate(names)}, False


def _event_points(
    summary: Summary, term: TermColumns, places: dict[str, float], level: float
) -> Floats:
    """Return each level's place, slope and margin. The reference has zeros."""
    margins = critical_t(summary.df_test, level) * summary.std_error
    estimated = sorted(places[name] for name, j in term.levels if j is not None)
    reach = np.diff(estimated).max(initial=0) or np.inf
    points = []
    for name, j in term.levels:
        if j is not None:
            points.append((places[name], summary.coef[j], margins[j]))
        # One that stands far off, such as −1000 for the never treated, is no period.
        elif estimated[0] - 2 * reach <= places[name] <= estimated[-1] + 2 * reach:
            points.append((places[name], 0, 0))
    return np.array(sorted(points), float).T


def event_study(
    models: Any, term: str | None = None, *, level: float | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the slopes of an ``i()`` or ``sunab()`` term by level, with zero at the reference.

    Parameters
    ----------
    models : model, list or dict
        As `compare` takes them.
    term : str, optional
        The term or its category. By default it is the first.
    level : float, optional
        The coverage of the intervals. By default it is each summary's own.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.

    Examples
    --------
    >>> data = {"t": [1, 2, 3] * 3, "d": [0] * 3 + [1] * 6, "y": [1, 1, 2, 1, 2, 5, 2, 2, 6]}
    >>> model = fastreg.ols("y ~ i(t, d, ref=2) + d | t", data)
    >>> fastreg.plot.event_study(model).get_xlabel()
    't'
    """
    summaries = {str(heading): summary_of(model) for heading, model in by_heading(models).items()}
    level = None if level is None else options.number("level", level, most=1, strict=True)
    terms = [_indicator_term(summary, term) for summary in summaries.values()]
    names = list(dict.fromkeys(name for each in terms for name, _ in each.levels))
    places, are_numbers = _level_places(names, all(each.is_ordered for each in terms))
    step = min(np.diff(sorted(set(places.values()))), default=1)
    ax = axes(ax)
    handles = []
    levels = set()
    for k, (summary, own) in enumerate(zip(summaries.values(), terms, strict=True)):
        levels.add(coverage := level or summary._level)
        x, coef, margins = _event_points(summary, own, places, coverage)
        x += step * MODELS_SPAN / 2 * ((k + 0.5) / len(terms) - 0.5)
        handles += ax.plot(x, coef, "o", markersize=5)
        ax.vlines(x, coef - margins, coef + margins, handles[-1].get_color())
    ax.axhline(0, color="0.6", linewidth=0.8, zorder=0)
    if not are_numbers:
        shown = list(places)[:: -(-len(places) // 8)]
        ax.set_xticks([places[name] for name in shown], shown, parse_math=False, usetex=False)
    elif all(place.is_integer() for place in places.values()):
        ax.locator_params(axis="x", integer=True)
    if len(summaries) > 1:
        legend(ax, handles, list(summaries))
    shares = " or ".join(f"{100 * each:g}%" for each in sorted(levels))
    first = terms[0]
    since = "" if first.category in first.factors else ", counted from the treatment"
    label(ax, first.category + since, f"coefficient, with its {shares} interval")
    return ax
