"""Correlated columns are refined against the rows, within a bound that exact arithmetic checks."""

import pickle
from collections import Counter
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from fastreg._backends.native import Native
from fastreg._base import thresholds
from oracle import Exact, ExactElastic, exact_errors
from routes import unless_flagged
from samples import LAYOUTS


@pytest.fixture(autouse=True)
def lowered(monkeypatch):
    for name in ("FREE_PRECISION", "QUICK_PRECISION", "SINGLE_FEATURES"):
        monkeypatch.setattr(thresholds, name, 0)
    monkeypatch.setattr(thresholds, "SINGLE_FEATURES_PER_TARGET", 1)


@pytest.fixture
def reads(monkeypatch):
    """Counts the native backend's reads of many rows, by kind."""
    counts = Counter()

    def counting(name, kind_of):
        method = getattr(Native, name)

        def counted(self, rows, *others):
            if name == "combination_sums" or rows.n_rows > 500:
                counts[kind_of(*others)] += 1
            return method(self, rows, *others)

        monkeypatch.setattr(Native, name, counted)

    def of_sums(crossed, shift, precise, lower=None):
        if not crossed:
            return "targets"
        return "precise" if precise else "float64" if lower is None else "whitened"

    counting("sums", of_sums)
    counting("single_sums", lambda *_: "float32")
    counting("combination_sums", lambda *_: "sweep")
    return counts


@cache
def correlated(rows, features, condition, seed=0, noise=1.0, offset=3.0):
    rng = np.random.default_rng(seed)
    rotation = np.linalg.qr(rng.normal(size=(features, features)))[0]
    X = rng.normal(size=(rows, features)) * np.geomspace(1, 1 / condition, features) @ rotation
    X /= X.std(axis=0)
    y = 2 + X @ rng.normal(size=features) + noise * rng.normal(size=rows)
    return (X + offset) * 10.0 ** rng.uniform(-2, 2, features), y


