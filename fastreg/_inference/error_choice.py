"""The options that choose a covariance, checked once for arrays and for tables."""

from typing import Any, NamedTuple

from fastreg._base import options
from fastreg._inference.correlated import MAX_WAYS
from fastreg._inputs.rows import NO_LABELS, Labels
from fastreg._levels.calendars import Calendar, checked_step

COVARIANCES = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster", "CR2", "CR3", "HAC", "DK")
# Beyond this, places in a panel could overflow.
MAX_LAGS = 10**9
_OTHER_NAMES = {name.lower(): name for name in COVARIANCES}
_OTHER_NAMES |= dict.fromkeys(["robust", "hetero", "white"], "HC1")
_OTHER_NAMES |= {"iid": "classical", "nonrobust": "classical", "nw": "HAC", "clustered": "cluster"}


class ErrorChoice(NamedTuple):
    cov: str = "classical"
    lags: int | None = None
    labels: Labels = NO_LABELS  # The clusters, unit and time, or the names of their columns.
    step: Calendar | None = None  # It is found from the times if it is not given.


def choose_errors(
    cov: Any, clusters: list[Any], lags: Any, time: Any, unit: Any, step: Any = None
) -> ErrorChoice:
    if cov is None:
        cov = "cluster" if clusters else "classical"
    if isinstance(cov, str) and (meant := _OTHER_NAMES.get(cov.lower())) and cov not in COVARIANCES:
        raise ValueError(f"cov={cov!r} is not one of {', '.join(COVARIANCES)}; write cov={meant!r}")
    options.choice("cov", cov, COVARIANCES)
    if cov in ("CR2", "CR3") and len(clusters) != 1:
        raise ValueError(f"cov={cov!r} needs cluster, with just one column")
    if clusters and cov not in ("cluster", "CR2", "CR3"):
        raise ValueError(
            f"cluster goes with cov='cluster', 'CR2' or 'CR3', and here cov is {cov!r}"
        )
    if cov == "cluster" and not clusters:
        raise ValueError("cov='cluster' needs cluster")
    if len(clusters) > MAX_WAYS:
        raise ValueError(f"cluster has {len(clusters)} columns, and the limit is {MAX_WAYS}")
    if cov not in ("HAC", "DK"):
        for name, value in {"lags": lags, "time": time, "unit": unit, "step": step}.items():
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
    if time is None and (cov == "DK" or step is not None):
        option = "cov='DK'" if cov == "DK" else "step"
        raise ValueError(f"{option} needs time, which gives each row's period")
    labels = Labels(unit=unit if cov == "HAC" else None, time=time)
    return ErrorChoice(cov, lags, labels, checked_step(step))
