"""From whatever the caller passed to a source of rows."""

from collections.abc import Callable
from typing import Any

from fastreg._inputs.checks import is_dask, to_features, to_rows
from fastreg._inputs.parts import Parts
from fastreg._inputs.rows import Rows
from fastreg._inputs.source import NumberedSource


def to_source(
    X: Any, y: Any, sample_weight: Any, *labels: Any, allow_empty: bool = False
) -> NumberedSource:
    """Each part's `labels` are its own rows of those that are given here, which may be None."""
    if not is_dask(X):
        if any(map(is_dask, labels)):
            raise TypeError("the labels are a Dask collection, but X is in memory")
        rows = to_rows(X, y, sample_weight, allow_empty=allow_empty)
        rows.labels = labels
        return rows
    from fastreg._inputs.distributed import DaskSource

    return DaskSource(X, y, sample_weight, labels)


def to_feature_source(X: Any) -> NumberedSource:
    return to_source(X, None, None) if is_dask(X) else Rows(to_features(X))


def blank_frame(data: Any) -> Any:
    """A pandas frame with no rows and the columns of a distributed one; or None, for other data."""
    return data._meta if is_dask(data) and hasattr(data, "columns") else None


def partitions_of(frame: Any, on_read: Callable[[int], None]) -> Parts:
    from fastreg._inputs.distributed import Partitions

    return Partitions(frame, on_read)
