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
# An offset is kept as a term whose first factor is this one.
_OFFSET = ("offset", "", (), "", 0, False)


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
        if factor.cohorts or (factor.coding == SELECTED and len(factor.omitted) > 1):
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


def spans_of(terms: list[Term], offset: Factor | None) -> tuple[tuple[tuple[Any, ...], ...], ...]:
    """Return each term's factors as plain tuples, so that no pickle names their class."""
    spans = tuple(tuple(tuple(span_of(factor)) for factor in term) for term in terms)
    return (*spans, (_OFFSET, tuple(span_of(offset)))) if offset else spans


def _terms_and_offsets(spans: Any) -> tuple[list[list[Span]], list[list[Span]]]:
    terms = [[Span(*each) for each in term] for term in spans]
    return (
        [term for term in terms if term[0].kind != _OFFSET[0]],
        [term[1:] for term in terms if term[0].kind == _OFFSET[0]],
    )


class _Model(NamedTuple):
    terms: list[list[Span]]
    has_constant: bool

    def spans(self, term: list[Span]) -> bool:
        if not term:
            return self.has_constant
        return term in self.terms or any(self._term_spans(each, term) for each in self.terms)

    def _term_spans(self, large: list[Span], small: list[Span]) -> bool:
        """Any further factors of the large term must be levels, which add up to the constant."""
        return len(small) <= len(large) and any(
            all(factor.kind == LEVELS for factor in order[len(small) :])
            and all(self._factor_spans(order[k], small, k) for k in range(len(small)))
            for order in permutations(large)
        )

    def _factor_spans(self, large: Span, term: list[Span], place: int) -> bool:
        small = term[place]
        if small.key == large.key and small.kind == large.kind:
            return True
        if large.kind == LEVELS:
            return small.columns == large.columns
        is_lower = small.kind == POWERS and large.spans_lower and small.degree <= large.degree
        # A basis may be shifted, and then it needs the term without this factor too.
        rest = term[:place] + term[place + 1 :]
        return is_lower and small.operand == large.operand and self.spans(rest)


def spans_terms(small: Any, large: Any, has_constant: bool) -> bool:
    """Return whether the terms of `large` span each one of `small`."""
    model = _Model(_terms_and_offsets(large)[0], has_constant)
    return all(map(model.spans, _terms_and_offsets(small)[0]))


def offsets_are_equal(small: Any, large: Any) -> bool:
    return _terms_and_offsets(small)[1] == _terms_and_offsets(large)[1]


def spans_offsets(small: Any, large: Any, has_constant: bool) -> bool:
    """Return whether the terms of `large` can make up for any difference between the offsets."""
    terms, own = _terms_and_offsets(large)
    offsets = [*own, *_terms_and_offsets(small)[1]]
    return offsets_are_equal(small, large) or all(map(_Model(terms, has_constant).spans, offsets))
