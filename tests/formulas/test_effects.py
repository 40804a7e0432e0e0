"""Absorbed effects equal their dummies."""

import json
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from fastreg import RankWarning, ols
from fastreg._effects import iteration
from oracle import Exact
from panels import assert_matches, dummies, panel, ring, textbook

HARD = {"ring": lambda: ring(3000, 401), "low mobility": lambda: panel(400, 8, 150, moves=0.12)}


def test_public_panels(data, backend):
    for case in json.loads((data / "panel/expected.json").read_text()):
        path = data / "panel" / case["file"]
        for source in (pd.read_csv(path), path):
            summary = ols(case["formula"], source, backend=backend, **case["options"]).summary()
            assert (summary.names, summary.n_obs) == (list(case["coef"]), case["n_obs"])
            assert_allclose(summary.coef, list(case["coef"].values()), 1e-10)
            assert_allclose(summary.std_error, list(case["std_error"].values()), 1e-9)
            assert summary.test(f"`{summary.names[-1]}`").df_den == case["df"]
            for name in {"within_r2", "first_stage_f"} & set(case):
                assert_allclose(getattr(summary, name), case[name], 1e-9)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "effects", ["worker", "year worker", "worker firm year", "firm^year worker"]
)
def test_effects_equal_their_dummies(backend, effects, weights):
    frame = panel(firms=4).sample(frac=0.9, random_state=0)
    model = ols(f"y ~ x + z | {effects.replace(' ', '+')}", frame, weights=weights, backend=backend)
    w = frame.w if weights else np.ones(len(frame))
    expected, summary = (
        textbook(frame[["x", "z"]], frame.y, dummies(frame, *effects.split()), w),
        model.summary(),
    )
    assert_matches(summary, expected.coef, expected.classical())
    assert_allclose(model.residuals(frame), expected.residuals, atol=1e-8)
    total = w @ (frame.y - np.average(frame.y, weights=w)) ** 2
    assert_allclose([summary.r2, model.score(frame)], 1 - w @ expected.residuals**2 / total)
    assert summary.df_residual == len(frame) - expected.k


def without_singletons(frame, effects):
    while (alone := np.any([~frame.duplicated(name, keep=False) for name in effects], 0)).any():
        frame = frame[~alone]
    return frame


@given(st.integers(0, 10**6), st.integers(2, 60), st.floats(0, 1), st.floats(0.4, 1))
def test_any_two_effects_with_their_singletons_and_components(seed, firms, moves, share):
    frame = panel(50, 5, firms, seed, moves).sample(frac=share, random_state=seed)
    kept = without_singletons(frame, ["worker", "firm"])
    assume(len(kept) > 20)
    expected = textbook(kept[["x"]], kept.y, dummies(kept, "worker", "firm"), kept.w)
    assume(len(kept) > expected.k + 1)
    model = ols("y ~ x | firm + worker", frame, weights="w")
    assert_matches(model.summary(), expected.coef, expected.classical())
    assert model.n_dropped == len(frame) - len(kept) == np.isnan(model.residuals(frame)).sum()
    assert bool(model.notes) == bool(model.n_dropped)


@pytest.mark.parametrize("design", HARD)
def test_a_hard_design_escalates_by_itself(backend, design, monkeypatch):
    frame = without_singletons(HARD[design](), ["worker", "firm"])
    monkeypatch.setattr(iteration, "MAX_STEPS", 60)
    model = ols("y ~ x + z | worker + firm + year", frame, backend=backend)
    residuals = pd.Series(model.residuals(frame), frame.index)
    for name in ("worker", "firm", "year"):
        assert abs(residuals.groupby(frame[name]).sum()).max() < 1e-7
    assert abs(residuals @ frame[["x", "z"]]).max() < 1e-6


def test_effects_that_do_not_converge_warn(monkeypatch):
    monkeypatch.setattr(iteration, "MAX_STEPS", 3)
    with pytest.warns(fastreg.ConvergenceWarning):
        ols("y ~ x | worker + firm + year", HARD["ring"]())


@pytest.mark.parametrize("options", [{}, {"weights": "w", "cluster": "worker"}])
@pytest.mark.parametrize("design", HARD)
def test_an_absorbed_term_is_flagged_alone(design, options, rng):
    frame = HARD[design]()
    frame["both"] = rng.normal(size=500)[frame.worker] + rng.normal(size=500)[frame.firm]
    with pytest.warns(RankWarning, match="absorb 'both', so") as caught:
        model = ols("y ~ x + both + z | worker + firm + year", frame, **options)
    summary, without = model.summary(), ols("y ~ x + z | worker + firm + year", frame, **options)
    assert len(caught) == 1
    assert_allclose(model.coef_, np.insert(without.coef_, 1, np.nan), 1e-8)
    assert_allclose(summary.std_error, np.insert(without.summary().std_error, 1, np.nan), 1e-7)
    assert_allclose(model.predict(frame), without.predict(frame), atol=1e-6)


