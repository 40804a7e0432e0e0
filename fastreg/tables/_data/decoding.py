"""One table's cells as checked numbers and codes."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from fastreg._base.types import Array
from fastreg._design.batch import Batch
from fastreg._design.columns import CATEGORY, DATE, FLAG, NUMBER, Column
from fastreg._inputs.labels import Labels
from fastreg.tables._cells import dates, numbers
from fastreg.tables._cells.levels import has_words, read_levels
from fastreg.tables._cells.spelling import are_plain
from fastreg.tables._cells.stored import are_among, decoded, in_one_piece, is_text, stored_values
from fastreg.tables._data.conventions import Conventions, Samples
from fastreg.tables._data.footers import is_total
from fastreg.tables._formats.table import OTHER, SCALAR, Chunk, Table

_FLAGS = {"true": 1, "t": 1, "yes": 1, "y": 1, "1": 1, "false": 0, "f": 0, "no": 0, "n": 0, "0": 0}


def _check_kind(table: Table, column: Column, stored: str | None) -> None:
    clashes = {DATE: (NUMBER, FLAG, SCALAR), CATEGORY: ()}.get(column.kind, (DATE, SCALAR))
    if stored == OTHER or stored in clashes:
        is_usual = stored in (NUMBER, FLAG, DATE)
        held = f"{stored}s, not {column.kind}s" if is_usual else "neither numbers, dates nor text"
        raise ValueError(f"{table.label}: column {column.name!r} holds {held}")


class Decoder:
    """`features` could be taken as categories instead, so that advice is true of them."""

    def __init__(
        self,
        table: Table,
        columns: list[Column],
        conventions: Conventions,
        features: frozenset[str],
    ) -> None:
        self.table = table
        self.columns = columns
        self.conventions = conventions
        self.features = features
        self.reading = table.reading
        self.row = 0
        self.places = [table.find(column.name) for column in columns]
        self.units: dict[str, str] = {}
        plain = Samples()
        others = Samples()
        numeric = set[int]()
        as_text = set[int]()
        for j, column in zip(self.places, columns, strict=True):
            _check_kind(table, column, stored := table.stored_kind(j))
            if column.kind != NUMBER or stored not in (None, CATEGORY):
                as_text.add(j)
                continue
            is_plain = are_plain(sample := table.sample(j))
            (plain if is_plain else others).append(sample)
            found = "" if is_plain else numbers.commonest_unit(sample)
            self.units[column.name] = conventions.unit_of(table, column.name, found)
            (as_text if self.units[column.name] else numeric).add(j)
        self.style = conventions.style_of(table, plain, others)
        self.numeric = numeric - as_text if self.style.decimal else set()

    def _refusal(self, column: Column, cells: Any, row: int, cause: str) -> ValueError:
        text = str(cells[row].as_py())[:60]
        place = self.table.place(self.row + row)
        return ValueError(f"{place}: column {column.name!r} has {text!r}, {cause}")

    def _dates_or_flags(self, column: Column, cells: Any) -> Array:
        text = numbers.trimmed(cells, self.reading.missing)
        is_date = column.kind == DATE
        if is_date and not self.reading.date_format and (days := dates.iso_days(text)) is not None:
            return days
        encoded = text.dictionary_encode()
        values = []
        codes = encoded.indices.fill_null(-1).to_numpy()
        for code, cell in enumerate(encoded.dictionary.to_pylist()):
            try:
                values.append(
                    self.conventions.read_date(self.table, column.name, cell)
                    if is_date
                    else _FLAGS[cell.lower()]
                )
            except (dates.NotADate, KeyError) as error:
                cause = error.args[0] if is_date else "which is neither true nor false"
                raise self._refusal(column, cells, int((codes == code).argmax()), cause) from None
        return np.array([*values, np.nan])[codes]

    def _numbers(self, column: Column, cells: Any) -> Array:
        unit = self.units.get(column.name, "")
        found = numbers.read_numbers(cells, self.style, unit, self.reading.missing)
        if found.strays is not None:
            row = int(found.strays.argmax())
            cause = numbers.describe_stray(cells[row].as_py(), unit, column.name in self.features)
            raise self._refusal(column, cells, row, cause)
        if found.has_brackets:
            self.conventions.notes[f"column {column.name!r}: numbers in brackets are negative"] = (
                None
            )
        return found.values

    def _values(self, column: Column, cells: Any) -> tuple[Array, Array | None]:
        """And which of them are missing."""
        absent = None
        listed = self.conventions.missing_numbers
        if cells.type == pa.float64():
            values = cells.to_numpy(zero_copy_only=False)
        elif is_text((cells := decoded(cells)).type):
            values = (self._numbers if column.kind == NUMBER else self._dates_or_flags)(
                column, cells
            )
        else:
            values, absent = stored_values(cells)
        if listed and column.kind == NUMBER:
            absent = are_among(values, listed) | (False if absent is None else absent)
        if values.dtype.kind == "f" and not np.isfinite(values.sum()):
            absent = np.isnan(values) | (False if absent is None else absent)
            if (infinite := np.isinf(values) & ~absent).any():
                cause = "which is infinite; mend it, or give it to --na"
                raise self._refusal(column, cells, int(infinite.argmax()), cause)
        # A kernel reads no narrower type.
        return values.astype(np.float32) if values.dtype == np.float16 else values, absent

    def _labels(self, cells: Any) -> tuple[Labels, Array | None]:
        labels = read_levels(cells := in_one_piece(cells), self.reading.missing_levels)
        if labels.codes.min() >= 0:
            return labels, None
        self.conventions.has_missing_words |= has_words(cells.filter(pa.array(labels.codes < 0)))
        return labels, labels.codes < 0

    @np.errstate(over="ignore", invalid="ignore")
    def _decode(self, chunk: Chunk) -> Batch:
        first = self.row
        table = self.table
        absent = dict[str, Array]()
        batch = Batch({}, {}, chunk.n_rows, lambda row: table.place(first + row))
        for column, cells in zip(self.columns, chunk.cells, strict=False):
            if column.kind == CATEGORY:
                batch.labels[column.name,], gaps = self._labels(cells)
            else:
                batch.numbers[column.name], gaps = self._values(column, cells)
            if gaps is not None:
                absent[column.name] = gaps | absent.get(column.name, False)
        return batch.without(absent)

    def levels(self) -> Iterator[list[Labels]]:
        for chunk in self.table.chunks(self.places):
            if not is_total(self.table, chunk):
                yield [self._labels(cells)[0] for cells in chunk.cells]

    def batches(self, verbatim: list[int]) -> Iterator[Batch]:
        """A row of totals keeps its place, but has no values and is not counted as incomplete."""
        places = self.places + verbatim
        numeric = self.numeric - set(verbatim)
        for chunk in self.table.chunks(places, numeric, self.style.decimal or "."):
            if is_total(self.table, chunk):
                blank = self._decode(Chunk([pa.nulls(1)] * len(places), 1)).take(np.arange(0))
                batch = blank._replace(incomplete=0, missing=Counter())
            else:
                batch = self._decode(chunk)
            yield batch._replace(verbatim=chunk.cells[len(self.places) :]) if verbatim else batch
            self.row += chunk.n_rows
