"""Finding levels among known ones, and joining the levels of several parts of a table.

Levels match if their values are equal. Failing that, values of different types match if one is how
the other is written: the text "3" is the number 3, and a float32 0.1 is a decimal 0.10.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._base.types import Array
from fastreg._levels.levels import Levels, crossed, levels_of, recoded, reordered
from fastreg._levels.lookalikes import EXACT, LOOSE, USUAL, are_one, loosely
from fastreg._levels.spelling import BY_STORAGE, name_of, read_value, storage_name
from fastreg._levels.values import DURATION, INSTANT, Values, common_type, key_of, objects

UNSEEN = -1


def _type_of(value: Any) -> Any:
    """Return a type within which values are compared exactly, and never by their spelling."""
    key = key_of(value)
    if isinstance(key, tuple) and key[0] in (INSTANT, DURATION):
        return key[0]
    return value.dtype if isinstance(value, np.float16 | np.float32) else type(key)


def _written_key(value: Any) -> Any:
    """Return the key of what the value would be once it was written as text and read again."""
    if _type_of(value) in (INSTANT, DURATION):
        return key_of(value)
    return key_of(read_value(name_of(value)))


def find_sorted(known: Array, order: Array, new: Array) -> Array:
    """Return order[k] where known[k] is the first to equal a new value, and else UNSEEN."""
    places = np.searchsorted(known, new).clip(max=len(known) - 1)
    return np.where(known[places] == new, order[places], UNSEEN)


class ColumnLookup:
    """Finds values among those of one column. A value that repeats is found at its first place."""

    def __init__(self, known: Values) -> None:
        self.known = known

    def __reduce__(self) -> tuple[Any, ...]:
        return ColumnLookup, (self.known,)

    @cached_property
    def _sorted(self) -> tuple[Array, Array]:
        order = np.argsort(self.known.array, kind="stable")
        return self.known.array[order], order

    @cached_property
    def _by_shared_place(self) -> Array:
        assert self.known.shared is not None
        dictionary, own = self.known.shared
        places = np.full(len(dictionary), UNSEEN)
        places[own[::-1]] = np.arange(len(own))[::-1]
        return places

    @cached_property
    def _by_key(self) -> dict[Any, int]:
        array = self.known.array
        keys = array.tolist() if self.known.is_text else list(map(key_of, array))
        return dict(zip(reversed(keys), reversed(range(len(keys))), strict=True))

    @cached_property
    def _by_spelling(self) -> tuple[dict[str, list[int]], dict[Any, list[int]]]:
        """The places of the known values by their names, and by their written keys."""
        by_name: dict[str, list[int]] = {}
        by_written_key: dict[Any, list[int]] = {}
        spelled = self.known.spelled()
        for place in sorted(self._by_key.values()):
            value = self.known.array[place]
            for name in {spelled[place], name_of(value)}:
                by_name.setdefault(name, []).append(place)
            by_written_key.setdefault(_written_key(value), []).append(place)
        return by_name, by_written_key

    @cached_property
    def _by_look(self) -> dict[str, tuple[int, str] | None]:
        """The place and the name of the one known value that has each loose spelling."""
        found: dict[str, tuple[int, str] | None] = {}
        names = self.known.spelled()
        for place in self._by_key.values():
            key = loosely(names[place])
            found[key] = None if key in found else (place, names[place])
        return found

    def _find_lookalike(self, value: Any, spelling: str, match: str) -> int:
        if not (self.known.is_text or isinstance(value, str)):
            return UNSEEN
        alike = self._by_look.get(loosely(spelling))
        return alike[0] if alike and are_one([alike[1], spelling], match) else UNSEEN

    def _find_equal(self, new: Values) -> Array:
        dtype = common_type([self.known.array, new.array])
        if dtype is None:
            keys = new.array.tolist() if new.is_text else map(key_of, new.array)
            return np.fromiter(map(self._by_key.get, keys, repeat(UNSEEN)), np.int64, len(new))
        known, order = self._sorted
        return find_sorted(
            known.astype(dtype, copy=False), order, new.array.astype(dtype, copy=False)
        )

    def _find_by_spelling(self, value: Any, spelling: str) -> int:
        by_name, by_written_key = self._by_spelling
        known = self.known.array
        names = [spelling, name_of(value)]
        if self.known.match in (BY_STORAGE, LOOSE):
            names.append(storage_name(value))
        candidates = [
            [
                k
                for k in by_name.get(name, ())
                if isinstance(value, str) or isinstance(known[k], str)
            ]
            for name in names
        ]
        alike = by_written_key.get(_written_key(value), ())
        alike = [k for k in alike if _type_of(known[k]) != _type_of(value)]
        # An instant's name may lack its last digits, so its value comes first.
        candidates = [alike, *candidates] if _type_of(value) == INSTANT else [*candidates, alike]
        for places in candidates:
            if len(places) > 1:  # Of the texts 250 and 250.0, the number 250 is the first.
                places = [k for k in places if name_of(known[k]) == name_of(value)]
            if len(places) == 1:
                return places[0]
        return UNSEEN

    def find(self, new: Values) -> Array:
        """Return the place of each value, or UNSEEN."""
        if not (len(self.known) and len(new)):
            return np.full(len(new), UNSEEN)
        if (shared := new.places_in(self.known)) is not None:
            return self._by_shared_place[shared]
        places = self._find_equal(new)
        is_same_type = new.array.dtype == self.known.array.dtype != object
        if not is_same_type and len(rest := np.flatnonzero(places == UNSEEN)):
            unmatched = new.take(rest)
            places[rest] = list(map(self._find_by_spelling, unmatched.array, unmatched.spelled()))
        match = self.known.match or EXACT
        if match in (USUAL, LOOSE) and len(rest := np.flatnonzero(places == UNSEEN)):
            unmatched = new.take(rest)
            pairs = zip(unmatched.array, unmatched.spelled(), strict=True)
            places[rest] = [self._find_lookalike(*pair, match) for pair in pairs]
        return places


class Lookup:
    """Finds levels among known ones, each of which has a value in one column or in several."""

    def __init__(self, columns: list[Values]) -> None:
        self.columns = columns
        self.size = len(columns[0])
        self._lookups = list(map(ColumnLookup, columns))

    def __reduce__(self) -> tuple[Any, ...]:
        return Lookup, (self.columns,)

    @cached_property
    def _pairs(self) -> list[tuple[Array, Array]]:
        """For each further column: the sorted pairs of its place and that of the columns before."""
        pairs = []
        first, *others = self._lookups
        places = first.find(first.known)
        for lookup in others:
            keys = places * self.size + lookup.find(lookup.known)
            order = np.argsort(keys, kind="stable")
            pairs.append((keys[order], order))
            places = find_sorted(*pairs[-1], keys)
        return pairs

    def find(self, columns: list[Values]) -> Array:
        """Return the code of each of these levels, or UNSEEN."""
        if columns is self.columns:
            return np.arange(self.size, dtype=np.int32)
        places, *others = map(ColumnLookup.find, self._lookups, columns)
        if not (others and self.size):
            return places
        for own, pairs in zip(others, self._pairs, strict=True):
            keys = np.where(own == UNSEEN, UNSEEN, places * self.size + own)
            places = find_sorted(*pairs, keys)
        return places


def _as_objects(values: Values) -> Array:
    """Return objects. Times and narrow floats stay NumPy's scalars, to keep their digits."""
    if values.array.dtype.kind in "mM" or values.array.dtype in (np.float16, np.float32):
        return objects(values.array)
    return values.array.astype(object)


