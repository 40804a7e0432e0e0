"""The values that the cells of one column of a text file spell, when they serve as levels.

Only the distinct cells are tidied, and only the untidy ones in Python.
"""

import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastreg._base.types import Array
from fastreg._inputs.arrow_columns import dictionary_of, sorted_text
from fastreg._levels.levels import Levels, levels_of, recoded
from fastreg._levels.spelling import COULD_SPELL_A_VALUE, name_of, read_value
from fastreg._levels.values import Values, key_of, objects, packed
from fastreg._tables.patterns import is_date
from fastreg._tables.read_options import tidy
from fastreg._tables.text.dates import NotADate, follows_format
from fastreg._tables.text.file_conventions import FileConventions
from fastreg._tables.text.numbers import AMBIGUOUS, given_style, missing_cells
from fastreg._tables.text.text_file import TextFile

# Cells to look at for a date in a local spelling.
DATE_SAMPLE = 64
_UNTIDY = r'^[\s"\x00]|[\s"\x00]$|\.0+$|[^\x00-\x7f]'
_INTEGER = r"^(0|-?[1-9][0-9]{0,17})$"
_MONTH_AND_YEAR = r"^(0?[1-9]|1[012])\.(19|20)[0-9][0-9]$"
_DECIMAL_COMMA = re.compile(r"-?[0-9]+,[0-9]+")
_POINT_ZERO = r'^[\s"]*-?[0-9]+\.0+[\s"]*$'
_BARE_INTEGER = r'^[\s"]*-?[0-9]+[\s"]*$'


def _tidy_name(text: str | None) -> str:
    """Return a level's name without padding. One file's 2.0 is another's 2."""
    return re.sub(r"^(-?[0-9]+)\.0+$", r"\1", tidy(text))


def _tidy_names(texts: Any) -> Any:
    untidy = pc.match_substring_regex(texts, _UNTIDY).fill_null(False)
    if not pc.any(untidy).as_py():
        return texts
    tidied = pa.array(list(map(_tidy_name, texts.filter(untidy).to_pylist())), texts.type)
    return pc.replace_with_mask(texts, untidy, tidied)


def _all_match(texts: Any, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(texts, pattern), min_count=0).as_py())


def _name(value: Any, text: str) -> str:
    """Return a value's usual name, or for a time of day or a duration the text itself."""
    return text if isinstance(value, np.timedelta64) else name_of(value)


