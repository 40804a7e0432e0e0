"""A frame or a dict of columns. A column that is not used is never touched."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fastreg._formula.variables import no_such_column
from fastreg._inputs.checks import are_equal
from fastreg._inputs.columns import Column, ColumnRequest, Numbers, repeated
from fastreg._inputs.decoding import decode, library_of, open_frame
from fastreg._levels.levels import Levels
from fastreg._tables.column_names import Key
from fastreg._tables.read_options import ReadOptions
from fastreg._tables.table import Chunk, Table

LABEL = "the data"


def is_frame(data: Any) -> bool:
    return isinstance(data, Mapping) or library_of(data) == "pandas" or open_frame(data) is not None


def _first_rows(column: Column, count: int) -> Column:
    if isinstance(column, Levels):
        return column.take(slice(count))
    nulls = None if column.nulls is None else column.nulls[:count]
    return Numbers(column.values[:count], nulls, column.zone)


class FrameTable(Table):
    """With `loose_names`, a column is also found as a file's is: in any case, or by position."""

    def __init__(self, reading: ReadOptions, frame: Any, loose_names: bool = False) -> None:
        if library_of(frame) == "pandas" and hasattr(frame, "iloc") and frame.ndim == 1:
            frame = frame.to_dict()  # It is one row of a frame.
        self.source = frame
        self.frame = None if isinstance(frame, Mapping) else open_frame(frame)
        self.keys = self.frame.names if self.frame else list(frame)
        names = list(map(str, self.keys))
        # A panel often keeps its unit and time in a pandas index.
        if self.frame and self.frame.index is not None:
            own = self.frame.index.names
            names += [name for name in own if isinstance(name, str) and name not in names]
        super().__init__(reading, LABEL, names)
        self.loose_names = loose_names
        self.stored_index = self.frame.stored_index if self.frame else set()
        self.is_empty = not (self.frame.n_rows if self.frame else names)
        self.decoded: dict[tuple[int, bool], Column] = {}
        self.first_index: tuple[str, Any] | None = None

    def has(self, name: str) -> bool:
        return super().has(name) if self.loose_names else name in self.index.exact

    def find(self, key: Key) -> int:
        """Find a column. A frame's own label comes before a position."""
        places = self.index.exact.get(str(key), [])
        if len(places) > 1:
            raise ValueError(f"{LABEL} has {len(places)} columns named {key!r}; rename one")
        if not places:
            if not self.loose_names:
                raise no_such_column(LABEL, key, self.names)
            return self.index.find_by_any(key, len(self.keys))
        return places[0]

    def is_index(self, j: int) -> bool:
        return j >= len(self.keys) or self.names[j] in self.stored_index

    def _stored(self, j: int) -> Any:
        """Return a column in its own library's form."""
        if self.frame is not None:
            if j < len(self.keys) or self.frame.index is None:
                return self.frame.take(j)
            return self.frame.index.get_level_values(self.names[j])
        column = self.source[self.keys[j]]
        if hasattr(column, "iloc"):
            self.first_index = self.first_index or (self.names[j], column.index)
            name, index = self.first_index
            if not are_equal(index, column.index):
                raise ValueError(
                    f"the indexes of {name!r} and {self.names[j]!r} differ; align them"
                )
        return column

    def typed_column(self, j: int, as_levels: bool = False) -> Column:
        """Return a whole column, decoding it only the first time."""
        if (j, as_levels) not in self.decoded:
            order = self.frame.order(j) if self.frame and j < len(self.keys) else None
            request = ColumnRequest(self.names[j], self.backend, as_levels)
            column = self.decoded[j, as_levels] = decode(self._stored(j), request, order)
            if isinstance(column, Levels):
                self.decoded.setdefault((j, True), column)
        return self.decoded[j, as_levels]

    def _as_arrow(self, j: int) -> Any:
        import pyarrow as pa

        stored = self._stored(j)
        if library_of(stored) in ("polars", "pyarrow"):
            return stored.to_arrow() if library_of(stored) == "polars" else stored
        return pa.array(stored if np.ndim(stored) else [stored], from_pandas=True)

    def arrow_type(self, j: int) -> Any:
        return self._as_arrow(j).type

    def _count_rows(self, lengths: dict[int, int]) -> int:
        """Return the count of rows, from some columns' lengths. A dict's scalars fill any count."""
        if self.frame is not None:
            return self.frame.n_rows
        if self.names and not lengths:
            lengths = {0: len(self.typed_column(0))}
        owners = {
            length: self.names[j]
            for j, length in lengths.items()
            if length != 1 or np.ndim(self._stored(j))
        }
        if len(owners) > 1:
            listing = ", ".join(f"{name!r} has {length:,}" for length, name in owners.items())
            raise ValueError(f"the columns differ in length: {listing}")
        return next(iter(owners), 1)

    def chunks(self, places: list[int], are_levels: list[bool]) -> Iterator[Chunk]:
        columns = list(map(self.typed_column, places, are_levels))
        copied = [self._as_arrow(j) for j in places[len(columns) :]]
        count = self._count_rows(dict(zip(places, map(len, [*columns, *copied]), strict=True)))
        columns = [each if len(each) == count else repeated(each, count) for each in columns]
        if self.reading.rows is not None and self.reading.rows < count:
            count = self.reading.rows
            columns = [_first_rows(each, count) for each in columns]
        copied = [
            cells[:count] if len(cells) >= count else cells.take([0] * count) for cells in copied
        ]
        yield Chunk([*columns, *copied], count)

    def place(self, row: int) -> str:
        return f"{self.label}, row {row}"
