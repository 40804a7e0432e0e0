"""A table beside an array of the same numbers, and other jobs beside their plain forms."""

from functools import lru_cache, partial

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

import fastreg
from answers import dummies, slopes_within
from workloads import problem, solve

ROWS = 3_000_000
NAMES = [f"x{j}" for j in range(9)]
TERMS = " + ".join(NAMES)
# The rest of the formula, and the cluster.
WORK = {
    "numbers alone": ("", None),
    "1% missing": ("", None),
    "an interaction": ("+ x0:x1", None),
    "clustered": ("", "shop"),
    "one effect, sorted": ("| worker", "worker"),
    "one effect, 3,000 scattered levels": ("| shop", "shop"),
    "three effects": ("| worker + firm + year", "worker"),
    "a category of 90 levels": ("+ C(kind)", "shop"),
    "2SLS": ("| d ~ z", "shop"),
}


@lru_cache(maxsize=1)
def table():
    rng = np.random.default_rng(0)
    columns = {name: rng.normal(size=ROWS) for name in [*NAMES, "z", "d"]}
    columns["d"] += columns["z"]
    columns["y"] = sum(columns.values()) + rng.normal(size=ROWS)
    columns["worker"], columns["year"] = np.divmod(np.arange(ROWS), 10)
    for name, size in {"shop": 3000, "kind": 90, "firm": ROWS // 230}.items():
        columns[name] = rng.integers(0, size, ROWS)
    return pd.DataFrame(columns)


def expected_slopes(work, frame):
    ending = WORK[work][0]
    if work == "2SLS":
        Z, X = (np.c_[frame[NAMES], frame[name], np.ones(ROWS)] for name in "zd")
        return np.linalg.solve(Z.T @ X, Z.T @ frame.y)[:9]
    if work == "an interaction":
        return slopes_within(frame.assign(both=frame.x0 * frame.x1), [*NAMES, "both"])[:9]
    effects = ["kind"] if "kind" in ending else ending[1:].replace("+", " ").split()
    return slopes_within(frame.dropna(), NAMES, *effects)


@pytest.mark.parametrize("entrant", ["fastreg", "a plain fit"])
@pytest.mark.parametrize("work", WORK)
def test_ols(race, work, entrant):
    frame = table()
    if entrant == "a plain fit":
        X = frame[NAMES]
        race(
            f"ols, {work}",
            entrant,
            lambda: lambda: fastreg.fit(X, frame.y).coef_,
            slopes_within(frame, NAMES),
        )
        return
    if work == "1% missing":
        frame = frame.assign(x3=frame.x3.mask(np.random.default_rng(1).random(ROWS) < 0.01))
    ending, cluster = WORK[work]

    def fit():
        summary = fastreg.ols(f"y ~ {TERMS} {ending}", frame, cluster=cluster).summary()
        return summary.coef[summary.names.index("x0") :][:9]

    race(f"ols, {work}", entrant, lambda: fit, expected_slopes(work, frame))


@pytest.mark.parametrize("name", ["float32", "float16", "bfloat16"])
def test_half_floats(race, name):
    data = problem(1_000_000, 50)
    X = data.X.astype(ml_dtypes.bfloat16 if name == "bfloat16" else name)
    expected = solve(X.astype(float), data.y)
    race(
        "narrow floats, 1M × 50",
        f"fastreg, {name}",
        lambda: lambda: fastreg.fit(X, data.y).theta_,
        expected,
    )


@pytest.mark.parametrize("entrant", ["fastreg", "the fit"])
def test_sparse_errors(race, entrant):
    rng = np.random.default_rng(0)
    X = sparse.random_array((1_000_000, 300), density=0.02, format="csr", rng=rng)
    y = rng.normal(size=X.shape[0])
    model = fastreg.fit(X, y)
    Z = sparse.hstack([np.ones((len(y), 1)), X], "csr")
    bread = np.linalg.inv((Z.T @ Z).toarray())
    theta = bread @ (Z.T @ y)
    meat = (Z.T @ Z.multiply((y - Z @ theta)[:, None] ** 2)).toarray() * len(y) / (len(y) - 301)
    call, expected = {
        "fastreg": (
            lambda: model.summary(cov="HC1", X=X, y=y).std_error ** 2,
            np.diag(bread @ meat @ bread),
        ),
        "the fit": (lambda: fastreg.fit(X, y).theta_, theta),
    }[entrant]
    race("HC1 errors, sparse 1M × 300", entrant, lambda: call, expected)


@pytest.mark.parametrize("entrant", ["fastreg", "a fit of sparse dummies"])
def test_a_slope_for_each_level(race, entrant):
    frame = table()[:1_000_000].assign(g=lambda f: f.shop % 800)
    centred = frame.x0 - frame.x0.groupby(frame.g).transform("mean")
    expected = (centred * frame.y).groupby(frame.g).sum() / (centred**2).groupby(frame.g).sum()
    D = dummies(frame.g)[:, np.argsort(frame.g.unique())]
    X = sparse.hstack([D.multiply(frame[["x0"]].to_numpy()), D[:, 1:]], "csr")
    calls = {
        "fastreg": lambda: fastreg.ols("y ~ x0:C(g) | g", frame).summary().coef,
        "a fit of sparse dummies": lambda: fastreg.fit(X, frame.y).coef_[:800],
    }
    race("y ~ x:C(g) \\| g, 800 levels, 1M rows", entrant, lambda: calls[entrant], expected)


def test_many_dummies_with_two_ways_of_clusters(race):
    frame = table()[:1_000_000].assign(g=lambda f: f.firm % 500)
    call = partial(fastreg.ols, "y ~ x0 + C(g)", frame, cluster=["worker", "shop"])
    expected = slopes_within(frame, ["x0"], "g")
    race(
        "500 dummies, two-way clusters, 1M rows",
        "fastreg",
        lambda: call,
        expected,
        read=lambda model: model.coef_[0],
    )


@pytest.mark.parametrize("entrant", ["fastreg", "a loop of fits"])
def test_groups_of_few_rows(race, entrant):
    data = problem(4000, 60)
    groups = np.arange(4000) // 10
    calls = {
        "fastreg": lambda: np.isnan(fastreg.fit_groups(data.X, data.y, groups).coef_).mean(),
        "a loop of fits": lambda: np.mean(
            [
                fastreg.fit(data.X[k : k + 10], data.y[k : k + 10]).rank_ == 9
                for k in range(0, 4000, 10)
            ]
        ),
    }
    race("400 groups of 10 × 60", entrant, lambda: calls[entrant], 1.0)


@pytest.mark.parametrize("entrant", ["fastreg", "scikit-learn"])
@pytest.mark.parametrize("order", "CF")
def test_wide_ridge(race, order, entrant):
    data = problem(450, 48_000)
    X = np.asarray(data.X, order=order)
    Z = X - X.mean(axis=0)
    expected = np.linalg.solve(Z @ Z.T + np.eye(450) + 1000, data.y - data.y.mean()) @ Z
    model = fastreg.Ridge() if entrant == "fastreg" else Ridge()
    race(
        f"Ridge, 450 × 48,000, {order} order",
        entrant,
        lambda: lambda: model.fit(X, data.y).coef_,
        expected,
    )
