"""From a sample to a fitted system, with its coefficients and effects."""

from __future__ import annotations

from functools import partial
from operator import attrgetter

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._base.text import list_names
from fastreg._base.types import Floats
from fastreg._effects.dummies import Nesting
from fastreg._effects.effect_values import Effects, effects_of, with_slopes
from fastreg._effects.graph import rank_of
from fastreg._effects.null_effects import null_effects
from fastreg._effects.slopes import parts_of, sloped_effects
from fastreg._effects.subtraction import Totals
from fastreg._effects.within import Within, absorb
from fastreg._estimators.fit_warnings import advising, warn_of_dependence, warn_of_inaccuracy
from fastreg._estimators.linear import LinearRegression
from fastreg._estimators.solution import Solution, coefficients
from fastreg._exceptions import RankWarning, muting, warn
from fastreg._formula.design import Design
from fastreg._formula.terms import INDICATORS, SELECTED, VALUES
from fastreg._inference.bread import Bread, Freedom
from fastreg._inference.error_choice import ErrorChoice
from fastreg._inference.estimable import Relation, relation_of, with_null_effects
from fastreg._inference.instrument_checks import Roles
from fastreg._inference.instruments import two_stage
from fastreg._inference.system import Absorption, System
from fastreg._inputs.schema import Schema
from fastreg._inputs.source import Source
from fastreg._models.coding import Coded
from fastreg._models.plain import fit_plainly
from fastreg._models.sample import Sample, Selection
from fastreg._moments.summing import sum_source
from fastreg._progress import counting_bar
from fastreg._report.saved_summaries import DEFAULT_LEVEL
from fastreg._report.summarising import summarise, unreplicated_notes, weak_instrument_notes
from fastreg._solvers.predictions import far_mean
from fastreg._tables.read_options import ReadOptions


def _described(schema: Schema, sample: Sample) -> Schema:
    census = sample.selection.census
    is_weighted = sample.spec.weights is not None
    return schema._replace(
        is_weighted=is_weighted, log_weights=census.log_weights, repeats=census.repeats
    )


def _system(
    sample: Sample,
    absorption: Absorption | None,
    bread: Bread,
    schema: Schema,
    rows: Source,
) -> System:
    spec = sample.spec
    names = tuple("^".join(names) for names in spec.labels.clusters)
    schema = _described(schema, sample)
    return System(bread, schema, 0, spec.errors, rows, sample.selection.backend, names, absorption)


def _solve_plainly(sample: Sample, reading: ReadOptions) -> Solution:
    spec = sample.spec
    design = sample.coded.design
    model = LinearRegression(
        fit_intercept=spec.formula.intercept, n_jobs=reading.n_jobs, backend=reading.backend
    )
    rows = sample.batches.map(partial(spec.rows, design, False))
    backend = sample.selection.backend
    solution = fit_plainly(model, rows, design.has_many_levels, sample.moments, backend)
    return solution.replaced(schema=_described(solution.schema, sample))


def _roles(coded: Coded) -> Roles:
    widths = coded.design.widths
    m = sum(widths[: coded.n_endogenous])
    n = sum(widths[: coded.n_endogenous + coded.n_exogenous])
    if (instruments := sum(widths) - n) < m:
        raise ValueError(f"there are fewer instruments ({instruments}) than endogenous terms ({m})")
    return Roles(list(range(m)), list(range(m, n)), list(range(n, sum(widths))))


def _effect_values(
    within: Within, slopes: Floats, backend: Backend
) -> tuple[list[Floats], Floats | None]:
    """Return each part's values, and any centre of the columns that they are about."""
    columns = [*range(len(slopes)), -1]
    factors = np.zeros(len(within.before.epsilon))  # Any instruments have none.
    factors[columns] = np.append(-slopes, 1)
    if within.largest < 0 or (mean := far_mean(within.before)) is None:
        return within.effects_on(factors, None, backend), None
    return within.effects_on(factors, mean[0], backend), mean[0, columns]


def absorb_selected(
    selection: Selection, rows: Source, progress: bool, totals: Totals | None = None
) -> Within:
    """Take the effects out of rows that were made from the selected batches."""
    cells = selection.cells
    assert cells is not None
    formula = selection.spec.formula
    backend = selection.backend
    sloped = sloped_effects(rows, cells, formula.n_intercepts, backend) if formula.slopes else None
    with counting_bar(progress, None, "absorbing", " steps") as on_step:
        # A first stage magnifies the error of sums, and so needs the closest.
        return absorb(
            rows,
            cells,
            backend,
            on_step,
            sloped,
            totals=totals,
            may_subtract_sums=not formula.endogenous,
        )


