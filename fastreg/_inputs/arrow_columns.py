"""Decoding a column that is in Arrow's form, from a table or from a file."""

from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastreg._backends.protocol import Backend
from fastreg._base.types import Array
from fastreg._inputs.array_columns import from_array_like
from fastreg._inputs.columns import (
    Column,
    ColumnRequest,
    Numbers,
    Order,
    as_levels,
    is_out_of_order,
    nearest_to_decimals,
    times_of_day,
)
from fastreg._levels.levels import Levels, categorical, levels_of, levels_of_codes
from fastreg._levels.values import Declared, Values, objects


def is_text(kind: Any) -> bool:
    """Return whether a type is text, or a dictionary of text."""
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    return bool(
        pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)
    )


def is_bytes(kind: Any) -> bool:
    tests = (
        pa.types.is_binary,
        pa.types.is_large_binary,
        pa.types.is_binary_view,
        pa.types.is_fixed_size_binary,
    )
    return any(test(kind) for test in tests)


def without_views(cells: Any) -> Any:
    """Return the cells in a type that Arrow's functions take."""
    if pa.types.is_string_view(cells.type):
        return cells.cast(pa.large_string())
    if pa.types.is_binary_view(cells.type):
        return cells.cast(pa.large_binary())
    return cells


def in_one_piece(cells: Any) -> Any:
    """Return one array, in a type that Arrow's functions take."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    return without_views(cells)


def without_dictionary(cells: Any) -> Any:
    cells = in_one_piece(cells)
    if pa.types.is_dictionary(cells.type):
        return without_views(cells.dictionary).take(cells.indices)
    return cells


def dictionary_of(cells: Any) -> tuple[Any, Array]:
    """Return some values, which may repeat or be null, and each row's place among them or −1."""
    cells = in_one_piece(cells)
    if isinstance(cells.type, pa.BaseExtensionType):
        storage, codes = dictionary_of(cells.storage)
        return cells.type.wrap_array(storage), codes
    if pa.types.is_struct(cells.type) or pa.types.is_float16(
        cells.type
    ):  # Arrow cannot hash these.
        return cells, np.arange(len(cells), dtype=np.int32)
    if not pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_encode()
    return without_views(cells.dictionary), cells.indices.cast(pa.int32()).fill_null(-1).to_numpy()


def sorted_text(distinct: Any, codes: Array, backend: Backend) -> Levels:
    """Return levels from writable codes into distinct texts, which have no nulls and no order."""
    order = pc.sort_indices(distinct).to_numpy()
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    texts = distinct.take(order).to_numpy(zero_copy_only=False)
    return Levels(
        [Values(texts)], backend.recode(codes, ranks) if len(order) else codes, backend=backend
    )


def distinct_cells(cells: Any, backend: Backend) -> tuple[Any, Array]:
    """Return what `dictionary_of` does, on the backend's threads for text and whole numbers."""
    if len(cells) and is_text(cells.type) and not pa.types.is_dictionary(cells.type):
        chunked = without_views(
            cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
        )
        if found := backend.code_text(chunked, len(cells)):
            codes, first_rows = found
            return in_one_piece(chunked.take(first_rows)), codes
    if pa.types.is_integer(cells.type) and not cells.null_count:
        levels = levels_of(Values(in_one_piece(cells).to_numpy()), backend)
        return pa.array(levels.values.array), levels.codes
    distinct, codes = dictionary_of(cells)
    return distinct, codes.copy()


def coded_cells(chunks: list[Any], backend: Backend) -> tuple[Any, Array]:
    """Return some cells that `from_arrow` decodes as it would these, and each row's place there."""
    cells = plainly_stored(pa.chunked_array(chunks))
    if pa.types.is_null(cells.type):
        return pa.nulls(0), np.full(len(cells), -1, np.int32)
    distinct, codes = distinct_cells(cells, backend)
    if pa.types.is_dictionary(cells.type):  # It keeps the order of its categories.
        places = pa.array(np.arange(len(distinct), dtype=np.int32))
        distinct = pa.DictionaryArray.from_arrays(places, distinct, ordered=cells.type.ordered)
    return distinct, codes


