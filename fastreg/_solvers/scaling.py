"""Mean normalisation, for callers who want the scaled values themselves."""

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base.types import Floats
from fastreg._inputs.rows import Rows


@np.errstate(over="ignore")
def standardized(
    rows: Rows, sums: Sums, by_range: bool, ddof: int, backend: Backend
) -> tuple[Floats, Floats, Floats]:
    mean = sums.mean
    units = sums.units
    varies = sums.varies()
    Z = np.empty((rows.count, rows.features))
    for start, block in rows.in_units(units).blocks():
        backend.centre(block, mean, Z[start : start + block.n_rows])
    scale = np.ptp(Z, axis=0) if by_range else np.sqrt(abs(sums.squares[0]) / (rows.count - ddof))
    Z /= np.where(varies, scale, np.inf)
    return Z, units.features_out(mean[0]), np.where(varies, units.features_out(scale), 1.0)