def _within(sample: Sample, rows: Source, progress: bool) -> Within:
    design = sample.coded.design
    formula = sample.spec.formula
    whole = sample.batches.only_part
    totals = None
    if whole is not None and design.has_many_levels and not formula.slopes:
        from fastreg._effects.coded_within import coded_totals

        totals = coded_totals(sample.spec.rows(design, False, whole), sample.selection.backend)
    return absorb_selected(sample.selection, rows, progress, totals)


def _absorption(sample: Sample, within: Within, features: int) -> tuple[Absorption, int]:
    """Return what the effects took, and their rank. A slope counts the levels that determine it."""
    selection = sample.selection
    assert selection.cells is not None
    formula = sample.spec.formula
    sizes = selection.cells.sizes
    count = formula.n_intercepts
    rank = rank_of(list(range(count)), sizes, selection.components)
    nested = rank_of(
        [k for k in selection.nested_effects if k < count], sizes, selection.components
    )
    parts = []
    for k, (name, *slopes) in enumerate(formula.effect_names()):
        if slopes and (bases := within.bases[k]):
            rank += int(np.count_nonzero(bases.scales))
        if name and k < count:
            parts.append((name, sizes[k]))
        parts += [(each, sizes[k]) for each in slopes]
    absorbed = within.absorbed[:features]
    all_parts = parts_of(count, [len(each.factors) for each in formula.slopes])
    nesting = Nesting(selection.cells, all_parts, selection.nested_effects, selection.census.n_rows)
    return Absorption(
        tuple(parts), max(nested - 1, 0), absorbed, within.before, count > 0, nesting
    ), rank


def _effects(sample: Sample, within: Within, slopes: Floats) -> Effects:
    selection = sample.selection
    cells = selection.cells
    assert cells is not None
    formula = sample.spec.formula
    count = formula.n_intercepts
    values, centre = _effect_values(within, slopes, selection.backend)
    intercepts = [*values[:count], *map(np.zeros, cells.sizes[count:])]
    effects = effects_of(
        list(formula.effects),
        cells,
        selection.singletons,
        selection.components,
        intercepts,
        centre,
    )
    return with_slopes(effects, formula.effect_names(), within.bases, values[count:], count)


def _indicator_advice(design: Design) -> tuple[range, str]:
    """Return the columns of a term that may well be dependent, and how to avoid that."""
    for term, places in zip(design.terms, design.places, strict=True):
        if term[0].cohorts:
            return places, (
                "sunab needs units that are never treated, and a row at the ref in each cohort; "
                "drop the periods in which all are treated, or give a second ref"
            )
        if sorted(factor.coding for factor in term) == [INDICATORS, VALUES]:
            category, number = (each.label for each in sorted(term, key=attrgetter("coding")))
            return places, (
                f"{category}:{number} has a column for every level; write "
                f"i({category}, {number}, ref=…) to leave one out"
            )
    return range(0), ""


def has_unused_reference(sample: Sample) -> bool:
    references = sample.spec.formula.references or {}
    factors = (factor for term in sample.coded.design.terms for factor in term)
    return any(factor.coding == INDICATORS and factor.label in references for factor in factors)


def with_references(sample: Sample, reading: ReadOptions) -> Sample:
    """Leave out the ref's columns of a term such as C(t, ref=2):d, if the others span them."""
    references = sample.spec.formula.references or {}
    for k in range(len(sample.coded.design.terms)):
        for place, factor in enumerate(sample.coded.design.terms[k]):
            if factor.coding != INDICATORS or factor.label not in references:
                continue
            design = sample.coded.design
            terms = list(design.terms)
            fewer = factor._replace(coding=SELECTED, omitted=(references[factor.label],))
            terms[k] = (*terms[k][:place], fewer, *terms[k][place + 1 :])
            coded = sample.coded._replace(design=Design(design.variables, terms))
            if _rank(sample._replace(coded=coded), reading) == _rank(sample, reading):
                sample = sample._replace(coded=coded)
    return sample


