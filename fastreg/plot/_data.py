"""Pictures of the rows beside a model."""

from typing import Any

import numpy as np

from fastreg._base.types import Floats
from fastreg._estimators.linear import LinearRegression
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema
from fastreg._models.reservoir import RowSample, sample_of_rows
from fastreg._models.table_model import TableModel
from fastreg._solvers.predictions import predictions
from fastreg.plot._checks import checked_rows, require_one_feature
from fastreg.plot._drawing import ACCENT, GRID, Axes, axes, cloud, label, legend


def _names(schema: Schema) -> tuple[str, str]:
    feature = schema.names()[0] if schema.labels else "x"
    return feature, str(schema.target_labels[0]) if schema.target_labels else "y"


def _columns(rows: Rows) -> Floats:
    columns = np.empty((rows.features + rows.targets, rows.count))
    for start, values in rows.matrices():
        columns[:, start : start + len(values)] = values.T
    if not np.isfinite(columns).all():
        rows.refuse_bad_values()
    return columns


def _sample_of(model: Any, data: Any, y: Any, reading: dict[str, Any]) -> RowSample | None:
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
        ax.set_title(f"A random sample of {len(sample.y):,} rows")


def fit_line(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    level: float | None = 0.95,
    kind: str = "prediction",
    ax: Axes | None = None,
    **reading: Any,
) -> Axes:
    """The data and the line, with a LinearRegression's interval unless `level` is None.

    For a TableModel, X is a table, and `reading` is as in its `predict`.
    """
    if sample := _sample_of(model, X, y, reading):
        if sample.x is None:
            raise ValueError(
                "this picture is for one numeric term and no effects; try plot.residuals"
            )
        model = model.estimator
        X = sample.x
        y = sample.y
    rows, schema = checked_rows(model, X, y)
    require_one_feature(schema)
    x, observed = _columns(rows)
    grid = np.linspace(x.min(), x.max(), GRID)
    has_band = level is not None and isinstance(model, LinearRegression) and model._fitted().sums
    band = model.predict_interval(grid[:, None], level=level, kind=kind) if has_band else None
    ax = axes(ax)
    cloud(ax, x, observed)
    handles: list[Any] = [*ax.plot(grid, model.predict(grid[:, None]), color=ACCENT)]
    names = ["fit"]
    if level and band and np.isfinite(band).all():
        low, high = map(np.ravel, band)
        handles.append(ax.fill_between(grid, low, high, color=ACCENT, alpha=0.15, linewidth=0))
        ax.plot(grid, np.c_[low, high], color=ACCENT, linewidth=0.6)
        names.append(f"{100 * level:g}% {kind} interval")
    legend(ax, handles, names)
    label(ax, *_names(schema))
    _say_if_sampled(ax, sample)
    return ax


def residuals(model: Any, X: Any, y: Any = None, *, ax: Axes | None = None, **reading: Any) -> Axes:
    """Draw observed minus fitted values, against the fitted ones.

    For a TableModel, X is a table.
    """
    if sample := _sample_of(model, X, y, reading):
        fitted = sample.fitted
        observed = sample.y
        target = model.target
    else:
        rows, schema = checked_rows(model, X, y)
        assert rows.y is not None
        fitted = predictions(Rows(rows.X), model._predictor(), model._backend())[:, 0]
        observed = _columns(Rows(rows.y))[0]
        target = _names(schema)[1]
    ax = axes(ax)
    cloud(ax, fitted, observed - fitted)
    ax.axhline(0, color=ACCENT)
    label(ax, f"fitted {target}", "residual")
    _say_if_sampled(ax, sample)
    return ax
