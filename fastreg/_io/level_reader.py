"""The values that the cells of one column of a text file spell, when they serve as levels."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastreg._base.types import Array
from fastreg._io.cells.categories import are_integers
from fastreg._io.cells.dates import NotADate
from fastreg._io.cells.numbers import AMBIGUOUS, given_style
from fastreg._io.cells.patterns import is_date
from fastreg._io.file_conventions import FileConventions
from fastreg._io.formats.table import Table
from fastreg._io.read_options import tidy
from fastreg._levels.spelling import COULD_SPELL_A_VALUE, read_value
from fastreg._levels.values import key_of, packed

# Cells to look at for a date in a local spelling.
DATE_SAMPLE = 64
_DECIMAL_COMMA = re.compile(r"-?[0-9]+,[0-9]+")
_POINT_ZERO = r'^[\s"]*-?[0-9]+\.0+[\s"]*$'
_BARE_INTEGER = r'^[\s"]*-?[0-9]+[\s"]*$'


class LevelReader:
    """Each cell is read by itself, so its value does not depend on the chunk that it is in."""

    def __init__(self, table: Table, j: int, name: str, conventions: FileConventions) -> None:
        self.table = table
        self.name = name
        self.conventions = conventions
        sample = dict.fromkeys(table.sample(j)[:DATE_SAMPLE])
        self.has_dates = any(is_date(tidy(cell)) for cell in sample)
        style = given_style(table.reading)
        self.given_decimal = table.decimal or (style.decimal if style else None)
        self.allows_comma = self.given_decimal == "," or (
            not self.given_decimal and table.separator == ";"
        )

    def _value(self, text: str) -> Any:
        if self.allows_comma and _DECIMAL_COMMA.fullmatch(text):
            is_ambiguous = not self.given_decimal and re.fullmatch(AMBIGUOUS, text)
            number = text if is_ambiguous else read_value(text.replace(",", "."))
            return text if isinstance(number, str) else number
        value = read_value(text)
        # A year and a month alone are a period, and no instant.
        if (
            self.has_dates
            and isinstance(value, str)
            and is_date(text)
            and len(text) > len("2020-01")
        ):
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

    def __call__(self, cells: Any, names: Any) -> Array | None:
        """Return the values of some distinct cells, or None if they are all text."""
        if are_integers(names):
            self._check_whole_numbers(cells)
            return names.cast(pa.int64()).to_numpy()
        is_candidate = pc.match_substring_regex(names, COULD_SPELL_A_VALUE)
        if self.allows_comma:
            is_candidate = pc.or_(is_candidate, pc.match_substring(names, ","))
        if not (self.has_dates or pc.any(is_candidate).as_py()):
            return None
        self._check_whole_numbers(cells)
        texts = names.to_pylist()
        values = list(map(self._value, texts))
        seen = self.conventions.spellings[self.name]
        for text, value in zip(texts, values, strict=True):
            if (
                not isinstance(value, str)
                and (first := seen.setdefault(key_of(value), text)) != text
            ):
                self._note_two_spellings(first, text)
        return packed(values)
