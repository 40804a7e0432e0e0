"""From rows to moments, with as much precision as the data turn out to need."""

import math

import numpy as np

from fastreg._backends.protocol import Backend, Block, Sums
from fastreg._solvers.measured import FAST_NOISE, PRECISE_NOISE, Measured, Trial
from fastreg._solvers.normal import PROMISE, quick_error
from fastreg._solvers.residuals import sweep
from fastreg._solvers.rows import Rows, as_floats
from fastreg._twofold import Twofold
from fastreg._types import Array

MAX_FEATURES = 10_000
# Below about this many operations, double-double costs no more than checking whether it is needed.
FREE_PRECISION = 1_000_000
# A shift is poor if the squares about it are this many times those about the mean.
POOR_SHIFT = 16
# Sums within this factor of 1 leave room for low parts, products and merges.
SAFE_RANGE = 2.0**300


class _OutOfRange(Exception):
    """Some sum is not finite, or is near enough to overflow or underflow to lose digits."""


def measure(rows: Rows, backend: Backend, *, precise: bool = False) -> Measured:
    """The moments of X and y, good enough for the accuracy promise, alone or merged."""
    if rows.features > MAX_FEATURES:
        raise ValueError(
            f"X has {rows.features:,} features, and the limit for an n × n matrix is "
            f"{MAX_FEATURES:,}; GradientDescent(precompute=False) needs no such matrix"
        )
    width = rows.features + rows.targets
    precise |= rows.count * width * (width + 20) <= FREE_PRECISION or rows.count <= rows.features
    rows, measured = _read_in_range(rows, backend, rows.features, precise)
    if precise or not measured.sums.n_rows:
        return measured
    sums = measured.sums
    theta, rss, smallest = backend.quick_solve(sums)
    if quick_error(sums, smallest) > PROMISE:
        return measured._replace(sums=_read(rows, backend, rows.features, True))
    rss_noise = sums.noise[rows.features :] + theta[:, 1:] ** 2 @ sums.noise[: rows.features]
    if (rss_noise > PROMISE * rss).any():
        return measured._replace(sums=_restore_residuals(rows, sums, theta, backend))
    return measured._replace(trial=Trial(sums, (theta, rss, smallest)))


def measure_columns(rows: Rows, backend: Backend) -> tuple[Rows, Measured]:
    """Means and squares without cross-products, and the rows in the same units."""
    return _read_in_range(rows, backend, 0, False)


def _read_in_range(
    rows: Rows, backend: Backend, crossed: int, precise: bool
) -> tuple[Rows, Measured]:
    epsilon = np.array(rows.X.epsilon + rows.y.epsilon if rows.y else rows.X.epsilon)
    try:
        return rows, Measured(_read(rows, backend, crossed, precise), epsilon)
    except _OutOfRange:
        pass
    rows.refuse_bad_values()
    rows = rows.rescale(_exponents(rows))
    return rows, Measured(_read(rows, backend, crossed, precise), epsilon, rows.exponents)


def _exponents(rows: Rows) -> Array:
    low, high = rows.extremes()
    exponents = np.frexp(np.maximum(-low, high).clip(0))[1].astype(np.int64)
    if rows.weights:
        exponents[-1] += exponents[-1] % 2  # Even, so that √w scales exactly.
    return exponents if rows.weights else np.r_[exponents, 0]


def _read(rows: Rows, backend: Backend, crossed: int, precise: bool) -> Sums:
    total = None
    for _, block in rows.blocks():
        sums = _read_block(block, backend, crossed, precise, rows.exponents is None)
        if total is None or not total.n_rows:
            total = sums
        elif sums.n_rows:
            total = backend.merge(total, sums)
    assert total is not None
    return total


def _read_block(
    block: Block, backend: Backend, crossed: int, precise: bool, check_range: bool
) -> Sums:
    shift = None
    # The first mean may be off by a rounding, which matters to a constant column.
    for _ in range(3):
        sums = backend.moments(block, crossed, shift, precise)
        about_shift = sums.noise.tolist()
        if check_range and not _is_in_range(block, sums, about_shift):
            raise _OutOfRange
        centred = sums.squares[0].tolist()
        if all(raw <= POOR_SHIFT * least for raw, least in zip(about_shift, centred, strict=True)):
            break
        shift = sums.mean[0]
    np.multiply(sums.noise, PRECISE_NOISE if precise else FAST_NOISE, out=sums.noise)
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
    """Rebuild the targets' moments from y = Xβ − r, with the sums of r read from the rows.

    A near-perfect fit loses its residual sum to cancellation in y·y. After this, the error in the
    features' own moments cancels out of it, through any later merging too.
    """
    n = rows.features
    theta[:, 0] = 0
    weight, residual = sweep(rows, sums.mean[0], theta, backend)
    mean, squares, cross = Twofold(sums.mean), Twofold(sums.squares), Twofold(sums.cross)
    slopes, mean_residual = Twofold.of(theta[:, 1:]), residual[:, 1] / weight
    pull = residual[:, 2:] - np.outer(residual[:, 1], mean.lo[:n])
    cross[n:] = backend.inner(slopes, cross[:n]) - pull
    squares[n:] = (slopes * (cross[n:] - pull)).sum() + (residual[:, 0] - weight * mean_residual**2)
    mean[n:] = Twofold.of(mean.hi[n:]) + (slopes.hi @ mean.lo[:n] - mean_residual)
    return sums
