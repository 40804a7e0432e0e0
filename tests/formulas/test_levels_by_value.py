"""Levels are one if their values are equal, and only then, wherever the data lie."""

import datetime as dt
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from fastreg import RankWarning, fit_groups, fit_rolling, fit_table, ols
from panels import textbook, with_ones

K = np.arange(40)
X = np.sin(K * K)
Y = X + K % 10 + np.cos(K**3)
LONG = [1234567890123456789 + int(k) for k in K % 10]


def table(g, count=40):
    return {"g": g, "x": X[:count], "y": Y[:count]}


def clusters(source):
    return ols("y ~ x", source, cluster="g").summary().n_clusters.tolist()


def parquet(folder, g, name="table.parquet", **options):
    pq.write_table(pa.table(table(g, len(g))), folder / name, **options)
    return folder / name


@pytest.mark.parametrize(
    "ids",
    [
        [*LONG[:-1], None],
        [*LONG[:-1], np.nan],
        list(map(Decimal, LONG)),
        [2**70 + k for k in LONG],
        [2**63 - 5 + int(k) for k in K % 10],
        [Decimal(k) / 10 for k in LONG],
        np.array(LONG, np.longdouble) if np.finfo(np.longdouble).nmant > 60 else LONG,
    ],
)
def test_long_keys_stay_distinct(backend, ids):
    expected = ols("y ~ x | g", table(K % 10, 40) | {"x": np.where(pd.isna(ids), np.nan, X)})
    model = ols("y ~ x | g", table(ids), backend=backend)
    assert len(model.effects()["g"]) == 10
    assert_allclose(
        model.predict(table(ids)),
        expected.predict(table(K % 10)) + np.where(pd.isna(ids), np.nan, 0),
    )
    assert len(fit_groups(X, Y, ids, missing="drop", backend=backend)) == 10


def test_fit_table_takes_integers_that_arrow_cannot():
    frame = pd.DataFrame(table([2**70 + k for k in LONG]))
    model = fit_table(frame, "y", categorical="g")
    assert_allclose(model.predict(frame), ols("y ~ x | g", table(K % 10)).predict(table(K % 10)))


@pytest.mark.parametrize(("fitted", "new"), [("u8", "i8"), ("i8", "u8"), ("i8", object)])
def test_keys_of_another_integer_type_find_their_own_level(fitted, new):
    before, after = np.array(LONG, fitted), np.array(LONG, new)
    model, fits = ols("y ~ x | g", table(before)), fit_groups(X, Y, before)
    assert_array_equal(model.predict(table(after)), model.predict(table(before)))
    assert_array_equal(fits.predict(X, after), fits.predict(X, before))
    with pytest.raises(ValueError, match="never saw"):
        model.predict({"x": 0, "g": float(LONG[0])})


def test_nanoseconds_are_kept():
    times = np.datetime64("2024-01-01", "ns") + 50 * (K % 10)
    data = table(times) | {"s": K % 2}
    assert len(set(ols("y ~ C(g)", data).summary().names)) == 10
    assert list(ols("y ~ x | g", data).effects()["g"]) == list(times[:10])
    combined = ols("y ~ x | s^g", data)
    assert len(combined.effects()["s^g"]) == 10
    assert_allclose(combined.predict(data), ols("y ~ x | g", data).predict(data))


def test_typed_text_stays_text_and_a_text_files_numbers_are_numbers(tmp_path):
    texts = ["250", "250.0", "250.00", "7"] * 10
    path = parquet(tmp_path, texts)
    assert clusters(path) == [4]
    for formula in ("y ~ x + C(g)", "y ~ x | g"):
        assert_allclose(
            ols(formula, path).predict(path), ols(formula, table(texts)).predict(table(texts))
        )
    with pytest.raises(ValueError, match="looks like numbers"):
        ols("y ~ g", path)
    for cells in (texts, ["1.5", "1.50", "2", "1.500"] * 10, ["-0.0", "0", "1", "0"] * 10):
        pd.DataFrame(table(cells)).to_csv(tmp_path / "t.csv", index=False)
        model = ols("y ~ x | g", tmp_path / "t.csv", match="loose")
        assert len(model.effects()["g"]) == 2
        assert "in more than one way" in model.notes[0]