def test_terms_that_differ_by_an_effect_are_dependent():
    frame = panel().assign(twin=lambda f: f.x + 1e3 * np.sin(f.worker) + np.cos(f.firm))
    with pytest.warns(RankWarning, match="dependent: 'x', 'twin'"):
        model = ols("y ~ x + twin + z | worker + firm", frame)
    assert_allclose(model.coef_[2], ols("y ~ x + z | worker + firm", frame).coef_[1], 1e-8)


@pytest.mark.parametrize(
    ("x_unit", "unit"), [(1e-7, 1), (1, 1e-4), (1e150, 1e-100), (1e-170, 1e100)]
)
def test_units_change_no_t_value(x_unit, unit):
    frame, formula = HARD["low mobility"](), "y ~ x + z | worker + firm + year"
    scaled = frame.assign(x=frame.x * x_unit * unit, z=frame.z * unit, y=frame.y * unit)
    found, expected = (ols(formula, each, cluster="worker").summary() for each in (scaled, frame))
    assert_allclose(
        [*found.t, found.r2, found.within_r2], [*expected.t, expected.r2, expected.within_r2], 1e-8
    )


@pytest.mark.parametrize("offset", ["1.7e12", "1e11 * sin(firm)", "1e6 * cos(worker)"])
def test_a_column_that_the_effects_nearly_absorb_keeps_its_digits(offset):
    frame, formula = ring(3000, 401), "y ~ x + z | worker + firm"
    shift = np.round(frame.eval(offset))
    frame["x"] = np.round(frame.x * 256) / 256
    found, expected = (
        ols(formula, each).summary() for each in (frame.assign(x=frame.x + shift), frame)
    )
    assert_matches(found, expected.coef, expected.vcov)


def test_a_column_that_a_later_effect_nearly_absorbs_keeps_its_digits(backend):
    frame = panel(12, 4, 3).assign(x=lambda f: f.x + 1e12 * np.cos(f.firm))
    exact = Exact(
        np.c_[frame.x, dummies(frame, "worker")[:, 1:], dummies(frame, "firm")[:, 1:]], frame.y
    )
    assert_allclose(
        ols("y ~ x | worker + firm", frame, backend=backend).coef_, exact.theta[1], 1e-10
    )


def test_columns_that_are_already_within():
    frame = panel()
    for name in ("worker", "year"):
        frame[["x", "y"]] -= frame.groupby(name)[["x", "y"]].transform("mean")
    assert_allclose(ols("y ~ x | worker + year", frame).coef_, fastreg.fit(frame.x, frame.y).coef_)


def test_an_exact_answer_in_integers(backend):
    data = {"y": [1, 3, 2, 7, 5, 9, 4], "x": [0, 1, 0, 2, 1, 3, 8], "g": [5, 5, 6, 6, 7, 7, 8]}
    model, slope = ols("y ~ x | g", data, backend=backend), Fraction(20, 9)
    assert_allclose(model.coef_, [float(slope)], 1e-15)
    assert model.effects() == {
        "g": pytest.approx({5: 2 - slope / 2, 6: 4.5 - slope, 7: 7 - 2 * slope})
    }
    assert np.isnan(model.predict(data)).tolist() == [False] * 6 + [True]
    with pytest.raises(ValueError, match="the effect 'g' has '9', which the fit never saw"):
        model.predict({"x": 1, "g": 9})
    with pytest.raises(ValueError, match="no intervals"):
        model.predict_interval(data)


def test_levels_that_no_rows_connect_have_no_prediction():
    frame = panel().assign(firm=lambda f: f.firm + 8 * (f.worker >= 30))
    model = ols("y ~ x | worker + firm", frame)
    assert model.effects()["firm"][0] == model.effects()["firm"][8] == 0
    with pytest.warns(RankWarning, match="1 rows join levels"):
        assert np.isnan(model.predict({"x": 0, "worker": 0, "firm": [1, 9]})).tolist() == [
            False,
            True,
        ]


def test_a_gap_in_a_combined_effect_and_a_zero_weight_drop_the_row():
    frame = panel(firms=3).astype({"firm": float})
    frame.loc[4, "firm"], frame.loc[9, "w"] = np.nan, 0
    found, expected = (
        ols("y ~ x + C(year):z | firm^year", each, weights="w")
        for each in (frame, frame.drop([4, 9]))
    )
    assert_allclose(found.summary().t, expected.summary().t)
    assert np.flatnonzero(np.isnan(found.residuals(frame))).tolist() == [4, 9]


def test_any_count_of_threads_gives_the_same_bits():
    frame = panel(20_000, 8, 6000, moves=0.1)
    fits = [
        ols("y ~ x + z | worker + firm + year", frame, cluster="firm", n_jobs=k).summary()
        for k in (1, 3)
    ]
    assert_array_equal(*([*fit.coef, *fit.std_error] for fit in fits))


def test_refusals():
    with pytest.raises(ValueError, match="every row is a singleton"):
        ols("y ~ x | worker^year", panel())
