"""Sums that keep their weakest directions, from one more read in float64 (CholeskyQR2).

With L the unit triangle of the first sums, the columns z = L⁻¹x are nearly orthogonal, so their
sums G lose nothing to cancellation. The sums of x are then L G Lᵀ, in double-double.
"""

import numpy as np

from fastreg._backends.blocks import Block
from fastreg._backends.problems import Cholesky
from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base.twofold import Twofold
from fastreg._base.types import Floats
from fastreg._inputs.rows import Rows
from fastreg._moments.algebra import merge_all

# If some direction has less than this share of the squares that the first sums gave it, those were
# rounding, and the rank is in doubt.
LEAST_SHARE = 1 / 16


def _sizes(factor: Cholesky) -> Floats:
    return 1 / np.where(factor.scale > 0, factor.scale, 1)


def _product(unit: Floats, middle: Floats, backend: Backend) -> Twofold:
    """Return L G Lᵀ. G is nearly diagonal, so float64 serves for the rest of it."""
    n = len(unit)
    # A row at the origin that outweighs the rest makes the centred sums those about the origin.
    rows = np.vstack([unit.T, np.zeros(n)])
    weights = np.append(middle.diagonal(), 2.0**200 * middle.trace())
    block = Block.of_matrix(rows)._replace(arrays=[rows, weights[:, None]], weighted=True)
    exact = backend.sums(block, n, np.zeros(n), True)[0]
    half = unit @ np.tril(middle, -1) @ unit.T
    return Twofold(exact.cross) + (half + half.T)


def whitened(
    rows: Rows, sums: Sums, factor: Cholesky, backend: Backend
) -> tuple[Sums, Cholesky] | None:
    """Return better sums and their factor. The first factor must have no weak columns."""
    n = sums.features
    varies = factor.scale > 0
    sizes = _sizes(factor)
    unit = factor.lower[:n, :n] * (factor.reciprocal / sizes) * sizes[:, None]
    np.fill_diagonal(unit, 1)
    shift = sums.mean[0]
    parts = (backend.sums(block, n, shift, False, unit)[0] for _, block in rows.blocks())
    white = merge_all(parts, backend)._replace(epsilon=np.zeros_like(sums.epsilon))
    if not np.isfinite(white.squares).all():
        return None
    second = backend.factor(white, None, LEAST_SHARE)
    if second is None or len(second.weak(white.squares[0, :n])):
        return None
    shares = white.squares[0, :n] * (factor.reciprocal / sizes) ** 2
    share = shares[varies].min() * second.smallest
    if share < LEAST_SHARE:
        return None

    mean = Twofold(white.mean)
    cross = Twofold(white.cross)
    mean[:n] = backend.inner(Twofold.of(unit), (mean - shift)[None, :n])[:, 0] + shift[:n]
    cross[n:] = backend.inner(cross[n:], Twofold.of(unit))
    cross[:n] = _product(unit, cross.hi[:n], backend)
    Twofold(white.squares)[:n] = cross[np.diag_indices(n)]
    lower = (unit / sizes[:, None]) @ (second.lower[:n, :n] * _sizes(second)[:, None])
    reciprocal = np.divide(1, lower.diagonal(), np.zeros(n), where=varies)
    return (
        white._replace(error=sums.error, epsilon=sums.epsilon),
        Cholesky(lower, factor.scale, reciprocal, factor.smallest * share),
    )
