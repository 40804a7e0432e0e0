"""A frame that is read as a file is, with words for missing values and numbers in its text."""

from collections.abc import Iterator, Set
from contextlib import suppress
from typing import Any

import pyarrow as pa

from fastreg._exceptions import warn
from fastreg._inputs.columns import Numbers
from fastreg._inputs.decoding import library_of
from fastreg._io.column_names import Key, position
from fastreg._io.formats.table import OTHER, SCALAR, Chunk, Table, sample_rows
from fastreg._io.formats.typed_table import chunk_rows, stored_kind_of, texts_of
from fastreg._io.frame_data import FrameData
from fastreg._io.read_options import ReadOptions, tidy
from fastreg._levels.levels import Levels


def _dictionary_of_names(levels: Levels) -> Any:
    codes = pa.array(levels.codes, mask=levels.codes < 0)
    return pa.DictionaryArray.from_arrays(codes, pa.array(levels.values.names(), pa.string()))


class FrameTable(Table):
    """A column is converted to Arrow's form only once it is asked for."""

    is_typed = True

    def __init__(self, reading: ReadOptions, frame: Any) -> None:
        self.frame = FrameData(frame, reading.kernels())
        self.stored_names = self.frame.usable_names()
        super().__init__(reading, "the frame", list(map(tidy, self.stored_names)))
        self.converted: dict[int, Any] = {}
        self.only_levels: set[str] = set()  # Arrow has no type for these columns.
        self.doubted: set[int] = set()
        self.is_empty = not (self.frame.frame.n_rows if self.frame.frame else self.stored_names)

    def find(self, key: Key) -> int:
        """Find a column. A frame's own label comes before a position."""
        place = self.frame.places.get(str(key))
        if not isinstance(key, int) or place is None or self.frame.keys[place] != key:
            return super().find(key)
        by_position = position(key, len(self.names))
        if by_position not in (None, place) and key not in self.doubted:
            self.doubted.add(key)
            warn(
                f"{key} is taken as the label of a column, but as a position from 1 it would be "
                f"the column {self.names[by_position]!r}; give {str(key)!r} to mean the label",
                UserWarning,
            )
        return super().find(str(key))

    def _converted(self, name: str) -> Any:
        stored = self.frame.stored(name)
        library = library_of(stored)
        if library == "pyarrow":
            return stored
        if library == "polars" and str(stored.dtype) not in ("Object", "Int128", "UInt128"):
            return stored.to_arrow()
        dtype = str(getattr(stored, "dtype", ""))
        if library == "pandas" and not dtype.startswith(("category", "Sparse")):
            with suppress(OverflowError, pa.ArrowException):
                return pa.array(stored, from_pandas=True)
        column = self.frame.column(name, is_category=True)
        if isinstance(column, Numbers):
            return pa.array(column.values, mask=column.nulls)
        if column.values.declared is None:
            with suppress(OverflowError, pa.ArrowException):
                return pa.array(column.values.array).take(
                    pa.array(column.codes, mask=column.codes < 0)
                )
            self.only_levels.add(name)
        return _dictionary_of_names(column)

    def _cells(self, j: int) -> Any:
        if j not in self.converted:
            self.converted[j] = self._converted(self.stored_names[j])
        return self.converted[j]

    def stored_kind(self, j: int) -> str | None:
        name = self.stored_names[j]
        try:
            kind = stored_kind_of(self._cells(j).type)
        except (ValueError, TypeError, pa.ArrowException):
            if self.frame.name_counts[name] > 1:
                raise
            return OTHER
        return SCALAR if name in self.only_levels else kind

    def sample(self, j: int) -> list[str]:
        return texts_of(self._cells(j)[: sample_rows(len(self.names))])

    def chunks(
        self, places: list[int], numeric: Set[int] = frozenset(), decimal: str = "."
    ) -> Iterator[Chunk]:
        columns = list(map(self._cells, places))
        count = self.frame.count_rows({self.stored_names[j]: len(self._cells(j)) for j in places})
        columns = [
            cells if len(cells) == count else pa.repeat(cells[0], count) for cells in columns
        ]
        if self.reading.rows is not None:
            count = min(count, self.reading.rows)
            columns = [cells[:count] for cells in columns]
        step = chunk_rows(len(places))
        for start in range(0, count, step):
            yield Chunk(
                [cells[start : start + step] for cells in columns], min(step, count - start)
            )
