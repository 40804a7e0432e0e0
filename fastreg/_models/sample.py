"""Which rows a fit uses, and the design that their levels give."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._effects.graph import (
    Cells,
    Components,
    Singletons,
    components_of,
    find_singletons,
    without_singletons,
)
from fastreg._effects.within import Within
from fastreg._estimators.moments import Moments, join
from fastreg._formula.arithmetic import EQUALS
from fastreg._formula.cohorts import Cohorts
from fastreg._formula.design import Design
from fastreg._formula.formula import Formula
from fastreg._formula.terms import Factor
from fastreg._formula.variables import Variable
from fastreg._inputs.batch import Batch
from fastreg._inputs.columns import CATEGORY
from fastreg._inputs.source import Source
from fastreg._levels.lookup import UNSEEN, Lookup, place_of_level
from fastreg._levels.values import Values
from fastreg._models.census import Census, CensusPlan, add_censuses, cells_of, census_of
from fastreg._models.coding import Coded, design_of, used_levels
from fastreg._models.learning import learner
from fastreg._models.panel import Panel, panel_batches
from fastreg._models.plain import read_quickly
from fastreg._models.specification import Specification
from fastreg._models.staggered import (
    mixed_cohort_notes,
    require_every_cohort,
    with_cells,
    with_untreated_periods,
)
from fastreg._tables.data import Access, Data


@dataclass(frozen=True)
class Selection:
    """The rows that are fitted. Models with the same columns missing and effects can share it."""

    spec: Specification
    batches: Source
    census: Census
    n_dropped: int
    notes: list[str]
    moments: Moments | None  # The first read gives them if the design was known before it.
    cells: Cells | None
    singletons: list[Singletons]
    backend: Backend
    cohorts: Cohorts | None = None

    @cached_property
    def components(self) -> list[Components]:
        """Those of the effects that have intercepts."""
        assert self.cells is not None
        return components_of(self.cells.first(self.spec.formula.n_intercepts), self.backend)

    @cached_property
    def nested_effects(self) -> list[int]:
        return self.census.nested_effects(self.spec, self.backend)

    @cached_property
    def learned(self) -> Callable[[Factor], Factor]:
        return learner(
            self.batches, self.spec, self.census.n_rows + self.census.repeats, self.backend
        )


class Sample(NamedTuple):
    selection: Selection
    spec: Specification  # It has all that was learned from the rows.
    levels: dict[str, Values]
    coded: Coded
    notes: list[str]
    # These are given if they are already known.
    moments: Moments | None
    within: Within | None = None

    @property
    def batches(self) -> Source:
        return self.selection.batches

    @property
    def is_unchecked(self) -> bool:
        whole = self.batches.only_part
        return whole is not None and whole.is_unchecked


def _count_and_sum(plan: CensusPlan, design: Design, batch: Batch) -> tuple[Census, Moments]:
    return census_of(plan, batch), read_quickly(plan.backend, plan.spec.rows(design, False, batch))


def _add_both(
    backend: Backend, a: tuple[Census, Moments], b: tuple[Census, Moments]
) -> tuple[Census, Moments]:
    return add_censuses(backend, a[0], b[0]), join(a[1], b[1], backend)


def _count(plan: CensusPlan, batches: Source) -> Census:
    return batches.reduce(partial(census_of, plan), partial(add_censuses, plan.backend))


def _dropping_notes(spec: Specification, census: Census, data: Data) -> list[str]:
    names = dict.fromkeys(each.name for each in spec.variables if census.missing[each.name])
    missing = ", ".join(f"{census.missing[name]:,} in {name!r}" for name in names)
    if spec.subset and census.incomplete:
        missing = "this is one level of the split"
    if not census.n_rows:
        if census.weightless:
            raise ValueError(
                f"every complete row has a {'count or a ' * bool(spec.counts)}weight of zero"
            )
        if spec.panel and any(census.missing[shift.name] for shift in spec.panel.shifts):
            missing += f"; one step in time is {spec.panel.calendar}, which --step would change"
        raise ValueError(
            f"every row has a missing value: {missing}" if missing else "the data have no rows"
        )
    if not missing:
        return []
    if data.has_missing_words():
        missing += "; --not-na keeps a level such as NA"
    total = census.n_rows + census.weightless + census.incomplete
    return [f"dropped {census.incomplete:,} of {total:,} rows for missing values: {missing}"]


def _singletons(formula: Formula, cells: Cells, backend: Backend) -> list[Singletons]:
    """Return them for every effect. One of slopes alone has none, since its column may be zero."""
    count = formula.n_intercepts
    found = find_singletons(cells.first(count), backend)
    for levels in cells.levels[count:]:
        found.append(Singletons(Lookup(levels.columns), np.zeros(levels.size, bool)))
    return found


def singleton_notes(before: int, after: int) -> list[str]:
    """Say how many rows were singletons, from the counts with and without them."""
    if not after:
        raise ValueError(
            "every row is a singleton, alone in its level of some effect, so none is left to fit"
        )
    note = f"dropped {before - after:,} singleton rows, each alone in its level of an effect"
    return [note] if after < before else []


def _with_calendar(spec: Specification, panel: Panel | None) -> Specification:
    """Give the lags and any lagged errors the calendar that a panel has settled."""
    if not (spec.panel and panel):
        return spec
    errors = spec.errors._replace(step=panel.calendar) if spec.labels.time else spec.errors
    return spec._replace(panel=spec.panel._replace(calendar=panel.calendar), errors=errors)


def _has_level(name: str, level: str, batch: Batch) -> bool:
    return place_of_level(batch.levels[name,].values, level) != UNSEEN


def _require_compared_levels(spec: Specification, data: Data) -> None:
    steps = (step for term in spec.formula.all_terms() for each in term for step in each.program)
    for name, level in dict.fromkeys(value for kind, value in steps if kind == EQUALS):
        batches = data.batches([Variable(name, CATEGORY)])
        if not batches.reduce(partial(_has_level, name, level), operator.or_):
            raise ValueError(f"no row has {level!r} in {name!r}, so comparing with it says nothing")


def select_rows(
    spec: Specification,
    data: Data,
    unchecked: frozenset[str] = frozenset(),
    is_shared: bool = False,
) -> Selection:
    backend = data.backend
    formula = spec.formula
    is_plain = not (formula.effects or formula.endogenous or spec.by or formula.must_learn)
    has_design = is_plain and not (
        is_shared or any(each.kind == CATEGORY for each in spec.variables)
    )
    access = Access(not has_design or spec.errors.cov != "classical", unchecked)
    panel, batches = panel_batches(spec.panel, data, spec.variables, access)
    spec = _with_calendar(spec._replace(panel=panel), panel)
    _require_compared_levels(spec, data)
    batches = batches.map(spec.prepared)
    if formula.effects:
        batches = batches.map(Batch.compacted)
    plan = CensusPlan(spec, backend, batches.only_part is None)
    moments = None
    if has_design and batches.only_part is None:
        per_part = partial(_count_and_sum, plan, design_of(spec, {}).design)
        census, moments = batches.reduce(per_part, partial(_add_both, backend))
    else:
        census = _count(plan, batches)
    if spec.subset:
        census = census._replace(incomplete=spec.subset.n_rows - census.n_rows - census.weightless)
    notes = _dropping_notes(spec, census, data)
    n_dropped = census.incomplete
    cohorts = None
    if sunab := formula.sunab:
        require_every_cohort(sunab, data)
        batches, cohorts, dropping = with_untreated_periods(sunab, batches, data)
        if dropping:
            before = census.n_rows
            census = _count(plan, batches)
            notes += dropping
            n_dropped += before - census.n_rows
        notes += mixed_cohort_notes(formula, batches, data)
    cells = cells_of(spec, census, batches.only_part, backend) if formula.effects else None
    singletons = _singletons(formula, cells, backend) if cells else []
    if any(each.is_dropped.any() for each in singletons):
        batches = batches.map(partial(without_singletons, list(formula.effects), singletons))
        before = census.n_rows
        census = _count(plan, batches)
        notes += singleton_notes(before, census.n_rows)
        n_dropped += before - census.n_rows
        cells = cells_of(spec, census, batches.only_part, backend)
    return Selection(
        spec, batches, census, n_dropped, notes, moments, cells, singletons, backend, cohorts
    )


def sample_of(spec: Specification, selection: Selection, data: Data) -> Sample:
    """Return the design that some selected rows give a model."""
    if spec.formula.must_learn:
        spec = spec._replace(formula=spec.formula.with_factors(selection.learned))
    if (sunab := spec.formula.sunab) and selection.cohorts:
        own = with_cells(sunab, selection.cohorts, spec.total_weights, selection.batches, data)
        formula = spec.formula.with_factors(lambda factor: own if factor == sunab else factor)
        spec = spec._replace(formula=formula)
    spec = _with_calendar(spec, selection.spec.panel)
    notes = list(selection.notes)
    tallies = dict(zip(selection.spec.categories, selection.census.levels, strict=True))
    levels = used_levels(spec, tallies, data, notes)
    return Sample(selection, spec, levels, design_of(spec, levels), notes, selection.moments)


def take_sample(spec: Specification, data: Data, unchecked: frozenset[str] = frozenset()) -> Sample:
    return sample_of(spec, select_rows(spec, data, unchecked), data)
