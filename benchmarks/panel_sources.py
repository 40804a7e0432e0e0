"""Ways to fit a panel on disk. Run as a script, it prints one fit's peak of private memory."""

import os
import resource
import sys
import tempfile
from typing import Any

import numpy as np

import fastreg
import memory

NAMES = [f"x{j}" for j in range(5)]
TRUTH = np.arange(1, 6) / 10
FRAME = "polars, and then the frame"


def opened(way: str, path: str, columns: list[str]) -> Any:
    if way == "DuckDB query":
        import duckdb

        return duckdb.read_parquet(path)
    if way in ("LazyFrame", FRAME):
        import polars as pl

        read = pl.read_csv if path.endswith(".csv") else pl.read_parquet
        return read(path, columns=columns) if way == FRAME else pl.scan_parquet(path)
    return path


def fit(way: str, path: str, effects: str) -> np.ndarray:
    """Return the slopes, with errors that are clustered by the second effect."""
    keys = effects.split(" + ")
    formula = f"y ~ {' + '.join(NAMES)} | {effects}"
    if way == "hdfe-stream":
        from hdfe_stream import feols_stream

        with tempfile.TemporaryDirectory() as folder:
            found = feols_stream(formula, path, workdir=folder, vcov={"CRV1": keys[1]})
            return np.array([dict(found.coef())[name] for name in NAMES])
    source = opened(way, path, ["y", *NAMES, *keys])
    return fastreg.ols(formula, source, cluster=keys[1]).summary().coef


if __name__ == "__main__":
    if limit := int(os.environ.get("PRIVATE_BYTES", 0)):
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    print(
        memory.private_peak(lambda: np.testing.assert_allclose(fit(*sys.argv[1:]), TRUTH, 0, 5e-3))
    )
