"""Exact quantiles, as R's default takes them, of values that may come a part at a time."""

import operator
import sys
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg._backends.side_by_side import in_slices
from fastreg._base.types import Array, Floats
from fastreg._inputs.source import Source

# One read counts the values in about 2 to this power of bins.
BIN_BITS = 20
# Values in memory are counted in so many bins of equal width.
HELD_BINS = 4096
_SIGN = np.uint64(1 << 63)


class Counted(NamedTuple):
    values: Floats
    counts: Floats | None  # How often each comes, or None for once.


def _count(part: Counted) -> int:
    return len(part.values) if part.counts is None else int(part.counts.sum())


def _count_digits(prefixes: Array, known: int, bits: int, part: Counted) -> Array:
    """Count the values by their next bits, for each run of `known` leading bits that is sought."""
    x, counts = part
    raw = (x + 0.0).view(np.uint64)
    keys = np.where(raw >= _SIGN, ~raw, raw | _SIGN)  # They are in the order of the values.
    owners = np.zeros(len(x), np.int64)
    if known:
        leading = keys >> (64 - known)
        owners = np.searchsorted(prefixes, leading).clip(max=len(prefixes) - 1)
        is_sought = prefixes[owners] == leading
        keys = keys[is_sought]
        owners = owners[is_sought]
        counts = None if counts is None else counts[is_sought]
    digits = ((keys << known) >> (64 - bits)).astype(np.int64)
    return np.bincount((owners << bits) + digits, counts, len(prefixes) << bits).astype(np.int64)


def _order_statistics(values: Source, ranks: Array) -> Floats:
    """Return the values of these ranks. Each read settles more of their bits."""
    found = np.zeros(len(ranks), np.uint64)
    known = 0
    while known < 64:
        prefixes, owners = np.unique(found, return_inverse=True)
        bits = min(BIN_BITS - (len(prefixes) - 1).bit_length(), 64 - known)
        counts = values.reduce(partial(_count_digits, prefixes, known, bits), operator.add)
        before = np.append(0, np.cumsum(counts))
        ranks = ranks + before[owners << bits]
        bins = np.searchsorted(before, ranks, "right") - 1
        ranks = ranks - before[bins]
        found = (found << bits) | (bins - (owners << bits)).astype(np.uint64)
        known += bits
    return np.where(found >= _SIGN, found ^ _SIGN, ~found).view(np.float64)


def _held_order_statistics(x: Floats, ranks: Array, threads: int) -> Floats:
    """Return the values of these ranks. Only the bins that hold them are sorted."""
    low = float(x.min())
    width = (float(x.max()) - low) / HELD_BINS
    if not sys.float_info.min < width < np.inf:
        return np.sort(x)[ranks]

    def bins_of(rows: slice) -> Array:
        return ((x[rows] - low) / width).astype(np.intp)

    def count(rows: slice) -> Array:
        return np.bincount(bins_of(rows), minlength=HELD_BINS + 1)

    counts = np.sum(in_slices(count, len(x), threads), axis=0)
    bins = np.searchsorted(np.cumsum(counts), ranks, "right")
    is_sought = np.zeros(len(counts), bool)
    is_sought[bins] = True

    def sought_values(rows: slice) -> Floats:
        return x[rows][is_sought[bins_of(rows)]]

    sought = np.concatenate(in_slices(sought_values, len(x), threads))
    left_out_below = np.cumsum(np.where(is_sought, 0, counts))
    return np.sort(sought)[ranks - left_out_below[bins]]


def quantiles(values: Source, shares: Floats, threads: int) -> Floats:
    """Return quantiles of a source whose parts are `Counted`."""
    last = values.reduce(_count, operator.add) - 1
    below = (shares * last).astype(np.int64)
    ranks = np.append(below, np.minimum(below + 1, last))
    if values.only_part is None or values.only_part.counts is not None:
        found = _order_statistics(values, ranks)
    else:
        found = _held_order_statistics(values.only_part.values, ranks, threads)
    low, high = found.reshape(2, -1)
    return low + (shares * last - below) * (high - low)
