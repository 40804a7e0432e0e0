"""What the tables share whose columns have types of their own."""

import sys
from collections.abc import Iterator, Set
from contextlib import suppress
from itertools import islice
from typing import Any

import pyarrow as pa

from fastreg._base import thresholds
from fastreg._inputs.arrow_columns import is_bytes, is_scalar_extension, is_text, orders_in
from fastreg._inputs.columns import CATEGORY, DATE, FLAG, NUMBER, Order
from fastreg._io.formats.table import OTHER, SAMPLE_ROWS, SCALAR, SPAN, Chunk, Table
from fastreg._io.read_options import ReadOptions, tidy


def chunk_rows(width: int) -> int:
    return min(max(thresholds.CHUNK_CELLS // max(width, 1), 2048), 1 << 17)


def stored_kind_of(kind: Any) -> str | None:
    """Return None for text, which could be anything."""
    types = pa.types
    if types.is_dictionary(kind):
        return CATEGORY
    if is_text(kind) or types.is_null(kind):
        return None
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
        return NUMBER
    if types.is_date(kind) or types.is_timestamp(kind):
        return DATE
    if types.is_duration(kind):
        return SPAN
    if types.is_time(kind) or is_bytes(kind) or is_scalar_extension(kind):
        return SCALAR
    return FLAG if types.is_boolean(kind) else OTHER


def texts_of(cells: Any) -> list[str]:
    return [cell or "" for cell in cells.to_pylist()] if is_text(cells.type) else []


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

    is_typed = True
    n_rows: int | None = None  # It is known only where copying the rows would pay.

    def __init__(self, reading: ReadOptions, label: str, schema: Any) -> None:
        super().__init__(reading, label, list(map(tidy, schema.names)))
        self.schema = schema
        self.stored_names: list[str] = schema.names
        self.counted_by = "".join(schema.names[:1])  # With no columns wanted, it counts the rows.
        indexes = (schema.pandas_metadata or {}).get("index_columns", ())
        self.index_names = {name for name in indexes if isinstance(name, str)}
        self.orders = orders_in(schema)
        self._samples: dict[str, list[str]] = {}

    def columns(self, names: list[str], rows: int) -> Iterator[list[Any]]:
        """Yield these columns, in batches of no more than about so many rows."""
        raise NotImplementedError

    def stored_kind(self, j: int) -> str | None:
        if self.orders.get(self.stored_names[j]) is Order.FROM_PANDAS:
            return CATEGORY
        return stored_kind_of(self.schema.field(j).type)

    def is_index(self, j: int) -> bool:
        return self.stored_names[j] in self.index_names

    def order(self, j: int) -> Order | None:
        return self.orders.get(self.stored_names[j])

    def sample(self, j: int) -> list[str]:
        name = self.stored_names[j]
        if name not in self._samples:
            self._samples[name] = []
            if is_text(self.schema.field(j).type):
                cells = (
                    cell
                    for (batch,) in self.columns([name], SAMPLE_ROWS)
                    for cell in texts_of(batch[:SAMPLE_ROWS])
                )
                self._samples[name] = list(islice(cells, SAMPLE_ROWS))
        return self._samples[name]

    def chunks(
        self, places: list[int], numeric: Set[int] = frozenset(), decimal: str = "."
    ) -> Iterator[Chunk]:
        names = [self.stored_names[j] for j in places]
        step = chunk_rows(len(names))
        left = self.reading.rows or sys.maxsize
        for columns in self.columns(names or [self.counted_by], step):
            count = min(len(columns[0]), left)
            for start in range(0, count, step):
                cells = [each[start : min(start + step, count)] for each in columns]
                yield Chunk(cells[: len(names)], len(cells[0]))
            if not (left := left - count):
                return
