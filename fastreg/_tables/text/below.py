"""Where a text file's table ends: above any notes, and above a last row that may hold its sums."""

import re
from collections.abc import Callable, Iterator, Set
from typing import NamedTuple

from fastreg._tables.patterns import is_date, is_number
from fastreg._tables.read_options import tidy
from fastreg._tables.text.dialect import Dialect
from fastreg._tables.text.footers import is_labelled, is_statistic

# Lines at the end of a file that may be below its table.
MOST_LINES_BELOW = 50
MOST_TOTALS = 12
TAIL_BYTES = 1 << 16
_SENTENCE = re.compile(r"^[*#†(]|: |\S+ \S+ \S")


class Below(NamedTuple):
    table: bytes  # The text above all of these.
    last_rows: list[list[str]]  # They are set apart only if they may hold sums or averages.
    notes: list[list[str]]


def _is_alone(row: list[str]) -> bool:
    return sum(bool(tidy(cell)) for cell in row) <= 1


def is_note(row: list[str], width: int, numeric: Set[int], missing: frozenset[str]) -> bool:
    """Return whether a row starts with a word, and could not be one of the table's."""
    text = next(filter(None, map(tidy, row)), "")
    if width < 2 or text.lower() in missing or is_number(text) or is_date(text):
        return False
    if _SENTENCE.search(text):
        return _is_alone(row) or (len(row) != width and ": " in text)
    is_all_numbers = numeric == {*range(width)}
    return _is_alone(row) and (len(row) == 1 or is_all_numbers)


def _last_rows(text: bytes, dialect: Dialect) -> Iterator[tuple[int, list[str]]]:
    """Yield the start and the cells of each row from the last, as far as one that spans lines."""
    lines = text[-TAIL_BYTES:].splitlines(keepends=True)
    if len(text) > TAIL_BYTES:
        del lines[0]
    start = len(text)
    for line in reversed(lines[-MOST_LINES_BELOW:]):
        start -= len(line)
        if dialect.quote and line.count(dialect.quote.encode()) % 2:
            return
        if line.strip():
            yield start, next(dialect.rows(line.decode(errors="replace")))


def find_below(
    text: bytes,
    dialect: Dialect,
    is_a_note: Callable[[list[str]], bool],
    stands_out: Callable[[list[str]], bool],
) -> Below:
    """Find what is below the table. Under a row of sums, any lone cell is a note."""
    passed: list[list[str]] = []
    statistics: list[list[str]] = []
    below = Below(text, [], [])
    are_notes = True
    for start, row in _last_rows(text, dialect):
        if below.last_rows:
            if not is_labelled(row) or len(below.last_rows) == MOST_TOTALS:
                break
            below = below._replace(table=text[:start], last_rows=[row, *below.last_rows])
        elif not statistics and (is_a_note(row) or _is_alone(row)):
            passed.append(row)
            if any(map(tidy, row)):
                are_notes &= is_a_note(row)
                if are_notes:
                    below = Below(text[:start], [], passed[::-1])
        elif is_labelled(row) or (not statistics and stands_out(row) and not is_statistic(row)):
            below = Below(text[:start], [row, *statistics[::-1]], passed[::-1])
        elif is_statistic(row) and len(statistics) < MOST_TOTALS:
            statistics.append(row)
        else:
            break
    return below
