"""What a cell looks like. This only sorts columns into kinds, and is loose on purpose."""

import re

_CODES = "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|ZAR|kr\\.?|zł|Kč"
CURRENCY = rf"(?:[A-Z]{{0,3}}[$¢£¤¥฿\u20a0-\u20c0]|{_CODES})"
_NUMBER = re.compile(
    rf"""[(]? [-+−]* \s* {CURRENCY}? \s* [(]? [-+−]?
    ( (\d+ ([.,'’_\s]\d{{2,3}})*? ([.,]\d*)? | [.,]\d+) ([eE][-+]?\d+)? | (?i:inf|infinity) )
    [)]? \s* (% | {CURRENCY})? [)]?""",
    re.VERBOSE,
)
MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = f"({'|'.join(MONTHS)})[a-z]*"
_DATE = re.compile(
    rf"""( \d{{4}} ([-/.]) \d\d? \2 \d\d? | \d\d? ([-/.]) \d\d? \3 \d\d(\d\d)?
    | [12]\d{{3}} - (0\d|1[012]) | \d\d? [-\s] {_MONTH} [-\s,]+ \d{{2,4}}
    | {_MONTH} \s \d\d? ,? \s \d{{4}} ) ([T\s,]+ \d\d?:\d\d .*)?""",
    re.IGNORECASE | re.VERBOSE,
)
_PLAIN = re.compile(r"(?:(?:-?[0-9]*+\.?[0-9]*+(?<=[0-9])(?:[eE][-+]?[0-9]++)?)?\n)*+")
_QUANTITY = re.compile(r"[-+−<>~]?\d[\d.,]*\s*[^\W\d]\S{0,11}")


def is_date(text: str) -> bool:
    return bool(_DATE.fullmatch(text))


def is_number(text: str) -> bool:
    return len(text) < 400 and bool(_NUMBER.fullmatch(text)) and not is_date(text)


def is_quantity(text: str) -> bool:
    """Return whether this is a number with a word, such as 1 kg."""
    return bool(_QUANTITY.fullmatch(text))


def are_plain(cells: list[str]) -> bool:
    """Return whether there are numbers, all in the ordinary spelling, and nothing else but gaps."""
    return any(cells) and bool(_PLAIN.fullmatch("\n".join(cells) + "\n"))
