"""Effects that are not nested in the clusters, as explicit columns beside those that are."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg._backends.lazy_columns import Indicator, Part, Product
from fastreg._backends.protocol import Backend
from fastreg._effects.graph import Cells
from fastreg._effects.slopes import EffectPart, sloped_effects
from fastreg._effects.within import Within, absorb
from fastreg._inputs.argument import Argument
from fastreg._inputs.arrays import from_array
from fastreg._inputs.rows import Labels, Rows
from fastreg._inputs.source import Source
from fastreg._levels.levels import combinations as combinations_of
from fastreg._levels.lookup import Lookup, known_codes
from fastreg._levels.tally import LevelTotals, Tally, add_tallies, settled


class Nesting(NamedTuple):
    cells: Cells
    parts: list[EffectPart]
    nested: list[int]  # These effects are nested in the clusters.
    n_rows: int

    def dummy_levels(self) -> list[tuple[EffectPart, range]]:
        """Return each other part with the levels that get a column. The constant comes once."""
        has_constant = any(part.basis is None and part.effect in self.nested for part in self.parts)
        found = []
        for part in self.parts:
            if part.effect not in self.nested:
                first = int(has_constant and part.basis is None)
                found.append((part, range(first, self.cells.sizes[part.effect])))
                has_constant |= part.basis is None
        return found

    def count_dummies(self) -> int:
        return sum(len(levels) for _, levels in self.dummy_levels())

    @property
    def has_few_cells(self) -> bool:
        """Whether many rows must share their levels, and so their dummies."""
        has_slopes = any(part.basis is not None for part in self.parts)
        return not has_slopes and 4 * math.prod(self.cells.sizes) <= self.n_rows


def _total_cells(backend: Backend, rows: Rows) -> Tally:
    if not rows.count:
        return ()
    labels = [*rows.labels.effects, *rows.labels.clusters]
    distinct = list(dict.fromkeys(labels))
    keys, cells = combinations_of(distinct, backend)
    block = rows.whole()
    assert block is not None
    sums = backend.level_sums(block, cells.codes, cells.size, np.zeros(rows.features + 1), None)
    return (LevelTotals([keys[distinct.index(each)] for each in labels], sums),)


def means_by_cell(rows: Source, backend: Backend) -> Rows:
    """Return a row of means, with its weight, for each cell of the effects and the cluster."""
    tally = rows.reduce(partial(_total_cells, backend), partial(add_tallies, backend))
    (*effects, clusters), sums = settled(tally, backend)
    means = sums[:, 1:] / sums[:, :1]
    return Rows(
        from_array("X", means[:, :-1]),
        from_array("y", means[:, -1]),
        from_array("w", sums[:, 0]),
        labels=Labels(tuple(effects), (clusters,)),
    )


def dummy_rows(nesting: Nesting, backend: Backend, rows: Rows) -> Rows:
    """Return the rows with the dummies as further features, and with the nested effects alone."""
    columns: list[Part] = []
    labels = rows.labels
    for part, levels in nesting.dummy_levels() if rows.count else ():
        lookup = Lookup(nesting.cells.levels[part.effect].columns)
        codes = known_codes(labels.effects[part.effect], lookup, backend)
        factor = part.factor(labels)
        for level in levels:
            dummy = Indicator(codes, level)
            columns.append(dummy if factor is None else Product([dummy, factor[:, None]]))
    own = rows.X.parts if rows.features else []
    X = Argument("X", [*own, *columns] or rows.X.parts, rows.X.epsilon + [0.0] * len(columns), 2)
    labels = labels._replace(
        effects=tuple(labels.effects[k] for k in nesting.nested) if rows.count else (),
        slopes=tuple(labels.slopes[k] for k in nesting.nested) if labels.slopes else (),
    )
    return Rows(X, rows.y, rows.weights, labels=labels)


def with_dummies(rows: Source, nesting: Nesting, backend: Backend) -> Source:
    """Return rows with the dummies as further features, less their fit on any nested effects."""
    if nesting.nested:
        return absorbed_dummies(rows, nesting, backend).rows
    return rows.map(partial(dummy_rows, nesting, backend))


def absorbed_dummies(rows: Source, nesting: Nesting, backend: Backend) -> Within:
    rows = rows.map(partial(dummy_rows, nesting, backend))
    cells = nesting.cells._replace(
        levels=[nesting.cells.levels[k] for k in nesting.nested], of_rows=None
    )
    parts = [part for part in nesting.parts if part.effect in nesting.nested]
    sloped = None
    if any(part.basis is not None for part in parts):
        sloped = sloped_effects(rows, cells, sum(part.basis is None for part in parts), backend)
    return absorb(rows, cells, backend, lambda _: None, sloped)
