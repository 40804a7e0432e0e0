"""A column of levels as codes. Categories, effects, clusters and periods are all held this way."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.many import Grouping
from fastreg._backends.protocol import Backend
from fastreg._backends.selection import many_backend
from fastreg._base.types import Array
from fastreg._inputs.checks import check_index
from fastreg._inputs.keys import combine, encode, label_columns, refuse_missing
from fastreg._inputs.rows import Rows


class Labels(NamedTuple):
    """Every level has a row. A combined level, such as a firm in a year, has several values."""

    levels: list[Array]  # for each column, its value in each level
    codes: Array  # int32; −1 for a missing value

    @property
    def size(self) -> int:
        return len(self.levels[0])

    def take(self, rows: Any) -> Labels:
        codes = self.codes[rows]
        is_used = np.zeros(self.size + 1, bool)
        is_used[codes] = True
        if is_used[:-1].all():
            return Labels(self.levels, np.ascontiguousarray(codes))
        table = np.append(np.cumsum(is_used[:-1]) - 1, -1).astype(np.int32)
        return Labels([values[is_used[:-1]] for values in self.levels], table[codes])


def level_text(value: Any) -> str:
    """One spelling for a level, whatever type holds it."""
    if isinstance(value, float | np.floating) and math.isfinite(value) and value == int(value):
        return str(int(value)) if abs(float(value)) < 2**53 else str(value)
    if isinstance(value, np.datetime64):
        is_midnight = value == value.astype("datetime64[D]")
        moment = value.astype("datetime64[D]" if is_midnight else "datetime64[us]").item()
        return str(moment)
    return str(value)


def as_text(values: Array) -> Array:
    return np.array(list(map(level_text, values)), object)


def labels_of(column: Any, backend: Backend) -> Labels:
    """From an array or a narwhals series. The levels are sorted, or in a categorical's order."""
    values, groups = encode(column, many_backend(backend))
    return Labels([values], groups.row_codes())


def combinations(parts: list[Labels], backend: Backend) -> tuple[list[Labels], Array]:
    """The distinct rows of these columns, in the order of their codes; and which each row is."""
    groupings = [Grouping(part.size, part.codes) for part in parts]
    owners, groups = combine(groupings, many_backend(backend))
    pairs = zip(parts, owners, strict=True)
    return [Labels(part.levels, own.astype(np.int32)) for part, own in pairs], groups.row_codes()


def crossed(parts: list[Labels], backend: Backend) -> Labels:
    if len(parts) == 1:
        return parts[0]
    distinct, codes = combinations(parts, backend)
    return Labels([values[part.codes] for part in distinct for values in part.levels], codes)


def _are_comparable(*arrays: Array) -> bool:
    kinds = {array.dtype.kind for array in arrays if len(array)}
    return len(kinds) < 2 or kinds <= set("iuf") or kinds <= set("OUT")


def joined_levels(arrays: tuple[Array, ...]) -> Array:
    arrays = tuple(array for array in arrays if len(array)) or arrays[:1]
    return np.concatenate(arrays if _are_comparable(*arrays) else list(map(as_text, arrays)))


def stacked(parts: list[Labels], backend: Backend) -> Labels:
    """The rows of each in turn, with their levels matched and sorted."""
    columns = map(joined_levels, zip(*(part.levels for part in parts), strict=True))
    merged = crossed([labels_of(values, backend) for values in columns], backend)
    tables = np.split(merged.codes, np.cumsum([part.size for part in parts])[:-1])
    codes = [
        np.append(table, np.int32(-1))[p.codes] for table, p in zip(tables, parts, strict=True)
    ]
    return Labels(merged.levels, np.concatenate(codes))


class Lookup:
    """Finds levels among known ones. A number matches its own spelling as text."""

    def __init__(self, levels: list[Array]) -> None:
        self.levels = levels

    def __reduce__(self) -> tuple[Any, ...]:
        return Lookup, (self.levels,)

    @cached_property
    def _order(self) -> Array:
        return np.argsort(self.levels[0], kind="stable")

    @cached_property
    def _by_text(self) -> dict[tuple[str, ...], int]:
        return {key: code for code, key in enumerate(zip(*map(as_text, self.levels), strict=True))}

    def find(self, levels: list[Array]) -> Array:
        """The code of each, or −1."""
        known = self.levels[0]
        new = levels[0]
        if levels is self.levels:
            return np.arange(len(known))
        if len(levels) == 1 and known.dtype.kind in "iufM" and _are_comparable(known, new):
            if not (len(known) and len(new)):
                return np.full(len(new), -1)
            places = self._order[np.searchsorted(known, new, sorter=self._order) % len(known)]
            return np.where(known[places] == new, places, -1)
        keys = zip(*map(as_text, levels), strict=True)
        return np.fromiter((self._by_text.get(key, -1) for key in keys), np.int64, len(new))


def labelled_rows(rows: Rows, names: list[str], backend: Backend) -> tuple[Rows, list[Labels]]:
    """The rows that have weight, and their labels, which a caller may have given in any form."""
    found: list[Labels] = []
    for name, given in zip(names, rows.labels, strict=False):
        if isinstance(given, Labels):
            found.append(given)
            continue
        columns, _, index = label_columns(name, given, rows.count)
        check_index(name, index, rows)
        if len(columns) > 1 and name != "cluster":
            raise ValueError(f"{name} must be one column, but it has {len(columns)}")
        for column in columns:
            found.append(labels_of(column, backend))
            refuse_missing(name, Grouping(found[-1].size, found[-1].codes))
    if rows.weights:
        weights = np.concatenate([values[:, 0] for _, values in Rows(rows.weights).matrices()])
        if not weights.all():
            kept = np.flatnonzero(weights)
            return rows.select(kept), [labels.take(kept) for labels in found]
    return rows, found
