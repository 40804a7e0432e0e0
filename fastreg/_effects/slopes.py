"""Effects with slopes. Each set of intercepts or slopes is a part, with a value for each level."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from fastreg._backends.groupings import SlopedCells, SortedCells
from fastreg._backends.protocol import Backend
from fastreg._backends.side_by_side import in_slices
from fastreg._base.types import Array, Floats
from fastreg._effects.absorbing import Absorbed, Absorber
from fastreg._effects.graph import Cells
from fastreg._effects.iteration import FLOOR
from fastreg._effects.level_bases import LevelBases, level_bases
from fastreg._inputs.rows import Labels, Rows
from fastreg._inputs.source import Source
from fastreg._levels.levels import Levels, sorted_by_level
from fastreg._levels.lookup import Lookup, known_codes


class EffectPart(NamedTuple):
    effect: int
    basis: int | None = None  # It is None for the intercepts.

    def factor(self, labels: Labels) -> Floats | None:
        return None if self.basis is None else labels.slopes[self.effect][self.basis]


def parts_of(n_intercepts: int, slopes: list[int]) -> list[EffectPart]:
    """Return the intercepts of the first effects, and then every effect's slopes."""
    sloped = [EffectPart(k, j) for k, count in enumerate(slopes) for j in range(count)]
    return [*map(EffectPart, range(n_intercepts)), *sloped]


class _Regressors(NamedTuple):
    """All that the iteration needs of the rows."""

    codes: list[Array]
    slopes: tuple[list[Array], ...]
    weights: Floats | None


def _columns_of(lookups: list[Lookup], backend: Backend, rows: Rows) -> list[_Regressors]:
    if not rows.count:
        return []
    pairs = zip(rows.labels.effects, lookups, strict=True)
    codes = [known_codes(levels, lookup, backend) for levels, lookup in pairs]
    return [_Regressors(codes, rows.labels.slopes, rows.weight_vector() if rows.weights else None)]


def _joined(parts: list[_Regressors]) -> _Regressors:
    if len(parts) == 1:
        return parts[0]

    def join(lists: Iterable[list[Array]]) -> list[Array]:
        return list(map(np.concatenate, zip(*lists, strict=True)))

    codes, slopes, weights = zip(*parts, strict=True)
    joined_weights = None if weights[0] is None else np.concatenate(weights)
    return _Regressors(join(codes), tuple(map(join, zip(*slopes, strict=True))), joined_weights)


def _bases_at(
    bases: list[LevelBases | None], columns: _Regressors, threads: int
) -> tuple[list[Floats], ...]:
    each = zip(bases, columns.codes, columns.slopes, strict=True)
    return tuple(own.at(codes, x, threads) if own else [] for own, codes, x in each)


def _with_factors(rows: Rows, factors: tuple[list[Floats], ...]) -> Rows:
    return Rows(rows.X, rows.y, rows.weights, labels=rows.labels._replace(slopes=factors))


def _with_bases(
    bases: list[LevelBases | None], lookups: list[Lookup], backend: Backend, rows: Rows
) -> Rows:
    if not rows.count:
        return rows
    (columns,) = _columns_of(lookups, backend, rows)
    return _with_factors(rows, _bases_at(bases, columns, backend.threads))


