"""Ways to give `ols` a panel in Parquet. Run as a script, it prints one fit's peak memory."""

import sys
from typing import Any

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import fastreg
import memory

NAMES = [f"x{j}" for j in range(10)]
FORMULA = f"y ~ {' + '.join(NAMES)} | worker + year"
TRUTH = np.arange(1, 11) / 10
OPENERS = {
    "path": str,
    "whole file": pq.read_table,
    "LazyFrame": pl.scan_parquet,
    "collected LazyFrame": lambda path: pl.scan_parquet(path).collect(),
    "DuckDB query": duckdb.read_parquet,
    "collected DuckDB query": lambda path: pa.table(duckdb.read_parquet(path)),
}


def fit(opener: str, path: Any) -> np.ndarray:
    """The estimates must lie within five standard errors of the truth, which the noise allows."""
    summary = fastreg.ols(FORMULA, OPENERS[opener](str(path)), cluster="worker").summary()
    assert (abs(summary.coef - TRUTH) < 5 * summary.std_error).all()
    return summary.coef


if __name__ == "__main__":
    fit(*sys.argv[1:])
    print(memory.peak())
