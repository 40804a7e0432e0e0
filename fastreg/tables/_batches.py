"""Tables as checked NumPy columns, a batch at a time."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from fastreg._base.types import Array
from fastreg._design.columns import CATEGORY, DATE, FLAG, NUMBER, Column, terms_of
from fastreg._inputs.argument import Argument
from fastreg._inputs.arrays import from_array
from fastreg._inputs.schema import list_names
from fastreg.tables._cells import dates, numbers
from fastreg.tables._cells.levels import Codes
from fastreg.tables._reading import Reading, tidy
from fastreg.tables._survey import stored_kind
from fastreg.tables._table import Table


class Batch(NamedTuple):
    values: list[Array]  # of the complete rows: numbers, or codes of levels
    complete: Array  # for each row that was read
    missing: list[int]  # by column


def _expression(table: Table, j: int, column: Column, style: numbers.Style) -> str:
    stored = stored_kind(table, j)
    if column.kind == CATEGORY:
        return table.text_sql(j)
    if table.is_text(j) or stored is None:
        if column.kind == FLAG:
            flag = f"CAST(TRY_CAST({numbers.trimmed_sql(j)} AS BOOLEAN) AS DOUBLE)"
            return f"CASE WHEN {numbers.is_missing_sql(j)} THEN 'nan'::DOUBLE ELSE {flag} END"
        return dates.date_sql(table, j) if column.kind == DATE else numbers.number_sql(j, style)
    if stored == column.kind == DATE:
        return dates.days_sql(f"c{j}")
    if column.kind == DATE or stored not in (NUMBER, FLAG):
        raise ValueError(
            f"{table.label}: column {column.name!r} holds {table.types[j]}, not {column.kind}s"
        )
    # Stored types stay: they say how far each value was rounded.
    return f"CAST(c{j} AS DOUBLE)" if pa.types.is_decimal(table.types[j]) else f"c{j}"


def _missing_numbers(reading: Reading) -> list[float]:
    """Such as --na -999, which also means -999.0."""
    values = []
    for word in reading.missing - {"nan"}:
        with suppress(ValueError):
            values.append(float(word))
    return values


class _Decoder:
    def __init__(self, table: Table, columns: list[Column], weights: Column | None) -> None:
        self.table, self.columns, self.weights, self.row = table, columns, weights, 0
        self.places = [table.find(column.name) for column in columns]
        pairs = list(zip(self.places, columns, strict=True))
        spelled = [j for j, column in pairs if column.kind == NUMBER and table.is_text(j)]
        style = numbers.find_style(table, spelled) if spelled else numbers.Style(".")
        self.expressions = [_expression(table, j, column, style) for j, column in pairs]
        are_plain = [
            j for j in spelled if style == numbers.Style(".") and numbers.are_plain(table.sample[j])
        ]
        self.plain = {i: j for i, j in enumerate(self.places) if j in are_plain}
        self.codes = [Codes(column.levels, table.engine.reading.missing) for column in columns]
        self.missing_numbers = _missing_numbers(table.engine.reading)

    def _refuse(self, i: int, wrong: Array, cause: str | None) -> NoReturn:
        row, j = self.row + int(wrong.argmax()), self.places[i]
        text = tidy(self.table.cell(row, j))
        if cause is None:
            is_date = self.columns[i].kind == DATE
            cause = dates.STRAY if is_date else numbers.describe_stray(text)
        raise ValueError(f"{self.table.place(row, j)} has {text[:60]!r}, {cause}")

    def _levels(self, i: int, cells: Any) -> tuple[Array, Array | None]:
        encoded = cells.dictionary_encode(null_encoding="encode")
        known = np.array([self.codes[i].of(text) for text in encoded.dictionary.to_pylist()], int)
        codes = known[encoded.indices.to_numpy()]
        if Codes.UNSEEN in known:
            cause = f"which the fit never saw; its levels are {list_names(self.columns[i].levels)}"
            self._refuse(i, codes == Codes.UNSEEN, cause)
        return codes, codes == Codes.MISSING if Codes.MISSING in known else None

    def _values(self, i: int, cells: Any) -> tuple[Array, Array | None]:
        absent = None
        if cells.null_count:
            absent = cells.is_null().to_numpy(zero_copy_only=False)
            if self.table.is_text(self.places[i]):
                self._refuse(i, absent, None)
            cells = cells.fill_null(pa.scalar(0).cast(cells.type))
        values = cells.to_numpy(zero_copy_only=False)
        if self.missing_numbers and self.columns[i].kind == NUMBER:
            listed = np.isin(values, self.missing_numbers)
            absent = listed if absent is None else absent | listed
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            absent = np.isnan(values) if absent is None else absent | np.isnan(values)
            if (infinite := np.isinf(values) & ~absent).any():
                self._refuse(i, infinite, "which is infinite; mend it, or give it to --na")
        if self.columns[i] is self.weights:
            negative = values < 0 if absent is None else (values < 0) & ~absent
            if negative.any():
                self._refuse(i, negative, "but a weight cannot be negative")
        return values, absent

    def decode(self, batch: Any) -> Batch:
        complete, values, missing = np.ones(len(batch), bool), [], []
        for i, (column, cells) in enumerate(zip(self.columns, batch.columns, strict=True)):
            decoded, absent = (self._levels if column.kind == CATEGORY else self._values)(i, cells)
            values.append(decoded)
            missing.append(0 if absent is None else int(absent.sum()))
            if absent is not None:
                complete &= ~absent
        self.row += len(batch)
        return Batch([v[complete] for v in values] if any(missing) else values, complete, missing)


def read_batches(
    tables: list[Table], columns: list[Column], weights: Column | None = None
) -> Iterator[Batch]:
    """`weights` is the one of `columns` that must not be negative."""
    quiet, width = not tables[0].engine.reading.progress, len(terms_of(columns))
    with tqdm(unit=" rows", unit_scale=True, leave=False, disable=quiet) as bar:
        for table in tables:
            decoder = _Decoder(table, columns, weights)
            for batch in table.batches(decoder.expressions, width, decoder.plain):
                yield decoder.decode(batch)
                bar.update(len(batch))


def to_features(columns: list[Column], values: list[Array]) -> Argument:
    """Numbers where they lie, and an indicator for each level but the first."""
    parts = [
        from_array("X", (np.arange(1, len(c.levels))[:, None] == v).T if c.kind == CATEGORY else v)
        for c, v in zip(columns, values, strict=False)
    ]
    epsilon = [eps for part in parts for eps in part.epsilon]
    return Argument("X", [part.parts[0] for part in parts], epsilon, 2, tuple(terms_of(columns)))