class SlopedAbsorber(Absorber):
    """The parts of the first effect are eliminated. Of the others, the intercepts come first."""

    def __init__(
        self, parts: list[EffectPart], levels: list[Levels], columns: _Regressors, backend: Backend
    ) -> None:
        self.backend = backend
        weights = columns.weights
        totals = [
            each.counts() if weights is None else np.bincount(each.codes, weights)
            for each in levels
        ]
        self.totals = [totals[part.effect][:, None].astype(np.float64) for part in parts]
        self.n_eliminated = sum(part.effect == parts[0].effect for part in parts)
        eliminated = parts[: self.n_eliminated]
        rest = parts[self.n_eliminated :]
        if not rest:
            return
        largest = levels[parts[0].effect]
        order, starts = sorted_by_level(largest, backend)
        self.bounds = [0, *accumulate(levels[part.effect].size for part in rest)]
        count = len(largest)
        cells = SlopedCells(
            starts,
            np.empty((len(rest), count), np.int32),
            self.bounds,
            weights if order is None or weights is None else weights[order],
            np.ones((count, len(rest))),
            np.ones((count, len(eliminated))),
        )
        self.roots = np.sqrt(self.totals[0])
        scales = np.repeat(1 / self.roots[:, 0], np.diff(starts))

        def fill(rows: slice) -> None:
            chosen = rows if order is None else order[rows].astype(np.intp)
            for k, part in enumerate(rest):
                cells.codes[k, rows] = columns.codes[part.effect][chosen]
            for table, own in ((cells.factors, rest), (cells.bases, eliminated)):
                for k, (effect, basis) in enumerate(own):
                    if basis is not None:
                        table[rows, k] = columns.slopes[effect][basis][chosen]
            cells.bases[rows] *= scales[rows, None]

        in_slices(fill, count, backend.threads)
        self.sloped = cells
        # The graph of the intercepts alone is near enough to speed the iteration.
        n = sum(part.basis is None for part in rest) if parts[0].basis is None else 0
        self.iterated = SortedCells(
            starts, list(cells.codes[:n]), self.bounds[: n + 1], cells.weights
        )

    def _product(self, direction: Floats) -> Floats:
        return self.backend.sweep_slopes(self.sloped, direction, None, False)

    def _escalate(self) -> None:
        self.factors = []
        if self.iterated.codes:
            super()._escalate()

    def solve(self, sums: list[Floats], spread: Floats, on_step: Callable[[int], None]) -> Absorbed:
        n = self.n_eliminated
        if len(sums) == n:
            means = [each[:, 1:] / self.totals[0] for each in sums]
            return Absorbed(means, FLOOR * spread, spread, True)
        backend = self.backend
        own = np.empty((len(self.roots), n, len(spread)))
        for k in range(n):
            np.divide(sums[k][:, 1:], self.roots, out=own[:, k])
        flat = own.reshape(-1, len(spread))
        scale = np.where(spread > 0, spread, 1)
        others = np.vstack(sums[n:])[:, 1:]
        right = (
            others - backend.sweep_slopes(self.sloped, np.zeros(others.shape), flat, False)
        ) / scale
        weight = self.totals[0].sum()
        values, left, converged = self._iterate(right, np.vstack(self.totals[n:]), weight, on_step)
        values *= scale
        own = backend.sweep_slopes(self.sloped, values, flat, True).reshape(own.shape)
        tables = [own[:, k] / self.roots for k in range(n)]
        tables += [values[low:high] for low, high in pairwise(self.bounds)]
        return Absorbed(tables, spread * (FLOOR + np.sqrt(left / weight)), spread, converged)


class SlopedEffects(NamedTuple):
    rows: Source  # They carry the bases, in place of the columns of the slopes.
    bases: list[LevelBases | None]
    parts: list[EffectPart]
    order: list[int]  # The absorber takes the parts in this order.
    absorber: Absorber
    growth: float  # The bases magnify rounding by this much.


def sloped_effects(
    source: Source, cells: Cells, n_intercepts: int, backend: Backend
) -> SlopedEffects:
    """Read the levels and the columns of the slopes, which the iteration holds in memory."""
    lookups = [Lookup(each.columns) for each in cells.levels]
    columns = _joined(source.reduce(partial(_columns_of, lookups, backend), operator.add))
    levels = cells.levels
    if source.only_part is None:
        pairs = zip(lookups, columns.codes, strict=True)
        levels = [Levels(lookup.columns, codes, backend=backend) for lookup, codes in pairs]
    bases: list[LevelBases | None] = [None] * len(levels)
    growth = 1.0
    for k, own in enumerate(columns.slopes):
        if own:
            bases[k], own_growth = level_bases(
                levels[k], own, columns.weights, k < n_intercepts, backend
            )
            growth = max(growth, own_growth)
    columns = columns._replace(slopes=_bases_at(bases, columns, backend.threads))
    if source.only_part is None:
        rows = source.map(partial(_with_bases, bases, lookups, backend))
    else:
        rows = _with_factors(source.only_part, columns.slopes)
    parts = parts_of(n_intercepts, list(map(len, columns.slopes)))
    unknowns = np.bincount([part.effect for part in parts]) * cells.sizes
    order = sorted(range(len(parts)), key=lambda k: parts[k].effect != unknowns.argmax())
    absorber = SlopedAbsorber([parts[k] for k in order], levels, columns, backend)
    return SlopedEffects(rows, bases, parts, order, absorber, growth)
