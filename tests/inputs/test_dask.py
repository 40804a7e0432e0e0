"""Dask collections, on a real cluster of two worker processes."""

import os
import signal
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import fastreg
from samples import problem

X, Y = problem(4000, 5, noise=3)
W = abs(Y)
FRAME = pd.DataFrame(X, columns=list("abcde")).assign(y=Y, w=W)

# The cluster leaves sockets for the garbage collector.
pytestmark = [
    pytest.mark.unsanitized,
    pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),
    pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler"),
]


@pytest.fixture(scope="module", autouse=True)
def client():
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        yield client


def unknown(values):
    array = da.from_array(values, 700)
    return array[da.ones(len(values), dtype=bool, chunks=700)]


def from_frame():
    frame = dd.from_pandas(FRAME, npartitions=5)
    return frame[list("abcde")], frame.y, frame.w


COLLECTIONS = {
    "many blocks": lambda: [da.from_array(v, 100) for v in (X, Y, W)],
    "uneven": lambda: [da.from_array(X, ((1, 0, 3000, 999), 5)), da.from_array(Y, 333), W],
    "split columns": lambda: [da.from_array(X, (900, 2)), Y, da.from_array(W, 900)],
    "unknown sizes": lambda: [unknown(v) for v in (X, Y, W)],
    "unknown beside known": lambda: [unknown(X), da.from_array(Y, 1000), W],
    "as many blocks, cut elsewhere": lambda: [unknown(X), da.from_array(Y, 710), W],
    "frame": from_frame,
}


@pytest.mark.parametrize("kind", COLLECTIONS)
def test_any_blocks_give_the_in_memory_answer(kind):
    lazy = COLLECTIONS[kind]()
    model, expected = fastreg.LinearRegression().fit(*lazy), fastreg.LinearRegression().fit(X, Y, W)
    assert_allclose(model.theta_, expected.theta_, rtol=1e-12)
    assert_allclose(model.summary().std_error, expected.summary().std_error, rtol=1e-12)
    assert_allclose(model.score(*lazy), expected.score(X, Y, W), rtol=1e-12)
    assert_allclose(model.predict(lazy[0]).compute(), expected.predict(X), rtol=1e-10)
    assert hasattr(model, "feature_names_in_") == (kind == "frame")


@pytest.mark.parametrize("name", ["GradientDescent", "Ridge", "RidgeCV", "Lasso"])
def test_every_estimator(name):
    estimator = getattr(fastreg, name)
    model = estimator().fit(*from_frame())
    assert_allclose(model.theta_, estimator().fit(X, Y, W).theta_, rtol=1e-7)


def test_partial_fit_mixes_dask_and_memory():
    model = fastreg.LinearRegression().partial_fit(X[:10], Y[:10])
    model.partial_fit(da.from_array(X[10:], 999), da.from_array(Y[10:], 999))
    assert_allclose(model.theta_, fastreg.fit(X, Y).theta_, rtol=1e-12)


def watched_table(on_block):
    def load(block, block_id=None):
        on_block(block_id[0])
        return block

    return da.from_array(np.c_[X, Y], (500, 6)).map_blocks(load, meta=X[:0])


def test_fit_computes_each_block_once_and_predict_computes_none(tmp_path):
    table = watched_table(lambda index: (tmp_path / f"{index}-{os.urandom(6).hex()}").touch())
    model = fastreg.fit(table[:, :5], table[:, 5])
    assert dask.is_dask_collection(model.predict(table[:, :5]))
    assert sorted(int(file.name[0]) for file in tmp_path.iterdir()) == list(range(8))


def test_a_bad_value_names_its_block():
    y = np.where(np.arange(4000) == 1003, np.nan, Y)
    with pytest.raises(ValueError, match=r"block 1.*y has a NaN.* row 3"):
        fastreg.fit(da.from_array(X, 1000), y)
    with pytest.raises(ValueError, match="X has 4000 rows, but y has 10"):
        fastreg.fit(da.from_array(X, 1000), y[:10])


def test_killing_a_worker_in_mid_fit_changes_no_bit(client, tmp_path):
    marker = str(tmp_path / "killed")

    def die_once(index):
        if index == 4 and not Path(marker).exists():
            Path(marker).touch()
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))

    fits = [
        fastreg.fit(table[:, :5], table[:, 5]).theta_
        for table in (watched_table(lambda index: None), watched_table(die_once))
    ]
    client.wait_for_workers(2, timeout=60)
    assert Path(marker).exists()
    assert fits[0].tolist() == fits[1].tolist()


