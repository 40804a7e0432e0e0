"""Columns of labels, of any kind, become sorted keys and a code for each row."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.many import Grouping, ManyBackend
from fastreg._base.types import Array

_NOT_A_TIME = np.iinfo(np.int64).min


class Keys(NamedTuple):
    values: list[Array]  # for each column, its value in each group
    groups: Grouping
    names: list[str | None]
    row_labels: Any = None  # a pandas index


def ordered_integers(values: Array) -> tuple[Array, Array | None]:
    """int64 keys in the same order as numbers or dates, and which of those are missing."""
    if values.dtype.kind in "mM":
        keys = values.astype(values.dtype.newbyteorder("="), copy=False).view(np.int64)
        missing = keys == _NOT_A_TIME
    elif values.dtype.kind == "f":
        bits = (values.astype(np.float64) + 0.0).view(np.int64)
        missing = np.isnan(values)
        keys = np.where(bits < 0, _NOT_A_TIME - bits, bits)
    elif values.dtype.kind == "u" and values.itemsize == 8:
        return values.astype(np.uint64).view(np.int64) ^ _NOT_A_TIME, None
    else:
        return np.require(values, np.int64, ["C", "A"]), None
    return np.require(keys, requirements=["C", "A"]), missing if missing.any() else None


def _from_integers(keys: Array, dtype: np.dtype[Any]) -> Array:
    if dtype.kind == "f":
        return np.where(keys < 0, _NOT_A_TIME - keys, keys).view(np.float64).astype(dtype)
    is_unsigned = dtype.kind == "u" and dtype.itemsize == 8
    return (keys ^ _NOT_A_TIME).view(np.uint64) if is_unsigned else keys.astype(dtype)


def group_present(
    keys: Array, missing: Array | None, backend: ManyBackend
) -> tuple[Array, Grouping]:
    if missing is None and len(keys):
        return backend.group_integers(keys)
    codes = np.full(len(keys), -1, np.int32)
    if missing is None or missing.all():
        return keys[:0], Grouping(0, codes)
    distinct, groups = backend.group_integers(keys[~missing])
    codes[~missing] = groups.row_codes()
    return distinct, Grouping(groups.size, codes)


def from_codes(codes: Array, levels: Array, backend: ManyBackend) -> tuple[Array, Grouping]:
    """Levels keep their order, and the unused ones go. A negative code is missing."""
    missing = codes < 0
    used, groups = group_present(
        codes.astype(np.int64, copy=False), missing if missing.any() else None, backend
    )
    return levels[used], groups


def is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ in ("NAType", "NaTType") or bool(value != value)


def _from_objects(values: Array, backend: ManyBackend) -> tuple[Array, Grouping]:
    items = values.tolist()
    try:
        seen = dict.fromkeys(items, -1)
        levels = sorted(value for value in seen if not is_missing(value))
    except TypeError as error:
        raise TypeError(f"labels must be of one kind that can be sorted: {error}") from None
    seen.update(zip(levels, range(len(levels)), strict=True))
    codes = np.fromiter(map(seen.__getitem__, items), np.int64, len(items))
    return from_codes(codes, np.fromiter(levels, object, len(levels)), backend)


def encode(column: Any, backend: ManyBackend) -> tuple[Array, Grouping]:
    """One column's distinct values, sorted or in a categorical's own order, and their rows."""
    if not isinstance(column, np.ndarray):
        from fastreg._inputs.frame_keys import encode_series

        return encode_series(column, backend)
    if column.dtype.kind in "biufmM":
        distinct, groups = group_present(*ordered_integers(column), backend)
        return _from_integers(distinct, column.dtype), groups
    distinct, groups = _from_objects(column, backend)
    return distinct.astype(column.dtype), groups


def combine(parts: list[Grouping], backend: ManyBackend) -> tuple[list[Array], Grouping]:
    """The groups that rows share in every part, and each such group's code in each part."""
    owners = [np.arange(parts[0].size)]
    groups = parts[0]
    for part in parts[1:]:
        first = groups.row_codes()
        second = part.row_codes()
        missing = (first < 0) | (second < 0)
        keys = first.astype(np.int64) * part.size + second
        pairs, groups = group_present(keys, missing if missing.any() else None, backend)
        earlier, own = np.divmod(pairs, max(part.size, 1))
        owners = [*(codes[earlier] for codes in owners), own]
    return owners, groups


def label_columns(name: str, labels: Any, count: int) -> tuple[list[Any], list[str | None], Any]:
    """Each column as an array or a narwhals series, its name, and any pandas index."""
    is_list = isinstance(labels, list | tuple)
    is_series = is_list and all(getattr(each, "shape", None) == (count,) for each in labels[:8])
    if (
        is_list
        and labels
        and (is_series or (len(labels) != count and np.shape(labels[0]) == (count,)))
    ):
        parts = [label_columns(name, each, count) for each in labels]
        return [part[0][0] for part in parts], [part[1][0] for part in parts], parts[0][2]
    if isinstance(labels, dict):
        return (
            [label_columns(name, each, count)[0][0] for each in labels.values()],
            list(map(str, labels)),
            None,
        )
    found = None
    if not isinstance(labels, np.ndarray | list | tuple | range):
        from fastreg._inputs.frame_keys import series_of

        found = series_of(labels)
    if found is None:
        array = np.asarray(labels)
        array = np.array(labels, object) if is_list and array.dtype.kind in "US" else array
        if array.dtype.names:
            found = [array[field] for field in array.dtype.names], list(array.dtype.names), None
        elif array.ndim in (1, 2):
            found = (
                list(array.T) if array.ndim == 2 else [array],
                [None] * math.prod(array.shape[1:]),
                None,
            )
    if not (found and found[0]) or any(len(column) != count for column in found[0]):
        raise ValueError(
            f"{name} must have a label, or a row of labels, for each of the {count} rows"
        )
    return found


def to_keys(name: str, labels: Any, count: int, backend: ManyBackend) -> Keys:
    columns, names, index = label_columns(name, labels, count)
    values, parts = zip(*(encode(column, backend) for column in columns), strict=True)
    owners, groups = combine(list(parts), backend)
    return Keys(
        [each[codes] for each, codes in zip(values, owners, strict=True)], groups, names, index
    )


def refuse_missing(name: str, groups: Grouping, remedy: str = "drop or fill it") -> None:
    if groups.codes is not None and groups.codes.min(initial=0) < 0:
        raise ValueError(f"{name} has a missing value at row {groups.codes.argmin()}; {remedy}")
