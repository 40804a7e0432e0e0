"""What one step in time is. Lags and lagged errors count in it, and a gap is a gap."""

import datetime
import math
from fractions import Fraction
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._base.types import Array
from fastreg._levels.chronology import order_in_time
from fastreg._levels.levels import Levels
from fastreg._levels.lookup import UNSEEN, Lookup, stacked
from fastreg._levels.saved_values import LEVELS
from fastreg._levels.timelines import (
    DAY,
    DURATION,
    FISCAL_MONTH,
    MONTH,
    MONTHS_IN,
    NUMBER,
    STATA_WEEK,
    YEAR,
    Timeline,
    coded_dates,
    period_numbers,
    share_of_year,
    timeline_of,
    whole_numbers,
)
from fastreg._levels.values import Values, is_missing, key_of
from fastreg._storage.codec import many, maybe, one_of, plain, record

TRADING_DAY = "trading day"
DISTINCT = "distinct"
# Trading days that are further apart than this have a gap between them.
LONGEST_CLOSURE = 14
# Places, and a unit's code times their span, must fit in 64 bits.
MOST_PLACES = 2**31
# The first rows most often settle the step, and then the others need no sorting.
SAMPLED_ROWS = 1 << 13
_UNITS = (NUMBER, *MONTHS_IN, FISCAL_MONTH, STATA_WEEK, DURATION, TRADING_DAY, DISTINCT)
_LENGTHS = {"day": DAY, "hour": 3600 * 10**9, "minute": 60 * 10**9, "second": 10**9}
_LENGTHS |= {"millisecond": 10**6, "microsecond": 10**3, "nanosecond": 1}
_CHOICES = "a number, a timedelta, 'month', 'quarter', 'year' or 'distinct'"


class Calendar(NamedTuple):
    """A step is so many of some unit. That of a duration is the nanosecond."""

    unit: str
    step: int | float = 1
    periods: list[Values] | None = None  # The fitted times, where a step is to the next of them.

    def __str__(self) -> str:
        if self.unit == DISTINCT:
            return "the next distinct value"
        if self.unit == NUMBER:
            return f"{self.step:,}"
        unit, count = self.unit, self.step
        if unit == DURATION:
            unit = next(name for name, length in _LENGTHS.items() if not self.step % length)
            count //= _LENGTHS[unit]
        return f"{count:,} {unit}{'' if count == 1 else 's'}"


def _is_a_calendar(calendar: Calendar) -> bool:
    has_whole_step = calendar.unit == NUMBER or isinstance(calendar.step, int)
    lacks_periods = calendar.unit in (TRADING_DAY, DISTINCT) and calendar.periods is None
    return calendar.step > 0 and has_whole_step and not lacks_periods


CALENDAR = record(
    Calendar,
    unit=one_of(*_UNITS),
    step=plain(int, float),
    periods=maybe(many(LEVELS, "time columns")).unless(None),
).where(_is_a_calendar)


