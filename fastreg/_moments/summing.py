"""From rows to sums, with as much precision as the data turn out to need."""

import math

import numpy as np

from fastreg._backends.protocol import Backend, Block
from fastreg._backends.sums import Sums
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array
from fastreg._inputs.conversion import as_floats
from fastreg._inputs.rows import Rows
from fastreg._moments.algebra import merge_all
from fastreg._moments.precision import PROMISE, quick_error
from fastreg._moments.sweep import sweep

MAX_FEATURES = 10_000
# Below about this many operations, double-double costs no more than checking whether it is needed.
FREE_PRECISION = 1_000_000
# A shift is poor if the squares about it are this many times those about the mean.
POOR_SHIFT = 16
# Sums within this factor of 1 leave room for low parts, products and merges.
SAFE_RANGE = 2.0**300


class _OutOfRange(Exception):
    """Some sum is not finite, or is near enough to overflow or underflow to lose digits."""


def sum_rows(rows: Rows, backend: Backend, precise: bool = False) -> Sums:
    """Good enough for the accuracy promise, alone or merged."""
    if rows.features > MAX_FEATURES:
        raise ValueError(
            f"X has {rows.features:,} features, and the limit for an n × n matrix is "
            f"{MAX_FEATURES:,}; GradientDescent(precompute=False) needs no such matrix"
        )
    width = rows.features + rows.targets
    precise |= rows.count * width * (width + 20) <= FREE_PRECISION or rows.count <= rows.features
    sums = _read_in_range(rows, backend, rows.features, precise)
    if precise or not sums.n_rows:
        return sums
    theta, rss, smallest = solution = backend.quick_solve(sums)
    if quick_error(sums, smallest) > PROMISE:
        return _read(rows.in_units(sums.units), backend, rows.features, True)
    rss_error = sums.error[rows.features :] + theta[:, 1:] ** 2 @ sums.error[: rows.features]
    if (rss_error > PROMISE * rss).any():
        return _restore_residuals(rows.in_units(sums.units), sums, theta, backend)
    return sums._replace(solved=(sums.cross, solution))


def sum_columns(rows: Rows, backend: Backend) -> Sums:
    """Means and squares, without cross-products."""
    return _read_in_range(rows, backend, 0, False)


def _read_in_range(rows: Rows, backend: Backend, crossed: int, precise: bool) -> Sums:
    try:
        return _read(rows, backend, crossed, precise, check_range=rows.units.are_plain)
    except _OutOfRange:
        pass
    rows.refuse_bad_values()
    return _read(rows.in_units(rows.fitting_units()), backend, crossed, precise)


def _read(
    rows: Rows, backend: Backend, crossed: int, precise: bool, check_range: bool = False
) -> Sums:
    parts = (_read_block(b, backend, crossed, precise, check_range) for _, b in rows.blocks())
    return merge_all(parts, backend)


def _read_block(
    block: Block, backend: Backend, crossed: int, precise: bool, check_range: bool
) -> Sums:
    shift = None
    # The first mean may be off by a rounding, which matters to a constant column.
    for _ in range(3):
        sums, squares = backend.sums(block, crossed, shift, precise)
        about_shift = squares.tolist()
        if check_range and not _is_in_range(block, sums, about_shift):
            raise _OutOfRange
        centred = sums.squares[0].tolist()
        if all(raw <= POOR_SHIFT * least for raw, least in zip(about_shift, centred, strict=True)):
            break
        shift = sums.mean[0]
    return sums


def _is_in_range(block: Block, sums: Sums, squares: list[float]) -> bool:
    weight, mean = sums.weight[0], sums.mean[0].tolist()
    if not math.isfinite(weight + sum(squares)):
        return False
    if not sums.n_rows:
        return True
    if not SAFE_RANGE**-0.5 < weight < SAFE_RANGE**0.5:
        return False
    if max(squares) > SAFE_RANGE or math.hypot(*mean) > SAFE_RANGE**0.5:
        return False
    if min(squares) > 1 / SAFE_RANGE:
        return True
    # Squares of zero are a constant column, unless its values are so small that they underflowed.
    columns = [(array, j) for array in block.arrays for j in range(array.shape[1])]
    return not any(
        square > 0 or (abs(centre) < SAFE_RANGE**-0.5 and _has_tiny_values(array[:, j]))
        for square, centre, (array, j) in zip(squares, mean, columns, strict=False)
        if square <= 1 / SAFE_RANGE
    )


def _has_tiny_values(column: Array) -> bool:
    if column.dtype.kind in "iub" or column.itemsize < 8:
        return False
    return bool(as_floats(column).any())


def _restore_residuals(rows: Rows, sums: Sums, theta: Array, backend: Backend) -> Sums:
    """Rebuild the targets' sums from y = Xβ − r, with the sums of r read from the rows.

    A near-perfect fit loses its residual sum to cancellation in y·y. After this, the error in the
    features' own sums cancels out of it, through any later merging too.
    """
    n = rows.features
    theta[:, 0] = 0
    weight, residual = sweep(rows, sums.mean[0], theta, backend)
    mean, squares, cross = Twofold(sums.mean), Twofold(sums.squares), Twofold(sums.cross)
    slopes, mean_residual = Twofold.of(theta[:, 1:]), residual[:, 1] / weight
    gradient = residual[:, 2:] - np.outer(residual[:, 1], mean.lo[:n])
    cross[n:] = backend.inner(slopes, cross[:n]) - gradient
    squares[n:] = (slopes * (cross[n:] - gradient)).sum() + (
        residual[:, 0] - weight * mean_residual**2
    )
    mean[n:] = Twofold.of(mean.hi[n:]) + (slopes.hi @ mean.lo[:n] - mean_residual)
    return sums
