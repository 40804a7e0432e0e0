"""One source of cells, whatever its format."""

from collections.abc import Iterator, Set
from typing import Any, NamedTuple

from fastreg._inputs.columns import Order
from fastreg._io.column_names import Key, Names
from fastreg._io.read_options import ReadOptions

SAMPLE_ROWS = 2048
SAMPLE_CELLS = 200_000
# Further kinds of stored column. A duration is a number of days, and a scalar can only be a level.
SPAN = "duration"
SCALAR = "scalar"
OTHER = "other"


class Chunk(NamedTuple):
    cells: list[Any]  # an Arrow array, in one piece or several, for each column that was asked for
    n_rows: int
    footer: list[str] | None = None  # all the cells of a last row that may hold the sums
    is_note: bool = False  # These are lines below the table.


class Table:
    separator: str | None = None
    headerless = False
    may_hide_percent = False  # A cell that shows 5% may hold 0.05.
    is_empty = False
    is_typed = False  # Its columns have types of their own, so its text is meant as text.
    ends_in_total: bool | None = None  # until that has been checked
    decimal: str | None = None  # the mark, if the format itself settles it

    def __init__(self, reading: ReadOptions, label: str, names: list[str]) -> None:
        self.reading = reading
        self.label = label
        self.names = names
        self.index = Names(names, label)
        self.notes: dict[str, None] = {}  # Each is kept once, however often the rows are read.

    def note(self, text: str) -> None:
        self.notes[text] = None

    def find(self, key: Key) -> int:
        return self.index.find(key)

    def stored_kind(self, j: int) -> str | None:
        """Return a column's kind, or None for text, which could be anything."""
        return None

    def is_index(self, j: int) -> bool:
        """Return whether the format marks it as the rows' labels."""
        return False

    def order(self, j: int) -> Order | None:
        """Return what the format says of the order of a categorical's categories."""
        return None

    def sample(self, j: int) -> list[str]:
        """Return the first cells of a column of text."""
        raise NotImplementedError

    def chunks(
        self, places: list[int], numeric: Set[int] = frozenset(), decimal: str = "."
    ) -> Iterator[Chunk]:
        """Every row, in order. Plain text in the `numeric` columns may come as float64."""
        raise NotImplementedError

    def place(self, row: int) -> str:
        return f"{self.label}, data row {row + 1:,}"


def sample_rows(width: int) -> int:
    return min(max(SAMPLE_CELLS // max(width, 1), 128), SAMPLE_ROWS)
