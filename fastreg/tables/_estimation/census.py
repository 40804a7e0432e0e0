"""The first read: how many rows there are, which levels they have, and how the effects meet."""

from __future__ import annotations

import math
from collections import Counter
from itertools import product
from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._base.types import Floats
from fastreg._design.batch import Batch
from fastreg._inputs.labels import Labels, combinations, level_text
from fastreg._moments.summing import MAX_FEATURES
from fastreg._moments.tally import Tally, Totals, add_each, add_tallies, settled
from fastreg.tables._estimation.specification import Specification

# Rows to try first, since most effects that are not nested in a cluster show it at once.
FIRST_ROWS = 4096


class Cells(NamedTuple):
    """Combinations of the effects' levels. They may repeat."""

    labels: list[Labels]
    counts: Floats | None  # of rows; None for one each
    weights: Floats | None


class Census(NamedTuple):
    n_rows: int
    weightless: int
    incomplete: int
    missing: Counter[str]
    levels: list[Tally]  # for each category, each level's count
    cells: Tally  # counts and weights
    # For each effect and cluster: each level's cluster, or None if some level has several.
    nests: list[Tally | None]

    def level_counts(self, spec: Specification, backend: Backend) -> dict[str, Counter[str]]:
        found: dict[str, Counter[str]] = {}
        for name, tally in zip(spec.categories, self.levels, strict=True):
            (labels,), counts = settled(tally, backend)
            _require_few_levels(name, labels)
            found[name] = Counter()
            for level, count in zip(
                labels.levels[0][labels.codes], counts[:, 0].tolist(), strict=True
            ):
                found[name][level_text(level)] += int(count)
        return found

    def nested_effects(self, spec: Specification, backend: Backend) -> list[int]:
        pairs = product(range(len(spec.formula.effects)), spec.clusters)
        found = [
            (k, settled(nest, backend))
            for (k, _), nest in zip(pairs, self.nests, strict=True)
            if nest
        ]
        return sorted({k for k, totals in found if len(totals.sums) == totals.labels[0].size})


def _require_few_levels(name: str, labels: Labels) -> None:
    if labels.size > MAX_FEATURES + 1:
        raise ValueError(
            f"column {name!r} has over {MAX_FEATURES:,} levels, which is the limit on features; "
            f"absorb it as an effect, as in y ~ x | {name}"
        )


def _each_level(labels: Labels) -> Labels:
    return Labels(labels.levels, np.arange(labels.size, dtype=np.int32))


def _nest(effect: Labels, cluster: Labels) -> Tally | None:
    owners = _each_level(effect).codes
    for rows in (slice(FIRST_ROWS), slice(None)) if effect is not cluster else ():
        owners[effect.codes[rows]] = cluster.codes[rows]
        if (owners[effect.codes[rows]] != cluster.codes[rows]).any():
            return None
    return (
        Totals([_each_level(effect), Labels(cluster.levels, owners)], np.ones((effect.size, 1))),
    )


def _tally_cells(spec: Specification, backend: Backend, batch: Batch) -> Totals:
    labels, codes = combinations([batch.labels[names] for names in spec.formula.effects], backend)
    counts = np.bincount(codes).astype(np.float64)
    weights = np.bincount(codes, batch.numbers[spec.weights]) if spec.weights else counts
    return Totals(labels, np.column_stack([counts, weights]))


def census_of(spec: Specification, backend: Backend, tallies_cells: bool, batch: Batch) -> Census:
    counts = batch.n_rows, batch.weightless, batch.incomplete, batch.missing
    if not batch.n_rows:
        return Census(*counts, [], (), [])
    levels = []
    effects = [batch.labels[names] for names in spec.formula.effects]
    for name in spec.categories:
        _require_few_levels(name, labels := batch.labels[name,])
        levels.append(
            (Totals([_each_level(labels)], np.bincount(labels.codes)[:, None].astype(np.float64)),)
        )
    cells = (_tally_cells(spec, backend, batch),) if effects and tallies_cells else ()
    nests = [
        _nest(effect, batch.labels[names]) for effect, names in product(effects, spec.clusters)
    ]
    return Census(*counts, list(levels), cells, nests)


def add_censuses(backend: Backend, a: Census, b: Census) -> Census:
    nests = a.nests or b.nests
    if a.nests and b.nests:
        pairs = zip(a.nests, b.nests, strict=True)
        nests = [
            first and second and add_tallies(backend, first, second) for first, second in pairs
        ]
    return Census(
        a.n_rows + b.n_rows,
        a.weightless + b.weightless,
        a.incomplete + b.incomplete,
        a.missing + b.missing,
        add_each(backend, a.levels, b.levels),
        add_tallies(backend, a.cells, b.cells),
        nests,
    )


def cells_of(spec: Specification, census: Census, whole: Batch | None, backend: Backend) -> Cells:
    """Rows in memory serve as their own cells, unless many must be alike."""
    if whole is not None:
        labels = [whole.labels[names] for names in spec.formula.effects]
        if len(labels) == 1 or 2 * math.prod(each.size for each in labels) > whole.n_rows:
            weights = (
                np.ascontiguousarray(whole.numbers[spec.weights], np.float64)
                if spec.weights
                else None
            )
            return Cells(labels, None, weights)
    totals = settled(census.cells, backend) if whole is None else _tally_cells(spec, backend, whole)
    return Cells(totals.labels, *np.ascontiguousarray(totals.sums.T))
