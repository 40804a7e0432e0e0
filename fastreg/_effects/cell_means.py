"""Columns less their means within cells, such that a column that is constant in one is zero."""

import numpy as np

from fastreg._backends.blocks import SPLIT, Block
from fastreg._backends.lazy_columns import LessLevels, LevelTable, Part, single_columns
from fastreg._backends.protocol import Backend
from fastreg._base.twofold import EPSILON, Twofold
from fastreg._base.types import Array, Floats
from fastreg._effects.level_bases import LevelBases, level_bases
from fastreg._inputs.conversion import as_floats, fits_float64
from fastreg._inputs.rows import Rows
from fastreg._levels.levels import Levels, first_rows

SAMPLED_ROWS = 4096


def _with_columns(rows: Rows, columns: list[Part], epsilon: list[float]) -> Rows:
    assert rows.y is not None
    X = rows.X._replace(parts=[*columns[:-1]] or rows.X.parts, epsilon=epsilon[:-1])
    return Rows(X, rows.y._replace(parts=[columns[-1]], epsilon=epsilon[-1:]), rows.weights)


def _less(rows: Rows, codes: Array, tables: list[Floats], backend: Backend) -> list[Part]:
    assert rows.y is not None
    columns = single_columns([*rows.X.parts, *rows.y.parts])
    if all(map(fits_float64, columns)):
        by_level = [LevelTable(codes, table) for table in tables]
        return [LessLevels(column, by_level, j) for j, column in enumerate(columns)]
    block = rows.whole()
    assert block is not None
    left = np.empty((rows.count, len(columns)), SPLIT)
    backend.subtract_levels_precisely(block, [codes] * len(tables), tables, left)
    return single_columns([left])


def _values_in(columns: list[Part], rows: Array) -> Floats:
    return np.ascontiguousarray(np.hstack([as_floats(column[rows]) for column in columns]))


def less_cell_means(rows: Rows, cells: Levels, backend: Backend) -> tuple[Rows, Twofold, Array]:
    """Return the rows less their cell's means, those means, and one row of each cell."""
    assert rows.y is not None
    columns = single_columns([*rows.X.parts, *rows.y.parts])
    stored = rows.X.epsilon + rows.y.epsilon
    firsts = first_rows(cells)
    anchors = _values_in(columns, firsts)
    block = _with_columns(rows, _less(rows, cells.codes, [anchors], backend), stored).whole()
    assert block is not None
    sums = backend.level_sums(block, cells.codes, cells.size, np.zeros(len(columns)), None)
    rest = sums[:, 1:] / sums[:, :1]
    left = _less(rows, cells.codes, [anchors, rest], backend)

    # Storing a value rounded it by a share of its size before the means were taken.
    sample = np.arange(0, rows.count, rows.count // SAMPLED_ROWS + 1)
    before, after = (abs(_values_in(each, sample)).mean(axis=0) for each in (columns, left))
    growth = np.divide(before, after, out=np.ones(len(columns)), where=after > 0)
    epsilon = (4 * EPSILON + stored * growth).clip(max=1)
    return _with_columns(rows, left, epsilon.tolist()), Twofold.of(anchors) + rest, firsts


def less_cell_slopes(
    rows: Rows, cells: Levels, columns: list[Array], backend: Backend
) -> tuple[Rows, LevelBases, Floats]:
    """Return centred rows less their cell's fit on some columns, with its bases and slopes."""
    assert rows.y is not None
    weights = rows.weight_vector()
    bases, growth = level_bases(cells, columns, weights, True, backend)
    left = _values_in(single_columns([*rows.X.parts, *rows.y.parts]), np.arange(rows.count))
    totals = np.bincount(cells.codes, weights)[:, None]

    def means(values: Floats, factors: Floats) -> Floats:
        block = Block.of_matrix(values)
        shift = np.zeros(block.features)
        return backend.level_sums(block, cells.codes, cells.size, shift, factors)[:, 1:] / totals

    before = means(left**2, weights)
    slopes = []
    for basis in bases.at(cells.codes, columns, backend.threads):
        slopes.append(means(left, weights * basis))
        left -= slopes[-1][cells.codes] * basis[:, None]
    after = means(left**2, weights)
    epsilon = np.array(rows.X.epsilon + rows.y.epsilon) + 16 * EPSILON * growth
    is_absorbed = after <= epsilon**2 * before
    left[is_absorbed[cells.codes]] = 0
    kept = np.where(is_absorbed, 0, [before, after]).sum(axis=1)
    epsilon *= np.sqrt(np.divide(kept[0], kept[1], out=np.ones(len(epsilon)), where=kept[1] > 0))
    return _with_columns(rows, single_columns([left]), epsilon.tolist()), bases, np.array(slopes)
