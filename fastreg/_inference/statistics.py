"""Tests and intervals, in the caller's units."""

import numpy as np
from scipy import special

from fastreg._base.types import Floats
from fastreg._inference.bread import Inference
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema, list_names
from fastreg._summary import Summary


def _critical_t(inference: Inference, level: float) -> float:
    return float(-special.stdtrit(inference.df_residual, (1 - level) / 2))


def _notes(inference: Inference, names: list[str], std_error: Floats) -> list[str]:
    if inference.df_residual <= 0:
        return ["No residual degrees of freedom are left, so there are no standard errors."]
    unknown = [name for name, error in zip(names, std_error, strict=True) if np.isnan(error)]
    return [f"These rows cannot give a standard error for {list_names(unknown)}."] * bool(unknown)


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def summarise(
    inference: Inference,
    schema: Schema,
    target: int,
    level: float,
    cov: str,
    rows: Rows | None,
    coef: Floats | None = None,
) -> Summary:
    """`coef` takes the place of the exact solution."""
    sums, n = inference.sums, schema.features
    df, rank, first = inference.df_residual, inference.solution.rank, 1 - inference.fit_intercept
    variance, total = inference.residual_variance[target], sums.squares[0, n + target]
    unexplained = np.minimum(inference.rss[target] / total, 1) if total > 0 else np.nan
    if rows is None:
        variances = variance * inference.unit_variances()
        f = (1 - unexplained) * total / rank / variance if rank else np.nan
    else:
        variances, f = inference.sandwich(rows, target, int(cov[2]))
    coef = inference.solution.theta[target, first:].copy() if coef is None else coef
    std_error = sums.units.like_theta_out(np.sqrt(variances), target)[first:]
    t, margin = coef / std_error, _critical_t(inference, level) * std_error
    names = ["intercept", *schema.names()][first:]
    of_target = f" of {schema.target_labels[target]}" if schema.target_labels else ""
    residual_sd = sums.units.targets_out(np.sqrt(inference.residual_variance))[target]
    return Summary(
        names=names,
        coef=coef,
        std_error=std_error,
        t=t,
        p=2 * special.stdtr(df, -abs(t)),
        ci_low=coef - margin,
        ci_high=coef + margin,
        r2=float(1 - unexplained),
        adj_r2=float(1 - unexplained * (df + rank) / df) if df > 0 else np.nan,
        f=float(f),
        f_p=float(special.fdtrc(rank, df, f)),
        residual_sd=float(sums.units.root_weight_out(residual_sd)),
        n_obs=sums.n_rows,
        df_residual=df,
        condition_number=inference.condition_number(),
        _title=f"Linear regression{of_target}, with {cov} standard errors",
        _level=level,
        _centred=inference.fit_intercept,
        _notes=_notes(inference, names, std_error),
    )


def interval_margins(inference: Inference, rows: Rows, level: float, new_row: bool) -> Floats:
    """Half the width of each interval. A new row has a residual of its own, at a weight of 1."""
    units = inference.sums.units
    spread = units.targets_out(np.sqrt(inference.residual_variance))
    spread *= _critical_t(inference, level)
    margins = np.empty((rows.count, len(spread)))
    for start, leverage in inference.leverages(rows):
        reach = np.hypot(np.sqrt(leverage), units.root_weight_out(float(new_row)))
        margins[start : start + len(reach)] = np.outer(reach, spread)
    return margins
