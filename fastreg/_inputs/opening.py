"""From whatever the caller passed to a source of rows."""

from typing import Any

from fastreg._inputs.checks import is_dask, to_features, to_rows
from fastreg._inputs.rows import Rows
from fastreg._inputs.source import NumberedSource


def to_source(X: Any, y: Any, sample_weight: Any, *, allow_empty: bool = False) -> NumberedSource:
    if not is_dask(X):
        return to_rows(X, y, sample_weight, allow_empty=allow_empty)
    from fastreg._inputs.distributed import DaskSource

    return DaskSource(X, y, sample_weight)


def to_feature_source(X: Any) -> NumberedSource:
    return to_source(X, None, None) if is_dask(X) else Rows(to_features(X))
