"""A column of levels: a code for each row, beside the distinct values.

Categories, effects, clusters, periods and groups are all held this way.
"""

from __future__ import annotations

import math
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.side_by_side import in_slices
from fastreg._base import thresholds
from fastreg._base.types import Array
from fastreg._levels.spelling import full_name_of
from fastreg._levels.values import Declared, Values, is_missing, key_of, objects, with_none

_LEAST_INTEGER = np.iinfo(np.int64).min


class Levels:
    """Every level has a row. A combined level, such as a firm in a year, has several values.

    The codes are int32, with −1 for a missing value. Sorted rows may be given by the `starts` of
    their runs instead, which end with the count of rows. Levels with many rows are given
    a `backend`, whose threads then do the work on them.
    """

    def __init__(
        self,
        columns: list[Values],
        codes: Array | None,
        starts: Array | None = None,
        backend: Backend | None = None,
    ) -> None:
        self.backend = backend
        self.columns = columns
        self.starts = starts
        self._codes = codes
        self.is_complete = starts is not None  # If so, it is known that no value is missing.
        self._counts: Array | None = None
        self._keys: tuple[Array, range] | None = None

    @staticmethod
    def of_keys(keys: Array, backend: Backend) -> Levels:
        """Return the levels of some int64 keys, none of which is missing."""
        distinct, codes, starts = backend.group_integers(keys)
        levels = Levels([Values(distinct)], codes, starts, backend)
        levels.is_complete = True
        if codes is None and starts is None:
            levels._keys = keys, range(distinct[0], int(distinct[-1]) + 1)
        return levels

    @staticmethod
    def one_row_each(columns: list[Values]) -> Levels:
        return Levels(columns, np.arange(len(columns[0]), dtype=np.int32))

    @staticmethod
    def numbered(codes: Array, size: int) -> Levels:
        """Return levels whose values are their own codes."""
        return Levels([Values(np.arange(size))], codes)

    @property
    def size(self) -> int:
        return len(self.columns[0])

    @property
    def values(self) -> Values:
        """The values of the only column."""
        (values,) = self.columns
        return values

    @property
    def codes(self) -> Array:
        if self._codes is None:
            assert self.backend is not None
            if self.starts is not None:
                self._codes = self.backend.expand_runs(self.starts)
            else:
                self._codes = _combined_codes([self], self.backend)
        return self._codes

    @property
    def digits(self) -> tuple[Array, range]:
        """Numbers that show the codes by their places in a range, with no need to write those."""
        if self._codes is None and self._keys:
            return self._keys
        return np.ascontiguousarray(self.codes), range(self.size)

    def __len__(self) -> int:
        return len(self.digits[0]) if self.starts is None else int(self.starts[-1])

    def missing(self) -> Array | None:
        """Return a mask of the rows that have no level, or None if there are none."""
        return None if self.is_complete or self.codes.min(initial=0) >= 0 else self.codes < 0

    def counts(self) -> Array:
        """Return each level's count of rows."""
        if self._counts is not None:
            return self._counts
        if self.starts is not None:
            self._counts = np.diff(self.starts)
        elif self.backend:
            self._counts = self.backend.count_codes(self.codes, self.size)
        else:
            self._counts = np.bincount(self.codes + 1, minlength=self.size + 1)[1:]
        self._counts.flags.writeable = False
        return self._counts

    def with_columns(self, columns: list[Values]) -> Levels:
        levels = copy(self)
        levels.columns = columns
        return levels

    def take(self, rows: Any) -> Levels:
        """Return these rows, and only the levels that they have."""
        backend = self.backend
        if isinstance(rows, np.ndarray) and rows.dtype.kind == "i":
            codes = gathered(self.codes, rows, backend.threads if backend else 1)
        else:
            codes = np.ascontiguousarray(self.codes[rows])
        taken = Levels(self.columns, codes, backend=backend)
        is_used = taken.counts() > 0
        if is_used.all():
            return taken
        table = np.cumsum(is_used, dtype=np.int32) - 1
        codes = recoded(codes, table, backend)
        used = np.flatnonzero(is_used)
        return Levels([values.take(used) for values in self.columns], codes, backend=backend)

    def name(self, code: int) -> str:
        return "^".join(values.take([code]).spelled()[0] for values in self.columns)


def _combined_codes(parts: list[Levels], backend: Backend) -> Array:
    numbers, spans = zip(*(part.digits for part in parts), strict=True)
    return backend.combine_codes(list(numbers), list(spans))


