"""Values of some effects that change no fitted value, and so show what new rows are determined."""

from functools import partial

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._base.types import Floats
from fastreg._effects.dummies import Nesting
from fastreg._effects.slopes import sloped_effects
from fastreg._effects.within import absorb
from fastreg._exceptions import muting
from fastreg._inputs.arrays import from_array
from fastreg._inputs.rows import Rows
from fastreg._inputs.source import Source
from fastreg._levels.lookup import Lookup, known_codes


def _totals(nesting: Nesting, values: list[Floats], backend: Backend, rows: Rows) -> Rows:
    """Return rows whose only column is the sum of the effects with these values."""
    if not rows.count:
        return rows
    total = np.zeros(rows.count)
    for part, own in zip(nesting.parts, values, strict=True):
        lookup = Lookup(nesting.cells.levels[part.effect].columns)
        term = own[known_codes(rows.labels.effects[part.effect], lookup, backend)]
        factor = part.factor(rows.labels)
        total += term if factor is None else term * factor
    X = from_array("X", np.empty((rows.count, 0)))
    return Rows(X, from_array("y", total), rows.weights, labels=rows.labels)


def null_effects(rows: Source, nesting: Nesting, backend: Backend) -> list[Floats]:
    """Return random values less those that are fitted to their own totals.

    The rows carry the bases of their slopes, which taking bases again leaves as they are.
    """
    rng = np.random.default_rng(0)
    values = [rng.normal(size=nesting.cells.sizes[part.effect]) for part in nesting.parts]
    totals = rows.map(partial(_totals, nesting, values, backend))
    intercepts = sum(part.basis is None for part in nesting.parts)
    with muting(Warning):
        sloped = sloped_effects(totals, nesting.cells, intercepts, backend)
        within = absorb(totals, nesting.cells, backend, lambda _: None, sloped)
    fitted = within.effects_on(np.ones(1), None, backend)
    return [own - found for own, found in zip(values, fitted, strict=True)]
