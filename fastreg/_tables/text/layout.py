"""What a text file's first lines show: its separator, its header, and where its rows begin."""

from collections import Counter
from itertools import chain, islice
from typing import NamedTuple

from fastreg._formula.variables import no_such_column
from fastreg._tables.column_names import Wanted, position
from fastreg._tables.patterns import is_date, is_number
from fastreg._tables.read_options import ReadOptions, tidy
from fastreg._tables.text.dialect import ALIGNED, Dialect
from fastreg._tables.text.header import MAX_ROWS_ABOVE, Header, counts_its_columns, find_header

# Semicolons win a tie with commas, which may be decimal marks.
SEPARATORS = (";", "\t", "|", ",")
SAMPLE_ROWS = 2048
SAMPLE_CELLS = 200_000


class TextLayout(NamedTuple):
    dialect: Dialect
    header: Header
    lines_above: int  # the rows of data, counting the header's own
    sample: list[list[str]]
    notes: dict[str, str]  # Each has its detail.


def not_utf8(label: str) -> ValueError:
    return ValueError(f"{label}: it is not UTF-8; give its --encoding, such as cp1252 or utf-16")


class _Candidate:
    """The first rows, as one separator divides them."""

    def __init__(self, head: bytes, dialect: Dialect) -> None:
        self.dialect = dialect
        self.reader = dialect.rows(dialect.delimited(head).decode(errors="surrogateescape"))
        self.rows: list[list[str]] = []
        self.ends: list[int] = []  # the count of lines up to the end of each row
        for row in self.reader:
            if row:
                self.rows.append(row)
                self.ends.append(self.reader.line_num)  # type: ignore[attr-defined]
            if len(self.rows) == MAX_ROWS_ABOVE:
                break

    def regularity(self) -> int:
        """Return how many rows have the commonest width, if that is more than one cell."""
        width, count = Counter(map(len, self.rows)).most_common(1)[0] if self.rows else (0, 0)
        return count if width > 1 else 0


def _dialects(
    head: bytes, wanted: Wanted, reading: ReadOptions
) -> tuple[list[Dialect], list[Dialect]]:
    """Return the dialects to rank by how regular their rows are, and those to try after."""
    quote = '"' if reading.quote is None else reading.quote
    aligned = Dialect(ALIGNED, quote)
    given = reading.separator
    if given == " " and (
        head.startswith(b" ") or b"\n " in head or b"  " in head.partition(b"\n")[0]
    ):
        return [aligned], []
    if given:
        return [Dialect(Dialect(given, quote).delimiter, quote)], []
    present = [Dialect(mark, quote) for mark in SEPARATORS if mark.encode() in head]
    one_column = [] if b"," in head else [Dialect(",", quote)]
    if wanted.keys and all(position(key, 10**6) is not None for key in wanted.keys):
        return [*present, aligned], one_column
    return present, [*one_column, aligned]


def _hides_separator(rows: list[list[str]], header: Header) -> bool:
    """Return whether the cells hold another separator, as 1,5;2,5 does when split at commas."""
    lines = ["".join(row) for row in rows[header.first_data_row :] if any(map(tidy, row))]
    return any(all(other in line for line in lines) for other in ";\t|")


def _lacks_row_names(dialect: Dialect, header: Header, rows: list[list[str]], head: bytes) -> bool:
    """Return whether the header is a cell short, as R's is. A decimal comma can look the same."""
    if not (header.present and rows) or any(len(row) != len(header.names) + 1 for row in rows):
        return False
    firsts = [row[0] for row in rows]
    if len(set(firsts)) < len(rows) or not any(tidy(row[-1]) for row in rows):
        return False
    are_quoted = all(f'\n"{name}"'.encode(errors="replace") in head for name in firsts[:3])
    return dialect.separator in (ALIGNED, " ", "\t") or are_quoted


def _holds_units(row: list[str], below: list[list[str]], missing: frozenset[str]) -> bool:
    """Return whether a row has only words, and has them over most of the columns of numbers."""
    cells = list(map(tidy, row))
    if len(below) < 2 or any(is_number(cell) or is_date(cell) for cell in cells):
        return False
    numeric = [
        j
        for j in range(len(cells))
        if all(j < len(other) and is_number(tidy(other[j])) for other in below[:5])
    ]
    worded = [j for j in numeric if cells[j].lower() not in missing]
    return len(worded) > 1 and 2 * len(worded) >= len(numeric)


def _layout(candidate: _Candidate, header: Header, head: bytes, reading: ReadOptions) -> TextLayout:
    rows = candidate.rows
    first = header.first_data_row
    notes = {}
    count = min(max(SAMPLE_CELLS // max(len(header.names), 1), 128), SAMPLE_ROWS)
    more = islice(filter(None, candidate.reader), count)
    sample = [*rows[first:], *more]
    if above := [row for row in rows[: first - header.present] if any(row)]:
        title = tidy(next(filter(None, above[0])))[:40]
        notes[f"skipped {len(above)} line(s) above the table"] = f", from {title!r}"
    if (
        header.present
        and first < len(rows)
        and _holds_units(sample[0], sample[1:], reading.missing)
    ):
        notes["the row below the header is taken for units, and is left out"] = ""
        first += 1
        del sample[0]
    if _lacks_row_names(candidate.dialect, header, sample[:MAX_ROWS_ABOVE], head):
        header = header._replace(names=["", *header.names])
        notes["the header is one cell short, so each row's first cell is taken for its name"] = ""
    if candidate.dialect.separator == ALIGNED and len(header.names) > 1:
        notes["its columns are taken to be separated by spaces"] = ""
    return TextLayout(
        candidate.dialect, header, candidate.ends[first - 1] if first else 0, sample, notes
    )


def find_layout(head: bytes, label: str, wanted: Wanted, reading: ReadOptions) -> TextLayout:
    if 8 * head[:256].count(0) > len(head[:256]) or head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise not_utf8(label)
    ranked, last = _dialects(head, wanted, reading)
    likely = sorted((_Candidate(head, each) for each in ranked), key=lambda c: -c.regularity())
    seen: list[str] = []
    for candidate in chain(likely, (_Candidate(head, each) for each in last)):
        rows = candidate.rows
        header = find_header(rows, wanted, reading.missing)
        if header and (header.present or reading.separator or not _hides_separator(rows, header)):
            if not header.present and reading.skip is None and counts_its_columns(rows[0]):
                raise ValueError(
                    f"{label} starts with the row {tidy(rows[0][0])}, {tidy(rows[0][1])}, …, which "
                    "may be a header; give --skip 1 if it is, and --skip 0 if it is data. "
                    "Positions count from 1"
                )
            return _layout(candidate, header, head, reading)
        if not seen or (len(seen) == 1 and candidate.regularity() == len(rows)):
            seen = [tidy(cell)[:40] for cell in max(rows, key=len, default=[])]
    if not any(seen):
        raise ValueError(f"{label} is empty")
    if any("\udc80" <= character <= "\udcff" for character in "".join(seen)):
        raise not_utf8(label)
    raise ValueError(
        f"{no_such_column(label, wanted.keys[0], seen)}. Check the name, --sep and --skip, or give "
        "positions from 1 if there is no header"
    )
