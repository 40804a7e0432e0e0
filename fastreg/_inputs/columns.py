"""The one typed form of a column, whatever it was read from: `Numbers`, or `Levels`."""

from __future__ import annotations

import datetime
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._base.types import Array
from fastreg._inputs.conversion import to_readable
from fastreg._levels.levels import Levels, levels_of
from fastreg._levels.values import Values, objects

# What a column means to a model. A flag is a boolean, and a date may have a time of day.
NUMBER = "number"
FLAG = "flag"
DATE = "date"
CATEGORY = "category"


class Numbers:
    """Numbers, booleans, instants or durations in their own dtype, with a mask of any nulls.

    NaN and NaT are missing too. Instants are in UTC, and `zone` is where they were given.
    """

    def __init__(self, values: Array, nulls: Array | None = None, zone: str | None = None) -> None:
        self.values = values
        self.nulls = nulls
        self.zone = zone

    def __len__(self) -> int:
        return len(self.values)

    def readable(self) -> Array:
        """Return the values in a dtype that the kernels read. Times become days, since 1970."""
        values = self.values
        if values.dtype.kind == "M":
            values = values - np.datetime64(0, "D")
        if values.dtype.kind == "m":
            return values / np.timedelta64(1, "D")
        if values.itemsize > 8:
            return values.astype(np.float64)
        return to_readable(values)


Column = Numbers | Levels


def kind_of(column: Column) -> str:
    if isinstance(column, Levels):
        return CATEGORY
    return {"b": FLAG, "M": DATE}.get(column.values.dtype.kind, NUMBER)


def as_levels(column: Column, backend: Backend) -> Levels:
    if isinstance(column, Levels):
        return column
    return levels_of(Values(column.values, zone=column.zone), backend, column.nulls)


def repeated(column: Column, count: int) -> Column:
    """Return a column of one row, repeated so many times."""
    if isinstance(column, Levels):
        return column.take(np.zeros(count, np.intp))
    nulls = None if column.nulls is None else np.broadcast_to(column.nulls, count)
    return Numbers(np.broadcast_to(column.values, count), nulls, column.zone)


def nearest_to_decimals(rough: Array, scale: int) -> Array | None:
    """Return the floats nearest to decimals, from some a few ulps off; or None if they are long."""
    if not 0 <= scale <= 22:
        return None
    digits = np.rint(rough * 10.0**scale)
    return None if (abs(digits) > 2.0**48).any() else digits / 10.0**scale


def times_of_day(nanoseconds: Column, backend: Backend) -> Levels:
    """Return levels for times since midnight, as Python's times unless those would lose digits."""
    levels = as_levels(nanoseconds, backend)
    times = levels.values.array.astype("timedelta64[ns]")
    if (times == times.astype("timedelta64[us]")).all():
        spans = times.astype("timedelta64[us]").tolist()
        times = objects([(datetime.datetime.min + span).time() for span in spans])
    return levels.with_columns([Values(times)])


class UnusableColumn(ValueError):
    """Its values are lists, complex numbers or the like."""


class ColumnRequest(NamedTuple):
    """How to decode a column. If it is wanted `as_levels`, no value is rounded to a float."""

    name: str
    backend: Backend
    as_levels: bool

    def unusable(self, held: Any) -> ValueError:
        return UnusableColumn(
            f"column {self.name!r} holds {held}, which is neither real numbers, dates nor text"
        )


class Order(Enum):
    """What is known of the order of a categorical's categories."""

    NONE = auto()  # They came as the rows did, so they are sorted instead.
    UNKNOWN = auto()  # It picks the baseline, but is not trusted as an order in time.
    FROM_PANDAS = auto()  # pandas sorts them unless it is told otherwise.
    CHOSEN = auto()


def is_out_of_order(categories: Levels) -> bool:
    """Return whether rows of categories come in some order other than the sorted one."""
    codes = categories.codes[categories.codes >= 0]
    return bool((codes[1:] < codes[:-1]).any())
