"""Effects and instruments at their edges, against exact arithmetic or explicit dummies."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastreg import RankWarning, ols
from oracle import ExactPanel, exact
from panels import dummies, panel
from routes import unless_flagged

G = np.arange(600) % 30
X, U = np.random.default_rng(0).normal(size=(2, 600))


@pytest.mark.parametrize(
    "y",
    [
        np.where(G == 0, 1e8, 2 * X + U).astype("f4"),
        (48.85 + G + 2e-6 * (2 * X + U)).astype("f4"),
        17 * 10**17 + 10**12 * G + (200 * X + 100 * U).astype(int),
    ],
)
def test_the_response_is_never_absorbed(backend, y):
    table = {"y": y, "x": X, "g": G}
    found = ols("y ~ x | g", table, backend=backend).summary()
    less_firsts = (exact(y) - exact(y[G])).astype(float)  # It is exact, and changes no slope.
    expected = ols("y ~ x + C(g)", table | {"y": less_firsts}).summary()
    assert_allclose([found.coef[0], found.std_error[0]], [expected.coef[1], expected.std_error[1]])


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("dtype", ["i8", "f8", "f4"])
def test_terms_that_are_dependent_after_two_effects(seed, dtype):
    frame = panel(seed=seed, moves=0.3)
    rng = np.random.default_rng(seed)
    a = rng.integers(0, 50, len(frame))
    frame = frame.assign(
        a=a.astype(dtype), b=(a + rng.integers(0, 99, 8)[frame.firm]).astype(dtype)
    )
    with pytest.warns(RankWarning, match="'a', 'b'"):
        model = ols("y ~ a + b + x | worker + firm", frame)
    alone = ols("y ~ a + x | worker + firm", frame).summary()
    assert_allclose(model.coef_, [np.nan, np.nan, alone.coef[1]], 1e-7)
    assert_allclose(model.summary().estimate("a + b")[:2], alone.estimate("a")[:2], 1e-7)
    assert_allclose(model.summary().std_error, [np.nan, np.nan, alone.std_error[1]], 1e-7)


@pytest.mark.parametrize("effects", ["g", "g + h"])
def test_long_integers_lose_nothing_to_effects(backend, rng, effects):
    sent = 17 * 10**17 + rng.integers(0, 10**12, 600)
    recv = sent + rng.integers(0, 10**4, 600)
    table = {"sent": sent, "recv": recv, "g": G, "h": np.arange(600) % 7}
    table["y"] = (recv - sent) / 1e3 + U
    model = ols(f"y ~ sent + recv | {effects}", table, backend=backend)
    explicit = ols("y ~ sent + recv + C(g)" + (" + C(h)" if "h" in effects else ""), table)
    assert_allclose(model.coef_, explicit.coef_[:2], 1e-8)
    assert_allclose(model.summary().std_error, explicit.summary().std_error[1:3], 1e-7)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_instrumented", [False, True])
def test_extreme_weights(seed, is_instrumented):
    frame = panel(8, 4, 3, seed)
    rng = np.random.default_rng(seed)
    D = dummies(frame, "worker", "firm", "year")
    frame["w"] = 10.0 ** rng.integers(-8, 9, len(frame))
    for name in ("x", "y", "u"):
        frame[name] = (
            (frame[name] + 1e4 * D @ rng.normal(size=D.shape[1])).astype("f4").astype(float)
        )
    formula = (
        "y ~ 1 | worker + firm + year | x ~ u"
        if is_instrumented
        else "y ~ x | worker + firm + year"
    )
    right = ExactPanel(frame[["x"]], frame.y, D, frame.w, frame[["u"]] if is_instrumented else None)
    assert right.error(ols(formula, frame, weights="w").coef_) < 1e-8


@pytest.mark.parametrize("moved", [{"d": 17 * 10**14}, {"y": 17 * 10**17}, {"u": 17 * 10**17}])
@pytest.mark.parametrize("formula", ["y ~ x | d ~ u", "y ~ x | worker | d ~ u"])
def test_offsets_do_not_change_two_stage_least_squares(backend, formula, moved):
    frame = (panel() * 10).astype(int)
    options = {"cluster": "worker", "backend": backend}
    expected = ols(formula, frame, **options).summary()
    far = frame.assign(**{name: frame[name] + offset for name, offset in moved.items()})
    found = ols(formula, far, **options).summary()
    for name in ("coef", "std_error"):
        assert_allclose(getattr(found, name)[-2:], getattr(expected, name)[-2:], 1e-8)
    assert_allclose(found.first_stage_f, expected.first_stage_f, 1e-8)


@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_a_test_of_terms_that_nearly_cancel(rng, cov):
    gap = (X + 5e-7 * rng.normal(size=600)) - X
    table = {"x": X, "x2": X + gap, "gap": gap, "y": X + U}
    expected = ols("y ~ x + gap", table, cov=cov).summary().test("x = 0.9")
    found = unless_flagged(lambda: ols("y ~ x + x2", table, cov=cov).summary().test("x + x2 = 0.9"))
    assert_allclose(found.f, expected.f, 1e-6)


def test_an_undetermined_prediction_is_flagged():
    table = {"a": list("ppqppq"), "b": list("uvuuvu"), "y": [1, 5, 9, 2, 6, 11]}
    with pytest.warns(RankWarning):
        model = ols("y ~ a*b", table)
    assert_allclose(model.predict(table), [1.5, 5.5, 10] * 2)
    with pytest.warns(RankWarning, match="do not determine"):
        model.predict({"a": "q", "b": "v"})


def test_a_dot_says_what_it_leaves_out():
    model = ols("y ~ .", pd.DataFrame({"y": U, "x": X, "cyl": G}), cluster="cyl")
    assert model.summary().names == ["intercept", "x"]
    assert any("'cyl'" in note for note in model.notes)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x | g"])
@pytest.mark.parametrize("options", [{}, {"cluster": "g"}])
def test_the_estimator_is_a_view_of_the_model(formula, options):
    model = ols(formula, {"y": U, "x": X, "g": np.arange(len(X)) % 5}, **options)
    view = model.estimator
    assert view.summary().to_dict() == model.summary().to_dict()
    assert view.coef_ == model.coef_
    for fit in (view.fit, view.partial_fit):
        with pytest.raises(ValueError, match="cannot take more"):
            fit(X[:, None], X)
    if "|" in formula:
        with pytest.raises(ValueError, match="effects or cohorts, which it would leave out"):
            view.predict(X[:, None])
    else:
        assert_allclose(view.predict(X[:, None]), model.predict({"x": X}))
