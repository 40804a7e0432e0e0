"""Labels that are given beside arrays, such as groups or clusters, become `Levels`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._inputs.checks import check_index, coordinate_of
from fastreg._inputs.columns import Order
from fastreg._inputs.decoding import decode_levels, library_of, open_frame
from fastreg._inputs.frames import is_series
from fastreg._inputs.rows import Labels, Rows
from fastreg._levels.levels import Levels


class LabelColumns(NamedTuple):
    """One argument's columns, as the caller gave them."""

    columns: list[Any]
    names: list[str | None]
    pandas_index: Any = None
    orders: Sequence[Order | None] = ()


def _name_of(series: Any) -> str | None:
    name = getattr(series, "name", None)
    return str(name) if name else None


def _of_array(labels: Any) -> LabelColumns:
    array = labels if isinstance(labels, np.ndarray) else np.asarray(labels)
    # NumPy turns numbers beside text into text, and rounds long integers beside floats.
    is_lossy = array.dtype.kind in "US" or (array.dtype.kind == "f" and (abs(array) >= 2**53).any())
    if isinstance(labels, list | tuple) and is_lossy:
        array = np.array(labels, object)
    if array.dtype.names:
        return LabelColumns([array[field] for field in array.dtype.names], list(array.dtype.names))
    if array.ndim == 2:
        return LabelColumns(list(array.T), [None] * array.shape[1], coordinate_of(labels))
    return LabelColumns([array] if array.ndim == 1 else [], [None], coordinate_of(labels))


def _is_list_of_columns(labels: Any, count: int) -> bool:
    if not (isinstance(labels, list | tuple) and labels):
        return False
    if all(getattr(each, "shape", None) == (count,) for each in labels[:8]):
        return True
    return len(labels) != count and np.shape(labels[0]) == (count,)


def _taken_apart(name: str, labels: Any, count: int) -> LabelColumns:
    if isinstance(labels, dict):
        parts = [label_columns(name, each, count) for each in labels.values()]
        return LabelColumns([part.columns[0] for part in parts], list(map(str, labels)))
    if _is_list_of_columns(labels, count):
        parts = [label_columns(name, each, count) for each in labels]
        columns = [part.columns[0] for part in parts]
        return LabelColumns(columns, [part.names[0] for part in parts], parts[0].pandas_index)
    if library_of(labels) == "narwhals":
        labels = labels.to_native()
    if library_of(labels) == "pandas" and getattr(labels, "nlevels", 1) > 1:
        return _taken_apart(name, labels.to_frame(index=False), count)._replace(pandas_index=None)
    if is_series(labels):
        return LabelColumns(
            [labels], [_name_of(labels)], labels.index if hasattr(labels, "iloc") else None
        )
    if frame := open_frame(labels, name):
        places = range(len(frame.names))
        names = [str(each) if each else None for each in frame.names]
        return LabelColumns(
            list(map(frame.take, places)), names, frame.index, list(map(frame.order, places))
        )
    return _of_array(labels)


def label_columns(name: str, labels: Any, count: int) -> LabelColumns:
    found = _taken_apart(name, labels, count)
    if not found.columns or any(len(column) != count for column in found.columns):
        raise ValueError(
            f"{name} must have a label, or a row of labels, for each of the {count} rows"
        )
    return found


def decode_labels(
    name: str, labels: Any, rows: Rows, backend: Backend
) -> tuple[list[Levels], list[str | None]]:
    """Return the levels of each column of one argument, and the columns' names."""
    if isinstance(labels, Levels):
        return [labels], [None] * len(labels.columns)
    given = label_columns(name, labels, rows.count)
    check_index(name, given.pandas_index, rows)
    orders = given.orders or [None] * len(given.columns)
    pairs = zip(given.columns, orders, strict=True)
    return [decode_levels(column, name, backend, order) for column, order in pairs], given.names


def refuse_missing(name: str, levels: Levels, remedy: str = "drop or fill it") -> None:
    if (missing := levels.missing()) is not None:
        raise ValueError(f"{name} has a missing value at row {missing.argmax()}; {remedy}")


def _complete_levels(name: str, labels: Any, rows: Rows, backend: Backend) -> list[Levels]:
    if isinstance(labels, Levels):
        return [labels]
    found = decode_labels(name, labels, rows, backend)[0]
    for levels in found:
        refuse_missing(name, levels)
    return found


def _only_column(name: str, labels: Any, rows: Rows, backend: Backend) -> Levels | None:
    if labels is None:
        return None
    found = _complete_levels(name, labels, rows, backend)
    if len(found) > 1:
        raise ValueError(f"{name} must be one column, but it has {len(found)}")
    return found[0]


def weighted_rows_and_labels(rows: Rows, backend: Backend) -> tuple[Rows, Labels]:
    """Return the rows that have weight, and the levels of their clusters, unit and time."""
    given = rows.labels
    labels = Labels(
        clusters=tuple(
            levels
            for each in given.clusters
            for levels in _complete_levels("cluster", each, rows, backend)
        ),
        unit=_only_column("unit", given.unit, rows, backend),
        time=_only_column("time", given.time, rows, backend),
    )
    if not rows.weights or (weights := rows.weight_vector()).all():
        return rows, labels
    kept = np.flatnonzero(weights)
    return rows.select(kept), labels.map(lambda levels: levels.take(kept))
