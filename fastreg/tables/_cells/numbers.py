"""SQL that reads text as numbers: NaN for a missing value, and NULL for a stray one."""

import re
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from fastreg.tables._table import Table

OTHER_MARK = {".": ",", ",": "."}
# These can only ever group digits.
SPACES = " \u00a0\u202f\u2009'’"
# As 1,234 is: a thousand and more, or a little over one.
AMBIGUOUS = r"[-+−]?[1-9]\d{0,2}[.,]\d{3}"


class Style(NamedTuple):
    decimal: str | None  # None: either mark, where the cell itself shows that it is one
    thousands: str = ""


def _count(cells: Any, pattern: str) -> int:
    return pc.sum(pc.match_substring_regex(cells, f"^({pattern})$")).as_py() or 0


def are_plain(cells: Any) -> bool:
    """Whether there are numbers, all in the ordinary spelling, and nothing else but gaps."""
    numbers = _count(cells, r"-?\d*\.?\d+([eE][-+]?\d+)?")
    return numbers > 0 and numbers + _count(cells, "") + cells.null_count == len(cells)


def find_style(table: Table, columns: list[int]) -> Style:
    """From the flags, or from cells that can be read in only one way."""
    reading = table.engine.reading
    if decimal := reading.decimal or OTHER_MARK.get(reading.thousands or ""):
        return Style(decimal, OTHER_MARK[decimal] * (reading.thousands not in (" ", "'")))
    chunks = [chunk for j in columns for chunk in table.sample[j].chunks]
    cells = pc.utf8_trim(pa.chunked_array(chunks, pa.string()), ' \t\u00a0"+-−')
    cells = cells.filter(pc.invert(pc.match_substring_regex(cells, f"^{AMBIGUOUS}$")))
    grouped, votes = {}, {}
    for mark, other in OTHER_MARK.items():
        groups = rf"\d{{1,3}}([{other}]\d{{2,3}})*[{other}]\d{{3}}"
        grouped[mark] = _count(cells, rf"{groups}([{mark}]\d*|[{other}]\d{{3}})")
        votes[mark] = grouped[mark] + _count(cells, rf"[\d{SPACES}]*[{mark}]\d+([eE][-+]?\d+)?")
    if not any(votes.values()):
        # Semicolons are the habit of those who write decimal commas.
        return Style(None if table.separator == ";" and not reading.thousands else ".")
    decimal = max(votes, key=votes.__getitem__)
    return Style(decimal, OTHER_MARK[decimal] * bool(grouped[decimal]))


def trimmed_sql(j: int) -> str:
    return f"trim(CAST(c{j} AS VARCHAR), $padding)"


def is_missing_sql(j: int) -> str:
    return f"(c{j} IS NULL OR list_contains($missing, lower({trimmed_sql(j)})))"


def number_sql(j: int, style: Style) -> str:
    """The bare cast comes first because it is several times as fast as the rest."""
    cell, text = f"CAST(c{j} AS VARCHAR)", trimmed_sql(j)
    marks, groups = style.decimal or ".,", (SPACES + style.thousands).replace("'", "''")
    digits = rf"\d{{1,3}}([{groups}]\d{{2,3}})*[{groups}]\d{{3}}|\d*"
    is_valid = rf"regexp_full_match({text}, '[-+−]?({digits})([{marks}]\d*)?([eE][-+]?\d+)?')"
    if style.decimal is None:
        is_valid += f" AND NOT regexp_full_match({text}, '{AMBIGUOUS}')"
    if style.decimal == ".":
        bare = cell
    else:
        bare = f"replace({cell}, ',', '.')" if style.decimal else cell
        bare = f"CASE WHEN NOT contains({cell}, '.') THEN {bare} END"
    plain = f"translate({text}, '−{marks}{groups}', '-{'.' * len(marks)}')"
    return f"""coalesce(TRY_CAST({bare} AS DOUBLE), CASE WHEN {is_missing_sql(j)} THEN 'nan'::DOUBLE
        WHEN {is_valid} THEN TRY_CAST({plain} AS DOUBLE) END)"""


def describe_stray(text: str) -> str:
    if re.fullmatch(AMBIGUOUS, text):
        return "which could be read in two ways; give --decimal or --thousands"
    if re.fullmatch(rf"[-+−]?[0-9.,{SPACES}]*[0-9]", text):
        return "which is not spelled as the other numbers are; mend it, or give --decimal"
    return (
        "which is not a number; mend it, give it to --na if it means missing, or name the column "
        "in --categorical"
    )
