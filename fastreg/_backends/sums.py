"""What one read of the rows leaves, and all that most fits need."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastreg._backends.problems import NormalSolution
from fastreg._base.twofold import ROUNDOFF
from fastreg._base.types import Array, Floats
from fastreg._base.units import Units

# The error of a sum of products, as a share of the squares about the shift. No partial sum has more
# than about a hundred terms. These cover the worst case found: a few rows, repeated many times.
FAST_ERROR = 32 * ROUNDOFF
PRECISE_ERROR = 64 * ROUNDOFF**2
SINGLE_ERROR = 32 * 2.0**-24
# The error allowed in a standardized slope, as a share of sd(y) or of the largest such slope.
PROMISE = 1e-9
# The same for a classical variance, or a Wald statistic, as a share of itself.
STATISTICS_PROMISE = 1e-6
# Columns are computed in at least this precision. Those that were computed together, as shares of
# a total are, may have one rounding in common, as far as so many standard deviations from zero.
ARITHMETIC_EPSILON = 2.0**-23
SHARED_OFFSET = 16


class KeptSolution(NamedTuple):
    """A solve that was made while reading, and the very `cross` that it holds for."""

    cross: Floats
    alpha: float
    fit_intercept: bool
    solution: NormalSolution


class Anchor(NamedTuple):
    """Where rough sums were made exact. A fit of them errs in proportion to its distance from it.

    It is in the caller's units.
    """

    theta: Floats  # a row for each target
    sizes: Floats  # They standardize the slopes.
    gain: float  # the error of a standardized slope, for a move of length 1
    share: float  # the true error of the sums, as a share of the squares
    # The gain holds for a ridge of at least this alpha, and with an intercept only if this has one.
    alpha: float
    fit_intercept: bool


class Sums(NamedTuple):
    """Weighted, centred sums of p columns: n features and then the targets.

    From `weight` to `cross` they are double-double, with a leading axis of two.
    """

    n_rows: int  # with a positive weight
    weight: tuple[float, float]
    mean: Floats  # (2, p)
    squares: Floats  # (2, p): Σ w (z − mean)²
    cross: Floats  # (2, p, n): each column against each feature; (2, p, 0) if not wanted
    error: Floats  # (p,): cross[i, j] is off by at most about √(error[i]·error[j])
    epsilon: Floats  # (p,) of each column's stored type
    units: Units
    solved: KeptSolution | None = None
    anchor: Anchor | None = None  # With one, `error` is only what is left at the anchor.

    @property
    def features(self) -> int:
        """The count of those that have cross-products."""
        return self.cross.shape[2]

    def rounding(self) -> Floats:
        """Return ε‖x‖ for each column: how far storing its values may have moved it."""
        return self.epsilon * np.sqrt(abs(self.squares[0]) + self.weight[0] * self.mean[0] ** 2)

    def resolution(self) -> Floats:
        """Return a t for which rounding may have moved any combination Xv by ‖v∘t‖.

        The roundings of storing add in squares. Those that columns share may add in size.
        """
        size = np.sqrt(abs(self.squares[0]) + self.weight[0] * self.mean[0] ** 2)
        near = np.minimum(size, SHARED_OFFSET * np.sqrt(abs(self.squares[0])))
        shared = np.minimum(self.epsilon, ARITHMETIC_EPSILON) * near
        return np.maximum(self.epsilon * size, len(self.units.features) ** 0.5 * shared)

    def as_rough(self) -> Sums:
        """Return the sums with the error that they had before anything was restored in them."""
        share = self.anchor.share if self.anchor else FAST_ERROR
        error = np.maximum(self.error, share * abs(self.squares[0]))
        return self._replace(error=error, solved=None, anchor=None)

    def unanchored(self) -> Sums:
        """Return sums for a fit that their anchor, if they have one, says nothing of."""
        return self.as_rough() if self.anchor else self

    def error_from_anchor(self, theta: Floats, fit_intercept: bool) -> float:
        """Return what the distance from any anchor adds to the error of some fits.

        `theta` is in the caller's units. It has a row for each target, or for fits of the only one.
        """
        if self.anchor is None:
            return 0.0
        n = self.features
        mean = self.mean[0]
        own = self.spread() if fit_intercept else np.hypot(self.spread(), mean)
        sizes = np.ldexp(self.anchor.sizes, -self.units.features)
        moves = self.units.theta_in(theta - self.anchor.theta)
        levels = moves[:, 0] + (moves[:, 1:] * mean[:n]).sum(axis=1)
        lengths = np.hypot(levels, np.linalg.norm(moves[:, 1:] * sizes, axis=1))
        slopes = abs(self.units.theta_in(theta)[:, 1:]) * own[:n]
        scales = np.maximum(own[n:], slopes.max(axis=1))
        growth = np.divide(own[:n], sizes, np.ones(n), where=sizes > 0).max()
        return float(self.anchor.gain * growth * (lengths / np.where(scales > 0, scales, 1)).max())

    def differs(self) -> Array:
        """Return whether each column's stored values are not all one."""
        return self.squares[0] > self.error

    def relative_error(self) -> Floats:
        """Return each column's error as a share of its squares. A constant column has none."""
        return np.divide(self.error, self.squares[0], 0 * self.error, where=self.differs())

    def varies(self) -> Array:
        """Return whether each column has any spread beyond rounding."""
        return self.squares[0] > self.rounding() ** 2 + self.error

    def spread(self) -> Floats:
        """Return each column's standard deviation."""
        return np.sqrt(np.maximum(self.squares[0], 0) / self.weight[0])

    def root_mean_squares(self) -> Floats:
        """Return each column's root mean square about zero, in the caller's units."""
        return self.units.columns_out(np.hypot(self.spread(), self.mean[0]))


class SmallFit(NamedTuple):
    """The result of a small fit. Its sums are unpacked only if they are asked for."""

    theta: Floats
    rank: int
    error: float
    non_unique: list[int]
    n_rows: int
    epsilon: list[float]
    packed: Floats  # theta, mean, squares, error and cross

    def sums(self) -> Sums:
        targets, size = self.theta.shape
        p = len(self.epsilon)
        values = self.packed[targets * size :]
        mean, squares = values[: 4 * p].reshape(2, 2, p)
        cross = values[5 * p :].reshape(2, p, size - 1)
        error = values[4 * p : 5 * p]
        weight = (float(self.n_rows), 0.0)
        units = Units.plain(size - 1, targets)
        return Sums(self.n_rows, weight, mean, squares, cross, error, np.array(self.epsilon), units)
