"""What the tables share whose columns have types of their own."""

from contextlib import suppress
from typing import Any

import pyarrow as pa

from fastreg._inputs.arrow_columns import is_bytes, is_scalar_extension, is_text
from fastreg._inputs.columns import CATEGORY, DATE, FLAG, NUMBER
from fastreg._io.formats.table import OTHER, SCALAR, SPAN

# A chunk should stay in cache between its checks and its sums, yet outweigh their fixed costs.
CHUNK_CELLS = 1 << 20


def chunk_rows(width: int) -> int:
    return min(max(CHUNK_CELLS // max(width, 1), 2048), 1 << 17)


def stored_kind_of(kind: Any) -> str | None:
    """Return None for text, which could be anything."""
    types = pa.types
    if types.is_dictionary(kind):
        return CATEGORY
    if is_text(kind) or types.is_null(kind):
        return None
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
        return NUMBER
    if types.is_date(kind) or types.is_timestamp(kind):
        return DATE
    if types.is_duration(kind):
        return SPAN
    if types.is_time(kind) or is_bytes(kind) or is_scalar_extension(kind):
        return SCALAR
    return FLAG if types.is_boolean(kind) else OTHER


def texts_of(cells: Any) -> list[str]:
    return [cell or "" for cell in cells.to_pylist()] if is_text(cells.type) else []


def know_pandas_types(schema: Any) -> bool:
    """Tell Arrow of pandas' periods and intervals, which it would otherwise take for numbers.

    Returns whether the schema has any that it did not know, and so must be read again.
    """
    names = [(field.metadata or {}).get(b"ARROW:extension:name", b"") for field in schema]
    if not any(name.startswith(b"pandas.") for name in names):
        return False
    with suppress(ImportError):
        import pandas as pd

        pa.array(pd.array([], "period[D]"))  # pandas registers its types as it converts one.
    return True
