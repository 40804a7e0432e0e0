"""What the pattern of the effects' levels settles: singletons, components and rank."""

from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.side_by_side import side_by_side
from fastreg._base import thresholds
from fastreg._base.types import Array, Floats
from fastreg._inputs.batch import Batch, Grouped
from fastreg._levels.levels import Levels, gathered
from fastreg._levels.lookup import Lookup
from fastreg._levels.values import Values


class Cells(NamedTuple):
    """Combinations of the effects' levels. They may repeat."""

    levels: list[Levels]  # for each effect
    counts: Floats | None  # The count of rows in each, or None if each has one.
    weights: Floats | None
    repeats: Floats | None = None  # The sum of those rows' counts, if they have any.
    of_rows: Levels | None = None  # The cell of each row in memory, if the cells are few.

    @property
    def sizes(self) -> list[int]:
        return [each.size for each in self.levels]

    def first(self, count: int) -> "Cells":
        """Return the cells of the first few effects alone."""
        return self._replace(levels=self.levels[:count])


class Singletons(NamedTuple):
    """The levels of one effect, and which of them lose all their rows."""

    lookup: Lookup
    is_dropped: Array

    def dropped(self) -> list[Values]:
        return [values.take(self.is_dropped) for values in self.lookup.columns]


def find_singletons(cells: Cells, backend: Backend) -> list[Singletons]:
    """Drop the rows that are alone in some level, again and again, and say which levels go."""
    dropped = [each.counts() == 1 for each in cells.levels]
    counts = cells.counts if cells.repeats is None else cells.repeats
    if any(each.any() for each in dropped) and (len(dropped) > 1 or counts is not None):
        codes = [each.codes for each in cells.levels]
        dropped = [left == 0 for left in backend.peel_singletons(codes, cells.sizes, counts)]
    pairs = zip(cells.levels, dropped, strict=True)
    return [Singletons(Lookup(each.columns), is_dropped) for each, is_dropped in pairs]


def without_singletons(effects: list[Grouped], singletons: list[Singletons], batch: Batch) -> Batch:
    is_alone = np.zeros(batch.n_rows, bool)
    for names, (lookup, is_dropped) in zip(effects, singletons, strict=True):
        if is_dropped.any():
            levels = batch.levels[names]
            own = is_dropped[lookup.find(levels.columns)]
            is_alone |= gathered(own, levels.codes, batch.backend.threads)
    return batch.without(is_alone)


class Components(NamedTuple):
    """Those of a pair of effects. Within each, a constant can move from one effect to the other."""

    pair: tuple[int, int]
    number: int
    roots: Array  # The component of each level of the first effect, and then of the second.


def components_of(cells: Cells, backend: Backend) -> list[Components]:
    codes = [each.codes for each in cells.levels]
    sizes = cells.sizes

    def of_pair(a: int, b: int) -> Components:
        return Components((a, b), *backend.components([codes[a], codes[b]], [sizes[a], sizes[b]]))

    calls = [partial(of_pair, *pair) for pair in combinations(range(len(codes)), 2)]
    return side_by_side(
        calls, backend.threads if calls and len(codes[0]) > thresholds.SLICE_ROWS else 1
    )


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
