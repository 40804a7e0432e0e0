"""Parsing what stands inside a formula's functions: arithmetic, comparisons and lags."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastreg._formula.arithmetic import (
    APPLY,
    COLUMN,
    COMPARISONS,
    CONSTANT,
    EQUALS,
    FUNCTIONS,
    LEARN,
    Program,
    column_program,
)
from fastreg._formula.bases import Transform
from fastreg._formula.hints import stata_prefix, unknown_function
from fastreg._formula.literals import TRUTHS, read_keywords, read_level
from fastreg._formula.tokens import MAX_LENGTH, NAME, NUMERAL, QUOTED, TEXT, Token, Tokens
from fastreg._formula.variables import AS_IT_IS, AS_KEY, AS_NUMBER, Variable
from fastreg._inputs.columns import CATEGORY, DATE

# It finds the column that a name means, for one of the uses in `variables`.
Resolver = Callable[[str, str], Variable]

SHIFTS = ("l", "f", "d")
_STANDARDISERS = ("center", "scale", "standardize")
_NUMPY_NAMES = {"arcsinh": "asinh", "absolute": "abs", "fabs": "abs"}
_WORDS = {"&": "and", "|": "or"}
# Whole numbers up to this are exact in float64.
_EXACT = 2**53


class Shift(NamedTuple):
    """A column's value in the same unit, so many periods earlier."""

    column: str
    periods: int

    @property
    def name(self) -> str:
        return f"{'l' if self.periods > 0 else 'f'}({self.column}, {abs(self.periods)})"


