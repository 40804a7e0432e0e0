"""Pictures of a fit. Each draws on `ax`, or on a new figure, and returns the Axes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.selection import select_backend
from fastreg._drawing import ACCENT, Axes, axes, cloud, label, legend
from fastreg._estimators.base import Estimator, require_weight
from fastreg._estimators.descent import GradientDescent
from fastreg._estimators.linear import LinearRegression
from fastreg._exceptions import DivergenceError
from fastreg._inputs.checks import to_rows
from fastreg._inputs.schema import Schema
from fastreg._solvers.measure import measure
from fastreg._solvers.residuals import predictions
from fastreg._solvers.rows import Rows
from fastreg._types import Floats

__all__ = ["cost_contour", "cost_history", "cost_surface", "fit_line", "residuals"]

_GRID = 201
_MARKED_STEPS = 60


def _checked(model: Any, X: Any, y: Any, sample_weight: Any = None) -> tuple[Rows, Schema]:
    if not isinstance(model, Estimator):
        raise TypeError(f"model must be a fitted fastreg estimator, not a {type(model).__name__}")
    rows = to_rows(X, y, sample_weight, allow_flat=True)
    schema = model._fitted().schema.joined(Schema.of(rows), type(model).__name__)
    if schema.targets != 1:
        raise ValueError(f"a picture shows one target, but y has {schema.targets}")
    return rows, schema


def _require_one_feature(schema: Schema) -> None:
    if schema.features != 1:
        raise ValueError(
            f"this picture is for one feature, but X has {schema.features}; try plot.residuals"
        )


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
    rows, schema = _checked(model, X, y)
    _require_one_feature(schema)
    x, observed = _columns(rows)
    grid = np.linspace(x.min(), x.max(), _GRID)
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
    rows, schema = _checked(model, X, y)
    assert rows.y is not None
    fitted = predictions(Rows(rows.X), model._full_theta(), model._backend())[:, 0]
    missed = _columns(Rows(rows.y))[0] - fitted
    ax = axes(ax)
    cloud(ax, fitted, missed)
    ax.axhline(0, color=ACCENT)
    label(ax, f"fitted {_names(schema)[1]}", "residual")
    return ax


def _history(run: Any) -> tuple[str, Floats]:
    if isinstance(run, DivergenceError):
        return "diverged", run.cost_history
    if isinstance(run, GradientDescent):
        run._fitted()
        return f"rate {run.learning_rate_:.3g}", run.cost_history_
    if np.ndim(run) == 1 and len(run):
        return "cost", np.asarray(run, float)
    raise TypeError("a run must be a GradientDescent, a DivergenceError or an array of costs")


def cost_history(runs: Any, *, ax: Axes | None = None) -> Axes:
    """The cost at each step, on a log scale.

    A run is a fitted GradientDescent, a DivergenceError or an array of costs. Pass one, a list,
    or a dict from labels to runs.
    """
    if not isinstance(runs, Mapping):
        is_list = isinstance(runs, list | tuple) and not any(map(np.isscalar, runs))
        named = [(_history(run)[0], run) for run in (runs if is_list else [runs])]
    else:
        named = [
            (f"{name}{', diverged' * isinstance(run, DivergenceError)}", run)
            for name, run in runs.items()
        ]
    if not named:
        raise ValueError("there are no runs to draw")
    histories = [_history(run)[1] for _, run in named]
    ax, handles = axes(ax), []
    for (_, run), costs in zip(named, histories, strict=True):
        costs = costs[np.isfinite(costs)]
        style: dict[str, Any] = {"marker": "." if len(costs) <= _MARKED_STEPS else ""}
        if isinstance(run, DivergenceError):
            style = {"linestyle": "--", "marker": "x", "markevery": slice(-1, None)}
        handles += ax.plot(costs, **style)
    if any((costs > 0).any() for costs in histories):
        ax.set_yscale("log")
    ax.locator_params(axis="x", integer=True)
    legend(ax, handles, [name for name, _ in named])
    label(ax, "step", "cost J")
    return ax


class _Bowl(NamedTuple):
    """J(θ₀, θ₁), from the moments of one feature."""

    mean_x: float
    variance_x: float
    best: Floats
    least: float

    def cost(self, intercept: Floats, slope: Floats) -> Floats:
        tilt = slope - self.best[1]
        lift = intercept - self.best[0] + tilt * self.mean_x
        return self.least + (lift**2 + tilt**2 * self.variance_x) / 2


def _survey_bowl(model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[_Bowl, Floats, Floats]:
    """The bowl, a grid of θ₀ and θ₁ around its bottom, and the model's path."""
    rows, schema = _checked(model, X, y, sample_weight)
    _require_one_feature(schema)
    measured = require_weight(measure(rows, select_backend(model.backend, model.n_jobs)))
    if not measured.varies()[0]:
        raise ValueError("X is constant, so the cost is a trough with no lowest point")
    sums = measured.rescaled(np.zeros(3, np.int64)).sums
    (mean_x, mean_y), (var_x, var_y) = sums.mean[0], sums.squares[0] / sums.weight[0]
    slope = sums.cross[0, 1, 0] / sums.squares[0, 0]
    best = np.array([mean_y - slope * mean_x, slope])
    bowl = _Bowl(mean_x, var_x, best, max(var_y - slope**2 * var_x, 0) / 2)

    path = np.atleast_2d(getattr(model, "theta_history_", model.theta_))
    path = np.column_stack([np.zeros(len(path)), path])[:, -2:]
    # Wide enough to hold the path, and to show the bowl's walls in both directions.
    tilt = np.sqrt((var_y or 1) / var_x)
    reach = np.maximum([tilt * np.hypot(mean_x, var_x**0.5), tilt], abs(path - best).max(axis=0))
    sides = np.linspace(best - 1.2 * reach, best + 1.2 * reach, _GRID).T
    return bowl, np.array(np.meshgrid(*sides)), path


