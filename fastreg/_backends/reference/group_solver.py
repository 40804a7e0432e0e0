"""Many small normal equations, solved together in double-double by Gram-Schmidt."""

from typing import NamedTuple

import numpy as np

from fastreg._backends.groupings import INACCURATE, UNDETERMINED, GroupOptions, GroupResults
from fastreg._backends.sums import PRECISE_ERROR, PROMISE
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats


class _Orthogonalised(NamedTuple):
    """For each fit: vⱼ is column j less its fit on the kept columns before it."""

    V: Twofold
    inverse: Floats  # Of each kept column's pivot, and zero for the rest.
    bounds: Floats  # A pivot that is no larger is rounding.
    rank: Array
    error: Floats
    last_pivot: Floats
    last_error: Floats


def _orthogonalised(
    matrix: Twofold, rounding: Floats, most_rank: Array, has_intercept: bool
) -> _Orthogonalised:
    count, k, _ = matrix.hi.shape
    raw = matrix.hi.diagonal(axis1=1, axis2=2)
    V = Twofold.of(np.tile(np.eye(k), (count, 1, 1)))
    inverse = np.zeros((count, k))
    bounds = np.zeros((count, k))
    rank = np.zeros(count, np.int64)
    error = np.zeros(count)
    for j in range(k):
        products = (V * (matrix * V[:, j : j + 1]).sum()[:, None]).sum()
        pivot = products[:, j : j + 1]
        terms = PRECISE_ERROR * (V.hi[:, j] ** 2 * raw).sum(axis=1)
        # Once the rows have run out a relation is exact, however the values were rounded.
        stored = np.where(most_rank > rank, (V.hi[:, j] ** 2 * rounding).sum(axis=1), 0)
        bounds[:, j] = j * (terms + stored)
        if j == k - 1 or not (j or has_intercept):
            continue
        kept = (pivot.hi[:, 0] > bounds[:, j]) & (most_rank > rank)
        inverse[kept, j] = 1 / pivot.hi[kept, 0]
        rank += kept
        error += terms * inverse[:, j]
        shares = products[kept, j + 1 :] / pivot[kept]
        V[kept, j + 1 :] -= shares[:, :, None] * V[kept, j : j + 1]
    return _Orthogonalised(V, inverse, bounds, rank, error, pivot.hi[:, 0], terms)


def _spans_constant(matrix: Twofold, rounding: Floats, count: Array) -> Array:
    """Return whether the features fit a column of ones exactly."""
    order = [0, *range(1, rounding.shape[1] - 1), 0]
    found = _orthogonalised(matrix[:, order][:, :, order], rounding[:, order], count + 1, False)
    return found.last_pivot <= found.bounds[:, -1]


@np.errstate(all="ignore")
def solve_each(sums: Floats, options: GroupOptions, out: GroupResults) -> None:
    count = out.n_obs
    k = sums.shape[-1]
    shift = Twofold(sums[:, :, 0])
    lower = np.tril(sums[:, :, 1:])
    matrix = Twofold(lower + np.tril(lower, -1).swapaxes(2, 3))
    most_rank = count
    if options.ridge is not None:
        matrix = matrix + np.diag(np.r_[0, options.ridge, 0])
        most_rank = np.full(len(count), k)
    raw = matrix.hi.diagonal(axis1=1, axis2=2)
    about_zero = raw + shift.hi * (2 * matrix.hi[:, 0] + raw[:, :1] * shift.hi)
    rounding = np.r_[0, options.epsilon] ** 2 * about_zero
    V, inverse, bounds, rank, error, rss, rss_error = _orthogonalised(
        matrix, rounding, most_rank, options.fit_intercept
    )
    at_shift = shift[:, -1] - V[:, -1, 0] + (V[:, -1, 1:-1] * shift.lo[:, 1:-1]).sum()
    if out.factors is not None:
        out.factors[:] = np.concatenate([V.hi, shift.hi[:, None], inverse[:, None]], 1)
        out.factors[:, :k, 0] -= (V.hi * shift.lo[:, None]).sum(axis=2)
    V[:, :, 0] -= (V * shift[:, None]).sum()
    variances = (V.hi**2 * inverse[:, :, None]).sum(axis=1)
    is_skipped = (inverse == 0) & (np.arange(k) > 0)
    involved = (V.hi**2 > bounds[:, :, None] * variances[:, None]) & is_skipped[:, :, None]
    unknown = (involved[:, 1:-1].any(axis=1) | is_skipped)[:, :-1] | (count == 0)[:, None]
    is_short = count < options.min_rows
    blank = np.where(unknown | is_short[:, None], np.nan, 0)
    out.theta[:] = blank - V.hi[:, -1, :-1]
    is_lost = ~(error <= PROMISE) | ((raw > 0) & (raw < 1e-280) | (raw > 1e300)).any(axis=1)
    status = np.where(unknown.any(axis=1), UNDETERMINED, 0) | np.where(is_lost, INACCURATE, 0)
    out.status[:] = np.where(is_short, 0, status)
    if out.centres is not None:
        out.centres[:] = np.column_stack([at_shift.hi, shift.hi[:, 1:-1]])
    if out.errors is None:
        return
    rss = np.where(rss > rss_error, rss, 0)
    rss[is_short | (count == 0)] = np.nan
    variance = rss / np.where(count > rank, count - rank, np.nan)
    is_centred = options.fit_intercept or _spans_constant(matrix, rounding, count)
    centred = matrix[:, -1, -1] - matrix[:, -1, 0] * matrix[:, -1, 0] / matrix[:, 0, 0]
    total = np.where(is_centred, centred.hi, raw[:, -1])
    errors = np.sqrt(variances[:, :-1] * variance[:, None]) + blank
    out.errors[:] = np.column_stack([errors, 1 - rss / total, np.sqrt(variance), count - rank])
