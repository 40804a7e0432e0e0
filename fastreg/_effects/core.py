"""The core of a sparse graph: what is left once levels of few neighbours are eliminated exactly."""

from typing import NamedTuple

import numpy as np

from fastreg._backends.groupings import Elimination, SortedCells
from fastreg._backends.protocol import Backend
from fastreg._base import thresholds
from fastreg._base.types import Array, Floats
from fastreg._effects.border import Border


class Core(NamedTuple):
    elimination: Elimination
    levels: Array  # those that are left
    cells: SortedCells  # Each edge between them is a group of two cells.
    diagonal: Floats
    roots: Array  # the component of each of its levels
    outer: Border | None  # Its rows have been through the elimination.
    border: Border | None  # beside the core alone

    def reduced(self, right: Floats) -> Floats:
        """Return the core's right side, and then the small effects'. It overwrites the whole's."""
        inverse_pivots = self.elimination.inverse_pivots
        large, small = np.split(right, [len(inverse_pivots)])
        self.elimination.forward(large)
        own = large[self.levels]
        large *= inverse_pivots
        # In each component it sums to zero, but for rounding that no iteration could take away.
        shares = self.diagonal[:, 0] / np.bincount(self.roots, self.diagonal[:, 0])[self.roots]
        for column in own.T:
            column -= shares * np.bincount(self.roots, column)[self.roots]
        return np.vstack([own, small - self.outer.towards_small(large)]) if self.outer else own

    def expanded(self, right: Floats, values: Floats) -> Floats:
        """Return every level's values, from those of the core and what `reduced` has left."""
        inverse_pivots = self.elimination.inverse_pivots
        own, small = np.split(values, [len(self.levels)])
        found = np.vstack([right[: len(inverse_pivots)], small])
        large = found[: len(inverse_pivots)]
        if self.outer:
            large -= inverse_pivots * self.outer.towards_large(small)
        large[self.levels] = own
        self.elimination.backward(large)
        return found

    def spread(self, residual: Floats, whole_out: Floats) -> None:
        """Write the whole's residual. The levels that were eliminated have none."""
        whole_out[:] = 0
        whole_out[self.levels] = residual[: len(self.levels)]


def is_sparse(cells: SortedCells) -> bool:
    """Return whether the cells are of one effect, with so few pairs that many levels may go."""
    most = thresholds.PAIRS_PER_LEVEL * cells.bounds[-1]
    if len(cells.codes) != 1 or cells.starts[-1] - len(cells.starts) >= most:
        return False
    sizes = np.diff(cells.starts)
    return bool(sizes @ (sizes - 1) < 2 * most)


def core_of(elimination: Elimination, border: Border | None, backend: Backend) -> Core:
    """Return the core. It overwrites the border's columns."""
    ends = elimination.ends.ravel()
    weights = np.repeat(elimination.weights, 2)
    diagonal: Array = np.bincount(ends, weights, len(elimination.inverse_pivots))
    levels = np.flatnonzero(diagonal)
    places = np.empty(len(diagonal), np.int32)
    places[levels] = np.arange(len(levels))
    # Two cells of weight 2w in a group make an edge of weight w.
    cells = SortedCells(
        np.arange(0, len(ends) + 1, 2), [places[ends]], [0, len(levels)], 2 * weights
    )
    roots = levels
    if len(levels):
        edges = np.arange(len(ends), dtype=np.int32) // 2
        roots = backend.components([edges, cells.codes[0]], [len(ends) // 2, len(levels)])[1]
        roots = np.array(roots[len(ends) // 2 :])
    inner = None
    if border:
        elimination.forward(border.across)
        inner = border.without(elimination.inverse_pivots, levels)
    return Core(elimination, levels, cells, diagonal[levels, None], roots, border, inner)
