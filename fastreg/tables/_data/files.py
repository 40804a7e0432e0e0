"""Several tables as one. Small ones are joined, and all are kept if together they are small."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, chain
from typing import Any

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._design.batch import Batch
from fastreg._design.columns import CATEGORY, FLAG, NUMBER, Column, no_such_column
from fastreg._design.formula import AS_CATEGORY, AS_NUMBER
from fastreg._design.levels import in_order, lookalikes
from fastreg._estimators.progress import counting_bar
from fastreg._inputs.labels import Labels, stacked
from fastreg._inputs.parts import Held, Parts, Streamed
from fastreg._inputs.schema import list_names
from fastreg.tables._data.conventions import Conventions
from fastreg.tables._data.decoding import Decoder
from fastreg.tables._data.survey import (
    EMPTY,
    Survey,
    count_levels,
    lookalike_notes,
    quantity_notes,
    sample_columns,
)
from fastreg.tables._formats.opening import open_table
from fastreg.tables._formats.sources import list_sources, scratch_space, without_repeats
from fastreg.tables._formats.table import OTHER, Table
from fastreg.tables._names import Wanted, fold, is_unnamed
from fastreg.tables._reading import Reading

# Batches are joined until they have this many values, which outweighs the cost of merging sums.
JOINED_VALUES = 1 << 17
# Tables with no more than this in all are read once, however many reads the fit takes.
HELD_VALUES = 1 << 21


def _joined(batches: list[Batch], backend: Backend) -> Batch:
    if len(batches) == 1:
        return batches[0]
    starts = [0, *accumulate(batch.n_read for batch in batches)]
    kept = None
    places = [batch.place for batch in batches]
    if any(batch.kept is not None for batch in batches):
        kept = np.concatenate(
            [
                start + (np.arange(b.n_read) if b.kept is None else b.kept)
                for start, b in zip(starts, batches, strict=False)
            ]
        )
    filled = [batch for batch in batches if batch.n_rows] or batches[:1]

    def place(row: int) -> str:
        owner = bisect_right(starts, row) - 1
        return places[owner](row - starts[owner])

    return Batch(
        {
            name: np.concatenate([batch.numbers[name] for batch in filled])
            for name in filled[0].numbers
        },
        {
            names: stacked([batch.labels[names] for batch in filled], backend)
            for names in filled[0].labels
        },
        starts[-1],
        place,
        kept,
        incomplete=sum(batch.incomplete for batch in batches),
        missing=sum((batch.missing for batch in batches if batch.missing), Counter()),
    )


def _no_rows(columns: list[Column]) -> Batch:
    numbers = {column.name: np.empty(0) for column in columns if column.kind != CATEGORY}
    none = Labels([np.empty(0, object)], np.empty(0, np.int32))
    return Batch(numbers, {(c.name,): none for c in columns if c.kind == CATEGORY}, 0, str)


def _types(batch: Batch) -> list[Any]:
    return [values.dtype for values in batch.numbers.values()]


class Files:
    is_literal = False

    def __init__(self, tables: list[Table], reading: Reading, notes: list[str]) -> None:
        self.tables = tables
        self.first = tables[0]
        self.reading = reading
        self.own_notes = notes
        self.backend = reading.kernels()
        self.spelling = Conventions(reading)
        self.features: frozenset[str] = frozenset()
        self.kinds: dict[str, str] = {}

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
            count_levels([survey] * (survey.kind == EMPTY), self.each_levels)
            if survey.kind == OTHER:
                raise ValueError(f"column {name!r} holds neither numbers, dates nor text")
            self.kinds[name] = NUMBER if survey.kind == EMPTY else survey.kind
        return self.kinds[name]

    def column(self, name: str, use: str) -> Column:
        if not self.first.index.matches(name):  # A formula has no positions.
            raise no_such_column(self.first.label, name, self.first.names)
        name = self.name_of(name)
        kind = CATEGORY if use == AS_CATEGORY else self._kind(name)
        return Column(name, NUMBER if use == AS_NUMBER and kind == CATEGORY else kind)

    def numeric_column(self, j: int) -> Column:
        return Column(self.first.names[j], FLAG if self.first.stored_kind(j) == FLAG else NUMBER)

    def levels(self, name: str, counts: Counter[str], kept_apart: bool) -> tuple[str, ...]:
        groups = lookalikes(counts)
        self.own_notes += lookalike_notes(name, groups, kept_apart, "C(…)")
        self.own_notes += [] if kept_apart else quantity_notes(name, counts)
        levels = set(counts) if kept_apart else {group[0] for group in groups}
        declared = list(dict.fromkeys(self.first.declared_levels(self.first.find(name))))
        return (
            tuple(filter(levels.__contains__, declared))
            if levels <= set(declared)
            else in_order(levels)
        )

    def each_batch(
        self, columns: list[Column], verbatim: list[str] | None = None
    ) -> Iterator[Batch]:
        with counting_bar(self.reading.progress, None, "reading", " rows") as count:
            for table in self.tables:
                decoder = Decoder(table, columns, self.spelling, self.features)
                for batch in decoder.batches(list(map(table.find, verbatim or ()))):
                    yield batch
                    count(batch.n_read)

    def each_levels(self, names: list[str]) -> Iterator[list[Labels]]:
        """Of every row, whether it is complete or not."""
        for table in self.tables:
            columns = [Column(name, CATEGORY) for name in names]
            yield from Decoder(table, columns, self.spelling, self.features).levels()

    def _joined_batches(self, columns: list[Column]) -> Iterator[Batch]:
        """Joining would widen a narrow type, and hide how far its values were rounded."""
        waiting: list[Batch] = []
        size = 0
        for batch in self.each_batch(columns):
            if waiting and batch.n_rows and _types(batch) != _types(waiting[0]):
                yield _joined(waiting, self.backend)
                waiting = []
                size = 0
            waiting.append(batch)
            if (size := size + batch.n_read * len(columns)) >= JOINED_VALUES:
                yield _joined(waiting, self.backend)
                waiting = []
                size = 0
        if waiting:
            yield _joined(waiting, self.backend)

    def batches(self, columns: list[Column]) -> Parts:
        stream = self._joined_batches(columns)
        begun = []
        size = 0
        for batch in stream:
            begun.append(batch)
            if (size := size + batch.n_read * len(columns)) > HELD_VALUES or _types(
                batch
            ) != _types(begun[0]):
                break
        else:
            return Held(_joined(begun or [_no_rows(columns)], self.backend))
        under_way = [chain((begun.pop(0) for _ in range(len(begun))), stream)]
        return Streamed(lambda: under_way.pop() if under_way else self._joined_batches(columns))

    def notes(self) -> list[str]:
        notes = []
        for table in self.tables:
            notes += [f"{table.label}: {note}" for note in table.notes]
            if table.headerless:
                notes.append(
                    f"{table.label} has no header; its columns are {list_names(table.names)}"
                )
        return [*notes, *self.spelling.notes, *dict.fromkeys(self.own_notes)]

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
def open_files(source: Any, wanted: Wanted, reading: Reading) -> Iterator[Files]:
    with scratch_space() as scratch:
        notes: list[str] = []
        sources = list_sources(source, scratch)
        first, *rest = sources if reading.repeats else without_repeats(sources, notes)
        tables = [open_table(first, wanted, reading, scratch)]
        if rest and not wanted.layouts:  # Positions are the first table's.
            names = [tables[0].names[tables[0].find(key)] for key in wanted.keys]
            wanted = Wanted(names, [tables[0].names] if tables[0].headerless else [])
        tables += [open_table(other, wanted, reading, scratch) for other in rest]
        yield Files(tables, reading, notes)
