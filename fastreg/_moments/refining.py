"""From rough sums to ones that give the right fit, by refining against the rows.

The factor of rough sums is a good preconditioner, and the exact gradient is one read. Each sweep
corrects the slopes of every target, and of every weak column on the strong ones. The gain is the
share of a move in the slopes that the sums may get wrong, so that times the last correction bounds
the error that is left. The first sweep may measure the gain by a probe, which is a weak direction.
"""

import math
from typing import NamedTuple

import numpy as np

from fastreg._backends.problems import Cholesky, NormalSolution
from fastreg._backends.protocol import Backend
from fastreg._backends.sums import (
    FAST_ERROR,
    PRECISE_ERROR,
    PROMISE,
    STATISTICS_PROMISE,
    Anchor,
    KeptSolution,
    Sums,
)
from fastreg._base import thresholds
from fastreg._base.twofold import ROUNDOFF, Twofold
from fastreg._base.types import Array, Floats
from fastreg._inputs.rows import Rows
from fastreg._moments.algebra import about_origin
from fastreg._moments.restoring import Sweep, residual_factors, restored, sweep_exactly
from fastreg._moments.whitening import whitened

# Residual squares below this share of a target's are the rounding of its values.
LOST_RESIDUALS = 1e-27
# Real errors are some hundreds of times below their bound, which covers repeated rows. So a probe
# is worth sending while the bound on the gain is under this.
MOST_PROBED_GAIN = 100 * STATISTICS_PROMISE
# As a share of that bound: under this eigenvalue a factor is mostly rounding.
LEAST_EIGENVALUE = 1 / 8
# A probe finds about half of the largest error in any direction.
PROBE_MARGIN = 4
# A sweep must leave no more than this share of the error, with that margin.
MOST_CONTRACTION = 0.25
MAX_SWEEPS = 8


class Goal(NamedTuple):
    """What some sums must be good for. Least squares is always judged about the means."""

    alpha: float = 0.0  # of a ridge
    fit_intercept: bool = True
    # If the sums will be merged with others, the error that any fit of them may have.
    merged_tolerance: float | None = None


def has_rough_residuals(sums: Sums, found: NormalSolution) -> bool:
    """Return whether the residual squares may miss the promise. `found` is in the sums' units."""
    n = sums.features
    rss_error = sums.error[n:] + found.theta[:, 1:] ** 2 @ sums.error[:n]
    return bool((rss_error > PROMISE * found.rss + LOST_RESIDUALS * sums.squares[0, n:]).any())


class _Equations:
    """The normal equation of some sums for a goal, in the sums' units."""

    def __init__(self, sums: Sums, goal: Goal, backend: Backend) -> None:
        n = sums.features
        self.sums = sums
        self.goal = goal
        self.backend = backend
        self.inside = sums if goal.fit_intercept else about_origin(sums)
        self.ridge = sums.units.ridge_in(goal.alpha)
        self.diagonal = self.inside.squares[0, :n].clip(0) + self.ridge
        shares = np.divide(sums.error[:n], self.diagonal, np.zeros(n), where=self.diagonal > 0)
        self.error = float(shares.max(initial=0))  # of an entry of the correlation matrix

    def factor(self, least: float) -> Cholesky | None:
        """Return a factor of columns whose least eigenvalue is no smaller than this."""
        if least >= 1:
            return None
        ridge = self.ridge if self.goal.alpha else None
        return self.backend.factor(self.inside, ridge, max(least, 4 * ROUNDOFF))

    def least_eigenvalue(self, tolerance: float) -> float:
        """Return that at which the sums give slopes within a tolerance as they are."""
        return self.error * math.sqrt(len(self.ridge) + 1) / tolerance

    def solved(self, factor: Cholesky, error_left: float = 0.0) -> Sums | None:
        """Return the sums with their solution, or None if that falls short."""
        alpha, fit_intercept, merged_tolerance = self.goal
        sums = self.sums
        ridge, max_rank = (self.ridge, sums.features) if alpha else (None, sums.n_rows - 1)
        found = self.backend.solve(self.inside, ridge, max_rank, given=factor)
        if found is None:
            return None
        found = found._replace(error=max(found.error, error_left))
        if found.error > (merged_tolerance or PROMISE):
            return None
        # The estimate leans on large slopes, which more rows may shrink.
        if merged_tolerance and found.sensitivity * FAST_ERROR**0.5 > merged_tolerance:
            return None
        if not alpha and has_rough_residuals(sums, found):
            return None
        return sums._replace(solved=KeptSolution(sums.cross, alpha, fit_intercept, found))

    def gradient(self, sweep: Sweep) -> Twofold:
        """Return each combination's products with the features, the ridge's among them."""
        n = len(self.ridge)
        products = sweep.about(Twofold(self.inside.mean))[:, :n]
        return products + Twofold.of(sweep.factors[:, :n]) * self.ridge

    def length(self, slopes: Floats) -> Floats:
        """Return that of each row, in standardized units."""
        return np.sqrt((slopes**2 * self.diagonal).sum(axis=-1))


