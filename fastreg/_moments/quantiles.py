"""Exact quantiles, as R's default takes them, of values that may come a part at a time."""

import operator
from functools import partial

import numpy as np

from fastreg._base.types import Array, Floats
from fastreg._inputs.source import Source

# One read counts the values in about 2 to this power of bins.
BIN_BITS = 20
_SIGN = np.uint64(1 << 63)


def _count_digits(prefixes: Array, known: int, bits: int, x: Floats) -> Array:
    """Count the values by their next bits, for each run of `known` leading bits that is sought."""
    raw = (x + 0.0).view(np.uint64)
    keys = np.where(raw >= _SIGN, ~raw, raw | _SIGN)  # They are in the order of the values.
    owners = np.zeros(len(x), np.int64)
    if known:
        leading = keys >> (64 - known)
        owners = np.searchsorted(prefixes, leading).clip(max=len(prefixes) - 1)
        is_sought = prefixes[owners] == leading
        keys = keys[is_sought]
        owners = owners[is_sought]
    digits = ((keys << known) >> (64 - bits)).astype(np.int64)
    return np.bincount((owners << bits) + digits, minlength=len(prefixes) << bits)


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


def quantiles(values: Source, shares: Floats) -> Floats:
    """Return quantiles of a source whose parts are arrays of float64."""
    last = values.reduce(len, operator.add) - 1
    below = (shares * last).astype(np.int64)
    ranks = np.append(below, np.minimum(below + 1, last))
    if values.only_part is None:
        found = _order_statistics(values, ranks)
    else:
        found = np.sort(values.only_part)[ranks]
    low, high = found.reshape(2, -1)
    return low + (shares * last - below) * (high - low)
