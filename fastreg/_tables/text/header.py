"""Which of a text file's first rows is the header, if any is."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fastreg._tables.column_names import Wanted, fold, position
from fastreg._tables.patterns import is_date, is_number
from fastreg._tables.read_options import tidy

# A header below this many rows is taken for a value, unless --skip says where it is.
MAX_ROWS_ABOVE = 100

Row = Sequence[str]


class Header(NamedTuple):
    names: list[str]
    first_data_row: int
    present: bool


def _is_word(cell: str, missing: frozenset[str]) -> bool:
    text = tidy(cell)
    return not (text.lower() in missing or is_number(text) or is_date(text))


def _filled_width(row: Row) -> int:
    width = len(row)
    while width and not tidy(row[width - 1]):
        width -= 1
    return width


def _could_be_header(row: Row, missing: frozenset[str]) -> bool:
    """Return whether a row could be a header. A row of numbers is data, unless all are years."""
    cells = [tidy(cell) for cell in row if tidy(cell)]
    are_years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells)
    return are_years or not all(map(is_number, cells))


def _first_table_row(rows: Sequence[Row], width: int, missing: frozenset[str]) -> int:
    """Skip any title, which has fewer cells than the table or is a lone word above numbers."""
    full = [i for i, row in enumerate(rows) if len(row) >= width and _filled_width(row)]
    if width > 1 and not _is_word(rows[full[-1]][0], missing):
        return next(
            i for i in full if _filled_width(rows[i]) > 1 or not _is_word(rows[i][0], missing)
        )
    return full[0]


def counts_its_columns(row: Row) -> bool:
    """Return whether a row is 0, 1, 2…, as pandas names columns, or is years in order."""
    cells = list(map(tidy, row))
    if len(cells) > 1 and all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells):
        return cells in (sorted(set(cells)), sorted(set(cells), reverse=True))
    return len(cells) > 1 and cells == list(map(str, range(len(cells))))


def _is_plain_header(row: Row, names: list[str], missing: frozenset[str]) -> bool:
    """Return whether a row is so plainly the header that no other needs a look."""
    is_distinct = len(set(row)) == len(row)
    return (
        is_distinct
        and set(names) <= set(map(fold, row))
        and all(_is_word(cell, missing) for cell in row)
    )


def find_header(rows: Sequence[Row], wanted: Wanted, missing: frozenset[str]) -> Header | None:
    """Return the fullest row that has the wanted names.

    Failing that, the columns go by position.
    """
    rows = rows[:MAX_ROWS_ABOVE]
    width = max(map(_filled_width, rows), default=0)
    names = [fold(str(key)) for key in wanted.keys if position(key, width) is None]
    if names and rows and len(rows[0]) == width and _is_plain_header(rows[0], names, missing):
        return Header(list(map(tidy, rows[0])), 1, True)
    holders = [i for i, row in enumerate(rows) if names and names[0] in map(fold, row)]
    if holders := [i for i in holders if _could_be_header(rows[i], missing)]:

        def fullness(i: int) -> tuple[int, int]:
            words = {cell for cell in rows[i] if _is_word(cell, missing)}
            return len(set(names) & set(map(fold, rows[i]))), len(words)

        best = max(holders, key=fullness)
        return Header([tidy(cell) for cell in rows[best]], best + 1, True)
    if not width or (names and not wanted.layouts):
        return None

    usual = sorted(len(row) for row in rows if _filled_width(row))
    width = min(width, usual[len(usual) // 2])
    top = _first_table_row(rows, width, missing)
    if names:
        layout = next((list(layout) for layout in wanted.layouts if len(layout) == width), None)
        is_data = not all(_is_word(cell, missing) for cell in rows[top][:width])
        return Header(layout, top, False) if layout and is_data else None
    if _is_word(rows[top][position(wanted.keys[0], width) or 0], missing):
        return Header([tidy(cell) for cell in rows[top]], top + 1, True)
    return Header([f"column{j + 1}" for j in range(width)], top, False)
