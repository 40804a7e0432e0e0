"""Pictures of the rows beside a model."""

from typing import Any

import numpy as np

from fastreg._base.types import Floats
from fastreg._estimators.linear import LinearRegression
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema
from fastreg._solvers.residuals import predictions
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


def fit_line(
    model: Any,
    X: Any,
    y: Any,
    *,
    level: float | None = 0.95,
    kind: str = "prediction",
    ax: Axes | None = None,
) -> Axes:
    """The data and the line, with a LinearRegression's interval unless `level` is None."""
    rows, schema = checked_rows(model, X, y)
    require_one_feature(schema)
    x, observed = _columns(rows)
    grid = np.linspace(x.min(), x.max(), GRID)
    has_band = level is not None and isinstance(model, LinearRegression)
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
    return ax


def residuals(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Observed minus fitted values, against the fitted ones."""
    rows, schema = checked_rows(model, X, y)
    assert rows.y is not None
    fitted = predictions(Rows(rows.X), model._predictor(), model._backend())[:, 0]
    missed = _columns(Rows(rows.y))[0] - fitted
    ax = axes(ax)
    cloud(ax, fitted, missed)
    ax.axhline(0, color=ACCENT)
    label(ax, f"fitted {_names(schema)[1]}", "residual")
    return ax
