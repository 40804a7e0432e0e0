"""What one read of the rows leaves, and all that most fits need."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastreg._backends.problems import Solution
from fastreg._base.twofold import ROUNDOFF
from fastreg._base.types import Array, Floats
from fastreg._base.units import Units

# The error of a sum of products, as a share of the squares about the shift. No partial sum has more
# than about a hundred terms. These cover the worst case found: a few rows, repeated many times.
FAST_ERROR = 32 * ROUNDOFF
PRECISE_ERROR = 64 * ROUNDOFF**2
# The error allowed in a standardized slope, as a share of sd(y) or of the largest such slope.
PROMISE = 1e-9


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
    # A solve that was made while reading, and the very `cross` that it holds for.
    solved: tuple[Floats, Solution] | None = None

    @property
    def features(self) -> int:
        """The count of those that have cross-products."""
        return self.cross.shape[2]

    def rounding(self) -> Floats:
        """Return ε‖x‖ for each column: how far storing its values may have moved it."""
        return self.epsilon * np.sqrt(abs(self.squares[0]) + self.weight[0] * self.mean[0] ** 2)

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
