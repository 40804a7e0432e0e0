"""Chunks, memory maps, a Dask cluster and files."""

import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import fastreg
import peers
import streams
from workloads import THREADS, problem, shape_name


def process_peaks(whole, tenth):
    """Of a new interpreter, with all that it imports."""
    runs = {"peak_mb": whole, "tenth_peak_mb": tenth}
    line = [sys.executable, streams.__file__]
    return {name: float(subprocess.check_output([*line, str(work)])) for name, work in runs.items()}


@pytest.mark.parametrize("entrant", ["fastreg, chunks of 100k", "fastreg, in memory"])
def test_chunks(race, benchmark, entrant):
    """Both go ten times over 10M rows, which is far more than any cache holds."""
    data = problem(10_000_000, 10)

    def in_memory():
        return [fastreg.fit(data.X, data.y).theta_ for _ in range(10)][-1]

    call = in_memory
    if "chunks" in entrant:
        call = partial(streams.fit_chunks, data.X, data.y, 100_000_000)
        benchmark.extra_info.update(process_peaks(100_000_000, 10_000_000))
    race("stream, 100M × 10", entrant, lambda: call, data.theta)


@pytest.mark.parametrize("entrant", ["fastreg, in memory", "fastreg, memory map"])
def test_memory_map(race, tmp_path, entrant):
    data = problem(10_000_000, 10)
    X = data.X
    if "map" in entrant:
        np.save(tmp_path / "X.npy", X)
        X = np.load(tmp_path / "X.npy", mmap_mode="r")
    race("memory map, 10M × 10", entrant, lambda: lambda: fastreg.fit(X, data.y).theta_, data.theta)
    (tmp_path / "X.npy").unlink(missing_ok=True)


@pytest.mark.parametrize("entrant", ["fastreg", "dask-ml"])
def test_dask(race, entrant):
    import dask.array as da
    from dask.distributed import Client, LocalCluster, wait

    data = problem(20_000_000, 20)
    local = {"host": "127.0.0.1", "dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(n_workers=THREADS, threads_per_worker=1, memory_limit=0, **local)
    with cluster, Client(cluster) as client:

        def on_workers(array):
            parts = np.split(array, 20)
            futures = [client.scatter(part, hash=False) for part in parts]
            blocks = [da.from_delayed(future, parts[0].shape, float) for future in futures]
            return da.concatenate(blocks).persist()

        X, y = on_workers(data.X), on_workers(data.y)
        wait([X, y])

        def prepare():
            if entrant == "fastreg":
                return lambda: fastreg.fit(X, y).theta_
            from dask_ml.linear_model import LinearRegression

            # Newton's method takes no penalty, and a huge C turns off that of L-BFGS.
            models = [LinearRegression(solver="newton"), LinearRegression(solver="lbfgs", C=1e30)]
            return [partial(lambda model: peers.theta_of(model.fit(X, y)), m) for m in models]

        race("Dask, 20M × 20", entrant, prepare, data.theta, 1e-5)


@pytest.fixture(scope="module", params=[("parquet", 20_000_000), ("csv", 2_600_000)], ids=str)
def files(request, tmp_path_factory):
    """A file, one with a tenth of its rows, and the first one's answer."""
    import polars as pl

    (suffix, rows), folder = request.param, tmp_path_factory.mktemp("tables")
    data, paths = problem(rows, 20), [folder / f"{name}.{suffix}" for name in "ab"]
    frame = pl.DataFrame(data.X).with_columns(y=data.y)
    for path, part in zip(paths, [frame, frame[: len(frame) // 10]], strict=True):
        part.to_pandas().to_parquet(path) if suffix == "parquet" else part.write_csv(path)
    theta, name = data.theta, shape_name(data.X.shape)
    problem.cache_clear()
    del data, frame, part
    yield *paths, theta, f"{suffix} file, {name}, {paths[0].stat().st_size / 1e9:.1f} GB"
    for path in paths:
        path.unlink()


@pytest.mark.parametrize(
    "entrant",
    ["fastreg", "pandas and scikit-learn", "the same, with pyarrow", "polars and polars-ds"],
)
def test_file(race, benchmark, files, entrant):
    path, tenth, theta, contest = files

    def theirs(**options):
        frame = (pd.read_csv if path.suffix == ".csv" else pd.read_parquet)(path, **options)
        y = frame.pop("y")
        return peers.theta_of(LinearRegression().fit(frame, y))

    call = theirs
    if entrant == "fastreg":
        benchmark.extra_info.update(process_peaks(path, tenth))
        call = lambda: fastreg.fit_table(path, "y").estimator.theta_  # noqa: E731
    elif "polars" in entrant:
        import polars as pl

        def prepare():
            import polars_ds

            read = pl.read_csv if path.suffix == ".csv" else pl.read_parquet
            names = [f"column_{j}" for j in range(20)]
            slopes = polars_ds.lin_reg(
                *names,
                target="y",
                add_bias=True,
                solver="cholesky",
                null_policy="ignore",
                singular_x_tol=0,
            )
            return lambda: np.roll(read(path).select(slopes).to_series().explode().to_numpy(), 1)

        race(contest, entrant, prepare, theta)
        return
    elif "pyarrow" in entrant:
        if path.suffix != ".csv":
            pytest.skip("pyarrow is already the Parquet engine")
        call = partial(theirs, engine="pyarrow")
    race(contest, entrant, lambda: call, theta)
