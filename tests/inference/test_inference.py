import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import fastreg
from oracle import Exact, digits
from samples import BASE, NIST_SETS, X0, Y0, fit_chunks, fit_whole, nist, problem

STATSMODELS_NAMES = {
    "coef": "params",
    "std_error": "bse",
    "t": "tvalues",
    "p": "pvalues",
    "r2": "rsquared",
    "adj_r2": "rsquared_adj",
    "f": "fvalue",
    "f_p": "f_pvalue",
    "n_obs": "nobs",
    "df_residual": "df_resid",
    "condition_number": "condition_number",
}


@pytest.mark.parametrize("cov", ["classical", "HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_it_agrees_with_statsmodels(backend, rng, cov, fit_intercept, weighted):
    X, y = problem(120, 4, noise=4)
    w = rng.uniform(0.1, 3, len(y)) if weighted else None
    design = sm.add_constant(X) if fit_intercept else X
    theirs = sm.WLS(y, design, w if weighted else 1).fit(
        cov_type=cov.replace("classical", "nonrobust"), use_t=True
    )
    model = fit_whole(X, np.c_[-y[::-1], y], w, fit_intercept=fit_intercept, backend=backend)
    ours = model.summary(level=0.9, cov=cov, X=X, y=np.c_[-y[::-1], y], sample_weight=w, target=1)
    for name, their_name in STATSMODELS_NAMES.items():
        assert_allclose(getattr(ours, name), getattr(theirs, their_name), rtol=1e-8, err_msg=name)
    assert_allclose(np.c_[ours.ci_low, ours.ci_high], theirs.conf_int(0.1), rtol=1e-8)
    assert_allclose(ours.residual_sd**2, theirs.scale, rtol=1e-8)
    assert ("Uncentred" in str(ours)) != fit_intercept


@pytest.mark.parametrize("kind", ["prediction", "confidence"])
def test_intervals_agree_with_statsmodels(backend, rng, kind):
    X, y = problem(60, 3)
    w, new = rng.uniform(0.1, 3, len(y)), 2 * X[:9]
    theirs = sm.WLS(y, sm.add_constant(X), w).fit().get_prediction(sm.add_constant(new), weights=1)
    ours = fit_whole(X, y, w, backend=backend).predict_interval(
        new, level=0.8, kind=kind, sample_weight=np.ones(9)
    )
    assert_allclose(np.transpose(ours), theirs.conf_int(kind == "prediction", 0.2), rtol=1e-8)


@pytest.mark.parametrize("fit", [fit_whole, fit_chunks])
@pytest.mark.parametrize("name", NIST_SETS)
def test_nist(backend, data, fit, name):
    X, y, intercept, certified = nist(data, name)
    summary = fit(X, y, fit_intercept=intercept, backend=backend).summary()
    pairs = {"std_error": "coefficient_sd", "residual_sd": "residual_sd", "r2": "r_squared"}
    for ours, theirs in pairs.items():
        assert digits(getattr(summary, ours), certified[theirs]) >= (7 if name == "Filip" else 10)


@pytest.mark.parametrize("fit", [fit_whole, fit_chunks])
@pytest.mark.parametrize("noise", [1e-3, 1e-6, 1e-9])
def test_a_near_perfect_fit_keeps_its_residuals(backend, fit, noise):
    X, y = problem(30, 5, noise=noise)
    summary = fit(np.tile(X, (1000, 1)), np.tile(y, 1000), backend=backend).summary()
    rss = summary.residual_sd**2 * summary.df_residual / 1000
    # Each residual is itself rounded, at about 1e-15.
    assert rss == pytest.approx(float(Exact(X, y).rss), rel=max(1e-9, 2e-15 / noise), abs=0)


@pytest.mark.parametrize("fit", [fit_whole, fit_chunks])
def test_rows_of_no_weight_are_absent(backend, fit):
    X, y, w = np.r_[X0, [[1e6], [7]]], np.r_[Y0, 1e9, -5], np.array([1, 1, 1, 1, 0, 0])
    model = fit(X, y, w, backend=backend)
    summary = model.summary()
    assert (summary.n_obs, summary.df_residual) == (4, 2)
    assert_allclose([*summary.coef, summary.std_error[1]], [*BASE, 0.18**0.5])
    assert summary.p[1] == pytest.approx(0.0352, abs=5e-5)
    robust = model.summary(cov="HC1", X=X, y=y, sample_weight=w)
    assert_allclose(robust.std_error, fit(X0, Y0).summary(cov="HC1", X=X0, y=Y0).std_error)


def test_the_two_meanings_of_r2_without_an_intercept(backend):
    X, y = [[1], [2], [3]], [11, 10, 12]
    model = fit_whole(X, y, fit_intercept=False, backend=backend)
    found = [*model.theta_, model.score(X, y), model.summary().r2]
    assert_allclose(found, [67 / 14, -593 / 28, 4489 / 5110], rtol=1e-14)


def test_a_constant_target_has_no_r2(backend):
    summary = fit_whole([[1], [2], [3]], [0.1] * 3, backend=backend).summary()
    assert np.isnan(summary.r2)
    assert json.loads(json.dumps(summary.to_dict(), allow_nan=False))["r2"] is None


def test_no_degrees_of_freedom(backend):
    model = fit_whole(X0[:2], Y0[:2], backend=backend)
    for summary in (model.summary(), model.summary(cov="HC3", X=X0[:2], y=Y0[:2])):
        assert np.isnan([*summary.std_error, *summary.p, summary.f, summary.adj_r2]).all()
        assert "No residual degrees of freedom" in str(summary)
    assert np.isnan(model.predict_interval(X0)).all()


@pytest.mark.parametrize("cov", ["classical", "HC3"])
def test_only_what_can_be_estimated_has_an_error(backend, cov):
    x, y = problem(30, 1)
    X = np.c_[x, np.eye(3)[np.arange(30) % 3]]
    with pytest.warns(fastreg.RankWarning):
        model = fit_whole(X, y, backend=backend)
    reduced = fit_whole(X[:, :3], y)
    ours, full_rank = model.summary(cov=cov, X=X, y=y), reduced.summary(cov=cov, X=X[:, :3], y=y)
    assert_allclose(ours.std_error, [np.nan, full_rank.std_error[1], *[np.nan] * 3])
    assert_allclose([ours.f, ours.adj_r2], [full_rank.f, full_rank.adj_r2])
    assert_allclose(model.predict_interval(X), reduced.predict_interval(X[:, :3]))
    assert np.isnan(model.predict_interval([[0, 1, 1, 0]])).all()


def test_the_intercept_can_be_estimated_beside_proportional_columns(backend):
    with pytest.warns(fastreg.RankWarning):
        summary = fit_whole(np.c_[X0, 3 * X0], Y0, backend=backend).summary()
    assert_allclose(summary.std_error, [0.63**0.5, np.nan, np.nan])


def test_extreme_units_scale_the_errors(backend):
    plain, w = fit_whole(X0, Y0).summary(), np.full(4, 1e-250)
    summary = fit_whole(X0 * 1e160, Y0 * 1e200, w, backend=backend).summary()
    assert_allclose(summary.std_error, plain.std_error * [1e200, 1e40])
    assert_allclose([summary.residual_sd, summary.r2], [plain.residual_sd * 1e75, plain.r2])


def test_robust_errors_need_the_same_rows():
    model = fit_whole(X0, Y0)
    with pytest.raises(ValueError, match="needs the rows again"):
        model.summary(cov="HC0")
    for rows in ({"X": X0[:3], "y": Y0[:3]}, {"X": X0, "y": Y0[::-1]}):
        with pytest.raises(ValueError, match="not the rows that the model was fitted on"):
            model.summary(cov="HC0", **rows)
    for option in ({"level": 95}, {"cov": "HC4"}, {"target": 1}):
        with pytest.raises(ValueError, match=next(iter(option))):
            model.summary(**option)


def test_names_stay_text():
    name = "<img src=x>\x1b[2J\n"
    summary = fit_whole(pd.DataFrame({name: X0[:, 0]}), pd.Series(Y0, name="<b>")).summary()
    assert summary.names == ["intercept", name]
    assert "&lt;img src=x&gt;" in summary._repr_html_()
    assert "<b>" not in summary._repr_html_()
    assert r"<img src=x>\x1b[2J\n " in str(summary)