def _draw_path(ax: Axes, path: Floats, best: Floats) -> None:
    marker = "." if len(path) <= _MARKED_STEPS else ""
    handles = ax.plot(*path.T, color=ACCENT, marker=marker, zorder=5)
    handles += ax.plot(*path[-1:].T, "o", color=ACCENT, zorder=6)
    handles += ax.plot(*best[:, None], "k+", markersize=12, zorder=7)
    first = int(len(path) == 1)
    legend(ax, handles[first:], ["descent", "fit", "minimum"][first:])
    label(ax, "intercept θ₀", "slope θ₁")


def cost_contour(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, ax: Axes | None = None
) -> Axes:
    """Contours of J(θ₀, θ₁), with the model's θ, and its path if it has `record_path`."""
    bowl, grid, path = _survey_bowl(model, X, y, sample_weight)
    costs = bowl.cost(*grid)
    levels = bowl.least + (costs.max() - bowl.least) * np.geomspace(1e-3, 0.7, 10)
    ax = axes(ax)
    lines = ax.contour(*grid, costs, levels, colors="steelblue", linewidths=1)
    ax.clabel(lines, levels[1::2], fmt="%.3g", fontsize="small")
    _draw_path(ax, path, bowl.best)
    return ax


def cost_surface(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, ax: Axes | None = None
) -> Axes:
    """The same bowl as a surface. An `ax` must have projection="3d"."""
    bowl, grid, path = _survey_bowl(model, X, y, sample_weight)
    space: Any = axes(ax, "3d")
    space.computed_zorder = False
    space.plot_surface(*grid, bowl.cost(*grid), cmap="viridis", alpha=0.7, linewidth=0)
    _draw_path(space, np.c_[path, bowl.cost(*path.T)], np.r_[bowl.best, bowl.least])
    space.set_zlabel("cost J")
    space.xaxis.labelpad = space.yaxis.labelpad = 10
    space.set_box_aspect(None, zoom=0.88)
    space.locator_params(nbins=4)
    return space
