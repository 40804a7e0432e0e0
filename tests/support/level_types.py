"""A column of every type that can serve as levels, and every source that can hold one."""

import datetime as dt
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

NOON = pd.Timestamp("2024-03-01 12:00")
STEPS = np.array([0, 1, 2, 11])

ARROW_VERSION = int(pa.__version__.partition(".")[0])


def _instants(step, start=NOON):
    return start + pd.to_timedelta(STEPS, step)


# Four values of each type, in rising order. Arrow can hold all of these.
TYPES = {
    "text": pd.Series(["Anor", "Bree", "Cair", "Dale é"], dtype=object),
    "numerals": pd.Series(["10", "2", "250.0", "33"], dtype=object),
    "bytes": pd.Series([b"a", b"b", b"c", b"d"]),
    "boolean": pd.Series([False, True]),
    "int8": pd.Series([-3, 2, 10, 33], dtype="i1"),
    "int64": pd.Series(1234567890123456789 + STEPS),
    "uint64": pd.Series(STEPS.astype("u8") + np.uint64(2**63 - 2)),
    "float32": pd.Series([0.1, 0.2, 2, 10.5], dtype="f4"),
    "float64": pd.Series([-0.5, 0.1, 2, 10.5]),
    "whole floats": pd.Series([1.0, 2, 10, 33]),
    "decimal": pd.Series(list(map(Decimal, ["0.10", "1.25", "1.50", "10.00"]))),
    "fractions": pd.Series(list(map(Decimal, ["-0.25", "0.10", "0.50", "0.75"]))),
    "date": pd.Series(_instants("D").date),
    "midnight": pd.Series(_instants("D").normalize()),
    "timestamp": pd.Series(_instants("h")),
    "milliseconds": pd.Series(NOON + pd.to_timedelta(250 * STEPS, "ms")),
    "nanoseconds": pd.Series(NOON + pd.to_timedelta(50 * STEPS, "ns")),
    "utc": pd.Series(_instants("h").tz_localize("UTC")),
    "zoned": pd.Series(_instants("D").normalize().tz_localize("Asia/Tokyo")),
    "time": pd.Series([dt.time(0), dt.time(1), dt.time(1, 0, 0, 250000), dt.time(13, 5)]),
    "duration": pd.Series(pd.to_timedelta([0.5, 3600, 86400, 400000], "s")),
    "month": pd.Series(pd.period_range("2019-11", periods=4, freq="M")),
    "quarter": pd.Series(pd.period_range("2019Q3", periods=4, freq="Q")),
    "uuid": pd.Series([uuid.UUID(int=2**100 * 171 + 7919 * int(k)) for k in STEPS]),
    "interval": pd.Series(pd.interval_range(0, 4)),
    "categorical": pd.Series(
        pd.Categorical(["low", "mid", "high", "top"], ["low", "mid", "high", "top", "no"], True)
    ),
    "integer categorical": pd.Series(pd.Categorical([2, 10, 33, 100])),
}


def require_arrow_for(kind):
    """Skip a test whose own set-up needs a later pyarrow."""
    if kind == "uuid" and ARROW_VERSION < 24:
        pytest.skip("this pyarrow does not convert UUIDs")


def table_of(values, rows=24):
    """Return a table in which the column g runs through these values, each with an effect."""
    k = np.arange(rows)
    place = (k * 7 + 3) % len(values)
    g = values.iloc[place].reset_index(drop=True)
    return pd.DataFrame({"g": g, "x": k * k % 13, "y": k * k % 13 + 10.0 * place**2 + k % 5})


def as_source(frame, source, folder):
    """Return the frame itself, a stream of it, or the path of its Parquet or CSV file."""
    if source == "frame":
        return frame
    if source == "stream":
        return pa.Table.from_pandas(frame).to_reader(10)
    path = folder / f"table.{source}"
    getattr(frame, f"to_{source}")(path, index=False)
    return path
