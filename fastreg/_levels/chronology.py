"""The order of periods in time, which lags depend on. An order that is not certain is refused."""

import re
from typing import Any

import numpy as np

from fastreg._base.text import list_names
from fastreg._base.types import Array
from fastreg._levels.lookup import ColumnLookup
from fastreg._levels.spelling import name_of, read_value
from fastreg._levels.timelines import periods_in
from fastreg._levels.values import Values, key_of

_DIGITS = re.compile(r"([0-9]{1,18})")


def _by_their_numbers(texts: list[str]) -> list[Any] | None:
    """Return sorting keys for texts such as 'wave 9' or '2020Q1', or None for other texts."""
    pieces = [_DIGITS.split(text) for text in texts]
    numbers = [each[1::2] for each in pieces]
    if len({tuple(each[::2]) for each in pieces}) > 1:
        return None
    starts_with_year = all(each and len(each[0]) == 4 for each in numbers)
    if len(numbers[0]) != 1 and not starts_with_year:
        return None
    return [tuple(map(int, each)) for each in numbers]


def _ranks(keys: list[Any]) -> Array | None:
    """Return the rank of each key among the distinct ones, or None if they cannot be sorted."""
    try:
        rank_of = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    except TypeError:
        return None
    return np.array([rank_of[key] for key in keys], np.int64)


def _ranks_by_value(values: Values) -> Array | None:
    if values.array.dtype.kind in "biufmM":
        return np.unique(values.array, return_inverse=True)[1]
    if values.is_text and len(values) and (periods := periods_in(values.array.tolist())):
        return np.unique(periods.times, return_inverse=True)[1]
    items = [
        item.decode(errors="replace") if isinstance(item, bytes) else item for item in values.array
    ]
    read = [read_value(item) if isinstance(item, str) else item for item in items]
    if any(isinstance(item, str) for item in read):
        keys = _by_their_numbers(list(map(name_of, items)))
    else:
        keys = list(map(key_of, read))
    if keys is None or len(set(keys)) < len(set(items)):
        return None
    return _ranks(keys)


def _column_ranks(values: Values, role: str) -> Array:
    if values.declared and values.declared.is_ordered:
        return ColumnLookup(Values(values.declared.categories)).find(values)
    ranks = _ranks_by_value(values)
    if ranks is None and len(names := list(dict.fromkeys(values.spelled()))) > 1:
        raise ValueError(
            f"{role} has text whose order in time is not certain, such as {list_names(names[:3])}; "
            "give it as numbers, dates or an ordered categorical"
        )
    return np.zeros(len(values), np.int64) if ranks is None else ranks


def order_in_time(columns: list[Values], role: str) -> Array:
    """Return the codes of these levels, from the earliest to the latest."""
    return np.lexsort([_column_ranks(values, role) for values in reversed(columns)])
