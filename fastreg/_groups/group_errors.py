"""Robust errors for each group, and what else its factors give."""

import numpy as np

from fastreg._backends.blocks import Block
from fastreg._backends.groupings import GroupResults
from fastreg._backends.protocol import Backend
from fastreg._base.types import Array, Floats


def factored_results(fits: int, features: int) -> GroupResults:
    k = features + 2
    results = GroupResults.blank(fits, features, True, False)
    return results._replace(factors=np.full((fits, k + 2, k), np.nan))


def _maps(factors: Floats) -> Floats:
    """Return what each vⱼ·z adds to θ, for a score of 1."""
    v = factors[:, :-3, :-1].copy()
    v[:, :, 0] -= np.einsum("gji,gi->gj", v, factors[:, -2, :-1])
    return v * factors[:, -1, :-1, None]


@np.errstate(divide="ignore", invalid="ignore")
def use_robust_errors(
    results: GroupResults, block: Block, starts: Array, lags: Array, backend: Backend
) -> None:
    """Replace the classical errors with Newey-West's, which with no lags are HC1."""
    assert results.errors is not None and results.factors is not None
    variances = backend.group_variances(
        block, starts, lags, results.factors, _maps(results.factors)
    )
    errors = results.errors[:, :-3]
    robust = np.sqrt(variances * (results.n_obs / results.errors[:, -1])[:, None])
    errors[:] = np.where(np.isnan(errors), np.nan, robust)


def roots_of(factors: Floats) -> Floats:
    """Return each group's R, for which RᵀR is Σ w z zᵀ but for the target's own squares.

    z = [1, x, y] is about the group's shift.
    """
    inverses = factors[:, -1, :-1]
    pivots = np.divide(1, inverses, out=np.zeros_like(inverses), where=inverses > 0)
    v = factors[:, :-2]
    lower = np.zeros_like(v)
    for j in range(v.shape[1]):
        lower[:, j] = -np.einsum("gi,gik->gk", v[:, j, :j], lower[:, :j]) / v[:, j, j, None]
        lower[:, j, j] = 1 / v[:, j, j]
    return lower.swapaxes(1, 2)[:, :-1] * np.sqrt(pivots)[:, :, None]
