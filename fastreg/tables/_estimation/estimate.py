"""From a sample to coefficients, effects and a summary."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base.types import Array, Floats
from fastreg._design.batch import Batch
from fastreg._design.design import Design
from fastreg._estimators.base import coefficients
from fastreg._estimators.cautions import warn_of_dependence, warn_of_inaccuracy
from fastreg._estimators.fitted import Fit
from fastreg._estimators.linear import LinearRegression
from fastreg._estimators.moments import read_moments, unpack
from fastreg._estimators.progress import counting_bar
from fastreg._exceptions import RankWarning, warn
from fastreg._inference.bread import Bread
from fastreg._inference.covariance import Reading as Rereading
from fastreg._inference.sandwich import Errors, sandwich
from fastreg._inference.statistics import classical_errors, summarise
from fastreg._inputs.labels import Lookup
from fastreg._inputs.parts import Parts
from fastreg._inputs.schema import Schema, list_names
from fastreg._summary import Summary
from fastreg.tables._effects import Effect, Effects
from fastreg.tables._estimation.graph import Components, components_of, rank_of
from fastreg.tables._estimation.instruments import WEAK_F, Layout, second_stage
from fastreg.tables._estimation.plain import fit_plainly
from fastreg.tables._estimation.sample import Sample
from fastreg.tables._estimation.specification import Specification
from fastreg.tables._estimation.within import absorb
from fastreg.tables._reading import Reading

# Effects and instruments need their columns written out. Rows in memory that make more values than
# the first are written out anew for each read, in slices of the second.
HELD_VALUES = 1 << 27
SLICE_VALUES = 1 << 24
LEVEL = 0.95


class Estimate(NamedTuple):
    estimator: LinearRegression
    design: Design
    summary: Summary | None  # None if the estimator can give it
    effects: Effects | None
    absorbed: list[int]
    notes: list[str]


def written_out(spec: Specification, design: Design, batches: Parts) -> Parts:
    width = len(design.names) + 1
    if batches.whole is None or batches.whole.n_rows * width > HELD_VALUES:
        batches = batches.split(partial(Batch.slices, step=SLICE_VALUES // width))
    return batches.map(partial(spec.rows, design, True))


def _errors(
    spec: Specification,
    nested: int,
    backend: Backend,
    bread: Bread,
    target: int,
    rows: Parts,
    schema: Schema,
) -> Errors:
    names = ["^".join(names) for names in spec.clusters]
    if covariance := spec.errors.covariance(bread.sums.n_rows, names, nested):
        return sandwich(bread, target, covariance, Rereading(rows, backend, schema))
    return classical_errors(bread, target)


def _root_squares(sums: Sums, squares: float) -> float:
    """Of the last target, in the caller's units."""
    return float(sums.units.root_weight_out(np.ldexp(abs(squares) ** 0.5, sums.units.targets[-1])))


def _unexplained(bread: Bread, total: Sums) -> float:
    """The residual squares, as a share of those of the last column of `total`."""
    root = _root_squares(total, total.squares[0, -1])
    return (_root_squares(bread.sums, bread.rss[0]) / root) ** 2 if root else np.nan


def _effects(
    spec: Specification, sample: Sample, values: list[Floats], components: list[Components]
) -> Effects:
    """The first effect carries the constant: the others are zero at a component's first level."""
    assert sample.cells is not None
    for (a, b), _, roots in components:
        if a == 0:
            size = len(values[0])
            shift = np.zeros(len(values[0]))
            distinct, firsts = np.unique(roots[size:], return_index=True)
            shift[distinct] = values[b][firsts]
            values[0], values[b] = values[0] + shift[roots[:size]], values[b] - shift[roots[size:]]
    parts = zip(spec.formula.effects, sample.cells.labels, values, sample.singletons, strict=True)
    each = [
        Effect(names, Lookup(labels.levels), own, Lookup(lone))
        for names, labels, own, lone in parts
    ]
    return Effects(each, [(pair, roots) for pair, count, roots in components if count > 1])


def _commit(model: LinearRegression, bread: Bread, schema: Schema, absorbed: Array) -> None:
    """It keeps no sums, since it could not tell their degrees of freedom."""
    solution = bread.solution
    fit = Fit(model.get_params(), schema, bread.centred_sums)
    if absorbed.any():
        names = list_names([schema.name(j) for j in np.flatnonzero(absorbed).tolist()])
        warn(
            f"the effects absorb {names}, so there is no slope for it; drop it to avoid this",
            RankWarning,
        )
    if dependent := [j for j in solution.non_unique if not absorbed[j]]:
        warn_of_dependence(solution.rank, dependent, fit, bread.centred_sums)
    warn_of_inaccuracy(solution.error)
    model._commit(
        fit.without_sums(), coefficients(solution.theta, schema) | {"rank_": solution.rank}
    )


