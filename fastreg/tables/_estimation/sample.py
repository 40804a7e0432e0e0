"""Which rows a fit uses, and the design that their levels give."""

from __future__ import annotations

from collections import Counter
from functools import partial
from typing import NamedTuple

from fastreg._backends.protocol import Backend
from fastreg._base.types import Array
from fastreg._design.batch import Batch
from fastreg._design.design import Design
from fastreg._design.levels import UNSEEN, Codes
from fastreg._design.terms import coded, identity
from fastreg._estimators.moments import Moments, join
from fastreg._inputs.labels import Lookup
from fastreg._inputs.parts import Parts
from fastreg._inputs.schema import list_names
from fastreg.tables._data.protocol import Data
from fastreg.tables._estimation.census import Cells, Census, add_censuses, cells_of, census_of
from fastreg.tables._estimation.graph import singleton_levels, without_levels
from fastreg.tables._estimation.plain import read_quickly
from fastreg.tables._estimation.specification import Specification


class Sample(NamedTuple):
    batches: Parts
    census: Census
    design: Design  # the endogenous terms, the exogenous ones, and then the instruments
    counts: tuple[int, int]  # of the endogenous and the exogenous terms in it
    n_dropped: int
    notes: list[str]
    moments: Moments | None  # if the first read could give them
    cells: Cells | None
    singletons: list[list[Array]]


def _with_baseline(
    name: str, levels: tuple[str, ...], reference: str | None, is_literal: bool
) -> tuple[str, ...]:
    if reference is None:
        return levels
    if (code := Codes(levels, not is_literal).of(reference)) == UNSEEN:
        raise ValueError(
            f"no fitted row has the ref {reference!r} in {name!r}; its levels are "
            f"{list_names(levels)}"
        )
    return (levels[code], *levels[:code], *levels[code + 1 :])


def _design(
    spec: Specification, levels: dict[str, tuple[str, ...]], is_literal: bool
) -> tuple[Design, tuple[int, int]]:
    formula = spec.formula
    spanned = {identity(())} if formula.intercept or formula.effects else set()
    exogenous = coded(formula.terms, spanned)
    endogenous, instruments = (
        coded(terms, set(spanned)) for terms in (formula.endogenous, formula.instruments)
    )
    terms = [*endogenous, *exogenous, *instruments]
    return Design(spec.with_levels(levels), terms, is_literal), (len(endogenous), len(exogenous))


def _used_levels(
    spec: Specification, counts: dict[str, Counter[str]], data: Data, notes: list[str]
) -> dict[str, tuple[str, ...]]:
    """A column that already has levels keeps those that some fitted row has."""
    offered = {column.name: column.levels for column in spec.columns if column.levels}
    found = {}
    for name, own in counts.items():
        if name in offered:
            used = set(map(Codes(offered[name], True).of, own))
            levels = tuple(level for code, level in enumerate(offered[name]) if code in used)
            if unused := sorted(set(offered[name]) - set(levels)):
                notes.append(f"column {name!r}: no fitted row has {list_names(unused)}")
        else:
            levels = data.levels(name, own, name in spec.kept_apart)
            notes += [f"column {name!r} has only one level in the fitted rows"] * (len(levels) == 1)
        found[name] = _with_baseline(
            name, levels, (spec.formula.references or {}).get(name), data.is_literal
        )
    return found


def _count_and_sum(
    spec: Specification, design: Design, backend: Backend, batch: Batch
) -> tuple[Census, Moments]:
    return census_of(spec, backend, False, batch), read_quickly(
        backend, spec.rows(design, False, batch)
    )


def _add_both(
    backend: Backend, a: tuple[Census, Moments], b: tuple[Census, Moments]
) -> tuple[Census, Moments]:
    return add_censuses(backend, a[0], b[0]), join(a[1], b[1], backend)


def _count(spec: Specification, batches: Parts, backend: Backend) -> Census:
    return batches.reduce(
        partial(census_of, spec, backend, batches.whole is None), partial(add_censuses, backend)
    )


def _dropping_notes(spec: Specification, census: Census, data: Data) -> list[str]:
    names = dict.fromkeys(column.name for column in spec.columns if census.missing[column.name])
    missing = ", ".join(f"{census.missing[name]:,} in {name!r}" for name in names)
    if not census.n_rows:
        if census.weightless:
            raise ValueError("every complete row has a weight of zero")
        raise ValueError(
            f"every row has a missing value: {missing}" if missing else "the data have no rows"
        )
    missing += "; --not-na keeps a level such as NA" * data.has_missing_words()
    total = census.n_rows + census.weightless + census.incomplete
    return [
        f"dropped {census.incomplete:,} of {total:,} rows for missing values: {missing}"
    ] * bool(missing)


def take_sample(spec: Specification, data: Data) -> Sample:
    backend = data.backend
    formula = spec.formula
    moments = None
    cells = None
    singletons = []
    batches = data.batches(spec.columns).map(partial(spec.prepared, backend))
    offered = {column.name: column.levels for column in spec.columns if column.levels}
    is_known = offered.keys() >= set(spec.categories) and not (
        formula.effects or formula.endogenous or spec.by
    )
    if is_known and batches.whole is None:  # One read will do, unless some level proves unused.
        per_part = partial(
            _count_and_sum, spec, _design(spec, offered, data.is_literal)[0], backend
        )
        census, moments = batches.reduce(per_part, partial(_add_both, backend))
    else:
        census = _count(spec, batches, backend)
    notes = _dropping_notes(spec, census, data)
    n_dropped = census.incomplete
    if formula.effects:
        cells = cells_of(spec, census, batches.whole, backend)
        singletons = singleton_levels(cells, backend)
    if any(len(levels[0]) for levels in singletons):
        batches = batches.map(
            partial(without_levels, list(formula.effects), list(map(Lookup, singletons)))
        )
        before = census.n_rows
        census = _count(spec, batches, backend)
        if not census.n_rows:
            raise ValueError(
                "every row is a singleton, alone in its level of some effect, so none "
                "is left to fit"
            )
        notes.append(
            f"dropped {before - census.n_rows:,} singleton rows, each alone in its level "
            "of an effect"
        )
        cells = cells_of(spec, census, batches.whole, backend)
        n_dropped = n_dropped + before - census.n_rows
    levels = _used_levels(spec, census.level_counts(spec, backend), data, notes)
    design, counts = _design(spec, levels, data.is_literal)
    moments = moments if levels == offered else None
    return Sample(batches, census, design, counts, n_dropped, notes, moments, cells, singletons)
