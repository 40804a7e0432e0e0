"""Effects of few levels, whose part of the matrix is written out and so needs no iteration."""

from typing import NamedTuple

import numpy as np

from fastreg._backends.blocks import Block
from fastreg._backends.groupings import SortedCells
from fastreg._backends.protocol import Backend
from fastreg._base import thresholds
from fastreg._base.types import Floats

# Among the levels' correlations, a smaller eigenvalue is the rounding of a zero.
NULL_EIGENVALUE = 1e-11
# What those correlations may be off by.
BORDER_ERROR = 1e-12
SAMPLED_GROUPS = 64


class Border(NamedTuple):
    """The matrix is [[A, across], [acrossᵀ, C]], with the small effects' levels last."""

    large: SortedCells  # The cells of the other effects, if any, whose matrix is A.
    across: Floats
    inverse: Floats  # of C
    least_eigenvalue: float
    # Each small level's share of a group, if that is the same in every group.
    shares: Floats | None
    first_size: int  # of the first small effect
    backend: Backend

    def towards_large(self, small: Floats) -> Floats:
        """Return across·small."""
        product = np.empty((len(self.across), small.shape[1]))
        theta = np.insert(small.T, 0, 0, axis=1)
        self.backend.predict(
            Block.of_matrix(self.across), None, np.ascontiguousarray(theta), product
        )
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
    scales = 1 / np.sqrt(weights[n_large:])
    values, vectors = np.linalg.eigh(columns[n_large:] * scales * scales[:, None])
    is_kept = values > NULL_EIGENVALUE
    root = scales[:, None] * vectors[:, is_kept] / np.sqrt(values[is_kept])
    first_size = bounds[first + 1] - n_large
    shares = weights[n_large:] / weights[n_large:][:first_size].sum()
    return Border(
        cells._replace(codes=cells.codes[:first], bounds=bounds[: first + 1]),
        columns[:n_large],
        root @ root.T,
        float(values[is_kept].min(initial=1)),
        shares if is_balanced else None,
        first_size,
        backend,
    )
