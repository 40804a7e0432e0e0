"""Data frames and series as X, y or weights. Numeric columns are viewed, not copied."""

from collections import Counter
from typing import Any

import numpy as np

from fastreg._backends.blocks import SPLIT
from fastreg._backends.selection import select_backend
from fastreg._base import thresholds
from fastreg._base.text import list_names
from fastreg._base.types import Array
from fastreg._inputs.argument import Argument, Pieces
from fastreg._inputs.arrays import CATEGORIES, TEXT, column_epsilon, from_array
from fastreg._inputs.columns import Column, ColumnRequest, Numbers
from fastreg._inputs.conversion import to_split, with_nans
from fastreg._inputs.decoding import decode, library_of, open_frame


def _is_numeric(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _is_one_block(frame: Any) -> bool:
    """Return whether a pandas frame is one NumPy array, which is far quicker to take whole."""
    dtypes = set(frame.dtypes.to_numpy())
    if len(dtypes) != 1 or not _is_numeric(dtypes.pop()):
        return False
    if len(frame) * len(frame.columns) <= thresholds.COPIED_FRAME_VALUES:
        return True
    # Converting the first row shows, cheaply, whether converting them all would copy.
    return np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:, 0].to_numpy())


def is_series(value: Any) -> bool:
    library = library_of(value)
    if library == "pandas":
        return getattr(value, "ndim", 0) == 1
    return bool(library) and hasattr(value, "null_count") and not hasattr(type(value), "columns")


def _holds_vectors(column: Any) -> bool:
    """Return whether a column holds lists of one size, such as embeddings."""
    kind = column.type if library_of(column) == "pyarrow" else column.dtype
    return not isinstance(kind, np.dtype) and str(kind).startswith(("fixed_size_list", "Array("))


def _matrix_of(name: str, chunk: Any) -> Array:
    """Return a row for each list, in place unless some value is null."""
    if chunk.null_count() if library_of(chunk) == "polars" else chunk.null_count:
        raise ValueError(f"{name} has a missing value in place of a list; drop or fill it")
    if library_of(chunk) == "polars":
        return chunk.to_numpy()
    return chunk.flatten().to_numpy(zero_copy_only=False).reshape(len(chunk), chunk.type.list_size)


def _from_vectors(name: str, column: Any) -> Argument:
    index = None
    if library_of(column) == "pandas":
        index = column.index
        column = column.array.__arrow_array__()
    chunks = _chunks_of(column)
    pieces = [
        _matrix_of(name, chunk) for chunk in [each for each in chunks if len(each)] or chunks[:1]
    ]
    first = from_array(name, pieces[0])
    return first._replace(
        parts=[pieces[0] if len(pieces) == 1 else Pieces(pieces)], pandas_index=index
    )


def from_frame(name: str, value: Any) -> Argument | None:
    """Return None if `value` is no frame or series."""
    if library_of(value) == "narwhals":
        value = value.to_native()
    if is_series(value) and _holds_vectors(value):
        return _from_vectors(name, value)
    if is_series(value):
        label = getattr(value, "name", None)
        index = value.index if hasattr(value, "iloc") else None
        return _with_columns(Argument(name, [], [], 1, (label,) if label else None, index), [value])
    if (frame := open_frame(value, name)) is None:
        return None
    if len(set(frame.names)) < len(frame.names):
        repeats = [label for label, count in Counter(frame.names).items() if count > 1]
        raise ValueError(f"{name} has columns that share a name: {list_names(repeats)}")
    argument = Argument(name, [], [], 2, tuple(frame.names), frame.index)
    if not frame.names:
        return argument._replace(parts=[np.empty((frame.n_rows, 0))])
    if len(frame.names) == 1 and _holds_vectors(frame.take(0)):
        return _from_vectors(name, frame.take(0))
    if frame.index is not None and _is_one_block(value):
        whole = from_array(name, value.to_numpy())
        return argument._replace(parts=whole.parts, epsilon=whole.epsilon)
    return _with_columns(argument, list(map(frame.take, range(len(frame.names)))))


def _with_columns(argument: Argument, columns: list[Any]) -> Argument:
    for index, column in enumerate(columns):
        pieces, epsilon = _pieces(argument, index, column)
        matrices = [piece[:, None] for piece in pieces if len(piece)] or [np.empty((0, 1))]
        argument.parts.append(matrices[0] if len(matrices) == 1 else Pieces(matrices))
        argument.epsilon.append(epsilon)
    return argument


def _chunks_of(column: Any) -> list[Any]:
    if library_of(column) == "polars":
        return column.get_chunks() or [column]
    return getattr(column, "chunks", None) or [column]


def _pieces(argument: Argument, index: int, column: Any) -> tuple[list[Array], float]:
    """Return a column's chunks with NaN for its nulls, and the precision of its values."""
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype):
        values = column.to_numpy()
        return [values], column_epsilon(argument, index, values)
    if str(dtype).startswith("Sparse"):
        raise TypeError(f"{argument.name} has sparse columns, but dense data is required")
    request = ColumnRequest(
        str(argument.labels[index]) if argument.labels else argument.name, select_backend(), True
    )
    pieces = []
    epsilon = 0.0
    for chunk in _chunks_of(column):
        values, nulls = _numbers_in(argument, index, decode(chunk, request))
        epsilon = max(epsilon, column_epsilon(argument, index, values))
        pieces.append(values if nulls is None else with_nans(values, nulls))
    if any(piece.dtype == SPLIT for piece in pieces):
        pieces = list(map(to_split, pieces))
    return pieces, epsilon


def _numbers_in(argument: Argument, index: int, column: Column) -> tuple[Array, Array | None]:
    if isinstance(column, Numbers):
        return column.values, column.nulls
    values = column.values
    if values.declared or (values.is_text and len(column)):
        held = CATEGORIES if values.declared else TEXT
        raise TypeError(f"{argument.name}, from {argument.locate(0, index)} on, holds {held}")
    # Decimals and very long integers are objects, which lose no digit.
    return np.append(values.array, 0)[column.codes], column.missing()
