"""Data frames and series, through narwhals. Numeric columns are viewed, not copied."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastreg._base.types import Array
from fastreg._inputs.argument import Argument, Pieces
from fastreg._inputs.arrays import CATEGORIES, DATES, TEXT, column_epsilon


def as_narwhals(name: str, value: Any) -> Any:
    """A narwhals frame or series, or else `value` as it is."""
    if type(value).__module__.startswith("pyarrow"):
        value = _as_arrow_table_or_column(value)
    elif type(value).__module__.startswith("narwhals"):  # perhaps of another of its versions
        value = value.to_native()
    try:
        data = nw.from_native(value, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"{name} has columns that share a name: {error}") from None
    if isinstance(data, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy frame; collect it first")
    return data


def from_frame(name: str, value: Any) -> Argument | None:
    """None if `value` is no frame or series."""
    data = as_narwhals(name, value)
    columns: list[Any]
    labels: tuple[Any, ...] | None
    if isinstance(data, nw.DataFrame):
        columns = list(data.iter_columns())
        labels = tuple(data.columns)
        ndim = 2
    elif isinstance(data, nw.Series):
        columns = [data]
        labels = (data.name,) if data.name else None
        ndim = 1
    else:
        return None
    argument = Argument(name, [], [], ndim, labels, nw.maybe_get_index(data))
    for index, column in enumerate(columns):
        pieces = _pieces(argument, index, column)
        epsilon = 0.0
        first_row = 0
        for piece in pieces:
            epsilon = max(epsilon, column_epsilon(argument, index, piece[:, 0], first_row))
            first_row += len(piece)
        argument.parts.append(pieces[0] if len(pieces) == 1 else Pieces(pieces))
        argument.epsilon.append(epsilon)
    return argument if columns else argument._replace(parts=[np.empty((len(data), 0))])


def _as_arrow_table_or_column(value: Any) -> Any:
    import pyarrow as pa

    if isinstance(value, pa.Array):
        return pa.chunked_array([value])
    return pa.table(value) if isinstance(value, pa.RecordBatch) else value


def _pieces(argument: Argument, index: int, column: nw.Series[Any]) -> list[Array]:
    """Nulls come out as NaN or None, and are reported as those are."""
    native = column.to_native()
    if isinstance(stored := getattr(native, "dtype", None), np.dtype) and stored.kind in "biuf":
        return [native.to_numpy()[:, None]]
    dtype = column.dtype
    if not (dtype.is_numeric() or dtype in (nw.Boolean, nw.Object, nw.Unknown)):
        # pandas calls a column of objects text if its first values are.
        if stored is not np.dtype(object):
            is_categorical = dtype == nw.Categorical or dtype == nw.Enum
            held = DATES if dtype.is_temporal() else CATEGORIES if is_categorical else TEXT
            raise TypeError(f"{argument.name}, from {argument.locate(0, index)} on, holds {held}")
    elif str(stored).startswith("Sparse"):
        raise TypeError(f"{argument.name} has sparse columns, but dense data is required")
    if dtype in (nw.Int128, nw.UInt128):
        pieces = [np.array(column.to_list(), object)]
    elif column.implementation.is_polars():
        pieces = [chunk.to_numpy() for chunk in native.get_chunks()]
    elif column.implementation.is_pyarrow():
        pieces = [chunk.to_numpy(zero_copy_only=False) for chunk in native.chunks]
    else:
        pieces = [column.to_numpy()]
    return [piece[:, None] for piece in pieces if len(piece)] or [np.empty((0, 1))]
