"""Paths, cross-validation and constraints, against refitting and the exact solver."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model, model_selection

import fastreg
from oracle import Exact, ExactElastic
from samples import problem, python_peak

pytestmark = pytest.mark.filterwarnings("ignore:the best alpha")
SHAPES = [(60, 5), (20, 130)]


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_each_point_of_a_path_is_the_exact_minimum(backend, rng, fit_intercept):
    (X, y), w = problem(30, 5), rng.uniform(0, 2, 30)
    options = {"sample_weight": w, "fit_intercept": fit_intercept, "backend": backend}
    alphas, coef, _ = fastreg.lasso_path(X, y, alphas=7, l1_ratio=0.75, **options)
    assert abs(coef[:, 0]).max() < 1e-14 < abs(coef[:, 1]).max()
    for alpha, slopes in zip(alphas[1:], coef.T[1:], strict=True):
        truth = ExactElastic(
            X, y, w, l1=0.75 * alpha, l2=alpha / 4, guess=slopes, fit_intercept=fit_intercept
        )
        assert_allclose(slopes, truth.slopes.astype(float), rtol=1e-11)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("positive", [False, True])
def test_elastic_cv_scores_as_refitting_would(rng, shape, positive):
    (X, y), w = problem(*shape, noise=3), rng.uniform(0.1, 2, shape[0])
    options = {"l1_ratio": [0.5, 1], "alphas": 6, "eps": 0.01, "cv": 3, "positive": positive}
    model = fastreg.ElasticNetCV(**options).fit(X, y, w)
    theirs = linear_model.ElasticNetCV(**options, max_iter=100_000).fit(X, y, sample_weight=w)
    assert_allclose(model.alphas_, theirs.alphas_)
    for fold, (train, test) in enumerate(model_selection.KFold(3).split(X)):
        net = fastreg.ElasticNet(model.alphas_[0, 3], positive=positive).fit(
            X[train], y[train], w[train]
        )
        error = np.average((net.predict(X[test]) - y[test]) ** 2, weights=w[test])
        assert model.mse_path_[0, 3, fold] == pytest.approx(error, rel=1e-9)
    which = [0.5, 1].index(model.l1_ratio_)
    means, grid = model.mse_path_.mean(axis=2), model.alphas_[which].tolist()
    best = model.mse_path_[which, grid.index(model.alpha_)]
    assert best.mean() == means.min()
    assert grid.index(model.alpha_1se_) == np.argmax(
        means[which] <= best.mean() + best.std(ddof=1) / 3**0.5
    )
    refitted = fastreg.ElasticNet(model.alpha_, l1_ratio=model.l1_ratio_, positive=positive)
    assert_allclose(model.theta_, refitted.fit(X, y, w).theta_, atol=1e-10)


@pytest.mark.parametrize("shape", [*SHAPES, (6, 9)])
@pytest.mark.parametrize("units", [1, 1e6])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_leave_one_out_is_refitting_without_each_row(rng, shape, units, fit_intercept):
    (X, y), w, alphas = problem(*shape), rng.uniform(0.1, 2, shape[0]), [1e-7, 0.1, 100]
    X[:, 0] *= units
    Y, options = np.c_[y, rng.normal(size=len(y))], {"fit_intercept": fit_intercept}
    model = fastreg.RidgeCV(alphas, cv=None, alpha_per_target=True, **options).fit(X, Y, w)
    for alpha, scores in zip(alphas, model.cv_scores_, strict=True):
        ridge = fastreg.Ridge(alpha, **options)
        missed = [
            ridge.fit(X, Y, w * (np.arange(len(y)) != i)).predict(X[[i]])[0] - Y[i]
            for i in range(len(y))
        ]
        assert_allclose(-scores, w @ np.square(missed) / len(y), rtol=1e-6)
    assert_allclose(model.coef_, fastreg.Ridge(model.alpha_, **options).fit(X, Y, w).coef_)


@pytest.mark.parametrize("units", [1, 1e6])
def test_wide_ridge_cv_scores_as_refitting_would(units):
    X, y = problem(21, 130)
    X[:, 0] *= units
    model = fastreg.RidgeCV([1e-6, 1, 1e3], cv=3).fit(X, y)
    scores = [
        model_selection.cross_val_score(fastreg.Ridge(a), X, y, cv=3).mean() for a in model.alphas_
    ]
    assert_allclose(model.cv_scores_, scores, rtol=1e-6)


def test_an_alpha_for_each_target(backend):
    X, y = problem(30, 3)
    model = fastreg.Ridge([5, 0, 5], backend=backend).fit(X, np.c_[y, y, -y])
    assert_allclose(
        model.theta_, [Exact(X, s * y, alpha=a).theta for a, s in [(5, 1), (0, 1), (5, -1)]]
    )
    with pytest.raises(ValueError, match="alpha has 3 values, but y has 1"):
        model.fit(X, y)


@pytest.mark.parametrize(
    ("model", "l1", "l2"),
    [
        (fastreg.LinearRegression(), 0, 0),
        (fastreg.Ridge(15), 0, 0.5),
        (fastreg.Lasso(0.25), 0.25, 0),
    ],
)
def test_positive_slopes(backend, model, l1, l2):
    X, y = problem(30, 6, seed=3)
    y = y + X[:, 0]
    model.set_params(positive=True, backend=backend).fit(X, y)
    assert 0 < np.count_nonzero(model.coef_) < 6
    assert ExactElastic(X, y, l1=l1, l2=l2, positive=True, guess=model.coef_).error(model) <= 1e-12


def test_a_constrained_fit_has_no_summary():
    with pytest.raises(ValueError, match="positive=True"):
        fastreg.fit(*problem(30, 2), positive=True).summary()


@pytest.mark.parametrize("name", ["RidgeCV", "LassoCV"])
def test_groups_reach_the_splitter(name):
    (X, y), groups, splitter = (
        problem(60, 4, noise=3),
        np.arange(60) % 6,
        model_selection.GroupKFold(3),
    )
    estimator = getattr(fastreg, name)
    listed = estimator(cv=list(splitter.split(X, y, groups))).fit(X, y)
    assert estimator(cv=splitter).fit(X, y, groups=groups).alpha_ == listed.alpha_
    with pytest.raises(ValueError, match="groups needs a splitter"):
        estimator().fit(X, y, groups=groups)


def test_progress(capsys):
    fastreg.LassoCV(alphas=4, cv=3, progress=True).fit(*problem(30, 3))
    assert "12/12" in capsys.readouterr().err


def test_intervals_for_weighted_rows():
    X, y = problem(30, 2)
    heavy = fastreg.fit(X, y, sample_weight=100).predict_interval(X, sample_weight=100)
    assert_allclose(heavy, fastreg.fit(X, y).predict_interval(X))


@pytest.mark.filterwarnings("ignore:the best alpha")
@pytest.mark.parametrize("shape", [(40, 3), (40, 25), (40, 120)])
@pytest.mark.parametrize("cv", [4, None])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("per_target", [True, False])
def test_batches_of_targets_equal_a_fit_of_each_fold(
    backend, rng, monkeypatch, shape, cv, fit_intercept, per_target
):
    X = rng.normal(size=shape) + 2
    X[7] = X[8]  # The smallest alpha is then beyond float64.
    Y = X @ rng.normal(size=(shape[1], 60)) + rng.normal(size=(40, 60)) * rng.uniform(0, 9, 60)
    w = rng.uniform(0.5, 2, 40) * (np.arange(40) != 3)
    alphas = [1e-7, 1, 30, 1e3]
    options = {"fit_intercept": fit_intercept, "backend": backend}
    model = fastreg.RidgeCV(alphas, cv=cv, alpha_per_target=per_target, **options)
    whole = model.fit(X, Y, w).cv_scores_
    monkeypatch.setattr("fastreg._base.thresholds.TARGET_BATCH_VALUES", 200)
    np.testing.assert_allclose(model.fit(X, Y, w).cv_scores_, whole, 1e-6)
    refitted = fastreg.Ridge(model.alpha_, **options).fit(X, Y, w)
    np.testing.assert_allclose(model.predict(X), refitted.predict(X), atol=1e-7)
    if cv:
        scores = []
        for test in np.arange(40).reshape(4, 10):
            train = np.setdiff1d(np.arange(40), test)
            fold = fastreg.Ridge(30, **options).fit(X[train], Y[train], w[train])
            spread = Y[test] - np.average(Y[test], 0, w[test])
            scores.append(
                1 - w[test] @ (fold.predict(X[test]) - Y[test]) ** 2 / (w[test] @ spread**2)
            )
        np.testing.assert_allclose(whole[2], np.mean(scores, 0 if per_target else None), 1e-8)


@pytest.mark.filterwarnings("ignore:the best alpha")
@pytest.mark.parametrize("features", [40, 330])
@pytest.mark.parametrize("cv", [5, None])
def test_many_targets_take_memory_of_their_own_size(rng, monkeypatch, features, cv):
    monkeypatch.setattr("fastreg._base.thresholds.TARGET_BATCH_VALUES", 1 << 15)
    X, Y = rng.normal(size=(300, features)), rng.normal(size=(300, 2000))
    model = fastreg.RidgeCV([1, 100, 1e4], cv=cv, alpha_per_target=True)
    assert python_peak(lambda: model.fit(X, Y)) < 4 * Y.nbytes
