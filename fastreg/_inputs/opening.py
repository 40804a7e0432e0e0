"""From whatever the caller passed to a source of rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastreg._inputs.checks import check_coordinates, is_dask, to_features, to_rows, unwrapped
from fastreg._inputs.rows import NO_LABELS, Labels, NumberedSource, Rows
from fastreg._inputs.source import Source
from fastreg._inputs.stored_arrays import StoredSource, is_worth_streaming


def to_source(
    X: Any, y: Any, sample_weight: Any, labels: Labels = NO_LABELS, *, allow_empty: bool = False
) -> NumberedSource:
    """Return a source of rows, each part of which has its own rows of the `labels`."""
    if type(X) is not np.ndarray:
        if y is not None and is_worth_streaming(X):
            return StoredSource(X, y, sample_weight, labels)
        if is_dask(X):
            from fastreg._inputs.distributed import DaskSource

            check_coordinates(X, y, sample_weight, *labels.columns())
            return DaskSource(
                unwrapped(X), unwrapped(y), unwrapped(sample_weight), labels.map(unwrapped)
            )
    if labels is not NO_LABELS and any(map(is_dask, labels.columns())):
        raise TypeError("the labels are a Dask collection, but X is in memory")
    return to_rows(X, y, sample_weight, labels=labels, allow_empty=allow_empty)


def to_feature_source(X: Any) -> NumberedSource:
    if is_worth_streaming(X):
        return StoredSource(X, None, None)
    return to_source(X, None, None) if is_dask(X) else Rows(to_features(X))


def blank_frame(data: Any) -> Any:
    """Return a pandas frame with no rows and the columns of a distributed one; or None, for other
    data.
    """
    return data._meta if hasattr(type(data), "columns") and is_dask(data) else None


def partitions_of(frame: Any, persists: bool, on_read: Callable[[int], None]) -> Source:
    from fastreg._inputs.distributed import Partitions

    return Partitions(frame, persists, on_read)
