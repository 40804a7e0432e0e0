"""Arrays on disk beside reading them, and predictions that go back to where the rows were."""

import shutil
import subprocess
import sys
import time
from functools import partial

import numpy as np
import polars as pl
import pytest

import fastreg
import memory
import round_trips
from workloads import THREADS

NAMES = [f"x{j}" for j in range(5)]
STORED = (5_000_000, 50)
CHUNK_ROWS = 20_000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    yield (made := tmp_path_factory.mktemp("round_trips"))
    shutil.rmtree(made)


def show_memory(benchmark, *arguments):
    peak = float(subprocess.check_output([sys.executable, round_trips.__file__, *arguments]))
    benchmark.extra_info.update(shows_memory=True, peak_mb=peak)


def table(rows):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((5, rows))
    columns = {"id": np.arange(rows), "y": X.sum(axis=0) + rng.standard_normal(rows)}
    return pl.DataFrame(columns | dict(zip(NAMES, X, strict=True)))


@pytest.mark.parametrize("entrant", ["fastreg", "polars"])
@pytest.mark.parametrize("rows", [5_000_000, 20_000_000])
def test_predictions_to_parquet(race, benchmark, folder, rows, entrant):
    path, saved, out = (str(folder / name) for name in [f"{rows}.parquet", "m.json", "out.parquet"])
    frame = table(rows)
    frame.write_parquet(path)
    model = fastreg.ols(f"y ~ {' + '.join(NAMES)}", frame[:1000])
    model.save(saved)
    expected = frame.select(NAMES).to_numpy() @ model.coef_ + model.intercept_
    del frame
    line = sum(pl.col(name) * slope for name, slope in zip(NAMES, model.coef_, strict=True))
    query = pl.scan_parquet(path).select("id", prediction=line + model.intercept_)
    ways = [
        partial(query.sink_parquet, out, compression=codec) for codec in ["zstd", "snappy", "lz4"]
    ]
    if entrant == "fastreg":
        ways = partial(round_trips.write_predictions, saved, path, out)
        show_memory(benchmark, saved, path, out)
    contest = f"predictions with a key, Parquet to Parquet, {rows // 10**6}M rows"
    race(
        contest,
        entrant,
        lambda: ways,
        expected,
        1e-12,
        lambda _: pl.read_parquet(out)["prediction"].to_numpy(),
    )


def store(path):
    """Write 2 GB with each library's default compression: none in HDF5, and zstd in zarr."""
    if path.suffix == ".h5":
        group = pytest.importorskip("h5py").File(path, "w")
        create = group.create_dataset
    else:
        create = pytest.importorskip("zarr").open_group(path, mode="w").create_array
    X = create("X", shape=STORED, dtype="f8", chunks=(CHUNK_ROWS, STORED[1]))
    y = create("y", shape=STORED[:1], dtype="f8", chunks=(CHUNK_ROWS,))
    rng = np.random.default_rng(0)
    for start in range(0, STORED[0], CHUNK_ROWS):
        block = rng.standard_normal((CHUNK_ROWS, STORED[1])) + np.arange(STORED[1])
        X[start : start + CHUNK_ROWS] = block
        y[start : start + CHUNK_ROWS] = block.sum(axis=1) + rng.standard_normal(CHUNK_ROWS)


def read_through(path, step):
    arrays = round_trips.opened(path)
    for start in range(0, STORED[0], step):
        arrays["X"][start : start + step], arrays["y"][start : start + step]


@pytest.mark.parametrize("entrant", ["fastreg", "reading it"])
@pytest.mark.parametrize("name", ["arrays.h5", "arrays.zarr"])
def test_stored_arrays(race, benchmark, folder, name, entrant):
    if not (folder / name).exists():
        store(folder / name)
    path = str(folder / name)
    contest = f"fit of 2 GB in {name}"
    if entrant == "fastreg":
        show_memory(benchmark, path)
        race(
            contest,
            entrant,
            lambda: partial(round_trips.fit_stored, path),
            np.ones(STORED[1]),
            5e-3,
        )
    else:
        steps = [2 * CHUNK_ROWS, 4 * CHUNK_ROWS, STORED[0]]
        race(contest, entrant, lambda: [partial(read_through, path, step) for step in steps])


def shops(part):
    import pandas as pd

    rng = np.random.default_rng(part)
    shop, week = rng.integers(0, 1000, 10**6), rng.integers(0, 52, 10**6)
    x = rng.standard_normal(10**6) + np.sin(shop)
    y = 2 * x + np.cos(shop) + week / 9 + rng.standard_normal(10**6)
    return pd.DataFrame({"y": y, "x": x, "shop": shop, "week": week})


@pytest.mark.parametrize("parts", [4, 16])
def test_no_rows_reach_a_client(benchmark, monkeypatch, parts):
    import dask.dataframe as dd
    import distributed
    from distributed.comm import tcp

    received = []
    unpack = tcp.from_frames

    async def counted(frames, *arguments, **options):
        received.append(sum(memoryview(each).nbytes for each in frames))
        return await unpack(frames, *arguments, **options)

    def fit_and_predict():
        frame = dd.from_map(shops, range(parts), meta=shops(0)[:0])
        model = fastreg.ols("y ~ x | shop + week", frame, cluster="shop")
        return model.coef_[0], model.predict(frame).mean().compute(), frame.y.mean().compute()

    options = {"n_workers": THREADS, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(host="127.0.0.1", **options) as client:
        client.run(sys.path.insert, 0, round_trips.__file__.rpartition("/")[0])
        monkeypatch.setattr(tcp, "from_frames", counted)
        start = time.perf_counter()
        resident = memory.reset_peak()
        slope, predicted, observed = fit_and_predict()
        seconds = time.perf_counter() - start
    assert abs(slope - 2) < 0.01
    assert abs(predicted - observed) < 1e-8
    # The scheduler is in this process too, so its messages count.
    benchmark.group = (
        f"two effects on Dask, {32 * parts} MB of rows: the client got {sum(received) / 1e6:.1f} MB"
    )
    benchmark.extra_info.update(
        entrant="fastreg", seconds=seconds, extra_mb=memory.peak() - resident
    )
    benchmark.pedantic(lambda: None)
