"""Text as days since 1970, in UTC."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from fastreg._base.types import Floats
from fastreg._tables.patterns import MONTHS, is_number

DAY_FIRST = "day first"
MONTH_FIRST = "month first"
STRAY = "which is not a date in a known spelling; give --date-format, or --na if it means missing"
ZONE = "whose time zone could be any of several; give an offset in its place, such as +01:00"
UNSURE = (
    "where either the day or the month could be first; give --date-format, "
    "such as %d/%m/%Y or %m/%d/%Y"
)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTH_NUMBERS = {name: k % 12 + 1 for k, name in enumerate([*MONTHS, *_MONTH_NAMES.split()])}
_TIME = r"""(?: [T\s,]+ (?P<hour>\d\d?) : (?P<minute>\d\d) (?: : (?P<second>\d\d (?:\.\d+)?) )?
    \s* (?P<half>[AP]M\b)? \s* (?P<zone>\S+)? )?"""
_YEAR_FIRST, _YEAR_LAST, *_WORDED = (
    re.compile(date + _TIME, re.IGNORECASE | re.VERBOSE | re.ASCII)
    for date in (
        r"(?P<year>\d{4}) (?P<mark>[-/.]) (?P<month>\d\d?) "
        r"(?: (?P=mark) (?P<day>\d\d?) | (?<=-\d\d) )",
        r"(?P<day>\d\d?) (?P<mark>[-/.]) (?P<month>\d\d?) (?P=mark) (?P<year>\d{4})",
        r"(?P<day>\d\d?) [-\s] (?P<month>[a-z]+) [-\s] (?P<year>\d{4})",
        r"(?P<month>[a-z]+) \s (?P<day>\d\d?) ,? \s (?P<year>\d{4})",
    )
)


class NotADate(Exception):
    """Its argument is the cause, worded to follow the cell."""


def days_of(instants: Any) -> Floats:
    """Return the days of Arrow's dates or timestamps, with NaN for a null."""
    ticks = pc.cast(
        pc.cast(instants, pa.timestamp("us", getattr(instants.type, "tz", None)), safe=False),
        pa.int64(),
    )
    return ticks.to_numpy(zero_copy_only=False) / 86400e6


def iso_days(text: Any) -> Floats | None:
    """Return the days, if every cell is in the one spelling that Arrow reads."""
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            return days_of(pc.cast(text, pa.timestamp("us", zone)))
    return None


def _zone(text: str | None) -> tzinfo:
    if text is None or text.upper() in ("Z", "UTC", "GMT"):
        return UTC
    if offset := re.fullmatch(r"(?:UTC|GMT)?([-+])(\d\d?):?(\d\d)?", text, re.IGNORECASE):
        return timezone(
            int(offset[1] + "1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        )
    if re.fullmatch(r"[A-Za-z]+(/[A-Za-z_-]+)+", text):
        with suppress(KeyError, OSError):
            return ZoneInfo(text)
    raise NotADate(ZONE if text.isalpha() else STRAY)


def _days(found: re.Match[str], day: str | None, month: str) -> float:
    """Return the days since 1970, or NaN for a date that does not exist."""
    hour = int(found["hour"] or 0)
    half = (found["half"] or "").upper()
    if half:
        hour = hour % 12 + 12 * (half == "PM") if 1 <= hour <= 12 else -1
    try:
        number = int(month) if month.isdigit() else _MONTH_NUMBERS.get(month.lower(), 0)
        moment = datetime(
            int(found["year"]),
            number,
            int(day or 1),
            hour,
            int(found["minute"] or 0),
            tzinfo=_zone(found["zone"]),
        )
    except ValueError:
        return math.nan
    second = float(found["second"] or 0)
    return (
        (moment - _EPOCH + timedelta(seconds=second)) / timedelta(days=1)
        if second < 61
        else math.nan
    )


def _both_orders(found: re.Match[str]) -> dict[str, float]:
    readings = (
        _days(found, found["day"], found["month"]),
        _days(found, found["month"], found["day"]),
    )
    return {
        order: days
        for order, days in zip((DAY_FIRST, MONTH_FIRST), readings, strict=True)
        if days == days
    }


def order_shown_by(text: str) -> str | None:
    with suppress(NotADate):
        if (found := _YEAR_LAST.fullmatch(text)) and len(readings := _both_orders(found)) == 1:
            return next(iter(readings))
    return None


def by_format(text: str, date_format: str) -> float | None:
    with suppress(ValueError):
        moment = datetime.strptime(text, date_format)
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / timedelta(days=1)
    return None


def follows_format(text: str, date_format: str) -> bool:
    """Return whether text is such a date. Bare digits must match the format exactly."""
    if by_format(text, date_format) is None:
        return False
    return not is_number(text) or datetime.strptime(text, date_format).strftime(date_format) == text


def read_date(text: str, date_format: str, order: Callable[[], str | None]) -> float:
    """Return a date's days. `order` is asked only if its day or its month could be first."""
    if date_format and (days := by_format(text, date_format)) is not None:
        return days
    days = math.nan
    if not date_format and (found := _YEAR_LAST.fullmatch(text)):
        readings = _both_orders(found)
        if len(readings) == 2 and readings[DAY_FIRST] == readings[MONTH_FIRST]:
            return readings[DAY_FIRST]
        if readings and order() is None:
            raise NotADate(UNSURE)
        days = readings.get(str(order()), math.nan)
    for pattern in [_YEAR_FIRST, *(() if date_format else _WORDED)]:
        if found := pattern.fullmatch(text):
            days = _days(found, found["day"], found["month"])
    if math.isnan(days):
        raise NotADate(STRAY)
    return days
