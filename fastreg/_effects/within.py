"""Taking the effects out of every column, as precisely as the slopes turn out to need.

Each round finds the effects of what the rounds before it have left. The first two are in float64,
and nearly always the first is enough. Any more are in double-double.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from fastreg._backends.blocks import Block
from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base.twofold import EPSILON, TINY
from fastreg._base.types import Array, Floats
from fastreg._effects.absorbing import Absorbed, Absorber
from fastreg._effects.difference import by_difference
from fastreg._effects.graph import Cells
from fastreg._effects.iteration import LOOSE_FLOOR
from fastreg._effects.level_bases import LevelBases
from fastreg._effects.slopes import SlopedEffects, parts_of
from fastreg._effects.subtraction import Subtraction, Totals, read_precise_totals, read_totals
from fastreg._exceptions import AccuracyWarning, ConvergenceWarning, warn
from fastreg._inputs.source import Source
from fastreg._levels.lookup import Lookup
from fastreg._moments.algebra import of_features
from fastreg._moments.summing import is_small, sum_source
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


class Within(NamedTuple):
    rows: Source
    sums: Sums
    before: Sums  # Those of the columns as they were given, without cross-products.
    tables: list[list[Floats]]  # For each part and round, each level's value for each column.
    largest: int  # The first table of this part holds any offset.
    absorbed: Array  # Whether nothing is left of each feature.
    subtraction: Subtraction  # It makes `rows` of those that were given.
    bases: Sequence[LevelBases | None] = ()  # For each effect, if any has slopes.
    places: list[int] | None = None  # Those of the columns in the tables, if these have others.

    def _in_tables(self, vector: Floats) -> Floats:
        if self.places is None:
            return vector
        full = np.zeros(self.tables[0][0].shape[1])
        full[self.places] = vector
        return full

    def effects_on(self, factors: Floats, centre: Floats | None, backend: Backend) -> list[Floats]:
        """Return each part's values for factors·(columns − centre)."""
        theta = np.append(0, self._in_tables(factors))[None]
        centre = None if centre is None else self._in_tables(centre)
        found = []
        for k, tables in enumerate(self.tables):
            values = np.empty((len(tables), len(tables[0]), 1))
            for turn, table in enumerate(tables):
                own_centre = centre if (k, turn) == (self.largest, 0) else None
                backend.predict(Block.of_matrix(table), own_centre, theta, values[turn])
            found.append(reduce(np.add, values[:, :, 0]))
        return found


def _with_shift(found: Absorbed, shift: Floats, backend: Backend) -> Absorbed:
    """Return the effects of some columns, from those of the columns less a shift."""
    first = found.tables[0]
    ones = np.ones(len(shift))
    backend.combine_tables(first, ones, np.broadcast_to(shift, first.shape), ones, first)
    return found._replace(error=found.error + EPSILON * abs(shift))


def _size_of_means(totals: list[Floats]) -> Floats:
    """Return the root mean square of each column's means by level, for the effect that has most."""
    sizes = []
    for each in totals:
        means = each[:, 1:] / each[:, :1]
        largest = abs(means).max(axis=0).clip(TINY)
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


