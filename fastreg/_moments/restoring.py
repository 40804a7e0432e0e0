"""One exact read of a few combinations of the columns, and sums that agree with it.

A column x is written as Rz + E, with z the strong columns. Its sums are rebuilt from theirs and
from those of E. Whatever error the strong columns' sums have then cancels out of E, as it does in
the data, and goes on doing so through any merging. A target is such a column, with its slopes as R.
"""

from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import PRECISE_ERROR, Anchor, Sums
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats
from fastreg._inputs.rows import Rows

# A mean this many standard deviations from zero is within a factor of two of every value, so it
# subtracts exactly. A nearer one costs a compensated sum nothing that matters, and is left in.
EXACT_SHIFT = 2.0**16


class Sweep(NamedTuple):
    """For each combination E = level + factors·(columns − shift), its sums in double-double."""

    factors: Floats
    levels: Floats
    shift: Floats
    products: Twofold  # Σ w E (columns − shift)
    totals: Twofold  # Σ w E

    def first(self, count: int) -> "Sweep":
        return Sweep(
            self.factors[:count],
            self.levels[:count],
            self.shift,
            self.products[:count],
            self.totals[:count],
        )

    def about(self, mean: Twofold) -> Twofold:
        """Return Σ w E (columns − mean)."""
        return self.products - self.totals[:, None] * (mean - self.shift)[None]


def residual_factors(columns: Array, slopes: Floats, width: int) -> Floats:
    """Return the combinations that take each row of slopes from its own column."""
    factors = np.zeros((len(columns), width))
    factors[:, : slopes.shape[1]] = -slopes
    factors[np.arange(len(columns)), columns] = 1
    return factors


def sweep_exactly(
    rows: Rows, sums: Sums, factors: Floats, about_mean: bool, backend: Backend, probes: int = 0
) -> Sweep:
    """Read the combinations, taken about the columns' means or else about zero.

    The last few are `probes`, for which float64 will do.
    """
    mean = sums.mean[0]
    spread = sums.spread()
    shift = np.where(about_mean & (abs(mean) >= EXACT_SHIFT * spread), mean, 0)
    moved = (mean - shift) + sums.mean[1]
    levels = -(factors * moved).sum(axis=1) if about_mean else np.zeros(len(factors))
    norms = np.append(np.hypot(spread, moved), 1) * np.sqrt(sums.weight[0])
    with_levels = np.column_stack([factors, levels])
    blocks = (block for _, block in rows.blocks())
    read = backend.combination_sums(blocks, shift, with_levels, norms, len(factors) - probes)
    return Sweep(factors, levels, shift, read[:, :-1], read[:, -1])


def restored(sums: Sums, columns: Array, sweep: Sweep, backend: Backend) -> Sums:
    """Rebuild the sums of these columns, in place. The sweep has a combination for each."""
    n = sums.features
    mean = Twofold(sums.mean)
    squares = Twofold(sums.squares)
    cross = Twofold(sums.cross)
    factors = Twofold.of(sweep.factors)
    R = -sweep.factors
    R[np.arange(len(columns)), columns] = 0
    regressions = Twofold.of(R[:, :n])

    explained = backend.inner(regressions, (mean - sweep.shift)[None, :n])[:, 0]
    own_means = sweep.totals / Twofold(sums.weight) - sweep.levels
    mean[columns] = explained + own_means + sweep.shift[columns]
    with_columns = sweep.about(mean)
    rebuilt = backend.inner(regressions, cross) + with_columns
    among = (
        backend.inner(rebuilt[:, :n], regressions)
        + backend.inner(regressions, with_columns[:, :n])
        + backend.inner(with_columns, factors)
    )
    rebuilt[:, columns] = (among + among.T).scaled(-1)
    features = np.count_nonzero(columns < n)
    cross[columns] = rebuilt[:, :n]
    cross[:, columns[:features]] = rebuilt[:features].T
    squares[columns] = among[np.diag_indices(len(columns))]

    # The strong columns' error is now a harmless share of every combination that they are in.
    error = sums.error.copy()
    harmless = np.r_[:n, columns]
    error[harmless] = PRECISE_ERROR * abs(squares.hi[harmless])
    return sums._replace(error=error, solved=None)


def anchored_at(
    rows: Rows, sums: Sums, anchor: Anchor, theta: Floats, about_mean: bool, backend: Backend
) -> Sums:
    """Return sums whose gradient is exact at theta, which is in the caller's units."""
    targets = np.arange(sums.features, len(sums.error))
    factors = residual_factors(targets, sums.units.theta_in(theta)[:, 1:], len(sums.error))
    sweep = sweep_exactly(rows.in_units(sums.units), sums, factors, about_mean, backend)
    return restored(sums, targets, sweep, backend)._replace(anchor=anchor._replace(theta=theta))