def plainly_stored(cells: Any) -> Any:
    """Return the same values, in a type that all of Arrow's functions take."""
    kind = cells.type
    if pa.types.is_run_end_encoded(kind):
        return plainly_stored(pc.run_end_decode(cells))
    if getattr(kind, "extension_name", None) == "arrow.bool8":
        return pc.not_equal(in_one_piece(cells).storage, 0)
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return cells.cast(pa.decimal128(kind.precision, kind.scale))
    return cells


def no_cells(kind: Any, request: ColumnRequest) -> Any:
    """Return an array of this type, with no rows."""
    if pa.types.is_run_end_encoded(kind):
        kind = kind.value_type
    if pa.types.is_union(kind):
        raise request.unusable(kind)
    return pa.nulls(0, kind)


def _of_dictionary(cells: Any, request: ColumnRequest, order: Order) -> Levels:
    chunks = cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]
    if not chunks:
        return as_levels(Numbers(np.empty(0)), request.backend)
    # The chunks' dictionaries may differ, so they are taken one after another.
    dictionaries, codes = zip(*map(dictionary_of, chunks), strict=True)
    if all(each.equals(dictionaries[0]) for each in dictionaries):
        dictionaries = dictionaries[:1]
    else:
        starts = accumulate(map(len, dictionaries), initial=0)
        codes = tuple(
            np.where(own < 0, -1, own + start) for own, start in zip(codes, starts, strict=False)
        )
    decoded = from_arrow(pa.chunked_array(dictionaries), request._replace(as_levels=True))
    return with_order(
        as_levels(decoded, request.backend),
        np.concatenate(codes),
        cells.type,
        order,
        request.backend,
    )


def with_order(
    categories: Levels, codes: Array, kind: Any, order: Order, backend: Backend
) -> Levels:
    """Return the levels of a dictionary's rows, in its own order if that means anything."""
    if order is Order.NONE and not kind.ordered:
        return levels_of_codes(categories, codes, backend)
    is_chosen = order is Order.FROM_PANDAS and is_out_of_order(categories)
    return categorical(
        categories, codes, kind.ordered or is_chosen or order is Order.CHOSEN, backend
    )


def _refuse_infinite_dates(cells: Any, name: str) -> None:
    """Databases write 'infinity' as the greatest integer that a date's type holds."""
    bits = cells.type.bit_width
    ends = pc.min_max(cells.view(pa.int32() if bits == 32 else pa.int64())).as_py().values()
    if any(abs(end or 0) == 2 ** (bits - 1) - 1 for end in ends):
        raise ValueError(f"column {name!r} has a date of infinity; make it null, or a real date")


def _of_numbers(cells: Any, name: str = "") -> Numbers:
    kind = cells.type
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        _refuse_infinite_dates(cells, name)
    if not cells.null_count or pa.types.is_floating(kind) or pa.types.is_temporal(kind):
        values = cells.to_numpy(zero_copy_only=False)
        if pa.types.is_date(kind):
            values = values.astype("datetime64[D]", copy=False)
        return Numbers(values, zone=getattr(kind, "tz", None))
    filled = cells.fill_null(pa.scalar(0).cast(kind)).to_numpy(zero_copy_only=False)
    return Numbers(filled, cells.is_null().to_numpy(zero_copy_only=False))


def _of_decimals(cells: Any) -> Numbers:
    if cells.type.scale == 0:
        with suppress(pa.ArrowInvalid):
            return _of_numbers(cells.cast(pa.int64()))
    rough = _of_numbers(cells.cast(pa.float64())).values
    if (values := nearest_to_decimals(rough, cells.type.scale)) is not None:
        return Numbers(values)
    return _of_numbers(cells.cast(pa.string()).cast(pa.float64()))


