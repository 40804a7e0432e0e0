"""A text file's cells become typed columns."""

import re
from collections.abc import Callable, Iterator, Set
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from fastreg._base.types import Array
from fastreg._formula.variables import Variable
from fastreg._inputs.arrow_columns import dictionary_of, from_arrow, in_one_piece
from fastreg._inputs.columns import (
    CATEGORY,
    FLAG,
    NUMBER,
    Column,
    ColumnRequest,
    Numbers,
    nearest_to_decimals,
)
from fastreg._levels.levels import Levels, first_rows
from fastreg._tables.patterns import are_plain
from fastreg._tables.read_options import tidy
from fastreg._tables.table import Chunk, Reader, Table, without_listed
from fastreg._tables.text import dates, numbers
from fastreg._tables.text.file_conventions import FileConventions, Samples
from fastreg._tables.text.layout import SAMPLE_ROWS
from fastreg._tables.text.level_reader import LevelReader
from fastreg._tables.text.numbers import Style
from fastreg._tables.text.text_file import TextFile

_FLAGS = {"true": 1, "t": 1, "yes": 1, "y": 1, "1": 1, "false": 0, "f": 0, "no": 0, "n": 0, "0": 0}
_LONG_INTEGER = re.compile(r"(?m)^-?[0-9]{16,20}$")


def _has_long_integers(sample: list[str]) -> bool:
    text = "\n".join(sample)
    return "." not in text and bool(_LONG_INTEGER.search(text))


def _as_integers(text: Any) -> Any:
    """Return tidy text as integers, or None if some cell is none."""
    for kind in (pa.int64(), pa.uint64()):
        with suppress(pa.ArrowInvalid):
            return text.cast(kind)
    return None


def _hundredths(values: Array) -> Array:
    """Return percentages as the very floats that their decimals would be."""
    exact = nearest_to_decimals(values / 100, 12)
    if exact is None:
        return values / 100
    return np.where(np.isclose(exact, values / 100, rtol=1e-15, atol=0), exact, values / 100)


class Decoder(Reader):
    """`features` could be taken as categories instead, so advice to do that is true of them."""

    table: TextFile

    def __init__(
        self,
        table: TextFile,
        variables: list[Variable],
        conventions: FileConventions,
        features: Set[str],
    ) -> None:
        super().__init__(table, variables)
        self.conventions = conventions
        self.features = features
        self.row = 0
        self.units: dict[str, str] = {}
        self.styles: dict[str, Style] = {}  # For columns whose first cells showed nothing.
        self.long: set[str] = set()  # These hold integers that float64 would round.
        self.level_readers: dict[int, LevelReader] = {}
        plain: Samples = []
        others: Samples = []
        numeric: set[int] = set()
        as_text: set[int] = set()
        for k, (j, (name, kind, _)) in enumerate(zip(self.places, variables, strict=True)):
            if kind == CATEGORY:
                self.level_readers[k] = LevelReader(table, j, name, conventions)
            if kind != NUMBER:
                as_text.add(j)
                continue
            sample = table.sample(j)
            if are_plain(sample):
                plain.append(sample)
                found: str | None = ""
            else:
                others.append(sample)
                found = numbers.commonest_unit(sample)
            self.units[name] = conventions.unit_of(table, name, found)
            if _has_long_integers(sample):
                self.long.add(name)
            (as_text if self.units[name] or name in self.long else numeric).add(j)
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
        if unit == numbers.PERCENT and not self.conventions.whole_percent:
            return _hundredths(found.values)
        return found.values

    def numbers(self, k: int, cells: Any, row: int) -> Numbers:
        variable = self.variables[k]
        self.row = row
        column: Column | None = None
        if cells.type == pa.float64():
            column = Numbers(cells.to_numpy(zero_copy_only=False))
        elif variable.name in self.long:
            whole = _as_integers(numbers.trimmed(in_one_piece(cells), self.reading.missing))
            if whole is not None:
                column = from_arrow(whole, ColumnRequest(variable.name, self.backend, False))
        if not isinstance(column, Numbers):
            column = Numbers(self._read_text(variable, in_one_piece(cells)))
        is_number = variable.kind == NUMBER
        return without_listed(column, self.reading.missing_numbers) if is_number else column

    def levels(self, k: int, cells: Any) -> Levels:
        return self.level_readers[k].levels(cells)

    def unsettled_levels(self, k: int, cells: Any) -> Levels:
        self.level_readers[k].is_exact = True
        return self.levels(k, cells)

    def chunks(self, verbatim: list[int]) -> Iterator[Chunk]:
        """Yield the cells. Those below the table keep their rows, but have no values."""
        places = self.places + verbatim
        numeric = self.numeric - set(verbatim)
        for chunk in self.table.chunks(places, [], numeric, self.style.decimal or "."):
            if chunk.is_below:
                chunk.cells[: len(self.places)] = [pa.nulls(chunk.n_rows, pa.string())] * len(
                    self.places
                )
            yield chunk


class TextCells(TextFile):
    """The distinct texts of a typed column, as if they were a file's. Each is first in some row."""

    separator = ","
    is_sheet = False

    def __init__(self, owner: Table, name: str, texts: list[str], rows: Array) -> None:
        Table.__init__(self, owner.reading, owner.label, [name])
        self.owner = owner
        self.texts = texts
        self.first_rows = rows

    def sample(self, j: int) -> list[str]:
        return self.texts[:SAMPLE_ROWS]

    def chunks(self, *_: Any, **__: Any) -> Iterator[Chunk]:
        yield Chunk([pa.array(self.texts, pa.string())], len(self.texts))

    def place(self, row: int) -> str:
        return self.owner.place(int(self.first_rows[row]))


class _AsFitted(Reader):
    """New rows that are typed, for a model of text files. Where the model needs numbers or dates
    and the rows have text, that is read as its own files were.
    """

    def __init__(
        self, table: Table, variables: list[Variable], conventions: FileConventions
    ) -> None:
        super().__init__(table, variables)
        self.conventions = conventions

    def numbers(self, k: int, cells: Any, row: int) -> Numbers:
        column = self._decoded(k, cells, False)
        if not (isinstance(column, Levels) and column.size and column.values.is_text):
            return super().numbers(k, column, row)
        variable = self.variables[k]
        texts = column.values.spelled()
        file = TextCells(self.table, variable.name, texts, row + first_rows(column))
        decoder = Decoder(file, [variable], self.conventions, frozenset())
        values = decoder.numbers(0, pa.array(texts, pa.string()), 0).readable()
        return Numbers(np.append(values, np.nan)[column.codes])


def reader_of(
    table: Table,
    variables: list[Variable],
    conventions: FileConventions,
    features: Set[str],
) -> Reader:
    if not isinstance(table, TextFile):
        has_fit = conventions.reading.is_new
        return _AsFitted(table, variables, conventions) if has_fit else Reader(table, variables)
    return Decoder(table, variables, conventions, features)
