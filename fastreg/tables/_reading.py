"""The options that say how files are spelled, and the DuckDB connection that reads them."""

import codecs
import tempfile
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from fastreg._backends.protocol import Backend
from fastreg._backends.selection import select_backend
from fastreg._backends.threads import thread_count
from fastreg._base import options

MISSING = ("", "na", "n/a", "nan", "null", "?", "#n/a", "<na>")
# Exporters that pad their cells leave the quotes inside the padding.
PADDING = ' \t\u00a0\ufeff"'

# With prefetching or reading ahead, several whole row groups of a Parquet file are held at once.
# The buffer lets the reader's threads go on while a batch is being summed.
CURSOR_SETTINGS = """SET enable_progress_bar = false; SET streaming_buffer_size = '32MiB';
    SET disable_parquet_prefetching = true; SET read_ahead_depth = 0"""


def tidy(text: str | None) -> str:
    text = (text or "").strip().strip(PADDING.replace('"', "\0"))
    if len(text) > 1 and text[0] == text[-1] == '"':
        text = text[1:-1].strip()
    return unicodedata.normalize("NFC", text)


def as_list(value: Any) -> list[Any]:
    return [] if value is None else [value] if isinstance(value, str | int | float) else list(value)


@dataclass(frozen=True, kw_only=True)
class Reading:
    na: Any = None
    sep: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    skip: int | None = None
    progress: bool = False
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        options.choice("decimal", self.decimal, (".", ",", None))
        options.choice("thousands", self.thousands, (",", ".", " ", "'", None))
        options.integer("skip", self.skip or 0, 0)
        options.flag("progress", self.progress)
        if self.decimal and self.decimal == self.thousands:
            raise ValueError("--decimal and --thousands must differ")
        if self.sep is not None and (len(self.separator or "") != 1 or self.sep in '"\r\n'):
            raise ValueError(f"--sep must be one character, or 'tab', not {self.sep!r}")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"--encoding {self.encoding!r} is not a known encoding") from None

    def backend(self) -> Backend:
        return select_backend(n_jobs=self.n_jobs)

    @property
    def separator(self) -> str | None:
        return "\t" if self.sep in ("tab", "\\t") else self.sep

    @property
    def missing(self) -> frozenset[str]:
        return frozenset([*MISSING, *(tidy(str(word)).lower() for word in as_list(self.na))])


class Engine(NamedTuple):
    """User text reaches SQL only as a variable, and columns only by position."""

    sql: duckdb.DuckDBPyConnection
    reading: Reading
    scratch: Path

    def select(self, query: str, frame: Any = None, **given: Any) -> duckdb.DuckDBPyRelation:
        """Each $name is a variable. Parameters would make DuckDB hold the whole result.

        A query has a cursor of its own, so that another can run while it is being read.
        """
        cursor, reading = self.sql.cursor(), self.reading
        cursor.execute(CURSOR_SETTINGS).fetchall()
        if frame is not None:
            cursor.register("frame", frame)
        shared = {"missing": sorted(reading.missing), "padding": PADDING}
        for name, value in (shared | {"date_format": reading.date_format} | given).items():
            if f"${name}" in query:
                cursor.execute(f"SET VARIABLE {name} = ?", [value]).fetchall()
                query = query.replace(f"${name}", f"getvariable('{name}')")
        return cursor.sql(query)


@contextmanager
def start_engine(reading: Reading) -> Iterator[Engine]:
    with tempfile.TemporaryDirectory(prefix="fastreg-") as scratch:
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "enable_external_file_cache": False,  # It would keep every file in memory.
            "temp_directory": scratch,
            "threads": thread_count(reading.n_jobs),
        }
        with duckdb.connect(config=settings) as sql:
            sql.execute("SET GLOBAL TimeZone = 'UTC'").fetchall()
            engine = Engine(sql, reading, Path(scratch))
            try:
                if reading.date_format:
                    engine.select("SELECT try_strptime('', $date_format)").fetchall()
            except duckdb.Error:
                raise ValueError(
                    f"--date-format {reading.date_format!r} is no strptime format, like %d/%m/%Y"
                ) from None
            yield engine
