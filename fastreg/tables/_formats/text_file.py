"""Delimited text. It is read strictly, and as text from the first irregular row on."""

import gzip
import shutil
from collections.abc import Iterator, Sequence
from glob import escape
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from fastreg._inputs.schema import list_names
from fastreg.tables._formats.header import MAX_ROWS_ABOVE, Header, counts_its_columns, find_header
from fastreg.tables._names import Wanted
from fastreg.tables._reading import Engine, tidy
from fastreg.tables._table import Plain, Table, batch_rows, sample_rows, unreadable

SEPARATORS = (",", ";", "\t", "|")
DIALECT = """quote = '"', escape = '"', comment = '',
    hive_partitioning = false, skip = $skip, compression = $compression"""
BLANK, RAGGED = 1, 2


class TextFile(Table):
    def __init__(self, engine: Engine, path: Path, wanted: Wanted) -> None:
        super().__init__(engine, str(path), [], [])
        self.path, self.parallel, self.is_copy = path, True, False
        if engine.reading.encoding:
            self._copy_as_utf8()
        try:
            header, self.separator, rows = self._find_layout(wanted)
            self.names, self.types = header.names, [pa.string()] * len(header.names)
            self.headerless, self.rows_above = not header.present, header.first_data_row
            self.cells = max(map(len, [self.names, *rows[: self.rows_above]])) + 1
            if len(self.names) == 1 and self.cells == 2 and max(map(len, rows)) == 1:
                # In a single column an empty line is a missing value.
                self.cells = 1
                lines = self._head(self.separator, 1, 4 * MAX_ROWS_ABOVE)[0].to_pylist()
                self.rows_above = lines.index(rows[self.rows_above - header.present][0])
                self.rows_above += header.present
            limit = self.rows_above + sample_rows(self.cells)
            self.sample = self._head(self.separator, self.cells, limit)[self.rows_above :].columns
        except (duckdb.Error, pa.ArrowException) as error:
            raise unreadable(self.label, error) from None
        if self.headerless and engine.reading.skip is None and counts_its_columns(rows[0]):
            raise ValueError(
                f"{self.label} starts with the row 0, 1, …, which may be a header; give --skip 1 "
                "if it is, and --skip 0 if it is data. Positions count from 1"
            )
        above = [row for row in rows[: header.first_data_row - header.present] if any(row)]
        if above:
            first = tidy(above[0][0])[:40]
            self.notes.append(f"skipped {len(above)} line(s) above the table, from {first!r}")

    def _copy_as_utf8(self) -> None:
        """Python knows more encodings than DuckDB does, and evens out line ends."""
        encoding = self.engine.reading.encoding or "utf-8"
        copy = self.engine.scratch / f"{id(self)}.csv"
        opener = gzip.open if self._compression() == "gzip" else open
        try:
            with (
                opener(self.path, "rt", encoding=encoding) as text,
                copy.open("w", encoding="utf-8") as target,
            ):
                shutil.copyfileobj(text, target)
        except (UnicodeError, LookupError):
            raise ValueError(f"{self.label} is not {encoding}; give its --encoding") from None
        except (EOFError, gzip.BadGzipFile) as error:
            raise unreadable(self.label, error) from None
        self.path, self.is_copy = copy, True

    def _compression(self) -> str:
        return {".gz": "gzip", ".zst": "zstd"}.get(self.path.suffix.lower(), "none")

    def _file_variables(self) -> dict[str, Any]:
        path, skip = escape(str(self.path.absolute())), self.engine.reading.skip or 0
        return {"path": path, "skip": skip, "compression": self._compression()}

    def _aim(self, separator: str | None, cells: int, strict: bool) -> None:
        columns = ", ".join(f"c{j}: 'VARCHAR'" for j in range(cells))
        # NULL marks a cell that a short row lacks. In a single column it keeps an empty line.
        null = "\x01" if cells > 1 else ""
        self.variables = self._file_variables() | {"sep": separator, "nothing": null}
        self.scan = f"""read_csv($path, {DIALECT}, sep = $sep, nullstr = $nothing,
            auto_detect = false, columns = {{{columns}}}, strict_mode = {strict},
            header = false, null_padding = true, parallel = {strict and self.parallel})"""

    def _head(self, separator: str, cells: int, rows: int) -> Any:
        self._aim(separator, cells, strict=False)
        sql = f"SELECT * FROM {self.scan} LIMIT {rows}"
        return self.engine.select(sql, **self.variables).to_arrow_table()

    def _first_rows(self, separator: str) -> list[list[str]]:
        cells = 32
        while (head := self._head(separator, cells, MAX_ROWS_ABOVE))[-1].null_count < len(head):
            cells *= 4
        rows = zip(*(column.to_pylist() for column in head.columns), strict=True)
        return [[cell for cell in row if cell is not None] for row in rows]

    def _separators(self) -> list[str]:
        """DuckDB's guess, and then the others, since titles and decimal commas can mislead it."""
        if given := self.engine.reading.separator:
            return [given]
        sql = f"""SELECT Delimiter FROM sniff_csv($path, {DIALECT}, strict_mode = false,
            header = false, null_padding = true, all_varchar = true, sample_size = 2048)"""
        try:
            guess = self.engine.select(sql, **self._file_variables()).fetchall()[0][0]
        except duckdb.InvalidInputException:
            guess = ","
        return sorted(SEPARATORS, key=lambda separator: separator != guess)

    def _find_layout(self, wanted: Wanted) -> tuple[Header, str, list[list[str]]]:
        seen: list[list[str]] = []
        for separator in self._separators():
            rows = self._first_rows(separator)
            header = find_header(rows, wanted, self.engine.reading.missing)
            if header and (header.present or not self._hides_separator(rows, header)):
                return header, separator, rows
            seen = max(seen, rows, key=lambda rows: max(map(len, rows), default=0))
        if not any(tidy(cell) for row in seen for cell in row):
            raise ValueError(f"{self.label} is empty")
        widest = [tidy(cell)[:40] for cell in max(seen, key=len)]
        raise ValueError(
            f"{self.label} has no column {wanted.keys[0]!r} among {list_names(widest)}; check the "
            "name, --sep and --skip, or give positions from 1 if there is no header"
        )

    def _hides_separator(self, rows: list[list[str]], header: Header) -> bool:
        """As in 1,5;2,5 when it is split at the commas."""
        lines = ["".join(row) for row in rows[header.first_data_row :] if any(map(tidy, row))]
        hidden = any(all(other in line for line in lines) for other in ";\t|")
        return hidden and not self.engine.reading.separator

    def _status_sql(self) -> str:
        if self.cells == 1:
            return "0"
        needed = max(j for j, name in enumerate(self.names) if name)
        spare = " OR ".join(f"trim(c{j}) <> ''" for j in range(len(self.names), self.cells))
        return f"""CAST(CASE WHEN c{needed} IS NULL THEN
                CASE WHEN c1 IS NULL AND trim(c0, e' \\t') = '' THEN {BLANK} ELSE {RAGGED} END
            WHEN c{len(self.names)} IS NULL THEN 0
            WHEN {spare} THEN {RAGGED} ELSE 0 END AS TINYINT)"""

    def _regular_lines(self, expressions: Sequence[str], plain: Plain, size: int) -> Iterator[Any]:
        """Numbers parsed in the scan itself, which is quicker. It fails at any irregular row."""
        kinds = ["DOUBLE" if j in plain.values() else "VARCHAR" for j in range(len(self.names))]
        columns = ", ".join(f"c{j}: '{kind}'" for j, kind in enumerate(kinds))
        self.variables = self._file_variables() | {"sep": self.separator}
        self.scan = f"""read_csv($path, {DIALECT}, sep = $sep, nullstr = '', strict_mode = true,
            auto_detect = false, columns = {{{columns}}}, header = {not self.headerless})"""
        direct = [
            f"coalesce(c{plain[i]}, 'nan')" if i in plain else sql
            for i, sql in enumerate(expressions)
        ]
        return self.query(direct, size)

    def _lines(self, expressions: Sequence[str], size: int, done: int) -> Iterator[Any]:
        """The rows after those `done`. Two harmless irregularities need a slower second start."""
        while True:
            self._aim(self.separator, self.cells, strict=True)
            reached = 0
            try:
                for batch in self.query(expressions, size):
                    start, reached = reached, reached + len(batch)
                    if reached > done:
                        yield batch[max(done - start, 0) :]
                        done = reached
                return
            except (duckdb.Error, pa.ArrowException, OSError) as error:
                if self.parallel and "parallel" in str(error).partition("Possible ")[0].lower():
                    self.parallel = False  # A quoted cell has a line break.
                elif not self.is_copy and "invalid state" in str(error):
                    self._copy_as_utf8()  # The line ends are mixed.
                else:
                    raise unreadable(self.label, error) from None

    def batches(
        self, expressions: Sequence[str], width: int = 0, plain: Plain | None = None
    ) -> Iterator[Any]:
        row, size = 0, batch_rows(max(width, len(expressions)))
        if plain and self.cells == len(self.names) + 1 and self.rows_above == (not self.headerless):
            try:
                for batch in self._regular_lines(expressions, plain, size):
                    row += len(batch)
                    yield batch
                return
            except (duckdb.Error, pa.ArrowException, OSError) as error:
                if isinstance(failure := unreadable(self.label, error), InterruptedError):
                    raise failure from None
        for batch in self._lines([*expressions, self._status_sql()], size, self.rows_above + row):
            status = batch[len(expressions)]
            if worst := pc.max(status).as_py():
                kept = pc.not_equal(status, BLANK)
                batch, status = batch.filter(kept), status.filter(kept)
            if worst == RAGGED:
                row += pc.index(status, RAGGED).as_py()
                raise ValueError(
                    f"{self.label}, data row {row + 1:,}: it does not have the table's "
                    f"{len(self.names)} cells; mend or remove it, or check --sep and --skip"
                )
            row += len(batch)
            yield batch.select(range(len(expressions)))
