"""First stages are plain fits, and an Anderson-Rubin set ends where a plain test rejects."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastreg
from fastreg import ols
from panels import assert_matches, panel
from sources import KINDS, in_small_parts, source_of

ERRORS = [
    {},
    {"cov": "HC1", "weights": "w"},
    {"cluster": "worker"},
    {"cov": "DK", "time": "year", "lags": 1},
]


@pytest.fixture(scope="module")
def frame():
    frame = panel(60, 8)
    return frame.assign(noise=np.random.default_rng(3).normal(size=len(frame)))


def p_at(b, frame, instruments, effects, errors):
    reduced = ols(
        f"r ~ x + {instruments}{effects}", frame.assign(r=frame.y - b * frame.d), **errors
    )
    return reduced.summary().test(instruments.replace(" + ", ", ")).p


@pytest.mark.parametrize("errors", ERRORS, ids=str)
@pytest.mark.parametrize("effects", ["", " | worker + firm"])
def test_first_stages_are_plain_fits(frame, effects, errors):
    model = ols(f"y ~ x{effects} | d + z ~ u + v + noise", frame, **errors)
    assert list(model.first_stages) == ["d", "z"]
    for name, found in model.first_stages.items():
        expected = ols(f"{name} ~ x + u + v + noise{effects}", frame, **errors).summary()
        assert (found.names, found.df_test) == (expected.names, expected.df_test)
        assert_matches(found, expected.coef, expected.vcov)
        assert_allclose([found.r2, found.n_obs], [expected.r2, expected.n_obs])


@pytest.mark.parametrize("level", [0.9, 0.95])
@pytest.mark.parametrize("effects", ["", " | worker + firm"])
@pytest.mark.parametrize(
    ("instruments", "errors"), [("u + v", {}), *(("u", each) for each in ERRORS)], ids=str
)
def test_an_end_point_has_a_p_of_one_less_the_level(frame, instruments, errors, effects, level):
    model = ols(f"y ~ x{effects} | d ~ {instruments}", frame, **errors)
    ((low, high),) = model.anderson_rubin(frame, level)
    found = [p_at(b, frame, instruments, effects, errors) for b in (low, (low + high) / 2, high)]
    assert_allclose(found[::2], 1 - level, 1e-8)
    assert found[1] > 1 - level


def test_a_useless_instrument_leaves_the_set_unbounded(frame):
    model = ols("y ~ x | d ~ noise", frame)
    assert model.anderson_rubin(frame, 0.999) == [(-np.inf, np.inf)]
    assert "anderson_rubin" in str(model.summary())


def test_an_instrument_that_moves_y_alone_leaves_two_rays(frame):
    frame = frame.assign(y=frame.y + 2 * frame.noise)
    (below, low), (high, above) = ols("y ~ x | d ~ noise", frame).anderson_rubin(frame)
    assert (below, above) == (-np.inf, np.inf)
    assert_allclose([p_at(b, frame, "noise", "", {}) for b in (low, high)], 0.05, 1e-8)


def test_instruments_that_disagree_leave_it_empty(frame):
    frame = frame.assign(y=frame.y + 20 * frame.v - 10 * frame.u)
    assert ols("y ~ x | d ~ u + v", frame).anderson_rubin(frame) == []


@pytest.mark.parametrize("kind", KINDS)
def test_every_source_saves_and_loads(frame, tmp_path, monkeypatch, kind):
    formula = "y ~ x | firm | d ~ u"
    expected = ols(formula, frame, cluster="worker")
    in_small_parts(monkeypatch)
    ols(formula, source_of(kind, frame, tmp_path), cluster="worker").save(tmp_path / "model.json")
    loaded = fastreg.load(tmp_path / "model.json")
    assert_allclose(loaded.first_stages["d"].p, expected.first_stages["d"].p, 1e-6)
    found = loaded.anderson_rubin(source_of(kind, frame, tmp_path))
    assert_allclose(found, expected.anderson_rubin(frame))


@pytest.mark.parametrize(
    ("formula", "errors", "message"),
    [
        ("y ~ x", {}, "needs a model with instruments"),
        ("y ~ 1 | d + z ~ u + v", {}, "one endogenous term"),
        ("y ~ x | d ~ u + v", {"cov": "HC1"}, "takes one instrument"),
    ],
)
def test_refusals(frame, formula, errors, message):
    with pytest.raises(ValueError, match=message):
        ols(formula, frame, **errors).anderson_rubin(frame)


@pytest.mark.parametrize("column", ["y", "d", "u", "worker"])
def test_other_rows_are_refused(frame, column):
    model = ols("y ~ x | d ~ u", frame, cluster="worker")
    with pytest.raises(ValueError, match="rows"):
        model.anderson_rubin(frame.assign(**{column: np.roll(frame[column], 3)}))
