"""What a cell looks like. This only sorts columns into kinds, and is loose on purpose."""

import re
from collections import Counter
from collections.abc import Callable

from fastreg._levels.values import Values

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
_AMOUNT = re.compile(
    rf"[-+−<>~]?{CURRENCY}?([0-9][0-9,]*(\s*([kKM]|bn|mn))|[0-9,]*\.[0-9]+\s*[^\W\d]\S{{0,11}})"
)
# Levels to look at, and more whole numerals than a set of labels would likely have.
MOST_SHOWN = 1000
MANY_NUMERALS = 50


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


def mostly(counts: Counter[str], test: Callable[[str], bool]) -> bool:
    passed = [count for text, count in counts.items() if test(text)]
    return 2 * sum(passed) >= counts.total() or 2 * len(passed) > len(counts)


def _is_an_amount(text: str) -> bool:
    """Return whether text is a number in a way that no code is, such as -1.5, $3 or 66.71K."""
    if _AMOUNT.fullmatch(text):
        return True
    return is_number(text) and not re.fullmatch(r"[0-9]+([eE][0-9]+)?|(?i:inf|infinity)", text)


def refuse_numbers_as_text(name: str, levels: Values, rows: int, is_spelled: bool) -> None:
    """Refuse a bare term that would get a column for each value, though it is meant as numbers."""
    if levels.declared or not (levels.is_text or is_spelled):
        return
    names = [text.strip() for text in levels.take(slice(MOST_SHOWN)).spelled()]
    numeric = [text for text in names if is_number(text) or _AMOUNT.fullmatch(text)]
    if 2 * len(numeric) <= len(names):
        return
    example = next(filter(_is_an_amount, numeric), None)
    are_codes = any(re.match(r"0[0-9]", text) for text in numeric)
    is_varied = len(levels) > MANY_NUMERALS and rows < 10 * len(levels) and not is_spelled
    if example is None and not are_codes and (is_varied or "" in names):
        example = numeric[0]
    if example is not None:
        raise ValueError(
            f"column {name!r} is text, such as {example[:40]!r}, that looks like numbers; convert "
            "it to plain numbers, or take it as levels with C(…) or --categorical"
        )


def spoiling_word(levels: Values) -> str | None:
    """Return a word that has spoiled a column that was meant as numbers, if there is one."""
    names = levels.take(slice(MOST_SHOWN)).spelled()
    if mostly(Counter(names), is_quantity) or any(map(is_number, names)):
        words = [text for text in names if not is_number(text)]
        return next(filter(is_quantity, words), words[0] if words else None)
    return None