def gathered(values: Array, rows: Array, threads: int) -> Array:
    """Return values[rows], for a flat array."""
    taken = np.empty(len(rows), values.dtype)

    def gather(some: slice) -> None:
        if values.flags.c_contiguous:  # `take` would copy any other, and this mode needs no buffer.
            values.take(rows[some], out=taken[some], mode="wrap")
        else:
            taken[some] = values[rows[some]]

    in_slices(gather, len(rows), threads)
    return taken


def recoded(codes: Array, table: Array, backend: Backend | None = None) -> Array:
    """Return table[codes], with −1 kept."""
    if backend and len(table) and len(codes):
        return backend.recode(codes.astype(np.int32), table)
    return np.append(table, -1).astype(np.int32)[codes]


def ordered_integers(values: Array) -> tuple[Array, Array | None]:
    """Return int64 keys in the same order as these numbers or times, and a mask of any NaN."""
    if values.dtype.kind in "mM":
        keys = values.astype(values.dtype.newbyteorder("="), copy=False).view(np.int64)
        missing = keys == _LEAST_INTEGER
    elif values.dtype.kind == "f":
        bits = (values.astype(np.float64) + 0.0).view(np.int64)
        keys = np.where(bits < 0, _LEAST_INTEGER - bits, bits)
        missing = np.isnan(values)
    elif values.dtype.kind == "u" and values.itemsize == 8:
        return values.astype(np.uint64).view(np.int64) ^ _LEAST_INTEGER, None
    else:
        return np.require(values, np.int64, ["C", "A"]), None
    return np.require(keys, requirements=["C", "A"]), missing if missing.any() else None


def _from_integers(keys: Array, dtype: np.dtype[Any]) -> Array:
    if dtype.kind == "f":
        return np.where(keys < 0, _LEAST_INTEGER - keys, keys).view(np.float64).astype(dtype)
    if dtype.kind == "u" and dtype.itemsize == 8:
        return (keys ^ _LEAST_INTEGER).view(np.uint64)
    return keys.astype(dtype, copy=False)


def either(first: Array | None, second: Array | None) -> Array | None:
    """Return the union of two masks, where None marks nothing."""
    if first is None or second is None:
        return second if first is None else first
    return first | second


def _of_integers(keys: Array, missing: Array | None, backend: Backend) -> Levels:
    if missing is None and len(keys):
        return Levels.of_keys(keys, backend)
    codes = np.full(len(keys), -1, np.int32)
    if missing is None or missing.all():
        return Levels([Values(keys[:0])], codes)
    present = _of_integers(keys[~missing], None, backend)
    codes[~missing] = present.codes
    return Levels(present.columns, codes, backend=backend)


def _of_objects(array: Array, missing: Array | None, may_be_mixed: bool) -> Levels:
    items = with_none(array, missing).tolist()
    try:
        distinct = dict.fromkeys(items, -1)
    except TypeError as error:
        raise TypeError(f"labels must be single values: {error}") from None
    keys = {
        item: item if type(item) is str else key_of(item)
        for item in distinct
        if not is_missing(item)
    }
    first_items = {key: item for item, key in reversed(keys.items())}
    try:
        ordered = sorted(first_items)
    except TypeError as error:
        if not may_be_mixed:
            raise TypeError(f"labels must be of one kind that can be sorted: {error}") from None
        ordered = sorted(first_items, key=lambda key: full_name_of(first_items[key]))
    code_of = {key: code for code, key in enumerate(ordered)}
    distinct.update((item, code_of[key]) for item, key in keys.items())
    codes = np.fromiter(map(distinct.__getitem__, items), np.int32, len(items))
    return Levels(
        [Values(objects([first_items[key] for key in ordered]).astype(array.dtype))], codes
    )


def levels_of(
    values: Values, backend: Backend, missing: Array | None = None, *, may_be_mixed: bool = False
) -> Levels:
    """Return the sorted levels of rows with these values. Each is spelled as its first row is."""
    array = values.array
    if array.dtype.kind in "biufmM" and array.itemsize <= 8:
        keys, not_numbers = ordered_integers(array)
        levels = _of_integers(keys, either(missing, not_numbers), backend)
        distinct = _from_integers(levels.values.array, array.dtype)
    else:
        levels = _of_objects(array, missing, may_be_mixed)
        distinct = levels.values.array
    spellings = None if values.spellings is None else values.spellings[first_rows(levels)]
    return levels.with_columns([replace(values, array=distinct, spellings=spellings, shared=None)])


