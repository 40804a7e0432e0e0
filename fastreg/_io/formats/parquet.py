"""A Parquet file, of which only the used columns are read."""

from collections.abc import Iterator, Set
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fastreg._inputs.arrow_columns import is_text, orders_in
from fastreg._inputs.columns import CATEGORY, Order
from fastreg._io.formats.files import File
from fastreg._io.formats.table import Chunk, Table, sample_rows
from fastreg._io.formats.typed_table import chunk_rows, know_pandas_types, stored_kind_of, texts_of
from fastreg._io.read_options import ReadOptions, tidy

READ_BUFFER = 1 << 18


class ParquetFile(Table):
    is_typed = True

    def __init__(self, reading: ReadOptions, file: File) -> None:
        self.file = file
        with self._opened() as parquet:
            self.schema = parquet.schema_arrow
            self.is_empty = not parquet.metadata.num_rows
            self.int96_names = [
                each.path for each in parquet.schema if each.physical_type == "INT96"
            ]
        if know_pandas_types(self.schema):
            with self._opened() as parquet:
                self.schema = parquet.schema_arrow
        self.stored_names = self.schema.names
        super().__init__(reading, file.label, list(map(tidy, self.stored_names)))
        indexes = (self.schema.pandas_metadata or {}).get("index_columns", ())
        self.index_names = {name for name in indexes if isinstance(name, str)}
        self.orders = orders_in(self.schema)
        self.int96_units: dict[str, str] = {}

    @contextmanager
    def _opened(self, int96_unit: str = "ns") -> Iterator[Any]:
        import pyarrow.parquet as pq

        try:
            # With no buffer, a whole row group would be held at once.
            with pa.OSFile(str(self.file.path)) as stream:
                yield pq.ParquetFile(
                    stream,
                    buffer_size=READ_BUFFER,
                    pre_buffer=False,
                    page_checksum_verification=True,
                    coerce_int96_timestamp_unit=int96_unit,
                )
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{self.file.label}: it cannot be read: {str(error)[:300]}") from None

    def _int96_unit(self, name: str) -> str:
        """Return nanoseconds, unless they would wrap some date round. Finding out takes a read."""
        if name not in self.int96_units:
            with self._opened("s") as parquet:
                seconds = (
                    batch[0].cast(pa.int64()) for batch in parquet.iter_batches(columns=[name])
                )
                farthest = max((pc.max(pc.abs(each)).as_py() or 0 for each in seconds), default=0)
            self.int96_units[name] = "ns" if farthest < 2**63 // 10**9 else "us"
        return self.int96_units[name]

    def stored_kind(self, j: int) -> str | None:
        if self.orders.get(self.stored_names[j]) is Order.FROM_PANDAS:
            return CATEGORY
        return stored_kind_of(self.schema.field(j).type)

    def is_index(self, j: int) -> bool:
        return self.stored_names[j] in self.index_names

    def order(self, j: int) -> Order | None:
        return self.orders.get(self.stored_names[j])

    @cached_property
    def _head(self) -> dict[str, Any]:
        names = [field.name for field in self.schema if is_text(field.type)]
        with self._opened() as parquet:
            head = next(parquet.iter_batches(sample_rows(len(names)), columns=names), None)
        return {} if head is None else dict(zip(head.schema.names, head.columns, strict=True))

    def sample(self, j: int) -> list[str]:
        if not is_text(self.schema.field(j).type) or self.stored_names[j] not in self._head:
            return []
        return texts_of(self._head[self.stored_names[j]])

    def chunks(
        self, places: list[int], numeric: Set[int] = frozenset(), decimal: str = "."
    ) -> Iterator[Chunk]:
        names = [self.stored_names[j] for j in places]
        units = {self._int96_unit(name) for name in names if name in self.int96_names}
        with self._opened("us" if "us" in units else "ns") as parquet:
            batches = parquet.iter_batches(
                chunk_rows(len(names)),
                columns=list(dict.fromkeys(names)),
                use_threads=self.reading.kernels().threads > 1,
            )
            for batch in batches:
                yield Chunk([batch.column(name) for name in names], batch.num_rows)
