"""The plain functions. They take a 1-D X as one feature."""

import math
from typing import Any, Literal, overload

import numpy as np

from fastreg._backends.selection import select_backend
from fastreg._base import options as check
from fastreg._base.types import Floats
from fastreg._base.version import __version__
from fastreg._estimators.base import Estimator
from fastreg._estimators.fit_warnings import warn_of_lost_spread
from fastreg._estimators.gradient_descent import GradientDescent
from fastreg._estimators.linear import LinearRegression
from fastreg._inputs.checks import to_features, to_rows, to_theta
from fastreg._inputs.opening import to_feature_source, to_source
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema
from fastreg._moments.summing import sum_columns
from fastreg._solvers.predictions import Predictor, mean_residuals, predictions
from fastreg._solvers.scaling import standardized

_DESCENT_OPTIONS = set(GradientDescent().get_params()) - set(LinearRegression().get_params())
_DESCENT_OPTIONS.add("tol")  # LinearRegression would ignore it, and descent was surely meant.


@overload
def fit(
    X: Any, y: Any, *, method: Literal["normal"] = ..., sample_weight: Any = ..., **options: Any
) -> LinearRegression: ...
@overload
def fit(
    X: Any, y: Any, *, method: Literal["gd"], sample_weight: Any = ..., **options: Any
) -> GradientDescent: ...
@overload
def fit(
    X: Any, y: Any, *, method: str, sample_weight: Any = ..., **options: Any
) -> LinearRegression | GradientDescent: ...
def fit(
    X: Any, y: Any, *, method: str = "normal", sample_weight: Any = None, **options: Any
) -> LinearRegression | GradientDescent:
    """Fit a linear regression.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (rows, features)
        The features. They are read where they lie.
        A 1-D X is one feature, and one with no columns gives the mean.
    y : array of shape (rows,) or (rows, targets)
        The target.
    method : {"normal", "gd"}, default "normal"
        The normal equation, or batch gradient descent.
    sample_weight : array of shape (rows,), optional
        Each row's weight, which may be zero but not negative.
    **options
        Those of `LinearRegression`, such as `fit_intercept`, or of `GradientDescent`.

    Returns
    -------
    LinearRegression or GradientDescent
        The fitted model. If X was 1-D, it also predicts from a scalar.

    Examples
    --------
    >>> model = fastreg.fit([0, 1, 2, 3], [1, 3, 5, 7])
    >>> model.theta_.tolist(), float(model.predict(10))
    ([1.0, 2.0], 21.0)
    """
    is_direct = check.choice("method", method, ("normal", "gd")) == "normal"
    if is_direct and (strays := _DESCENT_OPTIONS.intersection(options)):
        raise TypeError(f'{min(strays)} is an option of descent, so it needs method="gd"')
    if "alpha" in options:
        raise TypeError(
            "alpha is not an option of fit: the size of descent's steps is learning_rate=, and "
            "a penalty needs Ridge or Lasso"
        )
    model = LinearRegression(**options) if is_direct else GradientDescent(**options)
    model._fit_source(to_source(X, y, sample_weight))
    return model


def predict(
    X: Any,
    theta: Any,
    *,
    fit_intercept: bool = True,
    n_jobs: int | None = None,
    backend: str = "auto",
) -> Any:
    """Return θ₀ + X·β.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (rows, features)
        The features. They are read where they lie.
    theta : array or fitted estimator
        θ₀ and then the slopes, a row of those for each target, or a model.
    fit_intercept : bool, default True
        Whether to fit a constant.
    n_jobs : int, optional
        The count of threads, which is every core by default. It never changes the result.
    backend : {"auto", "native", "numpy"}, default "auto"
        The compiled kernels, or their NumPy reference.

    Returns
    -------
    ndarray
        A prediction for each row.

    Examples
    --------
    >>> fastreg.predict([0, 1, 2], [1, 2]).tolist()
    [1.0, 3.0, 5.0]
    """
    if isinstance(theta, Estimator):
        backend = theta.backend if backend == "auto" else backend
        source = to_feature_source(X)
        n_jobs = theta.n_jobs if n_jobs is None else n_jobs
        return theta._predict(source, source.backend(backend, n_jobs))
    rows = Rows(to_features(X))
    full = to_theta("theta", theta, rows.features, check.flag("fit_intercept", fit_intercept))
    predicted = predictions(rows, Predictor(full), select_backend(backend, n_jobs))
    if np.ndim(theta) < 2:
        predicted = predicted[:, 0]
    return predicted if rows.X.ndim else predicted[0]


