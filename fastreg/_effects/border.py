"""Effects of few levels, whose part of the matrix is written out and so needs no iteration."""

from typing import NamedTuple

import numpy as np

from fastreg._backends.blocks import Block
from fastreg._backends.groupings import SortedCells
from fastreg._backends.protocol import Backend
from fastreg._base import thresholds
from fastreg._base.types import Array, Floats

# Among the levels' correlations, a smaller eigenvalue is the rounding of a zero.
NULL_EIGENVALUE = 1e-11
# What those correlations may be off by.
BORDER_ERROR = 1e-12
SAMPLED_GROUPS = 64


class Border(NamedTuple):
    """The matrix is [[A, across], [acrossᵀ, C]], with the small effects' levels last."""

    large: SortedCells  # The cells of the other effects, if any, whose matrix is A.
    across: Floats
    corner: Floats  # C
    weights: Floats  # of the small levels
    inverse: Floats  # of C
    least_eigenvalue: float
    # Each small level's share of a group, if that is the same in every group.
    shares: Floats | None
    first_size: int  # of the first small effect
    backend: Backend

    def towards_large(self, small: Floats) -> Floats:
        """Return across·small."""
        product = np.empty((len(self.across), small.shape[1]))
        theta = np.zeros((small.shape[1], len(small) + 1))
        theta[:, 1:] = small.T
        self.backend.predict(Block.of_matrix(self.across), None, theta, product)
        return product

    def towards_small(self, large: Floats) -> Floats:
        """Return acrossᵀ·large."""
        block = Block.of_matrices(self.across, large)
        theta = np.zeros((block.targets, block.features + 1))
        return -self.backend.residual_sums(block, None, theta)[1][:, 2:].T

    def through_small(self, large: Floats) -> Floats:
        """Return what eliminating the small effects takes from A·large."""
        return self.towards_large(self.inverse @ self.towards_small(large))

    def small_values(self, right: Floats, large: Floats) -> Floats:
        """Return the small effects beside these others. With `shares` they average zero."""
        values = self.inverse @ (right - self.towards_small(large) if len(large) else right)
        if self.shares is not None:
            values[: self.first_size] -= self.shares @ values
        return values

    def without(self, inverse_pivots: Floats, left: Array) -> "Border":
        """Return the border of the levels that are `left`, where A is diagonal in the others."""
        corner = self.corner - self.towards_small(inverse_pivots * self.across)
        inverse, least = _pseudo_inverse(corner, self.weights)
        return self._replace(
            across=self.across[left], corner=corner, inverse=inverse, least_eigenvalue=least
        )


def _pseudo_inverse(corner: Floats, weights: Floats) -> tuple[Floats, float]:
    """Return it with the least eigenvalue that counts."""
    scales = 1 / np.sqrt(weights)
    values, vectors = np.linalg.eigh(corner * scales * scales[:, None])
    is_kept = values > NULL_EIGENVALUE
    root = scales[:, None] * vectors[:, is_kept] / np.sqrt(values[is_kept])
    return root @ root.T, float(values[is_kept].min(initial=1))


def border_of(cells: SortedCells, weights: Floats, backend: Backend) -> Border | None:
    """Return None unless the last effects are small. `weights` are those of the levels."""
    bounds = cells.bounds
    first = int(np.searchsorted(bounds, bounds[-1] - thresholds.BORDER_LEVELS))
    n_large = bounds[first]
    size = bounds[-1] - n_large
    if not size or n_large * size > cells.starts[-1]:
        return None
    usual = int(np.diff(cells.starts[: SAMPLED_GROUPS + 1]).argmax())
    columns, is_balanced = backend.border_columns(cells, first, usual)
    first_size = bounds[first + 1] - n_large
    shares = weights[n_large:] / weights[n_large:][:first_size].sum()
    return Border(
        cells._replace(codes=cells.codes[:first], bounds=bounds[: first + 1]),
        columns[:n_large],
        columns[n_large:],
        weights[n_large:],
        *_pseudo_inverse(columns[n_large:], weights[n_large:]),
        shares if is_balanced else None,
        first_size,
        backend,
    )
