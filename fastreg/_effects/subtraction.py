"""Rows less the values of their effects, and their sums by level."""

from __future__ import annotations

import operator
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg._backends.blocks import SPLIT
from fastreg._backends.lazy_columns import LessLevels, LevelTable, Part, single_columns
from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base import thresholds
from fastreg._base.twofold import EPSILON, Twofold
from fastreg._base.types import Floats
from fastreg._effects.slopes import EffectPart
from fastreg._inputs.rows import Rows
from fastreg._inputs.source import Source
from fastreg._levels.levels import Levels
from fastreg._levels.lookup import Lookup, known_codes
from fastreg._levels.tally import LevelTotals, Tally, add_each, settled
from fastreg._levels.values import Values
from fastreg._moments.algebra import merge_any
from fastreg._moments.passes import sums_of_moments
from fastreg._moments.summing import sum_columns


class Subtraction(NamedTuple):
    """All that is needed to take the effects out of some rows."""

    parts: list[tuple[EffectPart, Lookup]]  # The largest effect's come first.
    backend: Backend
    rounds: tuple[list[Floats], ...] = ()
    precise: bool = False
    # The uncertainty of each column that is left, as a share of it. An infinite one becomes zero.
    epsilon: Floats | None = None

    def applied(self, rows: Rows) -> Rows:
        n = rows.features
        columns = self._left_of(rows)
        epsilon = np.full(n + 1, 0.0 if self.precise else EPSILON)
        if self.epsilon is not None:
            is_zero = np.isinf(self.epsilon)
            for j in np.flatnonzero(is_zero):
                columns[j] = np.broadcast_to(False, (rows.count, 1))
            epsilon = np.where(is_zero, 0, self.epsilon)
        assert rows.y is not None
        X = rows.X._replace(parts=[*columns[:n]] or rows.X.parts, epsilon=epsilon[:n].tolist())
        y = rows.y._replace(parts=[columns[n]], epsilon=epsilon[n:].tolist())
        return Rows(X, y, rows.weights, labels=rows.labels)

    def left_of(self, source: Source) -> Source:
        """Return what is left of the rows. Only in double-double is that written out."""
        if self.precise:
            step = max(thresholds.WITHIN_SLICE_VALUES // self.rounds[0][0].shape[1], 1)
            if source.only_part is None or source.only_part.count > thresholds.HELD_SLICES * step:
                source = source.split(partial(Rows.slices, step=step))
        return source.map(self.applied)

    def _left_of(self, rows: Rows) -> list[Part]:
        assert rows.y is not None
        columns = single_columns([*rows.X.parts, *rows.y.parts])
        if not rows.count:
            return columns
        lookups = {part.effect: lookup for part, lookup in self.parts}
        known = {
            k: known_codes(rows.labels.effects[k], lookup, self.backend)
            for k, lookup in lookups.items()
        }
        codes = [known[part.effect] for part, _ in self.parts]
        flat = [part.factor(rows.labels) for part, _ in self.parts]
        factors = [None if each is None else each[:, None] for each in flat]
        # Each round's tables are far smaller than those before, and must come after them.
        tables = [
            LevelTable(*own)
            for each in self.rounds
            for own in zip(codes, each, factors, strict=True)
        ]
        if not self.precise:
            return [LessLevels(column, tables, j) for j, column in enumerate(columns)]
        block = rows.whole()
        assert block is not None
        left = np.empty((rows.count, len(columns)), SPLIT)
        values = [np.ascontiguousarray(table.values) for table in tables]
        self.backend.subtract_levels_precisely(block, codes * len(self.rounds), values, left)
        return single_columns([left])


def less_means(rows: Rows, means: Floats, epsilon: Floats, backend: Backend) -> Source:
    """Return the rows less the means of their only effect."""
    lookup = Lookup(rows.labels.effects[0].columns)
    return Subtraction([(EffectPart(0), lookup)], backend, ([means],), epsilon=epsilon).left_of(
        rows
    )


class _LevelSums(NamedTuple):
    columns: Sums | None
    tallies: list[Tally]


def _sum_levels(subtraction: Subtraction, rows: Rows) -> _LevelSums:
    if not rows.count:
        return _LevelSums(None, [])
    backend = subtraction.backend
    block = rows.whole()
    assert block is not None
    tallies: list[Tally] = []
    no_shift = np.zeros(len(block.epsilon))
    columns = None
    for part, lookup in subtraction.parts:
        levels = rows.labels.effects[part.effect]
        factors = part.factor(rows.labels)
        if factors is not None and rows.weights:
            factors = factors * rows.weight_vector()
        if columns or factors is not None:
            sums = backend.level_sums(block, levels.codes, levels.size, no_shift, factors)
        else:
            sums, moments = backend.level_sums_and_moments(block, levels.codes, levels.size)
            weight = float(sums[:, 0].sum()) if rows.weights else rows.count
            columns = sums_of_moments(block, weight, moments) or sum_columns(rows, backend)
        known = Levels.one_row_each([Values(lookup.find(levels.columns))])
        tallies.append((LevelTotals([known], sums),))
    return _LevelSums(columns or sum_columns(rows, backend), tallies)


def _add_level_sums(backend: Backend, a: _LevelSums, b: _LevelSums) -> _LevelSums:
    return _LevelSums(
        merge_any(backend, a.columns, b.columns), add_each(backend, a.tallies, b.tallies)
    )


def _sum_levels_precisely(subtraction: Subtraction, rows: Rows) -> list[Twofold]:
    totals = [Twofold.zeros(lookup.size, rows.features + 2) for _, lookup in subtraction.parts]
    if block := rows.whole() if rows.count else None:
        for (part, lookup), total in zip(subtraction.parts, totals, strict=True):
            levels = rows.labels.effects[part.effect]
            codes = known_codes(levels, lookup, subtraction.backend)
            subtraction.backend.precise_level_sums(block, codes, total.parts)
    return totals


def _add_precise_sums(a: list[Twofold], b: list[Twofold]) -> list[Twofold]:
    return list(map(operator.add, a, b))


def read_totals(source: Source, subtraction: Subtraction) -> tuple[list[Floats], Sums]:
    """Return each part's Σw·factor·[1, columns] by level, and the sums of the columns."""
    backend = subtraction.backend
    columns, tallies = source.reduce(
        partial(_sum_levels, subtraction), partial(_add_level_sums, backend)
    )
    totals = [settled(tally, backend).sums for tally in tallies]
    assert columns is not None
    if not (columns.units.are_plain or all(np.isfinite(each).all() for each in totals)):
        raise ValueError("the weighted sums of some column overflow float64; rescale it")
    return totals, columns


def read_precise_totals(source: Source, subtraction: Subtraction) -> list[Floats]:
    """Return the totals of `read_totals`, summed in double-double."""
    totals = source.reduce(partial(_sum_levels_precisely, subtraction), _add_precise_sums)
    return [each.hi for each in totals]
