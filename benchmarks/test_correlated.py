"""Correlated features beside uncorrelated ones, and ridges on the data that they are used for."""

import time
import tracemalloc
from functools import lru_cache, partial

import numpy as np
import pytest
from sklearn import kernel_approximation, linear_model, preprocessing

import fastreg
import peers
from workloads import Problem, problem, shape_name, solve

CHOLESKY, INTELEX = "scikit-learn, Cholesky", "scikit-learn-intelex"


@pytest.mark.parametrize("entrant", ["fastreg", "a fit of uncorrelated features"])
@pytest.mark.parametrize("condition", [1e4, 1e5, 1e7])
@pytest.mark.parametrize("shape", [(1_000_000, 50), (200_000, 200), (40_000, 1000)], ids=str)
def test_condition(race, shape, condition, entrant):
    data = problem(*shape, condition if entrant == "fastreg" else 1)
    contest = f"{shape_name(shape)}, a condition number of 1e{np.log10(condition):.0f}"
    race(contest, entrant, lambda: lambda: fastreg.fit(data.X, data.y).theta_, data.theta)


def ridge(entrant, data):
    if entrant == "fastreg":
        return lambda: peers.theta_of(fastreg.Ridge().fit(data.X, data.y))
    if entrant == CHOLESKY:
        return peers.estimator(linear_model.Ridge(solver="cholesky"), data)
    from sklearnex.linear_model import Ridge

    return peers.estimator(Ridge(), data)


@lru_cache(maxsize=1)
def expanded(kind):
    data = Problem(100_000, 10)
    scaled = preprocessing.MinMaxScaler().fit_transform(data.X)
    if kind == "cubic":
        data.X = preprocessing.PolynomialFeatures(3, include_bias=False).fit_transform(scaled)
    else:
        sampler = kernel_approximation.RBFSampler(n_components=500, random_state=0)
        data.X = sampler.fit_transform(scaled)
    return data, solve(data.X, data.y, alpha=1)


@pytest.mark.parametrize("entrant", ["fastreg", CHOLESKY, INTELEX])
@pytest.mark.parametrize("kind", ["cubic", "random Fourier"])
def test_expanded_features(race, kind, entrant):
    data, expected = expanded(kind)
    contest = f"Ridge on {kind} features, {shape_name(data.X.shape)}"
    race(contest, entrant, partial(ridge, entrant, data), expected)


@lru_cache(maxsize=1)
def narrow(shape, condition):
    data = Problem(*shape, condition).in_float32()
    return data, solve(data.X.astype(float), data.y.astype(float), alpha=1)


@pytest.mark.parametrize("entrant", ["fastreg", CHOLESKY, INTELEX])
@pytest.mark.parametrize("condition", [10, 1000])
@pytest.mark.parametrize("shape", [(100_000, 768), (20_000, 3000)], ids=str)
def test_ridge_in_float32(race, shape, condition, entrant):
    data, expected = narrow(shape, condition)
    contest = f"Ridge in float32, {shape_name(shape)}, a condition number of {condition:,}"
    race(contest, entrant, partial(ridge, entrant, data), expected)


ALPHAS = np.logspace(0, 8, 17)


def voxels(rows, features, targets):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, features))
    noise = rng.normal(size=(rows, targets)) * rng.uniform(0.1, 3, targets)
    return X, X @ rng.normal(size=(features, targets)) / features**0.5 + noise


@pytest.mark.parametrize("entrant", ["fastreg", "himalaya"])
def test_an_alpha_for_each_target(race, benchmark, entrant):
    X, Y = voxels(600, 3000, 2000)
    spent = []

    def fit():
        start = time.process_time()
        if entrant == "fastreg":
            model = fastreg.RidgeCV(ALPHAS, alpha_per_target=True).fit(X, Y)
            found = model.alpha_, model.coef_
        else:
            from himalaya.kernel_ridge import KernelRidgeCV

            model = KernelRidgeCV(ALPHAS, fit_intercept=True, cv=5).fit(X, Y)
            found = model.best_alphas_, model.get_primal_coef().T
        spent.append(time.process_time() - start)
        return found

    alphas, slopes = race("RidgeCV for each of 2,000 targets, 600 × 3,000", entrant, lambda: fit)
    benchmark.extra_info["remark"] = f"{min(spent):.1f} s of CPU"
    # The two score folds differently, so each is checked at the alphas that it chose.
    centred = X - X.mean(axis=0)
    for k in range(0, 2000, 400):
        duals = np.linalg.solve(centred @ centred.T + alphas[k] * np.eye(600), Y[:, k])
        assert abs(slopes[k] - duals @ centred).max() <= 1e-6 * abs(slopes[k]).max()


@pytest.mark.parametrize("features", [200, 900, 1500])
def test_memory_of_many_targets(race, benchmark, features):
    X, Y = voxels(1000, features, 8000)
    fit = partial(fastreg.RidgeCV(ALPHAS, alpha_per_target=True).fit, X, Y)
    tracemalloc.start()
    fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    contest = f"RidgeCV, 1,000 × {features:,}, 8,000 targets in {peak / Y.nbytes:.1f}× their memory"
    race(contest, "fastreg", lambda: fit)
