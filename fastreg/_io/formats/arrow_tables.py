"""Feather and Arrow IPC files, Stata files, and streams, as tables."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa

from fastreg._exceptions import missing_extra
from fastreg._inputs.arrow_columns import in_one_piece
from fastreg._io.column_names import Wanted
from fastreg._io.formats.archives import reporting_damage
from fastreg._io.formats.files import File
from fastreg._io.formats.typed_table import ArrowTable, know_pandas_types
from fastreg._io.read_options import ReadOptions
from fastreg._io.scratch import Scratch
from fastreg._io.spool import Spool, in_parts
from fastreg._io.streams import ArrowStream


class ArrowFile(ArrowTable):
    """Feather, or Arrow IPC in its file or its stream form."""

    def __init__(self, reading: ReadOptions, file: File) -> None:
        self.file = file
        with self._opened() as reader:
            schema = reader.schema
        if know_pandas_types(schema):
            with self._opened() as reader:
                schema = reader.schema
        super().__init__(reading, file.label, schema)

    @contextmanager
    def _opened(self, places: list[int] | None = None) -> Iterator[Any]:
        options = pa.ipc.IpcReadOptions(included_fields=places)
        with reporting_damage(self.file.label), pa.OSFile(str(self.file.path)) as source:
            has_footer = source.read_at(6, 0) == b"ARROW1"
            source.seek(0)
            yield (pa.ipc.open_file if has_footer else pa.ipc.open_stream)(source, options=options)

    def columns(self, names: list[str], rows: int) -> Iterator[list[Any]]:
        with self._opened(sorted(set(map(self.stored_names.index, names)))) as reader:
            batches = reader
            if hasattr(reader, "get_batch"):
                batches = map(reader.get_batch, range(reader.num_record_batches))
            for batch in batches:
                batch.validate(full=True)  # The kernels trust the offsets of text.
                yield [batch.column(name) for name in names]


class StataFile(ArrowTable):
    """Labelled values stay numbers, and every kind of missing value is missing."""

    def __init__(self, reading: ReadOptions, file: File) -> None:
        self.file = file
        first = next(self._frames(None, 1), None)
        if first is None:
            raise ValueError(f"{file.label} has no rows")
        super().__init__(reading, file.label, pa.Schema.from_pandas(first, preserve_index=False))

    def _frames(self, names: list[str] | None, rows: int) -> Iterator[Any]:
        try:
            import pandas as pd
        except ImportError as error:
            raise missing_extra("stata", "Reading Stata files") from error
        options = {"columns": names, "chunksize": rows, "convert_categoricals": False}
        count = 0
        try:
            with pd.read_stata(self.file.path, compression=None, **options) as reader:
                for frame in reader:
                    count += len(frame)
                    yield frame
                # pandas stops without a word where a file was cut between two rows.
                if count < reader._nobs:
                    raise ValueError(f"it ends after {count:,} of its {reader._nobs:,} rows")
        except (ValueError, LookupError, OverflowError, struct.error) as error:
            raise ValueError(
                f"{self.file.label}: it cannot be read as a Stata file, and may be damaged or cut "
                f"short: {error}"
            ) from None

    def columns(self, names: list[str], rows: int) -> Iterator[list[Any]]:
        for frame in self._frames(list(dict.fromkeys(names)), rows):
            yield [pa.array(frame[name], from_pandas=True) for name in names]


class StreamTable(ArrowTable):
    """A stream that is read as a file is. It is run once, into a spool of the wanted columns."""

    def __init__(
        self, reading: ReadOptions, stream: ArrowStream, wanted: Wanted, scratch: Scratch
    ) -> None:
        super().__init__(reading, stream.label, stream.schema)
        self.kept = self.stored_names
        if wanted.others is not None:
            places = [self.find(key) for key in wanted.keys]
            for key in wanted.others:
                with suppress(ValueError):
                    places.append(self.find(key))
            self.kept = [self.stored_names[j] for j in dict.fromkeys(places)]
        self.spool = Spool(scratch, stream.label, reading.kernels())
        self.spool.fill(in_parts(stream.columns(self.kept)), {})
        self.is_empty = not self.spool.parts
        self.counted_by = self.kept[0]

    def columns(self, names: list[str], rows: int) -> Iterator[list[Any]]:
        places = list(map(self.kept.index, names))
        for part in range(len(self.spool.parts)):
            yield [in_one_piece(self.spool.column(part, k)) for k in places]
