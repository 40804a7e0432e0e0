"""From a fitted system to its summary."""

import math
from typing import Any

import numpy as np
from scipy import special

from fastreg._base.text import list_names
from fastreg._base.types import Array, Floats
from fastreg._inference.instruments import WEAK_F
from fastreg._inference.intervals import critical_t
from fastreg._inference.system import System
from fastreg._report.summary import Summary
from fastreg._solvers.direct.normal import term_squares

CLIPPED_NOTE = "The covariance was not positive semi-definite, and its negative part is left out."
PERFECT_NOTE = "The fit is perfect to within rounding, so its standard errors have few digits."
# Residuals below this share of the terms that cancel in them are resolved to under seven digits.
NEARLY_PERFECT = 1e-12


@np.errstate(divide="ignore", invalid="ignore")
def tests_of(
    names: list[str],
    coef: Floats,
    std_error: Floats,
    correlation: Floats,
    df: int | Array,
    level: float,
) -> dict[str, Any]:
    """Return the fields of a Summary that follow from the coefficients and their errors."""
    t = coef / std_error
    margin = critical_t(df, level) * std_error
    return {
        "names": names,
        "coef": coef,
        "std_error": std_error,
        "t": t,
        "p": 2 * special.stdtr(df, -abs(t)),
        "ci_low": coef - margin,
        "ci_high": coef + margin,
        "_level": level,
        "_correlation": correlation,
        "_df": np.where(np.isnan(coef), np.nan, df) if np.ndim(df) else df,
    }


def weak_instrument_notes(system: System) -> list[str]:
    if (checks := system.checks) is None:
        return []
    notes = [
        f"the instruments for {name!r} are weak: their first-stage F is {f:.3g}, which is under "
        f"{WEAK_F}; anderson_rubin gives a confidence set that still holds"
        for name, f in zip(system.schema.names(), checks.first_stage_f, strict=False)
        if f < WEAK_F
    ]
    is_said = len(notes) == len(checks.first_stage_f) == 1
    if checks.cragg_donald < WEAK_F and not is_said:
        notes.append(
            f"the instruments are jointly weak: their Cragg-Donald F is {checks.cragg_donald:.3g}, "
            f"which is under {WEAK_F}"
        )
    return notes


def _response_of(system: System) -> tuple[float, ...]:
    sums = system.absorption.before if system.absorption else system.structural
    sums = sums or system.bread.centred_sums
    column = len(sums.units.features) + system.target
    mean, spread = (sums.units.columns_out(each)[column] for each in (sums.mean[0], sums.spread()))
    return float(np.ldexp(sums.weight[0], sums.units.weight)), float(mean), float(spread)


def _is_perfect(system: System) -> bool:
    bread = system.bread
    if (
        system.absorption
        and system.share_unexplained(system.absorption.before, True) < NEARLY_PERFECT**2
    ):
        return True
    terms = term_squares(bread.sums, bread.solution)[system.target]
    return bool(bread.rss[system.target] < NEARLY_PERFECT**2 * terms)


def unreplicated_notes(system: System) -> list[str]:
    names = ["intercept", *system.schema.names()]
    lone = [name for name, own in zip(names, system.owners, strict=False) if own]
    if not lone:
        return []
    what = {"cluster": "cluster", "CR2": "cluster", "DK": "period"}.get(system.choice.cov, "row")
    return [
        f"{list_names(lone)} would not be determined without one single {what}, whose own noise "
        "no robust error can measure, so there is none"
    ]


def _notes(system: System, names: list[str], std_error: Floats) -> list[str]:
    notes = [f"{note}." for note in unreplicated_notes(system)]
    if system.errors.one_way:
        all_names = ["intercept", *system.schema.names()]
        notes.append(
            f"The variance of {list_names([all_names[j] for j in system.errors.one_way])} was "
            "negative, so the larger of the one-way errors stands in its place."
        )
    if system.bread.df_residual <= 0:
        notes.append("No residual degrees of freedom are left, so there are no standard errors.")
    else:
        if unknown := [
            name for name, error in zip(names, std_error, strict=True) if np.isnan(error)
        ]:
            notes.append(f"These rows cannot give a standard error for {list_names(unknown)}.")
        elif np.isnan(system.errors.f) and system.df_model > system.errors.df:
            notes.append("There is no F: the slopes outnumber the clusters or periods less one.")
        if unknown and system.choice.cov == "CR3":
            notes.append("CR3 needs a coefficient to be determined without each cluster in turn.")
        if _is_perfect(system):
            notes.append(PERFECT_NOTE)
    if system.errors.is_clipped:
        notes.append(CLIPPED_NOTE)
    if system.checks:
        notes += system.checks.notes
    return notes + [f"{note[0].upper()}{note[1:]}." for note in weak_instrument_notes(system)]


