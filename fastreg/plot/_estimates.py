"""Pictures of coefficients with their intervals."""

from typing import Any

import numpy as np
from scipy import special

from fastreg._base import options
from fastreg._groups.fits import Fits
from fastreg._inference.intervals import critical_t
from fastreg._report.comparison import by_heading, summary_of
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
    """Draw the slopes, or these terms, of each window or group, with bands if there are statistics.

    `at` places the fits along the axis, as their dates would.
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
    """Draw the slopes, or these terms, with their intervals. `models` are as `compare` takes them.

    `level` is by default each summary's own.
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
        margins = critical_t(summary._df or summary.df_residual, own) * summary.std_error[shown]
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
