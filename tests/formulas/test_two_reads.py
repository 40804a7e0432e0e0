"""The shortcuts of absorbing: sums by difference, small effects, stayers, cores, few cells."""

from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastreg import ConvergenceWarning, RankWarning, ols
from fastreg._base import thresholds
from fastreg._effects import absorbing, iteration, within
from oracle import ExactPanel
from panels import assert_matches, dummies, panel, textbook
from sources import in_small_parts, source_of

LOWERED = {
    "as they are": {},
    "no border": {"BORDER_LEVELS": 0},
    "a border of the year alone": {"BORDER_LEVELS": 6},
    "by effect": {"FEW_CELLS": 0},
    "no core, in pieces": {"PAIRS_PER_LEVEL": 0, "BORDER_LEVELS": 10, "SLICE_ROWS": 50},
    "always a core": {"PAIRS_PER_LEVEL": 1000, "BORDER_LEVELS": 10},
}


@pytest.fixture(autouse=True)
def not_small(monkeypatch):
    monkeypatch.setattr(thresholds, "FREE_PRECISION", 0)


@cache
def design(name):
    frame = panel(150, 6, 70, moves=0.3 if name == "stayers" else 1)
    frame = frame.assign(sex=frame.index % 2, region=frame.firm % 4, shift=frame.index % 7)
    if name in ("unbalanced", "shuffled"):
        frame = frame.sample(frac=0.9 if name == "unbalanced" else 1, random_state=0)
    return frame[frame.duplicated("firm", keep=False)]


@cache
def by_dummies(effects, name, weights):
    frame = design(name)
    w = frame.w if weights else np.ones(len(frame))
    return textbook(frame[["x", "z"]], frame.y, dummies(frame, *effects.split()), w)


@pytest.mark.parametrize("lowered", LOWERED)
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("name", ["balanced", "unbalanced", "shuffled", "stayers"])
@pytest.mark.parametrize(
    "effects", ["worker year", "worker firm year", "year region shift", "worker firm region year"]
)
def test_every_shortcut_equals_the_dummies(effects, name, weights, lowered, monkeypatch):
    for threshold, value in LOWERED[lowered].items():
        monkeypatch.setattr(thresholds, threshold, value)
    frame = design(name)
    right = by_dummies(effects, name, weights)
    formula = f"y ~ x + z | {effects.replace(' ', '+')}"
    with mock.patch.object(within, "sum_source", side_effect=AssertionError("a second read")):
        model = ols(formula, frame, weights=weights, cov="HC1")
    assert_matches(model.summary(), right.coef, right.hc1())
    assert_allclose(model.residuals(frame), right.residuals, atol=1e-8)


@cache
def nearly_explained(effects, power, column):
    frame = panel(8, 4, 3, seed=power).assign(region=lambda f: f.worker % 2)
    frame[column] += 10.0**power * sum(np.sin(frame[name]) for name in effects.split())
    return frame, ExactPanel(frame[["x", "z"]], frame.y, dummies(frame, *effects.split()), frame.w)


@pytest.mark.parametrize("effects", ["worker", "worker year", "worker firm year", "region year"])
@pytest.mark.parametrize("power", [0, 1, 2, 3, 4, 6, 9])
@pytest.mark.parametrize("column", ["x", "y"])
def test_effects_that_explain_nearly_all_of_a_column(backend, effects, power, column):
    frame, right = nearly_explained(effects, power, column)
    formula = f"y ~ x + z | {effects.replace(' ', '+')}"
    model = ols(formula, frame, weights="w", backend=backend)
    assert right.error(model.coef_) < 1e-8
    assert_allclose(model.summary().std_error, right.errors["classical"], 1e-7)


@pytest.mark.parametrize("scale", [1, 30, 1e3])
def test_many_repeats_of_a_few_rows(scale):
    """Their rounding errors all go one way, which is the worst case for a difference."""
    few = panel(4, 3, 2).assign(x=lambda f: f.x + scale * (f.worker + f.year % 2) / 3)
    right = ExactPanel(few[["x", "z"]], few.y, dummies(few, "worker", "year"), np.ones(12))
    many = few.loc[few.index.repeat(40_000)]
    assert right.error(ols("y ~ x + z | worker + year", many).coef_) < 1e-9


def test_small_effects_need_no_iteration():
    frame = design("unbalanced")
    with mock.patch.object(absorbing.Absorber, "_iterate", side_effect=AssertionError):
        ols("y ~ x | worker + year + region + shift", frame)


