"""The values b for which the instruments do not explain y − b·x, however weak they are."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from fastreg._exceptions import RankWarning, muting
from fastreg._formula.arithmetic import APPLY, CONSTANT, EQUALS, Program
from fastreg._formula.design import Design
from fastreg._formula.terms import VALUES
from fastreg._inference.same_rows import AGREEMENT, require_same_rows
from fastreg._models.coding import Coded
from fastreg._models.estimate import system_of
from fastreg._models.refitting import fitted_again
from fastreg._models.sample import Sample
from fastreg._models.saved_models import ModelParts
from fastreg._report.summarising import summarise
from fastreg._tables.read_options import ReadOptions


def _endogenous_column(design: Design) -> Program:
    program: Program = ()
    for factor in design.terms[0]:
        own = factor.program
        if factor.coding != VALUES:
            (place,) = design.shown_levels(factor)
            own = ((EQUALS, (factor.label, design.levels[factor.label].known.spelled()[place])),)
        program = (*program, *own, (APPLY, "*")) if program else own
    return program


def _excess(sample: Sample, b: float, level: float, reading: ReadOptions) -> float:
    """Return a quadratic in b, which is the instruments' F less its bound, times a variance."""
    design, n_endogenous, n_exogenous = sample.coded
    formula = sample.spec.formula
    less_x = (*_endogenous_column(design), (CONSTANT, b), (APPLY, "*"), (APPLY, "-"))
    response = formula.response._replace(program=(*formula.target.program, *less_x))
    terms = design.terms[n_endogenous:]
    reduced = formula._replace(
        response=response, terms=terms, endogenous=(), instruments=(), offset=None
    )
    coded = Coded(Design(design.variables, terms), 0, len(terms))
    sample = sample._replace(spec=sample.spec._replace(formula=reduced), coded=coded)
    with muting(RankWarning):  # Instruments may repeat each other.
        summary = summarise(system_of(sample, reading)[0], level)
    count = sum(design.widths[n_endogenous + n_exogenous :])
    R = summary._behind.estimable(list(range(len(summary.names)))[-count:])
    test = summary.test(R)
    if sample.spec.errors.cov == "classical":
        spread = summary.residual_sd
    elif len(R) == 1:
        spread = summary._contrast(R[0], 0).std_error
    else:
        raise ValueError(
            f"under a robust covariance, anderson_rubin takes one instrument, and here are {len(R)}"
        )
    return (test.f - special.fdtri(test.df_num, test.df_den, level)) * spread**2


def _where_not_positive(a: float, b: float, c: float) -> list[tuple[float, float]]:
    """Return where a·t² + b·t + c ≤ 0."""
    if (discriminant := b * b - 4 * a * c) <= 0:
        return [(-math.inf, math.inf)] if a <= 0 and c <= 0 else []
    q = -(b + math.copysign(math.sqrt(discriminant), b)) / 2
    low, high = sorted([c / q, q / a if a else math.copysign(math.inf, q)])
    return [(low, high)] if a >= 0 else [(-math.inf, low), (high, math.inf)]


def anderson_rubin(
    parts: ModelParts, source: Any, level: float, reading: ReadOptions
) -> list[tuple[float, float]]:
    summary = parts.solution.summary
    parts.solution.require_more_than_coefficients()
    if summary is None or summary.first_stage_f is None:
        raise ValueError("anderson_rubin needs a model with instruments")
    if len(summary.first_stage_f) != 1:
        raise ValueError(
            f"anderson_rubin takes one endogenous term, and here are {len(summary.first_stage_f)}"
        )
    if not (parts.table.instrumented and parts.table.errors):
        raise ValueError("this model was saved without its instruments; fit it again")
    place = int(parts.solution.fit_intercept)
    centre, step = float(summary.coef[place]), float(summary.std_error[place])
    if not step > 0:
        raise ValueError(f"{summary.names[place]!r} has no standard error, so it has no such set")
    with parts.table.opened(source, reading, quietly=True) as data:
        sample, system = fitted_again(parts, data, parts.table.errors)
        # Other clusters or times would show only in the errors.
        require_same_rows(abs(system.errors.std_error[1] - step) <= 10 * AGREEMENT * step)
        below, middle, above = (
            _excess(sample, centre + t * step, level, reading) for t in (-1, 0, 1)
        )
    if not np.isfinite([below, middle, above]).all():
        raise ValueError("the instruments have no Wald test, since their covariance is singular")
    size = max(abs(below), abs(middle), abs(above))
    factors = np.array([(above + below) / 2 - middle, (above - below) / 2, middle]) / size
    found = _where_not_positive(*factors.tolist())
    return [(centre + low * step, centre + high * step) for low, high in found]
