"""SQL that reads dates as days since 1970: NaN for a missing value, and NULL for a stray one."""

import numpy as np

from fastreg.tables._cells.numbers import is_missing_sql, trimmed_sql
from fastreg.tables._table import Table

TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
CLEAR = ["%Y.%m.%d", "%Y-%m"] + [
    spelling.replace("%b", month)
    for spelling in ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y")
    for month in ("%b", "%B")
]
DAY_FIRST = [f"%d{mark}%m{mark}%Y" for mark in "/.-"]
MONTH_FIRST = [f"%m{mark}%d{mark}%Y" for mark in "/.-"]

STRAY = "which is not a date in a known spelling; give --date-format, or --na if it means missing"


def days_sql(instant: str) -> str:
    return f"epoch_us(CAST({instant} AS TIMESTAMP)) / 86400e6"


def _text_sql(j: int, spellings: list[str] | None) -> str:
    """With no spellings, the one in --date-format."""
    text = trimmed_sql(j)
    iso = rf"""CASE WHEN regexp_matches({text}, '^\d{{4}}[-/]')
        THEN CAST(TRY_CAST({text} AS TIMESTAMPTZ) AS TIMESTAMP) END"""
    if spellings is None:
        given = f"CAST(try_strptime({text}, $date_format) AS TIMESTAMP)"
        instant = f"coalesce({given}, {iso})"
    else:
        # %Y would take 24 for the year 24.
        listed = [date + time for date in spellings for time in TIMES]
        spelled = (
            rf"CASE WHEN regexp_matches({text}, '\d{{4}}') THEN try_strptime({text}, {listed}) END"
        )
        instant = f"coalesce({iso}, {spelled})"
    return f"CASE WHEN {is_missing_sql(j)} THEN 'nan'::DOUBLE ELSE {days_sql(instant)} END"


def date_sql(table: Table, j: int) -> str:
    """Reads on until some date shows whether days or months come first."""
    if table.engine.reading.date_format:
        return _text_sql(j, None)
    choices = [_text_sql(j, order + CLEAR) for order in (DAY_FIRST, MONTH_FIRST)]
    row, unsure = 0, None
    for batch in table.batches(choices):
        if batch[0].null_count or batch[1].null_count:
            return choices[batch[1].null_count < batch[0].null_count]
        differs = np.flatnonzero(abs(batch[0].to_numpy() - batch[1].to_numpy()) > 0)
        if unsure is None and differs.size:
            unsure = row + int(differs[0])
        row += len(batch)
    if unsure is not None:
        raise ValueError(
            f"{table.place(unsure, j)} has {table.cell(unsure, j)!r}, where either the day or the "
            "month could be first; give --date-format, such as %d/%m/%Y or %m/%d/%Y"
        )
    return choices[0]


def follow_the_format(table: Table, texts: list[str]) -> bool:
    """Whether most of the texts are dates as --date-format spells them. Bare digits must match
    it exactly, since a format can make a date of almost any number."""
    sql = """SELECT 2 * count(*) FILTER (strftime(instant, $date_format) = text
            OR instant IS NOT NULL AND TRY_CAST(text AS DOUBLE) IS NULL) > count(*)
        FROM (SELECT text, try_strptime(text, $date_format) AS instant
            FROM unnest(CAST($texts AS VARCHAR[])) AS cells(text))"""
    return bool(table.engine.select(sql, texts=texts).fetchall()[0][0])
