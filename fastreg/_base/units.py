"""Dividing columns by powers of two, which is exact, so that their squares stay in range."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np

from fastreg._base.twofold import TINY
from fastreg._base.types import Array, Floats


def exponent_of(values: Any) -> Array:
    """Return the least power of two that is above each magnitude."""
    return np.frexp(values)[1].astype(np.int64)


class Units:
    """Each feature, each target and the weights are divided by 2 to these exponents.

    Solvers work in these units throughout. A method that ends in `_in` brings a value into them
    from the caller's, and one that ends in `_out` takes it back.
    """

    __slots__ = ("are_plain", "columns", "features", "targets", "weight")

    def __init__(self, features: Array, targets: Array, weight: int) -> None:
        self.features = features
        self.targets = targets
        self.weight = weight
        self.columns: Array = np.concatenate([features, targets])
        self.are_plain = not (weight or self.columns.any())

    @staticmethod
    @lru_cache(maxsize=16)
    def plain(features: int, targets: int) -> Units:
        return Units(np.zeros(features, np.int64), np.zeros(targets, np.int64), 0)

    def of_target(self, target: int) -> Units:
        return Units(self.features, self.targets[target : target + 1], self.weight)

    def _theta(self) -> Array:
        return self.targets[:, None] - np.r_[0, self.features]

    def theta_in(self, theta: Floats) -> Floats:
        return theta if self.are_plain else np.ldexp(theta, -self._theta())

    def like_theta_out(self, values: Floats, target: int = 0) -> Floats:
        """Convert what has the units of one target's θ, such as its errors or its path."""
        return values if self.are_plain else np.ldexp(values, self._theta()[target])

    def theta_out(self, theta: Floats) -> Floats:
        if self.are_plain:
            return theta
        with np.errstate(over="ignore"):
            converted = np.ldexp(theta, self._theta())
        lost = (abs(converted) < TINY) & (abs(theta) > 1e-9)
        if lost.any() or not np.isfinite(converted).all():
            raise ValueError("a coefficient is beyond the range of float64; rescale X or y")
        return converted

    def columns_out(self, values: Any) -> Floats:
        return np.ldexp(values, self.columns)

    def columns_in(self, values: Any) -> Floats:
        return np.ldexp(values, -self.columns)

    def features_out(self, values: Any) -> Floats:
        return np.ldexp(values, self.features)

    def targets_out(self, values: Any) -> Floats:
        return np.ldexp(values, self.targets)

    def weight_in(self, weight: Any) -> Any:
        return np.ldexp(weight, -self.weight)

    def weight_out(self, weight: Any) -> Any:
        return np.ldexp(weight, self.weight)

    def root_weight_out(self, values: Any) -> Any:
        """Convert what scales as √w. The weights' exponent is even."""
        return np.ldexp(values, self.weight // 2)

    def cost_out(self, costs: Floats) -> Floats:
        if self.are_plain:
            return costs
        with np.errstate(over="ignore"):
            return np.ldexp(costs, 2 * self.targets[0])

    def decades_of_squares_out(self, squares: Floats) -> Floats:
        """Return log₁₀ of each feature's weighted squares, which may themselves be out of range."""
        return np.log10(squares) + (2 * self.features + self.weight) * math.log10(2)

    def ridge_in(self, alpha: float) -> Floats:
        """Return what alpha adds to each feature's squares."""
        return np.ldexp(alpha, -2 * self.features - self.weight)

    def with_room_for_ridge(self, alpha: float) -> Units:
        """Return units in which the penalty on a tiny feature cannot overflow."""
        least = (math.frexp(alpha)[1] - self.weight) // 2 - 200
        if least <= self.features.min(initial=least):
            return self
        return Units(np.maximum(self.features, least), self.targets, self.weight)

    @np.errstate(over="ignore")
    def elastic_in(self, l1: Any, l2: Any, target: int) -> tuple[Floats, Floats]:
        """Return penalties on each slope's size and square, beside a mean cost."""
        l1 = np.ldexp(l1, -self.features - self.targets[target])
        return l1.clip(max=1e300), np.ldexp(l2, -2 * self.features).clip(max=1e300)
