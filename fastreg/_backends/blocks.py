"""Rows in the forms that a backend reads: dense blocks, and compressed sparse ones."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from fastreg._base.types import Array
from fastreg._base.units import Units

# A value too long for a float64, as the sum of two.
SPLIT = np.dtype([("hi", np.float64), ("lo", np.float64)])


# The dtypes that backends read in place, in the order of Kind in src/rows/column.pxi.
READABLE = {
    np.dtype(name): kind
    for kind, name in enumerate(["f8", "f4", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"])
} | {SPLIT: 11, np.dtype("f2"): 12}
BFLOAT16 = 13  # NumPy has no such dtype of its own.


# Cross-products need rows, so a CSC matrix is turned into CSR a band at a time.
MOST_BANDS = 8


def is_readable(dtype: np.dtype[Any]) -> bool:
    return dtype in READABLE or dtype.name == "bfloat16"


class Block(NamedTuple):
    """2-D arrays and lazy columns, side by side: features, then targets, then any weights."""

    arrays: list[Any]
    features: int
    targets: int
    weighted: bool
    epsilon: list[float]  # of the features' and targets' stored types
    units: Units  # what the values have been divided by

    @staticmethod
    def of_matrix(matrix: Array) -> "Block":
        """Return a block of features alone, whose values count as exact."""
        width = matrix.shape[1]
        return Block([matrix], width, 0, False, [0.0] * width, Units.plain(width, 0))

    @staticmethod
    def of_matrices(features: Array, targets: Array) -> "Block":
        n, count = features.shape[1], targets.shape[1]
        return Block(
            [features, targets], n, count, False, [0.0] * (n + count), Units.plain(n, count)
        )

    @property
    def n_rows(self) -> int:
        return len(self.arrays[0])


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
        values = self.values[stored].astype(float)
        if self.by_rows:
            return lines, self.indices[stored], values
        return self.indices[stored], lines, values


# Serves the same rows each time that it is called, for those that cannot be one block.
Blocks = Callable[[], Iterable[Block | SparseBlock]]
