"""Ridge's leave-one-out errors, e / (1 − h), for many alphas from one eigendecomposition."""

from functools import partial
from operator import add

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base.types import Array, Floats
from fastreg._inputs.rows import Rows
from fastreg._inputs.source import Source
from fastreg._moments.algebra import about_origin
from fastreg._solvers.direct.wide import deflated, row_products, weighted_targets
from fastreg._solvers.iterative.operator import Operator
from fastreg._solvers.penalised.cross_validation import SPECTRAL_CONDITION

# 1 − h loses digits as it nears zero. Down to here it keeps six.
LEAST_GAP = 1e-4


def _spectral_part(
    sums: Sums, vectors: Floats, shrink: Floats, floor: float, backend: Backend, rows: Rows
) -> Floats:
    """Return Σw(e / (1 − h))² for each alpha and target, or NaN where that needs more care."""
    n = sums.features
    right = sums.cross[0, sums.features :] @ vectors
    squares = np.zeros((len(shrink), len(right)))
    if not rows.count:
        return squares
    weights = rows.weight_vector()
    for start, block in rows.blocks(bounded=True):
        backend.centre(block, sums.mean[:, :n], X := np.empty((block.n_rows, n)))
        tail = block.arrays[len(rows.X.parts) :]
        backend.centre(
            block._replace(arrays=tail, features=len(right)),
            sums.mean[:, n:],
            Y := np.empty((block.n_rows, len(right))),
        )
        w = weights[start : start + block.n_rows]
        rotated = X @ vectors
        gaps = 1 - w * (floor + shrink @ (rotated**2).T)
        for k, gap in enumerate(gaps):
            residuals = Y - rotated @ (right * shrink[k]).T
            squares[k] += (w / gap**2) @ residuals**2 if gap.min() > LEAST_GAP else np.nan
    return squares


def tall_errors(
    source: Source, sums: Sums, alphas: Floats, fit_intercept: bool, backend: Backend
) -> Floats:
    """Return the mean of w e², for each alpha and target. NaN where float64 does not reach."""
    errors = np.full((len(alphas), len(sums.units.targets)), np.nan)
    if sums.units.are_plain:
        inside = sums if fit_intercept else about_origin(sums)
        values, vectors = np.linalg.eigh(inside.cross[0, : sums.features])
        is_good: Array = values[0] + alphas > SPECTRAL_CONDITION * values[-1]
        shrink = 1 / (values + alphas[is_good, None])
        floor = fit_intercept / sums.weight[0]
        errors[is_good] = source.reduce(
            partial(_spectral_part, inside, vectors, shrink, floor, backend), add
        )
    return errors / sums.n_rows


def wide_errors(operator: Operator, alphas: Floats) -> Floats:
    """Return the same from the rows' products, where 1 − h is a sum of positive terms."""
    products, present = deflated(operator, row_products(operator))
    values, vectors = np.linalg.eigh(products)
    along = np.sqrt(operator.rows.weight_vector()[present] / operator.weight) * operator.centred
    vectors -= np.outer(along, along @ vectors)
    errors = np.full((len(alphas), operator.rows.targets), np.nan)
    for batch in operator.rows.target_batches(len(values)):
        right = vectors.T @ weighted_targets(operator, batch)[present]
        for k in np.flatnonzero(values[0] + alphas > SPECTRAL_CONDITION * values[-1]):
            shrunk = vectors / (values + alphas[k])
            left_out = shrunk @ right / np.einsum("ij,ij->i", shrunk, vectors)[:, None]
            errors[k, batch] = np.einsum("ij,ij->j", left_out, left_out) / len(values)
    return errors
