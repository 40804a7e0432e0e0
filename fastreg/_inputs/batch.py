"""Some rows of a table, as numbers and levels, whatever they were read from."""

from __future__ import annotations

import operator
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Set
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.blocks import Block
from fastreg._backends.lazy_columns import Part, Taken
from fastreg._backends.protocol import Backend
from fastreg._backends.side_by_side import in_slices, side_by_side
from fastreg._base import thresholds
from fastreg._base.machine import memory_limit
from fastreg._base.types import Array, Floats
from fastreg._base.units import Units
from fastreg._inputs.columns import DATE, Column, kind_of
from fastreg._inputs.conversion import as_floats, with_nans
from fastreg._inputs.source import Source
from fastreg._levels.levels import Levels, crossed, gathered, levels_of
from fastreg._levels.lookup import stacked
from fastreg._levels.values import Values

# The names of the columns of a combined effect or cluster, or of just one column.
Grouped = tuple[str, ...]
# Keys in a batch's numbers, which no column has: the counts, and those times the weights.
COUNTS = "\0counts"
_BOTH = "\0weights"


def total_weights(weights: str | None, counts: str | None) -> str | None:
    """Return the key of each row's weight times its count, once `weighted_by` has made it."""
    if counts is None:
        return weights
    return COUNTS if weights is None else _BOTH


def instants_of(name: str) -> str:
    """Return the key in a batch's numbers of a column's own instants, which days would round."""
    return f"{name}\0"


