import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model, model_selection

import fastreg
from oracle import Exact
from samples import X0, Y0, problem

ALPHAS = np.logspace(-3, 5, 17)
TIGHT = {"tol": 1e-14, "max_iter": 10**6}


@pytest.mark.parametrize(
    ("name", "options", "their_options"),
    [
        ("Ridge", {"alpha": 30}, {}),
        ("Lasso", {"alpha": 0.8}, TIGHT),
        ("ElasticNet", {"alpha": 0.5, "l1_ratio": 0.3}, TIGHT),
    ],
)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(200, 9), (12, 20)])
def test_it_agrees_with_sklearn(backend, rng, name, options, their_options, fit_intercept, shape):
    X, y = problem(*shape)
    Y, w = np.c_[y, y[::-1]], rng.uniform(0, 2, len(y))
    options = options | {"fit_intercept": fit_intercept}
    ours = getattr(fastreg, name)(backend=backend, **options).fit(X, Y, w)
    theirs = getattr(linear_model, name)(**options, **their_options).fit(X, Y, sample_weight=w)
    assert_allclose(ours.coef_, theirs.coef_, rtol=1e-6, atol=1e-7)
    assert_allclose(ours.intercept_, theirs.intercept_, rtol=1e-6, atol=1e-7)
    assert np.array_equal(ours.coef_ == 0, theirs.coef_ == 0)


@pytest.mark.parametrize("alpha", [1e-12, 1e-3, 1e9])
@pytest.mark.parametrize("units", [[1, 1, 1], [1e-9, 1, 1e9], [1e-170, 1, 1e170]])
def test_ridge_keeps_the_accuracy_promise(backend, alpha, units):
    X, y = problem(20, 2)
    X = np.c_[X, X[:, 1] + 1e-7 * y[::-1]] * units
    model = fastreg.Ridge(alpha, backend=backend).fit(X.repeat(2048, 0), y.repeat(2048))
    assert Exact(X, y, alpha=alpha / 2048).error(model) <= 1e-9


def test_ridge_shares_a_slope_between_twins_without_a_warning(backend):
    assert_allclose(fastreg.Ridge(backend=backend).fit(np.c_[X0, X0], Y0).coef_, [1, 1])


def test_the_ends_of_the_elastic_net():
    X, y = problem(50, 3)
    assert_allclose(fastreg.Lasso(0).fit(X, y).theta_, fastreg.fit(X, y).theta_)
    net = fastreg.ElasticNet(0.1, l1_ratio=0).fit(X, y)
    assert_allclose(net.theta_, fastreg.Ridge(5).fit(X, y).theta_)
    assert_allclose(fastreg.Lasso(1e9).fit(X, y).theta_, [y.mean(), 0, 0, 0])


def test_the_lasso_is_unmoved_by_offsets_and_constants(backend):
    model = fastreg.Lasso(0.25, backend=backend).fit(np.c_[X0 + 1.7e9, [0.1] * 4], Y0 + 1.7e9)
    assert_allclose(model.coef_, [2, 0])


def test_an_unfinished_lasso_warns(backend):
    with pytest.warns(fastreg.ConvergenceWarning, match="2 sweeps"):
        fastreg.Lasso(1e-3, max_iter=2, backend=backend).fit(*problem(50, 8))


@pytest.mark.parametrize(
    "cv",
    [
        2,
        7,
        model_selection.KFold(4, shuffle=True, random_state=0),
        model_selection.TimeSeriesSplit(3),
        [(np.arange(60), np.arange(50, 103))],
    ],
    ids=["2", "7", "shuffled", "time series", "pairs"],
)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("targets", [1, 2])
def test_ridge_cv_chooses_as_sklearn_does(rng, cv, weighted, targets):
    X, y = problem(103, 12, noise=4)
    y = y if targets == 1 else np.c_[y, 9 * y + rng.normal(0, 20, len(y))]
    w = rng.uniform(0.1, 2, len(y)) if weighted else None
    ours = fastreg.RidgeCV(ALPHAS, cv=cv).fit(X, y, w)
    theirs = linear_model.RidgeCV(ALPHAS, cv=cv).fit(X, y, sample_weight=w)
    assert ours.alpha_ == theirs.alpha_
    assert_allclose(ours.best_score_, theirs.best_score_, rtol=1e-9)
    assert_allclose(ours.coef_, theirs.coef_, rtol=1e-8)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ridge_cv_scores_every_alpha_as_refitting_would(backend, fit_intercept):
    X, y = problem(90, 6, noise=4)
    model = fastreg.RidgeCV(ALPHAS, cv=3, fit_intercept=fit_intercept, backend=backend).fit(X, y)
    ridges = (linear_model.Ridge(alpha, fit_intercept=fit_intercept) for alpha in ALPHAS)
    scores = [model_selection.cross_val_score(ridge, X, y, cv=3).mean() for ridge in ridges]
    assert_allclose(model.cv_scores_, scores, rtol=1e-9)


def test_the_default_grid_follows_the_units():
    X, y = problem(103, 12, noise=4)
    plain, scaled = fastreg.RidgeCV().fit(X, y), fastreg.RidgeCV().fit(X * 1e20, y)
    assert scaled.alpha_ == pytest.approx(plain.alpha_ * 1e40)


def test_the_edge_of_the_grid_warns():
    with pytest.warns(UserWarning, match="edge of the grid; a smaller one"):
        fastreg.RidgeCV([1e4, 1e5]).fit(*problem(50, 3))