def first_rows(levels: Levels) -> Array:
    """Return the first row of each level."""
    rows = np.empty(levels.size + 1, np.int64)
    rows[levels.codes[::-1]] = np.arange(len(levels))[::-1]
    return rows[:-1]


def is_sorted(codes: Array) -> bool:
    """Most that are not show it in their first rows."""
    return all((own[1:] >= own[:-1]).all() for own in (codes[: thresholds.SLICE_ROWS], codes))


def sorted_by_level(levels: Levels, backend: Backend) -> tuple[Array | None, Array]:
    """Return the rows by level, or None if they are in that order; and where each level starts."""
    if levels.starts is not None:
        return None, levels.starts
    codes = levels.codes
    if is_sorted(codes):
        return None, np.append(0, np.cumsum(levels.counts()))
    return backend.order_by_code(codes, levels.size, None)


def reordered(levels: Levels, order: Array) -> Levels:
    """Return the same rows, with the levels in this order."""
    return Levels(
        [values.take(order) for values in levels.columns], recoded(levels.codes, np.argsort(order))
    )


def levels_of_codes(categories: Levels, codes: Array, backend: Backend) -> Levels:
    """Return the levels of rows that point into `categories`, whose own rows may repeat a level."""
    if np.array_equal(categories.codes, np.arange(len(categories))):
        codes = codes.astype(np.int32, copy=False)
    else:
        codes = recoded(codes, categories.codes, backend)
    return Levels(categories.columns, codes, backend=backend).take(slice(None))


def categorical(categories: Levels, codes: Array, is_ordered: bool, backend: Backend) -> Levels:
    """Return `levels_of_codes`, with the levels in the order in which the categories come."""
    categories = reordered(categories, np.argsort(first_rows(categories)))
    declared = Declared(categories.values.array, is_ordered)
    return levels_of_codes(
        categories.with_columns([replace(categories.values, declared=declared)]), codes, backend
    )


def _pair_keys(first: Levels, second: Levels, backend: Backend) -> Array:
    high = first.codes
    low = second.codes
    keys = np.empty(len(high), np.int64)

    def pair(rows: slice) -> None:
        np.add(high[rows] * np.int64(second.size), low[rows], out=keys[rows])

    in_slices(pair, len(keys), backend.threads)
    return keys


def _few_combinations(parts: list[Levels], backend: Backend) -> tuple[list[Array], Levels]:
    """Code the rows at once, where a table of every possible combination is small."""
    sizes = [part.size for part in parts]
    every = [Values(np.arange(math.prod(sizes), dtype=np.int32))]
    codes = _combined_codes(parts, backend)
    rows = Levels(every, codes, backend=backend).take(slice(None))
    return list(np.unravel_index(rows.values.array, sizes)), rows


def _any_combinations(parts: list[Levels], backend: Backend) -> tuple[list[Array], Levels]:
    owners = [np.arange(parts[0].size, dtype=np.int32)]
    rows = parts[0]
    for part in parts[1:]:
        rows = _of_integers(
            _pair_keys(rows, part, backend), either(rows.missing(), part.missing()), backend
        )
        earlier, own = np.divmod(rows.values.array, max(part.size, 1))
        owners = [*(codes[earlier] for codes in owners), own]
    return owners, rows


def combinations(parts: list[Levels], backend: Backend) -> tuple[list[Levels], Levels]:
    """Return the distinct rows of these columns in sorted order, and which each row is."""
    if len(parts) == 1:
        own = Levels.one_row_each(parts[0].columns)
        return [own], parts[0].with_columns([Values(own.codes)])
    are_few = 0 < 4 * math.prod(each.size for each in parts) <= len(parts[0])
    if are_few and all(each.missing() is None for each in parts):
        owners, rows = _few_combinations(parts, backend)
    else:
        owners, rows = _any_combinations(parts, backend)
    pairs = zip(parts, owners, strict=True)
    distinct = [Levels(part.columns, own.astype(np.int32, copy=False)) for part, own in pairs]
    return distinct, rows.with_columns([Values(np.arange(rows.size, dtype=np.int32))])


def crossed(parts: list[Levels], backend: Backend) -> Levels:
    """Return a combined level for each distinct row of these columns."""
    if len(parts) == 1:
        return parts[0]
    distinct, rows = combinations(parts, backend)
    return rows.with_columns(
        [values.take(part.codes) for part in distinct for values in part.columns]
    )
