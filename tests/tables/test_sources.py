"""Queries, lazy frames, cursors, partitions and other tools' files give the model of a frame."""

import os
import signal
import subprocess
import sys

import adbc_driver_sqlite.dbapi as sqlite
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from numpy.testing import assert_allclose
from pyarrow import feather

import fastreg
from fastreg import ols
from fastreg.cli import main
from panels import assert_same_model, panel
from sources import in_small_parts

pytestmark = pytest.mark.unsanitized

FRAME = panel(50, 6).assign(name=lambda frame: "w" + frame.worker.astype(str))
FRAME.loc[::23, "x"] = np.nan
TABLE = pa.Table.from_pandas(FRAME)
FORMULA = "y ~ x + C(year) | name + firm"


class OnlyAStream:
    def __arrow_c_stream__(self, requested_schema=None):
        return TABLE.to_reader(50).__arrow_c_stream__(requested_schema)


@pytest.fixture
def opened(tmp_path):
    """What makes each source afresh."""
    FRAME.to_parquet(tmp_path / "t.parquet")
    with sqlite.connect() as connection, connection.cursor() as cursor:
        cursor.adbc_ingest("t", TABLE)

        def query():
            cursor.execute("SELECT * FROM t")
            return cursor

        yield {
            "lazy": lambda: pl.scan_parquet(tmp_path / "t.parquet"),
            "duckdb": lambda: duckdb.read_parquet(str(tmp_path / "t.parquet")),
            "dataset": lambda: ds.dataset(tmp_path / "t.parquet"),
            "reader": lambda: TABLE.to_reader(50),
            "capsule": OnlyAStream,
            "cursor": query,
            "cursor's result": lambda: query().fetch_record_batch(),
        }


@pytest.mark.parametrize(
    "kind", ["lazy", "duckdb", "dataset", "reader", "capsule", "cursor", "cursor's result"]
)
@pytest.mark.parametrize("is_spooled", [False, True])
def test_each_stream_gives_the_model_of_a_frame(opened, kind, is_spooled, monkeypatch):
    if is_spooled:
        in_small_parts(monkeypatch)
    source = opened[kind]
    held = ols(FORMULA, FRAME, cluster="firm")
    model = ols(FORMULA, source(), cluster="firm")
    assert_same_model(model, held)
    predicted = model.predict_batches(source()).read_all()["prediction"].to_numpy()
    assert_allclose(predicted, held.predict(FRAME), 1e-7)
    assert_allclose(model.score(source()), held.score(FRAME))
    chosen = {"features": ["x", "firm"], "categorical": "firm", "cov": "HC1"}
    assert_same_model(
        fastreg.fit_table(source(), "y", **chosen), fastreg.fit_table(FRAME, "y", **chosen)
    )


def test_a_query_runs_once_and_only_for_the_used_columns(monkeypatch):
    in_small_parts(monkeypatch)
    seen = []

    def noted(value):
        seen.append(value)
        return value

    connection = duckdb.connect()
    connection.register("t", TABLE)
    connection.create_function("noted", noted, ["DOUBLE"], "DOUBLE", side_effects=True)
    query = connection.sql("""SELECT noted(y) AS y, z AS 'a" b', firm, error('x') AS e FROM t""")
    model = ols('y ~ `a" b` | firm', query, cluster="firm")
    assert len(seen) == len(FRAME)
    assert_allclose(model.coef_, ols("y ~ z | firm", FRAME).coef_)


@pytest.mark.parametrize("formula", ["y ~ x", FORMULA])
def test_a_source_that_fails_part_way_gives_its_own_error(formula, monkeypatch):
    in_small_parts(monkeypatch)

    def batches():
        yield from TABLE.to_batches(50)[:-1]
        raise OSError("the connection was lost")

    with pytest.raises(OSError, match="connection was lost"):
        ols(formula, pa.RecordBatchReader.from_batches(TABLE.schema, batches()))


def test_a_store_is_refused_before_the_disk_fills(monkeypatch):
    in_small_parts(monkeypatch)
    monkeypatch.setattr("fastreg._tables.store.disk_budget", lambda: 3000)
    with pytest.raises(ValueError, match=r"temporary disk has no room.*TMPDIR"):
        ols(FORMULA, TABLE.to_reader(50))
    assert ols("y ~ x", TABLE.to_reader(50)).summary().n_obs == FRAME.x.count()


