"""New columns that are linear combinations of old ones: their sums, and their rows."""

from typing import NamedTuple

import numpy as np

from fastreg._backends.blocks import SPLIT
from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats
from fastreg._base.units import Units
from fastreg._inputs.argument import Argument
from fastreg._inputs.conversion import to_split
from fastreg._inputs.rows import Rows


class Combinations(NamedTuple):
    """new − new_mean = factors · (old − old_mean), for every old column, in the sums' units."""

    factors: Twofold  # It has a row for each new column.
    old_mean: Twofold
    new_mean: Twofold
    old_exponents: Array
    new_exponents: Array

    def first(self, count: int) -> "Combinations":
        """Return those that make the first few new columns."""
        return self._replace(
            factors=self.factors[:count],
            new_mean=self.new_mean[:count],
            new_exponents=self.new_exponents[:count],
        )


def with_combinations(
    sums: Sums, combinations: Combinations, error: Floats, epsilon: Floats, backend: Backend
) -> Sums:
    """Return sums in which every old column, and then every new one, is a feature.

    The old sums have one target. `error` and `epsilon` are those of the new columns.
    """
    p = sums.features + 1
    size = p + len(error)
    cross = Twofold.zeros(size, size)
    cross[:p, : p - 1] = Twofold(sums.cross)
    cross[: p - 1, p - 1] = Twofold(sums.cross)[p - 1]
    cross[p - 1, p - 1] = Twofold(sums.squares)[p - 1]
    cross[p:, :p] = backend.inner(combinations.factors, cross[:p, :p])
    cross[:p, p:] = cross[p:, :p].T
    among = backend.inner(cross[p:, :p], combinations.factors)
    cross[p:, p:] = (among + among.T).scaled(-1)
    exponents = np.concatenate([sums.units.columns, combinations.new_exponents])
    return Sums(
        sums.n_rows,
        sums.weight,
        np.hstack([sums.mean, combinations.new_mean.parts]),
        cross[np.diag_indices(size)].parts,
        cross.parts,
        np.concatenate([sums.error, error]),
        np.concatenate([sums.epsilon, epsilon]),
        Units(exponents, exponents[:0], sums.units.weight),
    )


def combined_columns(
    old: Argument, combinations: Combinations, precise: bool, backend: Backend
) -> Array:
    """Return the new columns in the caller's units, as float64 or else with the dtype SPLIT."""
    factors, old_mean, new_mean, old_exponents, new_exponents = combinations
    rows = Rows(old, units=Units(old_exponents, old_exponents[:0], 0))
    new = np.empty((rows.count, len(factors.hi)), SPLIT if precise else np.float64)
    if not rows.count:
        return new
    level = new_mean - (factors * old_mean.lo).sum()
    for start, block in rows.blocks(bounded=precise):
        out = new[start : start + block.n_rows]
        if precise:
            split = np.hstack(list(map(to_split, block.arrays)))
            centred = Twofold((split["hi"], split["lo"])) - old_mean.hi
            out["hi"], out["lo"] = (
                (backend.inner(centred, factors) + level).scaled(new_exponents).parts
            )
        else:
            backend.predict(block, old_mean.hi, np.column_stack([level.hi, factors.hi]), out)
            if new_exponents.any():
                np.ldexp(out, new_exponents, out=out)
    return new
