"""The lasso and the elastic net reach the exact minimum."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastreg
from oracle import Exact, ExactElastic
from samples import fit_chunks, hard_problems, problem

YEARS = np.arange(2000.0, 2021)
CLOSE = np.array([[1, 1.01], [2, 1.99], [3, 3], [4, 3.99], [5, 5.01]])


def test_close_columns(backend):
    lasso = fastreg.Lasso(1e-3, backend=backend)
    slopes = lasso.fit(np.c_[YEARS, YEARS**2], (YEARS - 2010) ** 2).coef_
    assert_allclose(slopes, [-4004.868, 0.996236], rtol=1e-6)
    assert_allclose(lasso.fit(CLOSE, CLOSE[:, 1]).coef_, [0, 0.99950002], rtol=1e-8)
    assert lasso.n_iter_ < 100


@pytest.mark.parametrize("repeats", [1, 2000])
def test_a_constant_column_with_no_intercept(backend, rng, repeats):
    X = np.c_[np.ones(50), rng.uniform(size=50)]
    y = 1.7e9 - 2 * X[:, 1]
    model = fastreg.Lasso(1e-6, fit_intercept=False, backend=backend)
    model.fit(X.repeat(repeats, 0), y.repeat(repeats))
    truth = ExactElastic(X, y, l1=1e-6, guess=model.coef_, fit_intercept=False)
    assert_allclose(model.coef_, truth.slopes.astype(float), rtol=1e-9)
    assert model.coef_[1] == pytest.approx(-2, abs=1e-3)


@pytest.mark.parametrize("alpha", [1e-1, 1e-4, 1e-9])
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_more_columns_than_rows(backend, alpha, l1_ratio):
    X, y = problem(7, 16)
    model = fastreg.ElasticNet(alpha, l1_ratio=l1_ratio, backend=backend).fit(X, y)
    truth = ExactElastic(X, y, l1=alpha * l1_ratio, l2=alpha * (1 - l1_ratio), guess=model.coef_)
    assert truth.error(model) <= 1e-9
    assert model.n_iter_ < 200


def test_dependent_columns_give_a_minimum(backend, rng):
    X = rng.integers(-9, 9, (30, 3)).astype(float)
    X = np.c_[X, X[:, 0], X[:, 1] + X[:, 2], np.eye(3)[np.arange(30) % 3]]
    y = X @ rng.normal(size=8) + rng.normal(size=30)
    model = fastreg.Lasso(0.01, backend=backend).fit(X, y)
    downhill = (y - model.predict(X)) @ X / 30
    assert abs(downhill).max() <= 0.01 + 1e-12
    assert_allclose(downhill[model.coef_ != 0], 0.01 * np.sign(model.coef_[model.coef_ != 0]))


@pytest.mark.parametrize("name", ["Lasso", "ElasticNet", "Ridge", "RidgeCV"])
def test_low_spread_in_a_narrow_type_keeps_its_slope(backend, name):
    X = (1.7e9 + np.arange(600.0)).astype("f4")[:, None]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the best alpha")
        model = getattr(fastreg, name)(backend=backend).fit(X, X[:, 0].astype("f8") - 1.7e9)
    assert model.coef_[0] == pytest.approx(1, abs=1e-3)


@given(
    sample=hard_problems(most_features=4, most_alike=8),
    share=st.sampled_from([0.5, 1e-2, 1e-6, 1e-12]),
    l1_ratio=st.sampled_from([1.0, 1.0, 0.25, 0.0]),
    fit_intercept=st.booleans(),
    in_chunks=st.booleans(),
)
def test_the_promise_holds_on_random_hard_problems(
    backend, sample, share, l1_ratio, fit_intercept, in_chunks
):
    X, y, weights, repeats = sample
    plain = Exact(X, y, weights, fit_intercept=fit_intercept)
    alpha = share * float(min(max(abs(plain.right / plain.weight)), 10**300))
    model = fastreg.ElasticNet(
        alpha, l1_ratio=l1_ratio, fit_intercept=fit_intercept, backend=backend
    )
    rows = [v if v is None else v.repeat(repeats, 0) for v in (X, y, weights)]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            fit_chunks(*rows, model=model) if in_chunks else model.fit(*rows)
        except ValueError as error:
            assert "beyond the range" in str(error)
            return
    if caught:
        assert {w.category for w in caught} == {fastreg.AccuracyWarning}
        Z = X.astype(float) / plain.x_sd.astype(float)
        assert np.linalg.cond(Z - fit_intercept * Z.mean(axis=0)) > 1e9
    else:
        penalty = {"l1": alpha * l1_ratio, "l2": alpha * (1 - l1_ratio), "guess": model.coef_}
        truth = ExactElastic(X, y, weights, fit_intercept=fit_intercept, **penalty)
        assert truth.error(model) <= 1e-9
