"""Delimited text, in chunks of whole rows. Arrow reads a regular chunk, and Python any other."""

import re
from collections import Counter
from collections.abc import Iterator, Set
from functools import cache
from itertools import islice
from typing import Any

import pyarrow as pa
from pyarrow import csv

from fastreg._base import thresholds
from fastreg._io.cells.patterns import is_number
from fastreg._io.column_names import Wanted
from fastreg._io.footers import stands_out
from fastreg._io.formats.below import TAIL_BYTES, Below, find_below, is_labelled_total, is_note
from fastreg._io.formats.dialect import MAX_ROW_BYTES
from fastreg._io.formats.files import File
from fastreg._io.formats.layout import find_layout, not_utf8
from fastreg._io.formats.table import Chunk, Table
from fastreg._io.formats.text_bytes import after_lines, text_blocks, too_long
from fastreg._io.read_options import ReadOptions, tidy

HEAD_BYTES = 1 << 18
# A head is extended to this many lines, so that even a very wide table shows some rows.
HEAD_LINES = 8
_NO_QUOTES = "if quotes are ordinary characters here, give --quote ''"


@cache
def _null_words(missing: frozenset[str]) -> list[str]:
    return sorted(
        {"NaN", *(form(word) for word in missing for form in (str.lower, str.upper, str.title))}
    )


