"""The absorbed effects' values, which predictions need."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastreg._base.types import Array, Floats
from fastreg._design.batch import Batch, Grouped
from fastreg._exceptions import RankWarning, warn
from fastreg._inputs.labels import Lookup, as_text, level_text
from fastreg._storage.labels import labels_state, restore_labels
from fastreg._storage.state import State, shaped


class Effect(NamedTuple):
    names: Grouped
    known: Lookup
    values: Floats
    singletons: Lookup  # levels that were dropped, and so have no value

    @property
    def name(self) -> str:
        return "^".join(self.names)

    def as_dict(self) -> dict[Any, float]:
        columns = [
            (
                values.astype("datetime64[us]") if values.dtype == "datetime64[ns]" else values
            ).tolist()
            for values in self.known.levels
        ]
        keys = columns[0] if len(columns) == 1 else zip(*columns, strict=True)
        return dict(zip(keys, self.values.tolist(), strict=True))

    def codes(self, batch: Batch) -> Array:
        """−1 for a singleton."""
        levels, codes = batch.labels[self.names]
        table = self.known.find(levels)
        if (table < 0).any() and (unseen := (table < 0) & (self.singletons.find(levels) < 0)).any():
            row = int(unseen[codes].argmax())
            level = "^".join(level_text(values[codes[row]]) for values in levels)
            raise batch.refusal(
                row, f"the effect {self.name!r} has {level[:60]!r}, which the fit never saw"
            )
        return table[codes]


class Effects(NamedTuple):
    each: list[Effect]
    # For pairs of effects that fall into several components: the pair, and each level's component.
    divisions: list[tuple[tuple[int, int], Array]]

    def listed(self) -> tuple[tuple[str, int], ...]:
        return tuple((effect.name, len(effect.values)) for effect in self.each)

    def has_values(self, batch: Batch) -> Array:
        return np.all([effect.codes(batch) >= 0 for effect in self.each], axis=0)

    def totals(self, batch: Batch) -> Floats:
        """For rows that have values."""
        codes = [effect.codes(batch) for effect in self.each]
        totals = np.sum(
            [effect.values[own] for effect, own in zip(self.each, codes, strict=True)], 0
        )
        for (a, b), roots in self.divisions:
            totals[roots[codes[a]] != roots[len(self.each[a].values) + codes[b]]] = np.nan
        if count := np.isnan(totals).sum():
            warn(
                f"{count:,} rows join levels that no fitted rows connect, and so have "
                "no prediction",
                RankWarning,
            )
        return totals

    def state(self) -> State:
        def levels(lookup: Lookup) -> list[State]:
            """Objects, such as periods, are matched by their spelling anyway."""
            return [labels_state(as_text(v) if v.dtype == object else v) for v in lookup.levels]

        each = [
            {
                "columns": e.names,
                "levels": levels(e.known),
                "values": e.values,
                "singletons": levels(e.singletons),
            }
            for e in self.each
        ]
        return {
            "each": each,
            "divisions": [{"pair": pair, "components": roots} for pair, roots in self.divisions],
        }

    @staticmethod
    def restored(state: State) -> Effects:
        each = []
        for saved in state["each"]:
            names = tuple(map(str, saved["columns"]))
            known, singletons = (
                list(map(restore_labels, saved[key])) for key in ("levels", "singletons")
            )
            if not len(names) == len(known) == len(singletons) > 0 or len(set(map(len, known))) > 1:
                raise ValueError("the levels of its effects are damaged")
            values = shaped("effect", saved["values"], known[0].shape)
            each.append(Effect(names, Lookup(known), values, Lookup(singletons)))
        divisions = []
        sizes = {k: len(effect.values) for k, effect in enumerate(each)}
        for saved in state["divisions"]:
            a, b = saved["pair"]
            divisions.append(
                (
                    (a, b),
                    shaped("components", saved["components"], (sizes[a] + sizes[b],), np.int64),
                )
            )
        return Effects(each, divisions)