def cost_and_gradient(
    X: Any,
    y: Any,
    theta: Any,
    *,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    backend: str = "auto",
) -> tuple[float, Floats]:
    """Return J = Σ w (θ₀ + x·β − y)² / 2Σw and its gradient, from one read of X.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (rows, features)
        The features. They are read where they lie.
    y : array of shape (rows,)
        The target.
    theta : array of shape (features + 1,)
        θ₀ and then the slopes, or the slopes alone without an intercept.
    fit_intercept : bool, default True
        Whether to fit a constant.
    sample_weight : array of shape (rows,), optional
        Each row's weight, which may be zero but not negative.
    n_jobs : int, optional
        The count of threads, which is every core by default. It never changes the result.
    backend : {"auto", "native", "numpy"}, default "auto"
        The compiled kernels, or their NumPy reference.

    Returns
    -------
    cost : float
        J.
    gradient : ndarray
        ∇J, in the shape of `theta`.

    Examples
    --------
    >>> J, gradient = fastreg.cost_and_gradient([0, 1], [1, 3], [0, 0])
    >>> J, gradient.tolist()
    (2.5, [-2.0, -1.5])
    """
    rows = to_rows(X, y, sample_weight)
    full = to_theta("theta", theta, rows.features, check.flag("fit_intercept", fit_intercept))
    if rows.targets != 1 or len(full) != 1:
        raise ValueError(
            f"the cost is for one target, but y has {rows.targets} and theta has {len(full)}"
        )
    means = mean_residuals(rows, full, select_backend(backend, n_jobs))[0]
    return float(means[0] / 2), means[2 - fit_intercept :].reshape(np.shape(theta))


def cost(
    X: Any,
    y: Any,
    theta: Any,
    *,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    backend: str = "auto",
) -> float:
    """Return J = Σ w (θ₀ + x·β − y)² / 2Σw.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (rows, features)
        The features. They are read where they lie.
    y : array of shape (rows,)
        The target.
    theta : array of shape (features + 1,)
        θ₀ and then the slopes, or the slopes alone without an intercept.
    fit_intercept : bool, default True
        Whether to fit a constant.
    sample_weight : array of shape (rows,), optional
        Each row's weight, which may be zero but not negative.
    n_jobs : int, optional
        The count of threads, which is every core by default. It never changes the result.
    backend : {"auto", "native", "numpy"}, default "auto"
        The compiled kernels, or their NumPy reference.

    Returns
    -------
    float
        Half the mean squared error.

    Examples
    --------
    >>> fastreg.cost([0, 1], [1, 3], [0, 0])
    2.5
    """
    shared: dict[str, Any] = {"sample_weight": sample_weight, "n_jobs": n_jobs, "backend": backend}
    return cost_and_gradient(X, y, theta, fit_intercept=fit_intercept, **shared)[0]


def gradient(
    X: Any,
    y: Any,
    theta: Any,
    *,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    backend: str = "auto",
) -> Floats:
    """Return the gradient of `cost`.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (rows, features)
        The features. They are read where they lie.
    y : array of shape (rows,)
        The target.
    theta : array of shape (features + 1,)
        θ₀ and then the slopes, or the slopes alone without an intercept.
    fit_intercept : bool, default True
        Whether to fit a constant.
    sample_weight : array of shape (rows,), optional
        Each row's weight, which may be zero but not negative.
    n_jobs : int, optional
        The count of threads, which is every core by default. It never changes the result.
    backend : {"auto", "native", "numpy"}, default "auto"
        The compiled kernels, or their NumPy reference.

    Returns
    -------
    ndarray
        ∇J, in the shape of `theta`.

    Examples
    --------
    >>> fastreg.gradient([0, 1], [1, 3], [0, 0]).tolist()
    [-2.0, -1.5]
    """
    shared: dict[str, Any] = {"sample_weight": sample_weight, "n_jobs": n_jobs, "backend": backend}
    return cost_and_gradient(X, y, theta, fit_intercept=fit_intercept, **shared)[1]


def standardize(X: Any, *, by: str = "std", ddof: int = 0) -> tuple[Floats, Any, Any]:
    """Centre and scale each column.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (rows, features)
        The features. They are read where they lie.
    by : {"std", "range"}, default "std"
        Whether to divide by the standard deviation, or by max − min.
    ddof : int, default 0
        It is taken from the count of rows in the standard deviation.

    Returns
    -------
    Z : ndarray
        (X − mean) / scale.
    mean, scale : ndarray
        Each column's. One with no spread has a scale of 1.

    Examples
    --------
    >>> Z, mean, scale = fastreg.standardize([1, 3])
    >>> Z.tolist(), float(mean)
    ([-1.0, 1.0], 2.0)
    """
    rows = Rows(to_features(X))
    by_range = check.choice("by", by, ("std", "range")) == "range"
    if check.integer("ddof", ddof, 0) >= rows.count and not by_range:
        raise ValueError(f"ddof={ddof} needs more than the {rows.count} rows of X")
    if not rows.features:
        raise ValueError("X has no columns")
    sums = sum_columns(rows, backend := select_backend())
    warn_of_lost_spread(Schema.of(rows), sums, "become zero")
    Z, mean, scale = standardized(rows, sums, by_range, ddof, backend)
    if not math.isfinite(scale.max()):
        raise ValueError("the spread of a column of X is beyond the range of float64")
    return (Z, mean, scale) if rows.X.ndim == 2 else (Z[:, 0], mean[0], scale[0])


def info() -> dict[str, Any]:
    """Say how a fit would run here.

    Returns
    -------
    dict
        The "version", "backend", "isa" and count of "threads".

    Examples
    --------
    >>> list(fastreg.info())
    ['version', 'backend', 'isa', 'threads']
    """
    backend = select_backend()
    return {
        "version": __version__,
        "backend": backend.name,
        "isa": backend.isa,
        "threads": backend.threads,
    }
