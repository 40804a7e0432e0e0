"""Other libraries, each with an intercept and no penalty.

A peer gives every way that it has of doing the work, and is timed on the quickest. Converting
the data to its liking is not timed.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from workloads import Problem

Ways = list[Callable[[], Any]]


def theta_of(model: Any) -> np.ndarray:
    return np.r_[model.intercept_, model.coef_]


def estimator(model: Any, data: Problem) -> Ways:
    return [partial(lambda X: theta_of(model.fit(X, data.y)), X) for X in data.layouts]


def with_ones(X: np.ndarray) -> np.ndarray:
    design = np.ones_like(X, shape=(len(X), X.shape[1] + 1))
    design[:, 1:] = X
    return design


def linear_regression(data: Problem) -> Ways:
    from sklearn.linear_model import LinearRegression

    return estimator(LinearRegression(), data)


def cholesky_ridge(data: Problem) -> Ways:
    from sklearn.linear_model import Ridge

    return estimator(Ridge(0, solver="cholesky"), data)


def intelex(data: Problem) -> Ways:
    from sklearnex.linear_model import LinearRegression

    return estimator(LinearRegression(), data)


def glum(data: Problem) -> Ways:
    from glum import GeneralizedLinearRegressor

    return estimator(GeneralizedLinearRegressor(family="normal", alpha=0), data)


def lstsq(data: Problem) -> Ways:
    return [partial(lambda A: np.linalg.lstsq(A, data.y)[0], with_ones(X)) for X in data.layouts]


def statsmodels(data: Problem) -> Ways:
    from statsmodels.api import OLS

    design = np.asfortranarray(with_ones(data.X))
    fit = lambda method: OLS(data.y, design, hasconst=True).fit(method).params  # noqa: E731
    return [partial(fit, "qr"), partial(fit, "pinv")]


def polars_ds(data: Problem) -> Ways:
    import polars as pl
    import polars_ds as pds
    from polars_ds.linear_models import LR

    frame = pl.from_numpy(data.X, orient="row")
    names, frame = frame.columns, frame.with_columns(y=data.y)

    def on_frame(expression: Any) -> np.ndarray:
        return np.roll(frame.select(expression).item().to_numpy(), 1)

    def on_array(X: np.ndarray) -> np.ndarray:
        model = LR(has_bias=True, solver="cholesky").fit(X, data.y, null_policy="ignore")
        return np.r_[model.bias(), model.coeffs()]

    options = {"target": "y", "add_bias": True}
    expressions = [
        pds.lin_reg(*names, solver="cholesky", null_policy="ignore", singular_x_tol=0, **options)
    ]
    if len(names) == 1:
        expressions.append(pds.simple_lin_reg(names[0], **options))
    return [partial(on_frame, e) for e in expressions] + [
        partial(on_array, X) for X in data.layouts
    ]


FITS = {
    "scikit-learn LinearRegression": linear_regression,
    "scikit-learn Ridge, Cholesky": cholesky_ridge,
    "scikit-learn-intelex": intelex,
    "polars-ds": polars_ds,
    "glum": glum,
    "numpy.linalg.lstsq": lstsq,
    "statsmodels": statsmodels,
}
# These compute in the type that they are given.
FLOAT32_FITS = [
    "scikit-learn LinearRegression",
    "scikit-learn Ridge, Cholesky",
    "scikit-learn-intelex",
]


def numpy_gradient(X: np.ndarray, y: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """J, and then ∇J."""
    residual = X @ theta[1:]
    residual += theta[0]
    residual -= y
    return np.r_[residual @ residual / 2, residual.sum(), residual @ X] / len(y)


def numpy_descent(X: np.ndarray, y: np.ndarray, rate: float, steps: int) -> np.ndarray:
    """X has its column of ones. The cost is recorded at each step, as fastreg records it."""
    theta, costs = np.zeros(X.shape[1]), np.empty(steps)
    for step in range(steps):
        residual = X @ theta - y
        costs[step] = residual @ residual / (2 * len(y))
        theta -= rate / len(y) * (residual @ X)
    return theta


@cache
def numba_gradient() -> Callable[..., np.ndarray]:
    import numba

    @numba.njit(parallel=True, fastmath=True)
    def fused(X: np.ndarray, y: np.ndarray, theta: np.ndarray) -> np.ndarray:
        (m, n), parts, slopes = X.shape, numba.get_num_threads(), theta[1:].copy()
        sums = np.zeros((parts, n + 2))
        for part in numba.prange(parts):
            squares, total, gradient = 0.0, 0.0, np.zeros(n)
            for i in range(m * part // parts, m * (part + 1) // parts):
                row, residual = X[i], theta[0] - y[i]
                for j in range(n):
                    residual += row[j] * slopes[j]
                for j in range(n):
                    gradient[j] += residual * row[j]
                squares += residual * residual
                total += residual
            sums[part, 0], sums[part, 1], sums[part, 2:] = squares / 2, total, gradient
        return sums.sum(axis=0) / m

    return fused
