"""Columns that a kernel makes as it reads them, so that they are never written out.

Indexing one gives those rows as an array, and is the reference for src/rows/column.pxi.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastreg._backends.side_by_side import in_slices
from fastreg._base.types import Array, Floats


class LazyColumn:
    """It stands in for an array of the shape (rows, 1)."""

    kind: ClassVar[int]
    dtype: np.dtype[Any] = np.dtype(np.float64)

    def __init__(self, count: int) -> None:
        self.shape = (count, 1)

    def __len__(self) -> int:
        return self.shape[0]

    def _values_at(self, rows: Any) -> Array:
        raise NotImplementedError

    def __getitem__(self, index: Any) -> Array:
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        return self._values_at(rows)[:, columns]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)


Part = Array | LazyColumn


def _floats(column: Part, rows: Any) -> Floats:
    values = column[rows]
    return np.array(values["hi"] if values.dtype.names else values, np.float64)


class Taken(LazyColumn):
    """Some rows of a stored column. They are int32, and in rising order."""

    kind = 14

    def __init__(self, stored: Array, rows: Array) -> None:
        super().__init__(len(rows))
        self.stored = stored
        self.rows = rows
        self.dtype = stored.dtype

    def _values_at(self, rows: Any) -> Array:
        return self.stored[:, 0][self.rows[rows], None]


class Indicator(LazyColumn):
    """It is 1 where some int32 codes equal a level."""

    kind = 15
    dtype = np.dtype(bool)

    def __init__(self, codes: Array, level: int) -> None:
        super().__init__(len(codes))
        self.codes = codes
        self.level = level

    def _values_at(self, rows: Any) -> Array:
        return self.codes[rows, None] == self.level


class Product(LazyColumn):
    kind = 16

    def __init__(self, inputs: list[Part]) -> None:
        super().__init__(len(inputs[0]))
        self.inputs = inputs

    @np.errstate(over="ignore", invalid="ignore")
    def _values_at(self, rows: Any) -> Array:
        return reduce(np.multiply, (_floats(column, rows) for column in self.inputs))


class LevelTable(NamedTuple):
    codes: Array  # Each row's level, in int32.
    values: Floats  # It has a contiguous row for each level.
    factor: Part | None = None  # It multiplies the level's values.


class LessLevels(LazyColumn):
    """A column, less its level's value in one column of each table in turn."""

    kind = 17

    def __init__(self, column: Part, tables: list[LevelTable], place: int) -> None:
        super().__init__(len(column))
        self.inputs = [column]
        self.tables = tables
        self.place = place

    def _values_at(self, rows: Any) -> Array:
        left = _floats(self.inputs[0], rows)
        for codes, values, factor in self.tables:
            own = values[codes[rows], self.place, None]
            left -= own if factor is None else own * _floats(factor, rows)
        return left


def single_columns(parts: Iterable[Any]) -> list[Part]:
    """Return each column of some arrays and lazy columns by itself."""
    columns: list[Part] = []
    for part in parts:
        if part.shape[1] == 1:
            columns.append(part)
        else:
            columns += [part[:, j : j + 1] for j in range(part.shape[1])]
    return columns


def written_out(column: LazyColumn, threads: int) -> Floats:
    """Return a lazy column's values, as a flat array."""
    values = np.empty(len(column))

    def fill(rows: slice) -> None:
        values[rows] = column[rows][:, 0]

    in_slices(fill, len(column), threads)
    return values