def precisely(model, X, y, w=None):
    """The fit from double-double sums, which other tests hold to exact arithmetic."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(thresholds, "FREE_PRECISION", np.inf)
        return type(model)(**model.get_params()).fit(X, y, w)


def distance(model, other, X, y):
    sizes = X.std(axis=0, dtype=float)
    scale = np.maximum(y.std(axis=0), abs(other.coef_ * sizes).max(axis=-1))
    return (abs((model.coef_ - other.coef_) * sizes).max(axis=-1) / scale).max()


@given(
    seed=st.integers(0, 1000),
    condition=st.sampled_from([1e3, 1e4, 1e5, 1e6, 1e7]),
    noise=st.sampled_from([0, 1e-6, 1, 1e3]),
    offset=st.sampled_from([0, 3, 6e4, 1e6]),
    repeats=st.sampled_from([1, 700]),
    layout=st.sampled_from(["C", "Fortran", "strided"]),
    spread=st.sampled_from([None, 1, 6]),
    alpha=st.sampled_from([0, 0, 1e-9, 1e-3]),
)
def test_the_bound_covers_the_error(
    backend, seed, condition, noise, offset, repeats, layout, spread, alpha
):
    X, y = correlated(30, 6, condition, seed, noise, offset)
    w = None if spread is None else 10.0 ** np.random.default_rng(seed).uniform(0, spread, 30)
    truth = Exact(X, y, w, alpha=alpha)
    # Repeated rows repeat their rounding errors, which is the worst case for every sum.
    repeats = 1 if backend == "numpy" else 2 ** repeats.bit_length() // 2
    X, y, w = (v if v is None else v.repeat(repeats, 0) for v in (X, y, w))
    model = fastreg.Ridge(alpha * repeats, backend=backend)
    if unless_flagged(lambda: model.fit(LAYOUTS[layout](X), y, w)):
        kept = model._fit.sums.solved
        assert truth.error(model) <= (min(kept.solution.error + 1e-15, 1e-9) if kept else 1e-9)
    else:
        assert condition * offset >= 1e10  # The rounding of the values themselves is in doubt.


@pytest.mark.parametrize("condition", [1e4, 1e5, 1e6, 1e7])
@pytest.mark.parametrize("repeats", [1, 1024])
@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_standard_errors_keep_their_promise(native, condition, repeats, cov):
    X, y = correlated(30, 6, condition)
    factor = ((30 - 7) / (30 * repeats - 7)) ** 0.5
    expected = exact_errors(X, y, cov=cov) * factor
    X, y = X.repeat(repeats, 0), y.repeat(repeats)
    errors = fastreg.fit(X, y).summary(cov=cov, X=X, y=y).std_error
    assert_allclose(errors, expected, 1e-6 if cov == "classical" else 1e-8)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (10, {"float64": 1}),
        (1e4, {"float64": 1, "sweep": 1}),
        (1e5, {"float64": 1, "sweep": 1}),
        (1e7, {"float64": 1, "whitened": 1, "sweep": 1}),
    ],
)
@pytest.mark.parametrize("features", [50, 130])
def test_what_a_fit_reads(native, reads, features, condition, expected):
    X, y = correlated(20_000, features, condition)
    model = fastreg.fit(X, y)
    assert reads == expected
    assert_array_equal(fastreg.fit(X, y, n_jobs=3).theta_, model.theta_)
    right = precisely(model, X, y)
    assert distance(model, right, X, y) <= 1e-9
    assert_allclose(model.summary().std_error, right.summary().std_error, 1e-6)
    assert_allclose(model.influence(X, y).leverage, right.influence(X, y).leverage, 1e-6)


@pytest.mark.filterwarnings("ignore:the best alpha")
@pytest.mark.parametrize(
    "model",
    [
        fastreg.LinearRegression(fit_intercept=False),
        fastreg.LinearRegression(positive=True),
        fastreg.Ridge(1e-6),
        fastreg.Ridge(1e-6, fit_intercept=False),
        fastreg.Ridge([1e-6, 1e-4]),
        fastreg.Lasso(1e-9),
        fastreg.ElasticNet(1e-9, fit_intercept=False),
        fastreg.RidgeCV([1e-8, 1e-6]),
        fastreg.RidgeCV([1e-5, 1], cv=None, alpha_per_target=True),
    ],
    ids=repr,
)
def test_no_estimator_reads_correlated_rows_precisely(native, reads, model):
    X, y = correlated(6000, 20, 1e4)
    Y, w = np.c_[y, X[:, 3] + y[::-1]], 1.0 + np.arange(len(y)) % 3
    model.fit(X, Y, w)
    assert reads["precise"] == (1 if getattr(model, "cv", 5) is None else 0)
    assert distance(model, precisely(model, X, Y, w), X, Y) <= 1e-9


def test_the_lasso_is_refined_to_its_exact_minimum(backend):
    X, y = correlated(30, 5, 1e5)
    model = fastreg.Lasso(1e-9, backend=backend).fit(X, y)
    assert ExactElastic(X, y, l1=1e-9, guess=model.coef_).error(model) <= 1e-9


def test_a_ridge_is_judged_by_its_penalised_matrix(native, reads):
    X, y = correlated(6000, 20, 1e9)
    X = X / X.std(axis=0)
    model = fastreg.Ridge(10).fit(X, y)
    assert reads == {"float64": 1}
    assert distance(model, precisely(model, X, y), X, y) <= 1e-9


@pytest.mark.parametrize("effects", ["", " | g"])
def test_formulas_are_refined(native, reads, effects):
    X, y = correlated(6000, 20, 1e4)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y, g=np.arange(len(y)) % 7)
    terms = " + ".join(frame.columns[:20])
    model = fastreg.ols(f"y ~ {terms}{effects}", frame)
    assert not reads["precise"] and reads["sweep"] == 1
    design = np.c_[X, np.eye(7)[frame.g, 1:]] if effects else X
    right = precisely(fastreg.LinearRegression(), design, y)
    assert_allclose(model.coef_, right.coef_[:20], 1e-8)
    assert_allclose(model.summary().std_error[-20:], right.summary().std_error[1:21], 1e-6)


def test_dependent_columns_among_correlated_ones(native, reads):
    X, y = correlated(6000, 20, 1e4)
    X = np.c_[X, np.eye(4)[np.arange(len(y)) % 4]]
    with pytest.warns(fastreg.RankWarning, match="rank 23"):
        model = fastreg.fit(X, y)
        assert not reads["precise"]
        assert distance(model, precisely(model, X, y), X, y) <= 1e-9


@pytest.mark.parametrize("dtype", ["f4", "f2", "i2"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_ridge_on_narrow_values_is_summed_in_float32(native, reads, dtype, order, fit_intercept):
    X, y = correlated(5000, 100, 300, offset=0.1)
    X = (100 * X / X.std(axis=0)).astype(dtype, order=order)
    X[:, 7] = 3
    Y, w = np.c_[y, y[::-1]], np.arange(len(y)) % 3 / 3
    model = fastreg.Ridge(fit_intercept=fit_intercept).fit(X, Y, w)
    assert reads["float32"] == 1 and not reads["precise"]
    assert not (reads["float64"] and fit_intercept)
    right = precisely(model, X, Y, w)
    assert distance(model, right, X, Y) <= 1e-9
    assert_allclose(model.predict(X), right.predict(X), atol=1e-8)


@pytest.mark.parametrize("change", ["huge", "tiny", "ill conditioned", "light weights"])
def test_what_float32_cannot_sum_is_summed_in_float64(backend, change):
    X, y = correlated(30, 6, 1e6 if change == "ill conditioned" else 10)
    X = (X * [1, {"huge": 1e30, "tiny": 1e-30}.get(change, 1), 1, 1, 1, 1]).astype("f4")
    w = np.full(30, 1e-60 if change == "light weights" else 1.0)
    alpha = 1e-70
    model = fastreg.Ridge(alpha, backend=backend).fit(X, y, w)
    assert Exact(X, y, w, alpha=alpha).error(model) <= 1e-9


def test_a_bad_value_is_named_on_the_float32_route(backend):
    X, y = correlated(30, 6, 10)
    X = X.astype("f4")
    X[4, 2] = np.nan
    with pytest.raises(ValueError, match="NaN or missing value at row 4, column 2"):
        fastreg.Ridge(backend=backend).fit(X, y)


@pytest.mark.parametrize("condition", [1e4, 1e5, 1e7])
@pytest.mark.parametrize("later", ["the same rows", "another level", "other rows"])
@pytest.mark.parametrize("kind", ["least squares", "float32", "a smaller alpha"])
def test_rows_that_come_later_are_right_or_flagged(native, condition, later, kind):
    X, y = correlated(60, 6, condition)
    X = X.astype("f4") if kind == "float32" else X
    second = {
        "the same rows": (X[:30], y[:30]),
        "another level": (X[:30], y[:30] + 5),
        "other rows": (X[30:], y[30:]),
    }[later]
    alpha = 0 if kind == "least squares" else 2.0**-20
    model = fastreg.Ridge(1024 * alpha).fit(X[:30].repeat(1024, 0), y[:30].repeat(1024))
    alpha *= 2.0**-10 if kind == "a smaller alpha" else 2
    model = pickle.loads(pickle.dumps(model)).set_params(alpha=1024 * alpha)
    model.partial_fit(second[0].repeat(1024, 0), second[1].repeat(1024))
    if unless_flagged(lambda: model.coef_) is None:
        assert later != "the same rows" or kind != "least squares"
    else:
        truth = Exact(np.r_[X[:30], second[0]], np.r_[y[:30], second[1]], alpha=alpha)
        assert truth.error(model) <= 1e-9


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_roundings_add_in_squares(native, rng, dtype):
    rotation = np.linalg.qr(rng.normal(size=(256, 256)))[0]
    Z = rng.normal(size=(4000, 256))
    X = (Z * np.geomspace(1, 3e-3, 256) @ rotation + (0.5 if dtype == "f2" else 4000)).astype(dtype)
    y = Z.sum(axis=1) + rng.normal(size=4000)
    model = fastreg.fit(X, y)
    assert model.rank_ == 256
    assert distance(model, fastreg.fit(X.astype(float), y), X, y) <= 2e-9


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_shares_of_a_total_have_a_rounding_in_common(native, rng, dtype):
    X = rng.uniform(1, 2, (2000, 200)).astype(dtype)
    with pytest.warns(fastreg.RankWarning, match="rank 199"):
        fastreg.fit(X / X.sum(axis=1, keepdims=True), rng.normal(size=2000))


@pytest.mark.parametrize("divisor", [1e6, 2e7, 1e8, 1e9])
@pytest.mark.parametrize(
    "model", [fastreg.Lasso(1e-9), fastreg.Lasso(1e-6), fastreg.Ridge(1e-12, positive=True)]
)
def test_rounding_keeps_no_slope_out_of_the_active_set(model, divisor):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 1)) + rng.normal(size=(20_000, 3)) / divisor
    y = X @ [1, 2, 3]
    chunks = (fastreg.Moments.from_arrays(X[k::100], y[k::100]) for k in range(100))
    expected = model.fit_moments(sum(chunks)).coef_  # So few rows are summed in double-double.
    assert_allclose(model.fit(X, y).coef_, expected, atol=1e-8)