class LevelReader:
    """Each cell is read by itself, so its value does not depend on the chunk that it is in."""

    def __init__(self, table: TextFile, j: int, name: str, conventions: FileConventions) -> None:
        self.table = table
        self.j = j
        self.name = name
        self.conventions = conventions
        self.reading = table.reading
        self.is_exact = False  # Values that are spelled in two ways stay apart.
        sample = dict.fromkeys(table.sample(j)[:DATE_SAMPLE])
        self.has_dates = any(self._is_date(tidy(cell)) for cell in sample)
        style = given_style(table.reading)
        self.given_decimal = table.decimal or (style.decimal if style else None)
        self.allows_comma = self.given_decimal == "," or (
            not self.given_decimal and table.separator == ";"
        )

    def _is_date(self, text: str) -> bool:
        date_format = self.reading.strptime_format
        if date_format and follows_format(text, date_format):
            return True
        return is_date(text) and len(text) > len("2020-01")  # A month is a period, and no instant.

    def _value(self, text: str) -> Any:
        if self.allows_comma and _DECIMAL_COMMA.fullmatch(text):
            is_ambiguous = not self.given_decimal and re.fullmatch(AMBIGUOUS, text)
            number = text if is_ambiguous else read_value(text.replace(",", "."))
            return text if isinstance(number, str) else number
        value = read_value(text)
        is_unread = isinstance(value, str) or self.reading.date_format
        if self.has_dates and is_unread and self._is_date(text):
            with suppress(NotADate):
                days = self.conventions.read_date(self.table, self.name, text)
                return np.datetime64(round(days * 86_400e6), "us")
        return value

    def _note_two_spellings(self, first: str, second: str) -> None:
        self.conventions.note_once(
            ("spellings", self.name),
            f"column {self.name!r} spells its values in more than one way, such as {first[:40]!r} "
            f"and {second[:40]!r}; those that are equal are one level",
        )

    def _check_whole_numbers(self, cells: Any) -> None:
        seen = self.conventions.spellings.setdefault(self.name, {})
        for pattern in (_BARE_INTEGER, _POINT_ZERO):
            if pattern not in seen and len(
                found := cells.filter(pc.match_substring_regex(cells, pattern))
            ):
                seen[pattern] = tidy(found[0].as_py())
        if _BARE_INTEGER in seen and _POINT_ZERO in seen:
            self._note_two_spellings(seen[_BARE_INTEGER], seen[_POINT_ZERO])

    def _are_versions(self, texts: list[str], values: list[Any]) -> bool:
        """Return whether 1.1 stands beside 1.10, and the two are to stay apart."""
        spellings: dict[Any, str] = {}
        for text, value in zip(texts, values, strict=True):
            if isinstance(value, float | Decimal):
                first = spellings.setdefault(value, text)
                if first == text or self.reading.match == "loose":
                    continue
                if self.is_exact or self.reading.match == "exact" or self.reading.is_new:
                    return True
                raise ValueError(
                    f"{self.table.label}: column {self.name!r} has {first!r} and {text!r}, which "
                    "may be one level or two; give --match exact to keep them apart, or --match "
                    "loose to merge them"
                )
        return False

    def _values(self, cells: Any, names: Any) -> Values | None:
        """Return the values of some distinct cells, or None if they are all text."""
        if _all_match(names, _INTEGER):
            self._check_whole_numbers(cells)
            return Values(names.cast(pa.int64()).to_numpy())
        if _all_match(names, _MONTH_AND_YEAR):
            return None
        is_candidate = pc.match_substring_regex(names, COULD_SPELL_A_VALUE)
        if self.allows_comma:
            is_candidate = pc.or_(is_candidate, pc.match_substring(names, ","))
        if not (self.has_dates or pc.any(is_candidate).as_py()):
            return None
        self._check_whole_numbers(cells)
        texts = names.to_pylist()
        values = list(map(self._value, texts))
        if self._are_versions(texts, values):
            return None
        seen = self.conventions.spellings[self.name]
        for text, value in zip(texts, values, strict=True):
            if (
                not isinstance(value, str)
                and (first := seen.setdefault(key_of(value), text)) != text
            ):
                self._note_two_spellings(first, text)
        # New rows keep their spellings, by which 1.10 finds a fitted level that is text.
        spellings = texts if self.reading.is_new else list(map(_name, values, texts))
        return Values(packed(values), objects(spellings))

    def _absent(self, names: Any) -> Any:
        """Return which names are missing. Among codes of two capitals, NA may be Namibia."""
        is_absent = missing_cells(names, self.reading.missing_levels)
        is_na = pc.and_(is_absent, pc.equal(names, "NA").fill_null(False))
        if pc.any(is_na).as_py() and "na" not in self.reading.listed_missing:
            others = names.filter(pc.invert(is_absent))
            if self.conventions.may_keep_na(self.table, self.j, self.name, others):
                is_absent = pc.and_not(is_absent, is_na)
        words = {word.lower() for word in names.filter(is_absent).drop_null().to_pylist()}
        if any(map(str.isalpha, words - {"nan", "null"})):
            self.conventions.has_missing_words = True
        return is_absent

    def levels(self, cells: Any) -> Levels:
        backend = self.table.backend
        distinct, codes = dictionary_of(cells)
        names = _tidy_names(distinct)
        is_absent = self._absent(names)
        places: Array = np.flatnonzero(~is_absent.to_numpy(zero_copy_only=False))
        present = names.take(places)
        values = self._values(distinct.take(places), present) if len(places) else None
        if values is None:
            texts, own = dictionary_of(present)
            categories = sorted_text(texts, own.copy(), backend)
        else:
            categories = levels_of(values, backend, may_be_mixed=True)
        table = np.full(len(distinct), -1)
        table[places] = categories.codes
        return Levels(categories.columns, recoded(codes, table, backend), backend=backend)
