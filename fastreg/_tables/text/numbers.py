"""Text as numbers: a file's decimal mark, and each column's currency or percent sign."""

import re
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastreg._base.types import Array, Floats
from fastreg._tables.patterns import CURRENCY
from fastreg._tables.read_options import PADDING, ReadOptions

OTHER_MARK = {".": ",", ",": "."}
# These can only ever group digits.
SPACES = " \u00a0\u202f\u2009'’"
# As 1,234 is: a thousand and more, or a little over one.
AMBIGUOUS = r"[1-9]\d{0,2}[.,]\d{3}"
PERCENT = "%"

# Among plain numbers: a point that cannot be one between groups of digits.
_DECIMAL_POINT = re.compile(r"(?m)\.(?!\d{3}$)|^-?0?\.|\d{4}\.")
# A cell's digits and marks, between whatever stands before and after them.
_PARTS = re.compile(r"([^0-9.,]*(?:kr\.[^0-9.,]*)?)([0-9.,].*?[0-9.,]|[0-9])([^0-9]*)")
_AFFIXES = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+−])?(?P<before>{CURRENCY})?(?(open)|(?P<inner>\()?)(?(sign)|(?P<late>[-+−])?)"
    rf"#(?P<early>\))?(?P<after>%|{CURRENCY})?(?(early)|(?P<close>\))?)"
)


class Style(NamedTuple):
    decimal: str | None  # None: either mark, where the cell itself shows that it is one
    thousands: str = ""


def given_style(reading: ReadOptions) -> Style | None:
    if decimal := reading.decimal or OTHER_MARK.get(reading.thousands or ""):
        return Style(decimal, "" if reading.thousands in (" ", "'") else OTHER_MARK[decimal])
    return None


def _evidence(cells: list[str]) -> Style | None:
    """Return the style of the cells that can be read in only one way."""
    found = (_PARTS.fullmatch(cell) for cell in cells if "." in cell or "," in cell)
    digits = [parts[2] for parts in found if parts and not re.fullmatch(AMBIGUOUS, parts[2])]
    text = "\n".join(digits)
    grouped = {}
    votes = {}
    for mark, other in OTHER_MARK.items():
        groups = rf"\d{{1,3}}(?:[{other}]\d{{2,3}})*[{other}]\d{{3}}"
        grouped[mark] = len(re.findall(rf"(?m)^{groups}(?:[{mark}]\d*|[{other}]\d{{3}})$", text))
        votes[mark] = grouped[mark] + len(
            re.findall(rf"(?m)^[\d{SPACES}]*[{mark}]\d+(?:[eE][-+]?\d+)?$", text)
        )
    decimal = max(votes, key=votes.__getitem__)
    if not votes[decimal]:
        return None
    return Style(decimal, OTHER_MARK[decimal] if grouped[decimal] else "")


def style_shown(plain: list[list[str]], others: list[list[str]]) -> Style | None:
    """Return the style that samples of the plain columns, and of the others, show."""
    if not others and any(_DECIMAL_POINT.search("\n".join(cells)) for cells in plain):
        return Style(".")
    return _evidence([cell for cells in others + plain for cell in cells])


def has_ambiguous(cells: list[str]) -> bool:
    return bool(re.search(AMBIGUOUS, "\n".join(cells)))


class Affix(NamedTuple):
    sign: float  # NaN if this is no way to write a number
    unit: str = ""
    is_bracketed: bool = False


def read_affix(text: str) -> Affix:
    """Read what surrounds the digits, which are written as #."""
    if not (found := _AFFIXES.fullmatch(re.sub(r"\s", "", text))):
        return Affix(np.nan)
    opens = bool(found["open"] or found["inner"])
    sign = found["sign"] or found["late"]
    if (
        opens != bool(found["early"] or found["close"])
        or (opens and sign)
        or (found["before"] and found["after"])
    ):
        return Affix(np.nan)
    return Affix(
        -1.0 if opens or sign in ("-", "−") else 1.0, found["before"] or found["after"] or "", opens
    )