class ExpressionParser:
    def __init__(self, tokens: Tokens, resolve: Resolver, has_kinds: bool) -> None:
        """Without `has_kinds` the columns are not yet known, so only the syntax is checked."""
        self.has_kinds = has_kinds
        self.tokens = tokens
        self.resolve = resolve
        self.shifts: dict[str, Shift] = {}
        self.names: set[str] = set()

    def column_token(self) -> Token:
        tokens = self.tokens
        if tokens.sees_call("Q") and tokens.peek(2).kind == TEXT:
            tokens.at += 2
            token = tokens.take()
            tokens.expect(")")
            return token._replace(text=token.text[1:-1])
        if tokens.peek().kind not in (NAME, QUOTED) or tokens.sees_call():
            raise tokens.unexpected("a column's name")
        return tokens.take()

    def resolved(self, token: Token, use: str) -> Variable:
        try:
            variable = self.resolve(token.text, use)
        except ValueError as error:
            raise self.tokens.error(f"{error}{stata_prefix(token.text)}", token) from None
        self.names.add(variable.name)
        return variable

    def column(self, use: str) -> Variable:
        return self.resolved(self.column_token(), use)

    def sees_function(self) -> bool:
        return self.tokens.sees_call() and not self.tokens.sees_call("Q")

    def expression(self) -> Program:
        return self._logic("|", lambda: self._logic("&", self._comparison))

    def _logic(self, mark: str, operand: Callable[[], Program]) -> Program:
        steps = list(operand())
        while self.tokens.sees(mark) or self.tokens.peek()[:2] == (NAME, _WORDS[mark]):
            self.tokens.take()
            steps += [*operand(), (APPLY, mark)]
        return tuple(steps)

    def _comparison(self) -> Program:
        tokens = self.tokens
        if tokens.accept("!"):
            with tokens.nested():
                return (*self._comparison(), (APPLY, "!"))
        program = self._with_constant()
        if program is None:
            program = self._sum()
            if mark := tokens.accept(*COMPARISONS):
                program = (*program, *self._sum(), (APPLY, mark))
        if tokens.sees(*COMPARISONS):
            raise tokens.error("join comparisons with &, as in x > 0 & x < 5", tokens.peek())
        return program

    def _with_constant(self) -> Program | None:
        """Parse a column that is compared with a constant, which may be a level or a date."""
        tokens = self.tokens
        start = tokens.at
        if tokens.peek().kind not in (NAME, QUOTED) or self.sees_function():
            return None
        name = self.column_token()
        mark = tokens.accept(*COMPARISONS)
        ahead = int(tokens.sees("-"))
        token = tokens.peek(ahead)
        is_truth = token.kind == NAME and token.text in TRUTHS and len(token.text) > 1
        is_infinite = token.kind == NAME and token.text in ("inf", "Inf")
        goes_on = tokens.sees("+", "-", "*", "/", "^", "**", ahead=ahead + 1)
        if not mark or goes_on or not (token.kind in (NUMERAL, TEXT) or is_truth or is_infinite):
            tokens.at = start
            return None
        level = read_level(tokens)
        column = self.resolved(name, AS_IT_IS)
        # Infinity can only be a level, since a column of numbers may not hold it.
        is_long = is_infinite or (token.text.isdigit() and float(token.text) >= _EXACT)
        if column.kind == DATE:
            value = self._days(level, token)
        elif column.kind != CATEGORY and token.kind != TEXT and not is_long:
            value = float(TRUTHS[level] if is_truth else level)
        elif mark in ("==", "!=") or not self.has_kinds:
            level = str(TRUTHS[level]) if is_truth else level
            equals = (EQUALS, (self.resolved(name, AS_KEY).name, level))
            return (equals,) if mark == "==" else (equals, (APPLY, "!"))
        else:
            raise tokens.error(
                "infinity, text and very long numbers are compared by == and != alone", token
            )
        return (COLUMN, column.name), (CONSTANT, value), (APPLY, mark)

    def _days(self, text: str, token: Token) -> float:
        try:
            if token.kind != TEXT or len(text) < len("2020-01"):
                raise ValueError(text)
            return float((np.datetime64(text) - np.datetime64(0, "D")) / np.timedelta64(1, "D"))
        except ValueError:
            raise self.tokens.error(
                'a date is compared with text like "2020-01-31"', token
            ) from None

    def _sum(self) -> Program:
        return self._chain(("+", "-"), lambda: self._chain(("*", "/"), self._power))

    def _chain(self, marks: tuple[str, str], operand: Callable[[], Program]) -> Program:
        steps = list(operand())
        while mark := self.tokens.accept(*marks):
            steps += [*operand(), (APPLY, mark)]
        return tuple(steps)

    def _power(self) -> Program:
        tokens = self.tokens
        with tokens.nested():
            if sign := tokens.accept("-", "+"):
                operand = self._power()
                return (*operand, (APPLY, "negate")) if sign == "-" else operand
            base: Program
            if tokens.peek().kind == NUMERAL:
                base = ((CONSTANT, float(tokens.take().text)),)
            elif tokens.accept("("):
                base = self.expression()
                tokens.expect(")")
            elif self.sees_function():
                base = self.call()
            else:
                base = column_program(self.column(AS_NUMBER).name)
            return (*base, *self._power(), (APPLY, "**")) if tokens.accept("**", "^") else base

    def call(self) -> Program:
        tokens = self.tokens
        token = tokens.peek()
        if token.text in SHIFTS:
            (_, program), *others = self.shifted_columns()
            if others:
                raise tokens.error("a range of lags must be a term of its own", token)
            return program
        name = token.text
        if name.startswith(("np.", "numpy.")):
            name = name.partition(".")[2]
            name = _NUMPY_NAMES.get(name, name)
        if name not in ("I", "power", "square", *FUNCTIONS, *_STANDARDISERS):
            raise tokens.error(unknown_function(token.text), token)
        tokens.at += 2
        program = self.expression()
        if name == "power":
            tokens.expect(",")
            program = (*program, *self.expression(), (APPLY, "**"))
        elif name == "square":
            program = (*program, (CONSTANT, 2.0), (APPLY, "**"))
        elif name in _STANDARDISERS:
            self.require_column(program, token)
            program = (*program, (LEARN, (Transform(name), 0)))
        elif name != "I":
            program = (*program, (APPLY, name))
        read_keywords(tokens, token.text, (), 0)
        return program

    def require_column(self, program: Program, token: Token) -> None:
        if not any(kind in (COLUMN, EQUALS) for kind, _ in program):
            raise self.tokens.error("this term names no column", token)

    def shifted_columns(self) -> list[tuple[str, Program]]:
        """Parse l(), f() or d(), and return the name and the steps of each column that it makes."""
        tokens = self.tokens
        token = tokens.take()
        tokens.take()
        first = tokens.peek()
        program = self.expression()
        written = tokens.written_since(first)
        if any(kind in (LEARN, EQUALS) for kind, _ in program):
            raise tokens.error(
                "only numbers and their arithmetic can be lagged; write scale(l(x)) for "
                "l(scale(x)), or make a column",
                token,
            )
        given = read_keywords(tokens, token.text, ("k",), 1)
        orders = given["k"].integers() if given else [1]
        if 2 * len(program) * len(orders) > MAX_LENGTH:
            raise tokens.error("these lags expand past the limit on a formula's length", token)
        columns = []
        for k in orders:
            moved = self._moved(program, -k if token.text == "f" else k)
            steps = (*program, *moved, (APPLY, "-")) if token.text == "d" else moved
            columns.append((f"{token.text}({written}, {k})", steps))
        return columns

    def _moved(self, program: Program, periods: int) -> Program:
        steps = []
        for kind, value in program:
            if kind == COLUMN:
                column, before = self.shifts.get(value, Shift(value, 0))
                shift = Shift(column, before + periods)
                value = shift.name if shift.periods else column
                if shift.periods:
                    self.shifts[value] = shift
            steps.append((kind, value))
        return tuple(steps)
