"""Ridge, the lasso and the elastic net. The intercept is never penalised."""

from typing import Any

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import PROMISE, Sums
from fastreg._base import options
from fastreg._estimators.base import Attributes, Fit, coefficients
from fastreg._estimators.cautions import warn_of_inaccuracy
from fastreg._estimators.chunked import ChunkedEstimator, Reread, solve_and_warn
from fastreg._exceptions import ConvergenceWarning, warn
from fastreg._moments.algebra import about_origin
from fastreg._solvers.direct.normal import solve_ridge
from fastreg._solvers.penalised.elastic import Penalty, Shrunk, solve_elastic


def ridge_coefficients(fit: Fit, alpha: float, backend: Backend, again: Reread) -> Attributes:
    intercept = bool(fit.options["fit_intercept"])
    solution = solve_and_warn(lambda m: solve_ridge(m, alpha, intercept, backend), fit, again)
    return coefficients(solution.theta, fit.schema)


def elastic_coefficients(
    fit: Fit, penalty: Penalty, alpha: float, backend: Backend, again: Reread
) -> tuple[Attributes, list[int]]:
    """With the count of steps for each target."""

    def solve(sums: Sums) -> tuple[list[Shrunk], float]:
        sums = sums if fit.options["fit_intercept"] else about_origin(sums)
        alphas, targets = np.array([alpha]), range(fit.schema.targets)
        found = [solve_elastic(sums, target, penalty, alphas, backend) for target in targets]
        return found, np.max([shrunk.error for shrunk in found])

    assert fit.sums is not None
    found, error = solve(fit.sums)
    if error > PROMISE and again:
        fit.sums = again()
        found, error = solve(fit.sums)
    if np.isnan(error):
        warn(
            f"the solver did not reach the minimum in {penalty.max_steps:,} sweeps; raise max_iter",
            ConvergenceWarning,
        )
    warn_of_inaccuracy(error)
    theta = np.vstack([shrunk.theta for shrunk in found])
    return coefficients(theta, fit.schema), [int(shrunk.steps[0]) for shrunk in found]


class Ridge(ChunkedEstimator):
    """Minimise Σ w (θ₀ + x·β − y)² + alpha·‖β‖², directly."""

    __module__ = "fastreg"
    _solved = ("coef_", "intercept_")

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
        backend: str = "auto",
    ) -> None:
        self.alpha = alpha
        self.fit_intercept, self.n_jobs, self.backend = fit_intercept, n_jobs, backend

    def _check_options(self) -> None:
        super()._check_options()
        options.number("alpha", self.alpha)

    def _solve(self, fit: Fit, backend: Backend, again: Reread = None) -> Attributes:
        return ridge_coefficients(fit, float(self.alpha), backend, again)


class _Elastic(ChunkedEstimator):
    _solved = ("coef_", "intercept_", "n_iter_")
    alpha: float
    l1_ratio: float
    max_iter: int
    tol: float
    n_iter_: Any

    def _check_options(self) -> None:
        super()._check_options()
        options.number("alpha", self.alpha)
        options.number("l1_ratio", self.l1_ratio, most=1)
        options.integer("max_iter", self.max_iter, 1)
        options.number("tol", self.tol)

    def _solve(self, fit: Fit, backend: Backend, again: Reread = None) -> Attributes:
        sums, alpha, ratio = fit.sums, float(self.alpha), float(self.l1_ratio)
        assert sums is not None
        if alpha * ratio == 0:
            weight = float(sums.units.weight_out(alpha * sums.weight[0]))
            attributes = ridge_coefficients(fit, weight, backend, again)
            sweeps = [1] * fit.schema.targets
        else:
            steps = options.integer("max_iter", self.max_iter, 1)
            penalty = Penalty(ratio, 1 - ratio, False, steps, float(self.tol))
            attributes, sweeps = elastic_coefficients(fit, penalty, alpha, backend, again)
        return attributes | {"n_iter_": sweeps[0] if len(sweeps) == 1 else sweeps}


class ElasticNet(_Elastic):
    """Minimise Σ w r² / 2Σw + alpha·l1_ratio·‖β‖₁ + alpha·(1 − l1_ratio)·‖β‖²/2.

    Coordinate descent hands over to an exact solve on the active set, at the latest when no slope
    moves by tol × sd(y), standardized. `max_iter` limits the steps of the two together.
    """

    __module__ = "fastreg"

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        max_iter: int = 100_000,
        tol: float = 1e-10,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
        backend: str = "auto",
    ) -> None:
        self.alpha, self.l1_ratio, self.max_iter, self.tol = alpha, l1_ratio, max_iter, tol
        self.fit_intercept, self.n_jobs, self.backend = fit_intercept, n_jobs, backend


class Lasso(_Elastic):
    """Minimise Σ w r² / 2Σw + alpha·‖β‖₁. It is solved as ElasticNet is."""

    __module__ = "fastreg"
    l1_ratio = 1.0

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        max_iter: int = 100_000,
        tol: float = 1e-10,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
        backend: str = "auto",
    ) -> None:
        self.alpha, self.max_iter, self.tol = alpha, max_iter, tol
        self.fit_intercept, self.n_jobs, self.backend = fit_intercept, n_jobs, backend
