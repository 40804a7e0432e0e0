"""What the pattern of the effects' levels settles: singletons, components and rank."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._base.types import Array, Floats
from fastreg._inputs.batch import Batch, Grouped
from fastreg._levels.levels import Levels
from fastreg._levels.lookup import Lookup
from fastreg._levels.values import Values


class Cells(NamedTuple):
    """Combinations of the effects' levels. They may repeat."""

    levels: list[Levels]  # for each effect
    counts: Floats | None  # The count of rows in each, or None if each has one.
    weights: Floats | None

    @property
    def sizes(self) -> list[int]:
        return [each.size for each in self.levels]


class Singletons(NamedTuple):
    """The levels of one effect, and which of them lose all their rows."""

    lookup: Lookup
    is_dropped: Array

    def dropped(self) -> list[Values]:
        return [values.take(self.is_dropped) for values in self.lookup.columns]


def find_singletons(cells: Cells, backend: Backend) -> list[Singletons]:
    """Drop the rows that are alone in some level, again and again, and say which levels go."""
    if len(cells.levels) == 1 and cells.levels[0].starts is not None and cells.counts is None:
        rows = [np.diff(cells.levels[0].starts) - 1]
    else:
        rows = backend.peel_singletons(
            [each.codes for each in cells.levels], cells.sizes, cells.counts
        )
    return [
        Singletons(Lookup(each.columns), left == 0)
        for each, left in zip(cells.levels, rows, strict=True)
    ]


def without_singletons(effects: list[Grouped], singletons: list[Singletons], batch: Batch) -> Batch:
    is_kept = np.ones(batch.n_rows, bool)
    for names, (lookup, is_dropped) in zip(effects, singletons, strict=True):
        if is_dropped.any():
            levels = batch.levels[names]
            is_kept &= ~is_dropped[lookup.find(levels.columns)][levels.codes]
    return batch.where(is_kept)


class Components(NamedTuple):
    """Those of a pair of effects. Within each, a constant can move from one effect to the other."""

    pair: tuple[int, int]
    number: int
    roots: Array  # The component of each level of the first effect, and then of the second.


def components_of(cells: Cells, backend: Backend) -> list[Components]:
    found = []
    for a, b in combinations(range(len(cells.levels)), 2):
        first = cells.levels[a]
        second = cells.levels[b]
        number, roots = backend.components([first.codes, second.codes], [first.size, second.size])
        found.append(Components((a, b), number, roots))
    return found


def rank_of(effects: list[int], sizes: list[int], components: list[Components]) -> int:
    """Return the rank of these effects' dummies, which is exact for two of them.

    Of more, each is matched with the one that repeats most of it.
    """
    rank = sum(sizes[k] for k in effects)
    joined = set(effects[:1])
    among = [each for each in components if set(each.pair) <= set(effects)]
    while len(joined) < len(effects):
        links = (each for each in among if len(joined.intersection(each.pair)) == 1)
        best = max(links, key=lambda each: each.number)
        rank -= best.number
        joined |= set(best.pair)
    return rank
