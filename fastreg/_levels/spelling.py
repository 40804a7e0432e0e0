"""From a level's value to its name, and from text to the value that it spells."""

import math
import re
from decimal import Decimal
from typing import Any

import numpy as np

# Text that does not match this spells no value. Arrow's regular expressions can use it too.
COULD_SPELL_A_VALUE = r"^(-?[0-9.][-+0-9.:eETZUC ]*|-?[0-9]+ [a-z]+[-+0-9.:, ]*|(?i:true|false))$"
# A way for levels to match: exactly, or else by `storage_name`.
BY_STORAGE = "storage"
_LONGEST_VALUE = 400

# A leading zero marks a code, such as 007. So do several digits before an exponent, as in 23E13.
_NUMBER = re.compile(
    r"-?(?:0|[1-9]\d*|(?:0|[1-9]\d*)?\.\d+|[1-9](?:\.\d+)?[eE][-+]?\d{1,3})", re.ASCII
)
_INSTANT = re.compile(
    r"""(?P<date> \d{4}-\d\d-\d\d )
    (?: [T ] (?P<clock> \d\d:\d\d (?: :\d\d (?:\.\d{1,9})? )? ) [ ]?
        (?: Z | UTC | (?P<sign>[-+]) (?P<offset> \d\d (?: :?\d\d ){0,2} ) )? )?""",
    re.VERBOSE | re.ASCII,
)
_CLOCK = re.compile(
    r"""(?: (?P<days>-?\d+) [ ]days?,?[ ] \+? )?
    (?P<sign> -(?=\d\d) )? (?P<clock> \d+:\d\d:\d\d? (?:\.\d{1,9})? )""",
    re.VERBOSE | re.ASCII,
)
_COUNT_OF_UNITS = re.compile(r"(-?\d+) (day|second|millisecond|microsecond|nanosecond)s?", re.ASCII)
_NANOSECONDS = {
    "day": 86_400 * 10**9,
    "second": 10**9,
    "millisecond": 10**6,
    "microsecond": 10**3,
    "nanosecond": 1,
}


def name_of(value: Any) -> str:
    """Return the name of a level that its source did not spell. Instants show microseconds."""
    if isinstance(value, float | np.floating) and math.isfinite(value):
        if value == int(value) and abs(int(value)) < 2**53:
            return str(int(value))
    elif isinstance(value, np.datetime64):
        day = value.astype("datetime64[D]")
        return str(day.item() if value == day else value.astype("datetime64[us]").item())
    return str(value)


def full_name_of(value: Any) -> str:
    """Return a name that no other value of the same type has."""
    if isinstance(value, np.datetime64):
        return str(value).replace("T", " ")
    return name_of(value)


def storage_name(value: Any) -> str:
    """Return a name for how a value is stored: as ticks, as raw bytes or as an ordinal."""
    if isinstance(value, str):
        return re.sub(r"^(-?[0-9]+)\.0+$", r"\1", value.strip())
    if isinstance(value, np.timedelta64):
        return str(value.astype(np.int64))
    if isinstance(value, bytes):
        is_plain = [32 <= byte < 127 and byte not in b"\\'\"" for byte in value]
        pairs = zip(value, is_plain, strict=True)
        return "".join(chr(byte) if plain else f"\\x{byte:02X}" for byte, plain in pairs)
    if type(value).__name__ == "Period":
        return str(value.ordinal)
    if type(value).__name__ == "Interval":
        return f"{{'left': {value.left}, 'right': {value.right}}}"
    return name_of(value)


def _read_number(text: str) -> Any:
    """Return an integer, a float if the text is how one is printed, or else a decimal."""
    exact = Decimal(text)
    if exact == exact.to_integral_value():
        return int(exact)
    rounded = float(text)
    printed = (repr(rounded), f"{rounded:.17g}", f"{rounded:.18e}")
    return rounded if any(Decimal(each) == exact for each in printed) else exact


def _clock_nanoseconds(clock: str) -> int:
    hours, minutes, seconds, *_ = [*clock.split(":"), "0", "0"]
    whole, _, fraction = seconds.partition(".")
    return ((int(hours) * 60 + int(minutes)) * 60 + int(whole)) * 10**9 + int(
        fraction.ljust(9, "0")
    )


def _from_nanoseconds(kind: Any, nanoseconds: int) -> Any:
    """Return an instant or a duration in a unit that holds it, or None if none does."""
    ticks, unit = (nanoseconds, "ns") if nanoseconds % 1000 else (nanoseconds // 1000, "us")
    return kind(ticks, unit) if abs(ticks) < 2**63 else None


def _read_instant(found: re.Match[str]) -> Any:
    try:
        days = int(np.datetime64(found["date"], "D").astype(np.int64))
    except ValueError:
        return None
    nanoseconds = days * _NANOSECONDS["day"] + _clock_nanoseconds(found["clock"] or "0")
    if found["sign"]:
        offset = _clock_nanoseconds(":".join(re.findall(r"\d\d", found["offset"])))
        nanoseconds += offset if found["sign"] == "-" else -offset
    return _from_nanoseconds(np.datetime64, nanoseconds)


def _read_duration(text: str) -> Any:
    if found := _COUNT_OF_UNITS.fullmatch(text):
        return _from_nanoseconds(np.timedelta64, int(found[1]) * _NANOSECONDS[found[2]])
    if found := _CLOCK.fullmatch(text):
        clock = _clock_nanoseconds(found["clock"])
        days = int(found["days"] or 0) * _NANOSECONDS["day"]
        return _from_nanoseconds(np.timedelta64, days - clock if found["sign"] else days + clock)
    return None


def read_value(text: str) -> Any:
    """Return the number, boolean, instant or duration that the text spells, or else the text."""
    if len(text) > _LONGEST_VALUE:
        return text
    if _NUMBER.fullmatch(text):
        return _read_number(text)
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    found = _INSTANT.fullmatch(text)
    value = _read_instant(found) if found else _read_duration(text)
    return text if value is None else value
