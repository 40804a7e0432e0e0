"""The sums of several models of the same rows, from one read and one absorbing of their columns."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.lazy_columns import single_columns
from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base import thresholds
from fastreg._effects.within import Within
from fastreg._estimators.moments import moments_of
from fastreg._formula.design import Design
from fastreg._inputs.argument import Argument
from fastreg._inputs.batch import Batch
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema
from fastreg._models.estimate import absorb_selected
from fastreg._models.sample import Sample
from fastreg._models.specification import Specification
from fastreg._moments.algebra import of_columns
from fastreg._moments.summing import MAX_FEATURES, if_precise_enough, sum_source


def _keys(sample: Sample) -> list[Any]:
    """Return a key for each term, and then the response's. Equal keys have equal columns."""
    design = sample.coded.design
    pairs = zip(design.terms, design.places, strict=True)
    terms = [(term, design.names[places.start : places.stop]) for term, places in pairs]
    return [*terms, ((sample.spec.formula.target,), ("",))]


def in_unions(samples: list[Sample]) -> Iterator[list[int]]:
    """Yield the places of runs of models whose columns are few enough to be summed together."""
    limit = max(thresholds.SHARED_COLUMNS, *(2 * len(each.coded.design.names) for each in samples))
    run: list[int] = []
    keys: set[Any] = set()
    for k, sample in enumerate(samples):
        own = set(_keys(sample))
        if run and sum(len(names) for _, names in keys | own) > min(limit, MAX_FEATURES):
            yield run
            run = []
            keys = set()
        run.append(k)
        keys |= own
    yield run


class _Union(NamedTuple):
    """Every distinct term of some models, and then each response, of which the last is y."""

    designs: list[Design]  # Each has one term.
    last: Specification

    def rows(self, batch: Batch) -> Rows:
        rows = self.last.rows(Design([], []), True, batch)
        terms = [design.features(batch, True) for design in self.designs if design.names]
        if not terms:
            return rows
        parts = [part for term in terms for part in term.parts]
        X = Argument("X", parts, [each for term in terms for each in term.epsilon], 2)
        return Rows(X, rows.y, rows.weights, labels=rows.labels)


def _union_of(samples: list[Sample]) -> tuple[_Union, list[list[int]]]:
    """Return the union, and the places in it of each model's features and response."""
    owners = {key: sample for sample in samples for key in _keys(sample)[:-1]}
    owners |= {_keys(sample)[-1]: sample for sample in samples}
    designs = []
    places = {}
    count = 0
    for (term, names), sample in owners.items():
        variables = sample.spec.with_levels(sample.levels)
        designs.append(Design(variables, [term]))
        places[term, names] = range(count, count + len(names))
        count += len(names)
    chosen = [[j for key in _keys(sample) for j in places[key]] for sample in samples]
    return _Union(designs[:-1], [*owners.values()][-1].spec), chosen


def _own_rows(places: list[int], schema: Schema, rows: Rows) -> Rows:
    assert rows.y is not None
    columns = single_columns([*rows.X.parts, *rows.y.parts])
    epsilon = rows.X.epsilon + rows.y.epsilon
    *features, target = places
    parts = [columns[j] for j in features] or [np.empty((rows.count, 0))]
    X = Argument("X", [*parts], [epsilon[j] for j in features], 2, schema.labels)
    y = Argument("y", [columns[target]], [epsilon[target]], 1, schema.target_labels)
    return Rows(X, y, rows.weights, labels=rows.labels)


def _own_sums(sums: Sums, places: list[int], intercept: bool, backend: Backend) -> Sums | None:
    """Return one model's sums, or None if they are too rough for it."""
    own = of_columns(sums, places[:-1], places[-1:])
    # Whatever was restored in the sums was for the fit of the last column on all the others.
    own = own.as_rough()
    return if_precise_enough(own, intercept, backend)


def _schema(sample: Sample) -> Schema:
    names = sample.coded.design.names
    target = (sample.spec.formula.response.label,)
    return Schema(len(names), 1, names, target, False, True, sample.spec.weights is not None)


def _with_within(sample: Sample, places: list[int], shared: Within) -> Sample:
    *features, target = places
    is_absorbed = np.append(shared.absorbed, False)
    if is_absorbed[target]:  # A response is judged more strictly than a feature.
        return sample
    backend = sample.selection.backend
    rows = shared.rows.map(partial(_own_rows, places, _schema(sample)))
    sums = _own_sums(shared.sums, places, False, backend) or sum_source(rows, backend)
    assert sums is not None
    within = shared._replace(
        rows=rows,
        sums=sums._replace(epsilon=shared.sums.epsilon[places], solved=None),
        before=of_columns(shared.before, features, [target]),
        absorbed=is_absorbed[features],
        places=places,
    )
    return sample._replace(within=within)


def _with_moments(sample: Sample, places: list[int], sums: Sums) -> Sample:
    backend = sample.selection.backend
    own = _own_sums(sums, places, sample.spec.formula.intercept, backend)
    return sample._replace(moments=own and moments_of(_schema(sample), own, backend))


def with_shared_sums(samples: list[Sample], progress: bool) -> list[Sample]:
    """Return samples of one selection, each with whatever sums it can take from the others'."""
    selection = samples[0].selection
    gains_nothing = not selection.cells and any(
        each.coded.design.has_many_levels or each.spec.formula.endogenous for each in samples
    )
    if len(samples) == 1 or gains_nothing:
        return samples
    union, places = _union_of(samples)
    rows = selection.batches.map(union.rows)
    pairs = zip(samples, places, strict=True)
    if selection.cells:
        within = absorb_selected(selection, rows, progress)
        return [_with_within(sample, own, within) for sample, own in pairs]
    sums = sum_source(rows, selection.backend)
    assert sums is not None
    return [_with_moments(sample, own, sums) for sample, own in pairs]
