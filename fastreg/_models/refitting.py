"""Fitting a model's own rows again, for what its record does not hold."""

from __future__ import annotations

from fastreg._exceptions import RankWarning, muting
from fastreg._formula.formula import Formula
from fastreg._inference.error_choice import ErrorChoice
from fastreg._inference.same_rows import are_alike, require_same_rows
from fastreg._inference.system import System
from fastreg._models.coding import Coded
from fastreg._models.estimate import system_of
from fastreg._models.sample import Sample, select_rows
from fastreg._models.saved_models import ModelParts
from fastreg._models.specification import Specification
from fastreg._tables.data import Data


def _coded(parts: ModelParts) -> Coded:
    table = parts.table
    return table.instrumented or Coded(table.design, 0, len(table.design.terms))


def specification_of(parts: ModelParts, errors: ErrorChoice) -> Specification:
    """Return what was fitted, with its terms coded and its bases learned."""
    table = parts.table
    design, n_endogenous, n_exogenous = _coded(parts)
    effects = table.effects.each if table.effects else []
    slopes = tuple(
        own._replace(has_intercept=effect.has_intercept)
        for own, effect in zip(table.slopes, effects, strict=False)
    )
    formula = Formula(
        table.response,
        design.terms[n_endogenous : n_endogenous + n_exogenous],
        parts.solution.fit_intercept,
        [effect.names for effect in effects],
        design.terms[:n_endogenous],
        design.terms[n_endogenous + n_exogenous :],
        slopes=slopes,
        offset=table.offset,
    )
    variables = list({each.use: each for each in [*design.variables, *table.read]}.values())
    return Specification(
        formula, variables, table.weights, errors, None, table.panel, table.split, table.counts
    )


def fitted_again(parts: ModelParts, data: Data, errors: ErrorChoice) -> tuple[Sample, System]:
    """Return the rows and their system. Any but the fitted rows are refused."""
    if parts.solution.sums is None:
        raise ValueError("this model was saved without the sums that this needs; fit it again")
    spec = specification_of(parts, errors)
    selection = select_rows(spec, data, is_shared=True)
    sample = Sample(selection, spec, {}, _coded(parts), [], None)
    with muting(RankWarning):  # The fit has given it.
        system = system_of(sample, data.reading)[0]
    require_same_rows(are_alike(system.bread.centred_sums, parts.solution.sums))
    require_same_rows(system.schema.repeats == parts.solution.schema.repeats)
    return sample, system
