"""Sums of a design whose categories are codes: counts, and sums by level, in float64."""

from itertools import combinations

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import FAST_ERROR, Sums
from fastreg._base.types import Array, Floats
from fastreg._inputs.coded_matrix import CodedPart, Indicators
from fastreg._inputs.rows import Rows
from fastreg._moments.passes import SAFE_RANGE, read_in_range

# A level's sum is a few chains of some hundreds of terms, where a dense one's have under a hundred.
LEVEL_ERROR = 4 * FAST_ERROR


def _level_totals(codes: Array, size: int, factors: Floats | None, backend: Backend) -> Floats:
    if factors is None:
        return backend.count_codes(codes, size).astype(np.float64)
    if size > len(codes) > 0:  # The kernel would give each empty level a whole vector.
        occupied, places, _ = backend.group_integers(codes.astype(np.int64))
        if places is None:  # The codes are sorted, or consecutive.
            places = np.searchsorted(occupied, codes).astype(np.int32)
        totals = np.zeros(size)
        totals[occupied] = _level_totals(places, len(occupied), factors, backend)
        return totals
    nothing = Rows.featureless(len(codes)).whole()
    assert nothing is not None
    return backend.level_sums(nothing, codes, size, np.zeros(0), factors)[:, 0]


def cell_totals(
    codes: tuple[Array, Array], shape: tuple[int, int], factors: Floats | None, backend: Backend
) -> Floats:
    """Return the sum of the factors, or the count of the rows, for each pair of two codes."""
    size = shape[0] * shape[1]
    if size >= 2**31:
        raise MemoryError(
            f"the totals of {shape[0]:,} levels by {shape[1]:,} would take {size >> 27:,} GiB"
        )
    cells = backend.combine_codes(list(codes), list(map(range, shape)))
    return _level_totals(cells, size, factors, backend).reshape(shape)


def _pair_sums(a: Indicators, b: Indicators, weights: Floats | None, backend: Backend) -> Floats:
    shape = (a.size + 1, b.size + 1)
    return cell_totals((a.codes, b.codes), shape, a.times(b.times(weights)), backend)[1:, 1:]


@np.errstate(over="ignore", invalid="ignore", under="ignore")
def sum_coded(rows: Rows, part: CodedPart, backend: Backend) -> Sums | None:
    """Return the sums, or None if some values are too large or too small for this."""
    n = rows.features
    p = rows.features + rows.targets
    numbers = Rows(part.numbers, rows.y, rows.weights)
    own = read_in_range(numbers, backend, numbers.features, False)
    block = numbers.whole()
    if not (block and own.n_rows and own.units.are_plain):
        return None
    weights = rows.weight_vector() if rows.weights else None
    mean = np.zeros((2, p))
    squares = np.zeros((2, p))
    cross = np.zeros((2, p, n))
    error = np.zeros(p)
    places = np.array([*part.places, *range(n, p)])
    mean[:, places] = own.mean
    squares[:, places] = own.squares
    error[places] = own.error
    cross[:, places[:, None], part.places] = own.cross
    for each in part.blocks:
        factors = each.times(weights)
        size = each.size + 1
        at = each.places
        sums = backend.level_sums(block, each.codes, size, own.mean[0], factors)[1:]
        totals = sums[:, 0]
        about_zero = sums[:, 0]
        if each.values is not None:
            about_zero = _level_totals(each.codes, size, each.times(factors), backend)[1:]
            if not (about_zero.min() > 1 / SAFE_RANGE and about_zero.max() < SAFE_RANGE):
                return None
        mean[0, at] = totals / own.weight[0]
        error[at] = LEVEL_ERROR * about_zero
        squares[0, at] = about_zero - totals * mean[0, at]
        with_numbers = sums[:, 1:] - np.outer(totals, own.mean[1])
        cross[0, places, at] = with_numbers.T
        cross[0, at][:, part.places] = with_numbers[:, : numbers.features]
        np.multiply.outer(-totals, mean[0, at], out=cross[0, at, at])
        np.fill_diagonal(cross[0, at, at], squares[0, at])
    for a, b in combinations(part.blocks, 2):
        expected = own.weight[0] * np.outer(mean[0, a.places], mean[0, b.places])
        cross[0, a.places, b.places] = _pair_sums(a, b, weights, backend) - expected
        cross[0, b.places, a.places] = cross[0, a.places, b.places].T
    epsilon = np.array(rows.X.epsilon + (rows.y.epsilon if rows.y else []))
    return Sums(own.n_rows, own.weight, mean, squares, cross, error, epsilon, rows.units)
