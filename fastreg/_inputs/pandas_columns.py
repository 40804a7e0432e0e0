"""Decoding a pandas series, an index, or an array of one of pandas' own types."""

from typing import Any

import numpy as np
import pandas as pd

from fastreg._backends.protocol import Backend
from fastreg._inputs.array_columns import from_array_like
from fastreg._inputs.columns import Column, ColumnRequest, Numbers, is_out_of_order
from fastreg._levels.levels import Levels, categorical, levels_of, levels_of_codes
from fastreg._levels.values import Values, objects, zone_name


def _of_categorical(values: Any, backend: Backend) -> Levels:
    categories = levels_of(Values(np.asarray(values.categories)), backend, may_be_mixed=True)
    return categorical(
        categories, values.codes, bool(values.ordered) or is_out_of_order(categories), backend
    )


def from_pandas_column(data: Any, request: ColumnRequest) -> Column:
    dtype = data.dtype
    if isinstance(dtype, np.dtype):
        return from_array_like(data.to_numpy(), request)
    values = getattr(data, "array", data)
    if isinstance(dtype, pd.CategoricalDtype):
        return _of_categorical(values, request.backend)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return Numbers(values.tz_convert(None).to_numpy(), zone=zone_name(dtype.tz))
    if isinstance(values, pd.arrays.ArrowExtensionArray):
        from fastreg._inputs.arrow_columns import from_arrow

        return from_arrow(values.__arrow_array__(), request)
    if isinstance(
        values, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray
    ):
        nulls = values.isna()
        filled = values.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return Numbers(filled, nulls if nulls.any() else None)
    if isinstance(dtype, pd.PeriodDtype | pd.IntervalDtype | pd.StringDtype):
        codes, distinct = pd.factorize(values)
        return levels_of_codes(
            levels_of(Values(objects(distinct)), request.backend), codes, request.backend
        )
    return from_array_like(np.asarray(values), request)