def _estimate_plainly(
    spec: Specification, sample: Sample, model: LinearRegression, backend: Backend
) -> Estimate:
    design = sample.design
    summary = None
    rows = sample.batches.map(partial(spec.rows, design, False))
    fit_plainly(model, rows, design.has_many_levels, sample.moments, backend)
    if spec.errors.cov != "classical":
        bread = model._bread()
        schema = model._fitted().schema
        summary = summarise(
            bread, schema, 0, LEVEL, _errors(spec, 0, backend, bread, 0, rows, schema)
        )
    return Estimate(model, design, summary, None, [], [])


def estimate(spec: Specification, sample: Sample, reading: Reading, backend: Backend) -> Estimate:
    formula = spec.formula
    full = sample.design
    cells = sample.cells
    intercept = formula.intercept and not formula.effects
    model = LinearRegression(
        fit_intercept=intercept, n_jobs=reading.n_jobs, backend=reading.backend
    )
    if not (formula.effects or formula.endogenous):
        return _estimate_plainly(spec, sample, model, backend)
    design = Design(full.columns, full.terms[: sum(sample.counts)], full.is_literal)
    n = len(design.names)
    m = sum(full.widths[: sample.counts[0]])
    if len(full.names) - n < m:
        raise ValueError(
            f"there are fewer instruments ({len(full.names) - n}) than endogenous terms ({m})"
        )
    rows = written_out(spec, full, sample.batches)
    rank = 0
    nested = 0
    absorbed = np.zeros(n, bool)
    if cells:
        with counting_bar(reading.progress, None, "absorbing", " steps") as on_step:
            within = absorb(rows, cells, backend, on_step)
        components = components_of(cells, backend)
        sizes = [each.size for each in cells.labels]
        rank = rank_of(list(range(len(sizes))), sizes, components)
        nested = max(rank_of(sample.census.nested_effects(spec, backend), sizes, components) - 1, 0)
        rows = within.rows
        sums = within.sums
        absorbed = within.absorbed[:n]
    errors_of = partial(_errors, spec, nested, backend)
    notes = []
    first_stage_f = None
    schema = Schema(n, 1, design.names, (formula.response.label,), False, True)
    if formula.endogenous:
        layout = Layout(m, n - m, list(range(n, len(full.names))))
        rows, first_stage_f, total = second_stage(rows, layout, intercept, rank, errors_of, backend)
        sums = unpack(read_moments(rows, backend))[1]
        for name, f in zip(design.names, first_stage_f, strict=False):
            notes += [
                f"the instruments for {name!r} are weak: their first-stage F is {f:.3g}, which is "
                f"under {WEAK_F}"
            ] * bool(f < WEAK_F)
    bread = Bread(sums, intercept, backend, rank)
    _commit(model, bread, schema, absorbed)
    coef = np.where(np.append([False] * intercept, absorbed), np.nan, model.theta_)
    effects = None
    summary = summarise(bread, schema, 0, LEVEL, errors_of(bread, 0, rows, schema), coef)
    unexplained = _unexplained(bread, total if formula.endogenous else bread.sums)
    if cells:
        values = [
            table[:, -1] - np.einsum("ij,j->i", table[:, :n], model.coef_)
            for table in within.tables
        ]
        effects = _effects(spec, sample, values, components)
        summary = replace(
            summary, within_r2=1 - unexplained, _centred=True, _effects=effects.listed()
        )
        unexplained = _unexplained(bread, within.before)
    inflation = (
        (summary.n_obs - summary._centred) / bread.df_residual if bread.df_residual > 0 else np.nan
    )
    summary = replace(
        summary,
        r2=1 - unexplained,
        adj_r2=1 - unexplained * inflation,
        first_stage_f=first_stage_f,
        _title=summary._title.replace("Linear regression", "Two-stage least squares", bool(m)),
        _notes=summary._notes + [note[0].upper() + note[1:] + "." for note in notes],
    )
    return Estimate(model, design, summary, effects, np.flatnonzero(absorbed).tolist(), notes)
