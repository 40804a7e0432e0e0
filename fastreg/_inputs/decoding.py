"""From a column in any library's form to the one typed form. Only that library is imported."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._inputs.array_columns import as_flat_array, from_array_like
from fastreg._inputs.columns import Column, ColumnRequest, Order, as_levels
from fastreg._levels.levels import Levels, levels_of
from fastreg._levels.values import Values


def library_of(value: Any) -> str:
    """Return the package that a value's class, or a class that it extends, is from."""
    for cls in type(value).__mro__:
        package = cls.__module__.partition(".")[0]
        if package in ("pandas", "polars", "pyarrow", "narwhals"):
            return package
    return ""


def decode(data: Any, request: ColumnRequest, order: Order | None = None) -> Column:
    """Decode a column. `order` is what an Arrow table's schema says of it."""
    if isinstance(data, Levels):
        return data
    library = library_of(data)
    if library == "narwhals":
        return decode(data.to_native(), request)
    if library == "pandas" and hasattr(data, "dtype") and getattr(data, "ndim", 0) == 1:
        from fastreg._inputs.pandas_columns import from_pandas_column

        return from_pandas_column(data, request)
    if library == "polars" and hasattr(data, "dtype"):
        from fastreg._inputs.polars_columns import from_polars

        return from_polars(data, request)
    if library == "pyarrow" and hasattr(data, "null_count"):
        from fastreg._inputs.arrow_columns import from_arrow

        return from_arrow(data, request, order)
    return from_array_like(data, request)


def decode_levels(data: Any, name: str, backend: Backend, order: Order | None = None) -> Levels:
    """Decode a column of labels. Python's objects stay as they are, to be given back as keys."""
    if isinstance(data, list | tuple) or getattr(data, "dtype", None) == np.dtype(object):
        array, nulls = as_flat_array(data, name)
        return levels_of(Values(array), backend, nulls)
    return as_levels(decode(data, ColumnRequest(name, backend, True), order), backend)


class NamedColumns:
    """A data frame of any library, whose columns are taken one at a time by their places."""

    def __init__(self, frame: Any, names: list[Any], take: Callable[[int], Any]) -> None:
        self.names = names
        self.take = take
        self.n_rows = len(frame)
        self.index = frame.index if library_of(frame) == "pandas" else None
        self._orders: dict[str, Order] = {}
        self.stored_index: set[str] = set()  # The names of any columns that hold an index.
        if library_of(frame) == "pyarrow":
            from fastreg._inputs.arrow_columns import orders_in, stored_index

            self._orders = orders_in(frame.schema)
            self.stored_index = stored_index(frame.schema)

    def order(self, place: int) -> Order | None:
        return self._orders.get(self.names[place])


def open_frame(data: Any, name: str = "data") -> NamedColumns | None:
    """Return the columns of a frame that is in memory, or None if this is no such frame."""
    library = library_of(data)
    if library == "narwhals":
        return open_frame(data.to_native(), name)
    if library == "pandas" and getattr(data, "ndim", 0) == 2:
        names = data.columns.tolist()
        if data.columns.is_unique:
            return NamedColumns(data, names, lambda place: data[names[place]])
        return NamedColumns(data, names, lambda place: data.iloc[:, place])
    if library == "polars" and hasattr(data, "to_series"):
        return NamedColumns(data, data.columns, data.to_series)
    if library == "pyarrow" and hasattr(data, "column_names"):
        return NamedColumns(data, data.column_names, data.column)
    if (
        library in ("", "polars")
        and hasattr(type(data), "columns")
        and not hasattr(data, "__dask_graph__")
    ):
        return _through_narwhals(data, name)
    return None


def _through_narwhals(data: Any, name: str) -> NamedColumns | None:
    import narwhals.stable.v2 as nw

    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy frame; collect it first")
    if not isinstance(frame, nw.DataFrame):
        return None
    return NamedColumns(frame, frame.columns, lambda place: frame[:, place].to_arrow())