def _of_numerics(cells: Any, request: ColumnRequest) -> Column:
    """Decode PostgreSQL's NUMERIC, which ADBC gives as text. As levels it keeps every digit."""
    text = in_one_piece(cells).storage
    backend = request.backend
    if request.as_levels and len(text):
        distinct, codes = dictionary_of(text)
        items = [None if each is None else Decimal(each) for each in distinct.to_pylist()]
        return levels_of_codes(as_levels(from_array_like(items, request), backend), codes, backend)
    with suppress(pa.ArrowInvalid):
        return _of_numbers(text.cast(pa.int64()))
    return _of_numbers(text.cast(pa.float64()))


def _of_other_scalars(cells: Any, request: ColumnRequest) -> Levels:
    backend = request.backend
    distinct, codes = dictionary_of(cells)
    is_from_pandas = getattr(distinct.type, "extension_name", "").startswith("pandas.")
    items = distinct.to_pandas().tolist() if is_from_pandas else distinct.to_pylist()
    return levels_of_codes(as_levels(from_array_like(items, request), backend), codes, backend)


def from_arrow(cells: Any, request: ColumnRequest, order: Order | None = None) -> Column:
    """Decode an array, which may be in chunks. `order` is what its table says of its dictionary."""
    cells = plainly_stored(cells)
    kind = cells.type
    if pa.types.is_dictionary(kind):
        return _of_dictionary(cells, request, order or Order.UNKNOWN)
    if order is Order.FROM_PANDAS:  # Parquet keeps only the values of a categorical of numbers.
        levels = as_levels(from_arrow(cells, request._replace(as_levels=True)), request.backend)
        declared = Declared(levels.values.array, False)
        return levels.with_columns([replace(levels.values, declared=declared)])
    if is_text(kind):
        return sorted_text(*distinct_cells(cells, request.backend), request.backend)
    if getattr(kind, "type_name", None) == "numeric":
        return _of_numerics(cells, request)
    if pa.types.is_null(kind):
        return Numbers(np.full(len(cells), np.nan))
    if pa.types.is_time(kind):
        ticks = cells.cast(pa.time64("ns")).cast(pa.int64())
        return times_of_day(_of_numbers(in_one_piece(ticks)), request.backend)
    if pa.types.is_decimal(kind) and not request.as_levels:
        return _of_decimals(in_one_piece(cells))
    if pa.types.is_decimal(kind) or is_bytes(kind) or is_scalar_extension(kind):
        if not len(cells):
            return levels_of(Values(objects([])), request.backend)
        return _of_other_scalars(cells, request)
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    if (
        is_number
        or pa.types.is_date(kind)
        or pa.types.is_timestamp(kind)
        or pa.types.is_duration(kind)
    ):
        return _of_numbers(in_one_piece(cells), request.name)
    raise request.unusable(kind)


def is_scalar_extension(kind: Any) -> bool:
    return getattr(kind, "extension_name", None) in (
        "pandas.period",
        "pandas.interval",
        "arrow.uuid",
    )


def stored_index(schema: Any) -> set[str]:
    """Return the names of the columns that hold a pandas index."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", ())
    return {name for name in indexes if isinstance(name, str)}


def orders_in(schema: Any) -> dict[str, Order]:
    """Return what a schema's notes say of the order of each dictionary, by the column's name."""
    columns = (schema.pandas_metadata or {}).get("columns", ())
    from_pandas = {
        each.get("field_name") for each in columns if each.get("pandas_type") == "categorical"
    }
    orders = dict.fromkeys(from_pandas, Order.FROM_PANDAS)
    for field in schema:
        for key in field.metadata or ():
            if key.startswith(b"_PL_CATEGORICAL"):
                orders[field.name] = Order.NONE
            elif key.startswith(b"_PL_ENUM"):
                orders[field.name] = Order.CHOSEN
    return orders
