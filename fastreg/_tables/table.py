"""A source of rows, whatever its format: the names of its columns, and their cells in chunks."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastreg._formula.variables import Variable
from fastreg._inputs.columns import (
    CATEGORY,
    DATE,
    FLAG,
    NUMBER,
    Column,
    ColumnRequest,
    Numbers,
    Order,
    as_levels,
    kind_of,
)
from fastreg._inputs.decoding import decode
from fastreg._levels.calendars import Calendar
from fastreg._levels.levels import Levels, either, recoded
from fastreg._tables.column_names import Key, Names
from fastreg._tables.read_options import ReadOptions

_PLURALS = {NUMBER: "numbers", FLAG: "booleans", DATE: "dates", CATEGORY: "text or categories"}


class Chunk(NamedTuple):
    cells: list[Any]  # For each column that was asked for: an Arrow array, or a decoded column.
    n_rows: int
    is_below: bool = False  # These are a total or notes. They keep their place, but are no data.


class Note(str):
    """What a model keeps of a note. Only the log has it `in_full`, with paths and cells."""

    in_full: str

    def __new__(cls, text: str, in_full: str) -> "Note":
        note = super().__new__(cls, text)
        note.in_full = in_full
        return note


def in_full(note: str) -> str:
    return note.in_full if isinstance(note, Note) else note


class Table:
    is_text = False  # Its cells are spelled. Any other table is taken as it is typed.
    is_empty = False
    is_one_file = False
    has_fixed_order = True  # Each read gives the rows in one order, which the caller knows.
    runs_once = False  # A second read might give other rows.
    headerless = False
    n_rows: int | None = None  # if that is known before they are read

    def __init__(self, reading: ReadOptions, label: str, names: list[str]) -> None:
        self.reading = reading
        self.backend = reading.kernels()
        self.label = label
        self.names = names
        self.index = Names(names, label)
        self.notes: dict[str, str] = {}  # Each is kept once, however often the rows are read.

    def note(self, text: str, detail: str = "") -> None:
        """Note something. A `detail`, such as a cell's text, is logged and never stored."""
        self.notes.setdefault(text, detail)

    def has(self, name: str) -> bool:
        return bool(self.index.matches(name))

    def find(self, key: Key) -> int:
        return self.index.find(key)

    def is_index(self, j: int) -> bool:
        """Return whether the format marks it as the rows' labels."""
        return False

    def order(self, j: int) -> Order | None:
        """Return what the format says of the order of a categorical's categories."""
        return None

    def arrow_type(self, j: int) -> Any:
        """Return the type of a column that is copied as it is."""
        import pyarrow as pa

        return pa.string()

    def hold(self, names: list[str]) -> None:
        """Make sure that these columns can be read several times."""

    def step_of(self, j: int) -> Calendar | None:
        """Return the frequency of a column of periods, which are read as their first days."""
        return None

    def as_number(self, j: int, column: Column) -> Column:
        """Return a column as it serves for a term."""
        return column

    def typed_column(self, j: int, as_levels: bool = False) -> Column:
        """Return a column of this one's type, which need have no rows."""
        raise NotImplementedError

    def chunks(self, places: list[int], are_levels: list[bool]) -> Iterator[Chunk]:
        """Yield every row, in order. Columns beyond those of `are_levels` are only copied."""
        raise NotImplementedError

    def place(self, row: int) -> str:
        return f"{self.label}, data row {row + 1:,}"


def as_numbers(column: Column, name: str, kind: str) -> Numbers:
    """Return a column as the numbers or the dates that a variable of this kind needs."""
    if isinstance(column, Levels):
        if not column.size:
            return Numbers(np.full(len(column), np.nan))
        if kind == DATE and column.values.is_text:  # It is ISO text, as in a dict of scalars.
            instants = np.array([*column.values.array, "NaT"], "datetime64[us]")
            return Numbers(instants[column.codes])
    elif (kind_of(column) == DATE) == (kind == DATE) or np.isnan(column.readable()).all():
        return column
    raise ValueError(f"column {name!r} holds {_PLURALS[kind_of(column)]}, not {kind}s")


def without_listed(column: Numbers, listed: list[float]) -> Numbers:
    """Return numbers in which these are missing, as the column's own dtype would round them."""
    values = column.values
    if not listed or values.dtype.kind not in "iuf":
        return column
    is_listed = np.isin(
        values, np.array(listed, values.dtype if values.dtype.kind == "f" else None)
    )
    return Numbers(values, either(column.nulls, is_listed))


def without_levels(levels: Levels, is_dropped: Any) -> Levels:
    """Return the same rows, in which some levels have become missing values."""
    if not np.any(is_dropped):
        return levels
    is_kept = ~np.asarray(is_dropped)
    places = np.where(is_kept, np.cumsum(is_kept) - 1, -1)
    return Levels(
        [levels.values.take(is_kept)], recoded(levels.codes, places), backend=levels.backend
    )


class Reader:
    """It makes typed columns of a table's cells, each of which is taken as it is."""

    def __init__(self, table: Table, variables: list[Variable]) -> None:
        self.table = table
        self.variables = variables
        self.reading = table.reading
        self.backend = table.backend
        self.places = [table.find(variable.name) for variable in variables]

    def chunks(self, verbatim: list[int]) -> Iterator[Chunk]:
        """Yield the variables' cells, and then those of some more columns as they are written."""
        are_levels = [variable.kind == CATEGORY for variable in self.variables]
        return self.table.chunks(self.places + verbatim, are_levels)

    def _decoded(self, k: int, cells: Any, are_levels: bool) -> Column:
        if isinstance(cells, Numbers | Levels):
            return cells
        request = ColumnRequest(self.variables[k].name, self.backend, are_levels)
        return decode(cells, request, self.table.order(self.places[k]))

    def numbers(self, k: int, cells: Any, row: int) -> Numbers:
        """Return a variable's numbers. The first of the cells is in this row of the table."""
        name, kind, _ = self.variables[k]
        decoded = self._decoded(k, cells, False)
        if kind != DATE:
            decoded = self.table.as_number(self.places[k], decoded)
        column = as_numbers(decoded, name, kind)
        return without_listed(column, self.reading.missing_numbers)

    def levels(self, k: int, cells: Any) -> Levels:
        column = self._decoded(k, cells, True)
        if isinstance(column, Numbers):
            column = without_listed(column, self.reading.missing_numbers)
        levels = as_levels(column, self.backend)
        if not (words := self.reading.listed_missing):
            return levels
        names = levels.values.spelled()
        return without_levels(levels, [name.strip().lower() in words for name in names])

    def unsettled_levels(self, k: int, cells: Any) -> Levels:
        """Return levels that are only to be counted, so that nothing ambiguous is refused."""
        return self.levels(k, cells)

    def distinct_levels(self, k: int, parts: list[Any]) -> Levels:
        """Return the levels of all the cells that a whole column has, given as Arrow's arrays."""
        import pyarrow as pa

        return self.levels(k, pa.chunked_array(parts))
