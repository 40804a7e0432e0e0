"""The absorbed effects' values, which predictions need."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.lazy_columns import LevelTable
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats
from fastreg._effects.graph import Cells, Components, Singletons
from fastreg._effects.level_bases import BASES, LevelBases
from fastreg._effects.slopes import EffectPart, parts_of
from fastreg._exceptions import RankWarning, warn
from fastreg._inputs.batch import Batch, Grouped
from fastreg._levels.lookup import UNSEEN, Lookup, concatenated
from fastreg._levels.saved_values import LEVELS
from fastreg._levels.values import Values
from fastreg._storage.codec import FLAG, INTEGER, NAMES, TEXT, array, many, maybe, record, same


def _keys(values: Values) -> list[Any]:
    """Return the levels as Python's objects, unless those would merge."""
    array = values.array
    if array.dtype != "datetime64[ns]":
        return array.tolist()
    rounded = array.astype("datetime64[us]")
    return rounded.tolist() if len(np.unique(rounded)) == len(np.unique(array)) else list(array)


class LevelSlopes(NamedTuple):
    names: list[str]  # Each is like id[year].
    bases: LevelBases
    values: Floats  # (slopes, levels), on the bases


class Effect(NamedTuple):
    names: Grouped
    # The levels that have values, and then the singletons, which were dropped and have none.
    lookup: Lookup
    values: Floats  # They are zero if it has no intercepts.
    slopes: LevelSlopes | None = None
    has_intercept: bool = True

    @property
    def name(self) -> str:
        return "^".join(self.names)

    def part_names(self) -> list[str]:
        """Return the names of its intercepts and slopes. The constant has none."""
        own = [self.name] if self.has_intercept and self.names else []
        return own + self.slopes.names if self.slopes else own

    def as_dicts(self, constant: float) -> dict[str, dict[Any, float]]:
        known = [values.take(slice(len(self.values))) for values in self.lookup.columns]
        columns = list(map(_keys, known))
        keys = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
        parts = {self.name: self.values + constant}
        if self.slopes:
            intercepts, slopes = self.slopes.bases.plainly(self.slopes.values)
            parts[self.name] += intercepts
            parts.update(zip(self.slopes.names, slopes, strict=True))
        return {
            name: dict(zip(keys, parts[name].tolist(), strict=True)) for name in self.part_names()
        }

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


def sum_of_tables(tables: Iterable[LevelTable]) -> Floats:
    """Return each row's total of some flat tables."""
    terms = (
        values[codes] if factor is None else values[codes] * factor
        for codes, values, factor in tables
    )
    return reduce(np.add, terms)


class Effects(NamedTuple):
    each: list[Effect]
    # For pairs of effects that fall into several components: the pair, and each level's component.
    divisions: list[tuple[tuple[int, int], Array]]
    # If the columns are far from zero, the values are for the columns less this point.
    centre: Floats | None = None

    def listed(self) -> tuple[tuple[str, int], ...]:
        return tuple((name, len(each.values)) for each in self.each for name in each.part_names())

    def parts(self) -> list[EffectPart]:
        slopes = [len(each.slopes.names) if each.slopes else 0 for each in self.each]
        return parts_of(sum(each.has_intercept for each in self.each), slopes)

    def _offset(self, slopes: Floats) -> float:
        if self.centre is None:
            return 0.0
        return -float((Twofold.of(self.centre) * np.append(slopes, -1.0)).sum().hi)

    def constant(self, slopes: Floats) -> float:
        """Return the constant that stands beside slopes alone, or else zero."""
        first = self.each[0]
        return 0.0 if first.names else float(first.values[0]) + self._offset(slopes)

    def as_dicts(self, slopes: Floats) -> dict[str, dict[Any, float]]:
        found = self.each[0].as_dicts(self._offset(slopes))
        for effect in self.each[1:]:
            found |= effect.as_dicts(0.0)
        return found

    def tables(
        self, codes: list[Array], columns: Sequence[list[Array]], threads: int
    ) -> list[LevelTable]:
        """Return each part's values, with these rows' levels and factors."""
        bases = {
            k: effect.slopes.bases.at(codes[k], columns[k], threads)
            for k, effect in enumerate(self.each)
            if effect.slopes
        }
        tables = []
        for k, j in self.parts():
            effect = self.each[k]
            if effect.slopes and j is not None:
                tables.append(LevelTable(codes[k], effect.slopes.values[j], bases[k][j]))
            else:
                tables.append(LevelTable(codes[k], effect.values))
        return tables

    def totals(
        self, codes: list[Array], columns: Sequence[list[Array]], tables: list[LevelTable]
    ) -> Floats:
        """Return the sum of the effects for rows with these levels, which are not singletons."""
        totals = sum_of_tables(tables)
        for (a, b), roots in self.divisions:
            totals[roots[codes[a]] != roots[len(self.each[a].values) + codes[b]]] = np.nan
        if count := np.isnan(totals).sum():
            warn(
                f"{count:,} rows join levels that no fitted rows connect, and so have no "
                "prediction",
                RankWarning,
            )
        for k, effect in enumerate(self.each):
            if (
                effect.slopes
                and (is_broken := effect.slopes.bases.breaches(codes[k], columns[k])).any()
            ):
                totals[is_broken] = np.nan
                warn(
                    f"{is_broken.sum():,} rows need a slope of {effect.name!r} that their level's "
                    f"fitted rows do not determine, and so have no prediction",
                    RankWarning,
                )
        return totals


