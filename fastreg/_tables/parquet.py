"""Parquet files of one schema as one table, of which only the used columns are read."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fastreg._tables.arrow_tables import ArrowTable, know_pandas_types
from fastreg._tables.files import File
from fastreg._tables.read_options import ReadOptions

READ_BUFFER = 1 << 18
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


@contextmanager
def _opened(file: File, int96_unit: str = "ns", footer: Any = None) -> Iterator[Any]:
    import pyarrow.parquet as pq

    try:
        # With no buffer, a whole row group would be held at once.
        with pa.OSFile(str(file.path)) as stream:
            yield pq.ParquetFile(
                stream,
                metadata=footer,
                buffer_size=READ_BUFFER,
                pre_buffer=False,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit=int96_unit,
            )
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{file.label}: it cannot be read: {str(error)[:300]}") from None


class ParquetPart:
    """One file, and what its footer says."""

    def __init__(self, file: File) -> None:
        self.file = file
        with _opened(file) as parquet:
            self.schema = parquet.schema_arrow
            self.footer = parquet.metadata
            self.int96_names = [
                each.path for each in parquet.schema if each.physical_type == "INT96"
            ]
        if know_pandas_types(self.schema):
            with _opened(file) as parquet:
                self.schema = parquet.schema_arrow
        # A column that the file holds comes before one of the same name in its path.
        self.partitions = {
            name: value for name, value in file.partitions if name not in self.schema.names
        }
        self.int96_units: dict[str, str] = {}

    def is_like(self, other: "ParquetPart") -> bool:
        return bool(self.schema.equals(other.schema)) and list(self.partitions) == list(
            other.partitions
        )

    def _int96_unit(self, name: str) -> str:
        """Return nanoseconds, unless they would wrap some date round. Finding out takes a read."""
        if name not in self.int96_units:
            with _opened(self.file, "s") as parquet:
                seconds = (
                    batch[0].cast(pa.int64()) for batch in parquet.iter_batches(columns=[name])
                )
                farthest = max((pc.max(pc.abs(each)).as_py() or 0 for each in seconds), default=0)
            self.int96_units[name] = "ns" if farthest < 2**63 // 10**9 else "us"
        return self.int96_units[name]

    def batches(self, names: list[str], rows: int, use_threads: bool) -> Iterator[Any]:
        stored = [name for name in dict.fromkeys(names) if name not in self.partitions]
        units = {self._int96_unit(name) for name in stored if name in self.int96_names}
        with _opened(self.file, "us" if "us" in units else "ns", self.footer) as parquet:
            yield from parquet.iter_batches(rows, columns=stored, use_threads=use_threads)


def _partition_values(parts: list[ParquetPart], name: str) -> Any:
    """Return a partition's value in each part: integers or flags if they all are, or else text."""
    texts = [
        None if part.partitions[name] == _NULL_PARTITION else part.partitions[name]
        for part in parts
    ]
    values = pa.array(texts, pa.string())
    if {*texts} - {None} <= {"true", "false", "True", "False"} and any(texts):
        return values.cast(pa.bool_())
    is_whole = all(text is None or _WHOLE_NUMBER.fullmatch(text) for text in texts)
    return values.cast(pa.int64()) if is_whole else values


class ParquetFiles(ArrowTable):
    """The columns are those of the files, and then their hive partitions."""

    def __init__(self, reading: ReadOptions, parts: list[ParquetPart]) -> None:
        self.parts = parts
        self.is_one_file = len(parts) == 1
        self.partitions = {name: _partition_values(parts, name) for name in parts[0].partitions}
        schema = parts[0].schema
        for name, values in self.partitions.items():
            schema = schema.append(pa.field(name, values.type))
        super().__init__(reading, parts[0].file.label, schema)
        self.starts = [0, *accumulate(part.footer.num_rows for part in parts)]
        self.n_rows = min(self.starts[-1], reading.rows or self.starts[-1])
        self.is_empty = not self.n_rows

    def columns(self, names: list[str], rows: int) -> Iterator[list[Any]]:
        use_threads = self.backend.threads > 1
        for k, part in enumerate(self.parts):
            for batch in part.batches(names, rows, use_threads):
                yield [
                    pa.repeat(self.partitions[name][k], batch.num_rows)
                    if name in self.partitions
                    else batch.column(name)
                    for name in names
                ]

    def place(self, row: int) -> str:
        k = bisect_right(self.starts, row) - 1
        return f"{self.parts[k].file.label}, data row {row - self.starts[k] + 1:,}"
