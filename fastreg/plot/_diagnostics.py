"""The four usual pictures of a fit's residuals."""

from typing import Any, Unpack

import numpy as np
from scipy import special

from fastreg._base.types import Array, Floats
from fastreg._estimators.linear import LinearRegression
from fastreg._inference.influence import Influence
from fastreg._inputs.rows import Rows
from fastreg._models.checking import table_influence
from fastreg._models.table_model import TableModel
from fastreg._tables.read_options import ReadOptions, Rereading, reads_tables
from fastreg.plot._checks import checked_rows
from fastreg.plot._data import checked_columns
from fastreg.plot._drawing import ACCENT, Axes, cloud, label

# The smoother is a local line through the means of this many bins, of at most so many rows.
SMOOTHER_BINS = 100
SMOOTHER_ROWS = 200_000
SMOOTHER_SPAN = 0.5
# The Q-Q plot has every one of this many rows in each tail, and about twice as many between.
TAIL_ROWS = 500
NAMED_ROWS = 3


def _smoothed(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    if len(x) > SMOOTHER_ROWS:
        rows = np.random.default_rng(0).integers(0, len(x), SMOOTHER_ROWS)
        x = x[rows]
        y = y[rows]
    order = np.argsort(x)
    count = min(SMOOTHER_BINS, len(x))
    starts = np.arange(count) * len(x) // count
    x, y = (
        np.add.reduceat(each[order], starts) / np.diff(starts, append=len(x)) for each in (x, y)
    )
    gaps = (x - x[:, None]) / (np.ptp(x) or 1)
    reach = np.sort(abs(gaps), axis=1)[:, int(SMOOTHER_SPAN * count), None]
    weights = (1 - (abs(gaps) / (reach + 1e-9)).clip(max=1) ** 3) ** 3
    weights /= weights.sum(axis=1, keepdims=True)
    centre = (weights * gaps).sum(axis=1, keepdims=True)
    spread = (weights * (gaps - centre) ** 2).sum(axis=1) + 1e-12
    return x, weights @ y - centre[:, 0] * ((weights * (gaps - centre)) @ y) / spread


def _draw_smoothed(ax: Axes, x: Floats, y: Floats) -> None:
    cloud(ax, x, y)
    ax.plot(*_smoothed(x, y), color=ACCENT)


def _draw_quantiles(ax: Axes, studentized: Floats) -> None:
    count = len(studentized)
    ranks = np.arange(count)
    if count > 4 * TAIL_ROWS:
        scores = np.linspace(special.ndtri(TAIL_ROWS / count), 0, TAIL_ROWS)
        lower = np.append(ranks[:TAIL_ROWS], special.ndtr(scores) * count).astype(np.int64)
        ranks = np.unique([lower, count - 1 - lower])
    cloud(ax, special.ndtri((ranks + 0.5) / count), np.sort(studentized)[ranks])
    ax.axline((0, 0), slope=1, color=ACCENT)


def _draw_leverage(ax: Axes, influence: Influence, rows: Array) -> None:
    cloud(ax, influence.leverage[rows], influence.studentized[rows])
    distances = influence.cooks_distance[rows]
    count = min(NAMED_ROWS, len(rows))
    for row in rows[np.argpartition(distances, -count)[-count:]]:
        point = influence.leverage[row], influence.studentized[row]
        ax.annotate(str(row), point, (3, 3), textcoords="offset points", fontsize="small")
    ax.axhline(0, color="0.6", linewidth=0.8, zorder=0)
    ax.margins(0.08)


def _influence_and_response(
    model: Any, data: Any, y: Any, sample_weight: Any, reading: Rereading
) -> tuple[Influence, Floats]:
    if isinstance(model, TableModel):
        if y is not None or sample_weight is not None:
            raise TypeError("a TableModel finds its response and weights in the table")
        return table_influence(model._parts, data, ReadOptions.of(reading), True)
    if not isinstance(model, LinearRegression) or reading:
        raise TypeError("this needs a TableModel and its table, or a LinearRegression with X and y")
    rows, _ = checked_rows(model, data, y)
    assert rows.y is not None
    return model.influence(data, y, sample_weight), checked_columns(Rows(rows.y))[0]


@reads_tables
def diagnostics(
    model: Any,
    data: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    ax: Any = None,
    **reading: Unpack[Rereading],
) -> Array:
    """Draw the residuals with a smoother, their Q-Q plot, their spread, and the rows' leverage.

    Many rows are counted in cells, so that every one still shows. The three with the greatest
    Cook's distance are numbered by their places.

    Parameters
    ----------
    model : TableModel or LinearRegression
        It may have no instruments.
    data : table or array
        The fitted table or, for an estimator, X.
    y, sample_weight : array, optional
        For an estimator, its target and any weights.
    ax : array of four matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.
    na, not_na, sep, quote, decimal, thousands, date_format, encoding, skip, rows : optional
        How the table is read, as in `fit_table`.
    sheet, match, progress, n_jobs, backend : optional
        Likewise.

    Returns
    -------
    ndarray of matplotlib.axes.Axes
        The four that were drawn on.

    Examples
    --------
    >>> data = {"x": [0, 1, 2, 3, 9], "y": [1, 2, 2, 4, 5]}
    >>> fastreg.plot.diagnostics(fastreg.ols("y ~ x", data), data).shape
    (2, 2)
    """
    if ax is not None and np.size(ax) != 4:
        raise ValueError("ax must be four axes, as from subplots(2, 2)")
    influence, response = _influence_and_response(model, data, y, sample_weight, reading)
    rows = np.flatnonzero(np.isfinite(influence.studentized))
    if not len(rows):
        raise ValueError("the fit is perfect, so there are no residuals to draw")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(9, 7), layout="constrained").subplots(2, 2)
    first, second, third, fourth = np.ravel(ax)
    residual = influence.residual[rows]
    studentized = influence.studentized[rows]
    fitted = response[rows] - residual
    _draw_smoothed(first, fitted, residual)
    first.axhline(0, color="0.6", linewidth=0.8, zorder=0)
    label(first, "fitted value", "residual")
    _draw_quantiles(second, studentized)
    label(second, "normal quantile", "studentized residual")
    _draw_smoothed(third, fitted, np.sqrt(abs(studentized)))
    label(third, "fitted value", "√|studentized residual|")
    _draw_leverage(fourth, influence, rows)
    label(fourth, "leverage", "studentized residual")
    return np.asarray(ax)
