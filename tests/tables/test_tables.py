import gzip
import json
import pickle
from datetime import date, time
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from fastreg import fit_table, ols
from samples import houses, write

pytestmark = pytest.mark.unsanitized

PUBLIC_TABLES = ["Advertising", "Auto", "GLB.Ts+dSST", "insurance", "winequality-red"]
TERMS = ["intercept", "area", "rooms", "town=Bree", "town=Cair"]


def by_hand(frame, weights=None):
    X = pd.get_dummies(frame[["area", "rooms", "town"]], drop_first=True)
    return fastreg.fit(X, frame.price, sample_weight=weights)


def assert_same_fit(model, expected):
    assert_allclose(model.estimator.theta_, expected.theta_, rtol=1e-9)
    assert_allclose(model.summary().std_error, expected.summary().std_error, rtol=1e-9)


@pytest.mark.parametrize("name", PUBLIC_TABLES)
def test_public_tables(data, name):
    expected = json.loads((data / "tables/expected.json").read_text())["files"][f"{name}.csv"]
    for wanted in expected["models"]:
        path, na = data / f"tables/{name}.csv", "***" if name.startswith("GLB") else None
        model = fit_table(path, wanted["target"], features=wanted["features"], na=na)
        summary = model.summary()
        assert (summary.n_obs, model.n_dropped) == (wanted["n_used"], wanted["n_dropped"])
        assert summary.names[1:] == wanted["terms"][1:]
        assert_allclose(summary.coef, wanted["coefficients_exact"], rtol=1e-11)
        assert_allclose(summary.std_error, wanted["std_errors"], rtol=1e-8)
        names = ["r_squared", "adj_r_squared", "residual_sd", "f_statistic"]
        found = [summary.r2, summary.adj_r2, summary.residual_sd, summary.f]
        assert_allclose(found, [wanted[name] for name in names], rtol=1e-8)


def test_advertising_needs_only_its_target(data):
    model = fit_table(data / "tables/Advertising.csv", "sales")
    assert model.estimator.theta_.round(3).tolist() == [2.939, 0.046, 0.189, -0.001]


def test_stanford_by_position(data, tmp_path):
    model = fit_table(data / "stanford/ex1data2.txt", 3)
    for text in ("1650,3\n", "1650,3,0\n"):
        assert_allclose(model.predict(write(tmp_path, text)), [293081.46], atol=0.005)
    assert fit_table(data / "stanford/ex1data1.txt", -1).summary().n_obs == 97


