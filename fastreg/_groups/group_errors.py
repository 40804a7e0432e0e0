"""Robust errors for each group, and what else its factors give."""

from collections.abc import Callable

import numpy as np

from fastreg._backends.groupings import GroupResults
from fastreg._backends.protocol import Backend
from fastreg._base import thresholds
from fastreg._base.types import Array, Floats
from fastreg._groups.running import one_block
from fastreg._inference.unreplicated import LEAST_OWN_SHARE
from fastreg._inputs.arrays import from_array
from fastreg._inputs.conversion import to_split
from fastreg._inputs.rows import Rows

# A row whose leverage is this near 1 is fitted exactly.
FULL_GAP = 1e-8


def factored_results(fits: int, features: int) -> GroupResults:
    k = features + 2
    results = GroupResults.blank(fits, features, True, False)
    return results._replace(factors=np.full((fits, k + 2, k), np.nan))


def _maps(factors: Floats) -> Floats:
    """Return what each vⱼ·z adds to θ, for a score of 1."""
    v = factors[:, :-3, :-1].copy()
    v[:, :, 0] -= np.einsum("gji,gi->gj", v, factors[:, -2, :-1])
    return v * factors[:, -1, :-1, None]


def _with_gaps(rows: Rows, starts: Array, gaps: Array) -> tuple[Rows, Array]:
    """Return the rows with so many of no weight after each, and where the groups then start."""
    ends = np.append(0, np.cumsum(gaps + 1))
    weights = np.zeros(ends[-1])
    weights[ends[:-1]] = rows.weight_vector()
    X, y = Rows(rows.X, rows.y).select(np.repeat(np.arange(rows.count), gaps + 1)).copy().arguments
    return Rows(X, y, from_array("w", weights)), ends[starts]


def _blank_unreplicated(
    results: GroupResults, rows: Rows, groups: Array, shares: Callable[[Array], Floats] | None
) -> None:
    """Take the errors from the coefficients that rest on a single row, in some of the groups."""
    assert results.factors is not None
    is_chosen = np.zeros(len(results.n_obs), bool)
    is_chosen[groups] = True
    chosen = np.flatnonzero(np.repeat(is_chosen, results.n_obs))
    owners = np.repeat(groups, results.n_obs[groups])
    weights = rows.weight_vector()[chosen]
    gaps = 1 - shares(chosen) if shares else np.ones(len(chosen))
    if rows.labels.counts is not None:  # A row that has a copy is never alone.
        gaps[rows.labels.counts[chosen] > 1] = np.inf
    step = max(thresholds.BLOCK_VALUES // results.factors[0].size, 1)
    for start in range(0, len(chosen), step):
        here = slice(start, start + step)
        factors = results.factors[owners[here]]
        own = Rows(rows.X).select(chosen[here])
        x = np.vstack([np.hstack(list(map(to_split, each.arrays))) for _, each in own.blocks()])
        z = np.insert((x["hi"] - factors[:, -2, 1:-1]) + x["lo"], 0, 1, axis=1)
        white = np.einsum("rji,ri->rj", factors[:, :-3, :-1], z)
        # An effect's leverage includes that of the constant.
        parts = (white**2 * factors[:, -1, :-1])[:, bool(shares) :]
        is_full = weights[here] * parts.sum(axis=1) > gaps[here] - FULL_GAP
        maps = _maps(factors[is_full])
        influence = np.einsum("rj,rji->ri", white[is_full], maps)
        pivots = np.divide(
            1,
            factors[is_full, -1, :-1],
            where=factors[is_full, -1, :-1] > 0,
            out=np.zeros(maps.shape[:2]),
        )
        variances = np.einsum("rji,rj->ri", maps**2, pivots)
        full, places = np.nonzero(
            weights[here][is_full, None] * influence**2 > FULL_GAP * variances
        )
        results.statistics.std_error[owners[here][is_full][full], places] = np.nan


@np.errstate(divide="ignore", invalid="ignore")
def use_robust_errors(
    results: GroupResults,
    rows: Rows,
    lags: Array,
    gaps: Array | None,
    shares: Callable[[Array], Floats] | None,
    backend: Backend,
) -> None:
    """Replace the classical errors with Newey-West's, which with no lags are HC1.

    `gaps` counts the steps that are missing after each row. With an effect, `shares` gives some
    rows' leverage on it.
    """
    assert results.factors is not None
    starts = np.append(0, np.cumsum(results.n_obs))
    spaced = rows
    n_obs = results.n_obs
    if (counts := rows.labels.counts) is not None:  # n copies have n squared scores.
        spaced = Rows(rows.X, rows.y, from_array("w", rows.weight_vector() / np.sqrt(counts)))
        n_obs = np.add.reduceat(counts, starts[:-1])
    if gaps is not None and gaps.any():
        spaced, starts = _with_gaps(rows, starts, np.minimum(gaps, np.repeat(lags, results.n_obs)))
    variances, leverages = backend.group_variances(
        one_block(spaced), starts, lags, results.factors, _maps(results.factors)
    )
    errors = results.statistics.std_error
    robust = np.sqrt(variances * (n_obs / results.statistics.df)[:, None])
    errors[:] = np.where(np.isnan(errors), np.nan, robust)
    least = LEAST_OWN_SHARE if shares else 1 - FULL_GAP
    _blank_unreplicated(results, rows, np.flatnonzero(leverages > least), shares)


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
