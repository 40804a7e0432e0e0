"""The absorbed effects' values, which predictions need."""

from __future__ import annotations

import re
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats
from fastreg._effects.graph import Cells, Components, Singletons
from fastreg._exceptions import RankWarning, warn
from fastreg._inputs.batch import Batch, Grouped
from fastreg._levels.levels import Levels
from fastreg._levels.lookup import UNSEEN, ColumnLookup, Lookup, concatenated
from fastreg._levels.saved_values import restore_values, values_state
from fastreg._levels.values import Values
from fastreg._storage.state import State, listed, shaped, typed

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def _keys_by_name(values: Values) -> list[Any]:
    """Return the keys for levels from a file: integers if they all are, or else their names."""
    if (
        values.array.dtype.kind in "iu"
        and values.spellings is None
        and abs(values.array.astype(float)).max(initial=0) < 1e17
    ):
        return values.array.tolist()
    # In a combined effect, a column's values repeat.
    firsts, codes = np.unique(ColumnLookup(values).find(values), return_inverse=True)
    names: list[Any] = values.take(firsts).names()
    if all(map(_WHOLE_NUMBER.fullmatch, names)):
        names = list(map(int, names))
    return [names[code] for code in codes.tolist()]


def _keys_by_value(values: Values) -> list[Any]:
    """Return the keys for levels from a frame: Python's objects, unless those would merge."""
    array = values.array
    if array.dtype != "datetime64[ns]":
        return array.tolist()
    rounded = array.astype("datetime64[us]")
    return rounded.tolist() if len(np.unique(rounded)) == len(np.unique(array)) else list(array)


class Effect(NamedTuple):
    names: Grouped
    # The levels that have values, and then the singletons, which were dropped and have none.
    lookup: Lookup
    values: Floats

    @property
    def name(self) -> str:
        return "^".join(self.names)

    def as_dict(self, by_name: bool, constant: float) -> dict[Any, float]:
        known = [values.take(slice(len(self.values))) for values in self.lookup.columns]
        columns = list(map(_keys_by_name if by_name else _keys_by_value, known))
        keys = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
        pairs = zip(keys, (self.values + constant).tolist(), strict=True)
        return dict(sorted(pairs) if by_name else pairs)

    def codes(self, batch: Batch) -> Array:
        """Return each row's level, or −1 for a singleton.

        A level that the fit never saw is refused.
        """
        levels = batch.levels[self.names]
        table = self.lookup.find(levels.columns)
        if UNSEEN in table:
            row = int((table[levels.codes] == UNSEEN).argmax())
            level = levels.name(levels.codes[row])
            raise batch.refusal(
                row, f"the effect {self.name!r} has {level[:60]!r}, which the fit never saw"
            )
        return np.where(table < len(self.values), table, -1)[levels.codes]


