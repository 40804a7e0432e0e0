"""One of X, y and sample_weight, as views of the memory that holds it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.lazy_columns import LazyColumn
from fastreg._base.types import Array


class Pieces:
    """Rows that are stored in several arrays, as Arrow's often are."""

    def __init__(self, pieces: Sequence[Array]) -> None:
        self.pieces = pieces
        self.starts = np.cumsum([0] + [len(piece) for piece in pieces])
        self.shape = (int(self.starts[-1]), pieces[0].shape[1])
        self.dtype = np.result_type(*{piece.dtype for piece in pieces})

    def __getitem__(self, rows: slice | Array) -> Array:
        if not isinstance(rows, slice):
            owners = np.searchsorted(self.starts, rows, "right") - 1
            values = np.empty((len(rows), self.shape[1]), self.dtype)
            for i in np.unique(owners):
                values[owners == i] = self.pieces[i][rows[owners == i] - self.starts[i]]
            return values
        first, last = np.searchsorted(self.starts, [rows.start, rows.stop - 1], "right") - 1
        views = [
            self.pieces[i][max(rows.start - self.starts[i], 0) : rows.stop - self.starts[i]]
            for i in range(first, last + 1)
        ]
        return views[0] if len(views) == 1 else np.concatenate(views)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.concatenate(self.pieces, dtype=dtype)


class Compressed:
    """A sparse matrix, which `sparse.py` implements. Indexing it gives a few dense rows."""

    shape: tuple[int, int]
    dtype: Any

    def __getitem__(self, rows: slice | Array) -> Array:
        raise NotImplementedError


class Argument(NamedTuple):
    """One of X, y and sample_weight, as 2-D parts that stand side by side."""

    name: str
    parts: list[Array | LazyColumn | Pieces | Compressed]
    epsilon: list[float]  # of each column's stored type
    ndim: int
    labels: tuple[Any, ...] | None = None
    pandas_index: Any = None
    is_unchecked: bool = False  # Its caller drops missing rows if a sum fails, so none is sought.

    def column(self, index: int) -> "Argument":
        parts = self.parts
        if len(parts) == len(self.epsilon):
            part = parts[index]
        else:
            part = np.asarray(parts[0])[:, index : index + 1]
        return Argument(self.name, [part], [self.epsilon[index]], 1)

    def columns(self, chosen: slice) -> "Argument":
        """Return a view of some dense columns."""
        parts = self.parts[chosen]
        if len(self.parts) == 1 and isinstance(whole := self.parts[0], Pieces):
            parts = [Pieces([piece[:, chosen] for piece in whole.pieces])]
        elif len(self.parts) == 1:
            parts = [np.asarray(whole)[:, chosen]]
        labels = self.labels and self.labels[chosen]
        return self._replace(parts=parts, epsilon=self.epsilon[chosen], labels=labels)

    def locate(self, row: int, column: int) -> str:
        if self.ndim < 2:
            return f"row {row}"
        return f"row {row}, column {self.labels[column] if self.labels else column!r}"
