"""What a cell looks like. This only sorts columns into kinds: DuckDB does the casting."""

import re

# Loose, so that a column of prices or percentages is refused rather than taken for categories.
_NUMBER = re.compile(
    r"""[(]? [-+−]? [$€£¥]? \s? [-+−]?
    ( (\d+ ([.,'’\s]\d{2,3})*? ([.,]\d*)? | [.,]\d+) (e[-+]?\d+)? | inf | infinity )
    \s? [%$€£¥]? [)]?""",
    re.IGNORECASE | re.VERBOSE,
)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"""( \d{{4}} ([-/.]) \d\d? \2 \d\d? | \d\d? ([-/.]) \d\d? \3 \d\d(\d\d)?
    | [12]\d{{3}} - (0\d|1[012]) | \d\d? [-\s] {_MONTH} [-\s,]+ \d{{2,4}}
    | {_MONTH} \s \d\d? ,? \s \d{{4}} ) ([T\s,]+ \d\d?:\d\d .*)?""",
    re.IGNORECASE | re.VERBOSE,
)


def is_date(text: str) -> bool:
    return bool(_DATE.fullmatch(text))


def is_number(text: str) -> bool:
    return len(text) < 400 and bool(_NUMBER.fullmatch(text)) and not is_date(text)
