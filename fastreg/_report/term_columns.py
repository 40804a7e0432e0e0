"""Which of a summary's columns make each term of a formula."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple

from fastreg._formula.design import Design
from fastreg._formula.parser import outline
from fastreg._formula.terms import SELECTED, VALUES, Factor, Term


class TermColumns(NamedTuple):
    factors: tuple[str, ...]  # The columns of a basis are one factor.
    columns: tuple[int, ...]
    # If it has one category: its name, and that of each level with its column or else None.
    category: str = ""
    levels: tuple[tuple[str, int | None], ...] = ()
    is_selected: bool = False  # It comes from i().
    is_ordered: bool = False  # Its levels are those of an ordered categorical.

    @property
    def name(self) -> str:
        return ":".join(self.factors)

    def name_at(self, level: str) -> str:
        """Return the name of one level's column. The periods of sunab have a name of their own."""
        factors = self.factors if self.category in self.factors else (self.category,)
        return ":".join(f"{name}={level}" if name == self.category else name for name in factors)


def _factor_names(term: Term) -> tuple[str, ...]:
    return tuple(factor.family or factor.label for factor in term)


def term_columns(design: Design, first: int) -> tuple[TermColumns, ...]:
    """Return a design's terms, for a summary in which its columns begin at `first`."""
    found: dict[tuple[str, ...], TermColumns] = {}
    for term, places in zip(design.terms, design.places, strict=True):
        factors = _factor_names(term)
        columns = tuple(first + j for j in places)
        categories = [factor for factor in term if factor.is_category]
        if factors in found:
            found[factors] = TermColumns(factors, found[factors].columns + columns)
        elif len(categories) == 1:
            column_of = dict(zip(design.shown_levels(categories[0]).tolist(), columns, strict=True))
            known = design.levels[categories[0].label].known
            names = known.spelled()
            levels = tuple((name, column_of.get(k)) for k, name in enumerate(names))
            found[factors] = TermColumns(
                factors,
                columns,
                categories[0].label,
                levels,
                categories[0].coding == SELECTED,
                bool(known.declared and known.declared.is_ordered),
            )
        else:
            found[factors] = TermColumns(factors, columns)
    return tuple(each for each in found.values() if each.columns)


def column_keys(design: Design) -> tuple[str, ...]:
    """Return a key for each column, which is the same however its term was spelled."""

    def keys(factor: Factor) -> list[str]:
        return [repr(factor.program)] if factor.coding == VALUES else design.factor_names(factor)

    return tuple(
        "\n".join(sorted(parts)) for term in design.terms for parts in product(*map(keys, term))
    )


def _unspaced(factors: tuple[str, ...]) -> frozenset[str]:
    return frozenset(name.replace(" ", "") if "(" in name else name for name in factors)


def find_term(terms: Sequence[TermColumns], text: str) -> TermColumns | None:
    """Return the term with this name, or that a formula would write so."""
    for term in terms:
        if term.name == text.strip():
            return term
    with suppress(ValueError):
        written = {_unspaced(_factor_names(each)) for each in outline(f"`~` ~ {text}")[1].terms}
        return next((term for term in terms if {_unspaced(term.factors)} == written), None)
    return None
