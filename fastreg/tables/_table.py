"""One source of rows, whatever its format."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import duckdb
import pyarrow as pa

from fastreg.tables._names import Key, find
from fastreg.tables._reading import Engine

SAMPLE_ROWS = 2048
SAMPLE_CELLS = 200_000
# A batch should stay in cache between its checks and its sums, yet outweigh their fixed costs.
BATCH_CELLS = 1 << 20

# Expressions that only read a column of ordinary numbers: the index of each, and of its column.
Plain = dict[int, int]


class Table:
    """Subclasses give `scan`, the SQL for the rows, with columns named c0, c1 and so on."""

    scan: str
    separator: str | None = None
    headerless = False

    def __init__(self, engine: Engine, label: str, names: list[str], types: list[Any]) -> None:
        """`types` are Arrow's."""
        self.engine, self.label, self.names, self.types = engine, label, names, types
        self.notes: list[str] = []
        self.variables: dict[str, Any] = {}

    def find(self, key: Key) -> int:
        return find(key, self.names, self.label)

    def is_text(self, j: int) -> bool:
        kind, types = self.types[j], pa.types
        kind = kind.value_type if types.is_dictionary(kind) else kind
        return types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)

    def text_sql(self, j: int) -> str:
        return f"CAST(c{j} AS VARCHAR)"

    def query(self, expressions: Sequence[str], batch_rows: int, limit: str = "") -> Iterator[Any]:
        columns = ", ".join(f"{sql} AS e{i}" for i, sql in enumerate(expressions))
        result = self.engine.select(f"SELECT {columns} FROM {self.scan} {limit}", **self.variables)
        with result.to_arrow_reader(batch_rows) as reader:
            yield from reader

    def batches(
        self, expressions: Sequence[str], width: int = 0, plain: Plain | None = None
    ) -> Iterator[Any]:
        """Arrow batches of every row, in order. `width` is what the caller will widen them to."""
        try:
            yield from self.query(expressions, batch_rows(max(width, len(expressions))))
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise unreadable(self.label, error) from None

    @cached_property
    def sample(self) -> list[Any]:
        """The first rows of each column, as Arrow text."""
        rows, expressions = sample_rows(len(self.names)), map(self.text_sql, range(len(self.names)))
        try:
            first = list(self.query(list(expressions), rows, f"LIMIT {rows}"))
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise unreadable(self.label, error) from None
        return (
            pa.Table.from_batches(first).columns
            if first
            else [pa.array([], "str")] * len(self.names)
        )

    def cell(self, row: int, j: int) -> str:
        """One cell as it was written, for a message."""
        for batch in self.batches([self.text_sql(j)]):
            if row < len(batch):
                return str(batch[0][row].as_py())
            row -= len(batch)
        raise ValueError(f"{self.label} changed while it was being read")

    def place(self, row: int, j: int) -> str:
        return f"{self.label}, data row {row + 1:,}: column {self.names[j]!r}"


def batch_rows(width: int) -> int:
    return min(max(BATCH_CELLS // width, 2048), 1 << 17)


def sample_rows(width: int) -> int:
    return min(max(SAMPLE_CELLS // width, 128), SAMPLE_ROWS)


def unreadable(label: str, error: Exception) -> Exception:
    """DuckDB's error in one line, without its advice on options that users cannot set."""
    if isinstance(error, duckdb.InterruptException) or "interrupt" in str(error)[:40].lower():
        return InterruptedError(f"reading {label} was interrupted")
    text = str(error).partition("Possible ")[0]
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    line = "".join(f", line {first.split()[-1]}" for first in lines[:1] if "on Line:" in first)
    if "Invalid unicode" in text:
        cause = "it is not UTF-8; give its --encoding, such as cp1252 or utf-16"
    elif "unterminated quote" in text or "invalid state" in text:
        cause = "a quote is not closed, or one inside a quoted cell is not doubled"
    elif "Expected Number of Columns" in text:
        cause = "a row has more cells than the header; check its quotes, --sep and --skip"
    else:
        cause = "it cannot be read: " + " ".join(lines[:1] + lines[2:3])[:300]
    return ValueError(f"{label}{line}: {cause}")
