"""The options that choose a covariance, checked once for arrays and for tables."""

from typing import Any, NamedTuple

from fastreg._base import options
from fastreg._inference.correlated import MAX_WAYS
from fastreg._inputs.rows import NO_LABELS, Labels

COVARIANCES = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster", "CR3", "HAC", "DK")
# Beyond this, places in a panel could overflow.
MAX_LAGS = 10**9


class ErrorChoice(NamedTuple):
    cov: str = "classical"
    lags: int | None = None
    labels: Labels = NO_LABELS  # The clusters, unit and time, or the names of their columns.


def choose_errors(cov: Any, clusters: list[Any], lags: Any, time: Any, unit: Any) -> ErrorChoice:
    if cov is None:
        cov = "cluster" if clusters else "classical"
    options.choice("cov", cov, COVARIANCES)
    if cov == "CR3" and len(clusters) != 1:
        raise ValueError("cov='CR3' needs cluster, with just one column")
    if clusters and cov not in ("cluster", "CR3"):
        raise ValueError(f"cluster goes with cov='cluster' or cov='CR3', and here cov is {cov!r}")
    if cov == "cluster" and not clusters:
        raise ValueError("cov='cluster' needs cluster")
    if len(clusters) > MAX_WAYS:
        raise ValueError(f"cluster has {len(clusters)} columns, and the limit is {MAX_WAYS}")
    if cov not in ("HAC", "DK"):
        for name, value in {"lags": lags, "time": time, "unit": unit}.items():
            if value is not None:
                terms = "" if name == "lags" else ", or with lagged terms"
                raise ValueError(
                    f"{name} goes with cov='HAC' or cov='DK'{terms}, and here cov is {cov!r}"
                )
        return ErrorChoice(cov, None, Labels(clusters=tuple(clusters)))
    if lags is not None and (lags := options.integer("lags", lags, 0)) > MAX_LAGS:
        raise ValueError(f"lags must be at most {MAX_LAGS:,}")
    if time is None and unit is not None:
        raise ValueError("unit needs time, to order each unit's rows")
    return ErrorChoice(cov, lags, Labels(unit=unit if cov == "HAC" else None, time=time))
