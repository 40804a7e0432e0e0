"""Bell and McCaffrey's degrees of freedom, for any combination c of the coefficients.

With G a cluster's Gram matrix, let pᵍ = G(I − G)^(−½)c, and let dᵍ = cᵀGc over the directions that
other clusters have too. The freedom is (Σd)² / (Σd² + Σ(pᵍ·pʰ)²), over the pairs with g ≠ h.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastreg._base.types import Floats


def _fewer(matrices: Floats) -> Floats:
    """Return no more matrices than each has entries, with the same sums of products of those."""
    flat = matrices.reshape(len(matrices), -1)
    if len(flat) <= flat.shape[1]:
        return matrices
    return np.reshape(np.linalg.qr(flat, "r"), (-1, *matrices.shape[1:]))


class Satterthwaite(NamedTuple):
    to_white: Floats  # It has a row for each coefficient, which is its c.
    total: Floats  # Σd = cᵀ·total·c
    # Each holds the clusters' matrices, or fewer that serve as well.
    own: Floats  # d = cᵀ·own·c
    pulls: Floats  # p = pulls·c
    pull_squares: Floats  # p·p = cᵀ·pull_squares·c

    @staticmethod
    def of_clusters(to_white: Floats, own: Floats, pulls: Floats) -> Satterthwaite:
        squares = pulls.swapaxes(1, 2) @ pulls
        return Satterthwaite(to_white, own.sum(axis=0), *map(_fewer, (own, pulls, squares)))

    def plus(self, other: Satterthwaite) -> Satterthwaite:
        stacks = map(np.concatenate, zip(self[2:], other[2:], strict=True))
        return Satterthwaite(self.to_white, self.total + other.total, *map(_fewer, stacks))

    @np.errstate(divide="ignore", invalid="ignore")
    def of(self, R: Floats) -> Floats:
        """Return the freedom of each row of R, which is at least 1."""
        found = np.empty(len(R))
        for k, c in enumerate(R @ self.to_white):
            c = c / abs(c).max()
            p = self.pulls @ c
            products = p @ p.T if len(p) < p.shape[1] else p.T @ p
            pairs = (products**2).sum() - ((self.pull_squares @ c @ c) ** 2).sum()
            found[k] = (c @ self.total @ c) ** 2 / (((self.own @ c @ c) ** 2).sum() + max(pairs, 0))
        return np.fmax(found, 1)
