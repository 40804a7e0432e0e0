"""Two-stage least squares."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastreg import RankWarning, ols
from panels import assert_matches, dummies, panel, textbook, with_ones

ERRORS = {
    "classical": ({}, lambda fit, frame: fit.classical()),
    "HC1": ({"cov": "HC1"}, lambda fit, frame: fit.hc1()),
    "cluster": ({"cluster": "firm"}, lambda fit, frame: fit.clustered(frame.firm)),
    "DK": ({"cov": "DK", "time": "year", "lags": 1}, lambda fit, frame: fit.lagged(1, frame.year)),
}


@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize("effects", ["", "| worker + year"])
def test_two_stages(backend, effects, errors):
    frame, (options, vcov) = panel(), ERRORS[errors]
    model = ols(f"y ~ x {effects} | d ~ u + v", frame, weights="w", backend=backend, **options)
    X, Z, D = with_ones(frame[["d", "x"]]), with_ones(frame[["x", "u", "v"]]), None
    if effects:
        X, Z, D = X[:, 1:], Z[:, 1:], dummies(frame, "worker", "year")
    second, first = textbook(X, frame.y, D, frame.w, Z), textbook(Z, frame.d, D, frame.w)
    summary, excluded = model.summary(), first.coef[-2:]
    assert_matches(summary, second.coef, vcov(second, frame))
    assert_allclose(
        summary.first_stage_f,
        [excluded @ np.linalg.solve(vcov(first, frame)[-2:, -2:], excluded) / 2],
        1e-7,
    )
    assert_allclose(model.residuals(frame), second.residuals, atol=1e-8)
    assert_allclose(summary.r2, model.score(frame))


def test_several_endogenous_terms_and_a_category_as_instrument():
    frame = panel()
    model = ols("y ~ 0 | d + x ~ u + C(firm)", frame)
    expected = textbook(frame[["d", "x"]], frame.y, Z=np.c_[frame.u, dummies(frame, "firm")])
    assert_matches(model.summary(), expected.coef, expected.classical())
    assert model.summary().first_stage_f.shape == (2,)


def test_units_and_offsets_change_no_t_value():
    frame = panel().round(3)
    moved = frame.assign(
        d=(frame.d + 1e6) * 1e-120, u=frame.u * 1e150, x=frame.x + 1e6, y=frame.y * 1e100
    )
    found, expected = (ols("y ~ x | d ~ u", each, cov="HC1").summary() for each in (moved, frame))
    assert_allclose(
        [*found.t[1:], *found.first_stage_f, found.r2],
        [*expected.t[1:], *expected.first_stage_f, expected.r2],
        1e-7,
    )


def test_absorbed_controls_and_repeated_instruments_leave_the_rest_right():
    frame = panel().assign(fixed=lambda f: np.sin(f.worker), again=lambda f: 2 * f.u - f.x)
    with pytest.warns(RankWarning, match="absorb 'fixed'"):
        found = ols("y ~ x + fixed | worker | d ~ u + again + x", frame, cluster="worker").summary()
    expected = ols("y ~ x | worker | d ~ u", frame, cluster="worker").summary()
    assert_allclose(
        [*found.t, *found.first_stage_f], [*expected.t, np.nan, *expected.first_stage_f]
    )


def test_weak_instruments_get_a_note():
    model = ols("y ~ x | d ~ w", panel())
    assert "instruments for 'd' are weak" in model.notes[0]
    assert "are weak" in repr(model.summary())
    assert not ols("y ~ x | d ~ u", panel()).notes


@pytest.mark.parametrize(
    "terms", ["1 | d + z ~ u", "x | d ~ x", "x | d ~ I(2*x)", "x | year | d ~ year"]
)
def test_too_few_instruments(terms):
    with pytest.raises(ValueError, match="fewer instruments"):
        ols(f"y ~ {terms}", panel())
