"""A few weak columns cost one more sweep, and keep the promise, alone and in chunks."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from fastreg._backends.native import Native
from fastreg._solvers.direct import normal
from oracle import Exact
from samples import LAYOUTS, fit_chunks, fit_whole, problem


@pytest.fixture
def no_precise_work(monkeypatch):
    sums = Native.sums

    def only_fast(self, block, crossed, shift, precise, lower=None):
        assert not precise and lower is None
        return sums(self, block, crossed, shift, precise)

    monkeypatch.setattr(Native, "sums", only_fast)
    monkeypatch.setattr("fastreg._base.thresholds.QUICK_PRECISION", 0)
    monkeypatch.delattr(normal, "_solve_carefully")


@pytest.mark.parametrize("gap", [1e-4, 1e-7, 1e-9])
@pytest.mark.parametrize("noise", [0.5, 0])
def test_near_duplicates(native, no_precise_work, rng, gap, noise):
    X = rng.integers(-(2**20), 2**20, (24, 8)) / 2.0**20 + 100
    X[:, 5] = X[:, 1] - X[:, 2] + gap * rng.normal(size=24)
    y = X @ rng.normal(size=8) + noise * rng.normal(size=24)
    fits = [fit_whole(X.repeat(2000, 0), y.repeat(2000), n_jobs=n_jobs) for n_jobs in (1, 3)]
    assert Exact(X, y).error(fits[0]) <= 1e-9
    assert_array_equal(fits[0].theta_, fits[1].theta_)


@pytest.mark.parametrize("fit", [fit_whole, fit_chunks])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
def test_two_full_sets_of_dummies(native, no_precise_work, rng, fit, dtype):
    k = np.arange(30)
    X = np.c_[np.eye(3)[k % 3], rng.integers(-9, 9, (30, 3)), np.eye(4)[k % 4]].astype(dtype)
    y, options = rng.normal(size=30), {"cuts": [9000, 12_000]} if fit is fit_chunks else {}
    with pytest.warns(fastreg.RankWarning, match="rank 8.*'x2', 'x6'"):
        model = fit(X.repeat(1000, 0), y.repeat(1000), **options)
    assert Exact(X, y).error(model) <= 1e-9


def test_normalised_rows_with_many_targets(native, no_precise_work, rng):
    X = problem(4000, 60)[0]
    X = ((X - X.mean(1, keepdims=True)) / X.std(1, keepdims=True)).astype("f4")
    Y, Z = rng.normal(size=(4000, 37)) + X[:, :37], X - X.mean(0, dtype=float)
    with pytest.warns(fastreg.RankWarning, match="rank 59"):
        slopes = fit_whole(X, Y).coef_
    # The relation among the columns, and so the least norm, is defined only to float32's rounding.
    assert_allclose(slopes, np.linalg.lstsq(Z, Y - Y.mean(0), rcond=1e-6)[0].T, atol=2.0**-23)
    ridge = np.linalg.solve(Z.T @ Z + np.eye(60), Z.T @ Y).T
    assert_allclose(fastreg.Ridge().fit(X, Y).coef_, ridge, atol=1e-10)


@given(
    seed=st.integers(0, 2**32),
    gaps=st.lists(st.sampled_from([0, 1e-3, 1e-5, 1e-7, 1e-9]), min_size=1, max_size=3),
    noise=st.sampled_from([0, 1e-6, 1]),
    offset=st.sampled_from([0, 1024]),
    layout=st.sampled_from(sorted(LAYOUTS)),
    weighted=st.booleans(),
    fit_intercept=st.booleans(),
    fit=st.sampled_from([fit_whole, fit_chunks]),
)
def test_the_promise_holds(native, seed, gaps, noise, offset, layout, weighted, fit_intercept, fit):
    rng = np.random.default_rng(seed)
    X = rng.integers(-999, 999, (26, 5)) / 512 + offset
    weak = X @ rng.integers(-1, 2, (5, len(gaps))) + rng.normal(size=(26, len(gaps))) * gaps
    X = rng.permutation(np.c_[X, weak], axis=1)
    y = X @ rng.normal(size=X.shape[1]) + noise * rng.normal(size=26)
    w = rng.uniform(0.1, 3, 26) if weighted else None
    truth = Exact(X, y, w, fit_intercept=fit_intercept)
    X, y, w = (v if v is None else v.repeat(600, 0) for v in (X, y, w))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = fit(LAYOUTS[layout](X), y, w, fit_intercept=fit_intercept)
    if fastreg.AccuracyWarning in {warning.category for warning in caught}:
        # Without an intercept, the offset multiplies the condition number.
        assert 1e-9 in gaps or (1e-7 in gaps and offset and not fit_intercept)
    else:
        assert model.rank_ == truth.rank
        assert truth.error(model) <= 1e-9


@pytest.mark.parametrize("features", [47, 49, 150, 400])
def test_the_threaded_factor_solves_the_normal_equation(native, features):
    X, y = problem(3 * features, features)
    fits = [fit_whole(X, y, n_jobs=n_jobs) for n_jobs in (1, 2, 5)]
    assert abs((y - fits[0].predict(X)) @ X).max() < 1e-8
    assert_array_equal([fit.theta_ for fit in fits[1:]], [fits[0].theta_] * 2)


@pytest.mark.parametrize("shape", [(1, 1), (2, 5), (100, 3), (300, 17)])
def test_a_small_fit_is_the_general_one(native, shape):
    X, y = problem(*shape)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fastreg.RankWarning)
        small, general = fit_whole(X, y), fit_chunks(X, y, cuts=[])
    assert_array_equal(small.theta_, general.theta_)
    assert str(small.summary()) == str(general.summary())
