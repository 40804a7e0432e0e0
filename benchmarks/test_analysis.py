"""Inference and penalties."""

from functools import partial

import numpy as np
import pytest
from sklearn import linear_model

import fastreg
import peers
from workloads import MILLION_BY_50, problem, shape_name

SHAPE = shape_name(MILLION_BY_50)


@pytest.mark.parametrize("entrant", ["fastreg", "statsmodels"])
def test_summary(race, entrant):
    data = problem(*MILLION_BY_50)
    design = np.asfortranarray(peers.with_ones(data.X))
    noise = ((design @ data.theta - data.y) ** 2).sum() / np.subtract(*design.shape)
    errors = np.sqrt(noise * np.diag(np.linalg.inv(design.T @ design)))

    def ours():
        summary = fastreg.fit(data.X, data.y).summary()
        str(summary)
        return summary.std_error

    def theirs(method):
        from statsmodels.api import OLS

        results = OLS(data.y, design, hasconst=True).fit(method)
        str(results.summary(slim=True))
        return results.bse

    ways = ours if entrant == "fastreg" else [partial(theirs, m) for m in ("qr", "pinv")]
    race(f"fit and summary, {SHAPE}", entrant, lambda: ways, errors)


@pytest.mark.parametrize("entrant", ["fastreg", "scikit-learn"])
def test_ridge_cv(race, entrant):
    data, alphas = problem(*MILLION_BY_50), np.logspace(-3, 6, 20)
    model = (fastreg if entrant == "fastreg" else linear_model).RidgeCV(alphas, cv=5)
    chosen = fastreg.RidgeCV(alphas, cv=5).fit(data.X, data.y).alpha_
    expected = peers.theta_of(linear_model.Ridge(chosen).fit(data.X, data.y))
    ways = peers.estimator(model, data)[: 1 if entrant == "fastreg" else None]
    race(
        f"RidgeCV, 5 folds, {len(alphas)} alphas, {SHAPE}",
        entrant,
        lambda: ways,
        expected,
    )


@pytest.mark.parametrize("entrant", ["fastreg", "scikit-learn, precompute=True"])
def test_lasso(race, entrant):
    data = problem(*MILLION_BY_50)
    converged = linear_model.Lasso(0.1, precompute=True, tol=1e-14, max_iter=10_000)
    expected = peers.theta_of(converged.fit(data.X, data.y))
    if entrant == "fastreg":
        ways, tolerance = peers.estimator(fastreg.Lasso(0.1), data)[:1], 1e-7
    else:
        ways, tolerance = peers.estimator(linear_model.Lasso(0.1, precompute=True), data), 1e-2
    race(f"Lasso, {SHAPE}", entrant, lambda: ways, expected, tolerance)
