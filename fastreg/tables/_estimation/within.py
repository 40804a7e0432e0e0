"""Taking the effects out of every column, as precisely as the slopes turn out to need."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.selection import level_backend, many_backend
from fastreg._backends.sums import Sums
from fastreg._base.twofold import EPSILON
from fastreg._base.types import Array, Floats
from fastreg._estimators.moments import read_moments, unpack
from fastreg._exceptions import AccuracyWarning, ConvergenceWarning, warn
from fastreg._inputs.labels import Labels, Lookup
from fastreg._inputs.parts import Parts
from fastreg._inputs.rows import Rows
from fastreg._moments.algebra import merge_any
from fastreg._moments.summing import sum_columns
from fastreg._moments.tally import Tally, Totals, add_each, settled
from fastreg._solvers.direct.normal import solve
from fastreg._solvers.iterative.absorbing import Absorber
from fastreg.tables._estimation.census import Cells

# The share of what is left of a column that its effects' error may reach. That error lies in the
# effects' own span, so it moves the slopes by its square, and their errors by less than this.
TOLERANCE = 1e-7
# The same for rounding, which lies in no such span.
PROMISE = 1e-8
# A column is absorbed if no more than this many roundings of its values are left.
ROUNDINGS = 4

# For each effect: its place among the rows' labels, and its levels.
Effects = list[tuple[int, Lookup]]


class Within(NamedTuple):
    rows: Parts
    sums: Sums
    before: Sums  # of the columns as they were given, without cross-products
    tables: list[Floats]  # for each effect, each level's value for each column
    absorbed: Array


def _level_sums(effects: Effects, backend: Backend, rows: Rows) -> tuple[Sums | None, list[Tally]]:
    if not rows.count:
        return None, []
    block = rows.whole()
    tallies = []
    assert block is not None
    for place, lookup in effects:
        labels = rows.labels[place]
        shift = np.zeros(len(block.epsilon))
        sums = level_backend(backend).level_sums(block, labels.codes, labels.size, shift, None)
        known = Labels([lookup.find(labels.levels)], np.arange(labels.size, dtype=np.int32))
        tallies.append((Totals([known], sums),))
    return sum_columns(rows, backend), list(tallies)


def _add_level_sums(
    backend: Backend, a: tuple[Sums | None, list[Tally]], b: tuple[Sums | None, list[Tally]]
) -> tuple[Sums | None, list[Tally]]:
    return merge_any(backend, a[0], b[0]), add_each(backend, a[1], b[1])


def _subtracted(
    effects: Effects,
    rounds: list[list[Floats]],
    epsilon: Floats | None,
    backend: Backend,
    rows: Rows,
) -> Rows:
    """An infinite `epsilon` marks an absorbed column, which becomes zero."""
    n = rows.features
    block = rows.whole()
    within = np.empty((rows.count, rows.features + 1))
    assert block is not None and rows.y is not None
    if rows.count:
        labels = [rows.labels[place] for place, _ in effects]
        tables = [
            table if own.levels is lookup.levels else table[lookup.find(own.levels)]
            for each in rounds
            for table, own, (_, lookup) in zip(each, labels, effects, strict=True)
        ]
        codes = [own.codes for own in labels] * len(rounds)
        level_backend(backend).subtract_levels(block, codes, tables, within)
    rounding = [EPSILON] * (n + 1)
    if epsilon is not None:
        within[:, np.isinf(epsilon)] = 0
        rounding = np.where(np.isinf(epsilon), 0, epsilon).tolist()
    X = rows.X._replace(parts=[within[:, :n]], epsilon=rounding[:n])
    result = Rows(X, rows.y._replace(parts=[within[:, n:]], epsilon=rounding[n:]), rows.weights)
    result.labels = rows.labels
    return result


def root_mean_squares(sums: Sums) -> Floats:
    return sums.units.columns_out(np.hypot(sums.spread(), sums.mean[0]))


def _own_parts(sums: Sums, backend: Backend) -> Floats:
    """At most each column's root mean square once the others are taken out of it too."""
    solution = solve(sums, True, backend)
    sizes = root_mean_squares(sums)
    left = sizes * (solution.smallest**0.5 if solution.rank == sums.features else 0)
    left[-1] = sums.units.targets_out(np.sqrt(abs(solution.rss) / sums.weight[0]))[0]
    return left


def absorb(source: Parts, cells: Cells, backend: Backend, on_step: Callable[[int], None]) -> Within:
    """The effects are the last of the rows' labels."""
    count = len(cells.labels)
    order = sorted(range(count), key=lambda k: -cells.labels[k].size)
    labels = [cells.labels[k] for k in order]
    effects = [(k - count, Lookup(cells.labels[k].levels)) for k in order]
    codes = [each.codes for each in labels]
    sizes = [each.size for each in labels]
    absorber = Absorber(codes, sizes, cells.weights, level_backend(backend), many_backend(backend))
    rounds: list[list[Floats]] = []
    read = []
    rows = source
    for is_last in (False, True):
        columns, tallies = rows.reduce(
            partial(_level_sums, effects, backend), partial(_add_level_sums, backend)
        )
        totals = [settled(tally, backend).sums for tally in tallies]
        assert columns is not None
        if not all(np.isfinite(each).all() for each in totals):
            raise ValueError("the weighted sums of some column overflow float64; rescale it")
        found = absorber.solve(totals, root_mean_squares(columns), on_step)
        read.append(columns)
        rounds.append(found.tables)
        rows = source.map(partial(_subtracted, effects, list(rounds), None, backend))
        sums = unpack(read_moments(rows, backend))[1]
        if (
            is_last
            or not found.converged
            or (found.error <= TOLERANCE * _own_parts(sums, backend)).all()
        ):
            break
    if not found.converged:
        warn(
            "the effects did not converge, so the slopes may be wrong; their levels are very "
            "weakly connected",
            ConvergenceWarning,
        )

    before = read[0]
    left = root_mean_squares(sums)
    rounding = np.maximum(before.epsilon, EPSILON) * root_mean_squares(before)
    absorbed = left <= ROUNDINGS * rounding
    epsilon = np.divide(rounding, left, out=np.full(len(left), np.inf), where=~absorbed)
    # The first subtraction is exact beside an offset. The others, and long integers, are rounded.
    lost = EPSILON * sum((abs(table).mean(axis=0) for table in rounds[0][1:]), 0 * left)
    lost += rounding * ((before.epsilon == 0) & (root_mean_squares(before) > 2.0**52))
    if (lost > PROMISE * left)[~absorbed].any():
        warn(
            "the effects explain so much of a column that the slopes may have under eight digits",
            AccuracyWarning,
        )
    if absorbed.any() or epsilon.max() > 1e3 * EPSILON or rows.whole is None:
        rows = source.map(partial(_subtracted, effects, rounds, epsilon, backend))
    if absorbed.any():
        sums = unpack(read_moments(rows, backend))[1]
    tables = [sum(parts[1:], parts[0]) for parts in zip(*rounds, strict=True)]
    sums = sums._replace(epsilon=np.where(absorbed, 0, epsilon), solved=None)
    return Within(rows, sums, before, [tables[order.index(k)] for k in range(count)], absorbed[:-1])
