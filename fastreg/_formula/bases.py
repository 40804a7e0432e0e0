"""R's orthogonal polynomials, B-splines and natural splines, as plain numbers."""

import sys
from itertools import pairwise
from math import factorial
from typing import NamedTuple

import numpy as np

from fastreg._base.types import Floats

# JSON has no infinity, so the outer pieces of a spline end here.
FAR = sys.float_info.max


class Transform(NamedTuple):
    """What a formula asks to have learned from the fitted rows."""

    kind: str  # center, scale, standardize, poly, bs or ns
    width: int = 1  # It makes so many columns.
    degree: int = 3
    knots: tuple[float, ...] | None = None


class Recurrence(NamedTuple):
    """p₀ = 1/s₀, and sₖ₊₁pₖ₊₁ = (x − cₖ)pₖ − sₖpₖ₋₁."""

    centres: tuple[float, ...]
    sizes: tuple[float, ...]

    def at(self, x: Floats) -> Floats:
        """Return the values of the last polynomial."""
        before = np.zeros_like(x)
        current = np.full_like(x, 1 / self.sizes[0])
        for centre, (size, next_size) in zip(self.centres, pairwise(self.sizes), strict=True):
            following = ((x - centre) * current - size * before) / next_size
            before = current
            current = following
        return current


def spline_pieces(basis: Transform, low: float, knots: Floats, high: float) -> list[Floats]:
    """Return each column of a spline as the pieces that `Backend.piecewise` takes.

    Beyond the fitted range, a B-spline's outer polynomials go on, and a natural one is a line.
    """
    from scipy.interpolate import BSpline

    order = basis.degree + 1
    nodes = np.r_[[low] * order, knots, [high] * order]
    identity = np.eye(len(nodes) - order)
    mixing = identity[:, 1:]
    if basis.kind == "ns":
        curvature = BSpline(nodes, mixing, basis.degree)([low, high], 2)
        mixing = mixing @ np.linalg.qr(curvature.T + 0.0, "complete").Q[:, 2:]
    spline = BSpline(nodes, mixing, basis.degree)
    origins = np.unique(np.append(low, knots))
    edges = np.r_[-FAR, origins[1:], FAR]
    if basis.kind == "ns":
        edges = np.r_[-FAR, origins, high, FAR]
        origins = np.r_[low, origins, high]
    taylor = np.array([spline(origins, k) / factorial(k) for k in reversed(range(order))])
    if basis.kind == "ns":
        taylor[:2, [0, -1]] = 0
    bounds = np.column_stack([edges[:-1], edges[1:], origins])
    return [np.hstack([bounds, own])[own.any(axis=1)] for own in taylor.T]