@pytest.mark.parametrize("form", ["csv", "tsv", "gzip", "parquet", "pandas", "polars", "arrow"])
def test_every_source_gives_the_same_fit(tmp_path, form):
    frame = houses()
    text = frame.to_csv(index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    source = {
        "csv": write(tmp_path, text),
        "tsv": str(write(tmp_path, text.replace(",", "\t"), "t.tsv")),
        "gzip": write(tmp_path, gzip.compress(text.encode()), "t.csv.gz"),
        "parquet": tmp_path / "t.parquet",
        "pandas": frame,
        "polars": pl.from_pandas(frame),
        "arrow": pa.Table.from_pandas(frame),
    }[form]
    model = fit_table(source, "price")
    assert (model.summary().names, model.notes) == (TERMS, [])
    assert_same_fit(model, by_hand(frame))
    assert_allclose(model.predict(source).mean(), frame.price.mean())


def test_columns_match_by_name_across_files(tmp_path):
    frame = houses().sort_values("town")
    frame[:15].to_csv(tmp_path / "part1.csv", index=False)
    shouted = frame[15:].iloc[:, ::-1].rename(columns=lambda name: f" {name.upper()} ")
    shouted.assign(extra=1).to_parquet(tmp_path / "part2.parquet", index=False)
    for source in (tmp_path / "part*", sorted(tmp_path.iterdir())):
        model = fit_table(source, "Price", features=["AREA", "rooms", "town"])
        assert_same_fit(model, by_hand(frame))
        for fit in (partial(fit_table, source, "price"), partial(ols, "price ~ .", source)):
            with pytest.raises(ValueError, match=r"'extra', which .*part1.csv lacks"):
                fit()
    with pytest.raises(ValueError, match=r"short.csv has no column 'rooms'"):
        fit_table([frame, write(tmp_path, "price,area,town\n1,2,Bree\n", "short.csv")], "price")


def test_many_batches_and_late_surprises(tmp_path, monkeypatch):
    monkeypatch.setattr("fastreg._base.thresholds.TEXT_CHUNK_BYTES", 1 << 16)
    frame = houses(40_000).astype({"rooms": object})
    frame.loc[39_000, "rooms"], frame.loc[39_500, "town"] = 2.6, "Aldburg"
    model = fit_table(write(tmp_path, frame.to_csv(index=False)), "price")
    assert_same_fit(model, by_hand(frame.astype({"rooms": float})))
    frame.loc[39_000, "rooms"] = "many"
    with pytest.raises(ValueError, match="data row 39,001: column 'rooms' has 'many'"):
        fit_table(write(tmp_path, frame.to_csv(index=False)), "price")


def test_skipped_columns_are_reported(tmp_path, caplog):
    frame = houses().assign(
        blank=None, sold=pd.date_range("2024-01-01", periods=60), id=[f"h{k}" for k in range(60)]
    )
    model = fit_table(write(tmp_path, frame.to_csv()), "price")
    assert model.summary().names == TERMS
    causes = ["no name", "'blank': it is empty", "'sold': it holds dates", "over 50 values"]
    assert all(cause in note for cause, note in zip(causes, model.notes, strict=True))
    assert caplog.messages == model.notes


@pytest.mark.parametrize("word", ["", "NA", "N/A", "NaN", "null", "?", "#N/A", " n/a ", "-999"])
def test_missing_values_are_dropped_and_counted(tmp_path, word):
    frame = houses()
    holed = frame.astype(object)
    holed.loc[[0, 5], "area"] = holed.loc[[5, 9], "town"] = holed.loc[59, "price"] = word
    path = write(tmp_path, holed.to_csv(index=False))
    model = fit_table(path, "price", na=-999)
    assert_same_fit(model, by_hand(frame.drop([0, 5, 9, 59])))
    assert model.notes == [
        "dropped 4 of 60 rows for missing values: 2 in 'area', 2 in 'town', 1 in 'price'"
        + "; not_na= keeps a level such as NA" * (word == "NA")
    ]
    assert np.flatnonzero(np.isnan(model.predict(path))).tolist() == [0, 5, 9]


@pytest.mark.parametrize("level", ["Aaa", "Bz", "Zzz"])
def test_a_level_of_dropped_rows_alone_is_no_term(level):
    frame = houses().assign(w=np.arange(60) % 3 + 0.5)
    frame.loc[:1, "town"], frame.loc[0, "area"], frame.loc[1, "w"] = level, np.nan, 0
    model = fit_table(frame, "price", weights="w")
    assert model.summary().names == TERMS
    assert_same_fit(model, by_hand(frame[2:], frame.w[2:]))
    with pytest.raises(ValueError, match=f"'{level}', which the fit never saw"):
        model.predict(frame)


def test_numbers_as_categories_and_dates_as_days(tmp_path):
    frame = houses()
    model = fit_table(
        frame.assign(rooms=frame.rooms * 4), "price", features=[], categorical="rooms"
    )
    assert model.summary().names[1:] == ["rooms=8", "rooms=12", "rooms=16", "rooms=20"]
    days = 19_720 + np.arange(60)
    dated = pd.DataFrame({"day": pd.to_datetime(days, unit="D"), "y": 2 * days + 7})
    spellings = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%Y-%m-%dT%H:%M:%SZ"]
    texts = [dated.to_csv(index=False, date_format=spelling) for spelling in spellings]
    for source in (dated, *(write(tmp_path, text, f"{k}.csv") for k, text in enumerate(texts))):
        assert_allclose(fit_table(source, "y", features="day").estimator.theta_, [7, 2])


def test_descent_and_intervals():
    frame = houses()
    X, expected = pd.get_dummies(frame.iloc[:, :3], drop_first=True), by_hand(frame)
    for method in ("normal", "gd"):
        model = fit_table(frame, "price", method=method)
        assert_array_equal(model.summary().coef, model.estimator.theta_)
        assert_allclose(model.estimator.theta_, expected.theta_, rtol=1e-6)
        interval = model.predict_interval(frame, level=0.9)
        assert_allclose(interval, expected.predict_interval(X, level=0.9), rtol=1e-6)
    assert isinstance(model.estimator, fastreg.GradientDescent)


@pytest.mark.parametrize("method", ["normal", "gd"])
def test_a_saved_model_keeps_its_columns_and_levels(tmp_path, method):
    model = fit_table(houses(), "price", method=method, na="***")
    model.save(tmp_path / "model.json")
    new = write(tmp_path, "Town,rooms,area\nCair,2,70\nBree,***,70\n")
    for loaded in (fastreg.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert repr(loaded.summary()) == repr(model.summary())
        assert_array_equal(loaded.predict(new), model.predict(new))


@pytest.mark.parametrize("suffix", ["json", "pickle"])
def test_version_1_opens(suffix):
    path = Path(__file__).parents[1] / f"compat/saved/v1/TableModel.{suffix}"
    loaded = fastreg.load(path) if suffix == "json" else pickle.loads(path.read_bytes())
    assert_same_fit(loaded, by_hand(houses()))
    assert_allclose(loaded.predict(houses()).mean(), houses().price.mean())


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_users_text_stays_text(tmp_path, suffix):
    names = {"area": 'a"; DROP TABLE x; --', "rooms": "it's [$1] <b>", "price": "$path {y}"}
    frame = houses().rename(columns=names).replace({"Bree": "B'r\"e,e $sep"})
    path = tmp_path / f"g[1] it's $skip.{suffix}"
    getattr(frame, f"to_{suffix}")(path, index=False)
    write(tmp_path, "decoy", f"g1 it's $skip.{suffix}")
    model = fit_table(path, names["price"], na="'; --")
    assert_same_fit(model, by_hand(houses()))
    assert model.summary().names[1:4] == [names["area"], names["rooms"], "town=B'r\"e,e $sep"]
    assert "<b>" not in model.summary()._repr_html_()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target": "cost"}, "no column 'cost'"),
        ({"target": "town"}, "column 'town' has 'Anor', which is not a number"),
        ({"features": ["area", "price"]}, "'price' is named twice"),
        ({"features": ["area", "age"]}, "no column 'age'"),
        ({"weights": "price"}, "two purposes"),
        ({"method": "qr"}, "method"),
        ({"sep": "ab"}, "sep="),
        ({"encoding": "klingon"}, "encoding="),
        ({"na": ["Anor", "Bree", "Cair"], "features": "town"}, "it is empty"),
    ],
)
def test_bad_requests(tmp_path, options, cause):
    with pytest.raises(ValueError, match=cause):
        fit_table(write(tmp_path, houses().to_csv(index=False)), **{"target": "price"} | options)