class Batch(NamedTuple):
    numbers: dict[str, Array]  # As they are stored. `column` and `values` give these rows of them.
    levels: dict[Grouped, Levels]
    n_read: int
    place: Callable[[int], str]  # It describes one of the rows that were read.
    backend: Backend
    picked: Array | None = None  # Which rows of `numbers` are here, or None for all.
    is_unchecked: bool = False  # Some columns were not searched for missing values.
    kept: Array | None = None  # Which of those are here, or None for all.
    incomplete: int = 0
    weightless: int = 0
    missing: Counter[str] = Counter()  # noqa: RUF012
    verbatim: Any = None  # Columns of all the rows that were read, as they were written.

    @property
    def n_rows(self) -> int:
        return self.n_read if self.kept is None else len(self.kept)

    def column(self, name: str) -> Part:
        """Return a column of numbers for the kernels, with no copy."""
        stored = self.numbers[name][:, None]
        return stored if self.picked is None else Taken(stored, self.picked)

    def values(self, name: str, rows: slice = slice(None)) -> Array:
        if self.picked is None:
            return self.numbers[name][rows]
        return gathered(self.numbers[name], self.picked[rows], self.backend.threads)

    def take(self, rows: Any) -> Batch:
        """Return a slice of the rows, or some that are listed in rising order."""
        if self.kept is not None:
            kept = self.kept[rows]
        elif isinstance(rows, slice):
            kept = np.arange(*rows.indices(self.n_read))
        else:
            kept = rows
        levels = {names: each.take(rows) for names, each in self.levels.items()}
        taken = self._replace(levels=levels, kept=kept)
        if self.picked is not None:
            rows = kept if self.picked is self.kept else self.picked[rows]
        if isinstance(rows, slice) or len(rows) < thresholds.LAZY_ROWS or self.n_read >= 2**31:
            numbers = {name: values[rows] for name, values in self.numbers.items()}
            return taken._replace(numbers=numbers, picked=None)
        return taken._replace(picked=rows.astype(np.int32, copy=False))

    def compacted(self) -> Batch:
        """Return the same rows, copied together if many others lie between them."""
        if self.picked is None or len(self.picked) > thresholds.LEAST_DENSITY * self.picked[-1]:
            return self
        if 8 * len(self.picked) * len(self.numbers) > memory_limit() // 8:
            return self
        rows = self.picked.astype(np.intp)
        copies = [partial(values.take, rows) for values in self.numbers.values()]
        numbers = dict(zip(self.numbers, side_by_side(copies, self.backend.threads), strict=True))
        return self._replace(numbers=numbers, picked=None)

    def without(self, is_dropped: Array) -> Batch:
        if not is_dropped.any():
            return self
        if self.is_unchecked:  # A dropped row is in no sum that would show what it lacks.
            rows = np.flatnonzero(is_dropped)
            rows = rows if self.picked is None else self.picked[rows]
            floats = (each[rows] for each in self.numbers.values() if each.dtype.kind in "fV")
            if not all(np.isfinite(as_floats(each)).all() for each in floats):
                raise ValueError("the rows must be checked for missing values")
        return self.take(self.backend.unmasked_rows(is_dropped))

    def _with_any(self, name: str, what: str) -> Batch:
        """Return the rows whose weight or count is above zero."""
        if (values := self.values(name)).min(initial=1) > 0:
            return self
        if values.min() < 0:
            row = int((values < 0).argmax())
            raise self.refusal(
                row, f"column {name!r} has '{values[row]:g}', but a {what} cannot be negative"
            )
        batch = self.without(values == 0)
        return batch._replace(weightless=self.weightless + self.n_rows - batch.n_rows)

    def weighted_by(self, weights: str | None, counts: str | None = None) -> Batch:
        """Return the rows that have any weight, and any count."""
        batch = self._with_any(counts, "count") if counts is not None else self
        batch = batch._with_any(weights, "weight") if weights is not None else batch
        if counts is None:
            return batch
        own = np.ascontiguousarray(as_floats(batch.numbers[counts]))
        numbers = batch.numbers | {COUNTS: own}
        if weights is not None:
            with np.errstate(over="ignore", invalid="ignore"):
                numbers[_BOTH] = own * as_floats(batch.numbers[weights])
        batch = batch._replace(numbers=numbers)
        if batch.numbers[counts].dtype.kind not in "biu":
            batch._require_whole(counts)
        return batch

    def _require_whole(self, name: str) -> None:
        values = self.values(COUNTS)

        def is_whole(rows: slice) -> bool:
            return bool((np.rint(values[rows]) == values[rows]).all())

        if not all(in_slices(is_whole, len(values), self.backend.threads)):
            row = int((np.rint(values) != values).argmax())
            raise self.refusal(
                row,
                f"column {name!r} has '{values[row]}', but a count must be a whole number; "
                "--weights takes precision weights",
            )

    def grouped_by(self, groupings: list[Grouped]) -> Batch:
        """Return the rows with levels for each of these combinations of columns too."""
        levels = dict(self.levels)
        for names in groupings:
            if not names:  # Every row has the same level.
                codes = np.zeros(self.n_rows, np.int32)
                levels[names] = Levels.numbered(codes, min(self.n_rows, 1))
            elif names not in levels:
                levels[names] = crossed(list(map(self.levels_of, names)), self.backend)
        return self._replace(levels=levels)

    def levels_of(self, name: str) -> Levels:
        if (name,) in self.levels:
            return self.levels[name,]
        return levels_of(Values(self.values(name)), self.backend)

    def slices(self, step: int) -> Iterator[Batch]:
        if self.n_rows <= step:
            yield self
            return
        for start in range(0, self.n_rows, step):
            yield self.take(slice(start, start + step))

    def spread(self, values: Floats) -> Floats:
        """Return a result for each row that was read, which is NaN for those that are not here."""
        if self.kept is None:
            return values
        full = np.full((self.n_read, *values.shape[1:]), np.nan)
        full[self.kept] = values
        return full

    def refusal(self, row: int, cause: str) -> ValueError:
        place = self.place(row if self.kept is None else int(self.kept[row]))
        return ValueError(f"{place}: {cause}")


def _listed(batch: Batch) -> list[Batch]:
    numbers = {name: batch.values(name) for name in batch.numbers}
    return [batch._replace(numbers=numbers, picked=None, verbatim=None)]


