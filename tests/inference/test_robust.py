"""Robust errors, intervals and predictions keep the fit's digits, or are flagged."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from oracle import Exact, exact_errors
from samples import LAYOUTS, fit_whole, hard_problems, problem

KINDS = ["HC0", "HC1", "HC2", "HC3"]
TICKS = 1_700_000_000_000_000_000


def robust(X, y, w, cov, **options):
    return fit_whole(X, y, w, **options).summary(cov=cov, X=X, y=y, sample_weight=w)


@pytest.mark.parametrize("cov", KINDS)
@pytest.mark.parametrize(
    ("outlier", "weight"), [(1e3, 1), (1e6, 1), (1e10, 1), (1, 1e9), (1, 1e20)]
)
def test_a_leverage_near_one(backend, cov, outlier, weight):
    (X, y), w = problem(50, 2), np.r_[weight, np.ones(49)]
    X[0, 0] = outlier
    summary = robust(X, y, w, cov, backend=backend)
    assert_allclose(summary.std_error, exact_errors(X, y, w, cov), rtol=1e-7)
    assert np.isfinite(summary.f)


def test_a_leverage_too_near_one_is_flagged(backend):
    (X, y), w = problem(50, 2), np.r_[1e30, np.ones(49)]
    summary = robust(X, y, w, "HC3", backend=backend)
    assert np.isnan(summary.std_error).all()
    assert "cannot give a standard error" in str(summary)


def test_a_level_with_one_row_spoils_only_its_own_error(backend):
    X, y = problem(40, 2)
    summary = robust(np.c_[X, np.arange(40) == 7], y, None, "HC3", backend=backend)
    others = exact_errors(np.delete(X, 7, 0), np.delete(y, 7), None, "HC3")
    assert_allclose(summary.std_error, [*others, np.nan], rtol=1e-9)


def test_a_quiet_group_keeps_its_error_beside_a_noisy_one(backend, rng):
    X = (np.arange(40) % 2)[:, None]
    y = rng.normal(size=40) * np.where(X[:, 0], 1, 1e-9)
    found = robust(X, y, None, "HC1", backend=backend).std_error
    assert_allclose(found, exact_errors(X, y, None, "HC1"), rtol=1e-7)


@pytest.mark.parametrize("step", [1_000_003, 1])
def test_64_bit_timestamps(backend, rng, step):
    k = np.arange(200)
    X, y = (TICKS + step * k)[:, None], 0.5 * k + 1e-3 * rng.normal(size=200)
    model, plain = fit_whole(X, y, backend=backend), fit_whole(step * k[:, None], y)
    found = model.summary(cov="HC1", X=X, y=y).std_error
    assert_allclose(found, exact_errors(X, y, None, "HC1"), rtol=1e-8)
    assert_allclose(model.predict_interval(X), plain.predict_interval(X - TICKS), atol=1e-11)
    assert model.score(X, y) == pytest.approx(plain.score(X - TICKS, y), abs=1e-14)


@pytest.mark.filterwarnings("ignore:the best alpha")
@pytest.mark.parametrize(
    "name", ["LinearRegression", "GradientDescent", "Ridge", "RidgeCV", "Lasso"]
)
def test_every_model_predicts_from_timestamps_after_it_is_saved(name, tmp_path):
    k = np.arange(1000)[:, None]
    getattr(fastreg, name)().fit(TICKS + k, 3.0 * k[:, 0]).save(tmp_path / "model.json")
    near = getattr(fastreg, name)().fit(k, 3.0 * k[:, 0])
    assert_allclose(
        fastreg.load(tmp_path / "model.json").predict(TICKS + k), near.predict(k), atol=1e-5
    )


def test_an_intercept_that_was_changed_is_obeyed():
    X = 1e6 + np.arange(5.0)[:, None]
    model = fit_whole(X, np.arange(5.0))
    model.intercept_ += 1
    assert_allclose(model.predict(X), np.arange(5.0) + 1)


@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_columns_that_span_a_constant_are_centred(backend, cov):
    g, y = np.array([0, 1] * 4), np.array([10, 10, 11, 11, 12, 12, 9, 14])
    spanned = robust(np.c_[g, 1 - g], y, None, cov, fit_intercept=False, backend=backend)
    usual = robust(g[:, None], y, None, cov)
    for name in ("r2", "adj_r2", "f", "f_p"):
        assert getattr(spanned, name) == pytest.approx(getattr(usual, name))
    assert "Uncentred" not in str(spanned)
    with pytest.warns(fastreg.RankWarning, match="fit_intercept=False"):
        fit_whole(np.c_[np.ones(8), g], y)


@pytest.mark.parametrize(("noise", "is_flagged"), [(0, True), (1e-15, True), (1e-10, False)])
def test_a_fit_that_is_perfect_to_rounding_says_so(backend, rng, noise, is_flagged):
    X = rng.normal(size=(16, 2))
    summary = fit_whole(X, X @ [1, 2] + noise * rng.normal(size=16), backend=backend).summary()
    assert ("perfect to within rounding" in str(summary)) == is_flagged


@given(
    sample=hard_problems(most_features=3, most_alike=8),
    cov=st.sampled_from(["classical", *KINDS]),
    layout=st.sampled_from(sorted(LAYOUTS)),
    fit_intercept=st.booleans(),
)
def test_errors_are_exact_on_random_hard_problems(backend, sample, cov, layout, fit_intercept):
    X, y, w, _ = sample
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        summary = robust(
            LAYOUTS[layout](X), y, w, cov, fit_intercept=fit_intercept, backend=backend
        )
    truth, known = exact_errors(X, y, w, cov, fit_intercept), ~np.isnan(summary.std_error)
    if "perfect to within rounding" in str(summary):
        exact = Exact(X, y, w, fit_intercept=fit_intercept)
        terms = exact.y_sd**2 + sum((exact.slopes * exact.x_sd) ** 2)
        assert caught or exact.rss / exact.weight * 10**23 < terms
    elif not caught:
        assert known.all() or "cannot give a standard error" in str(summary)
        rounding = 1e-15 * abs(summary.coef)
        assert np.all((abs(summary.std_error - truth) <= 1e-6 * truth + rounding)[known])


@pytest.mark.parametrize("features", [1, 2, 3, 4, 7, 12, 33])
@pytest.mark.parametrize("cov", ["HC1", "HC3"])
def test_large_data_match_the_formula_for_any_thread_count(native, features, cov):
    X, y = problem(30_011, features, noise=3)
    w, design = abs(y) * (np.arange(len(y)) % 7 > 0), np.c_[np.ones(len(y)), X]
    found = [robust(X, y, w, cov, n_jobs=n_jobs).std_error for n_jobs in (1, 3)]
    influence = design @ np.linalg.inv((design.T * w) @ design)
    scores = w * (y - design @ ((w * y) @ influence))
    if cov == "HC3":
        scores /= 1 - w * (influence * design).sum(axis=1)
    else:
        scores /= np.sqrt(1 - (features + 1) / np.count_nonzero(w))
    assert_allclose(found[0], np.sqrt(scores**2 @ influence**2), rtol=1e-9)
    assert_array_equal(*found)
