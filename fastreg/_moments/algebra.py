"""New sums from old: in other units, of fewer columns, about the origin, or of more rows."""

import math
from collections.abc import Iterable
from functools import partial, reduce

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base import thresholds
from fastreg._base.twofold import ROUNDOFF, Twofold
from fastreg._base.types import Array
from fastreg._base.units import Units


def in_units(sums: Sums, units: Units) -> Sums:
    columns = sums.units.columns - units.columns
    weight = sums.units.weight - units.weight
    if not (weight or columns.any()):
        return sums
    return sums._replace(
        weight=tuple(np.ldexp(sums.weight, weight)),
        mean=np.ldexp(sums.mean, columns),
        squares=np.ldexp(sums.squares, 2 * columns + weight),
        cross=np.ldexp(sums.cross, columns[:, None] + columns[: sums.features] + weight),
        error=np.ldexp(sums.error, 2 * columns + weight),
        units=units,
    )


def of_columns(sums: Sums, features: list[int], targets: list[int]) -> Sums:
    """Return the sums of some columns. A column that was a feature may become a target."""
    sums = sums.unanchored()
    kept = [*features, *targets]
    exponents = sums.units.columns
    crossed = features if sums.features else []
    return sums._replace(
        mean=sums.mean.take(kept, 1),
        squares=sums.squares.take(kept, 1),
        cross=sums.cross.take(kept, 1).take(crossed, 2),
        error=sums.error[kept],
        epsilon=sums.epsilon[kept],
        units=Units(exponents[features], exponents[targets], sums.units.weight),
    )


def of_features(sums: Sums, features: list[int]) -> Sums:
    """Return the sums of these features alone, with the targets."""
    return of_columns(sums, features, list(range(sums.features, len(sums.epsilon))))


def of_targets(sums: Sums, targets: Array) -> Sums:
    """Return the sums of these targets alone, with the features."""
    if len(targets) == len(sums.units.targets):
        return sums
    columns = (sums.features + targets).tolist()
    chosen = of_columns(sums._replace(anchor=None), list(range(sums.features)), columns)
    anchor = sums.anchor
    return chosen._replace(anchor=anchor and anchor._replace(theta=anchor.theta[targets]))


def with_ridge(sums: Sums, alpha: float) -> Sums:
    """Add the penalty to the diagonal, where it outweighs the rounding of the stored values."""
    n = sums.features
    squares = Twofold(sums.squares).copy()
    cross = Twofold(sums.cross).copy()
    squares[:n] += sums.units.ridge_in(alpha)
    cross[np.diag_indices(n)] = squares[:n]
    return sums._replace(squares=squares.parts, cross=cross.parts, epsilon=0 * sums.epsilon)


def about_origin(sums: Sums) -> Sums:
    """Return the sums about zero, which are those of a model with no intercept."""
    if not sums.mean.any():
        return sums
    mean = Twofold(sums.mean)
    cross = Twofold(sums.cross).copy()
    totals = mean * Twofold(sums.weight)
    band = max(thresholds.BAND_VALUES // max(sums.features, 1), 1)
    for start in range(0, len(cross.hi), band):
        rows = slice(start, start + band)
        cross[rows] += totals[rows, None] * mean[None, : sums.features]
    return sums._replace(
        mean=np.zeros_like(sums.mean),
        squares=(Twofold(sums.squares) + totals * mean).parts,
        cross=cross.parts,
        error=sums.error + 16 * ROUNDOFF**2 * totals.hi * mean.hi,
    )


def _common_units(first: Sums, second: Sums) -> Units:
    columns = np.maximum(first.units.columns, second.units.columns)
    n = len(first.units.features)
    for one, other in ((first, second), (second, first)):
        # A column of zeros has no size of its own.
        zeros = (one.mean[0] == 0) & (one.squares[0] == 0)
        columns[zeros] = other.units.columns[zeros]
    return Units(columns[:n], columns[n:], max(first.units.weight, second.units.weight))


def merge(first: Sums, second: Sums, backend: Backend) -> Sums:
    if not (first.n_rows and second.n_rows):
        return first if first.n_rows else second
    if not (first.units.are_plain and second.units.are_plain):
        units = _common_units(first, second)
        first = in_units(first, units)
        second = in_units(second, units)
    # Only what has been fitted has an anchor, and later rows are added to that.
    return backend.merge(first, second.unanchored())._replace(anchor=first.anchor)


def merge_all(parts: Iterable[Sums], backend: Backend) -> Sums:
    return reduce(partial(merge, backend=backend), parts)


def merge_any(backend: Backend, first: Sums | None, second: Sums | None) -> Sums | None:
    """Merge two sums. None stands for a part with no rows."""
    return merge(first, second, backend) if first and second else first or second


def reweighted(sums: Sums, factor: float) -> Sums:
    """Return the sums of the same rows, with every weight times a factor."""
    sums = sums.as_rough() if sums.anchor else sums
    # Whatever would take the total weight out of range goes into the units.
    fraction, exponent = math.frexp(factor)
    is_in_range = sums.units.weight == 0 and 1e-30 < sums.weight[0] * factor < 1e30
    size = math.frexp(sums.weight[0])[1]
    size += (exponent + size) % 2  # The unit's square root must be exact.
    exponent += size
    scale = np.float64(factor if is_in_range else math.ldexp(fraction, -size))
    units = sums.units
    return sums._replace(
        weight=tuple((Twofold(sums.weight) * scale).parts.tolist()),
        squares=(Twofold(sums.squares) * scale).parts,
        cross=(Twofold(sums.cross) * scale).parts,
        error=sums.error * scale,
        units=units
        if is_in_range
        else Units(units.features, units.targets, units.weight + exponent),
        solved=None,
    )
