"""A private temporary copy of some Arrow columns, for rows that are read more than once.

Its file has no name, so nothing is left of it however the process ends.
"""

import mmap
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import IO, Any

import numpy as np
import pyarrow as pa

from fastreg._backends.protocol import Backend
from fastreg._base import thresholds
from fastreg._base.types import Array
from fastreg._inputs.arrow_columns import distinct_cells, is_text
from fastreg._io.scratch import Scratch
from fastreg._levels.levels import Levels, recoded

ALIGNMENT = 64

# It decodes the distinct cells of a column of labels.
LevelDecoder = Callable[[Any], Levels]


def spool_limit() -> int:
    """Return the most bytes that a spool may take: half of the free temporary disk."""
    return shutil.disk_usage(tempfile.gettempdir()).free // 2


def in_parts(
    batches: Iterable[list[Any]], least_rows: Callable[[], int] = int
) -> Iterator[list[Any]]:
    """Join and cut batches of columns into parts, with each column in chunks."""
    waiting: list[list[Any]] = []
    count = 0
    for columns in batches:
        start = 0
        while start < len(columns[0]):
            if not waiting:
                step = max(thresholds.PART_VALUES // len(columns), least_rows(), 1)
            waiting.append([cells[start : start + step - count] for cells in columns])
            start += len(waiting[-1][0])
            count += len(waiting[-1][0])
            if count == step:
                yield list(map(pa.chunked_array, zip(*waiting, strict=True)))
                waiting = []
                count = 0
    if waiting:
        yield list(map(pa.chunked_array, zip(*waiting, strict=True)))


class _Dictionary:
    """The distinct cells of a column of labels, found once for all of its parts.

    A part's own cells wait until they outnumber the known ones, so merging takes linear time.
    """

    def __init__(self, store: Callable[[Array], Callable[[], Array]], backend: Backend) -> None:
        self.store = store
        self.backend = backend
        self.distinct: list[Any] = []  # The known cells, and then those of each waiting part.
        # Each merge takes the places before it to those after it. They are kept on disk.
        self.n_known = 0
        self.merges: list[Callable[[], Array]] = []

    def add(self, cells: Any) -> tuple[Array, int]:
        """Return the cells' places in `distinct`, and the count of merges before those."""
        distinct, codes = distinct_cells(cells, self.backend)
        start = sum(map(len, self.distinct))
        added = recoded(codes, start + np.arange(len(distinct)), self.backend), len(self.merges)
        self.distinct.append(distinct)
        self.n_known = max(map(len, self.distinct))
        if start + len(distinct) > 3 * len(self.distinct[0]):
            self._merge()
        return added

    def _merge(self) -> None:
        distinct, places = distinct_cells(pa.chunked_array(self.distinct), self.backend)
        self.merges.append(self.store(places))
        self.distinct = [distinct]

    def finish(self, decode: LevelDecoder) -> None:
        """Decode the cells, and make each merge take its places straight to their levels."""
        self._merge()
        levels = decode(self.distinct.pop())
        self.values = levels.values.for_sharing()
        table = levels.codes
        for k in reversed(range(len(self.merges))):
            table = recoded(self.merges[k](), table, self.backend)
            self.merges[k] = self.store(table)

    def levels(self, places: Array, merge: int) -> Levels:
        codes = recoded(places, np.array(self.merges[merge]()), self.backend)
        return Levels([self.values], codes, backend=self.backend).take(slice(None))


class Spool:
    """It gives back each part's columns. Labels that have a decoder come as `Levels`."""

    def __init__(self, scratch: Scratch, label: str, backend: Backend) -> None:
        self.scratch = scratch
        self.label = label
        self.backend = backend
        self.limit = spool_limit()
        self.size = 0
        self.most_levels = 0
        self.parts: list[list[tuple[Callable[[], Any], int]]] = []
        self.dictionaries: dict[int, _Dictionary] = {}

    @cached_property
    def file(self) -> IO[bytes]:
        return self.scratch.unnamed_file()

    def _store(self, cells: Any) -> Callable[[], Any]:
        """Write a column, and return a function that maps it for as long as it is in use."""
        if self.size + cells.nbytes > self.limit:
            raise ValueError(
                f"{self.label} must be read more than once, and a copy of its used columns would "
                f"pass {self.limit / 1e9:,.1f} GB, which is half of the free temporary disk; free "
                "some, or set TMPDIR"
            )
        start = self.file.seek(0, os.SEEK_END)  # On Windows, mapping a file rewinds it.
        column = pa.table([cells], ["cells"])
        is_flat = pa.types.is_floating(column.schema[0].type) or pa.types.is_integer(
            column.schema[0].type
        )
        if is_flat and not column[0].null_count:  # Its chunks need no joining to lie end to end.
            for chunk in column[0].chunks:
                self.file.write(chunk.to_numpy())
            read: Callable[[Any], Any] = partial(_as_numbers, column.schema[0].type)
        else:
            with pa.ipc.new_stream(self.file, column.schema) as writer:
                writer.write_table(column)
            read = _as_cells
        size = self.file.tell() - start
        self.file.write(bytes(-size % ALIGNMENT))
        self.file.flush()
        self.size = self.file.tell()
        return lambda: read(self._mapped(start, size))

    def _mapped(self, start: int, size: int) -> Any:
        if not size:
            return pa.py_buffer(b"")
        skipped = start % mmap.ALLOCATIONGRANULARITY
        mapped = mmap.mmap(
            self.file.fileno(), skipped + size, access=mmap.ACCESS_READ, offset=start - skipped
        )
        return pa.py_buffer(mapped)[skipped:]

    def _store_codes(self, codes: Array) -> Callable[[], Array]:
        read = self._store(pa.array(codes))
        return lambda: read().to_numpy()

    def _add(self, columns: list[Any], decoders: Mapping[int, LevelDecoder]) -> None:
        part = []
        for k, cells in enumerate(columns):
            is_plain_text = is_text(cells.type) and not pa.types.is_dictionary(cells.type)
            if k in decoders and (is_plain_text or pa.types.is_integer(cells.type)):
                dictionary = self.dictionaries.setdefault(
                    k, _Dictionary(self._store_codes, self.backend)
                )
                places, merge = dictionary.add(cells)
                part.append((self._store_codes(places), merge))
            else:
                part.append((self._store(cells), 0))
        self.parts.append(part)

    def fill(self, parts: Iterable[list[Any]], decoders: Mapping[int, LevelDecoder]) -> None:
        """Copy the parts. Each is written while the next is read, if there are threads for that."""
        with ThreadPoolExecutor(1) as writer:
            writing = None
            for columns in parts:
                if writing:
                    writing.result()
                # It is taken only here, so that the parts do not depend on the threads' timing.
                self.most_levels = max(
                    (each.n_known for each in self.dictionaries.values()), default=0
                )
                writing = writer.submit(self._add, columns, decoders)
                if self.backend.threads == 1:
                    writing.result()
            if writing:
                writing.result()
        for k, dictionary in self.dictionaries.items():
            dictionary.finish(decoders[k])

    def least_rows(self) -> int:
        """Return the rows that the next part needs, to outweigh the work on its levels."""
        return 4 * self.most_levels

    def column(self, part: int, k: int) -> Any:
        read, merge = self.parts[part][k]
        return self.dictionaries[k].levels(read(), merge) if k in self.dictionaries else read()

    def columns(self, places: Iterable[int]) -> Iterator[list[Any]]:
        """Yield these columns of each part."""
        for part in range(len(self.parts)):
            yield [self.column(part, k) for k in places]


def _as_numbers(kind: Any, buffer: Any) -> Any:
    return pa.Array.from_buffers(kind, buffer.size // kind.byte_width, [None, buffer])


def _as_cells(buffer: Any) -> Any:
    return pa.ipc.open_stream(buffer).read_all()[0]
