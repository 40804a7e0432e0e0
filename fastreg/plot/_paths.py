"""Pictures of a penalty: the slopes along it, and how well it predicts."""

from typing import Any

import numpy as np

from fastreg._estimators.elastic_cv import ElasticNetCV, LassoCV
from fastreg._estimators.ridge_cv import RidgeCV
from fastreg.plot._drawing import ACCENT, Axes, axes, label, legend

# As many as the default colours can tell apart.
NAMED_LINES = 10
_STYLES: tuple[Any, ...] = ("solid", "dotted")


def path(alphas: Any, coef: Any, *, names: Any = None, ax: Axes | None = None) -> Axes:
    """Draw each slope against alpha. The largest are named, and the rest are grey.

    Parameters
    ----------
    alphas, coef : ndarray
        As `lasso_path` returns them.
    names : list of str, optional
        Those of the features.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.

    Examples
    --------
    >>> X, y = [[0, 1], [1, 0], [2, 2], [3, 1], [4, 3], [5, 1]], [2, 3, 7, 8, 12, 12]
    >>> ax = fastreg.plot.path(*fastreg.lasso_path(X, y)[:2])
    """
    alphas = np.asarray(alphas, float)
    coef = np.asarray(coef, float)
    names = [f"x{j}" for j in range(len(coef))] if names is None else list(map(str, names))
    if coef.ndim != 2 or coef.shape != (len(names), len(alphas)):
        raise ValueError("coef must have a row for each name, and a column for each alpha")
    sizes = abs(coef).max(axis=1)
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    ax = axes(ax)
    if len(order) > NAMED_LINES:
        ax.plot(alphas, coef[order[NAMED_LINES:]].T, color="0.8", linewidth=0.6)
    if len(order):
        named = order[:NAMED_LINES]
        legend(ax, ax.plot(alphas, coef[named].T), [names[j] for j in named])
    ax.set_xscale("log")
    label(ax, "alpha", "slope")
    return ax


def cv_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the cross-validated score against alpha, with the chosen one marked.

    Parameters
    ----------
    model : RidgeCV, LassoCV or ElasticNetCV
        A fitted model.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> y = 2 * X[:, 0] + np.sin(np.arange(200))
    >>> ax = fastreg.plot.cv_curve(fastreg.LassoCV().fit(X, y))
    """
    if not isinstance(model, RidgeCV | LassoCV | ElasticNetCV):
        raise TypeError("model must be a fitted RidgeCV, LassoCV or ElasticNetCV")
    options = model._fitted().options
    ax = axes(ax)
    marks = {"best": model.alpha_}
    if isinstance(model, RidgeCV):
        is_error = options["cv"] is None
        ax.plot(model.alphas_, -model.cv_scores_ if is_error else model.cv_scores_)
        measure = "leave-one-out squared error" if is_error else "mean R² over folds"
    else:
        which = np.ravel(options.get("l1_ratio", 1.0)).tolist().index(model.l1_ratio_)
        errors = model.mse_path_[which] if model.mse_path_.ndim == 3 else model.mse_path_
        alphas = model.alphas_[which] if model.alphas_.ndim == 2 else model.alphas_
        mean = errors.mean(axis=1)
        folds = errors.shape[1]
        margin = errors.std(axis=1, ddof=1) / folds**0.5 if folds > 1 else 0
        ax.plot(alphas, mean)
        ax.fill_between(alphas, mean - margin, mean + margin, alpha=0.2, linewidth=0)
        measure = "mean squared error"
        marks["within one standard error"] = model.alpha_1se_
    handles = [
        ax.vlines(values, 0, 1, ACCENT, style, transform=ax.get_xaxis_transform())
        for values, style in zip(marks.values(), _STYLES, strict=False)
    ]
    ax.set_xscale("log")
    legend(ax, handles, list(marks))
    label(ax, "alpha", measure)
    return ax
