"""Arrow's arrays as NumPy's."""

from typing import Any

import numpy as np
import pyarrow as pa

from fastreg._base.types import Array
from fastreg.tables._cells.dates import days_of


def is_text(kind: Any) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    types = pa.types
    return types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)


def in_one_piece(cells: Any) -> Any:
    """And in a type that Arrow's functions take."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    is_unusual = pa.types.is_string_view(cells.type) or pa.types.is_null(cells.type)
    return cells.cast(pa.string()) if is_unusual else cells


def decoded(cells: Any) -> Any:
    cells = in_one_piece(cells)
    if not pa.types.is_dictionary(cells.type):
        return cells
    return in_one_piece(cells.dictionary).take(cells.indices)


def stored_values(cells: Any) -> tuple[Array, Array | None]:
    """And which are null, unless they are NaN. Types stay: they say how far values were rounded."""
    if pa.types.is_temporal(cells.type):
        return days_of(cells), None
    cells = cells.cast(pa.float64()) if pa.types.is_decimal(cells.type) else cells
    if not cells.null_count or pa.types.is_floating(cells.type):
        return cells.to_numpy(zero_copy_only=False), None
    filled = cells.fill_null(pa.scalar(0).cast(cells.type))
    return filled.to_numpy(zero_copy_only=False), cells.is_null().to_numpy(zero_copy_only=False)


def are_among(values: Array, listed: list[float]) -> Array:
    """As their own type would round each of those."""
    return np.isin(values, np.array(listed, values.dtype if values.dtype.kind == "f" else None))
