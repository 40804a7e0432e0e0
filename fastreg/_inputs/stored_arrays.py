"""Arrays that lie on disk, such as h5py's and zarr's, read in blocks that follow their chunks."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from fastreg._base import thresholds
from fastreg._inputs.checks import to_features, to_rows
from fastreg._inputs.rows import NumberedSource, Rows

T = TypeVar("T")


def is_worth_streaming(X: Any) -> bool:
    """Return whether X is a large, tall array that only slicing brings into memory."""
    if isinstance(X, np.ndarray) or not all(hasattr(X, each) for each in ("shape", "dtype")):
        return False
    if any(hasattr(type(X), each) for each in ("nnz", "to_numpy", "__dlpack__", "__buffer__")):
        return False
    shape = tuple(X.shape)
    is_tall = 1 <= len(shape) <= 2 and shape[0] >= 4 * math.prod(shape[1:])
    return hasattr(X, "__getitem__") and is_tall and math.prod(shape) > thresholds.STORED_VALUES


class StoredSource(NumberedSource):
    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        self.X = X
        self.count = X.shape[0]
        self.is_flat = len(X.shape) == 1
        self.others = [
            np.asarray(each) if isinstance(each, list) else each for each in (y, sample_weight)
        ]
        for name, each in zip(("y", "sample_weight"), self.others, strict=True):
            if np.shape(each)[:1] not in ((), (self.count,)):
                raise ValueError(
                    f"inconsistent numbers of samples: X has {self.count} rows, but {name} has "
                    f"{np.shape(each)[0]}"
                )
        # A chunk is unpacked whole, so no block may split one.
        chunk = (getattr(X, "chunks", None) or (1,))[0]
        self.step = max(thresholds.STORED_VALUES // math.prod(X.shape[1:]) // chunk, 1) * chunk

    def _read(self, per_part: Callable[[Rows], T], start: int, stop: int) -> T:
        def cut(values: Any) -> Any:
            return getattr(values, "iloc", values)[start:stop] if np.shape(values) else values

        y, weights = map(cut, self.others)
        X = self.X[start:stop]
        try:
            return per_part(Rows(to_features(X)) if y is None else to_rows(X, y, weights))
        except (ValueError, TypeError) as error:
            raise type(error)(f"counting from row {start:,}: {error}") from None

    def _blocks(self, rows: range) -> list[tuple[int, int]]:
        starts = range(rows.start - rows.start % self.step, rows.stop, self.step)
        return [(max(start, rows.start), min(start + self.step, rows.stop)) for start in starts]

    def columns(self) -> Rows:
        return Rows(to_features(np.empty((0, *self.X.shape[1:])), allow_empty=True))

    def reduce(self, per_part: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T:
        return self.reduce_ranges(per_part, merge, lambda count: [range(count)])[0]

    def reduce_ranges(
        self,
        per_part: Callable[[Rows], T],
        merge: Callable[[T, T], T],
        cut: Callable[[int], list[range]],
    ) -> list[T]:
        return [
            reduce(merge, (self._read(per_part, *block) for block in self._blocks(rows)))
            for rows in cut(self.count)
        ]

    def each_row(self, per_part: Callable[[Rows], Any], trailing: tuple[int, ...]) -> Any:
        results = np.empty((self.count, *trailing))
        for start, stop in self._blocks(range(self.count)):
            results[start:stop] = self._read(per_part, start, stop)
        return results
