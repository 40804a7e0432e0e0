"""The NumPy backend's sums of products, in float64 and in double-double."""

from collections.abc import Iterator

import numpy as np

from fastreg._backends.blocks import SPLIT, Block
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats

# Rows at a time. It bounds both the temporaries and the terms in a float64 sum.
SLAB_ROWS = 1024
# A sum of SLAB_ROWS products of two such slices fits a float64 exactly.
SLICE_BITS = 21
SLICES = 6
# Double-double products at a time.
BAND_VALUES = 1 << 16


def _widen(array: Array) -> Floats:
    """Return the values exactly, as high and low parts."""
    if array.dtype == SPLIT:
        return np.array((array["hi"], array["lo"]))
    if array.dtype.kind in "iu" and array.itemsize == 8:
        return (Twofold.of((array & ~array.dtype.type(2047)).astype(float)) + (array & 2047)).parts
    return Twofold.of(array.astype(float)).parts


def read(block: Block, rows: slice | Array) -> tuple[Twofold, Floats]:
    """Return some rows' values and weights. A negative weight becomes NaN."""
    values = Twofold(np.concatenate([_widen(array[rows]) for array in block.arrays], axis=2))
    if not block.weighted:
        return values, np.ones(len(values.hi))
    return values[:, :-1], np.where(values.hi[:, -1] < 0, np.nan, values.hi[:, -1])


def slabs(block: Block) -> Iterator[tuple[slice, Twofold, Floats]]:
    for start in range(0, block.n_rows, SLAB_ROWS):
        rows = slice(start, start + SLAB_ROWS)
        yield rows, *read(block, rows)


def _slices(matrix: Twofold) -> list[Floats]:
    """Return matrices that add up to `matrix`, each with few bits on each column's grid."""
    exponents = np.frexp(abs(matrix.hi).max(axis=0))[1]
    slices = []
    for _ in range(SLICES):
        exponents = exponents - SLICE_BITS
        slices.append(np.ldexp(np.rint(np.ldexp(matrix.hi, -exponents)), exponents))
        matrix = matrix - slices[-1]
    return slices


def precise_product(a: Twofold, b: Twofold) -> Twofold:
    """Return AᵀB in double-double, from float64 products that are each exact (Ozaki's scheme)."""
    left = _slices(a)
    right = _slices(b)
    total = Twofold.zeros(a.hi.shape[1], b.hi.shape[1])
    for depth in reversed(range(SLICES)):
        for i in range(depth + 1):
            total = total + left[i].T @ right[depth - i]
    return total


def inner(a: Twofold, b: Twofold) -> Twofold:
    product = Twofold.zeros(len(a.hi), len(b.hi))
    band = max(BAND_VALUES // max(b.hi.size, 1), 1)
    for start in range(0, len(a.hi), band):
        product[start : start + band] = (a[start : start + band, None] * b[None]).sum()
    return product


def sampled_median(block: Block) -> Floats:
    golden_steps = np.arange(1, 16) * 0.6180339887498949 % 1
    values, weights = read(block, (golden_steps * block.n_rows).astype(np.int64))
    sample = np.sort(values.hi[weights > 0], axis=0)
    return sample[len(sample) // 2] if len(sample) else np.zeros(sample.shape[1])
