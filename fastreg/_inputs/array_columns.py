"""Decoding a column that is a NumPy array, or a list of Python's objects."""

import datetime
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastreg._base.types import Array
from fastreg._inputs.columns import Column, ColumnRequest, Numbers
from fastreg._levels.levels import levels_of
from fastreg._levels.values import (
    Values,
    as_instant,
    is_missing,
    objects,
    packed,
    with_none,
    zone_name,
)


def _spread(present: Array, nulls: Array) -> Array:
    values = np.zeros(len(nulls), present.dtype)
    values[~nulls] = present
    return values


def _survives_rounding(item: Any, rounded: float) -> bool:
    if isinstance(item, Decimal):
        return item == Decimal(repr(rounded))
    return bool((int(item) if isinstance(item, Integral) else item) == rounded)


def _of_numbers(items: list[Any], request: ColumnRequest) -> Array | None:
    """Return these numbers in a dtype, or None if they are levels that every dtype would round."""
    array = packed(items)
    if array.dtype != object:
        return array
    rounded = np.array(items, np.float64)
    if all(map(_survives_rounding, items, rounded.tolist())):
        return rounded
    if np.isfinite(rounded).all() and all(item == int(item) for item in items):
        array = packed(list(map(int, items)))
        if array.dtype != object:
            return array
    return None if request.as_levels else rounded


def _of_objects(array: Array, request: ColumnRequest) -> Column:
    """Put numbers and dates into dtypes of their own. Any other objects are levels."""
    items = array.tolist()
    kinds = set(map(type, items))
    if kinds == {float}:
        return Numbers(array.astype(np.float64))
    if not kinds <= {str}:
        nulls = np.fromiter(map(is_missing, items), bool, len(items))
        items = array[~nulls].tolist()
        kinds = set(map(type, items))
        present = None
        zone = None
        if all(issubclass(kind, Real | Decimal | np.bool_) for kind in kinds):
            present = _of_numbers(items, request)
        elif all(issubclass(kind, datetime.date | np.datetime64) for kind in kinds):
            present = packed(list(map(as_instant, items)))
            zone = zone_name(getattr(items[0], "tzinfo", None))
        elif len({issubclass(kind, str) for kind in kinds}) > 1:
            other = next(item for item in items if not isinstance(item, str))
            raise ValueError(
                f"column {request.name!r} mixes text with other values, such as {other!r:.40}"
            )
        if present is not None and present.dtype != object:
            return Numbers(_spread(present, nulls), nulls if nulls.any() else None, zone)
    return levels_of(Values(array), request.backend)


def as_flat_array(data: Any, name: str) -> tuple[Array, Array | None]:
    """Return a list, an array or a scalar as a flat array, with a mask of what was masked."""
    if isinstance(data, list | tuple):
        return objects(data), None
    array = np.atleast_1d(np.asarray(data))
    if array.ndim > 1:
        raise ValueError(f"column {name!r} must be one column, but it has the shape {array.shape}")
    is_masked = isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data)
    return array, np.ma.getmaskarray(data).ravel() if is_masked else None


def from_array_like(data: Any, request: ColumnRequest) -> Column:
    array, nulls = as_flat_array(data, request.name)
    if array.dtype.kind in "biufmM":
        return Numbers(array, nulls)
    if array.dtype.kind in "UST":
        return levels_of(Values(array), request.backend, nulls)
    if array.dtype != object:
        raise request.unusable(array.dtype)
    return _of_objects(with_none(array, nulls), request)
