"""Leave-one-out errors in double-double, for one alpha."""

import operator
from functools import partial

import numpy as np

from fastreg._backends.problems import ScoreModel
from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base.types import Floats
from fastreg._base.units import Units
from fastreg._inference.bread import Bread
from fastreg._inputs.rows import Rows
from fastreg._inputs.source import Source
from fastreg._moments.algebra import about_origin, with_ridge

# A row with 1 − h no greater cannot be predicted from the others.
LEAST_GAP = 1e-26


def _sum_part(models: list[ScoreModel], units: Units, backend: Backend, rows: Rows) -> Floats:
    squares = np.zeros(len(models))
    if not rows.count:
        return squares
    rows = rows.in_units(units)
    weights = rows.weight_vector()
    for start, block in rows.blocks(bounded=True):
        w = weights[start : start + block.n_rows]
        for k, model in enumerate(models):
            leverage, scores = backend.score_rows(block, model, None)
            is_full = ((scores == 0) & (leverage == 1)).any()
            squares[k] += np.inf if is_full else (scores[w > 0] ** 2 / w[w > 0]).sum()
    return squares


def precise_errors(
    source: Source, sums: Sums, alpha: float, fit_intercept: bool, backend: Backend
) -> Floats:
    """Return the mean of w e² for each target, in the caller's units. `sums` must be precise."""
    inside = sums if fit_intercept else about_origin(sums)
    if alpha:  # The penalty acts as a further row for each feature.
        inside = with_ridge(inside, alpha)._replace(n_rows=sums.n_rows + sums.features)
    bread = Bread(inside, fit_intercept, backend)
    models = [
        bread.score_model(target, True)._replace(power=2, least_gap=LEAST_GAP)
        for target in range(len(sums.units.targets))
    ]
    squares = source.reduce(partial(_sum_part, models, sums.units, backend), operator.add)
    with np.errstate(over="ignore"):
        return sums.units.weight_out(sums.units.targets_out(np.sqrt(squares / sums.n_rows)) ** 2)
