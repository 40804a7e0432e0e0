"""The sums of some rows' residuals."""

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._base.types import Floats
from fastreg._inputs.rows import Rows


def sweep(
    rows: Rows, centre: Floats | None, theta: Floats, backend: Backend
) -> tuple[float, Floats]:
    """Backend.residual_sums, over every block."""
    blocks = rows.swept_blocks()
    weight, sums = backend.residual_sums(next(blocks)[1], centre, theta)
    for _, block in blocks:
        more_weight, more_sums = backend.residual_sums(block, centre, theta)
        with np.errstate(over="ignore", invalid="ignore"):
            weight = weight + more_weight
            sums = sums + more_sums
    return weight, sums
