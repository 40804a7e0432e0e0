"""SciPy's sparse arrays and matrices. CSR and CSC are read where they lie."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from fastreg._backends.blocks import MOST_BANDS, Block, SparseBlock
from fastreg._backends.selection import select_backend
from fastreg._base import thresholds
from fastreg._base.types import Array, Floats
from fastreg._inputs.argument import Argument, Compressed
from fastreg._inputs.arrays import column_epsilon

# Rows to look at before counting whether a column is in all of them.
SAMPLED_ROWS = 16


def _malformed(cause: str) -> ValueError:
    return ValueError(f"X is a malformed sparse matrix: {cause}")


def _check_range(indices: Array, limit: int) -> None:
    if indices.dtype.kind != "i" or indices.ndim != 1:
        raise _malformed("its indices are not a list of signed integers")
    # Seen as unsigned, a negative index is a huge one.
    if len(indices) and int(indices.view(indices.dtype.str.replace("i", "u")).max()) >= limit:
        wrong = indices[(indices < 0) | (indices >= limit)][0]
        raise _malformed(f"it has the index {wrong}, which is outside 0 to {limit - 1}")


def _check_lines(matrix: Any, lines: int, length: int) -> None:
    starts = matrix.indptr
    if starts.shape != (lines + 1,) or starts.dtype.kind != "i" or starts[0]:
        raise _malformed(f"its indptr must be {lines + 1} integers that start at 0")
    if (starts[1:] < starts[:-1]).any() or starts[-1] > min(len(matrix.indices), len(matrix.data)):
        raise _malformed("its indptr falls, or runs past its indices or data")
    _check_range(matrix.indices[: starts[-1]], length)


def _to_compressed(matrix: Any) -> Any:
    """Return the matrix as CSR or CSC. It is checked first, since SciPy trusts its input."""
    if matrix.format == "coo":
        for indices, limit in zip(matrix.coords, matrix.shape, strict=True):
            _check_range(indices, limit)
            if indices.shape != matrix.data.shape:
                raise _malformed("it has not one index for each value")
    elif matrix.format == "bsr":
        _check_lines(matrix, *np.floor_divide(matrix.shape, matrix.blocksize))
    elif matrix.format in ("csr", "csc"):
        shape = (1, *matrix.shape)[-2:]
        _check_lines(matrix, *(shape if matrix.format == "csr" else shape[::-1]))
        if matrix.data.ndim != 1:
            raise _malformed("its data are not a list")
        if matrix.ndim == 2:
            return matrix
    return _to_compressed((matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix).tocsr())


def from_sparse(name: str, value: Any) -> Argument:
    if name not in ("X", "candidates") or not sparse.issparse(value):
        raise TypeError(f"{name} is sparse, but dense data is required; try {name}.toarray()")
    if value.ndim > 2:
        raise ValueError(f"X has {value.ndim} dimensions, but at most 2 make sense")
    argument = Argument(name, [], [], value.ndim)
    epsilon = column_epsilon(argument, 0, np.empty(0, value.dtype))
    part = SparsePart(_to_compressed(value))
    return argument._replace(parts=[part], epsilon=[epsilon] * part.shape[1])


class SparsePart(Compressed):
    def __init__(self, matrix: Any) -> None:
        """Wrap a CSR or CSC matrix that has been checked."""
        self.shape = matrix.shape
        self.dtype = matrix.dtype
        self.by_rows = matrix.format == "csr"
        # Another object over the same arrays, since SciPy writes what it finds out into it.
        self.matrix = (sparse.csr_array if self.by_rows else sparse.csc_array)(
            self.shape, dtype=self.dtype
        )
        width = np.result_type(matrix.indices, matrix.indptr, np.int32)
        self.matrix.data = np.require(matrix.data[: matrix.indptr[-1]], requirements=["C", "A"])
        self.matrix.indices = np.require(matrix.indices[: matrix.indptr[-1]], width, ["C", "A"])
        self.matrix.indptr = np.require(matrix.indptr, width, ["C", "A"])
        self.is_sorted = bool(self.matrix.has_canonical_format)
        if not self.is_sorted and select_backend().has_repeats(self._block(self.matrix.data)):
            self.matrix = self.matrix.copy()
            self.is_sorted = True
            self.matrix.sum_duplicates()

    def __getitem__(self, rows: slice | Array) -> Array:
        return self._csr[rows].toarray()

    @cached_property
    def _csr(self) -> Any:
        return self.matrix.tocsr()

    @cached_property
    def _values(self) -> Array | None:
        """None if they do not fit in a float64."""
        data = self.matrix.data
        if data.dtype in (np.float32, np.float64):
            return data
        values = data.astype(np.float64)
        is_long = data.itemsize >= 8 and (
            abs(values).max(initial=0) > 2**53 or (values != data).any()
        )
        return None if is_long else values

    @cached_property
    def _full(self) -> Array:
        m, n = self.shape
        starts = self.matrix.indptr
        indices = self.matrix.indices
        if not self.by_rows:
            return np.flatnonzero(np.diff(starts) == m)
        rows = np.linspace(0, m - 1, min(m, SAMPLED_ROWS)).astype(int)
        sampled = [indices[starts[row] : starts[row + 1]] for row in rows]
        if not m or np.bincount(np.concatenate(sampled)).max(initial=0) < len(rows):
            return np.arange(0)
        steps = range(0, len(indices), 8 * thresholds.SPARSE_BAND_ENTRIES)
        counts = sum(np.bincount(indices[k : k + steps.step], minlength=n) for k in steps)
        return np.flatnonzero(counts == m)

    def _block(self, values: Array, dense: Any = None, full: Any = None) -> SparseBlock:
        starts = self.matrix.indptr.astype(np.int64, copy=False)
        return SparseBlock(
            values,
            self.matrix.indices,
            starts,
            self.by_rows,
            self.is_sorted,
            *self.shape,
            full,
            dense,
        )

    def block(self, rows: range | Array, dense: Block) -> SparseBlock | None:
        if self._values is None:
            return None
        if not isinstance(rows, range) or not (self.by_rows or len(rows) == self.shape[0]):
            return self.take(rows).block(range(len(rows)), dense)
        block = self._block(self._values, dense, self._full.astype(np.int64))
        if not self.by_rows:
            return block
        return block._replace(starts=block.starts[rows.start : rows.stop + 1], n_rows=len(rows))

    def bands(self, rows: range | Array) -> Iterator[tuple[slice, SparsePart, range]]:
        if self.by_rows and isinstance(rows, range):
            yield slice(None), self, rows
            return
        count = min(1 + self.matrix.nnz // thresholds.SPARSE_BAND_ENTRIES, MOST_BANDS, len(rows))
        for start, stop in pairwise(len(rows) * k // count for k in range(count + 1)):
            band = SparsePart(self.take(rows[start:stop]).matrix.tocsr())
            yield slice(start, stop), band, range(stop - start)

    def take(self, rows: range | Array, columns: Array | None = None) -> SparsePart:
        matrix = self.matrix if columns is None else self.matrix[:, columns]
        if not isinstance(rows, range):
            return SparsePart(matrix[rows])
        return SparsePart(matrix if len(rows) == self.shape[0] else matrix[rows.start : rows.stop])

    def transposed(self) -> SparsePart:
        return SparsePart(self.matrix.T)

    def copy(self) -> SparsePart:
        return SparsePart(self.matrix.copy())

    def extremes(self) -> tuple[Floats, Floats]:
        if not self.shape[0]:
            return np.full(self.shape[1], np.inf), np.full(self.shape[1], -np.inf)
        matrix = self.matrix.astype(np.float64)  # A copy, which SciPy may sort.
        return matrix.min(axis=0).toarray().ravel(), matrix.max(axis=0).toarray().ravel()

    def first_bad_value(self, allow_missing: bool = False) -> tuple[int, int, float] | None:
        values = self.matrix.data
        bad = np.flatnonzero(np.isinf(values) if allow_missing else ~np.isfinite(values))
        if not len(bad):
            return None
        lines = np.searchsorted(self.matrix.indptr, bad, "right") - 1
        indices = self.matrix.indices[bad]
        rows, columns = (lines, indices) if self.by_rows else (indices, lines)
        first = np.lexsort((columns, rows))[0]
        return int(rows[first]), int(columns[first]), float(self.matrix.data[bad[first]])
