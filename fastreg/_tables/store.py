"""The used columns of some tables, decoded once. What follows cannot tell them from a frame's.

They lie in memory up to a budget, and beyond it in a private file that is mapped. That file has no
name, so nothing is left of it however the process ends.
"""

import mmap
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import accumulate, groupby
from operator import attrgetter
from typing import IO, Any

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._base import thresholds
from fastreg._base.machine import memory_limit
from fastreg._base.types import Array
from fastreg._formula.variables import Variable
from fastreg._inputs.columns import CATEGORY, Column, Numbers, as_levels
from fastreg._levels.levels import Levels, recoded
from fastreg._levels.lookup import stacked
from fastreg._tables.scratch import Scratch
from fastreg._tables.table import Reader, without_levels

# The bytes that a row may take of each array.
NUMBER_BYTES = 8
CODE_BYTES = 4
# Arrays start on a cache line, and so far out of step that they do not evict each other.
ALIGNMENT = 64
STAGGER = 17 * ALIGNMENT
# Room that is never written costs nothing in memory, nor in a file where files can have holes.
MEMORY_GROWTH = 8
FILE_GROWTH = 64 if os.name == "posix" else 2

# It takes a variable's name, its distinct cells as levels, and each cell's count of rows.
Settle = Callable[[str, Levels, Array], Levels]


class StoreIsFull(ValueError):
    """The temporary disk has no room for the rows."""


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreIsFull(
            "the rows must be read more than once, and the temporary disk has no room for a copy "
            f"of the used columns ({error.strerror or error}); free some, or set TMPDIR"
        ) from None