def test_a_singleton_takes_no_lookalike_with_it(tmp_path):
    path = parquet(tmp_path, ["250"] + ["250.0", "7", "8"] * 13)
    assert ols("y ~ x | g", path).n_dropped == 1


def test_codes_with_leading_zeros_stay_apart(tmp_path):
    pd.DataFrame(table(["007", "7", "23E13", "23E013"] * 10)).to_csv(tmp_path / "t.csv")
    assert clusters(tmp_path / "t.csv") == [4]


DAYS = np.datetime64("2024-01-01") + K % 4
INSTANTS = pa.array(DAYS.astype("M8[us]"), pa.timestamp("us", "UTC"))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (K % 4 * 1.0, np.where(K % 4, K % 4, -0.0)),
        (K % 4, K % 4 * 1.0),
        (DAYS, DAYS.astype("M8[ns]")),
        (INSTANTS, INSTANTS.cast(pa.timestamp("ms", "Asia/Tokyo"))),
        ([Decimal(f"{k % 4}.5") for k in K], [Decimal(f"{k % 4}.500") for k in K]),
        ([Decimal(f"{k % 4}.1") for k in K], K % 4 + 0.1),
        ((K % 4 / 10).astype("f4"), K % 4 / 10),
    ],
)
def test_equal_keys_in_two_files_are_one(tmp_path, first, second):
    paths = [parquet(tmp_path, first, "a.parquet"), parquet(tmp_path, second, "b.parquet")]
    assert clusters(paths) == [4]
    pq.read_table(paths[1]).to_pandas().to_csv(tmp_path / "b.csv", index=False)
    assert clusters([paths[0], tmp_path / "b.csv"]) == [4]


def test_dates_in_a_local_spelling_are_the_same_levels(tmp_path):
    frame = pd.DataFrame(table(np.datetime64("2024-01-29") + K % 10))
    frame.to_csv(tmp_path / "t.csv", index=False, date_format="%d/%m/%Y")
    options = {"cov": "DK", "time": "g", "lags": 2}
    found, expected = (ols("y ~ x | g", each, **options) for each in (tmp_path / "t.csv", frame))
    assert_allclose(found.summary().std_error, expected.summary().std_error)
    assert dt.datetime(2024, 1, 29) in found.effects()["g"]
    assert_allclose(found.predict(frame), expected.predict(tmp_path / "t.csv"))


def test_decimal_commas_are_the_same_levels(tmp_path):
    frame = pd.DataFrame(table(K % 10 * 1.5))
    frame.to_csv(tmp_path / "t.csv", index=False, sep=";", decimal=",")
    options = {"cov": "DK", "time": "g", "lags": 2}
    found, expected = (ols("y ~ x | g", each, **options) for each in (tmp_path / "t.csv", frame))
    assert_allclose(found.summary().std_error, expected.summary().std_error)
    assert_allclose(found.predict(frame), expected.predict(tmp_path / "t.csv"))


def test_a_dictionary_may_repeat_a_value_or_hold_a_null(tmp_path):
    g = pa.DictionaryArray.from_arrays(K % 6, ["a", "b", "a", "c", None, "d"])
    for source in (
        pa.table(table(g)),
        table(g),
        pa.table(table(g)).to_pandas(types_mapper=pd.ArrowDtype),
    ):
        model = ols("y ~ x", source, cluster="g")
        assert (model.summary().n_clusters.tolist(), model.n_dropped) == ([4], 6)
    assert fit_table(pa.table(table(g)), "y").summary().names[1:4] == ["g=b", "g=c", "g=d"]
    assert fit_groups(X, Y, g, missing="drop").groups.tolist() == ["a", "b", "c", "d"]


