"""Ten regressors and two effects, clustered, from tables that are not in memory."""

import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import panel_sources
from panel_sources import NAMES, TRUTH


def part_of(rows, workers, is_text, seed):
    rng = np.random.default_rng(seed)
    worker = rng.integers(0, workers, rows)
    year = rng.integers(0, 20, rows)
    X = rng.normal(size=(10, rows)) + np.sin(worker)
    y = TRUTH @ X + np.cos(worker) + year + rng.normal(size=rows)
    ids = pa.array(worker).cast(pa.string()) if is_text else worker
    return pa.table(dict(zip(NAMES, X, strict=True)) | {"y": y, "worker": ids, "year": year})


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streamed")

    def path_of(rows, workers=50_000, is_text=False):
        path = folder / f"{rows}-{workers}-{is_text}.parquet"
        if not path.exists():
            schema = part_of(1, workers, is_text, 0).schema
            with pq.ParquetWriter(path, schema, use_dictionary=["year"]) as writer:
                for seed in range(rows // 250_000):
                    writer.write_table(part_of(250_000, workers, is_text, seed))
        return path

    yield path_of
    shutil.rmtree(folder)


def race_source(race, benchmark, contest, entrant, opener, path):
    """Memory is a new process's, since the readers keep what they free and would hide its reuse."""
    peak = subprocess.check_output([sys.executable, panel_sources.__file__, opener, path])
    benchmark.extra_info.update(shows_memory=True, peak_mb=float(peak))
    race(contest, entrant, lambda: partial(panel_sources.fit, opener, path), TRUTH, 5e-3)


@pytest.mark.parametrize("entrant", ["fastreg", "collected, then fitted"])
@pytest.mark.parametrize("kind", ["LazyFrame", "DuckDB query"])
def test_lazy(race, benchmark, written, kind, entrant):
    opener = kind if entrant == "fastreg" else f"collected {kind}"
    race_source(race, benchmark, f"a {kind}, 20M rows", entrant, opener, written(20_000_000))


@pytest.mark.parametrize("rows", [2_000_000, 20_000_000])
def test_ten_times_the_rows(race, benchmark, written, rows):
    entrant = "fastreg" if rows == 2_000_000 else "fastreg, 20M rows"
    race_source(race, benchmark, "a LazyFrame, 2M rows", entrant, "LazyFrame", written(rows))


@pytest.mark.parametrize("entrant", ["fastreg", "read whole, then fitted"])
@pytest.mark.parametrize("is_text", [False, True])
@pytest.mark.parametrize("workers", [50_000, 1_000_000])
def test_parquet(race, benchmark, written, workers, is_text, entrant):
    path = written(5_000_000, workers, is_text)
    opener = "path" if entrant == "fastreg" else "whole file"
    contest = f"Parquet, 5M rows, {workers:,} {'text' if is_text else 'integer'} ids"
    race_source(race, benchmark, contest, entrant, opener, path)


@pytest.mark.parametrize("entrant", ["fastreg", "fastreg, one file"])
def test_hive(race, benchmark, written, entrant):
    path = written(5_000_000)
    if entrant == "fastreg":
        table = pq.read_table(path)
        path = path.with_name("hive")
        for k in range(500):
            (path / f"part={k}").mkdir(parents=True)
            pq.write_table(
                table[k * 10_000 :][:10_000], path / f"part={k}/0.parquet", use_dictionary=["year"]
            )
        del table
    race_source(race, benchmark, "a hive folder of 500 files, 5M rows", entrant, "path", path)
