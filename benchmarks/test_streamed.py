"""Five regressors and some effects, clustered, from tables that are not in memory."""

import os
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import polars as pl
import pytest

import panel_sources
from panel_sources import FRAME, NAMES, TRUTH

THREE = "worker + firm + year"
TWO = "year + firm"
SMALL = "month + state + region"


def panel(rows):
    """Each worker has ten years, and in one of five is away from their own firm."""
    rng = np.random.default_rng(0)
    worker, year = np.divmod(np.arange(rows), 10)
    homes = rng.integers(0, rows // 200, rows // 10)
    firm = np.where(rng.random(rows) < 0.2, rng.integers(0, rows // 200, rows), homes[worker])
    X = rng.standard_normal((5, rows)) + np.sin(firm) * (rows <= 10**7)
    y = TRUTH @ X + np.cos(firm) * (rows <= 10**7) + rng.standard_normal(rows)
    columns = dict(zip(NAMES, X, strict=True)) | {"y": y}
    if rows <= 10**7:
        return pl.DataFrame(columns | {"worker": worker, "firm": firm, "year": year})
    regions = pl.Series([f"region {k}" for k in range(8)]).gather(rng.integers(0, 8, rows))
    month, state = rng.integers(0, 12, rows), rng.integers(0, 50, rows)
    return pl.DataFrame(columns | {"month": month, "state": state, "region": regions})


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streamed")

    def path_of(rows, suffix="parquet"):
        path = folder / f"{rows}.{suffix}"
        if not path.exists():
            getattr(panel(rows), f"write_{suffix}")(path)
            with path.open("r+b") as file:  # Or the first entrant would share the disk with it.
                os.fsync(file.fileno())
        return str(path)

    yield path_of
    shutil.rmtree(folder)


def private_megabytes(way, path, effects, limit=0):
    """It is a new process's, since the readers keep what they free and would hide its reuse."""
    line = [sys.executable, panel_sources.__file__, way, path, effects]
    return float(subprocess.check_output(line, env=os.environ | {"PRIVATE_BYTES": str(limit)}))


def race_source(race, benchmark, contest, way, path, effects):
    if effects == THREE and way in ("path", FRAME):
        benchmark.extra_info.update(
            shows_memory=True, peak_mb=private_megabytes(way, path, effects)
        )
    entrant = {"path": "fastreg", FRAME: FRAME, "hdfe-stream": way}.get(way, f"fastreg, a {way}")
    race(contest, entrant, lambda: partial(panel_sources.fit, way, path, effects), TRUTH, 1e-2)


@pytest.mark.parametrize("way", ["path", FRAME, "LazyFrame", "DuckDB query"])
@pytest.mark.parametrize(("rows", "effects"), [(10**7, THREE), (10**7, TWO), (3 * 10**7, SMALL)])
def test_parquet(race, benchmark, written, rows, effects, way):
    contest = f"Parquet, {rows // 10**6}M rows, {effects}"
    race_source(race, benchmark, contest, way, written(rows), effects)


@pytest.mark.parametrize("way", ["path", FRAME])
def test_csv(race, benchmark, written, way):
    race_source(race, benchmark, f"CSV, 3M rows, {TWO}", way, written(3 * 10**6, "csv"), TWO)


@pytest.mark.parametrize("entrant", ["fastreg", "fastreg, 10M rows", "hdfe-stream"])
def test_ten_times_the_rows(race, written, entrant):
    path = written(10**7 if "10M" in entrant else 10**6)
    way = "path" if entrant.startswith("fastreg") else entrant
    call = partial(panel_sources.fit, way, path, THREE)
    call()  # A peer's first call compiles it, which would pass for a run too slow to repeat.
    race(f"Parquet, 1M rows, {THREE}", entrant, lambda: call, TRUTH, 1e-2)


def test_a_table_of_four_times_the_memory(benchmark, written):
    path = written(3 * 10**7)
    limit = 3 * 10**7 * 9 * 8 // 4
    benchmark.group = f"Parquet, 30M rows, within {limit // 10**6} MB of private memory"
    peak = benchmark.pedantic(private_megabytes, ("path", path, SMALL, limit))
    benchmark.extra_info.update(entrant="fastreg", shows_memory=True, peak_mb=peak)
