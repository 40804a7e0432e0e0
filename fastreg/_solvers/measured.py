"""Moments with their units: sums of columns that may have been divided by powers of two."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend, Sums
from fastreg._twofold import ROUNDOFF, Twofold
from fastreg._types import Array, Floats

# The error of a sum of products, as a share of the squares about the shift. No partial sum has more
# than about a hundred terms. These cover the worst case found: a few rows, repeated many times.
FAST_NOISE = 32 * ROUNDOFF
PRECISE_NOISE = 64 * ROUNDOFF**2
# Entries of a double-double matrix to update at a time, which bounds the temporaries.
BAND_VALUES = 1 << 15


class Trial(NamedTuple):
    """A quick solve that was made while measuring, which holds for those very sums alone."""

    sums: Sums
    result: tuple[Floats, Floats, float]


class Measured(NamedTuple):
    sums: Sums
    epsilon: Floats  # (p,) of each column's stored type
    # (p + 1,) the columns, and last the weights, were divided by 2^exponents. None: by 1.
    exponents: Array | None = None
    trial: Trial | None = None

    def quick_solve(self, backend: Backend) -> tuple[Floats, Floats, float]:
        if self.trial is None or self.trial.sums is not self.sums:
            return backend.quick_solve(self.sums)
        theta, rss, smallest = self.trial.result
        return theta.copy(), rss, smallest  # The caller may hand theta to the user.

    @property
    def features(self) -> int:
        return self.sums.cross.shape[2]

    @property
    def powers(self) -> Array:
        if self.exponents is None:
            return np.zeros(len(self.epsilon) + 1, np.int64)
        return self.exponents

    def rescaled(self, exponents: Array) -> Measured:
        change = self.powers - exponents
        if not change.any():
            return self
        columns, weight, sums = change[:-1], change[-1], self.sums
        scaled = Sums(
            sums.n_rows,
            tuple(np.ldexp(sums.weight, weight)),
            np.ldexp(sums.mean, columns),
            np.ldexp(sums.squares, 2 * columns + weight),
            np.ldexp(sums.cross, columns[:, None] + columns[: self.features] + weight),
            np.ldexp(sums.noise, 2 * columns + weight),
        )
        return Measured(scaled, self.epsilon, exponents)

    def of_features(self, features: list[int]) -> Measured:
        """The moments of these features alone, with the targets."""
        sums, width = self.sums, len(self.epsilon)
        kept = [*features, *range(self.features, width)]
        narrowed = sums._replace(
            mean=sums.mean.take(kept, 1),
            squares=sums.squares.take(kept, 1),
            cross=sums.cross.take(kept, 1).take(features, 2),
            noise=sums.noise[kept],
        )
        exponents = None if self.exponents is None else self.exponents[[*kept, width]]
        return Measured(narrowed, self.epsilon[kept], exponents)

    def rounding(self) -> Floats:
        """ε‖x‖ for each column: how far storing its values may have moved it."""
        sums = self.sums
        return self.epsilon * np.sqrt(abs(sums.squares[0]) + sums.weight[0] * sums.mean[0] ** 2)

    def varies(self) -> Array:
        """Whether each column has any spread beyond rounding."""
        return self.sums.squares[0] > self.rounding() ** 2 + self.sums.noise

    def theta_exponents(self, features: int) -> Array:
        """The powers of two that take a theta from these units to the caller's."""
        return self.powers[features:-1, None] - np.r_[0, self.powers[:features]]

    def to_caller(self, theta: Floats) -> Floats:
        if self.exponents is None:
            return theta
        with np.errstate(over="ignore"):
            converted = np.ldexp(theta, self.theta_exponents(theta.shape[1] - 1))
        lost = (abs(converted) < np.finfo(float).tiny) & (abs(theta) > 1e-9)
        if lost.any() or not np.isfinite(converted).all():
            raise ValueError("a coefficient is beyond the range of float64; rescale X or y")
        return converted

    def about_origin(self) -> Measured:
        """The same, with the sums taken about zero: the moments of a model with no intercept."""
        sums = self.sums
        mean, cross = Twofold(sums.mean), Twofold(sums.cross).copy()
        totals = mean * Twofold(sums.weight)
        band = max(BAND_VALUES // max(self.features, 1), 1)
        for start in range(0, len(cross.hi), band):
            rows = slice(start, start + band)
            cross[rows] += totals[rows, None] * mean[None, : self.features]
        squares = Twofold(sums.squares) + totals * mean
        noise = sums.noise + 16 * ROUNDOFF**2 * totals.hi * mean.hi
        uncentred = sums._replace(
            mean=np.zeros_like(sums.mean), squares=squares.parts, cross=cross.parts, noise=noise
        )
        return self._replace(sums=uncentred)


def merge(first: Measured, second: Measured, backend: Backend) -> Measured:
    if not (first.sums.n_rows and second.sums.n_rows):
        return first if first.sums.n_rows else second
    if first.exponents is not None or second.exponents is not None:
        exponents = np.maximum(first.powers, second.powers)
        for one, other in ((first, second), (second, first)):
            # A column of zeros has no size of its own.
            zeros = np.flatnonzero((one.sums.mean[0] == 0) & (one.sums.squares[0] == 0))
            exponents[zeros] = other.powers[zeros]
        first, second = first.rescaled(exponents), second.rescaled(exponents)
    return Measured(
        backend.merge(first.sums, second.sums),
        np.maximum(first.epsilon, second.epsilon),
        first.exponents if first.exponents is not None else second.exponents,
    )
