"""Times of any type or spelling, as whole numbers on one of a few scales."""

import datetime
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from fastreg._base.types import Array
from fastreg._levels.spelling import read_value
from fastreg._levels.values import Values, as_instant, packed

NUMBER = "number"
MONTH = "month"
QUARTER = "quarter"
YEAR = "year"
STATA_WEEK = "week of 52"  # The last one of a year has the days that are left over.
FISCAL_MONTH = "fiscal month"  # It ends on a set weekday, near the end of a month.
DURATION = "duration"
MONTHS_IN = {MONTH: 1, QUARTER: 3, YEAR: 12}
DAY = 86_400 * 10**9

_YEAR = r"(?P<year>1[6-9]\d\d|2[0-2]\d\d)"
_MONTH = r"(?P<part>0?[1-9]|1[012])"
_WEEK = r"(?P<part>0?[1-9]|[1-4]\d|5[0-3])"
# Each spelling of a period, with the months in one. Weeks have none.
_PERIODS = [
    (re.compile(pattern, re.ASCII), months)
    for pattern, months in [
        (rf"{_YEAR}[-/.: ]?[Qq](?P<part>[1-4])", 3),
        (rf"[Qq](?P<part>[1-4])[-/. ]?{_YEAR}", 3),
        (rf"{_YEAR}(?:[-/]|[- ]?[Mm]){_MONTH}", 1),
        (rf"{_YEAR}[._](?P<part>0[1-9]|1[012])", 1),
        (rf"{_MONTH}[-/.]{_YEAR}", 1),
        (rf"(?:FY|CY|fy|cy) ?{_YEAR}(?P<part>)", 12),
        (rf"{_YEAR}[- ]?[HhSs](?P<part>[12])", 6),
        (rf"{_YEAR}-?W{_WEEK}", 0),
    ]
]
_RANGE = re.compile(r"\d{4}-\d\d-\d\d/\d{4}-\d\d-\d\d", re.ASCII)  # pandas writes a week so.


class Timeline(NamedTuple):
    """Numbers, or else instants or durations. Periods are their first instants, with a length."""

    times: Array
    unit: str | None = None  # that of the periods
    length: int = 1

    @property
    def is_dated(self) -> bool:
        return self.times.dtype.kind == "M"

    def months(self) -> Array:
        return self.times.astype("datetime64[M]").astype(np.int64)

    def nanoseconds(self) -> Array:
        """Return Python's integers, which cannot overflow."""
        unit, multiple = np.datetime_data(self.times.dtype)
        times = self.times
        if unit in ("Y", "M"):
            times, unit, multiple = times.astype("datetime64[D]"), "D", 1
        tick = int(np.timedelta64(multiple, unit) / np.timedelta64(1, "ns")) or 1  # type: ignore[call-overload]
        return times.astype(np.int64).astype(object) * tick


