"""The options that choose a covariance, checked once for arrays and for tables."""

from typing import Any, NamedTuple

from fastreg._base import options
from fastreg._inference.correlated import MAX_WAYS, Clustered, Lagged
from fastreg._inference.covariance import Covariance, Heteroscedastic

KINDS = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC", "DK")
# Beyond this, places in a panel could overflow.
MAX_LAGS = 10**9


class ErrorChoice(NamedTuple):
    cov: str
    lags: int | None
    labels: list[Any]  # the clusters; or else any unit, and then any time

    def covariance(
        self, n_rows: int, names: list[str] | None = None, nested: int = 0
    ) -> Covariance | None:
        """None for classical errors."""
        if self.cov == "cluster":
            return Clustered(len(self.labels), names, nested)
        if self.cov in ("HAC", "DK"):
            return Lagged(self.cov, self.lags, ["unit", "time"][2 - len(self.labels) :], n_rows)
        return None if self.cov == "classical" else Heteroscedastic(self.cov)


def choose_errors(cov: Any, clusters: list[Any], lags: Any, time: Any, unit: Any) -> ErrorChoice:
    cov = options.choice(
        "cov", ("cluster" if clusters else "classical") if cov is None else cov, KINDS
    )
    if (cov == "cluster") != bool(clusters):
        raise ValueError(
            f"cluster goes with cov='cluster', and here cov is {cov!r}"
            if clusters
            else "cov='cluster' needs cluster"
        )
    if len(clusters) > MAX_WAYS:
        raise ValueError(f"cluster has {len(clusters)} columns, and the limit is {MAX_WAYS}")
    if cov not in ("HAC", "DK"):
        for name, value in {"lags": lags, "time": time, "unit": unit}.items():
            if value is not None:
                raise ValueError(f"{name} goes with cov='HAC' or cov='DK', and here cov is {cov!r}")
        return ErrorChoice(cov, None, clusters)
    if lags is not None and (lags := options.integer("lags", lags, 0)) > MAX_LAGS:
        raise ValueError(f"lags must be at most {MAX_LAGS:,}")
    if time is None and unit is not None:
        raise ValueError("unit needs time, to order each unit's rows")
    given = [unit if cov == "HAC" else None, time]
    return ErrorChoice(cov, lags, [labels for labels in given if labels is not None])
