"""Delimited text, in chunks of whole rows. Arrow reads a regular chunk, and Python any other."""

import re
from collections.abc import Iterator, Set
from functools import cache

import pyarrow as pa
from pyarrow import csv

from fastreg._io.column_names import Wanted
from fastreg._io.formats.dialect import MAX_ROW_BYTES
from fastreg._io.formats.files import File
from fastreg._io.formats.layout import find_layout, not_utf8
from fastreg._io.formats.table import Chunk, Table
from fastreg._io.formats.text_bytes import after_lines, text_blocks, too_long
from fastreg._io.read_options import ReadOptions, tidy

# Arrow's threads share a chunk in blocks.
CHUNK_BYTES = 1 << 23
BLOCK_BYTES = 1 << 20
HEAD_BYTES = 1 << 18
# A head is extended to this many lines, so that even a very wide table shows some rows.
HEAD_LINES = 8
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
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
        self.rows = layout.sample
        self.separator = self.dialect.separator
        self.headerless = not layout.header.present
        self.notes = dict.fromkeys(layout.notes)
        self.is_empty = self.content is not None and not self.rows
        if not all(name.isascii() or not re.search("[\udc80-\udcff]", name) for name in self.names):
            raise not_utf8(self.label)
        # The rows may all end in separators that the header lacks.
        self.width = max(len(self.names), len(self.rows[0]) if self.rows else 0)
        self.keeps_blank_lines = self.width == 1  # In a single column they are missing values.

    def _blocks(self, size: int) -> Iterator[bytes]:
        is_kept = self.content is not None
        return (
            iter([self.content or b""]) if is_kept else text_blocks(self.file, self.reading, size)
        )

    def _head(self) -> bytes:
        head = b""
        for block in self._blocks(HEAD_BYTES):
            head += block
            if len(head) > HEAD_BYTES and max(head.count(b"\n"), head.count(b"\r")) >= HEAD_LINES:
                return head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1]
            if len(head) > MAX_ROW_BYTES:
                raise too_long(self.file.label)
        self.content = head
        return head

    def sample(self, j: int) -> list[str]:
        return [row[j] for row in self.rows if j < len(row)]

    def _pieces(self) -> Iterator[tuple[bytes, bool]]:
        """Yield runs of whole rows, and whether a cell in each spans lines."""
        rest = b""
        is_noted = self.is_sheet
        for block in after_lines(self._blocks(CHUNK_BYTES), self.lines_above, self.label):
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
        is_large = len(text) > BLOCK_BYTES and self.reading.kernels().threads > 1
        block_size = max(BLOCK_BYTES, 1024 * self.width) if is_large else len(text) + 1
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
                        "the header; mend or remove it, or check its quotes, --sep and --skip"
                    )
                row += [""] * (width - len(row))
            rows.append(row)
        try:
            return Chunk(
                [pa.array([row[j] for row in rows], pa.string()) for j in places], len(rows)
            )
        except UnicodeError:
            raise not_utf8(self.label) from None

    def _footer(self, text: bytes) -> tuple[bytes, list[str] | None]:
        """Return the text before its last line, and that line's cells if one says Total."""
        lines = text[-(1 << 16) :].rstrip(b"\r\n")
        line = lines[max(lines.rfind(b"\n"), lines.rfind(b"\r")) + 1 :]
        if (
            re.search(rb"(?i)total|sum", line)
            and not line.count(self.dialect.quote.encode() or b"\n") % 2
        ):
            cells = next(self.dialect.rows(line.decode(errors="replace")))
            if len(cells) == self.width and any(_TOTAL.fullmatch(tidy(cell)) for cell in cells):
                return text[: text.rindex(line)], cells
        return text, None

    def chunks(
        self, places: list[int], numeric: Set[int] = frozenset(), decimal: str = "."
    ) -> Iterator[Chunk]:
        pieces = self._pieces()
        row = 0
        footer = None
        piece = next(pieces, None)
        while piece:
            text, spans = piece
            piece = next(pieces, None)
            if piece is None:
                text, footer = self._footer(text)
            chunk = self._by_arrow(text, spans, places, numeric, decimal) if numeric else None
            chunk = (
                chunk
                or self._by_arrow(text, spans, places, frozenset(), decimal)
                or self._by_python(text, places, row)
            )
            row += chunk.n_rows
            if chunk.n_rows:
                yield chunk
        if footer:
            yield Chunk([pa.array([footer[j]], pa.string()) for j in places], 1, footer)