def period_numbers(unit: str, dates: Array) -> Array:
    """Return the month, quarter, year or week of 52 that each date is in, counting from 1970."""
    if unit == FISCAL_MONTH:
        return period_numbers(MONTH, dates - np.timedelta64(14, "D"))
    if unit != STATA_WEEK:
        return dates.astype("datetime64[M]").astype(np.int64) // MONTHS_IN[unit]
    years = dates.astype("datetime64[Y]")
    days = (dates.astype("datetime64[D]") - years).astype(np.int64)
    return 52 * years.astype(np.int64) + np.minimum(days // 7, 51)


def _of_months(years: Array, months: Array) -> Array:
    return ((years - 1970) * 12 + months).astype("datetime64[M]")


def periods_in(texts: list[str]) -> Timeline | None:
    """Return the periods that some texts spell, if they all do so in one way."""
    texts = [text.strip() for text in texts]
    if all(map(_RANGE.fullmatch, texts)):
        firsts, lasts = np.array([text.split("/") for text in texts], "datetime64[D]").T
        is_weekly = (lasts - firsts == np.timedelta64(6, "D")).all()
        return Timeline(firsts, DURATION, 7 * DAY) if is_weekly else Timeline(firsts)
    for pattern, months in _PERIODS:
        if not pattern.fullmatch(texts[0]):
            continue
        matches = [found for text in texts if (found := pattern.fullmatch(text))]
        if len(matches) < len(texts):
            return None
        years, parts = np.array([(int(each["year"]), int(each["part"] or 1)) for each in matches]).T
        if months:
            starts = _of_months(years, (parts - 1) * months)
            return Timeline(starts, QUARTER) if months == 3 else Timeline(starts, MONTH, months)
        # An ISO year's first week is the one that holds the 4th of January.
        fourths = _of_months(years, 0 * parts).astype("datetime64[D]") + 3
        mondays = np.busday_offset(fourths, parts - 1, "backward", weekmask="Mon")
        return Timeline(mondays, DURATION, 7 * DAY)
    return None


def _of_periods(periods: list[Any]) -> Timeline:
    first = periods[0]
    # A fiscal year or quarter is placed by its start, and all are then equally far apart.
    starts = packed([as_instant(period.start_time) for period in periods])
    if first.freqstr.lstrip("0123456789")[0] in "YAQM":
        after = (first + 1).start_time
        months = 12 * (after.year - first.start_time.year) + after.month - first.start_time.month
        return Timeline(starts, MONTH, months)
    if first.freqstr == "B":
        return Timeline(starts)
    return Timeline(starts, DURATION, ((first + 1).start_time - first.start_time).value)


def _in_local_time(instants: Array, zone: str | None) -> Array:
    """Return days by their own clock, on which summer time makes none longer or shorter."""
    gaps = np.diff(np.unique(instants))
    if zone is None or zone == "UTC" or (gaps < np.timedelta64(23, "h")).any():
        return instants
    from zoneinfo import ZoneInfo

    own: Any = (
        ZoneInfo(zone) if zone[0].isalpha() else datetime.datetime.strptime(zone, "%z").tzinfo
    )
    moments = instants.astype("datetime64[us]").tolist()
    offsets = [each.replace(tzinfo=datetime.UTC).astimezone(own).utcoffset() for each in moments]
    return instants + np.array(offsets, "timedelta64[s]")


def timeline_of(columns: list[Values]) -> Timeline | None:
    """Return None for times that have an order and nothing more."""
    values = columns[0]
    if len(columns) > 1 or (values.declared and values.declared.is_ordered) or not len(values):
        return None
    times = values.array
    if times.dtype.kind in "OUT":
        items = times.tolist()
        if all(type(item).__name__ == "Period" for item in items):
            return _of_periods(items)
        if values.is_text and (periods := periods_in(items)):
            return periods
        items = [read_value(item) if isinstance(item, str) else item for item in items]
        if all(isinstance(item, datetime.date | np.datetime64) for item in items):
            items = list(map(as_instant, items))
        elif all(isinstance(item, datetime.timedelta) for item in items):
            items = list(map(np.timedelta64, items))
        with suppress(TypeError, ValueError, OverflowError):
            if list(map(int, items)) == items and not isinstance(items[0], np.generic | bool):
                return Timeline(np.array(list(map(int, items)), object))
        times = packed(items)
    if times.dtype.kind == "M":
        own = {"Y": YEAR, "M": MONTH}.get(np.datetime_data(times.dtype)[0])
        return Timeline(_in_local_time(times, values.zone), own)
    if times.dtype.kind == "f" and (months := _decimal_months(times)):
        return months
    return Timeline(times) if times.dtype.kind in "iufm" else None


def whole_numbers(timeline: Timeline | None) -> Array | None:
    """Return Python's integers, if the times are all whole numbers."""
    if timeline is None or timeline.times.dtype.kind in "mM":
        return None
    times = timeline.times
    if times.dtype.kind == "f" and not (np.isfinite(times) & (times == np.rint(times))).all():
        return None
    return np.array(list(map(int, times.tolist())), object)


def _as_quarters(numbers: Array) -> Timeline | None:
    years, parts = np.divmod(numbers, 10)
    is_valid = ((parts >= 1) & (parts <= 4)).all()
    return Timeline(_of_months(years, 3 * (parts - 1)), QUARTER) if is_valid else None


def _as_months(numbers: Array) -> Timeline | None:
    years, parts = np.divmod(numbers, 100)
    is_valid = ((parts >= 1) & (parts <= 12)).all()
    return Timeline(_of_months(years, parts - 1), MONTH) if is_valid else None


def _are_years(numbers: Array) -> bool:
    return bool(((numbers >= 1600) & (numbers < 2300)).all())


def _decimal_months(numbers: Array) -> Timeline | None:
    """Return the months of numbers that all read as yyyy.mm."""
    codes = 100 * numbers.astype(np.float64)
    is_coded = _are_years(numbers) and (abs(codes - np.rint(codes)) < 0.02).all()
    return _as_months(np.rint(codes).astype(np.int64)) if is_coded else None


def share_of_year(numbers: Array) -> float | None:
    """Return the half, quarter or twelfth that years such as 2010.25 count in."""
    for count in (2, 4, 12) if _are_years(numbers) else ():
        parts = count * numbers.astype(np.float64)
        if (abs(parts - np.rint(parts)) < 0.01).all():
            return 1 / count
    return None


def _as_days(numbers: Array) -> Timeline | None:
    if (months := _as_months(numbers // 100)) is None:
        return None
    days = months.times.astype("datetime64[D]") + (numbers % 100 - 1)
    return Timeline(days) if (days.astype("datetime64[M]") == months.times).all() else None


_DIGITS: dict[int, Callable[[Array], Timeline | None]] = {
    10: _as_quarters,
    100: _as_months,
    10_000: _as_days,
}


def coded_dates(numbers: Array) -> Timeline | None:
    """Return the calendar of integers that all read as yyyyq, yyyymm or yyyymmdd."""
    for scale, read in _DIGITS.items():
        if 1600 * scale <= numbers.min() and numbers.max() < 2300 * scale:
            return read(numbers.astype(np.int64))
    return None
