"""Columns that are copied beside results. They take one type, in which no value may change."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fastreg._tables.table import Table


def _plain(kind: Any) -> Any:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _family(kind: Any) -> Any:
    """Return what types have in common whose values mean the same."""
    kind = _plain(kind)
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return "text"
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return "number"
    return ("time", kind.tz is None) if pa.types.is_timestamp(kind) else kind.id


def kept_field(name: str, tables: list[Table]) -> Any:
    """Return the widest of the tables' types, or the first if none holds the others."""
    kinds = list(dict.fromkeys(table.arrow_type(table.find(name)) for table in tables))
    if len(kinds) == 1 and pa.types.is_dictionary(kind := kinds[0]):  # Later parts may have more.
        return pa.field(name, pa.dictionary(pa.int32(), kind.value_type, kind.ordered))
    schemas = [pa.schema([(name, _plain(kind))]) for kind in kinds]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")[0]
    except pa.ArrowException:
        return schemas[0][0]


def as_kept(cells: Any, field: Any) -> Any:
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    if cells.type == field.type:
        return cells
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), field.type)
    if _family(cells.type) == _family(field.type):
        try:
            kept = cells.cast(field.type)
            own = _plain(cells.type)
            is_rounded = pa.types.is_floating(own) or pa.types.is_floating(field.type)
            if not is_rounded or _are_equal(kept.cast(own), cells.cast(own)):
                return kept
        except pa.ArrowException:
            pass
    raise ValueError(
        f"the kept column {field.name!r} is {_plain(field.type)} in one file or batch and "
        f"{_plain(cells.type)} in another, and its values would change; give it one type"
    )


def _are_equal(first: Any, second: Any) -> bool:
    """Arrow refuses a cast that changes a value, unless it only rounds a float."""
    return not pc.any(pc.and_(pc.not_equal(first, second), pc.equal(second, second))).as_py()
