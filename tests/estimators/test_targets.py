"""Many targets or candidates on one design: each fit equals the single call on its own rows."""

import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastreg
from fastreg import RankWarning, fit_candidates, fit_targets
from oracle import Exact
from samples import python_peak


def single(X, y, w=None, fit_intercept=True, cov="classical", cluster=None):
    kept = ~np.isnan(y)
    X, y = X[kept], y[kept]
    w = None if w is None else w[kept]
    model = fastreg.fit(X, y, sample_weight=w, fit_intercept=fit_intercept)
    cluster = None if cluster is None else cluster[kept]
    return model.summary(cov=cov, X=X, y=y, sample_weight=w, cluster=cluster)


def assert_equals(fits, k, summary, shown=slice(None)):
    scale = summary.std_error[shown]
    assert_allclose(fits.theta_[k] / scale, summary.t[shown], 1e-8, 1e-7)
    assert_allclose(fits.std_error[k], scale, 1e-7)
    assert_allclose(fits.p[k], summary.p[shown], 1e-5, 1e-12)
    assert_allclose([fits.r2[k], fits.residual_sd[k]], [summary.r2, summary.residual_sd], 1e-7)
    assert fits.n_obs[k] == summary.n_obs


def hard_targets(rng, X):
    Y = rng.normal(size=(len(X), 19)) + X[:, :1]
    Y[:, 1] += 1e9
    Y[:, 2] = X @ np.arange(1, X.shape[1] + 1) + 1e-7 * Y[:, 2]
    Y[:, 3] *= 1e-120
    Y[5, 4] = 1e8
    return Y


@pytest.mark.parametrize("cov", ["classical", "HC0", "HC1", "HC2", "HC3", "cluster"])
@pytest.mark.parametrize("has_gaps", [False, True])
def test_each_target_equals_its_single_fit(backend, rng, cov, has_gaps):
    X = rng.normal(size=(70, 3)) + np.array([0, 50, 0])
    Y = hard_targets(rng, X)
    w = rng.integers(0, 4, 70) / 2 if cov != "HC0" else None
    if has_gaps:
        Y[:, :15][rng.random((70, 15)) < 0.15] = np.nan
    options = {"cov": cov, "fit_intercept": cov != "HC2"}
    options["cluster"] = rng.integers(0, 25, 70) if cov == "cluster" else None
    fits = fit_targets(X, Y, sample_weight=w, missing="drop", backend=backend, **options)
    for k in (0, 1, 2, 3, 4, 9, 18):
        assert_equals(fits, k, single(X, Y[:, k], w, **options))


@pytest.mark.parametrize("likeness", [1e-2, 1e-5, 1e-7])
def test_targets_keep_the_promise_on_alike_columns(native, rng, likeness):
    X = rng.normal(size=(30, 1)) + likeness * rng.normal(size=(30, 3)) + 1e3
    Y = hard_targets(rng, X)[:, :5]
    Y[3:6, 0] = np.nan
    fits = fit_targets(X, Y, missing="drop")
    for theta, y in zip(fits.theta_, Y.T, strict=True):
        kept = ~np.isnan(y)
        fit = SimpleNamespace(intercept_=theta[0], coef_=theta[1:])
        assert Exact(X[kept], y[kept]).error(fit) < 1e-9


def test_targets_without_a_fit_are_nan_under_one_warning(backend, rng):
    X = np.c_[rng.normal(size=20), np.arange(20) < 3]
    Y = pd.DataFrame(rng.normal(size=(20, 4)), columns=list("abcd"))
    Y.loc[:2, "b"] = np.nan
    Y["d"] = np.nan
    with pytest.warns(RankWarning, match="2 of 4 fits.*target 'b'") as caught:
        fits = fit_targets(X, Y, missing="drop", backend=backend)
    assert len(caught) == 1
    assert np.isnan(fits.theta_).sum(axis=1).tolist() == [0, 1, 0, 3]
    assert_equals(fits, 2, single(X, Y.c.to_numpy()))
    assert fits.to_polars()["target"].to_list() == list("abcd")
    assert_allclose(fits.predict(X)[:, 0], fastreg.fit(X, Y.a).predict(X))
    with pytest.raises(ValueError, match="Y has a NaN"):
        fit_targets(X, Y, backend=backend)


CANDIDATE_FORMS = {
    "int8": lambda G: G.astype(np.int8),
    "by column": lambda G: np.asfortranarray(G, np.int8),
    "float32": lambda G: G.astype(np.float32),
    "strided": lambda G: np.repeat(G, 2, axis=1).astype(float)[:, ::2],
    "int64": lambda G: G,
    "sparse": sparse.csc_array,
    "frame": pd.DataFrame,
}


@pytest.mark.parametrize("form", CANDIDATE_FORMS)
def test_each_candidate_equals_its_single_fit(backend, rng, form):
    G = rng.integers(0, 3, (67, 37))
    covariates = np.c_[rng.normal(size=67) + 100, G[:, 1] + 1e-4 * rng.normal(size=67)]
    y = G[:, 0] + G[:, 36] * 1e4 + rng.normal(size=67)
    options = {"fit_intercept": form != "strided"}
    w = rng.integers(0, 4, 67) / 2 if form in ("by column", "sparse") else None
    fits = fit_candidates(
        CANDIDATE_FORMS[form](G),
        y,
        covariates=covariates,
        sample_weight=w,
        backend=backend,
        **options,
    )
    assert fits.theta_.shape == fits.t.shape == (37, 1)
    for k in (0, 1, 17, 36):
        assert_equals(fits, k, single(np.c_[covariates, G[:, k]], y, w, **options), slice(-1, None))


