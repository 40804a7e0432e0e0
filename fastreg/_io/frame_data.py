"""A frame or a dict of columns, taken literally. A column that is not used is never touched."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Set
from functools import partial
from typing import Any

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._base import thresholds
from fastreg._base.types import Array
from fastreg._formula.variables import (
    AS_CATEGORY,
    AS_NUMBER,
    AS_TIME,
    Variable,
    named,
    no_such_column,
)
from fastreg._inputs.batch import Batch, complete_rows
from fastreg._inputs.checks import are_equal
from fastreg._inputs.columns import (
    CATEGORY,
    DATE,
    FLAG,
    NUMBER,
    Column,
    ColumnRequest,
    Numbers,
    as_levels,
    kind_of,
    repeated,
)
from fastreg._inputs.decoding import decode, library_of, open_frame
from fastreg._inputs.opening import partitions_of
from fastreg._inputs.source import Held, Source
from fastreg._io.data import ONE_READ, Access
from fastreg._levels.levels import Levels
from fastreg._levels.values import Values

LABEL = "the data"
# Rows to look at, in each of three places, before a column is taken to have no missing values.
SAMPLED_ROWS = 512


def is_frame(data: Any) -> bool:
    return isinstance(data, Mapping) or library_of(data) == "pandas" or open_frame(data) is not None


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


def _seems_complete(column: Column) -> bool:
    if isinstance(column, Levels):
        return True
    values = column.values
    if column.nulls is not None or values.dtype.kind != "f":
        return column.nulls is None
    middle = len(values) // 2
    pieces = values[:SAMPLED_ROWS], values[middle : middle + SAMPLED_ROWS], values[-SAMPLED_ROWS:]
    return not np.isnan(np.concatenate(pieces)).any()


class FrameData:
    is_literal = True
    is_streamed = False

    def __init__(self, frame: Any, backend: Backend) -> None:
        if library_of(frame) == "pandas" and hasattr(frame, "iloc") and frame.ndim == 1:
            frame = frame.to_dict()  # It is one row of a frame.
        self.backend = backend
        self.mapping = frame if isinstance(frame, Mapping) else None
        self.frame = None if self.mapping is not None else open_frame(frame)
        if self.frame is not None:
            self.keys = self.frame.names
        elif self.mapping is not None:
            self.keys = list(self.mapping)
        else:
            raise TypeError(
                f"data must be a frame, a dict of columns or files, not a {type(frame).__name__}"
            )
        self.places = {str(key): place for place, key in enumerate(self.keys)}
        self.name_counts = Counter(map(str, self.keys))
        self.decoded: dict[tuple[str, bool], Column] = {}
        self.first_index: tuple[str, Any] | None = None

    def usable_names(self) -> list[str]:
        return list(self.places)

    def has(self, name: str) -> bool:
        return name in self.places or name in self._index_names()

    def _index_names(self) -> list[str]:
        """Return the names in a pandas index, where a panel often keeps its unit and time."""
        if self.frame is None or self.frame.index is None:
            return []
        return list(self.frame.index.names)

    def name_of(self, key: str | int) -> str:
        return str(key)

    def has_missing_words(self) -> bool:
        return False

    def stored(self, name: str) -> Any:
        """Return a column in its own library's form."""
        if name not in self.places:
            if self.frame and self.frame.index is not None and name in self._index_names():
                return self.frame.index.get_level_values(name)
            raise no_such_column(LABEL, name, list(self.places))
        if self.name_counts[name] > 1:
            raise ValueError(
                f"{LABEL} has {self.name_counts[name]} columns named {name!r}; rename one"
            )
        if self.frame is not None:
            return self.frame.take(self.places[name])
        assert self.mapping is not None
        column = self.mapping[self.keys[self.places[name]]]
        if hasattr(column, "iloc"):
            self._check_index(name, column.index)
        return column

    def _check_index(self, name: str, index: Any) -> None:
        self.first_index = self.first_index or (name, index)
        first_name, first_index = self.first_index
        if not are_equal(first_index, index):
            raise ValueError(f"the indexes of {first_name!r} and {name!r} differ; align them")

    def column(self, name: str, is_category: bool = False) -> Column:
        """Return a column in the typed form, decoding it only the first time."""
        if (name, is_category) not in self.decoded:
            stored = self.stored(name)
            order = (
                self.frame.order(self.places[name]) if self.frame and name in self.places else None
            )
            self.decoded[name, is_category] = decode(
                stored, ColumnRequest(name, self.backend, is_category), order
            )
        return self.decoded[name, is_category]

    def variable(self, name: str, use: str) -> Variable:
        if use in (AS_CATEGORY, AS_TIME):
            self.column(name, True)
            return Variable(name, CATEGORY)
        kind = kind_of(self.column(name))
        if use == AS_NUMBER and kind == CATEGORY:
            raise ValueError(f"column {name!r} holds text or categories, where numbers are needed")
        if kind == CATEGORY:
            self.decoded.setdefault((name, True), self.column(name))
        return Variable(name, kind)

    def term_levels(self, name: str, values: Values, counts: Array, kept_apart: bool) -> Values:
        return named(values)

    def count_rows(self, lengths: dict[str, int]) -> int:
        """Return the count of rows, from some columns' lengths. A dict's scalars fill any count."""
        if self.frame is not None:
            return self.frame.n_rows
        lengths = lengths or {name: len(self.column(name)) for name in list(self.places)[:1]}
        names = {
            length: name
            for name, length in lengths.items()
            if length != 1 or np.ndim(self.stored(name))
        }
        if len(names) > 1:
            listing = ", ".join(f"{name!r} has {length:,}" for length, name in names.items())
            raise ValueError(f"the columns differ in length: {listing}")
        return next(iter(names), 1)

    def batch(self, variables: list[Variable], unchecked: Set[str] = frozenset()) -> Batch:
        columns: list[tuple[str, Column]] = []
        for name, kind, _ in variables:
            if kind == CATEGORY:
                columns.append((name, as_levels(self.column(name, True), self.backend)))
            else:
                columns.append((name, as_numbers(self.column(name), name, kind)))
        count = self.count_rows({name: len(column) for name, column in columns})
        columns = [
            (name, each if len(each) == count else repeated(each, count)) for name, each in columns
        ]
        if count < thresholds.LAZY_ROWS or not all(
            _seems_complete(column) for _, column in columns
        ):
            unchecked = frozenset()
        place = f"{LABEL}, row {{}}".format
        return complete_rows(columns, count, place, self.backend, unchecked=unchecked)

    def keep(self, variables: list[Variable]) -> None:
        """Do nothing, since these rows can always be read again."""

    def batches(self, variables: list[Variable], access: Access = ONE_READ) -> Source:
        return Held(self.batch(variables, access.unchecked))

    def notes(self) -> list[str]:
        return []

    def conventions(self) -> dict[str, Any]:
        return {}


_PLURALS = {NUMBER: "numbers", FLAG: "booleans", DATE: "dates", CATEGORY: "text or categories"}


def _partition_batch(variables: list[Variable], backend: Backend, partition: Any) -> Batch:
    return FrameData(partition, backend).batch(variables)


class DistributedFrame(FrameData):
    """A Dask frame. Its kinds are those of a frame with no rows, where objects count as text."""

    is_streamed = True

    def __init__(
        self, frame: Any, blank: Any, backend: Backend, on_read: Callable[[int], None]
    ) -> None:
        super().__init__(blank, backend)
        self.distributed = frame
        self.on_read = on_read

    def _index_names(self) -> list[str]:
        return []

    def batches(self, variables: list[Variable], access: Access = ONE_READ) -> Source:
        for variable in variables:
            self.stored(variable.name)  # It raises if there is no such column.
        keys = list(dict.fromkeys(self.keys[self.places[each.name]] for each in variables))
        partitions = partitions_of(self.distributed[keys], self.on_read)
        return partitions.map(partial(_partition_batch, variables, self.backend))
