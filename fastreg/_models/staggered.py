"""What the fitted rows show of the cohorts of a sunab term."""

from __future__ import annotations

import operator
from functools import partial

import numpy as np

from fastreg._base.text import list_names
from fastreg._base.types import Floats
from fastreg._formula.arithmetic import columns_in
from fastreg._formula.cohorts import (
    ALWAYS_TREATED,
    UNSEEN_CELL,
    Cohorts,
    numbers_of,
    period_name,
)
from fastreg._formula.formula import Formula
from fastreg._formula.terms import Factor
from fastreg._formula.variables import Variable
from fastreg._inputs.batch import Batch, Grouped
from fastreg._inputs.columns import CATEGORY
from fastreg._inputs.source import Source
from fastreg._levels.calendars import calendar_of
from fastreg._levels.levels import Levels, combinations
from fastreg._levels.tally import LevelTotals, Tally, add_tallies, settled
from fastreg._levels.timelines import NUMBER
from fastreg._tables.data import Data


def _weigh_cells(names: list[Grouped], weights: str | None, batch: Batch) -> Tally:
    if not batch.n_rows:
        return ()
    distinct, rows = combinations([batch.levels[each] for each in names], batch.backend)
    totals = np.bincount(rows.codes, batch.values(weights)) if weights else rows.counts()
    return (LevelTotals(distinct, totals[:, None].astype(np.float64)),)


def _cells(factor: Factor, weights: str | None, batches: Source, data: Data) -> list[Floats]:
    """Return the cohort, the period and the weight of each combination that has rows."""
    names = columns_in(factor.program)
    per_batch = partial(_weigh_cells, [(name,) for name in names], weights)
    tally = batches.reduce(per_batch, partial(add_tallies, data.backend))
    levels, totals = settled(tally, data.backend)
    cohorts, periods = map(numbers_of, names, levels)
    for name, values in zip(names, (cohorts, periods), strict=True):
        if len(broken := values[values != np.floor(values)]):
            raise ValueError(
                f"sunab counts whole periods, and {name!r} has {broken[0]:.7g}; number the periods "
                "in both columns, as 12*year + month does"
            )
    _require_plain_periods(names[1], periods, levels[1])
    return [cohorts, periods, totals[:, 0]]


def _require_plain_periods(name: str, periods: Floats, levels: Levels) -> None:
    if not np.isfinite(periods).all():
        raise ValueError(f"sunab needs finite periods, and {name!r} has infinity")
    if calendar_of(levels, None, None).unit != NUMBER:
        raise ValueError(
            f"the numbers in {name!r} read as dates, so their differences are not periods; for "
            "sunab, count both columns in periods, as 12*year + month does"
        )


def _count_missing(name: str, batch: Batch) -> int:
    return batch.missing[name]


def require_every_cohort(factor: Factor, data: Data) -> None:
    name = columns_in(factor.program)[0]
    batches = data.batches([Variable(name, CATEGORY)])
    if count := batches.reduce(partial(_count_missing, name), operator.add):
        raise ValueError(
            f"{count:,} rows have no cohort in {name!r}; fill it with infinity where a unit is "
            "never treated, and drop the rows where it is not known"
        )


def _has_no_period_under_one(name: str, batch: Batch) -> bool:
    return bool((numbers_of(name, Levels.one_row_each(batch.levels[name,].columns)) > 0).all())


def _is_zero_never(factor: Factor, data: Data) -> bool:
    """It goes by every row, since dropping period 0 must not make controls of its cohort."""
    name = columns_in(factor.program)[1]
    batches = data.batches([Variable(name, CATEGORY)]).map(Batch.compacted)
    return batches.reduce(partial(_has_no_period_under_one, name), operator.and_)


def _is_within_cohorts(effect: Grouped, cohort: str, batches: Source, data: Data) -> bool:
    per_batch = partial(_weigh_cells, [effect, (cohort,)], None)
    tally = batches.reduce(per_batch, partial(add_tallies, data.backend))
    (levels, _), totals = settled(tally, data.backend)
    return len(totals) == np.count_nonzero(levels.counts())


def mixed_cohort_notes(formula: Formula, batches: Source, data: Data) -> list[str]:
    """Say so if nothing takes out the differences between the cohorts."""
    assert formula.sunab is not None
    cohort, period = columns_in(formula.sunab.program)
    others = (each for term in formula.terms for each in term if each != formula.sunab)
    effects = [effect for effect in formula.effects if effect != (period,)]
    if not effects or any(each.label == cohort for each in others):
        return []
    if any(cohort in each or _is_within_cohorts(each, cohort, batches, data) for each in effects):
        return []
    return [
        f"{cohort!r} varies within every effect, so the periods are not differences in "
        "differences; give each unit one cohort, and absorb the units or the cohorts"
    ]


def without_always_treated(factor: Factor, batch: Batch) -> Batch:
    return batch.without(factor.cell_codes(batch) == ALWAYS_TREATED)


def with_untreated_periods(
    factor: Factor, batches: Source, data: Data
) -> tuple[Source, Cohorts, list[str]]:
    """Drop the cohorts that are treated throughout, and return a note of that."""
    cohorts, periods, counts = _cells(factor, None, batches, data)
    found = Cohorts(
        float(periods.max()), bool(periods.min() > 0) and _is_zero_never(factor, data), ()
    )
    has_untreated = found.are_never_treated(cohorts) | (periods < cohorts)
    always = np.setdiff1d(cohorts, cohorts[has_untreated])
    if not len(always):
        return batches, found, []
    if not has_untreated.any():
        raise ValueError(f"every cohort of {factor.label} is treated throughout")
    found = found._replace(always_treated=tuple(always.tolist()))
    note = (
        f"dropped {int(counts[np.isin(cohorts, always)].sum()):,} rows whose cohorts are treated "
        f"throughout: {list_names(list(map(period_name, found.always_treated)))}"
    )
    return (
        batches.map(partial(without_always_treated, factor._replace(cohorts=found))),
        found,
        [note],
    )


def with_cells(
    factor: Factor, found: Cohorts, weights: str | None, batches: Source, data: Data
) -> Factor:
    """Give the factor a column for each treated cohort in each relative period."""
    cohorts, periods, totals = _cells(factor, weights, batches, data)
    relative = periods - cohorts
    is_treated = ~found.are_never_treated(cohorts)
    is_cell = found.columns_of(cohorts, periods, factor.omitted) == UNSEEN_CELL
    if not is_cell.any():
        raise ValueError(f"no cohort of {factor.label} is treated within the fitted periods")
    if is_cell[is_treated].all():
        before = relative[is_treated & (relative < 0)].max(initial=-np.inf)
        advice = f"; give ref={period_name(before)}" if np.isfinite(before) else ""
        raise ValueError(f"no fitted row lies at the ref of {factor.label}{advice}")
    cells = zip(*(each[is_cell].tolist() for each in (relative, cohorts, totals)), strict=True)
    return factor._replace(cohorts=found._replace(cells=tuple(sorted(cells))))