def checked_step(step: Any) -> Calendar | None:
    """Return the calendar that the option `step` asks for."""
    if step is None or isinstance(step, Calendar):
        return step
    if isinstance(step, str) and step in (*MONTHS_IN, DISTINCT):
        return Calendar(step)
    if isinstance(step, datetime.timedelta | np.timedelta64) and not is_missing(step):
        unit = np.datetime_data(step.dtype)[0] if isinstance(step, np.timedelta64) else ""
        if unit in ("Y", "M"):
            found = Calendar(MONTH, int(np.timedelta64(step, "M").astype(int)))
        else:
            found = Calendar(DURATION, key_of(step)[1] // 10**9)
    elif isinstance(step, Real) and not isinstance(step, bool) and math.isfinite(step):
        found = Calendar(NUMBER, int(step) if step == int(step) else float(step))  # type: ignore[call-overload]
    else:
        raise ValueError(f"step must be {_CHOICES}, not {step!r:.60}")
    if found.step <= 0:
        raise ValueError(f"step must be above zero, not {step}")
    return found


def _common_step(numbers: Array) -> int:
    return math.gcd(*(numbers - numbers[0]).tolist())


def _gaps(places: Array, times: Levels, units: Levels | None, rows: slice) -> Array:
    """Return the differences between one distinct time of a unit and its next."""
    if units is None:
        return np.diff(np.sort(places))
    order = np.argsort(places, kind="stable")
    keys = units.codes[rows] * np.int64(times.size) + np.argsort(order)[times.codes[rows]]
    keys.sort()
    owners, ranks = np.divmod(keys, times.size)
    return np.diff(places[order][ranks])[(np.diff(owners) == 0) & (np.diff(keys) > 0)]


def _step_within_units(places: Array, times: Levels, units: Levels | None) -> tuple[int, Array]:
    """Return the common divisor of the gaps, or 0 if some gap is zero; and enough of the gaps."""
    least = int(np.gcd.reduce(places - places[0]))
    are_distinct = len(np.unique(places)) == len(places)
    for rows in (slice(SAMPLED_ROWS), slice(None)):
        gaps = _gaps(places, times, units, rows)
        if not gaps.all():
            return 0, gaps
        if are_distinct and len(gaps) and 2 * np.count_nonzero(gaps == least) > len(gaps):
            break
    return int(np.gcd.reduce(gaps)) or least or 1, gaps


def _of_dates(timeline: Timeline, times: Levels, units: Levels | None) -> Calendar:
    ticks = timeline.nanoseconds()
    common = _common_step(ticks) or DAY
    places = (ticks - ticks.min()) // common
    if places.max() >= 2**62:
        raise ValueError(f"the times have no common step; give step= as {_CHOICES}")
    places = places.astype(np.int64)
    are_days = timeline.is_dated and common % DAY == 0
    # Every fifth week is at most once in a month too, but is no number of months.
    are_weeks = are_days and common % (7 * DAY) == 0 and common >= 28 * DAY and len(places) > 3
    if timeline.is_dated and not are_weeks:
        months = _step_within_units(timeline.months(), times, units)[0]
        fiscal = period_numbers(FISCAL_MONTH, timeline.times)
        days_late = timeline.times - (fiscal + 1).astype("datetime64[M]")
        if common % (7 * DAY) == 0 and (abs(days_late) <= np.timedelta64(7, "D")).all():
            count = _step_within_units(fiscal, times, units)[0]
            if count > months:
                return Calendar(FISCAL_MONTH, count)
        if months:
            return Calendar(MONTH, months)
    count, gaps = _step_within_units(places, times, units)
    step = (count or 1) * common
    are_consecutive = are_days and step == DAY and (gaps == 1).any()
    if are_consecutive and np.is_busday(timeline.times.astype("datetime64[D]")).all():
        return Calendar(TRADING_DAY, 1, [Values(np.sort(timeline.times))])
    # A row has a neighbour if the gap before it, or that after it, is one step.
    is_one = gaps == count
    if 2 * np.count_nonzero(np.append(is_one, False) | np.append(False, is_one)) < len(gaps):
        raise ValueError(
            "the times are irregular, so it is not clear what one step is; give step= as a "
            "timedelta, 'month', 'quarter' or 'year', or as 'distinct' for the next distinct time"
        )
    return Calendar(DURATION, step)


def _distinct(times: Levels) -> Calendar:
    order = order_in_time(times.columns, "time")
    return Calendar(DISTINCT, 1, [values.take(order) for values in times.columns])


def _given(step: Calendar, times: Levels, timeline: Timeline | None) -> Calendar:
    if step.unit == DISTINCT and step.periods is None:
        return _distinct(times)
    if step.unit == NUMBER and timeline and timeline.unit and isinstance(step.step, int):
        return Calendar(timeline.unit, step.step * timeline.length)  # It counts periods.
    numbers = whole_numbers(timeline)
    if step.unit == YEAR and numbers is not None and coded_dates(numbers) is None:
        return Calendar(NUMBER)
    return step


def calendar_of(times: Levels, units: Levels | None, step: Calendar | None) -> Calendar:
    """Return the calendar of some rows' times, unless `step` settles it."""
    timeline = timeline_of(times.columns)
    if step is not None:
        return _given(step, times, timeline)
    if (numbers := whole_numbers(timeline)) is not None:
        timeline = coded_dates(numbers)
        # Until they cross into another year, or days into another month, they count as integers do.
        if timeline is None or not np.ptp(timeline.months() // (12 if timeline.unit else 1)):
            return Calendar(NUMBER, _common_step(numbers) or 1)
        if timeline.unit:
            periods = period_numbers(timeline.unit, timeline.times)
            return Calendar(timeline.unit, _step_within_units(periods, times, units)[0] or 1)
    if timeline and timeline.times.dtype.kind == "f" and (share := share_of_year(timeline.times)):
        return Calendar(NUMBER, share)
    if timeline is None or timeline.times.dtype.kind not in "mM":
        return _distinct(times)
    if timeline.unit:
        return Calendar(timeline.unit, timeline.length)
    return _of_dates(timeline, times, units)


def _ranks(periods: list[Values], times: list[Values], backend: Backend) -> Array:
    places = Lookup(periods).find(times)
    if UNSEEN in places:
        both = stacked([Levels.one_row_each(each) for each in (times, periods)], backend)
        places = np.argsort(order_in_time(both.columns, "time"))[both.codes[: len(places)]]
    return places


def _trading_places(fitted: Array, dates: Array) -> Array:
    dates = dates.astype("datetime64[D]")
    days = np.union1d(fitted.astype("datetime64[D]"), dates)
    is_gap = np.diff(days) > np.timedelta64(LONGEST_CLOSURE, "D")
    steps = np.where(is_gap, np.busday_count(days[:-1], days[1:]), 1)
    return np.append(0, np.cumsum(steps))[np.searchsorted(days, dates)]


def _multiples(times: Array, step: float) -> Array:
    """Return numbers that are not whole as counts of a step, which must divide their gaps."""
    counts = (times.astype(np.float64) - times.astype(np.float64).min()) / step
    if not (abs(counts - np.rint(counts)) < 0.02).all():
        raise ValueError(
            f"the times are not whole steps of {Fraction(step).limit_denominator()} apart"
        )
    return np.rint(counts).astype(np.int64)


def _ticks(calendar: Calendar, times: list[Values]) -> tuple[Array, int]:
    """Return the times as whole numbers, and a step on their scale."""
    timeline = timeline_of(times)
    numbers = whole_numbers(timeline)
    if calendar.unit == NUMBER:
        if numbers is not None and isinstance(calendar.step, int):
            return numbers, calendar.step
        if timeline is None or timeline.times.dtype.kind in "mM":
            raise ValueError("the step is a number, and these times are not")
        return _multiples(timeline.times, calendar.step), 1
    if numbers is not None:
        timeline = coded_dates(numbers)
    is_duration = timeline and timeline.times.dtype.kind == "m" and calendar.unit == DURATION
    if timeline is None or not (timeline.is_dated or is_duration):
        raise ValueError(f"a step of {calendar} needs dates or periods in time, and these are not")
    if calendar.unit == DURATION:
        return timeline.nanoseconds(), int(calendar.step)
    if calendar.periods:
        return _trading_places(calendar.periods[0].array, timeline.times), 1
    return period_numbers(calendar.unit, timeline.times), int(calendar.step)


def places_in_time(calendar: Calendar, times: list[Values], backend: Backend) -> tuple[Array, int]:
    """Return each time's place, counting from 0, and the count of places in one step."""
    if calendar.unit == DISTINCT:
        assert calendar.periods is not None
        return _ranks(calendar.periods, times, backend).astype(np.int64), 1
    ticks, step = _ticks(calendar, times)
    unit = math.gcd(step, _common_step(ticks))
    places = (ticks - ticks.min()) // unit
    if max(places.max(), step // unit) >= MOST_PLACES:
        raise ValueError(
            "the times span over 2³¹ of their common step, so nearly every lag would be a gap; "
            "round them, number the periods, or give step='distinct'"
        )
    return places.astype(np.int64), step // unit