class Effects(NamedTuple):
    each: list[Effect]
    # For pairs of effects that fall into several components: the pair, and each level's component.
    divisions: list[tuple[tuple[int, int], Array]]
    keys_are_names: bool  # The levels came from files.
    # If the columns are far from zero, the values are for the columns less this point.
    centre: Floats | None = None

    def listed(self) -> tuple[tuple[str, int], ...]:
        return tuple((effect.name, len(effect.values)) for effect in self.each)

    def as_dicts(self, slopes: Floats) -> dict[str, dict[Any, float]]:
        constants = [0.0] * len(self.each)
        if self.centre is not None:
            constants[0] = -float((Twofold.of(self.centre) * np.append(slopes, -1.0)).sum().hi)
        return {
            effect.name: effect.as_dict(self.keys_are_names, constant)
            for effect, constant in zip(self.each, constants, strict=True)
        }

    def totals(self, codes: list[Array]) -> Floats:
        """Return the sum of the effects for rows with these levels, which are not singletons."""
        totals = reduce(
            np.add, (effect.values[own] for effect, own in zip(self.each, codes, strict=True))
        )
        for (a, b), roots in self.divisions:
            totals[roots[codes[a]] != roots[len(self.each[a].values) + codes[b]]] = np.nan
        if count := np.isnan(totals).sum():
            warn(
                f"{count:,} rows join levels that no fitted rows connect, and so have no "
                "prediction",
                RankWarning,
            )
        return totals

    def state(self) -> State:
        each = []
        for effect in self.each:
            size = len(effect.values)
            columns = effect.lookup.columns
            each.append(
                {
                    "columns": effect.names,
                    "levels": [values_state(values.take(slice(size))) for values in columns],
                    "values": effect.values,
                    "singletons": [
                        values_state(values.take(slice(size, None))) for values in columns
                    ],
                }
            )
        return {
            "each": each,
            "divisions": [{"pair": pair, "components": roots} for pair, roots in self.divisions],
            "keys_are_names": self.keys_are_names,
            "centre": self.centre,
        }

    @staticmethod
    def restored(state: State, version: int, features: int) -> Effects:
        each = list(map(_restore_effect, listed("effects", state["each"], dict)))
        if not each:
            raise ValueError("its list of effects is damaged")
        sizes = {k: len(effect.values) for k, effect in enumerate(each)}
        divisions = []
        for saved in listed("divisions", state["divisions"], dict):
            a, b = listed("effects", saved["pair"], int)
            divisions.append(
                (
                    (a, b),
                    shaped("components", saved["components"], (sizes[a] + sizes[b],), np.int64),
                )
            )
        if version < 3:
            return Effects(each, divisions, False)
        centre = (
            None if state["centre"] is None else shaped("centre", state["centre"], (features + 1,))
        )
        return Effects(each, divisions, typed("flag", state["keys_are_names"], bool), centre)


def _one_after_another(first: Values, second: Values) -> Values:
    if not len(second):
        return Values(first.array, first.spellings)
    return concatenated([first, second])


def _followed_by(known: list[Values], singletons: list[Values]) -> Lookup:
    columns = []
    for first, second in zip(known, singletons, strict=True):
        columns.append(_one_after_another(first, second))
    return Lookup(columns)


def _restore_effect(state: State) -> Effect:
    names = tuple(listed("columns", state["columns"], str))
    known = list(map(restore_values, listed("levels", state["levels"], dict)))
    singletons = list(map(restore_values, listed("levels", state["singletons"], dict)))
    are_even = len(set(map(len, known))) == len(set(map(len, singletons))) == 1
    if not (are_even and len(names) == len(known) == len(singletons) and len(known[0])):
        raise ValueError("the levels of its effects are damaged")
    return Effect(
        names, _followed_by(known, singletons), shaped("effect", state["values"], (len(known[0]),))
    )


def _first_levels(levels: Levels, roots: Array, by_name: bool) -> tuple[Array, Array]:
    """Return each component, and the first of its levels in the order in which they are shown."""
    order = np.arange(levels.size)
    if by_name and any(each.array.dtype.kind not in "iu" for each in levels.columns):
        keys = list(zip(*map(_keys_by_name, levels.columns), strict=True))
        order = np.array(sorted(order.tolist(), key=keys.__getitem__))
    components, firsts = np.unique(roots[order], return_index=True)
    return components, order[firsts]


def effects_of(
    names: list[Grouped],
    cells: Cells,
    singletons: list[Singletons],
    components: list[Components],
    values: list[Floats],
    keys_are_names: bool,
    centre: Floats | None,
) -> Effects:
    """Return the effects' values.

    The first effect carries the constant, and the others start each component at zero.
    """
    values = list(values)
    size = len(values[0])
    for (a, b), _, roots in components:
        if a == 0:
            owners, firsts = _first_levels(cells.levels[b], roots[size:], keys_are_names)
            shift = np.zeros(size)
            shift[owners] = values[b][firsts]
            values[0] = values[0] + shift[roots[:size]]
            values[b] = values[b] - shift[roots[size:]]
    parts = zip(names, cells.levels, singletons, values, strict=True)
    each = [
        Effect(own_names, _followed_by(levels.columns, lone.dropped()), own)
        for own_names, levels, lone, own in parts
    ]
    divisions = [(pair, roots) for pair, count, roots in components if count > 1]
    return Effects(each, divisions, keys_are_names, centre)
