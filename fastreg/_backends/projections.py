"""What a backend takes and gives when it fits many columns on one design."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastreg._base.types import Array, Floats

# The types of columns that are read in place.
PROJECTED_TYPES = tuple(map(np.dtype, ("float64", "float32", "int8", "uint8")))
NO_SCORES = -1
# A row whose leverage is this near 1 is fitted exactly, whatever its response.
FULL_GAP = 1e-13


class Basis(NamedTuple):
    """An orthonormal basis Q of a weighted design, for some of its rows."""

    rows: Array  # int64: which rows, in the order of all that follows
    q: Floats  # (rows, k)
    roots: Floats  # √w
    constant: Floats  # √w at unit length
    has_constant: bool  # It is the first column of Q. Each fitted column is then shifted.
    to_theta: Floats  # (k, k): from the coefficients of Q to those of the design
    power: int = NO_SCORES  # of 1/√(1 − leverage) in a score
    is_last: Array | None = None  # uint8: a row ends its cluster. None if each stands alone.
    # Q·to_thetaᵀ. For rows that stand alone it is squared, and divided by (1 − leverage)^power.
    influence: Floats | None = None


class Facts(NamedTuple):
    """Each column's, with c = √w (column − shift). As in src/sweep/strips.pxi."""

    shift: Floats
    squares: Floats
    rss: Floats
    count: Floats  # type: ignore[assignment]
    inflation: Floats  # What the column's absent rows multiply its errors by.
    clusters: Floats  # This and the next are zero unless some row is absent.
    leverage: Floats  # The greatest.
    constant: Floats  # c's product with the basis's `constant`
    constant_squares: Floats  # The share of the weight that is in the column's rows.


class Projections(NamedTuple):
    theta: Floats  # (columns, k), for the shifted columns
    variances: Floats  # (2, columns, k): for a residual variance of 1, and from the scores
    facts: Floats  # (columns, facts)

    @staticmethod
    def blank(columns: int, k: int) -> Projections:
        return Projections(
            np.empty((columns, k)),
            np.zeros((2, columns, k)),
            np.zeros((columns, len(Facts._fields))),
        )
