"""Several tables as one. Small ones are joined, and all are kept if together they are small."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._base import thresholds
from fastreg._base.text import list_names
from fastreg._base.types import Array
from fastreg._formula.variables import (
    AS_CATEGORY,
    AS_NUMBER,
    AS_TIME,
    Variable,
    named,
    no_such_column,
)
from fastreg._inputs.batch import Batch, complete_rows, joined_batches
from fastreg._inputs.columns import CATEGORY, DATE, FLAG, NUMBER, Column, Numbers
from fastreg._inputs.source import Held, Source, Streamed
from fastreg._io.column_names import Wanted, fold, is_unnamed
from fastreg._io.data import ONE_READ, Access
from fastreg._io.decoder import Decoder
from fastreg._io.file_conventions import FileConventions
from fastreg._io.flags import in_callers_terms
from fastreg._io.formats.files import list_sources, without_repeats
from fastreg._io.formats.open_table import open_tables
from fastreg._io.formats.table import OTHER, SCALAR, SPAN, Chunk, Table
from fastreg._io.formats.typed_table import ArrowTable
from fastreg._io.level_reader import DATE_SAMPLE
from fastreg._io.read_options import ReadOptions, tidy
from fastreg._io.scratch import Scratch, scratch_space
from fastreg._io.spool import Spool, in_parts, spool_limit
from fastreg._io.survey import (
    EMPTY,
    Survey,
    count_levels,
    levels_by_name,
    lookalike_notes,
    quantity_notes,
    sample_columns,
)
from fastreg._levels.levels import Levels
from fastreg._levels.lookalikes import lookalikes
from fastreg._levels.spelling import read_value
from fastreg._levels.values import Values
from fastreg._progress import counting_bar


def _no_rows(variables: list[Variable], backend: Backend) -> Batch:
    no_levels = Levels.one_row_each([Values(np.empty(0, object))])
    columns: list[tuple[str, Column]] = [
        (name, no_levels if kind == CATEGORY else Numbers(np.empty(0)))
        for name, kind, _ in variables
    ]
    return complete_rows(columns, 0, str, backend)


def _types(batch: Batch) -> list[Any]:
    return [values.dtype for values in batch.numbers.values()]


class FileData:
    is_literal = False
    is_streamed = True

    def __init__(
        self, tables: list[Table], reading: ReadOptions, notes: list[str], scratch: Scratch
    ) -> None:
        self.scratch = scratch
        self.tables = tables
        self.first = tables[0]
        self.reading = reading
        self.own_notes = notes
        self.backend = reading.kernels()
        self.spelling = FileConventions(reading)
        self.features: frozenset[str] = frozenset()
        self.kinds: dict[str, str] = {}
        self.read_from_text: set[str] = set()

    def usable_names(self) -> list[str]:
        first = self.first
        return [
            name
            for j, name in enumerate(first.names)
            if not (is_unnamed(name) or first.is_index(j))
        ]

    def has(self, name: str) -> bool:
        return all(table.index.matches(name) for table in self.tables)

    def name_of(self, key: str | int) -> str:
        return self.first.names[self.first.find(key)]

    def has_missing_words(self) -> bool:
        return self.spelling.has_missing_words

    def _kind(self, name: str) -> str:
        if name not in self.kinds:
            survey = Survey(self.first, self.first.find(name))
            sample_columns(self.tables, [survey])
            if survey.kind == EMPTY:
                count_levels([survey], self.each_levels, self.backend)
            if survey.stored == OTHER:
                raise ValueError(f"column {name!r} holds neither numbers, dates nor text")
            if survey.kind == EMPTY or survey.stored == SPAN:
                self.kinds[name] = NUMBER
            else:
                self.kinds[name] = CATEGORY if survey.stored == SCALAR else survey.kind
            if self.first.is_typed and survey.stored is None and survey.kind in (NUMBER, DATE):
                self.read_from_text.add(name)
        return self.kinds[name]

    def _is_spelled_plainly(self, name: str) -> bool:
        """Return whether a column's first cells each spell a value with no help from their file."""
        cells = map(tidy, self.first.sample(self.first.find(name))[:DATE_SAMPLE])
        present = [cell for cell in cells if cell.lower() not in self.reading.missing]
        return not self.reading.date_format and not any(
            isinstance(read_value(cell), str) for cell in present
        )

    def variable(self, name: str, use: str) -> Variable:
        if not self.first.index.matches(name):  # A formula has no positions.
            raise no_such_column(self.first.label, name, self.first.names)
        name = self.name_of(name)
        # Times are levels, which lose no digit, unless they are money or dates in a local spelling.
        if use == AS_CATEGORY or (use == AS_TIME and self._is_spelled_plainly(name)):
            return Variable(name, CATEGORY)
        kind = self._kind(name)
        if use == AS_NUMBER and kind == CATEGORY:
            return self.numeric_column(self.first.find(name))
        return Variable(name, kind)

    def offer_as_categories(self, names: list[str]) -> None:
        """Say which columns could be categories, for advice on a cell that is no number."""
        self.features = frozenset(names)

    def numeric_column(self, j: int) -> Variable:
        words = {tidy(cell).lower() for cell in set(self.first.sample(j))} - self.reading.missing
        is_flag = self.first.stored_kind(j) == FLAG or set() < words <= {"true", "false"}
        return Variable(self.first.names[j], FLAG if is_flag else NUMBER)

    def term_levels(self, name: str, values: Values, counts: Array, kept_apart: bool) -> Values:
        has_own_order = values.declared is not None or (self.first.is_typed and not values.is_text)
        values = named(values)
        by_name = Counter(dict(zip(values.spelled(), counts.tolist(), strict=True)))
        self.own_notes += lookalike_notes(name, lookalikes(by_name), kept_apart, "C(…)")
        if not kept_apart:
            self.own_notes += quantity_notes(name, by_name)
        return levels_by_name(values, by_name, kept_apart, has_own_order)

    def each_batch(
        self, variables: list[Variable], verbatim: list[str] | None = None
    ) -> Iterator[Batch]:
        with counting_bar(self.reading.progress, None, "reading", " rows") as count:
            for table in self.tables:
                decoder = Decoder(table, variables, self.spelling, self.features)
                for batch in decoder.batches(list(map(table.find, verbatim or ()))):
                    yield batch
                    count(batch.n_read)

    def each_levels(self, names: list[str]) -> Iterator[tuple[Table, list[Levels]]]:
        """Yield the levels of these columns in every row, whether it is complete or not."""
        variables = [Variable(name, CATEGORY) for name in names]
        for table in self.tables:
            for levels in Decoder(table, variables, self.spelling, self.features).levels():
                yield table, levels

    def _joined_batches(self, variables: list[Variable]) -> Iterator[Batch]:
        """Yield joined batches. Types are never mixed, which would hide a narrow one's rounding."""
        waiting: list[Batch] = []
        size = 0
        for batch in self.each_batch(variables):
            if waiting and batch.n_rows and _types(batch) != _types(waiting[0]):
                yield joined_batches(waiting, self.backend)
                waiting = []
                size = 0
            waiting.append(batch)
            if (size := size + batch.n_read * len(variables)) >= thresholds.JOINED_VALUES:
                yield joined_batches(waiting, self.backend)
                waiting = []
                size = 0
        if waiting:
            yield joined_batches(waiting, self.backend)

    def _is_worth_spooling(self, width: int) -> bool:
        """Return whether this is one large Parquet table, with ample room for a copy."""
        if len(self.tables) > 1 or not (isinstance(self.first, ArrowTable) and self.first.n_rows):
            return False
        return thresholds.HELD_VALUES < self.first.n_rows * width < spool_limit() // 32

    def _spooled(self, variables: list[Variable]) -> Source:
        """Decode the rows and their labels once, and read them again from a copy."""
        decoder = Decoder(self.first, variables, self.spelling, self.features)
        spool = Spool(self.scratch, self.first.label, self.backend)
        levels = {
            k: partial(decoder.levels_of, variable.name, decoder.places[k])
            for k, variable in enumerate(variables)
            if variable.kind == CATEGORY
        }
        columns = (chunk.cells for chunk in self.first.chunks(decoder.places))
        spool.fill(in_parts(columns, spool.least_rows), levels)

        def read() -> Iterator[Batch]:
            with counting_bar(self.reading.progress, None, "reading", " rows") as count:
                parts = spool.columns(range(len(variables)))
                for batch in decoder.decode_each(Chunk(cells, len(cells[0])) for cells in parts):
                    yield batch
                    count(batch.n_read)

        return Streamed(read)

    def keep(self, variables: list[Variable]) -> None:
        """Do nothing, since these rows can always be read again."""

    def batches(self, variables: list[Variable], access: Access = ONE_READ) -> Source:
        for name, kind, _ in variables:
            if name in self.read_from_text and kind != CATEGORY:
                self.own_notes.append(
                    f"column {name!r} is stored as text, and is read as {kind}s; C(…) makes levels"
                )
        if access.is_repeated and self._is_worth_spooling(len(variables)):
            return self._spooled(variables)
        stream = self._joined_batches(variables)
        begun: list[Batch] = []
        size = 0
        for batch in stream:
            begun.append(batch)
            size += batch.n_read * len(variables)
            if size > thresholds.HELD_VALUES or _types(batch) != _types(begun[0]):
                break
        else:
            return Held(joined_batches(begun or [_no_rows(variables, self.backend)], self.backend))
        # The first read goes on from here, and lets go of each batch that it has used.
        under_way = [chain((begun.pop(0) for _ in range(len(begun))), stream)]
        return Streamed(lambda: under_way.pop() if under_way else self._joined_batches(variables))

    def notes(self) -> list[str]:
        notes = []
        for table in self.tables:
            notes += [f"{table.label}: {note}" for note in table.notes]
            if table.headerless:
                notes.append(
                    f"{table.label} has no header; its columns are {list_names(table.names)}"
                )
        return [*notes, *self.spelling.notes.values(), *dict.fromkeys(self.own_notes)]

    def extra_column_notes(self) -> list[str]:
        known = set(map(fold, self.first.names))
        notes = []
        for table in self.tables[1:]:
            if table.names != self.first.names and (
                extra := [n for n in table.names if fold(n) not in known and not is_unnamed(n)]
            ):
                notes.append(
                    f"{table.label}: skipped {list_names(extra)}, which the first file lacks"
                )
        return notes

    def conventions(self) -> dict[str, Any]:
        return self.spelling.state() | {
            "layout": self.first.names if self.first.headerless else None
        }


@contextmanager
def open_files(source: Any, wanted: Wanted, reading: ReadOptions) -> Iterator[FileData]:
    with in_callers_terms(), scratch_space() as scratch:
        notes: list[str] = []
        sources = list_sources(source, scratch)
        sources = sources if reading.repeats else without_repeats(sources, notes)
        yield FileData(open_tables(sources, wanted, reading, scratch), reading, notes, scratch)
