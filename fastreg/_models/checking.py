"""What a table's model finds out by reading its own rows again."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np

from fastreg._backends.sums import STATISTICS_PROMISE
from fastreg._base import options
from fastreg._base.types import Floats
from fastreg._exceptions import RankWarning, muting
from fastreg._formula.design import Design, values_of
from fastreg._formula.formula import Formula
from fastreg._inference.correlated import small_sample_factor
from fastreg._inference.error_choice import ErrorChoice
from fastreg._inference.few_clusters import MAX_DRAWS, wild_p_value
from fastreg._inference.influence import (
    Influence,
    RowScores,
    influence_of,
    influence_scoring,
    row_scores,
)
from fastreg._inference.restrictions import parse_restrictions
from fastreg._inference.same_rows import are_alike, require_same_rows
from fastreg._inference.system import System
from fastreg._inference.totals import Scoring
from fastreg._inputs.batch import Batch
from fastreg._inputs.rows import Labels
from fastreg._models.coding import Coded
from fastreg._models.estimate import system_of
from fastreg._models.sample import Sample, select_rows
from fastreg._models.saved_models import ModelParts
from fastreg._models.specification import Specification
from fastreg._report.records import WildTest
from fastreg._report.summary import Summary
from fastreg._tables.data import Data
from fastreg._tables.read_options import ReadOptions


def _specification(parts: ModelParts) -> Specification:
    """Return what was fitted, with its terms coded and its bases learned."""
    table = parts.table
    effects = table.effects.each if table.effects else []
    slopes = tuple(
        own._replace(has_intercept=effect.has_intercept)
        for own, effect in zip(table.slopes, effects, strict=False)
    )
    formula = Formula(
        table.response,
        table.design.terms,
        parts.solution.fit_intercept,
        [effect.names for effect in effects],
        slopes=slopes,
        offset=table.offset,
    )
    errors = ErrorChoice("cluster", None, Labels(clusters=table.clusters))
    variables = list({each.use: each for each in [*table.design.variables, *table.read]}.values())
    return Specification(
        formula, variables, table.weights, errors, panel=table.panel, subset=table.split
    )


def _batch_scores(
    spec: Specification, design: Design, scoring: Scoring, needs_response: bool, batch: Batch
) -> list[tuple[RowScores, Floats]]:
    batch = spec.prepared(batch)
    (scores,) = row_scores(scoring, spec.rows(design, True, batch))
    response = np.empty(0)
    if needs_response:
        response = batch.spread(values_of([spec.formula.response], batch).astype(np.float64))
    return [(RowScores(*map(batch.spread, scores)), response)]


def table_influence(
    parts: ModelParts, source: Any, reading: ReadOptions, needs_response: bool = False
) -> tuple[Influence, Floats]:
    """Return each row's influence, and its response if that is asked for."""
    if parts.solution.is_transformed:
        raise ValueError(
            "influence is not offered with effects or instruments; write an effect as C(g) among "
            "the terms, or use plot.residuals"
        )
    spec = _specification(parts)
    system = parts.solution.system()
    with parts.table.opened(source, reading, quietly=True) as data:
        if not needs_response:  # A picture can do without the rows' order.
            data.require_a_fixed_order()
        scoring = influence_scoring(system, data.backend)
        per_batch = partial(_batch_scores, spec, parts.table.design, scoring, needs_response)
        found = parts.table.batches(data, spec.variables).reduce(per_batch, operator.add)
    scores, responses = zip(*found, strict=True)
    return influence_of(system, list(scores), data.backend.threads), np.concatenate(responses)


def _fitted_again(parts: ModelParts, data: Data, reading: ReadOptions) -> System:
    spec = _specification(parts)
    design = parts.table.design
    selection = select_rows(spec, data, is_shared=True)
    sample = Sample(selection, spec, {}, Coded(design, 0, len(design.terms)), [], None)
    with muting(RankWarning):  # The fit has given it.
        system = system_of(sample, reading)[0]
    require_same_rows(are_alike(system.bread.centred_sums, parts.solution.required_sums()))
    return system


def _checked_restriction(parts: ModelParts, restriction: str) -> tuple[Summary, Floats, float]:
    summary = parts.solution.summary
    if summary and summary.first_stage_f is not None:
        raise ValueError("wild_test is not offered with instruments")
    if summary is None or summary.n_clusters is None or len(summary.n_clusters) != 1:
        raise ValueError("wild_test needs a model that was fitted with one column of clusters")
    if not parts.table.clusters:
        raise ValueError("this model was saved without the name of its clusters; fit it again")
    if not isinstance(restriction, str):
        raise TypeError(f"restriction must be text, such as 'x = 0', not {restriction!r:.60}")
    R, q = parse_restrictions(restriction, summary.names)
    if len(R) != 1 or not R.any():
        raise ValueError("wild_test takes one restriction on the terms, such as 'x = 0'")
    if summary._behind.rests_on_one(R)[0]:
        raise ValueError("this combination has no clustered error: it rests on a single cluster")
    return summary, R[0], float(q[0])


def wild_test(
    parts: ModelParts, restriction: str, source: Any, draws: int, seed: int, reading: ReadOptions
) -> WildTest:
    if options.integer("draws", draws, 1) > MAX_DRAWS:
        raise ValueError(f"the limit on draws is {MAX_DRAWS:,}")
    options.integer("seed", seed, 0)
    summary, factors, value = _checked_restriction(parts, restriction)
    with parts.table.opened(source, reading, quietly=True) as data:
        system = _fitted_again(parts, data, reading)
        sums = system.by_cluster()
    clusters = sums.n_clusters
    require_same_rows(np.all(summary.n_clusters == clusters))

    bread = system.bread
    used = np.flatnonzero(factors)
    places = used + 1 - bread.fit_intercept
    if (is_unknown := np.isnan(bread.unit_variances()[places])).any():
        raise ValueError(
            f"{summary.names[used[is_unknown][0]]!r} is not determined, so it has no test"
        )
    to_caller = bread.sums.units.like_theta_out(np.ones(bread.sums.features + 1), 0)
    direction = (factors[used] * to_caller[places]) @ bread.to_theta(False).hi[places]
    size = abs(direction).max()
    gap = (factors[used] @ summary.coef[used] - value) / size
    t, p, draws = wild_p_value(sums, direction / size, gap, int(draws), int(seed))
    nested = system.absorption.nested if system.absorption else 0
    t /= float(small_sample_factor(clusters, summary.n_obs, bread.df_residual + nested)) ** 0.5
    # Other labels for the same count of clusters would show only in the errors.
    if summary._covariance.startswith("clustered") and np.isfinite(summary.std_error[used]).all():
        own = summary.test(factors, value).f
        require_same_rows(abs(own - t**2) <= STATISTICS_PROMISE * max(own, 1))
    return WildTest(float(t), p, draws)
