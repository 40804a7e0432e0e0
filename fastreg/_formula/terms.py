"""Terms, and how their categories are coded so that no column repeats what others span."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import chain, combinations
from typing import Any, NamedTuple

from fastreg._base.types import Array
from fastreg._formula.arithmetic import (
    PROGRAM,
    Program,
    column_program,
    columns_in,
    compared_in,
)
from fastreg._formula.cohorts import COHORTS, Cohorts
from fastreg._inputs.batch import Batch
from fastreg._storage.codec import NAMES, TEXT, many, one_of, record

# A category has a column for each level but the first, or else for every level.
VALUES = "values"
CONTRASTS = "contrasts"
INDICATORS = "indicators"
# As i() asks, it has one for each level that is not omitted, whatever the other terms span.
SELECTED = "selected"
# As sunab() asks, it has one for each cohort and relative period that is not omitted.
CELLS = "cells"


class Factor(NamedTuple):
    label: str
    program: Program
    coding: str = VALUES
    omitted: tuple[str, ...] = ()
    family: str = ""  # The basis that it is a column of, as that was written.
    cohorts: Cohorts | None = None  # Those of CELLS, once the fitted rows have shown them.

    @staticmethod
    def of(name: str, is_category: bool = False) -> Factor:
        return Factor(name, column_program(name), CONTRASTS if is_category else VALUES)

    @property
    def is_category(self) -> bool:
        return self.coding not in (VALUES, CELLS)

    def cell_codes(self, batch: Batch) -> Array:
        assert self.cohorts is not None
        return self.cohorts.codes(columns_in(self.program), self.omitted, batch)


# A product of factors. The empty one is the intercept.
Term = tuple[Factor, ...]


def identity(term: Iterable[Factor]) -> frozenset[Any]:
    """Return a key that is the same for a:b and b:a, however they are spaced."""
    return frozenset(
        (f.program, f.coding == VALUES, f.omitted if f.coding in (SELECTED, CELLS) else None)
        for f in term
    )


def term_name(term: Term) -> str:
    """Return the name of all of a term's columns together."""
    return ":".join(factor.family or factor.label for factor in term)


def _merged(pieces: list[dict[Factor, str]]) -> list[dict[Factor, str]]:
    """Join a piece and its product with g's contrasts into its product with all of g."""
    for i, short in enumerate(pieces):
        for j, long in enumerate(pieces[i + 1 :], i + 1):
            if len(long) == len(short) + 1 and short.items() <= long.items():
                (extra,) = long.keys() - short.keys()
                if long[extra] == CONTRASTS:
                    joined = long | {extra: INDICATORS}
                    return _merged([*pieces[:i], *pieces[i + 1 : j], joined, *pieces[j + 1 :]])
    return pieces


def coded(terms: Iterable[Term], spanned: set[frozenset[Any]]) -> list[Term]:
    """Return what each term adds to the products that are `spanned`, and add it to those."""
    result: list[Term] = []
    for term in terms:
        settled = [factor for factor in term if factor.coding in (VALUES, SELECTED, CELLS)]
        categories = [factor for factor in term if factor not in settled]
        pieces = []
        for size in range(len(categories) + 1):
            for subset in combinations(categories, size):
                if (key := identity([*settled, *subset])) not in spanned:
                    spanned.add(key)
                    pieces.append(dict.fromkeys(subset, CONTRASTS))
        for piece in _merged(pieces):
            kept = (f for f in term if f in settled or f in piece)
            result.append(tuple(f._replace(coding=piece.get(f, f.coding)) for f in kept))
    return result


def cells_factor(terms: Iterable[Term]) -> Factor | None:
    """Return the factor of any sunab term."""
    return next((factor for factor in chain(*terms) if factor.coding == CELLS), None)


def _has_its_cohorts(factor: Factor) -> bool:
    if factor.coding != CELLS:
        return factor.cohorts is None
    are_numbers = all(map(math.isfinite, map(float, factor.omitted)))
    return bool(factor.cohorts) and len(columns_in(factor.program)) == 2 and are_numbers


FACTOR = record(
    Factor,
    label=TEXT,
    program=PROGRAM.at("steps"),
    coding=one_of(VALUES, CONTRASTS, INDICATORS, SELECTED, CELLS),
    omitted=NAMES.unless(()),
    family=TEXT.unless(""),
    cohorts=COHORTS.unless(None),
).where(_has_its_cohorts)
TERM = many(FACTOR, into=tuple)


def uses_in(terms: Iterable[Term]) -> set[tuple[str, bool]]:
    """Return each column that these terms use, and whether they use it as a category."""
    uses = set()
    for factor in chain(*terms):
        uses |= {(name, factor.coding != VALUES) for name in columns_in(factor.program)}
        uses |= {(name, True) for name in compared_in(factor.program)}
    return uses
