"""Which of a text column's levels are one, though they are spelled in several ways."""

from dataclasses import replace

import numpy as np

from fastreg._base.text import list_names
from fastreg._base.types import Array
from fastreg._levels.levels import Levels, recoded
from fastreg._levels.lookalikes import (
    EXACT,
    USUAL,
    is_ambiguous,
    lookalikes,
    may_have_lookalikes,
    shows_that_case_matters,
)
from fastreg._tables.table import without_levels


def _note(name: str, groups: list[list[str]], verdict: str) -> str:
    more = f", and so {len(groups) - 1:,} more sets" if len(groups) > 1 else ""
    return f"column {name!r}: counted {list_names(groups[0])} {verdict}{more}"


def _groups_in(levels: Levels, counts: Array | None) -> list[list[str]]:
    items = levels.values.array.tolist()
    texts = items if levels.values.is_text else [item for item in items if isinstance(item, str)]
    if not may_have_lookalikes(texts):
        return []
    totals = np.bincount(levels.codes + 1, counts, levels.size + 1)[1:].tolist()
    pairs = zip(items, totals, strict=True)
    return lookalikes({item: total for item, total in pairs if isinstance(item, str)})


def with_lookalikes_merged(
    name: str, levels: Levels, counts: Array | None, match: str, notes: list[str] | None
) -> Levels:
    """Return levels in which each set of lookalikes has become its commonest spelling.

    Each row of `levels` stands for so many rows of the table. A fit gives a list for its `notes`.
    New rows have none, and what is ambiguous in them stays apart.
    """
    if levels.values.array.dtype != object:
        return levels
    groups = _groups_in(levels, counts)
    if match == USUAL and groups:
        if any(map(shows_that_case_matters, groups)):
            groups.sort(key=shows_that_case_matters, reverse=True)
            match = EXACT
        elif all(map(is_ambiguous, groups)):
            if notes is not None:
                raise ValueError(
                    f"column {name!r} has {list_names(groups[0])}, which may be one level or "
                    "several; give --match exact to keep them apart, or --match loose to merge them"
                )
            match = EXACT
    if groups and notes is not None:
        notes.append(_note(name, groups, "apart" if match == EXACT else "as one"))
    if groups and match != EXACT:
        place_of = {item: k for k, item in enumerate(levels.values.array.tolist())}
        places = np.arange(levels.size)
        for commonest, *others in groups:
            places[[place_of[other] for other in others]] = place_of[commonest]
        moved = Levels(levels.columns, recoded(levels.codes, places), backend=levels.backend)
        levels = without_levels(moved, places != np.arange(levels.size))
    return levels.with_columns([replace(levels.values, match=match)])
