"""One of X, y and sample_weight, as views of the memory that holds it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastreg._base.types import Array


class Pieces:
    """A column that is stored in several arrays, as Arrow's often are."""

    def __init__(self, pieces: Sequence[Array]) -> None:
        self.pieces = pieces
        self.starts = np.cumsum([0] + [len(piece) for piece in pieces])
        self.shape = (int(self.starts[-1]), 1)
        self.dtype = np.result_type(*{piece.dtype for piece in pieces})

    def __getitem__(self, rows: slice | Array) -> Array:
        if not isinstance(rows, slice):
            owners = np.searchsorted(self.starts, rows, "right") - 1
            values = np.empty((len(rows), 1), self.dtype)
            for i in np.unique(owners):
                values[owners == i] = self.pieces[i][rows[owners == i] - self.starts[i]]
            return values
        first, last = np.searchsorted(self.starts, [rows.start, rows.stop - 1], "right") - 1
        views = [
            self.pieces[i][max(rows.start - self.starts[i], 0) : rows.stop - self.starts[i]]
            for i in range(first, last + 1)
        ]
        return views[0] if len(views) == 1 else np.concatenate(views)


class Compressed:
    """A sparse matrix, which `sparse.py` implements. Indexing it gives a few dense rows."""

    shape: tuple[int, int]
    dtype: Any

    def __getitem__(self, rows: slice | Array) -> Array:
        raise NotImplementedError


class Argument(NamedTuple):
    """One of X, y and sample_weight, as 2-D parts that stand side by side."""

    name: str
    parts: list[Array | Pieces | Compressed]
    epsilon: list[float]  # of each column's stored type
    ndim: int
    labels: tuple[Any, ...] | None = None
    pandas_index: Any = None  # a pandas index

    def column(self, index: int) -> "Argument":
        parts = self.parts
        part = parts[index] if len(parts) > 1 else np.asarray(parts[0])[:, index : index + 1]
        return Argument(self.name, [part], [self.epsilon[index]], 1)

    def locate(self, row: int, column: int) -> str:
        if self.ndim < 2:
            return f"row {row}"
        return f"row {row}, column {self.labels[column] if self.labels else column!r}"
