"""Values of a dtype that no backend reads become values of one that they do, exactly."""

import math
from typing import Any

import numpy as np

from fastreg._backends.protocol import READABLE, SPLIT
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
    if array.dtype in READABLE:
        return array
    if array.dtype == object or array.itemsize > 8:
        return to_split(array)
    return array.astype(np.float32 if array.dtype.char == "e" else array.dtype.newbyteorder("="))


def as_floats(array: Array) -> Floats:
    return array["hi"] if array.dtype == SPLIT else np.asarray(array, np.float64)
