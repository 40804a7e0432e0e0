"""The mean of a series of estimates, with errors that allow for their autocorrelation."""

import numpy as np
from scipy import special

from fastreg._base.types import Array, Floats
from fastreg._inference.statistics import tests_of
from fastreg._summary import Summary


def bartlett_sum(series: Floats, lags: int) -> Floats:
    """Γ₀ + Σ (1 − l/(lags + 1))(Γₗ + Γₗᵀ), where Γₗ sums the products of rows l apart."""
    total = series.T @ series
    for lag in range(1, min(lags, len(series) - 1) + 1):
        products = series[lag:].T @ series[:-lag]
        total += (1 - lag / (lags + 1)) * (products + products.T)
    return total


@np.errstate(divide="ignore", invalid="ignore")
def summarise_average(
    theta: Floats, names: list[str], n_obs: Array, r2: Floats | None, lags: int, level: float
) -> Summary:
    is_whole: Array = np.asarray(np.isfinite(theta).all(axis=1))
    if not (count := int(is_whole.sum())):
        raise ValueError("no group has all of its coefficients, so there is nothing to average")
    mean = theta[is_whole].mean(axis=0)
    # A group that is left out keeps its place, so that lags stay lags.
    deviations = np.where(is_whole[:, None], theta - mean, 0)
    scale = abs(deviations).max(axis=0).clip(1e-300)
    vcov = bartlett_sum(deviations / scale, lags) / (count * (count - 1.0) or np.nan)
    roots = np.sqrt(vcov.diagonal())
    slopes = slice(names[:1] == ["intercept"], None)
    correlation = vcov / roots / roots[:, None]
    t = (mean / scale / roots)[slopes]
    is_testable = 0 < len(t) < count and np.isfinite(correlation[slopes, slopes]).all()
    f = t @ np.linalg.pinv(correlation[slopes, slopes]) @ t / len(t) if is_testable else np.nan
    left_out = (
        f"{len(theta) - count:,} of {len(theta):,} groups lack a coefficient, and are left out."
    )
    return Summary(
        **tests_of(names, mean, roots * scale, correlation, count - 1, level),
        r2=np.nan if r2 is None else float(r2[is_whole].mean()),
        adj_r2=np.nan,
        f=float(f),
        f_p=float(special.fdtrc(len(t), count - 1, f)),
        residual_sd=np.nan,
        n_obs=int(n_obs[is_whole].sum()),
        df_residual=count - 1,
        condition_number=np.nan,
        _title=f"Mean of {count:,} fits, with Newey-West standard errors ({lags} lags)",
        _centred=True,
        _notes=[left_out] * (count < len(theta)),
    )
