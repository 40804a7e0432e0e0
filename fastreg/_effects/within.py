"""Taking the effects out of every column, as precisely as the slopes turn out to need.

Each round finds the effects of what the rounds before it have left. The first two are in float64,
and nearly always the first is enough. Any more are in double-double.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from fastreg._backends.blocks import SPLIT, Block
from fastreg._backends.lazy_columns import LessLevels, LevelTable, Part, single_columns
from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base.twofold import EPSILON, Twofold
from fastreg._base.types import Array, Floats
from fastreg._effects.absorbing import Absorber
from fastreg._effects.graph import Cells
from fastreg._exceptions import AccuracyWarning, ConvergenceWarning, warn
from fastreg._inputs.rows import Rows
from fastreg._inputs.source import Source
from fastreg._levels.levels import Levels, recoded
from fastreg._levels.lookup import Lookup
from fastreg._levels.tally import LevelTotals, Tally, add_each, settled
from fastreg._levels.values import Values
from fastreg._moments.algebra import merge_any, of_features
from fastreg._moments.passes import sums_of_moments
from fastreg._moments.summing import sum_columns, sum_source
from fastreg._solvers.direct.normal import solve

# The share of a column's own part that the error in its effects may reach. That error lies in the
# effects' span, so it moves the slopes by its square, and their standard errors by less than this.
EFFECTS_TOLERANCE = 1e-7
# The same for the rounding of the subtraction, which lies in no such span.
ROUNDING_TOLERANCE = 1e-10
FLOAT_ROUNDS = 2
MAX_ROUNDS = 7
# As a share of a column: double-double resolves nothing smaller.
PRECISE_FLOOR = 1e-27
# With weights further apart than this, a small residual proves nothing, so a round must confirm it.
TRUSTED_WEIGHT_RATIO = 1e6
# Double-double rows are written out in slices of this many values, and kept if they make only a
# few.
SLICE_VALUES = 1 << 23
HELD_SLICES = 8


class Within(NamedTuple):
    rows: Source
    sums: Sums
    before: Sums  # Those of the columns as they were given, without cross-products.
    tables: list[list[Floats]]  # For each effect and round, each level's value for each column.
    largest: int  # The first table of this effect holds any offset.
    absorbed: Array  # Whether nothing is left of each feature.

    def effects_on(self, factors: Floats, centre: Floats | None, backend: Backend) -> list[Floats]:
        """Return each effect's values for factors·(columns − centre)."""
        theta = np.append(0, factors)[None]
        found = []
        for k, tables in enumerate(self.tables):
            values = np.empty((len(tables), len(tables[0]), 1))
            for turn, table in enumerate(tables):
                own_centre = centre if (k, turn) == (self.largest, 0) else None
                backend.predict(Block.of_matrix(table), own_centre, theta, values[turn])
            found.append(reduce(np.add, values[:, :, 0]))
        return found


def _known_codes(levels: Levels, lookup: Lookup, backend: Backend) -> Array:
    """Return each row's place among all of an effect's levels."""
    if levels.columns is lookup.columns:
        return levels.codes
    return recoded(levels.codes, lookup.find(levels.columns), backend)


