"""Periods as places on a line, along which lags are counted."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._base.types import Array
from fastreg._levels.chronology import order_in_time
from fastreg._levels.levels import Levels
from fastreg._levels.lookup import UNSEEN, Lookup, stacked
from fastreg._levels.spelling import read_value
from fastreg._levels.values import Values


class Calendar(NamedTuple):
    """Whole-number times have a step. Others have their distinct values, the earliest first."""

    step: int | None
    periods: list[Values] | None = None


def _whole_numbers(columns: list[Values]) -> list[int] | None:
    if len(columns) > 1 or columns[0].array.dtype.kind in "bmM":
        return None
    items = [read_value(v) if isinstance(v, str) else v for v in columns[0].array.tolist()]
    try:
        numbers = list(map(int, items))
    except (TypeError, ValueError, OverflowError):
        return None
    is_whole = numbers == items and not any(isinstance(item, bool) for item in items)
    return numbers if is_whole else None


def _common_step(numbers: list[int]) -> int:
    return math.gcd(*(number - numbers[0] for number in numbers))


def calendar_of(times: list[Values], may_be_whole: bool) -> Calendar:
    numbers = _whole_numbers(times) if may_be_whole else None
    if numbers is not None:
        return Calendar(_common_step(numbers) or 1)
    order = order_in_time(times, "time")
    return Calendar(None, [values.take(order) for values in times])


def places_in_time(calendar: Calendar, times: list[Values], backend: Backend) -> tuple[Array, int]:
    """Return each time's place, counting from 0, and the count of places in one period."""
    if calendar.step is not None:
        numbers = _whole_numbers(times)
        if numbers is None:
            raise ValueError("the fitted times were whole numbers, and these are not")
        unit = math.gcd(calendar.step, _common_step(numbers))
        first = min(numbers)
        if (max(numbers) - first) // unit >= 2**31:
            raise ValueError(
                "the times span over 2³¹ of their common step, so nearly every lag would be a gap; "
                "give them as dates, or number the periods"
            )
        return np.array([(number - first) // unit for number in numbers]), calendar.step // unit
    assert calendar.periods is not None
    places = Lookup(calendar.periods).find(times)
    if UNSEEN in places:
        both = stacked([Levels.one_row_each(each) for each in (times, calendar.periods)], backend)
        places = np.argsort(order_in_time(both.columns, "time"))[both.codes[: len(places)]]
    return places.astype(np.int64), 1
