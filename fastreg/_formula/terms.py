"""Terms, and how their categories are coded so that no column repeats what others span."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import combinations
from typing import Any, NamedTuple

from fastreg._formula.arithmetic import Program, column_program, columns_in, restore_program

# A category has a column for each level but the first, or else for every level.
VALUES = "values"
CONTRASTS = "contrasts"
INDICATORS = "indicators"


class Factor(NamedTuple):
    label: str
    program: Program
    coding: str = VALUES

    @staticmethod
    def of(name: str, is_category: bool = False) -> Factor:
        return Factor(name, column_program(name), CONTRASTS if is_category else VALUES)


# A product of factors. The empty one is the intercept.
Term = tuple[Factor, ...]


def identity(term: Iterable[Factor]) -> frozenset[Any]:
    """Return a key that is the same for a:b and b:a, however they are spaced."""
    return frozenset((factor.program, factor.coding == VALUES) for factor in term)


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
    """Return each term as what it adds to the products that are `spanned`, which grow to include
    it.
    """
    result: list[Term] = []
    for term in terms:
        numbers = [factor for factor in term if factor.coding == VALUES]
        categories = [factor for factor in term if factor.coding != VALUES]
        pieces = []
        for size in range(len(categories) + 1):
            for subset in combinations(categories, size):
                if (key := identity([*numbers, *subset])) not in spanned:
                    spanned.add(key)
                    pieces.append(dict.fromkeys(subset, CONTRASTS))
        for piece in _merged(pieces):
            kept = (f for f in term if f.coding == VALUES or f in piece)
            result.append(tuple(f._replace(coding=piece.get(f, VALUES)) for f in kept))
    return result


def factor_state(factor: Factor) -> dict[str, Any]:
    return {"label": factor.label, "steps": factor.program, "coding": factor.coding}


def restore_factor(state: dict[str, Any]) -> Factor:
    if state["coding"] not in (VALUES, CONTRASTS, INDICATORS):
        raise ValueError(f"its term {state['label']!r} is coded in an unknown way")
    return Factor(str(state["label"]), restore_program(state["steps"]), state["coding"])


def uses_in(terms: Iterable[Term]) -> set[tuple[str, bool]]:
    """Return each column that these terms use, and whether they use it as a category."""
    return {
        (name, factor.coding != VALUES)
        for term in terms
        for factor in term
        for name in columns_in(factor.program)
    }
