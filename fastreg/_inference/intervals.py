"""Intervals around predictions."""

from typing import Any

import numpy as np
from scipy import special

from fastreg._backends.protocol import Backend
from fastreg._base.types import Floats
from fastreg._base.units import Units
from fastreg._inference.bread import Bread
from fastreg._inputs.checks import to_weights
from fastreg._inputs.rows import Rows

# Up to this variance inflation, a float64 leverage has ten digits.
MAX_FLOAT_INFLATION = 1e10


def leverages(bread: Bread, rows: Rows, backend: Backend) -> Floats:
    """Return the variance of each row's prediction, for a residual variance of 1."""
    if not rows.features:
        return np.full(rows.count, bread.least_leverage)
    model = bread.score_model(None, bread.inflation > MAX_FLOAT_INFLATION)
    rows = rows.in_units(Units(bread.sums.units.features, rows.units.targets, 0))
    parts = []
    for _, block in rows.blocks(bounded=bool(len(bread.dependent))):
        parts.append(backend.score_rows(block, model, None)[0])
        if len(bread.dependent):
            centred = np.empty((len(parts[-1]), rows.features))
            backend.centre(block, bread.sums.mean[:, : rows.features], centred)
            parts[-1][~bread.is_estimable(centred, parts[-1])] = np.nan
    return np.concatenate(parts)


def own_variances(sample_weight: Any, count: int) -> Floats | float:
    if sample_weight is None:
        return 1.0
    given = to_weights(sample_weight, count)
    weights = Rows(given, None, given).weight_vector()
    if len(weights) != count or not ((weights > 0) & (weights < np.inf)).all():
        raise ValueError(
            f"sample_weight must be above zero and finite for each of the {count} rows"
        )
    return 1 / weights


def interval_margins(
    bread: Bread, rows: Rows, level: float, own: Floats | float, backend: Backend
) -> Floats:
    """Return half the width of each interval.

    `own` is the variance of each row's own residual: 1/w.
    """
    units = bread.sums.units
    spread = units.targets_out(np.sqrt(bread.residual_variance))
    reach = np.hypot(np.sqrt(leverages(bread, rows, backend)), units.root_weight_out(np.sqrt(own)))
    return np.outer(reach, spread * critical_t(bread.df_residual, level))


def critical_t(df: Any, level: float) -> Any:
    return -special.stdtrit(df, (1 - level) / 2)