def collected(batches: Source, backend: Backend) -> Batch | None:
    """Return all the rows in memory, or None if there are none."""
    if batches.only_part is not None:
        return batches.only_part if batches.only_part.n_rows else None
    parts = batches.reduce(_listed, operator.add)
    incomplete = sum(part.incomplete for part in parts)
    parts = [part for part in parts if part.n_rows]
    if not parts:
        return None
    numbers = {
        name: np.concatenate([part.numbers[name] for part in parts])
        for name in parts[0].numbers
        if all(name in part.numbers for part in parts)
    }
    levels = {
        names: stacked([part.levels[names] for part in parts], backend) for names in parts[0].levels
    }
    count = sum(part.n_rows for part in parts)
    return Batch(numbers, levels, count, "complete row {}".format, backend, incomplete=incomplete)


def _count_nans(batch: Batch, names: list[str], is_missing: Array, remedy: str) -> list[int]:
    """Mark the rows that have a NaN in these columns, and count each one's. Infinity is refused."""
    if not (names and batch.n_rows):
        return [0] * len(names)
    arrays = list(map(batch.column, names))
    block = Block(arrays, len(names), 0, False, [], Units.plain(0, 0))
    nans, infinities = batch.backend.mark_missing(block, is_missing).T.tolist()
    for name, count in zip(names, infinities, strict=True):
        if count:
            row = int(np.isinf(batch.values(name)).argmax())
            value = f"has '{batch.values(name)[row]}', which " if remedy else ""
            raise batch.refusal(row, f"column {name!r} {value}is infinite{remedy}")
    return nans


def complete_rows(
    columns: list[tuple[str, Column]],
    count: int,
    place: Callable[[int], str],
    backend: Backend,
    remedy_for_infinity: str = "",
    unchecked: Set[str] = frozenset(),
) -> Batch:
    """Return the rows that have a value in each column. A name may be both numbers and levels."""
    batch = Batch({}, {}, count, place, backend, is_unchecked=bool(unchecked))
    is_missing = np.zeros(count, bool)
    counts: Counter[str] = Counter()
    floats = []
    keeps_instants = sum(kind_of(column) == DATE for _, column in columns) > 1
    for name, column in columns:
        if isinstance(column, Levels):
            batch.levels[name,] = column
            nulls = column.missing()
        else:
            values = batch.numbers[name] = column.readable()
            nulls = column.nulls
            if column.values.dtype.kind == "M" and keeps_instants:
                batch.numbers[instants_of(name)] = column.values
            if values.dtype.kind in "fV" and nulls is not None:
                batch.numbers[name] = with_nans(values, nulls)
            if values.dtype.kind in "fV" and name not in unchecked:
                floats.append(name)
        if nulls is not None:
            is_missing |= nulls
            counts[name] = int(np.count_nonzero(nulls))
    nans = _count_nans(batch, floats, is_missing, remedy_for_infinity)
    counts |= Counter(dict(zip(floats, nans, strict=True)))
    if not counts:
        return batch
    complete = batch.without(is_missing)
    return complete._replace(incomplete=count - complete.n_rows, missing=counts)


def joined_batches(batches: list[Batch], backend: Backend) -> Batch:
    """Return the rows of each batch in turn."""
    if len(batches) == 1:
        return batches[0]
    starts = [0, *accumulate(batch.n_read for batch in batches)]
    places = [batch.place for batch in batches]
    kept = None
    if any(batch.kept is not None for batch in batches):
        own = [np.arange(batch.n_read) if batch.kept is None else batch.kept for batch in batches]
        kept = np.concatenate([start + rows for start, rows in zip(starts, own, strict=False)])
    filled = [batch for batch in batches if batch.n_rows] or batches[:1]

    def place(row: int) -> str:
        owner = bisect_right(starts, row) - 1
        return places[owner](row - starts[owner])

    return Batch(
        {
            name: np.concatenate([batch.values(name) for batch in filled])
            for name in filled[0].numbers
        },
        {
            names: stacked([batch.levels[names] for batch in filled], backend)
            for names in filled[0].levels
        },
        starts[-1],
        place,
        backend,
        kept=kept,
        incomplete=sum(batch.incomplete for batch in batches),
        missing=sum((batch.missing for batch in batches if batch.missing), Counter()),
    )
