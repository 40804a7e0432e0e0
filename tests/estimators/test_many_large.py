"""Groups and windows that are large enough for the threaded and unrolled kernels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from fastreg import fit_groups, fit_rolling
from samples import problem

NAN = np.nan
OPTIONS = {"missing": "drop", "statistics": True}


@pytest.mark.parametrize("features", [1, 3, 7, 18])
@pytest.mark.parametrize(
    ("window", "halflife"), [(30, None), (700, None), (700, 200), (None, None)]
)
def test_long_series_match_single_fits_for_any_thread_count(
    native, rng, features, window, halflife
):
    X, y = problem(40_000, features)
    y[rng.random(len(y)) < 0.02] = NAN
    X[20_000:20_900, -1] = X[20_000:20_900, 0] + 1e-7 * rng.normal(size=900)
    options = {"halflife": halflife, "min_rows": 22, **OPTIONS}
    fits, threaded = (fit_rolling(X, y, window, n_jobs=n_jobs, **options) for n_jobs in (1, 3))
    assert_array_equal(fits.theta_, threaded.theta_)
    for end in [40, 255, 256, 257, 699, 700, 701, 1300, 16_383, 16_384, 20_800, 39_999]:
        rows = np.arange(max(end + 1 - (window or 10**6), 0), end + 1)
        rows = rows[~np.isnan(y[rows])]
        single = fastreg.fit(
            X[rows], y[rows], sample_weight=0.5 ** ((end - rows) / (halflife or np.inf))
        )
        assert_allclose(fits.theta_[end], single.theta_, rtol=1e-7, atol=1e-9)
        summary = single.summary()
        assert_allclose(
            [fits.r2[end], fits.residual_sd[end]], [summary.r2, summary.residual_sd], rtol=1e-9
        )


@pytest.mark.parametrize("features", [1, 2, 3, 4, 5, 9])
@pytest.mark.parametrize(("window", "is_weighted"), [(13, False), (14, True), (301, True)])
def test_unbroken_stretches_match_a_solve_of_each_window(
    native, rng, features, window, is_weighted
):
    count = 30 * window
    (X, y), w = problem(count, features), rng.uniform(0.5, 2, count) ** is_weighted
    X += 100
    y[count // 2], w[-window] = NAN, 1 - is_weighted
    groups = np.arange(count) >= 2 * window
    options = {"sample_weight": w if is_weighted else None, "min_rows": window - 1, **OPTIONS}
    ends = np.arange(3 * window - 1, count, 1 + window // 50)
    rows = ends[:, None] - np.arange(window)
    roots = np.sqrt(w * ~np.isnan(y))[rows, None]
    solves = np.linalg.pinv(np.c_[np.ones(count), X - 100][rows] * roots)
    expected = (solves @ (np.nan_to_num(y)[rows, None] * roots))[:, 1:, 0]
    for each in (None, groups):
        fits = fit_rolling(X, y, window, groups=each, **options)
        assert_allclose(fits.coef_[ends], expected, rtol=1e-8, atol=1e-10)
        assert_array_equal(fits.n_obs[ends], np.count_nonzero(roots, axis=(1, 2)))
    assert np.isnan(fits.theta_[2 * window : 3 * window - 2]).all()


def test_an_outlier_spoils_no_window_that_it_is_not_in(native, rng):
    x = rng.integers(0, 10**6, 40_000) * 1.0
    y = 2 * x + 1
    x[::97] = 1e15
    fits, threaded = (fit_rolling(x, y, 20, n_jobs=n_jobs) for n_jobs in (1, 3))
    assert_array_equal(fits.theta_, threaded.theta_)
    assert_allclose(fits.coef_[np.arange(len(x)) % 97 >= 20], 2, rtol=1e-12)


@pytest.mark.parametrize("features", [1, 2, 5])
@pytest.mark.parametrize("flaw", ["none", "first y", "later y", "weight", "key", "outlier", "rare"])
def test_a_few_long_scattered_groups(native, rng, features, flaw):
    (X, y), groups = problem(70_000, features), rng.integers(0, 40, 70_000) * 1.0
    w = rng.uniform(0.5, 2, len(y))
    values, place, value = {
        "none": (w, 0, 1),
        "first y": (y, 0, NAN),
        "later y": (y, slice(30_000, 40_000), NAN),
        "weight": (w, slice(5000, None, 3), 0),
        "key": (groups, 50_000, NAN),
        "outlier": (X, 0, 1e9),
        "rare": (groups, slice(-20, None), 40),
    }[flaw]
    values[place] = value
    X[0, 1:] = 1
    fits, threaded = (
        fit_groups(X, y, groups, sample_weight=w, n_jobs=n_jobs, **OPTIONS) for n_jobs in (1, 3)
    )
    assert_array_equal(fits.theta_, threaded.theta_)
    for key in (int(groups[0]), int(groups[-1])):
        own = (groups == key) & ~np.isnan(y) & (w > 0)
        single = fastreg.fit(X[own], y[own], sample_weight=w[own])
        assert fits.n_obs[key] == own.sum()
        assert_allclose(fits.theta_[key], single.theta_, rtol=1e-9)
        assert_allclose(fits.std_error[key], single.summary().std_error, rtol=1e-8)


@pytest.mark.parametrize("features", [1, 2])
@pytest.mark.parametrize(
    ("argument", "value", "missing"),
    [(0, NAN, "raise"), (1, np.inf, "drop"), (2, -1, "drop"), (2, np.inf, "drop")],
)
def test_a_bad_value_deep_in_scattered_groups(native, features, argument, value, missing):
    X, y, w = arguments = *problem(40_000, features), np.ones(40_000)
    arguments[argument][33_333] = value
    with pytest.raises(ValueError, match=r"row 33,?333"):
        fit_groups(X, y, np.arange(40_000) % 9, sample_weight=w, missing=missing)


def test_scattered_groups_of_narrow_types_with_no_intercept(native, rng):
    x, groups = rng.integers(1, 100, 40_000, np.int16), rng.integers(0, 9, 40_000)
    y = (x * groups).astype(np.float32)
    assert_allclose(fit_groups(x, y, groups, fit_intercept=False).coef_[:, 0], range(9), atol=1e-13)


@pytest.mark.parametrize("features", [1, 5])
@pytest.mark.parametrize(("count", "spacing"), [(3, 1), (4000, 3), (4000, 10**9)])
def test_many_groups_in_any_order_for_any_thread_count(native, rng, features, count, spacing):
    (X, y), groups = problem(150_000, features), spacing * rng.integers(0, count, 150_000)
    order = np.argsort(groups, kind="stable")
    fits = fit_groups(X, y, groups, n_jobs=1)
    assert_array_equal(fit_groups(X, y, groups, n_jobs=3).theta_, fits.theta_)
    runs = [fit_groups(X[order], y[order], groups[order], n_jobs=n).theta_ for n in (1, 3)]
    assert_array_equal(*runs)
    assert_allclose(runs[0], fits.theta_, atol=1e-9)
    for place in (0, 1, -1):
        own = groups == fits.groups[place]
        assert_allclose(
            fits.predict(X, groups)[own], fastreg.fit(X[own], y[own]).predict(X[own]), atol=1e-10
        )
