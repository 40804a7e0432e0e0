"""Chunks equal the whole."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from fastreg import Moments
from oracle import Exact, digits
from samples import BASE, X0, Y0, fit_chunks, fit_whole, nist, problem


@given(cuts=st.lists(st.integers(0, 30_000), max_size=6).map(sorted), weighted=st.booleans())
def test_any_chunking_of_drifting_data_gives_the_same_summary(native, cuts, weighted):
    X, y = problem(30_000, 3)
    clock = 1.7e9 + np.arange(len(y))
    X, y = np.c_[X, clock, clock > 1.7e9 + 20_000], y + 1e-3 * clock
    w = (np.arange(len(y)) // 5000 % 3).astype(float) if weighted else None
    whole, chunked = fit_whole(X, y, w).summary(), fit_chunks(X, y, w, cuts=cuts).summary()
    for name in ("coef", "std_error", "r2", "residual_sd", "n_obs"):
        assert_allclose(getattr(chunked, name), getattr(whole, name), rtol=1e-8)


def test_chunks_of_one_row_keep_every_digit(backend, data):
    X, y, _, certified = nist(data, "Filip")
    model = fit_chunks(X, y, cuts=range(len(y)), backend=backend)
    assert digits(model.theta_, certified["float64_design_exact_coefficients"]) >= 9


def test_chunks_that_are_easy_alone_but_hard_together(backend):
    X, y = problem(40, 2)
    X[20:] += 1e8
    model = fit_chunks(X.repeat(2000, 0), y.repeat(2000), cuts=[40_000], backend=backend)
    assert Exact(X, y).error(model) <= 1e-9


def test_chunks_of_very_different_sizes(backend):
    X, y = problem(12, 2)
    X[:4] *= [1e-200, 0]
    X[8:] *= [1e200, 1]
    assert Exact(X, y).error(fit_chunks(X, y, cuts=[4, 8], backend=backend)) <= 1e-9


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "Lasso", "ElasticNet"])
def test_partial_fit_continues_and_fit_starts_afresh(name):
    X, y = problem(300, 4)
    estimator = getattr(fastreg, name)
    model = estimator().partial_fit(-X, y).fit(X[:100], y[:100]).partial_fit(X[100:], y[100:])
    assert_allclose(model.theta_, estimator().fit(X, y).theta_, rtol=1e-9)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "Lasso", "GradientDescent"])
def test_moments_add_up(backend, name):
    X, y = problem(300, 4)
    frame = pd.DataFrame(X, columns=list("abcd"))
    parts = [Moments.from_arrays(frame[i::3], y[i::3], backend=backend) for i in range(3)]
    total = sum(pickle.loads(pickle.dumps([Moments(), *parts, Moments.from_arrays([], [])])))
    model = getattr(fastreg, name)(backend=backend).fit_moments(total)
    assert_allclose(model.theta_, getattr(fastreg, name)().fit(X, y).theta_, rtol=1e-7)
    assert list(model.feature_names_in_) == list("abcd")
    assert "100 rows" in repr(parts[0])


def test_empty_and_weightless_chunks_change_nothing(backend):
    model = fastreg.LinearRegression(backend=backend).partial_fit(X0[:0], Y0[:0])
    assert not hasattr(model, "coef_")
    model.partial_fit(X0, -Y0, np.zeros(4)).partial_fit(X0, Y0).partial_fit([], [])
    assert_allclose(model.partial_fit(1e300 * X0, Y0, np.zeros(4)).theta_, BASE)


def test_a_chunk_with_other_columns_is_refused():
    frame = pd.DataFrame({"a": X0[:, 0], "b": Y0**2})
    model = fit_whole(frame, Y0)
    before = model.theta_
    for X, y, cause in [
        (frame[["b", "a"]], Y0, "order was"),
        (X0, Y0, "expecting 2 features"),
        (frame, np.c_[Y0, Y0], "y has 2 columns"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.partial_fit(X, y)
        with pytest.raises(ValueError, match=cause):
            Moments.from_arrays(frame, Y0) + Moments.from_arrays(X, y)
    assert_array_equal(model.theta_, before)


def test_a_stream_is_solved_and_warned_of_only_when_asked():
    model = fastreg.LinearRegression()
    for x, y in zip(X0, Y0, strict=True):
        model.partial_fit([[*x, *x]], [y])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert_allclose([model.intercept_, *model.coef_, model.rank_], [0.7, 1.1, 1.1, 1])
        model.summary()
    assert [warning.category for warning in caught] == [fastreg.RankWarning]


def test_fit_moments_refuses_what_needs_rows():
    moments = Moments.from_arrays(X0, Y0)
    for model in (
        fastreg.GradientDescent(precompute=False),
        fastreg.GradientDescent(scale="range"),
        fastreg.RidgeCV(),
    ):
        with pytest.raises(ValueError, match="needs the rows"):
            model.fit_moments(moments)
    with pytest.raises(ValueError, match="no rows"):
        fastreg.Ridge().fit_moments(Moments())
