"""Cells as levels. Only the distinct ones are tidied, and only the untidy ones in Python."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastreg._backends.protocol import Backend
from fastreg._base.types import Array
from fastreg._inputs.arrow_columns import (
    dictionary_of,
    distinct_cells,
    from_arrow,
    is_text,
    sorted_text,
    with_order,
)
from fastreg._inputs.columns import ColumnRequest, Order, as_levels
from fastreg._io.cells.numbers import missing_cells
from fastreg._io.cells.patterns import is_number
from fastreg._io.read_options import tidy
from fastreg._levels.levels import Levels, first_rows, levels_of, recoded
from fastreg._levels.values import Values

_UNTIDY = r'^[\s"\x00]|[\s"\x00]$|\.0+$|[^\x00-\x7f]'
_INTEGER = r"^(0|-?[1-9][0-9]{0,17})$"

# Takes a column's distinct cells and their tidy names. Returns their values, or None if all are
# text.
TextReader = Callable[[Any, Any], Array | None]


def tidy_name(text: str | None) -> str:
    """Return a level's name without padding. One file's 2.0 is another's 2."""
    return re.sub(r"^(-?[0-9]+)\.0+$", r"\1", tidy(text))


def are_integers(texts: Any) -> bool:
    return bool(pc.all(pc.match_substring_regex(texts, _INTEGER)).as_py())


def _tidy_names(texts: Any) -> Any:
    """Return the very same array if all of it is tidy."""
    untidy = pc.match_substring_regex(texts, _UNTIDY).fill_null(False)
    if not pc.any(untidy).as_py():
        return texts
    tidied = pa.array(list(map(tidy_name, texts.filter(untidy).to_pylist())), texts.type)
    names = pc.replace_with_mask(texts, untidy, tidied)
    return texts if names.equals(texts) else names


def _text_of(value: Any) -> str | None:
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:02g}"
    return None if value is None else str(value).removesuffix("+00:00")


def _as_written(distinct: Any) -> Any:
    """Return typed values as a file would spell them, or None if they keep their usual names."""
    kind = distinct.type
    if isinstance(kind, pa.BaseExtensionType):
        return None
    try:
        if pa.types.is_temporal(kind) or kind == pa.float64():  # Arrow would write every digit.
            return pa.array(list(map(_text_of, distinct.to_pylist())), pa.string())
        texts = distinct.cast(pa.string())
    except (ValueError, OverflowError, pa.ArrowException):
        return None
    if pa.types.is_decimal(kind) and kind.precision == kind.scale:
        # Saved models name such a level .50, since its type has no room for a whole part.
        return pc.replace_substring_regex(texts, r"^(-?)0\.", r"\1.")
    return texts


def _as_objects(texts: Any) -> Array:
    return texts.to_numpy(zero_copy_only=False)


def _of_texts(texts: Any, is_absent: Any, backend: Backend) -> Levels:
    distinct, codes = dictionary_of(pc.if_else(is_absent, pa.scalar(None, texts.type), texts))
    return sorted_text(distinct, codes.copy(), backend)


def _spelled(levels: Levels, names: Any) -> Levels:
    """Return the levels, each with the name of its first row."""
    spellings = _as_objects(names)[first_rows(levels)]
    return levels.with_columns([replace(levels.values, spellings=spellings)])


def typed_levels(
    cells: Any, missing: frozenset[str], request: ColumnRequest, order: Order | None
) -> Levels:
    """Return the levels of a column that has a type. Its text stays text."""
    backend = request.backend
    if pa.types.is_null(cells.type) or (
        pa.types.is_integer(cells.type) and not any(map(is_number, missing))
    ):
        return as_levels(from_arrow(cells, request), backend)
    distinct, codes = distinct_cells(cells, backend)
    written = distinct if is_text(distinct.type) else _as_written(distinct)
    categories = as_levels(from_arrow(distinct, request), backend)
    if written is not None:
        names = _tidy_names(written)
        if names is not distinct and not pa.types.is_integer(distinct.type):
            categories = _spelled(categories, names)
        if (is_absent := _as_objects(missing_cells(names, missing))).any():
            codes_left = np.where(is_absent, np.int32(-1), categories.codes)
            categories = Levels(categories.columns, codes_left).take(slice(None))
    if pa.types.is_dictionary(cells.type):
        return with_order(categories, codes, cells.type, order or Order.UNKNOWN, backend)
    return Levels(categories.columns, recoded(codes, categories.codes, backend), backend=backend)


def text_levels(cells: Any, missing: frozenset[str], read: TextReader, backend: Backend) -> Levels:
    """Return the levels of a text file's column. Each cell has the value that it spells."""
    distinct, codes = dictionary_of(cells)
    names = _tidy_names(distinct)
    is_absent = missing_cells(names, missing)
    present = names.filter(pc.invert(is_absent))
    places = np.flatnonzero(~_as_objects(is_absent))
    values = read(distinct.take(places), present) if len(present) else None
    if values is None:
        categories = _of_texts(names, is_absent, backend)
        return Levels(
            categories.columns, recoded(codes, categories.codes, backend), backend=backend
        )
    categories = levels_of(Values(values), backend, may_be_mixed=True)
    if not are_integers(present):
        # A level is named by its commonest spelling.
        counts = np.bincount(codes + 1, minlength=len(distinct) + 1)[1:][places]
        by_count = np.argsort(-counts, kind="stable")
        spelled = _spelled(categories.take(by_count), present.take(by_count))
        categories = categories.with_columns(spelled.columns)
    table = np.full(len(distinct), -1)
    table[places] = categories.codes
    return Levels(categories.columns, recoded(codes, table))


def has_words(missing: Any) -> bool:
    """Return whether any of these missing cells, such as NA, could have been meant as a level."""
    if not is_text(missing.type):
        return False
    words = {tidy(cell).lower() for cell in missing.unique().to_pylist()}
    return any(map(str.isalpha, words - {"nan", "null"}))