def _rank(sample: Sample, reading: ReadOptions) -> int:
    with muting(Warning):
        spec = sample.spec._replace(errors=ErrorChoice())
        return system_of(sample._replace(spec=spec), reading)[0].bread.solution.rank


def _plain_system(sample: Sample, solution: Solution) -> System:
    rows = sample.batches.map(partial(sample.spec.rows, sample.coded.design, False))
    return _system(sample, None, solution.bread, solution.schema, rows)


def system_of(sample: Sample, reading: ReadOptions) -> tuple[System, Within | None]:
    """Absorb any effects, sum the rows, and take any first stage."""
    spec = sample.spec
    formula = spec.formula
    if not (formula.effects or formula.endogenous):
        return _plain_system(sample, _solve_plainly(sample, reading)), None
    backend = sample.selection.backend
    full = sample.coded.design
    roles = _roles(sample.coded)
    n = len(roles.endogenous + roles.exogenous)
    intercept = formula.intercept and not formula.effects

    within = sample.within
    rows = within.rows if within else sample.batches.map(partial(spec.rows, full, True))
    rank = 0
    absorption = None
    if formula.effects:
        within = within or _within(sample, rows, reading.progress)
        absorption, rank = _absorption(sample, within, n)
        rows = within.rows
    sums = within.sums if within else sum_source(rows, backend)
    assert sums is not None

    freedom = Freedom(rank, sample.selection.census.repeats)
    make_system = partial(_system, sample, absorption)
    if formula.endogenous:
        names = (*full.names, formula.response.label)
        return two_stage(rows, sums, roles, names, intercept, freedom, make_system, backend), within
    schema = Schema(n, 1, full.names, (formula.response.label,), False, True)
    return make_system(Bread(sums, intercept, backend, freedom), schema, rows), within


def _solution_of(system: System, reading: ReadOptions) -> Solution:
    """Return the record of a fit of transformed columns, and give the warnings of its solve."""
    bread = system.bread
    found = bread.solution
    options = LinearRegression(
        fit_intercept=bread.fit_intercept, n_jobs=reading.n_jobs, backend=reading.backend
    ).get_params()
    absorbed = np.flatnonzero(system.absorption.terms).tolist() if system.absorption else []
    solution = Solution(options, system.schema, bread.centred_sums).replaced(
        attributes=coefficients(found.theta, system.schema) | {"rank_": found.rank},
        is_transformed=True,
        absorbed=absorbed,
    )
    if absorbed:
        names = list_names([system.schema.name(j) for j in absorbed])
        them = "it" if len(absorbed) == 1 else "them"
        warn(
            f"the effects absorb {names}, so there is no slope for {them}; "
            f"drop {them} to avoid this",
            RankWarning,
        )
    if dependent := sorted(set(found.non_unique) - set(absorbed)):
        warn_of_dependence(found.rank, dependent, solution, bread.centred_sums)
    warn_of_inaccuracy(found.error)
    return solution


def _relation(sample: Sample, system: System, within: Within | None) -> Relation | None:
    if not (within and system.absorption):
        return relation_of(system.bread, system.structural or system.bread.centred_sums)
    relation = relation_of(system.bread, within.before, within)
    formula = sample.spec.formula
    if formula.slopes and len(formula.effects) > 1:
        null = null_effects(within.rows, system.absorption.nesting, sample.selection.backend)
        return with_null_effects(relation, system.schema.features, null)
    return relation


def estimate(sample: Sample, reading: ReadOptions) -> tuple[Solution, Effects | None]:
    formula = sample.spec.formula
    system = effects = None
    with advising(*_indicator_advice(sample.coded.design)):
        if formula.effects or formula.endogenous:
            system, within = system_of(sample, reading)
            solution = _solution_of(system, reading)
            solution = solution.replaced(relation=_relation(sample, system, within))
            effects = _effects(sample, within, solution.slopes) if within else None
        else:
            solution = _solve_plainly(sample, reading)
            if sample.spec.errors.cov != "classical":
                system = _plain_system(sample, solution)
    if system:
        names = system.schema.names()
        solution = solution.replaced(
            summary=summarise(system, DEFAULT_LEVEL),
            first_stages={
                names[each.target]: summarise(each, DEFAULT_LEVEL) for each in system.first_stages
            },
            notes=weak_instrument_notes(system)
            + ([] if formula.sunab else unreplicated_notes(system)),
        )
    return solution, effects
