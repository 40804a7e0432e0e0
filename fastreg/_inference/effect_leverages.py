"""Each row's leverage on the effects: that on the largest, and that on the dummies of the rest."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._base.types import Floats
from fastreg._effects.dummies import Nesting, absorbed_dummies, dummy_rows
from fastreg._effects.subtraction import Subtraction
from fastreg._exceptions import muting
from fastreg._inference.bread import Bread
from fastreg._inference.cluster_sums import MAX_CLUSTER_COLUMNS
from fastreg._inference.sandwich import MAX_FLOAT_INFLATION
from fastreg._inference.totals import Scoring
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema
from fastreg._inputs.source import Source
from fastreg._levels.levels import gathered
from fastreg._levels.lookup import Lookup, known_codes


class _Dummies(NamedTuple):
    subtraction: Subtraction  # It takes the largest effect out of them.
    scoring: Scoring


def _without_features(rows: Rows) -> Rows:
    return Rows(Rows.featureless(rows.count).X, rows.y, rows.weights, labels=rows.labels)


def _dummies_of(rows: Source, nesting: Nesting, backend: Backend) -> _Dummies:
    with muting(Warning):  # They are about a fit of the response that is of no use.
        within = absorbed_dummies(rows.map(_without_features), nesting, backend)
    bread = Bread(within.sums, False, backend)
    model = bread.score_model(0, bread.inflation > MAX_FLOAT_INFLATION)
    schema = Schema(bread.sums.features, 1, None, None, False, True)
    return _Dummies(within.subtraction, Scoring(model, bread.sums.units, schema, backend))


def _with_leverages(
    nesting: Nesting, shares: Floats, dummies: _Dummies | None, backend: Backend, rows: Rows
) -> Rows:
    if not rows.count:
        return rows
    (largest,) = nesting.nested
    lookup = Lookup(nesting.cells.levels[largest].columns)
    codes = known_codes(rows.labels.effects[largest], lookup, backend)
    leverages = gathered(shares, codes, backend.threads)
    if rows.weights:
        leverages *= rows.weight_vector()
    factors = [part.factor(rows.labels) for part in nesting.parts if part.effect == largest]
    if any(each is not None for each in factors):  # The bases are orthonormal within a level.
        leverages *= sum(1 if each is None else each**2 for each in factors)
    if dummies:
        subtraction, scoring = dummies
        own = subtraction.applied(dummy_rows(nesting, backend, _without_features(rows)))
        for start, block in scoring.prepared(own).blocks():
            added = backend.score_rows(block, scoring.model, None)[0]
            leverages[start : start + len(added)] += added
    return Rows(rows.X, rows.y, rows.weights, labels=rows.labels._replace(leverages=leverages))


def with_effect_leverages(
    rows: Source, features: int, nesting: Nesting, backend: Backend
) -> Source:
    cells = nesting.cells
    largest = int((np.bincount([part.effect for part in nesting.parts]) * cells.sizes).argmax())
    nesting = nesting._replace(nested=[largest])
    count = nesting.count_dummies()
    if count and count + features > MAX_CLUSTER_COLUMNS:
        raise ValueError(
            f"the terms, and every effect but the largest, make {count + features:,} columns; the "
            f"limit for HC2, HC3 and influence is {MAX_CLUSTER_COLUMNS}; use 'HC1', or cluster"
        )
    levels = cells.levels[largest]
    weights = levels.counts() if cells.weights is None else np.bincount(levels.codes, cells.weights)
    dummies = _dummies_of(rows, nesting, backend) if count else None
    return rows.map(partial(_with_leverages, nesting, 1 / weights, dummies, backend))
