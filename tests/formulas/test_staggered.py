"""sunab is a weighted average of explicit cells."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg
from fastreg import ols
from panels import assert_matches, assert_same_model, dummies, panel, textbook
from sources import KINDS, in_small_parts, source_of

FORMULA = "y ~ x + sunab(cohort, year) | worker + year"


@pytest.fixture(scope="module")
def frame():
    frame = panel(60, 7)
    frame["cohort"] = np.array([2002, 2003, 2005, np.inf, np.inf])[frame.worker % 5]
    frame["y"] += (frame.year - frame.cohort + 1).clip(0) * (1 + frame.worker % 5)
    return frame.sample(frac=0.9, random_state=0).reset_index(drop=True)


def by_hand(frame, weights, ref=(-1,)):
    """Return the periods, the fit of x and the cells, and the matrix that gives x, periods, ATT."""
    relative = frame.year - frame.cohort
    is_cell = np.isfinite(relative) & ~relative.isin(ref)
    cells = sorted(set(zip(relative[is_cell], frame.cohort[is_cell], strict=True)))
    X = np.column_stack([(relative == k) & (frame.cohort == c) for k, c in cells])
    w = frame[weights] if weights else np.ones(len(frame))
    fit = textbook(np.c_[frame.x, X], frame.y, dummies(frame, "worker", "year"), w)
    k = np.array(cells)[:, 0]
    shares = np.array([*(k == each for each in np.unique(k)), k >= 0]) * (np.asarray(w) @ X)
    A = np.zeros((len(shares) + 1, len(cells) + 1))
    A[0, 0], A[1:, 1:] = 1, shares / shares.sum(axis=1, keepdims=True)
    return np.unique(k).astype(int), fit, A


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("cov", ["classical", "HC1", "cluster"])
@pytest.mark.parametrize(("text", "ref"), [("", (-1,)), (", ref=-2", (-2,))])
def test_it_averages_explicit_cells(backend, frame, text, ref, cov, weights):
    periods, fit, A = by_hand(frame, weights, ref)
    errors = {"cluster": "worker"} if cov == "cluster" else {"cov": cov}
    formula = f"y ~ x + sunab(cohort, year{text}) | worker + year"
    model = ols(formula, frame, weights=weights, backend=backend, **errors)
    summary = model.summary()
    vcov = {
        "classical": fit.classical(),
        "HC1": fit.hc1(),
        "cluster": fit.clustered(frame.worker, nested=59),
    }[cov]
    assert summary.names == ["x", *(f"year={k}" for k in periods)]
    assert_matches(summary, A[:-1] @ fit.coef, A[:-1] @ vcov @ A[:-1].T)
    assert_allclose(model.coef_, summary.coef)
    att = summary["ATT"]
    assert_allclose([att.coef, att.std_error**2], [A[-1] @ fit.coef, A[-1] @ vcov @ A[-1]])
    assert_allclose(summary.test("ATT = 0").f, att.t**2)
    assert_allclose(model.residuals(frame), fit.residuals, atol=1e-8)


@pytest.mark.parametrize("never", [0, 2007, 9999, -np.inf])
def test_each_way_to_write_never_treated(frame, never):
    other = frame.assign(cohort=frame.cohort.replace(np.inf, never))
    assert_same_model(ols(FORMULA, other), ols(FORMULA, frame))


def test_zero_is_a_cohort_where_it_is_a_period(frame):
    shifted = frame.assign(year=frame.year - 2002, cohort=frame.cohort - 2002)
    assert_same_model(ols(FORMULA, shifted), ols(FORMULA, frame))


@pytest.mark.parametrize("early", [1990, 2000])
def test_a_cohort_that_is_always_treated_is_dropped(frame, early):
    is_early = frame.worker < 7
    model = ols(FORMULA, frame.assign(cohort=frame.cohort.mask(is_early, early)))
    assert_allclose(model.summary().std_error, ols(FORMULA, frame[~is_early]).summary().std_error)
    assert model.n_dropped == is_early.sum()
    assert "treated throughout" in model.notes[0]


@pytest.mark.parametrize("kind", KINDS)
def test_every_source_saves_and_loads(frame, tmp_path, monkeypatch, kind):
    expected = ols(FORMULA, frame, cluster="worker", weights="w")
    in_small_parts(monkeypatch)
    ols(FORMULA, source_of(kind, frame, tmp_path), cluster="worker", weights="w").save(
        tmp_path / "m.json"
    )
    loaded = fastreg.load(tmp_path / "m.json")
    assert_same_model(loaded, expected)
    assert_allclose(loaded.summary()["ATT"], expected.summary()["ATT"])
    assert_allclose(loaded.predict(frame), expected.predict(frame))


def test_the_picture_has_each_period_and_zero_at_the_reference(frame):
    from fastreg import plot

    model = ols(FORMULA, frame, cluster="worker")
    ax = plot.event_study(model)
    points = np.vstack([line.get_xydata() for line in ax.lines if line.get_marker() == "o"])
    drawn = dict(points.tolist())
    assert drawn[-1] == 0
    assert_allclose(
        [drawn[k] for k in (-2, 0, 3)], [model.summary()[f"year={k}"].coef for k in (-2, 0, 3)]
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.assign(cohort=f.cohort.replace(np.inf, np.nan)), "no cohort in 'cohort'"),
        (lambda f: f.assign(cohort=np.inf), "no cohort of .* is treated within"),
        (lambda f: f.assign(year=f.year / 12, cohort=f.cohort / 12), "whole periods"),
        (lambda f: f.assign(cohort=1990), "treated throughout"),
        (lambda f: f.assign(cohort="soon"), "needs numbers in 'cohort'"),
        (lambda f: f.assign(year=f.year * 2, cohort=f.cohort * 2), "give ref=-2"),
    ],
)
def test_refusals(frame, change, message):
    with pytest.raises(ValueError, match=message):
        ols(FORMULA, change(frame))


@pytest.mark.parametrize("dropping", [{"y": np.nan}, {"w": 0}])
def test_dropping_period_zero_makes_no_controls_of_its_cohort(frame, dropping):
    frame = frame.assign(cohort=frame.cohort.mask(frame.worker < 7, 2000))
    frame.loc[frame.year == 2000, list(dropping)] = list(dropping.values())
    shifted = frame.assign(year=frame.year - 2000, cohort=frame.cohort - 2000)
    assert_same_model(ols(FORMULA, shifted, weights="w"), ols(FORMULA, frame, weights="w"))


def test_a_cohort_that_changes_within_units_is_noted(frame):
    assert not ols(FORMULA, frame).notes
    assert not ols("y ~ sunab(cohort, year) + C(cohort) | firm + year", frame).notes
    merged = frame.assign(cohort=frame.cohort.mask(frame.year > frame.cohort + 1, np.inf))
    assert "'cohort' varies within every effect" in ols(FORMULA, merged).notes[0]


def test_the_att_is_a_row_of_a_table_and_no_term_has_its_name(frame):
    model = ols(FORMULA, frame)
    cells = fastreg.compare([model, ols("y ~ x", frame)], keep="ATT", stars=False).to_frame()
    assert cells.loc["ATT"].tolist() == [f"{model.summary()['ATT'].coef:.3f}", ""]
    assert "ATT" in model.summary()
    with pytest.raises(ValueError, match="name of sunab's average"):
        ols(FORMULA.replace("x", "ATT"), frame.assign(ATT=frame.x))


def test_an_undetermined_period_has_no_freedom(frame):
    with pytest.warns(fastreg.RankWarning):
        model = ols(FORMULA, frame[np.isfinite(frame.cohort)], cov="CR2", cluster="worker")
    summary = model.summary()
    assert np.isnan(summary.coef).any()
    assert (np.isnan(summary.df_test) == np.isnan(summary.coef)).all()


def test_the_castle_doctrine(data):
    castle = pd.read_stata(data / "stata" / "castle.dta").fillna({"effyear": np.inf})
    formula = "l_homicide ~ sunab(effyear, year) | sid + year"
    att = ols(formula, castle, weights="popwt", cluster="sid").summary()["ATT"]
    assert_allclose([att.coef, att.std_error], [0.108177, 0.025759], atol=5e-7)
