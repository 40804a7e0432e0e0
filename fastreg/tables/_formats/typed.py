"""Tables whose columns have types of their own: Parquet files and frames."""

from collections.abc import Iterator, Set
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from fastreg._design.columns import CATEGORY, DATE, FLAG, NUMBER
from fastreg._inputs.labels import as_text, labels_of
from fastreg.tables._cells.stored import is_text
from fastreg.tables._data.frames import Frame
from fastreg.tables._formats.sources import File
from fastreg.tables._formats.table import OTHER, SCALAR, Chunk, Table, sample_rows
from fastreg.tables._names import Key
from fastreg.tables._reading import Reading, tidy

# A chunk should stay in cache between its checks and its sums, yet outweigh their fixed costs.
CHUNK_CELLS = 1 << 20
READ_BUFFER = 1 << 18


def _chunk_rows(width: int) -> int:
    return min(max(CHUNK_CELLS // max(width, 1), 2048), 1 << 17)


def _kind_of(kind: Any) -> str | None:
    types = pa.types
    if types.is_dictionary(kind):
        return CATEGORY
    if is_text(kind) or types.is_null(kind):
        return None
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
        return NUMBER
    if types.is_date(kind) or types.is_timestamp(kind):
        return DATE
    if types.is_temporal(kind) or types.is_binary(kind) or types.is_large_binary(kind):
        return SCALAR
    return FLAG if types.is_boolean(kind) else OTHER


def _texts(cells: Any) -> list[str]:
    return [cell or "" for cell in cells.to_pylist()] if is_text(cells.type) else []


class ParquetFile(Table):
    def __init__(self, reading: Reading, file: File) -> None:
        self.file = file
        with self._opened() as parquet:
            self.schema = parquet.schema_arrow
            self.is_empty = not parquet.metadata.num_rows
        super().__init__(reading, file.label, list(map(tidy, self.schema.names)))
        self.stored_names = self.schema.names
        from_pandas = self.schema.pandas_metadata or {}
        self.labelling = {
            name for name in from_pandas.get("index_columns", ()) if isinstance(name, str)
        }
        columns = from_pandas.get("columns", ())
        self.categorical = {
            c.get("field_name") for c in columns if c.get("pandas_type") == "categorical"
        }

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        import pyarrow.parquet as pq

        try:
            # With no buffer, a whole row group would be held at once.
            with pa.OSFile(str(self.file.path)) as stream:
                yield pq.ParquetFile(
                    stream,
                    buffer_size=READ_BUFFER,
                    pre_buffer=False,
                    page_checksum_verification=True,
                )
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{self.file.label}: it cannot be read: {str(error)[:300]}") from None

    def stored_kind(self, j: int) -> str | None:
        return (
            CATEGORY
            if self.stored_names[j] in self.categorical
            else _kind_of(self.schema.field(j).type)
        )

    def is_index(self, j: int) -> bool:
        return self.stored_names[j] in self.labelling

    @cached_property
    def _head(self) -> dict[str, Any]:
        names = [field.name for field in self.schema if is_text(field.type)]
        with self._opened() as parquet:
            head = next(parquet.iter_batches(sample_rows(len(names)), columns=names), None)
        return {} if head is None else dict(zip(head.schema.names, head.columns, strict=True))

    def _first_cells(self, j: int) -> Any:
        return self._head.get(self.stored_names[j]) if is_text(self.schema.field(j).type) else None

    def sample(self, j: int) -> list[str]:
        return [] if (cells := self._first_cells(j)) is None else _texts(cells)

    def declared_levels(self, j: int) -> list[str]:
        return (
            _texts(cells.dictionary) if hasattr(cells := self._first_cells(j), "dictionary") else []
        )

    def chunks(
        self, places: list[int], numeric: Set[int] = frozenset(), decimal: str = "."
    ) -> Iterator[Chunk]:
        names = [self.stored_names[j] for j in places]
        with self._opened() as parquet:
            threaded = self.reading.kernels().threads > 1
            for batch in parquet.iter_batches(
                _chunk_rows(len(names)), columns=list(dict.fromkeys(names)), use_threads=threaded
            ):
                yield Chunk([batch.column(name) for name in names], batch.num_rows)


class FrameTable(Table):
    """Its text is read as a file's is. A column is converted only once it is asked for."""

    def __init__(self, reading: Reading, frame: Any) -> None:
        self.frame = Frame(frame, reading.kernels())
        self.stored_names = self.frame.usable_names()
        super().__init__(reading, "the frame", list(map(tidy, self.stored_names)))
        self.converted: dict[int, Any] = {}
        self.is_empty = not len(self.frame.frame)

    def find(self, key: Key) -> int:
        """A frame's own label comes before a position."""
        is_label = isinstance(key, int) and self.frame.keys.get(str(key)) == key
        return super().find(str(key) if is_label else key)

    def _converted(self, name: str) -> Any:
        stored = self.frame.stored(name)
        if hasattr(stored, "iloc") and stored.dtype == object:
            return pa.array(stored, from_pandas=True)
        if isinstance(column := self.frame.open(name), np.ndarray):
            return pa.array(column, from_pandas=column.dtype == object)
        if column.implementation.is_pandas() and column.to_native().dtype == "category":
            (levels,), codes = labels_of(column, self.frame.backend)
            return pa.DictionaryArray.from_arrays(
                pa.array(codes, mask=codes < 0), pa.array(as_text(levels), pa.string())
            )
        return column.to_arrow()

    def _cells(self, j: int) -> Any:
        if j not in self.converted:
            self.converted[j] = self._converted(self.stored_names[j])
        return self.converted[j]

    def stored_kind(self, j: int) -> str | None:
        try:
            return _kind_of(self._cells(j).type)
        except (ValueError, pa.ArrowException):
            if self.frame.uses[self.stored_names[j]] > 1:
                raise
            return OTHER

    def sample(self, j: int) -> list[str]:
        return _texts(self._cells(j)[: sample_rows(len(self.names))])

    def chunks(
        self, places: list[int], numeric: Set[int] = frozenset(), decimal: str = "."
    ) -> Iterator[Chunk]:
        count = self.frame.length([self.stored_names[j] for j in places])
        step = _chunk_rows(len(places))
        columns = [self._cells(j) for j in places]
        columns = [
            cells if len(cells) == count else pa.repeat(cells[0], count) for cells in columns
        ]
        for start in range(0, count, step):
            yield Chunk(
                [cells[start : start + step] for cells in columns], min(step, count - start)
            )
