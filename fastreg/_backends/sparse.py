"""A compressed sparse matrix as a backend reads it."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastreg._base.types import Array

if TYPE_CHECKING:
    from fastreg._backends.protocol import Block

# Cross-products need rows, so a CSC matrix is turned into CSR a band at a time.
MOST_BANDS = 8


class SparseBlock(NamedTuple):
    """A line is a row if `by_rows`, and otherwise a column. No line has an index twice."""

    values: Array  # float32 or float64
    indices: Array  # int32 or int64
    starts: Array  # int64: where each line begins, and where the last ends
    by_rows: bool
    is_sorted: bool
    n_rows: int
    features: int
    full: Array  # the columns that are stored in every row
    dense: Block  # the targets and any weights

    @property
    def targets(self) -> int:
        return self.dense.targets

    def entries(self) -> tuple[Array, Array, Array]:
        """The row, column and value of each."""
        lines = np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
        stored = slice(self.starts[0], self.starts[-1])
        places = (lines, self.indices[stored])[:: 1 if self.by_rows else -1]
        return places[0], places[1], self.values[stored].astype(float)