def commonest_unit(cells: list[str]) -> str | None:
    """Return the unit of most cells, or None if no cell is a number."""
    parts = filter(None, (_PARTS.fullmatch(cell.strip(PADDING)) for cell in cells))
    units: Counter[str] = Counter()
    for text, count in Counter(f"{found[1]}#{found[3]}" for found in parts).items():
        if not np.isnan((affix := read_affix(text)).sign):
            units[affix.unit] += count
    return max(units, key=lambda unit: (units[unit], bool(unit)), default=None)


def missing_cells(trimmed: Any, words: frozenset[str]) -> Any:
    return pc.is_in(pc.utf8_lower(trimmed), pa.array([*words, None], trimmed.type))


def trimmed(cells: Any, missing: frozenset[str]) -> Any:
    """Return the cells without padding, and with nulls for those that are missing."""
    text = pc.utf8_trim(cells, PADDING)
    return pc.if_else(missing_cells(text, missing), pa.scalar(None, text.type), text)


class ParsedNumbers(NamedTuple):
    values: Floats  # NaN where a cell is missing
    strays: Array | None = None  # which cells are not numbers of this style and unit
    has_brackets: bool = False


def _digits_pattern(style: Style) -> str:
    marks = style.decimal or ".,"
    groups = SPACES + style.thousands
    whole = rf"\d{{1,3}}(?:[{groups}]\d{{2,3}})*[{groups}]\d{{3}}|\d+"
    return rf"(?:(?:{whole})(?:[{marks}]\d*)?|[{marks}]\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity)"


def read_numbers(cells: Any, style: Style, unit: str, missing: frozenset[str]) -> ParsedNumbers:
    """Read the cells. A percentage is the number before its sign."""
    text = trimmed(cells, missing)
    if style.decimal == "." or not pc.any(pc.match_substring(text, ".")).as_py():
        with suppress(pa.ArrowInvalid):
            values = pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False)
            if unit != PERCENT:
                return ParsedNumbers(values)
    parts = pc.extract_regex(
        text,
        rf"^(?P<before>[^\d.,]*?(?:kr\.\s*)?)(?P<digits>{_digits_pattern(style)})(?P<after>(?:[^\d.,]\D*)?)$",
    )
    before, digits, after = (pc.struct_field(parts, name) for name in ("before", "digits", "after"))
    if style.decimal is None:
        digits = pc.if_else(
            pc.match_substring_regex(digits, f"^{AMBIGUOUS}$"), pa.scalar(None, digits.type), digits
        )
    digits = pc.replace_substring(
        pc.replace_substring_regex(digits, f"[{SPACES}{style.thousands}]", ""), ",", "."
    )
    around = pc.binary_join_element_wise(
        before, after, pa.scalar("#", before.type)
    ).dictionary_encode()
    affixes = list(map(read_affix, around.dictionary.to_pylist()))
    allowed = (unit,) if unit == PERCENT else (unit, "")
    signs = np.array(
        [*(affix.sign if affix.unit in allowed else np.nan for affix in affixes), np.nan]
    )
    values = (
        pc.cast(digits, pa.float64()).to_numpy(zero_copy_only=False)
        * signs[around.indices.fill_null(-1).to_numpy()]
    )
    strays = np.isnan(values) & text.is_valid().to_numpy(zero_copy_only=False)
    return ParsedNumbers(
        values, strays if strays.any() else None, any(affix.is_bracketed for affix in affixes)
    )


def describe_stray(text: str, unit: str, is_feature: bool) -> str:
    parts = _PARTS.fullmatch(text.strip(PADDING))
    affix = read_affix(f"{parts[1]}#{parts[3]}") if parts else Affix(np.nan)
    if parts and not np.isnan(affix.sign) and re.fullmatch(rf"[0-9.,{SPACES}]*", parts[2]):
        if affix.unit != unit and (affix.unit or unit == PERCENT):
            others = f"in {unit}" if unit else "plain numbers"
            return (
                f"but the column's other values are {others}; give them all in one currency or unit"
            )
        if re.fullmatch(AMBIGUOUS, parts[2]):
            return "which could be read in two ways; give --decimal or --thousands"
        return "which is not spelled as the other numbers are; mend it, or give --decimal"
    remedy = ", or take the column as --categorical" if is_feature else ""
    return f"which is not a number; mend it, or give it to --na if it means missing{remedy}"
