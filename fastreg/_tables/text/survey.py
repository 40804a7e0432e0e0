"""Finding out what kind each column of some text files is, from its first cells."""

import re
from collections import Counter
from functools import partial

from fastreg._inputs.columns import CATEGORY, DATE, FLAG, NUMBER
from fastreg._tables.patterns import are_plain, is_date, is_number, mostly
from fastreg._tables.read_options import ReadOptions, tidy
from fastreg._tables.table import Table
from fastreg._tables.text.dates import follows_format
from fastreg._tables.text.layout import SAMPLE_ROWS
from fastreg._tables.text.text_file import TextFile

_CODE = re.compile(r"0[0-9]+")


def first_cells(tables: list[Table], name: str) -> list[str]:
    """Return a column's first cells that are not missing, reading on if there are none."""
    files = [table for table in tables if isinstance(table, TextFile)]
    missing = tables[0].reading.missing
    cells: list[str] = []
    for file in files:
        cells += [
            cell for cell in file.sample(file.find(name)) if tidy(cell).lower() not in missing
        ]
        if len(cells) >= SAMPLE_ROWS:
            break
    for file in files:
        for chunk in () if cells else file.chunks([file.find(name)], [True]):
            distinct = chunk.cells[0].unique().drop_null().to_pylist()
            if cells := [cell for cell in distinct if tidy(cell).lower() not in missing]:
                return cells[:SAMPLE_ROWS]
    return cells


def _kind_of_cells(cells: list[str], reading: ReadOptions) -> str:
    date_format = reading.strptime_format
    if not cells or (not date_format and are_plain(cells)):
        return NUMBER
    counts = Counter(map(tidy, cells))
    if date_format and mostly(counts, partial(follows_format, date_format=date_format)):
        return DATE
    if {text.lower() for text in counts} <= {"true", "false"}:
        return FLAG
    if mostly(counts, is_number):
        return NUMBER
    return DATE if mostly(counts, is_date) else CATEGORY


def spelled_kind(tables: list[Table], name: str) -> str:
    cells = first_cells(tables, name)
    if not cells and tables[0].reading.missing != tables[0].reading.missing_levels:
        return CATEGORY  # A word that is kept as a level is all that it may hold.
    return _kind_of_cells(cells, tables[0].reading)


def refuse_codes(tables: list[Table], name: str) -> None:
    """Refuse numerals with leading zeros, which may as well be levels as numbers."""
    if tables[0].reading.match == "loose":
        return
    if code := next(filter(_CODE.fullmatch, map(tidy, first_cells(tables, name))), None):
        raise ValueError(
            f"column {name!r} has {code!r}, which may be a code or a number; take it as levels "
            "with C(…) or --categorical, or as numbers with I(…) or --match loose"
        )
