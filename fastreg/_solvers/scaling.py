"""Mean normalisation, for callers who want the scaled values themselves."""

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.reference_gram import slabs
from fastreg._solvers.measure import measure_columns
from fastreg._solvers.rows import Rows
from fastreg._types import Floats


@np.errstate(over="ignore")
def standardized(
    rows: Rows, by_range: bool, ddof: int, backend: Backend
) -> tuple[Floats, Floats, Floats]:
    rows, measured = measure_columns(rows, backend)
    mean, powers, varies = measured.sums.mean, measured.powers[:-1], measured.varies()
    Z = np.empty((rows.count, rows.features))
    for start, block in rows.blocks():
        for within, values, _ in slabs(block):
            Z[start:][within][: len(values.hi)] = (values.hi - mean[0]) + (values.lo - mean[1])
    if by_range:
        scale = np.ptp(Z, axis=0)
    else:
        scale = np.sqrt(abs(measured.sums.squares[0]) / (rows.count - ddof))
    Z /= np.where(varies, scale, np.inf)
    return Z, np.ldexp(mean[0], powers), np.where(varies, np.ldexp(scale, powers), 1.0)
