"""The mean of a series of estimates, with errors that allow for their autocorrelation."""

from typing import NamedTuple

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


class Series(NamedTuple):
    """Some fits, in the order of time."""

    theta: Floats
    places: Array
    period: int  # The places in one step.
    n_obs: Array
    r2: Floats | None


@np.errstate(divide="ignore", invalid="ignore")
def summarise_average(
    series: Series, names: list[str], has_intercept: bool, lags: int, level: float
) -> Summary:
    """Summarise the mean of each term, over the fits that determine it."""
    theta, places, period, n_obs, r2 = series
    is_known = np.isfinite(theta)
    is_used: Array = np.asarray(is_known.any(axis=1))
    counts = is_known.sum(axis=0)
    if not is_used.any():
        raise ValueError("no group has any of its coefficients, so there is nothing to average")
    notes = []
    if lacking := np.count_nonzero(~np.asarray(is_known.all(axis=1))):
        left_out = f"{lacking:,} of {len(theta):,} groups lack a coefficient, and are left out"
        warn(f"{left_out} of that term's mean", RankWarning)
        notes.append(f"{left_out} of that term's mean, whose tests then have less freedom.")
    backend = select_backend()
    mean = np.where(is_known, theta, 0).sum(axis=0) / counts
    deviations = np.where(is_known, theta - mean, 0)
    scale = abs(deviations).max(axis=0).clip(1e-300)
    products = bartlett_products(deviations / scale, places, (lags + 1) * period - 1, backend).hi
    sizes = np.sqrt(np.where(counts > 1, counts * (counts - 1.0), np.nan))
    vcov = products / sizes / sizes[:, None]
    count = int(counts[counts > 1].min(initial=is_used.sum()))
    roots = np.sqrt(vcov.diagonal())
    correlation = vcov / roots / roots[:, None]
    slopes = slice(int(has_intercept), None)
    n_slopes = len(names) - has_intercept
    f = (
        _overall_f(mean[slopes], (roots * scale)[slopes], correlation[slopes, slopes], backend)
        if n_slopes < count
        else np.nan
    )
    tests = tests_of(names, mean, roots * scale, correlation, counts - 1, level)
    tests["_df"] = count - 1  # Joint tests have the least freedom that any term has.
    return Summary(
        **tests,
        r2=np.nan if r2 is None else float(r2[is_used].mean()),
        adj_r2=np.nan,
        f=float(f),
        f_p=float(special.fdtrc(n_slopes, count - 1, f)),
        residual_sd=np.nan,
        n_obs=int(n_obs[is_used].sum()),
        df_residual=count - 1,
        condition_number=np.nan,
        _title=f"Mean of {is_used.sum():,} fits, with Newey-West standard errors ({lags} lags)",
        _covariance=f"Newey-West ({lags} lags)",
        _centred=True,
        _notes=notes,
    )