def _probe(equations: _Equations, factor: Cholesky) -> Floats:
    """Return a combination that lies mostly along the weakest directions."""
    n = len(factor.scale)
    patternless = np.cos(np.arange(1.0, n + 1) ** 2) * np.sqrt(equations.diagonal)
    probe = equations.backend.substitute(factor, patternless[None])
    probe *= math.sqrt(equations.sums.weight[0]) / equations.length(probe)
    return np.append(probe, np.zeros(len(equations.sums.error) - n))


def _measured(
    equations: _Equations, factor: Cholesky, probe: Floats, products: Twofold
) -> tuple[float, float]:
    """Return the share of a move in the slopes that the sums get wrong, and that their factor does.

    `products` are the probe's true ones.
    """
    backend = equations.backend
    exact = Twofold.of(probe[None])
    summed = backend.inner(exact, Twofold(equations.inside.cross)[: len(probe)])
    missed = products - summed[0] - exact[0] * equations.ridge
    errors = backend.substitute(factor, np.vstack([missed.hi, products.hi]))
    errors[1] -= probe
    gain, contraction = PROBE_MARGIN * equations.length(errors) / equations.length(probe)
    return float(gain), float(contraction)


def _columns_to_sweep(equations: _Equations, weak: Array, is_rough: bool) -> Array:
    """Return the weak columns, and the targets unless they are many and may do as they are."""
    n = equations.sums.features
    p = len(equations.sums.error)
    needs_targets = is_rough or not len(weak) or p - n <= thresholds.FEW_SWEPT_COLUMNS
    return np.r_[weak, n : p if needs_targets else n]


