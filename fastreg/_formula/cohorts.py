"""The columns of sunab(cohort, period): one for each treated cohort in each relative period."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastreg._base.types import Array, Floats
from fastreg._inputs.batch import Batch
from fastreg._levels.levels import Levels, combinations, recoded
from fastreg._levels.spelling import name_of
from fastreg._storage.codec import FLAG, NUMBER, as_tuple, many, record, row

# In place of a row's column, which counts from 1.
NO_COLUMN = 0
UNSEEN_CELL = -1
ALWAYS_TREATED = -2


def numbers_of(name: str, levels: Levels) -> Floats:
    """Return the value of each row of some levels."""
    values = levels.values
    if values.array.dtype.kind in "iuf":
        return values.array.astype(np.float64)[levels.codes]
    try:
        return np.array(list(map(float, values.names())))[levels.codes]
    except ValueError:
        raise ValueError(
            f"sunab needs numbers in {name!r}, such as years; count dates or text in periods first"
        ) from None


def period_name(value: float) -> str:
    return name_of(int(value) if value == int(value) else value)


class Cohorts(NamedTuple):
    """What the fitted rows showed."""

    last_period: float
    zero_is_never: bool
    always_treated: tuple[float, ...]
    # The relative period, the cohort and the weight of each column's rows.
    cells: tuple[tuple[float, float, float], ...] = ()

    def are_never_treated(self, cohorts: Floats) -> Array:
        is_zero = (cohorts == 0) & self.zero_is_never
        return (cohorts > self.last_period) | np.isinf(cohorts) | is_zero

    def columns_of(self, cohorts: Floats, periods: Floats, references: Sequence[str]) -> Array:
        known = {cell[:2]: column for column, cell in enumerate(self.cells, 1)}
        relative = periods - cohorts
        pairs = zip(relative.tolist(), cohorts.tolist(), strict=True)
        columns = np.array([known.get(pair, UNSEEN_CELL) for pair in pairs], np.int32)
        is_reference = np.isin(relative, list(map(float, references)))
        columns[is_reference | self.are_never_treated(cohorts)] = NO_COLUMN
        columns[np.isin(cohorts, self.always_treated)] = ALWAYS_TREATED
        return columns

    def codes(self, names: Sequence[str], references: Sequence[str], batch: Batch) -> Array:
        """Return each row's column. `names` are those of the cohort and the period."""
        if not batch.n_rows:
            return np.empty(0, np.int32)
        distinct, rows = combinations([batch.levels[name,] for name in names], batch.backend)
        cohorts, periods = map(numbers_of, names, distinct)
        return recoded(rows.codes, self.columns_of(cohorts, periods, references), batch.backend)


COHORTS = record(
    Cohorts,
    last_period=NUMBER,
    zero_is_never=FLAG,
    always_treated=many(NUMBER, into=tuple),
    cells=many(row(as_tuple, NUMBER, NUMBER, NUMBER.where(lambda weight: weight > 0)), into=tuple),
).where(lambda own: own.cells)
