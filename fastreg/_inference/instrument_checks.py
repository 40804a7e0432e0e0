"""Whether instruments are weak, agree with each other, and were needed."""

from typing import NamedTuple

import numpy as np
from scipy import special

from fastreg._backends.problems import ScoreModel
from fastreg._backends.sums import FAST_ERROR, Sums
from fastreg._base.twofold import Twofold
from fastreg._base.types import Floats
from fastreg._base.units import Units
from fastreg._inference.bread import Bread
from fastreg._inference.influence import LEAST_QUICK_RESIDUALS
from fastreg._inference.outcomes import InstrumentChecks, InstrumentTest
from fastreg._inference.sandwich import MAX_FLOAT_INFLATION
from fastreg._inference.system import System
from fastreg._inference.wald import SINGULAR, wald_statistic
from fastreg._moments.algebra import about_origin, of_columns
from fastreg._moments.combining import Combinations
from fastreg._solvers.direct.normal import term_squares


class Roles(NamedTuple):
    """The places of the features: the endogenous come first, then the exogenous, then the rest."""

    endogenous: list[int]
    exogenous: list[int]
    instruments: list[int]


class Stages(NamedTuple):
    first: Bread
    second: Bread
    combinations: Combinations  # They make X̂ and then y*.
    roles: Roles
    joined: Sums  # It has every given column, and then X̂ and y*, as features.


def _about_constant(stages: Stages) -> Twofold:
    """Return the products of every column, which are centred if there is an intercept."""
    sums = stages.joined if stages.first.fit_intercept else about_origin(stages.joined)
    return Twofold(sums.cross)


def _left_by(stages: Stages, features: list[int]) -> Twofold:
    """Return the products of what some features leave of the endogenous columns."""
    first = stages.first
    endogenous = stages.roles.endogenous
    cross = _about_constant(stages)
    among = cross[np.ix_(endogenous, endogenous)]
    if not features:
        return among
    fit = Bread(of_columns(stages.joined, features, endogenous), first.fit_intercept, first.backend)
    return among - first.backend.inner(fit.precise_slopes(), cross[np.ix_(endogenous, features)])


def cragg_donald(stages: Stages) -> float:
    """Return the F that goes with the least canonical correlation."""
    _, exogenous, instruments = stages.roles
    total = _left_by(stages, exogenous)
    unexplained = _left_by(stages, exogenous + instruments)
    squares = total.hi.diagonal()
    scales = np.divide(1, np.sqrt(abs(squares)), out=np.zeros(len(squares)), where=squares > 0)
    values, vectors = np.linalg.eigh(total.hi * scales * scales[:, None])
    if not (is_kept := values > SINGULAR).any():
        return 0.0
    root = scales[:, None] * vectors[:, is_kept] / np.sqrt(values[is_kept])
    least = max(np.linalg.eigvalsh(root.T @ (total - unexplained).hi @ root)[0], 0)
    rest = np.linalg.eigvalsh(root.T @ unexplained.hi @ root)[-1]
    return float(least / rest * stages.first.df_residual / len(instruments)) if rest > 0 else np.inf


def _structural_scores(stages: Stages, precise: bool) -> ScoreModel:
    """Return the model of the instruments times the residual, for the given columns."""
    endogenous, exogenous, instruments = stages.roles
    first = stages.first
    width = stages.joined.features - len(endogenous) - 1
    mean = Twofold(stages.joined.mean)[:width] if first.fit_intercept else Twofold.zeros(width)
    combination = Twofold.zeros(width + 1)
    combination[1 + np.array(endogenous + exogenous)] = -stages.second.precise_slopes()[0]
    combination[width] = 1.0
    combination[0] = -(combination[1:] * mean.lo).sum()
    regressors = np.append(0, 1 + np.array(exogenous + instruments)[first.basis])
    return first.score_model(None, precise)._replace(
        shift=mean.hi.copy(), combination=combination.parts, regressors=regressors.astype(np.int64)
    )


def overidentification(stages: Stages, given: System, units: Units) -> InstrumentTest | None:
    """Return Sargan's test or Hansen's, or None if there are no spare instruments.

    `given` has the rows as they were given, and the choice of errors.
    """
    endogenous, exogenous, instruments = stages.roles
    first = stages.first
    second = stages.second
    inner = first.backend.inner
    count = len(first.basis) - len(second.basis)
    if count < 1:
        return None
    terms = term_squares(second.sums, second.solution)[0]
    precise = first.inflation > MAX_FLOAT_INFLATION or second.rss[0] < LEAST_QUICK_RESIDUALS * terms
    model = _structural_scores(stages, precise)
    assert model.whitener is not None
    offered = np.array(exogenous + instruments)[first.basis]
    white = inner(
        _about_constant(stages)[: len(model.shift)][:, offered], Twofold(model.whitener)[1:, 1:]
    )
    moments = (white.T * Twofold(model.combination)[1:]).sum().hi
    if (covariance := given.covariance) is None:
        name = "Sargan"
        statistic = first.n_obs * (moments @ moments) / second.rss[0] if second.rss[0] else np.nan
    else:
        # J is the Wald statistic of the moments that the fit did not set to zero.
        used = white.hi[np.array(endogenous + exogenous)[second.basis]]
        spare = np.linalg.qr(used.T, "complete").Q[:, -count:].T
        gaps = Twofold.of(spare @ moments)
        spare = np.insert(spare, 0, 0, axis=1)
        if not precise:
            spare = spare @ model.whitener[0]
            model = model._replace(whitener=None)
        meat = covariance.meat(given.fitted_rows, model, units, second.df_residual)
        variance = Twofold.of(spare @ meat.matrix.hi @ spare.T / meat.factor)
        name = "Hansen's J"
        statistic = count * wald_statistic(gaps, variance, FAST_ERROR**0.5, first.backend)
        if meat.is_of_totals and count > meat.df:
            statistic = np.nan
    return InstrumentTest(name, float(statistic), float(special.chdtrc(count, statistic)), count)


def endogeneity(augmented: System, count: int) -> InstrumentTest:
    """Return the Wald F of the first stages' fitted values, which are the last features."""
    f = augmented.wald_f(count)
    return InstrumentTest(
        "Wu-Hausman", f, float(special.fdtrc(count, augmented.errors.df, f)), count
    )


def checks_of(
    first_stage_f: Floats, stages: Stages, spare: InstrumentTest | None, needed: InstrumentTest
) -> InstrumentChecks:
    """Return the tests, with a note in place of each that could not be made."""
    notes = []
    if spare and np.isnan(spare.statistic):
        spare = None
        notes.append(
            "There is no test of overidentification: its moments have a singular covariance, as "
            "with too few clusters or a perfect fit."
        )
    is_made = not np.isnan(needed.statistic)
    if not is_made:
        notes.append(
            "There is no test of endogeneity: the first stages' residuals are dependent, or there "
            "are too few rows or clusters."
        )
    if np.isnan(first_stage_f).any():
        notes.append(
            "A first stage has no F: there are too few rows or clusters for its instruments."
        )
    return InstrumentChecks(
        first_stage_f, cragg_donald(stages), spare, needed if is_made else None, notes
    )
