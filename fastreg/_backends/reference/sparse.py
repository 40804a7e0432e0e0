"""Sparse blocks, entry by entry."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np

from fastreg._backends.blocks import Block, SparseBlock
from fastreg._backends.reference.products import SLAB_ROWS, read
from fastreg._backends.sums import Sums
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats
from fastreg._base.units import Units


def _centred_entries(
    block: SparseBlock, centre: Floats | None
) -> tuple[Array, Array, Floats, Floats]:
    """Return the entries with the full columns shifted, and the centre that is left implied."""
    rows, columns, values = block.entries()
    implied, shift = np.zeros((2, block.features))
    if centre is not None:
        shift[block.full] = centre[block.full]
        implied = centre[: block.features] - shift
    return rows, columns, values - shift[columns], implied


def predictions(block: SparseBlock, centre: Floats | None, theta: Floats) -> Floats:
    rows, columns, z, implied = _centred_entries(block, centre)
    products = [np.bincount(rows, z * slopes[columns], block.n_rows) for slopes in theta[:, 1:]]
    return np.transpose(products) + (theta[:, 0] - theta[:, 1:] @ implied)


def residual_sums(block: SparseBlock, centre: Floats | None, theta: Floats) -> tuple[float, Floats]:
    rows, columns, z, implied = _centred_entries(block, centre)
    y, w = read(block.dense, slice(None))
    r = (
        predictions(block, centre, theta)
        - (y if centre is None else y - centre[block.features :]).hi
    ).T
    gradient = [np.bincount(columns, z * each[rows], block.features) for each in r * w]
    return w.sum(), np.column_stack([r**2 @ w, r @ w, gradient - np.outer(r @ w, implied)])


def has_repeats(block: SparseBlock) -> bool:
    rows, columns, _ = block.entries()
    return len(np.unique(rows.astype(np.int64) * block.features + columns)) < len(rows)


@np.errstate(over="ignore", invalid="ignore")
def stored_sums(block: SparseBlock, shift: Floats | None) -> Floats:
    rows, columns, z = block.entries()
    w = read(block.dense, slice(None))[1]
    z = z if shift is None else z - shift[columns]
    return np.array([np.bincount(columns, w[rows] * z**k, block.features) for k in range(3)])


def _dense_slabs(band: SparseBlock) -> Iterable[Block]:
    for start in range(0, band.n_rows, SLAB_ROWS):
        starts = band.starts[start : start + SLAB_ROWS + 1]
        rows, columns, values = band._replace(starts=starts).entries()
        X = np.zeros((len(starts) - 1, band.features))
        X[rows, columns] = values
        arrays = [X, *(array[start : start + SLAB_ROWS] for array in band.dense.arrays)]
        epsilon = [0.0] * (band.features + band.targets)
        units = Units.plain(band.features, band.targets)
        yield Block(arrays, band.features, band.targets, band.dense.weighted, epsilon, units)


def sparse_products(
    backend: Any, bands: Iterable[SparseBlock], shift: Floats, targets: Sums
) -> tuple[Twofold, Twofold]:
    n = len(shift)
    about = np.r_[shift, targets.mean[0]]
    parts = (backend.sums(slab, n, about, True)[0] for band in bands for slab in _dense_slabs(band))
    sums = reduce(backend.merge, (part for part in parts if part.n_rows))
    return Twofold(sums.cross), (Twofold(sums.mean)[:n] - shift) * Twofold(sums.weight)
