"""A row with a count of n is n rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg
from fastreg import ols, ols_groups, ols_many
from fastreg.cli import main
from panels import assert_same_model, panel
from sources import KINDS, in_small_parts, source_of


@pytest.fixture(scope="module")
def counted():
    frame = panel(50, 5, 6)
    rng = np.random.default_rng(1)
    frame["n"] = rng.integers(0, 4, len(frame))
    frame["side"] = np.where(frame.worker % 2, "left", "right")
    frame["cohort"] = np.array([2002, 2003, np.inf])[frame.worker % 3]
    # Workers 0 and 1 have one row each, and only the second is a singleton.
    frame.loc[frame.worker < 2, "n"] = [3, 0, 0, 0, 0, 1, 0, 0, 0, 0]
    frame.loc[[20, 33], "x"] = np.nan
    return frame


STATISTICS = [
    "coef",
    "std_error",
    "p",
    "f",
    "r2",
    "adj_r2",
    "residual_sd",
    "df_test",
    "aic",
    "first_stage_f",
]


def repeated(frame):
    return frame.loc[frame.index.repeat(frame.n)].reset_index(drop=True)


def assert_same(first, second):
    one, other = first.summary(), second.summary()
    assert (one.names, one.n_obs, one.df_residual) == (other.names, other.n_obs, other.df_residual)
    for name in STATISTICS:
        if getattr(other, name) is not None:
            assert_allclose(getattr(one, name), getattr(other, name), 1e-7, 1e-12, err_msg=name)


ERRORS = [
    {},
    *({"cov": cov} for cov in ["HC0", "HC1", "HC2", "HC3"]),
    {"cluster": "firm"},
    {"cluster": ["firm", "worker"]},
    {"cluster": "firm", "cov": "CR2"},
    {"cluster": "firm", "cov": "CR3"},
]
FORMULAS = [
    "y ~ x + z",
    "y ~ 0 + x + side",
    "y ~ poly(x, 2) + ns(z, 3) + scale(u)",
    "y ~ x + z | worker",
    "y ~ x | worker + firm + year",
    "y ~ x | firm[z] + year",
    "y ~ x + sunab(cohort, year) | worker + year",
]


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("errors", ERRORS, ids=str)
@pytest.mark.parametrize("formula", FORMULAS)
def test_counts_equal_repeated_rows(counted, formula, errors, weights):
    model = ols(formula, counted, counts="n", weights=weights, **errors)
    assert_same(model, ols(formula, repeated(counted), weights=weights, **errors))


@pytest.mark.parametrize("errors", [{}, {"cov": "HC1"}, {"cluster": "firm"}], ids=str)
@pytest.mark.parametrize("formula", ["y ~ x | d ~ u + v", "y ~ x | worker | d ~ u + v"])
def test_with_instruments(counted, formula, errors):
    model = ols(formula, counted, counts="n", weights="w", **errors)
    whole = ols(formula, repeated(counted), weights="w", **errors)
    assert_same(model, whole)
    for name in ["overidentification", "endogeneity"]:
        found, expected = (getattr(each.summary(), name).statistic for each in (model, whole))
        assert_allclose(found, expected, 1e-7)
    assert_allclose(model.first_stages["d"].std_error, whole.first_stages["d"].std_error)


@pytest.mark.parametrize("cov", ["HC1", "HC3"])
@pytest.mark.parametrize(
    "formula", ["y ~ x + z", "y ~ x | worker + year", "y ~ I(x + 1e6) + I((x + 1e6)**2)"]
)
def test_each_backend_and_any_threads(backend, counted, formula, cov):
    one, three = (
        ols(formula, counted, counts="n", cov=cov, backend=backend, n_jobs=n) for n in (1, 3)
    )
    assert_same(one, ols(formula, repeated(counted), cov=cov, backend=backend))
    assert one.summary().vcov.tobytes() == three.summary().vcov.tobytes()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("errors", [{"cov": "HC2"}, {"cov": "CR2", "cluster": "firm"}], ids=str)
@pytest.mark.parametrize("formula", ["y ~ ns(x, 3)", FORMULAS[-1], "y ~ x + z"])
def test_every_source(counted, tmp_path, monkeypatch, formula, errors, kind):
    expected = ols(formula, repeated(counted), weights="w", **errors)
    in_small_parts(monkeypatch)
    model = ols(formula, source_of(kind, counted, tmp_path), counts="n", weights="w", **errors)
    model.save(tmp_path / "model.json")
    assert_same(fastreg.load(tmp_path / "model.json"), expected)


def test_an_experiment_in_four_cells():
    cells = pd.DataFrame({"treat": [0, 0, 1, 1], "bought": [0, 1, 0, 1]})
    cells["n"] = [9 * 10**9, 10**9, 88 * 10**8, 12 * 10**8]
    summary = ols("bought ~ treat", cells, counts="n", cov="HC2").summary()
    assert summary.n_obs == 2 * 10**10
    assert_allclose(summary.coef, [0.1, 0.02])
    assert_allclose(summary.std_error[1] ** 2, (0.1 * 0.9 + 0.12 * 0.88) / (10**10 - 1))


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x | worker + year"])
def test_what_follows_the_fit(counted, formula):
    counted = counted.dropna()
    rows = repeated(counted)
    model = ols(formula, counted, counts="n", cluster="firm")
    whole = ols(formula, rows, cluster="firm")
    is_used = counted.n.to_numpy() > 0
    firsts = (np.cumsum(counted.n) - counted.n)[is_used]
    for name in ["leverage", "studentized", "cooks_distance"]:
        found, expected = (
            getattr(model.influence(counted), name),
            getattr(whole.influence(rows), name),
        )
        assert_allclose(found[is_used], expected[firsts], 1e-7, 1e-14, err_msg=name)
    assert_allclose(model.wild_test("x = 2", counted).p, whole.wild_test("x = 2", rows).p)


def test_several_models(counted):
    found = ols_many("c(y, d) ~ csw(x, z) | firm", counted, counts="n", split="side", cov="HC1")
    expected = ols_many("c(y, d) ~ csw(x, z) | firm", repeated(counted), split="side", cov="HC1")
    assert list(found) == list(expected)
    for name in found:
        assert_same(found[name], expected[name])


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("cov", ["classical", "HC1"])
@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x | worker"])
def test_fits_by_group(counted, formula, cov, weights):
    found = ols_groups(formula, counted, "side", counts="n", cov=cov, weights=weights)
    expected = ols_groups(formula, repeated(counted), "side", cov=cov, weights=weights)
    for name in ["coef_", "std_error", "p", "n_obs", "r2"]:
        assert_allclose(getattr(found, name), getattr(expected, name), 1e-7, err_msg=name)


def test_counts_of_one_change_nothing(counted):
    frame = counted.assign(n=1.0)
    assert_same_model(ols("y ~ x | worker", frame, counts="n"), ols("y ~ x | worker", frame))


@pytest.mark.parametrize("kind", ["frame", "parquet", "stream"])
@pytest.mark.parametrize("count", [-1, 0.5, np.inf])
def test_a_bad_count_names_its_row(counted, tmp_path, monkeypatch, count, kind):
    in_small_parts(monkeypatch)
    frame = counted.assign(n=np.where(counted.index == 207, count, counted.n))
    with pytest.raises(ValueError, match=r"'n'.*row 20[78]|row 20[78].*'n'"):
        ols("y ~ x", source_of(kind, frame, tmp_path), counts="n")


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ l(x)", {"unit": "worker"}),
        ("y ~ x", {"cov": "DK"}),
        ("y ~ x", {"cov": "HAC", "unit": "worker"}),
    ],
)
def test_time_refuses_counts(counted, formula, options):
    with pytest.raises(ValueError, match="counts do not go with"):
        ols(formula, counted, counts="n", time="year", **options)


def test_dates_are_no_counts(counted):
    with pytest.raises(ValueError, match="'n' holds dates"):
        ols("y ~ x", counted.assign(n=pd.Timestamp("2020")), counts="n")


@pytest.mark.parametrize("name", ["m.json", "m.npz"])
def test_the_command(counted, tmp_path, name):
    counted.to_csv(tmp_path / "cells.csv", index=False)
    main(
        [
            "fit",
            str(tmp_path / "cells.csv"),
            "--formula",
            "y ~ x",
            "--counts",
            "n",
            "--save",
            str(tmp_path / name),
        ]
    )
    assert_same(fastreg.load(tmp_path / name), ols("y ~ x", repeated(counted)))
