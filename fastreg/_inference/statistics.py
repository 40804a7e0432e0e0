"""From a fit and its errors to the regression table."""

from typing import Any

import numpy as np
from scipy import special

from fastreg._base.types import Floats
from fastreg._inference.bread import Bread
from fastreg._inference.sandwich import Errors, errors_of
from fastreg._inputs.schema import Schema, list_names
from fastreg._solvers.direct.normal import term_squares
from fastreg._summary import Summary

CLIPPED_NOTE = "The covariance was not positive semi-definite, and its negative part is left out."
PERFECT_NOTE = "The fit is perfect to within rounding, so its standard errors have few digits."
# Residuals below this share of the terms that cancel in them are resolved to under seven digits.
NEARLY_PERFECT = 1e-12


def critical_t(df: int, level: float) -> float:
    return float(-special.stdtrit(df, (1 - level) / 2))


@np.errstate(divide="ignore", invalid="ignore")
def tests_of(
    names: list[str], coef: Floats, std_error: Floats, correlation: Floats, df: int, level: float
) -> dict[str, Any]:
    """The fields of a Summary that follow from the coefficients and their errors."""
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
        "_df": df,
    }


def _notes(bread: Bread, target: int, names: list[str], std_error: Floats) -> list[str]:
    if bread.df_residual <= 0:
        return ["No residual degrees of freedom are left, so there are no standard errors."]
    unknown = [name for name, error in zip(names, std_error, strict=True) if np.isnan(error)]
    notes = [f"These rows cannot give a standard error for {list_names(unknown)}."] * bool(unknown)
    terms = term_squares(bread.sums, bread.solution)[target]
    return notes + [PERFECT_NOTE] * bool(bread.rss[target] < NEARLY_PERFECT**2 * terms)


def _explained(bread: Bread, target: int) -> tuple[float, float, int]:
    """The total squares, the share that is left unexplained, and the model's degrees of freedom."""
    sums = bread.centred_sums if bread.spans_constant else bread.sums
    total = sums.squares[0, sums.features + target]
    unexplained = np.minimum(bread.rss[target] / total, 1) if total > 0 else np.nan
    return total, unexplained, bread.solution.rank + bread.fit_intercept - bread.spans_constant


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def classical_errors(bread: Bread, target: int) -> Errors:
    total, unexplained, df_model = _explained(bread, target)
    variance = bread.residual_variance[target]
    to_theta = bread.to_theta(False).hi
    f = (1 - unexplained) * total / df_model / variance if df_model else np.nan
    vcov = variance * (to_theta @ to_theta.T)
    return errors_of(bread, target, vcov, np.array(True), f, bread.df_residual)


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def summarise(
    bread: Bread,
    schema: Schema,
    target: int,
    level: float,
    errors: Errors | None = None,
    coef: Floats | None = None,
) -> Summary:
    """`errors` take the place of the classical ones, and `coef` of the exact solution."""
    units = bread.sums.units
    df = bread.df_residual
    first = 1 - bread.fit_intercept
    errors = errors or classical_errors(bread, target)
    _, unexplained, df_model = _explained(bread, target)
    coef = bread.solution.theta[target, first:].copy() if coef is None else coef
    std_error = errors.std_error[first:]
    names = ["intercept", *schema.names()][first:]
    of_target = f" of {schema.target_labels[target]}" if schema.target_labels else ""
    detail = f" ({errors.detail})" * bool(errors.detail)
    residual_sd = units.targets_out(np.sqrt(bread.residual_variance))[target]
    return Summary(
        **tests_of(names, coef, std_error, errors.correlation[first:, first:], errors.df, level),
        r2=float(1 - unexplained),
        adj_r2=float(1 - unexplained * (df + df_model) / df) if df > 0 else np.nan,
        f=float(errors.f),
        f_p=float(special.fdtrc(df_model, errors.df, errors.f)),
        residual_sd=float(units.root_weight_out(residual_sd)),
        n_obs=bread.sums.n_rows,
        df_residual=df,
        condition_number=bread.condition_number(),
        _title=f"Linear regression{of_target}, with {errors.name} standard errors{detail}",
        n_clusters=None if errors.n_clusters is None else np.array(errors.n_clusters),
        _centred=bread.spans_constant,
        _notes=_notes(bread, target, names, std_error) + [CLIPPED_NOTE] * errors.is_clipped,
    )
