"""Whether a new row obeys the relations that held among the fitted columns.

If it does not, its prediction depends on which of the equally good fits was taken.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastreg._backends.lazy_columns import LevelTable
from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base.twofold import EPSILON
from fastreg._base.types import Array, Floats
from fastreg._effects.effect_values import sum_of_tables
from fastreg._effects.within import Within
from fastreg._inference.bread import Bread
from fastreg._inputs.rows import Rows
from fastreg._solvers.predictions import Predictor, predictions
from fastreg._storage.codec import NUMBER, array, many, record

# As a share of the terms of a relation: a breach no larger than this is rounding.
BREACH_TOLERANCE = 1e-8

# The same for a relation among effects, which iterating finds to fewer digits.
EFFECTS_TOLERANCE = 1e-4


class Relation(NamedTuple):
    """A combination of all the relations: direction·(x − centre) is its effects' sum, or zero.

    Its factors have no pattern, so a row that breaks any one relation breaks it.
    """

    direction: Floats
    centre: Floats
    rounding: Floats  # Each column's share of the breach that storing its values may cause.
    tolerance: float
    tables: Sequence[Floats] = ()  # For each part of the effects, the value of each level.

    def breaches(self, rows: Rows, parts: list[LevelTable], backend: Backend) -> Array:
        """Return the rows that break a relation. `parts` have their levels and factors."""
        predictor = Predictor(np.append(0, self.direction)[None], np.append(self.centre, 0))
        breach = predictions(rows, predictor, backend)[:, 0]
        if parts:
            pairs = zip(parts, self.tables, strict=True)
            breach -= sum_of_tables(part._replace(values=table) for part, table in pairs)
        doubtful = np.flatnonzero(abs(breach) > self.tolerance)
        if not len(doubtful):
            return doubtful
        allowed = np.concatenate(
            [abs(values) @ self.rounding for _, values in rows.select(doubtful).matrices()]
        )
        return doubtful[abs(breach[doubtful]) > self.tolerance + allowed]


RELATION = record(
    Relation,
    direction=array("features"),
    centre=array("features"),
    rounding=array("features"),
    tolerance=NUMBER,
    tables=many(array("part's levels")),
)


def relation_of(bread: Bread, given: Sums, within: Within | None = None) -> Relation | None:
    """Return None if the columns are independent. `given` are their sums before any absorbing."""
    if not len(bread.dependent):
        return None
    n = bread.sums.features
    spread = given.units.columns_out(given.spread())[:n]
    mean = given.units.columns_out(given.mean[0])[:n]
    sizes = np.where(spread > 0, spread, np.where(mean != 0, abs(mean), 1))
    exponents = bread.sums.units.features
    factors = np.random.default_rng(0).uniform(1, 2, len(bread.dependent)) / sizes[bread.dependent]
    direction = np.zeros(n)
    direction[bread.dependent] = factors
    direction[bread.basis] = -factors @ np.ldexp(
        bread.relations, exponents[bread.dependent, None] - exponents[bread.basis]
    )
    centre = mean if bread.fit_intercept or (within and within.largest >= 0) else np.zeros(n)
    tables = []
    if within:
        others = (0, len(given.epsilon) - n)  # The target and any instruments take no part.
        tables = within.effects_on(np.pad(direction, others), np.pad(centre, others), bread.backend)
    rounding = 4 * np.maximum(given.epsilon[:n], EPSILON) * abs(direction)
    tolerance = BREACH_TOLERANCE * abs(direction) @ sizes + rounding @ abs(mean)
    return Relation(direction, centre, rounding, float(tolerance), tables)


def with_null_effects(relation: Relation | None, features: int, null: list[Floats]) -> Relation:
    """Add values of the effects, of about 1 in size, that change no fitted value."""
    if relation is None:
        zeros = np.zeros(features)
        return Relation(zeros, zeros, zeros, EFFECTS_TOLERANCE, null)
    scale = relation.tolerance / EFFECTS_TOLERANCE
    tables = [table + scale * own for table, own in zip(relation.tables, null, strict=True)]
    return relation._replace(tolerance=2 * relation.tolerance, tables=tables)