def _one_after_another(first: Values, second: Values) -> Values:
    if not len(second):
        return Values(first.array, first.spellings, match=first.match)
    return concatenated([first, second])


def _followed_by(known: list[Values], singletons: list[Values]) -> Lookup:
    columns = []
    for first, second in zip(known, singletons, strict=True):
        columns.append(_one_after_another(first, second))
    return Lookup(columns)


def _effect_fields(effect: Effect) -> dict[str, Any]:
    size = len(effect.values)
    columns = effect.lookup.columns
    return effect._asdict() | {
        "levels": [values.take(slice(size)) for values in columns],
        "singletons": [values.take(slice(size, None)) for values in columns],
    }


def _effect_from(levels: list[Values], singletons: list[Values], **fields: Any) -> Effect:
    size = len(fields["values"])
    # The constant has one level, and no column.
    columns = len(fields["names"]) if fields["names"] or size > 1 else 1
    are_even = set(map(len, levels)) == {size} and len(set(map(len, singletons))) == 1
    if not (are_even and size and columns == len(levels)):
        raise ValueError("the levels of its effects are damaged")
    effect = Effect(lookup=_followed_by(levels, singletons), **fields)
    return effect if effect.slopes else effect._replace(has_intercept=True)


def _has_its_divisions(effects: Effects) -> bool:
    sizes = dict(enumerate(len(each.values) for each in effects.each))
    return all(len(roots) == sizes[a] + sizes[b] for (a, b), roots in effects.divisions)


_SLOPES = record(
    LevelSlopes, names=many(TEXT, "slopes"), bases=BASES, values=array("slopes", "levels")
)
_EFFECT = record(
    _effect_from,
    names=NAMES.at("columns"),
    levels=many(LEVELS, "key columns"),
    singletons=many(LEVELS, "key columns"),
    values=array("levels"),
    slopes=maybe(_SLOPES),
    has_intercept=FLAG.at("intercepts"),
).via(_effect_fields, same)
_DIVISION = record(
    lambda pair, components: (pair, components),
    pair=many(INTEGER, 2, tuple),
    components=array("both effects' levels", dtype=np.int64),
).via(lambda own: {"pair": own[0], "components": own[1]}, same)
EFFECTS = record(
    Effects,
    each=many(_EFFECT).where(len),
    divisions=many(_DIVISION),
    centre=maybe(array("features + 1")),
).where(_has_its_divisions)


def effects_of(
    names: list[Grouped],
    cells: Cells,
    singletons: list[Singletons],
    components: list[Components],
    values: list[Floats],
    centre: Floats | None,
) -> Effects:
    """Return the effects, whose values it may overwrite.

    The first effect carries the constant, and the others start each component at zero.
    """
    values = list(values)
    size = len(values[0])
    for (a, b), count, roots in components:
        if a == 0 and count == 1:
            values[0] += values[b][0]
            values[b] = values[b] - values[b][0]
        elif a == 0:
            owners, firsts = np.unique(roots[size:], return_index=True)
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
    return Effects(each, divisions, centre)


def with_slopes(
    effects: Effects,
    names: list[list[str]],
    bases: Sequence[LevelBases | None],
    values: list[Floats],
    n_intercepts: int,
) -> Effects:
    """Return the effects with their slopes, whose `values` are in the order of the parts."""
    each = list(effects.each)
    remaining = iter(values)
    for k, own in enumerate(bases):
        if own:
            slopes = LevelSlopes(names[k][1:], own, np.array([next(remaining) for _ in own.scales]))
            each[k] = each[k]._replace(slopes=slopes, has_intercept=k < n_intercepts)
    return effects._replace(each=each)
