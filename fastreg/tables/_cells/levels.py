"""Cells as levels. Only the distinct ones are tidied, and only the untidy ones in Python."""

import re
from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastreg._inputs.labels import Labels
from fastreg.tables._cells.numbers import missing_cells
from fastreg.tables._reading import tidy

_UNTIDY = r'^[\s"\x00]|[\s"\x00]$|\.0+$|[^\x00-\x7f]'
_INTEGER = r"^(0|-?[1-9][0-9]{0,17})$"


def level_of(text: str | None) -> str:
    """One file's 2.0 is another's 2."""
    return re.sub(r"^(-?[0-9]+)\.0+$", r"\1", tidy(text))


def _text_of(value: Any) -> str | None:
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:02g}"
    return None if value is None else str(value).removesuffix("+00:00")


def _spelled(distinct: Any) -> Any:
    """Arrow would write every digit that a type has room for."""
    if pa.types.is_temporal(distinct.type) or distinct.type == pa.float64():
        return pa.array(list(map(_text_of, distinct.to_pylist())), pa.string())
    text = distinct.cast(pa.string())
    if pa.types.is_decimal(distinct.type) and distinct.type.precision == distinct.type.scale:
        # Saved models name such a level .50, since its type has no room for a whole part.
        return pc.replace_substring_regex(text, r"^(-?)0\.", r"\1.")
    return text


def read_levels(cells: Any, missing: frozenset[str]) -> Labels:
    """They are sorted, and are integers if they all can be."""
    encoded = cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()
    levels = _spelled(encoded.dictionary)
    if pc.any(untidy := pc.match_substring_regex(levels, _UNTIDY).fill_null(False)).as_py():
        tidied = list(map(level_of, levels.filter(untidy).to_pylist()))
        levels = pc.replace_with_mask(levels, untidy, pa.array(tidied, pa.string()))
    levels = pc.if_else(missing_cells(levels, missing), pa.scalar(None, pa.string()), levels)
    if pc.all(pc.match_substring_regex(levels, _INTEGER)).as_py():
        levels = levels.cast(pa.int64())
    distinct = levels.drop_null().unique().sort()
    table = np.append(pc.index_in(levels, distinct).fill_null(-1).to_numpy(), np.int32(-1))
    codes = table[encoded.indices.cast(pa.int64()).fill_null(-1).to_numpy()]
    labels = Labels([distinct.to_numpy(zero_copy_only=False)], codes)
    return labels.take(slice(None)) if encoded is cells else labels


def has_words(missing: Any) -> bool:
    """Whether any of these missing cells, such as NA, could have been meant as a level."""
    words = {tidy(cell).lower() for cell in missing.unique().to_pylist() if isinstance(cell, str)}
    return any(map(str.isalpha, words - {"nan", "null"}))