def chain(firms, rng):
    """Each firm has two workers, one of whom moves on to the next. No graph iterates worse."""
    worker, year = np.divmod(np.arange(8 * firms), 4)
    moved = (worker % 2) * (year > rng.integers(0, 3, 2 * firms)[worker])
    frame = panel(2 * firms, 4, 2).assign(worker=worker, year=year)
    return frame.assign(firm=np.minimum(worker // 2 + moved, firms - 1))


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("effects", ["worker + firm", "worker + firm + year + region"])
@pytest.mark.parametrize("scale", [1, 1e4])
def test_a_chain_of_firms_needs_no_iteration(backend, rng, effects, weights, scale):
    frame = chain(900, rng).assign(region=lambda f: f.firm // 300)
    frame["y"] = 2 * frame.x - frame.z + scale * (np.sqrt(frame.firm) + np.sin(frame.worker))
    with mock.patch.object(absorbing.Absorber, "_iterate", side_effect=AssertionError):
        model = ols(f"y ~ x + z | {effects}", frame, weights=weights, backend=backend)
    assert_allclose(model.coef_, [2, -1], 1e-9)
    assert_allclose(model.residuals(frame), 0, atol=1e-9 * scale)


@pytest.mark.parametrize("small", ["", "year", "region", "year region", "nearly"])
@pytest.mark.parametrize("moves", [0.02, 0.1, 0.3])
def test_a_sparse_graph_with_effects_nested_in_it(backend, small, moves):
    frame = panel(120, 6, 80, moves=moves).assign(region=lambda f: f.firm % 4)
    frame = frame[frame.duplicated("firm", keep=False)]
    frame["nearly"] = frame.region.where(frame.index != frame.index[7], (frame.region + 1) % 4)
    frame["w"] **= 4
    effects = ["worker", "firm", *small.split()]
    right = textbook(frame[["x", "z"]], frame.y, dummies(frame, *effects), frame.w)
    model = ols(f"y ~ x + z | {'+'.join(effects)}", frame, weights="w", backend=backend)
    assert_allclose(model.coef_, right.coef, 1e-9)
    assert_allclose(model.residuals(frame), right.residuals, atol=1e-7)


def with_known_residuals(frame, rng, spread):
    """Each row comes twice, with opposite x and errors, so no effect can explain any of those."""
    frame = frame.assign(w=spread ** rng.random(len(frame)))
    x, e = rng.integers(-200, 200, (2, len(frame)))
    frame = pd.concat([frame.assign(x=x, e=e), frame.assign(x=-x, e=-e)], ignore_index=True)
    slope = (frame.w * frame.x) @ frame.e / ((frame.w * frame.x) @ frame.x)
    effects = frame.worker % 97 + frame.firm % 89
    return frame.assign(
        y=frame.e + effects, x=frame.x - effects, e=frame.e - slope * frame.x, fixed=effects
    ), slope


@pytest.mark.parametrize("spread", [1, 9e5, 1e7, 1e12])
@pytest.mark.parametrize("pairs", [0, 100])
def test_light_movers_among_heavy_stayers(rng, monkeypatch, spread, pairs):
    monkeypatch.setattr(thresholds, "PAIRS_PER_LEVEL", pairs)
    frame, slope = with_known_residuals(panel(10_000, 2, 2000, moves=0.15), rng, spread)
    with pytest.warns(RankWarning, match="absorb 'fixed'"):
        model = ols("y ~ x + fixed | worker + firm", frame, weights="w")
    assert_allclose(model.coef_, [slope, np.nan], atol=1e-12)
    assert_allclose(model.residuals(frame), frame.e, atol=1e-5)


def test_an_iteration_that_fails_does_not_call_a_term_absorbed(rng, monkeypatch):
    monkeypatch.setattr(thresholds, "PAIRS_PER_LEVEL", 0)
    monkeypatch.setattr(iteration, "MAX_STEPS", 1)
    frame = chain(300, rng).assign(x=lambda f: f.x + 10 * np.sin(f.firm))
    with pytest.warns(ConvergenceWarning):
        assert np.isfinite(ols("y ~ x | worker + firm", frame).coef_).all()


@pytest.mark.parametrize("moves", [0.1, 0.2])
def test_few_movers_among_many_firms_need_no_factor(monkeypatch, moves):
    """On a random graph it would cost far more than the steps that it saves."""
    monkeypatch.setattr(absorbing.Absorber, "_escalate", mock.Mock(side_effect=AssertionError))
    frame = panel(20_000, 10, 10_000, moves=moves)
    ols("y ~ x | worker + firm + year", frame)


def test_one_row_joins_two_blocks_of_small_effects():
    frame = panel(20_000, 4, 2)
    frame["year"] += 4 * (frame.worker >= 10_000)
    frame.loc[0, "year"] = 2007
    frame["y"] = 2 * frame.x + np.sqrt(frame.year - 1999)
    found = ols("y ~ x | worker + year", frame).effects()["year"]
    assert_allclose(list(found.values()), np.sqrt(np.arange(1, 9)) - 1, atol=1e-8)


def test_parts_that_are_summed_about_different_shifts(tmp_path, monkeypatch):
    frame = design("balanced").assign(x=lambda f: f.x + 100 + f.worker / 10)
    whole = ols("y ~ x + z | region + year", frame, cluster="firm").summary()
    in_small_parts(monkeypatch)
    found = ols("y ~ x + z | region + year", source_of("dask", frame, tmp_path), cluster="firm")
    assert_matches(found.summary(), whole.coef, whole.vcov)


@pytest.mark.parametrize("effects", ["worker + year", "worker + firm + year", "year + g + h"])
@pytest.mark.parametrize(("share", "firms"), [(1, 900), (0.9, 900), (1, 20_000)])
def test_the_same_bits_for_any_count_of_threads(native, effects, share, firms):
    frame = panel(30_000, 10, firms, moves=0.2).assign(
        g=lambda f: f.firm % 5, h=lambda f: f.worker % 3
    )
    frame = frame if share == 1 else frame.sample(frac=share, random_state=0)
    found = [
        ols(f"y ~ x + z | {effects}", frame, cluster="firm", n_jobs=n_jobs).summary()
        for n_jobs in (1, 2, 5)
    ]
    for other in found[1:]:
        assert_array_equal([other.coef, other.std_error], [found[0].coef, found[0].std_error])


def test_a_singleton_with_a_missing_value_is_counted_as_missing():
    frame = panel(3000, 6, 9)
    frame.loc[5, ["firm", "x"]] = 99, np.nan
    assert "1 in 'x'" in ols("y ~ x | worker + firm", frame).notes[0]
