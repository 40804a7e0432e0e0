"""Predictions come back beside their own rows."""

import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

from fastreg import ols, ols_groups
from fastreg.cli import main
from panels import panel
from sources import in_small_parts, source_of

pytestmark = pytest.mark.unsanitized

FRAME = panel(30, 6, 5).reset_index(drop=True)
FRAME["id"] = FRAME.index.astype("i4") + 100
FRAME.loc[3, "x"] = FRAME.loc[9, "y"] = np.nan
MODELS = {
    "plain": lambda: ols("y ~ x + C(firm)", FRAME),
    "lags": lambda: ols("d(y) ~ l(x) | worker", FRAME, time="year", unit="worker"),
    "groups": lambda: ols_groups("y ~ x", FRAME, "year"),
}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("kind", ["frame", "csv", "parquet", "stream", "lazy", "query"])
def test_each_prediction_is_beside_its_key(tmp_path, monkeypatch, model, kind):
    in_small_parts(monkeypatch)
    monkeypatch.setattr("fastreg._base.thresholds.BATCH_ROWS", 50)
    fit, shuffled = MODELS[model](), FRAME.sample(frac=1, random_state=0)
    if kind in ("lazy", "query"):
        source = pl.from_pandas(shuffled).lazy() if kind == "lazy" else duckdb.from_df(shuffled)
        for method in (fit.predict, fit.residuals):
            with pytest.raises(ValueError, match=r"no fixed order.*predict_batches"):
                method(source)
    else:
        source = source_of(kind, shuffled, tmp_path)
    table = fit.predict_batches(source, keep="id", residuals=True).read_all()
    assert table.schema.types == [pa.string() if kind == "csv" else pa.int32(), *[pa.float64()] * 2]
    assert table["prediction"].null_count == np.isnan(fit.predict(FRAME)).sum()
    found = table.to_pandas().astype({"id": int}).sort_values("id")
    assert_allclose(found.prediction, fit.predict(FRAME))
    assert_allclose(found.residual, fit.residuals(FRAME), atol=1e-12)


def test_it_is_lazy_and_has_intervals():
    taken = []
    arrow = pa.Table.from_pandas(FRAME)
    batches = (taken.append(1) or batch for batch in arrow.to_batches(20))
    model = MODELS["plain"]()
    reader = model.predict_batches(
        pa.RecordBatchReader.from_batches(arrow.schema, batches), interval=0.9
    )
    assert not taken
    first = reader.read_next_batch()
    assert len(taken) == 1
    assert_allclose([first["low"], first["high"]], model.predict_interval(FRAME[:20], level=0.9))


@pytest.mark.parametrize("model", MODELS)
def test_a_dask_frame_gets_a_lazy_series(model):
    fit, lazy = MODELS[model](), dd.from_pandas(FRAME.set_index("id"), 3)
    found = lazy.assign(p=fit.predict(lazy), e=fit.residuals(lazy)).compute()
    assert_allclose(found.p, fit.predict(FRAME))
    assert_allclose(found.e, fit.residuals(FRAME))


