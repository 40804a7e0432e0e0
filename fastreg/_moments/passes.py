"""One read of the rows at a given precision, about a good shift and within float64's range."""

import math

import numpy as np

from fastreg._backends.blocks import Block, SparseBlock
from fastreg._backends.lazy_columns import Part, single_columns
from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base.types import Array, Floats
from fastreg._inputs.conversion import as_floats
from fastreg._inputs.rows import Rows
from fastreg._moments.algebra import merge_all
from fastreg._moments.sparse_sums import sum_sparse

# A shift is poor if the squares about it are this many times those about the mean.
POOR_SHIFT = 16
# Sums within this factor of 1 leave room for low parts, products and merges.
SAFE_RANGE = 2.0**300
SINGLE_RANGE = 2.0**70


class _OutOfRange(Exception):
    """Some sum is not finite, or is near enough to overflow or underflow to lose digits."""


def read_in_range(rows: Rows, backend: Backend, crossed: int, precise: bool) -> Sums:
    try:
        return read_sums(rows, backend, crossed, precise, check_range=rows.units.are_plain)
    except _OutOfRange:
        pass
    rows.refuse_bad_values()
    return read_sums(rows.in_units(rows.fitting_units()), backend, crossed, precise)


def read_sums(
    rows: Rows, backend: Backend, crossed: int, precise: bool, check_range: bool = False
) -> Sums:
    if block := rows.sparse_block():
        return _read_sparse(rows, block, backend, crossed, check_range)
    if whole := rows.whole():
        return _read_block(whole, backend, crossed, precise, check_range)
    parts = (_read_block(b, backend, crossed, precise, check_range) for _, b in rows.blocks())
    return merge_all(parts, backend)


def read_singles(rows: Rows, backend: Backend) -> Sums | None:
    """Return sums with products in float32, or None if that cannot serve these rows."""
    block = rows.whole()
    if block is None or any(part.dtype.itemsize > 4 for part in rows.X.parts):
        return None
    targets = read_in_range(rows.without_features(), backend, 0, False)
    if not (targets.n_rows and targets.units.are_plain):
        return None
    sums, squares = backend.single_sums(block, targets.n_rows, targets.weight[0])
    sums.mean[:, rows.features :] = targets.mean  # A large penalty leaves a fit of little else.
    # A column with no squares is constant, unless its values are so small that they underflowed.
    is_in_range = (squares > 1 / SINGLE_RANGE) & (squares < SINGLE_RANGE)
    columns = single_columns(block.arrays)
    for j in np.flatnonzero(squares == 0):
        is_in_range[j] = (np.asarray(columns[j]) == columns[j][:1]).all()
    is_good = is_in_range.all() and (squares <= POOR_SHIFT * sums.squares[0]).all()
    return sums if is_good and 1 / SINGLE_RANGE < targets.weight[0] < SINGLE_RANGE else None


def _read_sparse(
    rows: Rows, block: SparseBlock, backend: Backend, crossed: int, check_range: bool
) -> Sums:
    if block.targets:
        targets = _read_block(block.dense, backend, 0, bool(crossed), check_range)
    else:  # Only their count and weight are wanted, but a kernel needs a column.
        ones = block.dense._replace(
            arrays=[np.broadcast_to(1.0, (rows.count, 1)), *block.dense.arrays],
            targets=1,
            epsilon=[0.0],
        )
        targets = _read_block(ones, backend, 0, bool(crossed), check_range)
        nothing = np.zeros((2, 0))
        targets = targets._replace(
            mean=nothing, squares=nothing, error=nothing[0], epsilon=nothing[0]
        )
    if not targets.n_rows:
        return targets
    sums = sum_sparse(rows, block, bool(crossed), targets, backend)
    sizes = abs(sums.squares[0]) + sums.weight[0] * np.minimum(abs(sums.mean[0]), SAFE_RANGE) ** 2
    if check_range and not (sizes.max() < SAFE_RANGE and _has_no_tiny(block, sizes)):
        raise _OutOfRange
    return sums


def _has_no_tiny(block: SparseBlock, sizes: Array) -> bool:
    """Return whether squares of zero are all empty columns, and none has underflowed."""
    if sizes.min() > 1 / SAFE_RANGE or block.values.itemsize < 8:
        return True
    pieces = (abs(block.values[k : k + (1 << 16)]) for k in range(0, len(block.values), 1 << 16))
    return not any(((piece < SAFE_RANGE**-0.5) & (piece > 0)).any() for piece in pieces)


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
        if (squares <= POOR_SHIFT * sums.squares[0]).all():
            break
        shift = sums.mean[0]
    return sums


def _is_in_range(block: Block, sums: Sums, squares: list[float]) -> bool:
    weight = sums.weight[0]
    mean = sums.mean[0].tolist()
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
    columns = single_columns(block.arrays)
    return not any(
        square > 0 or (abs(centre) < SAFE_RANGE**-0.5 and _has_tiny_values(column))
        for square, centre, column in zip(squares, mean, columns, strict=False)
        if square <= 1 / SAFE_RANGE
    )


def _has_tiny_values(column: Part) -> bool:
    if column.dtype.kind in "iub" or column.dtype.itemsize < 8:
        return False
    return bool(as_floats(np.asarray(column)).any())


def sweep(
    rows: Rows, centre: Floats | None, theta: Floats, backend: Backend
) -> tuple[float, Floats]:
    """Return `Backend.residual_sums`, added up over every block."""
    blocks = rows.swept_blocks()
    weight, sums = backend.residual_sums(next(blocks)[1], centre, theta)
    for _, block in blocks:
        more_weight, more_sums = backend.residual_sums(block, centre, theta)
        with np.errstate(over="ignore", invalid="ignore"):
            weight = weight + more_weight
            sums = sums + more_sums
    return weight, sums


def is_sound(block: Block, sums: Sums, about_shift: Floats) -> bool:
    """Return whether one read was about a good shift, and within float64's range."""
    is_near = (about_shift <= POOR_SHIFT * sums.squares[0]).all()
    return bool(is_near) and _is_in_range(block, sums, about_shift.tolist())
