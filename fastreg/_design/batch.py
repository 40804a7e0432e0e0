"""Some rows of a table, as numbers and codes, whatever they were read from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._base.types import Array, Floats
from fastreg._inputs.labels import Labels, crossed, labels_of

# The columns of a combined effect or cluster, or just one.
Grouped = tuple[str, ...]


class Batch(NamedTuple):
    numbers: dict[str, Array]
    labels: dict[Grouped, Labels]
    n_read: int
    place: Callable[[int], str]  # describes one of the rows that were read
    kept: Array | None = None  # which of those are here; None for all
    incomplete: int = 0
    weightless: int = 0
    missing: Counter[str] = Counter()  # noqa: RUF012
    verbatim: Any = None  # columns of all the rows that were read, as they were written

    @property
    def n_rows(self) -> int:
        return self.n_read if self.kept is None else len(self.kept)

    def take(self, rows: Any) -> Batch:
        if not isinstance(rows, slice):
            kept = rows if self.kept is None else self.kept[rows]
        else:
            kept = np.arange(*rows.indices(self.n_read)) if self.kept is None else self.kept[rows]
        numbers = {name: values[rows] for name, values in self.numbers.items()}
        labels = {names: each.take(rows) for names, each in self.labels.items()}
        return self._replace(numbers=numbers, labels=labels, kept=kept)

    def without(self, absent: dict[str, Array]) -> Batch:
        """The complete rows, given which are missing in each column that has any."""
        if not absent:
            return self
        batch = self.take(np.flatnonzero(~reduce(np.logical_or, absent.values())))
        missing = Counter({name: int(np.count_nonzero(mask)) for name, mask in absent.items()})
        return batch._replace(incomplete=self.n_rows - batch.n_rows, missing=+missing)

    def weighted_by(self, name: str | None) -> Batch:
        """The rows that have any weight."""
        if name is None or (weights := self.numbers[name]).min(initial=1) > 0:
            return self
        if weights.min() < 0:
            row = int((weights < 0).argmax())
            raise self.refusal(
                row, f"column {name!r} has '{weights[row]:g}', but a weight cannot be negative"
            )
        kept = np.flatnonzero(weights)
        return self.take(kept)._replace(weightless=self.n_rows - len(kept))

    def grouped_by(self, groupings: list[Grouped], backend: Backend) -> Batch:
        """With labels for each of these too. Numbers, such as times, keep their order."""
        labels = dict(self.labels)
        for names in groupings:
            for name in names:
                if (name,) not in labels:
                    labels[name,] = labels_of(self.numbers[name], backend)
            if names not in labels:
                labels[names] = crossed([labels[name,] for name in names], backend)
        return self._replace(labels=labels)

    def slices(self, step: int) -> Iterator[Batch]:
        if self.n_rows <= step:
            yield self
            return
        for start in range(0, self.n_rows, step):
            yield self.take(slice(start, start + step))

    def spread(self, values: Floats) -> Floats:
        """A result for each row that was read: NaN for those that are not here."""
        if self.kept is None:
            return values
        full = np.full((self.n_read, *values.shape[1:]), np.nan)
        full[self.kept] = values
        return full

    def refusal(self, row: int, cause: str) -> ValueError:
        return ValueError(
            f"{self.place(row if self.kept is None else int(self.kept[row]))}: {cause}"
        )
