"""One table's cells become batches of typed columns."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from fastreg._base.types import Array
from fastreg._formula.variables import Variable
from fastreg._inputs.arrow_columns import (
    dictionary_of,
    from_arrow,
    in_one_piece,
    is_text,
    without_dictionary,
)
from fastreg._inputs.batch import Batch, complete_rows
from fastreg._inputs.columns import CATEGORY, DATE, FLAG, NUMBER, Column, ColumnRequest, Numbers
from fastreg._io.cells import dates, numbers
from fastreg._io.cells.categories import has_words, text_levels, typed_levels
from fastreg._io.cells.numbers import Style
from fastreg._io.cells.patterns import are_plain
from fastreg._io.file_conventions import FileConventions, Samples
from fastreg._io.footers import is_below_table
from fastreg._io.formats.table import OTHER, SAMPLE_ROWS, SCALAR, SPAN, Chunk, Table
from fastreg._io.level_reader import LevelReader
from fastreg._io.read_options import tidy
from fastreg._levels.levels import Levels, either

_FLAGS = {"true": 1, "t": 1, "yes": 1, "y": 1, "1": 1, "false": 0, "f": 0, "no": 0, "n": 0, "0": 0}
# For each kind of variable, the stored kinds that it cannot be read from.
_CLASHES = {
    NUMBER: (DATE, SCALAR, OTHER),
    FLAG: (DATE, SPAN, SCALAR, OTHER),
    DATE: (NUMBER, FLAG, SPAN, SCALAR, OTHER),
    CATEGORY: (OTHER,),
}


def _check_kind(table: Table, variable: Variable, stored: str | None) -> None:
    if stored in _CLASHES[variable.kind]:
        held = (
            "neither numbers, dates nor text"
            if stored in (SCALAR, OTHER)
            else f"{stored}s, not {variable.kind}s"
        )
        raise ValueError(f"{table.label}: column {variable.name!r} holds {held}")


def _are_among(values: Array, listed: list[float]) -> Array:
    """Return which values are listed, as their own dtype would round those that are."""
    return np.isin(values, np.array(listed, values.dtype if values.dtype.kind == "f" else None))


class Decoder:
    """`features` could be taken as categories instead, so advice to do that is true of them."""

    def __init__(
        self,
        table: Table,
        variables: list[Variable],
        conventions: FileConventions,
        features: frozenset[str],
    ) -> None:
        self.table = table
        self.variables = variables
        self.conventions = conventions
        self.features = features
        self.reading = table.reading
        self.backend = table.reading.kernels()
        self.row = 0
        self.places = [table.find(variable.name) for variable in variables]
        self.units: dict[str, str] = {}
        self.styles: dict[str, Style] = {}  # For columns whose first cells showed nothing.
        self.level_readers: dict[str, LevelReader] = {}
        plain: Samples = []
        others: Samples = []
        numeric: set[int] = set()
        as_text: set[int] = set()
        for j, variable in zip(self.places, variables, strict=True):
            stored = table.stored_kind(j)
            _check_kind(table, variable, stored)
            if variable.kind == CATEGORY and not table.is_typed:
                self.level_readers[variable.name] = LevelReader(
                    table, j, variable.name, conventions
                )
            if variable.kind != NUMBER or stored not in (None, CATEGORY):
                as_text.add(j)
                continue
            sample = table.sample(j)
            if are_plain(sample):
                plain.append(sample)
                found: str | None = ""
            else:
                others.append(sample)
                found = numbers.commonest_unit(sample)
            self.units[variable.name] = conventions.unit_of(table, variable.name, found)
            if self.units[variable.name]:
                as_text.add(j)
            else:
                numeric.add(j)
        self.style = conventions.style_of(table, plain, others)
        # Arrow may parse these columns as it reads them.
        self.numeric = numeric - as_text if self.style.decimal else set()

    def _refusal(self, name: str, cells: Any, row: int, cause: str) -> ValueError:
        text = str(cells[row].as_py())[:60]
        return ValueError(
            f"{self.table.place(self.row + row)}: column {name!r} has {text!r}, {cause}"
        )

    def _read_each(self, name: str, cells: Any, text: Any, read: Callable[[str], float]) -> Array:
        """Read each distinct text once. `read` raises NotADate with the cause of a failure."""
        distinct, codes = dictionary_of(text)
        values = []
        for code, cell in enumerate(distinct.to_pylist()):
            try:
                values.append(read(cell))
            except dates.NotADate as error:
                raise self._refusal(
                    name, cells, int((codes == code).argmax()), error.args[0]
                ) from None
            except KeyError:
                raise self._refusal(
                    name, cells, int((codes == code).argmax()), "which is neither true nor false"
                ) from None
        return np.array([*values, np.nan])[codes]

    def _read_text(self, variable: Variable, cells: Any) -> Array:
        name = variable.name
        if variable.kind == NUMBER:
            return self._read_numbers(name, cells)
        text = numbers.trimmed(cells, self.reading.missing)
        if variable.kind == FLAG:
            return self._read_each(name, cells, text, lambda cell: _FLAGS[cell.lower()])
        if not self.reading.date_format and (days := dates.iso_days(text)) is not None:
            return days
        return self._read_each(
            name, cells, text, partial(self.conventions.read_date, self.table, name)
        )

    def _learns_from(self, name: str, strays: Any) -> bool:
        """Take up a currency, or a mark between thousands, that the first cells did not show."""
        first_cells = self.table.sample(self.table.find(name))
        if name in self.styles or not all(
            re.fullmatch(r"-?[0-9]{0,3}(\.0+)?", tidy(cell)) for cell in first_cells
        ):
            return False
        sample = strays[:SAMPLE_ROWS].to_pylist()
        style = numbers.given_style(self.reading) or numbers.style_shown([], [sample]) or self.style
        if style.decimal != self.style.decimal and self.style.decimal:
            return False
        if (unit := numbers.commonest_unit(sample)) and unit != numbers.PERCENT:
            self.units[name] = self.conventions.unit_of(self.table, name, unit)
        self.styles[name] = style
        return True

    def _read_numbers(self, name: str, cells: Any) -> Array:
        unit = self.units.get(name, "")
        found = numbers.read_numbers(
            cells, self.styles.get(name, self.style), unit, self.reading.missing
        )
        if found.strays is not None and self._learns_from(
            name, cells.filter(pa.array(found.strays))
        ):
            return self._read_numbers(name, cells)
        if found.strays is not None:
            row = int(found.strays.argmax())
            cause = numbers.describe_stray(cells[row].as_py(), unit, name in self.features)
            raise self._refusal(name, cells, row, cause)
        if found.has_brackets:
            self.conventions.note_once(
                ("brackets", name), f"column {name!r}: numbers in brackets are negative"
            )
        return found.values

    def _numbers(self, variable: Variable, cells: Any) -> Numbers:
        if cells.type == pa.float64():
            column: Column = Numbers(cells.to_numpy(zero_copy_only=False))
        elif is_text(cells.type):
            column = Numbers(self._read_text(variable, without_dictionary(cells)))
        else:
            column = from_arrow(
                without_dictionary(cells), ColumnRequest(variable.name, self.backend, False)
            )
        if not isinstance(column, Numbers):
            raise ValueError(
                f"{self.table.label}: column {variable.name!r} holds no {variable.kind}s"
            )
        listed = self.conventions.missing_numbers
        if listed and variable.kind == NUMBER and column.values.dtype.kind in "biuf":
            return Numbers(column.values, either(column.nulls, _are_among(column.values, listed)))
        return column

    def levels_of(self, name: str, j: int, cells: Any) -> Levels:
        if isinstance(cells, Levels):
            return cells
        cells = in_one_piece(cells)
        words = self.reading.missing_levels
        if name in self.level_readers and is_text(cells.type):
            levels = text_levels(cells, words, self.level_readers[name], self.backend)
        else:
            levels = typed_levels(
                cells, words, ColumnRequest(name, self.backend, True), self.table.order(j)
            )
        if (missing := levels.missing()) is not None and has_words(cells.filter(pa.array(missing))):
            self.conventions.has_missing_words = True
        return levels

    def _decode(self, chunk: Chunk) -> Batch:
        first = self.row
        table = self.table
        columns: list[tuple[str, Column]] = []
        for variable, j, cells in zip(self.variables, self.places, chunk.cells, strict=False):
            if variable.kind == CATEGORY:
                columns.append((variable.name, self.levels_of(variable.name, j, cells)))
            else:
                columns.append((variable.name, self._numbers(variable, cells)))

        def describe_infinity(name: str, row: int) -> str:
            cell = chunk.cells[[each.name for each in self.variables].index(name)][row]
            return (
                f"column {name!r} has {str(cell.as_py())[:60]!r}, which is infinite; mend it, or "
                "give it to --na"
            )

        return complete_rows(
            columns,
            chunk.n_rows,
            lambda row: table.place(first + row),
            self.backend,
            describe_infinity,
        )

    def decode_each(self, chunks: Iterable[Chunk]) -> Iterator[Batch]:
        self.row = 0
        for chunk in chunks:
            yield self._decode(chunk)
            self.row += chunk.n_rows

    def levels(self) -> Iterator[list[Levels]]:
        """Yield each column's levels in every row, whether the row is complete or not."""
        names = [variable.name for variable in self.variables]
        for chunk in self.table.chunks(self.places):
            if not is_below_table(self.table, chunk):
                yield list(map(self.levels_of, names, self.places, chunk.cells))

    def batches(self, verbatim: list[int]) -> Iterator[Batch]:
        """Yield the rows.

        One below the table keeps its place, but has no values and is not counted as incomplete.
        """
        places = self.places + verbatim
        numeric = self.numeric - set(verbatim)
        for chunk in self.table.chunks(places, numeric, self.style.decimal or "."):
            if is_below_table(self.table, chunk):
                blank = self._decode(
                    Chunk([pa.nulls(chunk.n_rows)] * len(places), chunk.n_rows)
                ).take(np.arange(0))
                batch = blank._replace(incomplete=0, missing=Counter())
            else:
                batch = self._decode(chunk)
            yield batch._replace(verbatim=chunk.cells[len(self.places) :]) if verbatim else batch
            self.row += chunk.n_rows
