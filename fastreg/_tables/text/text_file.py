"""Delimited text, in chunks of whole rows. Arrow reads a regular chunk, and Python any other."""

import re
from collections import Counter
from collections.abc import Iterator, Set
from functools import cache
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from fastreg._base import thresholds
from fastreg._base.text import list_names
from fastreg._base.types import Floats
from fastreg._tables.column_names import Wanted
from fastreg._tables.files import File
from fastreg._tables.patterns import is_number
from fastreg._tables.read_options import ReadOptions, tidy
from fastreg._tables.table import Chunk, Table
from fastreg._tables.text.below import MOST_TOTALS, TAIL_BYTES, Below, find_below, is_note
from fastreg._tables.text.dialect import MAX_ROW_BYTES
from fastreg._tables.text.footers import (
    ColumnTotals,
    NumberReader,
    is_labelled,
    is_labelled_total,
    is_statistic,
    may_be_subtotal,
    numeric_places,
    outweighs_the_next,
    stands_out,
)
from fastreg._tables.text.layout import find_layout, not_utf8
from fastreg._tables.text.text_bytes import after_lines, text_blocks, too_long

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
    is_text = True
    is_one_file = True
    may_hide_percent = False  # A cell that shows 5% may hold 0.05.
    decimal: str | None = None  # the mark, if the format itself settles it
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
        self.are_totals: list[bool] | None = None  # For the last rows, once they are checked.
        self.headerless = not layout.header.present
        self.notes = layout.notes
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
        """Return a column's first cells."""
        return [row[j] for row in self.rows if j < len(row)]

    def _pieces(self) -> Iterator[tuple[bytes, bool]]:
        """Yield runs of whole rows, and whether a cell in each spans lines."""
        rest = b""
        for block in after_lines(
            self._blocks(thresholds.TEXT_CHUNK_BYTES), self.lines_above, self.label
        ):
            end, spanning = self.dialect.whole_rows(text := rest + block)
            if spanning is not None and not self.is_sheet:
                self._check_spanning(text[:end])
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

    def _check_spanning(self, text: bytes) -> None:
        self.note(f"a quoted cell spans lines; {_NO_QUOTES}")
        start = self.dialect.swallowed_rows(text, self.width)
        if start is not None and self.reading.quote is None:
            line = text[text.rfind(b"\n", 0, start) + 1 :][:60].decode(errors="replace")
            raise ValueError(
                f"{self.label}: in the row {line.splitlines()[0]!r}, a quote opens a cell that "
                f"would swallow the rows after it; {_NO_QUOTES}, and otherwise give "
                "the mark itself to --quote"
            )

    def has_unquoted(self, j: int, word: str) -> bool:
        """Return whether a column has this word with no quotes round it. It takes a read."""
        for text, spans in self._table_pieces([]):
            if (self.dialect.quote + word + self.dialect.quote).encode() not in text:
                chunk = self._chunk((text, spans), [j], frozenset(), ".", 0)
                if word in map(tidy, chunk.cells[0].unique().to_pylist()):
                    return True
            else:
                bare = self._by_arrow(text, spans, [j], frozenset(), ".", word)
                if self.is_sheet or not self.dialect.quote or not bare or bare.cells[0].null_count:
                    return True
        return False

    def _by_arrow(
        self,
        text: bytes,
        spans: bool,
        places: list[int],
        numeric: Set[int],
        decimal: str,
        null_word: str | None = None,
    ) -> Chunk | None:
        spare = range(len(self.names), self.width)
        types = {
            str(j): pa.float64() if j in numeric else pa.string() for j in [*places, *spare] or [0]
        }
        is_large = len(text) > thresholds.TEXT_BLOCK_BYTES and self.backend.threads > 1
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
                    null_values=[null_word] if null_word else _null_words(self.reading.missing),
                    strings_can_be_null=bool(null_word),
                    quoted_strings_can_be_null=not null_word,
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
        reader: Any = self.dialect.rows(text.decode(errors="surrogateescape"))
        for row in reader:
            if len(row) != width:
                if len(row) <= 1 and not "".join(row).strip() and not self.keeps_blank_lines:
                    continue
                if (is_long := any(map(str.strip, row[width:]))) or 0 < len(row) < needed:
                    line = (self.reading.skip or 0) + self.lines_above + reader.line_num
                    where = "" if first_row or self.is_sheet else f", in line {line:,}"
                    header = list_names(self.names)
                    raise ValueError(
                        f"{self.place(first_row + len(rows))}: it does not have the "
                        f"table's {width} cells, but {'more' if is_long else 'fewer'} cells than "
                        f"the header{where}; mend or remove it, or check its quotes, --sep and "
                        f"--rows. The header is taken to be {header}; if the table starts lower, "
                        "give --skip"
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

    def _stands_out(self, row: list[str]) -> bool:
        return len(row) == self.width and stands_out(row[: len(self.names)], self.sample)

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
        below_out.append(find_below(text, self.dialect, self._is_note, self._stands_out))
        yield below_out[0].table, spans

    def _table_chunks(
        self, places: list[int], numeric: Set[int], decimal: str, below_out: list[Below]
    ) -> Iterator[Chunk]:
        row = 0
        for piece in self._table_pieces(below_out):
            chunk = self._chunk(piece, places, numeric, decimal, row)
            row += chunk.n_rows
            if chunk.n_rows:
                yield chunk

    def _is_a_total(self, row: list[str], values: Floats, others: ColumnTotals, place: int) -> bool:
        """Return whether a row holds the others' sums or means. What is doubtful is refused."""
        if not is_labelled(row):
            cells = [row[j] for j in numeric_places(row)]
            if found := len(cells) == len(values) and others.hold_sums(values, cells):
                if not place:
                    raise ValueError(
                        f"{self.place(0)} holds the sums of the other rows; remove it, or give "
                        "--rows to say how many rows are data"
                    )
                self.note(
                    "the last row holds the sums of those above it, so it is left out as a total; "
                    "--rows would keep it"
                )
            return found
        is_total = is_labelled_total(row)
        found = others.hold_labelled_sums(values) if is_total else others.hold_means(values)
        if (found and not place) or (not found and is_total and others.are_near(values)):
            raise ValueError(
                f"{self.place(place)} is labelled as a total or an average, and is near those of "
                "the other rows; remove it, or give --rows to say how many rows are data"
            )
        if found:
            held = "a total and holds the sums" if is_total else "an average and holds the means"
            self.note(f"the last row is labelled as {held}, so it is left out")
        elif place and is_total:
            self.note("the last row is labelled as a total but holds no sum, so it counts as data")
        return found

    def _refuse_subtotals(self) -> None:
        """Refuse a labelled row among the first that holds the sums of a run above it."""
        marked = [k for k, row in enumerate(self.rows) if may_be_subtotal(row)]
        for start, place in islice(pairwise([-1, *marked]), MOST_TOTALS):
            row = self.rows[place][: len(self.names)]
            is_of_all = start < 0 and all(
                is_labelled(each) or is_statistic(each) or len(numeric_places(each)) < 2
                for each in self.rows[place:]
            )
            numbers = NumberReader([row], self.sample, self.reading)
            if is_of_all or not numbers.places:
                continue
            values = numbers.read(_cells_of(self.rows[start + 1 : place + 1], numbers.places))
            run = ColumnTotals.of([values[:, :-1]], len(values))
            if run.hold_sums(values[:, -1], [row[j] for j in numbers.places]):
                raise ValueError(
                    f"{self.place(place)} is a subtotal of the rows above it; remove the "
                    "subtotals, or give --rows to say how many rows are data"
                )

    def _find_totals(self, last_rows: list[list[str]]) -> list[bool]:
        """Return which last rows are totals, and refuse a first row that is. It takes a read."""
        self._refuse_subtotals()
        has_first = len(self.rows) > 2 and (
            is_labelled(self.rows[0])
            or outweighs_the_next(self.rows[0][: len(self.names)], self.sample)
        )
        suspects = [row[: len(self.names)] for row in [*self.rows[:has_first], *last_rows]]
        numbers = NumberReader(suspects, self.sample, self.reading)
        if not numbers.places:
            return [False] * len(last_rows)
        chunks = enumerate(self._table_chunks(numbers.places, frozenset(), ".", []))
        blocks = (numbers.read(chunk.cells)[:, has_first and not k :] for k, chunk in chunks)
        others = ColumnTotals.of(blocks, len(numbers.places))
        places = [*range(has_first), *(others.n_rows + has_first + np.arange(len(last_rows)))]
        values = numbers.read(_cells_of(suspects, numbers.places)).T
        found: list[bool] = []
        for row, own, place in zip(suspects, values, places, strict=True):
            if is_below := any(found) and is_statistic(row):
                self.note("the statistics below that row are left out too")
            found.append(is_below or self._is_a_total(row, own, others, place))
        return found[has_first:]

    def chunks(
        self,
        places: list[int],
        are_levels: list[bool],
        numeric: Set[int] = frozenset(),
        decimal: str = ".",
    ) -> Iterator[Chunk]:
        """Yield every row, in order. Plain text in the `numeric` columns may come as float64."""
        below: list[Below] = []
        yield from self._table_chunks(places, numeric, decimal, below)
        for _, last_rows, notes in below:
            if self.are_totals is None:
                self.are_totals = self._find_totals(last_rows)
            for row, is_total in zip(last_rows, self.are_totals, strict=True):
                yield Chunk(_cells_of([row], places), 1, is_total)
            if texts := [tidy(cell) for note in notes for cell in note if tidy(cell)]:
                self.note(
                    f"skipped {len(notes)} line(s) below the table", f", from {texts[0][:40]!r}"
                )
            if notes:
                yield Chunk(_cells_of(notes, places), len(notes), True)


def _cells_of(rows: list[list[str]], places: list[int]) -> list[Any]:
    return [pa.array([row[j] if j < len(row) else "" for row in rows], pa.string()) for j in places]
