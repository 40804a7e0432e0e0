"""Each route keeps its promise against exact arithmetic, or warns. Every one of them is reached."""

import re
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastreg
from oracle import Exact, ExactElastic, ExactPanel, exact, exact_errors, inverse
from panels import dummies, panel
from routes import ROUTES, taking, unless_flagged

SEEDS = range(16)


@cache
def sample(seed, rows=18, n=3):
    """Return X, y and weights, over dtypes, likeness, offsets, units and noise."""
    rng = np.random.default_rng(seed)
    dtype, alike, offset = [
        ("f8", 0, 0),
        ("f4", 1, 10),
        ("f8", 5, 1e3),
        ("i8", 0, 1e8),
        ("f8", 0, 1e7),
        ("f8", 9, 0),
        ("f8", 2, 0),
        ("i8", 3, 0),
    ][seed % 8]
    X = rng.normal(size=(rows, n))
    X[:, 1] = X[:, 0] + 10.0**-alike * X[:, 1]
    y = X @ rng.normal(size=n) + [1, 1, 1e-9][seed % 3] * rng.normal(size=rows)
    X = (X + offset) * (1e9 if dtype == "i8" else 10.0 ** rng.integers(-4, 5, n))
    weights = 10.0 ** rng.uniform(-2, 2, rows) if seed >= 8 else None
    return X.astype(dtype), y * 10.0 ** rng.integers(-4, 5), weights


@cache
def truth(seed, rows=18, n=3, alpha=0):
    return Exact(*sample(seed, rows, n), alpha=alpha)


def linear(X, y, w):
    return fastreg.LinearRegression().fit(X, y, w)


def one_of(fits, place):
    return SimpleNamespace(coef_=fits.coef_[place], intercept_=fits.intercept_[place])


def streamed_group(X, y, w):
    X, y, w, keys = (None if v is None else da.from_array(v, 7) for v in (X, y, w, 0 * y))
    return one_of(fastreg.fit_groups(X, y, keys, sample_weight=w), 0)


TALL = {
    **dict.fromkeys(["small", "float64 sums", "refined", "whitened"], linear),
    **dict.fromkeys(["precise sums", "pivoted", "conjugate gradients"], linear),
    "sparse sums": lambda X, y, w: linear(sparse.csr_array(X), y, w),
    "groups": lambda X, y, w: one_of(fastreg.fit_groups(X, y, 0 * y, sample_weight=w), 0),
    "streamed groups": streamed_group,
    "projections": lambda X, y, w: one_of(fastreg.fit_targets(X, y, sample_weight=w), 0),
    "windows": lambda X, y, w: one_of(fastreg.fit_rolling(X, y, sample_weight=w), -1),
}


def check_each(route, error_of, promise=1e-9, least_sure=8):
    """`error_of` takes a seed, and returns None if the fit gave a warning."""
    with taking(route):
        errors = {seed: error for seed in SEEDS if (error := error_of(seed)) is not None}
    assert len(errors) >= least_sure
    assert {seed: error for seed, error in errors.items() if not error <= promise} == {}


@pytest.mark.parametrize("route", TALL)
def test_least_squares(route):
    def error_of(seed):
        model = unless_flagged(lambda: TALL[route](*sample(seed)))
        return model and truth(seed).error(model)

    check_each(route, error_of)


@pytest.mark.parametrize("route", ["wide", "precise wide", "conjugate gradients"])
def test_ridge_on_wide_rows(route):
    def error_of(seed):
        alpha = 10.0 ** (seed % 5 - 3)
        model = unless_flagged(lambda: fastreg.Ridge(alpha).fit(*sample(seed, 5, 7)))
        return model and truth(seed, 5, 7, alpha).error(model)

    check_each(route, error_of, least_sure=2)


def test_ridge_in_float32():
    def error_of(seed):
        X, y, w = sample(seed)
        X, alpha = X.astype("f4"), 10.0 ** (seed % 5 - 3)
        model = unless_flagged(lambda: fastreg.Ridge(alpha).fit(X, y, w))
        return model and Exact(X, y, w, alpha=alpha).error(model)

    check_each("float32 sums", error_of)


@pytest.mark.parametrize("route", ["active set", "working set", "proximal steps"])
@pytest.mark.parametrize("ratio", [1, 0.5])
def test_the_elastic_net(route, ratio):
    def error_of(seed):
        X, y, w = sample(seed)
        alpha = float(np.median(X.std(axis=0)) * y.std() / 20)
        net = fastreg.ElasticNet(alpha, l1_ratio=ratio, max_iter=2000)
        if model := unless_flagged(lambda: net.fit(X, y, w)):
            l1, l2 = alpha * ratio, alpha * (1 - ratio)
            return ExactElastic(X, y, w, l1=l1, l2=l2, guess=model.coef_).error(model)

    check_each(route, error_of)


def test_descent():
    def error_of(seed):
        model = unless_flagged(lambda: fastreg.GradientDescent().fit(*sample(seed)))
        return model and truth(seed).error(model)

    check_each("descent", error_of, 1e-6, 4)


def frame_of(seed, rows):
    X, y, w = sample(seed, rows)
    return pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=y, w=1.0 if w is None else w)


def test_sums_by_level():
    def error_of(seed):
        frame = frame_of(seed, 18).assign(g=np.arange(18) % 5)
        if model := unless_flagged(lambda: fastreg.ols("y ~ a + b + C(g)", frame, weights="w")):
            X = np.hstack([exact(frame[["a", "b"]]), exact(dummies(frame, "g")[:, 1:])])
            return Exact(X, frame.y, frame.w).error(model)

    check_each("sums by level", error_of)


