"""NumPy arrays, and whatever NumPy can make one of."""

import math
from numbers import Real
from typing import Any

import numpy as np

from fastreg._base.types import Array
from fastreg._inputs.argument import Argument
from fastreg._inputs.conversion import fits_float64

_EPSILON = {"e": 2.0**-10, "f": 2.0**-23, "d": 2.0**-52, "g": float(np.finfo(np.longdouble).eps)}
BFLOAT16_EPSILON = 2.0**-7
_EPSILON["E"] = BFLOAT16_EPSILON  # It is the bfloat16 of ml_dtypes, which JAX and TensorFlow use.
_EPSILON |= dict.fromkeys("?bBhHiIlLqQnNpP", 0.0)

DATES = "dates or durations, whose unit is ambiguous; convert them to numbers, such as days"
TEXT = "text; convert it to numbers, or let fastreg.ols or fit_table make columns of its categories"
CATEGORIES = "categories, not numbers; fastreg.ols or fit_table makes a column for each level"


def from_column(name: str, column: Any) -> Argument:
    """Return one column of a readable dtype, which has the shape (rows, 1) and may be lazy."""
    return Argument(name, [column], [_EPSILON.get(column.dtype.char, 0.0)], 1)


def from_array(name: str, value: Any) -> Argument:
    array = value if type(value) is np.ndarray else _to_array(name, value)
    ndim = array.ndim
    if ndim > 2:
        raise ValueError(f"{name} has {ndim} dimensions, but at most 2 make sense")
    matrix = array if ndim == 2 else array.reshape(-1, 1)
    epsilon = _EPSILON.get(array.dtype.char)
    if epsilon is not None:
        return Argument(name, [matrix], [epsilon] * matrix.shape[1], ndim)
    argument = Argument(name, [matrix], [], ndim)
    epsilons = [column_epsilon(argument, j, column) for j, column in enumerate(matrix.T)]
    return argument._replace(epsilon=epsilons)


def with_nans_for_masks(value: Any) -> Any:
    """Return a masked array's numbers with NaN for what is masked; or else the value itself."""
    if isinstance(value, list | tuple) and value and np.ma.isMaskedArray(value[0]):
        value = np.ma.stack(value)
    if not (np.ma.isMaskedArray(value) and np.ma.is_masked(value) and value.dtype.kind in "biuf"):
        return value
    wide = np.result_type(value.dtype, np.float32) if fits_float64(value.data) else object
    return np.where(
        value.mask, np.nan, value.data if value.dtype.kind == "f" else value.data.astype(wide)
    )


def _to_array(name: str, value: Any) -> Array:
    is_list = isinstance(value, list | tuple)
    kinds = set(map(type, value)) if is_list else {type(value)}
    if any(issubclass(kind, np.ma.MaskedArray) for kind in kinds):
        mask = np.array(list(map(np.ma.getmaskarray, value)) if is_list else value.mask)
        if mask.any():
            place = np.unravel_index(mask.argmax(), mask.shape or 1)
            where = ", column ".join(map(str, place))
            raise ValueError(f"{name} has a masked value at row {where}; drop or fill it")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} has rows of unequal length") from error
    # NumPy rounds long integers beside floats, and turns numbers beside text into text.
    rounded = array.dtype == float and is_list and abs(array).max(initial=0) >= 2.0**53
    return np.asarray(value, object) if rounded or (is_list and array.dtype.kind in "US") else array


def column_epsilon(argument: Argument, index: int, column: Array, first_row: int = 0) -> float:
    """Return the precision of a column's stored values. It raises unless they are real numbers."""
    if column.dtype.char in _EPSILON:
        return _EPSILON[column.dtype.char]
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {argument.name} must be real")
    if column.dtype != object:
        held = DATES if column.dtype.kind in "mM" else TEXT
        held = f"records of {column.dtype}, not numbers" if column.dtype.kind == "V" else held
        raise TypeError(f"{argument.name}, from {argument.locate(0, index)} on, holds {held}")
    kinds = set(map(type, column))
    wrong = {kind for kind in kinds if not _is_number(kind)}
    if wrong:
        row = next(row for row, value in enumerate(column) if type(value) in wrong)
        value = column[row]
        place = argument.locate(first_row + row, index)
        if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
            raise ValueError(f"{argument.name} has a missing value at {place}; drop or fill it")
        raise TypeError(
            f"{argument.name} has {value!r:.40} at {place}; each value in this argument must be "
            "neither a string, a date nor another object, but a real number"
        )
    floats = [kind for kind in kinds if issubclass(kind, float | np.floating)]
    return max((_EPSILON.get(np.dtype(kind).char, math.ulp(1.0)) for kind in floats), default=0.0)


def _is_number(kind: type) -> bool:
    from decimal import Decimal  # Slow to import, and only arrays of objects need it.

    return issubclass(kind, Real | Decimal | np.bool_) and not issubclass(kind, np.timedelta64)