def test_the_command_writes_the_format_of_the_suffix(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    FRAME.to_parquet("t.parquet")
    model = MODELS["plain"]()
    model.save("m.json")
    for name, read in [("a.parquet", pd.read_parquet), ("a.feather", pd.read_feather)]:
        assert not main(["predict", "m.json", "t.parquet", "--keep", "id", "-o", name])
        assert read(name).id.equals(FRAME.id)
        assert_allclose(read(name).prediction, model.predict(FRAME))
        assert not main(["fit", "t.parquet", "--formula", "y ~ x", "--by", "year", "-o", name])
        assert_allclose(read(name).x, MODELS["groups"]().coef_[:, 0])
    assert main(["predict", "m.json", "t.parquet", "-o", "a.xlsx"])
    assert ".parquet or .feather" in capsys.readouterr().err
    assert not (tmp_path / "a.xlsx").exists()


LINE = {"x": [0, 1, 2.0], "y": [1, 3, 5.0]}


def kept_from(kind, folder, *columns):
    parts = [pa.table({"x": [1.0] * len(each), "k": each}) for each in columns]
    source = [folder / f"{k}.parquet" for k in range(len(parts))]
    for part, path in zip(parts, source, strict=True):
        pq.write_table(part, path)
    reader = ols("y ~ x", LINE).predict_batches(
        source if kind == "files" else iter(parts), keep="k"
    )
    return reader.read_all()["k"].to_pylist()


@pytest.mark.parametrize("kind", ["files", "stream"])
@pytest.mark.parametrize(
    ("first", "later", "widens", "fits_the_first"),
    [
        ([1], ["007"], False, False),
        ([True], [5], False, False),
        ([date(2020, 1, 1)], [datetime(2020, 1, 1, 12)], False, False),
        ([datetime(2020, 1, 1)], [datetime(2020, 1, 1, tzinfo=UTC)], False, False),
        ([0.5], [2**60 + 1], False, False),
        (pa.array([1], pa.float32()), [2.0**24 + 1], True, False),
        ([1], [1.5], True, False),
        ([None], ["a"], True, False),
        ([Decimal("1.5")], [Decimal("123.25")], True, False),
        ([1], [2.0, None], True, True),
        (["a"], [None], True, True),
        (
            pa.array(pd.Categorical(["a"])),
            pa.array(pd.Categorical(map(str, range(300)))),
            True,
            True,
        ),
    ],
)
def test_a_kept_value_never_changes(tmp_path, kind, first, later, widens, fits_the_first):
    first, later = pa.array(first), pa.array(later)
    if widens if kind == "files" else fits_the_first:
        assert kept_from(kind, tmp_path, first, later) == first.to_pylist() + later.to_pylist()
    else:
        with pytest.raises(ValueError, match=r"kept column 'k' is .* in one file or batch"):
            kept_from(kind, tmp_path, first, later)


def test_a_pandas_reader_is_a_stream(tmp_path):
    FRAME.to_csv(tmp_path / "a.csv")
    with pd.read_csv(tmp_path / "a.csv", chunksize=50) as chunks:
        assert_allclose(ols("y ~ x", chunks).coef_, ols("y ~ x", FRAME).coef_)
    with pytest.raises(ValueError, match="later part of the stream has no column 'x'"):
        ols("y ~ x", iter([FRAME, FRAME[["y"]]]))


def test_a_new_group_may_be_skipped():
    fits = ols_groups("y ~ x + C(firm)", FRAME[FRAME.year > 2000], "year")
    new = FRAME.assign(firm=FRAME.firm.mask(FRAME.worker == 5, 99))
    is_known = (new.year > 2000) & (new.worker != 5)
    found = fits.predict_batches(new, unseen="nan").read_pandas().prediction
    assert found[~is_known].isna().all()
    assert_allclose(found[is_known], fits.predict(new[is_known]))
    with pytest.raises(ValueError, match="group '2000' of year"):
        fits.predict(FRAME)


@pytest.mark.parametrize("suffix", ["parquet", "feather", "csv"])
def test_many_batches_with_uuids_for_keys(tmp_path, monkeypatch, suffix):
    in_small_parts(monkeypatch)
    keys = [uuid.UUID(int=k) for k in range(9000)]
    cells = pa.array([key.bytes for key in keys], pa.binary(16)).cast(pa.uuid())
    paths = [str(tmp_path / name) for name in ["m.json", "a.parquet", f"out.{suffix}"]]
    ols("y ~ x", LINE).save(paths[0])
    pq.write_table(pa.table({"x": np.arange(9000), "k": cells}), paths[1])
    assert main(["predict", *paths[:2], "--keep", "k", "-o", paths[2]]) == 0
    found = getattr(pd, f"read_{suffix}")(paths[2])
    assert_allclose(found.prediction, 1 + 2 * np.arange(9000))
    assert found.k.iloc[-1] in (keys[-1], keys[-1].bytes, str(keys[-1]))
