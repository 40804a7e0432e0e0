"""How a text file's lines divide into cells."""

import csv
import io
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

# Stands for runs of spaces, as in columns that are aligned for the eye.
ALIGNED = "spaces"
# No row may be longer, so that a file with no line ends, or a quote left open, is soon refused.
MAX_ROW_BYTES = 1 << 26


class _Patterns(NamedTuple):
    one_line_cells: re.Pattern[bytes]
    whole_rows: re.Pattern[bytes]
    aligned_cell: re.Pattern[bytes]
    quoted_cell: re.Pattern[bytes]


@cache
def _patterns(separator: str, quote: str) -> _Patterns:
    """Return the patterns of a dialect.

    A quote opens a cell only at its start. Elsewhere it is a character, as in 12".
    """
    s = re.escape(" \t" if separator == ALIGNED else separator)
    q = quote
    inside = f"(?<=[^{s}\r\n]){q}"
    closed = f"{q}(?=[{s}\r\n]|[ \t]+[{s}\r\n])"
    one_line = f"(?:[^{q}]++|{inside}|{q}(?:[^{q}\r\n]++|{q}{q})*+{closed})*+"
    rows = f"(?:(?:[^{q}\r\n]++|{inside}|{q}(?:[^{q}]++|{q}{q})*+{closed})*+[\r\n]++)*+"
    cell = rf"{q}(?:[^{q}]|{q}{q})*+{q}(?!\S)|\S+"
    spanning = f"{q}(?:[^{q}]++|{q}{q})*+{q}"
    return _Patterns(*(re.compile(each.encode()) for each in (one_line, rows, cell, spanning)))


class Dialect(NamedTuple):
    separator: str
    quote: str

    @property
    def delimiter(self) -> str:
        """The separator of the text that `delimited` gives. Arrow takes only one byte."""
        if self.separator == ALIGNED:
            return "\t"
        return self.separator if self.separator.isascii() else "\x1f"

    def delimited(self, text: bytes) -> bytes:
        if self.separator != ALIGNED:
            return text
        is_quoted = self.quote and self.quote.encode() in text
        split = _patterns(ALIGNED, self.quote).aligned_cell.findall if is_quoted else bytes.split
        return b"\n".join([*(b"\t".join(split(line)) for line in text.splitlines()), b""])

    def whole_rows(self, text: bytes) -> tuple[int, int | None]:
        """Return where the last whole row ends, and where any cell that spans lines begins."""
        end = max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1) if b"\n" not in text else -1) + 1
        if not self.quote or self.quote.encode() not in text:
            return end, None
        patterns = _patterns(self.separator, self.quote)
        stop = patterns.one_line_cells.match(text, 0, end).end()  # type: ignore[union-attr]
        if stop == end:
            return end, None
        end = patterns.whole_rows.match(text, 0, end).end()  # type: ignore[union-attr]
        return end, stop if stop < end else None

    def swallowed_rows(self, text: bytes, width: int) -> int | None:
        """Return where a quoted cell begins that holds what look like whole rows of the table."""
        patterns = _patterns(self.separator, self.quote)
        mark = self.delimiter.encode()
        start = 0
        while True:
            start = patterns.one_line_cells.match(text, start).end()  # type: ignore[union-attr]
            if not (cell := patterns.quoted_cell.match(text, start)):
                return None
            first, *inner = re.split(rb"\r\n?|\n", cell[0][1:-1])
            last = inner.pop() if inner else first
            # Ditto marks stand alone in their cells, so a separator or a line's end follows each.
            is_ditto = first[:1] in (mark, b"") and last[-1:] in (mark, b"")
            counts = [line.count(mark) for line in inner]
            are_rows = counts.count(width - 1) == len(counts) and width > 1
            if are_rows and (len(inner) > 1 or (is_ditto and mark in first + last)):
                return start
            start = cell.end()

    def rows(self, text: str) -> Iterator[list[str]]:
        """Yield the rows of text that is `delimited`. A blank line is a row of no cells."""
        if len(text) > csv.field_size_limit():
            csv.field_size_limit(max(MAX_ROW_BYTES, csv.field_size_limit()))
        is_padded = (
            bool(self.quote) and self.delimiter != " " and f"{self.delimiter} {self.quote}" in text
        )
        return csv.reader(
            io.StringIO(text, newline=""),
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=is_padded,
        )