@pytest.mark.parametrize("cov", ["HC1", "HC3"])
def test_robust_errors(cov):
    lazy, model = from_frame(), fastreg.LinearRegression().fit(X, Y, W)
    found = model.summary(cov=cov, X=lazy[0], y=lazy[1], sample_weight=lazy[2]).std_error
    assert_allclose(found, model.summary(cov=cov, X=X, y=Y, sample_weight=W).std_error, rtol=1e-11)


def exact_frame():
    frame = FRAME.assign(y=1 + 2 * FRAME.a + 3 * FRAME.b, g=np.arange(4000) % 50)
    return dd.from_pandas(frame, npartitions=4)


REORDERINGS = {
    "merge": lambda d: d.merge(dd.from_pandas(pd.DataFrame({"g": range(50)}), 4), on="g"),
    "shuffle": lambda d: d.shuffle("g"),
    "sort": lambda d: d.sort_values("g"),
    "index": lambda d: d.set_index("g"),
}


@pytest.mark.parametrize("method", ["disk", "tasks", "p2p"])
@pytest.mark.parametrize("kind", REORDERINGS)
def test_reordered_rows_are_paired_rightly_or_refused(kind, method):
    scheduler = {} if method == "p2p" else {"scheduler": "threads"}
    with dask.config.set({"dataframe.shuffle.method": method, **scheduler}):
        s = REORDERINGS[kind](exact_frame())
        both = s[["a", "b", "y"]].values
        for right in [(s[["a", "b"]], s.y), (both[:, :2], both[:, 2])]:
            assert_allclose(fastreg.fit(*right).theta_, [1, 2, 3])
        for y in (s.y.values, s.y, np.zeros(4000)):
            with pytest.raises(ValueError, match=r"one run of a shuffle.*persist"):
                fastreg.fit(s[["a", "b"]].values, y)
        s = s.persist()
        assert_allclose(fastreg.fit(s[["a", "b"]].values, s.y.values).theta_, [1, 2, 3])


def test_shuffles_that_do_not_matter_are_let_through():
    d = exact_frame()
    assert_allclose(fastreg.fit(d[["a", "b"]] / d.g.nunique(), d.y).theta_, [1, 100, 150])
    by_key = [d[[*names, "c"]].set_index("c") for names in ("ab", "y")]
    assert_allclose(fastreg.fit(by_key[0], by_key[1].y).theta_, [1, 2, 3])
    with pytest.raises(ValueError, match="one run of a shuffle"):
        fastreg.fit(d[["a", "b", "g"]].set_index("g"), d[["y", "g"]].set_index("g").y)


def test_parquet_is_read_by_column(tmp_path, monkeypatch):
    exact_frame().repartition(npartitions=20).to_parquet(tmp_path)
    p, read, names = dd.read_parquet(tmp_path), pq.ParquetFile.read, set()

    def watched(self, columns=None, **options):
        names.update(columns)
        return read(self, columns, **options)

    monkeypatch.setattr(pq.ParquetFile, "read", watched)
    with dask.config.set(scheduler="sync"):
        for features in (p[["a", "b"]], p[["a", "b"]].values):
            for y in (p.y, p.y.values):
                assert_allclose(fastreg.fit(features, y).theta_, [1, 2, 3])
        assert names & set(FRAME) == {"a", "b", "y"}
        for part in (p.sample(frac=0.5, random_state=1), p.random_split([0.5, 0.5], 1)[0]):
            assert_allclose(fastreg.fit(part[["a", "b"]].values, part.y.values).theta_, [1, 2, 3])
            assert_allclose(fastreg.fit(part[["a", "b"]], part.y).theta_, [1, 2, 3])


@pytest.mark.parametrize("key", ["number", "text"])
def test_groups(key):
    frame = FRAME.assign(
        number=np.arange(4000) * 7 % 31 + (np.arange(4000) > 3500), a=FRAME.a + 1e9
    )
    frame = frame.assign(text=frame.number.astype(str))
    ours, expected = (
        fastreg.fit_groups(f[["a", "b"]], f.y, f[key], sample_weight=f.w, statistics=True)
        for f in (dd.from_pandas(frame, npartitions=5), frame)
    )
    assert ours.groups.tolist() == expected.groups.tolist()
    assert_allclose(ours.to_frame(), expected.to_frame(), rtol=1e-9)
