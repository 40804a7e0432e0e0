"""The elastic net over a grid of alphas."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import PROMISE, Sums
from fastreg._base import options
from fastreg._base.twofold import Twofold
from fastreg._base.types import Floats
from fastreg._estimators.cautions import warn_of_shortfall
from fastreg._estimators.moments import read_moments, unpack
from fastreg._estimators.progress import counting_bar
from fastreg._estimators.solving import operator_for, read_precisely
from fastreg._inputs.opening import to_source
from fastreg._moments.algebra import about_origin
from fastreg._moments.summing import Need
from fastreg._solvers.iterative.operator import Operator
from fastreg._solvers.penalised.elastic import Penalty, Shrunk, solve_elastic

# The grid's top when no column is correlated with y, as in scikit-learn.
LEAST_ALPHA = 1e-15


def require_one_target(owner: str, targets: int) -> None:
    if targets != 1:
        raise ValueError(f"{owner} takes one target, but y has {targets} columns")


def covariances(data: Sums | Operator, fit_intercept: bool) -> Floats:
    """Of each feature with the target, in the caller's units."""
    if isinstance(data, Operator):
        return data.downhill(np.zeros(data.features), 0) / data.weight
    n = data.features
    mean = Twofold(data.mean)
    values = data.cross[0, n] / data.weight[0] + (not fit_intercept) * mean.hi[:n] * mean.hi[n]
    return data.units.features_out(values) * data.units.targets_out(1.0)


def alpha_grid(alphas: Any, eps: float, penalty: Penalty, covariance: Floats) -> Floats:
    """Falling. A count of alphas starts at the least that leaves every slope at zero."""
    eps = options.number("eps", eps, most=1, strict=True)
    if not isinstance(alphas, Integral):
        return np.sort(options.numbers("alphas", alphas))[::-1].copy()
    count = options.integer("alphas", alphas, 1)
    if not penalty.l1:
        raise ValueError("with l1_ratio=0 no alpha zeroes the slopes; give alphas as a list")
    top = (covariance if penalty.positive else abs(covariance)).max(initial=0) / penalty.l1
    return np.geomspace(top, top * eps, count) if top > 0 else np.full(count, LEAST_ALPHA)


def solve_path(
    data: Sums | Operator,
    fit_intercept: bool,
    penalty: Penalty,
    alphas: Floats,
    backend: Backend,
    report: Callable[[int], None],
) -> Shrunk:
    if isinstance(data, Operator):
        from fastreg._solvers.penalised.working_set import solve_on_working_set

        return solve_on_working_set(data, 0, penalty, alphas, report)
    found = solve_elastic(
        data if fit_intercept else about_origin(data), 0, penalty, alphas, backend
    )
    report(len(alphas))
    return found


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
) -> tuple[Floats, Floats, Floats]:
    """(alphas, coef, intercept): ElasticNet's exact solution at each of some falling alphas.

    `alphas` is a list, or a count of them down to `eps` times the largest. `coef` is (n, alphas).
    """
    ratio = options.number("l1_ratio", l1_ratio, most=1)
    intercept = options.flag("fit_intercept", fit_intercept)
    penalty = Penalty(ratio, 1 - ratio, options.flag("positive", positive))
    source = to_source(X, y, sample_weight)
    if source.is_featureless:
        raise ValueError("X has no columns")
    reader = source.backend(backend, n_jobs)
    operator = operator_for(source, intercept, reader)
    data = operator or unpack(read_moments(source, reader, Need.SOLVING))[1]
    require_one_target(
        "lasso_path", len((data.sums if isinstance(data, Operator) else data).units.targets)
    )
    grid = alpha_grid(alphas, eps, penalty, covariances(data, intercept))
    with counting_bar(options.flag("progress", progress), len(grid), "path", "alpha") as report:
        found = solve_path(data, intercept, penalty, grid, reader, report)
        if found.error > PROMISE and not operator:
            found = solve_path(
                read_precisely(source, reader), intercept, penalty, grid, reader, lambda _: None
            )
    warn_of_shortfall(found.error, penalty)
    return grid, found.theta[:, 1:].T, found.theta[:, 0]


lasso_path.__module__ = "fastreg"
