"""Sparse and wide data, paths, cross-validation and constraints."""

from functools import lru_cache, partial

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from sklearn import linear_model

import fastreg
import peers
from workloads import problem, shape_name

THEIRS, TIGHT = "scikit-learn", "scikit-learn, tight"


def zipf(rng, levels, size):
    shares = 1 / np.arange(1, levels + 1)
    return rng.choice(levels, size, p=shares / shares.sum())


def compressed(values, columns, features):
    rows, each = columns.shape
    starts = np.arange(0, rows * each + 1, each, dtype=np.int32)
    X = sparse.csr_matrix((values.ravel(), columns.ravel().astype("i4"), starts), (rows, features))
    X.sum_duplicates()
    return X


def ridge_by_iterating(X, y, alpha):
    mean = np.ravel(X.mean(axis=0))
    scale = 1 / (np.ravel(X.multiply(X).sum(axis=0)) + alpha)
    shape = (X.shape[1],) * 2
    gram = LinearOperator(shape, lambda v: X.T @ (X @ v - mean @ v) + alpha * v)
    return cg(gram, X.T @ (y - y.mean()), rtol=1e-14, M=LinearOperator(shape, lambda v: scale * v))[
        0
    ]


@lru_cache(maxsize=1)
def one_hot():
    rng = np.random.default_rng(0)
    columns = zipf(rng, 200, (1_000_000, 10)) + 200 * np.arange(10)
    X = compressed(np.ones(columns.shape), columns, 2000)
    y = X @ rng.normal(size=2000) + rng.normal(size=X.shape[0])
    fitted = X @ ridge_by_iterating(X, y, 1e-9)
    return X, y, (fitted - fitted.mean() + y.mean())[:5000]


@pytest.mark.parametrize("entrant", ["fastreg", THEIRS, TIGHT, "glum"])
def test_one_hot(race, entrant):
    X, y, expected = one_hot()

    def prepare():
        model = linear_model.LinearRegression(**{"tol": 1e-12} if entrant == TIGHT else {})
        if entrant == "glum":
            from glum import GeneralizedLinearRegressor

            model = GeneralizedLinearRegressor(family="normal", alpha=1e-12, l1_ratio=0)
        model = fastreg.LinearRegression() if entrant == "fastreg" else model
        layouts = [X] if entrant == "fastreg" else [X, X.tocsc()]
        return [partial(lambda A: model.fit(A, y).predict(X[:5000]), A) for A in layouts]

    race("one-hot, 1M × 2000", entrant, prepare, expected)


@lru_cache(maxsize=1)
def text(rows):
    rng = np.random.default_rng(0)
    X = compressed(rng.uniform(0.05, 0.25, (rows, 50)), zipf(rng, 100_000, (rows, 50)), 100_000)
    return X, X @ rng.normal(size=100_000) + rng.normal(size=rows)


@pytest.mark.parametrize("entrant", ["fastreg", THEIRS, TIGHT])
def test_text(race, entrant):
    X, y = text(200_000)
    model = linear_model.Ridge(**{"tol": 1e-11} if entrant == TIGHT else {})
    model = fastreg.Ridge() if entrant == "fastreg" else model
    call, expected = lambda: model.fit(X, y).coef_, ridge_by_iterating(X, y, 1)
    race("text ridge, 200k × 100k", entrant, lambda: call, expected, 1e-8)


@pytest.mark.parametrize("rows", [50_000, 500_000])
def test_ten_times_the_entries(race, rows):
    (X, y), theta = text(rows), np.linspace(-1, 1, 100_001)
    call, entrant = partial(fastreg.gradient, X, y, theta), f"fastreg, {rows // 1000}k rows"
    race("sparse gradient", entrant, lambda: call, peers.numpy_gradient(X, y, theta)[1:])


@pytest.mark.parametrize("entrant", ["fastreg", THEIRS])
@pytest.mark.parametrize("name", ["Ridge", "LinearRegression"])
@pytest.mark.parametrize("shape", [(500, 50_000), (200, 3000)], ids=str)
def test_wide(race, shape, name, entrant):
    data = problem(*shape)
    Z = data.X - data.X.mean(axis=0)
    products = Z @ Z.T + (name == "Ridge") * np.eye(len(Z)) + 1000
    expected = np.linalg.solve(products, data.y - data.y.mean()) @ Z
    model = getattr(fastreg if entrant == "fastreg" else linear_model, name)()
    call = lambda: model.fit(data.X, data.y).coef_  # noqa: E731
    race(f"{name}, {shape[0]} × {shape[1]:,}", entrant, lambda: call, expected)


