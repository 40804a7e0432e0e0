"""What a table's model finds out by reading its own rows again."""

from __future__ import annotations

import operator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastreg._backends.sums import STATISTICS_PROMISE
from fastreg._base import options
from fastreg._base.types import Array, Floats
from fastreg._formula.design import values_of
from fastreg._formula.terms import Factor
from fastreg._inference.correlated import small_sample_factor
from fastreg._inference.error_choice import ErrorChoice
from fastreg._inference.few_clusters import MAX_DRAWS, wild_p_value
from fastreg._inference.influence import (
    Influence,
    influence_of,
    influence_scoring,
    row_scores,
)
from fastreg._inference.same_rows import require_same_rows
from fastreg._inference.system import System
from fastreg._inputs.batch import Batch
from fastreg._inputs.conversion import as_floats
from fastreg._inputs.rows import Labels
from fastreg._inputs.source import Source
from fastreg._models.refitting import fitted_again, specification_of
from fastreg._models.saved_models import ModelParts
from fastreg._models.staggered import without_always_treated
from fastreg._report.cohort_averages import averaging_of
from fastreg._report.records import WildTest
from fastreg._report.summary import Summary
from fastreg._tables.data import Access, Data
from fastreg._tables.read_options import ReadOptions


def _kept_rows(response: Factor | None, batch: Batch) -> list[tuple[Array, Floats]]:
    """Return which of the rows that were read are here, and their responses if those are wanted."""
    is_kept = np.full(batch.n_read, batch.kept is None)
    if batch.kept is not None:
        is_kept[batch.kept] = True
    values = as_floats(values_of([response], batch)) if response else np.empty(0)
    return [(is_kept, values)]


def _system_and_batches(parts: ModelParts, data: Data) -> tuple[System, Source]:
    if parts.table.effects:
        sample, system = fitted_again(parts, data, ErrorChoice())
        return system, sample.batches
    spec = specification_of(parts, ErrorChoice())
    batches = parts.table.batches(data, spec.variables, Access(True)).map(spec.prepared)
    if sunab := spec.formula.sunab:
        batches = batches.map(partial(without_always_treated, sunab))
    rows = batches.map(partial(spec.rows, parts.table.design, True))
    return replace(parts.solution.system(), rows=rows, reader=data.backend), batches


def table_influence(
    parts: ModelParts, source: Any, reading: ReadOptions, needs_response: bool = False
) -> tuple[Influence, Floats]:
    """Return each row's influence, and its response if that is asked for."""
    if parts.solution.summary and parts.solution.summary.first_stage_f is not None:
        raise ValueError("influence is not offered with instruments; use plot.residuals")
    with parts.table.opened(source, reading, quietly=True) as data:
        if not needs_response:  # A picture can do without the rows' order.
            data.require_a_fixed_order()
        system, batches = _system_and_batches(parts, data)
        scoring = influence_scoring(system, data.backend)
        scores = system.with_leverages().source.reduce(partial(row_scores, scoring), operator.add)
        response = parts.table.response if needs_response else None
        found = batches.reduce(partial(_kept_rows, response), operator.add)
    is_kept, responses = map(np.concatenate, zip(*found, strict=True))

    def spread(values: Floats) -> Floats:
        if len(values) in (0, len(is_kept)):
            return values
        full = np.full(len(is_kept), np.nan)
        full[is_kept] = values
        return full

    influence = influence_of(system, scores, data.backend.threads)
    return Influence(*map(spread, vars(influence).values())), spread(responses)


def _checked_restriction(
    parts: ModelParts, summary: Summary, restriction: str
) -> tuple[Floats, float]:
    if summary.first_stage_f is not None:
        raise ValueError("wild_test is not offered with instruments")
    if summary.n_clusters is None or len(summary.n_clusters) != 1:
        raise ValueError("wild_test needs a model that was fitted with one column of clusters")
    if not parts.table.clusters:
        raise ValueError("this model was saved without the name of its clusters; fit it again")
    if not isinstance(restriction, str):
        raise TypeError(f"restriction must be text, such as 'x = 0', not {restriction!r:.60}")
    R, q = summary._vocabulary.restrictions(restriction)
    if len(R) != 1 or not R.any():
        raise ValueError("wild_test takes one restriction on the terms, such as 'x = 0'")
    if summary._rests_on_one(R)[0]:
        raise ValueError("this combination has no clustered error: it rests on a single cluster")
    return R[0], float(q[0])


def wild_test(
    parts: ModelParts,
    summary: Summary,
    restriction: str,
    source: Any,
    draws: int,
    seed: int,
    reading: ReadOptions,
) -> WildTest:
    if options.integer("draws", draws, 1) > MAX_DRAWS:
        raise ValueError(f"the limit on draws is {MAX_DRAWS:,}")
    options.integer("seed", seed, 0)
    shown, value = _checked_restriction(parts, summary, restriction)
    averaging = averaging_of(parts.table.design, int(parts.solution.fit_intercept))
    factors = shown @ averaging.matrix if averaging else shown
    with parts.table.opened(source, reading, quietly=True) as data:
        errors = ErrorChoice("cluster", None, Labels(clusters=parts.table.clusters))
        system = fitted_again(parts, data, errors)[1]
        sums = system.by_cluster()
    clusters = sums.n_clusters
    require_same_rows(np.all(summary.n_clusters == clusters))

    bread = system.bread
    used = np.flatnonzero(factors)
    places = used + 1 - bread.fit_intercept
    if (is_unknown := np.isnan(bread.unit_variances()[places])).any():
        name = (
            system.schema.name(places[is_unknown][0] - 1) if places[is_unknown][0] else "intercept"
        )
        raise ValueError(f"{name!r} is not determined, so it has no test")
    to_caller = bread.sums.units.like_theta_out(np.ones(bread.sums.features + 1), 0)
    direction = (factors[used] * to_caller[places]) @ bread.to_theta(False).hi[places]
    size = abs(direction).max()
    gap = (factors[used] @ parts.solution.theta[0, places] - value) / size
    t, p, draws = wild_p_value(sums, direction / size, gap, int(draws), int(seed))
    nested = system.absorption.nested if system.absorption else 0
    t /= float(small_sample_factor(clusters, summary.n_obs, bread.df_residual + nested)) ** 0.5
    # Other labels for the same count of clusters would show only in the errors.
    if (
        summary._covariance.startswith("clustered")
        and np.isfinite(summary.std_error[shown != 0]).all()
    ):
        own = summary.test(shown, value).f
        require_same_rows(abs(own - t**2) <= STATISTICS_PROMISE * max(own, 1))
    return WildTest(float(t), p, draws)
