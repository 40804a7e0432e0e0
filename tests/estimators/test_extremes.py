"""Many fits at extreme scales, far offsets and perfect fits are right, whatever is beside them."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastreg
from oracle import exact_errors
from panels import panel
from samples import python_peak

EPOCH = 1_700_000_000_000_000_000


@pytest.mark.parametrize("cov", ["classical", "HC1", "HAC"])
@pytest.mark.parametrize("case", ["a large term", "small units", "a fill value", "y", "weights"])
def test_a_group_has_the_errors_that_it_has_alone(backend, rng, case, cov):
    frame = pd.DataFrame(rng.normal(size=(300, 3)), columns=["x", "z", "y"])
    frame = frame.assign(g=np.arange(300) % 3, t=np.arange(300) // 3, w=rng.uniform(1, 2, 300))
    if case == "a large term":
        frame["z"] = (5e11 * (2 + frame.z / 4)) ** 3
    elif case == "small units":
        frame["x"] *= 1e-35
    elif case == "a fill value":
        frame.loc[2, "x"] = 9.97e36
    else:
        frame["y" if case == "y" else "w"] *= np.array([1e-120, 1, 1e120])[frame.g]
    options = {"cov": cov, "weights": "w", "backend": backend}
    options |= {"time": "t", "lags": 2} if cov == "HAC" else {}
    fits = fastreg.ols_groups("y ~ x + z", frame, "g", **options)
    for k in (0, 1):
        alone = fastreg.ols("y ~ x + z", frame[frame.g == k], **options).summary()
        assert_allclose(fits.theta_[k], alone.coef, 1e-9)
        # Newey-West's factor counts the periods, which here are the rows.
        assert_allclose(fits.std_error[k], alone.std_error, 1e-8)
        assert_allclose(fits.r2[k], alone.r2, 1e-8)


@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_a_target_has_the_errors_that_it_has_alone(backend, rng, cov):
    X, Y = rng.normal(size=(50, 2)), rng.normal(size=(50, 4))
    sizes = np.array([1e-120, 1, 1e120, 1e-250])
    fits, plain = (fastreg.fit_targets(X, Y * s, cov=cov, backend=backend) for s in (sizes, 1))
    assert_allclose(fits.theta_ / sizes[:, None], plain.theta_, 1e-9)
    assert_allclose(fits.std_error / sizes[:, None], plain.std_error, 1e-9)


def test_a_candidate_has_the_errors_that_it_has_alone(backend, rng):
    X, y = rng.normal(size=(50, 3)), rng.normal(size=50)
    sizes = np.array([1e-120, 1, 1e120])
    fits, plain = (fastreg.fit_candidates(X * s, y, backend=backend) for s in (sizes, 1))
    assert_allclose(fits.t, plain.t, 1e-9)


def timestamps(rng, rows=200):
    since = rng.integers(0, 10_000, rows)
    frame = pd.DataFrame({"since": since, "t": EPOCH + since, "x": rng.normal(size=rows)})
    frame = frame.assign(g=np.arange(rows) % 2, h=np.arange(rows) % 5, period=np.arange(rows))
    return frame.assign(y=since / 3000 + frame.x + rng.normal(size=rows))


@pytest.mark.parametrize("cov", ["classical", "HC1"])
@pytest.mark.parametrize("has_gaps", [False, True])
def test_targets_on_timestamps(backend, rng, tmp_path, cov, has_gaps):
    frame = timestamps(rng)
    Y = np.c_[frame.y, frame.y**2, frame.since]
    if has_gaps:
        Y[::7, 1] = np.nan
    options = {"cov": cov, "missing": "drop", "sample_weight": 1 + frame.h, "backend": backend}
    far, near = (fastreg.fit_targets(frame[[t, "x"]], Y, **options) for t in ("t", "since"))
    far.save(tmp_path / "fits.json")
    for fits in (far, fastreg.load(tmp_path / "fits.json")):
        assert_allclose(
            fits.predict(frame[["t", "x"]]), near.predict(frame[["since", "x"]]), 0, 1e-8
        )
    assert_allclose(far.std_error[:2, 1:], near.std_error[:2, 1:], 1e-8)


@pytest.mark.parametrize(
    "terms",
    [
        "center(T)",
        "scale(T)",
        "poly(T, 3)",
        "bs(T, 4)",
        "ns(T, 3)",
        "d(T)",
        "center(T):x",
        "I(T - l(T, 2))",
        "center(l(T))",
    ],
)
def test_terms_of_timestamps(rng, terms):
    frame = timestamps(rng)
    options = {"time": "period"} if "d(" in terms or "l(" in terms else {}
    far, near = (
        fastreg.ols(f"y ~ {terms.replace('T', t)}", frame, **options) for t in ("t", "since")
    )
    assert_allclose(far.summary().coef, near.summary().coef, 1e-9)
    assert_allclose(far.predict(frame), near.predict(frame), 1e-9)


@pytest.mark.parametrize("effect", ["h", "h[x]"])
@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_groups_with_an_effect_on_timestamps(backend, rng, effect, cov):
    frame = timestamps(rng)
    far, near = (
        fastreg.ols_groups(f"y ~ {t} | {effect}", frame, "g", cov=cov, backend=backend)
        for t in ("t", "since")
    )
    assert_allclose(far.coef_, near.coef_, 1e-9)
    assert_allclose(far.std_error, near.std_error, 1e-9)
    assert_allclose(far.predict(frame), near.predict(frame), 0, 1e-9)


@pytest.mark.parametrize("gap", [1e-5, 1])
def test_descent_on_too_many_columns_for_sums_is_checked(rng, gap):
    X = sparse.random_array((40_000, 10_500), density=1e-3, random_state=rng, format="csr")
    x = rng.normal(size=40_000)
    X = sparse.hstack([np.c_[x, x + gap * rng.normal(size=len(x))], X], "csr")
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = fastreg.GradientDescent(max_iter=5000, tol=1e-8).fit(X, 2 * x)
    assert model.converged_ == (gap == 1) == (not caught)
    if model.converged_:
        assert_allclose(model.coef_[:2], [2, 0], atol=1e-4)


def test_wild_tests_on_threads_leave_the_warnings_alone():
    frame = panel().assign(twice=lambda d: 2 * d.z)
    with pytest.warns(fastreg.RankWarning):
        model = fastreg.ols("y ~ x + z + twice", frame, cluster="firm")
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        tests = list(pool.map(lambda _: model.wild_test("x = 2", frame, draws=99), range(40)))
    assert warnings.filters == before and len(set(tests)) == 1


@pytest.fixture
def no_single_fits():
    with (
        mock.patch("fastreg._groups.targets.refit_precisely", side_effect=AssertionError),
        mock.patch("fastreg._groups.candidates.refit_precisely", side_effect=AssertionError),
    ):
        yield


@pytest.mark.parametrize("cov", ["classical", "HC1", "HC3"])
@pytest.mark.parametrize("noise", [1e-4, 1e-9, 1e-13])
def test_near_perfect_targets_are_fitted_together(backend, no_single_fits, rng, cov, noise):
    X, w = rng.normal(size=(30, 3)) + 5, rng.uniform(1, 2, 30)
    Y = 7 + X @ rng.normal(size=(3, 5)) + noise * rng.normal(size=(30, 5))
    fits = fastreg.fit_targets(X, Y, sample_weight=w, cov=cov, backend=backend)
    for k in (0, 4):
        assert_allclose(fits.std_error[k], exact_errors(X, Y[:, k], w, cov), 1e-8)


@pytest.mark.parametrize("cov", ["HC1", "HC3"])
def test_targets_beside_a_dummy_of_one_row_are_fitted_together(backend, no_single_fits, rng, cov):
    X, Y = np.c_[rng.normal(size=(30, 2)), np.arange(30) == 4], rng.normal(size=(30, 5))
    fits = fastreg.fit_targets(X, Y, cov=cov, backend=backend)
    alone = fastreg.fit(X, Y[:, 2]).summary(cov=cov, X=X, y=Y[:, 2])
    assert_allclose(fits.std_error[2], alone.std_error, 1e-9)


def test_a_cubic_in_years_is_one_design_for_all(backend, no_single_fits, rng):
    year = rng.integers(1990, 2021, 40).astype(float)
    X, Y = np.c_[year, year**2, year**3], rng.normal(size=(40, 5))
    candidates = fastreg.fit_candidates(Y[:, 1:], Y[:, 0], covariates=X, backend=backend)
    alone = fastreg.fit(np.c_[X, Y[:, 2]], Y[:, 0]).summary()
    assert_allclose(candidates.t[1], alone.t[-1], 1e-9)
    targets = fastreg.fit_targets(X, Y, backend=backend)
    assert_allclose(targets.t[1], fastreg.fit(X, Y[:, 1]).summary().t, 1e-8)


@pytest.mark.parametrize("effects", ["", " | h", " | h + g"])
def test_the_jackknife_over_many_clusters_takes_them_in_chunks(rng, monkeypatch, effects):
    frame = pd.DataFrame(rng.normal(size=(20_000, 2)), columns=["x", "y"])
    frame = frame.assign(g=rng.permutation(20_000) % 4000, h=rng.integers(20, size=20_000))

    def fit():
        model = fastreg.ols(f"y ~ x{effects}", frame, cov="CR3", cluster="g")
        return model.summary().std_error[-1], model.wild_test("x = 0", frame, draws=20).t

    monkeypatch.setattr("fastreg._base.thresholds.CLUSTER_CHUNK_VALUES", 1 << 30)
    expected = fit()
    monkeypatch.setattr("fastreg._base.thresholds.CLUSTER_CHUNK_VALUES", 30_000)
    assert_allclose(fit(), expected, 1e-9)
    assert python_peak(fit) < 12 * frame.memory_usage().sum()


def test_a_tiny_target_among_ordinary_ones(native, rng):
    x, y = rng.normal(size=(2, 3000))
    groups = np.arange(3000) // 10
    sizes = np.where(groups == 3, 1e-200, 1)
    fits, plain = (fastreg.fit_groups(x, s * y, groups, statistics=True) for s in (sizes, 1))
    assert_allclose(fits.t, plain.t, 1e-9)
    with pytest.warns(fastreg.AccuracyWarning, match="extreme"):
        fastreg.fit_rolling(x, sizes * y, window=5, statistics=True)


@pytest.mark.parametrize("noise", [1e-3, 1e-7])
@pytest.mark.parametrize("offset", [1_700_000_000_000_000_000, 1.7e15])
def test_a_near_perfect_target_beside_a_timestamp(noise, offset):
    rng = np.random.default_rng(0)
    k, x = rng.integers(0, 100, 2000), rng.normal(size=2000)
    y = k / 100 + x + noise * rng.normal(size=2000)
    found = fastreg.fit_targets(pd.DataFrame({"t": offset + k, "x": x}), y[:, None])
    expected = fastreg.fit(pd.DataFrame({"t": offset + k, "x": x}), y).summary()
    assert_allclose(np.r_[found.intercept_, found.coef_[0]], expected.coef, 1e-10)
    assert_allclose(found.std_error[0], expected.std_error, 1e-7)
