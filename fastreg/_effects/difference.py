"""The sums of what the effects leave, with no further read: within = total − explained."""

import numpy as np

from fastreg._backends.blocks import Block
from fastreg._backends.groupings import FEW_LEVELS, PIECE_ROWS
from fastreg._backends.protocol import Backend
from fastreg._backends.sums import PROMISE, Sums
from fastreg._base.twofold import ROUNDOFF, Twofold
from fastreg._base.types import Floats
from fastreg._effects.absorbing import Absorbed
from fastreg._effects.graph import Cells
from fastreg._moments.algebra import about_origin
from fastreg._moments.summing import if_precise_enough

# A sweep over many cells of few levels is cut into so many bands, as in src/effects/cells.pxi.
CELL_BANDS = 16


def _longest_sum(cells: Cells) -> float:
    """Return the most terms that are added up in a row, for any one level."""
    longest = 0.0
    for levels in cells.levels:
        counts = (
            levels.counts() if cells.counts is None else np.bincount(levels.codes, cells.counts)
        )
        most = float(counts.max())
        is_few = levels.size <= FEW_LEVELS
        longest = max(longest, min(most, PIECE_ROWS + most / CELL_BANDS) if is_few else most)
    return longest


def _products(first: Floats, second: Floats, backend: Backend) -> Floats:
    """Return the symmetric part of firstᵀ·second."""
    block = Block.of_matrices(first, second)
    products = about_origin(backend.sums(block, block.features, None, False)[0]).cross[0]
    return (products[block.features :] + products[block.features :].T) / 2


@np.errstate(over="ignore", invalid="ignore")
def by_difference(
    total: Sums, reach: Floats, found: Absorbed, cells: Cells, backend: Backend
) -> Sums | None:
    """Return the sums, or None if they cancel too much to keep the promise.

    `reach` is each column's root mean square about the point that it was summed by level about.
    """
    if found.explained is None or not (total.units.are_plain and found.converged):
        return None
    means, weights, values, right, level_weights = found.explained
    n = total.features
    block = Block.of_matrix(means)._replace(arrays=[means, weights], weighted=True)
    between = backend.sums(block, n + 1, None, False)[0]
    explained = Twofold(between.cross)
    weight = total.weight[0]
    sizes = reach
    if len(values):
        explained += _products(values, right, backend)
        sizes = reach + 2 * np.sqrt(backend.column_dots(values * level_weights, values) / weight)
    error = total.error + between.error + ROUNDOFF * _longest_sum(cells) * weight * reach * sizes
    squares = Twofold(total.squares) - explained[np.diag_indices(n + 1)]
    if not (squares.hi > error / PROMISE).all():
        return None
    cross = Twofold(total.cross) - explained[:, :n]
    within = total._replace(
        mean=np.zeros_like(total.mean),
        squares=np.ascontiguousarray(squares.parts),
        cross=np.ascontiguousarray(cross.parts),
        error=error,
        epsilon=total.rounding() / np.sqrt(squares.hi),
    )
    return if_precise_enough(within, False, backend) if n else within
