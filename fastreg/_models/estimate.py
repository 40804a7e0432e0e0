"""From a sample to a fitted system, with its coefficients and effects."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base.types import Floats
from fastreg._effects.effect_values import Effects, effects_of
from fastreg._effects.graph import Cells, components_of, rank_of
from fastreg._effects.within import Within, absorb
from fastreg._estimators.linear import LinearRegression, regression_of
from fastreg._formula.design import Design
from fastreg._inference.bread import Bread
from fastreg._inference.estimable import Relation, relation_of
from fastreg._inference.instruments import Roles, two_stage
from fastreg._inference.system import Absorption, System
from fastreg._inputs.schema import Schema
from fastreg._inputs.source import Source
from fastreg._io.data import Data
from fastreg._io.read_options import ReadOptions
from fastreg._models.coding import Coded
from fastreg._models.plain import fit_plainly
from fastreg._models.sample import Sample
from fastreg._models.specification import Specification
from fastreg._moments.summing import sum_source
from fastreg._progress import counting_bar
from fastreg._solvers.predictions import far_mean


class Estimate(NamedTuple):
    estimator: LinearRegression
    design: Design  # It has no instruments.
    system: System | None  # It is None if the estimator can give it.
    effects: Effects | None = None
    relation: Relation | None = None


def _system(
    spec: Specification,
    reader: Backend,
    absorption: Absorption | None,
    bread: Bread,
    schema: Schema,
    rows: Source,
) -> System:
    names = tuple("^".join(names) for names in spec.labels.clusters)
    return System(bread, schema, 0, spec.errors, rows, reader, names, absorption)


def _estimate_plainly(
    spec: Specification, sample: Sample, reading: ReadOptions, backend: Backend
) -> Estimate:
    design = sample.coded.design
    model = LinearRegression(
        fit_intercept=spec.formula.intercept, n_jobs=reading.n_jobs, backend=reading.backend
    )
    rows = sample.batches.map(partial(spec.rows, design, False))
    fit_plainly(model, rows, design.has_many_levels, sample.moments, backend)
    if spec.errors.cov == "classical":
        return Estimate(model, design, None)
    classical = model._system()
    return Estimate(
        model, design, _system(spec, backend, None, classical.bread, classical.schema, rows)
    )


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
    """Return each effect's values, and any centre of the columns that they are about."""
    columns = [*range(len(slopes)), -1]
    factors = np.zeros(len(within.before.epsilon))  # Any instruments have none.
    factors[columns] = np.append(-slopes, 1)
    if (mean := far_mean(within.before)) is None:
        return within.effects_on(factors, None, backend), None
    return within.effects_on(factors, mean[0], backend), mean[0, columns]


def _absorbed(
    spec: Specification,
    sample: Sample,
    cells: Cells,
    rows: Source,
    progress: bool,
    backend: Backend,
) -> Within:
    design = sample.coded.design
    whole = sample.batches.only_part
    if whole is not None and len(cells.levels) == 1 and design.has_many_levels:
        from fastreg._effects.coded_within import absorb_from_sums

        if within := absorb_from_sums(spec.rows(design, False, whole), rows.only_part, backend):
            return within
    with counting_bar(progress, None, "absorbing", " steps") as on_step:
        return absorb(rows, cells, backend, on_step)


def estimate(spec: Specification, sample: Sample, reading: ReadOptions, data: Data) -> Estimate:
    formula = spec.formula
    backend = data.backend
    if not (formula.effects or formula.endogenous):
        return _estimate_plainly(spec, sample, reading, backend)
    full, n_endogenous, n_exogenous = sample.coded
    roles = _roles(sample.coded)
    design = Design(full.variables, full.terms[: n_endogenous + n_exogenous], full.is_literal)
    n = len(design.names)
    intercept = formula.intercept and not formula.effects
    rows = sample.batches.map(partial(spec.rows, full, True))

    rank = 0
    absorption = None
    if cells := sample.cells:
        within = _absorbed(spec, sample, cells, rows, reading.progress, backend)
        components = components_of(cells, backend)
        rank = rank_of(list(range(len(cells.sizes))), cells.sizes, components)
        nested = rank_of(sample.census.nested_effects(spec, backend), cells.sizes, components)
        listed = tuple(
            ("^".join(names), size)
            for names, size in zip(formula.effects, cells.sizes, strict=True)
        )
        absorption = Absorption(listed, max(nested - 1, 0), within.absorbed[:n], within.before)
        rows = within.rows
        sums: Sums | None = within.sums
    else:
        sums = sum_source(rows, backend)
    assert sums is not None

    make_system = partial(_system, spec, backend, absorption)
    if formula.endogenous:
        names = (*full.names, formula.response.label)
        system = two_stage(rows, sums, roles, names, intercept, rank, make_system, backend)
    else:
        schema = Schema(n, 1, design.names, (formula.response.label,), False, True)
        system = make_system(Bread(sums, intercept, backend, rank), schema, rows)
    model = regression_of(system, reading.n_jobs, reading.backend)
    if not cells:
        return Estimate(model, design, system, None, relation_of(system.bread, sums))
    values, centre = _effect_values(within, model.coef_, backend)
    effects = effects_of(
        list(formula.effects),
        cells,
        sample.singletons,
        components,
        values,
        not data.is_literal,
        centre,
    )
    return Estimate(
        model, design, system, effects, relation_of(system.bread, within.before, within)
    )