@pytest.mark.parametrize(
    ("route", "cov"),
    [("classical errors", "classical"), ("float64 sandwich", "HC1"), ("precise sandwich", "HC3")],
)
def test_standard_errors(route, cov):
    def error_of(seed):
        X, y, w = sample(seed)
        rows = {"X": X, "y": y, "sample_weight": w}
        if summary := unless_flagged(lambda: linear(X, y, w).summary(cov=cov, **rows)):
            return abs(summary.std_error / exact_errors(X, y, w, cov) - 1).max()

    check_each(route, error_of, 1e-8)


def test_wald_tests():
    def error_of(seed):
        X, y, w = sample(seed)
        right = truth(seed)
        R = X.std(axis=0, dtype=float) * [1, 1, 0]
        variance = exact(R) @ inverse(right.gram) @ exact(R) * right.rss / 14
        q = float(exact(R) @ right.slopes) + 2 * float(variance) ** 0.5
        f = (exact(R) @ right.slopes - exact(q)) ** 2 / variance
        if test := unless_flagged(lambda: linear(X, y, w).summary().test(np.r_[0, R], q)):
            return abs(test.f / float(f) - 1)

    check_each("Wald test", error_of, 1e-6)


@cache
def panel_and_truth(seed, effects, is_instrumented):
    frame = frame_of(seed, 24).join(panel(6, 4, 3, seed)[["worker", "firm", "year"]])
    frame["y"] += frame.y.std() * 10.0 ** (seed % 4 * 2) * frame.worker
    D = dummies(frame, *effects) if effects else np.ones((24, 1))
    if is_instrumented:
        right = ExactPanel(frame[["a", "c"]], frame.y, D, frame.w, frame[["b", "c"]])
    else:
        right = ExactPanel(frame[["a", "b", "c"]], frame.y, D, frame.w)
    return frame, right


@pytest.mark.parametrize(
    ("route", "effects", "is_instrumented"),
    [
        ("effects", ("worker",), False),
        ("effects by difference", ("worker", "firm"), False),
        ("small effects", ("worker", "firm"), False),
        ("precise effects", ("worker", "firm"), False),
        ("effects on a core", ("worker", "firm"), False),
        ("effects with a factor", ("worker", "firm"), False),
        ("two stages", (), True),
        ("two stages", ("worker", "firm"), True),
    ],
)
def test_effects_and_instruments_equal_explicit_dummies(route, effects, is_instrumented):
    parts = ["y ~ c" if is_instrumented else "y ~ a + b + c", " + ".join(effects) or "0"]
    formula = " | ".join([*parts, "a ~ b"] if is_instrumented else parts)

    def error_of(seed):
        frame, right = panel_and_truth(seed, effects, is_instrumented)
        cov = ["classical", "HC1"][seed % 2]
        if model := unless_flagged(lambda: fastreg.ols(formula, frame, weights="w", cov=cov)):
            summary = model.summary()
            assert summary.df_residual == right.df
            if "perfect" not in str(summary):
                assert_allclose(summary.std_error[-len(model.coef_) :], right.errors[cov], 1e-7)
            return right.error(model.coef_)

    check_each(route, error_of, 1e-8, 12)


@pytest.mark.parametrize("effects", [(), ("worker", "firm")])
def test_models_that_share_their_sums(effects):
    formula = f"c(y, I(y*y)) ~ a + b + csw0(c) | {' + '.join(effects) or 0}"

    def error_of(seed):
        frame, right = panel_and_truth(seed, effects, False)
        if models := unless_flagged(lambda: fastreg.ols_many(formula, frame, weights="w")):
            return right.error(models["y, + c"].coef_)

    check_each("shared sums", error_of, 1e-8 if effects else 1e-9)


def test_effects_with_slopes():
    def error_of(seed):
        frame = panel_and_truth(seed, ("worker",), False)[0]
        trends = dummies(frame, "worker") * frame[["year"]].to_numpy()
        D = np.c_[dummies(frame, "worker", "firm"), trends]
        if model := unless_flagged(
            lambda: fastreg.ols("y ~ a + b + c | worker[year] + firm", frame, weights="w")
        ):
            return ExactPanel(frame[["a", "b", "c"]], frame.y, D, frame.w).error(model.coef_)

    check_each("effects with slopes", error_of, 1e-8, 6)


def test_the_jackknife():
    def error_of(seed):
        X, y, w = sample(seed)
        cluster = np.arange(18) % 4
        rows = {"X": X, "y": y, "sample_weight": w, "cluster": cluster}
        if summary := unless_flagged(lambda: linear(X, y, w).summary(cov="CR3", **rows)):
            kept = [cluster != g for g in range(4)]
            moves = [
                Exact(X[k], y[k], None if w is None else w[k]).slopes - truth(seed).slopes
                for k in kept
            ]
            return abs(
                summary.std_error[1:] ** 2 / (0.75 * (np.array(moves, float) ** 2).sum(0)) - 1
            ).max()

    check_each("jackknife", error_of, 1e-7)


def test_every_route_is_tested_here_and_listed_in_the_docs():
    text = Path(__file__).read_text()
    assert [name for name in ROUTES if f'"{name}"' not in text] == []
    page = (Path(__file__).parents[2] / "docs/accuracy.md").read_text(encoding="utf-8")
    table = page.partition("## Routes")[2].partition("\n## ")[0]
    assert set(re.findall(r"(?m)^\| ([^|]+?) \|", table)) - {"route"} == set(ROUTES)