def test_bad_sources(tmp_path):
    for source, cause in [
        (tmp_path / "absent.csv", "no file matches"),
        (tmp_path, "t.parquet: it cannot be read"),
        (write(tmp_path, "x", "t.json"), "not CSV, TSV, Parquet, Arrow, Stata or a workbook"),
        (write(tmp_path, "x", "t.xlsx"), "cannot be read"),
        (write(tmp_path, "x", "t.parquet"), "cannot be read"),
        (write(tmp_path, "", "empty.csv"), "is empty"),
        (write(tmp_path, "x,y\n", "bare.csv"), "no rows"),
        (write(tmp_path, "x,y\n1,\n,2\n", "holes.csv"), "every row has a missing value"),
        (np.ones((3, 2)), "must be a path"),
    ]:
        with pytest.raises((ValueError, TypeError, FileNotFoundError), match=cause):
            fit_table(source, "y")


@pytest.mark.parametrize(
    ("values", "level"),
    [
        ([date(2024, 1, 2), date(2024, 1, 3)], "2024-01-03"),
        (pd.to_datetime(["2024-01-02", "2024-01-03"]), "2024-01-03"),
        ([time(0), time(1)], "01:00:00"),
        ([Decimal("1.25"), Decimal("1.50")], "1.5"),
        (np.float32([0.1, 0.2]), "0.2"),
        ([1.0, 2.0], "2"),
        ([False, True], "True"),
    ],
)
def test_each_type_of_level_keeps_its_name(values, level):
    frame = pd.DataFrame({"g": values, "y": [1, 3]}).iloc[[0, 1, 0, 1]]
    model = fit_table(frame, "y", categorical="g")
    assert model.summary().names == ["intercept", f"g={level}"]
    assert_allclose(model.predict(frame), frame.y)