class TextFile(Table):
    content: bytes | None  # all of a small file, which is then not read again

    def __init__(
        self, reading: ReadOptions, file: File, wanted: Wanted, is_sheet: bool = False
    ) -> None:
        self.reading = reading
        self.file = file
        self.is_sheet = is_sheet
        self.content = None
        head = self._head()
        layout = find_layout(head, file.label, wanted, reading)
        super().__init__(reading, file.label, layout.header.names)
        self.dialect = layout.dialect
        self.lines_above = layout.lines_above
        self.rows = layout.sample[: reading.rows]
        self.separator = self.dialect.separator
        self.headerless = not layout.header.present
        self.notes = dict.fromkeys(layout.notes)
        self.is_empty = self.content is not None and not self.rows
        if not all(name.isascii() or not re.search("[\udc80-\udcff]", name) for name in self.names):
            raise not_utf8(self.label)
        # The rows may all end in separators that the header lacks.
        self.width = max(len(self.names), len(self.rows[0]) if self.rows else 0)
        self.keeps_blank_lines = self.width == 1  # In a single column they are missing values.
        if self.content is not None and reading.rows is None:
            while self.rows and self._is_note(self.rows[-1]):
                self.rows.pop()

    def _blocks(self, size: int) -> Iterator[bytes]:
        is_kept = self.content is not None
        return (
            iter([self.content or b""]) if is_kept else text_blocks(self.file, self.reading, size)
        )

    def _head(self) -> bytes:
        blocks = []
        size = 0
        line_ends: Counter[bytes] = Counter()
        for block in self._blocks(HEAD_BYTES):
            blocks.append(block)
            size += len(block)
            line_ends.update({mark: block.count(mark) for mark in (b"\n", b"\r")})
            if size > MAX_ROW_BYTES:
                raise too_long(self.file.label)
            if size > HEAD_BYTES and max(line_ends.values()) >= HEAD_LINES:
                head = b"".join(blocks)
                return head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1]
        self.content = b"".join(blocks)
        return self.content

    def sample(self, j: int) -> list[str]:
        return [row[j] for row in self.rows if j < len(row)]

    def _pieces(self) -> Iterator[tuple[bytes, bool]]:
        """Yield runs of whole rows, and whether a cell in each spans lines."""
        rest = b""
        is_noted = self.is_sheet
        for block in after_lines(
            self._blocks(thresholds.TEXT_CHUNK_BYTES), self.lines_above, self.label
        ):
            end, spanning = self.dialect.whole_rows(text := rest + block)
            if spanning is not None and not is_noted:
                start = text[spanning : spanning + 30].decode(errors="replace")
                is_noted = True
                self.note(f"a quoted cell spans lines, from {start!r}; {_NO_QUOTES}")
            if end:
                yield self.dialect.delimited(text[:end]), spanning is not None
            if len(rest := text[end:]) > MAX_ROW_BYTES:
                break
        if rest.strip():
            if not self.dialect.quote or self.dialect.quote.encode() not in rest:
                raise too_long(self.label)
            start = rest[:60].decode(errors="replace").splitlines()[0]
            raise ValueError(
                f"{self.label}: in the row {start!r}, a quote is not closed, or one inside a "
                f"quoted cell is not doubled; {_NO_QUOTES}"
            )

    def _by_arrow(
        self, text: bytes, spans: bool, places: list[int], numeric: Set[int], decimal: str
    ) -> Chunk | None:
        spare = range(len(self.names), self.width)
        types = {
            str(j): pa.float64() if j in numeric else pa.string() for j in [*places, *spare] or [0]
        }
        is_large = len(text) > thresholds.TEXT_BLOCK_BYTES and self.reading.kernels().threads > 1
        block_size = (
            max(thresholds.TEXT_BLOCK_BYTES, 1024 * self.width) if is_large else len(text) + 1
        )
        try:
            table = csv.read_csv(
                pa.BufferReader(text),
                csv.ReadOptions(
                    use_threads=is_large,
                    block_size=block_size,
                    column_names=list(map(str, range(self.width))),
                ),
                csv.ParseOptions(
                    delimiter=self.dialect.delimiter,
                    quote_char=self.dialect.quote or False,
                    newlines_in_values=spans,
                    ignore_empty_lines=not self.keeps_blank_lines,
                ),
                csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=_null_words(self.reading.missing),
                    decimal_point=decimal,
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = dict(zip(types, table.columns, strict=True))
        if any(tidy(cell) for j in spare for cell in columns[str(j)].unique().to_pylist()):
            return None
        return Chunk([columns[str(j)] for j in places], table.num_rows)

    def _by_python(self, text: bytes, places: list[int], first_row: int) -> Chunk:
        width = len(self.names)
        rows = list[list[str]]()
        needed = max((j + 1 for j, name in enumerate(self.names) if name), default=1)
        for row in self.dialect.rows(text.decode(errors="surrogateescape")):
            if len(row) != width:
                if len(row) <= 1 and not "".join(row).strip() and not self.keeps_blank_lines:
                    continue
                if (is_long := any(map(str.strip, row[width:]))) or 0 < len(row) < needed:
                    raise ValueError(
                        f"{self.place(first_row + len(rows))}: it does not have the "
                        f"table's {width} cells, but {'more' if is_long else 'fewer'} cells than "
                        "the header; mend or remove it, or check its quotes, --sep, --skip and "
                        "--rows"
                    )
                row += [""] * (width - len(row))
            rows.append(row)
        try:
            return Chunk(
                [pa.array([row[j] for row in rows], pa.string()) for j in places], len(rows)
            )
        except UnicodeError:
            raise not_utf8(self.label) from None

    def _is_note(self, row: list[str]) -> bool:
        first = self.rows[0] if self.rows else []
        numeric = {j for j, cell in enumerate(first) if is_number(tidy(cell))}
        return is_note(row, len(self.names), numeric, self.reading.missing)

    def _may_hold_sums(self, row: list[str]) -> bool:
        return len(row) == self.width and (is_labelled_total(row) or stands_out(self, row))

    def _chunk(
        self,
        piece: tuple[bytes, bool],
        places: list[int],
        numeric: Set[int],
        decimal: str,
        row: int,
    ) -> Chunk:
        text, spans = piece
        chunk = self._by_arrow(text, spans, places, numeric, decimal) if numeric else None
        return (
            chunk
            or self._by_arrow(text, spans, places, frozenset(), decimal)
            or self._by_python(text, places, row)
        )

    def _first_pieces(self, count: int) -> Iterator[tuple[bytes, bool]]:
        """Yield the text of so many rows, and read no further."""
        for text, spans in self._pieces():
            reader: Any = self.dialect.rows(text.decode(errors="surrogateescape"))
            rows = (
                row
                for row in reader
                if self.keeps_blank_lines or len(row) > 1 or "".join(row).strip()
            )
            count -= sum(1 for _ in islice(rows, count))
            yield b"".join(text.splitlines(keepends=True)[: reader.line_num]), spans
            if not count:
                return
        self.note(f"it has {count:,} row(s) fewer than --rows says")

    def _table_pieces(self, below_out: list[Below]) -> Iterator[tuple[bytes, bool]]:
        """Yield the text of the table, and then put what is below it in `below_out`."""
        if self.reading.rows is not None:
            yield from self._first_pieces(self.reading.rows)
            return
        text = b""
        spans = False
        for more, more_spans in self._pieces():
            if text and len(more) >= TAIL_BYTES:
                yield text, spans
                text = b""
                spans = False
            text += more
            spans |= more_spans
        below_out.append(find_below(text, self.dialect, self._is_note, self._may_hold_sums))
        yield below_out[0].table, spans

    def chunks(
        self, places: list[int], numeric: Set[int] = frozenset(), decimal: str = "."
    ) -> Iterator[Chunk]:
        row = 0
        below: list[Below] = []
        for piece in self._table_pieces(below):
            chunk = self._chunk(piece, places, numeric, decimal, row)
            row += chunk.n_rows
            if chunk.n_rows:
                yield chunk
        for _, last_row, notes in below:
            if last_row:
                yield Chunk(_cells_of([last_row], places), 1, last_row)
            if texts := [tidy(cell) for note in notes for cell in note if tidy(cell)]:
                self.note(f"skipped {len(notes)} line(s) below the table, from {texts[0][:40]!r}")
            if notes:
                yield Chunk(_cells_of(notes, places), len(notes), is_note=True)


def _cells_of(rows: list[list[str]], places: list[int]) -> list[Any]:
    return [pa.array([row[j] if j < len(row) else "" for row in rows], pa.string()) for j in places]
