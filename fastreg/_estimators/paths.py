"""The elastic net over a grid of alphas."""

from numbers import Integral
from typing import Any

import numpy as np

from fastreg._base import options
from fastreg._base.types import Floats
from fastreg._estimators.fit_warnings import warn_of_shortfall
from fastreg._estimators.solving import open_problem
from fastreg._inputs.opening import to_source
from fastreg._progress import counting_bar
from fastreg._solvers.penalised.elastic import Penalty

# The grid's top when no column is correlated with y, as in scikit-learn.
LEAST_ALPHA = 1e-15


def require_one_target(owner: str, targets: int) -> None:
    if targets != 1:
        raise ValueError(f"{owner} takes one target, but y has {targets} columns")


def alpha_grid(alphas: Any, eps: float, penalty: Penalty, covariance: Floats) -> Floats:
    """Return falling alphas. A count of them starts at the least that zeroes every slope."""
    eps = options.number("eps", eps, most=1, strict=True)
    if not isinstance(alphas, Integral):
        return np.sort(options.numbers("alphas", alphas))[::-1].copy()
    count = options.integer("alphas", alphas, 1)
    if not penalty.l1:
        raise ValueError("with l1_ratio=0 no alpha zeroes the slopes; give alphas as a list")
    top = (covariance if penalty.positive else abs(covariance)).max(initial=0) / penalty.l1
    return np.geomspace(top, top * eps, count) if top > 0 else np.full(count, LEAST_ALPHA)


def lasso_path(
    X: Any,
    y: Any,
    *,
    alphas: Any = 100,
    eps: float = 1e-3,
    l1_ratio: float = 1.0,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    positive: bool = False,
    progress: bool = False,
    n_jobs: int | None = None,
    backend: str = "auto",
    precompute: Any = "auto",
    copy_X: bool = True,
    max_iter: int | None = None,
    tol: float = 1e-4,
    random_state: Any = None,
    selection: str = "cyclic",
) -> tuple[Floats, Floats, Floats]:
    """Return the exact elastic net at each of some falling alphas.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (rows, features)
        The features. They are read where they lie.
    y : array of shape (rows,)
        The target.
    alphas : int or list, default 100
        The penalties, or a count of them, from the least that keeps every slope at zero.
    eps : float, default 0.001
        The last of those, as a share of the first.
    l1_ratio : float, default 1.0
        The share of the penalty that is the lasso's.
    sample_weight : array of shape (rows,), optional
        Each row's weight, which may be zero but not negative.
    fit_intercept : bool, default True
        Whether to fit a constant.
    positive : bool, default False
        Whether to keep every slope at zero or above.
    progress : bool, default False
        Whether to show a progress bar.
    n_jobs : int, optional
        The count of threads, which is every core by default. It never changes the result.
    backend : {"auto", "native", "numpy"}, default "auto"
        The compiled kernels, or their NumPy reference.
    precompute, copy_X, max_iter, tol, random_state, selection : optional
        These do nothing. They are accepted so that scikit-learn's code runs unchanged.

    Returns
    -------
    alphas : ndarray
        The penalties, the largest first.
    coef : ndarray of shape (features, alphas)
        The slopes.
    intercept : ndarray
        θ₀ at each.

    Examples
    --------
    >>> alphas, coef, _ = fastreg.lasso_path([[-1], [1]], [0, 4], alphas=[2, 0.5])
    >>> coef.tolist()
    [[0.0, 1.5]]
    """
    ratio = options.number("l1_ratio", l1_ratio, most=1)
    intercept = options.flag("fit_intercept", fit_intercept)
    penalty = Penalty(ratio, 1 - ratio, options.flag("positive", positive))
    source = to_source(X, y, sample_weight)
    if source.is_featureless:
        raise ValueError("X has no columns")
    problem = open_problem(
        source, {"fit_intercept": intercept, "backend": backend, "n_jobs": n_jobs}
    )
    require_one_target("lasso_path", problem.fit.schema.targets)
    grid = alpha_grid(alphas, eps, penalty, problem.covariances())
    with counting_bar(options.flag("progress", progress), len(grid), "path", "alpha") as report:
        found = problem.path(0, penalty, grid, report)
    warn_of_shortfall(found.error, penalty)
    return grid, found.theta[:, 1:].T, found.theta[:, 0]
