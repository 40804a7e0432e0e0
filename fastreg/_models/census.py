"""The first read: how many rows there are, which levels they have, and how the effects meet."""

from __future__ import annotations

import math
from collections import Counter
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.side_by_side import in_slices
from fastreg._base import thresholds
from fastreg._base.types import Array
from fastreg._effects.graph import Cells
from fastreg._inputs.batch import COUNTS, Batch
from fastreg._inputs.conversion import as_floats
from fastreg._inputs.schema import sum_of_logs
from fastreg._levels.levels import Levels, combinations
from fastreg._levels.tally import LevelTotals, Tally, add_each, add_tallies, count_by_level, settled
from fastreg._models.specification import Specification
from fastreg._moments.summing import MAX_FEATURES


class Census(NamedTuple):
    n_rows: int
    weightless: int
    incomplete: int
    missing: Counter[str]
    levels: list[Tally]  # For each category, each level's count.
    cells: Tally  # The rows, the weight and the count of each combination of the effects' levels.
    # For each effect and cluster: each level's cluster, or None if some level has several.
    nests: list[Tally | None]
    log_weights: float = 0.0
    repeats: int = 0  # What the rows' counts add to their number.

    def nested_effects(self, spec: Specification, backend: Backend) -> list[int]:
        """Return the effects that are nested in some cluster."""
        nested = set()
        pairs = product(range(len(spec.formula.effects)), spec.labels.clusters)
        for (effect, cluster), nest in zip(pairs, self.nests, strict=True):
            if spec.formula.effects[effect] == cluster:
                nested.add(effect)
            elif nest:
                (levels, _), counts = settled(nest, backend)
                if len(counts) == levels.size:
                    nested.add(effect)
        return sorted(nested)


class CensusPlan(NamedTuple):
    spec: Specification
    backend: Backend
    tallies_cells: bool


def require_few_levels(name: str, count: int) -> None:
    if count > MAX_FEATURES + 1:
        raise ValueError(
            f"column {name!r} has over {MAX_FEATURES:,} levels, which is the limit on features; "
            f"absorb it as an effect, as in y ~ x | {name}"
        )


def _is_owned(owners: Array, effect: Array, cluster: Array, rows: slice) -> bool:
    return bool((owners[effect[rows]] == cluster[rows]).all())


def _nest(effect: Levels, cluster: Levels, backend: Backend) -> Tally | None:
    if effect is cluster:  # Their names show that.
        return None
    owners = np.empty(effect.size, np.int32)
    own = effect.codes
    clusters = cluster.codes

    def note_owners(rows: slice) -> None:
        owners[own[rows]] = clusters[rows]

    # Most effects that are not nested in a cluster show it in the first slice.
    for count in (min(thresholds.SLICE_ROWS, len(own)), len(own)):
        in_slices(note_owners, count, backend.threads)
        if not all(in_slices(partial(_is_owned, owners, own, clusters), count, backend.threads)):
            return None
    levels = [Levels.one_row_each(effect.columns), Levels(cluster.columns, owners)]
    return (LevelTotals(levels, np.broadcast_to(1.0, (effect.size, 1))),)


def _tally_cells(spec: Specification, backend: Backend, batch: Batch) -> tuple[LevelTotals, Levels]:
    levels, rows = combinations([batch.levels[names] for names in spec.formula.effects], backend)
    counts = rows.counts().astype(np.float64)
    key = spec.total_weights
    weights = np.bincount(rows.codes, batch.values(key)) if key else counts
    repeats = (
        np.bincount(rows.codes, batch.values(COUNTS)) if spec.counts and spec.weights else weights
    )
    return LevelTotals(levels, np.column_stack([counts, weights, repeats])), rows


def _log_weights(spec: Specification, batch: Batch) -> float:
    if spec.weights is None:
        return 0.0
    weights = batch.values(spec.weights)
    if spec.counts is None:
        return sum_of_logs(weights, batch.backend.threads)
    counts = batch.values(COUNTS)

    def of_slice(rows: slice) -> float:
        return float(np.einsum("i,i", counts[rows], np.log(as_floats(weights[rows]))))

    return sum(in_slices(of_slice, batch.n_rows, batch.backend.threads))


def census_of(plan: CensusPlan, batch: Batch) -> Census:
    spec = plan.spec
    counts = batch.n_rows, batch.weightless, batch.incomplete, batch.missing
    if not batch.n_rows:
        return Census(*counts, [], (), [])
    for name in spec.categories:
        require_few_levels(name, batch.levels[name,].size)
    labels = spec.labels.map(batch.levels.__getitem__)
    return Census(
        *counts,
        [count_by_level(batch.levels[name,]) for name in spec.categories],
        _tally_cells(spec, plan.backend, batch)[:1]
        if labels.effects and plan.tallies_cells
        else (),
        [
            _nest(effect, cluster, plan.backend)
            for effect, cluster in product(labels.effects, labels.clusters)
        ],
        _log_weights(spec, batch),
        int(batch.values(COUNTS).sum()) - batch.n_rows if spec.counts else 0,
    )


def add_censuses(backend: Backend, a: Census, b: Census) -> Census:
    nests = a.nests or b.nests
    if a.nests and b.nests:
        pairs = zip(a.nests, b.nests, strict=True)
        nests = [
            add_tallies(backend, first, second) if first and second else None
            for first, second in pairs
        ]
    return Census(
        a.n_rows + b.n_rows,
        a.weightless + b.weightless,
        a.incomplete + b.incomplete,
        a.missing + b.missing,
        add_each(backend, a.levels, b.levels),
        add_tallies(backend, a.cells, b.cells),
        nests,
        a.log_weights + b.log_weights,
        a.repeats + b.repeats,
    )


def cells_of(spec: Specification, census: Census, whole: Batch | None, backend: Backend) -> Cells:
    """Return the cells. Rows in memory serve as their own, unless many must be alike."""
    if whole is not None:
        levels = [whole.levels[names] for names in spec.formula.effects]
        are_many = 2 * math.prod(each.size for each in levels) > whole.n_rows
        if len(levels) == 1 or are_many or spec.formula.slopes:
            key = spec.total_weights
            weights = np.ascontiguousarray(whole.values(key), np.float64) if key else None
            return Cells(levels, None, weights, whole.values(COUNTS) if spec.counts else None)
    of_rows = None
    if whole is None:
        totals = settled(census.cells, backend)
    else:
        totals, rows = _tally_cells(spec, backend, whole)
        of_rows = rows if rows.size <= thresholds.FEW_CELLS else None
    counts, weights, repeats = np.ascontiguousarray(totals.sums.T)
    return Cells(totals.levels, counts, weights, repeats if spec.counts else None, of_rows)
