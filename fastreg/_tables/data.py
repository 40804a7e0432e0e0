"""What a model asks of its data: the kinds of the columns, and the complete rows in batches."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastreg._base import thresholds
from fastreg._base.overlap import overlapped
from fastreg._base.text import list_names
from fastreg._base.types import Array
from fastreg._formula.variables import (
    AS_CATEGORY,
    AS_KEY,
    AS_NUMBER,
    AS_TIME,
    Variable,
    no_such_column,
)
from fastreg._inputs.batch import Batch, complete_rows, joined_batches
from fastreg._inputs.columns import CATEGORY, NUMBER, Column, Numbers, as_levels, kind_of
from fastreg._inputs.source import Held, Source, Streamed
from fastreg._levels.calendars import Calendar
from fastreg._levels.levels import Levels
from fastreg._levels.lookalikes import EXACT, USUAL
from fastreg._progress import counting_bar
from fastreg._tables.column_names import Key, fold, is_unnamed
from fastreg._tables.frame_table import FrameTable
from fastreg._tables.merging import with_lookalikes_merged
from fastreg._tables.read_options import ReadOptions
from fastreg._tables.scratch import Scratch
from fastreg._tables.table import Chunk, Note, Reader, Table

if TYPE_CHECKING:
    from fastreg._tables.store import Store
    from fastreg._tables.text.file_conventions import FileConventions

# Rows to look at, in each of three places, before a column is taken to have no missing values.
SAMPLED_ROWS = 512


class Access(NamedTuple):
    """How the rows will be used."""

    is_repeated: bool = False  # They will be read more than once.
    # A missing value in one of these columns would show in the sums, so it need not be sought.
    unchecked: frozenset[str] = frozenset()


ONE_READ = Access()


def _seems_complete(column: Column) -> bool:
    if isinstance(column, Levels):
        return True
    values = column.values
    if column.nulls is not None or values.dtype.kind != "f":
        return column.nulls is None
    middle = len(values) // 2
    pieces = values[:SAMPLED_ROWS], values[middle : middle + SAMPLED_ROWS], values[-SAMPLED_ROWS:]
    return not np.isnan(np.concatenate(pieces)).any()


def _has_values(column: Column) -> bool:
    if isinstance(column, Levels):
        return column.size > 0
    is_null = np.isnan(column.readable())
    return not (is_null if column.nulls is None else is_null | column.nulls).all()


def _types(batch: Batch) -> list[Any]:
    return [values.dtype for values in batch.numbers.values()]


class _Begun:
    """Batches of which some have been read. The first read goes on, and any other starts again."""

    def __init__(self, begun: list[Batch], rest: Iterator[Batch], restart: Any) -> None:
        self.begun = deque(begun)
        self.rest = rest
        self.restart = restart

    def __call__(self) -> Iterator[Batch]:
        if not self.begun:
            yield from self.restart()
            return
        while self.begun:
            yield self.begun.popleft()
        yield from self.rest


class Data:
    """Some tables, one after another."""

    def __init__(
        self, tables: list[Table], reading: ReadOptions, scratch: Scratch, notes: Sequence[str] = ()
    ) -> None:
        self.tables = tables
        self.first = tables[0]
        self.reading = reading
        self.scratch = scratch
        self.backend = self.first.backend
        self.own_notes = list(notes)
        self.is_frame = len(tables) == 1 and isinstance(self.first, FrameTable)
        self.has_text = any(table.is_text for table in tables)
        self.features: frozenset[str] = frozenset()  # These could be taken as categories instead.
        self.exact: set[str] = set()  # The levels of these never merge.
        self.merged: dict[str, str] = {}  # How the levels of the others were matched.
        self.kinds: dict[str, str] = {}
        self.store: Store | None = None
        self.kept: set[tuple[str, bool]] = set()  # The uses of the variables that were kept.
        # Where each table starts among all the rows, and which rows are below a table.
        self.starts: list[int] = []
        self.rows_below: set[tuple[int, int]] = set()

    @cached_property
    def spelling(self) -> FileConventions:
        from fastreg._tables.text.file_conventions import FileConventions

        return FileConventions(self.reading)

    # --- Columns

    def usable_names(self) -> list[str]:
        """Return the names that a formula's '.' can stand for."""
        first = self.first
        names = [
            name
            for j, name in enumerate(first.names)
            if not (first.is_index(j) or (is_unnamed(name) and not self.is_frame))
        ]
        return list(dict.fromkeys(names))

    def require_same_columns(self) -> None:
        """Refuse a column that only later tables have, where all of the columns are meant."""
        known = set(map(fold, self.first.names))
        for table in self.tables[1:]:
            extra = [
                name
                for j, name in enumerate(table.names)
                if not (fold(name) in known or is_unnamed(name) or table.is_index(j))
            ]
            if extra:
                raise ValueError(
                    f"{table.label} has {list_names(extra)}, which {self.first.label} lacks; name "
                    "the columns to fit"
                )

    @property
    def has_an_order(self) -> bool:
        """Whether the order of the rows can stand for their time."""
        return self.is_frame or (len(self.tables) == 1 and self.first.is_one_file)

    def require_a_fixed_order(self) -> None:
        for table in self.tables:
            if not table.has_fixed_order:
                raise ValueError(
                    f"{table.label} has no fixed order, so a bare array could not be matched to "
                    "its rows; use predict_batches, which keeps a key, or collect it first"
                )

    def hold(self, names: list[str]) -> None:
        for table in self.tables:
            table.hold(names)

    def own_step(self, time: tuple[str, ...]) -> Calendar | None:
        """Return the step that the format gives a column of times, if it does."""
        return self.first.step_of(self.first.find(time[0])) if len(time) == 1 else None

    def has(self, name: str) -> bool:
        return all(table.has(name) for table in self.tables)

    def name_of(self, key: Key) -> str:
        """Return a column's own name, from the caller's spelling or its position."""
        return self.first.names[self.first.find(key)]

    def typed_column(self, name: str) -> Column | None:
        """Return a column of this one's type, or None if only text files can say what that is."""
        typed = [table for table in self.tables if not table.is_text]
        columns = [table.typed_column(table.find(name)) for table in typed]
        if len(typed) == len(self.tables) and len(set(map(kind_of, columns))) == 1:
            return columns[0]
        # A table in which a column is empty may have given it any type.
        for table, column in zip(typed, columns, strict=True):
            reader = Reader(table, [Variable(name, CATEGORY)])
            if table.runs_once or any(
                reader.levels(0, chunk.cells[0]).size for chunk in reader.chunks([])
            ):
                return column
        return None if self.has_text else columns[0]

    def is_spelled(self, name: str) -> bool:
        """Return whether text files say what kind a column is."""
        return self.has_text and self.typed_column(name) is None

    def has_values(self, variable: Variable) -> bool:
        if not self.is_spelled(variable.name):
            return any(map(_has_values, self.each_column(variable)))
        from fastreg._tables.text.survey import first_cells

        return bool(first_cells(self.tables, variable.name))

    def kind(self, name: str) -> str:
        if name not in self.kinds:
            if (column := self.typed_column(name)) is not None:
                self.kinds[name] = kind_of(column)
            else:
                from fastreg._tables.text.survey import spelled_kind

                self.kinds[name] = spelled_kind(self.tables, name)
        return self.kinds[name]

    def variable(self, name: str, use: str) -> Variable:
        """Return a column's own name, and its kind for one of a formula's uses."""
        if not self.first.has(name):  # A formula has no positions.
            raise no_such_column(self.first.label, name, self.first.names)
        name = self.name_of(name)
        if use == AS_CATEGORY:
            self.exact.add(name)
        if use in (AS_CATEGORY, AS_KEY, AS_TIME):
            if not self.first.is_text:  # It refuses a type that can be no level.
                self.first.typed_column(self.first.find(name), True)
            return Variable(name, CATEGORY)
        kind = self.kind(name)
        is_spelled = self.is_spelled(name)
        if use == AS_NUMBER and kind == CATEGORY:
            if not is_spelled:
                raise ValueError(
                    f"column {name!r} holds text or categories, where numbers are needed; text is "
                    "not a number until it is converted"
                )
            kind = NUMBER  # Reading it names the row at fault.
        elif use != AS_NUMBER and is_spelled and kind == NUMBER:
            from fastreg._tables.text.survey import refuse_codes

            refuse_codes(self.tables, name)
        return Variable(name, kind)

    # --- Reading the tables

    def reader(self, table: Table, variables: list[Variable]) -> Reader:
        if not (table.is_text or self.reading.fitted.get("spelled")):
            return Reader(table, variables)
        from fastreg._tables.text.decoder import reader_of

        return reader_of(table, variables, self.spelling, self.features)

    def _chunks(self, reader: Reader, verbatim: Sequence[str] = ()) -> Iterator[tuple[int, Chunk]]:
        """Yield each chunk with its first row. Its numbers are decoded, and its levels not yet."""
        row = 0
        for chunk in reader.chunks(list(map(reader.table.find, verbatim))):
            for k, variable in enumerate(reader.variables):
                if variable.kind != CATEGORY:
                    chunk.cells[k] = reader.numbers(k, chunk.cells[k], row)
            yield row, chunk
            row += chunk.n_rows

    def _readers(self, variables: list[Variable]) -> Iterator[Reader]:
        return (self.reader(table, variables) for table in self.tables)

    def _match(self, name: str) -> str:
        """Return how a column's lookalikes are matched. New rows follow the fit."""
        if name in self.exact:
            return EXACT
        if self.reading.is_new:
            return self.reading.match or self.reading.fitted.get("merged", {}).get(name, EXACT)
        return self.reading.match or (USUAL if self.has_text else EXACT)

    def _settled(self, name: str, levels: Levels, counts: Array | None) -> Levels:
        """Return levels by the rules for text, which a fit applies to a whole column."""
        notes = None if self.reading.is_new else self.own_notes
        if self.has_text and not self.reading.is_new:
            levels = self.spelling.with_na_settled(name, levels)
        elif self._match(name) == EXACT:
            return levels
        levels = with_lookalikes_merged(name, levels, counts, self._match(name), notes)
        if levels.values.match not in (None, EXACT):
            self.merged[name] = str(levels.values.match)
        return levels

    def _batch(
        self,
        variables: list[Variable],
        columns: list[Column],
        count: int,
        place: Any,
        below: int = 0,
        unchecked: frozenset[str] = frozenset(),
    ) -> Batch:
        """Return the complete rows. Those `below` a table are left out, and are not counted."""
        if count < thresholds.LAZY_ROWS or not all(map(_seems_complete, columns)):
            unchecked = frozenset()
        named = [(each.name, column) for each, column in zip(variables, columns, strict=True)]
        remedy = "; mend it, or give it to --na" if self.has_text else ""
        batch = complete_rows(named, count, place, self.backend, remedy, unchecked)
        if not below:
            return batch
        if not variables:
            return batch.take(np.arange(count - below))
        missing = batch.missing - Counter(dict.fromkeys(batch.missing, below))
        return batch._replace(incomplete=batch.incomplete - below, missing=missing)

    def each_batches(
        self, sets: list[list[Variable]], verbatim: Sequence[str] = (), access: Access = ONE_READ
    ) -> Iterator[list[Batch]]:
        """Read the tables once. Each set of variables has its own complete rows."""
        variables = list({each.use: each for own in sets for each in own}.values())
        places = {variable.use: k for k, variable in enumerate(variables)}
        shows_progress = self.reading.progress and not self.is_frame
        with counting_bar(shows_progress, None, "reading", " rows") as on_rows:
            for reader in self._readers(variables):
                for row, (cells, count, is_below) in self._chunks(reader, verbatim):
                    for k, (name, kind, _) in enumerate(variables):
                        if kind == CATEGORY:
                            cells[k] = reader.levels(k, cells[k])
                        if kind == CATEGORY and self._match(name) != EXACT:
                            cells[k] = self._settled(name, cells[k], None)
                    place = partial(_place_from, reader.table, row)
                    below = count * is_below
                    batches = []
                    for own in sets:
                        columns = [cells[places[variable.use]] for variable in own]
                        batch = self._batch(own, columns, count, place, below, access.unchecked)
                        batches.append(batch._replace(verbatim=cells[len(variables) :]))
                    yield batches
                    on_rows(count)

    def each_column(self, variable: Variable) -> Iterator[Column]:
        """Yield one column in parts, with every row."""
        if self.store and variable.use in self.store.columns:
            for start, stop in pairwise(self.store.edges([variable])):
                yield self.store.column(variable, start, stop)
            return
        for reader in self._readers([variable]):
            for _, ((cells,), _, _) in self._chunks(reader):
                yield reader.unsettled_levels(0, cells) if variable.kind == CATEGORY else cells

    def _joined(self, batches: Iterable[Batch], width: int) -> Iterator[Batch]:
        """Yield joined batches. Types are never mixed, which would hide a narrow one's rounding."""
        waiting: list[Batch] = []
        size = 0
        for batch in batches:
            if waiting and batch.n_rows and _types(batch) != _types(waiting[0]):
                yield joined_batches(waiting, self.backend)
                waiting = []
                size = 0
            waiting.append(batch)
            if (size := size + batch.n_read * width) >= thresholds.JOINED_VALUES:
                yield joined_batches(waiting, self.backend)
                waiting = []
                size = 0
        if waiting:
            yield joined_batches(waiting, self.backend)

    def _streamed(self, variables: list[Variable]) -> Source:
        """Return batches that are read as they are used, unless they prove to be few."""

        def read() -> Iterator[Batch]:
            return self._joined(
                (each for (each,) in self.each_batches([variables])), len(variables)
            )

        rest = read()
        begun: list[Batch] = []
        size = 0
        for batch in rest:
            begun.append(batch)
            size += batch.n_read * len(variables)
            if size > thresholds.HELD_VALUES or _types(batch) != _types(begun[0]):
                return Streamed(_Begun(begun, rest, read))
        if begun:
            return Held(joined_batches(begun, self.backend))
        blank = Numbers(np.empty(0))
        levels = as_levels(blank, self.backend)
        columns: list[Column] = [levels if each.kind == CATEGORY else blank for each in variables]
        return Held(self._batch(variables, columns, 0, str))

    # --- The store

    def _filled_store(self, variables: list[Variable]) -> Store:
        """Decode the rows into a store. Each chunk is written while the next is read."""
        from fastreg._tables.store import Store

        counts = [table.n_rows or 0 for table in self.tables]
        store = Store(variables, sum(counts) * all(counts), self.scratch, self.backend)
        self.starts = []
        count = 0

        def decoded(reader: Reader) -> Iterator[Chunk]:
            for _, chunk in self._chunks(reader):
                for k, variable in enumerate(variables):
                    if variable.kind == CATEGORY and isinstance(chunk.cells[k], Numbers | Levels):
                        chunk.cells[k] = reader.levels(k, chunk.cells[k])
                yield chunk

        def stored(chunk: Chunk) -> tuple[int, bool]:
            store.add(chunk.cells, chunk.n_rows)
            return chunk.n_rows, chunk.is_below

        with counting_bar(self.reading.progress, None, "reading", " rows") as on_rows:
            for reader in self._readers(variables):
                self.starts.append(count)
                for n_rows, is_below in overlapped(
                    stored, decoded(reader), self.backend.threads > 1
                ):
                    if is_below:
                        self.rows_below.add((count, count + n_rows))
                    count += n_rows
                    on_rows(n_rows)
                store.end_table(reader)
        store.finish(self._settled)
        return store

    def keep(self, variables: list[Variable]) -> None:
        """Decode these once, for any calls of `batches` that ask for some of them."""
        if self.is_frame or (self.store and self._are_kept(variables)):
            return
        from fastreg._tables.store import StoreIsFull

        variables = list({variable.use: variable for variable in variables}.values())
        try:
            self.store = self._filled_store(variables)
        except StoreIsFull:
            keys = [variable for variable in variables if variable.kind == CATEGORY]
            if len(keys) == len(variables) or any(table.runs_once for table in self.tables):
                raise
            self.store = self._filled_store(keys)  # The numbers are read again each time.
        self.kept = {variable.use for variable in variables}

    def _are_kept(self, variables: list[Variable]) -> bool:
        return self.kept >= {variable.use for variable in variables}

    def _place(self, start: int, row: int) -> str:
        owner = bisect_right(self.starts, start + row) - 1
        return self.tables[owner].place(start + row - self.starts[owner])

    def _stored_batch(
        self,
        variables: list[Variable],
        start: int,
        stop: int,
        read: dict[str, Column],
        unchecked: frozenset[str] = frozenset(),
    ) -> Batch:
        """Return some rows of the store, beside any numbers that were `read` again."""
        assert self.store is not None
        columns = [
            self.store.column(each, start, stop)
            if each.use in self.store.columns
            else read[each.name]
            for each in variables
        ]
        below = sum(max(min(b, stop) - max(a, start), 0) for a, b in self.rows_below)
        place = partial(self._place, start)
        return self._batch(variables, columns, stop - start, place, below, unchecked)

    def _beside_the_codes(self, variables: list[Variable]) -> Iterator[Batch]:
        numbers = [variable for variable in variables if variable.kind != CATEGORY]
        for first, reader in zip(self.starts, self._readers(numbers), strict=True):
            for row, (cells, count, _) in self._chunks(reader):
                read = {each.name: column for each, column in zip(numbers, cells, strict=True)}
                yield self._stored_batch(variables, first + row, first + row + count, read)

    def batches(self, variables: list[Variable], access: Access = ONE_READ) -> Source:
        """Return the complete rows."""
        if self.is_frame:
            ((batch,),) = self.each_batches([variables], (), access)
            return Held(batch)
        if access.is_repeated:
            self.keep(variables)
        if not (self.store and self._are_kept(variables)):
            return self._streamed(variables)
        if not all(variable.use in self.store.columns for variable in variables):
            return Streamed(partial(self._beside_the_codes, variables))
        parts = list(pairwise(self.store.edges(variables)))
        if len(parts) == 1:
            return Held(self._stored_batch(variables, *parts[0], {}, access.unchecked))
        return Streamed(lambda: (self._stored_batch(variables, *part, {}) for part in parts))

    # --- What was assumed

    def has_missing_words(self) -> bool:
        """Return whether some text such as NA, which could be a level, was taken for missing."""
        return self.has_text and self.spelling.has_missing_words

    def notes(self) -> list[str]:
        """Return a note of all that was assumed or skipped so far."""
        notes: list[str] = []
        for table in self.tables:
            name = os.path.basename(table.label)
            for note, detail in table.notes.items():
                notes.append(Note(f"{name}: {note}", f"{table.label}: {note}{detail}"))
            if table.headerless:
                notes.append(f"{name} has no header; its columns are {list_names(table.names)}")
        if self.has_text:
            notes += self.spelling.notes.values()
        return [*notes, *dict.fromkeys(self.own_notes)]

    def conventions(self) -> dict[str, Any]:
        """Return how the data were spelled, for a model to remember."""
        found = {
            "na": self.reading.listed("na"),
            "not_na": self.reading.listed("not_na"),
            "merged": self.merged,
            "whole_percent": False,
            "layout": self.first.names if self.first.headerless else None,
        }
        return found | {"spelled": self.spelling.state() if self.has_text else None}


def _place_from(table: Table, start: int, row: int) -> str:
    return table.place(start + row)
