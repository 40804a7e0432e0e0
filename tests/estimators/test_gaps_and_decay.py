"""Masked values, candidates with gaps, and weights that decay by the clock."""

from datetime import timedelta
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastreg
from fastreg import fit_candidates, fit_groups, fit_rolling, fit_targets


@pytest.mark.parametrize("dtype", ["f8", "f4", "i1", "i8"])
def test_masked_values_are_dropped_as_nans_are(rng, dtype):
    X, y = rng.integers(-99, 99, (2, 80, 3)).astype(dtype)
    masks = rng.random((2, 80, 3)) < 0.03
    masked = np.ma.masked_array(X, masks[0]), np.ma.masked_array(y, masks[1])
    filled = [each.astype(float).filled(np.nan) for each in masked]
    calls = [
        fit_targets,
        lambda X, y, **options: fit_candidates(X, y[:, 0], covariates=y[:, 1:], **options),
        lambda X, y, **options: fit_groups(X, y[:, 0], np.arange(80) % 2, **options),
        lambda X, y, **options: fit_rolling(X, y[:, 0], 30, min_rows=9, **options),
    ]
    for call in calls:
        assert_allclose(call(*masked, missing="drop").theta_, call(*filled, missing="drop").theta_)
        with pytest.raises(ValueError, match="masked value"):
            call(*masked)


@pytest.mark.filterwarnings("ignore::fastreg.RankWarning")
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csc_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_each_candidate_has_its_own_rows(backend, rng, form, intercept, is_weighted):
    candidates, Z = rng.normal(size=(70, 30)) + 3, rng.normal(size=(70, 2))
    y = 5 + Z.sum(axis=1) + candidates[:, 3] + rng.normal(size=70)
    w = rng.uniform(0.5, 2, 70) if is_weighted else np.ones(70)
    candidates[rng.random((70, 30)) < np.linspace(0, 0.8, 30)] = np.nan
    candidates[:, 4] = np.where(np.arange(70) % 9, y + 1e-7 * rng.normal(size=70), np.nan)
    candidates[:, 5], candidates[2:, 6], y[7], Z[8, 0] = np.nan, np.nan, np.nan, np.nan
    call = partial(fit_candidates, covariates=Z, fit_intercept=intercept, backend=backend)
    fits = call(form(candidates), y, sample_weight=w if is_weighted else None, missing="drop")
    assert np.isnan(fits.theta_[5:7]).all()
    for j in np.r_[:5, 7:30]:
        X = np.c_[Z, candidates[:, j]]
        own = ~np.isnan(X.sum(axis=1) + y)
        model = fastreg.LinearRegression(fit_intercept=intercept).fit(X[own], y[own], w[own])
        right = model.summary()
        found = [
            fits.theta_[j, 0],
            fits.std_error[j, 0],
            fits.p[j, 0],
            fits.r2[j],
            fits.residual_sd[j],
        ]
        assert_allclose(
            found,
            [right.coef[-1], right.std_error[-1], right.p[-1], right.r2, right.residual_sd],
            1e-6,
        )
        assert fits.n_obs[j] == own.sum()


@pytest.mark.parametrize("window", [None, 300, np.timedelta64(40, "D")])
@pytest.mark.parametrize("has_groups", [False, True])
def test_a_halflife_by_the_clock(backend, rng, window, has_groups):
    count = 900
    time = np.datetime64("2024-01-01", "h") + rng.integers(0, 3000, count)
    x, w = rng.normal(size=count), rng.uniform(1, 2, count)
    y = x * np.linspace(0, 1, count) + rng.normal(size=count)
    groups = rng.integers(0, 1 + has_groups, count)
    options = {"time": time, "groups": groups if has_groups else None, "sample_weight": w}
    call = partial(fit_rolling, x, y, window, halflife=timedelta(days=9.5), min_rows=3, **options)
    found = call(backend=backend).theta_
    order = np.argsort(time, kind="stable")
    for row in order[40::23]:
        own = order[(groups[order] == groups[row]) & (time[order] <= time[row])]
        if window is not None:
            own = own[-window:] if isinstance(window, int) else own[time[own] > time[row] - window]
        weights = w[own] * 0.5 ** ((time[row] - time[own]).astype(float) / (24 * 9.5))
        assert_allclose(
            found[row], np.polyfit(x[own], y[own], 1, w=weights**0.5)[::-1], 1e-9, 1e-11
        )
    assert_array_equal(call(backend=backend, n_jobs=1).theta_, found)


def test_a_halflife_that_is_a_duration_needs_dates():
    for time in (None, [1, 2, 3]):
        with pytest.raises(TypeError, match="halflife that is a duration needs dates"):
            fit_rolling([1, 2, 4], [1, 2, 3], halflife=timedelta(1), time=time)
    with pytest.raises(ValueError, match="halflife must be above zero"):
        fit_rolling([1, 2], [1, 2], halflife=timedelta(0), time=np.arange(2).astype("M8[D]"))
