"""From rows to sums, with as much precision as the data turn out to need."""

import math
from enum import Enum, auto

from fastreg._backends.problems import Solution, WeakColumns
from fastreg._backends.protocol import Backend, Block
from fastreg._backends.sums import FAST_ERROR, PROMISE, Sums
from fastreg._base.types import Array
from fastreg._inputs.conversion import as_floats
from fastreg._inputs.rows import Rows
from fastreg._moments.algebra import merge_all
from fastreg._moments.cancellation import restore_residuals, restore_weak_columns

MAX_FEATURES = 10_000
# Below about this many operations, double-double costs no more than checking whether it is needed.
FREE_PRECISION = 1_000_000
# With fewer, a precise read is cheap, and is worth it where it would add several digits.
FEW_FEATURES = 16
# Residual squares below this share of a target's are the rounding of its values.
LOST_RESIDUALS = 1e-27
# A shift is poor if the squares about it are this many times those about the mean.
POOR_SHIFT = 16
# Sums within this factor of 1 leave room for low parts, products and merges.
SAFE_RANGE = 2.0**300


class _OutOfRange(Exception):
    """Some sum is not finite, or is near enough to overflow or underflow to lose digits."""


class Need(Enum):
    MERGING = auto()  # The promise must hold whatever rows these are merged with.
    SOLVING = auto()  # They will be solved, and can be read again if that falls short.
    PRECISE = auto()


def is_small(count: int, width: int) -> bool:
    return count * width * (width + 20) <= FREE_PRECISION


def sum_rows(rows: Rows, backend: Backend, need: Need = Need.MERGING) -> Sums:
    n = rows.features
    if n > MAX_FEATURES:
        raise ValueError(
            f"X has {n:,} features, and the limit for an n × n matrix is "
            f"{MAX_FEATURES:,}; GradientDescent(precompute=False) needs no such matrix"
        )
    precise = need is Need.PRECISE or is_small(rows.count, n + rows.targets) or rows.count <= n
    sums = _read_in_range(rows, backend, n, precise)
    if precise or not sums.n_rows:
        return sums
    rows = rows if sums.units.are_plain else rows.in_units(sums.units)
    found = backend.solve(sums, None, sums.n_rows - 1, stop_at_weak=True)
    if isinstance(found, WeakColumns) and (n >= FEW_FEATURES or found.error <= PROMISE / 100):
        sums = restore_weak_columns(rows, sums, found, backend)
        found = backend.solve(sums, None, sums.n_rows - 1)
        # The estimate leans on large slopes, which more rows may shrink.
        if isinstance(found, Solution) and need is Need.MERGING:
            found = found if found.sensitivity * FAST_ERROR**0.5 <= PROMISE else None
    if not isinstance(found, Solution) or found.error > PROMISE:
        return _read(rows, backend, n, True)
    rss_error = sums.error[n:] + found.theta[:, 1:] ** 2 @ sums.error[:n]
    if (rss_error > PROMISE * found.rss + LOST_RESIDUALS * sums.squares[0, n:]).any():
        if found.sensitivity:  # Weak columns' slopes would cancel in a float64 sweep.
            return _read(rows, backend, n, True)
        return restore_residuals(rows, sums, found.theta, backend)
    return Sums(*sums[:-1], (sums.cross, found))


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
    if whole := rows.whole():
        return _read_block(whole, backend, crossed, precise, check_range)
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
