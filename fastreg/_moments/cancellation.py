"""One more read, for what float64 sums lose where columns nearly cancel.

A column x is written as Rz + E, with z the strong columns. Its sums are rebuilt from theirs and
from those of the small E. Whatever error the strong columns' sums have then cancels out of E, as it
does in the data, and goes on doing so through any merging.
"""

import numpy as np

from fastreg._backends.problems import WeakColumns
from fastreg._backends.protocol import Backend
from fastreg._backends.sums import FAST_ERROR, PRECISE_ERROR, Sums
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats
from fastreg._inputs.rows import Rows
from fastreg._moments.passes import sweep

# Up to this many targets are rebuilt with the weak columns, at ten operations for each term.
FEW_TARGETS = 4
# A standardized term this small can stay in E, whose sums are then still double-double good.
NEGLIGIBLE_TERM = 1e-8


def restore_residuals(rows: Rows, sums: Sums, theta: Array, backend: Backend) -> Sums:
    """Restore the residual sums of a near-perfect fit, y = Xβ − r, by a float64 sweep."""
    n = rows.features
    theta[:, 0] = 0
    weight, residual = sweep(rows, sums.mean[0], theta, backend)
    mean = Twofold(sums.mean)
    squares = Twofold(sums.squares)
    cross = Twofold(sums.cross)
    slopes = Twofold.of(theta[:, 1:])
    mean_residual = residual[:, 1] / weight
    gradient = residual[:, 2:] - np.outer(residual[:, 1], mean.lo[:n])
    cross[n:] = backend.inner(slopes, cross[:n]) - gradient
    squares[n:] = (slopes * (cross[n:] - gradient)).sum() + (
        residual[:, 0] - weight * mean_residual**2
    )
    mean[n:] = Twofold.of(mean.hi[n:]) + (slopes.hi @ mean.lo[:n] - mean_residual)
    return sums


def _sparse_regressions(sums: Sums, columns: Array, regressions: Floats) -> Floats:
    """Drop the terms that E can hold as well, which are most of a dummy's. Any R will do."""
    sizes = np.sqrt(abs(sums.squares[0]))
    terms = abs(regressions) * sizes[: sums.features]
    return np.where(terms > NEGLIGIBLE_TERM * sizes[columns, None], regressions, 0)


def restore_weak_columns(rows: Rows, sums: Sums, weak: WeakColumns, backend: Backend) -> Sums:
    n = rows.features
    p = len(sums.error)
    k = len(weak.columns)
    columns = np.r_[weak.columns, n : p if rows.targets <= FEW_TARGETS else n]
    R = Twofold.of(_sparse_regressions(sums, columns, weak.regressions[: len(columns)]))
    factors = np.zeros((len(columns), p))
    factors[:, :n] = -R.hi
    factors[np.arange(len(columns)), columns] = 1
    read = np.sum([backend.combination_sums(b, sums.mean[0], factors) for _, b in rows.blocks()], 0)

    mean = Twofold(sums.mean)
    squares = Twofold(sums.squares)
    cross = Twofold(sums.cross)
    totals = read[:, p]
    mean_E = read[:, p] / sums.weight[0]
    with_columns = read[:, :p] - np.outer(totals, mean.lo)
    with_each_other = read[:, p + 1 :] - np.outer(totals, mean_E)
    rebuilt = backend.inner(R, cross) + with_columns
    among = backend.inner(rebuilt[:, :n], R) + backend.inner(R, Twofold.of(with_columns[:, :n]))
    among = among + with_each_other
    rebuilt[:, columns] = (among + among.T).scaled(-1)
    cross[columns] = rebuilt[:, :n]
    cross[:, weak.columns] = rebuilt[:k].T
    squares[columns] = among[np.diag_indices(len(columns))]
    mean[columns] = (R * mean.lo[:n]).sum() + mean_E + mean.hi[columns]

    # The strong columns' error is now a harmless share of every combination that they are in.
    error = sums.error * np.where(np.arange(p) < n, PRECISE_ERROR / FAST_ERROR, 1)
    error[columns] = PRECISE_ERROR * squares.hi[columns] + FAST_ERROR * read[:, p + 1 :].diagonal()
    return sums._replace(error=error)
