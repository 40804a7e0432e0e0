"""Labels in a series. Text that lies in Arrow's form is matched where it lies."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastreg._backends.many import Grouping, ManyBackend
from fastreg._base.types import Array
from fastreg._inputs.frames import as_narwhals
from fastreg._inputs.keys import encode, from_codes, group_present, ordered_integers


def series_of(labels: Any) -> tuple[list[Any], list[str | None], Any] | None:
    if type(labels).__module__.startswith("pandas") and not hasattr(labels, "iloc"):
        import pandas as pd

        is_multiple = isinstance(labels, pd.MultiIndex)
        found = series_of(labels.to_frame(index=False) if is_multiple else pd.Series(labels))
        return found and (*found[:2], None)
    data = as_narwhals("labels", labels)
    if not isinstance(data, nw.DataFrame | nw.Series):
        return None
    columns = [data] if isinstance(data, nw.Series) else list(data.iter_columns())
    return (
        columns,
        [str(each.name) if each.name else None for each in columns],
        nw.maybe_get_index(data),
    )


def as_array(series: nw.Series[Any]) -> Array:
    """Numbers or dates, with instants in UTC."""
    if getattr(series.dtype, "time_zone", None):
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    values = series.to_numpy()
    return values.astype("datetime64[D]") if series.dtype == nw.Date else values


def _sorted(codes: Array, levels: nw.Series[Any], backend: ManyBackend) -> tuple[Array, Grouping]:
    """From codes into distinct levels that are in no order."""
    if not len(levels):
        return levels.to_numpy(), Grouping(0, codes)
    table = levels.alias("level").to_frame().with_row_index("code").sort("level")
    ranks = np.empty(len(levels), np.int32)
    ranks[table["code"].to_numpy()] = np.arange(len(levels))
    return table["level"].to_numpy(), Grouping(len(levels), backend.recode(codes, ranks))


def _encode_text(series: nw.Series[Any], backend: ManyBackend) -> tuple[Array, Grouping]:
    native = series.to_native()
    is_arrow = (
        not series.implementation.is_pandas() or getattr(native.dtype, "storage", "") == "pyarrow"
    )
    if is_arrow and (found := backend.code_text(native, len(series))):
        return _sorted(found[0], series[found[1]], backend)
    return encode(series.to_numpy().astype(object), backend)


def _encode_categories(series: nw.Series[Any], backend: ManyBackend) -> tuple[Array, Grouping]:
    native = series.to_native()
    if series.implementation.is_pyarrow():
        whole = native.unify_dictionaries().combine_chunks()
        codes = whole.indices.cast("int64").fill_null(-1).to_numpy()
        return from_codes(codes, whole.dictionary.to_numpy(zero_copy_only=False), backend)
    if not series.implementation.is_polars():
        codes, levels = native.factorize(sort=True)
        return from_codes(codes, np.asarray(levels), backend)
    if series.dtype != nw.Enum:  # Its categories have no order of their own.
        return _encode_text(series.cast(nw.String), backend)
    codes = native.to_physical().cast(int).fill_null(-1).to_numpy()
    return from_codes(codes, native.dtype.categories.to_numpy(), backend)


def encode_series(series: nw.Series[Any], backend: ManyBackend) -> tuple[Array, Grouping]:
    dtype = series.dtype
    if dtype.is_integer() and series.null_count():
        values = series.fill_null(0).to_numpy()
        distinct, groups = group_present(
            ordered_integers(values)[0], series.is_null().to_numpy(), backend
        )
        return distinct.astype(values.dtype), groups
    if dtype == nw.Categorical or dtype == nw.Enum:
        return _encode_categories(series, backend)
    return (
        _encode_text(series, backend) if dtype == nw.String else encode(as_array(series), backend)
    )
