"""Dense data that could be cliffs: dependent columns, many targets, robust errors, tiny fits."""

from functools import lru_cache, partial

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model

import fastreg
import limits
import peers
from workloads import MILLION_BY_50, Problem, problem, shape_name

PLAIN, THEIRS = "a plain fit", "scikit-learn"


@lru_cache(maxsize=1)
def hard_problem(kind, shape):
    """Plain rows, hard ones, and the hard ones' first predictions, which are unique."""
    plain, rng = Problem(*shape), np.random.default_rng(1)
    X = plain.X.copy()
    if kind == "a full set of dummies":
        X[:, :10] = np.eye(10)[rng.integers(10, size=len(X))]
    elif kind in ("a condition number of 1e7", "one near-duplicate"):
        for j in (1, 11, 21) if "condition" in kind else (1,):
            X[:, j] = X[:, j - 1] + 5e-7 * X[:, j - 1].std() * rng.normal(size=len(X))
    elif kind == "layer-normalised float32":
        plain.X = plain.X.astype("f4")
        X = ((X - X.mean(1, keepdims=True)) / X.std(1, keepdims=True)).astype("f4")
    y = 3 + X @ rng.normal(size=shape[1]) + (kind != "a noiseless y") * rng.normal(size=len(X))
    design = peers.with_ones(X.astype(float))
    cutoff = 1e-6 if X.dtype == "f4" else 1e-13
    return plain, X, y, design[:1000] @ np.linalg.lstsq(design, y, rcond=cutoff)[0]


@pytest.mark.parametrize("entrant", ["fastreg", PLAIN, THEIRS])
@pytest.mark.parametrize(
    ("kind", "shape"),
    [
        ("a noiseless y", MILLION_BY_50),
        ("a full set of dummies", MILLION_BY_50),
        ("a condition number of 1e7", MILLION_BY_50),
        ("one near-duplicate", (5000, 1000)),
        ("layer-normalised float32", (8000, 768)),
    ],
    ids=str,
)
def test_dependent(race, kind, shape, entrant):
    plain, X, y, expected = hard_problem(kind, shape)
    model = linear_model.LinearRegression() if entrant == THEIRS else fastreg.LinearRegression()
    if entrant == PLAIN:
        X, y, expected = plain.X, plain.y, None
    call = lambda: model.fit(X, y).predict(X[:1000])  # noqa: E731
    race(f"{shape_name(shape)}, {kind}", entrant, lambda: call, expected)


def many_targets():
    X, rng = hard_problem("layer-normalised float32", (8000, 768))[1], np.random.default_rng(2)
    return X, X @ rng.normal(size=(768, 128)) + 10 * rng.normal(size=(8000, 128))


@pytest.mark.parametrize("entrant", ["fastreg", "scikit-learn, in float64"])
def test_many_targets(race, entrant):
    X, Y = many_targets()
    wide = X.astype(float)
    expected = linear_model.Ridge(solver="svd").fit(wide, Y).coef_
    model, X = (fastreg.Ridge(), X) if entrant == "fastreg" else (linear_model.Ridge(), wide)
    race("Ridge on that, 128 targets", entrant, lambda: lambda: model.fit(X, Y).coef_, expected)


@pytest.mark.parametrize("entrant", ["fastreg", "X @ W.T + b"])
def test_predict_many_targets(race, entrant):
    X, Y = many_targets()
    X, model = X.astype(float), fastreg.Ridge().fit(X, Y)
    W, b = model.coef_.copy(), model.intercept_
    call = partial(model.predict, X) if entrant == "fastreg" else lambda: X @ W.T + b
    race("predict on that, 128 targets", entrant, lambda: call, X @ W.T + b)


@pytest.mark.parametrize("entrant", ["fastreg", "the fit"])
@pytest.mark.parametrize("cov", ["HC1", "HC3"])
def test_robust(race, cov, entrant):
    data, contest = problem(1_000_000, 20), f"{cov} errors, 1M × 20"
    if entrant == "the fit":
        race(contest, entrant, lambda: lambda: fastreg.fit(data.X, data.y).theta_, data.theta)
        return
    design, model = peers.with_ones(data.X), fastreg.fit(data.X, data.y)
    influence = design @ np.linalg.inv(design.T @ design)
    gaps = 1 - (influence * design).sum(axis=1) if cov == "HC3" else (1 - 21 / 1e6) ** 0.5
    expected = np.sqrt(((data.y - design @ data.theta) / gaps) ** 2 @ influence**2)
    call = lambda: model.summary(cov=cov, X=data.X, y=data.y).std_error  # noqa: E731
    race(contest, entrant, lambda: call, expected)


@pytest.mark.parametrize(
    "entrant", ["fastreg", "numpy.linalg.lstsq", THEIRS, "fastreg with a dependent column"]
)
def test_small_fit(race, entrant):
    data = problem(100, 3)
    X = np.c_[data.X, data.X[:, :2].sum(axis=1)] if "dependent" in entrant else data.X
    kind = linear_model.LinearRegression if entrant == THEIRS else fastreg.LinearRegression
    if "lstsq" in entrant:
        race("fit, 100 × 3", entrant, lambda: peers.lstsq(data), data.theta)
        return
    model = race("fit, 100 × 3", entrant, lambda: lambda: kind().fit(X, data.y))
    np.testing.assert_allclose(model.predict(X), peers.with_ones(data.X) @ data.theta)


@pytest.mark.parametrize("entrant", ["fastreg", THEIRS])
def test_small_frame(race, entrant):
    data = problem(100, 3)
    X, y = pd.DataFrame(data.X, columns=list("abc")), pd.Series(data.y)
    kind = linear_model.LinearRegression if entrant == THEIRS else fastreg.LinearRegression
    model = race("fit, 100 × 3, from pandas", entrant, lambda: lambda: kind().fit(X, y))
    np.testing.assert_allclose(peers.theta_of(model), data.theta)


@pytest.mark.parametrize("entrant", ["fastreg", "scikit-learn's default, leave-one-out"])
def test_small_ridge_cv(race, entrant):
    data = problem(100, 3)
    alphas = fastreg.RidgeCV().fit(data.X, data.y).alphas_
    model = fastreg.RidgeCV() if entrant == "fastreg" else linear_model.RidgeCV(alphas)
    race(
        f"RidgeCV, 100 × 3, {len(alphas)} alphas",
        entrant,
        lambda: lambda: model.fit(data.X, data.y),
    )
    chosen = linear_model.Ridge(model.alpha_).fit(data.X, data.y)
    np.testing.assert_allclose(model.coef_, chosen.coef_)


@pytest.mark.parametrize(
    "entrant", ["fastreg", "scikit-learn Ridge, Cholesky", "limit: multiply-adds", "OpenBLAS's XᵀX"]
)
def test_thousands_of_features(race, entrant):
    data, contest = problem(12_000, 4000), "fit, 12k × 4000"
    if entrant == "fastreg":
        race(contest, entrant, lambda: lambda: fastreg.fit(data.X, data.y).theta_, data.theta)
    elif entrant in peers.FITS:
        race(contest, entrant, lambda: peers.FITS[entrant](data), data.theta)
    else:
        race(contest, entrant, partial(limits.of_products, entrant, data.X))
