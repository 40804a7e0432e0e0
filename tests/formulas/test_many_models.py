"""ols_groups and ols_many: each fit equals the single call on its own rows."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from fastreg import RankWarning, ols, ols_groups, ols_many
from panels import assert_same_model, panel
from sources import KINDS, in_small_parts, source_of

DATA = panel(40, 9, 4).sample(frac=1, random_state=0).reset_index(drop=True)
DATA = DATA.assign(side=np.array(["left", "right", "top"])[DATA.worker % 3], far=DATA.v + 1e7)
DATA = DATA.assign(y2=DATA.y * DATA.u, gaps=DATA.u.mask(DATA.index % 11 == 0))
DATA["period"] = DATA.year * 100 + DATA.worker
LAGGED = {"time": "year", "unit": "worker"}


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + far + gaps + C(firm)", {}),
        ("y ~ x + far - 1", {"weights": "w", "cov": "HC1"}),
        ("y ~ x + gaps | firm", {"weights": "w"}),
        ("y ~ x + far | worker", {"cov": "HC1"}),
        ("y ~ x + far", {"cov": "HAC", "time": "period"}),
        ("y ~ x | firm", {"cov": "HAC", "time": "period", "lags": 2, "weights": "w"}),
        ("y ~ x + z | worker[year]", {"weights": "w"}),
        ("y ~ x | firm[z, far]", {"cov": "HC1"}),
        ("d(y) ~ l(x, 0:1) + offset(z) + I(u > 0)", LAGGED),
        ("y ~ i(year, u, ref=2004)", {}),
    ],
)
def test_each_group_equals_its_single_fit(backend, formula, options, tmp_path):
    ols_groups(formula, DATA, "side", backend=backend, **options).save(tmp_path / "fits.json")
    fits = fastreg.load(tmp_path / "fits.json")
    residuals = fits.residuals(DATA)
    for k, side in enumerate(fits.groups):
        rows = DATA[DATA.side == side]
        model = ols(formula, rows, **options)
        summary = model.summary()
        assert fits.names == summary.names
        assert fits.n_obs[k] == summary.n_obs
        for name in ("std_error", "t", "p", "r2", "residual_sd"):
            assert_allclose(getattr(fits, name)[k], getattr(summary, name), 1e-6, 1e-12)
        assert_allclose(residuals[rows.index], model.residuals(rows), atol=1e-6)


@pytest.mark.unsanitized
@pytest.mark.parametrize("kind", KINDS[1:])
def test_every_source_gives_the_same_fits(kind, tmp_path, monkeypatch):
    in_small_parts(monkeypatch)
    for formula, cov in [("y ~ x + gaps", "classical"), ("y ~ x | year", "HC1")]:
        held = ols_groups(formula, DATA, ["side", "firm"], cov=cov)
        fits = ols_groups(formula, source_of(kind, DATA, tmp_path), ["side", "firm"], cov=cov)
        assert_allclose(fits.t, held.t, 1e-8)
        assert_allclose(fits.predict(source_of(kind, DATA, tmp_path)), held.predict(DATA), 1e-8)
    formula = "c(y, y2) ~ csw(x, gaps, l(z)) | sw0(worker)"
    held = ols_many(formula, DATA, **LAGGED)
    for name, model in ols_many(formula, source_of(kind, DATA, tmp_path), **LAGGED).items():
        assert_same_model(model, held[name])


def test_a_group_predicts_wherever_its_rows_determine_the_value(backend):
    data = DATA.assign(twice=np.where(DATA.side == "top", 2 * DATA.x + 1, DATA.u))
    with pytest.warns(RankWarning, match="1 of 3 fits.*'top'"):
        fits = ols_groups("y ~ x + twice + z", data, "side", backend=backend)
    assert np.isnan(fits.theta_[2]).tolist() == [True, True, True, False]
    top = data[data.side == "top"]
    assert_allclose(fits.predict(top), ols("y ~ x + z", top).predict(top), atol=1e-9)
    assert np.isnan(fits.predict(top.assign(twice=0))).all()
    with pytest.raises(ValueError, match="no fit was made for the group 'under'"):
        fits.predict(top.assign(side="under"))


def test_a_term_that_a_groups_trends_absorb_is_nan():
    data = DATA.assign(age=np.where(DATA.side == "top", DATA.year - DATA.worker / 3, DATA.u))
    with pytest.warns(RankWarning, match="1 of 3 fits"):
        fits = ols_groups("y ~ x + age | worker[year]", data, "side")
    assert np.isnan(fits.theta_).tolist() == [[False, False], [False, False], [False, True]]


@pytest.mark.parametrize(
    ("formula", "singles"),
    [
        ("c(y, y2) ~ x", "y ~ x; y2 ~ x"),
        ("y + y2 ~ sw(x, z)", "y ~ x; y ~ z; y2 ~ x; y2 ~ z"),
        ("y ~ csw0(x, z + u)", "y ~ 1; y ~ x; y ~ x + z + u"),
        (
            "y ~ x + sw0(z) | csw0(firm, year)",
            "y ~ x; y ~ x | firm; y ~ x | firm + year; y ~ x + z; y ~ x + z | firm; y ~ x + z | "
            "firm + year",
        ),
        ("y ~ x:sw(z, u + v)", "y ~ x: (z); y ~ x: (u + v)"),
    ],
)
def test_what_a_formula_expands_to(formula, singles):
    assert [model.formula for model in ols_many(formula, DATA).values()] == singles.split("; ")
    with pytest.raises(ValueError, match="ols_many"):
        ols(formula, DATA)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("c(y, y2, gaps) ~ x + csw0(far, C(year), poly(z, 2))", {"cov": "HC3"}),
        ("c(y, I(x + 1e-6*u)) ~ x + csw(z, gaps) | worker + firm", {"cluster": "worker"}),
        ("y ~ sw(x, I(2*x), C(year, ref=2003), C(year)) | sw(firm, worker[z])", {"weights": "w"}),
        ("c(y, y2) ~ sw(x, z) | sw0(firm) | d ~ u + v", {"cov": "HC1"}),
        ("f(y, 0:1) ~ sw(x, l(x)) | worker", LAGGED),
    ],
)
@pytest.mark.parametrize("copies", [1, 40])
def test_each_model_equals_its_single_fit(formula, options, copies):
    data = DATA.loc[np.tile(DATA.index, copies)]
    data["worker"] += np.repeat(100 * np.arange(copies), len(DATA))
    models = ols_many(formula, data, **options)
    for model in models.values():
        is_lagged = "f(y, 1)" in model.formula or "l(x)" in model.formula
        single = ols(
            model.formula, data, **({} if options is LAGGED and not is_lagged else options)
        )
        assert_same_model(model, single)
        assert model.notes == single.notes
        assert_allclose(model.predict(data), single.predict(data), atol=1e-6)
    assert all(heading in str(fastreg.compare(models)) for heading in models)


def test_a_split_fits_each_level_and_leaves_out_what_has_no_fit():
    data = DATA.assign(gaps=DATA.gaps.mask(DATA.side == "top"))
    with pytest.warns(RankWarning, match="1 of 6 models.*side=top.*missing"):
        models = ols_many("y ~ sw(x, gaps) | firm", data, split="side", cluster="worker")
    assert list(models)[:2] == ["side=left, x", "side=left, gaps"]
    assert len(models) == 5
    for heading, model in models.items():
        rows = data[data.side == heading.partition(",")[0].removeprefix("side=")]
        assert_same_model(model, ols(model.formula, rows, cluster="worker"))


def test_an_absorbed_term_is_absorbed_only_in_its_own_models():
    with warnings.catch_warnings(record=True, action="always") as caught:
        first, second = ols_many("y ~ csw(x, year) | C(year)", DATA).values()
    assert [str(each.message)[:25] for each in caught] == ["the effects absorb 'year'"]
    assert_allclose(second.coef_, [first.coef_[0], np.nan])


def test_too_many_models_are_refused_at_once():
    with pytest.raises(ValueError, match="1,024 models"):
        ols_many("y ~ " + " + ".join(f"sw0(x{k})" for k in range(10)), "no such file")
    with pytest.raises(ValueError, match="1,080 models"):
        ols_many("y ~ sw(x, z, u)", DATA, split="period")


def test_groups_have_the_same_bits_on_any_count_of_threads(native):
    data = panel(3000, 30, 9)
    first, second = (
        ols_groups("y ~ x | firm", data, "year", cov="HAC", time="worker", n_jobs=n) for n in (1, 3)
    )
    assert_array_equal(first.t, second.t)


def test_newey_west_errors_refuse_a_group_of_several_units():
    with pytest.raises(ValueError, match="each group must be one series"):
        ols_groups("y ~ x", DATA, "side", cov="HAC", time="period", unit="worker")