def test_candidates_that_the_covariates_determine_are_nan(backend, rng):
    G = rng.integers(0, 3, (40, 4)).astype(np.int8)
    G[:, 1] = 2
    y = rng.normal(size=40)
    with pytest.warns(RankWarning, match="2 of 4 fits"):
        fits = fit_candidates(G, y, covariates=1 - G[:, 3:] / 2, backend=backend)
    assert np.isnan(fits.theta_[:, 0]).tolist() == [False, True, False, True]


@pytest.mark.unsanitized
def test_a_memory_map_of_candidates_is_not_copied(rng, tmp_path):
    np.save(tmp_path / "g.npy", rng.integers(0, 3, (2000, 4000), np.int8))
    G = np.load(tmp_path / "g.npy", mmap_mode="r")
    y = rng.normal(size=2000)
    fit_candidates(G[:, :5], y)
    assert python_peak(lambda: fit_candidates(G, y)) < G.nbytes / 4


def test_the_same_bits_on_any_count_of_threads(native, rng):
    X = rng.normal(size=(600, 4))
    Y = rng.normal(size=(600, 900))
    Y[::7, ::3] = np.nan
    cluster = rng.integers(0, 30, 600)
    calls = [
        lambda n: fit_targets(X, Y, missing="drop", cluster=cluster, n_jobs=n),
        lambda n: fit_candidates(Y[:, 1::3], Y[:, 2], covariates=X, n_jobs=n),
    ]
    for call in calls:
        assert_array_equal(call(1).t, call(3).t)


def test_progress_is_shown(rng, capsys):
    fit_targets(rng.normal(size=9), rng.normal(size=(9, 5)), progress=True)
    assert "5/5" in capsys.readouterr().err


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ridge_in_groups_and_windows(backend, rng, fit_intercept):
    X = rng.normal(size=(60, 4)) * [1, 10, 1, 1] + 5
    X[:, 3] = X[:, 0]
    y = rng.normal(size=60)
    w = rng.uniform(0.5, 2, 60)
    groups = np.minimum(np.arange(60) // 3, 4)
    options = {"alpha": 2.5, "fit_intercept": fit_intercept}

    def ridge(rows):
        return fastreg.Ridge(**options).fit(X[rows], y[rows], w[rows]).theta_

    fits = fastreg.fit_groups(X, y, groups, sample_weight=w, backend=backend, **options)
    assert_allclose(fits.theta_, [ridge(groups == g) for g in range(5)], 1e-8, 1e-10)
    fits = fastreg.fit_rolling(X, y, 8, sample_weight=w, backend=backend, **options)
    assert_allclose(fits.theta_[7:], [ridge(slice(k, k + 8)) for k in range(53)], 1e-8, 1e-10)
    with pytest.raises(ValueError, match="no statistics"):
        fastreg.fit_groups(X, y, groups, statistics=True, **options)


def test_prediction_from_an_earlier_window_stays_in_the_group(rng, tmp_path):
    x, y = rng.normal(size=(2, 50))
    groups = rng.integers(0, 3, 50)
    fastreg.fit_rolling(x, y, 5, groups=groups).save(tmp_path / "fits.json")
    predicted = fastreg.load(tmp_path / "fits.json").predict(x, lag=2)
    for group in range(3):
        rows = np.flatnonzero(groups == group)
        assert np.isnan(predicted[rows[:6]]).all()
        for k in range(6, len(rows)):
            window = rows[k - 6 : k - 1]
            assert_allclose(
                predicted[rows[k]], fastreg.fit(x[window], y[window]).predict(x[rows[k]])
            )


def test_t_and_p_of_groups_count_only_the_known_slopes(rng):
    X = np.c_[rng.normal(size=20), np.arange(20) > 15]
    y = rng.normal(size=20)
    with warnings.catch_warnings(action="ignore"):
        fits = fastreg.fit_groups(X, y, np.arange(20) // 10, statistics=True)
    assert_allclose(fits.p[0, 1], fastreg.fit(X[:10, 0], y[:10]).summary().p[1])
    assert_equals(fits, 1, single(X[10:], y[10:]))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("order", "CF")
def test_whole_strips_of_targets_in_large_clusters(backend, rng, fit_intercept, order):
    X = rng.normal(size=(300, 2))
    Y = np.asarray(rng.normal(size=(300, 70)) + 30 * X[:, :1], order=order)
    Y[4, 40] = np.nan
    w = rng.uniform(1, 2, 300)
    cluster = np.arange(300) // 23
    options = {"cluster": cluster, "fit_intercept": fit_intercept}
    fits = fit_targets(X, Y, sample_weight=w, missing="drop", backend=backend, **options)
    for k in (0, 31, 40, 41, 69):
        assert_equals(fits, k, single(X, Y[:, k], w, cov="cluster", **options))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_bytes_of_the_whole_range(native, rng, dtype):
    G = rng.integers(0, 256, (40, 200)).astype(dtype).T
    y = rng.normal(size=200)
    assert_allclose(fit_candidates(G, y).t, fit_candidates(G.astype(float, "C"), y).t, 1e-9)
