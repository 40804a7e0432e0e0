"""Every fit of fit_groups and fit_rolling, against an exact solve of its own rows."""

import datetime as dt
import pickle
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from fastreg import RankWarning, fit_groups, fit_rolling
from oracle import Exact, determined, exact_errors
from samples import problem

NAN = np.nan
quiet = pytest.mark.filterwarnings("ignore::fastreg.RankWarning")
WINDOWS = {
    "an outlier has left": ([1, 2, 1e9, 3, 5, 4, 7, 6], [3, 5, 0, 7, 11, 9, 15, 13], [2, 2, 2]),
    "timestamps": (1.7e9 + np.arange(6), np.arange(1, 12, 2), [2] * 4),
    "nanoseconds": (17 * 10**17 + np.arange(6), np.arange(1, 12, 2), [2] * 4),
    "a constant stretch": (
        [0.3, 0.7, 0.1, 0.1, 0.1, 0.1, 0.5, 0.9, 0.2],
        np.arange(1, 10),
        [-15 / 14, -2.5, NAN, NAN, 3.75, 2.5, -45 / 37],
    ),
    "a gap": (
        [1, 2, 4, 3, 5, 8, 6, 9, 7],
        [1, 4, 2, NAN, 9, 3, 7, 5, 8],
        [1 / 7, -1, 7, -2, -2, -6 / 7, -11 / 14],
    ),
    "a long gap": (
        [1, 2, 4, 3, 5, 8, 6, 9, 7, 2],
        pl.Series([1, 4, 2, None, None, None, 7, 5, 8, 1]),
        [1 / 7, -1, NAN, NAN, NAN, -2 / 3, -11 / 14, 19 / 26],
    ),
}


@quiet
@pytest.mark.parametrize("case", WINDOWS)
def test_windows_that_break_other_libraries(backend, case):
    x, y, slopes = WINDOWS[case]
    fits = fit_rolling(x, y, 3, min_rows=2, missing="drop", backend=backend)
    assert_allclose(fits.coef_[-len(slopes) :, 0], slopes, rtol=1e-12)


def test_what_a_group_does_not_determine_is_nan(backend):
    X = [[0.1, 1], [0.1, 2], [0.1, 4], [1, 0], [2, 0], [4, 0], [1, 1], [1, 1], [2, 0], [3, 5]]
    y, groups = [1, 2, 4, 3, 5, 9, 7, 6, 5, 22], list("aaabbbcddd")
    with pytest.warns(RankWarning, match="3 of 4 fits.*the first is group 'a'") as caught:
        fits = fit_groups(X, y, groups, backend=backend)
    assert len(caught) == 1
    assert_allclose(fits.theta_, [[NAN, NAN, 1], [1, 2, NAN], [NAN] * 3, [1, 2, 3]], atol=1e-12)
    assert_allclose(fits.predict([[3, 0], [3, 1], [1, 1]], list("bbd")), [7, NAN, 6])
    assert np.isnan(fit_rolling([1, 2], [3, 4], 5, backend=backend).theta_).all()


