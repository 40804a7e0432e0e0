"""The sums by level of a design of many levels, from its codes."""

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._base import thresholds
from fastreg._effects.subtraction import Totals
from fastreg._inputs.coded_matrix import coded_part
from fastreg._inputs.rows import Rows
from fastreg._moments.coded_sums import cell_totals, sum_coded


def coded_totals(rows: Rows, backend: Backend) -> Totals | None:
    """Return what `read_totals` would of the written-out rows, or None if that is no slower."""
    part = coded_part(rows)
    effects = rows.labels.effects
    if not part or max(each.size for each in effects) * rows.features > thresholds.MOST_MEANS:
        return None
    if (sums := sum_coded(rows, part, backend)) is None:
        return None
    places = np.array([*part.places, rows.features])
    shift = np.zeros(rows.features + 1)
    shift[places] = sums.mean[0, places]
    block = Rows(part.numbers, rows.y, rows.weights).whole()
    assert block is not None
    weights = rows.weight_vector() if rows.weights else None
    tables = []
    for levels in effects:
        totals = np.empty((levels.size, len(shift) + 1))
        totals[:, np.append(0, 1 + places)] = backend.level_sums(
            block, levels.codes, levels.size, shift[places], None
        )
        for each in part.blocks:
            shape = (levels.size, each.size + 1)
            by_cell = cell_totals((levels.codes, each.codes), shape, each.times(weights), backend)
            totals[:, 1:][:, each.places] = by_cell[:, 1:]
        tables.append(totals)
    return Totals(tables, shift, sums)
