"""The mean of a series of estimates, with errors that allow for their autocorrelation."""

import numpy as np
from scipy import special

from fastreg._backends.protocol import Backend
from fastreg._backends.selection import select_backend
from fastreg._base.types import Array, Floats
from fastreg._exceptions import RankWarning, warn
from fastreg._inference.correlated import bartlett_products
from fastreg._inference.wald import Correlation, wald_test
from fastreg._report.summarising import tests_of
from fastreg._report.summary import Summary


def _overall_f(mean: Floats, std_error: Floats, correlation: Floats, backend: Backend) -> float:
    if not (len(mean) and np.isfinite(correlation).all()):
        return np.nan
    identity = np.eye(len(mean))
    return wald_test(
        identity, 0 * mean, mean, std_error, Correlation(identity, correlation), backend
    ).f


@np.errstate(divide="ignore", invalid="ignore")
def summarise_average(
    theta: Floats,
    names: list[str],
    has_intercept: bool,
    n_obs: Array,
    r2: Floats | None,
    lags: int,
    level: float,
) -> Summary:
    """Summarise the mean of some estimates, which come in the order of time."""
    is_whole: Array = np.asarray(np.isfinite(theta).all(axis=1))
    if not (count := int(is_whole.sum())):
        raise ValueError("no group has all of its coefficients, so there is nothing to average")
    notes = []
    if count < len(theta):
        left_out = (
            f"{len(theta) - count:,} of {len(theta):,} groups lack a coefficient, and are left out"
        )
        warn(f"{left_out} of the mean of every term", RankWarning)
        notes.append(f"{left_out}.")
    backend = select_backend()
    mean = theta[is_whole].mean(axis=0)
    deviations = theta[is_whole] - mean
    scale = abs(deviations).max(axis=0).clip(1e-300)
    # A group that is left out keeps its place, so that lags stay lags.
    products = bartlett_products(deviations / scale, np.flatnonzero(is_whole), lags, backend).hi
    vcov = products / (count * (count - 1.0) or np.nan)
    roots = np.sqrt(vcov.diagonal())
    correlation = vcov / roots / roots[:, None]
    slopes = slice(int(has_intercept), None)
    n_slopes = len(names) - has_intercept
    f = (
        _overall_f(mean[slopes], (roots * scale)[slopes], correlation[slopes, slopes], backend)
        if n_slopes < count
        else np.nan
    )
    return Summary(
        **tests_of(names, mean, roots * scale, correlation, count - 1, level),
        r2=np.nan if r2 is None else float(r2[is_whole].mean()),
        adj_r2=np.nan,
        f=float(f),
        f_p=float(special.fdtrc(n_slopes, count - 1, f)),
        residual_sd=np.nan,
        n_obs=int(n_obs[is_whole].sum()),
        df_residual=count - 1,
        condition_number=np.nan,
        _title=f"Mean of {count:,} fits, with Newey-West standard errors ({lags} lags)",
        _covariance=f"Newey-West ({lags} lags)",
        _centred=True,
        _notes=notes,
    )
