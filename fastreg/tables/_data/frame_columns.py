"""One column of a frame or a dict: what kind it is, and its values as numbers."""

from __future__ import annotations

import datetime
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastreg._backends.protocol import READABLE
from fastreg._base.types import Array
from fastreg._design.columns import CATEGORY, DATE, FLAG, NUMBER
from fastreg._inputs.frame_keys import as_array
from fastreg._inputs.frames import as_narwhals
from fastreg._inputs.keys import is_missing

_KINDS = dict.fromkeys("iufm", NUMBER) | dict.fromkeys("USTO", CATEGORY) | {"b": FLAG, "M": DATE}


def _of_objects(name: str, values: Array) -> Array:
    """Numbers and dates in their own types. Anything else stays, to be taken for levels."""
    kinds = set(map(type, values))
    if kinds <= {str}:
        return values
    absent = np.fromiter(map(is_missing, values), bool, len(values))
    kinds = set(map(type, values[~absent]))
    if all(issubclass(kind, Real | Decimal | np.bool_) for kind in kinds):
        plain = np.array(np.where(absent, np.nan, values).tolist())
        return plain.astype(np.float64) if plain.dtype == object else plain
    if all(issubclass(kind, datetime.date) for kind in kinds):
        return np.array(
            [None if gap else _naive(v) for v, gap in zip(values, absent, strict=True)],
            "datetime64[us]",
        )
    if len({issubclass(kind, str) for kind in kinds}) > 1:
        other = next(v for v in values[~absent] if not isinstance(v, str))
        raise ValueError(f"column {name!r} mixes text with other values, such as {other!r:.40}")
    return values


def _naive(moment: Any) -> Any:
    is_zoned = getattr(moment, "tzinfo", None)
    return moment.astimezone(datetime.UTC).replace(tzinfo=None) if is_zoned else moment


def unwrapped(name: str, column: Any) -> Any:
    """An array; or a narwhals series, for what NumPy has no type for."""
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf" and hasattr(column, "iloc"):
        return column.values
    if str(dtype).startswith("Sparse") and hasattr(column, "sparse"):
        return unwrapped(name, column.sparse.to_dense())
    if (
        not isinstance(dtype, np.dtype)
        and type(column).__module__.startswith("pandas")
        and not hasattr(column, "iloc")
    ):
        import pandas as pd

        column = pd.Series(column)
    if not isinstance(dtype, np.dtype) and isinstance(
        series := as_narwhals(name, column), nw.Series
    ):
        if series.dtype not in (nw.Object, nw.Unknown):
            return series
        column = np.fromiter(series.to_list(), object, len(series))
    if np.ma.is_masked(column):
        column = np.where(column.mask, None, column.data)
    is_list = isinstance(column, list | tuple)
    values = (
        np.fromiter(column, object, len(column)) if is_list else np.atleast_1d(np.asarray(column))
    )
    if values.ndim > 1:
        raise ValueError(f"column {name!r} must be one column, but it has the shape {values.shape}")
    return _of_objects(name, values) if values.dtype == object else values


def kind_of(column: Any) -> str | None:
    if isinstance(column, np.ndarray):
        return _KINDS.get(column.dtype.kind)
    dtype = column.dtype
    if dtype.is_numeric() or dtype == nw.Duration:
        return NUMBER
    if dtype in (nw.Date, nw.Datetime):
        return DATE
    return (
        FLAG
        if dtype == nw.Boolean
        else CATEGORY
        if dtype in (nw.String, nw.Categorical, nw.Enum)
        else None
    )


def as_numbers(column: Any) -> Array:
    """NaN where a value is missing. Dates are days since 1970, and durations days."""
    if not isinstance(column, np.ndarray):
        is_plain = column.dtype.is_temporal() or not (
            column.null_count() or column.dtype in (nw.Decimal, nw.Int128)
        )
        column = as_array(column if is_plain else column.cast(nw.Float64))
    if column.dtype.kind in "mM":
        span = column - np.datetime64(0, "D") if column.dtype.kind == "M" else column
        return span / np.timedelta64(1, "D")
    return (
        column
        if column.dtype in READABLE
        else column.astype(np.float32 if column.dtype.char == "e" else np.float64)
    )
