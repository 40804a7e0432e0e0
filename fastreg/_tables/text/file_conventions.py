"""A fit's decimal mark, units and date order. If one file shows them, they apply to the others."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

from fastreg._levels.levels import Levels
from fastreg._levels.values import packed
from fastreg._tables.read_options import ReadOptions, tidy
from fastreg._tables.table import without_levels
from fastreg._tables.text import dates
from fastreg._tables.text.numbers import PERCENT, Style, given_style, has_ambiguous, style_shown
from fastreg._tables.text.text_file import TextFile

Samples = list[list[str]]
_TWO_CAPITALS = re.compile("[A-Z]{2}")


class FileConventions:
    """They start from those that a fitted model remembers."""

    def __init__(self, reading: ReadOptions) -> None:
        fitted = self.fitted = reading.fitted.get("spelled") or {}
        self.reading = reading
        self.style = (
            Style(fitted["decimal"], fitted["thousands"]) if fitted.get("decimal") else None
        )
        self.units: dict[str, str] = {}
        self.date_orders: dict[str, str] = dict(fitted.get("date_orders", {}))
        self.notes: dict[Any, str] = {}
        # For each column of levels, the first spelling of each value.
        self.spellings: dict[str, dict[Any, str]] = {}
        self.has_missing_words = False
        # For each column, the files in which NA stands among codes, with its place there.
        self.doubtful_na: dict[str, dict[TextFile, int]] = {}
        self.keeping_na: set[str] = set(fitted.get("keeping_na", ()))
        self.whole_percent: bool = reading.fitted.get("whole_percent", False)  # 5% is then 5.
        # Each read of a table must agree with the first.
        self._styles: dict[TextFile, Style] = {}
        self._orders: dict[tuple[TextFile, str], str | None] = {}

    def note_once(self, subject: Any, text: str) -> None:
        self.notes.setdefault(subject, text)

    def state(self) -> dict[str, Any]:
        return {
            "keeping_na": sorted(self.keeping_na),
            "decimal": self.style and self.style.decimal,
            "thousands": self.style.thousands if self.style else "",
            "units": self.units,
            "date_orders": self.date_orders,
            "date_format": self.reading.strptime_format,
        }

    def may_keep_na(self, table: TextFile, j: int, name: str, others: Any) -> bool:
        """Return whether NA may be a level, beside these others. A fit settles that at its end."""
        if self.reading.is_new:
            return name in self.keeping_na
        if not all(map(_TWO_CAPITALS.fullmatch, others[: 26 * 26].to_pylist())):
            return False
        self.doubtful_na.setdefault(name, {})[table] = j
        return True

    def with_na_settled(self, name: str, levels: Levels) -> Levels:
        """Return all of a column's levels, of which NA is one only if it is a quoted code."""
        if not (files := self.doubtful_na.get(name)):
            return levels
        names = levels.values.spelled()
        if len(names) == 1 or not all(map(_TWO_CAPITALS.fullmatch, names)):
            self.has_missing_words = True
            levels = without_levels(levels, [each == "NA" for each in names])
            array = packed(levels.values.array.tolist())
            return levels.with_columns([replace(levels.values, array=array)])
        for file, j in files.items():
            if file.has_unquoted(j, "NA"):
                raise ValueError(
                    f"{file.label}: column {name!r} has NA among codes of two capitals, so it may "
                    "be a code or a missing value; give NA to --not-na, or to --na"
                )
        self.keeping_na.add(name)
        return levels

    def style_of(self, table: TextFile, plain: Samples, others: Samples) -> Style:
        """Return a table's style, from samples of its plain columns and of the others."""
        if not (plain or others):
            return Style(".")
        if table not in self._styles:
            shown = given_style(self.reading) or style_shown(plain, others)
            if table.decimal and (shown is None or shown.decimal != table.decimal):
                shown = Style(table.decimal)
            self.style = self.style or shown
            self._styles[table] = shown or self._assumed_style(table, plain + others)
        return self._styles[table]

    def _assumed_style(self, table: TextFile, samples: Samples) -> Style:
        # Semicolons are the habit of those who write decimal commas.
        usual = Style(None if table.separator == ";" and not self.reading.thousands else ".")
        if self.style is None and any(map(has_ambiguous, samples)):
            # Columns that are not used may show that 3.037 could be thousands.
            elsewhere = style_shown([], [table.sample(j)[:200] for j in range(len(table.names))])
            if elsewhere and elsewhere.decimal == ",":
                return Style(None)
        if self.style in (None, usual):
            return usual
        assert self.style is not None
        if not any(map(has_ambiguous, samples)):
            return Style(None)
        table.note(
            f"read its numbers like those before, with the decimal mark {self.style.decimal!r}"
        )
        return self.style

    def unit_of(self, table: TextFile, name: str, found: str | None) -> str:
        """Return the unit that a column's cells may have, given that of its first cells."""
        earlier_file = self.units.get(name)
        before = self.fitted.get("units", {}).get(name) if earlier_file is None else earlier_file
        if found is None:
            return before or ""
        if table.may_hide_percent and not (found or self.whole_percent):
            return ""  # Its 0.05 may be another file's 5%, or a plain number.
        if before == PERCENT and not found and table.may_hide_percent:
            raise ValueError(
                f"{table.label}: column {name!r} was in %, where 5% is 5, but a workbook's cell "
                "that shows 5% holds 0.05; give it as text, or save the sheet as CSV"
            )
        # Plain numbers can stand for a currency's, and in new rows for a percentage's too.
        is_plain_enough = not (found and before) and PERCENT not in (found, earlier_file)
        if before not in (None, found) and not is_plain_enough:
            raise ValueError(
                f"{table.label}: column {name!r} is in {found or 'plain numbers'}, but was in "
                f"{before or 'plain numbers'} before; give it in one currency or unit"
            )
        self.units[name] = found or earlier_file or ""
        unit = found or before or ""
        if unit == PERCENT:
            five = "5" if self.whole_percent else "0.05"
            state = "is in %" if found else "has plain numbers, but was fitted in %"
            self.note_once((unit, name), f"column {name!r} {state}, where 5% is {five}")
            return found
        if unit:
            self.note_once((unit, name), f"column {name!r} is in {unit}")
        return unit

    def _date_order(self, table: TextFile, name: str) -> str | None:
        """Read on until some date shows whether days or months come first."""
        if (table, name) not in self._orders:
            chunks = table.chunks([table.find(name)], [True])
            texts = (tidy(text) for chunk in chunks for text in chunk.cells[0].unique().to_pylist())
            if order := next(filter(None, map(dates.order_shown_by, texts)), None):
                self.date_orders.setdefault(name, order)
            elif order := self.date_orders.get(name):
                table.note(f"read the dates of {name!r} like those before, with the {order}")
            self._orders[table, name] = order
        return self._orders[table, name]

    def read_date(self, table: TextFile, name: str, text: str) -> float:
        given = self.reading.strptime_format
        try:
            return dates.read_date(text, given, partial(self._date_order, table, name))
        except dates.NotADate:
            fitted = "" if given else self.fitted.get("date_format")
            if not fitted or (days := dates.by_format(text, fitted)) is None:
                raise
            table.note(f"read the dates of {name!r} like those before, as {fitted}")
            return days