@lru_cache(maxsize=1)
def correlated(rows, features):
    """Each column has a correlation of 0.5 with the next, and twenty slopes are not zero."""
    rng = np.random.default_rng(0)
    X = np.asfortranarray(rng.normal(size=(features, rows)).T)
    for j in range(1, features):
        X[:, j] = 0.5 * X[:, j - 1] + 0.75**0.5 * X[:, j]
    y = X[:, rng.choice(features, 20, replace=False)] @ rng.normal(size=20) + rng.normal(size=rows)
    return X - X.mean(axis=0), y - y.mean()


def certified(X, y, alphas, coef):
    """fastreg's path is the one to check the others by, once it is shown to be optimal."""
    downhill = X.T @ (y[:, None] - X @ coef) / len(y)
    assert (abs(downhill) <= alphas + 1e-11).all()
    assert abs((downhill - alphas * np.sign(coef))[coef != 0]).max() < 1e-11
    return coef


@pytest.mark.parametrize("entrant", ["fastreg", THEIRS, TIGHT])
def test_lasso_cv(race, entrant):
    X, y = correlated(200_000, 200)
    ours = fastreg.LassoCV().fit(X, y)
    expected = certified(X, y, ours.alpha_, ours.coef_[:, None])[:, 0]
    model = linear_model.LassoCV(**{"tol": 1e-10} if entrant == TIGHT else {})
    call = lambda: (ours if entrant == "fastreg" else model).fit(X, y).coef_  # noqa: E731
    race("LassoCV, 5 folds, 200k × 200", entrant, lambda: call, expected)


@pytest.mark.parametrize("entrant", ["fastreg", THEIRS, "adelie"])
def test_wide_path(race, entrant):
    X, y = correlated(500, 20_000)
    alphas, coef, _ = fastreg.lasso_path(X, y)

    def prepare():
        if entrant == "adelie":
            import adelie

            options = {
                "lmda_path": alphas,
                "early_exit": False,
                "progress_bar": False,
                "n_threads": 2,
            }
            return lambda: adelie.grpnet(X, adelie.glm.gaussian(y), **options).betas.toarray().T
        if entrant == "fastreg":
            return lambda: fastreg.lasso_path(X, y)[1]
        return lambda: linear_model.lasso_path(X, y, alphas=alphas)[1]

    race("100 alphas, 500 × 20,000", entrant, prepare, certified(X, y, alphas, coef))


@pytest.mark.parametrize("entrant", ["fastreg", THEIRS])
def test_leave_one_out(race, entrant):
    rng, alphas = np.random.default_rng(0), np.logspace(0, 6, 10)
    X = problem(20_000, 768).X.astype("f4")
    Y = (X @ rng.normal(size=(768, 100)) + 300 * rng.normal(size=(20_000, 100))).astype("f4")
    model = (
        fastreg.RidgeCV(alphas, cv=None) if entrant == "fastreg" else linear_model.RidgeCV(alphas)
    )
    expected = linear_model.RidgeCV(alphas).fit(X.astype(float), Y.astype(float)).coef_
    call = lambda: model.fit(X, Y).coef_  # noqa: E731
    race("leave-one-out, 20k × 768 float32, 100 targets", entrant, lambda: call, expected)


@pytest.mark.parametrize("entrant", ["fastreg", THEIRS])
def test_non_negative(race, entrant):
    data = problem(200_000, 200)
    slopes = fastreg.fit(data.X, data.y, positive=True).coef_
    missed = data.y - data.X @ slopes
    downhill = (missed - missed.mean()) @ data.X / len(missed)
    assert max(downhill.max(), abs(downhill[slopes > 0]).max()) < 1e-9
    model = (fastreg if entrant == "fastreg" else linear_model).LinearRegression(positive=True)
    call = lambda: model.fit(data.X, data.y).coef_  # noqa: E731
    race(f"non-negative, {shape_name(data.X.shape)}", entrant, lambda: call, slopes)
