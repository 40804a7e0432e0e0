"""Values of a dtype that no backend reads become values of one that they do, exactly."""

import math
from typing import Any

import numpy as np

from fastreg._backends.blocks import SPLIT, is_readable
from fastreg._backends.lazy_columns import Taken
from fastreg._base.types import Array, Floats


def _to_float(value: Any) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf


def _remainder(value: Any, rounded: float) -> float:
    if isinstance(value, float | np.bool_) or not math.isfinite(rounded):
        return 0.0
    top, bottom = (int(value), 1) if isinstance(value, np.integer) else value.as_integer_ratio()
    rounded_top, rounded_bottom = rounded.as_integer_ratio()
    return float((top * rounded_bottom - rounded_top * bottom) / (bottom * rounded_bottom))


@np.errstate(over="ignore", invalid="ignore")
def to_split(array: Array) -> Array:
    """Return each value as the sum of two floats."""
    if array.dtype == SPLIT:
        return array
    split = np.zeros(array.shape, SPLIT)
    if array.dtype == object:
        split["hi"] = np.frompyfunc(_to_float, 1, 1)(array)
        split["lo"] = np.frompyfunc(_remainder, 2, 1)(array, split["hi"])
    else:
        split["hi"] = array
        if array.itemsize >= 8:
            # Without its last eleven bits, a 64-bit integer is exact as a float64.
            low = array & 2047 if array.dtype.kind in "iu" else 0
            split["lo"] = ((array - low) - split["hi"]) + low
    return split


def to_readable(array: Array) -> Array:
    if is_readable(array.dtype):
        return array
    if array.dtype == object or array.itemsize > 8:
        return to_split(array)
    return array.astype(array.dtype.newbyteorder("="))


def as_floats(array: Array) -> Floats:
    return array["hi"] if array.dtype == SPLIT else np.asarray(array, np.float64)


def fits_float64(values: Any) -> bool:
    """Return whether float64 holds each of these values of a readable dtype exactly."""
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8:
        values = values.stored if isinstance(values, Taken) else values
        return max(-int(values.min(initial=0)), int(values.max(initial=0))) <= 2**53
    return values.dtype != SPLIT


def with_nans(values: Array, nulls: Array) -> Array:
    """Return a copy with NaN for the nulls, in a dtype that rounds none of the other values."""
    if values.dtype.kind == "f":
        return np.where(nulls, np.nan, values)
    if values.dtype != object and fits_float64(values):
        return np.where(nulls, np.nan, values.astype(np.float64))
    split = to_split(values)
    split["hi"][nulls] = np.nan
    return split
