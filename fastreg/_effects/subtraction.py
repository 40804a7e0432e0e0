"""Rows less the values of their effects, and their sums by level."""

from __future__ import annotations

import operator
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg._backends.blocks import SPLIT, Block
from fastreg._backends.lazy_columns import LessLevels, LevelTable, Part, single_columns
from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base import thresholds
from fastreg._base.twofold import EPSILON, Twofold
from fastreg._base.types import Floats
from fastreg._effects.graph import Cells
from fastreg._effects.slopes import EffectPart
from fastreg._inputs.rows import Rows
from fastreg._inputs.source import Source
from fastreg._levels.levels import Levels
from fastreg._levels.lookup import Lookup, known_codes
from fastreg._levels.tally import LevelTotals, Tally, add_each, settled
from fastreg._levels.values import Values
from fastreg._moments.algebra import merge
from fastreg._moments.passes import is_sound, read_in_range
from fastreg._moments.summing import sum_columns


class Subtraction(NamedTuple):
    """All that is needed to take the effects out of some rows."""

    parts: list[tuple[EffectPart, Lookup]]  # The largest effect's come first.
    cells: Cells | None  # They are given if they have the cell of each row.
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
        if self.precise:  # Slices have their own rows, so they go by their labels.
            step = max(thresholds.WITHIN_SLICE_VALUES // self.rounds[0][0].shape[1], 1)
            if source.only_part is None or source.only_part.count > thresholds.HELD_SLICES * step:
                source = source.split(partial(Rows.slices, step=step))
        return source.map(self.applied)

    def _left_of(self, rows: Rows) -> list[Part]:
        assert rows.y is not None
        columns = single_columns([*rows.X.parts, *rows.y.parts])
        if not rows.count:
            return columns
        if self.cells and (of_rows := self.cells.of_rows) and not self.precise:
            by_cell = [
                LevelTable(of_rows.codes, table[self.cells.levels[part.effect].codes])
                for each in self.rounds
                for (part, _), table in zip(self.parts, each, strict=True)
            ]
            return [LessLevels(column, by_cell, j) for j, column in enumerate(columns)]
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


class Totals(NamedTuple):
    by_level: list[Floats]  # For each part, Σw·factor·[1, columns − shift].
    shift: Floats
    sums: Sums

    def reach(self) -> Floats:
        """Return each column's root mean square about the shift, in the caller's units."""
        mean, spread = map(self.sums.units.columns_out, (self.sums.mean[0], self.sums.spread()))
        return np.hypot(spread, mean - self.shift)


class _PartTotals(NamedTuple):
    tallies: list[Tally]
    shift: Floats
    sums: Sums


@np.errstate(over="ignore", invalid="ignore")
def _moved(totals: LevelTotals, distance: Floats) -> LevelTotals:
    return totals._replace(sums=totals.sums + totals.sums[:, :1] * np.append(0, distance))


def _by_level(by_cell: Floats, levels: Levels, backend: Backend) -> Floats:
    no_shift = np.zeros(by_cell.shape[1])
    return backend.level_sums(Block.of_matrix(by_cell), levels.codes, levels.size, no_shift, None)[
        :, 1:
    ]


def _totals_of(subtraction: Subtraction, rows: Rows) -> Totals:
    backend = subtraction.backend
    block = rows.whole()
    assert block is not None
    labels = rows.labels
    parts = [part for part, _ in subtraction.parts]
    cells = subtraction.cells
    if all(part.basis is None for part in parts):
        keys = (
            [cells.of_rows]
            if cells and cells.of_rows
            else [labels.effects[part.effect] for part in parts]
        )
        codes = [each.codes for each in keys]
        sizes = [each.size for each in keys]
        sums, about_shift, shift, tables = backend.sums_with_levels(block, codes, sizes)
        if cells:
            tables = [_by_level(tables[0], cells.levels[part.effect], backend) for part in parts]
        if not is_sound(block, sums, about_shift):
            sums = read_in_range(rows, backend, rows.features, False)
    else:  # The slopes need not span a constant, so there is no shift.
        sums = sum_columns(rows, backend)
        shift = np.zeros(rows.features + 1)
        tables = []
        for part in parts:
            levels = labels.effects[part.effect]
            factors = part.factor(labels)
            if factors is not None and rows.weights:
                factors = factors * rows.weight_vector()
            tables.append(backend.level_sums(block, levels.codes, levels.size, shift, factors))
    return Totals(tables, shift, sums)


def _sum_levels(subtraction: Subtraction, rows: Rows) -> _PartTotals | None:
    if not rows.count:
        return None
    tables, shift, sums = _totals_of(subtraction, rows)
    tallies: list[Tally] = []
    for (part, lookup), table in zip(subtraction.parts, tables, strict=True):
        places = lookup.find(rows.labels.effects[part.effect].columns)
        tallies.append((LevelTotals([Levels.one_row_each([Values(places)])], table),))
    return _PartTotals(tallies, shift, sums)


def _add_level_sums(
    backend: Backend, a: _PartTotals | None, b: _PartTotals | None
) -> _PartTotals | None:
    if a is None or b is None:
        return a or b
    moved = [tuple(_moved(each, b.shift - a.shift) for each in tally) for tally in b.tallies]
    return _PartTotals(add_each(backend, a.tallies, moved), a.shift, merge(a.sums, b.sums, backend))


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


def read_totals(source: Source, subtraction: Subtraction) -> Totals:
    """Return the sums by level and the sums of the columns, from one read."""
    backend = subtraction.backend
    if source.only_part is not None:
        totals = _totals_of(subtraction, source.only_part)
    else:
        found = source.reduce(partial(_sum_levels, subtraction), partial(_add_level_sums, backend))
        assert found is not None
        tables = [settled(tally, backend).sums for tally in found.tallies]
        totals = Totals(tables, found.shift, found.sums)
    if not (totals.sums.units.are_plain or all(np.isfinite(e).all() for e in totals.by_level)):
        raise ValueError("the weighted sums of some column overflow float64; rescale it")
    return totals


def read_precise_totals(source: Source, subtraction: Subtraction) -> list[Floats]:
    """Return the sums by level about zero, summed in double-double."""
    totals = source.reduce(partial(_sum_levels_precisely, subtraction), _add_precise_sums)
    return [each.hi for each in totals]
