"""Decoding a polars series. It needs no other library, so not Arrow either."""

from typing import Any

import polars as pl

from fastreg._backends.protocol import Backend
from fastreg._inputs.array_columns import from_array_like
from fastreg._inputs.columns import (
    Column,
    ColumnRequest,
    Numbers,
    nearest_to_decimals,
    times_of_day,
)
from fastreg._levels.levels import Levels, categorical, levels_of
from fastreg._levels.values import Values, objects


def _of_text(series: Any, backend: Backend) -> Levels:
    if not (len(series) and (found := backend.code_text(series, len(series)))):
        return levels_of(Values(objects(series.to_list())), backend)
    codes, first_rows = found
    distinct = series.gather(first_rows)
    order = distinct.arg_sort()
    if len(order):
        codes = backend.recode(codes, order.arg_sort().to_numpy())
    return Levels([Values(objects(distinct.gather(order).to_list()))], codes, backend=backend)


def _of_numbers(series: Any) -> Numbers:
    dtype = series.dtype
    if not series.null_count() or dtype.is_float() or dtype.is_temporal():
        return Numbers(series.to_numpy(), zone=getattr(dtype, "time_zone", None))
    return Numbers(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy())


def _of_long_numbers(series: Any) -> Numbers:
    if getattr(series.dtype, "scale", 0) == 0:
        integers = series.cast(pl.Int64, strict=False)
        if integers.null_count() == series.null_count():
            return _of_numbers(integers)
    rough = series.cast(pl.Float64).to_numpy()
    if (values := nearest_to_decimals(rough, getattr(series.dtype, "scale", 0))) is not None:
        return Numbers(values)
    return _of_numbers(series.cast(pl.String).cast(pl.Float64))


def from_polars(series: Any, request: ColumnRequest) -> Column:
    dtype = series.dtype
    backend = request.backend
    if dtype == pl.Enum:
        codes = series.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        return categorical(_of_text(dtype.categories, backend), codes, True, backend)
    if dtype in (pl.String, pl.Categorical):  # Its categories have no order of their own.
        return _of_text(series.cast(pl.String), backend)
    if dtype == pl.Time:
        return times_of_day(_of_numbers(series.cast(pl.Int64)), backend)
    is_long = dtype == pl.Decimal or str(dtype).endswith("Int128")
    if is_long and not request.as_levels:
        return _of_long_numbers(series)
    if is_long:
        return from_array_like(series.to_list(), request)
    if dtype == pl.Binary:
        return levels_of(Values(objects(series.to_list())), backend)
    if dtype in (pl.Object, pl.Null):
        return from_array_like(series.to_list(), request)
    if dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean:
        return _of_numbers(series)
    raise request.unusable(dtype)
