"""Inputs at the edges of the iterative solvers and the many fits, with their right answers."""

from datetime import timedelta

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastreg
from fastreg import RankWarning
from oracle import Exact, exact, inverse
from routes import taking, unless_flagged


def dummies_and_twins(rng, gap):
    z, noise, u = rng.normal(size=(3, 160))
    X = np.c_[z, z + gap * noise, np.eye(8)[np.arange(160) % 8, 1:]]
    return X, z + gap * noise + gap * u


@pytest.mark.parametrize("alpha", [1e-6, 1e-10, 0])
@pytest.mark.parametrize("gap", [1e-2, 1e-5, 1e-6, 1e-8])
def test_conjugate_gradients_see_a_weak_direction(rng, gap, alpha):
    X, y = dummies_and_twins(rng, gap)
    with taking("conjugate gradients"):
        model = unless_flagged(lambda: fastreg.Ridge(alpha).fit(sparse.csr_array(X), y))
    if model or gap == 1e-2:
        assert Exact(X, y, alpha=alpha).error(model) < 1e-9


def test_close_columns_are_not_called_dependent(rng, recwarn):
    X, y = dummies_and_twins(rng, 1e-5)
    with taking("conjugate gradients"):
        model = fastreg.fit(sparse.csr_array(X), y)
    assert RankWarning not in [each.category for each in recwarn]
    assert Exact(X, y).error(model) < 1e-4


@pytest.mark.parametrize("positive", [False, True])
def test_proximal_steps_end_in_the_exact_lasso(rng, positive):
    X = rng.normal(size=(60, 200))
    y = X @ rng.normal(size=200)
    expected = fastreg.Lasso(0.08, positive=positive).fit(X, y).coef_
    with taking("proximal steps"):
        found = fastreg.Lasso(0.08, positive=positive).fit(X, y).coef_
    assert_array_equal(found == 0, expected == 0)
    assert_allclose(found, expected, 0, 1e-9 * y.std())


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
def test_wide_leave_one_out_keeps_its_digits_beside_large_columns(rng, fit_intercept, weighted):
    X = rng.integers(-9, 9, (6, 110)).astype(float)
    X[:, :2] *= 1e9
    y = rng.integers(-9, 9, 6)
    w = rng.integers(1, 4, 6) if weighted else np.ones(6, int)
    kernel = exact(X) @ exact(X).T + np.diag(exact(1e-8) / exact(w))
    errors = []
    for i in range(6):
        rest = np.delete(np.arange(6), i)
        system = np.block(
            [[kernel[np.ix_(rest, rest)], np.ones((5, 1), int)], [np.ones((1, 5), int), 0]]
        )
        size = 5 + fit_intercept
        duals = inverse(exact(system[:size, :size])) @ np.append(y[rest], 0)[:size].astype(object)
        errors.append(y[i] - np.append(kernel[i, rest], 1)[:size] @ duals)
    model = fastreg.RidgeCV([1e-8], cv=None, fit_intercept=fit_intercept).fit(X, y, w)
    assert_allclose(model.best_score_, -np.mean(w * np.array(errors, float) ** 2), 1e-9)


def test_too_few_rows_determine_nothing(backend):
    X = np.float32([[1999.0338, 1999.33545], [2000.8125, 1999.33484]])
    with pytest.warns(RankWarning):
        assert np.isnan(fastreg.fit_groups(X, [1.0, 3.1], [0, 0], backend=backend).theta_).all()
    with pytest.warns(RankWarning):
        fits = fastreg.fit_rolling(X[:, ::-1], [1.0, 3.1], min_rows=2, backend=backend)
    assert np.isnan(fits.theta_).all()


@pytest.mark.parametrize("dtype", ["f4", "f8", "?"])
@pytest.mark.parametrize("columns", [3, 2])
def test_r2_is_centred_where_columns_add_up_to_a_constant(backend, rng, dtype, columns):
    X = np.eye(3)[np.arange(60) % 3, :columns].astype(dtype)
    y = 5e3 + rng.normal(size=60)
    options = {"fit_intercept": False, "backend": backend, "sample_weight": 1 + np.arange(60) % 4}
    expected = fastreg.fit(X, y, **options).summary().r2
    assert_allclose(fastreg.fit_groups(X, y, 0 * y, statistics=True, **options).r2, expected, 1e-9)
    assert_allclose(
        fastreg.fit_rolling(X, y, 60, statistics=True, **options).r2[-1], expected, 1e-9
    )


def test_an_average_counts_the_groups_that_it_leaves_out(rng):
    groups = np.arange(90) // 10
    X = rng.normal(size=(90, 2))
    X[groups < 3, 1] = 0
    with pytest.warns(RankWarning):
        fits = fastreg.fit_groups(X, rng.normal(size=90), groups)
    with pytest.warns(RankWarning, match="3 of 9 groups"):
        expected = [*fits.theta_[:, :2].mean(axis=0), fits.theta_[3:, 2].mean()]
        assert_allclose(fits.average().coef, expected)


@pytest.mark.parametrize("window", [timedelta(213_504), np.timedelta64(10**9, "D"), timedelta.max])
def test_a_very_long_window_has_all_rows_so_far(rng, window):
    time = np.arange(9).astype("datetime64[D]").astype("datetime64[ns]")
    fits = fastreg.fit_rolling(*rng.normal(size=(2, 9)), window, time=time)
    assert_array_equal(fits.n_obs, np.arange(1, 10))


def test_dropped_rows_that_empty_the_windows_are_reported(rng):
    x, y = rng.normal(size=(2, 100))
    y[::10] = np.nan
    with pytest.warns(UserWarning, match="give a min_rows under 20"):
        fastreg.fit_rolling(x, y, 20, missing="drop")
