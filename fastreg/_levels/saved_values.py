"""The values of levels as saved state. Each keeps its type, so that it matches as it did."""

import datetime
import uuid
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np

from fastreg._base.types import Array
from fastreg._levels.lookalikes import EXACT, LOOSE, USUAL
from fastreg._levels.spelling import BY_STORAGE, name_of
from fastreg._levels.values import Declared, Values, objects, zone_name
from fastreg._storage.codec import MAPPING, NAMES, TEXT
from fastreg._storage.state import State


def _interval(left: Any, right: Any, closed: str) -> Any:
    import pandas as pd

    ends = [_restore_item(end) for end in (left, right)]
    for k, end in enumerate(ends):
        if isinstance(end, np.datetime64 | np.timedelta64):
            ends[k] = pd.Index([end])[0]
    return pd.Interval(*ends, closed)


def _period(ordinal: int, frequency: str) -> Any:
    import pandas as pd

    return pd.Period(ordinal=ordinal, freq=frequency)


def _timestamp(instant: Any, zone: str | None) -> Any:
    import pandas as pd

    moment = pd.Timestamp(_restore_item(instant))
    return moment if zone is None else moment.tz_localize("UTC").tz_convert(zone)


_READERS: dict[str, Callable[..., Any]] = {
    "float": float,
    "decimal": Decimal,
    "bytes": bytes.fromhex,
    "uuid": uuid.UUID,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "time": datetime.time.fromisoformat,
    "timedelta": datetime.timedelta,
    "numpy": lambda state: restore_array(state)[0],
    "tuple": lambda *items: tuple(map(_restore_item, items)),
    "timestamp": _timestamp,
    "period": _period,
    "interval": _interval,
}


def _pandas_item_state(item: Any) -> list[Any] | None:
    kind = type(item).__name__
    if kind == "Timestamp":
        return ["timestamp", _item_state(item.to_datetime64()), zone_name(item.tzinfo)]
    if kind == "Timedelta":
        return _item_state(item.to_timedelta64())
    if kind == "Period":
        return ["period", item.ordinal, item.freqstr]
    if kind == "Interval":
        return ["interval", _item_state(item.left), _item_state(item.right), item.closed]
    return None


def _item_state(item: Any) -> Any:
    """Return text, an integer, or a list of a type's tag and its parts.

    Other objects become names.
    """
    if type(item) in (str, int, bool):
        return item
    if isinstance(item, np.generic):
        return ["numpy", array_state(np.array([item]))]
    if type(item).__module__.startswith("pandas") and (state := _pandas_item_state(item)):
        # Its name serves where pandas is not installed.
        return ["pandas", name_of(item), state]
    if isinstance(item, float | Decimal | uuid.UUID):
        tag = "float" if isinstance(item, float) else type(item).__name__.lower()
        return [tag, str(item)] if tag in _READERS else name_of(item)
    if type(item) in (datetime.date, datetime.datetime, datetime.time):
        return [type(item).__name__, item.isoformat()]
    if isinstance(item, datetime.timedelta):
        return ["timedelta", item.days, item.seconds, item.microseconds]
    if isinstance(item, bytes):
        return ["bytes", item.hex()]
    if isinstance(item, tuple):
        return ["tuple", *map(_item_state, item)]
    return name_of(item)


def _restore_item(state: Any) -> Any:
    if isinstance(state, str | int | float):
        return state
    tag, *parts = state
    if tag != "pandas":
        return _READERS[tag](*parts)
    name, inner = parts
    try:
        return _restore_item(inner)
    except ImportError:
        return str(name)


def array_state(array: Array) -> State:
    kind = array.dtype.kind
    items = (array.astype(np.int64) if kind in "mM" else array).tolist()
    if kind == "f":
        items = list(map(str, items))  # JSON has no infinity.
    elif kind == "S":
        items = [item.decode("latin-1") for item in items]
    elif kind == "O":
        items = list(map(_item_state, items))
    return {"type": "object" if kind in "OT" else array.dtype.str, "items": items}


def restore_array(state: State) -> Array:
    dtype = np.dtype(state["type"])
    items = state["items"]
    if not isinstance(state["type"], str) or not isinstance(items, list) or dtype.kind in "cV":
        raise ValueError("its levels are damaged")
    if dtype.kind == "O":
        return objects(list(map(_restore_item, items)))
    if dtype.kind in "mM":
        array = np.array(items, np.int64).astype(dtype)
    elif dtype.kind in "SU":
        texts = [item.encode("latin-1") for item in items] if dtype.kind == "S" else items
        array = np.array(texts, dtype.kind)
    else:
        array = np.array(items, dtype)
    if array.ndim != 1 or (array != array).any():
        raise ValueError("its levels are damaged")
    return array


def details_state(values: Values) -> State:
    """Return what there is to keep beside the array: its spellings, its zone and its order."""
    state: State = {}
    if values.spellings is not None:
        state["spellings"] = values.spellings.tolist()
    if values.match not in (None, EXACT):
        state["match"] = values.match
    if values.zone is not None:
        state["zone"] = values.zone
    if values.declared and values.declared.is_ordered:
        state["order"] = array_state(values.declared.categories)
    return state


def restore_match(state: State) -> str | None:
    if state.get("match") not in (None, USUAL, LOOSE, BY_STORAGE):
        raise ValueError("the matching of its levels is damaged")
    return state.get("match")


def with_details(array: Array, state: State) -> Values:
    spellings = None
    if "spellings" in state:
        spellings = objects(list(NAMES.read(state["spellings"], "spellings")))
        if len(spellings) != len(array):
            raise ValueError("the spellings of its levels are damaged")
    zone = TEXT.read(state["zone"], "zone") if "zone" in state else None
    declared = Declared(restore_array(state["order"]), True) if "order" in state else None
    return Values(array, spellings, zone, declared, match=restore_match(state))


LEVELS = MAPPING.via(
    lambda values: array_state(values.array) | details_state(values),
    lambda state: with_details(restore_array(state), state),
)
