"""Formulas on frames: levels, gaps, types and predictions."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from fastreg import ols
from panels import assert_matches, dummies, panel, textbook, with_ones
from samples import houses, python_peak, run_python

FORMS = {
    "pandas": lambda frame: frame,
    "objects": lambda frame: frame.astype(object),
    "nullable": lambda frame: frame.convert_dtypes(),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "lists": lambda frame: frame.to_dict("list"),
    "series": lambda frame: dict(frame.items()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_kind_of_frame_drops_its_own_gaps_alone(form):
    frame = houses().replace({"Anor": "NA"})
    frame.loc[3, "area"], frame.loc[[3, 7], "town"] = np.nan, None
    model, kept = ols("price ~ area + town", data := FORMS[form](frame)), frame.dropna()
    expected = textbook(with_ones(kept.area, kept.town == "Cair", kept.town == "NA"), kept.price)
    assert_matches(model.summary(), expected.coef, expected.classical())
    assert model.notes == ["dropped 2 of 60 rows for missing values: 1 in 'area', 2 in 'town'"]
    assert_allclose(
        model.residuals(data),
        pd.Series(expected.residuals, kept.index).reindex(frame.index),
        atol=1e-8,
    )
    assert_allclose(model.score(data), model.summary().r2)
    assert_allclose(model.predict({"area": 50, "town": "NA"}), [expected.coef @ [1, 50, 0, 1]])


def test_a_categoricals_order_picks_the_baseline_and_unused_levels_go():
    order, frame = ["Dale", "Cair", "Anor", "Bree"], houses()
    for data in (
        frame.astype({"town": pd.CategoricalDtype(order)}),
        pl.from_pandas(frame).cast({"town": pl.Enum(order)}),
    ):
        model = ols("price ~ town", data)
        assert model.summary().names == ["intercept", "town=Anor", "town=Bree"]
    with pytest.raises(
        ValueError, match="row 0: column 'town' has 'anor', which the fit never saw"
    ):
        model.predict({"town": "anor"})


def test_integers_are_multiplied_in_float64():
    a = np.arange(60_000, 60_020, dtype="i4")
    data = {"a": a, "b": a[::-1].copy() * 3, "y": a.astype("i8") * a[::-1] * 6}
    for term in ("I(a*b)", "a:b"):
        assert_allclose(ols(f"y ~ 0 + {term}", data).coef_, [2])


def test_dates_are_days_and_flags_are_numbers():
    days = pd.date_range("2024-01-01", periods=9)
    frame = pd.DataFrame({"day": days, "on": np.arange(9) % 3 == 0})
    frame["y"] = 2 * np.arange(9) + 5 * frame.on
    for day in (days, days.date, days.tz_localize("UTC").tz_convert("Asia/Tokyo")):
        model = ols("y ~ day + on", frame.assign(day=day))
        assert_allclose(model.coef_, [2, 5])
    for day in ("2024-01-03", datetime.date(2024, 1, 3)):
        assert_allclose(model.predict({"day": day, "on": True}), [9])


def test_unused_columns_are_never_touched():
    class Trap:
        def __array__(self, *_, **__):
            raise AssertionError

    assert ols("price ~ area", dict(houses().items()) | {"other": Trap()}).summary().n_obs == 60
    odd = houses().assign(
        cut=pd.cut(houses().area, 3),
        z=1j,
        mixed=[1, "a"] * 30,
        thin=pd.arrays.SparseArray([0] * 60),
    )
    for model in (ols("price ~ area", odd), fastreg.fit_table(odd, "price", features="area")):
        assert_allclose(model.coef_, fastreg.fit(odd.area, odd.price).coef_)
    assert (
        len(ols("price ~ cut", odd).coef_)
        == len(fastreg.fit_table(odd, "price", features="cut").coef_)
        == 2
    )


@pytest.mark.unsanitized
def test_a_dict_needs_neither_pandas_nor_arrow(tmp_path):
    script = f"""
        import sys
        sys.modules.update(pandas=None, pyarrow=None)
        import fastreg
        data = dict(y=[1, 3, 2, 6, 5, 9], x=[0, 1, 0, 2, 1, 3], g=list("aabbcc"))
        fastreg.ols("y ~ x | g", data, cluster="g").save(path := {str(tmp_path / "m.json")!r})
        print(fastreg.load(path).predict(dict(x=1, g="a")).round(6))
    """
    assert run_python(script) == "[3.]"


@pytest.mark.parametrize("cov", ["classical", "HC1", "HC3", "cluster", "DK"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_many_levels_as_codes_equal_their_dummies(backend, cov, weights):
    frame = panel(80, 8, 30)
    labels = {"cluster": {"cluster": "worker"}, "DK": {"time": "worker"}}.get(cov, {})
    firms, years = dummies(frame, "firm")[:, 1:], dummies(frame, "year")[:, 1:]
    X, w = (
        np.c_[frame.x, firms, years, frame.z, years * frame[["z"]].to_numpy()],
        weights and frame.w,
    )
    columns = {name: frame[column] for name, column in labels.items()}
    expected = fastreg.fit(X, frame.y, sample_weight=w).summary(
        cov=cov, X=X, y=frame.y, sample_weight=w, **columns
    )
    model = ols(
        "y ~ x + C(firm) + C(year)*z", frame, cov=cov, weights=weights, backend=backend, **labels
    )
    assert_matches(model.summary(), expected.coef, expected.vcov, 1e-9)
    assert_allclose(model.predict(frame), with_ones(X) @ expected.coef, atol=1e-9)


def test_codes_keep_the_promise_on_hard_data():
    frame = panel(80, 8, 30)
    firms = dummies(frame, "firm")
    for x, y in [
        (frame.x * 1e200, frame.y),
        (1.7e9 + frame.x, frame.y),
        (frame.firm + 1e-7 * frame.x, frame.y),
        (frame.x, 3 * frame.x + frame.firm),
    ]:
        found, expected = (
            ols("y ~ x + C(firm)", frame.assign(x=x, y=y)),
            fastreg.fit(np.c_[x, firms[:, 1:]], y),
        )
        assert_allclose(found.coef_, expected.coef_, 1e-8)
        assert_allclose(found.summary().std_error, expected.summary().std_error, 1e-6, 1e-13)
    with pytest.warns(fastreg.RankWarning, match="rank 29"):
        ols("y ~ C(firm) + C(group)", frame.assign(group=frame.firm // 5))
    means = ols("y ~ 0 + C(firm)", frame)
    assert_allclose(means.coef_, frame.groupby("firm").y.mean())
    assert_allclose(means.summary().r2, ols("y ~ C(firm)", frame).summary().r2)


@pytest.mark.unsanitized
def test_a_category_is_never_multiplied_out():
    frame = panel(20_000, 5, 400)
    assert python_peak(lambda: ols("y ~ x + C(firm)", frame, cluster="year")) < len(frame) * 400


def test_weighted_intervals_name_their_weights(caplog):
    frame = houses().assign(w=100.0 + np.arange(60))
    model, plain = (
        ols("price ~ area", frame, weights="w"),
        fastreg.fit(frame.area, frame.price, sample_weight=frame.w),
    )
    assert_allclose(
        model.predict_interval(frame, weights="w"),
        plain.predict_interval(frame.area, sample_weight=frame.w),
    )
    assert not caplog.messages
    assert_allclose(model.score(frame), model.summary().r2)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ 1",
        "log(w) ~ x*C(year, ref=2003)",
        "y ~ x | name + firm^year",
        "y ~ 1 | day",
        "y ~ x | firm | d ~ u",
    ],
)
def test_a_saved_model_is_whole(tmp_path, formula):
    frame = panel().assign(
        name=lambda f: "n" + f.worker.astype(str), day=lambda f: pd.to_datetime(f.year.astype(str))
    )
    (model := ols(formula, frame, cluster=["worker", "firm"])).save(tmp_path / "m.json")
    for loaded in (fastreg.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(model))):
        assert repr(loaded.summary(level=0.9)) == repr(model.summary(level=0.9))
        assert (loaded.effects(), loaded.formula) == (model.effects(), formula)
        assert_array_equal(loaded.summary().vcov, model.summary().vcov)
        assert_array_equal(loaded.residuals(frame), model.residuals(frame))


@pytest.mark.parametrize(
    ("formula", "change", "options", "cause"),
    [
        ("y ~ log(x)", {}, {}, r"row \d+: log\(x\) is nan"),
        ("y ~ x", {"x": np.inf}, {}, "row 0: column 'x' is infinite"),
        ("y ~ x", {"x": np.nan}, {}, "every row has a missing value"),
        ("y ~ x", {"x": 1j}, {}, "neither real numbers"),
        ("y ~ x", {"x": [1, "a"] * 180}, {}, "mixes text"),
        ("y ~ 0", {}, {}, "no terms"),
        ("y ~ C(year, ref=1999)", {}, {}, "no fitted row has the ref '1999'"),
        ("y ~ x", {"w": -1}, {"weights": "w"}, "cannot be negative"),
        ("y ~ x", {"w": 0}, {"weights": "w"}, "weight of zero"),
        ("y ~ x", {}, {"sep": ";"}, "sep is for files"),
        ("y ~ x", {}, {"clusters": "firm"}, "'clusters' is not an option"),
        ("y ~ x", {}, {"cluster": "frim"}, "did you mean 'firm'"),
        ("y ~ x", {}, {"cluster": np.arange(360)}, "given by a name"),
        ("y ~ C(x):C(z)", {}, {}, "the limit is 10,000"),
    ],
)
def test_refusals(formula, change, options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        ols(formula, panel().assign(**change), **options)


def test_pandas_index_rows_and_periods(tmp_path):
    frame = panel().assign(year=lambda f: pd.PeriodIndex(f.year.astype(str), freq="Y"))
    ols("y ~ x | worker + year", frame.set_index(["worker", "year"])).save(tmp_path / "m.json")
    expected = ols("y ~ x | worker + year", panel()).predict(panel())
    assert_allclose(fastreg.load(tmp_path / "m.json").predict(frame.iloc[7]), expected[7:8])
