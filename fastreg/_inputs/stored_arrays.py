"""Arrays that lie on disk, such as h5py's and zarr's, read in blocks that follow their chunks."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from fastreg._base import thresholds
from fastreg._base.machine import memory_limit
from fastreg._base.overlap import overlapped
from fastreg._inputs.argument import Argument
from fastreg._inputs.checks import to_argument, to_features, to_rows
from fastreg._inputs.rows import NO_LABELS, Labels, NumberedSource, Rows

T = TypeVar("T")
_Read = tuple[Any, Any, Any, Labels]  # X, y and the weights come first.


def _is_large_and_stored(X: Any) -> bool:
    """Return whether X is a large array that only slicing brings into memory."""
    if isinstance(X, np.ndarray) or not all(
        hasattr(X, each) for each in ("shape", "dtype", "__getitem__")
    ):
        return False
    held = "nnz", "to_numpy", "__dlpack__", "__buffer__", "__dask_graph__"
    if any(hasattr(type(X), each) for each in held):
        return False
    return 1 <= len(X.shape) <= 2 and math.prod(X.shape) > thresholds.STORED_VALUES


def is_worth_streaming(X: Any) -> bool:
    return _is_large_and_stored(X) and X.shape[0] >= 4 * math.prod(X.shape[1:])


def blocks_of_columns(name: str, columns: Any) -> Iterator[Argument]:
    """Yield all the columns at once, or a few at a time if they are on disk."""
    if not (_is_large_and_stored(columns) and len(columns.shape) == 2):
        yield to_argument(name, columns)
        return
    count, width = columns.shape
    chunk = (getattr(columns, "chunks", None) or (1, 1))[1]
    step = max(thresholds.STORED_VALUES // count // chunk, 1) * chunk
    # Chunks that are too wide to hold are unpacked more than once.
    step = min(step, max(memory_limit() // (128 * count), 1))
    for start in range(0, width, step):
        block = to_argument(name, columns[:, start : start + step])
        yield block._replace(labels=tuple(range(start, min(start + step, width))))


def _cut(start: int, stop: int, values: Any) -> Any:
    return getattr(values, "iloc", values)[start:stop] if np.shape(values) else values


def _sliceable(values: Any) -> Any:
    return np.asarray(values) if isinstance(values, list | tuple) else values


def _of_block(per_part: Callable[[Rows], T], block: tuple[int, int], read: _Read) -> T:
    X, y, weights, labels = read
    try:
        return per_part(
            Rows(to_features(X)) if y is None else to_rows(X, y, weights, labels=labels)
        )
    except (ValueError, TypeError) as error:
        if not block[0]:
            raise
        raise type(error)(f"counting from row {block[0]:,}: {error}") from None


class StoredSource(NumberedSource):
    def __init__(self, X: Any, y: Any, sample_weight: Any, labels: Labels = NO_LABELS) -> None:
        self.X = X
        self.count = X.shape[0]
        self.is_flat = len(X.shape) == 1
        self.others = list(map(_sliceable, (y, sample_weight)))
        self.labels = labels
        lengths = [("y", np.shape(self.others[0])), ("sample_weight", np.shape(self.others[1]))]
        lengths += [("a column of labels", np.shape(each)) for each in labels.columns()]
        for name, shape in lengths:
            if shape[:1] not in ((), (self.count,)):
                raise ValueError(
                    f"inconsistent numbers of samples: X has {self.count} rows, but {name} has "
                    f"{shape[0]}"
                )
        # A chunk is unpacked whole, so no block may split one.
        chunk = (getattr(X, "chunks", None) or (1,))[0]
        # zarr unpacks a block's chunks in parallel. h5py does not, and gains from the cache.
        size = thresholds.STORED_VALUES // (2 if hasattr(X, "read_direct") else 1)
        self.step = max(size // math.prod(X.shape[1:]) // chunk, 1) * chunk

    def _read(self, block: tuple[int, int]) -> _Read:
        cut = partial(_cut, *block)
        y, weights = map(cut, self.others)
        return self.X[slice(*block)], y, weights, self.labels.map(cut)

    def _results(self, per_part: Callable[[Rows], T], rows: range) -> Iterator[T]:
        blocks = self._blocks(rows)
        with closing(overlapped(self._read, blocks)) as read:
            yield from map(partial(_of_block, per_part), blocks, read)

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
        return [reduce(merge, self._results(per_part, rows)) for rows in cut(self.count)]

    def each_row(self, per_part: Callable[[Rows], Any], trailing: tuple[int, ...]) -> Any:
        results = np.empty((self.count, *trailing))
        rows = range(self.count)
        for block, found in zip(self._blocks(rows), self._results(per_part, rows), strict=True):
            results[slice(*block)] = found
        return results
