"""One table's cells as checked numbers and codes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastreg._base.types import Array
from fastreg._design.batch import Batch
from fastreg._design.columns import CATEGORY, DATE, FLAG, NUMBER, Column
from fastreg._inputs.labels import Labels
from fastreg.tables._cells import dates, numbers
from fastreg.tables._cells.levels import read_levels
from fastreg.tables._cells.spelling import are_plain, is_number
from fastreg.tables._formats.table import OTHER, Chunk, Table
from fastreg.tables._formats.typed import is_text
from fastreg.tables._reading import PADDING, tidy

_FLAGS = dict.fromkeys(["true", "t", "yes", "y", "1"], 1.0) | dict.fromkeys(
    ["false", "f", "no", "n", "0"], 0.0
)
# A total may be of values that were rounded after it was taken.
TOTAL_TOLERANCE = 5e-3


def _in_one_piece(cells: Any) -> Any:
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    return (
        cells.cast(pa.string())
        if pa.types.is_string_view(cells.type) or pa.types.is_null(cells.type)
        else cells
    )


class Spelling:
    """What the tables of one fit have shown, which the model then remembers."""

    def __init__(self, fitted: dict[str, Any]) -> None:
        self.style: numbers.Style | None = None
        self.fitted_units: dict[str, str] = fitted.get("units", {})
        self.units: dict[str, str] = {}
        self.date_orders: dict[str, str] = {}
        self.totals: dict[Table, bool] = {}  # whether a last row that says Total is one
        self.notes: dict[str, None] = {}
        self.has_missing_words = False


class Decoder:
    """`features` could be taken as categories instead, so that advice is true of them."""

    def __init__(
        self,
        table: Table,
        columns: list[Column],
        spelling: Spelling,
        features: frozenset[str] = frozenset(),
    ) -> None:
        self.table, self.columns, self.spelling, self.features = table, columns, spelling, features
        self.reading, self.row = table.reading, 0
        self.places = [table.find(column.name) for column in columns]
        self.orders: dict[str, str | None] = {}
        plain, others, self.units = [], [], {}
        for j, (name, kind, _) in zip(self.places, columns, strict=True):
            if (
                (stored := table.stored_kind(j)) == OTHER
                or (kind == DATE and stored in (NUMBER, FLAG))
                or (kind in (NUMBER, FLAG) and stored == DATE)
            ):
                raise ValueError(
                    f"{table.label}: column {name!r} holds {'another kind of value' if stored == OTHER else stored + 's'}, not {kind.replace(CATEGORY, 'level')}s"
                )
            if kind == NUMBER and stored in (None, CATEGORY):
                is_plain = are_plain(sample := table.sample(j))
                (plain if is_plain else others).append(sample)
                self.units[j] = self._unit(name, "" if is_plain else numbers.commonest_unit(sample))
        self.style = self._style(plain, others)
        as_text = {
            j for j, column in zip(self.places, columns, strict=True) if column.kind != NUMBER
        }
        self.numeric = {
            j for j, unit in self.units.items() if self.style.decimal and not unit
        } - as_text

    def _style(self, plain: list[list[str]], others: list[list[str]]) -> numbers.Style:
        table = self.table
        style, is_remembered = numbers.find_style(plain, others, table.separator, self.reading)
        if table.decimal and style.decimal != table.decimal:
            return numbers.Style(table.decimal)
        if is_remembered and any(
            "." in cell or "," in cell for cells in plain + others for cell in cells
        ):
            table.notes[
                f"read its numbers as the fit's were, with {style.decimal!r} as the decimal mark"
            ] = None
        if (plain or others) and style.decimal:
            self.spelling.style = self.spelling.style or style
        return style

    def _unit(self, name: str, found: str | None) -> str:
        spelling = self.spelling
        before = spelling.units.get(name, spelling.fitted_units.get(name))
        if found is None:
            return before or ""
        is_new_data = name not in spelling.units and not found
        if (
            before is not None
            and found != before
            and not is_new_data
            and ((found and before) or numbers.PERCENT in (found, before))
        ):
            raise ValueError(
                f"{self.table.label}: column {name!r} is in {found or 'plain numbers'}, but was in "
                f"{before or 'plain numbers'} before; give it in one currency or unit"
            )
        spelling.units[name] = found or spelling.units.get(name, "")
        if (unit := found or before) == numbers.PERCENT:
            spelling.notes[f"column {name!r} is in %, taken as written: 5% is 5"] = None
        elif unit:
            spelling.notes[f"column {name!r} is in {unit}"] = None
        return found or (before if before != numbers.PERCENT else "") or ""

    @cached_property
    def _missing_numbers(self) -> list[float]:
        """Such as --na -999, which also means -999.0."""
        values = []
        for word in self.reading.listed("na"):
            with suppress(ValueError):
                values.append(float(word))
        return values

    def _refuse(self, column: Column, cells: Any, where: Array, cause: Any) -> NoReturn:
        row = int(where.argmax())
        text = str(cells[row].as_py())
        cause = cause if isinstance(cause, str) else cause(text)
        raise ValueError(
            f"{self.table.place(self.row + row)}: column {column.name!r} has {text[:60]!r}, {cause}"
        )

    def _date_order(self, column: Column, j: int) -> str | None:
        """Reads on until some date shows whether days or months come first."""
        if column.name not in self.orders:
            texts = (
                text
                for chunk in self.table.chunks([j])
                for text in chunk.cells[0].unique().to_pylist()
            )
            order = next(filter(None, (dates.order_shown_by(tidy(text)) for text in texts)), None)
            known = self.reading.fitted.get("date_orders", {}) | self.spelling.date_orders
            if not order and (order := known.get(column.name)):
                self.table.notes[
                    f"read the dates of {column.name!r} with the {order}, as those before were"
                ] = None
            if order:
                self.spelling.date_orders.setdefault(column.name, order)
            self.orders[column.name] = order
        return self.orders[column.name]

    def _date(self, column: Column, j: int, text: str) -> float:
        order, given = partial(self._date_order, column, j), self.reading.strptime_format
        try:
            return dates.read_date(text, given, order)
        except dates.NotADate:
            fitted = "" if given else self.reading.fitted.get("date_format")
            if not fitted or (days := dates.by_format(text, fitted)) is None:
                raise
            self.table.notes[
                f"read the dates of {column.name!r} as {fitted}, as the fit's were"
            ] = None
            return days

    def _by_distinct_cell(self, column: Column, j: int, cells: Any) -> Array:
        """Dates and flags."""
        text = pc.utf8_trim(cells, PADDING)
        text = pc.if_else(
            numbers.missing_cells(text, self.reading.missing), pa.scalar(None, text.type), text
        )
        if (
            column.kind == DATE
            and not self.reading.date_format
            and (days := dates.iso_days(text)) is not None
        ):
            return days
        encoded, values = text.dictionary_encode(), []
        codes = encoded.indices.fill_null(-1).to_numpy()
        for code, cell in enumerate(encoded.dictionary.to_pylist()):
            try:
                values.append(
                    self._date(column, j, cell) if column.kind == DATE else _FLAGS[cell.lower()]
                )
            except (dates.NotADate, KeyError) as error:
                self._refuse(
                    column,
                    cells,
                    codes == code,
                    error.args[0] if column.kind == DATE else "which is neither true nor false",
                )
        return np.array([*values, np.nan])[codes]

    def _from_text(self, column: Column, j: int, cells: Any) -> Array:
        if column.kind != NUMBER:
            return self._by_distinct_cell(column, j, cells)
        unit = self.units.get(j, "")
        found = numbers.read_numbers(cells, self.style, unit, self.reading.missing)
        if found.strays is not None:
            self._refuse(
                column,
                cells,
                found.strays,
                partial(numbers.describe_stray, unit=unit, is_feature=column.name in self.features),
            )
        if found.has_brackets:
            self.spelling.notes[f"column {column.name!r}: read numbers in brackets as negative"] = (
                None
            )
        return found.values

    def _values(self, column: Column, j: int, cells: Any) -> tuple[Array, Array | None]:
        """Stored types stay: they say how far each value was rounded."""
        absent = None
        if cells.type == pa.float64():
            values = _in_one_piece(cells).to_numpy(zero_copy_only=False)
        else:
            cells = _in_one_piece(cells)
            cells = (
                _in_one_piece(cells.dictionary_decode())
                if pa.types.is_dictionary(cells.type)
                else cells
            )
            if is_text(cells.type):
                values = self._from_text(column, j, cells)
            elif column.kind == DATE:
                values = dates.days_of(cells)
            else:
                cells = cells.cast(pa.float64()) if pa.types.is_decimal(cells.type) else cells
                if cells.null_count and not pa.types.is_floating(cells.type):
                    absent = cells.is_null().to_numpy(zero_copy_only=False)
                    cells = cells.fill_null(pa.scalar(0).cast(cells.type))
                values = cells.to_numpy(zero_copy_only=False)
                values = (
                    values.astype(np.float32)
                    if values.dtype == np.float16 and not self._missing_numbers
                    else values
                )
        if self._missing_numbers and column.kind == NUMBER:
            listed = np.isin(
                values,
                np.array(self._missing_numbers, values.dtype if values.dtype.kind == "f" else None),
            )
            absent = listed if absent is None else absent | listed
            values = values.astype(np.float32) if values.dtype == np.float16 else values
        if values.dtype.kind == "f" and not np.isfinite(values.sum()):
            absent = np.isnan(values) if absent is None else absent | np.isnan(values)
            if (infinite := np.isinf(values) & ~absent).any():
                self._refuse(
                    column, cells, infinite, "which is infinite; mend it, or give it to --na"
                )
        return values, absent

    @np.errstate(over="ignore", invalid="ignore")
    def _decode(self, chunk: Chunk) -> Batch:
        first, table, absent = self.row, self.table, {}
        batch = Batch({}, {}, chunk.n_rows, lambda row: table.place(first + row))
        for column, j, cells in zip(self.columns, self.places, chunk.cells, strict=False):
            if column.kind == CATEGORY:
                labels = batch.labels[column.name,] = read_levels(
                    _in_one_piece(cells), self.reading.missing_levels
                )
                gaps = labels.codes < 0 if labels.codes.min() < 0 else None
                if gaps is not None and not self.spelling.has_missing_words:
                    words = _in_one_piece(cells).filter(gaps).unique().to_pylist()
                    self.spelling.has_missing_words = any(
                        isinstance(w, str)
                        and tidy(w).isalpha()
                        and tidy(w).lower() not in ("nan", "null")
                        for w in words
                    )
            else:
                batch.numbers[column.name], gaps = self._values(column, j, cells)
            if gaps is not None:
                absent[column.name] = gaps | absent.get(column.name, False)
        return batch.without(absent)

    def _is_total(self, footer: list[str]) -> bool:
        """Whether some number in it, other than zero, is the sum of those above it."""
        table = self.table
        if table not in self.spelling.totals:
            places = [
                j for j, cell in enumerate(footer[: len(table.names)]) if is_number(tidy(cell))
            ]
            samples, totals = [table.sample(j) for j in places], np.zeros((2, len(places)))
            style = numbers.find_style([], samples, table.separator, self.reading)[0]
            units = [numbers.commonest_unit(sample) or "" for sample in samples]
            for chunk in table.chunks(places):
                for k, cells in enumerate(chunk.cells):
                    found = numbers.read_numbers(
                        _in_one_piece(cells), style, units[k], self.reading.missing
                    )
                    totals[int(chunk.footer is not None), k] += np.nansum(found.values)
            is_sum = (abs(totals[0] - totals[1]) <= TOTAL_TOLERANCE * abs(totals[1])) & (
                totals[1] != 0
            )
            self.spelling.totals[table] = bool(is_sum.any())
            outcome = (
                "and holds the sums, so it is left out"
                if is_sum.any()
                else "but holds no sums, so it counts as data"
            )
            table.notes[f"the last row is labelled as a total {outcome}"] = None
        return self.spelling.totals[table]

    def levels(self) -> Iterator[list[Labels]]:
        for chunk in self.table.chunks(self.places):
            if not (chunk.footer and self._is_total(chunk.footer)):
                yield [
                    read_levels(_in_one_piece(cells), self.reading.missing_levels)
                    for cells in chunk.cells
                ]

    def batches(self, verbatim: list[int]) -> Iterator[Batch]:
        self.row = 0
        places, numeric = self.places + verbatim, self.numeric - set(verbatim)
        for chunk in self.table.chunks(places, numeric, self.style.decimal or "."):
            if chunk.footer and self._is_total(chunk.footer):
                blank = chunk._replace(cells=[pa.nulls(1, pa.string())] * len(places))
                batch = (
                    self._decode(blank)
                    .take(np.arange(0))
                    ._replace(incomplete=0, missing=Batch._field_defaults["missing"])
                )
            else:
                batch = self._decode(chunk)
            yield batch._replace(verbatim=chunk.cells[len(self.places) :]) if verbatim else batch
            self.row += chunk.n_rows
