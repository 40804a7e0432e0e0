"""One effect beside a design of many levels, from sums alone: within = total − between."""

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import PROMISE
from fastreg._base import thresholds
from fastreg._base.twofold import EPSILON
from fastreg._base.types import Floats
from fastreg._effects.subtraction import less_means
from fastreg._effects.within import Within
from fastreg._inputs.coded_matrix import CodedPart, coded_part
from fastreg._inputs.rows import Rows
from fastreg._levels.levels import Levels
from fastreg._moments.coded_sums import LEVEL_ERROR, cell_totals, sum_coded
from fastreg._moments.summing import if_precise_enough
from fastreg._solvers.predictions import far_mean


def _totals_by_level(
    rows: Rows, part: CodedPart, levels: Levels, mean: Floats, backend: Backend
) -> Floats:
    """Return Σ w·[1, columns − mean] for each level."""
    places = np.array([*part.places, rows.features])
    block = Rows(part.numbers, rows.y, rows.weights).whole()
    assert block is not None
    own = backend.level_sums(block, levels.codes, levels.size, mean[places], None)
    totals = np.outer(own[:, 0], np.append(1, -mean))
    totals[:, 1 + places] = own[:, 1:]
    weights = rows.weight_vector() if rows.weights else None
    for each in part.blocks:
        shape = (levels.size, each.size + 1)
        by_cell = cell_totals((levels.codes, each.codes), shape, each.times(weights), backend)
        totals[:, 1:][:, each.places] += by_cell[:, 1:]
    return totals


def absorb_from_sums(coded: Rows, written_out: Rows, backend: Backend) -> Within | None:
    """Absorb the only effect of rows that come in both forms, or return None if that is rough."""
    (levels,) = coded.labels.effects
    n = coded.features
    part = coded_part(coded)
    if not part or levels.size * n > thresholds.MOST_MEANS:
        return None
    before = sum_coded(coded, part, backend)
    if before is None or far_mean(before) is not None:
        return None
    totals = _totals_by_level(coded, part, levels, before.mean[0], backend)
    scaled = totals[:, 1:] / np.sqrt(totals[:, :1])
    between = scaled.T @ scaled
    cross = before.cross.copy()
    cross[0] -= between[:, :n]
    squares = before.squares.copy()
    squares[0] -= between.diagonal()
    error = before.error + 2 * LEVEL_ERROR * before.squares[0]
    if not (squares[0] > error / PROMISE).all():
        return None
    epsilon = before.rounding() / np.sqrt(squares[0]) + EPSILON
    sums = before._replace(
        mean=0 * before.mean, squares=squares, cross=cross, error=error, epsilon=epsilon
    )
    if if_precise_enough(sums, False, backend) is None:
        return None
    means = totals[:, 1:] / totals[:, :1] + before.mean[0]
    rows = less_means(written_out, means, epsilon, backend)
    return Within(rows, sums, before, [[means]], 0, np.zeros(n, bool))