@pytest.mark.parametrize("held", [TABLE, TABLE.combine_chunks().to_batches()[0]])
def test_an_arrow_table_is_read_where_it_lies(held, monkeypatch):
    in_small_parts(monkeypatch)
    monkeypatch.setattr("fastreg._tables.store.disk_budget", lambda: 0)
    assert_same_model(ols(FORMULA, held, cluster="firm"), ols(FORMULA, FRAME, cluster="firm"))
    chosen = {"features": ["x", "firm"], "categorical": "firm", "cov": "HC1"}
    assert_same_model(
        fastreg.fit_table(held, "y", **chosen), fastreg.fit_table(FRAME, "y", **chosen)
    )


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGTERM")
def test_nothing_is_left_after_sigterm(tmp_path):
    code = """
import os, signal, pyarrow as pa, fastreg, fastreg._tables.store
fastreg._base.thresholds.STORE_BYTES = 30
batch = pa.record_batch({"y": [1.0] * 10, "g": list(range(10))})
def batches():
    yield from [batch] * 9
    os.kill(os.getpid(), signal.SIGTERM)
fastreg.ols("y ~ 1 | g", pa.RecordBatchReader.from_batches(batch.schema, batches()))
"""
    ended = subprocess.run([sys.executable, "-c", code], env=os.environ | {"TMPDIR": str(tmp_path)})
    assert (ended.returncode, os.listdir(tmp_path)) == (-signal.SIGTERM, [])


@pytest.mark.parametrize("pattern", ["", "*/*/*.parquet", "**/*.parquet"])
def test_hive_partitions_are_columns(tmp_path, pattern):
    frame = FRAME[["y", "x", "year"]].assign(side=np.where(FRAME.firm % 2, "a b", "c/d"))
    frame.to_parquet(tmp_path / "hive", partition_cols=["side", "year"], index=False)
    (tmp_path / "hive" / "_SUCCESS").touch()
    model = ols("y ~ .", str(tmp_path / "hive" / pattern))
    assert_same_model(model, ols("y ~ x + side + year", frame))


@pytest.mark.parametrize("name", ["t.feather", "t.arrow", "t.arrows", "t.dta", "t.parquet.gzip"])
def test_other_files(tmp_path, name):
    path = tmp_path / name
    if name == "t.arrows":
        with pa.ipc.new_stream(path, TABLE.schema) as writer:
            writer.write_table(TABLE, 70)
    elif name == "t.dta":
        FRAME.to_stata(path, write_index=False, value_labels={"year": {2000: "first"}})
    elif "parquet" in name:
        FRAME.to_parquet(path, compression="gzip")
    else:
        feather.write_feather(TABLE, path, chunksize=70)
    assert_same_model(ols("y ~ x + year | name", path), ols("y ~ x + year | name", FRAME))


def test_published_stata_files(data):
    castle = data / "stata/castle.dta"
    formula = "l_homicide ~ post + unemployrt | sid + year"
    frame = pd.read_stata(castle, convert_categoricals=False)
    assert_same_model(ols(formula, castle, cluster="sid"), ols(formula, frame, cluster="sid"))
    models = fastreg.ols_many(
        "logpgp95 ~ 1 | avexpr ~ logem4", data / "stata/maketable4.dta", split="baseco"
    )
    assert models["baseco=1"].coef_.round(2) == 0.94


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_embeddings_are_a_matrix(rng, dtype):
    X = rng.normal(size=(60, 5)).astype(dtype)
    y = rng.normal(size=60)
    lists = pa.FixedSizeListArray.from_arrays(X.ravel(), 5)
    forms = [
        lists,
        pa.chunked_array([lists[:7], lists[7:]]),
        pa.table({"e": lists}),
        pl.Series(X.astype(float)),
    ]
    for form in forms:
        assert_allclose(fastreg.Ridge().fit(form, y).coef_, fastreg.Ridge().fit(X, y).coef_, 1e-9)
    with pytest.raises(ValueError, match="missing"):
        fastreg.fit(pa.array([[1.0, 2], None, [0, 1]], pa.list_(pa.float64(), 2)), [1, 2, 3])


def test_unseen_levels_may_be_nan(tmp_path, capfd):
    model = ols(FORMULA, FRAME)
    new = FRAME[1:4].assign(name=["w0", "new", "w0"], year=[2001, 2002, 1990])
    assert np.isnan(model.predict(new, unseen="nan")).tolist() == [False, True, True]
    model.save(tmp_path / "m.json")
    new.to_csv(tmp_path / "new.csv", index=False)
    main(["predict", str(tmp_path / "m.json"), str(tmp_path / "new.csv"), "--unseen", "nan"])
    _, first, *others = capfd.readouterr().out.splitlines()
    assert_allclose(float(first), model.predict(new[:1]))
    assert set(others) <= {"", '""'} and len(others) == 2
