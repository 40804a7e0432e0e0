"""Sums of sparse rows, at a cost that follows the stored entries."""

from collections.abc import Iterator

import numpy as np

from fastreg._backends.blocks import SparseBlock
from fastreg._backends.protocol import Backend
from fastreg._backends.sums import FAST_ERROR, PRECISE_ERROR, Sums
from fastreg._base.twofold import Twofold
from fastreg._base.types import Floats
from fastreg._inputs.rows import Rows

# A column this many standard deviations from zero is summed again about its mean.
FAR = 4
# The kernels add a column's entries one by one, so the error grows for each this many of them.
TERMS_PER_ERROR = 256


def _bands(rows: Rows, block: SparseBlock) -> Iterator[SparseBlock]:
    assert rows.sparse is not None
    for within, part, chosen in rows.sparse.bands(rows.selection):
        dense = block.dense._replace(arrays=[array[within] for array in block.dense.arrays])
        if band := part.block(chosen, dense):
            yield band


def _column_sums(
    block: SparseBlock, weight: float, backend: Backend
) -> tuple[Twofold, Floats, Floats]:
    """Return the means, the squares about them, and the squares that those were taken from."""
    shift = np.zeros(block.features)
    for again in (False, True):
        stored, totals, squares = backend.stored_sums(block, shift if again else None)
        absent = np.maximum(weight - stored, 0)
        absent[block.full] = 0
        totals = totals - absent * shift
        squares = squares + absent * shift**2
        mean = Twofold.of(shift) + totals / weight
        centred = squares - totals**2 / weight
        if (squares <= FAR**2 * centred).all():
            break
        shift = mean.hi
    return mean, centred, squares


@np.errstate(over="ignore", invalid="ignore")
def sum_sparse(
    rows: Rows, block: SparseBlock, crossed: bool, targets: Sums, backend: Backend
) -> Sums:
    """Return the sums. `targets` are the sums of the rows without their features."""
    n = rows.features
    weight = Twofold(targets.weight)
    if crossed:
        shift = np.zeros(n)
        if len(block.full):
            shift[block.full] = _column_sums(block, targets.weight[0], backend)[0].hi[block.full]
        cross, totals = backend.sparse_products(_bands(rows, block), shift, targets)
        mean = totals / weight + shift
        squares = cross[np.diag_indices(n)]
        error = PRECISE_ERROR * (abs(squares.hi) + totals.hi**2 / weight.hi)
        error *= 1 + rows.count / TERMS_PER_ERROR
    else:
        mean, centred, about_shift = _column_sums(block, targets.weight[0], backend)
        cross = Twofold.zeros(n + rows.targets, 0)
        squares = Twofold.of(centred)
        error = FAST_ERROR * about_shift * (1 + rows.count / TERMS_PER_ERROR)
    constant = np.flatnonzero(squares.hi <= error)
    squares[constant] = 0.0
    error[constant] = 0
    if crossed:
        cross[constant] = 0.0
        cross[:, constant] = 0.0
    return targets._replace(
        mean=np.hstack([mean.parts, targets.mean]).copy(),
        squares=np.hstack([squares.parts, targets.squares]).copy(),
        cross=cross.parts,
        error=np.r_[error, targets.error],
        epsilon=np.r_[rows.X.epsilon, targets.epsilon],
        units=rows.units,
    )
