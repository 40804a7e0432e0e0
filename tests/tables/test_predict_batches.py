"""Predictions come back beside their own rows."""

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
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