def memory_budget() -> int:
    return min(thresholds.STORE_BYTES, memory_limit() // 16)


def disk_budget() -> int:
    return shutil.disk_usage(tempfile.gettempdir()).free // 2


class _Arrays:
    """Arrays of bytes side by side, each with room for the same count of rows."""

    def __init__(self, widths: list[int], capacity: int, file: IO[bytes] | None) -> None:
        self.capacity = capacity
        self.file = file
        sizes = (width * capacity // ALIGNMENT * ALIGNMENT + STAGGER for width in widths)
        *self.starts, size = accumulate(sizes, initial=ALIGNMENT)
        self.filled = [0] * len(widths)
        if file is None:
            self.bytes = np.zeros(size, np.uint8)
        else:
            file.truncate(size)
            mapped = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ)
            self.bytes = np.frombuffer(mapped, np.uint8)

    def write(self, k: int, offset: int, values: Array) -> None:
        raw = np.ascontiguousarray(values).view(np.uint8)
        start = self.starts[k] + offset
        self.filled[k] = max(self.filled[k], offset + len(raw))
        if self.file is None:
            self.bytes[start : start + len(raw)] = raw
        else:  # Through a map, a full disk would kill the process.
            self.file.seek(start)
            while len(raw):
                raw = raw[self.file.write(raw.data) :]

    def view(self, k: int, offset: int, count: int, dtype: Any) -> Array:
        start = self.starts[k] + offset
        return self.bytes[start : start + count * np.dtype(dtype).itemsize].view(dtype)


class _StoredNumbers:
    """Each run of one dtype keeps it, since a wider one would hide its rounding."""

    def __init__(self, store: "Store", k: int) -> None:
        self.store = store
        self.k = k
        self.runs: list[tuple[int, Any]] = []  # Each has its first row, and its dtype.
        self.zone: str | None = None
        self.has_nulls = False

    def _offset(self, row: int) -> tuple[int, Any]:
        first, dtype = next(run for run in reversed(self.runs) if run[0] <= row)
        return NUMBER_BYTES * first + dtype.itemsize * (row - first), dtype

    def add(self, row: int, column: Numbers) -> None:
        values = column.values if column.values.itemsize <= NUMBER_BYTES else column.readable()
        if not self.runs or self.runs[-1][1] != values.dtype:
            self.runs.append((row, values.dtype))
        self.zone = self.zone or column.zone
        self.store.arrays.write(self.k, self._offset(row)[0], values)
        if column.nulls is not None:
            self.has_nulls = True
            self.store.arrays.write(self.k + 1, row, column.nulls)

    def rows(self, start: int, stop: int) -> Numbers:
        if start == stop:
            return Numbers(np.empty(0))
        arrays = self.store.arrays
        offset, dtype = self._offset(start)
        nulls = arrays.view(self.k + 1, start, stop - start, bool) if self.has_nulls else None
        return Numbers(arrays.view(self.k, offset, stop - start, dtype), nulls, self.zone)


class _StoredLevels:
    """Each part is coded by its own distinct cells. Those are decoded together, at the end."""

    def __init__(self, store: "Store", k: int) -> None:
        self.store = store
        self.k = k
        self.waiting: list[Any] = []
        self.edges = [0]  # The rows at which the parts start, and the last one ends.
        self.counts: list[Array] = []  # For each part, those of its distinct cells.
        self.distinct: list[Any] = []  # Those of the present table's parts.
        self.decoded: list[Levels] = []

    def add(self, cells: Any) -> None:
        if isinstance(cells, Levels):
            self.decoded.append(Levels.one_row_each(cells.columns))
            self._write_part(cells.codes, cells.size)
            return
        if self.waiting and self.waiting[0].type != cells.type:
            self._code_waiting()
        self.waiting += getattr(cells, "chunks", [cells])
        if self.store.n_rows - self.edges[-1] >= self.store.part_rows:
            self._code_waiting()

    def _write_part(self, codes: Array, size: int) -> None:
        self.store.arrays.write(self.k, CODE_BYTES * self.edges[-1], codes)
        self.edges.append(self.edges[-1] + len(codes))
        self.counts.append(self.store.backend.count_codes(codes, size))

    def _code_waiting(self) -> None:
        from fastreg._inputs.arrow_columns import coded_cells

        distinct, codes = coded_cells(self.waiting, self.store.backend)
        self.waiting = []
        self.distinct.append(distinct)
        self._write_part(codes, len(distinct))

    def end_table(self, decode: Callable[[list[Any]], Levels]) -> None:
        if self.waiting:
            self._code_waiting()
        for _, alike in groupby(self.distinct, attrgetter("type")):
            self.decoded.append(decode(list(alike)))
        self.distinct = []

    def finish(self, name: str, settle: Settle) -> None:
        """Make each row's code its place among the levels of all the tables."""
        backend = self.store.backend
        parts = self.decoded or [as_levels(Numbers(np.empty(0)), backend)]
        levels = stacked(parts, backend) if len(parts) > 1 else parts[0]
        counts = np.concatenate([np.empty(0, np.int64), *self.counts])
        totals = np.bincount(levels.codes + 1, counts, levels.size + 1)[1:]
        levels = settle(name, without_levels(levels, totals == 0), counts)
        self.values = levels.values
        first = 0
        for start, stop, own in zip(self.edges, self.edges[1:], self.counts, strict=False):
            places = levels.codes[first : first + len(own)]
            first += len(own)
            if not np.array_equal(places, np.arange(len(own))):
                codes = recoded(self._codes(start, stop), places, backend)
                self.store.arrays.write(self.k, CODE_BYTES * start, codes)
        self.decoded = []
        self.counts = []

    def _codes(self, start: int, stop: int) -> Array:
        return self.store.arrays.view(self.k, CODE_BYTES * start, stop - start, np.int32)

    def rows(self, start: int, stop: int) -> Levels:
        is_whole = stop - start == self.store.n_rows
        if not (is_whole or self.values.shared):
            self.values = self.values.for_sharing()
        levels = Levels([self.values], self._codes(start, stop), backend=self.store.backend)
        return levels if is_whole else levels.take(slice(None))


class Store:
    """`expected_rows` is their count, if that is known."""

    def __init__(
        self, variables: list[Variable], expected_rows: int, scratch: Scratch, backend: Backend
    ) -> None:
        self.variables = variables
        self.expected_rows = expected_rows
        self.scratch = scratch
        self.backend = backend
        self.n_rows = 0
        self.widths: list[int] = []
        self.columns: dict[tuple[str, bool], _StoredNumbers | _StoredLevels] = {}
        for variable in variables:
            if variable.kind == CATEGORY:
                self.columns[variable.use] = _StoredLevels(self, len(self.widths))
                self.widths += [CODE_BYTES]
            else:
                self.columns[variable.use] = _StoredNumbers(self, len(self.widths))
                self.widths += [NUMBER_BYTES, 1]
        self.row_bytes = max(sum(self.widths), 1)
        self.part_rows = min(thresholds.CODED_ROWS, memory_budget() // self.row_bytes)
        self.arrays = _Arrays(self.widths, 0, None)

    @cached_property
    def most_rows(self) -> int:
        return disk_budget() // self.row_bytes

    def _make_room(self) -> None:
        if self.n_rows <= self.arrays.capacity:
            return
        rows_in_memory = memory_budget() // self.row_bytes
        is_known = self.n_rows <= self.expected_rows
        needed = self.expected_rows if is_known else self.n_rows
        file = None
        if needed <= rows_in_memory:
            capacity = min(MEMORY_GROWTH * needed, rows_in_memory)
        elif needed <= self.most_rows:
            capacity = min(FILE_GROWTH * needed, self.most_rows)
            file = self.scratch.unnamed_file()
        else:
            raise OSError(f"it would pass {disk_budget() / 1e9:,.1f} GB, half of the free space")
        old = self.arrays
        self.arrays = _Arrays(self.widths, needed if is_known else capacity, file)
        for k, size in enumerate(old.filled):
            self.arrays.write(k, 0, old.view(k, 0, size, np.uint8))
        if old.file is not None:
            old.file.close()

    @_writing()
    def add(self, columns: list[Any], count: int) -> None:
        """Add rows. Those of a category may be Arrow's cells, which `end_table` decodes."""
        row = self.n_rows
        self.n_rows += count
        self._make_room()
        for stored, column in zip(self.columns.values(), columns, strict=True):
            if isinstance(stored, _StoredLevels):
                stored.add(column)
            else:
                stored.add(row, column)

    @_writing()
    def end_table(self, reader: Reader) -> None:
        for k, stored in enumerate(self.columns.values()):
            if isinstance(stored, _StoredLevels):
                stored.end_table(partial(reader.distinct_levels, k))

    @_writing()
    def finish(self, settle: Settle) -> None:
        for (name, _), stored in self.columns.items():
            if isinstance(stored, _StoredLevels):
                stored.finish(name, settle)

    def column(self, variable: Variable, start: int, stop: int) -> Column:
        return self.columns[variable.use].rows(start, stop)

    def edges(self, variables: list[Variable]) -> list[int]:
        """Return the rows at which the parts start, and the last ends. Most often there is one.

        Work on whole columns is quicker, but takes some memory for each row. Work in parts takes
        it for each combination of levels, which is less only if those are few.
        """
        stored = [self.columns[variable.use] for variable in variables]
        edges = {0}
        combinations = 1
        for each in stored:
            if isinstance(each, _StoredNumbers):
                edges.update(first for first, _ in each.runs)
            else:
                combinations *= len(each.values)
        is_tight = self.n_rows * self.row_bytes > memory_limit() * thresholds.WHOLE_SHARE
        if is_tight and 2 * combinations < self.n_rows:
            step = max(thresholds.PART_VALUES // max(len(variables), 1), 4 * combinations)
            edges.update(range(0, self.n_rows, step))
        return [*sorted(edges), self.n_rows]
