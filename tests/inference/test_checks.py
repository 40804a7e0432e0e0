"""Criteria, contrasts, influence, VIF, ANOVA and tests of instruments, against refits."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fastreg
from fastreg import RankWarning, anova, ols
from panels import dummies, panel
from sources import KINDS, in_small_parts, source_of

DATA = panel(20, 5, 3)
DATA["g"] = np.array(["a", "b", "c"])[DATA.firm]


def reloaded(model, folder):
    model.save(folder / "model.json")
    return fastreg.load(folder / "model.json")


def rss(formula, **options):
    summary = ols(formula, DATA, **options).summary()
    return summary.residual_sd**2 * summary.df_residual


def test_criteria_are_those_of_the_normal_density():
    model = ols("y ~ x | worker", DATA, weights="w")
    e = model.residuals(DATA) * np.sqrt(DATA.w)
    log_likelihood = stats.norm.logpdf(
        model.residuals(DATA), scale=np.sqrt((e**2).mean() / DATA.w)
    ).sum()
    summary = model.summary()
    assert_allclose(summary.log_likelihood, log_likelihood)
    assert_allclose(
        [summary.aic, summary.bic], 22 * np.array([2, np.log(100)]) - 2 * log_likelihood
    )
    assert ols("y ~ 1 | d ~ u", DATA).summary().aic is None


def test_the_summary_says_how_it_was_made(tmp_path):
    text = str(reloaded(ols("y ~ x", DATA, weights="w", cluster="worker"), tmp_path).summary())
    for words in ("100 weighted rows", "use 19 degrees of freedom", "CR3", "wild_test"):
        assert words in text
    halves = np.tile([0.5, 1.5], 50)
    assert "weighted" in str(
        reloaded(fastreg.fit(DATA.x, DATA.y, sample_weight=halves), tmp_path).summary()
    )
    assert "weighted" not in str(fastreg.fit(DATA.x, DATA.y).summary())


def test_a_contrast_is_a_coefficient_of_another_model():
    contrast = (
        ols("y ~ x + I(z > 0) + g", DATA, cov="HC1").summary().estimate("(2*x - (I(z > 0))*2)/2")
    )
    other = ols("y ~ x + I(x + (z > 0)) + g", DATA, cov="HC1").summary()
    assert_allclose(contrast, [getattr(other, name)[1] for name in contrast._fields])
    summary = ols("y ~ x*g", DATA).summary()
    assert_allclose(summary.estimate("x + x:g=b - 1").coef, summary.coef[[1, 4]].sum() - 1)
    for text in ("(x", "x = 1", ""):
        with pytest.raises(ValueError, match="not arithmetic"):
            summary.estimate(text)


def test_a_whole_term_or_a_pattern_is_tested():
    summary = ols("y ~ poly(z, 2) + x*g", DATA).summary()
    assert summary.test("g") == summary.test("C(g)") == summary.test("g=b = 0, g=c = 0")
    assert summary.test("g:x") == summary.test(like="x:g=[bc]") == summary.test("x:g=b, x:g=c")
    assert summary.test("poly(z,2)") == summary.test("poly(z, 2)[1], poly(z, 2)[2]")
    with pytest.raises(ValueError, match="no name has 'q'"):
        summary.test(like="q")


def test_a_test_that_cannot_be_made_says_why():
    summary = ols("y ~ x + z + u", DATA, cluster="g").summary()
    assert "There is no F" in str(summary)
    with pytest.warns(RankWarning, match="can test at most 2"):
        assert np.isnan(summary.test("x, z, u").f)


@pytest.mark.parametrize("shape", ["plain", "alike", "nearly perfect"])
def test_influence_equals_leaving_each_row_out(backend, shape):
    X = DATA[["x", "z"]].to_numpy()[:25]
    y = DATA.y.to_numpy()[:25]
    X = X[:, :1] + 1e-6 * X + 1e3 if shape == "alike" else X
    y = X @ [1, 2] + 1e-7 * y if shape == "nearly perfect" else y
    w = np.append(DATA.w[:24], 0)
    model = fastreg.fit(X, y, sample_weight=w, backend=backend)
    influence = model.influence(X, y, w)
    assert influence.to_frame().iloc[24].isna().all()
    for i in range(0, 24, 5):
        without = fastreg.fit(X, y, sample_weight=w * (np.arange(25) != i))
        left_out = y[i] - without.predict(X)[i]
        gap = influence.residual[i] / left_out
        moved = w @ (without.predict(X) - model.predict(X)) ** 2
        expected = [
            1 - gap,
            left_out * np.sqrt(gap * w[i]) / without.summary().residual_sd,
            moved / 3 / model.summary().residual_sd ** 2,
        ]
        assert_allclose(influence.to_frame().iloc[i, 1:], expected, 1e-5, 1e-7)


@pytest.mark.unsanitized
@pytest.mark.parametrize("kind", KINDS)
def test_influence_from_every_source(kind, tmp_path, monkeypatch):
    in_small_parts(monkeypatch)
    data = DATA.assign(u=DATA.u.mask(DATA.index == 3))
    model = reloaded(ols("y ~ x + g + offset(z)", data, weights="w", cluster="u"), tmp_path)
    found = model.influence(source_of(kind, data, tmp_path)).to_frame()
    kept = data.dropna()
    rows = np.c_[kept.x, dummies(kept, "g")[:, 1:]], kept.y - kept.z
    expected = fastreg.fit(*rows, sample_weight=kept.w).influence(*rows, kept.w).to_frame()
    assert found.iloc[3].isna().all()
    assert_allclose(found.drop(3), expected, 1e-8)


def test_influence_refuses_other_rows_and_other_models():
    model = ols("y ~ x", DATA)
    for other in (
        DATA[1:],
        DATA.assign(y=DATA.y + (DATA.index == 0) * 1e-3),
        DATA.assign(x=DATA.z),
    ):
        with pytest.raises(ValueError, match="not the rows"):
            model.influence(other)
    with pytest.raises(ValueError, match="instruments"):
        ols("y ~ 1 | d ~ u", DATA).influence(DATA)
    lone = DATA.assign(lone=DATA.index == 4)
    with pytest.warns(RankWarning, match="1 rows have a leverage of 1"):
        assert np.isnan(ols("y ~ x + lone", lone).influence(lone).studentized).sum() == 1


def test_vif_is_what_the_other_terms_explain(tmp_path):
    factors = reloaded(ols("y ~ x + z + g | worker", DATA, weights="w"), tmp_path).vif()
    within = ols("x ~ z + g | worker", DATA, weights="w").summary().within_r2
    assert_allclose(factors["x"], 1 / (1 - within))
    R = np.corrcoef(np.c_[dummies(DATA, "g")[:, 1:], DATA.x, DATA.z].T)
    det = np.linalg.det
    assert_allclose(ols("y ~ g + x + z", DATA).vif()["g"], det(R[:2, :2]) * det(R[2:, 2:]) / det(R))
    X = DATA[["x", "z"]]
    chunked = (
        fastreg.LinearRegression().partial_fit(X[:50], DATA.y[:50]).partial_fit(X[50:], DATA.y[50:])
    )
    assert_allclose(list(chunked.vif().values()), 1 / (1 - X.corr().iloc[0, 1] ** 2))
    with pytest.warns(RankWarning):
        factors = ols("y ~ x + I(2*x) + z", DATA).vif()
    assert_allclose(list(factors.values()), [np.inf, np.inf, chunked.vif()["z"]])


def test_type_two_tests_equal_refits(tmp_path):
    model = reloaded(ols("y ~ x*g + z", DATA, weights="w"), tmp_path)
    table = anova(model)
    assert (table.names, table.df.tolist()) == (["x", "g", "z", "x:g"], [1, 2, 1, 2])
    pairs = [
        ("g + z", "x + g + z"),
        ("x + z", "x + g + z"),
        ("x*g", "x*g + z"),
        ("x + g + z", "x*g + z"),
    ]
    gains = [rss(f"y ~ {a}", weights="w") - rss(f"y ~ {b}", weights="w") for a, b in pairs]
    assert_allclose(table.f, gains / table.df / model.summary().residual_sd ** 2)
    assert "x:g" in str(table) and "<td" in table._repr_html_()


def test_nested_tests():
    formulas = ["y ~ x", "y ~ poly(x, 2)", "y ~ poly(x, 2) | worker"]
    table = anova(*(ols(formula, DATA) for formula in formulas))
    assert (table.names, table.df.tolist()) == (formulas, [0, 1, 19])
    squares = list(map(rss, formulas))
    assert_allclose(table.f, [np.nan, *-np.diff(squares) / [1, 19] / (squares[2] / 78)])
    small, large = (ols(formula, DATA, cluster="worker") for formula in ("y ~ x", "y ~ g + x"))
    assert anova(small, large).p[1] == large.summary().test("g").p
    for first, second in [(DATA[1:], DATA), (DATA[1:], DATA[:-1])]:
        with pytest.raises(ValueError, match="different rows"):
            anova(ols("y ~ x", first), ols("y ~ x + z", second))


@pytest.mark.parametrize("effects", ["0", "worker"])
@pytest.mark.parametrize("cov", ["classical", "HC1", "cluster"])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_tests_of_instruments_equal_the_textbook(effects, cov, offset, tmp_path):
    data = DATA.assign(e=DATA.d + DATA.v + DATA.z, q=DATA.u**2, r=DATA.u * DATA.v)
    options = {"cov": cov, "cluster": "worker" if cov == "cluster" else None, "weights": "w"}
    # With an offset the instruments are nearly dependent, and span what they did.
    alike = data.assign(r=data.r + offset * data.u)
    model = ols(f"y ~ x | {effects} | d + e ~ u + v + q + r", alike, **options)
    summary = reloaded(model, tmp_path).summary()
    root = np.sqrt(data[["w"]].to_numpy())
    D = root * np.c_[dummies(data, "worker") if effects != "0" else np.ones(100), data.x]

    def left(columns, by):
        return columns - by @ np.linalg.lstsq(by, columns)[0]

    y, X, Z = (left(root * data[list(names)].to_numpy(), D) for names in ("y", "de", "uvqr"))
    V = left(X, Z)
    least = np.linalg.eigvals(np.linalg.solve(V.T @ V, (X - V).T @ (X - V))).min()
    assert_allclose(summary.cragg_donald, least * (100 - 4 - D.shape[1]) / 4, 1e-7)
    e = y - X @ np.linalg.lstsq(X - V, y)[0]
    statistic = 100 * (1 - (left(e, Z) ** 2).sum() / (e**2).sum())
    if cov != "classical":  # The least that two-step GMM can make its objective.
        scores = Z * e if cov == "HC1" else dummies(data, "worker").T @ (Z * e)
        whitened = Z @ np.linalg.inv(np.linalg.cholesky(scores.T @ scores)).T
        statistic = (left(whitened.T @ y, whitened.T @ X) ** 2).sum()
    assert_allclose(
        summary.overidentification[1:], [statistic, stats.chi2.sf(statistic, 2), 2], 1e-7
    )
    data[["a", "b"]] = V / root
    control = ols(f"y ~ d + e + x + a + b | {effects}", data, **options).summary().test("a, b")
    assert_allclose(summary.endogeneity[1:3], control[:2], 1e-7)
    assert "First-stage F: d " in str(summary)
    assert json.loads(json.dumps(summary.to_dict()))["endogeneity"]["df"] == 2


def test_instruments_that_are_strong_alone_and_weak_together():
    data = DATA.assign(a=DATA.u * 3 + DATA.x / 3, b=DATA.u * 3 + DATA.w)
    model = ols("y ~ 1 | a + b ~ u + v", data)
    summary = model.summary()
    assert summary.first_stage_f.min() > 10 > summary.cragg_donald
    assert "jointly weak" in model.notes[0] and "jointly weak" in str(summary)
    assert summary.overidentification is None
    few = ols("y ~ 1 | d ~ u + v + w + x", DATA, cluster="g").summary()
    assert few.overidentification is None and "no test of overidentification" in str(few)


def test_the_answers_of_r(data):
    expected = json.loads((data / "courses/expected.json").read_text())["Prestige.csv"]["checks"]
    table = pd.read_csv(data / "courses/Prestige.csv")
    model = ols(expected["formula"], table)
    for name in ("aic", "bic", "log_likelihood"):
        assert_allclose(getattr(model.summary(), name), expected[name], 1e-12)
    assert model.vif() == pytest.approx(expected["vif"], 1e-10)
    assert_allclose(anova(model).f, list(expected["anova_f"].values()), 1e-10)
    assert_allclose(
        anova(ols(expected["smaller"], table.dropna()), model).f[1], expected["nested_f"]
    )
    first = [expected[f"first_{name}"] for name in ("leverages", "studentized", "cooks_distances")]
    assert_allclose(model.influence(table).to_frame().iloc[:3, 1:].T, first, 1e-10)
