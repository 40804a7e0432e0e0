"""From the levels that the fitted rows have to a design."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from fastreg._base.text import list_names
from fastreg._formula.design import Design, find_levels, reference_place
from fastreg._formula.formula import Formula
from fastreg._formula.terms import CONTRASTS, VALUES, Factor, Term, coded, identity
from fastreg._inputs.columns import CATEGORY, FLAG
from fastreg._io.data import Data
from fastreg._levels.lookup import ColumnLookup
from fastreg._levels.tally import Tally, counted_values
from fastreg._levels.values import Values
from fastreg._models.census import require_few_levels
from fastreg._models.specification import Specification


class Coded(NamedTuple):
    design: Design  # It has the endogenous terms, the exogenous ones, and then the instruments.
    n_endogenous: int  # These count terms, and not columns.
    n_exogenous: int


def _with_baseline(name: str, levels: Values, reference: str | None, is_literal: bool) -> Values:
    if reference is None:
        return levels
    place = reference_place(name, levels, reference, is_literal)
    return levels.take([place, *range(place), *range(place + 1, len(levels))])


def offered_levels(spec: Specification) -> dict[str, Values]:
    """Return the levels that are known before the rows are counted."""
    return {each.name: each.levels for each in spec.variables if each.levels is not None}


def used_levels(
    spec: Specification, tallies: dict[str, Tally], data: Data, notes: list[str]
) -> dict[str, Values]:
    """Return each category's levels.

    One that already has some keeps those that a fitted row has.
    """
    offered = offered_levels(spec)
    found = {}
    for name in spec.categories:
        values, counts = counted_values(tallies[name], data.backend)
        require_few_levels(name, len(values))
        if name in offered:
            levels = offered[name]
            is_used = np.isin(
                np.arange(len(levels)), find_levels(ColumnLookup(levels), values, True)
            )
            if not is_used.all():
                notes.append(
                    f"column {name!r}: no fitted row has "
                    f"{list_names(sorted(levels.take(~is_used).spelled()))}"
                )
                levels = levels.take(is_used)
        else:
            levels = data.term_levels(name, values, counts, name in spec.kept_apart)
            if len(levels) == 1:
                notes.append(f"column {name!r} has only one level in the fitted rows")
        found[name] = _with_baseline(
            name, levels, (spec.formula.references or {}).get(name), data.is_literal
        )
    return found


def _coded_terms(formula: Formula) -> tuple[list[Term], list[Term], list[Term]]:
    spanned = {identity(())} if formula.has_constant else set()
    exogenous = coded(formula.terms, spanned)
    return (
        coded(formula.endogenous, set(spanned)),
        exogenous,
        coded(formula.instruments, set(spanned)),
    )


def design_of(spec: Specification, levels: dict[str, Values], is_literal: bool) -> Coded:
    endogenous, exogenous, instruments = _coded_terms(spec.formula)
    design = Design(spec.with_levels(levels), [*endogenous, *exogenous, *instruments], is_literal)
    return Coded(design, len(endogenous), len(exogenous))


def _count_columns(formula: Formula, flag: str, coding: str, sizes: dict[str, int]) -> int:
    """Return the count of the formula's columns, if a column of booleans had this coding."""

    def recoded_terms(terms: Sequence[Term]) -> list[Term]:
        return [
            tuple(f._replace(coding=coding) if f.label == flag else f for f in term)
            for term in terms
        ]

    def width(factor: Factor) -> int:
        if factor.coding == VALUES:
            return 1
        return sizes.get(factor.label, 2) - (factor.coding == CONTRASTS) - len(factor.omitted)

    formula = formula._replace(
        terms=recoded_terms(formula.terms),
        endogenous=recoded_terms(formula.endogenous),
        instruments=recoded_terms(formula.instruments),
    )
    return sum(math.prod(map(width, term)) for term in chain(*_coded_terms(formula)))


def boolean_notes(spec: Specification, levels: dict[str, Values]) -> list[str]:
    """A boolean is a number in a frame and levels in a text file.

    Say where that changes the model.
    """
    sizes = {name: len(values) for name, values in levels.items()}
    notes = []
    for name, kind, _ in spec.variables:
        is_levels = kind == CATEGORY and name in levels and levels[name].array.dtype == bool
        if name in spec.kept_apart or not (kind == FLAG or is_levels):
            continue
        counts = {
            _count_columns(spec.formula, name, coding, sizes) for coding in (VALUES, CONTRASTS)
        }
        if len(counts) > 1 and is_levels:
            notes.append(
                f"the boolean {name!r} is taken as two levels; as 0 or 1, which it is in a frame, "
                "it gives another model"
            )
        elif len(counts) > 1:
            notes.append(
                f"the boolean {name!r} is taken as 0 or 1; C({name}) takes it as two levels, which "
                "gives another model"
            )
    return notes