@pytest.mark.parametrize(("formula", "options"), [("y ~ x | g", {}), ("y ~ x", {"cluster": "g"})])
def test_lookalikes_are_kept_and_noted(tmp_path, formula, options):
    pd.DataFrame(table(["Anor", "ANOR", "Bree", "Cair"] * 10)).to_csv(
        tmp_path / "t.csv", index=False
    )
    model = ols(formula, tmp_path / "t.csv", match="exact", **options)
    assert model.notes == ["column 'g': counted 'ANOR', 'Anor' apart"]
    assert_allclose(
        model.summary().std_error, ols(formula, table(K % 4), **options).summary().std_error
    )


@pytest.mark.parametrize(
    "values", [K % 4, K % 4 * 1.0, (K % 4).astype(str), (K % 4).astype(object), DAYS]
)
def test_a_masked_label_is_missing(values):
    masked = np.ma.masked_array(values, K == 5)
    assert fit_groups(X, Y, masked, missing="drop").n_obs.sum() == 39
    assert ols("y ~ x | g", table(masked)).n_dropped == 1
    for call in (
        lambda: fit_groups(X, Y, masked),
        lambda: fit_rolling(X, Y, 5, time=masked),
        lambda: fastreg.fit(X, Y).summary(X=X, y=Y, cluster=masked),
        lambda: fastreg.fit(X, Y).summary(X=X, y=Y, cov="DK", time=masked),
    ):
        with pytest.raises(ValueError, match="missing value at row 5"):
            call()


def with_a_null(frame, name):
    nullable = frame.astype({key: str(dtype).title() for key, dtype in frame.dtypes.items()})
    nullable.loc[3, name] = pd.NA
    arrow = pa.Table.from_pandas(nullable)
    lists = {key: list(column.array) for key, column in nullable.items()}
    return [
        nullable,
        arrow,
        pl.from_pandas(nullable),
        arrow.to_pandas(types_mapper=pd.ArrowDtype),
        lists,
    ]


def test_a_null_does_not_change_a_columns_type():
    a, b = np.float32(X), np.float32(np.cos(K))
    for source in with_a_null(pd.DataFrame({"a": a, "b": b, "c": a + b, "y": Y}), "c"):
        with pytest.warns(RankWarning, match="rank 2"):
            ols("y ~ a + b + c", source)
    for source in with_a_null(pd.DataFrame({"t": 17 * 10**17 + 3 * K, "y": 6 * K}), "t"):
        assert_allclose(ols("y ~ t", source).coef_, [2], 1e-12)
        if not isinstance(source, dict):
            assert_allclose(fit_groups(source["t"], 6 * K, 0 * K, missing="drop").coef_, 2, 1e-12)


MONTHS = pd.period_range("2010-01", periods=120, freq="M")
SERIES = pd.DataFrame({"x": np.sin(np.arange(120) / 9), "y": np.sin(np.arange(120) / 7)})


def newey_west(source, **options):
    return ols("y ~ x", source, cov="HAC", lags=6, **options).summary().std_error[1]


@pytest.mark.parametrize(
    "times",
    [
        MONTHS,
        MONTHS.astype(str),
        MONTHS.strftime("%YM%m"),
        [f"{month.year}m{month.month}" for month in MONTHS],
        pd.period_range("2010Q1", periods=120, freq="Q").astype(str),
        [f"wave {k}" for k in range(120)],
        [str(k / 4) for k in range(120)],
        pd.Categorical(MONTHS.strftime("%b %Y"), MONTHS.strftime("%b %Y"), ordered=True),
        pd.Categorical(MONTHS.strftime("%b %Y"), MONTHS.strftime("%b %Y")),
    ],
)
def test_periods_go_in_the_order_of_time(tmp_path, times):
    expected = np.sqrt(textbook(with_ones(SERIES.x), SERIES.y).lagged(6, np.arange(120))[1, 1])
    assert round(expected, 4) == 0.2296
    frame = SERIES.assign(t=times).sample(frac=1, random_state=0).reset_index(drop=True)
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=50)
    for source in (frame, tmp_path / "t.parquet", dd.from_pandas(frame, npartitions=3)):
        assert_allclose(newey_west(source, time="t"), expected)
    panel = pd.concat([frame, frame.assign(x=frame.x + 1, y=2 * frame.y)])
    average = fit_groups(panel.x, panel.y, panel.t).average(lags=6)
    in_order = fit_groups(panel.x, panel.y, np.tile(SERIES.sample(frac=1, random_state=0).index, 2))
    assert_allclose(average.std_error, in_order.average(lags=6).std_error)