def _rounding_bound(subtraction: Subtraction, before: Sums, left: Floats) -> Floats:
    size = before.root_mean_squares()
    # Some thousands of the levels show how large a table's values are.
    samples = (table[:: len(table) // 4096 + 1] for table in subtraction.rounds[0][1:])
    later_tables = sum((abs(sample).mean(axis=0) for sample in samples), left)
    if subtraction.precise:
        return 16 * EPSILON**2 * (size + later_tables)
    # The first subtraction is exact beside an offset, unless the values were rounded to be read.
    is_long = (before.epsilon == 0) & (size > 2.0**50)
    return EPSILON * (later_tables + np.where(is_long, size, 0))


def _rounding_of_slopes(subtraction: Subtraction, growth: float) -> Floats:
    """Return what rounding the bases, and their products with the slopes, adds to that bound."""
    pairs = zip(subtraction.parts, subtraction.rounds[0], strict=True)
    tables = [table for (part, _), table in pairs if part.basis is not None]
    sizes = [abs(table[:: len(table) // 4096 + 1]).mean(axis=0) for table in tables]
    return EPSILON * growth * np.sum(sizes, axis=0)


def _shares(parts: Floats, wholes: Floats, is_zero: Array, otherwise: float) -> Floats:
    return np.divide(parts, wholes, out=np.full(len(wholes), float(otherwise)), where=~is_zero)


def _has_extreme_weights(cells: Cells) -> bool:
    if cells.weights is None or len(cells.levels) == 1:
        return False
    return bool(cells.weights.max() / TRUSTED_WEIGHT_RATIO > cells.weights.min())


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
    source: Source,
    cells: Cells,
    backend: Backend,
    on_step: Callable[[int], None],
    sloped: SlopedEffects | None = None,
    *,
    totals: Totals | None = None,
    may_subtract_sums: bool = True,
) -> Within:
    """Take the effects out of the features and the target. Each row carries its effects' levels.

    `totals` are those of the first read, in the effects' order, if they are known.
    """
    has_extreme_weights = _has_extreme_weights(cells)
    must_confirm = has_extreme_weights and not sloped
    if sloped:
        source, bases, parts, order, absorber, _ = sloped
    else:
        bases = []
        parts = parts_of(len(cells.levels), [])
        order = sorted(range(len(parts)), key=lambda k: -cells.sizes[k])
        absorber = Absorber([cells.levels[k] for k in order], cells.weights, must_confirm, backend)
    lookups = [Lookup(each.columns) for each in cells.levels]
    subtraction = Subtraction(
        [(parts[k], lookups[parts[k].effect]) for k in order],
        cells if cells.of_rows else None,
        backend,
    )
    if totals:
        totals = totals._replace(by_level=[totals.by_level[k] for k in order])
    totals = totals or read_totals(source, subtraction)
    before = totals.sums._replace(cross=totals.sums.cross[:, :, :0].copy())
    by_level, scale = totals.by_level, totals.reach()
    size = before.root_mean_squares()
    # Few rows are summed in double-double at no cost.
    may_subtract_sums &= not (has_extreme_weights or is_small(before.n_rows, len(size)))
    stored = before.epsilon * size
    is_long = ((before.epsilon == 0) & (size > 2.0**50)).any()
    while True:
        found = absorber.solve(by_level, scale, on_step)
        sums = None
        if totals and may_subtract_sums:
            sums = by_difference(totals.sums, scale, found, cells, backend)
        if totals and totals.shift.any():
            found = _with_shift(found, totals.shift, backend)
        subtraction = subtraction._replace(rounds=(*subtraction.rounds, found.tables))
        rows = subtraction.left_of(source)
        sums = sums or sum_source(rows, backend)
        assert sums is not None
        left = sums.root_mean_squares()
        errors = _Errors(found.error, _rounding_bound(subtraction, before, left))
        if sloped:
            added = _rounding_of_slopes(subtraction, sloped.growth)
            errors = errors._replace(rounding=errors.rounding + added)
        if must_confirm:  # What this round has moved is what the one before it had missed.
            errors = errors._replace(effects=np.maximum(found.error, found.moved))

        # As with dummies, a feature is absorbed if storing its values could account for the rest.
        uncertainty = errors.effects + 4 * errors.rounding
        is_zero = left <= uncertainty + np.append(stored[:-1], 0)
        floor = PRECISE_FLOOR * size
        if not subtraction.precise:  # float64 can settle only that a feature is its own rounding.
            floor = np.where(is_zero & (not is_long), 16 * EPSILON * size, 0)
            floor[-1] = 0
        if sloped:  # There is no double-double to turn to, so what is rounding counts as nothing.
            sums = sums._replace(epsilon=_shares(stored + uncertainty, left, is_zero, 0))
        own = np.where(is_zero, 0, _own_parts(sums, ~is_zero[:-1], backend))
        if sloped:
            floor = np.where(own > 0, 0, 4 * errors.rounding + LOOSE_FLOOR * left)
            floor[-1] = max(floor[-1], ROUNDING_TOLERANCE * left[-1])
        goal = _Errors(
            np.maximum(EFFECTS_TOLERANCE * own, floor), np.maximum(ROUNDING_TOLERANCE * own, floor)
        )
        is_solved = (errors.effects <= goal.effects).all()
        is_done = is_solved and (errors.rounding <= goal.rounding).all()
        if is_done or not found.converged or len(subtraction.rounds) == MAX_ROUNDS:
            break

        if sloped and is_solved:
            break

        needs_precision = is_solved or is_long or must_confirm
        if not sloped and (needs_precision or len(subtraction.rounds) >= FLOAT_ROUNDS):
            if not subtraction.precise:
                subtraction = subtraction._replace(precise=True)
                rows = subtraction.left_of(source)
            totals = None
            by_level = read_precise_totals(rows, subtraction)
            scale = np.maximum(_size_of_means(by_level), EPSILON * left)
        else:
            totals = read_totals(rows, subtraction)
            by_level, scale = totals.by_level, totals.reach()
    if has_extreme_weights and not must_confirm:  # Nothing has bounded the error.
        errors = errors._replace(effects=size)
    _warn_of_shortfall(errors, goal, found.converged)
    # A bound that the iteration could not lower is no proof that the effects absorb a feature.
    is_zero &= left <= EFFECTS_TOLERANCE * size + stored

    # Features that differ by no more than this are dependent.
    resolution = stored + np.minimum(uncertainty, floor + 4 * errors.rounding)
    epsilon = _shares(resolution, left, is_zero, np.inf)
    subtraction = subtraction._replace(epsilon=epsilon)
    if (
        is_zero.any()
        or epsilon.max() > 1e3 * EPSILON
        or subtraction.precise
        or rows.only_part is None
    ):
        rows = subtraction.left_of(source)
    if is_zero.any():
        sums = sum_source(rows, backend)
        assert sums is not None
    sums = sums._replace(epsilon=np.where(is_zero, 0, epsilon), solved=None)
    tables = [[each[k] for each in subtraction.rounds] for k in np.argsort(order)]
    largest = next((k for k in order if parts[k].basis is None), -1)
    return Within(rows, sums, before, tables, largest, is_zero[:-1], subtraction, bases)
