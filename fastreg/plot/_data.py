"""Pictures of the rows beside a model."""

from typing import Any, NamedTuple, Unpack

import numpy as np

from fastreg._base import options
from fastreg._base.types import Floats
from fastreg._estimators.linear import LinearRegression
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema
from fastreg._models.reservoir import RowSample, curve_at, only_term, sample_of_rows
from fastreg._models.table_model import TableModel
from fastreg._solvers.predictions import predictions
from fastreg._tables.read_options import Rereading, reads_tables
from fastreg.plot._checks import checked_rows, require_one_feature
from fastreg.plot._drawing import ACCENT, GRID, Axes, axes, cloud, label, legend


def _names(schema: Schema) -> tuple[str, str]:
    feature = schema.names()[0] if schema.labels else "x"
    return feature, str(schema.target_labels[0]) if schema.target_labels else "y"


def checked_columns(rows: Rows) -> Floats:
    columns = np.empty((rows.features + rows.targets, rows.count))
    for start, values in rows.matrices():
        columns[:, start : start + len(values)] = values.T
    if not np.isfinite(columns).all():
        rows.refuse_bad_values()
    return columns


def _sample_of(model: Any, data: Any, y: Any, reading: Rereading) -> RowSample | None:
    """Return a sample of a TableModel's rows, or None for an estimator, which is given X and y."""
    if not isinstance(model, TableModel):
        if reading:
            raise TypeError(
                f"{next(iter(reading))!r} is not an option for a picture of an estimator"
            )
        return None
    if y is not None:
        raise TypeError("a TableModel finds its response in the table, so it takes no y")
    return sample_of_rows(model, data, reading)


def _say_if_sampled(ax: Axes, sample: RowSample | None) -> None:
    if sample and not sample.is_whole:
        ax.set_title(
            f"A random sample of {len(sample.y):,} rows", pad=28 if ax.get_legend() else None
        )


class _Curve(NamedTuple):
    x: Floats
    y: Floats
    grid: Floats
    values: Floats  # The predictions on the grid, and then any bounds.
    names: tuple[str, str]


def _line_of(model: Any, X: Any, y: Any, level: float | None, kind: str) -> _Curve:
    rows, schema = checked_rows(model, X, y)
    require_one_feature(schema)
    x, observed = checked_columns(rows)
    grid = np.linspace(x.min(), x.max(), GRID)
    values = [model.predict(grid[:, None])]
    has_band = not (model._fitted().schema.is_weighted and kind == "prediction")
    if level and has_band and isinstance(model, LinearRegression) and model._fitted().sums:
        values += model.predict_interval(grid[:, None], level=level, kind=kind)
    return _Curve(x, observed, grid, np.column_stack(values), _names(schema))


@reads_tables
def fit_line(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    level: float | None = 0.95,
    kind: str = "prediction",
    ax: Axes | None = None,
    **reading: Unpack[Rereading],
) -> Axes:
    """Draw the data and the fitted line, or the curve of a formula in one column.

    Above 5,000 rows, the points are counted in cells.

    Parameters
    ----------
    model : fitted estimator or TableModel
        The fit.
    X : array or table
        The features or, for a `TableModel`, its table, of which 200,000 rows are sampled.
    y : array, optional
        The target, for an estimator.
    level : float or None, default 0.95
        The coverage of the band, or None for no band.
    kind : {"prediction", "confidence"}, default "prediction"
        Whether the interval is for a new row, or for the mean.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.
    na, not_na, sep, quote, decimal, thousands, date_format, encoding, skip, rows : optional
        How the table is read, as in `fit_table`.
    sheet, match, progress, n_jobs, backend : optional
        Likewise.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.

    Examples
    --------
    >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 5, 5, 9, 9, 14]}
    >>> ax = fastreg.plot.fit_line(fastreg.ols("y ~ poly(x, 2)", data), data)
    """
    new_row = options.choice("kind", kind, ("prediction", "confidence")) == "prediction"
    if level is not None:
        options.number("level", level, most=1, strict=True)
    sample = _sample_of(model, X, y, reading)
    if sample is None:
        curve = _line_of(model, X, y, level, kind)
    elif sample.x is None:
        raise ValueError(
            "this picture is for one numeric term, or terms of one column, and no effects; try "
            "plot.residuals"
        )
    elif len(model.coef_) == 1 and not model._parts.table.offset:
        curve = _line_of(model.estimator, sample.x, sample.y, level, kind)
    else:
        grid = np.linspace(sample.x.min(), sample.x.max(), GRID)
        names = only_term(model)[0].label, model.target
        curve = _Curve(sample.x, sample.y, grid, curve_at(model, grid, level, new_row), names)
    ax = axes(ax)
    cloud(ax, curve.x, curve.y)
    handles: list[Any] = [*ax.plot(curve.grid, curve.values[:, 0], color=ACCENT)]
    entries = ["fit"]
    band = curve.values[:, 1:]
    if level and band.size and np.isfinite(band).all():
        low, high = band.T
        handles.append(
            ax.fill_between(curve.grid, low, high, color=ACCENT, alpha=0.15, linewidth=0)
        )
        ax.plot(curve.grid, band, color=ACCENT, linewidth=0.6)
        entries.append(f"{100 * level:g}% {kind} interval")
    legend(ax, handles, entries)
    label(ax, *curve.names)
    _say_if_sampled(ax, sample)
    return ax


@reads_tables
def residuals(
    model: Any, X: Any, y: Any = None, *, ax: Axes | None = None, **reading: Unpack[Rereading]
) -> Axes:
    """Draw the residuals against the fitted values.

    Parameters
    ----------
    model : fitted estimator or TableModel
        The fit.
    X : array or table
        The features or, for a `TableModel`, its table, of which 200,000 rows are sampled.
    y : array, optional
        The target, for an estimator.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.
    na, not_na, sep, quote, decimal, thousands, date_format, encoding, skip, rows : optional
        How the table is read, as in `fit_table`.
    sheet, match, progress, n_jobs, backend : optional
        Likewise.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.

    Examples
    --------
    >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 5, 5, 9, 9, 14]}
    >>> ax = fastreg.plot.residuals(fastreg.ols("y ~ x | g", data), data)
    """
    if sample := _sample_of(model, X, y, reading):
        fitted = sample.fitted
        observed = sample.y
        target = model.target
    else:
        rows, schema = checked_rows(model, X, y)
        assert rows.y is not None
        fitted = predictions(Rows(rows.X), model._predictor(), model._backend())[:, 0]
        observed = checked_columns(Rows(rows.y))[0]
        target = _names(schema)[1]
    ax = axes(ax)
    cloud(ax, fitted, observed - fitted)
    ax.axhline(0, color=ACCENT)
    label(ax, f"fitted {target}", "residual")
    _say_if_sampled(ax, sample)
    return ax