@pytest.mark.parametrize("spelling", ["%b %Y", "%m/%y"])
@pytest.mark.parametrize("dtype", [object, "category"])
def test_periods_whose_order_is_not_certain_are_refused(tmp_path, spelling, dtype):
    frame = SERIES.assign(t=pd.Series(MONTHS.strftime(spelling), dtype=dtype))
    frame.to_csv(tmp_path / "t.csv", index=False)
    both = pd.concat([frame, frame.assign(x=frame.x + 1)])
    for call in (
        lambda: newey_west(frame, time="t"),
        lambda: newey_west(tmp_path / "t.csv", time="t"),
        lambda: fit_groups(both.x, both.y, both.t).average(lags=6),
        lambda: fit_rolling(frame.x, frame.y, 9, time=frame.t),
    ):
        with pytest.raises(ValueError, match="order in time is not certain"):
            call()


def test_a_polars_categorical_has_the_same_baseline_everywhere(tmp_path):
    frame = pl.DataFrame(table(["c", "a", "b", "d"] * 10)).cast({"g": pl.Categorical})
    frame.write_parquet(tmp_path / "t.parquet")
    for source in (frame, tmp_path / "t.parquet", pa.table(frame), frame.to_arrow()):
        assert ols("y ~ g", source).summary().names[1:] == ["g=b", "g=c", "g=d"]
    text = pa.table(frame.cast({"g": pl.String}))
    assert ols("y ~ g", text).summary().names[1:] == ["g=b", "g=c", "g=d"]


@pytest.mark.parametrize(
    "g",
    [
        pd.to_timedelta(K % 7, "h"),
        pd.period_range("2020-01", periods=4, freq="M")[K % 4],
        [b"\xff", b"a", b"b", b"c"] * 10,
        [dt.time(k % 4) for k in K],
        pd.Categorical(K % 4 * 5),
    ],
)
def test_a_bare_column_of_parquet_is_as_in_its_frame(tmp_path, g):
    frame = pd.DataFrame(table(g))
    frame.to_parquet(tmp_path / "t.parquet")
    found, expected = (ols("y ~ x + g", each) for each in (tmp_path / "t.parquet", frame))
    assert_allclose(found.coef_, expected.coef_)
    assert_allclose(found.predict(frame), expected.predict(tmp_path / "t.parquet"))


@pytest.mark.parametrize(("start", "step"), [("9999-12-01", "D"), ("2024-01-01", "ns")])
def test_int96_times_neither_wrap_nor_round(tmp_path, start, step):
    times = (np.datetime64(start, step) + K % 4).astype("M8[us]" if step == "D" else "M8[ns]")
    path = parquet(tmp_path, times, use_deprecated_int96_timestamps=True)
    model = ols("y ~ x | g", table(times))
    assert_allclose(model.predict(path), model.predict(table(times)))


@pytest.mark.parametrize(
    "empty", [pa.nulls(40), pa.array(np.full(40, np.nan)), pa.nulls(40, pa.string())]
)
def test_a_first_part_may_have_no_value_in_a_column(tmp_path, empty):
    towns = ["b", "a", "c", "d"] * 10
    paths = [parquet(tmp_path, empty, "a.parquet"), parquet(tmp_path, towns, "b.parquet")]
    for model in (ols("y ~ g + x", paths), fit_table(paths, "y")):
        assert_allclose(model.coef_, ols("y ~ g + x", table(towns)).coef_)


@pytest.mark.parametrize("formula", ["y ~ g:x", "y ~ 0 + g"])
def test_a_boolean_is_a_number_in_a_text_file_too(tmp_path, formula):
    frame = pd.DataFrame(table(K % 3 == 0))
    frame.to_csv(tmp_path / "t.csv", index=False)
    found, expected = ols(formula, tmp_path / "t.csv"), ols(formula, frame)
    assert found.summary().names == expected.summary().names
    assert_allclose(found.coef_, expected.coef_)