def _swept(rows: Rows, equations: _Equations, factor: Cholesky, leak: float = 1.0) -> Sums | None:
    """Sweep until the corrections are harmless, and return sums that agree with the last sweep.

    `leak` is how far the gain along a strong direction may exceed that along the probe.
    """
    sums = equations.sums
    goal = equations.goal
    backend = equations.backend
    n = sums.features
    is_rough = factor.smallest < equations.least_eigenvalue(goal.merged_tolerance or PROMISE)
    columns = _columns_to_sweep(equations, factor.weak(equations.diagonal), is_rough)
    count = len(columns)
    if count > thresholds.FEW_SWEPT_COLUMNS + n / 2:  # A precise read would be quicker.
        return None
    is_target = columns >= n
    squares = abs(equations.inside.squares[0, columns])
    slopes = backend.substitute(factor, equations.inside.cross[0, columns])
    gain = equations.error / factor.smallest
    needs_probe = is_rough and (gain > STATISTICS_PROMISE or n >= thresholds.PROBED_FEATURES)
    for turn in range(MAX_SWEEPS):
        factors = residual_factors(columns, slopes, len(sums.error))
        if needs_probe and not turn:
            factors = np.vstack([factors, _probe(equations, factor)])
        sweep = sweep_exactly(
            rows, sums, factors, goal.fit_intercept, backend, len(factors) - count
        )
        gradient = equations.gradient(sweep)
        if len(factors) > count:
            measured, contraction = _measured(equations, factor, factors[-1, :n], gradient[-1])
            gain = min(gain, measured)
            if not contraction <= MOST_CONTRACTION or (
                gain > STATISTICS_PROMISE and not goal.alpha
            ):
                return None
        sweep = sweep.first(count)
        steps = backend.substitute(factor, gradient.hi[:count])
        slopes = slopes + steps
        # What is left in the slopes, on the promise's scale, and in the squares that they explain.
        sizes = np.sqrt(abs(equations.inside.squares[0, :n]))
        scales = np.maximum(np.sqrt(squares), abs(slopes * sizes).max(axis=1))
        errors = gain * equations.length(steps) / np.where(scales > 0, scales, 1)
        doubts = gain * abs((steps * gradient.hi[:count]).sum(axis=1))
        left = abs((sweep.about(Twofold(equations.inside.mean)) * sweep.factors).sum().hi)
        allowed = np.where(is_target, PROMISE / 4, ROUNDOFF) * left
        allowed += np.where(is_target, LOST_RESIDUALS / 4, PRECISE_ERROR) * squares
        if (errors[is_target] <= PROMISE).all() and (doubts <= allowed).all():
            break
    else:
        return None
    share = float(sums.relative_error()[:n].max())
    mended = restored(sums, columns, sweep, backend)
    mended.error[columns] += doubts
    result = _Equations(mended, goal, backend).solved(factor, errors[is_target].max(initial=0))
    if result is None or result.solved is None or goal.merged_tolerance:
        return result
    theta = sums.units.theta_out(result.solved.solution.theta.copy())
    sizes = sums.units.features_out(np.sqrt(equations.diagonal / sums.weight[0]))
    anchor = Anchor(theta, sizes, gain * leak, share, goal.alpha, goal.fit_intercept)
    return result._replace(anchor=anchor)


def _whitened_and_swept(rows: Rows, equations: _Equations) -> Sums | None:
    """Sum the rows again in the coordinates of a factor of every column, if there is one."""
    factor = equations.factor(LEAST_EIGENVALUE * equations.error)
    if factor is None or len(factor.weak(equations.diagonal)):
        return None
    if not (better := whitened(rows, equations.sums, factor, equations.backend)):
        return None
    sums, factor = better
    leak = math.sqrt(sums.features / factor.smallest)
    return _swept(rows, _Equations(sums, equations.goal, equations.backend), factor, leak)


def refined(rows: Rows, sums: Sums, goal: Goal, backend: Backend) -> Sums | None:
    """Return sums that serve the goal, with their solution; or None if only precise ones can.

    The rows are in the sums' units. The sums that are given may be changed.
    """
    equations = _Equations(sums, goal, backend)
    n = sums.features
    sure = equations.least_eigenvalue(goal.merged_tolerance or PROMISE)
    if goal.merged_tolerance:
        factor = equations.factor(sure)
    elif goal.alpha:  # A ridge has no standard errors, so more sweeps are all that it needs.
        factor = equations.factor(LEAST_EIGENVALUE * equations.error)
    else:
        factor = equations.factor(equations.error / MOST_PROBED_GAIN)
    weak = len(factor.weak(equations.diagonal)) if factor else n
    if factor and not weak and factor.smallest >= sure and (plain := equations.solved(factor)):
        return plain
    if rows.count * n * (n + 20) <= thresholds.QUICK_PRECISION:
        return None
    are_few = weak <= thresholds.FEW_SWEPT_COLUMNS + n / thresholds.FEATURES_PER_WEAK_COLUMN
    if factor and are_few and (found := _swept(rows, equations, factor)):
        return found
    if goal == Goal() and (found := _whitened_and_swept(rows, equations)):
        return found
    return _swept(rows, equations, factor) if factor and not are_few else None
