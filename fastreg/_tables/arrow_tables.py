"""Tables whose columns have Arrow's types: Feather and IPC files, Stata files, and streams."""

import re
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pyarrow as pa

from fastreg._base import thresholds
from fastreg._exceptions import missing_extra
from fastreg._formula.variables import no_such_column
from fastreg._inputs.arrow_columns import from_arrow, no_cells, orders_in, stored_index
from fastreg._inputs.columns import Column, ColumnRequest, Numbers, Order
from fastreg._levels.calendars import Calendar
from fastreg._levels.timelines import MONTH, QUARTER, STATA_WEEK, YEAR, period_numbers
from fastreg._tables.archives import reporting_damage
from fastreg._tables.column_names import Key
from fastreg._tables.files import File
from fastreg._tables.read_options import ReadOptions, tidy
from fastreg._tables.streams import ArrowStream
from fastreg._tables.table import Chunk, Table

_STATA_EPOCH = np.array("1960-01-01", "datetime64[D]")
_STATA_PERIODS = {
    "%ty": Calendar(YEAR),
    "%th": Calendar(MONTH, 6),
    "%tq": Calendar(QUARTER),
    "%tm": Calendar(MONTH),
    "%tw": Calendar(STATA_WEEK),
}


def chunk_rows(width: int) -> int:
    return min(max(thresholds.CHUNK_CELLS // max(width, 1), 2048), thresholds.BATCH_ROWS)


def know_pandas_types(schema: Any) -> bool:
    """Tell Arrow of pandas' periods and intervals, which it would otherwise take for numbers.

    Returns whether the schema has any that it did not know, and so must be read again.
    """
    names = [(field.metadata or {}).get(b"ARROW:extension:name", b"") for field in schema]
    if not any(name.startswith(b"pandas.") for name in names):
        return False
    with suppress(ImportError):
        import pandas as pd

        pa.array(pd.array([], "period[D]"))  # pandas registers its types as it converts one.
    return True


class ArrowTable(Table):
    """A table whose columns have an Arrow schema. A subclass only yields them."""

    def __init__(self, reading: ReadOptions, label: str, schema: Any) -> None:
        super().__init__(reading, label, self._own_names(schema.names))
        self.schema = schema
        self.stored_names: list[str] = schema.names
        self.index_names = stored_index(schema)
        self.orders = orders_in(schema)

    def _own_names(self, stored: list[str]) -> list[str]:
        return list(map(tidy, stored))

    def columns(self, names: list[str], rows: int) -> Iterator[list[Any]]:
        """Yield these columns, in batches of no more than about so many rows."""
        raise NotImplementedError

    def is_index(self, j: int) -> bool:
        return self.stored_names[j] in self.index_names

    def order(self, j: int) -> Order | None:
        return self.orders.get(self.stored_names[j])

    def arrow_type(self, j: int) -> Any:
        return self.schema.field(j).type

    def typed_column(self, j: int, as_levels: bool = False) -> Column:
        request = ColumnRequest(self.names[j], self.backend, as_levels)
        return from_arrow(no_cells(self.schema.field(j).type, request), request, self.order(j))

    def chunks(self, places: list[int], are_levels: list[bool]) -> Iterator[Chunk]:
        names = [self.stored_names[j] for j in places]
        step = chunk_rows(len(names))
        left = self.reading.rows or sys.maxsize
        # A model with no features still needs a column, to count the rows by.
        for columns in self.columns(names or self.stored_names[:1], step):
            count = min(len(columns[0]), left)
            for start in range(0, count, step):
                cells = [each[start : min(start + step, count)] for each in columns]
                yield Chunk(cells[: len(names)], len(cells[0]))
            if not (left := left - count):
                return


class ArrowFile(ArrowTable):
    """Feather, or Arrow IPC in its file or its stream form."""

    is_one_file = True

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

    is_one_file = True

    def __init__(self, reading: ReadOptions, file: File) -> None:
        self.file = file
        self.formats: list[str] = []
        first = next(self._frames(None, 1), None)
        if first is None:
            raise ValueError(f"{file.label} has no rows")
        super().__init__(reading, file.label, pa.Schema.from_pandas(first, preserve_index=False))

    def step_of(self, j: int) -> Calendar | None:
        return _STATA_PERIODS.get(re.sub("^%-", "%", self.formats[j])[:3])

    def as_number(self, j: int, column: Column) -> Column:
        """Return periods as Stata counts them: years from 0, and the others from 1960."""
        step = self.step_of(j)
        if step is None or not isinstance(column, Numbers) or column.values.dtype.kind != "M":
            return column
        dates = column.values
        counts = period_numbers(step.unit, dates) - period_numbers(step.unit, _STATA_EPOCH)
        return Numbers(counts // step.step + 1960 * (step.unit == YEAR), np.isnat(dates))

    def typed_column(self, j: int, as_levels: bool = False) -> Column:
        return self.as_number(j, super().typed_column(j, as_levels))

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
                    self.formats = self.formats or list(reader._fmtlist)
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
    """Its names are exact, as a frame's are, unless they are to be `loose_names`."""

    runs_once = True

    def __init__(self, reading: ReadOptions, stream: ArrowStream, loose_names: bool) -> None:
        super().__init__(reading, stream.label, stream.schema)
        self.stream = stream
        self.loose_names = loose_names
        self.has_fixed_order = stream.has_fixed_order
        self.held: list[dict[str, Any]] | None = None

    def _own_names(self, stored: list[str]) -> list[str]:
        return stored

    def has(self, name: str) -> bool:
        return super().has(name) if self.loose_names else name in self.index.exact

    def find(self, key: Key) -> int:
        if not (self.loose_names or self.has(str(key))):
            raise no_such_column(self.label, key, self.names)
        return super().find(key if self.loose_names else str(key))

    def columns(self, names: list[str], rows: int) -> Iterator[list[Any]]:
        if self.held is None:
            return self.stream.columns(names)
        return ([batch[name] for name in names] for batch in self.held)

    def hold(self, names: list[str]) -> None:
        own = [self.stored_names[self.find(name)] for name in names]
        self.held = [dict(zip(own, batch, strict=True)) for batch in self.stream.columns(own)]

    def place(self, row: int) -> str:
        return f"{self.label}, row {row}"