def concatenated(parts: list[Values]) -> Values:
    """Return the values of each part in turn.

    Those that match an earlier one become equal to it.
    """
    parts = [part for part in parts if len(part)] or parts[:1]
    arrays = [part.array for part in parts]
    if len({array.dtype for array in arrays}) == 1 and arrays[0].dtype != object:
        array = np.concatenate(arrays)
    elif all(part.is_text for part in parts):
        array = np.concatenate(arrays, dtype=object)
    else:
        array = _matched(parts)
    spellings = None
    if any(part.spellings is not None for part in parts):
        spellings = objects([name for part in parts for name in part.spelled()])
    zone = next((part.zone for part in parts if part.zone), None)
    return Values(array, spellings, zone, match=parts[0].match)


def _matched(parts: list[Values]) -> Array:
    arrays = [part.array for part in parts]
    widths = {array.itemsize for array in arrays if array.dtype.kind == "f"}
    if len(widths) < 2 and (dtype := common_type(arrays)) is not None:
        return np.concatenate([array.astype(dtype) for array in arrays])
    so_far = _as_objects(parts[0])
    spelled = parts[0].spelled()
    for part in parts[1:]:
        places = ColumnLookup(Values(so_far, objects(spelled))).find(part)
        so_far = np.concatenate(
            [so_far, np.where(places == UNSEEN, _as_objects(part), so_far[places])]
        )
        spelled = spelled + part.spelled()
    return so_far


def _joined_column(parts: list[Values], backend: Backend) -> Levels:
    """Join the parts' levels, which are sorted unless some part declares an order of all."""
    shared = [places for part in parts if (places := part.places_in(parts[0])) is not None]
    if parts[0].shared and len(shared) == len(parts):
        dictionary = parts[0].shared[0].for_sharing()
        return Levels([dictionary], np.concatenate(shared), backend=backend).take(slice(None))
    levels = levels_of(concatenated(parts), backend, may_be_mixed=True)
    declarations = {id(part.declared): part.declared for part in parts if part.declared}
    for declared in declarations.values():
        places = ColumnLookup(Values(declared.categories)).find(levels.values)
        if (places != UNSEEN).all():
            levels = levels.with_columns([replace(levels.values, declared=declared)])
            return reordered(levels, np.argsort(places))
    return levels


def stacked(parts: list[Levels], backend: Backend) -> Levels:
    """Return the rows of each part in turn, with their levels matched."""
    columns = zip(*(part.columns for part in parts), strict=True)
    merged = crossed([_joined_column(list(column), backend) for column in columns], backend)
    tables = np.split(merged.codes, np.cumsum([part.size for part in parts])[:-1])
    codes = [recoded(part.codes, table, backend) for table, part in zip(tables, parts, strict=True)]
    return Levels(merged.columns, np.concatenate(codes), backend=backend)


def place_of_level(levels: Values, written: str) -> int:
    """Return the place of a level as a formula writes it, or UNSEEN."""
    names = levels.spelled()
    if written in names:
        return names.index(written)
    return int(ColumnLookup(levels).find(Values(objects([written])))[0])


def known_codes(levels: Levels, lookup: Lookup, backend: Backend) -> Array:
    """Return each row's place among all of an effect's levels."""
    if levels.columns is lookup.columns:
        return levels.codes
    return recoded(levels.codes, lookup.find(levels.columns), backend)
