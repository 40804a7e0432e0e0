"""What the pattern of the effects' levels settles: singletons, components and rank."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.selection import level_backend
from fastreg._base.types import Array
from fastreg._design.batch import Batch, Grouped
from fastreg._inputs.labels import Lookup
from fastreg.tables._estimation.census import Cells


def singleton_levels(cells: Cells, backend: Backend) -> list[list[Array]]:
    """For each effect, the levels that lose all their rows as singletons are dropped in turn."""
    codes = [each.codes for each in cells.labels]
    sizes = [each.size for each in cells.labels]
    rows = level_backend(backend).peel_singletons(codes, sizes, cells.counts)
    return [
        [values[left == 0] for values in each.levels]
        for each, left in zip(cells.labels, rows, strict=True)
    ]


def without_levels(effects: list[Grouped], dropped: list[Lookup], batch: Batch) -> Batch:
    is_kept = np.ones(batch.n_rows, bool)
    for names, lookup in zip(effects, dropped, strict=True):
        if len(lookup.levels[0]):
            levels, codes = batch.labels[names]
            is_kept &= (lookup.find(levels) < 0)[codes]
    return batch if is_kept.all() else batch.take(np.flatnonzero(is_kept))


class Components(NamedTuple):
    """Of a pair of effects. Within each, a constant can move from one effect to the other."""

    pair: tuple[int, int]
    number: int
    roots: Array  # a component for each level of the first effect, and then of the second


def components_of(cells: Cells, backend: Backend) -> list[Components]:
    found = []
    for a, b in combinations(range(len(cells.labels)), 2):
        first = cells.labels[a]
        second = cells.labels[b]
        joined = level_backend(backend).components(
            [first.codes, second.codes], [first.size, second.size]
        )
        found.append(Components((a, b), *joined))
    return found


def rank_of(effects: list[int], sizes: list[int], components: list[Components]) -> int:
    """Exact for two effects. For more, each is matched with the one that repeats most of it."""
    rank = sum(sizes[k] for k in effects)
    joined = set(effects[:1])
    among = [each for each in components if set(each.pair) <= set(effects)]
    while len(joined) < len(effects):
        links = (each for each in among if len(joined.intersection(each.pair)) == 1)
        best = max(links, key=lambda each: each.number)
        rank = rank - best.number
        joined = joined | set(best.pair)
    return rank
