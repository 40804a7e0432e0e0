"""Pictures of the cost: its history and its bowl."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.selection import select_backend
from fastreg._base.types import Floats
from fastreg._base.units import Units
from fastreg._estimators.base import require_weight
from fastreg._estimators.gradient_descent import GradientDescent
from fastreg._exceptions import DivergenceError
from fastreg._moments.algebra import in_units
from fastreg._moments.summing import sum_rows
from fastreg.plot._checks import checked_rows, require_one_feature
from fastreg.plot._drawing import ACCENT, GRID, Axes, axes, label, legend

_MARKED_STEPS = 60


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
    """Draw the cost at each step, on a log scale.

    Parameters
    ----------
    runs : run, list or dict
        A run is a fitted `GradientDescent`, a `DivergenceError` or an array of costs. The
        keys of a dict are labels.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.

    Examples
    --------
    >>> x, y = [0, 1, 2, 3], [1, 3, 4, 8]
    >>> run = fastreg.fit(x, y, method="gd", learning_rate=0.3, record_path=True)
    >>> ax = fastreg.plot.cost_history(run)
    """
    if not isinstance(runs, Mapping):
        is_list = isinstance(runs, list | tuple) and not any(map(np.isscalar, runs))
        named = [(_history(run)[0], run) for run in (runs if is_list else [runs])]
    else:
        named = [
            (f"{name}, diverged" if isinstance(run, DivergenceError) else str(name), run)
            for name, run in runs.items()
        ]
    if not named:
        raise ValueError("there are no runs to draw")
    histories = [_history(run)[1] for _, run in named]
    ax = axes(ax)
    handles = []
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
    """J(θ₀, θ₁), from the sums of one feature."""

    mean_x: float
    variance_x: float
    best: Floats
    least: float

    def cost(self, intercept: Floats, slope: Floats) -> Floats:
        tilt = slope - self.best[1]
        lift = intercept - self.best[0] + tilt * self.mean_x
        return self.least + (lift**2 + tilt**2 * self.variance_x) / 2


def _bowl_of(model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[_Bowl, Floats, Floats]:
    """Return the bowl, a grid of θ₀ and θ₁ around its bottom, and the model's path."""
    rows, schema = checked_rows(model, X, y, sample_weight)
    require_one_feature(schema)
    sums = require_weight(sum_rows(rows, select_backend(model.backend, model.n_jobs)))
    if not sums.varies()[0]:
        raise ValueError("X is constant, so the cost is a trough with no lowest point")
    sums = in_units(sums, Units.plain(1, 1))
    mean_x, mean_y = sums.mean[0]
    var_x, var_y = sums.squares[0] / sums.weight[0]
    slope = sums.cross[0, 1, 0] / sums.squares[0, 0]
    best = np.array([mean_y - slope * mean_x, slope])
    bowl = _Bowl(mean_x, var_x, best, max(var_y - slope**2 * var_x, 0) / 2)

    path = np.atleast_2d(getattr(model, "theta_history_", model.theta_))
    path = np.column_stack([np.zeros(len(path)), path])[:, -2:]
    # Wide enough to hold the path, and to show the bowl's walls in both directions.
    tilt = np.sqrt((var_y or 1) / var_x)
    reach = np.maximum([tilt * np.hypot(mean_x, var_x**0.5), tilt], abs(path - best).max(axis=0))
    sides = np.linspace(best - 1.2 * reach, best + 1.2 * reach, GRID).T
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
    """Draw contours of J(θ₀, θ₁), with the model's θ.

    Parameters
    ----------
    model : fitted estimator
        It has one feature and an intercept. Its path is drawn if it has `record_path`.
    X, y, sample_weight : array
        The rows.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.

    Examples
    --------
    >>> x, y = [0, 1, 2, 3], [1, 3, 4, 8]
    >>> run = fastreg.fit(x, y, method="gd", learning_rate=0.3, record_path=True)
    >>> ax = fastreg.plot.cost_contour(run, x, y)
    """
    bowl, grid, path = _bowl_of(model, X, y, sample_weight)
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
    """Draw J(θ₀, θ₁) as a surface, with the model's θ.

    Parameters
    ----------
    model : fitted estimator
        It has one feature and an intercept. Its path is drawn if it has `record_path`.
    X, y, sample_weight : array
        The rows.
    ax : matplotlib.axes.Axes, optional
        Where to draw. It must have projection="3d".

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.

    Examples
    --------
    >>> x, y = [0, 1, 2, 3], [1, 3, 4, 8]
    >>> run = fastreg.fit(x, y, method="gd", learning_rate=0.3, record_path=True)
    >>> ax = fastreg.plot.cost_surface(run, x, y)
    """
    bowl, grid, path = _bowl_of(model, X, y, sample_weight)
    space: Any = axes(ax, "3d")
    space.computed_zorder = False
    space.plot_surface(*grid, bowl.cost(*grid), cmap="viridis", alpha=0.7, linewidth=0)
    _draw_path(space, np.c_[path, bowl.cost(*path.T)], np.r_[bowl.best, bowl.least])
    space.set_zlabel("cost J")
    space.xaxis.labelpad = space.yaxis.labelpad = 10
    space.set_box_aspect(None, zoom=0.88)
    space.locator_params(nbins=4)
    return space
