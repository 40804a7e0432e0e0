"""Some rows of a table, as numbers and levels, whatever they were read from."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._base.types import Array, Floats
from fastreg._inputs.columns import Column
from fastreg._levels.levels import Levels, crossed, either, levels_of
from fastreg._levels.lookup import stacked
from fastreg._levels.values import Values

# The names of the columns of a combined effect or cluster, or of just one column.
Grouped = tuple[str, ...]
# It says what is wrong with the value of a column, by its name, in a row.
Describe = Callable[[str, int], str]


class Batch(NamedTuple):
    numbers: dict[str, Array]
    levels: dict[Grouped, Levels]
    n_read: int
    place: Callable[[int], str]  # It describes one of the rows that were read.
    kept: Array | None = None  # Which of those are here, or None for all.
    incomplete: int = 0
    weightless: int = 0
    missing: Counter[str] = Counter()  # noqa: RUF012
    verbatim: Any = None  # Columns of all the rows that were read, as they were written.

    @property
    def n_rows(self) -> int:
        return self.n_read if self.kept is None else len(self.kept)

    def take(self, rows: Any) -> Batch:
        if self.kept is not None:
            kept = self.kept[rows]
        elif isinstance(rows, slice):
            kept = np.arange(*rows.indices(self.n_read))
        else:
            kept = rows
        numbers = {name: values[rows] for name, values in self.numbers.items()}
        levels = {names: each.take(rows) for names, each in self.levels.items()}
        return self._replace(numbers=numbers, levels=levels, kept=kept)

    def where(self, is_kept: Array) -> Batch:
        return self if is_kept.all() else self.take(np.flatnonzero(is_kept))

    def weighted_by(self, name: str | None) -> Batch:
        """Return the rows that have any weight."""
        if name is None or (weights := self.numbers[name]).min(initial=1) > 0:
            return self
        if weights.min() < 0:
            row = int((weights < 0).argmax())
            raise self.refusal(
                row, f"column {name!r} has '{weights[row]:g}', but a weight cannot be negative"
            )
        batch = self.where(weights > 0)
        return batch._replace(weightless=self.n_rows - batch.n_rows)

    def grouped_by(self, groupings: list[Grouped], backend: Backend) -> Batch:
        """Return the rows with levels for each of these combinations of columns too."""
        levels = dict(self.levels)
        for names in groupings:
            if names not in levels:
                levels[names] = crossed([self.levels_of(name, backend) for name in names], backend)
        return self._replace(levels=levels)

    def levels_of(self, name: str, backend: Backend) -> Levels:
        if (name,) in self.levels:
            return self.levels[name,]
        return levels_of(Values(self.numbers[name]), backend)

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


def _is_infinite(name: str, row: int) -> str:
    return f"column {name!r} is infinite"


@np.errstate(over="ignore", invalid="ignore")
def _missing_numbers(
    batch: Batch, name: str, nulls: Array | None, describe: Describe
) -> Array | None:
    """Return a mask of a column's nulls and NaNs, or None if it has none. Infinity is refused."""
    values = batch.numbers[name]
    if values.dtype.kind != "f" or np.isfinite(values.sum()):
        return nulls
    infinite = np.isinf(values)
    if nulls is not None:
        infinite &= ~nulls
    if infinite.any():
        row = int(infinite.argmax())
        raise batch.refusal(row, describe(name, row))
    return either(nulls, np.isnan(values))


def complete_rows(
    columns: list[tuple[str, Column]],
    count: int,
    place: Callable[[int], str],
    describe_infinity: Describe = _is_infinite,
) -> Batch:
    """Return the rows that have a value in each column. A name may be both numbers and levels."""
    batch = Batch({}, {}, count, place)
    absent: dict[str, Array] = {}
    for name, column in columns:
        if isinstance(column, Levels):
            batch.levels[name,] = column
            missing = column.missing()
        else:
            batch.numbers[name] = column.readable()
            missing = _missing_numbers(batch, name, column.nulls, describe_infinity)
        if missing is not None:
            absent[name] = missing | absent.get(name, False)
    if not absent:
        return batch
    complete = batch.where(~reduce(np.logical_or, absent.values()))
    counts = Counter({name: int(np.count_nonzero(mask)) for name, mask in absent.items()})
    return complete._replace(incomplete=count - complete.n_rows, missing=+counts)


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
            name: np.concatenate([batch.numbers[name] for batch in filled])
            for name in filled[0].numbers
        },
        {
            names: stacked([batch.levels[names] for batch in filled], backend)
            for names in filled[0].levels
        },
        starts[-1],
        place,
        kept,
        incomplete=sum(batch.incomplete for batch in batches),
        missing=sum((batch.missing for batch in batches if batch.missing), Counter()),
    )
