"""Double-double arrays: each value is hi + lo, good to about 32 digits."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastreg._base.types import Floats

ROUNDOFF = 2.0**-53
EPSILON = 2 * ROUNDOFF
# The least normal number. On Windows, that of np.finfo may be a long double, which would spread.
TINY = 2.0**-1022


def _exact_sum(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    hi = a + b
    b_part = hi - a
    return hi, (a - (hi - b_part)) + (b - b_part)


def _halves(a: Floats) -> tuple[Floats, Floats]:
    spread = a * (2.0**27 + 1)
    hi = spread - (spread - a)
    return hi, a - hi


class Twofold:
    """`parts` has a leading axis of two, which indexing and broadcasting pass over."""

    __slots__ = ("parts",)
    __array_ufunc__ = None

    def __init__(self, parts: Any) -> None:
        self.parts: Floats = np.asarray(parts, np.float64)

    @staticmethod
    def of(value: Any) -> Twofold:
        return value if isinstance(value, Twofold) else Twofold((value, np.zeros_like(value)))

    @staticmethod
    def zeros(*shape: int) -> Twofold:
        return Twofold(np.zeros((2, *shape)))

    @property
    def hi(self) -> Floats:
        return self.parts[0]

    @property
    def lo(self) -> Floats:
        return self.parts[1]

    @property
    def T(self) -> Twofold:
        return Twofold(self.parts.transpose(0, 2, 1))

    def __getitem__(self, index: Any) -> Twofold:
        return Twofold(self.parts[(slice(None), *np.index_exp[index])])

    def __setitem__(self, index: Any, value: Any) -> None:
        self.hi[index], self.lo[index] = Twofold.of(value).parts

    def __neg__(self) -> Twofold:
        return Twofold(-self.parts)

    def __add__(self, other: Any) -> Twofold:
        other = Twofold.of(other)
        hi, lo = _exact_sum(self.hi, other.hi)
        return Twofold(_exact_sum(hi, lo + (self.lo + other.lo)))

    def __sub__(self, other: Any) -> Twofold:
        return self + -other

    def __mul__(self, other: Any) -> Twofold:
        other = Twofold.of(other)
        a, a_low = _halves(self.hi)
        b, b_low = _halves(other.hi)
        product = self.hi * other.hi
        error = ((a * b - product) + a * b_low + a_low * b) + a_low * b_low
        return Twofold(_exact_sum(product, error + (self.hi * other.lo + self.lo * other.hi)))

    def __truediv__(self, other: Any) -> Twofold:
        other = Twofold.of(other)
        first = self.hi / other.hi
        return Twofold(_exact_sum(first, (self - other * first).hi / other.hi))

    def sqrt(self) -> Twofold:
        root = np.sqrt(self.hi)
        return Twofold(_exact_sum(root, (self - Twofold.of(root) * root).hi / (2 * root)))

    def copy(self) -> Twofold:
        return Twofold(self.parts.copy())

    def scaled(self, exponents: Any) -> Twofold:
        """Multiply by 2^exponents, exactly."""
        return Twofold((np.ldexp(self.hi, exponents), np.ldexp(self.lo, exponents)))

    def sum(self) -> Twofold:
        """Add along the last axis, in pairs."""
        terms = self
        while (count := terms.parts.shape[-1]) > 1:
            paired = terms[..., : count // 2] + terms[..., count - count // 2 :]
            if count % 2:
                paired[..., 0] = paired[..., 0] + terms[..., count // 2]
            terms = paired
        return Twofold(terms.parts.sum(axis=-1))