def _title(system: System) -> str:
    title = "Linear regression" if system.structural is None else "Two-stage least squares"
    if labels := system.schema.target_labels:
        title += f" of {labels[system.target]}"
    title += f", with {system.errors.name} standard errors"
    return f"{title} ({system.errors.detail})" if system.errors.detail else title


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def summarise(system: System, level: float) -> Summary:
    bread = system.bread
    errors = system.errors
    absorption = system.absorption
    shown = slice(0 if bread.fit_intercept else 1, None)
    names = ["intercept", *system.schema.names()][shown]
    coef = bread.solution.theta[system.target].copy()
    std_error = errors.std_error[shown]
    unexplained = system.share_unexplained(
        system.structural or bread.centred_sums, bread.spans_constant
    )
    within_r2 = None
    if absorption:
        coef[1:][absorption.terms] = np.nan
        within_r2 = 1 - unexplained
        unexplained = system.share_unexplained(absorption.before, absorption.has_constant)
    df = bread.df_residual
    units = bread.sums.units
    residual_sd = units.targets_out(np.sqrt(bread.residual_variance))[system.target]
    factored = errors.factored
    checks = system.checks
    owners = system.owners[shown]
    is_lone = np.array(list(map(bool, owners)) or False)
    f = np.nan if any(system.owners[1:]) else errors.f
    underlying = None
    if owners or len(bread.dependent):
        spread = errors.std_error if errors.spread is None else errors.spread
        null = bread.null_directions(system.target)[:, shown]
        underlying = bread.solution.theta[system.target, shown].copy(), spread[shown], null, owners
    satterthwaite = errors.satterthwaite
    test_df: int | Array = errors.df
    f_df: float = errors.df
    if satterthwaite:
        satterthwaite = satterthwaite._replace(to_white=satterthwaite.to_white[shown])
        test_df = satterthwaite.of(np.eye(len(names)))
        f_df = test_df[bread.fit_intercept :].min(initial=errors.df)
    return Summary(
        **tests_of(
            names,
            coef[shown],
            np.where(is_lone, np.nan, std_error),
            errors.correlation[shown, shown],
            test_df,
            level,
        ),
        r2=1 - unexplained,
        adj_r2=1 - unexplained * (bread.n_obs - system.has_constant) / df if df > 0 else np.nan,
        f=float(f),
        f_p=float(special.fdtrc(system.df_model, f_df, f)),
        residual_sd=float(units.root_weight_out(residual_sd)),
        n_obs=bread.n_obs,
        df_residual=df,
        condition_number=bread.condition_number(),
        within_r2=within_r2,
        n_clusters=None if errors.n_clusters is None else np.array(errors.n_clusters),
        first_stage_f=checks.first_stage_f if checks else None,
        cragg_donald=checks.cragg_donald if checks else None,
        overidentification=checks.overidentification if checks else None,
        endogeneity=checks.endogeneity if checks else None,
        _is_weighted=system.schema.is_weighted
        or not math.isclose(bread.sums.weight[0], bread.n_obs),
        _cluster_names=system.cluster_names,
        _response=_response_of(system),
        _underlying=underlying,
        _step=errors.step,
        _freedom=satterthwaite and tuple(satterthwaite),
        _log_weights=system.schema.log_weights,
        _title=_title(system),
        _covariance=f"{errors.name} ({errors.detail})" if errors.detail else errors.name,
        _centred=system.has_constant,
        _notes=_notes(system, names, std_error),
        _effects=absorption.effects if absorption else (),
        _factored=None if factored is None else (factored.transform[shown], factored.middle),
    )