class _Subtraction(NamedTuple):
    """All that a part needs to take the effects out of its rows."""

    # Each effect's place among the labels and its levels, largest first.
    effects: list[tuple[int, Lookup]]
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
            step = max(SLICE_VALUES // self.rounds[0][0].shape[1], 1)
            if source.only_part is None or source.only_part.count > HELD_SLICES * step:
                source = source.split(partial(Rows.slices, step=step))
        return source.map(self.applied)

    def _left_of(self, rows: Rows) -> list[Part]:
        assert rows.y is not None
        columns = single_columns([*rows.X.parts, *rows.y.parts])
        if not rows.count:
            return columns
        codes = [
            _known_codes(rows.labels.effects[place], lookup, self.backend)
            for place, lookup in self.effects
        ]
        # Each round's tables are far smaller than those before, and must come after them.
        tables = [
            LevelTable(*pair) for each in self.rounds for pair in zip(codes, each, strict=True)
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
    return _Subtraction([(0, lookup)], backend, ([means],), epsilon=epsilon).left_of(rows)


class _LevelSums(NamedTuple):
    columns: Sums | None
    tallies: list[Tally]


def _sum_levels(subtraction: _Subtraction, rows: Rows) -> _LevelSums:
    if not rows.count:
        return _LevelSums(None, [])
    backend = subtraction.backend
    block = rows.whole()
    assert block is not None
    tallies: list[Tally] = []
    no_shift = np.zeros(len(block.epsilon))
    for place, lookup in subtraction.effects:
        levels = rows.labels.effects[place]
        if tallies:
            sums = backend.level_sums(block, levels.codes, levels.size, no_shift, None)
        else:
            sums, moments = backend.level_sums_and_moments(block, levels.codes, levels.size)
            weight = float(sums[:, 0].sum()) if rows.weights else rows.count
            columns = sums_of_moments(block, weight, moments) or sum_columns(rows, backend)
        known = Levels.one_row_each([Values(lookup.find(levels.columns))])
        tallies.append((LevelTotals([known], sums),))
    return _LevelSums(columns, tallies)


def _add_level_sums(backend: Backend, a: _LevelSums, b: _LevelSums) -> _LevelSums:
    return _LevelSums(
        merge_any(backend, a.columns, b.columns), add_each(backend, a.tallies, b.tallies)
    )


def _sum_levels_precisely(subtraction: _Subtraction, rows: Rows) -> list[Twofold]:
    totals = [Twofold.zeros(lookup.size, rows.features + 2) for _, lookup in subtraction.effects]
    if block := rows.whole() if rows.count else None:
        for (place, lookup), total in zip(subtraction.effects, totals, strict=True):
            levels = rows.labels.effects[place]
            codes = _known_codes(levels, lookup, subtraction.backend)
            subtraction.backend.precise_level_sums(block, codes, total.parts)
    return totals


def _add_precise_sums(a: list[Twofold], b: list[Twofold]) -> list[Twofold]:
    return list(map(operator.add, a, b))


def _read_totals(source: Source, subtraction: _Subtraction) -> tuple[list[Floats], Sums]:
    """Return each effect's Σw·[1, columns] by level, and the sums of the columns."""
    backend = subtraction.backend
    columns, tallies = source.reduce(
        partial(_sum_levels, subtraction), partial(_add_level_sums, backend)
    )
    totals = [settled(tally, backend).sums for tally in tallies]
    assert columns is not None
    if not (columns.units.are_plain or all(np.isfinite(each).all() for each in totals)):
        raise ValueError("the weighted sums of some column overflow float64; rescale it")
    return totals, columns


def _size_of_means(totals: list[Floats]) -> Floats:
    """Return the root mean square of each column's means by level, for the effect that has most."""
    sizes = []
    for each in totals:
        means = each[:, 1:] / each[:, :1]
        largest = abs(means).max(axis=0).clip(np.finfo(float).tiny)
        sizes.append(largest * np.sqrt(each[:, 0] @ (means / largest) ** 2 / each[:, 0].sum()))
    return np.max(sizes, axis=0)


def _own_parts(sums: Sums, kept: Array, backend: Backend) -> Floats:
    """Return at most each column's root mean square once the other kept features are taken out."""
    chosen = sums if kept.all() else of_features(sums, np.flatnonzero(kept).tolist())
    solution = solve(chosen, True, backend)
    share = solution.smallest**0.5 if solution.rank == chosen.features else 0.0
    own = sums.root_mean_squares() * share
    own[-1] = sums.units.targets_out(np.sqrt(abs(solution.rss) / sums.weight[0]))[0]
    return own


class _Errors(NamedTuple):
    """Bounds for each column that is left, as root mean squares."""

    effects: Floats  # It lies in the effects' span.
    rounding: Floats


def _rounding_bound(subtraction: _Subtraction, before: Sums, left: Floats) -> Floats:
    size = before.root_mean_squares()
    # Some thousands of the levels show how large a table's values are.
    samples = (table[:: len(table) // 4096 + 1] for table in subtraction.rounds[0][1:])
    later_tables = sum((abs(sample).mean(axis=0) for sample in samples), left)
    if subtraction.precise:
        return 16 * EPSILON**2 * (size + later_tables)
    # The first subtraction is exact beside an offset, unless the values were rounded to be read.
    is_long = (before.epsilon == 0) & (size > 2.0**50)
    return EPSILON * (later_tables + np.where(is_long, size, 0))


def _has_extreme_weights(cells: Cells) -> bool:
    if cells.weights is None or len(cells.levels) == 1:
        return False
    return bool(cells.weights.max() > TRUSTED_WEIGHT_RATIO * cells.weights.min())


def _warn_of_shortfall(errors: _Errors, goal: _Errors, converged: bool) -> None:
    if not converged:
        warn(
            "the effects did not converge, so the slopes may be wrong; their levels are very "
            "weakly connected, or the weights are far apart",
            ConvergenceWarning,
        )
    elif (errors.effects > goal.effects).any() or (errors.rounding > goal.rounding).any():
        warn(
            "the effects explain so much of a column, or the weights are so far apart, that the "
            "slopes may have under eight digits",
            AccuracyWarning,
        )


def absorb(
    source: Source, cells: Cells, backend: Backend, on_step: Callable[[int], None]
) -> Within:
    """Take the effects out of the features and the target. Each row carries its effects' levels."""
    order = sorted(range(len(cells.levels)), key=lambda k: -cells.sizes[k])
    must_confirm = _has_extreme_weights(cells)
    absorber = Absorber([cells.levels[k] for k in order], cells.weights, must_confirm, backend)
    subtraction = _Subtraction([(k, Lookup(cells.levels[k].columns)) for k in order], backend)
    totals, before = _read_totals(source, subtraction)
    size = scale = before.root_mean_squares()
    stored = before.epsilon * size
    is_long = ((before.epsilon == 0) & (size > 2.0**50)).any()
    while True:
        found = absorber.solve(totals, scale, on_step)
        subtraction = subtraction._replace(rounds=(*subtraction.rounds, found.tables))
        rows = subtraction.left_of(source)
        sums = sum_source(rows, backend)
        assert sums is not None
        left = sums.root_mean_squares()
        errors = _Errors(found.error, _rounding_bound(subtraction, before, left))
        if must_confirm:  # What this round has moved is what the one before it had missed.
            errors = errors._replace(effects=np.maximum(found.error, found.moved))

        # As with dummies, a feature is absorbed if storing its values could account for the rest.
        uncertainty = errors.effects + 4 * errors.rounding
        is_zero = left <= uncertainty + np.append(stored[:-1], 0)
        floor = PRECISE_FLOOR * size
        if not subtraction.precise:  # float64 can settle only that a feature is its own rounding.
            floor = np.where(is_zero & (not is_long), 16 * EPSILON * size, 0)
            floor[-1] = 0
        own = np.where(is_zero, 0, _own_parts(sums, ~is_zero[:-1], backend))
        goal = _Errors(
            np.maximum(EFFECTS_TOLERANCE * own, floor), np.maximum(ROUNDING_TOLERANCE * own, floor)
        )
        is_solved = (errors.effects <= goal.effects).all()
        is_done = is_solved and (errors.rounding <= goal.rounding).all()
        if is_done or not found.converged or len(subtraction.rounds) == MAX_ROUNDS:
            break

        if is_solved or is_long or must_confirm or len(subtraction.rounds) >= FLOAT_ROUNDS:
            if not subtraction.precise:
                subtraction = subtraction._replace(precise=True)
                rows = subtraction.left_of(source)
            precise = rows.reduce(partial(_sum_levels_precisely, subtraction), _add_precise_sums)
            totals = [each.hi for each in precise]
            scale = np.maximum(_size_of_means(totals), EPSILON * left)
        else:
            totals = _read_totals(rows, subtraction)[0]
            scale = left
    _warn_of_shortfall(errors, goal, found.converged)

    # Features that differ by no more than this are dependent.
    epsilon = np.divide(
        stored + np.minimum(uncertainty, floor + 4 * errors.rounding),
        left,
        out=np.full(len(left), np.inf),
        where=~is_zero,
    )
    if (
        is_zero.any()
        or epsilon.max() > 1e3 * EPSILON
        or subtraction.precise
        or rows.only_part is None
    ):
        rows = subtraction._replace(epsilon=epsilon).left_of(source)
    if is_zero.any():
        sums = sum_source(rows, backend)
        assert sums is not None
    sums = sums._replace(epsilon=np.where(is_zero, 0, epsilon), solved=None)
    tables = [[each[k] for each in subtraction.rounds] for k in np.argsort(order)]
    return Within(rows, sums, before, tables, order[0], is_zero[:-1])
