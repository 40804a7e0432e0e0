"""Whether one model's terms show that it lies within another."""

from itertools import permutations
from typing import Any, NamedTuple

from fastreg._formula.arithmetic import (
    APPLY,
    CONSTANT,
    PIECES,
    RECURRENCE,
    Program,
    columns_in,
    compared_in,
)
from fastreg._formula.terms import SELECTED, VALUES, Factor, Term

LEVELS = "levels"
POWERS = "powers"
OTHER = "other"


class Span(NamedTuple):
    """What one factor adds to the constant."""

    kind: str
    key: str  # It is equal for equal factors.
    columns: tuple[str, ...]
    operand: str = ""  # It is a power of this, or spans the powers of this up to its degree.
    degree: int = 0
    spans_lower: bool = False


def _unshifted(program: Program) -> Program:
    while (
        len(program) > 2 and program[-2][0] == CONSTANT and program[-1][1] in ("-", "+", "/", "*")
    ):
        program = program[:-2]
    return program


def span_of(factor: Factor) -> Span:
    program = factor.program
    columns = tuple(sorted({*columns_in(program), *compared_in(program)}))
    if factor.coding != VALUES:
        if factor.coding == SELECTED and len(factor.omitted) > 1:
            return Span(OTHER, repr((program, factor.omitted)), columns)
        return Span(LEVELS, repr(program), columns)
    kind, value = program[-1]
    if kind == PIECES:  # Any spline holds the straight line.
        return Span(OTHER, repr(program), columns, repr(_unshifted(program[:-1])), 1, True)
    if kind == RECURRENCE:
        operand = repr(_unshifted(program[:-1]))
        return Span(POWERS, repr(program), columns, operand, len(value[0]), True)
    is_power = program[-1] == (APPLY, "**") and program[-2][0] == CONSTANT
    if is_power and (degree := program[-2][1]) == int(degree) > 0:
        operand = repr(_unshifted(program[:-2]))
        return Span(POWERS, repr(program), columns, operand, int(degree), bool(factor.family))
    return Span(POWERS, repr(program), columns, repr(_unshifted(program)), 1, True)


def spans_of(terms: list[Term]) -> tuple[tuple[tuple[Any, ...], ...], ...]:
    """Return each term's factors as plain tuples, so that no pickle names their class."""
    return tuple(tuple(tuple(span_of(factor)) for factor in term) for term in terms)


def _is_within(small: Span, large: Span) -> bool:
    if small.key == large.key and small.kind == large.kind:
        return True
    if large.kind == LEVELS:
        return small.columns == large.columns
    is_lower = small.kind == POWERS and large.spans_lower and small.degree <= large.degree
    return is_lower and small.operand == large.operand


def _term_is_within(small: list[Span], large: list[Span]) -> bool:
    """Any further factors of the large term must be levels, which add up to the constant."""
    return any(
        all(map(_is_within, small, order)) and all(f.kind == LEVELS for f in order[len(small) :])
        for order in permutations(large)
        if len(small) <= len(large)
    )


def first_outside(small: Any, large: Any) -> int | None:
    """Return the place of the first term of `small` that no term of `large` spans."""
    wide = [[Span(*each) for each in term] for term in large]
    known = {frozenset(term) for term in wide}
    for place, term in enumerate(small):
        own = [Span(*each) for each in term]
        if frozenset(own) not in known and not any(_term_is_within(own, each) for each in wide):
            return place
    return None
