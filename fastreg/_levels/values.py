"""The values of levels, in their own types, and what makes two of them equal."""

from __future__ import annotations

import datetime
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastreg._base.types import Array
from fastreg._levels.spelling import full_name_of, name_of

INSTANT = "instant"
DURATION = "duration"

_ATTOSECONDS = {"W": 604_800 * 10**18, "D": 86_400 * 10**18, "h": 3600 * 10**18, "m": 60 * 10**18}
_ATTOSECONDS |= {unit: 1000**k for k, unit in enumerate(["as", "fs", "ps", "ns", "us", "ms", "s"])}


class Declared(NamedTuple):
    """The categories of a categorical, in its own order. Some may have no rows."""

    categories: Array
    is_ordered: bool  # The order was chosen, and is not just that of the alphabet or of the rows.


@dataclass(frozen=True, eq=False)
class Values:
    """One column's value in each level.

    Instants are in UTC, and `zone` is where they were given.
    """

    array: Array
    spellings: Array | None = None  # what the source called each, if it has its own names
    zone: str | None = None
    declared: Declared | None = None
    # Parts of a stream share all the sorted values, and are matched by their places among those.
    shared: tuple[Values, Array] | None = None
    match: str | None = None  # How text that only looks like one of these is taken, if it may be.

    def __len__(self) -> int:
        return len(self.array)

    def take(self, places: Any) -> Values:
        spellings = None if self.spellings is None else self.spellings[places]
        shared = self.shared and (self.shared[0], self.shared[1][places])
        return Values(self.array[places], spellings, self.zone, self.declared, shared, self.match)

    def for_sharing(self) -> Values:
        return replace(self, shared=(self, np.arange(len(self), dtype=np.int32)))

    def places_in(self, other: Values) -> Array | None:
        """Return these values' places in the dictionary that both share, if there is one."""
        if self.shared and other.shared and self.shared[0] is other.shared[0]:
            return self.shared[1]
        return None

    @cached_property
    def is_text(self) -> bool:
        if self.array.dtype != object:
            return self.array.dtype.kind in "UT"
        return all(issubclass(kind, str) for kind in set(map(type, self.array.tolist())))

    def spelled(self) -> list[str]:
        """Return each value's usual name. Values that are very alike may share one."""
        if self.spellings is not None:
            return self.spellings.tolist()
        return self.array.tolist() if self.is_text else list(map(name_of, self.array))

    def names(self) -> list[str]:
        """Return a name for each value, which is its full one if the usual one is not its own."""
        names = self.spelled()
        counts = Counter(names)
        if len(counts) == len(names):
            return names
        pairs = zip(names, self.array, strict=True)
        return [name if counts[name] == 1 else full_name_of(value) for name, value in pairs]


def objects(items: Any) -> Array:
    """Return a flat array of these very objects, even if they are sequences."""
    return np.fromiter(items, object, len(items))


def is_missing(value: Any) -> bool:
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return True
    return bool(value != value)


def as_instant(moment: Any) -> np.datetime64:
    """Return a date or a datetime of any library in UTC, with all of its digits."""
    if hasattr(moment, "to_datetime64"):
        return moment.to_datetime64()
    if isinstance(moment, np.datetime64):
        return moment
    offset = moment.utcoffset() if isinstance(moment, datetime.datetime) else None
    if offset is None:
        return np.datetime64(moment, "us")
    local: Any = np.datetime64(moment.replace(tzinfo=None), "us")
    return local - np.timedelta64(offset)


def _attoseconds(value: Any) -> int:
    unit, multiple = np.datetime_data(value.dtype)
    if unit not in _ATTOSECONDS:  # Years and months have no fixed length.
        return _attoseconds(value.astype(f"{value.dtype.kind}8[s]"))
    return int(value.astype(np.int64)) * multiple * _ATTOSECONDS[unit]


def key_of(value: Any) -> Any:
    """Return a key that is equal for equal values, whatever types hold them.

    So 3 and 3.0 are one, and so are a date and its midnight. A time of day is the time since then.
    """
    if isinstance(value, datetime.date | np.datetime64):
        return INSTANT, _attoseconds(as_instant(value))
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value, None) - datetime.datetime.min
    if hasattr(value, "to_timedelta64"):
        value = value.to_timedelta64()
    if isinstance(value, datetime.timedelta):
        return DURATION, value // datetime.timedelta(microseconds=1) * _ATTOSECONDS["us"]
    if isinstance(value, np.timedelta64):
        return DURATION, _attoseconds(value)
    return value.item() if isinstance(value, np.generic) else value


def _converts_exactly(array: Array, dtype: np.dtype[Any]) -> bool:
    if array.dtype == dtype or not len(array):
        return True
    if array.dtype.kind in "iu" and dtype.kind == "f":
        return max(-int(array.min()), int(array.max())) <= 2**53
    return bool((array.astype(dtype).astype(array.dtype) == array).all())


def common_type(arrays: list[Array]) -> np.dtype[Any] | None:
    """Return a dtype of numbers or times that holds all these values exactly, if there is one."""
    kinds = {array.dtype.kind for array in arrays}
    if not (kinds <= set("biuf") or kinds == {"M"} or kinds == {"m"}):
        return None
    dtype = np.result_type(*(array.dtype for array in arrays))
    if kinds == {"i", "u"} and dtype.kind == "f":
        fit_signed = all(int(array.max(initial=0)) < 2**63 for array in arrays)
        return np.dtype(np.int64) if fit_signed else None
    return dtype if all(_converts_exactly(array, dtype) for array in arrays) else None


def packed(items: list[Any]) -> Array:
    """Return these values in a dtype of NumPy's if one holds them exactly, and else as objects."""
    by_type: dict[Any, list[Any]] = {}
    for item in items:
        by_type.setdefault(getattr(item, "dtype", type(item)), []).append(item)
    if not items or any(issubclass(type(each[0]), str) for each in by_type.values()):
        return objects(items)
    arrays = [np.array(each) for each in by_type.values()]
    if int in by_type and np.array(by_type[int]).dtype.kind == "f":  # NumPy has rounded them.
        return objects(items)
    dtype = common_type(arrays)
    return objects(items) if dtype is None else np.array(items, dtype)


def zone_name(zone: Any) -> str | None:
    """Return a name for a tzinfo that pandas and Arrow both take. One that has none is UTC."""
    if zone is None:
        return None
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    if offset := zone.utcoffset(None):
        return datetime.timezone(offset).tzname(None).removeprefix("UTC")
    return "UTC"


def with_none(array: Array, missing: Array | None) -> Array:
    """Return the values as objects with None for those that are missing, if any are."""
    if missing is None:
        return array
    items = array.astype(object)
    items[missing] = None
    return items