def with_doubts(fit, *arguments, **options):
    """The fits, and how many of them an AccuracyWarning counts."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", fastreg.AccuracyWarning)
        fits = fit(*arguments, missing="drop", statistics=True, **options)
    return fits, sum(int(str(each.message).split()[0]) for each in caught)


def is_past_the_promise(X, fit_intercept):
    Z = X / np.maximum(abs(X).max(axis=0), 1e-300)
    Z = Z - fit_intercept * Z.mean(axis=0)
    return np.linalg.cond(Z / np.maximum(abs(Z).max(axis=0), 1e-300)) > 1e9


def check_fit(fits, place, X, y, w, fit_intercept, doubts, min_rows=1):
    """Returns whether the fit is one that a warning may excuse."""
    usable = np.isfinite(y) & (w > 0)
    X, y, w, theta = X[usable], y[usable], w[usable], fits.theta_[place]
    assert fits.n_obs[place] == len(y)
    if len(y) < min_rows:
        assert np.isnan(theta).all()
        return False
    if doubts and is_past_the_promise(X, fit_intercept):
        return True
    known = determined(X, fit_intercept)
    assert_array_equal(~np.isnan(theta), known)
    truth = Exact(X, y, w, fit_intercept=fit_intercept)
    if not known.all():
        expected, sizes = (
            truth.theta[1 - fit_intercept :],
            np.r_[0, truth.x_sd][1 - fit_intercept :],
        )
        scale = float(max(truth.y_sd, *abs(truth.slopes * truth.x_sd)))
        assert all((abs(theta - expected) * sizes.astype(float))[known] <= 1e-9 * scale)
        return False
    assert (
        truth.error(SimpleNamespace(coef_=fits.coef_[place], intercept_=fits.intercept_[place]))
        <= 1e-9
    )
    # Double-double resolves the residuals' squares to about 1e-31 of those of the terms.
    terms = w @ ((X - fit_intercept * X.mean(axis=0)) * fits.coef_[place]) ** 2
    if len(y) > len(theta) and truth.rss > max(1e-18 * truth.y_sd**2, 1e-23 * terms.sum()):
        assert_allclose(
            fits.std_error[place], exact_errors(X, y, w, fit_intercept=fit_intercept), rtol=1e-7
        )
    return False


@st.composite
def hard_rows(draw):
    rng, n = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.integers(1, 3))
    X = rng.integers(-(2**12), 2**12, (16, n)) / 64.0
    X[:, -1] = {
        "plain": X[:, -1],
        "dummy": rng.random(16) < 0.3,
        "twin": X[:, 0] * 2 + 1,
        "close": X[:, 0] + X[:, -1] * 2.0**-22,
    }[draw(st.sampled_from(["plain", "dummy", "twin", "close"]))]
    y = X @ rng.normal(size=n) + draw(st.sampled_from([0, 1e-5, 1])) * rng.normal(size=16)
    X[rng.integers(16), 0] *= draw(st.sampled_from([1, 2.0**20]))
    X = (X + draw(st.sampled_from([0, 2.0**20]))) * draw(
        st.sampled_from([1, 1, 2.0**-600, 2.0**600])
    )
    y[rng.random(16) < draw(st.sampled_from([0, 0.3]))] = NAN
    w = rng.integers(0, 4, 16) * 1.0 if draw(st.booleans()) else np.ones(16)
    return X, y, w, rng


@quiet
@given(sample=hard_rows(), is_sorted=st.booleans(), fit_intercept=st.booleans())
def test_each_group_is_exact(backend, sample, is_sorted, fit_intercept):
    X, y, w, rng = sample
    groups = (np.sort if is_sorted else np.asarray)(rng.choice([-5, 3, 3, 3, 10**12, 10**12], 16))
    fits, doubts = with_doubts(
        fit_groups, X, y, groups, sample_weight=w, fit_intercept=fit_intercept, backend=backend
    )
    assert_array_equal(fits.groups, np.unique(groups))
    assert doubts <= sum(
        check_fit(fits, place, *(v[groups == key] for v in (X, y, w)), fit_intercept, doubts)
        for place, key in enumerate(fits.groups)
    )


@quiet
@given(
    sample=hard_rows(),
    window=st.sampled_from([None, 2, 5, dt.timedelta(hours=100)]),
    halflife=st.sampled_from([None, 1]),
    is_grouped=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_each_window_is_exact(backend, sample, window, halflife, is_grouped, fit_intercept):
    X, y, w, rng = sample
    days, groups = rng.integers(0, 12, 16), rng.integers(0, 1 + is_grouped, 16)
    options = {
        "groups": groups if is_grouped else None,
        "time": days.astype("M8[D]"),
        "halflife": halflife,
    }
    options |= {"sample_weight": w, "fit_intercept": fit_intercept, "backend": backend}
    fits, doubts = with_doubts(fit_rolling, X, y, window, min_rows=2, **options)
    order, excused = np.argsort(days, kind="stable"), 0
    for place in order:
        rows = order[(days[order] <= days[place]) & (groups[order] == groups[place])]
        rows = (
            rows[days[place] - days[rows] <= 4]
            if isinstance(window, dt.timedelta)
            else rows[-(window or 99) :]
        )
        decay = 0.5 ** np.arange(len(rows))[::-1] if halflife else 1
        own = X[rows], y[rows], w[rows] * decay
        excused += check_fit(fits, place, *own, fit_intercept, doubts, min_rows=2)
    assert doubts <= excused


LETTERS, DAYS = ["b", "é", "a"] * 4, [dt.date(2024, 1, d) for d in (2, 3, 1)] * 4
KEYS = {
    "list": LETTERS,
    "text": np.array(LETTERS),
    "floats": np.array([0.5, np.inf, -2] * 4, "f4"),
    "unsigned": np.array([2**63, 2**64 - 1, 1] * 4, "u8"),
    "dates": np.array(DAYS, "M8[D]"),
    "pandas text": pd.Series(LETTERS),
    "pandas categorical": pd.Series(pd.Categorical(list("yxz") * 4, list("zqyx"))),
    "pandas zoned": pd.to_datetime(DAYS).tz_localize("Asia/Tokyo"),
    "polars text": pl.Series(LETTERS),
    "polars categorical": pl.Series(LETTERS, dtype=pl.Categorical),
    "polars enum": pl.Series(list("yxz") * 4, dtype=pl.Enum(list("zqyx"))),
    "polars dates": pl.Series(DAYS),
    "arrow text": pa.chunked_array([LETTERS[:5], LETTERS[5:]]),
    "two columns": pl.DataFrame({"k": [1, 1, 0] * 4, "name": LETTERS}),
    "two arrays": [np.array([1, 1, 0] * 4), np.array(LETTERS)],
}


@pytest.mark.parametrize("kind", KEYS)
def test_keys_of_any_kind_sort_save_and_predict(kind, tmp_path):
    x = np.arange(12.0)
    fits = fit_groups(x, x * np.tile([2, 3, 1], 4), KEYS[kind], statistics=True)
    fits.save(tmp_path / "fits.json")
    for each in (fits, fastreg.load(tmp_path / "fits.json"), pickle.loads(pickle.dumps(fits))):
        assert_allclose(each.to_frame()["x0"], [1, 2, 3])
        assert each.groups.tolist() == fits.groups.tolist()
        assert_allclose(each.predict(np.ones(12), KEYS[kind]), [2, 3, 1] * 4)


@pytest.mark.parametrize(
    "groups", [pl.Series(["a", None] * 4), pd.array([2**60 + 1, None] * 4, "Int64"), [1, NAN] * 4]
)
def test_a_missing_key(groups):
    x = np.arange(8.0)
    with pytest.raises(ValueError, match="groups has a missing value at row 1"):
        fit_groups(x, x, groups)
    assert fit_groups(x, x, groups, missing="drop").groups.tolist() == [groups[0]]
    assert fit_rolling(x, x, 2, groups=groups, missing="drop").n_obs.tolist() == [
        1,
        0,
        2,
        0,
        2,
        0,
        2,
        0,
    ]


def test_frames_label_the_results():
    frame = pd.DataFrame({"beta": [1.0, 2, 4], "y": [3, 5, 9], "stock": ["A"] * 3}, index=[7, 8, 9])
    table = fit_groups(frame[["beta"]], frame.y, frame.stock).to_frame()
    assert (table.index.name, list(table)) == ("stock", ["intercept", "beta", "n_obs"])
    assert fit_rolling(frame.beta, frame.y, 2).to_frame().beta[9] == pytest.approx(2)


def test_predictions_keep_their_digits_beside_timestamps(backend):
    x, y = 17 * 10**17 + np.arange(8), 3.0 * np.arange(8)
    assert_allclose(
        fit_groups(x, y, np.arange(8) % 2, backend=backend).predict(x, np.arange(8) % 2),
        y,
        atol=1e-12,
    )
    assert_allclose(fit_rolling(x, y, 3, backend=backend).predict(x)[2:], y[2:], atol=1e-12)


def test_the_average_is_fama_and_macbeths(rng):
    (X, y), month = problem(600, 2), np.arange(600) % 30
    fits = fit_groups(X, y, month)
    assert_allclose(fits.average().std_error, fits.theta_.std(axis=0, ddof=1) / 30**0.5)
    gaps, summary = abs(np.subtract.outer(*[np.arange(30)] * 2)), fits.average(lags=3)
    deviations = fits.theta_ - summary.coef
    assert_allclose(
        summary.std_error**2, np.diag(deviations.T @ (1 - gaps / 4).clip(0) @ deviations) / 30 / 29
    )
    assert summary.df_residual == 29


@pytest.mark.parametrize(
    ("cause", "call"),
    [
        ("y has a NaN.* row 1", lambda x, **k: fit_rolling(x, [1, NAN, 2], 2, **k)),
        (
            "X has infinity.* row 2",
            lambda x, **k: fit_groups([1, NAN, np.inf], x, x, missing="drop", **k),
        ),
        ("negative weight", lambda x, **k: fit_groups(x, x, x, sample_weight=[1, -1, 1], **k)),
        ("one target", lambda x, **k: fit_groups(x, np.c_[x, x], x, **k)),
        ("for each of the 3 rows", lambda x, **k: fit_groups(x, x, [1, 2], **k)),
        ("can be sorted", lambda x, **k: fit_groups(x, x, [1, "a", 2], **k)),
        (
            "indexes of X and groups",
            lambda x, **k: fit_groups(pd.Series(x), x, pd.Series(x)[::-1], **k),
        ),
        ("needs dates", lambda x, **k: fit_rolling(x, x, dt.timedelta(1), time=x, **k)),
        ("min_rows is 3", lambda x, **k: fit_rolling(x, x, 2, min_rows=3, **k)),
        ("window must be at least 1", lambda x, **k: fit_rolling(x, x, 0, **k)),
        ("for the group 2", lambda x, **k: fit_groups(x, x, [1] * 3, **k).predict(x, [1, 2, 1])),
    ],
)
def test_bad_input(backend, cause, call):
    with pytest.raises((ValueError, TypeError), match=cause):
        call(np.array([1.0, 2, 4]), backend=backend)


@pytest.mark.parametrize(
    "column", [pl.Series, pd.Series, pa.array, lambda v: pa.array(v, pa.large_string())]
)
def test_much_text_of_every_length(backend, rng, column):
    words = [None, *("é" * (k % 23) + str(k // 23) * (k > 22) for k in range(2000))]
    codes = np.tile(rng.permutation(len(words)), 2)[: 300 if backend == "numpy" else None]
    labels = column(["cut off"] + [words[code] for code in codes])[1:]
    fits = fit_groups(np.empty((len(codes), 0)), codes, labels, missing="drop", backend=backend)
    assert fits.groups.tolist() == sorted({words[code] for code in codes} - {None})
    assert [words[round(mean)] for mean in fits.intercept_] == fits.groups.tolist()
